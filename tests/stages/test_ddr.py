"""The weights against the paper's formulas, worked out with NumPy for u = x^2 + 3 x t - t^2."""

import numpy as np
import pytest
import torch

import pdesym
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.problem.terms import equation_terms
from pdesym.stages.ddr_weights import DomainGradients, Formula
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import Domain, Scatter
from pdesym.training.weightings import Apinn

HEAD = "space x in [-1, 1]\ntime t in [-1, 1]\nfield u\nu(-1, t) = 1\nu(1, t) = t\nu(x, -1) = x\n"


def state_and_points(text, weighting):
    problem, rng = pdesym.parse(HEAD + text), np.random.default_rng(0)
    mesh, terms, basis = BoxMesh.of(problem.bounds[None]), equation_terms(problem), basis_up_to((2, 2))
    network = Chebyshev.flat(
        mesh, Scales(np.zeros(1), np.ones(1), np.zeros(0)), basis, torch.zeros(0, dtype=torch.float64)
    )
    for unit, value in {(2, 0): 0.5, (1, 1): 3, (0, 2): -0.5}.items():
        network.theta[basis.numbers[unit]] = value
    samples = Domain(problem, rng).sample(
        terms, mesh, Scatter({"interior": 40, "boundary": 30, "initial": 20}, rng, "random")
    )
    points = {}
    for term, rows in zip(terms, samples):
        points.setdefault(term.role, []).append([rows.inputs[x] for x in problem.symbols])
    compiled = [CompiledTerm(t, problem, tuple(weighting.watched(problem, t))) for t in terms]
    return Objective(compiled, samples, network, None).start, {role: np.hstack(parts) for role, parts in points.items()}


def by_role(state, weights):
    return {t.term.role: w for t, w in zip(state.objective.terms, weights.tolist())}


def products(points, interior):
    def u(x, t):
        return x**2 + 3 * x * t - t**2

    formulas = {
        "interior": (lambda x, t: 5 * x + t, interior),
        "boundary": (lambda x, t: 3 * x - 2 * t, lambda x, t: u(x, t) - np.where(x < 0, 1, t)),
        "initial": (lambda x, t: 2 * x + 3 * t, lambda x, t: u(x, t) - x),
        "velocity": (lambda x, t: 2 * x + 3 * t, lambda x, t: 3 * x - 2 * t),
    }
    return {
        role: np.abs(formulas[role][0](*p)).mean() * (formulas[role][1](*p) ** 2).mean() for role, p in points.items()
    }


def test_weights_without_an_initial_velocity():
    state, points = state_and_points("u_t = u_xx", DomainGradients())
    n = products(points, lambda x, t: 3 * x - 2 * t - 2)
    edge = n["boundary"] + n["initial"]
    expected = {
        "interior": n["interior"] / sum(n.values()),
        "boundary": 2 * n["boundary"] / edge,
        "initial": 2 * n["initial"] / edge,
    }
    assert by_role(state, DomainGradients().weights(state, 0)) == pytest.approx(
        {k: np.tanh(v) for k, v in expected.items()}
    )


def test_weights_with_an_initial_velocity():
    state, points = state_and_points("u_tt = u_xx\nu_t(x, -1) = 0", DomainGradients())
    n = products(points, lambda x, t: -4 + 0 * x)
    totals = dict.fromkeys(["interior", "velocity"], sum(n.values())) | dict.fromkeys(
        ["boundary", "initial"], n["boundary"] + n["initial"]
    )
    assert by_role(state, DomainGradients().weights(state, 0)) == pytest.approx(
        {k: np.tanh(2 * n[k] / totals[k]) for k in n}
    )


def test_zero_over_zero_counts_as_equal_shares():
    weights = Formula(torch.tensor([1.0, 0, 1, 1]))(torch.zeros(4))
    assert weights[[0, 2, 3]].tolist() == pytest.approx(np.tanh([1 / 3, 1, 1]))


def test_apinn_raises_the_weights_of_large_losses_after_its_period():
    weighting = Apinn(period=3)
    state, _ = state_and_points("u_t = u_xx + 100", weighting)
    losses = {}
    for compiled, loss in zip(state.objective.terms, state.losses.tolist()):
        losses[compiled.term.role] = losses.get(compiled.term.role, 0) + loss
    low, high = min(losses.values()), max(losses.values())
    found = [by_role(state, weighting.weights(state, step)) for step in range(3)]
    assert set(found[1].values()) == {1.0}
    assert found[2] == pytest.approx({role: 1 + 5 * (loss - low) / (high - low) for role, loss in losses.items()})
