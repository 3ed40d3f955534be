"""Radau IIA steps for an implicit system F(t, u, u', ...) = 0, stiff or with constraints.

A step is a polynomial that meets the equations at Radau's points. Its last coefficients bound the error of the dense
output, which is larger than that at the step's end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np
import torch
from numpy.polynomial import chebyshev, legendre
from torch import Tensor

from pdesym.arrays import Array
from pdesym.training.newton import Solve
from pdesym.training.stepping import DITHER, Step, inside

ITERATIONS = 10
NEWTON = 0.02
"""Of the accuracy: what Newton's method may leave."""
SLOW = 0.2
"""The contraction at which the matrix is made anew."""


class ImplicitSystem(Protocol):
    """`jets` hold the states at the stages and then their time derivatives, each as [stage, unknown]."""

    is_linear: bool
    """With coefficients that do not change in time, so that one iteration is exact."""
    is_cheap: bool
    """Whether a new matrix costs about as much as a residual."""

    def residual(self, times: Array, jets: list[Tensor]) -> Tensor: ...

    def linearised(self, times: Array, jets: list[Tensor], derivative: Array) -> Solve:
        """For changes in the states, which change each jet by `derivative` times the change in the one before."""

    def relative(self, states: Tensor) -> Callable[[Tensor], float]:
        """A norm for changes [..., unknown], relative to these states. It is that of the largest."""


@cache
def radau(stages: int) -> tuple[Array, Array, Array]:
    """The points in (0, 1], and what turns the changes there since 0 into derivatives and into Chebyshev's series."""
    x = np.sort(legendre.legroots([0] * (stages - 1) + [-1, 1]).real)
    x[-1] = 1
    series = np.linalg.inv(chebyshev.chebvander(np.append(-1, x), stages))[:, 1:]
    return (x + 1) / 2, chebyshev.chebvander(x, stages - 1) @ chebyshev.chebder(series, 1, 2), series


@dataclass
class Radau:
    """`state` holds u, and its time derivatives below the highest in the system."""

    system: ImplicitSystem
    state: list[Tensor]
    stages: int
    accuracy: float
    is_free: Tensor | None = None
    """The unknowns that have no initial value. After a break they start from where their first step points."""
    reluctance: float = 1.0
    dither: tuple[float, Tensor] | None = None
    """The size of relative noise after the first step, and its pattern. It fades to that of rounding."""
    _count: int = 0
    _solve: tuple[float, Solve] | None = None
    _last: Step | None = None
    _found: tuple[Step, list[Tensor]] = field(init=False)

    def __post_init__(self) -> None:
        self.order = self.stages + 1

    def _jets(self, changes: Tensor, derivative: Tensor) -> list[Tensor]:
        jets = [self.state[0] + changes, derivative @ changes]
        for before in self.state[1:]:
            jets.append(derivative @ (jets[-1] - before))
        return jets

    def _guess(self, times: Array, is_fresh: bool) -> Tensor:
        """A low degree extrapolates the step before."""
        first = self.state[0]
        if is_fresh or not self._last or self.system.is_linear or self.stages > 5:
            return first.new_zeros(self.stages, len(first))
        return self._last.at(times) - first

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        system, length, first = self.system, end - start, self.state[0]
        shares, unit, transform = radau(self.stages)
        times, derivative = inside(start + length * shares, start, end), first.new_tensor(unit / length)
        changes, last, is_new = self._guess(times, is_fresh), math.inf, False
        if self._solve and (is_fresh or abs(self._solve[0] / length - 1) > (1e-7 if system.is_linear else 0.1)):
            self._solve = None
        for _ in range(ITERATIONS):
            residual = system.residual(times, jets := self._jets(changes, derivative))
            if not self._solve or (system.is_cheap and not (system.is_linear or (is_new and last < 1e-3))):
                self._solve, is_new = (length, system.linearised(times, jets, unit / length)), True
            changes = changes - (step := self._solve[1](residual))
            size = (relative := system.relative(first + changes))(step)
            rate = size / last if last < math.inf else 1 / 2
            if system.is_linear or size * min(rate, 1 / 2) * 2 <= max(NEWTON * self.accuracy, 2e-15):
                break
            if not (rate < 1 or (system.is_cheap and size < 3)):
                self._solve = None
                return math.inf
            if last < math.inf and rate > SLOW and not is_new:
                self._solve, size = None, math.inf
            last = size
        else:
            self._solve = None
            return math.inf
        series = first.new_tensor(transform) @ changes
        series[0] += first
        if is_fresh and self.is_free is not None:
            lower = first.new_tensor(np.linalg.inv(chebyshev.chebvander(2 * shares - 1, self.stages - 1)))
            series = torch.where(self.is_free, torch.cat([lower @ (first + changes), 0 * first[None]]), series)
        top, below = relative(series[-1]), relative(series[-2])
        # The next coefficient, by the decay of the last ones. Either may vanish by symmetry.
        decay = min(1.0, (max(top, 1e-300) / max(relative(series[-3]), 1e-300)) ** 0.5)
        error = max(top * decay, below * min(1.0, below / max(relative(series[-4]), 1e-300))) / self.accuracy

        def at(times: Array) -> Tensor:
            return series.new_tensor(chebyshev.chebvander(2 * (times - start) / length - 1, self.stages)) @ series

        state = [jet[-1] for jet in self._jets(changes, derivative)[:-1]]
        self._found = Step(start, end, at, self.stages, error, relative, is_fresh), state
        return error

    def accept(self) -> Step:
        (self._last, self.state), self._count = self._found, self._count + 1
        if self.dither:
            self.state[0] = self.state[0] * (1 + max(self.dither[0] / self._count, DITHER) * self.dither[1])
        return self._last
