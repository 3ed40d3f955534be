"""The lowest modes of K u = lambda M u. A Cholesky factor of K - shift M proves that none lies below the shift."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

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
SHIFTS = 6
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
    floor = NEAR_ZERO * float(stiffness.diagonal()[free].abs().sum() / diagonal.abs().sum())
    wanted, block = context.settings.modes, zero[None][:0]
    values = np.sort([sign * float(model.unknowns) for model in start])
    if start:
        block = torch.stack([model.on(space).theta for model in start]) * free
    width, step = max(len(block), wanted + SPARE), floor
    for _ in range(SHIFTS):
        lowest = values[0] if len(values) else 0.0
        step = max(floor, np.ptp(values) / 10, abs(lowest) / 100) if len(values) > 1 else step
        shift, shifted, factors = _below(context, stiffness, mass, lowest, 0 if is_indefinite else step)
        inverted = partial(_inverted, factors, mass)
        fresh = like.new_tensor(context.rng.normal(size=(max(width - len(block), 1), len(space)))) * free
        block = torch.cat([block, inverted(fresh)])[:width]
        *_, (_, block, is_done) = arnoldi(inverted, lambda v: v, block, wanted, context.settings.tol / 30)
        values, block = _ritz(shifted, mass, block)
        values = values + shift
        if len(block) < width:  # An eigenvalue at the shift has swamped the others.
            step, is_done = 1e3 * step, False
        elif _are_equal(values, floor)[wanted - 1, -1]:
            width, is_done = width + 2 * SPARE, False
        if is_done:
            break
    models = tuple(Elements(space, theta, like.new_tensor([sign * value])) for theta, value in zip(block, values))
    beyond = np.abs(values)[np.abs(values) > floor].min(initial=np.inf)
    fit = Fit(models, tails_of(galerkin, shifted, models[:wanted]), galerkin.conflicts, 0.0 if is_done else np.inf)
    return replace(fit, uncertainties=np.array([beyond / 100 if beyond < np.inf else floor]))


def _below(
    context: Context, stiffness: CellMatrices, mass: CellMatrices, lowest: float, step: float
) -> tuple[float, CellMatrices, Frontal]:
    """A shift below every eigenvalue, in ever longer steps; the shifted matrix, and its factors. No step asks for 0."""
    for shift in lowest - step * 8.0 ** np.arange(30) if step else [0.0]:
        shifted = stiffness.plus(-shift, mass)
        require_memory(context, (COPIES + 2) * shifted.values.numel() + shifted.pattern.dissection.entries(True))
        with suppress(NotDefiniteError):
            return float(shift), shifted, Frontal(shifted, True, context.monitor.tick)
    return decline(context.problem.unknowns[0].position, "an eigenvalue problem whose spectrum has no lower bound")


def _inverted(factors: Frontal, mass: CellMatrices, block: Tensor) -> Tensor:
    return factors.solve(mass @ block.T).T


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
