"""Where within a time slab an event fires, and the state just after it.

An event is armed while its condition is false, and fires when that turns true.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NoReturn, Self

import numpy as np
import sympy as sp
from torch import Tensor

from pdesym.arrays import EPSILON, Array, Flags
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.compiler.quadrature import Quadrature
from pdesym.errors import Diagnostic, SpecError
from pdesym.models.base import Model, StateDict
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.discontinuities import discontinuities, is_along, roots
from pdesym.problem.events import TOGETHER, level_of
from pdesym.problem.record import Event, Problem

ACCUMULATED = 1e-5
"""Firings accumulate once each has come sooner than the last, down to this part of the longest wait."""
IN_A_ROW = 4


@dataclass(frozen=True)
class Firing:
    time: float
    events: tuple[int, ...]


def listed(firings: Sequence[Firing]) -> tuple[tuple[int, float], ...]:
    return tuple((number, firing.time) for firing in firings for number in firing.events)


@dataclass(frozen=True, eq=False)
class Jumped(Model):
    """The state that these events leave, at any time at which they might fire. It is never stored."""

    problem: Problem
    before: Model
    events: tuple[Event, ...]

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        return self.before.evaluate(
            self.problem, _after(self.problem, self.events, tuple(derivatives)), x.cpu().numpy()
        )

    @property
    def constants(self) -> Tensor:
        return self.before.constants

    @property
    def quadrature(self) -> Quadrature:
        return self.before.quadrature

    def describe(self) -> str:
        return self.before.describe()

    def state(self) -> StateDict:
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        raise NotImplementedError


@lru_cache(maxsize=64)
def _after(problem: Problem, events: tuple[Event, ...], derivatives: tuple[Derivative, ...]) -> Kernel:
    """Where two events set one field, the later line stands."""
    values, axis = {a: b for event in events for a, b in zip(event.targets, event.values)}, len(problem.space)

    def part(field: sp.Expr, index: tuple[int, ...]) -> sp.Expr:
        target, others = (
            field.diff(problem.symbols[axis], index.count(axis)),
            [problem.symbols[a] for a in index if a != axis],
        )
        return sp.Derivative(values.get(target, target), *others) if others else values.get(target, target)

    return Kernel(
        problem, [sum(c * part(problem.fields[d.field].function, i) for i, c in d.parts) for d in derivatives]
    )


@dataclass
class Watch:
    """Follows the conditions through consecutive slabs."""

    problem: Problem
    firings: list[Firing] = field(default_factory=list)
    armed: Flags | None = None
    were_true: Flags | bool = False
    """Since each last fired, beyond doubt."""
    sizes: Array | float = 0.0
    """The largest that each condition's level has been."""

    def first_in(self, network: Chebyshev, residual: float) -> Firing | None:
        """The state moves on to that firing, or else to the slab's end."""
        times, levels = self._sampled(network)
        noise = (1e3 * EPSILON + 10 * residual) * np.fmax(self.sizes, np.fmax.reduce(np.abs(levels), axis=1))
        armed = levels[:, 0] <= noise if self.armed is None else self.armed
        found = np.array([self._crossing(network, n, times, *row) for n, row in enumerate(zip(levels, noise, armed))])
        low, high = self.problem.bounds[:, self._axis]
        time = max(float(found.min()), low + 10 * TOGETHER * (high - low))
        time = time if time < high - TOGETHER * (high - low) else np.inf
        is_before, signs = times <= time, np.sign(levels) * (np.abs(levels) > noise[:, None])
        first = signs[np.arange(len(signs)), np.abs(signs).argmax(1)]
        self._require_a_pause(network, first > 0, noise)
        self.sizes = np.fmax(self.sizes, np.fmax.reduce(np.abs(levels[:, is_before]), axis=1))
        self.armed = np.asarray(armed | (first < 0) | (signs[:, is_before] < 0).any(1))
        self.were_true |= np.asarray((signs[:, is_before] > 0).any(1))
        if time == np.inf:
            return None
        is_fired = found <= time + TOGETHER * np.ptp(times)
        self.armed |= self.were_true & (self._levels(network, np.array([time]))[:, 0] <= noise)
        self.armed, self.were_true = self.armed & ~is_fired, self.were_true & ~is_fired
        self.firings.append(Firing(time, tuple(np.flatnonzero(is_fired).tolist())))
        self._require_an_end()
        return self.firings[-1]

    @property
    def _axis(self) -> int:
        return len(self.problem.space)

    @cached_property
    def _kernel(self) -> Kernel:
        return _levels_of(self.problem, 0)

    @cached_property
    def _scheduled(self) -> Array:
        """Times just before and after each change in a part of a condition that depends on time alone."""
        time = self.problem.coordinates[self._axis]
        parts = {part for event in self.problem.events for part in discontinuities(event.condition)}
        changes = np.array([root for part in parts if is_along(part, time.symbol) for root in roots(part, time)])
        return np.ravel(changes[:, None] + np.array([-1, 1]) * TOGETHER / 10 * float(time.high - time.low))

    def _levels(self, network: Chebyshev, times: Array, kernel: Kernel | None = None) -> Array:
        x = np.tile(self.problem.bounds.mean(0), (len(times), 1))
        x[:, self._axis] = times
        return np.asarray(network.evaluate(self.problem, kernel or self._kernel, x).cpu().numpy())

    def _sampled(self, network: Chebyshev) -> tuple[Array, Array]:
        """Closely enough for the polynomials, ever more so toward the start, and at each peak that might reach zero."""
        (start, end), is_costly = network.mesh.bounds[:, self._axis], bool(self._kernel.integrals)
        count = (2 if is_costly else 8) * (int(network.basis.degrees[self._axis]) + 1)
        shares = np.append(
            1 - np.cos(np.linspace(0, np.pi / 2, count)) ** 2, np.geomspace(1e-9, 1e-3, 4 if is_costly else 25)
        )
        scheduled = self._scheduled[(self._scheduled > start) & (self._scheduled < end)]
        times = np.unique(np.concatenate([(start + shares * (end - start)).clip(start, end), scheduled]))
        levels = self._levels(network, times)
        for _ in range(4):
            rises, falls, peaks = levels[:, 1:-1] - levels[:, :-2], levels[:, 1:-1] - levels[:, 2:], levels[:, 1:-1]
            is_near = (rises * falls > 0) & (peaks * rises < 0) & (np.abs(peaks) < np.abs(rises + falls))
            if not len(near := np.flatnonzero(is_near.any(0))[:count]):
                break
            more = np.linspace(times[near], times[near + 2], 8)[1:-1].ravel()
            times, first = np.unique(np.append(times, more), return_index=True)
            levels = np.hstack([levels, self._levels(network, more)])[:, first]
        return times, levels

    def _crossing(
        self, network: Chebyshev, number: int, times: Array, levels: Array, noise: float, is_armed: bool
    ) -> float:
        """Just after a firing a level is zero but for noise, so the first value that is not tells which way it goes."""
        is_clear = np.abs(levels) > noise
        is_ready = np.logical_or.accumulate(is_clear & ((levels < 0) | is_armed))
        if not len(true := np.flatnonzero(is_ready & (levels > 0))):
            return np.inf
        if not len(false := np.flatnonzero(levels[: true[0]] <= 0)):
            return float(times[0])
        low, high = times[false[-1] : false[-1] + 2]

        def level(time: float) -> float:
            known = {low: levels[false[-1]] - 1e-300, high: levels[false[-1] + 1]}
            return float(known[time] if time in known else self._levels(network, np.array([time]))[number, 0])

        from scipy.optimize import brentq

        return float(brentq(level, low, high, xtol=EPSILON * float(np.ptp(times)), disp=False))

    def _require_a_pause(self, network: Chebyshev, turn_true: Flags, noise: Array) -> None:
        """A level that sets off toward false, and is true again before that can be seen, bounces too fast to follow."""
        start, end = network.mesh.bounds[:, self._axis]
        if self.firings and self.firings[-1].time == start and turn_true[list(fired := self.firings[-1].events)].any():
            levels, rates = (
                self._levels(network, np.array([start]), _levels_of(self.problem, k))[:, 0] for k in (0, 1)
            )
            for n in (n for n in fired if turn_true[n] and abs(levels[n]) <= noise[n]):
                if rates[n] * (end - start) < -noise[n] * network.order**2:
                    self._refuse(n, True)

    def _require_an_end(self) -> None:
        span = float(np.ptp(self.problem.bounds[:, self._axis]))
        for number in self.firings[-1].events:
            waits = np.diff([firing.time for firing in self.firings if number in firing.events])
            if len(last := waits[-IN_A_ROW:]) == IN_A_ROW:
                is_accumulating = (np.diff(last) < 0).all() and 0 < last[-1] < ACCUMULATED * waits.max()
                if is_accumulating or (last < 100 * TOGETHER * span).all():
                    self._refuse(number, bool(is_accumulating))

    def _refuse(self, number: int, is_accumulating: bool) -> NoReturn:
        name, time = self.problem.symbols[self._axis], self.firings[-1].time
        message = f"this event never stops firing as {name} nears {time:.5g}"
        fix = f"end the range of {name} before that, or add an event that stops the motion once it is small"
        fix = fix if is_accumulating else "leave a gap between the conditions that switch back and forth"
        raise SpecError(Diagnostic(self.problem.events[number].position, message, fix))


@lru_cache(maxsize=16)
def _levels_of(problem: Problem, order: int) -> Kernel:
    """Or their derivatives in time."""
    t = problem.symbols[len(problem.space)]
    return Kernel(problem, [level_of(event.condition).diff(t, order) for event in problem.events])
