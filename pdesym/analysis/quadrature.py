"""Adaptive Gauss quadrature with a bound on its error, by Petras' method.

A panel's error is bounded through the integrand's size on a complex disc round it, or else by its range on the panel.
No kink or peak can pass between the nodes. Only the neighbourhood of a singular point is estimated instead.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from pdesym.analysis.balls import BallArithmetic, ball
from pdesym.analysis.intervals import CannotTellError, Interval, IntervalArithmetic, middle, sign_of
from pdesym.analysis.singularities import singularities
from pdesym.arrays import Array
from pdesym.geometry.rules import cube
from pdesym.problem.discontinuities import discontinuities

DISC = 3.0
"""The radius of a panel's disc, in half-widths. It holds the Bernstein ellipse of parameter 3 + sqrt(8)."""
FINEST = 2.0**-46
"""The half-width at which a panel's nodes begin to share their floating-point values."""
MOST_NODES = 600_000
MOST_AXES = 4
DEPTH = 92.0
"""A singular point is approached to exp(-DEPTH), or 1e-40, of its neighbourhood."""
DIGITS = 200
UNRESOLVED = "quadrature cannot resolve an integral"


Outer = Mapping[sp.Symbol, Interval]
"""The values of the symbols that are not integrated over."""


class DivergentError(CannotTellError):
    """An integral does not converge."""


class Sum(NamedTuple):
    value: float
    error: float
    size: float
    """The integral of the absolute value."""


def over_cube(body: sp.Expr, axes: Sequence[sp.Symbol], constants: IntervalArithmetic) -> Sum:
    """The integral as each of the axes runs from 0 to 1."""
    if len(axes) > MOST_AXES:
        raise CannotTellError(f"quadrature takes at most {MOST_AXES} variables at once")
    with np.errstate(all="ignore"):
        centres, halves, sums = _panels(body, axes, constants)
    is_bounded = np.isfinite(sums).all(axis=1)
    if len(axes) > 1 and not is_bounded.all():
        raise CannotTellError(UNRESOLVED)
    if not is_bounded.all():
        order = np.argsort(centres[:, 0])
        sums = _with_singular_points(body, axes[0], constants, centres[order, 0], halves[order, 0], sums[order])
    value, error, size = map(float, sums.sum(axis=0))
    return Sum(value, error + 1e-14 * size, size)


@lru_cache(maxsize=MOST_AXES)
def _rule(dimension: int) -> tuple[Array, Array, float]:
    """Nodes in [-1, 1], weights that sum to 1, and the error for each unit of the integrand's radius on the disc."""
    count = 12 if dimension <= 2 else 8
    nodes, weights = cube(dimension, count)
    rho = DISC + np.sqrt(DISC**2 - 1)
    factor = dimension * 32 / 15 * rho ** (2 - 2 * count) / (rho**2 - 1)  # Trefethen, SIAM Review 50 (2008), 4.5
    return 2 * nodes - 1, weights, factor


def _panels(body: sp.Expr, axes: Sequence[sp.Symbol], constants: IntervalArithmetic) -> tuple[Array, Array, Array]:
    """The centres and half-widths of panels that tile the cube, and the three numbers of a `Sum` for each."""

    def radius(centres: Array, radii: Array, on_discs: bool) -> Array:
        values = {axis: ball(centres[:, k], radii[:, k]) for k, axis in enumerate(axes)}
        return np.broadcast_to(BallArithmetic(values, constants, on_discs)(body).radius, len(centres))

    nodes, weights, factor = _rule(len(axes))
    parts = 8 if len(axes) == 1 else 4
    centres = halves = np.full((1, len(axes)), 0.5)
    done: list[tuple[Array, Array, Array]] = []
    size, spent = 0.0, 0
    while len(centres):
        points = centres[:, None] + halves[:, None] * nodes
        found = BallArithmetic({axis: ball(points[..., k], 0.0) for k, axis in enumerate(axes)}, constants)(body)
        volumes = np.prod(2 * halves, axis=1)
        samples = found.centre, found.radius, np.abs(found.centre)
        value, rounding, mass = (volumes * (np.broadcast_to(part, points.shape[:2]) @ weights) for part in samples)
        bound = volumes * np.minimum(factor * radius(centres, DISC * halves, True), 2 * radius(centres, halves, False))
        sums = np.column_stack([value, bound + rounding, mass])
        is_finite = np.isfinite(sums).all(axis=1)
        tolerance = 1e-15 * (size + mass[is_finite].sum())
        is_open = ~(is_finite & (bound <= np.maximum(tolerance, rounding)))
        along = np.zeros(len(centres), dtype=int)
        if len(axes) > 1:
            # Cut across the axis along which the integrand is worst, and of several singular ones the longest.
            worst = [radius(centres, DISC * halves * row, True) for row in np.eye(len(axes))]
            along = (np.minimum(np.column_stack(worst), 1e300) * halves + 1e-300 * halves).argmax(axis=1)
            is_crossed = np.isinf(bound) & np.isfinite(worst).all(axis=0)
            along[is_crossed] = halves[is_crossed].argmax(axis=1)
        is_open &= halves[np.arange(len(centres)), along] > FINEST
        spent += points[..., 0].size
        is_open &= spent + parts * is_open.sum() * len(nodes) <= MOST_NODES
        done.append((centres[~is_open], halves[~is_open], sums[~is_open]))
        size += mass[is_finite & ~is_open].sum()
        step = (halves * np.eye(len(axes))[along])[is_open] / parts
        centres = np.concatenate([centres[is_open] + k * step for k in range(1 - parts, parts, 2)])
        halves = np.tile(halves[is_open] - (parts - 1) * step, (parts, 1))
    centres, halves, sums = map(np.concatenate, zip(*done))
    return centres, halves, sums


def _with_singular_points(
    body: sp.Expr, axis: sp.Symbol, constants: IntervalArithmetic, centres: Array, halves: Array, sums: Array
) -> Array:
    """Each run of unbounded panels, with the neighbours that rounding spoils, is summed again in high precision."""
    outer = {symbol: constants(symbol).mid for symbol in body.free_symbols - {axis}}
    is_unbounded = np.asarray(~np.isfinite(sums).all(axis=1))
    size = sums[~is_unbounded, 2].sum()
    is_spoilt = is_unbounded | (sums[:, 1] > 1e-13 * size)
    edges = np.flatnonzero(np.diff(is_spoilt, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        if not len(rows := start + np.flatnonzero(is_unbounded[start:end])):
            continue
        centre = float(centres[rows[len(rows) // 2]])
        if halves[rows].sum() > 1e-4 or len(edges) > 40:
            _at(outer, axis, centre)(body)  # It may have no real value at all.
            raise CannotTellError(UNRESOLVED)
        low, high = centres[start] - halves[start], centres[end - 1] + halves[end - 1]
        point = 0 if rows[0] == 0 else 1 if rows[-1] == len(sums) - 1 else _singular_point(body, axis, outer, centre)
        if not low <= point <= high:
            raise CannotTellError(UNRESOLVED)
        sums[start:end] = 0
        for edge in (low, high):
            sums[start] += _towards(body, axis, outer, point, float(edge), 1e-13 * size) if edge != point else 0
    return sums


def _at(outer: Outer, axis: sp.Symbol, value: Interval) -> IntervalArithmetic:
    at = IntervalArithmetic(DIGITS)
    at.known = {symbol: at.iv.mpf(number) for symbol, number in {**outer, axis: value}.items()}
    return at


def _singular_point(body: sp.Expr, axis: sp.Symbol, outer: Outer, start: float) -> Interval:
    """A nearby zero, of any multiplicity, of a denominator or the like, by Schröder's iteration."""
    for function in dict.fromkeys([*singularities(body), *sorted(discontinuities(body), key=sp.default_sort_key)]):
        smooth = function.replace(sp.Abs, lambda inner: inner)
        derivatives = smooth, smooth.diff(axis), smooth.diff(axis, 2)
        point: Interval = start
        for _ in range(10 if smooth.has(axis) else 0):
            at = _at(outer, axis, point)
            value, slope, curvature = map(at, derivatives)
            step = value * slope / (slope**2 - value * curvature) if sign_of(value) else at.iv.mpf(0)
            point = (point - step).mid
            if not abs(middle(point) - start) < 1e-4:
                break
            if abs(step).b < 1e-80 and abs(value).b < 1e-70:
                return point
    raise CannotTellError(UNRESOLVED)


def _towards(body: sp.Expr, axis: sp.Symbol, outer: Outer, point: Interval, edge: float, tolerance: float) -> Array:
    """From an edge to a singular point, over the logarithm of the distance. A power law gives what is left."""
    from scipy.integrate import quad

    reach = IntervalArithmetic(DIGITS).iv.mpf(edge) - point

    def density(depth: float) -> float:
        distance = reach * float(np.exp(-depth))
        return middle(_at(outer, axis, point + distance)(body) * abs(distance))

    far, near, last = (density(share * DEPTH) for share in (0.5, 0.9, 1))
    if not np.isfinite([far, near, last]).all():
        raise CannotTellError(UNRESOLVED)
    if last and abs(last) > 0.99 * abs(near):
        raise DivergentError("an integral does not converge")
    spans = (near, 0.1), (far or near, 0.5)
    rest, other = (last * span * DEPTH / np.log(abs(x / last)) if last else 0 for x, span in spans)
    value, error, *_ = quad(
        lambda v: np.exp(v) * density(np.expm1(v)), 0, np.log1p(DEPTH), epsabs=tolerance, epsrel=1e-12, full_output=1
    )
    return np.array([value + rest, 30 * (error + abs(rest - other)), abs(value + rest)])
