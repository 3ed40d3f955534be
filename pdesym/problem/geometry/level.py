"""A shape given by an inequality."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.problem.geometry.rules import Array
from pdesym.problem.geometry.solid import Bounds, Primitive, exact
from pdesym.problem.geometry.walls import Walls
from pdesym.problem.numeric import evaluate


@dataclass(frozen=True)
class Level(Primitive):
    """Where `expression` is negative within `limits`, a (low, high) for each of `symbols`.

    Its boundary is the expression's zero set alone: the sides of the limits are no part of it.
    """

    expression: sp.Expr
    symbols: tuple[sp.Symbol, ...]
    limits: Bounds

    def __post_init__(self) -> None:
        object.__setattr__(self, "symbols", tuple(self.symbols))
        object.__setattr__(self, "limits", tuple((exact(low), exact(high)) for low, high in self.limits))

    @property
    def bounds(self) -> Bounds:
        return self.limits

    @cached_property
    def _slopes(self) -> list[sp.Expr]:
        return [self.expression.diff(symbol) for symbol in self.symbols]

    def _value(self, points: Array) -> Array:
        return evaluate(self.expression, dict(zip(self.symbols, points.T)))

    def _slope(self, points: Array) -> tuple[Array, Array]:
        values = dict(zip(self.symbols, points.T))
        slope = np.nan_to_num(np.column_stack([evaluate(part, values) for part in self._slopes]), posinf=0, neginf=0)
        return slope, np.maximum(np.linalg.norm(slope, axis=1), 1e-150)

    def distance(self, points: Array) -> Array:
        margin = 16 * self.slack()
        within = ((points >= self.extent[0] - margin) & (points <= self.extent[1] + margin)).all(axis=1)
        with np.errstate(over="ignore"):
            distance = self._value(points) / self._slope(points)[1]
        return np.where(within & ~np.isnan(distance), distance, np.inf)

    def gradient(self, points: Array) -> Array:
        slope, length = self._slope(points)
        return slope / length[:, None]

    @cached_property
    def walls(self) -> Walls:
        return Walls.joined([Walls.around(self.extent), self.zero_set])

    @cached_property
    def zero_set(self) -> Walls:
        """Exact walls where the expression is that of a sphere or a line; otherwise it is solved numerically."""
        none, middle = Walls.none(self.dimension), self.extent.mean(axis=0)
        bends = [[slope.diff(symbol) for symbol in self.symbols] for slope in self._slopes]
        bend = bends[0][0]
        polynomial = self.expression.is_polynomial(*self.symbols)
        if not (polynomial and bend.is_number and sp.Matrix(bends) == bend * sp.eye(self.dimension)):
            return replace(none, levels=(self._value,))
        if bend != 0:
            origin = dict.fromkeys(self.symbols, 0)
            centre = [-slope.subs(origin) / bend for slope in self._slopes]
            square = float(-2 * self.expression.subs(dict(zip(self.symbols, centre))) / bend)
            return replace(none, spheres=np.array([[*centre, square**0.5]], dtype=float)) if square > 0 else none
        axes = [axis for axis, slope in enumerate(self._slopes) if slope != 0]
        if len(axes) == 1:
            face = self.extent.copy()
            face[:, axes[0]] = float(-self.expression.subs(self.symbols[axes[0]], 0) / self._slopes[axes[0]])
            return replace(none, faces=face[None])
        if self.dimension != 2 or not axes:
            return replace(none, levels=(self._value,))
        across = self.gradient(middle[None])[0]
        foot, half = middle - self.distance(middle[None]) * across, np.linalg.norm(np.diff(self.extent, axis=0))
        return replace(none, simplices=(foot + np.outer([-half, half], [-across[1], across[0]]))[None])
