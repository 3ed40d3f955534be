"""Finite elements under the adaptive loop. Three degrees on one mesh give the estimate; the highest is the answer."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pdesym.geometry.bisection import bisected
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.boundary_layers import with_boundary_layers
from pdesym.methods.elements.comparison import Convergence, compared
from pdesym.methods.elements.eigen import eigenpairs
from pdesym.methods.elements.first_mesh import GEOMETRY, first_degree, first_mesh
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.inverse import inferred
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.refinement import HIGHEST, refined
from pdesym.methods.elements.relaxation import ElementRelaxation
from pdesym.methods.elements.steady import flat, steady
from pdesym.methods.elements.tags import Tags
from pdesym.methods.elements.transient import transient
from pdesym.models.base import Model
from pdesym.models.elements import Elements
from pdesym.problem.meshing import geometry_error
from pdesym.problem.plates import weak_form_of
from pdesym.solver import diagnosis
from pdesym.solver.branches import CLOSE
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.method import Comparison, Discretisation, Goal, Relaxation
from pdesym.solver.outcome import Outcome

HEAVY = 3e6
"""Entries in the cells' matrices from which several threads pay."""
PASSES = 10
"""That may be spent before a first digit is resolved."""
HOPEFUL = {2: 0.6, 3: 1.2}
"""Of the tolerance: a predicted estimate that is worth trying for, by dimension. In space a finer mesh is dear."""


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
    error: float = math.inf
    """Of the fields in the pass before."""
    fits: dict[int, Fit] = field(default_factory=dict)
    """By degree."""
    convergence: dict[int, Convergence | None] = field(default_factory=dict)
    ends: list[Fit] = field(default_factory=list)
    """Gets the last fit, if refining the cells cannot help it."""

    def galerkin(self, degree: int) -> Galerkin:
        return Galerkin(self.kernels, self.tags, self.tags.space(degree), self.context.like, self.context.monitor.tick)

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
                    is_known = start and not self.kernels.is_linear
                    theta = start[0].on(galerkin.space).theta if is_known else flat(context, galerkin)
                    galerkin.stabilise(theta, start[0].unknowns if start else context.guesses)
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
            if fit.error == math.inf and self.error < CLOSE:  # What a coarser mesh has solved stands.
                return None
            yield Outcome(self._answer(fit), advice=(fit.advice or diagnosis.no_estimate(self.context.problem),))
            if fit.is_final and not (self.kernels.form.multipliers and degree == 2):  # Those need an inner vertex.
                break
        return fit

    def enriched(self, fit: Fit) -> Fit:
        return self._fit(self.degree) if fit.error < math.inf else fit

    def compare(self, fit: Fit, reference: Fit) -> Comparison:
        fits = [self.fits[degree] for degree in range(self.degree - 2, self.degree + 1) if degree in self.fits]
        comparison, self.convergence[self.degree] = compared(self.context, self.tags, fits, self.geometry)
        if (now := self.convergence[self.degree]) and self.error < CLOSE and not self.context.problem.is_eigenproblem:
            comparison = replace(
                comparison, earlier=(self.trail[-1][1], min(1.0, float(now.errors.max()) / self.error))
            )
        is_rounding = bool(reference.is_final and self.trail)
        return replace(
            comparison,
            is_final=comparison.is_final and not is_rounding,
            is_promising=comparison.is_promising and len(self.trail) < PASSES,
            graded=self._graded(reference),
        )

    def refined(self, fit: Fit, reference: Fit, goal: Goal) -> Self | None:
        tags, tol, trail = self.tags, self.context.settings.tol, self._graded(reference)
        if reference.is_final or self.geometry * reference.sensitivity > goal.estimate / 2:
            self.ends.append(reference)
            return None
        if (convergence := self.convergence[self.degree]) is None:
            everywhere = bisected(tags.mesh, np.ones(len(tags.mesh), bool))
            return None if self.error < CLOSE else replace(self, tags=tags.refined(everywhere), fits={})
        following, dimension = (
            replace(self, trail=trail, error=max(float(convergence.errors.max()), 1e-300)),
            tags.mesh.dimension,
        )
        walls = with_boundary_layers(tags, self.kernels, reference.models[0], self.degree)
        if len(walls.mesh) > len(tags.mesh):
            return replace(following, tags=walls, start=reference.models, fits={})
        # A higher degree on this mesh reuses solutions, and is tried once.
        for degree in range(self.degree + 1, min(self.degree + 4 - dimension, HIGHEST[dimension]) + 1):
            predicted = goal.estimate * (self.degree / degree) ** convergence.power(convergence.ratio)
            if predicted < HOPEFUL[dimension] * tol and len(self.fits) == 3:
                return replace(following, degree=degree)
        errors = np.pad(convergence.errors, (0, len(tags.lives) - len(convergence.last))).clip(1e-100, 1)
        tags, degree = refined(tags, self.degree, reference, errors, goal.reduction, goal.field_error <= tol)
        if len(tags.mesh) > len(self.tags.mesh):
            return replace(following, tags=tags, degree=degree, start=reference.models, fits={})
        return replace(following, degree=degree) if degree > self.degree else None


class FiniteElements:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Discretisation[Any]]:
        yield from [transient(context, earlier)] if context.problem.time else self._steady(context, earlier)

    def _steady(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Adaptive]:
        """An earlier solution's mesh is kept unless its curved cells are too rough."""
        kernels, tol = Kernels(form := weak_form_of(context.problem)), context.settings.tol
        start, degree = tuple(m for m in earlier if isinstance(m, Elements)), first_degree(form, tol)
        context.monitor.activity, accuracy = "meshing", GEOMETRY[len(form.problem.space)] * tol
        if start and (error := geometry_error(context.problem, start[0].space.mesh.finest)) <= max(accuracy, tol / 10):
            tags, degree = Tags.of(form, start[0].space.mesh.finest), max(degree, *start[0].space.degrees)
        else:
            tags, error = first_mesh(context, kernels, accuracy)
        context = context.starting_from(earlier[0]) if earlier and not start and context.takes_a_guess else context
        yield (first := Adaptive(context, kernels, tags, degree, error, start))
        if first.ends and (finer := first_mesh(context, kernels, accuracy / first.ends[0].sensitivity))[1] < error / 2:
            yield Adaptive(context, kernels, finer[0], degree, finer[1], first.ends[0].models)

    def relaxation(self, context: Context, solution: Model) -> Relaxation | None:
        """The lowest of the three degrees is accurate enough, if it has that solution."""
        found = next(self._steady(context, (solution,) * isinstance(solution, Elements)))
        context.monitor.activity = "relaxing"
        rough = ElementRelaxation(context, solution, found.galerkin(found.degree - 2))
        return rough if rough.holds(solution) else ElementRelaxation(context, solution, found.galerkin(found.degree))


METHOD = FiniteElements()
