"""The estimate: if refining moves a solution by d and shrinks its error by the ratio q, that is d / (1 - q)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pdesym.arrays import Array
from pdesym.models.base import Model
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison
from pdesym.solver.modes import normalised
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import NO_DIGIT, Outcome
from pdesym.solver.outputs import ZERO, output_errors

SLOWEST = 0.9
"""A ratio above this tells nothing, and a method must bound the error in another way."""


@dataclass(frozen=True)
class Assessment:
    strict: Outcome
    lenient: Outcome
    """The same, with each output that cannot be told from zero judged against the size of its terms."""
    field_error: float
    """Of the fields and the unknowns alone."""


def distance(context: Context, model: Model, reference: Model, uncertainties: Array | None = None) -> float:
    """The largest relative difference in a field or an unknown."""
    norm = Norm.over(context.problem, reference, context.rng)
    gap = float(norm.errors(norm.read(model), norm.read(reference), context.scales.size).max())
    return _with_unknowns(context, gap, model, reference, uncertainties)


def _with_unknowns(context: Context, gap: float, model: Model, reference: Model, uncertainties: Array | None) -> float:
    if not context.problem.unknowns:
        return math.inf if math.isnan(gap) else gap
    rough, fine = (m.constants.double().cpu().numpy() for m in (model, reference))
    moved, least = np.abs(rough - fine), 0 * fine if uncertainties is None else uncertainties
    is_zero = (np.abs(fine) < np.maximum(moved, 2 * least)) & (not context.problem.is_eigenproblem)
    sizes = np.max([np.abs(fine), least, is_zero * context.scales.unknown], 0)
    return float(np.nan_to_num(np.max([gap, *(moved / sizes.clip(1e-300))]), nan=math.inf, posinf=math.inf))


def assess(context: Context, comparison: Comparison) -> Assessment:
    problem, models, references = context.problem, comparison.models, comparison.references
    if comparison.distance is None:
        gap = max(distance(context, *pair, comparison.uncertainties) for pair in zip(models, references))
    else:
        known = comparison.distance
        gap = max(_with_unknowns(context, known, *pair, comparison.uncertainties) for pair in zip(models, references))
    factor = 1 / (1 - min(comparison.ratio, SLOWEST))
    if comparison.keeps_finer:
        models, references, factor = references, models, comparison.remainder(comparison.ratio)
    estimate = max(factor * gap + comparison.hidden, float(np.finfo(float).eps))
    errors = {}
    if problem.data and comparison.uncertainties is not None:
        errors = dict(zip((u.symbol.name for u in problem.unknowns), comparison.uncertainties.tolist()))
    notes = comparison.notes + (diagnosis.poorly_determined(problem, models[0], errors) if errors else ())
    if context.may_be_nonunique and not (context.is_driven or context.has_a_guess):
        notes += (diagnosis.trivial(problem),)
    outcome = Outcome(models, references, estimate, errors, (comparison.advice,), notes, is_final=comparison.is_final)
    outcome = replace(
        outcome, horizon=comparison.horizon, firings=comparison.firings, regularisation=comparison.regularisation
    )
    if comparison.is_stable and context.may_be_nonunique:
        outcome = replace(outcome, stability="stable")
    if not problem.outputs or estimate == math.inf:
        return Assessment(outcome, outcome, estimate)
    strict = lenient = outcome
    shown, tol = normalised(problem, outcome), context.settings.tol
    pair = (shown.references[0], shown.models[0]) if comparison.keeps_finer else (shown.models[0], shown.references[0])
    for error in output_errors(context, *pair, factor, comparison):
        advice = (diagnosis.unresolved_output(error.definition, error.rough, error.fine, error.diverges),)
        if error.diverges and error.relative > NO_DIGIT and estimate <= tol:
            final = replace(outcome, estimate=math.inf, advice=advice, is_final=True)
            return Assessment(final, final, estimate)
        if error.level > ZERO and error.relative > strict.estimate:
            strict = replace(strict, estimate=error.relative, advice=advice)
        if (relative := error.level if error.level <= tol else error.relative) > lenient.estimate:
            lenient = replace(lenient, estimate=relative, advice=advice)
        if ZERO < error.level <= tol:
            lenient = replace(lenient, notes=(*lenient.notes, diagnosis.vanishing(error.definition, error.level)))
    return Assessment(strict, lenient, estimate)
