"""Enclosures of the special functions, which mpmath's interval arithmetic lacks."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from pdesym.symbolic.numeric import evaluate
from pdesym.symbolic.special import equation_of

_X = sp.Dummy(real=True)
LARGEST = 10**6
"""An argument past which nothing is claimed."""
SLOW_DIGITS = 45
"""The most for Y and K, which mpmath takes as limits."""
Interval = Any


@cache
def _with_slope(kind: type, orders: tuple[sp.Expr, ...]) -> tuple[sp.Expr, sp.Expr]:
    """The solution of the differential equation that this function is, or is the derivative of."""
    function = {sp.airyaiprime: sp.airyai, sp.airybiprime: sp.airybi}.get(kind, kind)(*orders, _X)
    return function, function.diff(_X)


def enclosure(
    node: sp.Function, x: Interval, mp: Any, within: Callable[[sp.Expr, sp.Symbol, Interval], Interval]
) -> Any:
    """None if it has no real value. `mp` works with a few more digits than x, and `within` encloses other formulas."""
    iv, kind = x.ctx, node.func
    everything, orders = iv.mpf(["-inf", "inf"]), [mp.mpf(mp.convert(n.evalf(mp.dps))) for n in node.args[:-1]]

    def at(point: Any) -> Interval:
        name, is_slope = kind.__name__.removesuffix("prime"), kind.__name__.endswith("prime")
        digits, point = SLOW_DIGITS if kind in (sp.bessely, sp.besselk) else mp.dps, mp.mpf(point)
        with mp.workdps(digits):
            value = getattr(mp, name)(*orders, point, **{"derivative": 1} if is_slope else {})
        return iv.mpf(value) * (1 + iv.mpf([-1, 1]) / 10 ** (digits - 8)) if mp.isfinite(value) else everything

    def between(low: Interval, high: Interval) -> Interval:
        return iv.mpf([min(low.a, high.a), max(low.b, high.b)])

    if abs(x).b > LARGEST:
        return everything
    if kind is sp.gamma:
        return iv.gamma(x)
    if kind is sp.polygamma:  # It is monotone right of its poles, and its recurrence leads there.
        n, shift = int(orders[0]), max(0, int(1 - float(x.a)))
        passed = sum((x + k) ** (-n - 1) for k in range(shift)) * (-1) ** n * int(sp.factorial(n))
        return between(at((x + shift).a), at((x + shift).b)) - passed
    if orders:
        is_whole = node.args[0].is_integer and kind in (sp.besselj, sp.besseli)
        if not is_whole and x.b < 0:
            return None
        x = x if is_whole else iv.mpf([max(x.a, 0), x.b])
        if kind is sp.besselj and (is_whole or orders[0] >= 1):  # |J'| <= 1
            return at(x.mid) + iv.mpf([-1, 1]) * x.delta
        if kind is sp.besselk or (kind is sp.besseli and (is_whole or orders[0] > 0)):
            ends = between(at(x.a), at(x.b))
            return between(ends, at(0)) if x.a < 0 < x.b else ends
        if x.a <= 0:
            return (
                iv.mpf([-1, 1]) * x.b ** iv.mpf(orders[0]) * 2 if kind is sp.besselj and orders[0] > 0 else everything
            )
    # Gronwall's inequality bounds (f, f') from its value in the middle.
    rate = sum((abs(within(part, _X, x)) for part in equation_of(node, _X)), iv.mpf(1)).b
    size = 2 * float(np.abs([evaluate(part, {_X: float(x.mid)}) for part in _with_slope(kind, node.args[:-1])]).sum())
    spread = iv.mpf([-1, 1]) * (size + 1e-300) * rate * x.delta * iv.exp(rate * x.delta)
    return at(x.mid) + spread if np.isfinite(size) else everything
