"""The `unknown` and `eigenvalue` lines."""

import sympy as sp

from pdesym.language import calculus, ranges
from pdesym.language.scope import Scope, symbol
from pdesym.language.syntax import Node
from pdesym.problem.record import Unknown


def lower(scope: Scope, node: Node) -> list[Unknown]:
    name, position = node.text, node.position
    kind, body, bounds = (getattr(scope.declared[name], part) for part in ("kind", "body", "bounds"))
    if kind == "eigenvalue":
        return [Unknown(symbol(part.name), sp.S.Zero, True, position) for part in scope.named(kind, "imaginary")]
    if kind == "complex_unknown":
        if bounds:
            raise bounds.error("a complex unknown has no bounds", "declare its two parts as real unknowns")
        if not (guess := scope.scalar(body)).is_number:
            raise body.error(f"expected a constant, but {body.text} is not one")
        parts = zip(("re", "im"), calculus.parts(guess))
        return [Unknown(symbol(f"{name}_{part}"), value, False, position, part_of=name) for part, value in parts]
    low, high = ranges.constant(scope, bounds, may_be_infinite=True) if bounds else (-sp.oo, sp.oo)
    if not body and not (low.is_finite and high.is_finite):
        raise node.error(f"{name} needs a first guess", f"as in: unknown {name} = 1 in {bounds.text}")
    if not low <= (guess := scope.constant(body) if body else (low + high) / 2) <= high:
        raise body.error(f"the guess of {name} is outside its bounds", f"choose a value in {bounds.text}")
    return [Unknown(symbol(name), guess, False, position, low, high)]
