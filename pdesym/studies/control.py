"""An optimal control: the solution of the optimality system, once it is shown to be no other stationary point."""

import math
from dataclasses import replace

import numpy as np

from pdesym.analysis.convexity import is_convex
from pdesym.language import calculus
from pdesym.models.restated import Restated
from pdesym.problem import places
from pdesym.problem.record import Definition, Place
from pdesym.results.solution import Solution
from pdesym.rewriting.optimality import changed, controls, held, spare_conditions
from pdesym.solver import diagnosis
from pdesym.studies.bounds import within_bounds
from pdesym.studies.study import Study, estimate_of, with_note
from pdesym.training.monitor import Stopped

CHANGE = 0.1
"""Of the control's size: by how much it is disturbed."""


def optimal(study: Study) -> Solution:
    problem, goal = study.standard.problem, study.standard.problem.optimisation
    assert goal
    solution = within_bounds(study)
    if is_convex(problem) or not estimate_of(solution) <= study.tol:
        return solution
    try:
        is_beaten = not spare_conditions(problem) and _improves(study, solution)
    except Stopped:
        return study.unfinished(solution)
    if is_beaten:
        message = "this is a stationary point, but no optimum: a change of the control improves on it"
        fix = "the objective may have no bound: raise the control's cost, or give a `guess` near the optimum"
        return study.judged(solution, math.inf, diagnosis.note(goal.position, message, fix))
    message = "the problem is not known to be convex, so this optimum may be a local one"
    return with_note(study.judged(solution, estimate_of(solution), None), diagnosis.note(goal.position, message))


def _improves(study: Study, solution: Solution) -> bool:
    """Whether a flat or a sloping change of the controls does. The state that it leads to is solved alongside."""
    model = solution.models[0]
    assert isinstance(model, Restated)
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
            f.function: f.function + sizes[f] * (1 if is_flat else sum(map(shares.get, f.arguments))) for f in free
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
