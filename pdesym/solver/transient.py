"""An initial value problem under the adaptive loop. Each pass steps through all of it, finer in space and in time than
the pass before, and the two are compared."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.models.base import Model
from pdesym.models.ranges import Partial
from pdesym.models.trajectory import LinearTrajectory, Slab, Trajectory
from pdesym.problem.evolution import lacks
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import NO_DIGIT, Outcome
from pdesym.training.monitor import Stopped
from pdesym.training.stepping import DITHER, Breakdown

T = TypeVar("T", bound=Trajectory)
L = TypeVar("L", bound=LinearTrajectory)
SHORTER = 0.7
"""A finer pass takes steps of at most this part of the last one's, even where accuracy did not set those."""
ROUNDING = 3e-14
"""The finest accuracy that a step can be held to."""
RATIOS, MARGIN = (0.1, 0.5), 1.6
"""The least and the most that a pass is believed to leave of the error, and the margin on its steps' own ratio."""
TIMES = 48
"""At which two passes are compared: evenly spread, and half as many again where the slabs are short."""
OFFERS = 0.5
"""Seconds between two offers of the part that is solved."""


@dataclass(frozen=True)
class Scheme(ABC, Generic[T]):
    """A method at one accuracy."""

    context: Context
    accuracy: float
    coarser: T | None = field(default=None, kw_only=True)
    """The pass before."""
    dither: float = field(default=1000 * DITHER, kw_only=True)
    """Noise for the steps. It falls from pass to pass as their errors do, so that what rounding does shows alike."""

    @property
    def noise(self) -> float:
        """The dither, kept well below the accuracy."""
        return min(self.dither, self.accuracy / 30)

    @abstractmethod
    def slabs(self, unfinished: T | None) -> Iterator[Slab]:
        """From the start, or from the end of an unfinished pass. May raise Breakdown."""

    @abstractmethod
    def trajectory(self, slabs: tuple[Slab, ...]) -> T: ...

    def finer(self, run: T, reduction: float) -> Self | None:
        """After this scheme's own run: one whose error should be lower by this factor."""
        accuracy = max(ROUNDING, self.accuracy * reduction)
        dither = max(DITHER, self.dither / 30)
        return replace(self, accuracy=accuracy, coarser=run, dither=dither) if accuracy < self.accuracy / 2 else None

    def like(self, run: T) -> Self:
        """The scheme that gave a stored run."""
        return replace(self, accuracy=run.accuracy)

    def ratio(self, coarse: T, fine: T, distances: tuple[float, ...]) -> float:
        """Of their errors: from that of their steps' own estimates. `distances` are between the passes."""
        before, after = (float(np.diff(run.edges) @ [slab.error for slab in run.slabs]) for run in (coarse, fine))
        is_converging = len(distances) > 1 and distances[-1] < distances[-2] / 10
        if len(distances) > 1 and distances[-1] > distances[-2] / 2:
            return RATIOS[1]
        margin = MARGIN ** (1 / 2 if is_converging else 1)
        return float(np.clip(margin * max(after / max(before, 1e-300), fine.accuracy / coarse.accuracy), *RATIOS))

    def instead(self, broken: T) -> Self | None:
        """After a breakdown: another scheme to start again with, if this one may be to blame."""
        return None

    def broken(self, time: float) -> Diagnostic:
        """What to say of a breakdown."""
        return diagnosis.blow_up(self.context.problem, time)

    def hidden(self, run: T) -> tuple[float, Diagnostic | None]:
        """An error that no two passes would differ by, and its cause."""
        return 0.0, None

    def longest(self, time: float) -> float:
        return SHORTER * self.coarser.slab_at(time).step if self.coarser else math.inf


def stored_run(earlier: tuple[Model, ...]) -> Model | None:
    return next((m.solved if isinstance(m, Partial) else m for m in earlier), None)


def one_pass(scheme: Scheme[T], unfinished: T | None) -> Generator[Outcome, None, tuple[Scheme[T], T] | None]:
    """Ends with the run and the scheme that gave it, or with None after a breakdown. Offers what is solved so far."""
    context, slabs = scheme.context, [*unfinished.slabs] if unfinished else []
    monitor, bounds, axis = context.monitor, context.problem.bounds, len(context.problem.space)
    monitor.activity, due, size = "stepping", monitor.seconds() + OFFERS, 0

    def so_far() -> Outcome:
        reach = (slabs[0].start, slabs[-1].end) if slabs else None
        model = Partial(scheme.trajectory(tuple(slabs)) if slabs else context.flat, bounds, axis, reach)
        return Outcome((model,), advice=(diagnosis.no_estimate(context.problem),))

    try:
        for slab in scheme.slabs(unfinished):
            slabs.append(slab)
            if slab.end - slab.start < slab.step / 2:  # One exact step may give slabs without end.
                monitor.tick()
            # The pass before is held too, and both are copied when they are stored.
            if (size := size + slab.mean.nbytes + slab.changes.nbytes) > context.memory / 4:
                monitor.limit = "memory"
                raise Stopped
            if monitor.seconds() >= due and slab.end < bounds[1, axis]:
                yield so_far()
                due = monitor.seconds() + OFFERS
    except Stopped:
        is_whole = slabs and slabs[-1].end == bounds[1, axis]
        yield Outcome((scheme.trajectory(tuple(slabs)),)) if is_whole else so_far()
        raise
    except Breakdown:
        if slabs and (other := scheme.instead(scheme.trajectory(tuple(slabs)))):
            return (yield from one_pass(other, None))
        yield replace(so_far(), advice=(scheme.broken(slabs[-1].end if slabs else bounds[0, axis]),), is_final=True)
        return None
    return scheme, scheme.trajectory(tuple(slabs))


@dataclass
class Transient(Generic[L]):
    scheme: Scheme[L]
    """Of the next pass, and after `solve` of the last."""
    first_reduction: float
    """From the first pass to the second."""
    unfinished: L | None = None
    distances: list[float] = field(default_factory=list)
    horizons: list[tuple[float, float]] = field(default_factory=list)
    """For passes that lost every digit: the logarithm of the coarser accuracy, and the time at which that happened."""

    @classmethod
    def of(cls, scheme: Scheme[L], kind: type[L], earlier: tuple[Model, ...], reduction: float) -> Self:
        """A stored solution is the coarser pass, or is taken up where it stopped."""
        stored = stored_run(earlier)
        if not isinstance(stored, kind):
            return cls(scheme, reduction)
        if isinstance(earlier[0], Partial):
            return cls(scheme.like(stored), reduction, stored)
        coarser = replace(stored, sequel=None)
        if isinstance(stored.sequel, kind):
            return cls(replace(scheme.like(stored.sequel), coarser=coarser), reduction, stored.sequel)
        finer = scheme.like(coarser).finer(coarser, reduction * min(1, scheme.accuracy / stored.accuracy))
        return cls(finer or scheme, reduction)

    def solve(self, most_work: float) -> Generator[Outcome, None, tuple[L, L] | None]:
        scheme: Scheme[L] | None = self.scheme
        unfinished = self.unfinished
        while scheme and (done := (yield from one_pass(scheme, unfinished))):
            self.scheme, run = done
            if self.scheme.coarser:
                return self.scheme.coarser, run
            yield Outcome((run,), advice=(diagnosis.no_estimate(scheme.context.problem),))
            scheme, unfinished = self.scheme.finer(run, self.first_reduction), None
        return None

    def enriched(self, fit: tuple[L, L]) -> tuple[L, L]:
        return fit

    def compare(self, fit: tuple[L, L], reference: tuple[L, L]) -> Comparison:
        (coarse, fine), scheme = fit, self.scheme
        context, (times, weights) = scheme.context, _times(fine)
        gaps, norms = fine.norms(coarse, times)
        problem, tol = context.problem, context.settings.tol
        squares = [np.cumsum(weights[:, None] * table**2, 0) for table in (gaps, norms)]
        is_plain = bool((squares[0][-1] < NO_DIGIT**2 * squares[1][-1]).all())
        norm = Norm(problem, times, np.tile(weights, (gaps.shape[1], 1)))
        errors = norm.errors((norms + gaps).T, norms.T, None if is_plain else context.scales.size)
        self.distances.append(distance := float(errors.max()))
        ratio, (hidden, cause) = scheme.ratio(coarse, fine, tuple(self.distances)), scheme.hidden(fine)
        # Two solutions that have parted tell nothing of how near the finer one is.
        factor = max(ratio / (1 - ratio), min(1.0, distance / NO_DIGIT))
        growth = np.sqrt(squares[0] / squares[1].clip(1e-300))[:, errors.argmax()]
        horizon, is_final = None, False
        if factor * distance > tol >= max(growth[0], hidden):
            horizon = float(times[max(0, int(np.argmax(growth * ratio / (1 - ratio) > tol)) - 1)])
            is_final = distance > NO_DIGIT / 2 and self._is_beyond_rounding(coarse, horizon)
        advice = cause if hidden > distance and cause else diagnosis.drift(problem, horizon, is_final)
        return Comparison(
            (coarse,),
            (fine,),
            ratio,
            advice,
            hidden,
            is_final,
            is_promising=distance > NO_DIGIT / 2,
            keeps_finer=True,
            remainder=lambda _: factor,
            distance=distance,
            horizon=horizon,
            notes=(diagnosis.other_norm(problem, fine.norm),) * (fine.norm != Trajectory.norm),
        )

    def hand_over(self) -> None:
        """When the passes have stopped helping. In chaos no other method would do better."""
        if (context := self.scheme.context).settings.method == "auto" and not self.horizons:
            lacks(context.problem.equations[0].position, "passes that converge")

    def _is_beyond_rounding(self, coarse: L, horizon: float) -> bool:
        """In chaos each further digit buys the same time, so the horizons show how far float64 can reach."""
        self.horizons.append((math.log(coarse.accuracy), horizon))
        (first, early), (last, late) = self.horizons[0], self.horizons[-1]
        if len(self.horizons) < 2 or late <= early:
            return False
        return bool(late + 2 * (late - early) * (math.log(ROUNDING) - last) / (last - first) < coarse.edges[-1])

    def refined(self, fit: tuple[L, L], reference: tuple[L, L], goal: Goal) -> Self | None:
        # The next estimate rests on this solution's true error, which is likely below its own by more than the margin.
        finer = self.scheme.finer(fit[1], min(goal.reduction * 2 * MARGIN, 2 * self.first_reduction))
        return replace(self, scheme=finer, unfinished=None) if finer else None


def _times(run: Trajectory) -> tuple[Array, Array]:
    """With weights that add up to one. A time in a short slab stands for no long one beside it."""
    edges, rng = run.edges, np.random.default_rng(0)
    counts = TIMES * ((edges - edges[0]) / np.ptp(edges) + np.linspace(0, 1 / 2, len(edges)))
    drawn = np.arange(count := 3 * TIMES // 2) + rng.random(count)
    weights = (np.diff(edges) / np.diff(counts))[np.searchsorted(counts[1:-1], drawn)]
    return np.interp(drawn, counts, edges), weights / weights.sum()
