"""The spectral method under the adaptive loop."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.methods.spectral.resolution import modes_for, size_from, spectra
from pdesym.methods.spectral.stepper import SpectralStepper
from pdesym.methods.spectral.system import Compiled, System
from pdesym.models.base import Model
from pdesym.models.series import Axis, Series
from pdesym.models.trajectory import Slab
from pdesym.problem.discontinuities import known_parts
from pdesym.problem.evolution import evolution
from pdesym.problem.lifting import decline
from pdesym.problem.semilinear import semilinear
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.transient import RATIOS, SHORTER, Scheme, Transient
from pdesym.solver.unseen import RESOLVED, has_narrow_band, longest_step, unresolved_growth
from pdesym.training.monitor import Stopped
from pdesym.training.stepping import Breakdown, slabs, steps

FIRST, SECOND = 2.0, 1 / 16
"""The accuracy of the first pass over the tolerance, and that of the second over the first: a step half as long."""
MOST = {1: (256, 4096), 2: (192, 2048), 3: (96, 512)}
"""By dimension, the sizes along a bounded and a periodic axis past which cells that adapt locally do better."""
ROUGHER = 3
"""A slab's last coefficients may be this many times the accuracy, since they hold the steps' own errors."""
CLASH = 3e-3
"""What the bases may miss of the initial values. A jump at a wall loses more, and converges slowly."""
FEWEST_STEPS = 20
"""Growth too fast for steps this long would lift rounding errors into view."""
STIFF = 20_000
"""Steps that are worth taking where stability alone keeps them short."""
HEAVY = 30_000
"""Points of the grid from which several threads pay."""
STATES, JOINED = 60, 200
"""The copies of the grid that a step holds, and the most steps in a slab."""


class Shared:
    """By all passes."""

    def __init__(self, context: Context) -> None:
        self.compiled = compiled = Compiled(form := semilinear(context.problem))
        known = [part for e in (*form.rest.values(), *form.walls.lifts) for part in known_parts(e)]
        self.initial, self.formulas = (spectra(form.problem, compiled.axes, own) for own in (form.initial, known))
        self.longest = longest_step(form.problem, known)
        self.has_a_rival = len(compiled.axes) == 1 or not all(axis.is_periodic for axis in compiled.axes)
        self.resolutions: dict[float, list[tuple[float, tuple[int, ...]]]] = {}
        """By the accuracy of a pass that was made whole in this solve."""
        if compiled.reads:
            self.longest = min(self.longest, float(np.ptp(form.problem.bounds[:, -1])) / FEWEST_STEPS)


@dataclass(frozen=True)
class Spectral(Scheme[Series]):
    shared: Shared
    floor: tuple[int, ...] = ()
    """Sizes that hold the modes that grow."""

    def _system(self, sizes: tuple[int, ...]) -> System:
        context, compiled = self.context, self.shared.compiled
        is_hyperbolic = not any(len(e.axes) > 1 for _, terms in compiled.form.groups for e in terms)
        for axis, size in zip(compiled.axes, sizes):
            if size > MOST[len(sizes)][axis.is_periodic] // (4 if is_hyperbolic and axis.is_periodic else 1):
                if not (is_hyperbolic or self.shared.has_a_rival):
                    raise Breakdown
                decline(context.problem.equations[0].position, "a solution with a jump, a corner or a thin layer")
        if 8 * STATES * len(compiled.form.initial) * math.prod(sizes) > context.memory:
            context.monitor.limit = "memory"
            raise Stopped
        torch.set_num_threads(context.threads if math.prod(sizes) > HEAVY else 1)
        return compiled.system(sizes, context.like.device)

    @cached_property
    def _fixed(self) -> list[int]:
        """The formulas must not alias. A product of waves must find room, however sparse their spectrum."""
        shared = self.shared
        found = [
            max(
                modes_for(known, axis, self.accuracy),
                3 * shared.compiled.is_nonlinear * axis.is_periodic * modes_for(first, axis, 0.3),
            )
            for axis, known, first in zip(shared.compiled.axes, shared.formulas, shared.initial)
        ]
        return [size_from(max(n, 12 if len(found) > 1 else 20)) for n in map(max, found, self.floor or found)]

    def _sizes(self, run: Series, time: float) -> tuple[int, ...]:
        """A slab has the greatest that its steps had."""
        if changes := self.shared.resolutions.get(run.accuracy):
            return changes[max(0, bisect_right(changes, time, key=itemgetter(0)) - 1)][1]
        return tuple(map(Axis.size, run.axes, run.slab_at(time).mean.shape[1:]))

    def _growth(self, run: Series, factor: int) -> tuple[float, Diagnostic | None]:
        """Of the waves that so many times its modes would not resolve."""
        scales = [factor * (np.pi if axis.is_periodic else RESOLVED) / (axis.high - axis.low) for axis in run.axes]
        return unresolved_growth(self.context, run, lambda time: np.multiply(self._sizes(run, time), scales))

    def _least(self, start: float, end: float) -> tuple[int, ...]:
        if not self.coarser:
            return tuple(self._fixed)
        sizes = map(max, self._sizes(self.coarser, start), self._sizes(self.coarser, end))
        return tuple(max(least, size_from(size, 1)) for least, size in zip(self._fixed, sizes))

    def _first(self, unfinished: Series | None) -> tuple[float, System, Tensor]:
        shared, start = self.shared, float(self.context.problem.bounds[0, -1])
        if unfinished:
            last, start = unfinished.slabs[-1], unfinished.slabs[-1].end
            system = self._system(tuple(axis.size(n) for axis, n in zip(unfinished.axes, last.mean.shape[1:])))
            return start, system, system.plain(last.at(np.array([start]))[0] - system.lifts(start), True)
        needed = [modes_for(own, axis, self.accuracy) + 2 for own, axis in zip(shared.initial, shared.compiled.axes)]
        system = self._system(tuple(max(size_from(n), least) for n, least in zip(needed, self._least(start, start))))
        (series, free), position = system.initial(), self.context.problem.equations[0].position
        size = free.norm() + (free + system.lifts(start)).norm()
        if not (system.plain(series) - free).norm() <= max(CLASH, 10 * self.accuracy) * size:
            decline(position, "initial values that clash with the conditions")
        evolving = [c for group in system.groups for c in group.evolving]
        if (system.series(system.modal(series)) - series)[evolving].norm() > max(100 * self.accuracy, 1e-11) * size:
            decline(position, "initial values that do not meet the constraints")
        return start, system, series

    def _usual(self, start: float, system: System, series: Tensor) -> Array:
        """Each component's size. A rate's is its field's over the range of time."""
        form, count = system.form, len(self.context.problem.fields)
        usual = (system.plain(series) + system.lifts(start)).flatten(1).norm(dim=1).cpu().numpy()
        usual[[*form.algebraic, *form.multipliers]] = 0
        if not usual[:count].all():
            usual[:count] = np.where(usual[:count] > 0, usual[:count], self.context.scales.size)
        waves = [number for number, order in enumerate(evolution(self.context.problem).orders) if order == 2]
        usual[count:] = np.maximum(usual[count:], usual[waves] / np.ptp(form.problem.bounds[:, -1]))
        return np.asarray(usual)

    def slabs(self, unfinished: Series | None) -> Iterator[Slab]:
        context, stops = self.context, evolution(self.context.problem).stops
        with threads(context.threads):
            start, system, series = self._first(unfinished)
            usual = self._usual(start, system, series)
            stepper = SpectralStepper(self._system, self._least, system, series, self.accuracy, usual, self.noise)
            stream = steps(stepper, start, stops, self.longest, context.monitor)
            idle = 0
            for slab in slabs(stream, ROUGHER * self.accuracy, JOINED):
                is_smooth = slab.end - slab.start > JOINED / 4 * slab.step and len(slab.changes) < 6
                idle += is_smooth and stops[-1] - slab.end > STIFF * slab.step
                if idle > 4 and self.shared.has_a_rival:
                    decline(context.problem.equations[0].position, "stiff terms that are not linear")
                yield slab
            self.shared.resolutions[self.accuracy] = [] if unfinished else stepper.resolutions

    def trajectory(self, slabs: tuple[Slab, ...]) -> Series:
        return Series(slabs, self.accuracy, self.shared.compiled.axes)

    def longest(self, time: float) -> float:
        """Every step shrinks as those do that accuracy sets, so that the error of a faint mode falls alike."""
        shrinkage = 1.15 * (self.accuracy / self.coarser.accuracy) ** 0.25 if self.coarser else 1
        return min(super().longest(time) * min(1, shrinkage / SHORTER), self.shared.longest)

    def ratio(self, coarse: Series, fine: Series, distances: tuple[float, ...]) -> float:
        """The error of a faint mode, which the steps' estimates leave out, falls only as the steps do."""
        if self.floor:  # There is such a mode, and it is short, so the stiff terms act on it.
            return RATIOS[1]
        before, after = (sum((slab.end - slab.start) / slab.step for slab in run.slabs) for run in (coarse, fine))
        return max(super().ratio(coarse, fine, distances), min(RATIOS[1], (before / after) ** 3))

    def hidden(self, run: Series) -> tuple[float, Diagnostic | None]:
        compiled, context = self.shared.compiled, self.context
        if compiled.is_nonlinear and has_narrow_band(context, run):
            decline(context.problem.equations[0].position, "a narrow band in a function of the fields")
        grown, cause = self._growth(run, 1)
        # Two passes with the same slabs, as a linear problem may give, are interpolated and rounded alike.
        tail = math.sqrt(np.average([slab.tail**2 for slab in run.slabs], weights=np.diff(run.edges)))
        return grown + tail + torch.finfo(run.slabs[-1].changes.dtype).eps / 2, cause if grown > tail else None

    def finer(self, run: Series, reduction: float) -> "Spectral | None":
        """With room for the waves that grow, if any resolution has that."""
        factor = next((n for n in (1, 2, 4, 8, 16, 32, 64) if not self._growth(run, n)[0]), 0)
        if not factor and self.coarser:
            return None
        finer = super().finer(run, max(reduction, SECOND) if factor > 1 else reduction)
        if not finer and len(run.axes) == 1:
            decline(self.context.problem.equations[0].position, "a solution that rounding hides")
        return replace(finer, floor=tuple(factor * size for size in run.sizes)) if finer and factor > 1 else finer


class SpectralMethod:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Transient[Series]]:
        scheme = Spectral(context, min(1e-2, FIRST * context.settings.tol), Shared(context))
        yield (first := Transient.of(scheme, Series, earlier, SECOND))
        if scheme.shared.has_a_rival:
            first.hand_over()

    def relaxation(self, context: Context, solution: Model) -> None:
        return None


METHOD = SpectralMethod()
