"""What can be told of an optimal control with linear equations and a quadratic objective, without solving it."""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from pdesym.analysis.sampling import columns, generic_value
from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.problem import places
from pdesym.problem.locations import sought_parts
from pdesym.problem.record import Place, Problem
from pdesym.rewriting.optimality import controls
from pdesym.symbolic.nodes import Extremum, LineIntegral, NonlocalTerm

Curvature = tuple[list[sp.Expr], Array]
"""Some parts of an expression, and its Hessian in them at sample points."""


def is_convex(problem: Problem) -> bool:
    found = _linear_quadratic(problem)
    return found is not None and all(np.linalg.eigvalsh(h).min() >= -1e-12 * np.abs(h).max() for _, h in found)


def unbounded(problem: Problem) -> Iterator[Diagnostic]:
    """With no curvature, or with the wrong one in a control, which rapid changes show at no cost in the state."""
    goal, free = problem.optimisation, controls(problem)
    if goal and free and not problem.unknowns and (found := _linear_quadratic(problem)) is not None:
        for field in free:
            own = [(part, h[:, n, n]) for parts, h in found for n, part in enumerate(parts) if part.has(field.function)]
            if not found or (own and all(part == field.function and h.max() < 0 for part, h in own)):
                message = f"this objective has no bound: a larger {field.name} always improves on it"
                fix = f"add a cost such as {'-' * (goal.sign < 0)}0.01*{field.name}^2 to the integral"
                yield Diagnostic(goal.position, message, fix + ", or check the signs" * bool(found))


def _linear_quadratic(problem: Problem) -> list[Curvature] | None:
    assert problem.optimisation
    if any(_curvatures(problem, e.residual) != [] for e in problem.equations):
        return None
    return _curvatures(problem, problem.optimisation.sign * problem.optimisation.expression)


def _curvatures(problem: Problem, expression: sp.Expr) -> list[Curvature] | None:
    """Those that are not zero, of the expression and of the bodies of its integrals. None unless it is quadratic."""
    names = {part: sp.Dummy(real=True) for part in sought_parts(problem, expression)}
    plain, found = expression.xreplace(names), []
    hessian = sp.hessian(plain, [*names.values()]) if names else sp.zeros(0)
    if hessian.has(*names.values()) or any(node.has(*names.values()) for node in plain.atoms(sp.Rel, sp.Function)):
        return None
    if not hessian.is_zero_matrix:
        at = columns(problem, places.scattered(problem, Place(), 64))
        found.append(([*names], np.array([[generic_value(e, at) for e in row] for row in hessian.tolist()]).T))
    for part, name in ((part, name) for part, name in names.items() if isinstance(part, NonlocalTerm | sp.Derivative)):
        factor = sp.sign(part.limits[1] - part.limits[0]) if isinstance(part, LineIntegral) else 1
        if isinstance(part, Extremum) or (inner := _curvatures(problem, part.args[0])) is None:
            return None
        if inner and (isinstance(part, sp.Derivative) or not (slope := factor * plain.diff(name)).is_number):
            return None
        found += [(parts, float(slope) * h) for parts, h in inner]
    return found
