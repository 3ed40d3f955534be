"""The natural relaxation of a steady problem: each diffusive equation gets the time derivative that makes it parabolic.

A solution is stable if no eigenvalue of that evolution, linearised about it, has a positive real part.
"""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from pdesym.arrays import TINY, Array, Complexes
from pdesym.models.base import Model
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context
from pdesym.solver.estimate import distance
from pdesym.solver.linearised import BAND, Dispersion, Inertia, coefficients, natural_inertias
from pdesym.solver.method import Mode
from pdesym.training.krylov import Map, by_rows, krylov_space
from pdesym.training.objective import CompiledTerm

M = TypeVar("M", bound=Model)
KRYLOV = 30
"""Arnoldi steps. They find an eigenvalue a hundred times as far from the shift as the nearest, if on its other side."""
NEUTRAL = 1e-6
"""A rate that is this part of its distance from the shift is a rounded zero."""
STEPS, ATTEMPTS = 60, 5
PUSH = 0.03
"""Along a growing mode, relative to the fields' sizes: well above the error of a step in pseudo-time."""
ROUGH = 1e-3
"""The residual of a step in pseudo-time, and the change in one at which Newton's method takes over."""
LENGTHENING = 0.8
"""Steps lengthen even while the motion keeps its speed, as that of a travelling front does."""
DOUBLING = 0.5
"""A step times the rate of growth. Past 1, an implicit Euler step would reverse a growing mode."""


class PseudoTime(ABC, Generic[M]):
    """A method gives the steps and the eigenvalues, with its own kind of model."""

    def __init__(self, context: Context, solution: Model) -> None:
        self.context, self.problem = context, context.problem
        self.frozen: list[tuple[list[CompiledTerm], Array, dict[int, Inertia]]] = []
        interior = [t for t in context.terms if t.term.role == "interior"]
        for place in dict.fromkeys(t.term.place for t in interior):
            terms = [t for t in interior if t.term.place == place]
            x = places.scattered(self.problem, place, 24)
            self.frozen.append((terms, x, natural_inertias(coefficients(terms, solution, x), len(self.problem.space))))

    @abstractmethod
    def flat(self) -> M: ...

    @abstractmethod
    def near(self, solution: Model) -> M:
        """The solution next to a model, as this method would have it."""

    @abstractmethod
    def step(self, state: M, rate: float) -> tuple[M, Array] | None:
        """By the implicit Euler method, over one over the rate. Also gives the sizes of the fields."""

    @abstractmethod
    def settled(self, rest: M) -> M | None:
        """The steady solution that Newton's method reaches."""

    @abstractmethod
    def nearest(self, solution: M, shift: float) -> tuple[Mode | None, float]:
        """The fastest growing mode near a shift, and the distance from the shift to the nearest rate."""

    @abstractmethod
    def along(self, solution: Model, mode: Mode, amount: float) -> M: ...

    @abstractmethod
    def scaled(self, state: M) -> Tensor:
        """The fields less their offsets, over their sizes, such that dot products are integrals."""

    def growing_mode(self, solution: Model) -> Mode | None:
        """The fastest one that is found near zero, or else near the greatest local rate."""
        mode, nearest = self.nearest(own := self.near(solution), 0.0)
        if (shift := self.local_rate(own)) > 10 * nearest:
            mode = self.nearest(own, 1.1 * shift)[0] or mode
        return mode

    def stable_solution(self, solution: Model, mode: Mode | None) -> Model | None:
        """Relax from flat fields, and from either side of each unstable solution that is met."""
        context, flat, met = self.context, self.flat(), [solution] if mode else []
        growth = abs(mode.rate) if mode else max(self.local_rate(flat), self.slowest_rate(flat))
        starts = [(flat, growth)] * context.is_driven + (self._sides(solution, mode) if mode else [])
        for _ in range(ATTEMPTS):
            if not starts or (rest := self.relaxed(*starts.pop(0))) is None:
                continue
            if (found := self.settled(rest)) and all(distance(context, found, other) > 10 * ROUGH for other in met):
                if (mode := self.growing_mode(found)) is None:
                    return found
                met.append(found)
                starts = self._sides(found, mode) + starts
        return None

    def _sides(self, solution: Model, mode: Mode) -> list[tuple[M, float]]:
        """First the side that faces flat fields, or else that on which the fields rise. An oscillation has no sides."""
        if abs(mode.rate.imag) > abs(mode.rate.real):
            return []
        state = self.scaled(self.along(solution, mode, 0))
        values = self.scaled(self.along(solution, mode, 1)) - state
        facing = -float(values @ state)
        way = facing if abs(facing) > ROUGH * float(state.norm()) + 1e-9 else float((values * values.abs()).sum())
        return [(self.along(solution, mode, sign * math.copysign(PUSH, way)), abs(mode.rate)) for sign in (1, -1)]

    def local_rate(self, state: Model) -> float:
        """The fastest growth that the frozen coefficients allow at some point."""
        extent, rates = np.ptp(self.problem.bounds, axis=0), [0.0]
        for terms, x, inertias in self.frozen:
            tables, time = coefficients(terms, state, x), len(extent)
            if not inertias or not tables:
                continue
            for row, inertia in inertias.items():
                table = tables.setdefault((*inertia.index, time), np.zeros_like(next(iter(tables.values()))))
                table[:, row, inertia.field] = inertia.sign
            used = np.flatnonzero(np.any([table.any((0, 1)) for table in tables.values()], 0))
            if len(used) == sum(t.kernel.rows for t in terms):
                longest = np.tile(np.append(1 / extent, 1), (len(x), 1))
                tables = {index: table[:, :, used] for index, table in tables.items()}
                rates.append(Dispersion(tables, time, 1.0).greatest(longest, BAND * longest).max())
        return float(max(rates))

    def slowest_rate(self, state: Model) -> float:
        """At which the longest wave diffuses."""
        extent, rates = np.ptp(self.problem.bounds, axis=0), []
        for terms, x, inertias in self.frozen:
            for index, table in coefficients(terms, state, x).items():
                for row, inertia in inertias.items() if len(index) > 1 else ():
                    wave = (np.pi / extent[list(index)]).prod() / (np.pi / extent[list(inertia.index)]).prod()
                    rates.append(wave * float(np.abs(table[:, row, inertia.field]).mean()))
        return min(filter(None, rates), default=1.0)

    def relaxed(self, start: M, growth: float) -> M | None:
        """Where the evolution from `start` comes to rest, if it does: pseudo-transient continuation.

        Steps lengthen as the motion slows (switched evolution relaxation), and follow its growth while it speeds up.
        """
        context, state, before = self.context, start, None
        context.monitor.activity = "relaxing"
        rate = first = max(growth, self.local_rate(start)) / DOUBLING
        x, fields = places.scattered(self.problem, Place(), 512), len(self.problem.fields)
        for _ in range(STEPS):
            following, sizes = (step := self.step(state, rate)) or (state, np.ones(fields))
            sizes = sizes[:, None]
            change = (following.values(fields, x) - state.values(fields, x)).cpu().numpy() / sizes
            velocity, earlier = change * rate, change * rate if before is None else before / sizes
            is_reversed = 2 * np.vdot(velocity, earlier) < -_length(velocity) * _length(earlier)
            if not step or is_reversed:
                rate, before = 4 * rate, None
                if rate > first / ROUGH:
                    return None
                continue
            state, gain = following, _length(velocity) / _length(earlier)
            if 2 * gain < 1 and _length(change) < ROUGH * np.sqrt(change.size):
                return state
            if before is not None:
                rate *= float(np.clip((1 - 1 / gain) / DOUBLING if gain > 1 else LENGTHENING * gain, 1 / 3, 2))
            before = velocity * sizes
        return None


def ritz_pairs(inverted: Map, noise: Tensor) -> tuple[Complexes, Complexes, Tensor, Tensor]:
    """Of a shifted and inverted pencil: the shift less each rate, with the fastest first, and the mix of each vector.

    Also gives the basis that is mixed, and its images.
    """
    basis, images, _ = krylov_space(by_rows(inverted), lambda v: v, inverted(noise)[None], KRYLOV)
    inverses, mixes = np.linalg.eig(np.nan_to_num((basis @ images.T).cpu().numpy()))
    distances = 1 / np.where(inverses == 0, TINY, inverses).astype(complex)
    order = np.argsort(distances.real)
    return distances[order], mixes.T[order].astype(complex), basis, images


def _length(values: Array) -> float:
    return max(float(np.linalg.norm(values)), TINY)
