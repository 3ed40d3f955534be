"""The stiff linear part of a group of components, diagonalised: M U' + K U + R = 0 as y' = rates * y + F R.

Each periodic axis has its wavenumbers, and each bounded one the eigenfunctions of the second derivative. One bounded
axis may be left `dense`, for anything else. That leaves a small matrix for each mode of the others.
"""

import math
from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from pdesym.methods.spectral.bases import Basis
from pdesym.models.series import Axis
from pdesym.problem.lifting import decline
from pdesym.problem.semilinear import Index, Linear, Semilinear

CONDITION = 1e9
"""Of the eigenvectors. It magnifies rounding."""


class Group:
    """`y` is flat. A series is [component of the group, mode along each axis]."""

    rates: Tensor

    def __init__(
        self,
        form: Semilinear,
        components: Sequence[int],
        terms: Sequence[Linear],
        axes: Sequence[Axis],
        bases: Sequence[Sequence[Basis | None]],
        shape: Sequence[int],
        like: Tensor,
    ) -> None:
        self.form, self.components, self.terms, self.axes, self.bases = form, [*components], terms, axes, bases
        self.shape, self.like = tuple(shape), like
        self.dtype = torch.complex128 if any(axis.is_periodic for axis in axes) else torch.float64
        self.dense = next((n for n, basis in enumerate(bases[components[0]]) if basis and not basis.is_diagonal), None)
        self.evolving = [c for c in components if c not in form.algebraic | form.multipliers]
        self.diagonalise()

    def symbol(self, component: int, index: Index) -> Tensor:
        """Of a derivative, along the axes that are not dense."""
        factors = [
            np.ones(1)
            if number == self.dense
            else basis.second_derivatives ** (index.count(number) // 2)
            if basis
            else (1j * axis.wavenumbers(length)) ** index.count(number)
            for number, (axis, basis, length) in enumerate(zip(self.axes, self.bases[component], self.shape))
        ]
        return torch.as_tensor(reduce(np.multiply.outer, factors), device=self.like.device)

    def diagonalise(self) -> None:
        raise NotImplementedError

    def modal(self, series: Tensor) -> Tensor:
        """The projection on what meets the constraints."""
        raise NotImplementedError

    def forcing(self, rest: Tensor) -> Tensor:
        """It may overwrite the rest."""
        raise NotImplementedError

    def series(self, y: Tensor, rest: Tensor | None = None) -> Tensor:
        """Without the rest, that leaves out its share in the components that do not evolve."""
        raise NotImplementedError


def _real_if_close(values: Tensor) -> Tensor:
    return values.real if values.is_complex() and not bool(values.imag.any()) else values


class Scalars(Group):
    """Components that are not coupled, or only by a constraint that acts alike on all, as Leray's projection does."""

    def _summed(self, row: int, column: int, is_mass: bool = False) -> Tensor:
        own = [e for e in self.terms if (e.row, e.column, e.is_mass) == (row, column, is_mass)]
        return sum((float(e.factor) * self.symbol(column, e.axes) for e in own), 0 * self.symbol(column, ()))

    def diagonalise(self) -> None:
        mass, stiffness = (torch.stack([self._summed(c, c, kind) for c in self.evolving]) for kind in (True, False))
        # Where a derivative is all the mass, as in lap(psi)_t, the mean keeps its value.
        self.gain, self.constraint = torch.where(mass != 0, -1 / mass, 0).to(self.dtype), None
        self.rates = _real_if_close(stiffness * self.gain).flatten()
        if bool((self.gain == (first := self.gain.flatten()[0])).all()):
            self.gain = first
        self.rows = [self.components.index(c) for c in self.evolving]
        for p in self.form.multipliers & {*self.components}:
            self.constraint = torch.stack([self._summed(p, c) for c in self.evolving])
            self.gradient = torch.stack([self._summed(c, p) for c in self.evolving]) * self.gain
            laplacian = (self.constraint * self.gradient).sum(0)
            self.pressure, self.place = (
                torch.where(laplacian != 0, -self.constraint / laplacian, 0),
                self.components.index(p),
            )

    def _projected(self, values: Tensor) -> Tensor:
        if self.constraint is not None:
            values = torch.addcmul(values, self.gradient, (self.pressure * values).sum(0))
        return values.reshape(-1)

    def _own(self, series: Tensor) -> Tensor:
        return series if self.constraint is None else series[:-1] if self.place == len(self.rows) else series[self.rows]

    def modal(self, series: Tensor) -> Tensor:
        return self._projected(self._own(series))

    def forcing(self, rest: Tensor) -> Tensor:
        return self._projected(self._own(rest).mul_(self.gain))

    def series(self, y: Tensor, rest: Tensor | None = None) -> Tensor:
        y = y.view(-1, *self.shape)
        if self.constraint is None:
            return y
        pressure = 0 * y[:1] if rest is None else (self.pressure * self._own(rest) * self.gain).sum(0, True)
        return torch.cat([y[: self.place], pressure, y[self.place :]])


class Coupled(Group):
    """By Galerkin's method in the null space of the constraints, after the algebraic components are eliminated."""

    def _matrix(self, is_mass: bool) -> Tensor:
        """[mode, row, column]"""
        n, count = 1 if self.dense is None else self.shape[self.dense], len(self.components)
        matrix = self.like.new_zeros(math.prod(self.shape) // n, count, n, count, n, dtype=self.dtype)
        for e in (e for e in self.terms if e.is_mass == is_mass):
            test, trial = (None if self.dense is None else self.bases[c][self.dense] for c in (e.row, e.column))
            block = (
                test.galerkin(trial, e.axes.count(self.dense or 0), e.factor) if test and trial else [[float(e.factor)]]
            )
            place = matrix[:, self.components.index(e.row), :, self.components.index(e.column)]
            place += self.symbol(e.column, e.axes).view(-1, 1, 1) * self.like.new_tensor(block)
        return matrix.view(len(matrix), count * n, count * n)

    def _selection(self, chosen: Collection[int]) -> list[int]:
        """The rows of the functions of these components."""
        n = 1 if self.dense is None else self.shape[self.dense]
        own = [None if self.dense is None else self.bases[c][self.dense] for c in self.components]
        counts = [(c in chosen) * (basis.count if basis else 1) for c, basis in zip(self.components, own)]
        return [n * k + j for k, count in enumerate(counts) for j in range(count)]

    def diagonalise(self) -> None:
        form, mass, stiffness = self.form, self._matrix(True), self._matrix(False)
        e, a, p = map(self._selection, (self.evolving, form.algebraic, form.multipliers))
        rows, self.unmet, self.is_real = stiffness[:, e], None, not mass.is_complex()
        inertia, reduced, null = mass[:, e][:, :, e], rows[:, :, e], torch.eye(len(e)).to(mass)
        if a:
            solved = -torch.linalg.pinv(block := stiffness[:, a][:, :, a], rtol=1e-13)
            self.unmet = (
                (stiffness[:, a], a) if (torch.eye(len(a)).to(block) + block @ solved).abs().max() > 1e-3 else None
            )
            reduced = reduced + rows[:, :, a] @ (response := solved @ stiffness[:, a][:, :, e])
        if p:
            null, balance = self._null_space(stiffness[:, p][:, :, e], rows[:, :, p])
        weight = null.mH @ inertia @ null
        test = torch.linalg.solve(weight + torch.diag_embed((weight == 0).all(2).to(weight)), null.mH)
        rates, vectors, inverse = self._eigen(-test @ reduced @ null)

        def times(*factors: Tensor) -> Tensor:
            return reduce(torch.matmul, (factor.to(vectors.dtype) for factor in factors))

        # Each matrix takes, or gives, every row of a series. `through` gives those that do not evolve.
        self.rates, count = rates.flatten(), mass.shape[1]
        self.inward, self.force = vectors.new_zeros(2, len(mass), len(vectors[0]), count)
        self.outward = vectors.new_zeros(len(mass), count, len(vectors[0]))
        self.still, self.through = [*a, *p], vectors.new_zeros(len(mass), len(a) + len(p), count)
        self.inward[:, :, e], self.force[:, :, e] = times(inverse, null.mH), -times(inverse, test)
        self.outward[:, e] = modes = times(null, vectors)
        if a:
            self.force[:, :, a] = times(self.force[:, :, e], rows[:, :, a], solved)
            self.outward[:, a], self.through[:, : len(a), a] = times(response, modes), times(solved)
        if p:
            pushed = times(balance, inertia, modes)
            self.outward[:, p] = pushed * rates[:, None] + times(balance, reduced, modes)
            self.through[:, len(a) :] = pushed @ self.force
            self.through[:, len(a) :, e] += balance
            if a:
                self.through[:, len(a) :, a] += times(balance, rows[:, :, a], solved)

    def _null_space(self, constraint: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Padded with zeros where it is smaller; and what gives the multipliers that balance a force."""
        left, sizes, right = torch.linalg.svd(gradient)
        is_range = sizes > 1e-11 * sizes[:, :1]
        is_null = torch.arange(left.shape[1], device=left.device) >= is_range.sum(1, True)
        null, rank = (left * is_null[:, None])[:, :, is_null.any(0)], sizes.shape[1]
        if (constraint @ null).abs().max() > 1e-8 * constraint.abs().max():
            decline(self.form.problem.equations[0].position, "a constraint whose flux through the walls is not given")
        return null, -(right[:, :rank].mH * torch.where(is_range, 1 / sizes, 0)[:, None]) @ left[:, :, :rank].mH

    def _eigen(self, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        size = matrix.abs().amax((1, 2), True)
        for turn in (1, 1j):
            if bool((((turned := turn * matrix) - turned.mH).abs() <= 1e-11 * size).all()):
                values, vectors = torch.linalg.eigh(turned)
                return values / turn, vectors, vectors.mH
        values, vectors = torch.linalg.eig(matrix)
        inverse = torch.linalg.inv_ex(vectors)[0]
        if not (vectors.abs() @ inverse.abs()).diagonal(0, 1, 2).max() < CONDITION:
            decline(self.form.problem.equations[0].position, "a linear part whose modes are nearly parallel")
        return values, vectors, inverse

    def _rows(self, series: Tensor) -> Tensor:
        """[mode, 1, row]: a batch of products is twice as quick with rows as with columns."""
        series = series if self.dense is None else series.movedim(self.dense + 1, 1)
        return series.reshape(self.force.shape[2], -1).T[:, None].contiguous()

    def _applied(self, matrix: Tensor, series: Tensor) -> Tensor:
        return self._rows(series).to(matrix.dtype) @ matrix.mT

    def is_solvable(self, series: Tensor, rest: Tensor) -> bool:
        """Whether the algebraic rows hold, if their operator is singular."""
        if self.unmet is None:
            return True
        (rows, which), values = self.unmet, self._rows(series)
        source = self._rows(rest)[:, :, which]
        return bool(
            (values @ rows.mT + source).norm() <= 1e-9 * ((values.abs() @ rows.abs().mT).norm() + source.norm())
        )

    def modal(self, series: Tensor) -> Tensor:
        return self._applied(self.inward, series).view(-1)

    def forcing(self, rest: Tensor) -> Tensor:
        return self._applied(self.force, rest).view(-1)

    def series(self, y: Tensor, rest: Tensor | None = None) -> Tensor:
        y = y.real if y.is_complex() and not self.outward.is_complex() else y
        values = y.view(len(self.outward), 1, -1) @ self.outward.mT
        if rest is not None and self.still:
            values[:, :, self.still] += self._applied(self.through, rest)
        values = (values.real if self.is_real else values)[:, 0].T
        if self.dense is None:
            return values.reshape(-1, *self.shape)
        others = [length for number, length in enumerate(self.shape) if number != self.dense]
        return values.reshape(-1, self.shape[self.dense], *others).movedim(1, self.dense + 1)
