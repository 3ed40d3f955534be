"""The default way of solving: passes of adaptive Chebyshev fits, each checked against a finer one."""

import math
from dataclasses import replace

import numpy as np

from pdesym.solver import diagnosis
from pdesym.solver.adaptation import DECAY, ROUNDING, late_sizes, residual_of
from pdesym.solver.branches import Branches
from pdesym.solver.estimate import Assessment, assess
from pdesym.solver.fitting import GRID_DIMENSIONS, HEAVY, Fit, work_of
from pdesym.solver.minima import Minima
from pdesym.solver.outcome import NO_DIGIT, Outcome
from pdesym.solver.refinement import Networks, Refiner
from pdesym.solver.spectrum.survey import survey
from pdesym.solver.windows import Sweep, models_of, refit, share_of, sweep
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Flags
from pdesym.training.model import Model, Partial, Windows
from pdesym.training.networks.chebyshev import Chebyshev

LOOSEST = 3e-3
"""Above this residual, even a loose tolerance cannot be vouched for."""
CHEAP = HEAVY / 10
"""The work up to which a pass is spent on telling a small output from zero."""


def solve_with_polynomials(shop: Workshop, earlier: tuple[Model, ...] = ()) -> None:
    """Offers each outcome to `shop.best`, until one meets the tolerance or passes stop helping."""
    hints = _hints(earlier)
    if shop.problem.is_eigenproblem:
        first, doubt = survey(shop, hints[0][0] if hints else None)
        if doubt:
            shop.best.replace(Outcome(models_of(shop, [first.networks]), advice=(doubt,), is_final=True))
        else:
            _passes(shop, [first.networks], None, first)
        return
    if hints and isinstance(earlier[0], Partial):
        rest = sweep(shop, _first_target(shop), [], None, hints)
        if _broke_down(shop, rest):
            return
        hints = rest.networks
    elif hints and shop.takes_a_guess and shop.best.is_assessed:
        shop.start = earlier[0]
    review = Branches(shop) if shop.may_stray else Minima(shop) if shop.problem.data else None
    while other := _passes(shop, hints, review):
        shop.start, hints, shop.monitor.activity = other, [(other,)], "refining"
        shop.best.replace(Outcome((other,)))


def _first_target(shop: Workshop) -> float:
    """Each face adds its own share to the residual."""
    return min(2 * shop.settings.tol, LOOSEST * (10 if shop.is_linear else 1)) * max(1, len(shop.problem.space) / 4)


def _passes(
    shop: Workshop, hints: list[Networks], review: Branches | Minima | None, first: Fit | None = None
) -> Chebyshev | None:
    """Ends early with another solution to start from, if the review finds a better one."""
    tol, target = shop.settings.tol, _first_target(shop)
    failures, least, was_enough, trail = 0, math.inf, False, list[Chebyshev]()
    while failures < 3:
        done = sweep(shop, target, hints, first)
        if _broke_down(shop, done):
            return None
        coarse, fine = done.fits, refit(shop, done.fits, done.finer)
        assessment = assess(shop, coarse, fine, trail := trail + done.trail)
        work = sum(work_of(fit.network) for fit in coarse)
        is_last = was_enough and (work > CHEAP or failures == 2 or target <= ROUNDING)
        assessed = assessment.lenient if is_last else assessment.outcome
        outcome = review.reviewed(assessed, coarse[0]) if review else assessed
        if review and review.is_doubtful:
            shop.best.offer(replace(outcome, estimate=math.inf))
            if other := review.alternative(coarse[0]):
                return other
            outcome = review.reviewed(assessed, coarse[0])
        estimate, was_enough = outcome.estimate, assessment.error <= tol
        shop.monitor.record(estimate=estimate if estimate < math.inf else None)
        (shop.best.replace if outcome.is_final else shop.best.offer)(outcome)
        if estimate <= tol or outcome.is_final:
            return None
        reached = max(residual_of(shop, fit) for fit in coarse) / share_of(shop)
        met = ROUNDING < reached <= 1.01 * target
        failures += not (estimate < 0.7 * least or (met and estimate == math.inf))
        least = min(least, estimate)
        # An output that is zero or diverges would ask for every digit at once.
        shop.most_work = max(3 * work, CHEAP) if was_enough and estimate > min(NO_DIGIT, 10 * tol) else math.inf
        if not shop.plan.march and estimate > 30 * reached and len(coarse[0].network.mesh) > 1:
            # The error is far above the mean residual, so small cells matter more than their volume says.
            for fit in (*coarse, *fine):
                fit.window = replace(fit.window, exponent=0.1)
            target = reached = residual_of(shop, coarse[0])
        hints, first = done.networks, None
        if (dipped := _dipped(shop, assessment, fine) & ~shop.relative).any():
            shop.relative, hints, failures, least = shop.relative | dipped, [], 0, math.inf
            continue
        target = min(target, reached) * (
            float(np.clip(0.4 * tol / estimate, 1e-3, 0.3)) if estimate < math.inf else 0.02
        )
        if len(fine) == 1:
            affordable = len(shop.problem.symbols) > GRID_DIMENSIONS or Refiner(shop).affords(fine[0].network)
            first = fine[0] if affordable else coarse[0]
            hints = [first.networks]
    return None


def _dipped(shop: Workshop, assessment: Assessment, fits: list[Fit]) -> Flags:
    """The fields that come close to zero in a march, if it magnifies them again or an output needs them there."""
    is_magnified = assessment.growth > -math.log(DECAY) and assessment.error > shop.settings.tol
    if not shop.plan.march or not (is_magnified or assessment.outcome.estimate * DECAY > assessment.error):
        return np.zeros(len(shop.relative), bool)
    sizes = np.array([np.hypot(*fit.gauge.moments(fit.network)) for fit in fits])
    return np.asarray((np.array([*map(late_sizes, fits)]) < DECAY * np.maximum.accumulate(sizes)).any(0))


def _broke_down(shop: Workshop, done: Sweep) -> bool:
    if done.failed:
        outcome = Outcome(models_of(shop, done.networks), advice=(diagnosis.breakdown(shop, done.failed),))
        best = shop.best.outcome
        # What an earlier, rougher fit says of the range beyond is refuted.
        is_refuted = best and not best.estimate < NO_DIGIT and not shop.monitor.limit
        (shop.best.replace if is_refuted else shop.best.offer)(outcome)
    return bool(done.failed)


def _hints(models: tuple[Model, ...]) -> list[Networks]:
    if models and isinstance(models[0], Partial):
        return _hints((models[0].solved,)) if models[0].reach else []
    if len(models) == 1 and isinstance(models[0], Windows):
        return [(part,) for part in models[0].parts if isinstance(part, Chebyshev)]
    networks = tuple(model for model in models if isinstance(model, Chebyshev))
    return [networks] if networks else []
