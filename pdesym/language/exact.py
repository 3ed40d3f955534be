"""Exact solutions, `exact(...)`, and the sources that `manufacture` derives from them."""

from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import assignments, calculus, limits
from pdesym.language.diagnostics import Errors, Mistake, located
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.symbolic.nodes import NonlocalTerm


def claims(scope: Scope) -> dict[str, Node]:
    """The definition that gives each real field, or unknown, its exact value."""
    first = (scope.lines("exact") or scope.statements)[0]
    return scope.once("claims", "exact", first, lambda: assignments.by_target(scope, "exact", "an exact solution"))


def solution(scope: Scope, name: str) -> sp.Expr:
    if name not in claims(scope):
        raise Mistake(f"this needs the exact solution of {name}, and none is given", f"add a line: exact {name} = ...")
    definition = claims(scope)[name]

    def parts() -> dict[str, sp.Expr]:
        return assignments.values(scope, definition, lambda value: substituted(scope, value))

    return scope.once(("exact", definition), f"exact {name}", definition, parts)[name]


def substituted(scope: Scope, expression: sp.Expr) -> sp.Expr:
    """The expression with the exact solution put in."""

    def replace(node: sp.Basic) -> sp.Expr | None:
        is_named = isinstance(node, AppliedUndef | sp.Symbol) and node.name in scope.declared
        is_sought = is_named and scope.declared[node.name].kind in assignments.SOUGHT
        return solution(scope, node.name) if is_sought else None

    return limits.bounded(calculus.replaced(expression, replace))


def placeholder(scope: Scope, name: str) -> sp.Expr:
    return sp.Function(name, real=True)(*scope.symbols)


def manufacture(scope: Scope, residuals: Sequence[tuple[Node, sp.Expr]], errors: Errors) -> None:
    """Find each source from the first equation in which it is the only one not yet found."""
    wanted = {placeholder(scope, d.name): d for d in scope.named("manufacture") if d.body is None}
    found: dict[sp.Expr, sp.Expr] = {}
    while solvable := [(n, r) for n, r in residuals if len(r.atoms(AppliedUndef) & wanted.keys() - found.keys()) == 1]:
        node, residual = solvable[0]
        (source,) = residual.atoms(AppliedUndef) & (wanted.keys() - found.keys())
        with located(node.position):
            found[source] = _solved(scope, calculus.replaced(residual, found.get), source)
    for source, declaration in wanted.items():
        if source in found:
            scope.sources[declaration.name] = found[source]
        else:
            message = f"no equation determines the source {declaration.name}"
            errors.add(declaration.node.error(message, "each source needs an equation of its own that holds it"))


def _solved(scope: Scope, residual: sp.Expr, source: sp.Expr) -> sp.Expr:
    unknown = sp.Dummy(real=True)
    enclosed = any(node.has(source) for node in residual.atoms(sp.Derivative, NonlocalTerm))
    linear = substituted(scope, residual.xreplace({source: unknown})) if not enclosed else unknown**2
    weight = sp.Add(*(term.diff(unknown) for term in sp.Add.make_args(linear) if term.has(unknown)))
    if weight == 0 or weight.has(unknown):
        raise Mistake(f"the source {source.name} must be a term of its equation, with no derivative or power of it")
    return limits.bounded(-linear.xreplace({unknown: sp.S.Zero}) / weight)
