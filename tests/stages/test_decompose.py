import numpy as np
import pytest
import sympy as sp
import torch

import pdesym
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.resources import shipped
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Settings
from pdesym.stages import Decompose, resolve
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import Domain, GaussGrid

BURGERS = "space x in [-2, 2]\ntime t in [-1, 1]\nfield u\nu_t + u*u_x = u_xx\nu = 1 on boundary\nu(x, -1) = x"
UNIT, NONE = Scales(np.zeros(1), np.ones(1), np.zeros(0)), torch.zeros(0, dtype=torch.float64)
x, t = sp.symbols("x t")
LEFT, RIGHT = sp.chebyshevt(3, x + 1) * t + 2 * t**2 - 1, 2 * sp.chebyshevt(2, x - 1) + (x - 1) * t


def worked_out():
    """The nine terms for LEFT and RIGHT, as integrals."""

    def mean(expression, *ranges):
        for symbol, low, high in ranges:
            primitive = sp.Poly(expression, symbol).integrate().as_expr()
            expression = (primitive.subs(symbol, high) - primitive.subs(symbol, low)) / (high - low)
        return float(expression)

    def on_cut(*quantities):
        return mean(sum(q.subs(x, 0) ** 2 for q in quantities), (t, -1, 1))

    f, g = (u.diff(t) + u * u.diff(x) - u.diff(x, 2) for u in (LEFT, RIGHT))
    middle = (LEFT + RIGHT) / 2
    return [
        mean(f**2, (x, -2, 0), (t, -1, 1)) + mean(g**2, (x, 0, 2), (t, -1, 1)),
        mean((LEFT.subs(x, -2) - 1) ** 2 + (RIGHT.subs(x, 2) - 1) ** 2, (t, -1, 1)) / 2,
        (mean((LEFT.subs(t, -1) - x) ** 2, (x, -2, 0)) + mean((RIGHT.subs(t, -1) - x) ** 2, (x, 0, 2))) / 2,
        on_cut(f - g),
        on_cut(LEFT - middle),
        on_cut(f.diff(x), f.diff(t), g.diff(x), g.diff(t)),
        on_cut((LEFT - RIGHT).diff(x), (LEFT - RIGHT).diff(t)),
        on_cut((f - g).diff(x), (f - g).diff(t)),
        on_cut(f, g),
    ]


def loss(interface, weights):
    problem = pdesym.parse(BURGERS)
    plan = Plan.of(problem, Settings(protocol=True))
    resolve(problem, [Decompose(x=[0], interface=interface, weights=weights)])[0].configure(plan)
    mesh, basis = BoxMesh.grid(problem.bounds, plan.cuts), basis_up_to((3, 2))
    network = Chebyshev.flat(mesh, UNIT, basis, NONE)
    for cell, unit, value in [(0, (3, 1), 1), (0, (0, 2), 1), (1, (2, 0), 2), (1, (1, 1), 1)]:
        network.coefficients[cell, 0, basis.numbers[unit]] = value
    samples = Domain(problem, np.random.default_rng(0)).sample(plan.terms, mesh, GaussGrid([8, 8]))
    return float(
        Objective([CompiledTerm(term, problem) for term in plan.terms], samples, network, None).start.losses.sum()
    )


def test_each_of_the_nine_terms_and_each_preset():
    expected = np.array(worked_out())
    assert [loss("ddpinn", weights) for weights in np.eye(9).tolist()] == pytest.approx(expected, rel=1e-10)
    assert loss("xpinn", [1] * 9) == pytest.approx(expected[:5].sum())
    assert loss("idpinn", [1] * 9) == pytest.approx(expected[[0, 1, 2, 4, 6, 7]].sum())


def test_a_protocol_counts_periodic_ends_as_its_boundary():
    problem, stage = pdesym.load(shipped("specs") / "burgers_inviscid.pde"), "decompose(x = [0], weights = {})"
    losses = [
        pdesym.solve(
            problem, stages=[stage.format([1, weight, *[1] * 7])], protocol=True, optimiser="adam", steps=1, rate=1e-12
        ).history[0]["losses"]
        for weight in (1, 20)
    ]
    assert losses[1]["boundary"] == pytest.approx(20 * losses[0]["boundary"], rel=1e-5)
    assert losses[1]["interface"] == losses[0]["interface"]


@pytest.mark.parametrize("interface", ["derived", "xpinn", "idpinn", "ddpinn"])
def test_a_preset_gains_what_a_beam_needs(interface):
    beam = pdesym.parse("space x in [0, 1]\nfield w\nw'''' = -1\nw = 0 on boundary\nw' = 0 on boundary")
    solution = pdesym.solve(beam, stages=[f"decompose(x = [0.5], interface = {interface})"], tol=1e-8)
    assert solution(x=0.5)["w"] == pytest.approx(-1 / 384, rel=1e-8)


def test_a_preset_is_not_forced_on_a_jump():
    wall = "space x in [0, 2]\nfield T\nlet k = if x < 1 then 1 else 3\n(k*T_x)_x = 0\nT(0) = 0\nT(2) = 4"
    solution = pdesym.solve(pdesym.parse(wall), stages=["decompose(x = [1], interface = ddpinn)"], tol=1e-8)
    assert solution(x=1)["T"] == pytest.approx(3, rel=1e-8)


def test_subdomains_have_their_own_widths():
    problem = pdesym.load(shipped("specs") / "diffusion.pde")
    solution = pdesym.solve(problem, stages=["decompose(x = [0], hidden = [[5, 5], [7]])"], protocol=True, steps=1)
    assert solution.models[0].architecture.hidden == ((5, 5), (7,))


def test_a_warm_start_copies_the_function():
    rng, bounds = np.random.default_rng(0), np.array([[0.0, 1.0], [4.0, 2.0]])
    whole = Perceptron.random(BoxMesh.of(bounds[None]), UNIT, Architecture("tanh", ((4, 3),)), NONE, rng)
    parts = Perceptron.random(BoxMesh.grid(bounds, {0: [1.0]}), UNIT, Architecture("tanh", ((4, 3), (6, 5))), NONE, rng)
    points = rng.uniform(*bounds, (50, 2))
    torch.testing.assert_close(parts.holding(whole).values(1, points), whole.values(1, points))


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("decompose", "no cut"),
        ("decompose(x = [5])", "from -2 to 2"),
        ("decompose(y = [0])", "no argument of decompose named y"),
        ("decompose(x = [0], weights = [1, 2])", "nine weights"),
        ("decompose(x = [0], hidden = [[5]])", "each of the 2 subdomains"),
        ("decompos(x = [0])", "did you mean decompose"),
    ],
)
def test_bad_arguments_are_named(stage, message):
    with pytest.raises(pdesym.SpecError, match=message):
        resolve(pdesym.parse(BURGERS), [stage])
