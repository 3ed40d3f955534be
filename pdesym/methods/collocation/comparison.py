"""A fit beside a finer one, and whether their distance can be trusted as its error.

It cannot where the residual does not fall, or where the finer space holds a function that the equations hardly see.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdesym.arrays import EPSILON
from pdesym.errors import Diagnostic
from pdesym.methods.collocation.fitting import Fit, work_of
from pdesym.methods.collocation.mass import STIFF
from pdesym.methods.collocation.refinement import ROUNDING
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.interfaces import order
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.estimate import SLOWEST
from pdesym.solver.method import Comparison

SINGULAR = 1e10
"""A stability constant past which the solution is taken not to be unique."""
GROWTH = 8
"""By how much refining may raise the stability constant."""


def compared(
    coarse: Sequence[Fit], fine: Sequence[Fit], models: tuple[Model, ...], references: tuple[Model, ...], target: float
) -> Comparison:
    """There is a fit for each time slab, or else one."""
    before, after = (math.hypot(*(fit.residual for fit in fits)) for fits in (coarse, fine))
    ratio, constants = after / before if before else 0, np.array([fit.stability.constant for fit in fine])
    is_loose = ratio >= SLOWEST or not all(fit.minimum.converged or fit.residual < 1e3 * ROUNDING for fit in fine)
    constants = constants.clip(max=SINGULAR**2)
    hidden = [
        fit.quadrature_error
        + constant * (EPSILON * fit.fitter.data_weight + fit.residual * (constant > STIFF)) / 10
        + constant * float(np.linalg.norm(fit.residuals)) * is_loose
        for fit, constant in zip(fine, constants)
    ]
    bound, advice = float(np.nan_to_num(max(hidden), nan=math.inf, posinf=math.inf)), largest_residual(coarse)
    comparison = Comparison(models, references, ratio, advice, bound, work=sum(work_of(f.network) for f in coarse))
    can_tighten = ROUNDING < max(fit.residual for fit in coarse) <= target
    return replace(comparison, is_promising=can_tighten, uncertainties=fine[0].minimum.uncertainties)


def if_well_posed(comparison: Comparison, coarse: Sequence[Fit], fine: Sequence[Fit]) -> Comparison:
    """With no bound if the stability constant is huge, or grows with the resolution."""
    rough, worst = max(zip(coarse, fine), key=lambda pair: pair[1].stability.constant)
    problem = worst.fitter.context.problem
    if worst.stability.constant > SINGULAR:
        free = worst.stability.undetermined
        advice, errors = diagnosis.not_unique(problem, free), np.where(free, math.inf, fine[0].minimum.uncertainties)
        is_final = rough.stability.constant > SINGULAR or len(worst.network.mesh) == 1
        return replace(comparison, hidden=math.inf, advice=advice, is_final=is_final, uncertainties=errors)
    if any(map(_has_grown, coarse, fine)):
        return replace(comparison, hidden=math.inf, advice=diagnosis.ill_posed(problem))
    return comparison


def _has_grown(coarse: Fit, fine: Fit) -> bool:
    context, allowed = fine.fitter.context, GROWTH * coarse.fitter.data_weight / fine.fitter.data_weight
    if len(fine.network.mesh) > len(coarse.network.mesh):
        problem = context.problem
        allowed *= 2 ** max(order(e.residual, x) - 1 for e in problem.equations for x in problem.symbols)
    if fine.stability.constant <= allowed * coarse.stability.constant:
        return False
    # A nonlinear fit's rows were scaled at its guess, so each is linearised once more at its own solution.
    before, after = (fit if context.is_linear else fit.fitter.fit(fit.networks) for fit in (coarse, fine))
    return bool(after.stability.constant > allowed * before.stability.constant)


def perturbed(context: Context, fit: Fit) -> Fit:
    """By a few roundings, so that two solves do not agree just because they round alike."""

    def moved(network: Chebyshev) -> Chebyshev:
        scales, step = network.scales, 4 * EPSILON * context.rng.choice([-1, 1], len(network.scales.size))
        scales = replace(scales, offset=(1 + step) * scales.offset, size=(1 - step) * scales.size)
        return replace(network, scales=scales)

    return replace(fit, networks=tuple(map(moved, fit.networks)))


def largest_residual(fits: Sequence[Fit], is_unfinished: bool = False) -> Diagnostic:
    scores = [fit.residuals * fit.network.mesh.volumes ** (1 / 4) for fit in fits]
    fit, score = max(zip(fits, scores), key=lambda pair: pair[1].max())
    cell, problem = int(score.argmax()), fit.fitter.context.problem
    line, box = fit.worst_equations[cell], fit.network.mesh.boxes[cell]
    if is_unfinished:
        return diagnosis.unfinished(problem, line, box)
    return diagnosis.largest_residual(problem, line, box, fit.residuals[cell])
