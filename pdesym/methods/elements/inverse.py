"""Unknown constants, by Gauss-Newton steps on the misfit of the solution that each choice of them gives."""

import math
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.steady import ACCURACY, fit_of, gauged, residuals_of, root_of
from pdesym.methods.elements.system import SteadySystem
from pdesym.models.elements import Elements
from pdesym.problem.terms import divisors
from pdesym.solver import diagnosis
from pdesym.solver.context import Context

STEPS, HALVINGS = 50, 12
DIFFERENCE = 1e-5
"""The relative step of a central difference, which balances its error against rounding."""
CONSTRAINT = 1e4
"""The weight of a condition beside readings."""
RANK = 1e-8


def inferred(context: Context, galerkin: Galerkin, start: Elements | None) -> Fit:
    problem, closing = context.problem, [*galerkin.form.closing]
    columns = [(t.term, context.domain.observations(t.term)) for t in context.terms if t.term.observations]
    readings = [
        (
            problem.fields.index(next(f for f in problem.fields if f.name == term.observations[1])),
            np.column_stack([inputs[x] for x in problem.symbols]),
            term.observations[0].columns[term.observations[1]],
        )
        for term, inputs in columns
        if term.observations
    ]
    readings = [(field, x, values[np.isfinite(values)]) for field, x, values in readings]
    column = np.repeat(np.arange(len(readings)), [len(x) for _, x, _ in readings])
    keeps_sign = np.array([u.symbol in divisors(problem) and u.guess != 0 for u in problem.unknowns])

    def misfits(model: Elements) -> Array:
        model = gauged(galerkin, model)
        found = [(model.values(f + 1, x)[f].cpu().numpy() - y) / (np.abs(y).max() or 1) for f, x, y in readings]
        return np.concatenate([*found, residuals_of(model, galerkin, closing).cpu().numpy() if closing else []])

    def solved(unknowns: Array, start: Elements | None) -> tuple[SteadySystem, Elements, float]:
        root = root_of(system := SteadySystem(context, galerkin, context.like.new_tensor(unknowns)), start)
        return system, Elements(galerkin.space, root.theta, system.unknowns), root.error

    def sensitivity(system: SteadySystem, model: Elements, change: Array) -> Array:
        step = context.like.new_tensor(DIFFERENCE * change)
        above, below = (galerkin.residual(model.theta, model.unknowns + way * step) for way in (1, -1))
        moved = system.factors.solve(below - above) / 2
        ends = (Elements(model.space, model.theta + way * moved, model.unknowns + way * step) for way in (1, -1))
        return np.asarray(np.subtract(*map(misfits, ends)) / (2 * DIFFERENCE))

    system, model, error = solved((start.unknowns if start else context.guesses).cpu().numpy(), start)
    for _ in range(STEPS):
        if error == math.inf:
            break
        unknowns, residuals = model.unknowns.cpu().numpy(), misfits(model)
        if not system.is_linear:
            system.linearised(model.theta)
        scales = np.maximum(np.abs(unknowns), 1e-3 * context.scales.unknown)
        jacobian = np.column_stack([sensitivity(system, model, change) for change in np.diag(scales)])
        weights = np.ones(len(residuals))
        weights[len(column) :] = CONSTRAINT / np.linalg.norm(jacobian[len(column) :], axis=1).clip(1e-300)
        lengths = np.linalg.norm(jacobian * weights[:, None], axis=0).clip(1e-300)
        influence = (
            np.linalg.pinv(jacobian * weights[:, None] / lengths, RANK / CONSTRAINT ** bool(closing))
            * weights
            / lengths[:, None]
        )
        step, least = -influence @ residuals, np.linalg.norm(weights * residuals)
        for _ in range(HALVINGS * (np.abs(step).max() > ACCURACY * context.settings.tol)):
            if not (keeps_sign & ((unknowns + scales * step) * unknowns <= 0)).any():
                trial = solved(unknowns + scales * step, model)
                if trial[2] < math.inf and np.linalg.norm(weights * misfits(trial[1])) < least:
                    system, model, error = trial
                    break
            step = step / 3
        else:
            fit = fit_of(system, model.theta, error)
            is_free = np.abs(np.diag(influence @ jacobian) - 1) > 1e-3
            noise = (
                np.bincount(column, residuals[: len(column)] ** 2) / np.bincount(column) if readings else np.zeros(0)
            )
            variances = (
                influence[:, : len(column)] ** 2 @ noise[column] * len(column) / max(1, len(column) - len(scales))
            )
            fit = replace(fit, uncertainties=np.where(is_free, np.inf, scales * np.sqrt(variances)))
            if is_free.any():
                return replace(fit, error=math.inf, advice=diagnosis.not_unique(problem, is_free), is_final=True)
            unmet = np.abs(weights * residuals)[len(column) :].max(initial=0) / CONSTRAINT
            stalled = np.abs(influence @ residuals) * (np.abs(influence @ residuals) > np.sqrt(variances) / 100)
            return replace(fit, error=max(fit.error, unmet, stalled.max()))
    return replace(fit_of(system, model.theta, math.inf), advice=diagnosis.no_solution(problem))
