"""Limits at an infinite end, which the map has brought to a finite one."""

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language.diagnostics import Mistake
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives

HIGHEST_POWER = 4
"""Of the coordinate, that a field or a condition may grow as."""
_NO_VALUE = sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds, sp.Limit


def laurent(expression: sp.Expr, x: sp.Symbol, end: sp.Expr, is_high: bool) -> list[sp.Expr]:
    """The coefficients of the poles at the end, the highest first, and last the finite part. The fields are smooth."""
    expression = expand_derivatives(expression)
    for power in range(HIGHEST_POWER + 1):
        regular = expression * (x - end) ** power
        if (first := _limit(regular, x, end, is_high)) is not None:
            others = [_limit(regular.diff(x, k) / sp.factorial(k), x, end, is_high) for k in range(1, power + 1)]
            if None not in others:
                return [first, *others]
    raise Mistake(
        f"this has no limit as {x} goes to infinity", "subtract what the field tends to, and solve for the rest"
    )


def _limit(expression: sp.Expr, x: sp.Symbol, end: sp.Expr, is_high: bool) -> sp.Expr | None:
    names = {node: sp.Dummy(real=True) for node in expression.atoms(sp.Derivative, AppliedUndef, NonlocalTerm)}
    plain = expression.xreplace(names)
    if plain.is_rational_function(x):
        value = sp.cancel(plain).subs(x, end)
    else:
        gap = sp.Dummy(positive=True)
        value = sp.limit(plain.subs(x, end - gap if is_high else end + gap), gap, 0, "+")
    return None if value.has(*_NO_VALUE) else sp.expand_mul(value).xreplace({new: old for old, new in names.items()})


def value_of(coefficients: list[sp.Expr]) -> sp.Expr:
    """The finite part, unless a pole's terms fail to cancel."""
    *poles, finite = coefficients
    cancels = (abs(pole) <= sum(map(abs, sp.Add.make_args(pole))) / 1000 for pole in poles if pole != 0)
    return sp.Piecewise((finite, sp.And(*cancels)), (sp.nan, True))
