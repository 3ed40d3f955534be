"""The discrete equations as Newton's method sees them, and the choice of a linear solver."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.methods.elements.assembly import Galerkin
from pdesym.solver.context import Context
from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.frontal import CellMatrices, Frontal
from pdesym.training.iterative import ConjugateGradients, Factors, TwoLevel, single_precision
from pdesym.training.monitor import Stopped
from pdesym.training.newton import Solve
from pdesym.training.shifted import ShiftedIteration

FAINT = 1e-3
"""A field that is zero is measured against this part of the size that the equations suggest."""
COPIES = 2
"""The cells' matrices, and as much again for their integrals and for the lower degrees."""
FIRST, ROUGH = 1e-3, 3e-2
"""An iteration's accuracy for a Newton step, times the tolerance if that is the only one, and for a correction."""
PRODUCT, FACTOR = 70, 300
"""The operations of a dense product that take as long as reading an entry in an iteration, and as making a factor's."""
LARGE, DENSE = 1e10, 400
"""Iterations repay their setup from this many operations. Single precision does from this many for each entry."""
STEPS, SINGLE_STEPS = 8, 20
"""The two-level steps of all solves, over the fields and the squared degree; the most that beat exact factors."""
SHIFTED_STEPS = 60
"""What iterations take over the four or five time steps that usually have one length."""


def require_memory(context: Context, entries: float) -> None:
    if 8 * entries > context.memory:
        context.monitor.limit = "memory"
        raise Stopped


def factored(context: Context, matrix: CellMatrices, may_be_definite: bool = True) -> Frontal:
    """By Cholesky's method if the matrix is symmetric and positive definite."""
    held, entries = COPIES * matrix.values.numel(), matrix.pattern.dissection.entries
    if may_be_definite and matrix.is_symmetric:
        require_memory(context, held + entries(True))
        with suppress(NotDefiniteError):
            return Frontal(matrix, True, context.monitor.tick)
    require_memory(context, held + entries(False))
    return Frontal(matrix, False, context.monitor.tick)


def cheapest(context: Context, galerkin: Galerkin, matrix: CellMatrices) -> Factors:
    """For a few solves with a matrix that may be definite: an iteration, if that should be quicker or alone fits."""
    plan, tick, size = matrix.pattern.dissection, context.monitor.tick, matrix.values.numel()
    room, exact = context.memory / 8 - COPIES * size, partial(factored, context, matrix)
    if not (plan.operations > LARGE and matrix.is_symmetric):
        return exact()

    def single() -> Factors:
        if plan.operations > DENSE * plan.entries(True) or plan.entries(True) > room:
            require_memory(context, COPIES * size + plan.entries(True) / 2)
            with suppress(NotDefiniteError):
                return ConjugateGradients(matrix, single_precision(matrix, tick), SINGLE_STEPS, exact, tick)
        return exact()

    direct = plan.operations + FACTOR * plan.entries(True) if plan.entries(True) / 2 < room else math.inf
    degrees, options = galerkin.space.degrees, list[tuple[float, float, TwoLevel]]()
    for degree in range(1, min(3, *degrees)):
        if (steps := STEPS * len(degrees) * max(degrees) ** 2 / degree) * PRODUCT * size < direct:
            levels = TwoLevel(matrix.pattern, *galerkin.coarsened(degree), galerkin.tags.mesh)
            if (entries := sum(part.entries(True) for part in levels.plans)) < room:
                step, setup = PRODUCT * (size + entries), sum(part.operations for part in levels.plans)
                options.append((setup + FACTOR * entries + steps * step, min(direct / step, 20 * steps), levels))
    if options and (best := min(options, key=itemgetter(0)))[0] < direct:
        with suppress(NotDefiniteError):
            return ConjugateGradients(matrix, best[2].preconditioner(matrix, tick), int(best[1]), single, tick)
    return single()


def shifted(context: Context, matrices: list[CellMatrices], shifts: Array, accuracy: float | None) -> Solve:
    """For the sum of each matrix times a power of z, with a right side [shift, unknown] for each z.

    Given an `accuracy`, two symmetric matrices are iterated on until that has cost as much as their factors would.
    """
    pattern, size, tick = matrices[0].pattern, matrices[0].values.numel(), context.monitor.tick
    plan, held = pattern.dissection, (2 + COPIES + len(matrices)) * size
    entries, on_device = 2 * len(shifts) * plan.entries(False), torch.as_tensor(shifts, device=pattern.device)

    def exact() -> Solve:
        require_memory(context, entries + held)
        factors = []
        for z in shifts.tolist():
            values = matrices[0].values.to(on_device.dtype, copy=True)
            for order, matrix in enumerate(matrices[1:], 1):
                values.add_(matrix.values, alpha=z**order)
            factors.append(Frontal(CellMatrices(pattern, values), False, tick))
        return lambda right: torch.stack([factor.solve(row) for factor, row in zip(factors, right)])

    work = 8 * len(shifts) * plan.operations + FACTOR * entries if 8 * (entries + held) < context.memory else math.inf
    budget = work / (PRODUCT * (2 * size + plan.entries(True)))
    if accuracy and len(matrices) == 2 and budget > SHIFTED_STEPS and all(m.is_symmetric for m in matrices):
        require_memory(context, held + plan.entries(True) / 2)
        with suppress(NotDefiniteError):
            real = single_precision(matrices[0].plus(float(np.abs(shifts).mean()), matrices[1]), tick)
            return ShiftedIteration(matrices[0], matrices[1], on_device, real, accuracy, budget, exact, tick)
    return exact()


@dataclass
class SteadySystem:
    """Each fixed unknown has the equation that it equals its value. `rate` adds an implicit step from `previous`."""

    context: Context
    galerkin: Galerkin
    unknowns: Tensor
    rate: float = 0.0
    previous: Tensor | None = None
    may_iterate: bool = False
    """If few solves follow, and nothing takes `factors.is_definite` for a proof."""

    def __post_init__(self) -> None:
        self.is_linear, self.is_semismooth = self.galerkin.kernels.is_linear, self.galerkin.form.has_obstacle
        self.matrix: CellMatrices
        self.factors: Factors

    @cached_property
    def mass(self) -> CellMatrices:
        return self.galerkin.mass()

    def residual(self, theta: Tensor) -> Tensor:
        self.reactions = self.galerkin.residual(theta, self.unknowns)
        if self.previous is not None:
            self.reactions += self.rate * (self.mass @ (theta - self.previous))
        return torch.where(self.galerkin.pattern.fixed, theta - self.galerkin.fixed_values, self.reactions)

    def linearised(self, theta: Tensor) -> Solve:
        context = self.context
        for name in ("matrix", "factors"):
            vars(self).pop(name, None)
        cells, size = self.galerkin.pattern.numbers.shape
        require_memory(context, COPIES * cells * size**2)
        self.matrix = self.galerkin.tangent(theta, self.unknowns)
        self.matrix = self.matrix.plus(self.rate, self.mass) if self.rate else self.matrix
        if self.may_iterate and not self.galerkin.form.multipliers:
            self.factors = cheapest(context, self.galerkin, self.matrix)
        else:
            self.factors = factored(context, self.matrix, not self.galerkin.form.multipliers)
        self.accuracy = FIRST * (context.settings.tol if self.is_linear else 1)
        context.monitor.steps += 1
        return self.solve

    def solve(self, right: Tensor) -> Tensor:
        given = right * self.galerkin.pattern.fixed
        accuracy, self.accuracy = self.accuracy, ROUGH
        return self.factors.solve(right - self.matrix @ given if bool(given.any()) else right, accuracy) + given

    def norm(self, step: Tensor, theta: Tensor) -> float:
        """The largest root mean square of a field's nodal values. A multiplier follows the others."""
        spans, sizes = self.galerkin.space.spans, self.context.scales.size
        kept = [f for f in range(len(sizes)) if f not in self.galerkin.form.multipliers]
        moved, level = (np.array([float(v[spans[f]].square().mean().sqrt()) for f in kept]) for v in (step, theta))
        least = FAINT * sizes[kept] * min(1.0, (level / sizes[kept]).max())
        return float(np.nan_to_num(moved / np.maximum(level, least).clip(1e-300), nan=math.inf, posinf=math.inf).max())
