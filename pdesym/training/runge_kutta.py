"""The classical Runge-Kutta method of fourth order. The next step's first stage gives a third-order estimate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pdesym.arrays import Array
from pdesym.training.stepping import Step, inside


@dataclass
class RungeKutta:
    """For y' = rate(t, y). `relative(y, change)` is the size of a change of state. Dense output is Hermite's."""

    rate: Callable[[float, Tensor], Tensor]
    state: Tensor
    relative: Callable[[Tensor, Tensor], float]
    accuracy: float
    order: int = field(default=4, init=False)
    reluctance: float = field(default=1.0, init=False)
    _slope: Tensor = field(init=False)

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        first, middle, last = inside(np.linspace(start, end, 3), start, end).tolist()
        y, h = self.state, end - start
        k1 = self._slope = self.rate(first, y) if is_fresh else self._slope
        k2 = self.rate(middle, y + h / 2 * k1)
        k3 = self.rate(middle, y + h / 2 * k2)
        k4 = self.rate(last, y + h * k3)
        after = y + h / 6 * (k1 + 2 * (k2 + k3) + k4)
        k5 = self.rate(last, after)
        error = self.relative(after, h / 6 * (k4 - k5)) / self.accuracy
        self._found = start, end, after, k5, error
        return error if math.isfinite(error) else math.inf

    def accept(self) -> Step:
        before, first, (start, end, after, last, error) = self.state, self._slope, self._found
        self.state, self._slope, h = after, last, end - start

        def at(times: Array) -> Tensor:
            s = before.new_tensor((times[:, None] - start) / h)
            bend = (1 - 2 * s) * (after - before) + (s - 1) * h * first + s * h * last
            return before.lerp(after, s) + s * (s - 1) * bend

        return Step(start, end, at, 3, error, lambda change: self.relative(after, change), nbytes=2 * after.nbytes)
