"""The piecewise cubic through the rows of a table.

It is the not-a-knot spline, with Hyman's filter (1983) on the slopes of each piece that is not monotone. The other
slopes are then solved for again, so that a step does not ring in the rows beside it. As in Dougherty, Edelman and Hyman
(1989), a piece may pass its rows at an extremum that the rows resolve.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline, PPoly
from scipy.linalg import solve_banded

from pdesym.arrays import Array, Flags, Ints

ROUGHNESS = 0.75
"""Fourth differences are at most this share of the second where rows are smooth. At a corner they are 1 or more."""
WINDOW = 16
"""This many fourth differences round an extremum must be smooth, which noise does not manage by chance."""
FEWEST_ROWS = 7
"""Fewer rows resolve no extremum: the trapezoid 0, 0, 1, 2, 2, 0 lies on one cubic."""
STRONG = 1e-3
"""A break bends the curve, within one piece, by more than this share of the range of the values."""


@dataclass(frozen=True)
class Curve:
    """Cubic pieces. The values of each are held between its `floor` and its `ceiling`, which only errors would pass."""

    pieces: PPoly
    floor: Array
    ceiling: Array

    def __call__(self, at: Array, order: int) -> Array:
        values: Array = self.pieces(at, order)
        if order:
            return values
        piece = np.searchsorted(self.pieces.x[1:-1], at, "right")
        return np.clip(values, self.floor[piece], self.ceiling[piece])

    def bounds(self, low: Array, high: Array, order: int) -> tuple[Array, Array]:
        """The least and greatest of a derivative on each interval. At a row, both sides count."""
        if order not in self._extremes:
            shares, values = _stationary(self.pieces.derivative(order))
            values = values if order else np.clip(values, self.floor, self.ceiling)
            start, end = self.pieces.x[:-1], self.pieces.x[1:]
            at = np.where(shares < 1, np.minimum(start + shares * (end - start), end), end)
            self._extremes[order] = at.T.ravel(), np.append(values.T, np.nan)
        at, values = self._extremes[order]
        first, last = np.searchsorted(at, low), np.searchsorted(at, high, "right")
        ends = np.array([self(low, order), self(high, order)])
        least, greatest = (_reduced(pick, values, first, last, pick.reduce(ends)) for pick in (np.minimum, np.maximum))
        return least, greatest

    @cached_property
    def _extremes(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def breaks(self) -> Array:
        """The rows at which the curvature jumps strongly, and those at which the rows alone turn a corner."""
        x, widths = self.pieces.x, np.diff(self.pieces.x)
        y, curvatures = self.pieces(x), _stationary(self.pieces.derivative(2))[1]
        before, after = curvatures[-1, :-1], curvatures[0, 1:]
        jumps = np.abs(after - before) * np.where(np.abs(before) > np.abs(after), widths[:-1], widths[1:]) ** 2
        second = np.pad(np.abs(_differences(x, y, 2)), 1, constant_values=np.inf)
        is_corner = second[1:-1] > 4 * np.maximum(second[:-2], second[2:])
        turns = is_corner * np.abs(np.diff(_differences(x, y, 1))) * np.minimum(widths[:-1], widths[1:])
        return np.asarray(x[1:-1][np.maximum(jumps, turns) > STRONG * (np.ptp(y) or np.inf)])


def _reduced(pick: np.ufunc, values: Array, first: Ints, last: Ints, initial: Array) -> Array:
    """`pick` over `initial` and each slice of the values. In sorted order, the gaps between slices are passed once."""
    order, inner = np.argsort(first), np.empty(len(first))
    inner[order] = pick.reduceat(values, np.column_stack([first, last])[order].ravel())[::2]
    return np.where(first < last, pick(initial, inner), initial)


def spline(x: Array, y: Array) -> Curve:
    unlimited = np.full(len(x) - 1, np.inf)
    return Curve(CubicSpline(x, y), -unlimited, unlimited)


def monotone(x: Array, y: Array) -> Curve:
    """Monotone between each two rows, except at resolved extrema, and of one sign if the rows are."""
    secants, (overshoot, error) = _differences(x, y, 1), _resolved_extrema(x, y)
    rounding = 64 * np.spacing(np.maximum(np.abs(y[:-1]), np.abs(y[1:])))
    least, greatest = 0 if y.min() >= 0 else -np.inf, 0 if y.max() <= 0 else np.inf
    slopes, is_fixed = CubicSpline(x, y)(x, 1), np.zeros(len(x), bool)
    while True:
        pieces = CubicHermiteSpline(x, y, slopes)
        values = _stationary(pieces)[1]
        backwards = (np.abs(np.diff(values, axis=0)).sum(axis=0) - np.abs(values[-1] - values[0])) / 2
        past_zero = np.abs(values - np.clip(values, least, greatest)).max(axis=0)
        filtered = _filtered(slopes, secants, (backwards > overshoot + rounding) | (past_zero > error + rounding))
        change = np.pad(np.abs(filtered - slopes), 1)
        # A spline's ringing falls by half or more with each row, so the lesser changes may be only that.
        is_cause = 2 * change[1:-1] > np.maximum(change[:-2], change[2:])
        if not is_cause.any():
            break
        is_fixed |= is_cause
        slopes = _spline_slopes(np.diff(x), secants, np.where(is_cause, filtered, slopes), is_fixed)
    floor = np.maximum(np.minimum(y[:-1], y[1:]) - overshoot, least)
    return Curve(pieces, floor, np.minimum(np.maximum(y[:-1], y[1:]) + overshoot, greatest))


def _differences(x: Array, y: Array, order: int) -> Array:
    """Newton's divided differences."""
    for span in range(1, order + 1):
        y = np.diff(y) / (x[span:] - x[:-span])
    return y


def _resolved_extrema(x: Array, y: Array) -> tuple[Array, Array]:
    """For each piece, how far it may pass its rows, and the spline's error there. Both are zero if it may not."""
    overshoot, error = np.zeros((2, len(x) - 1))
    if len(x) < FEWEST_ROWS:
        return overshoot, error
    widths, signs = np.diff(x), np.sign(np.diff(y))
    turns = np.flatnonzero(np.concatenate([signs[:1] != 0, signs[:-2] * signs[2:] < 0, signs[-1:] != 0]))
    second, fourth = 2 * np.abs(_differences(x, y, 2)), 24 * np.abs(_differences(x, y, 4))
    curvature = np.maximum(second[np.maximum(turns - 1, 0)], second[np.minimum(turns, len(second) - 1)])
    widest, nearby = (np.lib.stride_tricks.sliding_window_view(a, n).max(axis=1) for a, n in ((widths, 4), (second, 3)))
    count = min(WINDOW, len(fourth))
    window = np.clip(turns - 1 - count // 2, 0, len(fourth) - count) + np.arange(count)[:, None]
    # A short table has fewer differences to pass by chance, so each must be smaller.
    allowed = ROUGHNESS ** (WINDOW / count) * np.maximum(nearby[window], curvature)
    is_smooth = ((fourth * widest**2)[window] <= allowed).all(axis=0)
    overshoot[turns] = is_smooth * curvature * widths[turns] ** 2 / 4  # Twice the most that a parabola can.
    error[turns] = is_smooth * (fourth * widest**4)[window].max(axis=0) / 24
    return overshoot, error


def _stationary(pieces: PPoly) -> tuple[Array, Array]:
    """[4, piece]: both ends and the stationary points between them, in order and as shares of a piece; the values."""
    powers = np.arange(len(pieces.c))[::-1, None]
    scaled = np.pad(pieces.c * np.diff(pieces.x) ** powers, ((4 - len(powers), 0), (0, 0)))
    with np.errstate(all="ignore"):
        a, b, c = scaled[:3] * [[3], [2], [1]] / np.abs(scaled[:3]).max(axis=0)
        q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
        roots = np.nan_to_num([q / a, c / q]).clip(0, 1)
    shares = np.array([np.zeros_like(q), roots.min(axis=0), roots.max(axis=0), np.ones_like(q)])
    return shares, ((scaled[0] * shares + scaled[1]) * shares + scaled[2]) * shares + scaled[3]


def _filtered(slopes: Array, secants: Array, is_chosen: Flags) -> Array:
    """Hyman's filter: a piece is monotone if both its slopes are between 0 and 3 times its secant."""
    low = np.pad(np.where(is_chosen, np.minimum(3 * secants, 0), -np.inf), 1, constant_values=-np.inf)
    high = np.pad(np.where(is_chosen, np.maximum(3 * secants, 0), np.inf), 1, constant_values=np.inf)
    return np.clip(slopes, np.maximum(low[:-1], low[1:]), np.minimum(high[:-1], high[1:]))


def _spline_slopes(widths: Array, secants: Array, slopes: Array, is_fixed: Flags) -> Array:
    """Slopes that keep the curvature continuous at each row but the fixed ones, which keep theirs."""
    (lower, diagonal, upper), right = np.zeros((3, len(slopes))), np.zeros(len(slopes))
    share = widths[1:] / (widths[:-1] + widths[1:])
    lower[1:-1], diagonal[1:-1], upper[1:-1] = share, 2, 1 - share
    right[1:-1] = 3 * (share * secants[:-1] + (1 - share) * secants[1:])
    for end, step, beside, far in ((0, 1, upper, share[0]), (-1, -1, lower, 1 - share[-1])):
        not_a_knot = far, 1, far * (3 - far) * secants[end] + (1 - far) ** 2 * secants[end + step]
        natural = 2, 1, 3 * secants[end]
        diagonal[end], beside[end], right[end] = natural if is_fixed[end + step] else not_a_knot
    lower[is_fixed], diagonal[is_fixed], upper[is_fixed], right[is_fixed] = 0, 1, 0, slopes[is_fixed]
    return np.where(is_fixed, slopes, solve_banded((1, 1), [np.roll(upper, 1), diagonal, np.roll(lower, -1)], right))
