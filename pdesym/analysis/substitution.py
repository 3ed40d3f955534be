"""Substitution that respects bound variables, and takes a limit where a value is only approached."""

from collections.abc import Mapping

import sympy as sp

from pdesym.problem.nodes import At, Binder, LineIntegral, expand_derivatives, normal
from pdesym.problem.record import Problem

GAP = sp.Symbol("[gap]", positive=True)
"""An expression that holds this stands for its limit as the gap closes."""
NO_VALUE = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)


def put(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Substitute for free symbols only."""
    rule: dict[sp.Basic, sp.Expr] = dict(values)
    for node in expression.atoms(Binder) if values else ():
        bound = {*node.bound, *map(normal, node.bound)}
        inner = {symbol: value for symbol, value in values.items() if symbol in node.body.free_symbols - bound}
        variables = node.args[1]
        if isinstance(node, LineIntegral) and sp.Tuple(*inner.values()).has(*variables):
            inner[variables[0]] = fresh = sp.Dummy(variables[0].name, real=True)
            variables = sp.Tuple(fresh)
        rule[node] = node.func(put(node.body, inner), variables, *(put(argument, values) for argument in node.args[2:]))
    return expression.xreplace(rule)


def put_ends(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], problem: Problem) -> sp.Expr:
    """Substitute for coordinates. Where that may miss the limit, as in sin(x)/x at 0, approach from inside the range."""
    inward = {
        c.symbol: values[c.symbol] + (c.high - c.low) * GAP * (-1 if values[c.symbol] == c.high else 1)
        for c in problem.coordinates
        if c.symbol in values and values[c.symbol].is_number
    }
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


def localised(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Take the values that a field-free expression asks for elsewhere."""

    def value(node: At) -> sp.Expr:
        return put_ends(expand_derivatives(node.body), dict(zip(node.bound, node.values)), problem)

    return expression.replace(lambda node: isinstance(node, At), value)
