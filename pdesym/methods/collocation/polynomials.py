"""The default way of solving: passes of adaptive Chebyshev fits, each checked against a finer one."""

import math
from dataclasses import replace

import numpy as np

from pdesym.arrays import Flags
from pdesym.methods.collocation.adaptation import DECAY, ROUNDING, late_sizes, residual_of
from pdesym.methods.collocation.fitting import GRID_DIMENSIONS, HEAVY, Fit, work_of
from pdesym.methods.collocation.marching import Sweep, models_of, refit, share_of, sweep
from pdesym.methods.collocation.refinement import Networks, Refiner
from pdesym.methods.collocation.spectrum.survey import survey
from pdesym.models.base import Model, Partial, TimeSlabs
from pdesym.models.chebyshev import Chebyshev
from pdesym.solver import diagnosis
from pdesym.solver.branches import Branches
from pdesym.solver.context import Context
from pdesym.solver.estimate import Assessment, assess
from pdesym.solver.minima import Minima
from pdesym.solver.outcome import NO_DIGIT, Outcome

LOOSEST = 3e-3
"""Above this residual, even a loose tolerance cannot be vouched for."""
CHEAP = HEAVY / 10
"""The work up to which a pass is spent on telling a small output from zero."""


def solve_with_polynomials(context: Context, earlier: tuple[Model, ...] = ()) -> None:
    """Offers each outcome to `shop.best`, until one meets the tolerance or passes stop helping."""
    hints = _hints(earlier)
    if context.problem.is_eigenproblem:
        first, doubt = survey(context, hints[0][0] if hints else None)
        if doubt:
            context.best.replace(Outcome(models_of(context, [first.networks]), advice=(doubt,), is_final=True))
        else:
            _passes(context, [first.networks], None, first)
        return
    if hints and isinstance(earlier[0], Partial):
        rest = sweep(context, _first_target(context), [], None, hints)
        if _broke_down(context, rest):
            return
        hints = rest.networks
    elif hints and context.takes_a_guess and context.best.is_assessed:
        context.start = earlier[0]
    review = Branches(context) if context.may_stray else Minima(context) if context.problem.data else None
    while other := _passes(context, hints, review):
        context.start, hints, context.monitor.activity = other, [(other,)], "refining"
        context.best.replace(Outcome((other,)))


def _first_target(context: Context) -> float:
    """Each face adds its own share to the residual."""
    return min(2 * context.settings.tol, LOOSEST * (10 if context.is_linear else 1)) * max(
        1, len(context.problem.space) / 4
    )


def _passes(
    context: Context, hints: list[Networks], review: Branches | Minima | None, first: Fit | None = None
) -> Chebyshev | None:
    """Ends early with another solution to start from, if the review finds a better one."""
    tol, target = context.settings.tol, _first_target(context)
    failures, least, was_enough, trail = 0, math.inf, False, list[Chebyshev]()
    while failures < 3:
        done = sweep(context, target, hints, first)
        if _broke_down(context, done):
            return None
        coarse, fine = done.fits, refit(context, done.fits, done.finer)
        assessment = assess(context, coarse, fine, trail := trail + done.trail)
        work = sum(work_of(fit.network) for fit in coarse)
        is_last = was_enough and (work > CHEAP or failures == 2 or target <= ROUNDING)
        assessed = assessment.lenient if is_last else assessment.outcome
        outcome = review.reviewed(assessed, coarse[0]) if review else assessed
        if review and review.is_doubtful:
            context.best.offer(replace(outcome, estimate=math.inf))
            if other := review.alternative(coarse[0]):
                return other
            outcome = review.reviewed(assessed, coarse[0])
        estimate, was_enough = outcome.estimate, assessment.error <= tol
        context.monitor.record(estimate=estimate if estimate < math.inf else None)
        (context.best.replace if outcome.is_final else context.best.offer)(outcome)
        if estimate <= tol or outcome.is_final:
            return None
        reached = max(residual_of(context, fit) for fit in coarse) / share_of(context)
        met = ROUNDING < reached <= 1.01 * target
        failures += not (estimate < 0.7 * least or (met and estimate == math.inf))
        least = min(least, estimate)
        # An output that is zero or diverges would ask for every digit at once.
        context.most_work = max(3 * work, CHEAP) if was_enough and estimate > min(NO_DIGIT, 10 * tol) else math.inf
        if not context.plan.direction and estimate > 30 * reached and len(coarse[0].network.mesh) > 1:
            # The error is far above the mean residual, so small cells matter more than their volume says.
            for fit in (*coarse, *fine):
                fit.slab = replace(fit.slab, exponent=0.1)
            target = reached = residual_of(context, coarse[0])
        hints, first = done.networks, None
        if (dipped := _dipped(context, assessment, fine) & ~context.relative).any():
            context.relative, hints, failures, least = context.relative | dipped, [], 0, math.inf
            continue
        target = min(target, reached) * (
            float(np.clip(0.4 * tol / estimate, 1e-3, 0.3)) if estimate < math.inf else 0.02
        )
        if len(fine) == 1:
            affordable = len(context.problem.symbols) > GRID_DIMENSIONS or Refiner(context).affords(fine[0].network)
            first = fine[0] if affordable else coarse[0]
            hints = [first.networks]
    return None


def _dipped(context: Context, assessment: Assessment, fits: list[Fit]) -> Flags:
    """The fields that come close to zero in a march, if it magnifies them again or an output needs them there."""
    is_magnified = assessment.growth > -math.log(DECAY) and assessment.error > context.settings.tol
    if not context.plan.direction or not (is_magnified or assessment.outcome.estimate * DECAY > assessment.error):
        return np.zeros(len(context.relative), bool)
    sizes = np.array([np.hypot(*fit.mass.moments(fit.network)) for fit in fits])
    return np.asarray((np.array([*map(late_sizes, fits)]) < DECAY * np.maximum.accumulate(sizes)).any(0))


def _broke_down(context: Context, done: Sweep) -> bool:
    if done.failed:
        outcome = Outcome(models_of(context, done.networks), advice=(diagnosis.breakdown(context, done.failed),))
        best = context.best.outcome
        # What an earlier, rougher fit says of the range beyond is refuted.
        is_refuted = best and not best.estimate < NO_DIGIT and not context.monitor.limit
        (context.best.replace if is_refuted else context.best.offer)(outcome)
    return bool(done.failed)


def _hints(models: tuple[Model, ...]) -> list[Networks]:
    if models and isinstance(models[0], Partial):
        return _hints((models[0].solved,)) if models[0].reach else []
    if len(models) == 1 and isinstance(models[0], TimeSlabs):
        return [(part,) for part in models[0].parts if isinstance(part, Chebyshev)]
    networks = tuple(model for model in models if isinstance(model, Chebyshev))
    return [networks] if networks else []
