"""What a name with an underscore means."""

import re
from collections.abc import Iterator
from itertools import islice

import sympy as sp

from pdesym.language import functions, limits, tensors
from pdesym.language.diagnostics import Mistake
from pdesym.language.scope import FIELDS, Scope
from pdesym.language.tensors import Value
from pdesym.symbolic.nodes import normal

NORMAL = (sp.Dummy("n"),)
"""What the subscript `_n` spells."""
CONSTANTS = {"pi": sp.pi, "π": sp.pi, "e": sp.E, "I": sp.I}


def spelled(scope: Scope, subscript: str) -> tuple[sp.Symbol, ...]:
    """The coordinates that a subscript spells, or none."""
    failed: set[str] = set()

    def readings(rest: str) -> Iterator[tuple[sp.Symbol, ...]]:
        if not rest:
            yield ()
        elif rest not in failed:
            failed.add(rest)
            for x in (x for x in scope.symbols if rest.startswith(x.name) and rest != x.name + "_"):
                for tail in readings(rest.removeprefix(x.name).removeprefix("_")):
                    failed.discard(rest)
                    yield (x, *tail)

    if len(subscript) > 20 * limits.DERIVATIVE_ORDER:
        raise Mistake(f"this subscript is too long: the limit on a derivative's order is {limits.DERIVATIVE_ORDER}")
    found = list(islice(readings(subscript), 2))
    if len(found) > 1:
        both = " or ".join(f"diff(..., {', '.join(map(str, reading))})" for reading in found)
        raise Mistake(f"the subscript {subscript} can be read two ways", f"write {both}")
    return found[0] if found else NORMAL if subscript == "n" else ()


def varies(scope: Scope, name: str) -> bool:
    kind = scope.kind(name)
    if kind in ("let", "output") and scope.declared[name].parameters is None:
        entries = tensors.entries(scope.meaning(scope.declared[name]))
        return any(not entry.free_symbols.isdisjoint(scope.symbols) for entry in entries)
    return kind in (*FIELDS, "part", "let", "local", "manufacture")


def as_derivative(scope: Scope, name: str) -> tuple[str, tuple[sp.Symbol, ...]] | None:
    """`u_xx` as the name u and the coordinates x, x."""
    for cut in reversed([match.start() for match in re.finditer("_", name)]):
        stem = name[:cut]
        if scope.kind(stem) and (symbols := spelled(scope, name[cut + 1 :])) and varies(scope, stem):
            return stem, symbols
    return None


def subscripted(scope: Scope, value: Value, symbols: tuple[sp.Symbol, ...]) -> Value:
    if tensors.shape(value):
        fix = "a component is vel[0] or dot(vel, normal), and a derivative is diff(vel, t)"
        raise Mistake(f"a subscript on {tensors.describe(value)} could be a component or a derivative", fix)
    if symbols == NORMAL:
        return tensors.dot(normal_vector(scope), scope.frame.grad(value))
    return functions.differentiate(value, symbols)


def normal_vector(scope: Scope) -> Value:
    if not scope.space:
        raise Mistake("there is no normal, as there is no space coordinate")
    return tensors.stack([normal(x) for x in scope.space])
