"""Finite elements in space and Radau's steps in time. Each pass keeps one mesh, which the pass before has refined."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.polynomial import chebyshev

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.methods.elements.admission import has_alternative
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.features import band_widths, following, passing_boxes
from pdesym.methods.elements.first_mesh import GEOMETRY, first_mesh
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.refinement import HIGHEST
from pdesym.methods.elements.roughness import Roughness, finer_space, roughness
from pdesym.methods.elements.semidiscrete import FLOOR, ConsistentRadau, Semidiscrete
from pdesym.methods.elements.tags import Tags
from pdesym.models.base import Model
from pdesym.models.elements import Space
from pdesym.models.mesh_trajectory import MeshTrajectory
from pdesym.models.trajectory import Slab
from pdesym.problem.evolution import evolution
from pdesym.problem.meshing import geometry_error
from pdesym.problem.plates import weak_form_of
from pdesym.problem.weak_form import decline
from pdesym.solver.context import Context
from pdesym.solver.estimate import SLOWEST
from pdesym.solver.outcome import NO_DIGIT
from pdesym.solver.transient import ROUNDING, Scheme, Transient, stored_run
from pdesym.training.stepping import DROPPED, slabs, steps

SCOUT, ROUGHEST = 20, 3e-3
"""The first pass, which shows where the mesh must be fine, is held to this many tolerances, and at most to this."""
REDUCTION = 0.1
"""Of the accuracy, from pass to pass."""
AIM, SPACE_REDUCTION = 1.5, 0.25
"""The second mesh is made for this many tolerances, which lets the third pass end the solve. Then that factor holds."""
TAIL = {1: (0.1, 0.1), 2: (1, 10), 3: (40, 40)}
"""Bounds on the highest degree over the aim. Cells cost little on a line, and more than a pass in a solid."""
GROWTH, REVIEW = 2, 10
"""A step that is much longer than this many growth times damps what should grow. The rate holds for so many steps."""
AHEAD = 1 / 6
"""Of the range: how far ahead growth is looked for, since a coefficient may turn within a long step."""
PASSAGE = 12
"""A step is at most this many times as long as a narrow feature takes to change by a quarter."""
BOLDEST = 3e-3
"""The most that one pass is asked to lower the tails by."""
FURTHER, RETRIES, BLOW_UP = 1.05, 4, 100
"""A breakdown is the solution's own if a finer space gains no such factor in time, and the fields grew by the last."""
JOINED = 12
"""The most steps in a slab."""


@dataclass(frozen=True)
class MeshScheme(Scheme[MeshTrajectory]):
    kernels: Kernels
    tags: Tags
    degree: int
    geometry: float
    """The error of the curved cells."""
    boxes: Array
    """Of the narrow features that pass."""
    aim: float = math.inf
    """The error that the mesh was made for."""
    reached: tuple[float, ...] = ()
    """How long the passes lasted that broke down."""
    margins: list[float] = field(default_factory=list)
    """The tail of each pass over its distance from the next."""
    known: dict[Space, Roughness] = field(default_factory=dict)

    @cached_property
    def system(self) -> Semidiscrete:
        context = self.context
        galerkin = Galerkin(self.kernels, self.tags, self.tags.space(self.degree), context.like, context.monitor.tick)
        return Semidiscrete(context, galerkin, FLOOR * context.scales.size, self.accuracy)

    def slabs(self, unfinished: MeshTrajectory | None) -> Iterator[Slab]:
        system, form, monitor = self.system, evolution(self.context.problem), self.context.monitor
        monitor.record(cells=len(self.tags.mesh), degree=self.degree, parameters=len(system.galerkin.space))
        if self.coarser:
            system.peaks = self.roughness(self.coarser).sizes
        time = unfinished.slabs[-1].end if unfinished else form.start
        if unfinished:
            state = [unfinished.slabs[-1].at(np.array([time]), order)[0] for order in range(max(form.orders))]
        else:
            state = system.initial()
        stages = 6 if system.is_linear and (max(form.orders) > 1 or self.accuracy < 1e-7) else 4
        stepper = ConsistentRadau(system, state, stages, self.accuracy)
        stepper.dither = self.noise, (~system.galerkin.pattern.fixed).to(state[0])
        due, growth, bands = 0, 0.0, np.array(math.inf)
        seen, reach = time, math.inf if system.is_linear else AHEAD * (form.stops[-1] - form.start)
        if self.coarser and not self.kernels.is_linear:
            bands = band_widths(self.kernels.form, self.roughness(self.coarser).ranges)

        def longest(time: float) -> float:
            nonlocal due, growth, seen
            if monitor.steps >= due or time + reach / 4 > seen:
                due, seen = monitor.steps + REVIEW, time + reach
                growth = max(
                    system.growth(min(t, form.stops[-1]), stepper.state) for t in (time, seen)[: 2 - system.is_linear]
                )
            start, end = self.boxes[self.boxes[:, 1, -1] > time, :, -1].T
            passage = np.maximum(start - time, PASSAGE * (end - start)).min(initial=math.inf)
            crossing = (PASSAGE * bands / stepper.speeds.clip(1e-100, 1e100)).min()
            limits = stepper.ceiling, seen - time, GROWTH / max(growth, 1e-300), float(passage), float(crossing)
            return min(self.longest(time), *limits)

        return map(self._gauged, slabs(steps(stepper, time, form.stops, longest, monitor), self.accuracy, JOINED))

    def _gauged(self, slab: Slab) -> Slab:
        """With the function of time added that meets each gauge, which is affine in it."""
        problem, spans = self.context.problem, self.system.galerkin.space.spans
        for number, gauge in self.kernels.form.gauges:
            line = next(e for e in problem.equations if e.position == gauge.position)
            z = chebyshev.chebpts1(len(slab.changes) + 1)
            x = np.tile([float(line.place.fixed.get(c.symbol, c.low)) for c in problem.coordinates], (len(z), 1))
            x[:, -1], step = np.interp(z, [-1, 1], [slab.start, slab.end]), torch.zeros_like(slab.mean)
            step[spans[number]] = float(slab.mean[spans[number]].abs().max()) or 1.0
            before, after = (
                self.trajectory((replace(slab, mean=slab.mean + s),)).evaluate(problem, [line.residual], x)[0]
                for s in (0, step)
            )
            shares = step.new_tensor(chebyshev.chebfit(z, (before / (before - after)).cpu().numpy(), len(z) - 1))
            slab = replace(slab, mean=slab.mean + shares[0] * step, changes=slab.changes + shares[1:, None] * step)
        return slab

    def trajectory(self, slabs: tuple[Slab, ...]) -> MeshTrajectory:
        return MeshTrajectory(slabs, self.accuracy, self.system.galerkin.space, self.context.problem)

    def like(self, run: MeshTrajectory) -> Self:
        tags = Tags.of(self.kernels.form, run.space.mesh.finest)
        return replace(self, accuracy=run.accuracy, tags=tags, degree=max(run.space.degrees))

    def roughness(self, run: MeshTrajectory) -> Roughness:
        if run.space not in self.known:
            is_mine = run.space.mesh.finest is self.tags.mesh and max(run.space.degrees) == self.degree
            self.known[run.space] = roughness((self if is_mine else self.like(run)).system, run)
        return self.known[run.space]

    def finer(self, run: MeshTrajectory, reduction: float) -> Self | None:
        """The degree rises, and the mesh is refined until the tails should match the next aim."""
        found, accuracy = self.roughness(run), self.accuracy * REDUCTION
        if accuracy < ROUNDING:
            return None
        is_capped = self.degree >= HIGHEST[self.tags.mesh.dimension] or self._has_penalty
        aim = min(AIM * self.context.settings.tol, SPACE_REDUCTION * self.aim)
        margin = np.clip(self.margins[-1] if self.margins else math.inf, *TAIL[self.tags.mesh.dimension])
        needed = float(np.clip(margin * aim / found.errors.max(), BOLDEST, REDUCTION if is_capped else 1e3))
        tags, degree = finer_space(self.tags, self.degree, found, needed)
        return replace(self, accuracy=accuracy, coarser=run, tags=tags, degree=degree, aim=aim)

    def ratio(self, coarse: MeshTrajectory, fine: MeshTrajectory, distances: tuple[float, ...]) -> float:
        """By the tails, or as the passes have shown, but at most the squared ratio of the degrees, as at a crack."""
        before, after = (self.roughness(run).errors.max() for run in (coarse, fine))
        if (found := self.roughness(coarse)).early.sum() < found.tails.squares.sum() / 2:  # Layers have their own.
            self.margins.append(before / max(distances[-1], 1e-300))
        seen = distances[-1] / max(distances[-2], 1e-300) if distances[1:] else 0.0
        slowest = min(SLOWEST, (max(coarse.space.degrees) / max(fine.space.degrees)) ** 2)
        ratio = min(slowest, max(math.sqrt(after / before), seen, self._has_penalty))
        return max(ratio, super().ratio(coarse, fine, distances))

    @property
    def _has_penalty(self) -> bool:
        """As a plate has. Its error does not show in the tails."""
        return self.kernels.form.has_supports

    def instead(self, broken: MeshTrajectory) -> Self | None:
        """Wiggles may have led where the equations fail. Finer spaces are tried while they get further."""
        context, (start, end) = self.context, broken.edges[[0, -1]]
        if end - start > FURTHER * max(self.reached, default=0) and len(self.reached) < RETRIES:
            found = self.roughness(broken)
            needed = max(REDUCTION, self.accuracy / found.errors.max())
            tags, degree = finer_space(self.tags, self.degree, found, needed)
            return replace(self, tags=tags, degree=degree, reached=(*self.reached, end - start))
        half, last = broken.states(np.array([(start + end) / 2, end])).abs().amax(1).tolist()
        is_bounded = last < BLOW_UP * half and not self.coarser
        if is_bounded and context.settings.method == "auto" and has_alternative(context.problem):
            decline(context.problem.equations[0].position, "equations on which their steps break down")
        return None

    def longest(self, time: float) -> float:
        """The steps of a pass that did not resolve the solution followed its errors."""
        is_guide = self.coarser and self.roughness(self.coarser).errors.max() < NO_DIGIT / 10
        return super().longest(time) if is_guide else math.inf

    def hidden(self, run: MeshTrajectory) -> tuple[float, Diagnostic | None]:
        return self.geometry + DROPPED * run.accuracy, None


def transient(context: Context, earlier: tuple[Model, ...]) -> Transient[MeshTrajectory]:
    """An earlier solution is taken up unless its curved cells are too rough."""
    kernels, tol = Kernels(form := weak_form_of(context.problem)), context.settings.tol
    dimension, accuracy = len(form.problem.space), min(SCOUT * tol, ROUGHEST)
    context.monitor.activity, boxes = "meshing", passing_boxes(form)
    stored = stored_run(earlier)
    degree = int(np.clip(round(1.5 - math.log10(accuracy)), 4, 9 if dimension < 3 else 4))
    if (
        isinstance(stored, MeshTrajectory)
        and (error := geometry_error(form.problem, stored.space.mesh.finest)) <= tol / 10
    ):
        tags = Tags.of(form, stored.space.mesh.finest)
    else:
        at_start = context.with_guesses(context.problem.bounds[:1, -1], accuracy)
        (tags, error), earlier = first_mesh(at_start, kernels, GEOMETRY[dimension] * tol), ()
        tags = following(tags, boxes)
    scheme = MeshScheme(context, accuracy, kernels, tags, degree, error, np.concatenate([b for b, _ in boxes]))
    return Transient.of(scheme, MeshTrajectory, earlier, REDUCTION)
