"""Delays, fractional derivatives and singular kernels."""

import mpmath
import pytest

import pdesym

LATE = "time t in [0, 2]; field y; y' = -y(t - 1); "


def mittag_leffler(order, z):
    return float(mpmath.nsum(lambda k: z**k / mpmath.gamma(order * k + 1), [0, mpmath.inf]))


@pytest.mark.parametrize(
    "spec",
    [
        LATE + "y = 0 in t < 0; y(0) = 1; exact y = min(1, 2 - t)",
        "time t in [0, 2]; field y; y' = (y(t/2)*exp(t/2) + y)/2; y(0) = 1; exact y = exp(t)",
        "time t in [0, 6]; field y; y' = y'(t - 1)/2 + cos(t) - cos(t - 1)/2; y = sin(t) in t < 0; exact y = sin(t)",
        "time t in [0, 3]; field y; y' = integral(y(s), s, t - 1, t)/(1 - 1/e); y = exp(t) in t < 0; exact y = exp(t)",
        "time t in [0, 1]; field y; y = 1 - integral(y(s)/sqrt(t - s), s, 0, t); exact y = exp(pi*t)*erfc(sqrt(pi*t))",
        "space x in [0, pi]; time t in [0, 2]; field u; u_t = 2*u_xx + u(x, t - 1)/e; u = 0 on boundary"
        "; u = exp(-t)*sin(x) in t < 0; exact u = exp(-t)*sin(x)",
        "space x in [0, 1]; time t in [0, 1]; field u; manufacture f; diff(u, t, 1/3) = u_xx + f"
        "; u = exact(u) on boundary; u(x, 0) = 0; exact u = t^2*sin(x)",
    ],
)
def test_exact_solutions(solved, spec):
    assert solved(spec).summary.exact_error < 1e-4


def test_a_delay_is_inferred(solved, tmp_path):
    (tmp_path / "y.csv").write_text("t,y\n" + "".join(f"{k / 4},{float(mpmath.cos(k / 4))}\n" for k in range(12)))
    spec = 'time t in [0, 3]; field y; unknown lag = 1.3; data "y.csv"; y\' = -y(t - lag); y = cos(t) in t < 0'
    assert solved(spec).summary.unknowns["lag"] == pytest.approx(mpmath.pi / 2, rel=1e-4)


@pytest.mark.parametrize(("order", "start"), [(0.7, ""), pytest.param(1.5, "y'(0) = 0", marks=pytest.mark.slow)])
def test_fractional_relaxation(solved, order, start):
    solution = solved(f"time t in [0, 2]; field y; diff(y, t, {order}) = -y; y(0) = 1; {start}")
    assert solution(t=2)["y"] == pytest.approx(mittag_leffler(order, -(2**order)), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "verdict"),
    [
        (LATE + "y = 1 in t < 0; exact y = 1 - t + max(0, t - 1)^2/2", "proved"),
        (LATE + "y = 1 in t < 0; exact y = 1 - t", "refuted"),
        ("time t in [0, 1]; field y; diff(y, t, 1/2) = 2*sqrt(t/pi); y(0) = 0; exact y = 2*t", "refuted"),
        ("time t in [0, 1]; field y; diff(y, t, 1/2) = 2*sqrt(t/pi); y(0) = 0; exact y = t", "numerical"),
    ],
)
def test_verdicts(parse, spec, verdict):
    assert pdesym.verify(parse(spec)).verdict == verdict


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (LATE + "y(0) = 1", "y = ... in t < 0"),
        ("time t in [0, 1]; field y; diff(y, t, 1.5) = -y; y(0) = 1", "y_t = 0 on t = 0"),
    ],
)
def test_misuse(refusal, spec, message):
    found = refusal(spec)
    assert (found[0], message in found[1]) == (3, True)
