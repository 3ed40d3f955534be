"""Substitution that respects bound variables, and takes a limit where a value is only approached."""

from collections.abc import Mapping
from contextlib import suppress

import sympy as sp

from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import STEPS, At, LineIntegral, NonlocalTerm, expand_derivatives, normal

GAP = sp.Symbol("[gap]", positive=True)
"""An expression that holds this stands for its limit as the gap closes."""
NO_VALUE = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)
NUDGE = sp.Rational(1, 10**40)
"""A share of a range that is narrower than any branch which the search can find."""


def put(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Substitute for free symbols only."""
    rule: dict[sp.Basic, sp.Expr] = dict(values)
    for node in expression.atoms(NonlocalTerm) if values else ():
        bound = {*node.bound, *map(normal, node.bound)}
        inner = {symbol: value for symbol, value in values.items() if symbol in node.body.free_symbols - bound}
        variables = node.args[1]
        if isinstance(node, LineIntegral) and sp.Tuple(*inner.values()).has(*variables):
            inner[variables[0]] = fresh = sp.Dummy(variables[0].name, real=True)
            variables = sp.Tuple(fresh)
        rule[node] = node.func(put(node.body, inner), variables, *(put(argument, values) for argument in node.args[2:]))
    return expression.xreplace(rule)


def put_ends(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], problem: Problem) -> sp.Expr:
    """Substitute for coordinates. Where that may miss the limit, as in sin(x)/x at 0, approach from inside."""
    ends = [(c, values[c.symbol]) for c in problem.coordinates if c.symbol in values and values[c.symbol].is_number]
    inward = {c.symbol: end + (c.high - c.low) * GAP * (-1 if end == c.high else 1) for c, end in ends}
    try:
        result = put(expression, values)
        if not inward or not (result.has(*NO_VALUE) or _may_jump(expression, values)):
            return result
    except (TypeError, ValueError):  # SymPy refuses to compare something that has no value.
        if not inward:
            return sp.nan
    return put(expression, {**values, **inward})


def _may_jump(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> bool:
    """On a branch cut, at 0^0, or where an integral's kernel becomes singular, as Poisson's does on the boundary."""
    cuts = [node.args[0] for node in expression.atoms(sp.atan2, sp.acot)]
    cuts += [node.base for node in expression.atoms(sp.Pow) if node.exp.has(*values)]
    for node in expression.atoms(LineIntegral):
        for base in (power.base for power in node.body.atoms(sp.Pow) if power.exp.is_negative):
            if base.has(*node.bound) and base.has(*values.keys() - node.bound) and not put(base, values).is_nonzero:
                return True
    return any(cut.has(*values) and put(cut, values) == 0 for cut in cuts)


def as_cases(node: sp.Expr) -> sp.Expr:
    """`abs`, `sign`, `heaviside`, `min` or `max` as an `if`. It may differ at the discontinuity itself."""
    first, *others = node.args
    if isinstance(node, sp.Min | sp.Max):
        rest = node.func(*others)
        return sp.Piecewise((first, first > rest if isinstance(node, sp.Max) else first < rest), (rest, True))
    below, above = {sp.Abs: (-first, first), sp.sign: (-1, 1), sp.Heaviside: (0, 1)}[node.func]
    return sp.Piecewise((above, first > 0), (below, True))


def from_inside(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], problem: Problem) -> sp.Expr:
    """Decide each discontinuity that lies just at these ends of the ranges, since only one of its sides exists."""
    ends = [(c, values[c.symbol]) for c in problem.coordinates if values.get(c.symbol) in (c.low, c.high)]
    nudged = {c.symbol: end + (c.high + c.low - 2 * end) * NUDGE for c, end in ends}

    def visit(node: sp.Basic) -> sp.Basic:
        if isinstance(node, NonlocalTerm) or not node.has(sp.Piecewise, sp.Rel, *STEPS) or not node.has(*nudged):
            return node
        if isinstance(node, STEPS):
            cases = as_cases(node)
            return node if (settled := visit(cases)) == cases else settled
        if isinstance(node, sp.Rel):
            level = expand_derivatives(visit(node.lhs - node.rhs))
            with suppress(TypeError, ValueError):
                if put(level, values) == 0:
                    return node.func(put(level, nudged), 0)
        return node.func(*map(visit, node.args))

    return visit(expression)


def localised(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Take the values that a field-free expression asks for elsewhere."""

    def value(node: At) -> sp.Expr:
        values = node.point
        return put_ends(expand_derivatives(from_inside(node.body, values, problem)), values, problem)

    return expression.replace(lambda node: isinstance(node, At), value)
