"""An optimal control: the solution of the optimality system, once it is shown to be no other stationary point."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp

from pdesym.analysis.convexity import is_convex
from pdesym.language import calculus
from pdesym.models.restated import Restated
from pdesym.problem import places
from pdesym.problem.interfaces import order
from pdesym.problem.record import Definition, Place
from pdesym.results.solution import Solution
from pdesym.rewriting.adjoint import adjoint_of
from pdesym.rewriting.optimality import changed, controls, design_variables, held, spare_conditions
from pdesym.solver import diagnosis
from pdesym.studies.study import Study, estimate_of, with_note
from pdesym.symbolic.nodes import expand_derivatives, pointwise
from pdesym.training.monitor import Stopped

CHANGE = 0.1
"""Of the control's size: by how much it is disturbed."""


def tested(study: Study, solution: Solution) -> Solution:
    problem, goal = study.standard.problem, study.standard.problem.optimisation
    assert goal
    unknowns = {name: value or 0.0 for name, value in solution.summary.unknowns.items()}
    if (
        is_convex(held(problem, unknowns) if design_variables(problem) else problem)
        or not estimate_of(solution) <= study.tol
    ):
        return solution
    model = solution.models[0]
    assert isinstance(model, Restated)
    try:
        is_beaten = _is_concave(model) or (not spare_conditions(problem) and _improves(study, model))
    except Stopped:
        return study.unfinished(solution)
    if is_beaten:
        message = "this is a stationary point, but no optimum: a change of the control improves on it"
        fix = "the objective may have no bound: raise the control's cost, or give a `guess` near the optimum"
        return study.judged(solution, math.inf, diagnosis.note(goal.position, message, fix))
    message = "the problem is not known to be convex, so this optimum may be a local one"
    return with_note(study.judged(solution, estimate_of(solution), None), diagnosis.note(goal.position, message))


def _is_concave(model: Restated) -> bool:
    """Legendre's condition: the Lagrangian may not curve downward in a control, or in its highest derivative."""
    problem = held(model.standard.problem, model.fixed)
    stationarity, x, curvatures = adjoint_of(problem).stationarity, places.scattered(problem, Place(), 256), []
    for field in (f.function for f in controls(problem) if f.function in stationarity):
        slope = pointwise(expand_derivatives(stationarity[field]))
        seconds = [slope.diff(sp.Derivative(field, y, 2)) for y in field.args]
        curvatures += [-second for second in seconds if second != 0] or [slope.diff(field)] * (
            order(slope, field.args[0], field) < 1
        )
    values = model.inner.evaluate(model.problem, curvatures, x) if curvatures else ()
    return any(row.min() < -CHANGE * row.abs().max() for row in values)


def _improves(study: Study, model: Restated) -> bool:
    """Whether a flat or a sloping change of the controls does. The state that it leads to is solved alongside."""
    problem = held(study.standard.problem, model.fixed)
    goal, free = problem.optimisation, controls(problem)
    assert goal
    values = model.inner.values(len(problem.fields), places.scattered(problem, Place(), 256)).cpu().numpy()
    sizes = {f: CHANGE * (float(np.sqrt(np.mean(row**2))) or 1) for f, row in zip(problem.fields, values)}
    shares = {c.symbol: (2 * c.symbol - c.low - c.high) / (c.high - c.low) for c in problem.coordinates}
    copies = {f: replace(f, name=f"disturbed {f.name}") for f in problem.fields if f not in free}
    for is_flat in (True, False):
        moved = {f.function: copy.function for f, copy in copies.items()}
        moved |= {
            f.function: f.function + sizes[f] * (1 if is_flat else sum(shares[y] for y in f.arguments)) for f in free
        }
        other = changed(problem, lambda expression, moved=moved: calculus.replaced(expression, moved.get))  # type: ignore[misc]
        assert other.optimisation
        trial = replace(
            model.problem,
            fields=(*model.problem.fields, *copies.values()),
            equations=(*model.problem.equations, *other.equations),
            outputs=tuple(
                Definition(str(n), o.expression, o.position) for n, o in enumerate((goal, other.optimisation))
            ),
            exact=(),
        )
        found = study.trial(trial, max(study.tol, CHANGE**4))
        before, after = np.array([*found.summary.outputs.values()], float)
        if goal.sign * (before - after) > estimate_of(found) * (abs(before) + abs(after)):
            return True
    return False
