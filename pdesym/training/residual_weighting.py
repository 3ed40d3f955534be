"""More weight on the smooth part of a residual, within each cell or face.

A smooth residual moves the solution far more than a rough one of the same size. Plain least squares would trade the two
evenly: it would give up the balance of forces or fluxes everywhere to ease the residual at one singular corner.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.models.basis import chebyshev

GAIN = 100.0
"""On a residual's mean. It falls geometrically to 1 over the degrees."""


@cache
def _multi_indices(dimension: int, degree: int) -> Ints:
    multi_indices = np.indices([degree + 1] * dimension).reshape(dimension, -1).T
    return np.asarray(
        multi_indices[np.argsort(multi_indices.sum(1), kind="stable")][: int((multi_indices.sum(1) <= degree).sum())]
    )


@dataclass(frozen=True)
class ResidualWeighting:
    """The symmetric map r -> r + Q diag(gains) Q'r, with Q the orthonormal polynomials on a group's points."""

    polynomials: Tensor
    """[group, polynomial, point]"""
    gains: Tensor

    @classmethod
    def at(cls, x: Array, weights: Array, degree: int, like: Tensor) -> "ResidualWeighting":
        """For points [group, point, axis], whose residuals have been multiplied by the roots of their weights."""
        low, extent = x.min(1, keepdims=True), np.ptp(x, axis=1, keepdims=True)
        z = (2 * (x - low) / np.where(extent > 0, extent, 1) - 1)[:, :, extent.any((0, 1))]
        multi_indices = _multi_indices(z.shape[2], degree) if z.shape[2] else np.zeros((1, 0), np.int64)
        tables = chebyshev(like.new_tensor(z).mT, degree + 1)
        values = like.new_tensor(np.sqrt(weights / weights.sum(1, keepdims=True)))[:, None]
        for table, degrees in zip(tables.unbind(1), multi_indices.T):
            values = values * table[:, degrees]
        # The ridge mutes polynomials that repeat others, as they do on a curve or on few points.
        gram = values @ values.mT + 1e-9 * torch.eye(len(multi_indices), dtype=like.dtype, device=like.device)
        orthonormal = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(gram)[0], values, upper=False)
        return cls(orthonormal, like.new_tensor(GAIN ** (1 - multi_indices.sum(1) / (degree + 1)) - 1))

    def __call__(self, values: Tensor) -> Tensor:
        """Maps [group, anything, point]."""
        return torch.baddbmm(values, (values @ self.polynomials.mT) * self.gains, self.polynomials)
