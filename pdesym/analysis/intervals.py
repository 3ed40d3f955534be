"""Interval evaluation of SymPy expressions: the result encloses the true value, so rounding never refutes."""

import math
import threading
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any, Self

import mpmath
import sympy as sp

from pdesym.analysis.special_bounds import enclosure
from pdesym.symbolic.numeric import MONOTONE, REWRITES
from pdesym.symbolic.special import SPECIAL

Interval = Any
"""An interval of one of mpmath's interval contexts."""

DIGITS = 130
_HUGE = 10**300


class NotRealError(Exception):
    """The expression certainly has no real value at the point. The argument is the part that fails."""


class CannotTellError(Exception):
    """The question is beyond the analysis. The argument says why."""


@lru_cache(maxsize=32)
def _contexts(digits: int, thread: int) -> tuple[Any, Any]:
    """Each thread has its own contexts, because mpmath changes a context's precision while it works."""
    intervals, points = mpmath.MPIntervalContext(), mpmath.MPContext()
    intervals.dps, points.dps = digits, digits + 10
    return intervals, points


def sign_of(value: Interval) -> int:
    """1 or -1 if that is certain; 0 if the interval holds zero."""
    return 1 if value.a > 0 else -1 if value.b < 0 else 0


def is_finite(value: Interval) -> bool:
    return bool(abs(value).b < value.ctx.inf)


def middle(value: Interval) -> float:
    return float(value.mid) if is_finite(value) else float("nan")


class IntervalArithmetic:
    """Evaluates expressions at one point or over one box, sharing common parts."""

    def __init__(self, digits: int = DIGITS) -> None:
        self.digits = digits
        self.iv, self.mp = _contexts(digits, threading.get_ident())
        self.known: dict[sp.Basic, Interval] = {}

    def number(self, value: Fraction | float) -> Interval:
        exact = Fraction(value)
        return self.iv.mpf(exact.numerator) / exact.denominator

    def given(self, values: Mapping[sp.Symbol, Fraction | float]) -> Self:
        self.known.update({symbol: self.number(value) for symbol, value in values.items()})
        return self

    def __call__(self, node: sp.Basic) -> Interval:
        if node not in self.known:
            self.known[node] = self.compute(node)
        return self.known[node]

    def compute(self, node: sp.Basic) -> Interval:
        iv = self.iv
        if node.is_Rational:
            return iv.mpf(node.p) / node.q
        if node.is_Float:
            return self(sp.Rational(node))
        if node.is_Add or node.is_Mul:
            return reduce(add if node.is_Add else mul, map(self, node.args))
        if node.is_Pow:
            return self._power(node)
        if name := {sp.pi: "pi", sp.E: "e", sp.EulerGamma: "euler"}.get(node):
            return +getattr(iv, name)
        if node in (sp.I, sp.nan, sp.zoo, sp.oo, -sp.oo):
            raise NotRealError(node)
        if isinstance(node, sp.Piecewise):
            return self._piecewise(node)
        if isinstance(node, sp.Min | sp.Max):
            pick: Callable[..., Any] = min if isinstance(node, sp.Min) else max
            values = [self(argument) for argument in node.args]
            return iv.mpf([pick(v.a for v in values), pick(v.b for v in values)])
        if isinstance(node, sp.atan2):
            return iv.atan2(*map(self, node.args))
        if isinstance(node, sp.Function) and node.args and not node.has(sp.I):
            if node.func in REWRITES:
                return self(REWRITES[node.func](*node.args))
            if isinstance(node, SPECIAL):
                if (found := enclosure(node, self(node.args[-1]), self.mp, self._within)) is None:
                    raise NotRealError(node)
                return found
            return self._function(node, node.func, self(node.args[0]))
        raise CannotTellError(f"no rule evaluates {type(node).__name__}")

    def _within(self, expression: sp.Expr, symbol: sp.Symbol, values: Interval) -> Interval:
        other = IntervalArithmetic(self.digits)
        other.known[symbol] = values
        return other(expression)

    def _clip(self, node: sp.Basic, value: Interval, low: float, high: float) -> Interval:
        lowest, highest = self.iv.mpf(low), self.iv.mpf(high)
        if value.b < lowest or value.a > highest:
            raise NotRealError(node)
        return self.iv.mpf([max(value.a, lowest), min(value.b, highest)])

    def _power(self, node: sp.Pow) -> Interval:
        base = self(node.base)
        if node.exp.is_Integer:
            return base ** int(node.exp)
        base = self._clip(node, base, 0, math.inf)
        if node.exp.is_Rational and node.exp.q == 2:
            return self.iv.sqrt(base) ** node.exp.p
        return self._function(node, sp.exp, self(node.exp) * self.iv.log(base))

    def _function(self, node: sp.Basic, function: Any, x: Interval) -> Interval:
        iv = self.iv
        if function is sp.exp:
            if abs(x).b < _HUGE:
                return iv.exp(x)
            low = 0 if x.a < -_HUGE else iv.exp(min(x.a, _HUGE)).a
            return iv.mpf([low, iv.inf if x.b > _HUGE else iv.exp(max(x.b, -_HUGE)).b])
        if function in (sp.sin, sp.cos):
            return getattr(iv, function.__name__)(x) if abs(x).b < _HUGE else iv.mpf([-1, 1])
        if function is sp.tan:
            return self._function(node, sp.sin, x) / self._function(node, sp.cos, x)
        if function is sp.log:
            return iv.log(self._clip(node, x, 0, math.inf))
        if function is sp.cosh:
            return iv.sqrt(1 + self._function(node, sp.sinh, x) ** 2)
        if function in MONOTONE:
            x = self._clip(node, x, *MONOTONE[function])
            if abs(x).b > _HUGE:
                x = iv.mpf([-iv.inf if x.a < -_HUGE else min(x.a, _HUGE), iv.inf if x.b > _HUGE else max(x.b, -_HUGE)])
            ends = sorted(getattr(self.mp, function.__name__)(self.mp.mpf(end)) for end in (x.a, x.b))
            return iv.mpf(ends) * (1 + iv.mpf([-1, 1]) / 10**self.digits)
        if function is sp.Abs:
            return abs(x)
        if function is sp.sign:
            return iv.mpf(sign_of(x) or [-1 if x.a < 0 else 0, 1 if x.b > 0 else 0])
        if function is sp.DiracDelta:
            return iv.mpf(0 if sign_of(x) else ["-inf", "inf"])
        raise CannotTellError(f"no rule evaluates {function.__name__}")

    def _piecewise(self, node: sp.Piecewise) -> Interval:
        for value, condition in node.args:
            relations = condition.atoms(sp.Rel)
            signs = {relation: sign_of(self(relation.lhs - relation.rhs)) for relation in relations}
            truth = condition.xreplace({relation: relation.func(sign, 0) for relation, sign in signs.items() if sign})
            if truth is sp.true:
                return self(value)
            if truth is not sp.false:
                return self.iv.mpf(["-inf", "inf"])
        raise NotRealError(node)
