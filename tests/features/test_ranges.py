"""Ranges that are infinite, that move, or whose end is sought."""

import numpy as np
import pytest
from scipy.special import erfc

import pdesym

DECAY = "space x in [0, inf]; field u; u'' = u; u(0) = 1; u(inf) = 0; "
MELT = "time t in [0, 1]; field s(t); space x in [0, s(t)]; field u; u(s(t), t) = 0; "
STEFAN = MELT + "u_t = u_xx; s' = -u_x(s(t), t); "


def test_a_half_line_is_read_at_any_distance(solved):
    solution, x = (
        solved(DECAY + "output area = integral(u); output far = u(inf) + 1", tol=1e-6),
        np.array([0, 1, 5, 300]),
    )
    assert solution(x=x)["u"] == pytest.approx(np.exp(-x), abs=1e-5)
    assert solution.evaluate("u_x", x=x) == pytest.approx(-np.exp(-x), abs=1e-5)
    assert solution.summary.outputs == pytest.approx({"area": 1, "far": 1}, rel=1e-5)
    assert 3 < solution.problem.bounds[1, 0] < 10
    with pytest.raises(pdesym.PdesymError, match="x runs from 0 to inf"):
        solution(x=-1)


@pytest.mark.parametrize("length", [1e-9, 1e6])
def test_the_map_finds_the_length(solved, length):
    spec = f"space x in [-inf, 0]; field u; {length}^2*u'' = u; u(0) = 1; u(-inf) = 0; exact u = exp(x/{length})"
    assert solved(spec).summary.exact_error < 1e-4


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ("space x in [-inf, inf]; -u'' + x^2*u = E*u; u = 0 on boundary", [1, 3]),
        ("coordinates spherical; space r in [0, inf]; -lap(u)/2 - u/r = E*u; u(inf) = 0", [-1 / 2, -1 / 8]),
    ],
)
def test_bound_states(solved, spec, values):
    assert solved(f"field u; eigenvalue E; {spec}", modes=2).summary.eigenvalues == pytest.approx(values, rel=1e-4)


def test_time_without_end(solved):
    spec = "time t in [0, inf]; field y; y' = 1 - y^2; y(0) = 0; output lag = integral(1 - y, t, 0, inf)"
    assert solved(spec).summary.outputs["lag"] == pytest.approx(np.log(2), rel=1e-4)


@pytest.mark.slow
def test_heat_enters_a_half_space(solved):
    solution = solved(
        "space x in [0, inf]; time t in [0, 1]; field u; u_t = u_xx; u(x, 0) = u(inf, t) = 0; u(0, t) = 1"
    )
    assert solution(x=np.arange(4), t=1)["u"] == pytest.approx(erfc(np.arange(4) / 2), abs=1e-4)


def test_an_integral_that_diverges_is_not_converged(parse):
    problem = parse("space x in [0, inf]; field y; y' = -y^2; y(0) = 1; output v = integral(y)")
    assert pdesym.solve(problem).summary.status == "not_converged"


def test_a_front_from_nothing(solved):
    solution = solved(STEFAN + "u(0, t) = 1; s(0) = 0; output heat = integral(u)")
    front = 2 * 0.620062633313595 * np.sqrt(t := np.array([0.01, 0.5, 1]))
    assert solution(x=0, t=t)["s"] == pytest.approx(front, rel=1e-4)
    assert np.isnan(solution(x=1.01 * front, t=t, outside="nan")["u"]).all()
    times, heat = map(np.array, solution.summary.curves["heat"].values())
    assert heat == pytest.approx(heat[-1] * np.sqrt(times), abs=1e-4)


def test_a_front_is_resumed(parse, solved):
    spec = STEFAN + "u(0, t) = exp(1 + t) - 1; u(x, 0) = exp(1 - x) - 1; s(0) = 1; exact s = 1 + t"
    again = pdesym.solve(parse(spec), resume=solved(spec, tol=1e-2), tol=1e-9)
    assert (again.summary.status, again.summary.exact_error < 1e-9) == ("converged", True)


def test_both_ends_move(parse):
    ends = "field a(t), b(t); space x in [a(t), b(t)]; a' = -1; b' = 2; a(0) = -1; b(0) = 1"
    rest = "field u; u_t = u_xx; u = x on boundary; u(x, 0) = x; exact u = x; exact a = -1 - t; exact b = 1 + 2*t"
    assert pdesym.solve(parse(f"time t in [0, 1]; {ends}; {rest}")).summary.exact_error < 1e-4


def test_ends_that_meet_are_named(parse):
    spec = MELT + "u_t = u_xx; s' = -2; u(0, t) = 0; u(x, 0) = 0; s(0) = 1"
    summary = pdesym.solve(parse(spec), max_time=3).summary
    assert summary.status == "not_converged"
    assert "the ends of x meet" in summary.notes[0]


@pytest.mark.parametrize(
    ("spec", "verdict"),
    [
        (DECAY + "exact u = exp(-x)", "proved"),
        (DECAY + "exact u = exp(-2*x)", "refuted"),
        (DECAY + "exact u = cosh(x)", "refuted"),
        (STEFAN + "u(0, t) = exp(t) - 1; s(0) = 0; exact s = t; exact u = exp(t - x) - 1", "proved"),
        (STEFAN + "u(0, t) = exp(t) - 1; s(0) = 0; exact s = 2*t; exact u = exp(t - x) - 1", "refuted"),
    ],
)
def test_verdicts(parse, spec, verdict):
    assert pdesym.verify(parse(spec)).verdict == verdict


def test_sides_keep_their_names(parse):
    assert [side.side for side in pdesym.check(parse(DECAY)).sides] == ["x = 0", "x = inf"]


def test_misuse(refusal):
    line, message = refusal("space x in [0, inf]; field u; u'' = u; u(0) = 1; (sin(x)*u)(x = inf) = 1")
    assert (line, "no limit" in message) == (5, True)
    assert refusal("space x in [0, 1]; param a in [1, inf]; field u; u = a")[0] == 2
