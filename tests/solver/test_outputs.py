"""Each output meets the tolerance relative to itself, or is zero, or blocks `converged`."""

from math import cosh, exp, pi, sin

import pytest

ROD = "space x in [0, 1]; field u; "
SMALL = {
    "far from its source": (ROD + "u'' = 625*u; u(0) = 1; u'(1) = 0; output a = u(1)", 1 / cosh(25)),
    "a difference": (
        ROD + "-u'' = 4e-3*sin(20*x); u(0) = 500; u(1) = 500 + 1e-5*sin(20); output a = u(0.3) - u(0)",
        1e-5 * sin(6),
    ),
    "late in a decay": ("time t in [0, 40]; field u; u' = -u; u(0) = 1; output a = u(40)", exp(-40)),
    "late in a cooling": (
        ROD + "time t in [0, 2]; u_t = u_xx; u = 0 on boundary; u(x, 0) = sin(pi*x); output a = u(0.5, 2)",
        exp(-2 * pi**2),
    ),
}


@pytest.mark.parametrize("kind", SMALL)
def test_a_small_output_is_resolved(solve, kind):
    text, expected = SMALL[kind]
    summary = solve(text, tol=1e-3).summary
    assert summary.status == "converged"
    assert summary.outputs["a"] == pytest.approx(expected, rel=2e-3, abs=0)


@pytest.mark.parametrize(
    "text",
    [
        ROD + "u'' = exp((x - 0.5)^2); u = 0 on boundary; output a = u'(0.5)",
        ROD + "u'' = 9*u; u(0) = 0; u(1) = 1; output a = u(0)",
        ROD + "u'' = 9*u + 1; u = 0 on boundary; output a = u'(1) - u'(0) - integral(9*u + 1)",
        "space x, y in [-1, 1]; field u; lap(u) = x; u = 0 on boundary; output a = integral(u)",
    ],
)
def test_an_output_that_is_zero_does_not_block(solve, text):
    summary = solve(text).summary
    assert summary.status == "converged"
    assert abs(summary.outputs["a"]) < 1e-6


def test_an_output_that_diverges_blocks_and_is_named(solve):
    text = "space x, y in [0, 1]; field u; lap(u) = 0; u(x, 0) = 1; u(x, 1) = 0; u(0, y) = 0; u_x(1, y) = 0;"
    summary = solve(text + "output heat = integral(u_y on y = 0)", tol=1e-2, max_time=20).summary
    assert summary.status == "not_converged"
    assert "heat is" in summary.notes[0]
    assert "diverge" in summary.notes[0]
