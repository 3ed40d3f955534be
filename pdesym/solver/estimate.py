"""The error estimate: the distance to a finer solution, and whether that distance can be trusted.

If refining shrinks the error as it shrinks the residual, by a ratio q, the error is at most distance / (1 - q).
That fails where the residual does not fall, or where the finer space holds a function that the equations hardly see.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.methods.collocation.adaptation import residual_of
from pdesym.methods.collocation.amplification import Amplification, amplification
from pdesym.methods.collocation.fitting import Fit, fit
from pdesym.methods.collocation.marching import models_of
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.interfaces import order
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.modes import normalised
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import NO_DIGIT, Outcome
from pdesym.solver.outputs import ZERO, output_errors

SINGULAR = 1e10
"""A stability constant past which the solution is taken not to be unique."""
STIFF = 1e6
"""A stability constant past which rounding slows the linear solves."""
GROWTH = 8.0
"""By how much refining may raise the stability constant."""


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    lenient: Outcome
    """The same, with each output that cannot be told from zero judged against the size of its terms."""
    error: float
    """Of the fields and the unknowns alone."""
    growth: float = 0.0
    """The e-foldings by which the march can magnify an error."""


def distance(context: Context, model: Model, reference: Model, spread: Array | None = None) -> float:
    """The largest relative difference in a field or an unknown. `spread` holds the unknowns' standard errors."""
    norm = Norm.over(context.problem, reference, context.rng)
    gap = float(norm.errors(norm.read(model), norm.read(reference), context.scales.size).max())
    rough, fine = (m.constants.double().cpu().numpy() for m in (model, reference))
    moved, spread = np.abs(rough - fine), 0 * fine if spread is None else spread
    is_zero = (np.abs(fine) < np.maximum(moved, 2 * spread)) & (not context.problem.is_eigenproblem)
    scale = np.where(is_zero, context.scales.unknown, 0)
    gaps = [gap, *(moved / np.max([np.abs(fine), spread, scale], 0).clip(1e-300))]
    return float(np.nan_to_num(np.max(gaps), nan=math.inf, posinf=math.inf))


def with_outputs(context: Context, outcome: Outcome, factor: float, trail: Sequence[Chebyshev] = ()) -> Assessment:
    """Each output counts relative to itself. `factor` turns a distance from the reference into an error."""
    strict = lenient = outcome
    if not context.problem.outputs or outcome.estimate == math.inf:
        return Assessment(strict, lenient, outcome.estimate)
    shown = normalised(context.problem, outcome)
    for error in output_errors(context, shown.models[0], shown.references[0], factor, trail):
        advice = (diagnosis.unsettled(error.definition, error.rough, error.fine, error.diverges),)
        as_zero = error.level <= context.settings.tol
        if error.diverges and error.relative > NO_DIGIT and outcome.estimate <= context.settings.tol:
            final = replace(outcome, estimate=math.inf, advice=advice, is_final=True)
            return Assessment(final, final, outcome.estimate)
        if error.level > ZERO and error.relative > strict.estimate:
            strict = replace(strict, estimate=error.relative, advice=advice)
        if (relative := error.level if as_zero else error.relative) > lenient.estimate:
            lenient = replace(lenient, estimate=relative, advice=advice)
        if as_zero and error.level > ZERO:
            lenient = replace(lenient, notes=(*lenient.notes, diagnosis.vanishing(error.definition, error.level)))
    return Assessment(strict, lenient, outcome.estimate)


def assess(context: Context, coarse: list[Fit], fine: list[Fit], trail: list[Chebyshev]) -> Assessment:
    models, references = (models_of(context, [f.networks for f in fits]) for fits in (coarse, fine))
    spread, notes = fine[0].spread, tuple[Diagnostic, ...]()
    gap = max(distance(context, model, reference, spread) for model, reference in zip(models, references))
    before, after = (math.hypot(*(residual_of(context, f) for f in fits)) for fits in (coarse, fine))
    ratio = after / max(before, 1e-300)
    constants = [f.stability().constant for f in fine]
    # The most error that the finer fit's residual could hide.
    bound = max(c * float(np.linalg.norm(f.residuals)) for c, f in zip(constants, fine))
    factor = 1 / (1 - ratio) if ratio < 0.9 else 3
    estimate = factor * gap + bound * (ratio >= 0.9) + max(f.quadrature_error for f in fine)
    estimate = max(estimate, 2e-17 * max(constants) * fine[0].trust, 1e-16)
    # Along directions that the equations hardly see, the finer fit may not have moved from the coarse one.
    estimate += max(c * residual_of(context, f) * (c > STIFF) for c, f in zip(constants, fine)) / 10
    advice, hopeless = diagnosis.largest_residual(context, coarse), False
    growths = [
        Amplification() if f.slab.axis is None else amplification(context, f.network, f.slab.axis, f.slab.sign)
        for f in fine
    ]
    # What the cells do not resolve in one window may grow in all that follow, unseen by either solve.
    later = np.cumsum([growth.excess for growth in reversed(growths)])[::-1].clip(max=700)
    hidden = max(residual_of(context, f) * math.exp(excess) * (excess > 1) for f, excess in zip(fine, later))
    if hidden > estimate:
        estimate, advice = hidden, diagnosis.growing_waves(context)
    worst = fine[int(np.argmax(constants))]
    if max(constants) > SINGULAR and not context.problem.is_eigenproblem:
        hopeless = coarse[int(np.argmax(constants))].stability().constant > SINGULAR or len(worst.network.mesh) == 1
        estimate, advice = math.inf, diagnosis.not_unique(context, worst.stability())
    elif not context.problem.is_eigenproblem and any(map(lambda a, b: _grew(context, a, b), coarse, fine)):
        estimate, advice = math.inf, diagnosis.unstable(context)
    elif not all(f.settled or residual_of(context, f) < 1e-11 for f in fine):
        estimate += bound
    if context.may_stray and not (context.is_driven or context.start or context.problem.guesses):
        notes += (diagnosis.trivial(context.problem),)
    errors = {}
    if context.problem.data:
        free = (worst.stability().unknowns > 1e-3) & (max(constants) > SINGULAR)
        errors = {
            u.symbol.name: math.inf if is_free else float(s)
            for u, s, is_free in zip(context.problem.unknowns, spread, free)
        }
        notes += diagnosis.poorly_determined(context, models[0], errors)
    trail = [*trail, fine[0].network] if trail and not context.problem.is_eigenproblem else []
    outcome = Outcome(models, references, estimate, errors, (advice,), notes, is_final=hopeless)
    return replace(with_outputs(context, outcome, factor, trail), growth=sum(growth.resolved for growth in growths))


def _grew(context: Context, coarse: Fit, fine: Fit) -> bool:
    allowed = GROWTH * coarse.trust / fine.trust
    if len(fine.network.mesh) > len(coarse.network.mesh):
        allowed *= 2.0 ** max(
            order(e.residual, x) - 1 for e in context.problem.equations for x in context.problem.symbols
        )
    if fine.stability().constant <= allowed * coarse.stability().constant:
        return False
    # A nonlinear fit's rows were scaled at its guess, so each is linearised once more at its own solution.
    before, after = (f if context.is_linear else fit(context, f.networks, f.slab, f.trust) for f in (coarse, fine))
    return after.stability().constant > allowed * before.stability().constant
