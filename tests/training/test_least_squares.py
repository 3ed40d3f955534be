import numpy as np
import pytest
import torch

import pdesym
from pdesym.models.mesh import BoxMesh
from pdesym.stages.ddr_weights import DomainGradients
from pdesym.training import objective as objectives
from pdesym.training.cholesky import NotDefiniteError, elimination
from pdesym.training.fused import FusedObjective
from pdesym.training.linearisation import Linearisation
from pdesym.training.optimisers import Adam, LevenbergMarquardt


def linearised(objective):
    return Linearisation(objective.start, objective.start.theta.new_ones(len(objective.terms)), lambda: None)


def by_differences(system):
    theta, evaluate = system.state.theta, system.objective.evaluate
    steps = 1e-6 * torch.eye(len(theta), dtype=theta.dtype)
    return torch.stack([system.flat(evaluate(theta + h)) - system.flat(evaluate(theta - h)) for h in steps], 1) / 2e-6


@pytest.mark.parametrize(
    ("network", "integral", "recomputes"),
    [("chebyshev", "", False), ("chebyshev", "+ integral(u*v)", True), ((3,), "", False), ("module", "", False)],
)
def test_products_and_solves_match_a_dense_jacobian(objective_of, monkeypatch, network, integral, recomputes):
    if recomputes:
        monkeypatch.setattr(objectives, "KEPT_ENTRIES", 0)
    system = linearised(objective_of(network, objectives.BalancedObjective, integral=integral))
    dense, r, v = by_differences(system), system.flat(system.state), system.state.theta
    close = {"rtol": 1e-4, "atol": 1e-4}
    torch.testing.assert_close(system.times(v), dense @ v, **close)
    torch.testing.assert_close(system.transposed(r), r @ dense, **close)
    torch.testing.assert_close(
        system.objective.gradient(system.state, torch.stack(system.factors)), 2 * r @ dense, **close
    )
    gram = dense.T @ dense
    scaling = gram.diagonal() + 1e-6 if system.network.is_linear else torch.ones(len(gram))
    expected = torch.linalg.solve(gram + 0.1 * scaling.diag(), r @ dense)
    torch.testing.assert_close(system.damped(0.1)[0](r), expected, **close)


def test_the_dual_form_takes_the_same_step(objective_of):
    system = linearised(objective_of((12, 8)))
    r = system.flat(system.state)
    assert system.is_dual
    torch.testing.assert_close(system.damped(0.1)[0](r), system.inverse(0.1)(system.transposed(r)))


def test_bundles_change_neither_loss_nor_gradient(objective_of):
    plain, bundled = (objective_of((4, 3), kind) for kind in (objectives.Objective, FusedObjective))
    weights = torch.linspace(0.5, 2, len(plain.terms), dtype=torch.float64)
    torch.testing.assert_close(bundled.start.losses, plain.start.losses)
    torch.testing.assert_close(bundled.gradient(bundled.start, weights), plain.gradient(plain.start, weights))


def test_adam_is_torchs(objective_of):
    objective = objective_of((4,))
    weights, state, ours = (
        objective.start.theta.new_ones(len(objective.terms)),
        objective.start,
        Adam(1e-2, halve_every=2),
    )
    theta = state.theta.clone()
    theirs = torch.optim.Adam([theta], 1e-2)
    schedule = torch.optim.lr_scheduler.StepLR(theirs, 2, 0.5)
    for _ in range(5):
        theta.grad = objective.gradient(objective.evaluate(theta), weights)
        theirs.step()
        schedule.step()
        state, _ = ours.step(state, weights)
    torch.testing.assert_close(state.theta, theta)


def test_an_adam_step_with_ddr_never_reads_from_the_device(objective_of):
    """Meta tensors hold no values, so a host read or a tensor left on the CPU raises."""
    weighting, adam = DomainGradients(), Adam(halve_every=10)
    state = objective_of((4, 3), FusedObjective, "meta", weighting=weighting).start
    for step in range(2):
        state, _ = adam.step(state, weighting.weights(state, step))
    assert state.theta.is_meta
    assert state.losses.is_meta


@pytest.mark.parametrize("network", ["chebyshev", (4, 3)])
def test_the_gram_matrix_is_built_on_the_device(objective_of, network):
    system = linearised(objective_of(network, device="meta"))
    assert system.transposed(system.times(system.state.theta)).is_meta
    assert all(block.is_meta for block in system._gram[0].values())


def test_cells_are_located_after_splits():
    rng, mesh = np.random.default_rng(0), BoxMesh.grid(np.array([[0.0, 0.0], [3.0, 1.0]]), {0: [1.0]})
    for _ in range(4):
        mesh, _ = mesh.split(rng.random((len(mesh), 2)) < 0.5)
    x = rng.uniform(*mesh.bounds, (500, 2))
    boxes = mesh.boxes[mesh.locate(x)]
    assert ((boxes[:, 0] <= x) & (x <= boxes[:, 1])).all()
    assert mesh.widths.prod(1).sum() == pytest.approx(3)


def test_a_solve_leaves_torchs_global_state_alone():
    before = torch.get_rng_state(), torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()
    pdesym.solve(pdesym.parse("time t in [0, 1]\nfield u\nu' = -u\nu(0) = 1"), optimiser="adam", steps=2, protocol=True)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1:] == (torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled())


def test_sixteen_subdomains_take_a_seventh_of_a_dense_factorisation():
    mesh = BoxMesh.grid(np.array([[0.0, 0.0], [4.0, 4.0]]), {0: [1, 2, 3], 1: [1, 2, 3]})
    touching = np.argwhere(np.abs(mesh.boxes[:, None, 0] - mesh.boxes[None, :, 0]).sum(2) == 1).tolist()
    later = np.array([len(blocks) for blocks in elimination(touching, 16).values()])
    assert (1 / 3 + later + later**2).sum() < 0.15 * 16**3 / 3


def test_a_factorisation_that_fails_is_no_minimum(solve, monkeypatch):
    def fail(*arguments):
        raise NotDefiniteError

    statuses, step = [], LevenbergMarquardt.step
    monkeypatch.setattr(Linearisation, "solve", fail)
    monkeypatch.setattr(LevenbergMarquardt, "step", lambda *a: statuses.append((found := step(*a))[1]) or found)
    summary = solve("time t in [0, 1]; field u; u' = -u; u(0) = 2", method="collocation", max_time=1).summary
    assert set(statuses) == {"failed"}
    assert summary.status == "not_converged"
