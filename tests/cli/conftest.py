import subprocess
import sys
import time

import pytest

# Adam with a vast number of steps trains until it is stopped.
ENDLESS = """time t in [0, 1]
field u
u' = -u
u(0) = 1
option optimiser = adam, steps = 100000000, hidden = [8], points = 32, checkpoint_every = 0
"""


@pytest.fixture
def endless(cli, tmp_path):
    """Starts `pdesym solve` as a process that writes checkpoints to `run` without end. All are killed afterwards."""
    (tmp_path / "endless.pde").write_text(ENDLESS)
    started = []

    def start(*arguments, env=None):
        command = [sys.executable, "-m", "pdesym", "solve", "endless.pde", "--out", "run", "--json", *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def next_checkpoint(tmp_path):
    def stamp():
        index = tmp_path / "run/run.json"
        return index.exists() and index.stat().st_mtime_ns

    def wait(process):
        before, deadline = stamp(), time.monotonic() + 60
        while stamp() == before:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
