"""The lowest modes of K u = lambda M u. A Cholesky factor of K - shift M proves that none lies below the shift."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative
from pdesym.geometry.mesh import mapped_rules
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.fit import Fit, tails_of
from pdesym.methods.elements.system import COPIES, require_memory
from pdesym.models.elements import Elements
from pdesym.problem.weak_form import decline
from pdesym.solver.context import Context
from pdesym.solver.modes import EQUAL
from pdesym.solver.pencil import require_pencil
from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.frontal import CellMatrices, Frontal
from pdesym.training.krylov import arnoldi

HUGE = 1e60
"""An eigenvalue beside which the rest of the equations is lost in rounding."""
SPARE = 2
"""Modes beyond those wanted, which speed the iteration and show whether the last is repeated."""
NEAR_ZERO = 1e-10
"""Of the mean eigenvalue: a shift that is far above rounding, and far below the lowest of a stiff part."""


def eigenpairs(context: Context, galerkin: Galerkin, start: tuple[Elements, ...]) -> Fit:
    require_pencil(context)
    position, space, like = context.problem.unknowns[0].position, galerkin.space, galerkin.like
    zero, free = like.new_zeros(len(space)), ~galerkin.pattern.fixed
    require_memory(context, (COPIES + 2) * galerkin.pattern.numbers.size * galerkin.pattern.numbers.shape[1])
    stiffness, mass = (galerkin.tangent(zero, like.new_tensor([value])) for value in (0, HUGE))
    mass.values.add_(stiffness.values, alpha=-1).div_(-HUGE)
    if not (stiffness.is_symmetric and mass.is_symmetric):
        decline(position, "an eigenvalue problem that is not symmetric")
    diagonal = mass.diagonal()[free]
    is_indefinite = bool(diagonal.min() < -1e-9 * diagonal.max() and diagonal.max() > -1e-9 * diagonal.min())
    sign = 1.0 if is_indefinite else float(diagonal.sum().sign())
    mass.values.mul_(sign)
    floor = NEAR_ZERO * float(stiffness.diagonal()[free].abs().median() / diagonal[diagonal != 0].abs().median())
    values = np.sort([sign * float(model.unknowns) for model in start])
    shift, step = (values[0], max(floor, np.ptp(values) / 10, abs(values[0]) / 100)) if start else (0.0, floor)
    for _ in range(1 if is_indefinite else 40):
        try:
            shifted = stiffness.plus(0 if is_indefinite else step - shift, mass)
            require_memory(context, (COPIES + 2) * shifted.values.numel() + 2 * galerkin.pattern.dissection.entries)
            factors = Frontal(shifted, True, context.monitor.tick)
            break
        except NotDefiniteError:
            step *= 4 if start else 30
    else:
        decline(position, "an eigenvalue problem whose spectrum has no lower bound")
    wanted, accuracy = context.settings.modes, context.settings.tol / 30
    block = torch.stack([model.on(space).theta for model in start]) * free if start else zero[None][:0]
    for extra in range(SPARE, 20, 2 * SPARE):
        fresh = like.new_tensor(context.rng.normal(size=(len(space), max(wanted + extra - len(block), 1))))
        block = torch.cat([block, factors.solve(mass @ factors.solve(mass @ (fresh * free[:, None]))).T])[
            : max(wanted + extra, len(block))
        ]
        *_, (_, block, is_done) = arnoldi(lambda v: factors.solve(mass @ v.T).T, lambda v: v, block, wanted, accuracy)
        values, block = _ritz(shifted, mass, block)
        values = values + (0 if is_indefinite else shift - step)
        if len(values) <= wanted or not _are_equal(values, floor)[wanted - 1, -1]:
            break
    models = tuple(Elements(space, theta, like.new_tensor([sign * value])) for theta, value in zip(block, values))
    beyond = np.abs(values)[np.abs(values) > floor].min(initial=np.inf)
    fit = Fit(models, tails_of(galerkin, shifted, models[:wanted]), galerkin.conflicts, 0.0 if is_done else np.inf)
    return replace(fit, uncertainties=np.array([beyond / 100 if beyond < np.inf else floor]))


def _ritz(definite: CellMatrices, mass: CellMatrices, block: Tensor) -> tuple[Array, Tensor]:
    """Rayleigh-Ritz: the eigenvalues in order of size, and their vectors."""
    lower = torch.linalg.cholesky(block @ (definite @ block.T))
    block = torch.linalg.solve_triangular(lower, block, upper=False)
    inverses, mixes = torch.linalg.eigh(block @ (mass @ block.T))
    order = inverses.abs().argsort(descending=True)
    vectors = mixes[:, order].T @ block
    return 1 / inverses[order].cpu().numpy(), vectors / vectors.abs().amax(1, keepdim=True)


def _are_equal(values: Array, floor: float) -> Array:
    return np.asarray(np.abs(values[:, None] - values) <= EQUAL * np.abs(values) + floor)


def aligned(context: Context, rough: tuple[Elements, ...], fine: tuple[Elements, ...]) -> tuple[Elements, ...]:
    """Each fine mode's projection on the rough modes that cannot be told from it."""
    mesh, fields = fine[0].space.mesh, [*map(Derivative, range(len(context.problem.fields)))]
    rules = [*mapped_rules(mesh, np.arange(len(mesh)), 6)]
    weights = fine[0].theta.new_tensor(np.concatenate([(r.scales * r.weights).ravel() for r in rules])).sqrt()

    def sampled(model: Elements) -> Tensor:
        return (torch.cat([model.in_cells(fields, r.cells, r.points).flatten(1) for r in rules], 1) * weights).flatten()

    samples, values, found = torch.stack([*map(sampled, rough)]), np.array([float(m.unknowns) for m in rough]), []
    for own, value, mode in zip(rough, values, fine):
        gap = 3 * abs(value - float(mode.unknowns)) + EQUAL * abs(value) + 1e-9 * np.abs(values).max()
        alike = np.flatnonzero(np.abs(values - value) <= gap)
        mix = torch.linalg.solve(samples[alike] @ samples[alike].T, samples[alike] @ sampled(mode))
        found.append(replace(own, theta=mix @ torch.stack([rough[number].theta for number in alike])))
    return tuple(found)
