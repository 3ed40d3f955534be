"""Lines such as `exact vel = [a, b]` and `guess psi = c`, as one value for each real field or unknown in them."""

from collections.abc import Callable

import sympy as sp

from pdesym.language import calculus, domain, tensors
from pdesym.language.diagnostics import suggestion
from pdesym.language.scope import Scope, parameters_of, symbol
from pdesym.language.syntax import Node

SOUGHT = ("field", "part", "unknown", "eigenvalue", "imaginary")


def by_target(scope: Scope, keyword: str, noun: str) -> dict[str, Node]:
    """The definition of each real field or unknown on the lines with this keyword. `noun` is what they give it."""
    found: dict[str, Node] = {}
    for definition in (item for line in scope.lines(keyword) for item in line.children[0].children):
        for target in _targets(scope, definition.children[0], noun):
            if earlier := found.get(target.name):
                raise definition.error(f"{target.name} has {noun} already, on line {earlier.position.line}")
            found[target.name] = definition
    return found


def _targets(scope: Scope, head: Node, noun: str) -> list[sp.Expr]:
    name = head.children[0].text
    if name not in scope.declared:
        raise head.error(f"undeclared field {name}", suggestion(name, domain.fields(scope)))
    declaration = scope.declared[name]
    is_value = declaration.kind in (*SOUGHT, "complex", "complex_unknown") or (
        declaration.kind == "let" and not declaration.parameters
    )
    entries = tensors.entries(scope.meaning(declaration)) if is_value else [sp.S.One]
    targets = [part for entry in entries for part in calculus.parts(entry) if part != 0]
    if not targets or not all(scope.kind(getattr(target, "name", "")) in SOUGHT for target in targets):
        raise head.error(f"{name} is not a field or an unknown, so it has no {noun.split(maxsplit=1)[1]}")
    given = parameters_of(head)
    if given and tuple(map(symbol, given)) != targets[0].args:
        raise head.error(f"the arguments of {name} are ({', '.join(map(str, targets[0].args))}), in that order")
    return targets


def values(scope: Scope, definition: Node, resolve: Callable[[sp.Expr], sp.Expr]) -> dict[str, sp.Expr]:
    """The real value of each target of a definition. `resolve` deals with the fields on the right side."""
    head, _, body = definition.children
    subject, value = tensors.aligned([scope.meaning(scope.declared[head.children[0].text]), scope.value(body)])
    found = {}
    for entry, given in zip(tensors.entries(subject), tensors.entries(value)):
        for target, part in zip(calculus.parts(entry), calculus.parts(resolve(given))):
            if target == 0 and part != 0:
                raise body.error(f"this is complex, but {head.text} is real", "declare it as a `complex field`")
            if stray := sorted(map(str, part.free_symbols - set(target.args))):
                raise body.error(f"this depends on {stray[0]}, but {head.text} does not")
            if target != 0:
                found[target.name] = part
    return found
