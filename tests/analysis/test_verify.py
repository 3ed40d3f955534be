"""`verify` on solutions known from textbooks, and on the ways in which a claimed one goes wrong."""

# The tables hold one problem a line.
# ruff: noqa: E501

import json
import math
import time
from pathlib import Path

import pytest

from pdesym.analysis import refute, verify
from pdesym.errors import SpecError
from pdesym.language import load, parse

SPECS = [p for p in sorted((Path(__file__).parents[2] / "specs").glob("*.pde")) if "\nexact " in p.read_text("utf-8")]
LINE = "space x in [0, 1]; field u; "
SPAN = "space x in [-1, 1]; field u; "
ODE = "time t in [0, 1]; field u; "
ROD = "space x in [0, 1]; time t in [0, 1]; field u; "
TUBE = "space x in [-1, 1]; time t in [0, 1]; field u; "
SQUARE = "space x, y in [0, 1]; field u; "
PLANE = "space x, y in [-1, 1]; field u; "
DISK = "space x, y in disk([0, 0], 1); field u; "
RING = "shape outer = disk([0, 0], 2); shape hole = disk([0, 0], 1); space x, y in outer - hole; field u; "
ELL = "space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 1], y = [-1, 0]); field u; "
LAYERS = LINE + "let k = if x < 1/2 then 1 else 3; (k*u')' = 0; u(0) = 0; "
WALL = (
    "space x in [0, 2]; shape left = box(x = [0, 1]); shape right = box(x = [1, 2]); field a in left; "
    "field b in right; a_xx = 0; b_xx = 0; a = b on left & right; a_n = 2*b_n on left & right; exact a = 2*x; "
)
WAVE = "space x in [0, 1]; time t in [0, 1]; complex field q; I*q_t = -q_xx; "
SPHERE = "coordinates spherical; space r in [0, 1]; field u; "


def spec(text):
    sines = "".join(f"{n / 10},{math.sin(n / 10):.6f}\n" for n in range(11))
    return parse(text.replace("; ", "\n"), files={"g.csv": f"t,g\n{sines}".encode()})


# fmt: off
PROVED = {
    "Burgers front": TUBE + "u_t + u*u_x = u_xx/100; exact u = 1/2 - tanh(25*(x - t/2))/2",
    "Fisher wave": TUBE + "u_t = u_xx + u*(1 - u); exact u = (1 + exp(x/sqrt(6) - 5*t/6))^(-2)",
    "kink of sine-Gordon": TUBE + "u_tt - u_xx + sin(u) = 0; exact u = 4*atan(exp((x - 3*t/5)*5/4))",
    "Bratu": LINE + "u'' + 2*exp(u) = 0; exact u = -2*log(cosh(x))",
    "catenary": LINE + "u'' = sqrt(1 + u'^2); exact u = cosh(x)",
    "Scherk": PLANE + "div(grad(u)/sqrt(1 + u_x^2 + u_y^2)) = 0; exact u = log(cos(y)/cos(x))",
    "Stokes' first problem": ROD + "u_t = u_xx; u(0, t) = 1; exact u = erfc(x/(2*sqrt(t)))",
    "root at the end": LINE + "2*x*u' = u; u(0) = 0; exact u = sqrt(x)",
    "removable at the centre": SPHERE + "lap(u) + pi^2*u = 0; u(1) = 0; u(0) = pi; u_r(0) = 0; exact u = sin(pi*r)/r",
    "shock": TUBE + "u_t + (u^2/2)_x = 0; exact u = if x < t/2 then 1 else 0",
    "shock, chain rule": TUBE + "u_t + u*u_x = 0; exact u = if x < t/2 then 1 else 0",
    "travelling kink": TUBE + "u_tt = u_xx; exact u = abs(x - t)",
    "Barenblatt": "space x in [-5, 5]; time t in [1, 2]; field u; u_t = (u^2)_xx; exact u = max(0, t^(-1/3) - x^2/(12*t))",
    "layers": LAYERS + "exact u = if x < 1/2 then 3*x else x + 1",
    "point load on a beam": LINE + "u'''' = 6*delta(x - 1/3); u(0) = 0; exact u = max(x - 1/3, 0)^3",
    "moving load": TUBE + "u_t + u_x/2 = u_xx - 2*delta(x - t/2); exact u = abs(x - t/2)",
    "inclusion": PLANE + "let s = x^2 + y^2; div((if s < 1/4 then 3 else 1)*grad(u)) = 0; exact u = if s < 1/4 then x/2 else x*(1 - 1/(8*s))",
    "impulse": ODE + "u'' + u = delta(t - 1/2); u(0) = u'(0) = 0; exact u = heaviside(t - 1/2)*sin(t - 1/2)",
    "log on a ring": RING + "lap(u) = 0; u_n = -2 on hole; u_n = 1 on outer; exact u = log(x^2 + y^2)",
    "two regions": WALL + "exact b = x + 1",
    "polar": "coordinates polar; space r in [0, 1], a in [0, 2*pi]; field u; periodic a; lap(u) = 0; exact u = r^3*cos(3*a)",
    "wedge": "coordinates polar; space r in [0, 1], a in [0, 3*pi/2]; field u; lap(u) = 0; u = 0 on a = 0 or a = 3*pi/2; exact u = r^(2/3)*sin(2*a/3)",
    "Taylor-Green": "space x, y in [0, 2*pi]; time t in [0, 1]; field u, v, p; periodic x, y; let w = [u, v]; diff(w, t) + dot(grad(w), w) + grad(p) = lap(w); div(w) = 0; exact u = cos(x)*sin(y)*exp(-2*t); exact v = -sin(x)*cos(y)*exp(-2*t); exact p = -(cos(2*x) + cos(2*y))*exp(-4*t)/4",
    "plane wave": WAVE + "exact q = exp(I*(3*x - 9*t))",
    "wave packet": WAVE + "exact q = exp(-x^2/(1 + 4*I*t))/sqrt(1 + 4*I*t)",
    "param": "time t in [0, 1]; param k in [1, 2]; field u; u_tt + k*u = 0; u(0, k) = 1; exact u = cos(sqrt(k)*t)",
    "eigenpair": LINE + "eigenvalue m; -u'' = m*u; u = 0 on boundary; exact u = sin(2*pi*x)",
    "unknown": ROD + "unknown D = 1; u_t = D*u_xx; exact u = exp(-t)*sin(2*x)",
    "Volterra": ODE + "u = t + integral((s - t)*u(s), s, 0, t); exact u = sin(t)",
    "mean on a disk": DISK + "lap(u) = 4; integral(u) = pi/2; exact u = x^2 + y^2",
    "two places": LINE + "u'' = 0; u(0) = 2*u(1); exact u = 2 - x",
    "SI units": "space x in [0, 1e-9]; time t in [0, 1e-12]; field u; u_t = 1e-6*u_xx; u = 300 on boundary; exact u = 300 + exp(-pi^2*1e12*t)*sin(pi*1e9*x)",
    "thin layer": LINE + "1e-6*u'' = u'; u(1) = 1; exact u = exp(1e6*(x - 1))",
    "patch of a side": SQUARE + "lap(u) = 0; u = x on y = 1 and x < 1/2; u_n = exact(u_n) on rest; exact u = x*y",
    "corner mismatch at the start": ROD + "u_t = u_xx; u(0, t) = 0; u(x, 0) = 1; exact u = erf(x/(2*sqrt(t)))",
}

ACCEPTED = {
    "narrow mass": SQUARE + "u_x = -2e6*(x - 0.3)*u; integral(u) = sqrt(pi)*(erf(300) + erf(700))/2000; exact u = exp(-1e6*(x - 0.3)^2)",
    "narrow kernel": LINE + "u = integral(exp(-1e8*(s - 0.3)^2)*1e4, s, 0, 1); exact u = sqrt(pi)*(erf(3000) + erf(7000))/2",
    "point release": "space x in [1, 2]; time t in [0, 1]; field u; u_t = u_xx; u(x, 0) = 0; exact u = exp(-x^2/(4*t))/sqrt(t)",
    "plucked string": ROD + "let f(s) = abs(s - 1/2); u_tt = u_xx/100; exact u = f(x - t/10) + f(x + t/10)",
    "ring load": DISK + "lap(u) = 2*delta(sqrt(x^2 + y^2) - 1/2); exact u = if x^2 + y^2 < 1/4 then 0 else log(4*(x^2 + y^2))/2",
    "rarefaction": TUBE + "u_t + u*u_x = 0; exact u = if x < 0 then 0 else if x < t then x/t else 1",
    "two solitons": TUBE + "u_t - 6*u*u_x + u_xxx = 0; exact u = -12*(3 + 4*cosh(2*x - 8*t) + cosh(4*x - 64*t))/(3*cosh(x - 28*t) + cosh(3*x - 36*t))^2",
    "re-entrant corner": ELL + "lap(u) = 0; let a = pi - atan2(y, -x); u = 0 on y = 0 and x > 0; exact u = (x^2 + y^2)^(1/3)*sin(2*a/3)",
    "angle at an edge": "space x in [-1, 1], y in [0, 1]; field u; lap(u) = 0; exact u = atan2(y, x)",
    "distance": DISK + "u_x^2 + u_y^2 = 1; u = 0 on boundary; exact u = 1 - sqrt(x^2 + y^2)",
    "Black-Scholes": "space x in [1/2, 2]; time t in [0, 1]; field u; let N(s) = (1 + erf(s/sqrt(2)))/2; let d = (log(x) + t/2)/sqrt(t); u_t = x^2*u_xx/2; u(x, 0) = max(x - 1, 0); exact u = x*N(d) - N(d - sqrt(t))",
    "integral with no closed form": LINE + "u' = sin(sin(x)); u(0) = 0; exact u = integral(sin(sin(s)), s, 0, x)",
    "flux through a circle": DISK + "lap(u) = 4; integral(u_n on boundary) = 4*pi; exact u = x^2 + y^2",
    "mean on a triangle": "space x, y in polygon([0, 0], [1, 0], [0, 1]); field u; lap(u) = 0; integral(u) = 1/6; exact u = x",
    "Abel": ODE + "integral(u(s)/sqrt(t - s), s, 0, t) = 2*sqrt(t); exact u = 1",
    "smooth cut-off": SPAN + "x^3*u' = 2*u; exact u = exp(-1/x^2)",
    "Robin eigenpair": LINE + "eigenvalue m; -u'' = m*u; u(0) = 0; u'(1) = u(1)/tan(1); exact u = sin(x)",
}

NEVER_REFUTED = {
    "release at a point": TUBE + "u_t = u_xx; u(x, 0) = delta(x); exact u = exp(-x^2/(4*t))/sqrt(4*pi*t)",
    "table": ODE + 'let g(t) = table("g.csv"); u = g(t); exact u = sin(t)',
    "point source": PLANE + "lap(u) = 4*pi*delta(x)*delta(y); exact u = log(x^2 + y^2)",
}

REFUTED = {
    "part in 1e40": LINE + "u'' = -pi^2*u; exact u = sin((1 + 1e-40)*pi*x)",
    "part in 1e200": LINE + "u'' = -pi^2*u; exact u = sin(pi*x) + 1e-200*x",
    "rounded pi": LINE + "u'' = -9.869604401089358*u; exact u = sin(pi*x)",
    "narrow bump": LINE + "u'' = -u; exact u = sin(x) + exp(-1e12*(x - 0.377)^2)",
    "narrow branch": LINE + "u'' = (if abs(x - 0.377) < 1e-12 then 1 else 0); exact u = x",
    "small spot": SQUARE + "lap(u) = (if (x - 0.3)^2 + (y - 0.6)^2 < 1e-14 then 1 else 0); exact u = x",
    "sliver of a side": SQUARE + "lap(u) = 0; u = 1 on y = 0 and x < 1e-7; exact u = y",
    "jump": LINE + "u' = 0; exact u = heaviside(x - 1/3)",
    "tiny kink": LINE + "u'' = 0; exact u = x + 1e-30*abs(x - 1/3)",
    "kink by a root": SPAN + "u'' = 0; exact u = sqrt(x^2)",
    "kink by an expanded square": LINE + "u'' = 0; exact u = sqrt(x^2 - x + 1/4)",
    "kink by arcsine": "space x in [0, 3]; field u; u'' = 0; exact u = asin(sin(x))",
    "jump by arctangent": SPAN + "u' = -1/(1 + x^2); exact u = atan(1/x)",
    "jump by tangent": "space x in [0, 3]; field u; u' = 1; exact u = atan(tan(x))",
    "branch cut": RING + "lap(u) = 0; exact u = atan2(y, x)",
    "root taken with the wrong sign": "space x in [0, 3]; field u; u = cos(x); exact u = sqrt(1 - sin(x)^2)",
    "past the end of a branch": "space x in [0, 1.5708]; field u; u' = sqrt(1 - u^2); exact u = sin(x)",
    "tangent pole": "time t in [0, 2]; field u; u' = 1 + u^2; u(0) = 0; exact u = tan(t)",
    "pole at the end": ODE + "u' = u^2; exact u = 1/(1 - t)",
    "double pole": ODE + "u'' = 6*u^2; exact u = 1/(t - 0.377)^2",
    "pole in a plane": PLANE + "lap(u) = 0; exact u = log((x - 0.1)^2 + (y - 0.2)^2)",
    "dipole": DISK + "lap(u) = 0; exact u = x/(x^2 + y^2)",
    "pole in a ball": "space x, y, z in ball([0, 0, 0], 1); field u; lap(u) = 0; u = 1 on boundary; exact u = 1/sqrt(x^2 + y^2 + z^2)",
    "pole on the axis": SPHERE + "lap(u) = 0; u(1) = 1; exact u = 1/r",
    "not real": SPAN + "x*u' = 1; exact u = log(x)",
    "not real near the end": LINE + "2*u*u' = 1; exact u = sqrt(x - 1e-9)",
    "wrong shock speed": TUBE + "u_t + (u^2/2)_x = 0; exact u = if x < t/3 then 1 else 0",
    "wrong load": LINE + "u'' = 2*delta(x - 1/2); exact u = max(x - 1/2, 0)",
    "load elsewhere": LINE + "u'' = delta(x - 1/2); exact u = max(x - 0.5000001, 0)",
    "load ignored": LINE + "u'' = delta(x - 1/2); exact u = x",
    "load of half the width": LINE + "u'' = delta(2*x - 1); exact u = max(x - 1/2, 0)",
    "flux jumps": LAYERS + "exact u = x",
    "kink on a circle": DISK + "lap(u) = 0; exact u = if x^2 + y^2 < 1/4 then 0 else log(4*(x^2 + y^2))",
    "kink that closes": SQUARE + "lap(u) = 0; exact u = abs(x - 1/2)*(y - 1/2)",
    "two kinks": SQUARE + "u_xx = 0; exact u = abs(y - 1/2) + (if y > 0.999 then abs(x - 1/2) else 0)",
    "kink behind a hole": "space x, y in disk([0, 0], 1) - disk([0, 0], 0.95); field u; lap(u) = 0; exact u = abs(x)",
    "notch": "space x, y in box(x = [0, 1], y = [0, 1]) - disk([0.5, -0.9999999], 1); field u; u_xx = 0; u = 0 on boundary and y < 1/2 and 0 < x < 1; exact u = y",
    "wrong against a table": ODE + 'let g(t) = table("g.csv"); u = g(t); exact u = t',
    "not periodic": LINE + "periodic x; u'' = -u; exact u = sin(x)",
    "slope not periodic": LINE + "periodic x; u'' = -2; exact u = x*(1 - x)",
    "normal of a hole": RING + "lap(u) = 0; u_n = 2 on hole; exact u = log(x^2 + y^2)",
    "one edge of a triangle": "space x, y in polygon([0, 0], [1, 0], [0, 1]); field u; u_xx = 0; u = 0 on boundary; exact u = x*y",
    "flux across regions": WALL + "exact b = 2*x",
    "imaginary part": WAVE + "exact q = cos(3*x - 9*t) - I*sin(3*x - 9*t)",
    "one param value": "time t in [0, 1]; param k in [1, 2]; field u; u_t = k*u; exact u = exp(t)",
    "no eigenvalue fits": LINE + "eigenvalue m; -u'' = m*u; u = 0 on boundary; exact u = x*(1 - x)",
    "zero eigenfunction": LINE + "eigenvalue m; -u'' = m*u; u = 0 on boundary; exact u = 0",
    "wrong eigenvalue": LINE + "eigenvalue m; -u'' = m*u; exact u = sin(pi*x); exact m = 9.87",
    "no unknown fits": ROD + "unknown D = 1; u_t = D*u_xx; u_x(0, t) = D*exp(-t); exact u = exp(-t)*sin(2*x)",
    "Volterra": ODE + "u = t + integral((t - s)*u(s), s, 0, t); exact u = sin(t)",
    "mean off by 1e-20": LINE + "u'' = 0; integral(u) = 1/2 + 1e-20; exact u = x",
    "flat for polar": "coordinates cylindrical; space r in [1, 2]; field u; lap(u) = 0; exact u = r",
    "limit at the start": ROD + "u_t = u_xx; u(x, 0) = 1; exact u = erfc(x/(2*sqrt(t)))",
}

NEVER_ACCEPTED = {
    "field with no claim": "space x in [0, 1]; field u, v; u' = v; v' = 0; exact u = x",
    "point source ignored": PLANE + "lap(u) = delta(x)*delta(y); exact u = x",
    "point source of the wrong size": PLANE + "lap(u) = delta(x)*delta(y); exact u = log(x^2 + y^2)",
    "load on a side": SQUARE + "lap(u) = 0; u_n = delta(x - 1/2) on y = 0; exact u = x",
    "load under an integral": LINE + "u = integral(delta(s - 1/2), s, 0, x); exact u = 0",
    "zero over zero": LINE + "u'' = 0; exact u = x/(sin(x)^2 + cos(x)^2 - 1)",
    "cone": DISK + "u_x^2 + u_y^2 = 1; lap(u)*(x^2 + y^2) = 2*u; exact u = sqrt(x^2 + y^2)",
}
# fmt: on


@pytest.mark.parametrize("name", PROVED)
def test_a_true_solution_is_proved(name):
    result = verify(spec(PROVED[name]))
    assert result.verdict == "proved", str(result)


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_true_solution_that_is_hard_to_prove_is_accepted(name):
    result = verify(spec(ACCEPTED[name]), seconds=0.5)
    assert result.verdict in ("proved", "numerical"), str(result)


@pytest.mark.parametrize("name", [*PROVED, *ACCEPTED])
def test_the_quick_half_neither_refutes_nor_accepts_a_true_solution(name):
    result = refute(spec((PROVED | ACCEPTED)[name]))
    assert result.verdict == "undecided", str(result)


@pytest.mark.parametrize("name", NEVER_REFUTED)
def test_what_cannot_be_checked_is_not_refuted(name):
    result = verify(spec(NEVER_REFUTED[name]), seconds=0.3)
    assert result.verdict == "undecided", str(result)


@pytest.mark.parametrize("name", REFUTED)
def test_a_wrong_solution_is_refuted(name):
    result = verify(spec(REFUTED[name]), seconds=2)
    assert result.verdict == "refuted", str(result)


@pytest.mark.parametrize("name", NEVER_ACCEPTED)
def test_what_cannot_be_checked_is_not_accepted(name):
    result = verify(spec(NEVER_ACCEPTED[name]), seconds=0.5)
    assert result.verdict in ("refuted", "undecided"), str(result)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_every_shipped_solution_holds(path):
    assert verify(load(path), seconds=2).verdict in ("proved", "numerical")


def test_a_refutation_names_its_line_residual_and_witness():
    result = verify(spec(SQUARE + "lap(u) = 2; u(0, y) = y; u(x, 0) = 0; exact u = y^2"))
    report = json.loads(json.dumps(result.to_json()))
    assert [(c["line"], c["verdict"]) for c in report["checks"]] == [
        (3, "proved"),
        (4, "refuted"),
        (5, "proved"),
        (6, "proved"),
    ]
    broken = report["checks"][1]
    assert broken["residual"] in ("y^2 - y", "y*(y - 1)") and broken["witness"]["x"] == 0
    assert broken["value"] == pytest.approx(broken["witness"]["y"] ** 2 - broken["witness"]["y"])


def test_a_pole_is_located():
    check = verify(spec(REFUTED["tangent pole"])).checks[-1]
    assert check.witness == {"t": pytest.approx(math.pi / 2)}


def test_unknowns_take_the_values_that_the_solution_implies():
    assert verify(spec(PROVED["unknown"])).to_json()["unknowns"] == {"D": 0.25}
    assert verify(spec(PROVED["eigenpair"])).to_json()["unknowns"] == {"m": pytest.approx(4 * math.pi**2)}


def test_with_no_time_for_a_proof_the_verdict_is_numerical():
    assert verify(spec(PROVED["kink of sine-Gordon"]), seconds=0).verdict == "numerical"


def test_proofs_keep_to_their_time():
    terms = " + ".join(f"atan(x/{n})" for n in range(2, 9))
    problem = spec(LINE + f"u = sin({terms})^12*cos({terms})^12; exact u = (sin(2*({terms}))/2)^12")
    start = time.process_time()
    assert verify(problem, seconds=0.3).verdict in ("proved", "numerical")
    assert time.process_time() - start < 3


def test_no_exact_solution_is_an_error():
    with pytest.raises(SpecError, match="exact u = "):
        verify(spec(LINE + "u'' = 0"))
