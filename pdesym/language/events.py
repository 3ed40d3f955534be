"""The `when` lines."""

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, domain, tensors
from pdesym.language.normals import own_normals
from pdesym.language.scope import Scope
from pdesym.language.syntax import KEYWORDS, Node
from pdesym.problem.record import Event
from pdesym.symbolic.nodes import At, Extremum, LineIntegral


def lower(scope: Scope, line: Node) -> Event:
    (test, *assignments), time = line.children, domain.geometry(scope).time
    if not time:
        raise line.error(
            "an event needs a time coordinate", "to choose between formulas, write (if ... then ... else ...)"
        )
    condition, t = own_normals(scope, scope.condition(test)), time.symbol
    if condition.has(sp.Eq, sp.Ne) or not condition.has(t):
        raise test.error("an event's condition is an inequality that changes in time", f"as in: {KEYWORDS['when']}")
    if stray := sorted(map(str, condition.free_symbols & {*scope.symbols} - {t})):
        fix = "take the field at a point, integrate it, or write max(u in space)"
        raise test.error(f"an event happens everywhere at once, but this condition depends on {stray[0]}", fix)
    changes: dict[sp.Expr, sp.Expr] = {}
    for assignment in assignments:
        for target, value in _pairs(scope, assignment, t):
            if changes.setdefault(target, value) is not value:
                raise assignment.error("this event sets the same thing twice", "keep one of the two")
    for node in sp.Tuple(condition, *changes.values()).atoms(At, Extremum, LineIntegral):
        if t in node.bound:
            raise line.error("an event reads only the present", "for the greatest value now, write max(u in space)")
    return Event(condition, tuple(changes), tuple(changes.values()), line.position)


def _pairs(scope: Scope, assignment: Node, t: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    fix = "as in: heater = 0, or: y' = -0.9*y'"
    if assignment.kind != "comparison" or [part.text for part in assignment.children[1:-1]] != ["="]:
        raise assignment.error("expected a field, = and its new value", fix)
    left, _, right = assignment.children
    sides, found = tensors.aligned([scope.value(left), scope.value(right)], *scope.frame.sizes), []
    for both in zip(*map(tensors.entries, sides)):
        for target, value in (pair for pair in zip(*map(calculus.parts, both)) if pair != (0, 0)):
            is_rate = isinstance(target, sp.Derivative) and {*target.variables} == {t}
            if not isinstance(field := target.expr if is_rate else target, AppliedUndef) or t not in field.args:
                raise left.error("an event sets a field of time, or its time derivative", fix)
            if stray := sorted(map(str, value.free_symbols & {*scope.symbols} - {*field.args})):
                raise right.error(f"this depends on {stray[0]}, but {field.name} does not", "take it at a point")
            found.append((target, own_normals(scope, value)))
    return found
