"""The one adaptive loop: solve, enrich, estimate and refine."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pdesym.models.base import Model
from pdesym.solver.branches import Branches
from pdesym.solver.context import Context
from pdesym.solver.estimate import assess
from pdesym.solver.method import Discretisation, Goal, Method
from pdesym.solver.minima import Minima
from pdesym.solver.outcome import NO_DIGIT, Outcome

FAILURES = 3
PROGRESS = 0.7
"""A pass fails unless it lowers the estimate to this part of the least so far."""
SAFETY = 0.4
"""A pass aims at this part of the tolerance."""
REDUCTIONS = 1e-3, 0.3
"""The error is asked to fall by a factor within these. With no estimate, by their geometric mean."""
CHEAP = 1.5e8
"""Multiplications, a fraction of a second's, that any pass may spend on telling a small output from zero."""


def outcomes(context: Context, method: Method, earlier: tuple[Model, ...], is_assessed: bool) -> Iterator[Outcome]:
    """Until one meets the tolerance, or passes stop helping. An earlier solution that was assessed keeps its branch."""
    if earlier and context.takes_a_guess and is_assessed:
        context = context.starting_from(earlier[0])
    kind = Branches if context.may_be_nonunique else Minima if context.problem.data else None
    # An optimality system has a saddle point. A stretched range has waves of every length, which no cells resolve.
    is_exempt = kind is Branches and (context.problem.optimisation or context.plan.is_stretched)
    review = kind(context, method) if kind and not is_exempt else None
    discretisations = method.discretisations(context, earlier)
    while discretisation := next(discretisations, None):
        last = yield from _passes(context, discretisation, review)
        if isinstance(last, Model):
            context = context.starting_from(last)
            discretisations = method.discretisations(context, (last,))
        elif not last or not context.settings.tol < last.estimate < math.inf:
            return


def _passes(
    context: Context, discretisation: Discretisation[Any] | None, review: Branches | Minima | None
) -> Generator[Outcome, None, Outcome | Model | None]:
    """Ends with the last outcome, or with another solution to start from if the review finds a better one."""
    tol, failures, least, most_work, outcome = context.settings.tol, 0, math.inf, math.inf, None
    only_outputs_miss = False
    while discretisation and failures < FAILURES and (fit := (yield from discretisation.solve(most_work))):
        reference = discretisation.enriched(fit)
        comparison = discretisation.compare(fit, reference)
        assessment = assess(context, comparison)
        is_last = only_outputs_miss and (comparison.work > CHEAP or failures == FAILURES - 1)
        outcome = assessed = assessment.lenient if is_last else assessment.strict
        if review:
            outcome = review.reviewed(assessed)
            if review.is_doubtful:
                yield replace(outcome, estimate=math.inf)
                if other := review.alternative(comparison):
                    return other
                outcome = review.reviewed(assessed)
        estimate, only_outputs_miss = outcome.estimate, assessment.field_error <= tol
        yield outcome
        context.monitor.record(estimate=estimate if estimate < math.inf else None)
        if estimate <= tol or outcome.is_final:
            break
        failures += not (
            estimate < PROGRESS * least
            or (comparison.is_promising and (comparison.keeps_finer or estimate == math.inf))
        )
        least = min(least, estimate)
        # An output that is zero or diverges would ask for every digit at once.
        is_capped = only_outputs_miss and estimate > min(NO_DIGIT, 10 * tol)
        most_work = max(3 * comparison.work, CHEAP) if is_capped else math.inf
        reduction = (
            np.clip(SAFETY * tol / estimate, *REDUCTIONS) if estimate < math.inf else math.prod(REDUCTIONS) ** 0.5
        )
        discretisation = discretisation.refined(
            fit, reference, Goal(float(reduction), estimate, assessment.field_error)
        )
    return outcome
