"""Kinds of problem that must come out right with no settings, with an estimate near the true error."""

import numpy as np
import pytest
from scipy.integrate import solve_bvp
from scipy.special import jn_zeros

import pdesym

EXACT = {
    "a tiny loss at zero": "time t in [0, 10]; field u; u' = u*(1 - u); u(0) = 0.01; exact u = 1/(1 + 99*exp(-t))",
    "a hidden unstable mode": "time t in [0, 1]; field u; u' = 20*(u - sin(10*t)) + 10*cos(10*t); u(0) = 1e-7;"
    "exact u = sin(10*t) + 1e-7*exp(20*t)",
    "both directions along space": "space x in [-40, 60]; field y; y'' = -y; y(0) = 1; y'(0) = 0; exact y = cos(x)",
    "a final time": "space x in [0, pi]; time t in [0, 1]; field u; u_t = -u_xx; u = 0 on boundary; u(x, 1) = sin(3*x);"
    "exact u = exp(9*(t - 1))*sin(3*x)",
    "an impulse": "time t in [0, 9]; field u; u'' + u = delta(t - 2); u(0) = u'(0) = 0;"
    "exact u = if t < 2 then 0 else sin(t - 2)",
    "a corner in the right side": "time t in [0, 10]; field u, v; u' = -u*sqrt(u^2 + v^2); v' = -4 - v*sqrt(u^2 + v^2);"
    "u(0) = v(0) = 0; exact u = 0; exact v = -2*tanh(2*t)",
    "a thin outflow layer": "space x in [0, 1]; field u; 1e-6*u'' + u' = 3*cos(3*x) - 9e-6*sin(3*x); u(0) = 1;"
    "u(1) = sin(3) + exp(-1e6); exact u = sin(3*x) + exp(-1e6*x)",
    "a thin insulating film": "space x in [0, 2]; field u; let k = if x < 1 then 1 else if x < 1.0001 then 1e-4 else 1;"
    "(k*u_x)_x = 0; u(0) = 0; u(2) = 2.9999;"
    "exact u = if x < 1 then x else if x < 1.0001 then 1 + 1e4*(x - 1) else x + 0.9999",
    "a source that points miss": "space x in [0, 1]; field u; let s = 1e5*(x - 0.377); u'' = 2e5*exp(-s^2)/sqrt(pi);"
    "u = exact(u) on boundary; exact u = (s*erf(s) + exp(-s^2)/sqrt(pi))/1e5",
    "a point load": "space x in [0, 2]; field u; u'' - u = -delta(x - 1); u = exact(u) on boundary;"
    "exact u = exp(-abs(x - 1))/2",
    "periodic transport": "space x in [0, 2*pi]; time t in [0, 1]; field u; periodic x; u_t + 5*u_x = 0;"
    "u(x, 0) = exp(sin(x)); exact u = exp(sin(x - 5*t))",
    "a field that is zero": "space x in [0, 4], y in [0, 1]; field u, v, p; p_x = lap(u); p_y = lap(v); u_x + v_y = 0;"
    "u = y*(1 - y) on x = 0 or y = 0 or y = 1; v = 0 on boundary; p = 0 on x = 4;"
    "exact u = y*(1 - y); exact v = 0; exact p = 8 - 2*x",
    "an integral kernel": "time t in [0, 5]; field y; y' + y = integral(exp(s - t)*y(s), s, 0, t); y(0) = 1;"
    "exact y = exp(-t)*cosh(t)",
    "five dimensions": "space a, b, c, d, f in [0, 1]; field u; let g = exp(a + b)*sin(sqrt(2)*c) + d*f; lap(u) = 0;"
    "u = g on boundary; exact u = g",
}


def parse(text):
    return pdesym.parse(text.replace(";", "\n"))


@pytest.mark.parametrize("kind", EXACT)
def test_the_answer_and_its_estimate(kind):
    summary = pdesym.solve(parse(EXACT[kind]), tol=1e-5).summary
    assert summary.status == "converged"
    assert summary.exact_error < 2e-5
    assert 1 / 3 < max(summary.estimated_error, 1e-9) / max(summary.exact_error, 1e-9) < 3


def test_a_seed_reproduces_a_run_and_the_exact_solution_takes_no_part():
    text, t = EXACT["a tiny loss at zero"], np.linspace(0, 10, 7)
    first, second = (pdesym.solve(parse(spec), seed=3)(t=t)["u"] for spec in (text, text.split("exact")[0]))
    assert first.tolist() == second.tolist()


def test_a_refuted_solution_is_not_reported_against():
    summary = pdesym.solve(parse("time t in [0, 1]; field u; u' = u; u(0) = 1; exact u = 1 + t")).summary
    assert (summary.status, summary.exact_refuted, summary.exact_error) == ("converged", True, None)


def test_continuation_finds_the_boundary_layer_of_blasius():
    solution = pdesym.solve(
        parse("space x in [0, 14]; field f; 2*f''' + f*f'' = 0; f(0) = f'(0) = 0; f'(14) = 1"), tol=1e-8
    )
    assert solution.evaluate("f''", x=0.0) == pytest.approx(0.3320573362, rel=1e-7)


def test_a_rough_first_fit_does_not_choose_the_branch():
    """This problem also has solutions that dip below zero."""
    x = np.linspace(0, 1, 2000)
    truth = solve_bvp(
        lambda x, y: np.vstack([y[1], 9000 * y[0] ** 2]),
        lambda a, b: [a[1], b[0] - 1],
        x,
        np.ones((2, len(x))),
        tol=1e-8,
        max_nodes=10**5,
    )
    solution = pdesym.solve(parse("space x in [0, 1]; field c; c'' = 9000*c^2; c'(0) = 0; c(1) = 1"), tol=1e-6)
    np.testing.assert_allclose(solution(x=x)["c"], truth.sol(x)[0], atol=1e-6)


def test_singular_corners_do_not_stiffen_a_cantilever():
    """Timoshenko's beam under its own weight: 3/2 L^4 from bending, and 1.56 L^2 from shear."""
    beam = parse(
        "space x in [0, 5], y in [0, 1]; field u, v; let strain = (grad([u, v]) + transpose(grad([u, v])))/2;"
        "let stress = (0.7*strain + 0.3*trace(strain)*eye(2))/0.91; div(stress) = [0, -1]; [u, v] = [0, 0] on x = 0;"
        "dot(stress, normal) = [0, 0] on rest; output tip = v(5, 0.5)"
    )
    assert pdesym.solve(beam, tol=1e-2).summary.outputs["tip"] == pytest.approx(1.5 * 5**4 + 1.56 * 5**2, rel=0.015)


def test_five_modes_of_the_square_with_their_repeats():
    square = parse("space x, y in [0, 1]; field u; eigenvalue E; -lap(u) = E*u; u = 0 on boundary")
    solution = pdesym.solve(square, modes=5, tol=1e-5)
    assert solution.summary.status == "converged"
    assert solution.summary.eigenvalues == pytest.approx(np.pi**2 * np.array([2, 5, 5, 8, 10]), rel=1e-5)
    x, y = np.meshgrid(*[(np.arange(40) + 0.5) / 40] * 2)
    modes = np.array([solution(x=x, y=y, mode=mode)["u"].ravel() for mode in range(5)])
    np.testing.assert_allclose(modes @ modes.T / x.size, np.eye(5), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("space r in [0, 50]; field u; eigenvalue E; -u''/2 - u/r = E*u; u = 0 on boundary", [-1 / 2, -1 / 8]),
        ("space x in [0, pi]; field u; eigenvalue E; u'' = E*u; u' = 0 on boundary", [0, -1, -4]),
        ("space x in [0, 1e-9]; field u; eigenvalue E; -1e-38*u'' = pi^2*E*u; u = 0 on boundary", [1e-20, 4e-20]),
        (
            "space x, y in disk([0, 0], 1); field u; eigenvalue E; -lap(u) = E*u; u = 0 on boundary",
            [jn_zeros(order, 1)[0] ** 2 for order in (0, 1, 1, 2)],
        ),
    ],
    ids=["below zero", "running downward from zero", "tiny", "half of a pair"],
)
def test_the_lowest_eigenvalues(text, expected):
    summary = pdesym.solve(parse(text), modes=len(expected), tol=1e-6, max_time=30).summary
    assert summary.status == "converged"
    assert summary.eigenvalues == pytest.approx(expected, rel=3e-6, abs=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [({"network": "mlp"}, 1, 100), ({"optimiser": "lbfgs", "steps": 150, "points": 100}, 1 / 3, 3)],
    ids=["mlp", "lbfgs"],
)
def test_perceptrons_estimate_their_error_too(options, least, most):
    """Where the correction joins the answer, the estimate is a cautious bound."""
    problem = parse("space x in [0, 2*pi]; field u; periodic x; u - u'' = 2*sin(x) + 1; exact u = 1 + sin(x)")
    summary = pdesym.solve(problem, tol=1e-2, hidden=(8,), **options).summary
    assert summary.status == "converged"
    assert least < summary.estimated_error / summary.exact_error < most


def test_resuming_can_ask_for_more_modes():
    string = parse("space x in [0, pi]; field u; eigenvalue E; -u'' = E*u; u = 0 on boundary")
    summary = pdesym.solve(string, modes=3, resume=pdesym.solve(string)).summary
    assert summary.eigenvalues == pytest.approx([1, 4, 9], rel=1e-4)


def test_fields_of_two_regions_that_meet_on_a_face_of_the_cells(solve):
    """a = x and b = 2x - 1. Each is read from its own side, in the conditions and in the outputs."""
    text = """shape left = box(x = [0, 1]); shape right = box(x = [1, 2]); space x in [0, 2], y in [0, 1]
    field a in left; field b in right; lap(a) = 0; lap(b) = 0; a = 0 on x = 0; b = 3 on x = 2
    a = b on left & right; 2*a_x = b_x on left & right; a_y = 0 on y = 0 or y = 1; b_y = 0 on y = 0 or y = 1
    output middle = a(0.5, 0.5); output end = a(1, 0.3); output slope = b_x(1, 0.3)"""
    assert solve(text).summary.outputs == pytest.approx({"middle": 0.5, "end": 1, "slope": 2})
