"""Finite volumes under the adaptive loop. Each pass has more cells, and the passes show the order of convergence."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import sympy as sp
import torch

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.methods.volumes.admission import has_jump
from pdesym.methods.volumes.grid import Grid, cuts_of
from pdesym.methods.volumes.inspection import is_convex, is_smooth, missed_inflow, unmet_outflow
from pdesym.methods.volumes.rates import Rates, separated
from pdesym.methods.volumes.sides import sides
from pdesym.models.base import Model
from pdesym.models.trajectory import Slab
from pdesym.models.volumes import Volumes, packed
from pdesym.problem.conservation import Laws, conservation, lacks
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.transient import Scheme, Transient
from pdesym.symbolic.features import fixed_features, is_step, steep_parts
from pdesym.symbolic.nodes import At
from pdesym.training.monitor import Stopped
from pdesym.training.ssp import SSPRK93
from pdesym.training.stepping import Breakdown, steps

FIRST, MOST_FIRST = {1: 100, 2: 32}, {1: 3200, 2: 256}
"""By dimension: cells along an axis in the first pass, and the most that narrow data may raise that to."""
GROWTH = {1: (1.6, 3.0), 2: (1.5, 2.0)}
"""By dimension: the least and the greatest factor between the cells of two passes."""
ORDERS, UNMEASURED, USUAL = (0.25, 0.85), 0.5, 0.8
"""Of convergence: the range that is believed, Kuznetsov's bound for monotone schemes, and about that of a contact."""
STRIDE = 2
"""Cells that the fastest wave crosses between two stored states, at least. That is about the width of a shock."""
COPIES = 60
"""Of the state, that a step holds at once."""


@lru_cache(maxsize=16)
def _narrow(laws: Laws) -> tuple[Array, list[float]]:
    """By axis, the widest cell that meets each feature which is not averaged; and times that part the features."""
    problem, names = laws.problem, dict[sp.Expr, sp.Dummy]()
    read = [separated(f, laws.space, names) for f in (*laws.sources, *(total.body for total in laws.totals.values()))]
    read = sp.Tuple(
        *read, *laws.rates, *(f for m in (*laws.fluxes, *(s.values for s in sides(laws).values())) for f in m)
    )
    steep = [part for part in steep_parts(read) if not any(map(is_step, steep_parts(part)))]
    boxes = fixed_features(steep, problem.symbols, problem.bounds)
    widths = 8 * (boxes[:, 1] - boxes[:, 0]).min(0, initial=math.inf)[:-1]
    for axis, cuts in enumerate(cuts_of(problem, read)):
        widths[axis] = min(widths[axis], np.diff(np.unique(np.round(cuts, 12))).min(initial=math.inf))
    return widths, np.unique(boxes[:, :, -1]).tolist()


@dataclass(frozen=True)
class Upwind(Scheme[Volumes]):
    """The accuracy is one over the number of cells along an axis."""

    grid: Grid
    earlier: Volumes | None = field(default=None, kw_only=True)
    """The pass before the coarser one."""

    @classmethod
    def on(cls, context: Context, grid: Grid) -> Self:
        return cls(context, 1 / grid.count, grid)

    @property
    def laws(self) -> Laws:
        return conservation(self.context.problem)

    @cached_property
    def unresolved(self) -> float:
        if (self.grid.widths > _narrow(self.laws)[0]).any():
            return math.inf
        return max(map(self.grid.unresolved, self.laws.initial))

    def _start(self, rates: Rates, unfinished: Volumes | None) -> tuple[float, torch.Tensor]:
        laws, like = self.laws, self.context.like
        moving, time = [n for n in laws.lumped if laws.form.orders[n]], laws.form.start
        if unfinished:
            fields, time = unfinished.snapshot(-1), unfinished.slabs[-1].end
            return time, rates.state(time, fields[laws.spread], fields.flatten(1)[moving, 0])
        y = [laws.form.initial[n][0] for n in moving]
        given = dict(zip([*laws.u, *laws.y], [*laws.initial, *y])) | {laws.t: sp.Float(time)}
        averages = [self.grid.averages(q.xreplace(given)).ravel() for q in laws.conserved]
        return time, like.new_tensor(np.concatenate([*averages, [*map(float, y)]]))

    def slabs(self, unfinished: Volumes | None) -> Iterator[Slab]:
        seen = self.coarser or unfinished
        if not (seen or self.laws.is_linear):
            scout = self.on(self.context, Grid.of(self.context.problem, FIRST[len(self.grid.cells)] / 2))
            with suppress(Breakdown):
                seen = scout.trajectory(tuple(scout._stepped(None, False)))
        return self._stepped(unfinished, self.laws.is_linear or bool(seen and is_convex(self.laws, seen)))

    def _stepped(self, unfinished: Volumes | None, is_sharp: bool) -> Iterator[Slab]:
        context, laws = self.context, self.laws
        if COPIES * 8 * len(laws.u) * math.prod(self.grid.cells) > context.memory:
            context.monitor.limit = "memory"
            raise Stopped
        rates = Rates(laws, self.grid, context.like, is_sharp)
        context.monitor.record(cells=math.prod(self.grid.cells))
        last, state = self._start(rates, unfinished)
        stepper, (start, end) = SSPRK93(rates, state), context.problem.bounds[:, -1].tolist()
        named = (at.point.get(laws.t) for output in context.problem.outputs for at in output.expression.atoms(At))
        exact = {*laws.form.stops, *(float(t) for t in named if t is not None and t.is_number)}
        stops = sorted(t for t in {*exact, *_narrow(laws)[1]} if start < t <= end)
        # Steps get shorter from pass to pass, even where nothing moves.
        least, travelled, longest, stiffness = self.grid.count / (end - start) / 8, 0.0, 0.0, 0.0

        def stored(time: float) -> Slab:
            u, y = rates.fields(time, stepper.state)
            return Slab(last, time, y, packed(u, time in exact or time == start), longest, stiffness)

        if not unfinished:
            if not math.isfinite(rates(last, state, True)[1] + float(state.sum())):
                lacks(laws.form.equations[0].position, "finite initial values at which the wave speeds are real")
            yield stored(last)
        for step in steps(stepper, last, stops, lambda _: min(stepper.longest(), 1 / least), context.monitor):
            length = step.end - step.start
            travelled += length * max(rates.transport + 4 * rates.reaction, 2 * least)
            longest, stiffness = max(longest, length), max(stiffness, rates.reaction / max(rates.transport, least))
            if travelled >= STRIDE or step.end in stops:
                yield stored(step.end)
                last, travelled, longest, stiffness = step.end, 0.0, 0.0, 0.0

    def trajectory(self, slabs: tuple[Slab, ...]) -> Volumes:
        return Volumes(slabs, self.accuracy, self.context.problem, self.grid.cells)

    def like(self, run: Volumes) -> Self:
        return self.on(self.context, Grid(self.context.problem, run.cells))

    def finer(self, run: Volumes, reduction: float) -> Self:
        """Passes are dear, so they aim at twice the loop's error, and climb to it by equal factors."""
        (least, most), needed = GROWTH[len(run.cells)], (2 * reduction) ** (-1 / USUAL)
        factor = needed ** (1 / max(1, math.ceil(math.log(needed, most)))) if self.coarser else 2
        grid = Grid.of(self.context.problem, self.grid.count * max(least, factor))
        return replace(self.on(self.context, grid), coarser=run, earlier=self.coarser)

    def order(self, distances: tuple[float, ...]) -> float:
        """That at which the last three passes would lie as far apart as they do."""
        if not (self.earlier and self.coarser) or len(distances) < 2:
            return UNMEASURED
        p = np.linspace(*ORDERS, 76)
        first, second, third = (h**p for h in (self.earlier.accuracy, self.coarser.accuracy, self.accuracy))
        return float(p[np.abs((second - third) / (first - second) * distances[-2] - distances[-1]).argmin()])

    def ratio(self, coarse: Volumes, fine: Volumes, distances: tuple[float, ...]) -> float:
        return float((fine.accuracy / coarse.accuracy) ** self.order(distances))

    def hidden(self, run: Volumes) -> tuple[float, Diagnostic | None]:
        """A stiff nonlinear source can move a front by one cell a step, on every grid alike (LeVeque and Yee)."""
        line = self.laws.form.equations[0].position
        if self.laws.jacobian(self.laws.sources).has(*self.laws.u) and max(slab.error for slab in run.slabs) > 1:
            return math.inf, diagnosis.note(line, "a source acts faster than a wave crosses a cell")
        missed = self.unresolved + missed_inflow(self.laws, run)
        return missed, diagnosis.note(line, "the data have features that are narrower than the cells")


class Passes(Transient[Volumes]):
    def compare(self, fit: tuple[Volumes, Volumes], reference: tuple[Volumes, Volumes]) -> Comparison:
        (coarse, fine), scheme = fit, self.scheme
        assert isinstance(scheme, Upwind)
        laws, settings = scheme.laws, scheme.context.settings
        if settings.method == "auto" and is_smooth(laws, coarse, fine) and not has_jump(laws.form):
            lacks(laws.form.equations[0].position, "a jump to be the best method")
        comparison = super().compare(fit, reference)
        if unmet := unmet_outflow(laws, coarse, fine, settings.tol):
            return replace(comparison, hidden=math.inf, advice=unmet, is_final=True)
        # An output may stand still by chance between two passes.
        shrinkage = (fine.accuracy / scheme.earlier.accuracy) ** ORDERS[1] if scheme.earlier else 0
        return replace(
            comparison,
            earlier=(scheme.earlier, shrinkage) if scheme.earlier else None,
            is_promising=comparison.hidden + comparison.remainder(0) * (comparison.distance or 0) > settings.tol,
            is_final=False,
            horizon=None,
            advice=diagnosis.drift(laws.problem, None, False) if comparison.horizon is not None else comparison.advice,
        )

    def refined(self, fit: tuple[Volumes, Volumes], reference: tuple[Volumes, Volumes], goal: Goal) -> "Passes | None":
        finer = self.scheme.finer(fit[1], goal.reduction)
        return Passes(finer, self.first_reduction, distances=self.distances) if finer else None


class FiniteVolumes:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Passes]:
        dimension = len(context.problem.space)
        scheme = Upwind.on(context, Grid.of(context.problem, count := FIRST[dimension]))
        while scheme.unresolved > context.settings.tol and count < MOST_FIRST[dimension]:
            scheme = Upwind.on(context, Grid.of(context.problem, count := 2 * count))
        yield Passes.of(scheme, Volumes, earlier, 0.3)

    def relaxation(self, context: Context, solution: Model) -> None:
        return None


METHOD = FiniteVolumes()
