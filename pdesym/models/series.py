"""States that are Fourier series along the periodic axes of a box, and Legendre series along the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

from pdesym.arrays import Array, Complexes, Ints
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.geometry.rules import grid
from pdesym.models.base import StateDict
from pdesym.models.basis import Basis
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.ranges import TimeSlabs
from pdesym.models.trajectory import LinearTrajectory
from pdesym.problem.record import Problem

ENTRIES = 1_000_000
"""That an evaluation holds at once."""
ORDER, MODES_PER_CELL = 20, 10
"""Of the quadrature, which is then exact to rounding for a product of two fields."""


@dataclass(frozen=True)
class Axis:
    """Its functions have a mean square of one. The last periodic axis `is_half`: it has no negative wavenumbers."""

    low: float
    high: float
    is_periodic: bool
    is_half: bool

    def length(self, size: int) -> int:
        return size // 2 + 1 if self.is_half else size

    def size(self, length: int) -> int:
        return 2 * length - 2 if self.is_half else length

    def modes(self, length: int) -> Array:
        """Signed, in the order of the discrete Fourier transform."""
        is_signed = self.is_periodic and not self.is_half
        return np.asarray(np.fft.fftfreq(length, 1 / length).round() if is_signed else np.arange(length), float)

    def wavenumbers(self, length: int) -> Array:
        return 2 * np.pi / (self.high - self.low) * self.modes(length)

    def copies(self, length: int) -> Array:
        return np.asarray(1 + self.is_half * self.modes(length).clip(0, 1))

    def table(self, length: int, x: Array, order: int = 0) -> Array | Complexes:
        """[point, mode]"""
        if self.is_periodic:
            k = 1j * self.wavenumbers(length)
            return np.asarray(np.exp(np.outer(x - self.low, k)) * k**order * self.copies(length))
        scale = 2 / (self.high - self.low)
        values = legendre.legvander((x - self.low) * scale - 1, length - 1)
        return np.asarray(values @ _derivative(length, order) * scale**order)


@cache
def _derivative(length: int, order: int) -> Array:
    """Of the normalised Legendre polynomials, in the plain ones."""
    k = np.arange(length)
    once = (2 * k[:, None] + 1.0) * ((k > k[:, None]) & ((k - k[:, None]) % 2 == 1))
    return np.asarray(np.linalg.matrix_power(once, order) * np.sqrt(2 * k + 1))


def axes_of(problem: Problem) -> tuple[Axis, ...]:
    periodic = [c for c in problem.space if c.symbol in problem.fields[0].periodic]
    return tuple(Axis(float(c.low), float(c.high), c in periodic, [c] == periodic[-1:]) for c in problem.space)


@cache
def _shared(axes: tuple[Axis, ...], old: tuple[int, ...], new: tuple[int, ...]) -> list[tuple[Any, ...]]:
    """The blocks of modes that two sizes have in common. That at Nyquist's wavenumber is left out."""

    def blocks(axis: Axis, before: int, after: int) -> list[slice]:
        least = min(before, after)
        if before == after or not axis.is_periodic or axis.is_half:
            return [slice(least - (axis.is_half and before != after))]
        return [slice(least // 2), slice(1 - least // 2, None)]

    return [(..., *block) for block in product(*map(blocks, axes, old, new))]


def resized(series: Tensor, axes: Sequence[Axis], lengths: Sequence[int]) -> Tensor:
    """Cut, or padded with zeros. Its last dimensions are the axes."""
    if (old := tuple(series.shape[series.ndim - len(axes) :])) == (new := tuple(lengths)):
        return series
    result = series.new_zeros(*series.shape[: -len(axes)], *new)
    for block in _shared(tuple(axes), old, new):
        result[block] = series[block]
    return result


def unreal_part(series: Tensor, axes: Sequence[Axis]) -> Tensor:
    """What no real function has: the grid does not see it, so an unstable linear part could let it grow unchecked."""
    part, dims = torch.zeros_like(series), [dim for dim, axis in enumerate(axes, 1) if axis.is_periodic]
    if dims:
        plane, others = series.narrow(dims[-1], 0, 1), dims[:-1]
        mirrored = plane.flip(others).roll([1] * len(others), others) if others else plane
        part.narrow(dims[-1], 0, 1).copy_((plane - mirrored.conj()) / 2)
    return part


def _chunks(rows: Ints, entries: int) -> list[Ints]:
    return np.array_split(rows, min(len(rows), 1 + len(rows) * entries // ENTRIES))


def _with_tensors(state: StateDict, change: Callable[[Tensor], Tensor]) -> StateDict:
    return state | {"slabs": [own | {key: change(own[key]) for key in ("mean", "changes")} for own in state["slabs"]]}


@dataclass(frozen=True, eq=False)
class Series(LinearTrajectory):
    """A state is [field, mode along each axis]. The solution of an ODE has no axis."""

    kind = "series"
    axes: tuple[Axis, ...]

    def read(self, derivatives: Sequence[Derivative], x: Array, states: Tensor, weights: Tensor, which: Ints) -> Tensor:
        """Points that lie on a grid are summed axis by axis."""
        weights, lengths = weights.to(states.dtype), states.shape[2:]
        lines = [np.unique(column, return_inverse=True) for column in x.T]
        is_grid = len(weights) * math.prod(len(line) for line, _ in lines) <= 4 * len(x)
        if is_grid or len(weights) == 1:
            states, weights = torch.tensordot(weights, states, 1), weights.new_ones(1, 1)

        def part(field: int, index: tuple[int, ...]) -> Tensor:
            tables = [
                states.new_tensor(axis.table(length, line, index.count(number)))
                for number, (axis, length, (line, _)) in enumerate(zip(self.axes, lengths, lines))
            ]
            if is_grid:
                whole = reduce(
                    lambda values, table: torch.tensordot(values, table, ([1], [1])), tables, states[:, field]
                )
                return whole[(which, *(places for _, places in lines))].real
            own, found = states[:, field].movedim(0, -1).flatten(1) if tables else states[None, :, field], []
            for rows in _chunks(np.arange(len(x)), own.shape[1]):
                first, *others = (table[places[rows]] for table, (_, places) in zip(tables, lines))
                values = first @ own
                for table in (*others, weights[which[rows]]):
                    values = (table[:, None] @ values.view(len(rows), table.shape[1], -1))[:, 0]
                found.append(values[:, 0].real)
            return torch.cat(found)

        return torch.stack(
            [torch.stack([c * part(d.field, index) for index, c in d.parts]).sum(0) for d in derivatives]
        )

    def norms(self, other: Self, times: Array) -> tuple[Array, Array]:
        """By Parseval's identity."""
        found = np.zeros((2, len(times), len(self.slabs[0].mean)))
        for slab, own in self.by_slab(times):
            pairs = [
                (theirs, rows)
                for theirs, all_ in other.by_slab(times[own])
                for rows in _chunks(all_, slab.mean.numel())
            ]
            for theirs, shared in pairs:
                lengths = [*map(max, slab.mean.shape[1:], theirs.mean.shape[1:])]
                mine, rough = (resized(s.at(times[own[shared]]), self.axes, lengths) for s in (slab, theirs))
                copies = reduce(np.multiply.outer, map(Axis.copies, self.axes, lengths), np.ones(1)).ravel()
                both = torch.stack([mine - rough, mine]).reshape(2, len(shared), -1, len(copies))
                both = (both * both.conj()).real
                found[:, own[shared]] = (both @ both.new_tensor(copies)).sqrt().cpu().numpy()
        return found[0], found[1]

    @property
    def sizes(self) -> list[int]:
        """The most along each axis."""
        return [axis.size(max(s.mean.shape[dim] for s in self.slabs)) for dim, axis in enumerate(self.axes, 1)]

    @property
    def quadrature(self) -> Quadrature:
        bounds = np.array([[axis.low for axis in self.axes], [axis.high for axis in self.axes]])
        counts = [
            math.ceil(size / MODES_PER_CELL / 2 ** (not axis.is_periodic)) for axis, size in zip(self.axes, self.sizes)
        ]
        cuts = {n: np.linspace(bounds[0, n], bounds[1, n], count + 1)[1:-1].tolist() for n, count in enumerate(counts)}
        return Quadrature(self.boxes(BoxMesh.grid(bounds, cuts).boxes if cuts else bounds[None]), ORDER)

    def as_chebyshev(self) -> TimeSlabs:
        """The same function, as a polynomial in each cell of the quadrature."""
        count, parts = len(self.slabs[0].mean), []
        scales = Scales(np.zeros(count), np.ones(count), np.zeros(0))
        for slab in self.slabs:
            alone = replace(self, slabs=(slab,))
            mesh, degrees = BoxMesh.of(alone.quadrature.boxes), (*[ORDER + 4] * len(self.axes), len(slab.changes))
            flat = Chebyshev.flat(mesh, scales, Basis(grid([n + 1 for n in degrees])), self.constants)
            parts.append(flat.interpolating(lambda x, own=alone: own.values(count, x.reshape(-1, x.shape[2])), mesh))  # type: ignore[misc]
        return TimeSlabs(len(self.axes), tuple(parts))

    def describe(self) -> str:
        count = f"{len(self.slabs):,} time slab{'s' * (len(self.slabs) > 1)}"
        if not self.axes:
            return f"{count} of degree {len(self.slabs[0].changes)}"
        kinds = dict.fromkeys("Fourier" if axis.is_periodic else "Legendre" for axis in self.axes)
        return f"{count} of up to {' x '.join(map(str, self.sizes))} {'-'.join(kinds)} modes"

    def state(self) -> StateDict:
        """A file of tensors holds real numbers."""
        return _with_tensors(
            super().state(), lambda values: torch.view_as_real(values) if values.is_complex() else values
        )

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        is_complex = any(axis.is_periodic for axis in axes_of(problem))
        return super().from_state(_with_tensors(state, torch.view_as_complex) if is_complex else state, problem)

    @classmethod
    def _restored(cls, state: StateDict, problem: Problem) -> StateDict:
        return {"axes": axes_of(problem)}
