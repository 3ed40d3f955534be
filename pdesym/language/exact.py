"""Exact solutions, `exact(...)`, and the sources that `manufacture` derives from them."""

from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, domain, limits, tensors
from pdesym.language.diagnostics import Errors, Mistake, located, suggestion
from pdesym.language.scope import Scope, parameters_of, symbol
from pdesym.language.syntax import Node
from pdesym.problem.nodes import Binder


def claims(scope: Scope) -> dict[str, Node]:
    """The definition that gives each real field, or unknown, its exact value."""

    def gather() -> dict[str, Node]:
        found: dict[str, Node] = {}
        for definition in (item for line in scope.lines("exact") for item in line.children[0].children):
            for target in _targets(scope, definition.children[0]):
                if earlier := found.get(target.name):
                    raise definition.error(
                        f"{target.name} has an exact solution already, on line {earlier.position.line}"
                    )
                found[target.name] = definition
        return found

    return scope.once("claims", "exact", (scope.lines("exact") or scope.statements)[0], gather)


def _targets(scope: Scope, head: Node) -> list[sp.Expr]:
    name = head.children[0].text
    if name not in scope.declared:
        raise head.error(f"undeclared field {name}", suggestion(name, domain.fields(scope)))
    declaration = scope.declared[name]
    is_value = declaration.kind in ("field", "complex", "part", "unknown", "eigenvalue") or (
        declaration.kind == "let" and declaration.parameters is None
    )
    entries = tensors.entries(scope.meaning(declaration)) if is_value else [sp.S.One]
    targets = [part for entry in entries for part in calculus.parts(entry) if part != 0]
    if not targets or not all(
        scope.kind(getattr(t, "name", "")) in ("field", "part", "unknown", "eigenvalue") for t in targets
    ):
        raise head.error(f"{name} is not a field or an unknown, so it has no exact solution")
    given = parameters_of(head)
    if given and tuple(map(symbol, given)) != targets[0].args:
        raise head.error(f"the arguments of {name} are ({', '.join(map(str, targets[0].args))}), in that order")
    return targets


def solution(scope: Scope, name: str) -> sp.Expr:
    if name not in claims(scope):
        raise Mistake(f"this needs the exact solution of {name}, and none is given", f"add a line: exact {name} = ...")
    definition = claims(scope)[name]
    return scope.once(("exact", definition), f"exact {name}", definition, lambda: _solutions(scope, definition))[name]


def _solutions(scope: Scope, definition: Node) -> dict[str, sp.Expr]:
    head, _, body = definition.children
    subject, value = tensors.aligned([scope.meaning(scope.declared[head.children[0].text]), scope.value(body)])
    found = {}
    for entry, claimed in zip(tensors.entries(subject), tensors.entries(value)):
        for target, part in zip(calculus.parts(entry), calculus.parts(substituted(scope, claimed))):
            if target == 0 and part != 0:
                raise body.error(f"this is complex, but {head.text} is real", "declare it as a `complex field`")
            if stray := sorted(map(str, part.free_symbols - set(target.args))):
                raise body.error(f"this depends on {stray[0]}, but {head.text} does not")
            if target != 0:
                found[target.name] = part
    return found


def substituted(scope: Scope, expression: sp.Expr) -> sp.Expr:
    """The expression with the exact solution put in."""

    def replace(node: sp.Basic) -> sp.Expr | None:
        is_named = isinstance(node, AppliedUndef | sp.Symbol) and node.name in scope.declared
        is_sought = is_named and scope.declared[node.name].kind in ("field", "part", "unknown", "eigenvalue")
        return solution(scope, node.name) if is_sought else None

    return limits.bounded(calculus.rebuilt(expression, replace))


def placeholder(scope: Scope, name: str) -> sp.Expr:
    return sp.Function(name, real=True)(*scope.symbols)


def manufacture(scope: Scope, residuals: Sequence[tuple[Node, sp.Expr]], errors: Errors) -> None:
    """Find each source from the first equation in which it is the only one not yet found."""
    wanted = {placeholder(scope, d.name): d for d in scope.named("manufacture") if d.body is None}
    found: dict[sp.Expr, sp.Expr] = {}
    while solvable := [
        (n, r) for n, r in residuals if len(r.atoms(AppliedUndef) & (wanted.keys() - found.keys())) == 1
    ]:
        node, residual = solvable[0]
        (source,) = residual.atoms(AppliedUndef) & (wanted.keys() - found.keys())
        with located(node.position):
            found[source] = _solved(scope, calculus.rebuilt(residual, found.get), source)
    for source, declaration in wanted.items():
        if source in found:
            scope.sources[declaration.name] = found[source]
        else:
            message = f"no equation determines the source {declaration.name}"
            errors.add(declaration.node.error(message, "each source needs an equation of its own that holds it"))


def _solved(scope: Scope, residual: sp.Expr, source: sp.Expr) -> sp.Expr:
    unknown = sp.Dummy(real=True)
    enclosed = any(node.has(source) for node in residual.atoms(sp.Derivative, Binder))
    linear = substituted(scope, residual.xreplace({source: unknown})) if not enclosed else unknown**2
    weight = sp.Add(*(term.diff(unknown) for term in sp.Add.make_args(linear) if term.has(unknown)))
    if weight == 0 or weight.has(unknown):
        raise Mistake(f"the source {source.name} must be a term of its equation, with no derivative or power of it")
    return limits.bounded(-linear.xreplace({unknown: sp.S.Zero}) / weight)
