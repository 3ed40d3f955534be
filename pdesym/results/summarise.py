"""The figures that are reported for an outcome."""

import math
from dataclasses import replace

import numpy as np

from pdesym.compiler.quadrature import point_inputs
from pdesym.models.base import Model
from pdesym.models.ranges import Partial
from pdesym.problem.conservation import nonconservative
from pdesym.problem.record import Problem
from pdesym.results.summary import Summary
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome
from pdesym.solver.outputs import Output, abscissa, curve
from pdesym.symbolic.numeric import evaluate

CURVE_POINTS = 101


def exact_error(problem: Problem, model: Model, l2: Norm | None = None) -> float | None:
    """Over the fields that the spec gives an exact solution for. An eigenfunction is first scaled to match it."""
    claimed = {d.name: d.expression for d in problem.exact}
    rows = [number for number, f in enumerate(problem.fields) if f.name in claimed]
    if not rows or model.coverage < 1:
        return None
    l2 = l2 or Norm.over(problem, model, np.random.default_rng(0))
    constants = {
        u.symbol: claimed.get(u.symbol.name, value) for u, value in zip(problem.unknowns, model.constants.tolist())
    }
    values = l2.read(model)
    truth = values.copy()
    for row in rows:
        truth[row] = evaluate(claimed[problem.fields[row].name].subs(constants).doit(), point_inputs(problem, l2.x))
    if problem.is_eigenproblem:
        turned = np.stack([-values[1::2], values[::2]], 1).reshape(values.shape) if len(constants) > 1 else 0 * values
        norm = np.nansum(l2.weights * values**2).clip(1e-300)
        values = sum(part * np.nansum(l2.weights * part * truth) for part in (values, turned)) / norm
    return _finite(l2.errors(values, truth)[rows].max())


def summarise(context: Context, outcome: Outcome, method: str) -> Summary:
    problem, model = context.problem, outcome.models[0]
    converged = outcome.estimate <= context.settings.tol
    advice = () if converged or context.settings.protocol else outcome.advice or (diagnosis.no_estimate(problem),)
    limit = None if converged or outcome.is_final else context.monitor.limit
    advice = tuple(diagnosis.with_remedy(note, limit) for note in advice)
    if advice and (form := nonconservative(problem)):
        advice += (replace(form, message=f"a shock may form, and {form.message}", severity="note"),)
    reach = {problem.coordinates[model.axis].name: list(model.reach or ())} if isinstance(model, Partial) else {}
    eigenvalues = [mode.constants.tolist() for mode in outcome.models if problem.is_eigenproblem and not reach]
    numbers, curves = dict[str, Output](), dict[str, dict[str, list[float | None]]]()
    for output, kernel in zip(problem.outputs, context.outputs):
        if along := abscissa(problem, output):
            pair = zip((along.name, output.name), curve(context, kernel, model, along, np.linspace(0, 1, CURVE_POINTS)))
            curves[output.name] = {name: [*map(_finite, values)] for name, values in pair}
        else:
            numbers[output.name] = Output.of(context, kernel, model)
    return Summary(
        status="converged" if converged else "not_converged",
        estimated_error=_finite(outcome.estimate),
        method=method,
        network=model.describe(),
        unknowns={u.symbol.name: _finite(value) for u, value in zip(problem.unknowns, model.constants.tolist())},
        standard_errors={name: _finite(error) for name, error in outcome.standard_errors.items()},
        eigenvalues=[value[0] for value in eigenvalues],
        eigenvalues_im=[part for value in eigenvalues for part in value[1:]],
        outputs={name: _finite(output.value) for name, output in numbers.items()},
        locations={
            name: output.location for name, output in numbers.items() if model.coverage == 1 and output.location
        },
        curves=curves,
        units=dict(problem.units),
        events=[{"line": problem.events[number].position.line, "time": time} for number, time in outcome.firings],
        regularisation=dict(outcome.regularisation),
        stability=outcome.stability,
        reach=reach,
        horizon=None if converged else outcome.horizon,
        limit=limit,
        stages=dict(outcome.reports),
        notes=list(dict.fromkeys(map(str, (*advice, *outcome.notes, *context.plan.notes)))),
        seconds=context.monitor.seconds(),
    )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
