"""The reduced objective: what is minimised, as a function of the design variables alone, and its derivatives."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import SpecError, UnsupportedError
from pdesym.problem.record import OBJECTIVE, Definition, Equation, Place, Problem, Unknown
from pdesym.rewriting.adjoint import adjoint_of
from pdesym.rewriting.optimality import controls, held
from pdesym.solver.outcome import NO_DIGIT
from pdesym.studies.bounds import scale_of
from pdesym.studies.study import Study, estimate_of, guessing


@dataclass(frozen=True)
class Measured:
    values: Array
    errors: Array


@dataclass
class ReducedObjective:
    study: Study
    variables: list[Unknown]
    size: float
    """Of the objective. Adding it to a value that may be zero lets the solver judge that by its absolute error."""
    _dependent: list[tuple[Array, dict[str, float]]] = field(default_factory=list)
    """The other unknowns, at each design that has been solved."""
    _known: dict[tuple[str, float, bool], Measured] = field(default_factory=dict)

    def __post_init__(self) -> None:
        problem = self.study.standard.problem
        self.low, self.high = np.array([(float(u.low), float(u.high)) for u in self.variables]).T
        self.scales, self.adjoint = np.array([*map(scale_of, self.variables)]), None
        # Stepping an evolution a few more times is quicker than solving it together with its backward adjoint.
        self.has_controls = bool(controls(problem))
        with suppress(UnsupportedError):
            self.adjoint = None if problem.time and not self.has_controls else adjoint_of(problem)

    def named(self, p: Array) -> dict[str, float]:
        return {u.symbol.name: value for u, value in zip(self.variables, p.tolist())}

    def guesses_at(self, p: Array) -> dict[str, float]:
        """From the nearest design, so that they stay on one branch."""
        return min(
            self._dependent, key=lambda known: float(np.linalg.norm((known[0] - p) / self.scales)), default=(p, {})
        )[1]

    def sizes(self, p: Array) -> Array:
        return np.asarray(np.clip(np.abs(p), self.scales / 30, self.high - self.low))

    def steps(self, p: Array, accuracy: float) -> Array:
        """They balance a central difference's truncation against the solves' errors."""
        return np.asarray(self.sizes(p) * min(accuracy ** (1 / 3), 0.1))

    def value(self, p: Array, accuracy: float) -> float:
        """Infinite where the problem cannot be solved."""
        return float(self._solved(p, accuracy, self.has_controls).values[0])

    @np.errstate(invalid="ignore")
    def gradient(self, p: Array, accuracy: float) -> Measured:
        if self.adjoint:
            found = self._solved(p, accuracy, True)
            if self.has_controls or np.isfinite(found.values).all():
                return Measured(found.values[1:], found.errors[1:])
            self.adjoint = None if self.value(p, accuracy) < math.inf else self.adjoint
        return self._differences(p, accuracy, 1)

    @np.errstate(invalid="ignore")
    def checked_gradient(self, p: Array, accuracy: float) -> Measured:
        """Its errors include the truncation, which a difference over half the step shows."""
        found = self.gradient(p, accuracy)
        if self.adjoint:
            return found
        finer = self._differences(p, accuracy, 1 / 2)
        return Measured(finer.values, finer.errors + np.abs(finer.values - found.values) / 2)

    @np.errstate(invalid="ignore")
    def hessian(self, p: Array, accuracy: float, free: list[int]) -> Measured:
        steps = np.diag(self.steps(p, accuracy))[free]
        rows = [self._slope(partial(self.gradient, accuracy=accuracy), p, step) for step in steps]
        values, errors = np.array([(row.values[free], row.errors[free]) for row in rows]).transpose(1, 0, 2)
        return Measured((values + values.T) / 2, errors)

    def _differences(self, p: Array, accuracy: float, share: float) -> Measured:
        function = partial(self._solved, accuracy=accuracy, with_gradient=False)
        slopes = [self._slope(function, p, step) for step in np.diag(share * self.steps(p, accuracy))]
        return Measured(*np.array([(slope.values[0], slope.errors[0]) for slope in slopes]).T)

    def _slope(self, function: Callable[[Array], Measured], p: Array, step: Array) -> Measured:
        """Of second order, and one-sided near a bound."""
        side = int((p - step < self.low).any()) - int((p + step > self.high).any())
        stencil = {0: -1.5 * side, side: 2 * side, 2 * side: -0.5 * side} if side else {-1: -0.5, 1: 0.5}
        near, weights = [function(p + k * step) for k in stencil], np.array([*stencil.values()]) / step.sum()
        return Measured(
            weights @ np.array([m.values for m in near]), np.abs(weights) @ np.array([m.errors for m in near])
        )

    def _solved(self, p: Array, accuracy: float, with_gradient: bool) -> Measured:
        if (key := (f"{(p / self.scales).round(13).tolist()}", accuracy, with_gradient)) not in self._known:
            self._known[key] = self._measured(p, accuracy, with_gradient)
        return self._known[key]

    def _measured(self, p: Array, accuracy: float, with_gradient: bool) -> Measured:
        units = np.array([1, *(self.sizes(p) if with_gradient else ())])
        failed = Measured(np.full(len(units), math.inf), np.full(len(units), math.inf))
        try:
            problem = held(self._problem(units), self.named(p))
            solution = self.study.trial(guessing(problem, self.guesses_at(p)), accuracy)
        except SpecError:
            return failed
        found, estimate = np.array(list(solution.summary.outputs.values()), float), estimate_of(solution)
        if not estimate < NO_DIGIT / 10 or np.isnan(found).any():
            return failed
        others = {name: value for name, value in solution.summary.unknowns.items() if value is not None}
        if not all(u.low <= others.get(u.symbol.name, u.low) <= u.high for u in problem.unknowns):
            return failed
        self._dependent.append((p, others))
        self.study.monitor.record(objective=float(found[0] - self._offset), unknowns=self.named(p))
        return Measured((found - self._offset) / units, estimate * np.abs(found) / units)

    @property
    def _offset(self) -> float:
        return float(f"{2.1 * self.size:.3g}")

    def _problem(self, units: Array) -> Problem:
        """Its outputs are the objective, and its change over each variable's size if the adjoint is solved too."""
        problem, terms = self.study.standard.problem, []
        goal = problem.optimisation
        assert goal
        if len(units) > 1 and (adjoint := self.adjoint):
            terms = [adjoint.gradient[u.symbol] * float(unit) for u, unit in zip(self.variables, units[1:])]
            dependent = (u.symbol for u in problem.unknowns if u not in self.variables)
            stationary = (Equation(adjoint.gradient[s], 0 * s, Place(), goal.position) for s in dependent)
            problem = replace(adjoint.problem, equations=(*adjoint.problem.equations, *stationary))
        terms = [goal.sign * goal.expression, *terms]
        outputs = (Definition(f"{OBJECTIVE} {n}", term + self._offset, goal.position) for n, term in enumerate(terms))
        return replace(problem, outputs=tuple(outputs), exact=(), optimisation=goal if len(units) > 1 else None)
