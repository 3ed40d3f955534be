"""Which points are in a Place."""

from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags
from pdesym.geometry.predicates import Predicate
from pdesym.geometry.shapes import Shape
from pdesym.geometry.solid import ROUNDING, TOLERANCE
from pdesym.problem.record import Coordinate, Place, Problem

TYPED = 1e-6
"""A tolerance for `covers` that lets in boundary points written to seven digits, or held in single precision."""


def covers(problem: Problem, place: Place, x: Array, tolerance: float = TOLERANCE) -> Flags:
    """Which points are in the place or on its edge, to within `tolerance` times the size of the domain.

    A strict inequality in a predicate leaves out the points where its sides are equal.
    """
    x, slack = np.asarray(x, dtype=float), slack_of(problem, tolerance)
    inside: Flags = ((x >= problem.bounds[0] - slack) & (x <= problem.bounds[1] + slack)).all(axis=1)
    inside[inside] = selects(problem, place, x[inside], tolerance, problem.shape)
    return inside


def slack_of(problem: Problem, tolerance: float) -> Array:
    low, high = problem.bounds
    rough = problem.shape.roughness * (np.arange(len(low)) < problem.shape.dimension) if problem.shape else 0
    return np.asarray(tolerance * (high - low) + ROUNDING * np.abs(problem.bounds).max(axis=0) + rough)


@lru_cache(maxsize=512)
def predicate_of(condition: sp.Basic, coordinates: tuple[Coordinate, ...]) -> Predicate:
    bare = Problem(coordinates, (), ())
    return Predicate(condition, bare.symbols, bare.bounds)


def selects(problem: Problem, place: Place, x: Array, tolerance: float, domain: Shape | None = None) -> Flags:
    """Which points meet the place's restrictions, and lie in `domain`."""
    chosen = np.ones(len(x), dtype=bool)
    for symbol, value in place.fixed_coordinates:
        axis = problem.symbols.index(symbol)
        chosen &= np.abs(x[:, axis] - float(value)) <= slack_of(problem, tolerance)[axis]
    if place.predicate is not sp.true:
        chosen &= predicate_of(place.predicate, problem.coordinates).holds(x, slack_of(problem, tolerance))
    edges = [shape for shape in (place.surface, *place.on) if shape]
    tests = [(shape, shape.on_boundary) for shape in edges]
    tests += [(shape, shape.contains) for shape in (place.inside, domain) if shape and shape not in edges]
    rough = max((shape.roughness for shape in (problem.shape, *edges) if shape), default=0)
    for shape, test in tests:
        if chosen.any():
            chosen[chosen] = test(x[chosen], shape.widened(tolerance, rough))
    for other in place.without:
        chosen[chosen] = ~selects(problem, other, x[chosen], tolerance)
    return chosen
