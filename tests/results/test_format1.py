"""Runs stored in format 1 must open, and mean the same, in every later version. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from pdesym import load, load_run, solve

RUNS = Path(__file__).parent / "format1"
UNIT = np.linspace(0, 1, 21)
RELEASED = json.loads((RUNS / "values.json").read_text())
"""By run: points, and what 0.1.0 gave there for each expression and mode."""


@pytest.mark.parametrize("name", RELEASED)
def test_a_run_gives_what_it_gave_also_once_saved_again(name, tmp_path):
    stored, at = json.loads((RUNS / name / "run.json").read_text())["summary"], RELEASED[name]["at"]
    opened = load_run(RUNS / name)
    opened.save(tmp_path / "again", pictures=False)
    for solution in (opened, load_run(tmp_path / "again")):
        assert {key: getattr(solution.summary, key) for key in stored} == stored
        for expression, modes in RELEASED[name]["values"].items():
            found = [solution.evaluate(expression, at, mode=mode, outside="nan") for mode in range(len(modes))]
            assert_allclose(
                found, np.array(modes, float), rtol=1e-6 if solution.settings.protocol else 1e-9, atol=1e-11
            )


def test_windows():
    solution = load_run(RUNS / "windows")
    assert solution.model().kind == "windows"
    assert_allclose(solution(t=200 * UNIT)["u"], np.sin(200 * UNIT), atol=1e-5)


def test_perceptron():
    solution = load_run(RUNS / "perceptron")
    assert solution.model().kind == "perceptron"
    x, t = UNIT[:, None], UNIT
    assert_allclose(solution(x=x, t=t)["u"], np.exp(-t) * np.sin(np.pi * x), atol=1e-3)


def test_corrected():
    solution = load_run(RUNS / "corrected")
    assert solution.model().kind == "corrected"
    assert_allclose(solution(t=UNIT)["u"], np.exp(-UNIT), atol=1e-3)


def test_phases():
    solution = load_run(RUNS / "phased")
    assert solution.model().kind == "phased"
    assert_allclose(solution(x=UNIT, y=0)["T"], np.minimum(7 / 8 - UNIT**2 / 2, 1 - UNIT**2), atol=1e-5)


def test_data_files():
    solution = load_run(RUNS / "data")
    assert solution.summary.unknowns["k"] == pytest.approx(3)
    assert_allclose(solution.evaluate("[u, k*g(t)]", t=UNIT).T, [3 * UNIT**2, 6 * UNIT], atol=1e-6)


def test_a_stored_run_can_be_resumed(cli):
    shutil.copytree(RUNS / "windows", "run")
    assert cli("solve", "run", "--resume", "--tol", "1e-9").status == 0
    assert load_run("run")(t=200)["u"] == pytest.approx(np.sin(200), abs=1e-8)


def test_a_table_stays_the_spline_that_the_run_was_solved_with(cli):
    """Also once the run is saved again, or resumed from its spec. A new solve of that spec does not overshoot."""
    spline, t = CubicSpline([0, 1, 1.25, 3, 4], [0, 0, 1, 1, 1]), 4 * UNIT
    load_run(RUNS / "table").save("saved", pictures=False)
    shutil.copytree(RUNS / "table", "resumed")
    shutil.copy(next((RUNS / "table").glob("*.pde")), "table.pde")
    shutil.copy(next((RUNS / "table").glob("*.csv")), "step.csv")
    assert cli("solve", "table.pde", "--resume", "--out", "resumed", "--tol", "1e-5").status == 0
    for solution in map(load_run, [RUNS / "table", "saved", "resumed"]):
        assert_allclose(solution.evaluate("g(t)", t=t), spline(t), atol=1e-12)
        assert_allclose(solution(t=t)["u"], spline.antiderivative()(t), atol=1e-2)
    solve(load("table.pde"), tol=1e-3).save("new", pictures=False)
    assert_allclose(load_run("new").evaluate("g(t)", t=t), np.interp(t, [1.1, 1.2, 1.25], [0, 0.896, 1]), atol=1e-12)


def test_what_a_run_never_solved_is_nan(tmp_path):
    load_run(RUNS / "blow_up").save(tmp_path / "again", pictures=False)
    for solution in map(load_run, [RUNS / "blow_up", tmp_path / "again"]):
        assert solution.summary.reach["t"] == pytest.approx([0, np.pi / 2], abs=1e-3)
        assert_allclose(solution(t=[0.5, 1.7])["y"], [np.tan(0.5), np.nan], rtol=1e-2)
