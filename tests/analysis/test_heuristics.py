"""Claims on which SymPy's integrals, limits, roots and cancellations go wrong."""

# The tables hold one problem a line.
# ruff: noqa: E501

import math

import mpmath
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pdesym.analysis import check, verify
from pdesym.analysis.manufactured import manufacture
from pdesym.errors import SpecError
from pdesym.language import parse

LINE = "space x in [0, 1]; field u; "
SPAN = "space x in [-1, 1]; field u; "
TURN = "space x in [0, 2*pi]; field u; "
ODE = "time t in [0, 1]; field u; "
SQUARE = "space x, y in [0, 1]; field u; "
DISK = "space x, y in disk([0, 0], 1); field u; "
TRIANGLE = "space x, y in polygon([0, 0], [1, 0], [0, 1]); field u; "
GREEN = LINE + "let G(a, b) = if b < a then b*(1 - a) else a*(1 - b); exact u = integral(G(x, s)*s, s, 0, 1); "


def spec(text):
    return parse(text.replace("; ", "\n"))


# fmt: off
# A spec with a gap, what makes it true, and what makes it false.
PAIRS = {
    "humps of a sine": (LINE + "u' = integral(abs(sin(s)), s, 0, 3*pi); exact u = {}*x", "6", "2"),
    "humps by a root": (LINE + "u = integral(sqrt(1 - cos(2*s)), s, 0, 3*pi); exact u = {}*sqrt(2)", "6", "2"),
    "hump just begun": ("space x in [0, 3.15]; field u; u = integral(abs(sin(s)), s, 0, x); exact u = {}", "if x < pi then 1 - cos(x) else 3 + cos(x)", "1 - cos(x)"),
    "small humps": (LINE + "u = integral(1 + 1e-9*abs(cos(s)), s, 0, 2*pi); exact u = 2*pi + {}", "4e-9", "0"),
    "square wave": (LINE + "u = integral(sign(sin(s)), s, 0, 5*pi/2); exact u = {}", "pi/2", "5*pi/2"),
    "rectified wave": (LINE + "u = integral(max(sin(s), 0), s, 0, 4*pi); exact u = {}", "4", "2"),
    "wave in a condition": (LINE + "u = integral((if cos(s) > 0 then 1 else 0), s, 0, 4*pi); exact u = {}", "2*pi", "pi"),
    "half-angle": (LINE + "u = integral(1/(2 + cos(s)), s, 0, 4*pi); exact u = {}", "4*pi/sqrt(3)", "0"),
    "half-angle, moving end": (TURN + "u = integral(3/(5 - 4*cos(s)), s, 0, x); exact u = {}", "x + 2*atan(sin(x)/(2 - cos(x)))", "x"),
    "folded arcsine": (LINE + "u = integral(asin(sin(s)), s, 0, pi); exact u = {}", "pi^2/4", "pi^2/2"),
    "mean of humps": (TURN + "u'' = -u; integral(abs(u)) = {}; exact u = sin(x)", "4", "0"),
    "humps on a square": (SQUARE + "u_yy = 0; integral(abs(u)) = {}; exact u = y*sin(3*pi*x)", "1/pi", "1/(3*pi)"),
    "oblique kink": (SQUARE + "lap(u) = 0; integral(abs(u)) = {}; exact u = x - y", "1/3", "0.3333"),
    "cone on a disk": (DISK + "lap(u) = 4; integral(sqrt(u)) = {}; exact u = x^2 + y^2", "2*pi/3", "2.0944"),
    "narrow bump": (LINE + "u = integral(1e4*exp(-1e8*(s - 0.3)^2), s, 0, 1); exact u = {}", "sqrt(pi)*(erf(3000) + erf(7000))/2", "0"),
    "narrow bump on a slope": (LINE + "u = integral(s + 1e5*sech(1e5*(s - 0.377))^2, s, 0, 1); exact u = 1/2 + {}", "tanh(37700) + tanh(62300)", "0"),
    "narrow resonance": (LINE + "u = integral(1 + 1e-6/(1e-12 + (s - 0.377)^2), s, 0, 1); exact u = 1 + {}", "atan(377000) + atan(623000)", "0"),
    "narrow step": (LINE + "u = integral((if abs(s^2 - 1/4) < 1e-4 then 1 else 0), s, 0, 1); exact u = {}", "sqrt(0.2501) - sqrt(0.2499)", "0"),
    "late step": (LINE + "u = integral(heaviside(s - 0.9999)*cos(s), s, 0, x); exact u = {}", "heaviside(x - 0.9999)*(sin(x) - sin(0.9999))", "0"),
    "narrow mass": (SQUARE + "u_y = 0; integral(u) = {}; exact u = exp(-1e6*(x - 0.3)^2)", "sqrt(pi)*(erf(300) + erf(700))/2000", "0"),
    "logarithm inside": (LINE + "u = integral(log(abs(s^2 - 1/4)), s, 0, 1); exact u = {}", "3*log(3)/2 - 2*log(2) - 2", "-1.738"),
    "strong singularity": (LINE + "u = integral(s^(-0.9), s, 0, 1); exact u = {}", "10", "9.999"),
    "two singular ends": (LINE + "u = integral(1/sqrt(1 - s^2), s, -1, 1); exact u = {}", "pi", "3.14159"),
    "removable singularity": (LINE + "u = integral((1 - cos(s))/s^2 - sin(s)/s, s, 0, 1); exact u = {}", "cos(1) - 1", "-0.4597"),
    "parameter past a fold": ("space x in [0, 2]; field u; u = integral(abs(x - s), s, 0, 1); exact u = {}", "if x < 1 then x^2 - x + 1/2 else x - 1/2", "x^2 - x + 1/2"),
    "parameter of either sign": (SPAN + "u = integral(x/(1 + x^2*s^2), s, 0, 1); exact u = {}", "atan(x)", "abs(atan(x))"),
    "Green's function": (GREEN + "-u'' = {}; u = 0 on boundary", "x", "0"),
    "sifting": (LINE + "u = integral(delta(2*s - 1)*exp(s), s, 0, x); exact u = {}", "heaviside(x - 1/2)*exp(1/2)/2", "heaviside(x - 1/2)*exp(1/2)"),
    "jump under an integral": (LINE + "integral(u') = {}; exact u = if x < 1/2 then x else x + 1", "2", "1"),
    "one name for two variables": (ODE + "integral(u(s), s, 0, t) = {}; exact u = integral(t*s, s, 0, 1)", "t^2/4", "t/3"),
    "half derivative": (ODE + "diff(integral(u(s)/sqrt(t - s), s, 0, t), t) = {}; exact u = t", "2*sqrt(t)", "sqrt(t)"),
    "angle from below": ("space x in [-2, -1], y in [-1, 0]; field u; lap(u) = 0; u(-1, 0) = {}; exact u = atan2(y, x)", "-pi", "pi"),
    "zero to the zero": ("space x in [0, 1/2]; field u; u(0) = {}; exact u = (2*x)^(1/log(x))", "e", "1"),
    "kink at an end": (LINE + "u'(0) = {}; exact u = abs(x) + 3*abs(x - 1/2)", "-2", "-3"),
    "kink along a rim": (DISK + "u_n = {} on boundary; exact u = abs((x^2 + y^2 - 1)*(x^2 + y^2 - 1/4))", "-3/2", "3/2"),
    "kinks at both ends": (TURN + "u'(0) - u'(2*pi) = {}; exact u = abs(sin(x))", "2", "0"),
    "slow limit, just missed": (LINE + "u(0) = {}; exact u = 1 + x^(1/10)*sin(x)/x", "1", "1 + 1e-9"),
    "root squared": (LINE + "u'' = 0; sqrt(u)^2 = {0} in domain; exact u = {0}", "x", "x - 1e-6"),
    "root times itself": (LINE + "let c = sqrt(u); c*c*u' = {0}; exact u = {0}", "x + 1", "x - 2"),
    "two imaginary roots": (LINE + "sqrt(u)*sqrt(4*u) = {0}*2; exact u = {0}", "1", "-1"),
    "exponential of a logarithm": (LINE + "exp(log(u)) = {0}; exact u = {0}", "x + 1", "x - 1/2"),
    "sine of an arcsine": (LINE + "u' = {0}; exact u = sin(asin({0}*x))", "1", "1.001"),
    "root in a solution": (LINE + "u' = 1; exact u = sqrt(x - {})^2", "0", "1/2"),
    "root behind a condition": (SPAN + "(if u > {} then sqrt(u)^2 else u) = x; exact u = x", "0", "-1e-3"),
    "sum of arctangents": ("space x in [0, {}]; field u; u = atan(2*x/(1 - x^2)); exact u = 2*atan(x)", "0.99", "1.0001"),
    "logarithm of a square": ("space x in [{}, 2]; field u; u = log(x^2); exact u = 2*log(x)", "1", "-1e-3"),
    "complex root of a square": ("space x in [0, {}]; complex field q; q = sqrt(exp(2*I*x)); exact q = exp(I*x)", "1.5", "1.571"),
    "complex logarithm": ("space x in [0, {}]; complex field q; q = log(exp(I*x)); exact q = I*x", "3", "3.1416"),
}

NEVER_ACCEPTED = {
    "double pole": LINE + "u = integral(1/s^2, s, -1, 1); exact u = -2",
    "principal value": LINE + "u = integral(1/(s - 1/3), s, 0, 1); exact u = log(2)",
    "poles of a secant": LINE + "u = integral(1/cos(s)^2, s, 0, pi); exact u = 0",
    "pole of a tangent": LINE + "u = integral(tan(s), s, 0, pi); exact u = 0",
    "moving pole": LINE + "u = integral(1/(s - x)^2, s, 0.999, 2); exact u = 1/(x - 2) - 1/(x - 0.999)",
    "power that diverges for some x": "space x in [-1.01, 1]; field u; u = integral(s^x, s, 0, 1); exact u = 1/(x + 1)",
    "divergent source": LINE + "manufacture f; u = f + integral(u(s)/s^2, s, 0, 1); exact u = x",
    "root of a negative number": LINE + "u = integral(sqrt(s)^2, s, -1, 1); exact u = 0",
    "jump of a double layer": SPAN + "u' = -2/(1 + x^2); exact u = integral(x/(x^2 + s^2), s, -1, 1)",
    "moving jump in a kernel": LINE + "u' = integral(-1/(1 + (x - s)^2), s, 0, 1); exact u = integral(atan(1/(x - s)), s, 0, 1)",
    "moving jump in data": LINE + "u = diff(integral(atan(1/(x - s)), s, 0, 1), x); exact u = atan(x - 1) - atan(x)",
    "Newton's potential": SQUARE + "lap(u) = 0; exact u = integral(integral(log((x - r)^2 + (y - s)^2), r, 0, 1), s, 0, 1)",
    "no limit": LINE + "u(0) = 0; exact u = sin(1/x)",
    "spike on a triangle": TRIANGLE + "u_x = 0; integral(u + 1e-8/(1e-16 + ((x - 0.3)^2 + (y - 0.2)^2)^2)/1e8) = 1/2; exact u = 1",
}

NEVER_REFUTED = {
    "Poisson's kernel": "space x in [-1/2, 1/2], y in [0, 1]; field u; u(x, 0) = 1; exact u = integral(y/((x - s)^2 + y^2), s, -1, 1)/pi",
    "far root of a wave": LINE + "unknown k = 19; u' = cos(k*x); exact u = sin(20*x)/20",
    "unknown under a kink": LINE + "unknown k = 1; u' = k*integral(abs(sin(s)), s, 0, 3*pi); u(1) = 6*k; u'(0) = 6; exact u = 6*x",
    "three real roots": LINE + "unknown k = 1; u' = k^3 - 3*k; u(0) = k; exact u = x + 2*cos(pi/9)",
    "slow limit": "space x in [0, 1/2]; field u; u(0) = 0; exact u = 1/sqrt(-log(x))",
    "flat power with a logarithm": LINE + "u(0) = 0; u(1) = 0; exact u = x^(1/50)*log(x)^3",
    "flat power": LINE + "u(0) = 0; exact u = x^(1/1000)*sin(x)/x",
    "derivative of a logarithmic potential": "space x in [1/4, 3/4]; field u; u' = log(x/(1 - x)); exact u = integral(log((x - s)^2), s, 0, 1)/2",
}

SOURCES = {
    "humps": ("u' = f + integral(abs(sin(s)), s, 0, 3*pi); exact u = x", lambda x: -5),
    "weighted humps": ("u = f + integral(x*abs(sin(3*pi*s))*u(s), s, 0, 1); exact u = x", lambda x: x - x / math.pi),
    "kinked kernel": ("u = f + integral(abs(x - s)*u(s), s, 0, 1); exact u = 1", lambda x: 1 / 2 + x - x**2),
    "sifting": ("u = f + integral(delta(s - 1/2)*u(s), s, 0, 1); exact u = x", lambda x: x - 1 / 2),
    "derivative of a step kernel": ("diff(integral((if s < x then u(s) else 0), s, 0, 1), x) = f; exact u = x^2", lambda x: x**2),
    "wave number that vanishes": ("u = f + integral(cos(x*s)*u(s), s, 0, 1); exact u = 1", lambda x: 1 - np.sinc(x / math.pi)),
    "half-angle": ("u = f + integral(3/(5 - 4*cos(s)), s, 0, 4*pi); exact u = x", lambda x: x - 4 * math.pi),
}

REFUSED = {
    "moving humps": "manufacture f; u = f + integral(abs(sin(s)), s, 0, 10*x); exact u = x",
    "moving jump in a kernel": "manufacture f; diff(integral(u(s)*atan(1/(x - s)), s, 0, 1), x) = f; exact u = 1",
    "divergent": "manufacture f; u = f + integral(1/cos(s)^2, s, 0, pi); exact u = x",
    "root squared": "manufacture f; u'' + sqrt(u)^2 = f; exact u = x - 1/2",
    "no limit": "u(0) = exact(u); u'' = exact(u''); exact u = sin(1/x)",
}

BALANCED = {
    "humps": LINE + "u'' = abs(sin(3*pi*x)); u'(0) = 0; u'(1) = 2/pi; integral(u) = 0",
    "resonance": LINE + "u'' = 1e-7/(1e-14 + (x - 0.377)^2); u'(0) = 0; u'(1) = atan(3770000) + atan(6230000); integral(u) = 0",
    "two fronts": LINE + "u'' = 1e5*(tanh(1e8*(x - 0.377)) - tanh(1e8*(x - 0.37701))); u'(0) = 0; u'(1) = 2; integral(u) = 0",
    "strong singularity": LINE + "u'' = x^(-0.99); u'(0) = 0; u'(1) = 100; integral(u) = 0",
    "thin strip": SQUARE + "lap(u) = (if x > 0.377 and x < 0.37701 then 1e5 else 0) - 1; u_n = 0 on boundary; integral(u) = 0",
}
# fmt: on


SLOW = {"half derivative", "folded arcsine", "removable singularity", "humps by a root", "logarithm inside", "two singular ends", "complex root of a square", "narrow bump", "narrow bump on a slope", "narrow mass", "half-angle"}  # fmt: skip
SEEDED = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in PAIRS]
)
def test_the_true_claim_is_accepted_and_the_false_one_refuted(name):
    text, *gaps = PAIRS[name]
    true, false = (verify(spec(text.format(gap)), seconds=1) for gap in gaps)
    assert true.verdict in ("proved", "numerical"), str(true)
    assert false.verdict == "refuted", str(false)


@pytest.mark.parametrize("name", NEVER_ACCEPTED)
def test_what_has_no_value_is_not_accepted(name):
    result = verify(spec(NEVER_ACCEPTED[name]), seconds=1)
    assert result.verdict in ("refuted", "undecided"), str(result)


@pytest.mark.parametrize("name", NEVER_REFUTED)
def test_a_true_claim_past_the_heuristics_is_not_refuted(name):
    result = verify(spec(NEVER_REFUTED[name]), seconds=1)
    assert result.verdict != "refuted", str(result)


def module(text):
    names = {}
    exec(manufacture(spec(LINE + text), "python"), names)
    return names


@pytest.mark.parametrize("name", SOURCES)
def test_a_printed_source_is_right(name):
    text, source = SOURCES[name]
    x = np.array([0, 0.3, 0.8, 1])
    np.testing.assert_allclose(module("manufacture f; " + text)["source_terms"](x), source(x), atol=1e-12)


@pytest.mark.parametrize("name", REFUSED)
def test_a_source_that_cannot_be_confirmed_is_refused(name):
    with pytest.raises(SpecError):
        module(REFUSED[name])


def test_printed_data_are_taken_from_inside():
    names = module("u'' = exact(u''); u' = exact(u') on x = 0; u(1) = 1; exact u = abs(x)")
    assert names["boundary_x_low"](0) == 1


@pytest.mark.parametrize("name", BALANCED)
def test_fluxes_that_balance_a_sharp_source_are_not_refused(name):
    check(spec(BALANCED[name]))


# Each integrand as text and as a function, with the points at which it is not smooth or is peaked.
def waves(k, c):
    return [(n * math.pi / 2 - c) / k for n in range(40)]


INTEGRANDS = [
    ("abs(sin({k}*s + {c}))", lambda s, k, c: abs(mpmath.sin(k * s + c)), waves),
    ("s*sign(cos({k}*s + {c}))", lambda s, k, c: s * mpmath.sign(mpmath.cos(k * s + c)), waves),
    ("exp(-s)*max(0, sin({k}*s + {c}))", lambda s, k, c: mpmath.exp(-s) * max(0, mpmath.sin(k * s + c)), waves),
    ("1/(1 + {c} + cos({k}*s))", lambda s, k, c: 1 / (1 + c + mpmath.cos(k * s)), lambda k, c: waves(k, 0)),
    ("atan(tan({k}*s + {c}))", lambda s, k, c: mpmath.atan(mpmath.tan(k * s + c)), waves),
    (
        "cos({k}*s)/sqrt(abs(s - {c}))",
        lambda s, k, c: mpmath.cos(k * s) / mpmath.sqrt(abs(s - c) or 1),
        lambda k, c: [c],
    ),
    ("1e-3 + exp(-10^{k}*abs(s - {c}))", lambda s, k, c: 1e-3 + mpmath.exp(-(10**k) * abs(s - c)), lambda k, c: [c]),
    ("1/(1 + 100^{k}*(s - {c})^2)", lambda s, k, c: 1 / (1 + 100**k * (s - c) ** 2), lambda k, c: [c]),
]


@settings(SEEDED, max_examples=10)
@given(st.sampled_from(INTEGRANDS), st.integers(1, 5), st.integers(1, 15), st.integers(1, 7))
def test_an_integral_is_told_from_a_near_miss(integrand, k, sixteenths, end):
    (text, function, breaks), c = integrand, sixteenths / 16
    with mpmath.workdps(30):
        cuts = [0, *(point for point in breaks(k, c) if 0 < point < end), end]
        value = float(mpmath.quad(lambda s: function(s, k, c), cuts))
    claim = LINE + f"u = integral({text.format(k=k, c=c)}, s, 0, {end}); exact u = "
    assert verify(spec(claim + f"{value + 1e-7 * (1 + abs(value))}"), seconds=0.3).verdict == "refuted"
    # The value is rounded, so the true claim is that the integral lies in a narrow range round it.
    near = f"abs(integral({text.format(k=k, c=c)}, s, 0, {end}) - ({value})) < {1e-9 * (1 + abs(value))}"
    assert verify(spec(LINE + f"u = (if {near} then 1 else 0); exact u = 1"), seconds=0.3).verdict in (
        "proved",
        "numerical",
    )


# Each identity holds up to the end given, and fails just past it.
FOLDS = [
    ("asin(sin(g))", "g", "pi/2"),
    ("acos(cos(g))", "g", "pi"),
    ("atan2(sin(g), cos(g))", "g", "pi"),
    ("sqrt(2 + 2*cos(g))", "2*cos(g/2)", "pi"),
    ("sqrt(2 - g)^2", "2 - g", "2"),
    ("exp(log(2 - g))", "2 - g", "2"),
    ("cos(acos(g))", "g", "1"),
    ("((g - 3)^4)^(1/4)", "3 - g", "3"),
]
PEAKS_OF_ONE = ["x", "4*x*(1 - x)", "x*y", "exp(-1e4*(x - 0.377)^2)", "1/(1 + 1e6*(y - 0.61)^2)"]


@settings(SEEDED, max_examples=12)
@given(st.sampled_from(FOLDS), st.sampled_from(PEAKS_OF_ONE), st.integers(2, 8))
def test_an_identity_is_refuted_just_past_its_fold_and_not_before(fold, peak, digits):
    left, right, end = fold
    text = SQUARE + f"let g = {end} - 1/2 + (1/2 {{}} 1e-{digits})*({peak}); u = {left}; exact u = {right}"
    assert verify(spec(text.format("-")), seconds=0.3).verdict in ("proved", "numerical")
    assert verify(spec(text.format("+")), seconds=0.3).verdict == "refuted"
