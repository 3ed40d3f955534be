"""Places and limits that depend on the solution, as in `y(T)` with an unknown T."""

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm


def is_sought(problem: Problem, value: sp.Basic) -> bool:
    return bool(value.has(AppliedUndef, NonlocalTerm, *(unknown.symbol for unknown in problem.unknowns)))


def sought_parts(problem: Problem, expression: sp.Basic) -> list[sp.Expr]:
    """The outermost derivatives, integrals, values elsewhere, fields and unknowns."""
    if isinstance(expression, sp.Derivative | NonlocalTerm | AppliedUndef | sp.Symbol):
        return [expression] * is_sought(problem, expression)
    return list(dict.fromkeys(part for argument in expression.args for part in sought_parts(problem, argument)))


def is_located(problem: Problem, node: NonlocalTerm) -> bool:
    return isinstance(node, At | LineIntegral) and any(is_sought(problem, place) for place in node.args[2:])
