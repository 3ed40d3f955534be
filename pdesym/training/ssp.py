"""Strong-stability-preserving Runge-Kutta steps, whose length is set by stability."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from pdesym.training.stepping import Step, inside

COURANT, MOST = 2.8, 3.3
"""A step's length times the frequency: what is aimed at, and what no stage may exceed. Up to 3, each stage is an Euler
step at a Courant number of a half, which is what limited slopes allow."""


@dataclass
class SSPRK93:
    """Nine stages and third order (Ketcheson). A step that leaves the admissible states is retried robustly."""

    rate: Callable[[float, Tensor, bool], tuple[Tensor, float]]
    """From the time, the state and whether to be robust: the rate of change, and the highest frequency, or NaN."""
    state: Tensor
    order, reluctance = 1, 1.0
    frequency: float = field(init=False, default=0.0)
    _slope: Tensor | None = None
    _is_robust: bool = False

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        length, y = end - start, self.state
        first, *times = inside(start + length / 6 * np.array([0, 1, 2, 3, 4, 5, 3, 4, 5, 6]), start, end).tolist()
        if is_fresh or self._slope is None:
            self._slope, self.frequency = self.rate(first, y, self._is_robust)
        slope, frequency, kept = self._slope, self.frequency, y
        for number, time in enumerate(times):
            if not frequency * length <= MOST:
                break
            y = y.add(slope, alpha=length / 6)
            kept = y if number == 0 else kept
            y = y.lerp(kept, 3 / 5) if number == 5 else y
            slope, frequency = self.rate(time, y, self._is_robust and number < 8)
        else:
            if math.isfinite(frequency + float(y.sum())):
                self._taken = start, end, y, slope, frequency
                return 1e-9
        self._slope, self._is_robust = None, self._is_robust or not frequency * length < math.inf
        return math.inf

    def accept(self) -> Step:
        before, (start, end, self.state, self._slope, self.frequency) = self.state, self._taken
        self._is_robust, after = False, self.state

        def at(times: np.ndarray) -> Tensor:
            return before.lerp(after, before.new_tensor((times[:, None] - start) / (end - start)))

        return Step(start, end, at, 1, 0.0, lambda change: float(change.norm() / after.norm()))

    def longest(self) -> float:
        return COURANT / self.frequency if self.frequency > 0 else math.inf
