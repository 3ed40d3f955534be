"""Where a problem is not smooth: its jumps, kinks and point loads."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.geometry.shapes import Box
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.symbolic.features import HALVINGS, halved
from pdesym.symbolic.intervals import enclose
from pdesym.symbolic.nodes import Floor, Tabulated
from pdesym.symbolic.numeric import evaluate

ROOT_BRACKETS = 100_000
"""The most intervals that are bisected at once in the search for roots."""
MOST_BREAKS = 2000
"""Of a table. Refinement finds any others."""


@lru_cache(maxsize=1024)
def discontinuities(expression: sp.Basic) -> frozenset[sp.Expr]:
    """The functions whose zeros are where the expression changes its formula."""
    found = {relation.lhs - relation.rhs for relation in expression.atoms(sp.Rel)}
    found |= {node.args[0] for node in expression.atoms(sp.Heaviside, sp.sign, sp.Abs, sp.DiracDelta)}
    found |= {node.level for node in expression.atoms(Floor)}
    return frozenset(
        found | {a - b for node in expression.atoms(sp.Min, sp.Max) for a, b in combinations(node.args, 2)}
    )


@lru_cache(maxsize=256)
def weak_singularities(body: sp.Expr, s: sp.Symbol) -> tuple[tuple[sp.Expr, float], ...]:
    """Each known function of s that is raised to a power between -1 and 0, or whose modulus is; and that power."""
    powers = (p for p in sp.ordered(body.atoms(sp.Pow)) if p.exp.is_number and -1 < p.exp < 0 and p.base.has(s))
    found = ((p.base.args[0] if isinstance(p.base, sp.Abs) else p.base, float(p.exp)) for p in powers)
    return tuple(pair for pair in found if not pair[0].has(AppliedUndef))


def known_parts(expression: sp.Basic) -> Iterator[sp.Expr]:
    """The largest that hold no field."""
    if not expression.has(AppliedUndef):
        yield from [expression] * bool(expression.free_symbols)
    elif expression.is_Add or expression.is_Mul:
        known, other = expression.as_independent(AppliedUndef, as_Add=expression.is_Add)
        for part in (known, *expression.func.make_args(other)):
            yield from known_parts(part)
    elif not isinstance(expression, AppliedUndef | sp.Derivative):
        for part in expression.args:
            yield from known_parts(part)


def is_along(level: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether the function depends on this coordinate and nothing else, so that its zeros are flat cuts."""
    return level.free_symbols == {symbol} and not level.has(AppliedUndef)


def roots(level: sp.Expr, coordinate: Coordinate) -> list[float]:
    """The sign changes of a function of one coordinate, strictly inside its range."""
    x, low, high = coordinate.symbol, float(coordinate.low), float(coordinate.high)
    slope = level.diff(x)
    if slope.is_number and level.is_polynomial(x):
        found = np.array([float(-level.subs(x, 0) / slope)] if slope != 0 else [])
    else:
        grid = _isolating_grid(level, x, low, high)
        above = evaluate(level, {x: grid}) > 0
        change = np.flatnonzero(above[1:] != above[:-1])
        left, found = grid[change], grid[change + 1]
        for _ in range(60):
            middle = (left + found) / 2
            same = (evaluate(level, {x: middle}) > 0) == above[change]
            left, found = np.where(same, middle, left), np.where(same, found, middle)
        # Where the function only touches zero, rounding makes a pair of roots with nothing between them.
        depth = np.abs(evaluate(level, {x: (found[1:] + found[:-1]) / 2}))
        size = np.nanmedian(np.abs(evaluate(level, {x: np.linspace(low, high, 101)})))
        pairs = np.flatnonzero((depth <= 1e-14 * size) & (np.diff(found) < 1e-6 * (high - low)))
        found = np.delete(found, np.append(pairs, pairs + 1))
    margin = 1e-12 * (high - low)
    return [float(root) for root in found if low + margin < root < high - margin]


def _isolating_grid(level: sp.Expr, x: sp.Symbol, low: float, high: float) -> Array:
    """Points that part every two sign changes, however close: an interval is bisected while its bounds hold zero."""
    edges = np.linspace(low, high, 1025)
    boxes, grid = np.stack([edges[:-1], edges[1:]], 1)[:, :, None], [edges]
    for _ in range(HALVINGS - 10):
        least, greatest = enclose(level, {x: (boxes[:, 0, 0], boxes[:, 1, 0])})
        boxes = boxes[(least <= 0) & (greatest > 0)]
        if not 0 < len(boxes) <= ROOT_BRACKETS:
            break
        grid.append(boxes.mean(1)[:, 0])
        boxes = halved(boxes, 0)
    return np.sort(np.concatenate(grid))


def natural_cuts(problem: Problem) -> dict[int, tuple[float, ...]]:
    """By axis, the values at which a coefficient, a source, a condition or a region begins or ends."""
    found: set[sp.Expr] = set()
    for equation in problem.equations:
        found |= discontinuities(equation.residual) | _edges(problem, equation.place)
        for node in equation.residual.atoms(Tabulated):
            found |= {node.args[1] - row for row in node.args[0].value.breaks[:MOST_BREAKS].tolist()}
    along = [[r for level in found if is_along(level, c.symbol) for r in roots(level, c)] for c in problem.coordinates]
    return dict(enumerate(map(tuple, along)))


def _edges(problem: Problem, place: Place) -> frozenset[sp.Expr]:
    found = discontinuities(place.predicate).union(*(_edges(problem, other) for other in place.without))
    if isinstance(place.inside, Box):
        found |= {x - end for x, ends in zip(problem.symbols, place.inside.bounds) for end in ends}
    return found
