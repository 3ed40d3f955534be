"""A problem that is fitted whole, on cells that are refined until its residual meets a target."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pdesym.compiler.quadrature import point_inputs
from pdesym.methods.collocation.comparison import compared, if_well_posed, largest_residual, perturbed
from pdesym.methods.collocation.fitting import FAINT, Fit, Fitter, Minimum, Networks, fits_in_memory, work_of
from pdesym.methods.collocation.least_squares import LeastSquares, Samples
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.methods.collocation.refinement import ROUGH, ROUNDING, SPILL, Refiner, first_target, is_stalled
from pdesym.methods.collocation.regularisation import regularised, report, reweighted
from pdesym.methods.collocation.sparse import refiner_for
from pdesym.methods.collocation.start import first_guess, first_mesh
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.interfaces import order
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.estimate import SLOWEST
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.outcome import Outcome
from pdesym.training.continuation import Continuation
from pdesym.training.linearisation import Linearisation
from pdesym.training.optimisers import LevenbergMarquardt

SECOND_START = 2000
"""Parameters up to which starting afresh is cheap enough to do as a precaution against straying to another solution."""
GRADED = 0.1
"""The exponent of a cell's volume once the error has proved far larger than the mean residual."""
NEWTON_STEPS, CONTINUATION_STEPS = 30, 70
ALGEBRAIC = 0.65
"""By which a third more degrees shrink the error of a field that has a kink at each reading."""
SHORTEST_STEP = 0.1
"""Of a Newton step, where there is an easier problem to fall back on."""
DATA_WEIGHTS = 1e-4, 1e-2
"""The bounds on the least weight of the data. Their pull on the solution goes with its square."""


@dataclass(frozen=True, kw_only=True)
class SteadyFitter(Fitter):
    continues: bool = False
    """Whether flat fields are led to a solution by continuation."""
    persists: bool = True
    """Whether to go on with short or damped steps where Newton's method fails."""

    def minimise(self, guesses: Networks, samples: Samples, mass: MassMatrix) -> tuple[Minimum, Linearisation]:
        (guess,), newton = guesses, LevenbergMarquardt(self.context.monitor.tick, accuracy=self.accuracy)
        if not self.persists:
            newton = replace(newton, shortest=SHORTEST_STEP, damps=False)
        guess = self._placed(guess, samples)
        if self.continues and float(guess.coefficients.abs().max()) <= FAINT:
            continuation = Continuation(newton, lambda v: float(mass.values(v).norm()))
            return self._trained(guess, samples, newton, continuation, CONTINUATION_STEPS)
        return self._trained(guess, samples, newton, newton, NEWTON_STEPS)

    def _placed(self, guess: Chebyshev, samples: Samples) -> Chebyshev:
        """y(T) = 0 tells nothing of T while y is flat, or T is out of range. Then y is first fitted without it."""
        terms, problem = self.system.terms, self.context.problem
        apart = [not t.term.interface and t.kernel.is_located and not t.kernel.locations for t in terms]
        if not any(apart):
            return guess
        centre = point_inputs(problem, problem.bounds.mean(0)[None])
        is_astray = any(guess.bind(t.kernel, centre).error > FAINT for t, is_apart in zip(terms, apart) if is_apart)
        if not is_astray and float(guess.coefficients.abs().max()) > FAINT:
            return guess
        others = [points.take(points.cell[:0]) if is_apart else points for points, is_apart in zip(samples, apart)]
        newton = LevenbergMarquardt(self.context.monitor.tick, accuracy=self.accuracy)
        guess = guess.with_constants(self.context.guesses)
        (fitted,) = self._trained(guess, others, newton, newton, NEWTON_STEPS)[0].networks
        return fitted.with_constants(self.context.guesses)


@dataclass(frozen=True)
class Steady:
    fitter: Fitter
    refiner: Refiner
    target: float
    first: Networks | Fit
    """The guesses, or a fit of them."""
    trail: list[Chebyshev] = field(default_factory=list)
    """Every fit so far, in this pass and the earlier ones."""

    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        guesses = tuple(model for model in earlier if isinstance(model, Chebyshev))
        # A fresh start from flat fields may lead to another solution than the one that is being continued.
        context, refiner = context.starting_from(guesses[0]) if guesses else context, refiner_for(context)
        context.monitor.activity = "refining"
        guesses = guesses or (first_guess(context, first_mesh(context), refiner.first_basis()),)
        fitter: Fitter = SteadyFitter(system=LeastSquares(context), continues=context.may_be_nonunique)
        fitter = regularised(fitter) if context.problem.penalties else fitter
        return cls(fitter, refiner, first_target(context), guesses)

    def fits(self, most_work: float = math.inf) -> Iterator[Fit]:
        """Up to the first that meets the target, or the last that can be afforded."""
        fit, step, residuals = self.first if isinstance(self.first, Fit) else self.fitter.fit(self.first), None, []
        while True:
            residuals.append(fit.residual)
            fit.record()
            yield fit
            if lighter := self._with_less_data(fit) or reweighted(fit):
                fit = lighter
                continue
            if fit.residual <= self.target or work_of(fit.network) > most_work or is_stalled(residuals):
                return
            if len(residuals) > 1 and fit.residual > SLOWEST * residuals[-2] and self._is_stuck(fit):
                return
            step = self.refiner.step(fit, self.target, step)
            if not step or not fits_in_memory(fit.fitter.context, step.networks[0]):
                return
            fit.linearisation = None
            may_have_strayed = not fit.minimum.converged or (fit.residual > ROUGH and _is_small(step.networks))
            fit = fit.fitter.fit(self._afresh(step.networks) if may_have_strayed else step.networks)

    def fit(self) -> Fit:
        return deque(self.fits(), 1)[0]

    def solve(self, most_work: float) -> Generator[Outcome, None, Fit | None]:
        for fit in self.fits(most_work):
            self.trail.append(fit.network)
            yield Outcome(self._models(fit), advice=(largest_residual([fit], is_unfinished=True),))
        return fit

    def enriched(self, fit: Fit) -> Fit:
        context, guesses, _ = fit.fitter.context, self.refiner.finer(fit), fit.stability
        weight = fit.fitter.data_weight / 3 if context.problem.data else 1
        fitter = replace(fit.fitter, data_weight=weight, accuracy=fit.fitter.accuracy / 2)
        # A rough fit on the way may have strayed to another solution. A fresh start shows that.
        for start in dict.fromkeys([self._afresh(guesses) if _is_small(guesses) else guesses, guesses]):
            found = fitter.fit(start)
            if found.minimum.converged and found.residual < max(ROUGH / 10, fit.residual):
                break
        return perturbed(context, found)

    def compare(self, fit: Fit, reference: Fit) -> Comparison:
        comparison = compared([fit], [reference], fit.networks, reference.networks, self.target)
        if reference.residual > min(ROUGH, SLOWEST * fit.residual) and self._is_stuck(fit):
            return replace(comparison, hidden=math.inf, advice=diagnosis.local_minimum(fit.fitter.context.problem))
        if fit.fitter.system.penalty:  # The readings hold up the residual, which then says nothing of the error.
            hidden = 0.0 if reference.minimum.converged else math.inf
            comparison = replace(comparison, ratio=ALGEBRAIC, hidden=hidden, regularisation=report(fit))
            comparison = replace(comparison, is_promising=True, keeps_finer=True, remainder=lambda q: q / (1 - q))
        graded = tuple((_depth(network), network) for network in (*self.trail, reference.network))
        return if_well_posed(replace(comparison, graded=graded), [fit], [reference])

    def refined(self, fit: Fit, reference: Fit, goal: Goal) -> Self | None:
        if reference.residual > SLOWEST * fit.residual and self._is_stuck(fit) and self._is_stuck(reference):
            return None
        first, target = reference if self.refiner.affords(reference.network) else fit, min(self.target, fit.residual)
        if fit.fitter.system.penalty:
            # The residual does not see a fitted field's error, so all cells are split.
            step = self.refiner.step(fit, fit.residual, None, np.ones(len(fit.network.mesh), bool))
            if not step or not fits_in_memory(fit.fitter.context, step.networks[0]):
                return None
            fitter = replace(fit.fitter, data_weight=max(DATA_WEIGHTS[0], fit.fitter.data_weight / 4))
            return replace(self, fitter=fitter, first=step.networks)
        if goal.estimate > SPILL * fit.residual and len(fit.network.mesh) > 1:
            first.fitter = replace(first.fitter, exponent=GRADED)
            target = float(np.linalg.norm(fit.residuals * first.fitter.importance(fit.network.mesh)))
        return replace(self, target=max(ROUNDING, target * goal.reduction), first=first)

    def _models(self, fit: Fit) -> Networks:
        return fit.networks[: fit.fitter.context.settings.modes]

    def _is_stuck(self, fit: Fit) -> bool:
        """Whether a nonlinear fit is resolved, and yet no solution: a local minimum of the residual, as past a fold.

        Finer cells would only gather that residual in a spike. Each derivative magnifies the last coefficients.
        """
        context, problem = fit.fitter.context, fit.fitter.context.problem
        if not context.may_be_nonunique or fit.residual < max(self.target, 1e3 * ROUNDING):
            return False
        highest = max(2, *(order(e.residual, x) for e in problem.equations for x in problem.symbols))
        return bool(fit.residuals.max() > SPILL**highest * self.refiner.decay(fit).max())

    def _afresh(self, guesses: Networks) -> Networks:
        if isinstance(self.fitter, SteadyFitter) and self.fitter.continues:
            return (first_guess(self.fitter.context, guesses[0].mesh, guesses[0].basis),)
        return guesses

    def _with_less_data(self, fit: Fit) -> Fit | None:
        """Noisy data count for less and less, until the equations are a constraint: a penalty method.

        If that spoils the misfit, it is not noise: the unknowns would bend to suit cells that are still too coarse.
        """
        weight, least = fit.fitter.data_weight, float(np.clip(np.sqrt(self.target) / 10, *DATA_WEIGHTS))
        if fit.fitter.system.penalty:
            return None
        if weight <= least or weight * fit.minimum.misfit <= self.target:
            return None
        lighter = replace(fit.fitter, data_weight=max(least, weight / 10)).fit(fit.networks)
        is_resolved = fit.residuals.max() > SPILL * self.refiner.decay(fit).max() or fit.residual < self.target
        return lighter if is_resolved or lighter.minimum.misfit < 3 * fit.minimum.misfit else None


def _is_small(guesses: Networks) -> bool:
    return len(guesses[0].theta) < SECOND_START


def _depth(network: Chebyshev) -> float:
    """A polynomial's points lie closest at a cell's corners, by one over the square of its degree."""
    finest = (network.mesh.widths / np.ptp(network.mesh.bounds, axis=0)).min()
    return float(np.log2(network.basis.degrees.max() ** 2 / finest))
