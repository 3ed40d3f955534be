"""A solution that was stepped in time: on each time slab, a Chebyshev series of states in space."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.kernels import Derivative
from pdesym.models.base import Model, StateDict
from pdesym.problem.record import Problem


def combined(weights: Array, states: Tensor) -> Tensor:
    """A sum of the states for each row of weights."""
    if states.is_complex():
        return torch.view_as_complex(combined(weights, torch.view_as_real(states)))
    return (states.new_tensor(weights) @ states.reshape(len(states), -1)).view(len(weights), *states.shape[1:])


@dataclass(frozen=True)
class Slab:
    start: float
    end: float
    mean: Tensor
    """The first coefficient."""
    changes: Tensor
    """[degree - 1, ...]: the others, in single precision if that is enough."""
    step: float
    """The length of those in it, as a mean over time."""
    error: float
    """Relative, of one step, as the stepper estimated it."""
    tail: float = 0.0
    """Relative: what the series leaves out of the steps' dense output."""

    @property
    def coefficients(self) -> Tensor:
        return torch.cat([self.mean[None], self.changes.to(self.mean)])

    def weights(self, times: Array, order: int = 0) -> Array:
        """[time, degree]: what gives this time derivative from the coefficients."""
        half, count = (self.end - self.start) / 2, len(self.changes) + 1
        series = chebyshev.chebder(np.eye(count), order, 1 / half) if order else np.eye(count)
        return np.asarray(chebyshev.chebvander((times - self.start) / half - 1, len(series) - 1) @ series)

    def at(self, times: Array, order: int = 0) -> Tensor:
        return combined(self.weights(times, order), self.coefficients)


@dataclass(frozen=True, eq=False)
class Trajectory(Model):
    """Time is the last coordinate. A subclass says what a state is."""

    norm: ClassVar[str] = "L2"
    slabs: tuple[Slab, ...]
    accuracy: float
    """That each step was held to."""
    sequel: "Trajectory | None" = field(default=None, kw_only=True)
    """A finer solution that has not got to the end, for a resumed solve to go on with."""

    @cached_property
    def edges(self) -> Array:
        return np.array([self.slabs[0].start, *(slab.end for slab in self.slabs)])

    def slab_at(self, time: float) -> Slab:
        return self.slabs[int(np.searchsorted(self.edges[1:-1], time, "right"))]

    def by_slab(self, times: Array) -> Iterator[tuple[Slab, Ints]]:
        owners = np.searchsorted(self.edges[1:-1], times, "right")
        order = np.argsort(owners, kind="stable")
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(owners[order]))) if len(times) else ():
            yield self.slabs[owners[rows[0]]], rows

    @property
    def constants(self) -> Tensor:
        return self.slabs[0].mean.real.new_zeros(0, dtype=torch.float64)

    def boxes(self, cells: Array) -> Array:
        """Each of these boxes in space, in each slab."""
        times = np.stack([self.edges[:-1], self.edges[1:]], 1).repeat(len(cells), 0)
        return np.concatenate([np.tile(cells, (len(self.slabs), 1, 1)), times[:, :, None]], 2)

    def state(self) -> StateDict:
        """A subclass adds its own entries, and restores them in `_restored`."""
        slabs, sequel = [dict(vars(slab)) for slab in self.slabs], self.sequel and self.sequel.state()
        return {"kind": self.kind, "slabs": slabs, "accuracy": self.accuracy, "sequel": sequel}

    @classmethod
    @abstractmethod
    def _restored(cls, state: StateDict, problem: Problem) -> StateDict: ...

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        slabs, sequel = tuple(Slab(**slab) for slab in state["slabs"]), state["sequel"]
        return cls(
            slabs, state["accuracy"], **cls._restored(state, problem), sequel=sequel and cls.from_state(sequel, problem)
        )


@dataclass(frozen=True, eq=False)
class LinearTrajectory(Trajectory):
    """The fields are linear in the state."""

    @abstractmethod
    def read(self, derivatives: Sequence[Derivative], x: Array, states: Tensor, weights: Tensor, which: Ints) -> Tensor:
        """[derivative, point] in space. Each point reads the sum of the `states` with row `which` of the `weights`."""

    @abstractmethod
    def norms(self, other: Self, times: Array) -> tuple[Array, Array]:
        """[time, field]: the mean size in space of the difference from a coarser solution, and that of this one."""

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        at, axis = x.detach().cpu().numpy(), x.shape[1] - 1
        result, by_order = self.constants.new_zeros(len(derivatives), len(x)), dict[int, dict[int, Derivative]]()
        for row, d in enumerate(derivatives):
            for order in {index.count(axis) for index, _ in d.parts}:
                parts = ((index[: len(index) - order], c) for index, c in d.parts if index.count(axis) == order)
                by_order.setdefault(order, {})[row] = Derivative(d.field, tuple(parts))
        for slab, points in self.by_slab(at[:, axis]):
            (times, which), states = np.unique(at[points, axis], return_inverse=True), slab.coefficients
            for order, own in by_order.items():
                weights = result.new_tensor(slab.weights(times, order))
                rows = torch.tensor([*own])[:, None]
                result[rows, torch.as_tensor(points)] += self.read(
                    [*own.values()], at[points, :axis], states, weights, which
                )
        return result
