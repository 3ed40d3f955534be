"""Conjugate gradients for a symmetric matrix that is a sum of element matrices, and their preconditioners."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Ints
from pdesym.geometry.mesh import Mesh
from pdesym.training.frontal import CellMatrices, Frontal, Pattern
from pdesym.training.newton import Solve

LEAF = 200
"""For factors that serve a hundred solves."""
THIN = 5
"""The aspect ratio from which a cell slows Jacobi's method. Few of a mesher's own cells pass it."""


class Factors(Protocol):
    @property
    def is_definite(self) -> bool: ...

    def solve(self, right: Tensor, accuracy: float = ...) -> Tensor:
        """The solution that is zero at the fixed unknowns. An iteration stops at this relative error in energy."""


@dataclass
class ConjugateGradients:
    """Once they take over `most` steps, or find that the matrix is not definite, the `fallback` does every solve."""

    matrix: CellMatrices
    preconditioner: Solve
    most: int
    fallback: Callable[[], Factors]
    tick: Callable[[], None]
    successor: Factors | None = None

    @property
    def is_definite(self) -> bool:
        """As far as the steps have shown, which is no proof."""
        return self.successor.is_definite if self.successor else True

    def solve(self, right: Tensor, accuracy: float = 1e-10) -> Tensor:
        if self.successor:
            return self.successor.solve(right, accuracy)
        if right.ndim > 1:
            return torch.stack([self.solve(column, accuracy) for column in right.T], 1)
        fixed = self.matrix.pattern.fixed
        residual, x = right.masked_fill(fixed, 0), torch.zeros_like(right)
        if not bool(residual.any()):
            return x
        direction = self.preconditioner(residual)
        first = last = float(residual @ direction)
        for _ in range(self.most):
            self.tick()
            image = (self.matrix @ direction).masked_fill_(fixed, 0)
            if not ((curvature := float(direction @ image)) > 0 and last > 0):
                break
            x.add_(direction, alpha=last / curvature)
            step = self.preconditioner(residual.sub_(image, alpha=last / curvature))
            if abs(energy := float(residual @ step)) <= accuracy**2 * first:
                return x
            direction, last = step.add_(direction, alpha=energy / last), energy
        del self.preconditioner
        self.successor = self.fallback()
        return self.successor.solve(right, accuracy)


def single_precision(matrix: CellMatrices, tick: Callable[[], None]) -> Solve:
    """Cholesky factors in half the time and memory."""
    factors = Frontal(CellMatrices(matrix.pattern, matrix.values.float()), True, tick)
    return lambda right: factors.solve((right / (size := right.abs().max().clamp(1e-300))).float()).to(right) * size


class TwoLevel:
    """An additive Schwarz method, of a coarse space, the unknowns of the thin elements together, and each other one.

    `basis` [unknown, coarse unknown] interpolates in an element. A coarse unknown is shared and fixed as that in its
    entry of `columns` is.
    """

    def __init__(self, pattern: Pattern, basis: Tensor, columns: Ints, mesh: Mesh) -> None:
        distinct, numbers = np.unique(pattern.numbers[:, columns], return_inverse=True)
        self.basis = basis
        self.coarse = Pattern(numbers, 0, pattern.is_fixed[distinct], pattern.parts, pattern.device, LEAF)
        is_inside = np.zeros_like(pattern.is_fixed)
        is_inside[pattern.numbers[mesh.aspects > THIN]] = True
        self.touches = np.asarray(is_inside[pattern.numbers].any(1))
        parts = mesh.part(self.touches).parts
        self.thin = Pattern(
            pattern.numbers[self.touches], 0, pattern.is_fixed | ~is_inside, parts, pattern.device, LEAF
        )
        self.plans = [part.dissection for part in (self.coarse, self.thin) if len(part.numbers)]

    def preconditioner(self, matrix: CellMatrices, tick: Callable[[], None]) -> Solve:
        fine, basis = matrix.pattern, self.basis
        coarse = Frontal(CellMatrices(self.coarse, basis.T @ (matrix.values @ basis)), True, tick)
        thin = (
            Frontal(CellMatrices(self.thin, matrix.values[torch.as_tensor(self.touches)]), True, tick)
            if self.touches.any()
            else None
        )
        shares = (~fine.fixed).to(basis) / torch.bincount(fine.indices.flatten())
        inverse = torch.where(self.thin.fixed & ~fine.fixed, 1 / matrix.diagonal(), 0)

        def solve(right: Tensor) -> Tensor:
            x = coarse.solve(self.coarse.summed(fine.taken(right * shares) @ basis))
            x = fine.summed(self.coarse.taken(x) @ basis.T).mul_(shares).addcmul_(inverse, right)
            return x + thin.solve(right) if thin else x

        return solve
