"""Eigenvalues that must be the lowest, against closed forms, finite differences and published values."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import brentq

import pdesym
from pdesym.results.overview import overview_text
from pdesym.results.solution import load_run

LINE, PAIR = "space x in [0, 1]; field u; eigenvalue E;", "space x in [0, 1]; field u, v; eigenvalue E;"
COMPLEX = "space x in [0, 1]; complex field u; eigenvalue E;"
PINNED = "; u = 0 on boundary; u'' = 0 on boundary"
EADY = "space z in [0, 1]; {} p; eigenvalue c; p'' = 1.6^2*p; c*p'(0) + p(0) = 0; (c - 1)*p'(1) + p(1) = 0"
DAMPED = "space x in [0, 1]; complex field u, v; eigenvalue s; v = s*u; s*v + v = u''; u = 0 on boundary"
K = np.pi * np.arange(1, 1000)


def solve(text, **settings):
    return pdesym.solve(pdesym.parse(text.replace(";", "\n")), max_time=120, **settings)


def check(text, expected):
    summary = solve(text, modes=len(expected), tol=1e-6).summary
    found = np.array(summary.eigenvalues) + 1j * np.array(summary.eigenvalues_im or 0)
    assert summary.status == "converged", summary.notes
    assert found == pytest.approx(np.array(expected, complex), rel=3e-6, abs=1e-9)


def robin(rng):
    h = round(10 ** rng.uniform(1.3, 5))
    second = brentq(lambda k: k * np.cos(k) - h * np.sin(k), np.pi, 1.5 * np.pi)
    return f"{LINE} -u'' = E*u; u(0) = 0; u'(1) = {h}*u(1)", [-(h**2), second**2]


def deltas(rng):
    a, b = (10 ** rng.uniform(2.5, 4) * rng.uniform(0.95, 1.05, 2)).round()
    loads = f"{a}*delta(x - 0.3) + {b}*delta(x - 0.71)"
    return f"{LINE} -u'' - ({loads})*u = E*u; u = 0 on boundary", [-(max(a, b) ** 2) / 4]


def wells(rng):
    samples = list(zip(10 ** rng.uniform(3, 6, 3), rng.uniform(0.1, 0.9, 3), 10 ** rng.uniform(-3, -2, 3)))

    def differences(n):
        depth = sum(d * np.exp(-(((np.arange(1, n) / n - at) / width) ** 2)) for d, at, width in samples)
        return eigh_tridiagonal(2.0 * n * n - depth, np.full(n - 2, -1.0 * n * n), True, "i", (0, 0))

    depth = " + ".join(f"{d}*exp(-((x - {at})/{width})^2)" for d, at, width in samples)
    return f"{LINE} -u'' - ({depth})*u = E*u; u = 0 on boundary", (4 * differences(60_000) - differences(30_000)) / 3


def compressed_beam(rng):
    load = round(10 ** rng.uniform(2, 5))
    return f"{LINE} u'''' + {load}*u'' = E*u{PINNED}", np.sort(K**4 - load * K**2)[:2]


def buckling(rng):
    bed = round(10 ** rng.uniform(2, 9))
    return f"{LINE} u'''' + E*u'' + {bed}*u = 0{PINNED}", np.sort(K**2 + bed / K**2)[:2]


def coupled(rng):
    c, d = round(10 ** rng.uniform(1, 6)), round(10 ** rng.uniform(-1, 2), 2)
    text = f"{PAIR} -u'' + {c}*v = E*u; -{d}*v'' + {c}*u = E*v; u = 0 on boundary; v = 0 on boundary"
    return text, np.sort(np.linalg.eigvalsh([[[k * k, c], [c, d * k * k]] for k in K]), None)[:2]


def complex_potential(rng):
    """By Galerkin's method in sines."""
    g, n = round(10 ** rng.uniform(1, 3.5)), np.arange(1, 201)
    i, j = np.meshgrid(n, n)
    x = np.where((i + j) % 2, -8 * i * j / (np.pi * np.maximum(abs(i * i - j * j), 1)) ** 2, 0) + np.eye(len(n)) / 2
    values = np.sort(np.linalg.eigvals(np.diag(K[: len(n)] ** 2) + 1j * g * x @ x))
    return f"{COMPLEX} -u'' + I*{g}*x^2*u = E*u; u = 0 on boundary", values[:2]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
@pytest.mark.parametrize("family", [robin, deltas, wells, compressed_beam, buckling, coupled, complex_potential])
def test_a_random_problem_of_each_family(family, seed):
    check(*family(np.random.default_rng(seed)))


KNOWN = {
    "a beam on a negative spring": (
        f"{LINE} u'''' = E*u; u(0) = u'(0) = 0; u''(1) = 0; u'''(1) = -2e9*u(1)",
        [-4e12],
    ),
    "a negative hinge, by moments": (
        f"{PAIR} u'' = v; v'' = E*u; u(0) = u'(0) = 0; u(1) = 0; v(1) = 600*u'(1)",
        [-4 * 300.0**4],
    ),
    "buckling at a free end": (
        f"{LINE} u'''' + E*u'' + 1e8*u = 0; u(0) = u'(0) = 0; u''(1) = 0; u'''(1) + E*u'(1) = 0",
        [1e4],
    ),
    "a negative tip mass": (f"{LINE} -u'' = E*u; u(0) = 0; u'(1) = -E*u(1)/500", [-(500**2)]),
    "a nonlocal term": (
        f"{LINE} -u'' - 5000*integral(u) = E*u; u = 0 on boundary",
        [-(brentq(lambda k: k * k - 5000 * (1 - 2 * np.tanh(k / 2) / k), 1, 100) ** 2)],
    ),
    "the least stable pattern": (
        "space x in [0, 150]; field u; eigenvalue E; -0.7*u - 2*u'' - u'''' = E*u" + PINNED,
        [max(0.3 - (1 - (K / 150) ** 2) ** 2)],
    ),
    "more modes than one cell holds": (f"{LINE} -u'' = E*u; u = 0 on boundary", K[:20] ** 2),
    "Steklov": (
        "space x, y in disk([0, 0], 1); field u; eigenvalue E; lap(u) = 0; u_n = E*u on boundary",
        [0, 1, 1],
    ),
    "a complex Robin end": (f"{COMPLEX} -u'' = E*u; u(0) = 0; u'(1) = (300 + 90*I)*u(1)", [-((300 + 90j) ** 2)]),
    "a damped string": (DAMPED, -0.5 + np.array([1j, -1j]) * np.sqrt(np.pi**2 - 0.25)),
    "Orr-Sommerfeld at Re = 10000": (
        "space y in [-1, 1]; complex field p; eigenvalue c; p = 0 on boundary; p' = 0 on boundary;"
        "(p'''' - 2*p'' + p)/(10000*I) = (1 - y^2 - c)*(p'' - p) + 2*p",
        [0.23752649 + 0.00373967j],
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_values(name):
    check(*KNOWN[name])


@pytest.mark.slow
def test_a_narrow_well_in_the_plane_gives_its_ground_state():
    well = "space x, y in [0, 1]; field u; eigenvalue E; u = 0 on boundary;"
    summary = solve(well + "-lap(u) - 1e5*exp(-((x - 0.37)^2 + (y - 0.6)^2)/0.01^2)*u = E*u").summary
    h, r = 1e-5, 1e-5 * np.arange(0.5, 20_000)
    coupling = -(r[:-1] + h / 2) / np.sqrt(r[:-1] * r[1:]) / h**2
    radial = eigh_tridiagonal(2 / h**2 - 1e5 * np.exp(-((r / 0.01) ** 2)), coupling, True, "i", (0, 0))
    assert summary.status == "converged"
    assert summary.eigenvalues == pytest.approx(radial, rel=3e-4)


def test_a_complex_eigenvalue_is_shown_stored_and_resumed(tmp_path):
    growth = np.sqrt((1 / np.tanh(0.8) - 0.8) * (0.8 - np.tanh(0.8)))
    solution = solve(EADY.format("complex field") + "; output growth = 1.6*im(c); output twice = 2*c", modes=2)
    solution.save(tmp_path / "run", pictures=False)
    opened = load_run(tmp_path / "run")
    for summary in (opened.summary, pdesym.solve(opened.problem, resume=opened, modes=1).summary):
        assert summary.status == "converged"
        assert summary.unknowns == pytest.approx({"c": 0.5, "c_im": growth / 1.6})
        assert summary.outputs == pytest.approx({"growth": growth, "twice": 1, "twice_im": growth / 0.8})
    assert opened.evaluate("im(c)", {"z": 0.5}, mode=1) == pytest.approx(-growth / 1.6)
    assert "0.5+0.1936309895*I, 0.5-0.1936309895*I" in overview_text(opened.summary, 1e-4)


def test_a_hermitian_problem_has_each_real_eigenvalue_once_and_a_unit_mode():
    text = f"{COMPLEX} -u'' - 4*I*u' + 4*u = E*u; u = 0 on boundary; exact u = I*exp(-2*I*x)*sin(pi*x);"
    summary = solve(text + "output k = sqrt(E); output norm = integral(abs(u)^2)", modes=2).summary
    assert summary.status == "converged" and summary.exact_error < 1e-8
    assert summary.eigenvalues == pytest.approx(K[:2] ** 2)
    assert summary.outputs == pytest.approx({"k": np.pi, "k_im": 0, "norm": 1}, abs=1e-8)


def test_a_run_of_format_1_with_a_complex_field_has_a_real_eigenvalue():
    opened = load_run(Path(__file__).parents[1] / "results" / "format1" / "complex_mode")
    assert opened.evaluate("re(E)", {"x": 0.5}) == pytest.approx(np.pi**2)
    assert opened.evaluate("im(E)", {"x": 0.5}) == 0
    assert opened.evaluate("abs(u)", {"x": 0.5}) == pytest.approx(2**0.5)


def test_a_continuous_spectrum_is_not_converged():
    rayleigh = "space y in [-8, 8]; complex field p; eigenvalue c; p = 0 on boundary;"
    summary = solve(rayleigh + "(tanh(y) - c)*(p'' - p/5) + 2*tanh(y)/cosh(y)^2*p = 0").summary
    assert summary.status == "not_converged" and "ever shorter waves" in summary.notes[0]


@pytest.mark.parametrize(
    ("text", "modes", "message"),
    [
        (EADY.format("field"), 1, "complex field p"),
        (EADY.format("complex field"), 3, "2 could be found"),
        (f"{LINE} -u'' = E^2*u; u = 0 on boundary", 1, "must enter linearly"),
        (f"{LINE} -u'' + u^3 = E*u; u = 0 on boundary", 1, "linear in its fields"),
        (f"{LINE} -u'' = E*u + 1; u = 0 on boundary", 1, "homogeneous"),
    ],
)
def test_refusals(text, modes, message):
    with pytest.raises(pdesym.PdesymError, match=message):
        solve(text, modes=modes)
