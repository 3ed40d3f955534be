import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pdesym import load_run
from pdesym.resources import shipped

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stores_the_best_solution_so_far(endless, next_checkpoint, number):
    process = endless()
    next_checkpoint(process)
    process.send_signal(number)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 1
    assert json.loads(out)["seconds"] == load_run("run").summary.seconds
    assert "stopped" in err
    assert Path("run/report.html").exists()


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_a_killed_solve_is_resumed(endless, next_checkpoint, cli, kills):
    moments, steps = random.Random(0), [1]
    for _ in range(kills):
        process = endless()
        next_checkpoint(process)
        time.sleep(moments.uniform(0, 0.5))
        process.kill()
        process.wait()
        steps.append(load_run("run").history[-1]["step"])
        assert steps[-1] > steps[-2]
    cli("solve", "run", "--resume", "--option", "steps=5")
    assert load_run("run").history[-1]["step"] > steps[-1]


def distributed(endless, *arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    environments = [os.environ | shared | {"RANK": rank, "OMP_NUM_THREADS": "1"} for rank in "01"]
    return [endless("--device", "cpu", *arguments, env=environment) for environment in environments]


def test_only_the_first_rank_speaks_and_writes(endless):
    first, second = distributed(endless, "--option", "steps=5")
    assert second.communicate(timeout=90) == ("", "")
    assert json.loads(first.communicate(timeout=90)[0])["seconds"] == load_run("run").summary.seconds
    assert (first.returncode, second.returncode) == (1, 0)


FATAL_TEARDOWN = """
import atexit, os, sys
from pdesym import cli

class Late:
    def __del__(self, end=os._exit):
        end(134)

@cli.app.command()
def work():
    atexit.register(print, "handled")
    print("buffered")
    {ending}

sys.late = Late()
cli.main()
"""


@pytest.mark.parametrize(
    ("size", "ending", "status"),
    [
        ("2", "pass", 0),
        ("2", "sys.exit(3)", 3),
        ("2", "raise cli.PdesymError('lost')", 2),
        ("2", "1/0", 1),
        ("1", "pass", 134),
    ],
)
def test_a_rank_ends_before_a_thread_of_gloo_can_abort_it(size, ending, status):
    """gloo's abort depends on the scheduler, so an object that ends the process in teardown stands in for it."""
    command = [sys.executable, "-c", FATAL_TEARDOWN.format(ending=ending), "work"]
    environment = os.environ | {"WORLD_SIZE": size, "PYTHONUNBUFFERED": ""}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (status, "buffered\nhandled\n")


def test_a_lost_rank_ends_the_job_and_spares_the_checkpoint(endless, next_checkpoint):
    first, second = distributed(endless)
    next_checkpoint(first)
    second.kill()
    err = first.communicate(timeout=60)[1]
    assert first.returncode == 2
    assert "lost another process" in err
    assert "Traceback" not in err
    assert load_run("run").history


def test_a_world_size_without_a_launcher_is_explained(cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    outcome = cli("solve", shipped("specs") / "diffusion.pde")
    assert outcome.status == 2
    assert "torchrun" in outcome.err
    assert not list(Path().iterdir())
