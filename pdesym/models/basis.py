"""Sets of basis functions: each is a product of one polynomial per coordinate."""

from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.kernels import Index


@dataclass(frozen=True, eq=False)
class Basis:
    """A function's value is read from a table with a row per derivative order, axis and degree, and a row of zeros."""

    multi_indices: Ints
    """[function, axis]: the degrees."""
    _rows: dict[tuple[Index, torch.device], tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.multi_indices)

    @cached_property
    def degrees(self) -> Ints:
        return np.asarray(self.multi_indices.max(0))

    @cached_property
    def length(self) -> int:
        """Rows of the table for one order and axis."""
        return max(2, int(self.degrees.max()) + 1)

    @cached_property
    def numbers(self) -> dict[tuple[int, ...], int]:
        return {tuple(index): number for number, index in enumerate(self.multi_indices.tolist())}

    @property
    def smooth(self) -> Array:
        """The coefficients of a function that has something of every degree, and is well resolved."""
        return np.asarray(0.1 ** self.multi_indices.sum(1))

    @cached_property
    def is_ordered(self) -> bool:
        return list(self.numbers) == sorted(self.numbers)

    @cached_property
    def frontier(self) -> Flags:
        """[axis, function]: those that are among the last two along an axis, and high along it."""
        steps = 2 * np.eye(self.multi_indices.shape[1], dtype=np.int64)
        last = [[tuple(index) not in self.numbers for index in (self.multi_indices + step).tolist()] for step in steps]
        return np.asarray(np.array(last) & (2 * self.multi_indices >= self.degrees).T)

    @cached_property
    def leading(self) -> tuple[Ints, Ints]:
        """The distinct degrees along all axes but the last, and each function's number among them."""
        is_leading = np.arange(len(self.degrees)) < len(self.degrees) - 1
        leading, numbers = np.unique(self.multi_indices * is_leading, axis=0, return_inverse=True)
        return leading[:, :-1], numbers.ravel()

    def rows(self, index: Index, device: torch.device) -> tuple[Tensor, Tensor]:
        """For a derivative: the rows [factor, leading index] to multiply, and the last axis's rows by degree.

        Only axes of nonzero degree give a factor, so many dimensions cost little.
        """
        if (index, device) not in self._rows:
            leading, dimension = self.leading[0], self.multi_indices.shape[1]
            first = 1 + (np.bincount(index, minlength=dimension) * dimension + np.arange(dimension)) * self.length
            needed = (leading > 0) | np.isin(np.arange(dimension - 1), index)
            vanishes = (leading < np.bincount(index, minlength=dimension)[:-1]).any(1)
            count = max(1, int((leading > 0).sum(1).max()))
            # Row 1 holds ones and row 0 zeros.
            rows = np.column_stack([np.where(needed, first[:-1] + leading, 1), np.ones(len(leading), int)])
            factors = -np.sort(-rows)[:, :count]
            factors[vanishes] = 0
            last = first[-1] + np.arange(self.degrees[-1] + 1)
            self._rows[index, device] = torch.tensor(factors.T.copy(), device=device), torch.tensor(last, device=device)
        return self._rows[index, device]


@lru_cache(maxsize=256)
def basis_up_to(degrees: tuple[int, ...]) -> Basis:
    """All functions up to these degrees. Past two dimensions, those outside the ellipsoid add little, and go."""
    multi_indices = np.indices([degree + 1 for degree in degrees]).reshape(len(degrees), -1).T
    if len(degrees) > 2:
        multi_indices = multi_indices[((multi_indices / (np.array(degrees) + 0.99)) ** 2).sum(1) <= 1]
    return Basis(multi_indices)


def chebyshev(z: Tensor, length: int) -> Tensor:
    """T_0 ... T_(length - 1) along a new second-last axis. By doubling: T_(n+k) = 2 T_n T_k - T_(n-k)."""
    table = z.new_empty(*z.shape[:-1], length, z.shape[-1])
    table[..., 0, :], table[..., 1, :], n = 1, z, 1
    while (k := min(n, length - 1 - n)) > 0:
        lower = table[..., n - k : n, :].flip(-2).neg_()
        table[..., n + 1 : n + k + 1, :] = lower.addcmul_(table[..., n : n + 1, :], table[..., 1 : k + 1, :], value=2)
        n += k
    return table


@cache
def differentiation(length: int, order: int) -> Tensor:
    """Row k holds the Chebyshev coefficients of the derivative of T_k."""
    matrix = np.zeros((length, length))
    derivative = np.polynomial.chebyshev.chebder(np.eye(length), order)
    matrix[:, : len(derivative)] = derivative.T
    return torch.tensor(matrix)
