"""Point sequences, quadrature rules and root finding on the unit interval and the unit cube."""

from collections.abc import Callable
from functools import cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints

Rule = tuple[Array, Array]
"""Points and their weights."""

MAX_RULE = 2**17
"""The most points in a rule on one box."""
OFF_CENTRE = 0.4637
"""Where along a piece to test it: a symmetric shape or predicate often does something special at the very middle."""


@cache
def _steps(dimension: int) -> Array:
    """Roberts' generalised golden ratio; above three dimensions, where its projections are poor, roots of primes."""
    if dimension > 3:
        return np.sqrt([float(sp.prime(i + 1)) for i in range(dimension)]) % 1
    ratio = 2.0
    for _ in range(64):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return ratio ** -np.arange(1.0, dimension + 1)


def lattice(count: int, shift: Array) -> Array:
    """Low-discrepancy points in the unit cube: evenly spaced in column 0, a Kronecker sequence in the others."""
    index = np.arange(count, dtype=float)[:, None]
    rest = shift[1:] + index * _steps(len(shift) - 1)
    return np.hstack([(index + shift[0]) / count, rest - np.floor(rest)])


def off_centre(dimension: int) -> Array:
    return OFF_CENTRE + 0.1 * _steps(dimension)


@cache
def gauss(order: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def scattered(dimension: int, order: int, count: int) -> Rule:
    """An equal-weight rule on the unit cube, folded so that it treats the integrand as periodic."""
    points = lattice(count, np.random.default_rng(order).random(dimension))
    return np.abs(2 * points - 1), np.full(count, 1 / count)


def cube(dimension: int, order: int, most: int = MAX_RULE) -> Rule:
    """A rule on the unit cube, of bounded size. No two orders give the same rule, so they can be compared."""
    affordable = int(most ** (1 / max(dimension, 1)))
    if order > affordable and affordable < 4:
        return scattered(dimension, order, min(MAX_RULE, 4096 * order))
    nodes, weights = gauss(min(order, affordable) if dimension else 1)
    if order > affordable:
        warp = 0.1 * (order * _steps(1)[0] % 1 - 0.5)
        nodes, weights = nodes + warp * nodes * (1 - nodes), weights * (1 + warp * (1 - 2 * nodes))
    index = grid([len(nodes)] * dimension)
    return nodes[index], weights[index].prod(axis=1)


def grid(counts: list[int]) -> Ints:
    """Every multi-index below `counts`, one a row."""
    flat = np.arange(np.prod(counts, dtype=int))[:, None]
    sizes = np.array(counts, dtype=int)
    return np.asarray(flat // (np.cumprod(sizes) // sizes) % sizes)


def choose(sizes: Array, u: Array) -> tuple[Ints, Array]:
    """Lay the sizes end to end over [0, 1]: which one each u falls in, and how far along it."""
    ends = np.cumsum(sizes)
    at = u * ends[-1]
    index = np.minimum(np.searchsorted(ends, at, side="right"), len(sizes) - 1)
    return index, np.clip(1 - (ends[index] - at) / np.maximum(sizes[index], 1e-300), 0, 1)


def ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """The members of all the ranges, after the number of the range that each comes from."""
    counts = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts + counts - np.cumsum(counts))[owner]


def distinct(values: Array, low: float, high: float, tolerance: float) -> Array:
    """`low`, the sorted values between that differ by more than the tolerance, and `high`."""
    inner = np.sort(values[(values > low + tolerance) & (values < high - tolerance)])
    return np.concatenate([[low], inner[:1], inner[1:][inner[1:] - inner[:-1] > tolerance], [high]])


def roots(function: Callable[[Ints, Array], Array], count: int, steps: int = 48) -> tuple[Ints, Array]:
    """Where each of `count` functions `function(number, t)` changes sign in [0, 1], as numbers and values of t."""
    t = np.tile(np.linspace(0, 1, steps + 1), (count, 1))
    f = function(np.repeat(np.arange(count), steps + 1), t.ravel()).reshape(t.shape)
    with np.errstate(all="ignore"):
        # Two close roots hide between nodes, so move a node onto each extremum.
        rise = np.diff(f, axis=1)
        row, column = np.nonzero(rise[:, 1:] * rise[:, :-1] <= 0)
        before, after = rise[row, column], rise[row, column + 1]
        t[row, column + 1] += np.nan_to_num((before + after) / (before - after) / (2 * steps))
        f[row, column + 1] = function(row, t[row, column + 1])
        row, column = np.nonzero((f[:, 1:] < 0) != (f[:, :-1] < 0))
        a, b, fa, fb = t[row, column], t[row, column + 1], f[row, column], f[row, column + 1]
        for _ in range(64):  # the Illinois method, with bisection where a value is not finite
            c = b - fb * (b - a) / (fb - fa)
            c = np.where(np.isfinite(c + fa), c, (a + b) / 2)
            if np.all(np.abs(c - b) < 1e-15):
                break
            fc = function(row, c)
            crossed = (fc < 0) != (fb < 0)
            a, fa, b, fb = np.where(crossed, b, a), np.where(crossed, fb, fa / 2), c, fc
    return row, b
