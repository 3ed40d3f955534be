"""A solution integrated in time from its initial data, with a trained predictor frozen in the right side.

The right side does not depend on the new solution, so RK4 is Simpson's rule and all times share one running sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative, Index, Kernel
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import Model, StateDict
from pdesym.problem.evolution import Evolution, evolution
from pdesym.problem.record import Problem

RULES = {"rk4": ((0, 1 / 6, 0), (0.5, 2 / 3, 0.5), (1, 1 / 6, 1)), "euler": ((0, 1, 1),)}
"""Within a step: where the right side is read, its weight, and from when it moves a second-order field."""
NODES = 500_000
"""Values of the right side held at once."""


@dataclass(frozen=True, eq=False)
class Corrected(Model):
    kind = "corrected"
    problem: Problem
    predictor: Model
    dt: float
    method: str

    @cached_property
    def _system(self) -> Evolution:
        return evolution(self.problem)

    @property
    def _axis(self) -> int:
        return len(self.problem.space)

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        result, points = self.predictor.differentiate(derivatives, x), x.detach().cpu().numpy()
        for row, derivative in enumerate(derivatives):
            if derivative.field in self._system.rates:
                parts = (c * self._derivative(derivative.field, index, points) for index, c in derivative.parts)
                result[row] = result.new_tensor(sum(parts))
        return result

    def _derivative(self, field: int, index: Index, x: Array) -> Array:
        system, start, symbols = self._system, self._system.start, self.problem.symbols
        across, in_time = [symbols[axis] for axis in index if axis != self._axis], index.count(self._axis)
        rate, *initial = (e.diff(*across) if across else e for e in (system.rates[field], *system.initial[field]))
        if in_time >= len(initial):
            return np.asarray(self._read([rate.diff(symbols[self._axis], in_time - len(initial))], x)[0])
        elapsed, first = x[:, self._axis] - start, self._read(initial[in_time:], x)
        kernel, sums = Kernel(self.problem, [rate]), np.zeros((2, len(x)))
        for sign in (1, -1):
            mine = sign * elapsed > 0
            if mine.any():
                sums[:, mine] = self._integrals(kernel, x[mine], sign * self.dt)
        return np.asarray(first[0] + (sums[0] if len(first) == 1 else elapsed * (first[1] + sums[0]) - sums[1]))

    def _read(self, expressions: Sequence[sp.Expr] | Kernel, x: Array) -> Array:
        return self.predictor.evaluate(self.problem, expressions, x).cpu().numpy()

    def _integrals(self, kernel: Kernel, x: Array, dt: float) -> Array:
        """The right side G's integral from the start to each point, and that of (s - start) G."""
        start, axis, rule = self._system.start, self._axis, RULES[self.method]
        elapsed = x[:, axis] - start
        steps = np.floor(elapsed / dt * (1 + 1e-12)).astype(int)

        def over(origins: Array, begins: Array, lengths: Array, values: Sequence[Array] = ()) -> Array:
            values = values or [at(origins, begins + node * lengths) for node, _, _ in rule]
            terms = [(w * lengths * g, begins + lag * lengths) for (_, w, lag), g in zip(rule, values)]
            return np.array([sum(part for part, _ in terms), sum(part * when for part, when in terms)])

        def at(origins: Array, times: Array) -> Array:
            points = origins.copy()
            points[:, axis] = start + times
            return np.asarray(self._read(kernel, points)[0])

        sums = over(x, steps * dt, elapsed - steps * dt)
        _, first, owner = np.unique(x * (np.arange(x.shape[1]) != axis), axis=0, return_index=True, return_inverse=True)
        owner, longest = owner.ravel(), np.zeros(len(first), int)
        np.maximum.at(longest, owner, steps)
        for lines in np.array_split(np.arange(len(first)), min(len(first), 1 + int(longest.sum()) // NODES)):
            counts = longest[lines] + 1
            offsets = counts.cumsum() - counts
            origins, number = x[first[lines]].repeat(counts, 0), np.arange(counts.sum()) - offsets.repeat(counts)
            inner = number < (counts - 1).repeat(counts)
            ends = at(origins, number * dt)
            shared = {0.0: ends, 1.0: np.roll(ends, -1)}
            values = [shared[c] if c in shared else at(origins, (number + c * inner) * dt) for c, _, _ in rule]
            parts = over(origins, number * dt, inner * dt, values)
            running = np.hstack([part.cumsum(1) - part for part in np.split(parts, offsets[1:], 1)])
            mine = np.flatnonzero((owner >= lines[0]) & (owner <= lines[-1]))
            sums[:, mine] += running[:, offsets[owner[mine] - lines[0]] + steps[mine]]
        return sums

    @property
    def constants(self) -> Tensor:
        return self.predictor.constants

    @property
    def quadrature(self) -> Quadrature:
        return self.predictor.quadrature

    def describe(self) -> str:
        return f"{self.predictor.describe()}, corrected by {self.method} with dt = {self.dt:g}"

    def state(self) -> StateDict:
        return {"kind": self.kind, "predictor": self.predictor.state(), "dt": self.dt, "method": self.method}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        return cls(problem, Model.restore(state["predictor"], problem), state["dt"], state["method"])
