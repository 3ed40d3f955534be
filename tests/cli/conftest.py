import subprocess
import sys
import time

import pytest

import pdesym

ENDLESS = """time t in [0, 1]
field u
u' = -u
u(0) = 1
option optimiser = adam, steps = 1, protocol = true, hidden = [8], points = 32, checkpoint_every = 0
"""


@pytest.fixture
def endless(cli, tmp_path):
    """Starts processes that continue `run` with Adam, writing checkpoints without end. All are killed afterwards."""
    pdesym.solve(pdesym.parse(ENDLESS)).save(tmp_path / "run", pictures=False)
    started = []

    def start(*arguments, env=None):
        command = [sys.executable, "-m", "pdesym", "solve", "run", "--resume", "--json", "--option", "steps=1e8"]
        command += arguments
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def next_checkpoint(tmp_path):
    def stamp():
        return (tmp_path / "run/run.json").stat().st_mtime_ns

    def wait(process):
        before, deadline = stamp(), time.monotonic() + 60
        while stamp() == before:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
