"""From one line to real scalar equations, each with its place."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.geometry.shapes import Box
from pdesym.language import calculus, domain, tensors, where
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.field_usage import fields_in, require_defined
from pdesym.language.normals import own_normals, with_normal
from pdesym.language.scope import Scope, symbol
from pdesym.language.syntax import Node
from pdesym.problem.record import Equation, Place
from pdesym.symbolic.nodes import At, Extremum, normal, outside_nonlocal_terms

FixedCoordinates = dict[sp.Symbol, sp.Expr]


def sides(scope: Scope, node: Node) -> list[tuple[sp.Expr, sp.Expr]]:
    """The two sides of each component of each member of the chain. They may be complex."""
    chain = node.children[0].children
    for relation in chain[1::2]:
        if relation.text != "=":
            fix = "write a single =" if relation.text == "==" else "a place follows `on`, as in: u = 0 on x < 1/2"
            raise relation.error(f"expected = between the sides of an equation, not {relation.text}", fix)
    values = [scope.value(side) for side in chain[::2]]
    with located(node.children[0].position):
        *members, last = tensors.aligned(values, *scope.frame.sizes)
    return [pair for member in members for pair in zip(tensors.entries(member), tensors.entries(last))]


def residuals(scope: Scope, node: Node) -> list[sp.Expr]:
    """Left less right for each component. `u(0, t) = g` gives the same as `u = g on x = 0`."""
    found = []
    for lhs, rhs in sides(scope, node):
        values = [] if _is_in_domain(scope, node) else _restrictions(scope, sp.Tuple(lhs, rhs))
        local = {value: value.body for value in values if _absorbs(_first_place(values), value)}
        found.append(calculus.replaced(lhs - rhs, local.get))
    return found


def _is_in_domain(scope: Scope, node: Node) -> bool:
    return any(q.kind == "inside" and scope.is_word(q.children[0], "domain") for q in node.children[1:])


def lower(scope: Scope, node: Node) -> list[Equation]:
    qualifiers = node.children[1:]
    pairs = [sp.Tuple(*pair) for lhs, rhs in sides(scope, node) for pair in zip(*map(calculus.parts, (lhs, rhs)))]
    pairs = [pair for pair in pairs if pair[0] != pair[1]]
    in_domain = _is_in_domain(scope, node)
    in_line = [] if in_domain else [value for pair in pairs for value in _restrictions(scope, pair)]
    equations, in_all = [], fields_in(scope, sp.Tuple(*pairs), restricted=True)
    for pair in pairs:
        _require_subject(scope, node, pair)
        selection = where.Selection(scope, fields_in(scope, pair, restricted=True), in_all)
        values = [] if in_domain else _restrictions(scope, pair)
        if in_line and not values:
            values = _shared(in_line, pair)
        placed = [_placed(selection, pair, values, place, qualifiers) for place in selection.qualified(qualifiers)]
        if not any(placed):
            span = qualifiers[0].through(qualifiers[-1]) if qualifiers else node
            fix = "its fields may live in regions that do not meet there" if len(selection.regions) > 1 else ""
            raise span.error("this selects no point of the domain", fix)
        equations += [replace(e, position=node.position) for e in placed if e and e.lhs != e.rhs]
    if not equations:
        raise node.error("this equation says nothing: its two sides are the same")
    return list(dict.fromkeys(equations))


def _require_subject(scope: Scope, node: Node, pair: sp.Tuple) -> None:
    unknowns = [symbol(declaration.name) for declaration in scope.named("unknown", "eigenvalue")]
    if pair.has(AppliedUndef, *unknowns):
        return
    if any(side.has(sp.I) for both in sides(scope, node) for side in both):
        raise node.error("this equation has an imaginary part that holds no field", "declare a `complex field`")
    raise node.error("this equation holds no field", "to name a constant or an expression, start the line with `let`")


def _restrictions(scope: Scope, pair: sp.Tuple) -> list[At]:
    """The values taken at a fixed place: those of the left side first, and the lower place first."""
    lows = {c.low for c in domain.geometry(scope).coordinates}

    def order(value: At) -> tuple[list[float], list[str]]:
        ranks = [float(at if at.is_number else -sp.oo if at in lows else sp.oo) for at in value.values]
        return ranks, [str(x) for x in value.bound]

    def is_fixed(value: At) -> bool:
        return all(domain.is_fixed(scope, x, at) for x, at in value.point.items())

    found = (filter(is_fixed, outside_nonlocal_terms(side, At)) for side in pair)
    return list(dict.fromkeys(value for side in found for value in sorted(side, key=order)))


def _absorbs(fixed: FixedCoordinates, value: At) -> bool:
    """Whether, on a place with these fixed coordinates, a value is the same as its bare body."""
    return {x: at for x, at in fixed.items() if x in value.body.free_symbols} == value.point


def _first_place(values: Sequence[At]) -> FixedCoordinates:
    fixed = values[0].point if values else {}
    for value in values:
        if fixed.items() < value.point.items() and _absorbs(value.point, values[0]):
            fixed = value.point
    return fixed


def _shared(in_line: list[At], pair: sp.Tuple) -> list[At]:
    """The place of the rest of the line, for a member of a chain that names none."""
    fixed = _first_place(in_line)
    if not all(_absorbs(fixed, value) for value in in_line) and pair.free_symbols & set(fixed):
        raise Mistake("this line names two places, so a bare field is ambiguous", "give every field its arguments")
    return in_line


def _placed(
    selection: where.Selection, pair: sp.Tuple, values: list[At], place: Place, qualifiers: Sequence[Node]
) -> Equation | None:
    scope = selection.scope
    taken = set(place.fixed) | set(scope.space[: place.surface.dimension] if place.surface else ())
    free = [value for value in values if taken.isdisjoint(value.bound)]
    fixed = _first_place(free)
    _check_bare(scope, pair, free, fixed)
    place = selection.both(place, Place(domain.ordered(scope, fixed))) or place
    fixed = place.fixed
    local = {value: value.body for value in _restrictions(scope, pair) if _absorbs(fixed, value)}
    pair = sp.Tuple(*(calculus.replaced(side, local.get) for side in pair))
    if values and not local and taken and not outside_nonlocal_terms(pair, AppliedUndef):
        raise Mistake("the arguments and the `on` of this line name different places", "keep one of the two")
    resolved = selection.resolved(place, fields_in(scope, pair))
    if resolved is None:
        return None
    require_defined(scope, pair, resolved)
    is_between = len(selection.regions) > 1 and isinstance(resolved.inside, Box) and not place.inside
    if is_between and pair.free_symbols & set(map(normal, scope.space)):
        raise Mistake("between two regions the normal can point either way", "write `on a & b`: it points out of a")
    lhs, rhs = (with_normal(scope, own_normals(scope, side), resolved) for side in pair)
    check_derivatives(scope, sp.Tuple(lhs, rhs))
    if lhs.has(Extremum) or rhs.has(Extremum):
        raise Mistake(
            "an equation cannot hold a max or min over a place", "use it in an output, an event or an objective"
        )
    return Equation(lhs, rhs, resolved)


def _check_bare(scope: Scope, pair: sp.Tuple, values: Sequence[At], fixed: FixedCoordinates) -> None:
    """Refuse a bare field or coordinate whose place the line leaves in doubt."""
    fields = outside_nonlocal_terms(pair, AppliedUndef)
    others = [value for value in values if not _absorbs(fixed, value)]
    named = {x for value in values for x in value.bound}
    bare = [field for field in fields if named & set(field.args)]
    if others:
        doubtful = {x for v in others for x in fixed if x in v.body.free_symbols and v.point.get(x) != fixed[x]}
        loose = pair.xreplace({value: sp.Dummy() for value in values if value not in others}).free_symbols & doubtful
        if bare or loose:
            name = bare[0].name if bare else min(map(str, loose))
            fix = "give it its place, or end the line with `in domain` if it holds everywhere"
            raise Mistake(f"this line ties two places, so a bare {name} is ambiguous", fix)
    ends = {c.symbol: (c.low, c.high) for c in domain.geometry(scope).coordinates}
    for x, at in fixed.items():
        if at not in ends[x] and (field := next((f for f in fields if x in f.args), None)) is not None:
            fix = f"end the line with `in domain` if it holds everywhere, or with `on {x} = {at}` if only there"
            raise Mistake(f"a bare {field.name} beside a value at {x} = {at} can be read two ways", fix)


def check_derivatives(scope: Scope, expression: sp.Basic) -> None:
    for node in expression.atoms(sp.Derivative):
        for x in {x for value in _restrictions(scope, sp.Tuple(node.expr)) for x in value.bound} & set(node.variables):
            fix = f"differentiate first, as in (k*u_{x})({x} = 0); a value that is constant along {x} can go outside"
            raise Mistake(f"a derivative by {x} of an expression that fixes {x} can be read two ways", fix)
