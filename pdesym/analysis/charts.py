"""A place as exact maps from boxes, so that its points can be named to any precision."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np
import sympy as sp

from pdesym.analysis.integrals import IntervalQuadrature
from pdesym.analysis.intervals import DIGITS, CannotTellError, middle
from pdesym.analysis.sampling import nodes
from pdesym.analysis.substitution import localised, put, put_ends
from pdesym.arrays import Array, Flags
from pdesym.geometry.shapes import Ball, Box, Piece, Polygon, Shape
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import At, normal
from pdesym.symbolic.numeric import evaluate

Point = tuple[Fraction, ...]
"""A point of a chart, in the unit cube."""
Points = tuple[Point, ...]

MOST_PIECES = 64
_SAMPLES = 256


def moved(point: Point, step: Array) -> Point:
    """The step stops at the faces of the unit cube."""
    return tuple(min(max(share + Fraction(part), Fraction(0)), Fraction(1)) for share, part in zip(point, step))


@dataclass(frozen=True, eq=False)
class Chart:
    """A box of variables. Its image holds part of a place, and may reach beyond it."""

    problem: Problem
    place: Place
    variables: tuple[sp.Symbol, ...]
    lows: tuple[sp.Expr, ...]
    highs: tuple[sp.Expr, ...]
    piece: Mapping[sp.Symbol, sp.Expr]
    """On a surface, the space coordinates and the normal in terms of the variables."""
    known: Sequence[tuple[float, ...]] = ()
    """Values of the piece's parameters that are known to give points of the place."""

    @property
    def origin(self) -> Point:
        return (Fraction(0),) * len(self.variables)

    @cached_property
    def widths(self) -> Array:
        return np.array([float(high - low) for low, high in zip(self.lows, self.highs)])

    @cached_property
    def _shapes(self) -> list[Shape]:
        return [shape for shape in (self.problem.shape, self.place.inside) if shape is not None]

    @cached_property
    def _coordinates(self) -> list[sp.Expr]:
        return [self.restrict(symbol) for symbol in self.problem.symbols]

    def restrict(self, expression: sp.Expr) -> sp.Expr:
        """The expression in the chart's variables."""
        # The derivative of an integral takes its body's value at a limit.
        local = localised(expression, self.problem) if expression.has(At) else expression
        return put_ends(put(local, self.piece), self.place.fixed, self.problem)

    def intervals(self, point: Point, far: Point | None = None, digits: int = DIGITS) -> IntervalQuadrature:
        """Evaluates at the point, or over the box from it to the corner `far`."""
        result = IntervalQuadrature(self.problem, digits)
        for axis, (variable, low, high) in enumerate(zip(self.variables, self.lows, self.highs)):
            share = result.number(point[axis])
            if far is not None:
                share = result.iv.mpf([share.a, result.number(far[axis]).b])
            result.known[variable] = result(low) + share * (result(high) - result(low))
        return result

    @cached_property
    def at(self) -> Callable[[Point], IntervalQuadrature]:
        """The interval arithmetic at a point, which keeps what it has worked out there."""
        return lru_cache(maxsize=256)(self.intervals)

    def witness(self, point: Point) -> dict[str, float]:
        at = self.at(point)
        return {symbol.name: middle(at(value)) for symbol, value in zip(self.problem.symbols, self._coordinates)}

    def samples(self, points: Iterable[Point]) -> list[dict[sp.Symbol, float]]:
        """The variables' values at the points."""
        return [{x: middle(self.at(point)(x)) for x in self.variables} for point in points]

    def _image(self, shares: Array) -> Array:
        values = dict(zip(self.variables, (np.array(self.lows, dtype=float) + shares * self.widths).T))
        return np.column_stack([np.broadcast_to(evaluate(x, values), len(shares)) for x in self._coordinates])

    def _covered(self, shares: Array) -> Flags:
        if not self._shapes and self.place.is_plain:
            return np.ones(len(shares), dtype=bool)
        image = self._image(shares)
        covered = places.covers(self.problem, self.place, image)
        if self.place.surface is not None and covered.any():
            # Another part of a combination may have a face here too, looking the other way.
            count = self.place.surface.dimension
            values = dict(zip(self.variables, shares[covered].T))
            own = [evaluate(self.piece[normal(x)], values) for x in self.problem.symbols[:count]]
            covered[covered] = (self.place.surface.normal(image[covered]) * np.column_stack(own)).sum(axis=1) > 0
        return covered

    def holds(self, point: Point) -> bool:
        """Whether the point is in the closed place, as far as floating point tells."""
        return bool(self._covered(np.array([point], dtype=float))[0])

    def surrounds(self, point: Point, margin: Fraction = Fraction(0)) -> bool:
        """Whether the point is certainly in the place and off its edges."""
        if not (all(margin < share < 1 - margin for share in point) and self.holds(point)):
            return False
        shapes = self._shapes if self.place.is_interior else []
        return all(shape.level(self._flat(point, shape))[0] < -10 * shape.slack() for shape in shapes)

    def misses(self, low: Point, high: Point) -> bool:
        """Whether the box lies outside the place. Only these shapes give true distances."""
        for shape in self._shapes if self.place.is_interior else []:
            if all(isinstance(leaf, Box | Ball | Polygon) for leaf, _ in shape.leaves):
                a, b = self._flat(low, shape), self._flat(high, shape)
                if shape.level((a + b) / 2)[0] > np.linalg.norm(b - a) / 2 + shape.slack():
                    return True
        return False

    def _flat(self, point: Point, shape: Shape) -> Array:
        return self._image(np.array([point], dtype=float))[:, : shape.dimension]

    def points(self, count: int) -> Points:
        """Scattered points of the place, the same at every call."""
        shares = np.random.default_rng(0).random((max(_SAMPLES, count), len(self.variables)))
        for row, start in zip(shares[::-1], self.known):
            row[: len(start)] = start
        shares = shares[self._covered(shares)]
        if len(shares) < count and self.place.surface is None and self.variables:
            found = places.scattered(self.problem, self.place, count)
            columns = [self.problem.symbols.index(variable) for variable in self.variables]
            shares = (found[:, columns] - np.array(self.lows, dtype=float)) / self.widths
        return tuple(dict.fromkeys(tuple(map(Fraction, row)) for row in shares[:count].tolist()))


def charts(problem: Problem, place: Place) -> tuple[list[Chart], bool]:
    """Charts of a place, and whether they cover it. A surface of very many pieces gets a sample of them."""
    count = 0 if place.surface is None else place.surface.dimension
    free = [c for c in problem.coordinates[count:] if c.symbol not in place.fixed]
    variables, lows, highs = (tuple(getattr(c, name) for c in free) for name in ("symbol", "low", "high"))

    if place.surface is None:
        return [Chart(problem, place, variables, lows, highs, {})], True

    if place.surface.roughness and not all(leaf.is_flat for leaf, _ in place.surface.leaves if leaf.roughness):
        raise CannotTellError("the curved faces of a STEP part have no exact parametrisation")
    pieces = list(islice(place.surface.pieces(), MOST_PIECES + 1))
    is_whole = len(pieces) <= MOST_PIECES
    samples = places.scattered(problem, place, 8 if is_whole else 24)
    if is_whole and len(pieces) > 1 and count <= 3:
        # A quadrature rule has a node on each part of a piece, however small.
        samples = np.vstack([samples, nodes(problem, place, 0, problem.bounds.mean(axis=0)[len(problem.space) :]).x])
    known: dict[Piece, list[tuple[float, ...]]] = {}
    for point in samples:
        piece, values = place.surface.piece_at(point)
        known.setdefault(piece, []).append(values)
    space = problem.symbols[:count]
    lows, highs = (sp.S.Zero,) * (count - 1) + lows, (sp.S.One,) * (count - 1) + highs
    found = []
    for piece in pieces if is_whole else known:
        image = dict(zip((*space, *map(normal, space)), (*piece.point, *piece.normal)))
        found.append(Chart(problem, place, piece.parameters + variables, lows, highs, image, known.get(piece, ())))
    return [chart for chart in found if chart.points(1)], is_whole
