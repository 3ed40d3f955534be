"""The ranges of coordinates: constant, infinite, or with an end that moves or is unknown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import tensors
from pdesym.language.diagnostics import Mistake, suggestion
from pdesym.language.scope import Scope, symbol
from pdesym.language.shape_calls import items
from pdesym.language.syntax import Node
from pdesym.problem.record import Coordinate
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.symbolic.numeric import evaluate

Range = tuple[sp.Expr, sp.Expr]


def ends(scope: Scope, node: Node) -> Range:
    """As they are written, with any marks of their dimension."""
    if len(items(node)) == 2:
        low, high = map(scope.extended, items(node))
        return low, high
    is_vector = scope.kind(node.word) == "let" or (node.kind == "juxtaposition" and node.children[0].kind == "list")
    if tensors.shape(both := scope.value(node) if is_vector else None) != (2,):
        fix = suggestion(node.word, (other.name for other in scope.named("shape")))
        raise node.error("expected a range such as [0, 1], or a shape", fix)
    low, high = tensors.entries(both)
    return low, high


def general(scope: Scope, node: Node) -> Range:
    low, high = map(scope.plain, ends(scope, node))
    for end in (end for end in (low, high) if end.has(sp.I) or (end.is_number and not end.evalf().is_Number)):
        raise node.error(f"expected a real constant, but {end} is not one")
    if (
        low == high
        or low is sp.oo
        or high is -sp.oo
        or (low.is_number and high.is_number and not float(low) < float(high))
    ):
        raise node.error(f"the range {node.text} is empty", "write the lower end first")
    return low, high


def constant(scope: Scope, node: Node, may_be_infinite: bool = False) -> Range:
    found = general(scope, node)
    for end in (end for end in found if not end.is_number or not (may_be_infinite or end.is_finite)):
        raise node.error(f"expected a real constant, but {end} is not one", "give both ends as numbers")
    return found


def each(scope: Scope, node: Node, count: int) -> list[Range]:
    """One range for all the names before `in`, or one each, as in [0, 1] × [0, 2]."""
    return [general(scope, part) for part in nodes(node, count)]


def nodes(node: Node, count: int) -> list[Node]:
    if node.kind == "product" and len(node.children) == 2 * count - 1 and "/" not in node.children[1].text:
        return list(node.children[::2])
    powers = (f"^{count}", str(count).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")))
    if node.kind == "juxtaposition" and "".join(item.text for item in node.children[1:]) in powers:
        node = node.children[0]
    return [node] * count


def windowed(scope: Scope, coordinates: Sequence[Coordinate]) -> tuple[Coordinate, ...]:
    """Each range that is not constant gets a first window, from the unknowns' guesses."""
    rng, found = np.random.default_rng(0), list(coordinates)
    values = {symbol(d.name): np.array(1.0) for d in scope.named("unknown")}
    values |= {symbol(d.name): np.array(float(scope.constant(d.body))) for d in scope.named("unknown") if d.body}
    for number, c in reversed(list(enumerate(coordinates))):
        if all(end.is_number and end.is_finite for end in (c.low, c.high)):
            values[c.symbol] = np.append(rng.uniform(float(c.low), float(c.high), 62), np.array([c.low, c.high], float))
            continue
        _require_mappable(scope, c, {x for x in values if x not in scope.space})
        low, high = (
            None if end.is_infinite or end.has(AppliedUndef) else evaluate(end, values) for end in (c.low, c.high)
        )
        if low is not None and high is not None and not ((low <= high).all() and (low < high).any()):
            raise Mistake(f"the ends of {c.name} cross, or have no value", "keep the lower end below the upper").at(
                c.position
            )
        first = float(low.min()) if low is not None else -1.0 if high is None else float(high.max()) - 1
        last = float(high.max()) if high is not None else 1.0 if low is None else first + 1 + abs(first)
        found[number], values[c.symbol] = replace(c, window=(first, last)), rng.uniform(first, last, 64)
    return tuple(found)


def _require_mappable(scope: Scope, c: Coordinate, allowed: set[sp.Symbol]) -> None:
    both = sp.Tuple(c.low, c.high)
    if (
        both.free_symbols - allowed
        or both.has(NonlocalTerm, sp.Derivative)
        or (c.role != "space" and both.has(AppliedUndef))
    ):
        message = f"an end of {c.name} may hold only unknowns and params, and in space also time and fields of those"
        raise Mistake(message, "declare a moving end as: field s(t). A curved side is a shape").at(c.position)
    if c.role == "param":
        raise Mistake("a param's range is finite and constant", "give both ends as numbers").at(c.position)


def within(c: Coordinate, value: sp.Expr) -> sp.Expr:
    """A value of a coordinate, checked against its range. Another spelling of an end becomes that end."""
    if value in (c.low, c.high):
        return value
    if not value.evalf().is_Number:
        raise Mistake(f"{c.name} cannot take the value {value}, which is not real")
    width = sp.Float(c.window[1] - c.window[0]) if c.window else c.high - c.low
    for end, sign in ((c.low, 1), (c.high, -1)):
        share = (sign * (value - end) / width).evalf(40) if end.is_number else sp.oo
        if abs(share) < 1e-30:
            return end
        if share < 0 or (value.is_infinite and not end.is_infinite and sign * value < 0):
            shown = [f"{float(n):.12g}" if n.is_number else str(n) for n in (value, c.low, c.high)]
            raise Mistake(f"{c.name} = {shown[0]} is outside the domain, where {c.name} is in [{shown[1]}, {shown[2]}]")
    return value
