"""Points at which a problem is probed, and the values of expressions there in floating point."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from pdesym.analysis.intervals import CannotTellError, Evaluator, NotRealError
from pdesym.problem import places
from pdesym.problem.nodes import normal
from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Place, Problem
from pdesym.problem.shapes import Array
from pdesym.problem.switches import switches

Values = Mapping[sp.Symbol, Array]

MOST_NODES = 200
"""Along one axis of one smooth piece."""


def scattered(problem: Problem, place: Place, count: int) -> Array:
    """The same points at every call."""
    return places.sample(problem, place, count, np.random.default_rng(0)).x


def nodes(problem: Problem, place: Place, fineness: float, later: Array) -> places.Points:
    """A quadrature rule over space, at the `later` values of time and the params. `fineness` is at most 1."""
    count = len(problem.space)
    dimension = count - sum(x in problem.symbols[:count] for x, _ in place.pins) - (place.surface is not None)
    order = min(MOST_NODES, 30_000 ** (1 / max(dimension, 1))) * fineness
    box = problem.bounds.copy()
    box[:, count:] = later
    return places.quadrature(problem, place, max(int(order), 1), box)


def point_text(problem: Problem, point: Array) -> str:
    return ", ".join(f"{c.name} = {value:.4g}" for c, value in zip(problem.coordinates, point))


def columns(problem: Problem, points: Array, place: Place | None = None) -> dict[sp.Symbol, Array]:
    """The coordinates at some points by symbol, with the normal if the place is a surface."""
    values = dict(zip(problem.symbols, points.T))
    if place is not None and place.surface is not None:
        values |= dict(zip(map(normal, problem.symbols), place.surface.normal(points).T))
    return values


def at_state(expression: sp.Expr, values: Values, level: float = 1.0) -> Array:
    """The value where every jet, unknown and remote value has a generic size near `level`."""
    if expression.is_Rational:
        return np.full(len(next(iter(values.values()))), float(expression))
    state = {
        symbol: level * np.random.default_rng(list(symbol.name.encode())).uniform(0.5, 1.5)
        for symbol in expression.free_symbols - values.keys()
    }
    result: Array = evaluate(expression, {**values, **state})
    return result


def hides_spike(expression: sp.Expr, values: Values, ranges: Mapping[sp.Symbol, tuple[float, float]]) -> bool:
    """Whether, over these ranges, the expression may have a peak or a branch that its values at the nodes miss."""
    at = Evaluator(15)
    at.known |= {symbol: at.iv.mpf([np.min(column), np.max(column)]) for symbol, column in values.items()}
    at.known |= {symbol: at.iv.mpf(sorted(ends)) for symbol, ends in ranges.items()}
    try:
        peaks = [(at(peak).b, evaluate(peak, values).max()) for peak in expression.atoms(sp.exp, sp.sech)]
        steps = [(at(step), np.sign(evaluate(step, values))) for step in switches(expression)]
    except (CannotTellError, NotRealError):
        return True
    is_high = any(bound > 1e3 * seen for bound, seen in peaks)
    return is_high or any(bound.a < 0 < bound.b and not np.ptp(signs) for bound, signs in steps)


def ranges_of(problem: Problem, place: Place) -> dict[sp.Symbol, tuple[float, float]]:
    """Of the space coordinates that vary in a place."""
    return {c.symbol: (float(c.low), float(c.high)) for c in problem.space if c.symbol not in dict(place.pins)}
