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

from pdesym.compiler.forms import Form, Index, Tap
from pdesym.compiler.quadrature import Quadrature
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.problem.shapes import Array
from pdesym.solver.ruler import Ruler
from pdesym.stages.corrector import Evolution, evolutions
from pdesym.training.model import Model, State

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
    def _system(self) -> tuple[float, dict[int, Evolution]]:
        return evolutions(self.problem)

    @property
    def _axis(self) -> int:
        return len(self.problem.space)

    def derivatives(self, taps: Sequence[Tap], x: Tensor) -> Tensor:
        result, points = self.predictor.derivatives(taps, x), x.detach().cpu().numpy()
        for row, tap in enumerate(taps):
            if tap.field in self._system[1]:
                result[row] = result.new_tensor(
                    sum(c * self._derivative(tap.field, index, points) for index, c in tap.parts)
                )
        return result

    def _derivative(self, field: int, index: Index, x: Array) -> Array:
        (start, system), symbols = self._system, self.problem.symbols
        across, in_time = [symbols[axis] for axis in index if axis != self._axis], index.count(self._axis)
        rate, *initial = (e.diff(*across) if across else e for e in (system[field].rate, *system[field].initial))
        if in_time >= len(initial):
            return np.asarray(self._read([rate.diff(symbols[self._axis], in_time - len(initial))], x)[0])
        elapsed, first = x[:, self._axis] - start, self._read(initial[in_time:], x)
        form, sums = Form(self.problem, [rate]), np.zeros((2, len(x)))
        for sign in (1, -1):
            mine = sign * elapsed > 0
            if mine.any():
                sums[:, mine] = self._integrals(form, x[mine], sign * self.dt)
        return np.asarray(
            first[0] + sums[0] if len(first) == 1 else first[0] + elapsed * (first[1] + sums[0]) - sums[1]
        )

    def _read(self, expressions: Sequence[sp.Expr] | Form, x: Array) -> Array:
        return self.predictor.evaluate(self.problem, expressions, x).cpu().numpy()

    def _integrals(self, form: Form, x: Array, dt: float) -> Array:
        """The right side G's integral from the start to each point, and that of (s - start) G."""
        start, axis, rule = self._system[0], self._axis, RULES[self.method]
        elapsed = x[:, axis] - start
        steps = np.floor(elapsed / dt * (1 + 1e-12)).astype(int)

        def over(sites: Array, begins: Array, lengths: Array, values: Sequence[Array] = ()) -> Array:
            values = values or [at(sites, begins + node * lengths) for node, _, _ in rule]
            terms = [(w * lengths * g, begins + lag * lengths) for (_, w, lag), g in zip(rule, values)]
            return np.array([sum(part for part, _ in terms), sum(part * when for part, when in terms)])

        def at(sites: Array, times: Array) -> Array:
            points = sites.copy()
            points[:, axis] = start + times
            return np.asarray(self._read(form, points)[0])

        sums = over(x, steps * dt, elapsed - steps * dt)
        _, first, owner = np.unique(x * (np.arange(x.shape[1]) != axis), axis=0, return_index=True, return_inverse=True)
        owner, longest = owner.ravel(), np.zeros(len(first), int)
        np.maximum.at(longest, owner, steps)
        for lines in np.array_split(np.arange(len(first)), min(len(first), 1 + int(longest.sum()) // NODES)):
            counts = longest[lines] + 1
            offsets = counts.cumsum() - counts
            sites, number = x[first[lines]].repeat(counts, 0), np.arange(counts.sum()) - offsets.repeat(counts)
            inner = number < (counts - 1).repeat(counts)
            ends = at(sites, number * dt)
            shared = {0.0: ends, 1.0: np.roll(ends, -1)}
            values = [
                shared[node] if node in shared else at(sites, (number + node * inner) * dt) for node, _, _ in rule
            ]
            parts = over(sites, number * dt, inner * dt, values)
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

    def state(self) -> State:
        return {"kind": self.kind, "predictor": self.predictor.state(), "dt": self.dt, "method": self.method}

    @classmethod
    def from_state(cls, state: State, problem: Problem) -> Self:
        return cls(problem, Model.restore(state["predictor"], problem), state["dt"], state["method"])


def ruler_along_time(problem: Problem, rng: np.random.Generator) -> Ruler:
    """Many times at each of few places, which is what a corrected solution is quick to give."""
    axis, times = len(problem.space), 40
    x = places.sample(problem, Place(), 1 if len(problem.symbols) == 1 else 128, rng).x.repeat(times, 0)
    x[:, axis] = np.interp((np.arange(len(x)) % times + rng.random(len(x))) / times, [0, 1], problem.bounds[:, axis])
    return Ruler.at(problem, x, np.ones(len(x)))
