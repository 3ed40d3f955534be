"""The discrete equations as Newton's method sees them, and the choice of a linear solver."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdesym.methods.elements.assembly import Galerkin
from pdesym.solver.context import Context
from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.frontal import CellMatrices, Frontal
from pdesym.training.monitor import Stopped
from pdesym.training.newton import Solve

FAINT = 1e-3
"""A field that is zero is measured against this part of the size that the equations suggest."""
COPIES = 2
"""The cells' matrices, and as much again for their integrals and for the lower degrees."""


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


@dataclass
class SteadySystem:
    """Each fixed unknown has the equation that it equals its value. `rate` adds an implicit step from `previous`."""

    context: Context
    galerkin: Galerkin
    unknowns: Tensor
    rate: float = 0.0
    previous: Tensor | None = None

    def __post_init__(self) -> None:
        self.is_linear, self.is_semismooth = self.galerkin.kernels.is_linear, self.galerkin.form.has_obstacle
        self.matrix: CellMatrices
        self.factors: Frontal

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
        self.factors = factored(context, self.matrix, not self.galerkin.form.multipliers)
        context.monitor.steps += 1
        return self.solve

    def solve(self, right: Tensor) -> Tensor:
        given = right * self.galerkin.pattern.fixed
        return (
            self.factors.solve(right - self.matrix @ given) + given if bool(given.any()) else self.factors.solve(right)
        )

    def norm(self, step: Tensor, theta: Tensor) -> float:
        """The largest root mean square of a field's nodal values. A multiplier follows the others."""
        spans, sizes = self.galerkin.space.spans, self.context.scales.size
        kept = [f for f in range(len(sizes)) if f not in self.galerkin.form.multipliers]
        moved, level = (np.array([float(v[spans[f]].square().mean().sqrt()) for f in kept]) for v in (step, theta))
        least = FAINT * sizes[kept] * min(1.0, (level / sizes[kept]).max())
        return float(np.nan_to_num(moved / np.maximum(level, least).clip(1e-300), nan=math.inf, posinf=math.inf).max())
