"""Points at which a problem is sampled, and the values of expressions there in floating point."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from pdesym.analysis.balls import Ball, BallArithmetic, ball
from pdesym.analysis.intervals import CannotTellError, IntervalArithmetic
from pdesym.arrays import Array
from pdesym.language import expression_text
from pdesym.problem import places
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.symbolic.nodes import normal
from pdesym.symbolic.numeric import evaluate

Values = Mapping[sp.Symbol, Array]

MOST_NODES = 200
"""Along one axis of one smooth piece."""


def nodes(problem: Problem, place: Place, fineness: float, later: Array) -> places.Points:
    """A quadrature rule over space, at the `later` values of time and the params. `fineness` is at most 1."""
    box = problem.bounds.copy()
    box[:, len(problem.space) :] = later
    return places.quadrature(problem, place, max(int(_order(problem, place) * fineness), 1), box)


def _order(problem: Problem, place: Place) -> float:
    dimension = sum(c.symbol not in place.fixed for c in problem.space) - (place.surface is not None)
    return float(min(MOST_NODES, 30_000 ** (1 / max(dimension, 1))))


def value_text(c: Coordinate, value: float, digits: int = 4) -> str:
    """As the spec has the coordinate."""
    if (found := c.stated(value)).is_number:
        return f"{float(found):.{digits}g}"
    return expression_text(c.stated(sp.Rational(f"{value:.{digits}g}")))


def point_text(problem: Problem, point: Array) -> str:
    return ", ".join(f"{c.name} = {value_text(c, value)}" for c, value in zip(problem.coordinates, point))


def columns(problem: Problem, points: Array, place: Place | None = None) -> dict[sp.Symbol, Array]:
    """The coordinates at some points by symbol, with the normal if the place is a surface."""
    values = dict(zip(problem.symbols, points.T))
    if place is not None and place.surface is not None:
        values |= dict(zip(map(normal, problem.symbols), place.surface.normal(points).T))
    return values


def generic_value(expression: sp.Expr, values: Values, level: float = 1.0) -> Array:
    """The value where every jet, unknown and nonlocal term has a generic size near `level`."""
    if expression.is_Rational:
        return np.full(len(next(iter(values.values()))), float(expression))
    generic = {s: np.random.default_rng(list(s.name.encode())) for s in expression.free_symbols - values.keys()}
    state = {symbol: level * rng.uniform(0.5, 1.5) for symbol, rng in generic.items()}
    return np.asarray(evaluate(expression, {**values, **state}))


def unresolved(problem: Problem, place: Place, expression: sp.Expr, values: Values, weights: Array) -> float:
    """How much of an integral the finest rule may miss, at a jump, a peak or a pole between its nodes."""
    # Gauss nodes lie up to pi/2 times as far apart as equally spaced ones.
    spacings = np.ptp(problem.bounds, axis=0) * np.pi / 2 / _order(problem, place)
    moving = {c.symbol: spacing for c, spacing in zip(problem.space, spacings) if c.symbol not in place.fixed}

    def over(reach: float, on_discs: bool) -> Ball:
        cells = {symbol: ball(column, reach * moving.get(symbol, 0)) for symbol, column in values.items()}
        return BallArithmetic(cells, IntervalArithmetic(20), on_discs)(expression)

    try:
        on_discs, on_cells = over(1, True), over(1 / 2, False)
    except CannotTellError:
        return np.inf
    is_resolved = on_discs.radius <= 10 * np.abs(on_discs.centre).max()
    return float(np.sum(np.abs(weights) * np.where(is_resolved, 0, on_cells.radius)))
