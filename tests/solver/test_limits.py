"""What cannot be solved is never called converged, and says why."""

import math
import re
import threading

import pytest

import pdesym

RESONANCE = "space x in [0, pi]; field u; u'' + u = {}; u = 0 on boundary"
HOPELESS = {
    "blow-up": ("time t in [0, 2]; field u; u' = u^2; u(0) = 1", r"past t = (1|0\.9999\d*):"),
    "resonance with no solution": (RESONANCE.format("1"), "not unique"),
    "resonance with many": (RESONANCE.format("sin(2*x)"), "not unique"),
    "past a fold": ("space x in [0, 1]; field u; u'' + 4*exp(u) = 0; u = 0 on boundary", "relaxing.*may be none"),
    "past a fold, from a guess": (
        "space x in [-1, 1]; field u; u'' = 0.5/(1 + u)^2; u = 0 on boundary; guess u = (x^2 - 1)/4",
        "local minimum.*may be none",
    ),
    "a root at rest": ("time t in [0, 1]; field y; y' = sqrt(y); y(0) = 0", "not unique"),
    "a free pressure": (
        "space x, y in [0, 1]; field u, v, p; p_x = lap(u); p_y = lap(v); u_x + v_y = 0; u = y*(1 - y) on boundary;"
        "v = 0 on boundary",
        "not? unique",
    ),
}


def parse(text):
    return pdesym.parse(text.replace(";", "\n"))


@pytest.mark.parametrize("kind", HOPELESS)
def test_no_confident_answer(kind):
    text, reason = HOPELESS[kind]
    summary = pdesym.solve(parse(text), tol=1e-2, max_time=20).summary
    assert summary.status == "not_converged"
    assert re.search(reason, summary.notes[0])
    assert "--max-time" not in summary.notes[0]


def test_past_a_fold_the_upper_branch_is_found():
    """The true value is by the first integral, u'^2/2 + F(u) = F(u(1/2))."""
    found = pdesym.solve(parse("space x in [0, 1]; field u; u'' + 6*exp(u/(1 + 0.15*u)) = 0; u = 0 on boundary"))
    assert (found.summary.status, found.summary.stability) == ("converged", "stable")
    assert found(x=0.5)["u"] == pytest.approx(527.06222, rel=1e-4)


def test_a_perceptron_is_not_trusted_at_resonance_either():
    summary = pdesym.solve(parse(RESONANCE.format("sin(2*x)")), tol=1e-2, hidden=(8,)).summary
    assert summary.status == "not_converged"


def test_a_tolerance_below_rounding_ends_early_with_the_best_answer():
    summary = pdesym.solve(
        parse("space x in [0, 1]; field u; u'' = 30*sin(40*x); u = 0 on boundary"), tol=1e-15
    ).summary
    assert summary.estimated_error < 1e-11
    assert summary.seconds < 30


def test_a_residual_that_is_not_finite_names_its_line_and_point():
    with pytest.raises(pdesym.SpecError, match=r":3:\d+: error: this is not a finite real number at t = 0\.\d+"):
        pdesym.solve(parse("time t in [0, 1]; field u; u' = sqrt(-1 - u^2); u(0) = 1"))


def test_a_stop_gives_what_there_is():
    stop = threading.Event()
    stop.set()
    solution = pdesym.solve(parse("time t in [0, 1]; field u; u' = -u; u(0) = 2"), stop=stop)
    assert (solution.summary.status, solution.summary.estimated_error) == ("not_converged", None)
    assert math.isnan(solution(t=0.5)["u"])
    assert (solution.summary.limit, solution.summary.extent) == ("stop", "nothing is solved")


@pytest.mark.parametrize(
    "options", [{"hidden": (4000, 4000), "points": 10**5}, {"points": 10**9, "optimiser": "adam"}], ids=str
)
def test_a_size_that_cannot_fit_is_refused_before_it_is_allocated(options):
    with pytest.raises(pdesym.PdesymError, match=r"need about .* GB"):
        pdesym.solve(parse("time t in [0, 1]; field u; u' = -u; u(0) = 2"), memory=4, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"toll": 1}, "did you mean tol"), ({"tol": 0}, "from 1e-15 to 1"), ({"device": "tpu"}, "auto, cpu")],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(pdesym.SpecError, match=message):
        pdesym.solve(parse("time t in [0, 1]; field u; u' = -u; u(0) = 2"), **options)


@pytest.mark.parametrize("setting", [{"points": 100}, {"steps": 5}, {"optimiser": "adam"}])
def test_settings_that_contradict_each_other_are_refused(solve, setting):
    with pytest.raises(pdesym.SpecError, match=f"chebyshev cannot be used with `{next(iter(setting))}`"):
        solve(RESONANCE.format("u"), network="chebyshev", **setting)


@pytest.mark.parametrize("setting", [{"rate": 0.1}, {"boundary_points": 9}, {"modes": 2}])
def test_a_setting_with_no_effect_is_noted(solve, setting):
    assert f"`{next(iter(setting))}` has no effect" in solve(RESONANCE.format("2*u + 1"), **setting).summary.notes[0]


def test_the_time_limit_does_not_steer(solve):
    text = "time t in [0, 60]; field u; u'' + u^3 = 0; u(0) = 1; u'(0) = 0"
    whole = solve(text)
    cut = solve(text, max_time=whole.summary.seconds / 3)
    figures = [[(r.get("loss"), r.get("residual")) for r in run.history] for run in (cut, whole)]
    assert figures[0] == figures[1][: len(figures[0])]


def test_check_and_the_summary_name_the_same_method(solve):
    solution = solve(RESONANCE.format("2*u + 1"))
    assert pdesym.check(solution.problem).method == solution.summary.method == "collocation"
