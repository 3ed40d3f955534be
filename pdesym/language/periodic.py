"""Periodicity: declared by `periodic x`, or meant by equal values at opposite ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Diagnostic
from pdesym.language import calculus, domain, where
from pdesym.language.diagnostics import suggestion
from pdesym.language.scope import Scope, symbol
from pdesym.problem.record import Equation
from pdesym.symbolic.nodes import At, outside_nonlocal_terms

PeriodicAxis = tuple[str, sp.Symbol]
"""A field's name, and a coordinate whose two ends meet."""


@dataclass(frozen=True)
class Periodicity:
    periodic: set[PeriodicAxis]
    joined: set[PeriodicAxis]
    """Also those whose values are equal at the two ends, while other lines tie their derivatives."""
    equations: list[Equation]
    notes: list[Diagnostic]


def declared(scope: Scope) -> set[PeriodicAxis]:
    joined = set()
    for node in (child for line in scope.lines("periodic") for child in line.children):
        if scope.kind(node.text) not in ("space", "time"):
            fix = suggestion(node.text, map(str, scope.space)) or "it applies to every field, as in: periodic x"
            raise node.error(f"periodic takes a coordinate, and {node.text} is not one", fix)
        x = symbol(node.text)
        joined |= {(field.name, x) for field in domain.fields(scope).values() if x in field.arguments}
    return joined


def infer(scope: Scope, equations: Sequence[Equation]) -> Periodicity:
    """Find the periodic fields, and drop the lines that only said so."""
    given = declared(scope)
    matches: dict[Equation, PeriodicAxis] = {}
    tied: set[PeriodicAxis] = set()
    valued: set[PeriodicAxis] = set()
    for equation in equations:
        if (end := _end(scope, equation)) is None:
            continue
        x, opposite = end
        residual = equation.residual
        far = [v for v in outside_nonlocal_terms(residual, At) if v.point == {x: opposite}]
        body = far[0].body if len(far) == 1 and _is_difference(residual, far[0]) else None
        names = calculus.field_names(residual)
        axis = (min(names, default=""), x)
        if isinstance(body, AppliedUndef) or (body is not None and axis in given):
            matches[equation] = axis
        elif far:
            derivatives = (node for node in residual.atoms(sp.Derivative) if x in node.variables)
            tied |= {(name, x) for node in derivatives for name in calculus.field_names(node)}
        elif len(names) == 1:
            valued.add(axis)
    joined = set(matches.values()) - valued
    periodic = given | (joined - tied)
    notes = [
        Diagnostic(equation.position, f"equal values at both ends make {name} periodic in {x}", severity="note")
        for equation, (name, x) in matches.items()
        if (name, x) in periodic - given
    ]
    notes += _slits(scope, equations, joined | given)
    kept = [equation for equation in equations if matches.get(equation) not in periodic]
    return Periodicity(periodic, joined | given, kept, notes)


def _slits(scope: Scope, equations: Sequence[Equation], joined: set[PeriodicAxis]) -> Iterator[Diagnostic]:
    """Warn of a full turn of an angle that takes conditions at its ends, as if the domain were cut there."""
    for c, scale in zip(domain.geometry(scope).space, scope.frame.scales):
        is_open = scale != 1 and c.high - c.low == 2 * sp.pi and all(x != c.symbol for _, x in joined)
        for equation in [e for e in equations if is_open and e.place.fixed_coordinates == ((c.symbol, c.low),)][:1]:
            message = f"{c.name} makes a full turn, but this line makes a wall of {c.name} = {c.low}"
            fix = f"unless there is one, add the line: periodic {c.name}"
            yield Diagnostic(equation.position, message, fix, "warning")


def _end(scope: Scope, equation: Equation) -> tuple[sp.Symbol, sp.Expr] | None:
    """If an equation holds on one whole end of a space coordinate: that coordinate and its other end."""
    place, fixed = equation.place, where.constant_coordinates(equation.place)
    is_whole = not place.without and (place.predicate == sp.true or isinstance(place.predicate, sp.Eq))
    for c in domain.geometry(scope).space if is_whole else ():
        if fixed in ({c.symbol: c.low}, {c.symbol: c.high}):
            return c.symbol, c.high if fixed[c.symbol] == c.low else c.low
    return None


def _is_difference(residual: sp.Expr, far: At) -> bool:
    """Whether the residual is zero just where a field, or its derivative, equals its value at the far end."""
    if not isinstance(far.body.expr if isinstance(far.body, sp.Derivative) else far.body, AppliedUndef):
        return False
    here, there = sp.Dummy(), sp.Dummy()
    symbolic = residual.xreplace({far: there, far.body: here})
    if symbolic.has(AppliedUndef, sp.Derivative):
        return False
    numerator = symbolic.as_numer_denom()[0]
    slope = numerator.diff(here)
    return slope != 0 and not slope.has(here, there) and sp.expand_mul(numerator - slope * (here - there)) == 0
