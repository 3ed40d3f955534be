"""Exponential steps, at a resolution that follows the solution."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.methods.spectral.resolution import size_from, truncation
from pdesym.methods.spectral.system import System
from pdesym.models.series import resized, unreal_part
from pdesym.solver.transient import ROUNDING
from pdesym.training.exponential import Exponential, Taken
from pdesym.training.stepping import Step, inside

FAINT = 1e-2
"""A field is measured against at least this part of its usual size, unless all have decayed."""
CHEAP = 1e-3
"""The part of the accuracy that a periodic line's missing modes may hold: more of them cost next to nothing."""
CHECKS = 100
"""The resolution is checked this many times over the range, and every fourth step."""


class SpectralStepper:
    """`systems` gives the system of some sizes, and `least` the sizes that a time needs whatever the solution."""

    order, reluctance = 4, 1.15

    def __init__(
        self,
        systems: Callable[[tuple[int, ...]], System],
        least: Callable[[float, float], tuple[int, ...]],
        system: System,
        series: Tensor,
        accuracy: float,
        usual: Array,
        dither: float,
    ) -> None:
        self.systems, self.least, self.accuracy, self.usual = systems, least, accuracy, usual
        self.span, self.peak, self._unchecked, self._missing = (
            float(np.ptp(system.form.problem.bounds[:, -1])),
            0.0,
            1.0,
            0.0,
        )
        self._stored, self._has_shrunk, self._noise = [*system.shape], False, system.like
        self.resolutions: list[tuple[float, tuple[int, ...]]] = []
        """The sizes from each time on."""
        self.still = [*system.form.algebraic, *system.form.multipliers]
        self._dither, self._rng = dither, np.random.default_rng(0)
        self._start(system, series)

    def _start(self, system: System, series: Tensor) -> None:
        self.system, self.y, self._sizes = system, system.modal(series), system.sizes
        self._growth = 2 if any(group.dense is not None for group in system.groups) else 1  # Those are dear to set up.
        self.exponential = Exponential(system.rates, system.forcing)
        self.before: Taken | None = None
        # Steps share their slabs, at the largest size among them, until the resolution falls.
        self._has_shrunk = self._has_shrunk or any(map(int.__lt__, system.shape, self._stored))
        self._stored = [*system.shape] if self._has_shrunk else self._stored
        self._stored[:] = system.shape

    def _resize(self, sizes: tuple[int, ...]) -> None:
        plain, system = self.system.plain(self.system.series(self.y)), self.systems(sizes)
        self._start(system, system.plain(resized(plain, system.axes, system.shape), True))

    def _norms(self, series: Tensor) -> Array:
        values = torch.view_as_real(series) if series.is_complex() else series
        return np.asarray(torch.linalg.vector_norm(values.flatten(1), dim=1).cpu().numpy())

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        sizes = tuple(map(max, self._sizes, self.least(start, end)))
        while True:
            if sizes != self.system.sizes:
                self._resize(sizes)
            system = self.system
            taken = self.exponential.step(start, end, self.y, None if is_fresh else self.before)
            norms = self._norms(series := system.series(taken.last))
            if not np.isfinite(norms).all():
                return math.inf
            norms[self.still] = 0
            level = float((norms / self.usual).max())
            scales = np.maximum(norms, FAINT * self.usual * min(1, (level + 1e-250) / max(self.peak, level, 1e-250)))
            scales[self.still] = math.inf
            error = float((self._norms(system.series(taken.error)) / scales).max()) / self.accuracy
            self._unchecked += max(1 / 4, CHECKS * (end - start) / self.span)
            if not error <= 1 or self._unchecked < 1:
                break
            self._unchecked, self._sizes = 0, self._wanted(series, scales)
            if (sizes := tuple(map(max, self._sizes, system.sizes))) == system.sizes:
                break
            self._unchecked = 1
        self._found = taken, series, level, scales, error, is_fresh
        return error

    def _wanted(self, series: Tensor, scales: Array) -> tuple[int, ...]:
        system, plain = self.system, self.system.plain(series)
        energy, found, self._missing = (plain * plain.conj()).real, [], 0.0
        allowed = max(ROUNDING, self.accuracy * (CHEAP if [a.is_periodic for a in system.axes] == [True] else 1))
        for dim, (axis, size) in enumerate(zip(system.axes, system.sizes), 1):
            others = [other for other in range(1, energy.ndim) if other != dim]
            own = (energy.sum(others) if others else energy).cpu().numpy() / scales[:, None] / scales[:, None]
            missing, counted, beyond = truncation(own, axis, size)
            found.append(size_from(size, self._growth if counted > allowed else -2 * (beyond < allowed / 2)))
            self._missing = max(self._missing, missing / allowed)
        return tuple(found)

    def accept(self) -> Step:
        taken, series, level, scales, error, is_fresh = self._found
        self.y, self.before, self.peak = taken.last, taken, max(self.peak, level)
        if not self._unchecked and self.system.compiled.reads:
            self.y = self.y + self.system.modal(self._rounding(scales) - unreal_part(series, self.system.axes))
        is_fresh, self._has_shrunk = is_fresh or self._has_shrunk, False
        if not self.resolutions or self.resolutions[-1][1] != self.system.sizes:
            self.resolutions.append((taken.start, self.system.sizes))
        sizes = scales.copy()
        states, relative = (
            partial(self._states, self.system, taken, self._stored, scales, sizes),
            partial(self._relative, sizes),
        )
        return Step(taken.start, taken.end, states, 0, error + self._missing, relative, is_fresh, 5 * taken.last.nbytes)

    def _rounding(self, scales: Array) -> Tensor:
        """Noise of its size. Without that, two passes could both settle exactly on a state that turns unstable."""
        system = self.system
        if system.shape != self._noise.shape[1:]:
            self._noise = system.projected(system.like.new_tensor(self._rng.normal(size=(len(scales), *system.counts))))
        sizes = self._noise.new_tensor(np.nan_to_num(scales, posinf=0) * self._dither * self._rng.choice([-1, 1]))
        return self._noise * sizes.view(-1, *[1] * len(system.shape))

    def _relative(self, scales: Array, change: Tensor) -> float:
        return float((self._norms(change) / scales).max())

    def _states(
        self, system: System, taken: Taken, shape: list[int], scales: Array, sizes: Array, times: Array
    ) -> Tensor:
        """Also finds the `sizes` of the components that do not evolve. They magnify the steps' errors."""
        read = inside(times, taken.start, taken.end).tolist()
        states = [system.state(near, taken.at(time)) for time, near in zip(times.tolist(), read)]
        # The solution may have decayed by many digits within one step.
        np.maximum(scales, self._norms(states[0]), out=sizes)
        if self.still:
            sizes[self.still] = (self._norms(states[-1]) + FAINT * self.usual)[self.still] / FAINT**0.5
        return resized(torch.stack(states), system.axes, shape)
