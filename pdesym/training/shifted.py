"""Systems (K + z M) x = b for several complex shifts z, as the stages of an implicit step give."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pdesym.training.frontal import CellMatrices
from pdesym.training.newton import Solve

MOST_STEPS = 60
"""Of one solve. With definite matrices each gains over half a digit."""


@dataclass
class ShiftedIteration:
    """Conjugate orthogonal conjugate gradients (van der Vorst and Melissen), for symmetric K and M.

    One real factor of K + |z| M preconditions every shift. It costs a sixteenth as much as two complex ones.
    Once all solves together have taken the `budget` of steps, or one stalls, the `fallback` does the rest.
    """

    stiffness: CellMatrices
    mass: CellMatrices
    shifts: Tensor
    preconditioner: Solve
    accuracy: float
    """Relative, in energy."""
    budget: float
    fallback: Callable[[], Solve]
    tick: Callable[[], None]
    successor: Solve | None = None

    def __call__(self, right: Tensor) -> Tensor:
        """[shift, unknown]"""
        if not self.successor:
            if self.budget > 0 and (found := self._iterated(right.T.contiguous())) is not None:
                return found.T
            del self.preconditioner
            self.successor = self.fallback()
        return self.successor(right)

    def _iterated(self, right: Tensor) -> Tensor | None:
        fixed = self.mass.pattern.fixed[:, None]
        residual, x = right.masked_fill(fixed, 0), torch.zeros_like(right)
        if not bool(residual.any()):
            return x
        direction = _by_parts(self.preconditioner, residual)
        last, first = (residual * direction).sum(0), float((residual.conj() * direction).sum().real)
        for _ in range(MOST_STEPS):
            self.tick()
            self.budget -= 1
            stiff, inert = (_by_parts(matrix.__matmul__, direction) for matrix in (self.stiffness, self.mass))
            image = stiff.addcmul_(inert, self.shifts).masked_fill_(fixed, 0)
            length = last / (direction * image).sum(0)
            x.addcmul_(direction, length)
            step = _by_parts(self.preconditioner, residual.addcmul_(image, -length))
            if abs((residual.conj() * step).sum()) <= self.accuracy**2 * first:
                return x
            before, last = last, (residual * step).sum(0)
            direction = step.addcmul_(direction, last / before)
        return None


def _by_parts(real_map: Solve, columns: Tensor) -> Tensor:
    if not columns.is_complex():
        return real_map(columns)
    return torch.view_as_complex(real_map(torch.view_as_real(columns).flatten(1)).unflatten(1, (-1, 2)).contiguous())
