"""The outward normal, put in where it is a constant."""

import sympy as sp

from pdesym.geometry.shapes import Box
from pdesym.language import calculus, domain
from pdesym.language.diagnostics import Mistake
from pdesym.language.field_usage import fields_in, regions_of
from pdesym.language.scope import Scope
from pdesym.problem.record import Place
from pdesym.symbolic.nodes import At, normal


def with_normal(scope: Scope, expression: sp.Expr, place: Place) -> sp.Expr:
    """The expression with the normal put in, where that is a constant."""
    space, problem = scope.space, domain.geometry(scope)
    symbols = [normal(x) for x in space]
    if expression.free_symbols.isdisjoint(symbols):
        return expression
    if place.surface:
        return calculus.replaced(expression, dict.fromkeys(symbols[place.surface.dimension :], sp.S.Zero).get)
    signs = []
    for x, value in place.fixed_coordinates:
        if x in space:
            axis = space.index(x)
            ends = (problem.space[axis].low, problem.space[axis].high)
            if value not in ends and isinstance(place.inside, Box) and axis < place.inside.dimension:
                ends = place.inside.ranges[axis]
            if value in ends and not (problem.shape and axis < problem.shape.dimension):
                signs.append((x, 1 if value == ends[1] else -1))
    if len(signs) != 1:
        what = "a corner has no single normal" if signs else "there is no outward normal here"
        raise Mistake(f"{what}: u_n and normal need a side of the domain", "say which, as in: on x = 0, on a & b")
    x, sign = signs[0]
    return calculus.replaced(expression, {normal(y): sp.Integer(sign * (y == x)) for y in space}.get)


def own_normals(scope: Scope, expression: sp.Expr) -> sp.Expr:
    """Put in the normal of each value that is taken at a place of its own."""

    def resolve(node: sp.Basic) -> sp.Expr | None:
        if not isinstance(node, At) or node.body.free_symbols.isdisjoint(map(normal, scope.space)):
            return None
        regions = regions_of(fields_in(scope, node.body))
        place = Place(domain.ordered(scope, node.point), inside=next(iter(regions), None))
        return calculus.at(with_normal(scope, node.body, place), node.point)

    return calculus.replaced(expression, resolve) if expression.has(At) else expression
