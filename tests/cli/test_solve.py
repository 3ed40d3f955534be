import json
import math
import time
from pathlib import Path

import pytest

from pdesym import PdesymError, load_run

DECAY = """time t in [0, 1]
field u
let k = 1
u' = -k*u
u(0) = 1
output last = u(1)
"""


@pytest.fixture
def solve(cli, monkeypatch):
    """`pdesym solve` beside decay.pde, without the time that pictures take."""
    Path("decay.pde").write_text(DECAY)
    monkeypatch.setattr("pdesym.results.storage.write_pictures", lambda solution, path: [])
    return lambda *arguments: cli("solve", *arguments)


def test_from_text_to_values_and_pictures(cli):
    Path("decay.pde").write_text(DECAY + "option tol = 0.1, seed = 3\nlet spare = 1")
    outcome = cli("solve", "decay.pde", "--set", "k=2", "--tol", "1e-8", "--max-time", "50", "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["status"], report["unknowns"]) == (0, "converged", {})
    assert report["outputs"]["last"] == pytest.approx(math.exp(-2), rel=1e-7)
    assert outcome.err.count("spare is declared but never used") == 1
    settings = load_run(report["run"]).settings
    assert (settings.tol, settings.seed, settings.max_time) == (1e-8, 3, 50)
    assert cli("eval", "decay.run", "--grid", "t=0.5").table["u"][0] == pytest.approx(math.exp(-1), rel=1e-7)
    assert Path("decay.run/figure.png").read_bytes().startswith(b"\x89PNG")
    assert "converged" in Path("decay.run/report.html").read_text("utf-8")


def test_no_run_is_written_over_unasked(solve):
    assert "decay.run" in solve("decay.pde").out
    assert "decay-2.run" in solve("decay.pde", "--set", "k=2").out
    refused = solve("decay.pde", "--set", "k=3", "--out", "decay.run")
    assert refused.status == 2
    assert "step" not in refused.err
    assert load_run("decay.run")(t=1)["u"] == pytest.approx(math.exp(-1), rel=1e-3)
    assert solve("decay.pde", "--set", "k=3", "--out", "decay.run", "--overwrite").status == 0
    assert load_run("decay.run")(t=1)["u"] == pytest.approx(math.exp(-3), rel=1e-3)


def test_resuming_toward_a_tighter_tolerance_needs_only_the_run(solve):
    solve("decay.pde", "--set", "k=16", "--tol", "1e-1", "--seed", "7", "--stage", "decompose(t=[0.5])")
    Path("decay.pde").unlink()
    earlier = load_run("decay.run")
    assert solve("decay.run", "--resume", "--tol", "1e-10").status == 0
    later = load_run("decay.run")
    assert later.summary.estimated_error <= 1e-10 < earlier.summary.estimated_error
    assert later(t=0.1)["u"] == pytest.approx(math.exp(-1.6), rel=1e-8)
    assert later.history[: len(earlier.history)] == earlier.history
    assert (later.settings.seed, later.stages) == (7, earlier.stages)


def test_resuming_takes_an_edited_option_but_not_another_problem(solve):
    solve("decay.pde", "--out", "run", "--resume")
    assert "another problem" in solve("decay.pde", "--out", "run", "--resume", "--set", "k=2").err
    Path("decay.pde").write_text(DECAY + "option tol = 1e-9")
    assert solve("decay.pde", "--out", "run", "--resume").status == 0
    assert load_run("run").settings.tol == 1e-9


def test_out_of_time_is_status_one_and_still_stored(solve):
    began = time.monotonic()
    outcome = solve("decay.pde", "--option", "optimiser=adam", "--option", "steps=1e8", "--max-time", "0.5")
    assert time.monotonic() - began < 5
    assert outcome.status == 1
    assert load_run("decay.run").summary.status == "not_converged"


def test_a_first_training_has_checkpoints(solve, monkeypatch):
    steps = []
    monkeypatch.setattr(
        "pdesym.results.storage.write", lambda solution, path: steps.append(solution.history[-1]["step"])
    )
    options = ("optimiser=adam", "steps=150", "protocol=true", "checkpoint_every=0")
    solve("decay.pde", *(f"--option={option}" for option in options))
    assert steps[0] < 150


def test_a_full_disk_still_shows_the_figures(solve, monkeypatch):
    def full(*arguments):
        raise PdesymError("No space left on device")

    monkeypatch.setattr("pdesym.results.folder.commit", full)
    outcome = solve("decay.pde", "--option", "checkpoint_every=0", "--tol", "1e-12", "--set", "k=30")
    assert outcome.status == 2
    assert outcome.err.count("warning: No space") == 1
    assert "estimated error" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decai.pde"], "did you mean decay.pde?"),
        (["decay.pde", "--tol", "0"], "--tol:1:1:"),
        (["decay.pde", "--tol", "nan"], "--tol:1:1:"),
        (["decay.pde", "--tol", "tight"], "--tol"),
        (["decay.pde", "--device", "cuda:99"], "cuda:99"),
        (["decay.pde", "--option", "toll=1"], "did you mean tol?"),
        (["decay.pde", "--stage", "dr"], "did you mean ddr?"),
        (["decay.pde", "--set", "k"], "NAME=VALUE"),
        (["decay.pde", "--set", "q=1"], "no let named q"),
        (["decay.pde", "--resume"], "--out decay.run"),
        (["decay.pde", "--out", ".", "--overwrite"], "is not a run"),
        (["decay.pde", "--out", "decay.pde/run"], "cannot write"),
    ],
)
def test_refusals_leave_nothing_behind(solve, arguments, message):
    outcome = solve(*arguments, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["decay.pde"]


def test_a_sweep_writes_one_table(solve, cli):
    outcome = cli("sweep", "decay.pde", "--set", "k=-1,max(1, 2)", "--stage", "none,ddr+decompose(t=[0.3,0.6])")
    table = outcome.table
    assert outcome.status == 0
    assert outcome.out == Path("decay.sweep/table.csv").read_text()
    assert table["k"].tolist() == ["-1", "-1", "max(1, 2)", "max(1, 2)"]
    assert table["last"].tolist() == pytest.approx([math.e, math.e, math.exp(-2), math.exp(-2)], rel=1e-3)
    assert {call.name for call in load_run(Path("decay.sweep", table["run"][3])).stages} == {"ddr", "decompose"}
    assert cli("sweep", "decay.pde", "--seed", "0,1", "--out", "decay.sweep").status == 2


def test_a_sweep_checks_every_value_first_and_outlives_a_failed_solve(solve, cli):
    assert cli("sweep", "decay.pde", "--set", "k=1,2,q").status == 2
    assert not Path("decay.sweep").exists()
    outcome = cli("sweep", "decay.pde", "--option", 'device="cuda:99",cpu')
    assert (outcome.status, outcome.table["status"].tolist()) == (1, ["failed", "converged"])
