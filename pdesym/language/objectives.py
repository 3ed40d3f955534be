"""The `minimise`, `maximise` and `regularise` lines."""

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, equations, tensors
from pdesym.language.normals import own_normals
from pdesym.language.scope import Scope
from pdesym.language.syntax import KEYWORDS, Node
from pdesym.problem.record import Definition, Optimisation
from pdesym.symbolic.nodes import NonlocalTerm, normal


def lines(scope: Scope) -> list[Node]:
    return [line for line in scope.statements if line.kind in ("minimise", "maximise")]


def lower(scope: Scope, line: Node) -> Optimisation:
    if line is not (first := lines(scope)[0]):
        raise line.error(f"there is an objective already, on line {first.position.line}", "add the two in one line")
    (body,) = line.children
    expression = own_normals(scope, scope.scalar(body))
    equations.check_derivatives(scope, expression)
    if expression.has(sp.I) or not expression.free_symbols | expression.atoms(AppliedUndef):
        raise body.error("an objective is real, and holds a field or an unknown", f"as in: {KEYWORDS[line.kind]}")
    if loose := [x for x in (*scope.symbols, *map(normal, scope.space)) if x in expression.free_symbols]:
        fix = f"take it at a point, or integrate it, as in integral(u^2) or integral(..., {loose[0]}, 0, 1)"
        raise body.error(f"an objective is one number, but this depends on {loose[0]}", fix)
    return Optimisation(expression, 1 if line.kind == "minimise" else -1, line.position)


def penalties(scope: Scope, node: Node) -> list[Definition]:
    if not scope.lines("data"):
        raise node.error("`regularise` takes its weight from data, and there are none", f"add: {KEYWORDS['data']}")
    parts = [part for entry in tensors.entries(scope.value(node)) for part in calculus.parts(entry) if part != 0]
    if not parts or any(not part.has(AppliedUndef) or part.has(NonlocalTerm) for part in parts):
        raise node.error("expected an expression in the fields, point by point", f"as in: {KEYWORDS['regularise']}")
    return [Definition("", part, node.position) for part in parts]
