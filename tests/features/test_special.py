import mpmath
import numpy as np
import pytest
import torch
from scipy import special

import pdesym

from ..analysis.test_manufacture import run_c, run_fortran, run_python

FUNCTIONS = {
    "besselj(2, x + 9)": lambda x: mpmath.besselj(2, x + 9),
    "besselj(1/3, x + 9)": lambda x: mpmath.besselj(mpmath.mpf(1) / 3, x + 9),
    "bessely(0, x + 9)": lambda x: mpmath.bessely(0, x + 9),
    "bessely(2.25, x + 9)": lambda x: mpmath.bessely(2.25, x + 9),
    "besseli(1, x)": lambda x: mpmath.besseli(1, x),
    "besseli(0.75, x + 9)": lambda x: mpmath.besseli(0.75, x + 9),
    "besselk(0, x + 9)": lambda x: mpmath.besselk(0, x + 9),
    "airyai(x)": mpmath.airyai,
    "airybi(x)": mpmath.airybi,
    "gamma(x/4 + 3)": lambda x: mpmath.gamma(x / 4 + 3),
    "gamma(x/20 - 1/2)": lambda x: mpmath.gamma(x / 20 - 0.5),
    "legendre(3, x)": lambda x: (5 * x**3 - 3 * x) / 2,
    "legendre(2, 1, x/9)": lambda x: -x / 3 * mpmath.sqrt(1 - (x / 9) ** 2),
}
X = [-7.9, -1.3, 0.0, 0.02, 0.7, 6.0]


@pytest.fixture(scope="module")
def curvatures():
    """A problem whose sources are each function's second derivative, and their values."""
    names = range(len(FUNCTIONS))
    lines = ["space x in [-8, 8]", *(f"field u{n}\nmanufacture f{n}\nu{n}_xx = f{n}" for n in names)]
    lines += [f"exact u{n} = {text}" for n, text in enumerate(FUNCTIONS)]
    with mpmath.workdps(30):
        h = mpmath.mpf("1e-8")
        values = [[float((f(x - h) - 2 * f(x + 0 * h) + f(x + h)) / h**2) for f in FUNCTIONS.values()] for x in X]
    return pdesym.parse("\n".join(lines)), values


@pytest.mark.parametrize("run", [run_python, run_c, run_fortran])
def test_derivatives_in_generated_code(run, curvatures, tmp_path):
    problem, expected = curvatures
    found = run(problem, "source_terms", [(x,) for x in X], len(FUNCTIONS), tmp_path)
    assert found == pytest.approx(np.array(expected), rel=1e-9, abs=1e-12)


def test_they_print_back_and_compile(curvatures):
    problem, expected = curvatures
    assert pdesym.parse(pdesym.to_spec(problem)) == problem
    found = pdesym.compile(problem)[0](lambda x: 0 * x.expand(-1, len(FUNCTIONS)), torch.tensor(X).double()[:, None])
    assert -found.detach().numpy() == pytest.approx(np.array(expected), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("equation", "right", "wrong"),
    [
        ("x^2*u'' + x*u' + (x^2 - 4)*u = 0", "besselj(2, x) + bessely(2, x)", "besselj(2, x) + 1e-30*besselj(1, x)"),
        ("x^2*u'' + x*u' - (x^2 + 1/9)*u = 0", "besselk(1/3, x)", "besselk(1/4, x)"),
        ("u'' = x*u", "airyai(x) - airybi(x)", "airyai'(x)"),
        ("u' = polygamma(0, x)*u", "gamma(x)", "gamma(x + 1)"),
        ("u' = mod(x, 2)", "2*floor(x/2) + mod(x, 2)^2/2", "mod(x, 2)^2/2"),
    ],
)
def test_verify(parse, equation, right, wrong):
    verdicts = [
        pdesym.verify(parse(f"space x in [1, 5]; field u; {equation}; exact u = {u}")).verdict for u in (right, wrong)
    ]
    assert verdicts == ["proved", "refuted"]


def test_a_pole_of_a_special_function_is_not_proved(parse):
    spec = "space x in [-1/2, 1]; field u; u' = polygamma(0, x)*u; exact u = gamma(x)"
    assert pdesym.verify(parse(spec)).verdict in ("refuted", "undecided")


def test_a_special_function_of_the_field(solved):
    solution = solved("time t in [0, 2]; field u; u' = 1/besseli(1, u); u(0) = 1", tol=1e-8)
    assert special.i0(solution(t=2)["u"]) == pytest.approx(special.i0(1) + 2, rel=1e-7)


@pytest.mark.parametrize("method", ["auto", "collocation"])
def test_brief_doses_by_mod(solved, method):
    spec = "time t in [0, 20]; field c; c' = -c/5 + (if mod(t, 4) < 0.01 then 100 else 0); c(0) = 0"
    expected = sum(500 * np.expm1(0.002) * np.exp(-(20 - start) / 5) for start in range(0, 20, 4))
    assert solved(spec, tol=1e-7, method=method)(t=20)["c"] == pytest.approx(expected, rel=1e-6)


def test_a_declared_gamma_still_multiplies(parse):
    one, other = (parse(f"space x in [0, 1]; field u; let gamma = 2; u = gamma{s}(x + 1)") for s in ("", "*"))
    assert one == other


def test_the_order_is_a_constant(refusal):
    assert "besselj(0, x)" in refusal("space x in [0, 1]; field u; u = besselj(x, 1)")[1]
