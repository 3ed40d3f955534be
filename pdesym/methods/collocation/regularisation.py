"""The weight of the `regularise` lines, brought to where the readings favour it."""

from dataclasses import replace

import numpy as np
import torch

from pdesym.compiler.kernels import Kernel
from pdesym.methods.collocation.fitting import Fit, Fitter
from pdesym.methods.collocation.least_squares import LeastSquares
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context

FIRST, RANGE = 1e-3, (1e-10, 1e3)
"""Relative to the weight at which a smooth change of the fields, of their own size, costs as much as no fit at all."""
SETTLED = 1.25
"""A weight is kept if it should change by a smaller factor. The fitted field hardly depends on so little."""
STEPS, LONGEST = 25, 30
DATA_WEIGHTS = 0.03, 0.1


def _unit(context: Context) -> float:
    problem, sizes = context.problem, context.scales.size
    kernel, wavenumbers = Kernel(problem, [d.expression for d in problem.penalties]), 1 / np.ptp(problem.bounds, axis=0)
    rough = max(sizes[d.field] * d.magnification(wavenumbers) for at in kernel.locations for d in at.derivatives)
    return float(sizes[LeastSquares(context).measured] / rough) ** 2


def regularised(fitter: Fitter) -> Fitter:
    """Much lighter data would let the fields bend to make the equations easy to resolve."""
    system, tol = fitter.system, fitter.context.settings.tol
    weight = float(np.clip(np.sqrt(tol) / 2, *DATA_WEIGHTS))
    return replace(fitter, system=replace(system, penalty=FIRST * _unit(system.context)), data_weight=weight)


def reweighted(fit: Fit) -> Fit | None:
    """None if the weight stays."""
    found = fit
    for _ in range(STEPS):
        if not (evidence := found.minimum.evidence):
            break
        system, factor = found.fitter.system, np.clip(evidence.factor, 1 / LONGEST, LONGEST)
        weight = float(np.clip(system.penalty * factor, *np.multiply(RANGE, _unit(system.context))))
        if 1 / SETTLED < weight / system.penalty < SETTLED:
            return None if found is fit else found
        found = replace(found.fitter, system=replace(system, penalty=weight)).fit(found.networks)
    return None


def report(fit: Fit) -> dict[str, float]:
    if not (evidence := fit.minimum.evidence):
        return {}
    problem, (network,) = fit.fitter.context.problem, fit.minimum.networks
    x, count = places.scattered(problem, Place(), 512), len(problem.fields)
    values = network.values(count, x)
    changes = torch.stack([network.at(network.theta + draw).values(count, x) - values for draw in evidence.draws])
    return {
        "weight": fit.fitter.system.penalty,
        "noise": evidence.noise,
        "degrees_of_freedom": evidence.degrees_of_freedom,
        "uncertainty": float((changes.square().mean((0, 2)) / values.square().mean(1)).sqrt().nan_to_num(0).max()),
    }
