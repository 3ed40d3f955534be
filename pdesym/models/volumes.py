"""A solution as cell averages at many times. It is linear between those times, and has limited slopes in the cells."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import StateDict
from pdesym.models.trajectory import LinearTrajectory, Slab
from pdesym.problem.record import Problem
from pdesym.symbolic.numeric import evaluate


def packed(values: Tensor, is_exact: bool) -> Tensor:
    """Second differences of the bit patterns are small wherever the values are smooth, and deflate well."""
    flat = values.cpu().numpy().ravel()
    bits = (flat if is_exact or not 1e-20 < np.abs(flat).max() < 1e30 else flat.astype("<f4")).view()
    bits = bits.view(f"<i{bits.itemsize}")
    for _ in range(2):
        bits = np.concatenate([bits[:1], np.diff(bits)])
    planes = bits.view(np.uint8).reshape(len(flat), -1).T.tobytes()
    return torch.frombuffer(bytearray(zlib.compress(planes, 1)), dtype=torch.uint8)


def unpacked(data: Tensor, count: int) -> Array:
    planes = np.frombuffer(zlib.decompress(data.cpu().numpy().tobytes()), np.uint8).reshape(-1, count)
    bits = planes.T.copy().view(kind := f"<i{len(planes)}").ravel()
    return bits.cumsum(dtype=kind).cumsum(dtype=kind).view(f"<f{len(planes)}").astype(float)


def minmod(a: Tensor, b: Tensor) -> Tensor:
    return b.clamp(a.clamp(max=0), a.clamp(min=0))


class Interval(Slab):
    """Its coefficients are the states at its two ends."""

    def weights(self, times: Array, order: int = 0) -> Array:
        length = max(self.end - self.start, 1e-300)
        share = ((times - self.start) / length).clip(0, 1)
        return np.outer(0 * times + (order == 1), [-1, 1]) / length if order else np.stack([1 - share, share], 1)


@dataclass(frozen=True, eq=False)
class Volumes(LinearTrajectory):
    """A slab holds the state at its end: the fields of time alone as its `mean`, and the others packed as its
    `changes`. The first slab has no length."""

    kind, norm = "volumes", "L1"
    problem: Problem
    cells: tuple[int, ...]

    @cached_property
    def _spread(self) -> list[int]:
        return [n for n, f in enumerate(self.problem.fields) if len(f.arguments) > 1]

    @cached_property
    def _widths(self) -> Array:
        return np.asarray(np.ptp(self.problem.bounds, axis=0)[:-1] / self.cells)

    def snapshot(self, number: int) -> Tensor:
        """[field, cell along each axis]"""
        slab, shape = self.slabs[number], (len(self._spread), *self.cells)
        values = slab.mean.new_empty(len(self.problem.fields), *self.cells)
        values[self._spread] = values.new_tensor(unpacked(slab.changes, int(np.prod(shape)))).view(shape)
        values[[n for n in range(len(values)) if n not in self._spread]] = slab.mean.view(-1, *[1] * len(self.cells))
        return values

    def slab_at(self, time: float) -> Slab:
        n = min(int(np.searchsorted(self.edges[2:-1], time)) + 1, len(self.slabs) - 1)
        slab, before, after = self.slabs[n], self.snapshot(max(n - 1, 0)), self.snapshot(n)
        return Interval(slab.start, slab.end, before, after[None], slab.step, slab.error)

    def by_slab(self, times: Array) -> Iterator[tuple[Slab, Ints]]:
        return ((self.slab_at((slab.start + slab.end) / 2), rows) for slab, rows in super().by_slab(times))

    def read(self, derivatives: Sequence[Derivative], x: Array, states: Tensor, weights: Tensor, which: Ints) -> Tensor:
        indices, shares = {index for d in derivatives for index, _ in d.parts}, weights[which].T[:, None]
        found = {
            index: (self._read(states.flatten(0, 1), index, x).view(2, -1, len(x)) * shares).sum(0) for index in indices
        }
        return torch.stack(
            [torch.stack([c * found[index][d.field] for index, c in d.parts]).sum(0) for d in derivatives]
        )

    def _read(self, values: Tensor, axes: tuple[int, ...], x: Array) -> Tensor:
        """[field, point]. Minmod slopes keep each value between those of the neighbouring cells."""
        for axis in axes:
            (values,) = torch.gradient(values, spacing=float(self._widths[axis]), dim=axis + 1)
        scaled = ((x - self.problem.bounds[0, :-1]) / self._widths).T
        cell = np.floor(scaled).astype(int).clip(0, np.array(self.cells)[:, None] - 1)
        wraps = self.problem.fields[self._spread[0]].periodic
        modes = tuple("wrap" if c.symbol in wraps else "clip" for c in self.problem.space)

        def beside(step: Ints) -> Tensor:
            flat = np.ravel_multi_index(tuple(cell + step[:, None]), self.cells, modes)  # type: ignore[arg-type]
            return values.flatten(1).index_select(1, torch.as_tensor(flat, device=values.device))

        total = own = beside(np.zeros(len(cell), int))
        for step, offset in zip(np.eye(len(cell), dtype=int), scaled - cell - 0.5):
            total = total.addcmul(minmod(own - beside(-step), beside(step) - own), own.new_tensor(offset))
        return total

    def centres(self) -> Array:
        return np.asarray(
            self.problem.bounds[0, :-1] + (np.indices(self.cells).reshape(len(self.cells), -1).T + 0.5) * self._widths
        )

    def norms(self, other: Self, times: Array) -> tuple[Array, Array]:
        x = self.centres()
        weights = self.constants.new_tensor(
            np.abs(evaluate(self.problem.measure, dict(zip(self.problem.symbols, x.T))))
        )
        pairs = (
            (self.slab_at(t[0]).at(t)[0].flatten(1), other._read(other.slab_at(t[0]).at(t)[0], (), x))
            for t in times[:, None]
        )
        table = torch.stack([torch.stack([fine - coarse, fine]).abs() @ weights for fine, coarse in pairs], 1)
        gaps, sizes = (table / weights.sum()).cpu().numpy()
        return gaps, sizes

    @cached_property
    def quadrature(self) -> Quadrature:
        """Each time at which a slab ends cuts one cell, which is all that an integral over time needs."""
        x, times = self.centres(), self.edges[2:-1]
        owner = np.concatenate([np.arange(len(x)), np.arange(len(times)) % len(x)])
        starts = np.concatenate([np.full(len(x), self.edges[0]), times])
        order = np.lexsort((starts, owner))
        owner, starts = owner[order], starts[order]
        ends = np.where(np.append(np.diff(owner), 1) > 0, self.edges[-1], np.roll(starts, -1))
        low, high = (np.column_stack([x[owner] + side * self._widths / 2, t]) for side, t in ((-1, starts), (1, ends)))
        return Quadrature(np.stack([low, high], 1).clip(*self.problem.bounds), 2)

    def describe(self) -> str:
        return f"{' x '.join(map(str, self.cells))} finite volumes at {len(self.slabs)} times"

    def state(self) -> StateDict:
        return super().state() | {"cells": list(self.cells)}

    @classmethod
    def _restored(cls, state: StateDict, problem: Problem) -> StateDict:
        return {"problem": problem, "cells": tuple(state["cells"])}
