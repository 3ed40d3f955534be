"""An initial value problem, fitted time slab after time slab from where its conditions sit."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pdesym.arrays import Flags
from pdesym.methods.collocation.amplification import Amplification, amplification, unseen
from pdesym.methods.collocation.comparison import compared, if_well_posed, largest_residual, perturbed
from pdesym.methods.collocation.events import Watch, listed
from pdesym.methods.collocation.fitting import Fit
from pdesym.methods.collocation.least_squares import LeastSquares
from pdesym.methods.collocation.mass import moments
from pdesym.methods.collocation.refinement import ROUGH, ROUNDING, Refiner, first_target
from pdesym.methods.collocation.slab import DECAY, SlabFitter, late_sizes, shocks, slab_fits
from pdesym.methods.collocation.sparse import refiner_for
from pdesym.methods.collocation.step_size import StepSizes
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import edges_between
from pdesym.models.ranges import Partial, TimeSlabs, joined, parts_of
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.outcome import Outcome


@dataclass(frozen=True)
class Marching:
    context: Context
    refiner: Refiner
    target: float
    """For each slab. Their errors add up, and a nonlinear problem may magnify them."""
    relative: Flags
    """The fields whose error in each slab is held small beside their size in that slab."""
    guesses: list[Chebyshev | Fit] = field(default_factory=list)
    """Each is tried first for the slab that starts where it does."""
    is_continued: bool = False
    """Whether the guesses are a solution as far as they go. They then stand until the end has been reached."""

    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        stored = earlier[0] if earlier and earlier[0].coverage else None
        parts = parts_of(stored) if stored and not context.problem.events else ()
        guesses: list[Chebyshev | Fit] = [part for part in parts if isinstance(part, Chebyshev)]
        target = min(ROUGH, max(ROUNDING, first_target(context) / (4 if context.is_linear else 10)))
        relative = np.zeros(len(context.problem.fields), bool)
        return cls(
            context, refiner_for(context), target, relative, guesses, bool(parts) and isinstance(stored, Partial)
        )

    @property
    def axis(self) -> int:
        assert self.context.plan.direction
        return self.context.plan.direction.axis

    def solve(self, most_work: float) -> Generator[Outcome, None, list[Fit] | None]:
        context, direction = self.context, self.context.plan.direction
        assert direction
        context.monitor.activity = "refining"
        fits, solved, watch = list[Fit](), list[Chebyshev](), Watch(context.problem)
        edges = edges_between(context.problem.bounds[:, self.axis], context.plan.cuts.get(self.axis, ()))
        for sign in (1, -1):
            stops = [edge for edge in edges[::sign] if sign * (edge - direction.start) > 0]
            slab = SlabFitter.first(LeastSquares(context), sign, self.relative)
            known = {slab.start_of(g.network if isinstance(g, Fit) else g): g for g in self.guesses}
            sizes = StepSizes(context, self.refiner, self.target)
            while stops:
                given, firing = known.get(slab.start), None
                if self.is_continued and isinstance(given, Chebyshev):
                    network = given
                else:
                    first = given or sizes.guess(slab, stops[0])
                    for fit in slab_fits(slab, first, self.refiner, self.target, most_work):
                        if fit.minimum.converged and fit.residual < ROUGH and not context.problem.events:
                            parts = [*solved, fit.network] if sign > 0 else [fit.network, *solved]
                            yield Outcome((self._joined(parts),), advice=(largest_residual([fit], is_unfinished=True),))
                    is_last = slab.end_of(fit.network) == stops[-1] and (sign < 0 or direction.start == edges[0])
                    if shocks(fit).any() or (fit.residual > ROUGH and not is_last):
                        yield replace(self._broken(solved, fit, slab.start), firings=listed(watch.firings))
                        return None
                    network, _ = fit.network, fit.stability
                    fits.append(fit)
                    sizes.accept(fit)
                    if context.problem.events:
                        fit.firing = firing = watch.first_in(network, fit.residual)
                        model = self._joined([*solved, network], firing.time if firing else None)
                        yield Outcome((model,), advice=(largest_residual([fit], True),), firings=listed(watch.firings))
                solved.insert(len(solved) if sign > 0 else 0, network)
                is_at_a_stop = (firing.time if firing else slab.end_of(network)) == stops[0]
                slab = slab.after(network, is_at_a_stop, firing)
                stops = stops[is_at_a_stop:]
        if self.is_continued:
            yield Outcome((self._joined(solved),))
            return (yield from replace(self, guesses=list(solved), is_continued=False).solve(most_work))
        return fits

    def enriched(self, fit: list[Fit]) -> list[Fit]:
        """Each finer slab starts from the finer one before it, so that the errors that slabs pass on are counted."""
        finer, watch = list[Fit](), Watch(self.context.problem)
        for coarse in fit:
            fitter, guesses = replace(coarse.fitter, accuracy=coarse.fitter.accuracy / 2), self.refiner.finer(coarse)
            assert isinstance(fitter, SlabFitter)
            if fitter.previous:
                own = replace(fitter, system=finer[-1].fitter.system).after(finer[-1].network, False, finer[-1].firing)
                fitter = replace(fitter, system=own.system, start=own.start, previous=own.previous, fired=own.fired)
            if self.context.problem.events:
                if not fitter.start < (end := fitter.end_of(coarse.network)):
                    break
                guesses = tuple(g.on_mesh(g.mesh.spanning(self.axis, (fitter.start, end))) for g in guesses)
            finer.append(found := perturbed(self.context, fitter.fit(guesses)))
            _ = found.stability
            found.firing = watch.first_in(found.network, found.residual) if self.context.problem.events else None
            if _fired(found) != _fired(coarse):
                break
        return finer

    def compare(self, fit: list[Fit], reference: list[Fit]) -> Comparison:
        ascending = (sorted(fits, key=lambda f: f.network.mesh.bounds[0, self.axis]) for fits in (fit, reference))
        model, finer = (self._joined([f.network for f in fits]) for fits in ascending)
        comparison = compared(fit, reference, (model,), (finer,), self.target)
        if self.context.problem.events:
            comparison = self._with_firings(comparison, fit, reference)
        hidden = unseen([f.residual for f in reference], [*self._growths(reference)])
        if hidden > max(comparison.hidden, self.target):
            comparison = replace(comparison, advice=diagnosis.growing_waves(self.context.problem))
        return if_well_posed(replace(comparison, hidden=comparison.hidden + hidden), fit, reference)

    def _with_firings(self, comparison: Comparison, fit: list[Fit], reference: list[Fit]) -> Comparison:
        """The error of a time is relative to the whole range."""
        mine, finer = ([f.firing for f in fits if f.firing] for fits in (fit, reference))
        comparison, problem = replace(comparison, firings=listed(mine)), self.context.problem
        if [*map(_fired, fit)] != [*map(_fired, reference)]:
            last = reference[-1].firing or fit[len(reference) - 1].firing or mine[-1]
            advice = diagnosis.uncertain_event(problem, problem.events[last.events[0]].position, last.time)
            return replace(comparison, references=comparison.models, hidden=math.inf, advice=advice, is_promising=True)
        moved = max((abs(a.time - b.time) for a, b in zip(mine, finer)), default=0.0)
        return replace(comparison, hidden=comparison.hidden + 2 * moved / float(np.ptp(problem.bounds[:, self.axis])))

    def refined(self, fit: list[Fit], reference: list[Fit], goal: Goal) -> Self:
        sizes = np.array([np.hypot(*moments(self.context, f.network)) for f in reference])
        late = np.array([*map(late_sizes, reference)])
        dipped = (late < DECAY * np.maximum.accumulate(sizes)).any(0) & ~self.relative
        # A field that comes close to zero needs relative accuracy there, if an output needs it or it grows again.
        growth = sum(growth.resolved for growth in self._growths(reference)) if dipped.any() else 0
        if dipped.any() and (goal.estimate * DECAY > goal.field_error or math.exp(-growth) < DECAY):
            return replace(self, relative=self.relative | dipped, guesses=[], is_continued=False)
        guesses: list[Chebyshev | Fit] = [f.network for f in fit]
        if self.context.problem.events:
            guesses = []
        elif len(fit) == 1:
            guesses = [reference[0] if self.refiner.affords(reference[0].network) else fit[0]]
        target = max(ROUNDING, min(self.target, max(f.residual for f in fit)) * goal.reduction)
        return replace(self, target=target, guesses=guesses, is_continued=False)

    def _growths(self, fits: list[Fit]) -> Iterator[Amplification]:
        for fit in fits:
            assert isinstance(fit.fitter, SlabFitter)
            yield amplification(self.context, fit.network, self.axis, fit.fitter.sign)

    def _joined(self, parts: list[Chebyshev], end: float | None = None) -> Model:
        """From slabs in ascending order. The last may stand only up to `end`."""
        bounds = self.context.problem.bounds
        if parts and end is not None:
            return Partial(TimeSlabs(self.axis, tuple(parts)), bounds, self.axis, (float(bounds[0, self.axis]), end))
        return joined(parts, bounds, self.axis) if parts else Partial(self.context.flat, bounds, self.axis)

    def _broken(self, solved: list[Chebyshev], fit: Fit, start: float) -> Outcome:
        cell, is_final = int(fit.residuals.argmax()), not self.context.monitor.limit
        line, box = fit.worst_equations[cell], fit.network.mesh.boxes[cell]
        advice = diagnosis.breakdown(self.context.problem, line, box, self.axis, start)
        advice = advice if is_final else replace(advice, fix="")
        end = start if self.context.problem.events else None
        return Outcome((self._joined(solved, end),), advice=(advice,), is_final=is_final)


def _fired(fit: Fit) -> tuple[int, ...]:
    return fit.firing.events if fit.firing else ()
