"""Features too narrow for any fixed set of points, and modes too faint for any fixed resolution."""

from math import cos, exp, pi, sin, sqrt

import pytest
from scipy.special import ive

ROD, CLOCK = "space x in [0, 1]; field u; ", "time t in [0, 10]; field u; "
CASES = {
    "a band in a function of the field": (
        CLOCK + "(1 + 3/(0.002*sqrt(pi))*exp(-((u - 2.3)/0.002)^2))*u' = 1; u(0) = 0; output a = u(10)",
        7,
    ),
    "a band between two steps": (CLOCK + "(if 4 < u < 4.01 then 301 else 1)*u' = 1; u(0) = 0; output a = u(10)", 7),
    "a kernel": (
        ROD + "u + integral(1e4*exp(-((s - 0.613)/1e-4)^2)*u(s), s, 0, 1) = 1; output a = u(0.2)",
        1 / (1 + sqrt(pi)),
    ),
    "an output's weight": (
        ROD + "u'' = -2; u = 0 on boundary; output a = integral(u*exp(-((x - 0.31)/1e-5)^2))",
        0.31 * 0.69 * 1e-5 * sqrt(pi),
    ),
    "a weight in two dimensions": (
        "space x, y in [0, 1]; field u; lap(u) = 0; u = x*y on boundary;"
        "output a = integral(u*exp(-((x - 0.31)^2 + (y - 0.77)^2)/1e-7))",
        0.31 * 0.77 * pi * 1e-7,
    ),
    "pulses that repeat": (
        "time t in [0, 3]; field u; u' = 1 + 1000*exp(1e6*(cos(2*pi*(t - 0.21)) - 1)); u(0) = 0; output a = u(3)",
        3 + 3000 * ive(0, 1e6),
    ),
    "short steps that repeat": (
        CLOCK + "u' = (if sin(2*t) > cos(1e-4) then 1e4 else 0); u(0) = 1; output a = u(10)",
        1 + 3,
    ),
    "a rational spike": (ROD + "u' = 1 + 1e-6/(1e-12 + (x - 0.4321)^2); u(0) = 0; output a = u(1)", 1 + pi),
    "a source in a steady problem": (
        ROD + "-u'' = 1 + 1e5*exp(-((x - 0.7)/1e-5)^2); u = 0 on boundary; output a = u(0.5)",
        0.125 + 0.15 * sqrt(pi),
    ),
    "a dip to 1e-22 and back": ("time t in [0, 20]; field u; u' = (t - 10)*u; u(0) = 1; output a = u(20)", 1),
    "a faint mode that grows": (
        "space x in [0, pi]; time t in [0, 14]; field u; u_t = -(u_xxxx + 288*u_xx + 20736*u)/400 + u"
        "+ (20449/400 - 1)*sin(x); u = 0 on boundary; u_xx = 0 on boundary; u(x, 0) = sin(x) + 1e-6*sin(12*x);"
        "output a = u(pi/24, 14)",
        sin(pi / 24) + 1e-6 * exp(14),
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_it_is_found(solve, kind):
    text, expected = CASES[kind]
    summary = solve(text, tol=1e-3).summary
    assert summary.status == "converged"
    assert summary.outputs["a"] == pytest.approx(expected, rel=2e-3)


def test_a_state_that_rounding_cannot_tell_from_an_unstable_one_is_not_trusted(solve):
    summary = solve("time t in [0, 24]; field u; u' = (t - 12)*(u - 1); u(0) = 2; output a = u(24)", max_time=8).summary
    assert summary.status == "not_converged" or summary.outputs["a"] == pytest.approx(2, rel=1e-3)
    assert "not unique" not in " ".join(summary.notes)


def test_a_step_in_an_output_is_located(solve):
    text = ROD + "-u'' = pi^2*sin(pi*x); u = 0 on boundary; output a = integral(if u > {} then 1 else 0)"
    assert solve(text.format(cos(0.01 * pi))).summary.outputs["a"] == pytest.approx(0.02, rel=3e-4)
