"""`check` on textbook problems: the well-posed ones pass, and the ill-posed ones are refused for the right reason."""

# The tables hold one problem a line.
# ruff: noqa: E501

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pdesym.analysis import check
from pdesym.errors import SpecError
from pdesym.language import load, parse

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.pde"))
LINE = "space x in [0, 1]; field u; "
ODE = "time t in [0, 1]; field u; "
ROD = "space x in [0, 1]; time t in [0, 1]; field u; "
PAIR = "space x in [0, 1]; time t in [0, 1]; field u, v; "
SQUARE = "space x, y in [0, 1]; field u; "
PLATE = "space x, y in [0, 1]; time t in [0, 1]; field u; "
DISK = "space x, y in disk([0, 0], 1); field u; "
RING = "shape outer = disk([0, 0], 1); shape hole = disk([0, 0], 0.5); space x, y in outer - hole; field u; "
FLOW = "space x, y in [0, 1]; field u, v, p; let w = [u, v]; dot(grad(w), w) + grad(p) = lap(w); div(w) = 0; "
CORE = (
    "shape outer = disk([0, 0], 1); shape core = disk([0, 0], 0.5); shape shell = outer - core; space x, y in outer; "
    "field a in core; field b in shell; lap(a) = -1 in core; lap(b) = 0 in shell; "
)
WALL = (
    "space x in [0, 2]; shape left = box(x = [0, 1]); shape right = box(x = [1, 2]); field a in left; "
    "field b in right; a_xx = 0 in left; b_xx = 0 in right; "
)
BALL = "coordinates spherical; space r in [0, 1]; time t in [0, 1]; field u; u_t = lap(u); "


def spec(text):
    return parse(text.replace("; ", "\n"))


# fmt: off
WELL_POSED = {
    "final time": ROD + "u_t = -u_xx; u = 0 on boundary; u(x, 1) = sin(pi*x)",
    "sideways heat": ROD + "u_t = u_xx; u(0, t) = exp(t); u_x(0, t) = exp(t)",
    "interior condition": ROD + "u_t = u_xx; u(0, t) = 0; u(0.5, t) = t; u(x, 0) = 0",
    "condition mid-time": ODE + "u' = u; u(0.5) = 1",
    "two-point in time": ODE + "u'' = -u; u(0) = 0; u(1) = 1",
    "periodic in time": ROD + "u_t = u_xx + sin(2*pi*t); u = 0 on boundary; u(x, 0) = u(x, 1)",
    "mass for a side": ROD + "u_t = u_xx; u(0, t) = 0; integral(u) = t; u(x, 0) = 0",
    "corner mismatch": ROD + "u_t = u_xx; u = 1 on boundary; u(x, 0) = 0",
    "switched heater": ROD + "u_t = u_xx; u = 1 on x = 0 and t < 1/2; u_x = 0 on x = 0 and t >= 1/2; u(1, t) = 0; u(x, 0) = 0",
    "no derivative in space": ROD + "u_t = -x*u; u(x, 0) = 1",
    "probe feedback": ROD + "u_t = u_xx - u(0.5, t) in domain; u = 0 on boundary; u(x, 0) = x*(1 - x)",
    "inflow": ROD + "u_t + u_x = 0; u(0, t) = 0; u(x, 0) = x^2",
    "inflow from the right": ROD + "u_t = u_x; u(1, t) = 0; u(x, 0) = 1 - x",
    "transport backwards": ROD + "u_t + u_x = 0; u(1, t) = 0; u(x, 1) = 1 - x",
    "outflow at both ends": ROD + "u_t + (x - 1/2)*u_x = 0; u(x, 0) = x",
    "no flow through the ends": ROD + "u_t - sin(pi*x)*u_x = 0; u(x, 0) = x",
    "rotation in a disk": "space x, y in disk([0, 0], 1); time t in [0, 1]; field u; u_t - y*u_x + x*u_y = 0; u(x, y, 0) = x",
    "steady transport": SQUARE + "u_x + u_y = 1; u = 0 on x = 0 or y = 0",
    "total for an inflow": ROD + "u_t + u_x = -u; integral(u) = exp(-t); u(x, 0) = 1",
    "inviscid Burgers": ROD + "u_t + u*u_x = 0; u(x, 0) = x - 1/2",
    "porous medium": ROD + "u_t = (u^2)_xx; u(x, 0) = max(0, 1 - 100*(x - 1/2)^2)",
    "Black-Scholes": ROD + "u_t + x^2*u_xx/50 + x*u_x/20 = u/20; u(x, 1) = max(x - 1/2, 0); u(1, t) = 1/2",
    "Wright-Fisher": ROD + "u_t = x*(1 - x)*u_xx; u(x, 0) = x^2",
    "BBM": ROD + "u_t + u_x + u*u_x = u_xxt; u = 0 on boundary; u(x, 0) = sin(pi*x)",
    "Goursat": SQUARE + "u_xy = u; u(0, y) = 1; u(x, 0) = 1",
    "Cauchy data": SQUARE + "lap(u) = 0; u(x, 0) = x; u_y(x, 0) = 0",
    "Cauchy data on a ring": RING + "lap(u) = 0; u = 1 on outer; u_n = 1 on outer",
    "wave in two space names": SQUARE + "u_yy = u_xx; u = 0 on x = 0 or x = 1; u(x, 0) = sin(pi*x); u_y(x, 0) = 0",
    "Bessel": LINE + "x*u'' + u' + x*u = 0; u(0) = 1",
    "Bessel in polar": "coordinates polar; space r in [0, 1]; field u; lap(u) + u = 0; u(0) = 1",
    "Lane-Emden": LINE + "u'' + 2*u'/x + u^5 = 0; u(0) = 1; u'(0) = 0",
    "singular, no condition": ODE + "t*u' + u = cos(t)",
    "touching zero": ODE + "(t - 0.3)^2*u' + u = 1",
    "Legendre": "space x in [-1, 1]; field u; eigenvalue m; -((1 - x^2)*u')' = m*u",
    "Blasius": "space x in [0, 10]; field u; 2*u''' + u*u'' = 0; u(0) = u'(0) = 0; u'(10) = 1",
    "eikonal from a point": SQUARE + "u_x^2 + u_y^2 = 1; u(0, 0) = 0",
    "gradient given": SQUARE + "grad(u) = [y, x]; u(0, 0) = 0",
    "Monge-Ampere": SQUARE + "u_xx*u_yy - u_xy^2 = 1; u = (x^2 + y^2)/2 on boundary",
    "plate": SQUARE + "lap(lap(u)) = 1; u = 0 on boundary; u_n = 0 on boundary",
    "split plate": "space x, y in [0, 1]; field u, v; lap(u) = v; lap(v) = 1; u = u_n = 0 on boundary",
    "part and rest": SQUARE + "lap(u) = 0; u = 1 on y = 1 and x < 1/2; u_n = 0 on rest",
    "said twice": SQUARE + "lap(u) = 0; u = sin(pi*x) on boundary; u(1, y) = 0; 2*u(0, y) = 0",
    "said twice on a circle": DISK + "lap(u) = 0; u = x^2 + y^2 on boundary; u = 1 on boundary",
    "isolated singular point": SQUARE + "lap(u) = log(x^2 + y^2); u = sqrt(x*(1 - x)) on boundary",
    "removable singularity": "space x in [-1, 1]; field u; u'' = sin(x)/x; u = 0 on boundary",
    "root that ends on the circle": DISK + "lap(u) = sqrt(1 - x^2 - y^2); u = sqrt(1 - x^2 - y^2) on boundary",
    "guarded root": LINE + "u'' = (if x > 1/2 then sqrt(x - 1/2) else 0); u = 0 on boundary",
    "root on its own side": ROD + "u_t = u_xx; u(1, t) = sqrt(x - 1/2); u(0, t) = 0; u(x, 0) = 0",
    "Neumann with reaction": SQUARE + "u - lap(u) = 1; u_n = 0 on boundary",
    "Neumann in time": PLATE + "u_t = lap(u) + 1; u_n = 0 on boundary; u(x, y, 0) = 0",
    "balanced by sides": SQUARE + "lap(u) = 0; u_x = 1 on x = 0 or x = 1; u_y = 0 on y = 0 or y = 1; u(0, 0) = 0",
    "balanced on a disk": DISK + "lap(u) = 4; u_n = 2 on boundary; integral(u) = 0",
    "balanced with conductivity": SQUARE + "div((1 + x)*grad(u)) = 1; u_n = normal[0] on boundary; u(0, 0) = 0",
    "balanced off divergence form": LINE + "(1 + x)*u'' = 1; u'(0) = 0; u'(1) = log(2); u(0) = 0",
    "balanced in a ball": "coordinates spherical; space r in [0, 1]; field u; lap(u) = 6; u_r(1) = 2; u(0) = 0",
    "balanced spike": SQUARE + "lap(u) = 4e8/pi*exp(-1e8*((x - 0.4)^2 + (y - 0.3)^2)); u_n = 1 on boundary; u(0, 0) = 0",
    "balanced patch": SQUARE + "lap(u) = (if (x - 0.4)^2 + (y - 0.5)^2 < 0.01 then 400/pi else 0); u_n = 1 on boundary; u(0, 0) = 0",
    "balanced root": LINE + "u'' = 1/(2*sqrt(x)); u'(0) = 0; u'(1) = 1; u(0) = 0",
    "balanced point load": LINE + "u'' = delta(x - 1/2); u'(0) = 0; u'(1) = 1; u(0) = 0",
    "balanced by an unknown": SQUARE + "unknown c = 1; lap(u) = x - c; u_n = 0 on boundary; u(0, 0) = 0",
    "balanced for each param": "space x in [0, 1]; param m in [1, 2]; field u; u_xx = m; u_x(0, m) = 0; u_x(1, m) = m; u(0, m) = 0",
    "periodic with a mean": SQUARE + "periodic x, y; lap(u) = sin(2*pi*x); integral(u) = 0",
    "Neumann eigenproblem": SQUARE + "eigenvalue m; -lap(u) = m*u; u_n = 0 on boundary",
    "Bloch tie": LINE + "u'' = u + 1; u(0) = -u(1); u'(0) = -u'(1)",
    "pressure with no level": FLOW + "w = [0, 0] on rest; w = [1, 0] on y = 1",
    "outlet with only a pressure": FLOW + "w = [y*(1 - y), 0] on x = 0 or y = 0 or y = 1; p = 0 on x = 1",
    "acoustics": PAIR + "u_t + v_x = 0; v_t + u_x = 0; v = 0 on boundary; u(x, 0) = x; v(x, 0) = 0",
    "Cahn-Hilliard": PAIR + "u_t = v_xx; v = u^3 - u - u_xx; u_x = v_x = 0 on boundary; u(x, 0) = x",
    "FitzHugh-Nagumo": PAIR + "u_t = u_xx + u - u^3 - v; v_t = u - v; u_x = 0 on boundary; u(x, 0) = x; v(x, 0) = 0",
    "heat by its flux": PAIR + "u_t + v_x = 0; v = -u_x; u(0, t) = 0; v(1, t) = 1; u(x, 0) = 0",
    "constraint of index two": "time t in [0, 1]; field u, v; u' = v; u = sin(t)",
    "cancelling rates": "time t in [0, 1]; field u, v; u' + v' = u; u' + v' = 2*v + 1; u(0) = 1",
    "pendulum": "time t in [0, 1]; field a, b, m; a'' = -m*a; b'' = -m*b - 1; a^2 + b^2 = 1; a(0) = 0.6; a'(0) = 0",
    "unknown source in time": "space x in [0, 1]; time t in [0, 1]; field u, q(t); u_t = u_xx + q; u = 0 on boundary; u(x, 0) = 0; u(0.5, t) = t",
    "lumped end": "space x in [0, 1]; time t in [0, 1]; field u, m(t); u_t = u_xx; m_t = u_x(0, t); u(0, t) = m; u(1, t) = 1; u(x, 0) = 0; m(0) = 0",
    "Volterra of the second kind": ODE + "u = 1 + integral(u(s), s, 0, t)",
    "Fredholm of the first kind": LINE + "integral(exp(x*s)*u(s), s, 0, 1) = x",
    "two regions": CORE + "a = b on core & shell; a_n = b_n on core & shell; b = 0 on outer",
    "two layers": WALL + "a(0) = 0; b(2) = 1; a(1) = b(1); a_x(1) = 2*b_x(1)",
    "two layers from one end": WALL + "a(0) = 0; a_x(0) = 1; a(1) = b(1); a_x(1) = 2*b_x(1)",
    "equation by parts": LINE + "u'' = 1 on x < 1/2; u'' = 0 on x >= 1/2; u = 0 on boundary",
    "cooling ball": BALL + "u(1, t) = 0; u(r, 0) = 1",
    "polar disk": "coordinates polar; space r in [0, 1], a in [0, 2*pi]; field u; periodic a; lap(u) = 0; u(1, a) = cos(a)",
    "cylinder": "space x, y in disk([0, 0], 1), z in [0, 1]; field u; lap(u) = 1; u = 0 on boundary",
    "periodic strip with a hole": "space x, y in box(x = [0, 1], y = [0, 1]) - disk([0.5, 0.5], 0.2); field u; periodic x; lap(u) = 1; u = 0 on boundary",
    "diffusion along x only": SQUARE + "u_xx = y; u = 0 on x = 0 or x = 1",
}

ILL_POSED = {
    "no initial value": (ROD + "u_t = u_xx; u = 0 on boundary", r"initial value u is missing at t = 0"),
    "no initial value, ODE": (ODE + "u' = u*(1 - u)", r"initial value u\b"),
    "no velocity": (ODE + "u'' + sin(u) = 0; u(0) = 1", r"velocity u_t .* t = 0"),
    "only a velocity": (ODE + "u'' + u = 0; u'(0) = 1", r"initial value u\b"),
    "velocity at the end": (ODE + "u'' + u = 0; u(1) = 1", r"u_t is missing at t = 1"),
    "one of two initial values": ("time t in [0, 1]; field u, v; u' = v; v' = -u; u(0) = 1", r"initial value v\b"),
    "half of the initial values": (ROD + "u_t = u_xx; u = 0 on boundary; u = 1 on t = 0 and x < 1/2", r"t = 0 near x = 0\.[5-9]"),
    "initial value at a point": (ROD + "u_t = u_xx; u = 0 on boundary; u(0.5, 0) = 1", "initial value"),
    "no boundary": (ROD + "u_t = u_xx; u(x, 0) = x", r"on x = 0.*periodic x"),
    "the same side twice": (ROD + "u_t = u_xx; u(0, t) = 0; u(0, t) = 0; u(x, 0) = 0", r"on x = 1"),
    "nonlinear conduction": (ROD + "u_t = ((1 + u^2)*u_x)_x; u(1, t) = 0; u(x, 0) = 0", r"on x = 0"),
    "one side of a square": (SQUARE + "lap(u) = 1; u = 0 on x = 0 or x = 1 or y = 0", r"on y = 1"),
    "half a side": (SQUARE + "lap(u) = 1; u = 0 on x = 0 or x = 1 or y = 0; u = 1 on y = 1 and x < 1/2", r"y = 1 near"),
    "two materials": (SQUARE + "let k = if y < 1/2 then 1 else 400; div(k*grad(u)) = 0; u = y on y = 0 or y = 1", "on x = 0"),
    "beam": (LINE + "u'''' = 1; u(0) = u(1) = 0; u'(0) = 0", r"x = 1: it takes 4 conditions along x and has 3"),
    "plate": (SQUARE + "lap(lap(u)) = 1; u = 0 on boundary", "takes 4 conditions"),
    "round plate": (DISK + "lap(lap(u)) = 1; u = 0 on boundary", "takes 2 conditions"),
    "KdV": (ROD + "u_t + u_xxx = 0; u = 0 on boundary; u(x, 0) = sin(pi*x)", "takes 3 conditions"),
    "bare hole": (RING + "lap(u) = 0; u = 1 on outer", r"boundary near"),
    "bare ball": (BALL + "u(r, 0) = 1", r"on r = 1"),
    "only the axis": (BALL + "u(r, 0) = 1; u_r(0, t) = 0", r"on r = 1"),
    "open angle": ("coordinates polar; space r in [1, 2], a in [0, 2*pi]; field u; lap(u) = 0; u = r on r = 1 or r = 2", "periodic a"),
    "one of two species": (PAIR + "u_t = u_xx - u*v; v_t = v_xx + u*v; u_x = 0 on boundary; u = v = 1 on t = 0", "v lacks"),
    "bare outlet": (FLOW + "w = [y*(1 - y), 0] on x = 0 or y = 0 or y = 1; p(0, 0) = 0", r"[uv] lacks .* x = 1"),
    "no flux across regions": (CORE + "a = b on core & shell; b = 0 on outer", "lacks a condition"),
    "no flux across layers": (WALL + "a(0) = 0; b(2) = 1; a(1) = b(1)", "lacks a condition"),
    "complex": ("space x in [0, 1]; time t in [0, 1]; complex field q; I*q_t = -q_xx; q = 0 on boundary", r"value q\b"),
    "eigenproblem": (LINE + "eigenvalue m; -u'' = m*u; u(0) = 0", "on x = 1"),
    "no inflow": (ROD + "u_t + u_x = 0; u(x, 0) = x", "enters at x = 0"),
    "condition at the outflow": (ROD + "u_t - u_x = 0; u(0, t) = 0; u(x, 0) = x", "enters at x = 1"),
    "converging flow": (ROD + "u_t + (1/2 - x)*u_x = 0; u(0, t) = 0; u(x, 0) = x", "enters at x = 1"),
    "second inflow": (PLATE + "u_t + u_x + u_y = 0; u(0, y, t) = 0; u(x, y, 0) = 0", "enters at y = 0"),
    "inflow to a disk": ("space x, y in disk([0, 0], 1); time t in [0, 1]; field u; u_t + u_x = 0; u(x, y, 0) = x", "enters at the boundary near x = -"),
    "too few equations": (PAIR + "u_t = v*u_xx; u = 0 on boundary; u(x, 0) = x", "only 1 equation"),
    "only conditions": (LINE + "u(0) = 0; u(1) = 1", "no equation holds"),
    "equation on half": (LINE + "u'' = 1 on x < 1/2; u = 0 on boundary", r"no equation holds .* near x = 0\.[5-9]"),
    "unknown in nothing": (LINE + "unknown k = 1; u'' = 1; u = 0 on boundary", "no equation holds k"),
    "lid over boundary": (SQUARE + "lap(u) = 0; u = 0 on boundary; u = 1 on y = 1", "contradicts line 4"),
    "overlap": (SQUARE + "lap(u) = 0; u = 0 on y = 1 and x < 0.6; u = 1 on y = 1 and x > 0.4; u = 0 on rest", "contradicts"),
    "hole over boundary": (RING + "lap(u) = 0; u = 0 on boundary; u = 1 on hole", "contradicts"),
    "normal against slope": (LINE + "u'' = u; u_n = 1 on x = 0; u'(0) = 1; u(1) = 0", "contradicts"),
    "two sources": (LINE + "u'' = 1; u'' = 2; u = 0 on boundary", "contradicts"),
    "two means": (SQUARE + "lap(u) = 0; u_n = 0 on boundary; integral(u) = 0; integral(u) = 1", "contradicts"),
    "free constant": (LINE + "u'' = 0; u'(0) = u'(1) = 1", "any constant"),
    "free constant, periodic": (LINE + "periodic x; u'' = sin(2*pi*x)", "any constant"),
    "free constant, two regions": (CORE + "a = b on core & shell; a_n = b_n on core & shell; b_n = -1/8 on outer", "any constant"),
    "unbalanced, periodic": (LINE + "periodic x; u'' = 1; u(0.5) = 0", "not compatible"),
    "unbalanced disk": (DISK + "lap(u) = 4; u_n = 1 on boundary; u(0, 0) = 0", r"12\.57 .* 6\.283"),
    "unbalanced conductivity": (SQUARE + "div((1 + x)*grad(u)) = 0; u_n = normal[0] on boundary; u(0, 0) = 0", "not compatible"),
    "unbalanced ball": ("coordinates spherical; space r in [0, 1]; field u; lap(u) = 2; u_r(1) = 2; u(0) = 0", "not compatible"),
    "unbalanced bump": (SQUARE + "lap(u) = exp(-10*((x - 0.5)^2 + (y - 0.5)^2)); u_n = 0 on boundary; u(0, 0) = 0", "not compatible"),
    "unbalanced step": (LINE + "u'' = heaviside(x - 1/2); u'(0) = u'(1) = 0; u(0) = 0", "not compatible"),
    "root of a negative": (LINE + "u'' = u*sqrt(x - 0.001); u = 0 on boundary", "no real value"),
    "initial data": (ROD + "u_t = u_xx; u = 0 on boundary; u(x, 0) = asin(2*x)", r"asin\(2\*x\) has no real value"),
    "corner of the square": (SQUARE + "lap(u) = sqrt(1 - x^2 - y^2); u = 0 on boundary", "no real value"),
}
# fmt: on


@pytest.mark.parametrize("name", WELL_POSED)
def test_a_well_posed_problem_passes(name):
    assert check(spec(WELL_POSED[name])).equations


@pytest.mark.parametrize("name", ILL_POSED)
def test_an_ill_posed_problem_is_refused(name):
    text, message = ILL_POSED[name]
    problem = spec(text)
    with pytest.raises(SpecError, match=re.compile(message, re.DOTALL)):
        check(problem)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_every_shipped_spec_passes_with_no_warning(path):
    assert [note.message for note in check(load(path)).notes if note.severity == "warning"] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WELL_POSED["inflow"], (1, "linear", "hyperbolic")),
        (WELL_POSED["inviscid Burgers"], (1, "quasilinear", "hyperbolic")),
        (WELL_POSED["Blasius"], (3, "semilinear", "ordinary")),
        (WELL_POSED["Monge-Ampere"], (2, "fully nonlinear", "unclassified")),
        (WELL_POSED["plate"], (4, "linear", "elliptic")),
        (WELL_POSED["Goursat"], (2, "linear", "hyperbolic")),
        (WELL_POSED["cooling ball"], (2, "linear", "parabolic")),
        (WELL_POSED["Fredholm of the first kind"], (0, "linear", "integral")),
        (SQUARE + "(y - 1/2)*u_xx + u_yy = 0; u = x on boundary", (2, "linear", "mixed")),
        (SQUARE + "1e-14*u_xx + u_yy = 0; u = x on boundary", (2, "linear", "elliptic")),
    ],
)
def test_order_linearity_and_type(text, expected):
    analysis = check(spec(text))
    assert (analysis.order, analysis.linearity, analysis.type) == expected


def test_sides_name_their_lines():
    analysis = check(spec(ROD + "u_t + u_x = 0; u = 0 on x = 0 and t > 1/2; u = t on x = 0 and t <= 1/2; u(x, 0) = 0"))
    assert list(map(str, analysis.sides)) == [
        "u on t = 0: line 7",
        "u on x = 0: lines 5, 6",
        "u on x = 1: no condition",
    ]
    assert json.loads(json.dumps(analysis.to_json()))["sides"][1]["lines"] == [5, 6]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (ROD + "u_t + u_xx = 0; u = 0 on boundary; u(x, 0) = sin(pi*x)", "backwards"),
        (WELL_POSED["pressure with no level"], "any constant can be added to p"),
        (WELL_POSED["outlet with only a pressure"], "may not be unique"),
        (LINE + "let k = 2; u'' = 1; u = 0 on boundary", "k is declared but never used"),
    ],
)
def test_doubts_are_warnings(text, warning):
    (note,) = check(spec(text)).notes
    assert note.severity == "warning" and warning in note.message


def test_data_stand_in_for_conditions():
    problem = parse('space x in [0, 1]\nfield u\ndata "u.csv"\nu_xx = 1', files={"u.csv": b"x,u\n0.2,1\n0.7,2\n"})
    assert not [note for note in check(problem).notes if note.severity == "warning"]


def test_check_and_verify_import_no_heavy_library():
    code = (
        "import sys; from pdesym.analysis import check, verify; from pdesym.language import load;"
        "problem = load(sys.argv[1]); check(problem); verify(problem);"
        "print(sorted({'torch', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules)))"
    )
    path = SPECS[0].with_name("diffusion.pde")
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stdout == "[]\n"
