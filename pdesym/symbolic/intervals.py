"""Interval arithmetic in float64, over many boxes at once. Rounding is not directed, so this finds and never proves."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.symbolic.nodes import Floor, Tabulated
from pdesym.symbolic.numeric import MONOTONE, REWRITES, evaluate
from pdesym.symbolic.special import SPECIAL, by_scipy

Interval = tuple[Array, Array]
"""The least and greatest values. A condition is 0 where false and 1 where true."""

_Z = sp.Dummy(real=True)
_REAL = -np.inf, np.inf


def enclose(expression: sp.Basic, ranges: Mapping[sp.Symbol, Interval]) -> Interval:
    """Bounds on the real values that the expression takes while each symbol stays in its range."""
    known: dict[sp.Basic, Interval] = dict(ranges)

    def visit(node: sp.Basic) -> Interval:
        if node not in known:
            low, high = _enclosure(node, visit)
            known[node] = np.fmax(low, -np.inf), np.fmin(high, np.inf)
        return known[node]

    with np.errstate(all="ignore"):
        low, high, *_ = np.broadcast_arrays(*visit(expression), *(low for low, _ in ranges.values()))
    return low, high


def _enclosure(node: sp.Basic, visit: Callable[[sp.Basic], Interval]) -> tuple[Any, Any]:
    if not node.free_symbols:
        return (value := evaluate(node, {}).astype(float)), value
    if isinstance(node, sp.Heaviside):
        return _monotone(lambda a: np.heaviside(a, 0.5), visit(node.args[0]))
    if type(node) in REWRITES:
        return visit(REWRITES[type(node)](*node.args))
    if isinstance(node, Tabulated):
        return node.args[0].value.bounds(*np.broadcast_arrays(*visit(node.args[1])), int(node.args[2]))  # type: ignore[no-any-return]
    if isinstance(node, SPECIAL):
        return _sampled(by_scipy(node), visit(node.args[-1]))
    if isinstance(node, sp.Piecewise):
        return _branches([(visit(value), visit(condition)) for value, condition in node.args])
    if node.is_Pow:
        if node.exp.is_number:
            return _power(visit(node.base), float(node.exp))
        return _monotone(np.exp, _product(visit(node.exp), _monotone(np.log, visit(node.base), (0, np.inf))))
    operands = [visit(argument) for argument in node.args]
    if node.is_Mul:
        return reduce(_product, operands)
    for kinds, combine in ((sp.Add, np.add), (sp.Min | sp.And, np.minimum), (sp.Max | sp.Or, np.maximum)):
        if isinstance(node, kinds):
            return reduce(combine, [low for low, _ in operands]), reduce(combine, [high for _, high in operands])
    if isinstance(node, sp.Lt | sp.Le | sp.Gt | sp.Ge):
        lesser, greater = operands if isinstance(node, sp.Lt | sp.Le) else operands[::-1]
        holds = np.less if isinstance(node, sp.Lt | sp.Gt) else np.less_equal
        return 1.0 * holds(lesser[1], greater[0]), 1.0 * holds(lesser[0], greater[1])
    if isinstance(node, sp.Eq | sp.Ne):  # Equality holds on no volume.
        return float(isinstance(node, sp.Ne)), float(isinstance(node, sp.Ne))
    return _function(type(node), operands[0]) if operands else _REAL


def _function(kind: type, a: Interval) -> tuple[Any, Any]:
    if kind in (*MONOTONE, sp.sign, Floor):
        return _monotone(lambda z: evaluate(kind(_Z), {_Z: z}), a, MONOTONE.get(kind, _REAL))
    if kind in (sp.Abs, sp.cosh):
        return _monotone(np.abs if kind is sp.Abs else np.cosh, _magnitude(a))
    if kind in (sp.sin, sp.cos):
        shift = np.pi / 2 if kind is sp.sin else 0
        low, high = _monotone(np.sin if kind is sp.sin else np.cos, a)
        return np.where(_meets(a, shift + np.pi, 2 * np.pi), -1, low), np.where(_meets(a, shift, 2 * np.pi), 1, high)
    if kind is sp.tan:
        return _unless(_meets(a, np.pi / 2, np.pi), _monotone(np.tan, a))
    if kind is sp.Not:
        return 1 - a[1], 1 - a[0]
    return (-np.pi, np.pi) if kind is sp.atan2 else _REAL


def _sampled(function: Callable[[Array], Array], a: Interval) -> Interval:
    """A special function is smooth on the scale of one, so the gaps between its samples bound what they miss."""
    values = function(np.linspace(a[0], a[1], 17))
    gap = np.abs(np.diff(values, axis=0)).max(0)
    return _unless(~(a[1] - a[0] < 16), (values.min(0) - gap, values.max(0) + gap))


def _meets(a: Interval, offset: float, period: float) -> Any:
    return np.floor((a[1] - offset) / period) >= np.ceil((a[0] - offset) / period)


def _unless(is_unbounded: Any, a: Interval) -> Interval:
    return np.where(is_unbounded, -np.inf, a[0]), np.where(is_unbounded, np.inf, a[1])


def _monotone(function: Callable[[Array], Array], a: Interval, domain: tuple[float, float] = _REAL) -> Interval:
    first, last = (function(np.clip(end, *domain)) for end in a)
    return np.minimum(first, last), np.maximum(first, last)


def _magnitude(a: Interval) -> Interval:
    return np.maximum(0, np.maximum(a[0], -a[1])), np.maximum(-a[0], a[1])


def _product(a: Interval, b: Interval) -> Interval:
    """0 times an infinite bound is NaN, which `fmin` and `fmax` pass over."""
    corners = [p * q for p in a for q in b]
    return reduce(np.fmin, corners), reduce(np.fmax, corners)


def _power(base: Interval, exponent: float) -> Interval:
    if exponent % 2 == 1:
        return _unless((exponent < 0) & (base[0] <= 0) & (base[1] >= 0), _monotone(lambda a: a**exponent, base))
    return _monotone(lambda a: a**exponent, _magnitude(base) if exponent % 2 == 0 else base, (0, np.inf))


def _branches(branches: list[tuple[Interval, Interval]]) -> tuple[Any, Any]:
    low: Any = np.inf
    high: Any = -np.inf
    is_open: Any = np.True_
    for (least, greatest), (surely, maybe) in branches:
        taken = is_open & (maybe > 0)
        low, high = np.where(taken, np.minimum(low, least), low), np.where(taken, np.maximum(high, greatest), high)
        is_open = is_open & (surely == 0)
    return _unless(low > high, (low, high))
