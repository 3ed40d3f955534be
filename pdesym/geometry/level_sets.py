"""Shapes given by the signs of expressions, and a domain divided into such shapes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.geometry.predicates import LevelFunction
from pdesym.geometry.rules import roots
from pdesym.geometry.solid import Bounds, Primitive, Shape
from pdesym.geometry.walls import Walls
from pdesym.symbolic.numeric import evaluate

Pattern = tuple[int, ...]
"""A sign for each of several levels."""


@dataclass(frozen=True)
class LevelSet(Primitive):
    """Where `expression` is negative, within a (low, high) for each of `symbols`.

    Its boundary is the zero set alone. That can be sampled, but integrated over only if it is a sphere or a line.
    """

    expression: sp.Expr
    symbols: tuple[sp.Symbol, ...]
    limits: Bounds

    @property
    def bounds(self) -> Bounds:
        return self.limits

    def value(self, points: Array) -> Array:
        return evaluate(self.expression, dict(zip(self.symbols, points.T)))

    @cached_property
    def _partials(self) -> list[sp.Expr]:
        return [self.expression.diff(symbol) for symbol in self.symbols]

    def _slope(self, points: Array) -> tuple[Array, Array]:
        values = dict(zip(self.symbols, points.T))
        slope = np.nan_to_num(np.column_stack([evaluate(part, values) for part in self._partials]), posinf=0, neginf=0)
        return slope, np.maximum(np.linalg.norm(slope, axis=1), 1e-100)

    def distance(self, points: Array) -> Array:
        return np.nan_to_num(self.value(points) / self._slope(points)[1], nan=1e100).clip(-1e100, 1e100)

    def gradient(self, points: Array) -> Array:
        slope, length = self._slope(points)
        return slope / length[:, None]

    @cached_property
    def walls(self) -> Walls:
        constant, rest = self.expression.as_independent(*self.symbols, as_Add=True)
        is_radius = (rest if constant.is_negative else -rest).as_base_exp()[1] == sp.S.Half
        gap = LevelFunction(rest**2 - constant**2 if is_radius else self.expression, self.symbols, self.extent)
        is_exact = len(gap.axes) == self.dimension and not gap.zeros.levels
        return gap.zeros if is_exact else replace(Walls.none(self.dimension), levels=(self.value,))

    def sign_changes(self, points: Array) -> Array:
        """Where the sign changes on the way from each point to the next: at a zero, or else at a pole or a jump."""
        start, step = points[:-1], np.diff(points, axis=0)
        line, t = roots(lambda i, t: self.value(start[i] + t[:, None] * step[i]), len(step))
        return start[line] + t[:, None] * step[line]


@dataclass(frozen=True)
class Subdomain(Shape):
    """Where the signs of some levels form one of `patterns`. `others` are the patterns in the rest of the domain."""

    levels: tuple[LevelSet, ...]
    patterns: tuple[Pattern, ...]
    others: tuple[Pattern, ...]

    @property
    def bounds(self) -> Bounds:
        return self.levels[0].bounds

    @property
    def leaves(self) -> tuple[tuple[Primitive, int], ...]:
        return tuple((level, 1) for level in self.levels)

    @property
    def condition(self) -> sp.Basic:
        sides = [{-1: level.expression < 0, 1: level.expression >= 0} for level in self.levels]
        return sp.Or(*(sp.And(*(side[sign] for side, sign in zip(sides, signs))) for signs in self.patterns))

    def combine(self, distances: Iterator[Array]) -> Array:
        table = np.array(list(distances))
        own, other = ((-np.array(p)[:, :, None] * table).max(axis=1).min(axis=0) for p in (self.patterns, self.others))
        return np.asarray((own - other) / 2)

    def normal(self, points: Array) -> Array:
        normals = super().normal(points)
        is_outward = self.level(points[:, : self.dimension] + 4 * self.slack() * normals) > 0
        return np.where(is_outward[:, None], normals, -normals)


@dataclass(frozen=True)
class Partition:
    levels: tuple[LevelSet, ...]
    groups: tuple[tuple[Pattern, ...], ...]
    """The patterns of signs that make up each subdomain."""

    @cached_property
    def subdomains(self) -> list[Subdomain]:
        patterns = [signs for group in self.groups for signs in group]
        return [Subdomain(self.levels, own, tuple(s for s in patterns if s not in own)) for own in self.groups]

    def locate(self, x: Array) -> tuple[Ints, Array]:
        """Each point's subdomain, and where to read it: just off an interface, as the cell across may lack it.

        A point at which a level is exactly zero belongs to its positive side.
        """
        x = np.array(x, dtype=float)
        space = x[:, : self.levels[0].dimension]
        for level in self.levels:
            near = np.abs(level.distance(space)) < level.slack() / 16
            side = np.where(level.value(space[near]) < 0, -1, 1)[:, None]
            space[near] += side * level.slack() / 8 * level.gradient(space[near])
        distances = [level.distance(space) for level in self.levels]
        return np.argmin([subdomain.combine(iter(distances)) for subdomain in self.subdomains], axis=0), x
