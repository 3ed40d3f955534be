"""Lines such as `u = 1 in t < 0`: the fields before time begins, for delays to read."""

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, domain, equations
from pdesym.language.diagnostics import Errors
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.problem.record import Definition
from pdesym.symbolic.nodes import NonlocalTerm


def lines(scope: Scope) -> list[Node]:
    def found() -> list[Node]:
        return [node for node in scope.lines("equation") if _is_history(scope, node)]

    return scope.once("histories", "the histories", scope.statements[0], found)


def _is_history(scope: Scope, line: Node) -> bool:
    """Its one qualifier ends in `t < start` or `t <= start`, or begins with the reverse."""
    time, test = domain.geometry(scope).time, line.children[-1].children[0].unbracketed
    if not time or len(line.children) != 2 or test.kind != "comparison":
        return False
    *_, name, relation, end = test.children[::-1] if test.children[1].text in (">", ">=") else test.children
    is_before = name.word == time.name and relation.text[0] == test.children[1].text[0] in "<>"
    return is_before and not domain.is_shape(scope, end) and scope.plain(scope.scalar(end), time.symbol) == time.low


def lower(scope: Scope, errors: Errors) -> list[Definition]:
    found: dict[str, Definition] = {}
    for line in lines(scope):
        with errors.caught(line.position):
            for pair in (pair for both in equations.sides(scope, line) for pair in zip(*map(calculus.parts, both))):
                field, value = pair if isinstance(pair[0], AppliedUndef) else pair[::-1]
                if field == value == 0:
                    continue
                if not isinstance(field, AppliedUndef) or value.has(AppliedUndef, NonlocalTerm):
                    raise line.error("a history gives a field as a formula", "as in: u = cos(t) in t < 0")
                if field.name in found:
                    raise line.error(f"{field.name} has a history already", "give its parts in one line, with `if`")
                if stray := sorted(map(str, value.free_symbols & {*scope.symbols} - {*field.args})):
                    raise line.error(f"this depends on {stray[0]}, but {field.name} does not")
                found[field.name] = Definition(field.name, sp.sympify(value), line.position)
    return list(found.values())
