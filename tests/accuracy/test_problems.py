from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pdesym

from .calibrate import Case, Run, find_cases, table

HERE = Path(__file__).parent


def each(*folders):
    return pytest.mark.parametrize("case", find_cases(*(HERE / name for name in folders)), ids=lambda case: case.name)


@pytest.mark.slow
@each("known", "fresh")
def test_reaches_its_target(case):
    run = case.run(case.target)
    assert run.status == "converged", run
    assert run.error <= 3 * case.target, run


@pytest.mark.slow
@each("hopeless")
def test_is_never_reported_as_converged(case):
    run = case.run(case.target)
    assert run.status in ("not_converged", "refused"), run


@each("known", "fresh")
def test_is_accepted_and_fits_its_reference(case):
    problem = case.problem()
    pdesym.check(problem)
    assert not problem.exact
    assert set(case.expect.get("unknowns", {})) == {unknown.symbol.name for unknown in problem.unknowns}
    if "fields" in case.expect:
        points, fields = case.reference()
        assert list(points) == [coordinate.name for coordinate in problem.coordinates]
        assert set(fields) == {field.name for field in problem.fields}
        assert np.isfinite(list(fields.values())).all()
        rows = np.column_stack(list(points.values()))
        assert ((problem.bounds[0] <= rows) & (rows <= problem.bounds[1])).all()


@each("hopeless")
def test_hopeless_problem_parses(case):
    """Or else a typing mistake would pass for a rightful refusal."""
    assert case.hopeless
    assert case.problem().equations


def test_true_error_is_that_of_the_worst_field_or_number():
    case = Case(HERE / "fresh/epidemic_rates.pde")
    _, fields = case.reference()

    def solution(_):
        return fields | {"I": 1.01 * fields["I"]}

    for beta, error in [(0.45, 0.01), (0.54, 0.2), (None, np.nan)]:
        solution.summary = SimpleNamespace(unknowns={"beta": beta, "gamma": 0.12})
        assert case.true_error(solution) == pytest.approx(error, nan_ok=True)


def test_table_counts_runs_against_the_floor():
    def run(status, error, estimate, problem="a/b"):
        return Run(problem, 1e-5, 0, 1e-9, status, 1, error, estimate)

    runs = [
        run("converged", 2e-6, 1e-6),
        run("converged", 1e-10, 1e-15),
        run("converged", 2e-4, 1e-6),
        run("not_converged", 1e-3, 1e-2),
        run("refused", None, None),
    ]
    assert table(runs, [run("converged", None, 1e-6, "c/d")]).splitlines()[2:] == [
        "| a | 5 | 3 | 40% (2 of 5) | 33% (1 of 3) | 1 | 1, 2, 2e+02 |",
        "| c | 1 | 1 | - | - | 1 | - |",
        "| all | 6 | 4 | 40% (2 of 5) | 33% (1 of 3) | 2 | 1, 2, 2e+02 |",
    ]
