"""Problems as people write them. Each comes with a known solution, which every lowered equation must hold for."""

import numpy as np
import pytest
import sympy as sp

from pdesym.language import parse, to_spec
from pdesym.symbolic.nodes import At, LineIntegral

PROBLEMS = {
    "a system of ODEs": """
        time t in [0, 10]
        field y1, y2
        y1' = y2
        y2' = -y1
        y1(0) = 0
        y2(0) = 1
        exact y1 = sin(t), y2 = cos(t)""",
    "a second-order ODE": """
        time t in [0, 0.25]
        field y
        y''(t) - 10 y'(t) + 9 y(t) = 5t
        y(0) = -1
        y'(0) = 2
        exact y = 50/81 + (5/9) t + (31/81) e^(9t) - 2 e^t""",
    "Robin": """
        space x in [-1, 1]
        field y
        y'' = 2
        y(-1) = 0
        y_n = y on x = 1
        exact y = (x + 1)²""",
    "a sum of modes": """
        space x ∈ [0, π]
        field u
        −Δu = sum(i sin(i x), i, 1, 4) + 8 sin(8x)
        u = x on boundary
        exact u = x + sum(sin(i x)/i, i, 1, 4) + sin(8x)/8""",
    "a cantilever": """
        space x in [0, 1]
        field w
        let M = w''
        w'''' + 1 = 0
        w(0) = w'(0) = 0
        M(x = 1) = w'''(1) = 0
        exact w = -x^4/24 + x^3/6 - x^2/4""",
    "Laplace on a disk": """
        coordinates polar
        space r in [0, 1], θ in [0, 2π]
        field y
        ∇²y = 0
        y(1, θ) = cos(θ)
        y(r, 0) = y(r, 2π)
        exact y = r cos(θ)""",
    "Klein-Gordon": """
        space x in [-1, 1]
        time t in [0, 10]
        field y
        let α = -1, β = 0, γ = 1, k = 2
        y_tt + α y_xx + β y + γ y^k = -x cos(t) + x² cos²(t)
        y(x, 0) = x
        y_t(x, 0) = 0
        y = exact(y) on boundary
        exact y = x cos(t)""",
    "Taylor-Green": """
        space x, y in [0, 2 pi]
        time t in [0, 1]
        periodic x, y
        field u, v, p
        let ν = 0.01, vel = [u, v], F = exp(-2 ν t)
        diff(vel, t) + (vel·∇)vel = -∇p + ν ∇²vel
        ∇·vel = 0
        vel(x, y, 0) = [cos(x) sin(y), -sin(x) cos(y)]
        exact vel = F*[cos(x) sin(y), -sin(x) cos(y)]
        exact p = -F^2*(cos(2x) + cos(2y))/4""",
    "Stokes flow in a channel": """
        space x in [-2, 2], y in [-1, 1]
        field ux, uy, p
        let vel = [ux, uy]
        let stress = 0.1*grad(vel) - p*eye(2)
        div(stress) = 0
        div(vel) = 0
        vel = [2(1 - y^2), 0] on x = -2
        p = 0 on x = 2
        vel = 0 on y = -1 or y = 1
        exact vel = [2(1 - y^2), 0], p = 0.4(2 - x)""",
    "linear elasticity": """
        space x, y in [0, 1]
        field u, v
        let lambda = 1, mu = 0.5, d = [u, v]
        let eps = (grad(d) + transpose(grad(d)))/2
        let sigma = lambda trace(eps) eye(2) + 2 mu eps
        div(sigma) = [4, 0]
        dot(sigma, normal) = [4x + 1, 0] on x = 1
        d = [x^2, y] on rest
        exact d = [x^2, y]""",
    "a porous wall with two unknowns": """
        space x in [0, 1]
        field u
        unknown ve = 0.1, K = 0.1
        let g = 1, ν = 1e-3, ε = 0.4, H = 1, ρ = sqrt(ν ε/(ve K))
        -(ve/ε) u'' + (ν/K) u = g
        u(0) = u(H) = 0
        exact ve = 1e-3, K = 1e-1
        exact u = (g K/ν)*(1 - cosh(ρ*(x - H/2))/cosh(ρ H/2))""",
    "an unknown source": """
        space x in [-1, 1]
        field u, q
        u_xx = q
        u = 0 on boundary
        exact u = sin(pi x), q = -pi^2 sin(pi x)""",
    "Volterra": """
        time x in [0, 5]
        field y
        y' + y = integral(exp(t - x) y(t), t, 0, x)
        y(0) = 1
        exact y = exp(-x) cosh(x)""",
    "a range of rates": """
        time t in [0, 1]
        param k in [1, 2]
        field u
        u' = -k u
        u(0) = k
        exact u = k exp(-k t)""",
    "a flux by name": """
        space x in [0, 1]
        time t in [0, 1]
        field T
        let q = -2 T_x
        T_t + q_x = 0
        q(0, t) = 0
        q(1, t) = -4
        exact T = x^2 + 4t""",
    "Monge-Ampere": """
        space x, y in [0, 1]
        field u
        det(grad(grad(u))) = (1 + x^2 + y^2) exp(x^2 + y^2)
        exact u = exp((x^2 + y^2)/2)""",
    "a Schrodinger soliton": """
        space x in [-5, 5]
        time t in [0, π/2]
        complex field h
        I h_t + 0.5 h_xx + abs(h)^2 h = 0
        h(x, 0) = sech(x)
        h(-5, t) = h(5, t)
        h_x(-5, t) = -h_x(5, t)
        exact h = sech(x) exp(I t/2)""",
    "sources named by arguments": """
        space x in [0, 1]
        field u
        manufacture f, g
        u'' = f
        u(0) = g
        u(1) = g
        exact u = x^3 + 1""",
}


def worked_out(expression):
    expression = expression.replace(lambda node: isinstance(node, sp.Derivative), lambda node: node.doit())
    expression = expression.replace(At, lambda body, bound, values: body.subs(zip(bound, values)))
    return expression.replace(LineIntegral, lambda body, bound, low, high: sp.Integral(body, (*bound, low, high)))


@pytest.mark.parametrize("text", PROBLEMS.values(), ids=PROBLEMS)
def test_the_known_solution_solves_the_lowered_problem(text):
    problem = parse(text)
    assert parse(to_spec(problem)) == problem
    known = {definition.name: definition.expression for definition in problem.exact}
    solution = {field.function: known[field.name] for field in problem.fields}
    solution |= {unknown.symbol: known[unknown.symbol.name] for unknown in problem.unknowns}
    point = dict(zip(problem.symbols, np.random.default_rng(0).uniform(*problem.bounds)))
    for equation in problem.equations:
        sides = (worked_out(side.xreplace(solution)) for side in (equation.lhs, equation.rhs))
        lhs, rhs = (float(side.subs(point | dict(equation.place.fixed_coordinates))) for side in sides)
        assert lhs == pytest.approx(rhs, abs=1e-10), equation.position.text
