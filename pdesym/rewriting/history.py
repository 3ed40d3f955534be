"""Delays. Before time begins a field is read from its history, and by default it starts where that ends."""

from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus
from pdesym.problem.interfaces import order
from pdesym.problem.record import Equation, Place, Problem
from pdesym.symbolic.nodes import At, LineIntegral, expand_derivatives


def without_history(problem: Problem) -> Problem:
    if not problem.histories:
        return problem
    equations = [replace(e, lhs=read_from(problem, e.lhs), rhs=read_from(problem, e.rhs)) for e in problem.equations]
    outputs = tuple(replace(d, expression=read_from(problem, d.expression)) for d in problem.outputs)
    goal = problem.optimisation and replace(
        problem.optimisation, expression=read_from(problem, problem.optimisation.expression)
    )
    return replace(
        problem, equations=(*equations, *_initial(problem)), outputs=outputs, optimisation=goal, histories=()
    )


def read_from(problem: Problem, expression: sp.Expr) -> sp.Expr:
    if not problem.histories or not problem.time:
        return expression
    t, start, given = problem.time.symbol, problem.time.low, {d.name: d.expression for d in problem.histories}

    def rule(node: sp.Basic) -> sp.Basic | None:
        if isinstance(node, LineIntegral) and node.bound == (t,) and node.limits[0] != start:
            s = sp.Symbol(f"[past {t}]", real=True)
            return calculus.line_integral(read_from(problem, calculus.at(node.body, {t: s})), s, *node.limits)
        if not isinstance(node, At) or (when := node.point.get(t, start)).is_number:
            return None
        if not calculus.field_names(node.body) <= given.keys():
            return None
        earlier = calculus.replaced(node.body, lambda f: given[f.name] if isinstance(f, AppliedUndef) else None)
        later = calculus.at(read_from(problem, node.body), node.point | {t: sp.Max(when, start)})
        return sp.Piecewise((calculus.at(expand_derivatives(earlier), node.point), when < start), (later, True))

    return calculus.replaced(expression, rule)


def _initial(problem: Problem) -> list[Equation]:
    assert problem.time
    t, start, fields, found = problem.time.symbol, problem.time.low, {f.name: f for f in problem.fields}, []
    at_start = [e.residual for e in problem.equations if e.place.fixed.get(t) == start]
    for given in problem.histories:
        field = fields[given.name]
        for k in range(max(order(e.residual, t, field.function) for e in problem.equations if t not in e.place.fixed)):
            if all(order(residual, t, field.function) != k for residual in at_start):
                place, value = Place(((t, start),), field.region), given.expression.diff(t, k)
                found.append(Equation(field.function.diff(t, k), value, place, given.position))
    return found
