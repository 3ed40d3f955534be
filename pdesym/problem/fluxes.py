"""An expression as a sum of factor * d/dx(flux) and a rest, keeping the fluxes as they were written."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.discontinuities import is_along


class FluxTerm(NamedTuple):
    """`factor` times the derivative of `flux` along `x`."""

    factor: sp.Expr
    x: sp.Symbol
    flux: sp.Expr


def divergence_form(expression: sp.Expr, coordinates: Sequence[sp.Symbol]) -> tuple[list[FluxTerm], sp.Expr]:
    """The terms that are derivatives along these coordinates, and the rest. Together they equal the expression.

    `u_t - (k*u_x)_x` gives (-1, x, k*u_x) and u_t. A factor may hold fields, as in `u*u_x`. A mixed derivative is
    taken along the first coordinate that fits. A derivative inside a function, a power or an `if` is part of the rest.
    """
    terms, rest = [], []
    for factor, node in products(expression):
        if term := next(filter(None, (flux_term(factor, node, x) for x in coordinates)), None):
            terms.append(term)
        else:
            rest.append(factor * node)
    return terms, sp.Add(*rest)


def flux_term(factor: sp.Expr, node: sp.Expr, x: sp.Symbol) -> FluxTerm | None:
    """`factor * node`, if the node is a derivative along x, or a derivative of a delta in x alone."""
    if isinstance(node, sp.DiracDelta) and is_along(level := node.args[0], x) and (order := sum(node.args[1:])):
        return FluxTerm(factor / level.diff(x), x, sp.DiracDelta(level, order - 1))
    if not isinstance(node, sp.Derivative) or x not in node.variables:
        return None
    others = list(node.variables)
    others.remove(x)
    return FluxTerm(factor, x, sp.Derivative(node.expr, *others) if others else node.expr)


def products(expression: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """The expression as a sum of factor * node. The node is a product's delta, else its highest derivative, else 1."""
    kinds = sp.Derivative, sp.DiracDelta
    for summand in sp.Add.make_args(expression):
        factors = sp.Mul.make_args(summand)
        marked = [f for f in factors if isinstance(f, (sp.Add, *kinds)) and f.has(*kinds)]
        node = max(marked, key=lambda f: (f.has(sp.DiracDelta), order_of(f)), default=sp.S.One)
        factor = sp.Mul(*(f for f in factors if f is not node))
        yield from ((factor * c, inner) for c, inner in products(node)) if node.is_Add else [(factor, node)]


def order_of(expression: sp.Basic) -> int:
    """Of the highest derivative of a field; -1 if there is no field."""
    if isinstance(expression, AppliedUndef):
        return 0
    inner = max(map(order_of, expression.args), default=-1)
    return inner + int(expression.derivative_count) if isinstance(expression, sp.Derivative) and inner >= 0 else inner
