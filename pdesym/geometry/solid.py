"""What all shapes share: membership, the boundary and its normals, from the signed distances of the primitives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags
from pdesym.errors import PdesymError
from pdesym.geometry.walls import Walls

TOLERANCE = 1e-11
"""Points this close, as a fraction of a shape's width, are the same point."""
ROUNDING = 16 * float(np.finfo(float).eps)
"""So are points this close as a fraction of their distance from the origin."""

Vector = tuple[sp.Expr, ...]
Bounds = tuple[tuple[sp.Expr, sp.Expr], ...]


@dataclass(frozen=True)
class Piece:
    """A smooth piece of boundary, exactly: its point and outward unit normal, as each parameter runs over [0, 1]."""

    point: Vector
    normal: Vector

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return parameters(len(self.point) - 1)

    def facing(self, sign: float) -> "Piece":
        return self if sign > 0 else Piece(self.point, tuple(-component for component in self.normal))


def parameters(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Symbol(f"along[{i}]", nonnegative=True) for i in range(count))


@cache
def _directions(dimension: int) -> Array:
    if dimension == 2:
        angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    vectors = np.vstack([np.eye(dimension), np.random.default_rng(0).normal(size=(96, dimension))])
    return np.asarray(np.vstack([vectors, -vectors]) / np.tile(np.linalg.norm(vectors, axis=1), 2)[:, None])


class Shape(ABC):
    """An immutable, hashable set in the first `dimension` space coordinates: the closure of its own interior.

    Arrays of points have one point a row. Columns past `dimension` are ignored.
    """

    @property
    @abstractmethod
    def bounds(self) -> Bounds:
        """The exact (low, high) along each axis of a box that holds the shape."""

    @property
    @abstractmethod
    def leaves(self) -> tuple[tuple["Primitive", int], ...]:
        """The primitives that it is made of, each with -1 if it is taken away and +1 otherwise."""

    @abstractmethod
    def combine(self, distances: Iterator[Array]) -> Array:
        """From the leaves' signed distances, a level that is negative inside and zero on all of the boundary."""

    @property
    def dimension(self) -> int:
        return len(self.bounds)

    @cached_property
    def extent(self) -> Array:
        """`bounds` in floating point: the lower corner in row 0 and the upper in row 1."""
        return np.array(self.bounds, dtype=float).T

    @cached_property
    def walls(self) -> Walls:
        return Walls.joined([leaf.walls for leaf, _ in self.leaves])

    @cached_property
    def _scales(self) -> tuple[float, float]:
        reach = max(np.abs(leaf.extent).max() for leaf, _ in self.leaves)
        return float(np.diff(self.extent, axis=0).min()), float(reach)

    @property
    def roughness(self) -> float:
        """How far the boundary that is computed may be from the true one."""
        return max(leaf.roughness for leaf, _ in self.leaves)

    def widened(self, tolerance: float, distance: float) -> float:
        """A tolerance that also lets in this distance."""
        return max(tolerance, distance / self._scales[0])

    def slack(self, tolerance: float = TOLERANCE) -> float:
        """The distance within which a point is on the boundary."""
        width, reach = self._scales
        return tolerance * width + ROUNDING * reach

    def level(self, points: Array) -> Array:
        return self.combine(leaf.distance(points) for leaf, _ in self.leaves)

    def contains(self, points: Array, tolerance: float = TOLERANCE) -> Flags:
        """Which points are inside or on the boundary."""
        return self._sides(points, tolerance)[0]

    def on_boundary(self, points: Array, tolerance: float = TOLERANCE) -> Flags:
        inside, outside = self._sides(points, tolerance)
        return inside & outside

    def _sides(self, points: Array, tolerance: float) -> tuple[Flags, Flags]:
        """Whether each point has the interior, and whether it has the exterior, within reach."""
        points, slack = np.asarray(points, dtype=float)[:, : self.dimension], self.slack(tolerance)
        distances = [leaf.distance(points) for leaf, _ in self.leaves]
        level = self.combine(iter(distances))
        inside, outside = level <= slack, level >= -slack
        if len(distances) > 1 and len(near := np.flatnonzero(inside & outside)):
            # Where primitives meet, the level can vanish with the same side all round, so look around.
            shared = near[(np.abs(np.array(distances)[:, near]) <= slack).sum(axis=0) > 1]
            for start in range(0, len(shared), 1024):
                rows = shared[start : start + 1024]
                around = points[rows, None] + 8 * slack * _directions(self.dimension)
                levels = self.level(around.reshape(-1, self.dimension)).reshape(len(rows), -1)
                inside[rows], outside[rows] = (levels < -slack / 4).any(axis=1), (levels > slack / 4).any(axis=1)
        return inside, outside

    def normal(self, points: Array) -> Array:
        """The outward unit normals at points of the boundary. At a corner, that of one side."""
        points = np.asarray(points, dtype=float)[:, : self.dimension]
        normals, owners = np.zeros_like(points), self._owners(points)
        for number, (leaf, sign) in enumerate(self.leaves):
            if (mine := owners == number).any():
                normals[mine] = sign * leaf.gradient(points[mine])
        return normals

    def just_inside(self, points: Array, tolerance: float = TOLERANCE) -> Array:
        """The same points, with those on the boundary moved a few roundings inward."""
        points, edge, margin = np.array(points, dtype=float), np.arange(len(points)), self.slack(0)
        for _ in range(self.dimension):
            depth = self.level(points[edge, : self.dimension]) + 2 * margin
            is_on = (depth > margin) & (depth < 2 * self.slack(tolerance))
            if not len(edge := edge[is_on]):
                break
            points[edge, : self.dimension] -= depth[is_on, None] * self.normal(points[edge])
        return points

    def _owners(self, points: Array) -> Array:
        """The leaf whose boundary is the shape's at each point."""
        if len(self.leaves) == 1:
            return np.zeros(len(points))
        slack = self.slack()
        gaps = np.abs([leaf.distance(points) for leaf, _ in self.leaves])
        shared = (gaps <= slack).sum(axis=0) > 1
        for gap, (leaf, sign) in zip(gaps, self.leaves if shared.any() else ()):
            rows = np.flatnonzero(shared & (gap <= slack))
            step = 4 * slack * sign * leaf.gradient(points[rows])
            gap[rows] = self.level(points[rows] - step) - self.level(points[rows] + step)
        return np.asarray(gaps.argmin(axis=0))

    def pieces(self) -> Iterator[Piece]:
        """Pieces that cover the boundary. Those of a combination may reach beyond it, or lie wholly off it."""
        for leaf, sign in self.leaves:
            yield from (leaf.piece(number).facing(sign) for number in range(leaf.piece_count))

    def piece_at(self, point: Array) -> tuple[Piece, tuple[float, ...]]:
        """The piece that a point of the boundary lies on, and the values of its parameters there."""
        point = np.asarray(point, dtype=float)[: self.dimension]
        leaf, sign = self.leaves[int(self._owners(point[None])[0])]
        number, values = leaf.locate(point)
        return leaf.piece(number).facing(sign), tuple(np.clip(values, 0, 1).tolist())


class Primitive(Shape):
    @abstractmethod
    def distance(self, points: Array) -> Array:
        """The distance to the boundary, negative inside. Far from the boundary only its sign matters."""

    @abstractmethod
    def gradient(self, points: Array) -> Array:
        """The outward unit normal of the nearest piece of boundary."""

    @property
    def roughness(self) -> float:
        return 0

    @property
    def is_flat(self) -> bool:
        return self.dimension == 1 or self.walls.are_flat

    @property
    def whole(self) -> "Primitive":
        """The part that it is a group of, in the same position; or else itself."""
        return self

    @property
    def is_side(self) -> bool:
        """Whether it is a piece of boundary, with no inside."""
        return False

    @property
    def piece_count(self) -> int:
        return 1

    def piece(self, number: int) -> Piece:
        raise PdesymError(f"the boundary of {self} has no exact parametrisation")

    def locate(self, point: Array) -> tuple[int, Array]:
        """The number of the piece nearest a point, and its parameters there."""
        return 0, np.zeros(self.dimension - 1)

    @property
    def leaves(self) -> tuple[tuple["Primitive", int], ...]:
        return ((self, 1),)

    def combine(self, distances: Iterator[Array]) -> Array:
        return next(distances)


def exact(value: object) -> sp.Expr:
    """A real constant as a SymPy number. A float stands for its shortest decimal."""
    number = sp.Rational(str(value)) if isinstance(value, float) else sp.sympify(value, strict=True)
    if not (number.is_number and number.evalf().is_Number and abs(float(number)) < 1e150):
        raise PdesymError(f"a shape is given by real constants below 1e150, and `{number}` is not one")
    return number
