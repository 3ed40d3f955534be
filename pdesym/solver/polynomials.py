"""The default way of solving: passes of adaptive Chebyshev fits, each checked against a finer one."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pdesym.solver import diagnosis
from pdesym.solver.adaptation import ROUNDING, residual_of
from pdesym.solver.estimate import assess
from pdesym.solver.fitting import GRID_DIMENSIONS
from pdesym.solver.outcome import Outcome
from pdesym.solver.refinement import Networks, Refiner
from pdesym.solver.windows import models_of, refit, share_of, sweep
from pdesym.solver.workshop import Workshop
from pdesym.training.model import Model, Windows
from pdesym.training.networks.chebyshev import Chebyshev

LOOSEST = 3e-3
"""Above this residual, even a loose tolerance cannot be vouched for."""


def solve_with_polynomials(shop: Workshop, earlier: tuple[Model, ...] = ()) -> None:
    """Offers each outcome to `shop.best`, until one meets the tolerance or passes stop helping."""
    tol, hints, first = shop.settings.tol, _hints(earlier), None
    # Each face adds its own share to the residual.
    target, failures, least = (
        min(2 * tol, LOOSEST * (10 if shop.is_linear else 1)) * max(1, len(shop.problem.space) / 4),
        0,
        math.inf,
    )
    while failures < 3:
        coarse, guesses, complete = sweep(shop, target, hints, first)
        if not complete:
            models, advice = models_of(shop, [fit.networks for fit in coarse]), (diagnosis.breakdown(shop, coarse[-1]),)
            shop.best.sketch(partial(Outcome, models, advice=advice))
            return
        fine = refit(shop, coarse, guesses)
        assessment = assess(shop, coarse, fine)
        estimate = assessment.outcome.estimate
        shop.monitor.record(estimate=estimate if estimate < math.inf else None)
        (shop.best.replace if assessment.hopeless else shop.best.offer)(assessment.outcome)
        if estimate <= tol or assessment.hopeless:
            return
        reached = max(residual_of(shop, fit) for fit in coarse) / share_of(shop)
        met = ROUNDING < reached <= 1.01 * target
        failures += not (estimate < 0.7 * least or (met and estimate == math.inf))
        least = min(least, estimate)
        if not shop.plan.march and estimate > 30 * reached and len(coarse[0].network.mesh) > 1:
            # The error is far above the mean residual, so small cells matter more than their volume says.
            for fit in (*coarse, *fine):
                fit.window = replace(fit.window, exponent=0.1)
            target = reached = residual_of(shop, coarse[0])
        target = min(target, reached) * (
            float(np.clip(0.4 * tol / estimate, 1e-3, 0.3)) if estimate < math.inf else 0.02
        )
        hints, first = [fit.networks for fit in coarse], None
        if len(fine) == 1:
            affordable = len(shop.problem.symbols) > GRID_DIMENSIONS or Refiner(shop).affords(fine[0].network)
            first = fine[0] if affordable else coarse[0]
            hints = [first.networks]
    if shop.best.outcome and shop.monitor.left() > 0.5 * shop.settings.max_time:
        shop.best.replace(replace(shop.best.outcome, advice=tuple(map(diagnosis.in_vain, shop.best.outcome.advice))))


def _hints(models: tuple[Model, ...]) -> list[Networks]:
    if len(models) == 1 and isinstance(models[0], Windows):
        return [(part,) for part in models[0].parts if isinstance(part, Chebyshev) and len(part.basis) > 1]
    networks = tuple(model for model in models if isinstance(model, Chebyshev) and len(model.basis) > 1)
    return [networks] if networks else []
