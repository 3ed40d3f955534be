"""Finite elements under the adaptive loop. Three degrees on one mesh give the estimate; the highest is the answer."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative
from pdesym.errors import Diagnostic
from pdesym.geometry.bisection import bisected
from pdesym.geometry.mesh import mapped_rules
from pdesym.geometry.search import Search
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.corners import corners_of
from pdesym.methods.elements.eigen import aligned, eigenpairs
from pdesym.methods.elements.first_mesh import GEOMETRY, first_degree, first_mesh
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.inverse import inferred
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.refinement import refined
from pdesym.methods.elements.relaxation import ElementRelaxation
from pdesym.methods.elements.steady import steady
from pdesym.methods.elements.tags import Tags
from pdesym.models.base import Model
from pdesym.models.elements import Elements, Space
from pdesym.problem.meshing import geometry_error
from pdesym.problem.plates import weak_form_of
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.method import Comparison, Goal, Relaxation
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import NO_DIGIT, Outcome
from pdesym.solver.outputs import HALVINGS

HEAVY = 3e6
"""Entries in the cells' matrices from which several threads pay."""
NEIGHBOURHOOD = 0.02
"""Of the domain's diagonal."""
GROWTH = 2
"""By how much one more degree may change the response to a smooth load."""
PASSES = 10
"""That may be spent before a first digit is resolved."""
SINGULAR_ORDER = 4
"""At a corner the error falls as the degree to the power -4a, and a is at most one."""


def remainder(degree: int, fastest: float, most: float, ratio: float) -> float:
    """The error over the last change, if it goes as a power of the degree and the last two changes have this ratio."""
    powers = np.geomspace(fastest, 0.1, 60)
    coarse, middle = ((degree / lower) ** powers for lower in (degree - 2, degree - 1))
    return float(min(most, np.interp(ratio, (middle - 1) / (coarse - middle), 1 / (middle - 1))))


@dataclass(frozen=True)
class Adaptive:
    context: Context
    kernels: Kernels
    tags: Tags
    degree: int
    geometry: float
    """The error of the curved cells."""
    start: tuple[Elements, ...] = ()
    trail: tuple[tuple[float, Model], ...] = ()
    fits: dict[int, Fit] = field(default_factory=dict)
    """By degree."""
    errors: list[Array] = field(default_factory=list)
    ends: list[Fit] = field(default_factory=list)
    """Gets the last fit, if refining the cells cannot help it."""

    def galerkin(self, degree: int) -> Galerkin:
        form = self.kernels.form
        degrees = tuple(degree - (f in form.lowered) for f in range(len(form.problem.fields)))
        space = Space(Search(self.tags.mesh.isoparametric(degree)), self.tags.lives, degrees)
        return Galerkin(self.kernels, self.tags, space, self.context.like, self.context.monitor.tick)

    def _fit(self, degree: int) -> Fit:
        if degree not in self.fits:
            context, mesh, before = self.context, self.tags.mesh, self.fits.get(degree - 1)
            start = before.models if before and before.error < math.inf else self.start
            size = len(self.tags.lives) * math.comb(degree + mesh.dimension, degree)
            context.monitor.tick()
            with threads(context.threads if len(mesh) * size**2 > HEAVY else 1):
                galerkin = self.galerkin(degree)
                if context.problem.is_eigenproblem:
                    self.fits[degree] = eigenpairs(context, galerkin, start)
                else:
                    driver = inferred if context.problem.unknowns else steady
                    self.fits[degree] = driver(context, galerkin, start[0] if start else None)
            context.monitor.record(cells=len(mesh), degree=degree, parameters=len(galerkin.space))
        return self.fits[degree]

    def _answer(self, fit: Fit) -> tuple[Elements, ...]:
        return fit.models[: self.context.settings.modes]

    def _graded(self, fit: Fit) -> tuple[tuple[float, Model], ...]:
        mesh = self.tags.mesh
        depth = math.log2(np.ptp(mesh.vertices, axis=0).max() * self.degree**2 / mesh.widths.min())
        return (*self.trail, (depth, fit.models[0]))

    def solve(self, most_work: float) -> Generator[Outcome, None, Fit | None]:
        self.context.monitor.activity = "refining"
        for degree in (self.degree - 2, self.degree - 1):
            fit = self._fit(degree)
            if fit.is_final and self.trail:  # The matrix was regular on coarser meshes, so this is rounding.
                return None
            yield Outcome(self._answer(fit), advice=(fit.advice or diagnosis.no_estimate(self.context.problem),))
            if fit.is_final:
                break
        return fit

    def enriched(self, fit: Fit) -> Fit:
        return self._fit(self.degree) if fit.error < math.inf else fit

    def compare(self, fit: Fit, reference: Fit) -> Comparison:
        problem, mesh, finest = self.context.problem, self.tags.mesh, self._answer(reference)
        advice = reference.advice or diagnosis.roughest(problem, mesh.boxes[reference.tails.energy.max(0).argmax()])
        work = len(finest[0].theta) * self.degree ** (2 * mesh.dimension)
        is_final = reference.is_final and not self.trail
        comparison = Comparison(finest, finest, 1, advice, math.inf, is_final, distance=0, work=work)
        if reference.error == math.inf:
            return replace(comparison, uncertainties=reference.uncertainties)
        rough = self.fits[self.degree - 2]
        coarser, middle = (
            aligned(self.context, f.models, finest) if problem.is_eigenproblem else f.models for f in (rough, fit)
        )
        before, last, notes = self._changes(coarser, middle, finest, reference.conflicts)
        ratios = last / before.clip(1e-300) if rough.error < math.inf else np.ones(len(last))
        is_smooth = not (corners_of(self.tags).is_singular.any() or len(reference.conflicts))
        most = float(np.clip(1 / (2 * last.max() + 1e-300), 1, HALVINGS))  # No error is much above one.
        left = partial(remainder, self.degree, 1.2 * self.degree if is_smooth else SINGULAR_ORDER, most)
        self.errors[:] = [last * [left(ratio) for ratio in ratios]]
        hidden = (
            reference.error + self.geometry * reference.sensitivity + (math.inf if len(reference.unresolved) else 0)
        )
        if fit.stability and reference.stability and not 1 / GROWTH < reference.stability / fit.stability < GROWTH:
            hidden, advice = math.inf, diagnosis.ill_posed(problem)
        elif self.geometry * reference.sensitivity > NO_DIGIT / 10 > self.geometry * 1e3:
            advice = diagnosis.ill_posed(problem)
        is_unresolved = last.max() > NO_DIGIT / 10 or len(reference.unresolved)
        return replace(
            comparison,
            models=middle,
            ratio=float(ratios[self.errors[0].argmax()]),
            advice=advice,
            hidden=hidden,
            is_final=abs(reference.clash - fit.clash) < (reference.clash - self.context.settings.tol) / 10,
            is_promising=bool(is_unresolved) and len(self.trail) < PASSES,
            keeps_finer=True,
            remainder=left,
            coarser=coarser[0],
            distance=float(last.max()),
            notes=notes,
            uncertainties=reference.uncertainties,
            graded=self._graded(reference),
        )

    def _changes(
        self, coarser: tuple[Elements, ...], middle: tuple[Elements, ...], finest: tuple[Elements, ...], jumps: Array
    ) -> tuple[Array, Array, tuple[Diagnostic, ...]]:
        """By field, from each degree to the next. Where a velocity jumps, the pressure is not square-integrable."""
        problem, mesh, multipliers = self.context.problem, self.tags.mesh, [*self.kernels.form.multipliers]
        rules, count = [*mapped_rules(mesh, np.arange(len(mesh)), 2 * self.degree)], len(problem.fields)
        x = np.vstack([rule.x.reshape(-1, mesh.dimension) for rule in rules])
        weights = np.concatenate([(rule.scales * rule.weights).ravel() for rule in rules])
        weights = weights * self.tags.lives[:count, np.concatenate([r.cells.repeat(len(r.points)) for r in rules])]
        notes: tuple[Diagnostic, ...] = ()
        if multipliers and len(jumps):
            from scipy.spatial import KDTree

            radius = NEIGHBOURHOOD * float(np.linalg.norm(np.ptp(problem.bounds, axis=0)))
            weights[multipliers] *= KDTree(jumps).query(x, distance_upper_bound=radius)[0] > radius
            notes = (diagnosis.unbounded(problem, [problem.fields[f].name for f in multipliers], radius),)
        norm, changes, fields = Norm.weighted(problem, x, weights), [], [*map(Derivative, range(count))]
        for models in zip(coarser, middle, finest):
            a, b, c = (
                np.hstack([m.in_cells(fields, r.cells, r.points).flatten(1).cpu().numpy() for r in rules])
                for m in models
            )
            changes.append(
                [norm.errors(c + a - b, c, self.context.scales.size), norm.errors(b, c, self.context.scales.size)]
            )
        before, last = np.max(changes, 0)
        return before, last, notes

    def refined(self, fit: Fit, reference: Fit, goal: Goal) -> Self | None:
        tags, tol, trail = self.tags, self.context.settings.tol, self._graded(reference)
        if reference.is_final or self.geometry * reference.sensitivity > goal.estimate / 2:
            self.ends.append(reference)
            return None
        if reference.error == math.inf:
            return replace(
                self, tags=tags.refined(bisected(tags.mesh, np.ones(len(tags.mesh), bool))), fits={}, errors=[]
            )
        errors = np.pad(self.errors[0], (0, len(tags.lives) - len(self.errors[0]))).clip(1e-100, 1)
        tags, degree = refined(tags, self.degree, reference, errors, goal.reduction, goal.field_error <= tol)
        if len(tags.mesh) > len(self.tags.mesh):
            return replace(self, tags=tags, degree=degree, start=reference.models, trail=trail, fits={}, errors=[])
        return replace(self, degree=degree, trail=trail, errors=[]) if degree > self.degree else None


class FiniteElements:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Adaptive]:
        """An earlier solution's mesh is kept unless its curved cells are too rough."""
        form, tol = weak_form_of(context.problem), context.settings.tol
        start, degree = tuple(m for m in earlier if isinstance(m, Elements)), first_degree(form, tol)
        context.monitor.activity, accuracy = "meshing", GEOMETRY[len(form.problem.space)] * tol
        if start and (error := geometry_error(context.problem, start[0].space.mesh.finest)) <= max(accuracy, tol / 10):
            tags, degree = Tags.of(form, start[0].space.mesh.finest), max(degree, *start[0].space.degrees)
        else:
            tags, error = first_mesh(form, tol, accuracy)
        context = context.starting_from(earlier[0]) if earlier and not start and context.takes_a_guess else context
        yield (first := Adaptive(context, Kernels(form), tags, degree, error, start))
        if first.ends and (finer := first_mesh(form, tol, accuracy / first.ends[0].sensitivity))[1] < error / 2:
            yield Adaptive(context, first.kernels, finer[0], degree, finer[1], first.ends[0].models)

    def relaxation(self, context: Context, solution: Model) -> Relaxation | None:
        """One degree lower is accurate enough."""
        found = next(self.discretisations(context, (solution,) * isinstance(solution, Elements)))
        return ElementRelaxation(context, solution, found.galerkin(found.degree - 1))


METHOD = FiniteElements()
