"""A solution's fields, and what their errors are measured against. A point outside a field's domain gets NaN."""

import sympy as sp

from pdesym.arrays import Array
from pdesym.models.base import Model
from pdesym.results.evaluation import Evaluator
from pdesym.results.run import Run

Values = dict[str, Array]


def fields_at(solution: Run, points: Array, mode: int = 0) -> Values:
    return _values(solution.evaluator(), solution.model(mode), points)


def exactly_known(solution: Run) -> dict[str, sp.Expr]:
    """The exact solutions that an error can be measured against. An eigenfunction's size and sign are arbitrary."""
    problem = solution.problem
    if solution.summary.exact_error is None or problem.is_eigenproblem:
        return {}
    exact = {definition.name: definition.expression for definition in problem.exact}
    constants = {u.symbol: exact[u.symbol.name] for u in problem.unknowns if u.symbol.name in exact}
    return {field.name: exact[field.name].xreplace(constants) for field in problem.fields if field.name in exact}


def targets_at(solution: Run, points: Array, mode: int = 0) -> Values:
    """Each field's exact solution, or else its value in the finer model, if there is one."""
    wanted = {**(solution.evaluator().expressions if solution.references else {}), **exactly_known(solution)}
    model = (solution.references or solution.models)[mode]
    return _values(Evaluator(solution.problem, wanted), model, points) if wanted else {}


def _values(evaluator: Evaluator, model: Model, points: Array) -> Values:
    return dict(zip(evaluator.expressions, evaluator.arrays(model, points, refuse_outside=False)))
