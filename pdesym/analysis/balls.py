"""Ball arithmetic on arrays: bounds on an expression over many intervals, or many discs of the complex plane."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy as sp

from pdesym.analysis.intervals import CannotTellError, IntervalArithmetic, NotRealError, middle
from pdesym.analysis.substitution import as_cases
from pdesym.arrays import Array
from pdesym.symbolic.nodes import STEPS
from pdesym.symbolic.numeric import MONOTONE, REWRITES, evaluate

ROUNDING = 2 * np.finfo(float).eps
"""The relative error of one operation."""
_Z = sp.Dummy(real=True)


class Ball(NamedTuple):
    """The values within `radius` of a real `centre` whose modulus is at least `least`."""

    centre: Array
    radius: Array
    least: Array

    @property
    def most(self) -> Array:
        return np.where(self.radius < np.inf, np.abs(self.centre) + self.radius, np.inf)

    @property
    def sign(self) -> Array:
        """0 where the ball may hold zero."""
        return np.where(np.abs(self.centre) > self.radius, np.sign(self.centre), 0)


def ball(centre: Array | float, radius: Array | float, least: Array | float = 0.0) -> Ball:
    """Widened by a rounding. The radius is infinite where there is no value or no bound."""
    size = np.abs(centre)
    wide = radius + ROUNDING * size
    wide = np.where(wide < np.inf, wide, np.inf)
    return Ball(np.asarray(centre), wide, np.fmax(np.fmax(least, size - wide), 0))


class BallArithmetic:
    """Evaluates over balls of some symbols. `constants` gives whatever holds none of them.

    With `on_discs` the balls are complex, and a finite radius shows that the expression is analytic there.
    """

    def __init__(self, values: Mapping[sp.Symbol, Ball], constants: IntervalArithmetic, on_discs: bool = False) -> None:
        self.known: dict[sp.Basic, Ball] = dict(values)
        self.symbols, self.constants, self.on_discs = set(values), constants, on_discs

    def __call__(self, node: sp.Basic) -> Ball:
        if node not in self.known:
            with np.errstate(all="ignore"):
                self.known[node] = self._compute(node)
        return self.known[node]

    def _compute(self, node: sp.Basic) -> Ball:
        if node in self.constants.known or self.symbols.isdisjoint(node.free_symbols):
            try:
                value = self.constants(node)
            except NotRealError:
                return ball(np.nan, np.inf)
            return ball(middle(value), float(value.delta))
        if node.is_Add or node.is_Mul:
            return reduce(_sum if node.is_Add else _product, map(self, node.args))
        if node.is_Pow and self.symbols.isdisjoint(node.exp.free_symbols):
            return self._power(self(node.base), float(self(node.exp).centre))
        if node.is_Pow:
            return self(sp.exp(node.exp * sp.log(node.base), evaluate=False))
        if isinstance(node, sp.Piecewise):
            return self._piecewise(node)
        if isinstance(node, STEPS):
            return self(as_cases(node))
        if isinstance(node, sp.atan2):
            y, x = node.args
            upright = sp.sign(y) * sp.pi / 2 - sp.atan(x / y)
            direct, other = self(sp.atan(y / x) + sp.Piecewise((0, x > 0), (sp.pi * sp.sign(y), True))), self(upright)
            return ball(*(np.where(direct.radius < other.radius, a, b) for a, b in zip(direct, other)))
        if node.func in REWRITES:
            return self(REWRITES[node.func](*node.args))
        if node.func in (*MONOTONE, sp.sin, sp.cos, sp.tan, sp.cosh):
            return self._function(node.func, self(node.args[0]))
        raise CannotTellError(f"no rule bounds {type(node).__name__} in an integral")

    def _power(self, z: Ball, exponent: float) -> Ball:
        centre, share = z.centre**exponent, z.radius / np.abs(z.centre)
        if exponent.is_integer() and exponent >= 0:
            radius = np.fmin(np.abs(centre) * np.expm1(exponent * np.log1p(share)), z.most**exponent)
            return ball(centre, radius, z.least**exponent)
        # The binomial series is bounded by that of (1 - share)^(-|exponent|).
        radius = np.where(share < 1, np.abs(centre) * np.expm1(-abs(exponent) * np.log1p(-share)), np.inf)
        if exponent.is_integer():
            return ball(centre, np.fmin(radius, z.least**exponent + np.abs(centre)), z.most**exponent)
        return ball(centre, radius) if self.on_discs else _monotone(lambda x: x**exponent, z, 0, np.inf)

    def _function(self, function: type, z: Ball) -> Ball:
        def value(x: Array) -> Array:
            return evaluate(function(_Z), {_Z: x})

        centre, (c, r, _) = value(z.centre), z
        if function is sp.exp:
            return ball(centre, -np.exp(c + r) * np.expm1(-r), np.exp(c - r))
        if function in (sp.sin, sp.cos):
            radius = np.abs(value(c + np.pi / 2)) * np.sinh(r) + 2 * np.abs(centre) * np.sinh(r / 2) ** 2
            return ball(centre, radius if self.on_discs else np.fmin(radius, 2))
        if function in (sp.sinh, sp.cosh):
            return ball(centre, r * np.cosh(np.abs(c) + r), np.sinh(np.abs(c) - r))
        if function in MONOTONE and function is not sp.log and not self.on_discs:
            return _monotone(value, z, *MONOTONE[function])
        slope = sp.cosh(_Z) ** -2 if function is sp.tanh else sp.cos(_Z) ** -2 if function is sp.tan else None
        derivative = BallArithmetic({_Z: z}, self.constants, self.on_discs)(slope or function(_Z).diff(_Z))
        return ball(centre, r * derivative.most)

    def _piecewise(self, node: sp.Piecewise) -> Ball:
        result = ball(np.nan, np.inf)
        for value, condition in reversed(node.args):
            truth, own = self._truth(condition), self(value)
            reach = np.maximum(own.radius, np.abs(own.centre - result.centre) + result.radius)
            either = ball(own.centre, np.inf if self.on_discs else reach)
            result = ball(*(np.select([truth > 0, truth < 0], [a, b], c) for a, b, c in zip(own, result, either)))
        return result

    def _truth(self, condition: sp.Basic) -> Array:
        """1 where it holds throughout the ball, -1 where it fails throughout, and otherwise 0."""
        if isinstance(condition, sp.Eq | sp.Ne):
            return np.abs(self(condition.lhs - condition.rhs).sign) * (1 if isinstance(condition, sp.Ne) else -1)
        if isinstance(condition, sp.Rel):
            return self(condition.gts - condition.lts).sign
        if isinstance(condition, sp.And | sp.Or):
            return reduce(np.minimum if isinstance(condition, sp.And) else np.maximum, map(self._truth, condition.args))
        return self._truth(condition.to_nnf(False)) if condition.args else np.array(1.0 if condition else -1.0)


def _sum(a: Ball, b: Ball) -> Ball:
    return ball(a.centre + b.centre, a.radius + b.radius, np.fmax(a.least - b.most, b.least - a.most))


def _product(a: Ball, b: Ball) -> Ball:
    return ball(a.centre * b.centre, a.radius * b.most + b.radius * np.abs(a.centre), a.least * b.least)


def _monotone(function: Callable[[Array], Array], z: Ball, low: float, high: float) -> Ball:
    start, end = z.centre - z.radius, z.centre + z.radius
    a, b, centre = (function(np.clip(x, low, high)) for x in (start, end, z.centre))
    return ball(np.where((end < low) | (start > high), np.nan, centre), np.maximum(abs(a - centre), abs(b - centre)))
