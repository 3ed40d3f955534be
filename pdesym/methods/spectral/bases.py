"""Polynomials along a bounded axis that meet homogeneous conditions, and the transforms to and from a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.geometry.rules import gauss
from pdesym.models.series import Axis, resized
from pdesym.problem.lifting import Condition
from pdesym.problem.semilinear import Index
from pdesym.symbolic.numeric import evaluate

CACHE = 16_000
"""Points of a grid."""


@lru_cache(maxsize=64)
def nodes(axis: Axis, count: int) -> tuple[Array, Array]:
    """With weights that add up to one."""
    shares, weights = (np.arange(count) / count, np.full(count, 1 / count)) if axis.is_periodic else gauss(count)
    return axis.low + shares * (axis.high - axis.low), weights


@lru_cache(maxsize=64)
def _table(axis: Axis, size: int, count: int, order: int) -> Array:
    return np.asarray(axis.table(size, nodes(axis, count)[0], order), float)


def _along(expression: sp.Expr, x: Array) -> Array:
    """A function of one coordinate, or a number."""
    return evaluate(expression, {next(iter(expression.free_symbols), sp.Dummy()): x})


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal under the coordinates' measure. Those past the `count` that the conditions leave are zero."""

    axis: Axis
    size: int
    conditions: tuple[Condition, ...]
    measure: sp.Expr
    is_diagonal: bool
    """Whether they are the eigenfunctions of the second derivative."""

    @property
    def count(self) -> int:
        return self.size - len(self.conditions)

    def weighted(self, count: int) -> tuple[Array, Array]:
        x, weights = nodes(self.axis, count)
        weights = weights * _along(self.measure, x)
        return x, weights / weights.sum()

    @cached_property
    def _graded(self) -> Array:
        """Of rising degree, so that rounding in the high derivatives of the last does not reach the first."""
        basis = np.eye(self.size)
        if self.conditions:
            rows = [
                sum(float(c) * self.axis.table(self.size, np.array([float(at)]), n)[0] for n, c in enumerate(factors))
                for at, factors in self.conditions
            ]
            leading = np.array(rows) * np.tri(self.size)[:, None]
            leading /= np.linalg.norm(leading, axis=2, keepdims=True).clip(1e-300)
            for _ in range(2):
                basis = basis - (np.linalg.pinv(leading, 1e-13) @ (leading @ basis.T[:, :, None]))[:, :, 0].T
            lengths = np.linalg.norm(basis, axis=0)
            kept = np.sort(np.argsort(lengths)[len(rows) :])
            basis = basis[:, kept] / lengths[kept]
        weights, values = self.weighted(self.size + 2)[1], _table(self.axis, self.size, self.size + 2, 0) @ basis
        return np.asarray(np.linalg.solve(np.linalg.cholesky(values.T * weights @ values), basis.T).T)

    @cached_property
    def _diagonalised(self) -> tuple[Array, Array]:
        weights = self.weighted(count := self.size + 2)[1]
        values, seconds = (_table(self.axis, self.size, count, order) @ self._graded for order in (0, 2))
        squares, vectors = np.linalg.eigh(values.T * weights @ seconds)
        squares[np.abs(squares) < 1e-14 * np.abs(squares).max()] = 0
        return np.pad(squares[::-1], (0, len(self.conditions))), vectors[:, ::-1]

    @property
    def second_derivatives(self) -> Array:
        return self._diagonalised[0]

    @cached_property
    def legendre(self) -> Array:
        """[Legendre polynomial, function]"""
        basis = self._graded @ self._diagonalised[1] if self.is_diagonal else self._graded
        return np.pad(basis, ((0, 0), (0, len(self.conditions))))

    def table(self, count: int, order: int = 0) -> Array:
        """[node, function]"""
        return np.asarray(_table(self.axis, self.size, count, order) @ self.legendre)

    def galerkin(self, trial: "Basis", order: int, factor: sp.Expr) -> Array:
        x, weights = self.weighted(self.size + 2 if factor.is_number else 2 * self.size)
        return np.asarray(self.table(len(x)).T * (weights * _along(factor, x)) @ trial.table(len(x), order))


basis_of = lru_cache(maxsize=128)(Basis)


def along(matrices: Tensor, values: Tensor, dim: int) -> Tensor:
    """Each row of `values` with its own real matrix applied along one dimension."""
    if values.is_complex():
        return torch.view_as_complex(along(matrices, torch.view_as_real(values), dim))
    shape = (*values.shape[:dim], matrices.shape[1], *values.shape[dim + 1 :])
    if dim == values.ndim - 1:
        return (values.reshape(len(values), -1, values.shape[dim]) @ matrices.mT).view(shape)
    return (matrices[:, None] @ values.reshape(len(values), values.shape[1:dim].numel(), values.shape[dim], -1)).view(
        shape
    )


class Transform:
    """Between the coefficients of some rows, each in its own bases, and a grid. Each row has a derivative taken."""

    def __init__(
        self,
        axes: Sequence[Axis],
        sizes: Sequence[int],
        counts: Sequence[int],
        rows: Sequence[tuple[Sequence[Basis | None], Index]],
        like: Tensor,
    ) -> None:
        self.axes, self.counts, self.rows, self.like = axes, counts, rows, like
        self.lengths = [*map(Axis.length, axes, sizes)]
        self.periodic = [dim for dim, axis in enumerate(axes, 1) if axis.is_periodic]
        self.padded = [m if a.is_periodic and not a.is_half else n for a, n, m in zip(axes, self.lengths, counts)]

    @cached_property
    def symbols(self) -> Tensor:
        """What the derivatives along periodic axes multiply by. Nyquist's mode, which has no sign, is dropped."""

        def factor(number: int, order: int) -> Array:
            axis, length = self.axes[number], self.lengths[number]
            is_kept = np.abs(axis.modes(length)) < axis.size(length) / 2
            return np.asarray((1j * axis.wavenumbers(length)) ** order * is_kept if axis.is_periodic else np.ones(1))

        found = [
            reduce(np.multiply.outer, [factor(n, index.count(n)) for n in range(len(self.axes))])
            for _, index in self.rows
        ]
        return torch.as_tensor(np.array(found), device=self.like.device)

    @cached_property
    def has_slopes(self) -> bool:
        return any(self.axes[axis].is_periodic for _, index in self.rows for axis in index)

    def _matrices(self, is_forward: bool) -> list[tuple[int, Tensor]]:
        def matrix(basis: Basis | None, count: int, order: int) -> Array:
            assert basis
            if not is_forward:
                return basis.table(count, order)
            test = basis.table(count).T * basis.weighted(count)[1]
            if not order:
                return np.asarray(test)
            series = _table(basis.axis, count, count, 0).T * nodes(basis.axis, count)[1]
            return np.asarray(test @ _table(basis.axis, count, count, order) @ series)

        return [
            (n + 1, self.like.new_tensor(np.array([matrix(own[n], count, index.count(n)) for own, index in self.rows])))
            for n, (axis, count) in enumerate(zip(self.axes, self.counts))
            if not axis.is_periodic
        ]

    @cached_property
    def _synthesis(self) -> list[tuple[int, Tensor]]:
        return self._matrices(False)

    @cached_property
    def _analysis(self) -> list[tuple[int, Tensor]]:
        return self._matrices(True)

    def to_grid(self, series: Tensor) -> Sequence[Tensor]:
        """On a large grid the rows go one by one, which keeps each in the cache."""
        series = series * self.symbols if self.has_slopes else series
        if not self._synthesis and math.prod(self.counts) > CACHE:
            return [self._values(row[None])[0] for row in series]
        values = self._values(series) if self.periodic else series
        for dim, matrices in self._synthesis:
            values = along(matrices, values, dim)
        return values.unbind()

    def _values(self, series: Tensor) -> Tensor:
        padded, counts = resized(series, self.axes, self.padded), [self.counts[dim - 1] for dim in self.periodic]
        values: Tensor = torch.fft.irfftn(padded, counts, self.periodic, "forward")
        return values

    def fourier(self, values: Tensor) -> Tensor:
        series, half = torch.fft.rfftn(values, None, self.periodic, "forward"), self.periodic[-1]
        return resized(series.narrow(half, 0, self.lengths[half - 1]), self.axes, self.lengths)

    def from_grid(self, values: Tensor) -> Tensor:
        for dim, matrices in self._analysis:
            values = along(matrices, values, dim)
        return self.fourier(values) * self.symbols if self.periodic else values
