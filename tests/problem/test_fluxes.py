import pytest
import sympy as sp

from pdesym import solve
from pdesym.language import parse
from pdesym.problem.fluxes import divergence_form
from pdesym.symbolic.nodes import expand_derivatives

x, y, t = sp.symbols("x y t", real=True)
u = sp.Function("u", real=True)(x, y, t)


def residual(equation):
    return parse(f"space x, y in [0, 1]\ntime t in [0, 1]\nfield u\n{equation}").equations[0].residual


def test_the_fluxes_are_kept_as_they_were_written():
    terms, rest = divergence_form(residual("u_t - div((1 + u^2)*grad(u)) = sin(x)"), [x, y])
    assert set(terms) == {(-1, z, (1 + u**2) * u.diff(z)) for z in (x, y)}
    assert rest == u.diff(t) - sp.sin(x)


def test_a_factor_is_carried_into_a_sum():
    terms, rest = divergence_form(residual("y*(u_xx + u_t + 1) + u*u_y = 0"), [x, y])
    assert set(terms) == {(y, x, u.diff(x)), (u, y, u)}
    assert rest == y * u.diff(t) + y


@pytest.mark.parametrize(
    "equation",
    [
        "u_tt = lap(lap(u)) + u_xy*u_x - (x*u_xt)_y",
        "u_t + (u^2/2)_x = sin(u_y) + u_xx^2 + (if x < 1/2 then u_yy else 0)",
        "x*(u_x + y*(u_yy + 2)) = integral(u_x) + 3",
        "u_xx = x*delta'(2*x - 1) + delta''(x^2 - 1/3) + delta(y - 1/2)",
    ],
)
@pytest.mark.parametrize("coordinates", [[x], [y, x], [t]])
def test_the_parts_add_up_to_the_expression(equation, coordinates):
    terms, rest = divergence_form(residual(equation), coordinates)
    total = rest + sum(term.factor * term.flux.diff(term.x) for term in terms)
    assert sp.expand(expand_derivatives(total - residual(equation))) == 0


def test_a_scaled_dipole_is_solved():
    text = "space x in [0, 1]\nfield u\nu_xx = 4*x*delta'(2*x - 1)\nu = 0 on boundary\noutput a = u(1/8), b = u(3/4)"
    # The solution is heaviside(x - 1/2)*(1 - x).
    assert solve(parse(text)).summary.outputs == pytest.approx({"a": 0, "b": 1 / 4}, abs=1e-9)
