"""Shapes: the domains and regions that are not the coordinates' own box.

Parameters are exact SymPy numbers. A constructor raises `PdesymError` on bad ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry.polyhedron import Polyhedron
from pdesym.geometry.solid import Bounds, Piece, Primitive, Shape, Vector, exact, parameters
from pdesym.geometry.triangles import to_segments
from pdesym.geometry.walls import Walls

__all__ = ["Ball", "Box", "Difference", "Intersection", "Piece", "Polygon", "Polyhedron", "Shape", "Union"]

MAX_VERTICES = 2000
MAX_PRIMITIVES = 2000


@dataclass(frozen=True)
class Box(Primitive):
    """`ranges` is a (low, high) for each axis."""

    ranges: Bounds

    def __post_init__(self) -> None:
        object.__setattr__(self, "ranges", tuple((exact(low), exact(high)) for low, high in self.ranges))
        for low, high in self.ranges:
            if not float(low) < float(high):
                raise PdesymError(f"the range [{low}, {high}] is empty; write the lower end first")

    @property
    def bounds(self) -> Bounds:
        return self.ranges

    @cached_property
    def walls(self) -> Walls:
        return Walls.around(self.extent)

    def _gaps(self, points: Array) -> Array:
        """How far beyond each face the points are: [lower faces and then upper faces, point]."""
        columns = np.ascontiguousarray(points.T)
        return np.concatenate([self.extent[0, :, None] - columns, columns - self.extent[1, :, None]])

    def distance(self, points: Array) -> Array:
        return np.asarray(self._gaps(points).max(axis=0))

    def gradient(self, points: Array) -> Array:
        axes = np.eye(self.dimension)
        return np.asarray(np.vstack([0 - axes, axes])[self._gaps(points).argmax(axis=0)])

    @property
    def piece_count(self) -> int:
        return 2 * self.dimension

    def piece(self, number: int) -> Piece:
        side, axis = divmod(number, self.dimension)
        shares = list(parameters(self.dimension - 1))
        shares.insert(axis, side)
        point = tuple(low + (high - low) * share for (low, high), share in zip(self.ranges, shares))
        return Piece(point, tuple(sp.Integer((2 * side - 1) * (i == axis)) for i in range(self.dimension)))

    def locate(self, point: Array) -> tuple[int, Array]:
        number, (low, high) = int(self._gaps(point[None]).argmax()), self.extent
        return number, np.delete((point - low) / (high - low), number % self.dimension)


@dataclass(frozen=True)
class Ball(Primitive):
    """A disk, or a ball of any dimension."""

    centre: Vector
    radius: sp.Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "centre", tuple(map(exact, self.centre)))
        object.__setattr__(self, "radius", exact(self.radius))
        if not float(self.radius) > 0:
            raise PdesymError(f"the radius is {self.radius}; it must be positive")

    @cached_property
    def bounds(self) -> Bounds:
        return tuple((middle - self.radius, middle + self.radius) for middle in self.centre)

    @cached_property
    def walls(self) -> Walls:
        return replace(Walls.none(self.dimension), spheres=np.array([[*self.centre, self.radius]], dtype=float))

    def distance(self, points: Array) -> Array:
        sphere = self.walls.spheres[0]
        offset = points - sphere[:-1]
        return np.asarray(np.sqrt(np.einsum("ni,ni->n", offset, offset)) - sphere[-1])

    def gradient(self, points: Array) -> Array:
        offset = points - self.walls.spheres[0, :-1]
        return np.asarray(offset / np.maximum(np.linalg.norm(offset, axis=1, keepdims=True), 1e-300))

    @property
    def piece_count(self) -> int:
        return 2 if self.dimension == 1 else 1

    def piece(self, number: int) -> Piece:
        """Spherical angles: each parameter is a fraction of a half turn, and the last of a whole turn."""
        normal, rest = [], sp.Integer(1 - 2 * number)
        for i, share in enumerate(parameters(self.dimension - 1)):
            angle = sp.pi * share * (2 if i == self.dimension - 2 else 1)
            normal.append(rest * sp.cos(angle))
            rest *= sp.sin(angle)
        normal.append(rest)
        return Piece(tuple(middle + self.radius * n for middle, n in zip(self.centre, normal)), tuple(normal))

    def locate(self, point: Array) -> tuple[int, Array]:
        n = self.gradient(point[None])[0]
        if self.dimension == 1:
            return int(n[0] < 0), np.empty(0)
        polar = [np.arctan2(np.linalg.norm(n[i + 1 :]), n[i]) / np.pi for i in range(self.dimension - 2)]
        return 0, np.array([*polar, np.arctan2(n[-1], n[-2]) / (2 * np.pi) % 1])


class Outline(Primitive):
    """A plane shape whose walls are segments."""

    @cached_property
    def _turn(self) -> int:
        """+1 if the shape is on their left."""
        return 1

    def _nearest(self, points: Array) -> tuple[Array, Ints]:
        """Signed distances, and the nearest edges."""
        (x0, x1), (y0, y1) = self.walls.simplices.T[..., None]
        dx, dy = x1 - x0, y1 - y0
        distance, edge = np.empty(len(points)), np.empty(len(points), dtype=np.intp)
        batch = 2**16 // len(x0) + 1
        for start in range(0, len(points), batch):
            rows = slice(start, start + batch)
            x, y = points[rows, 0] - x0, points[rows, 1] - y0
            t = np.clip((x * dx + y * dy) / (dx**2 + dy**2), 0, 1)
            squares = (x - t * dx) ** 2 + (y - t * dy) ** 2
            crossed = ((y < 0) != (points[rows, 1] < y1)) & ((x * dy < y * dx) == (dy > 0))
            distance[rows] = np.sqrt(squares.min(axis=0)) * (1 - 2 * (crossed.sum(axis=0) % 2))
            edge[rows] = squares.argmin(axis=0)
        return distance, edge

    def distance(self, points: Array) -> Array:
        return self._nearest(points)[0]

    def gradient(self, points: Array) -> Array:
        along = np.diff(self.walls.simplices, axis=1)[self._nearest(points)[1], 0]
        return np.asarray(along[:, ::-1] * [self._turn, -self._turn] / np.linalg.norm(along, axis=1, keepdims=True))

    def _segment(self, start: Vector, end: Vector) -> Piece:
        (x0, y0), (x1, y1) = start, end
        (s,), dx, dy = parameters(1), x1 - x0, y1 - y0
        length = sp.sqrt(sp.expand(dx**2 + dy**2))
        return Piece((x0 + s * dx, y0 + s * dy), (dy / length, -dx / length)).facing(self._turn)

    def locate(self, point: Array) -> tuple[int, Array]:
        number = int(self._nearest(point[None])[1][0])
        start, end = self.walls.simplices[number]
        return number, np.array([(point - start) @ (end - start) / ((end - start) ** 2).sum()])


@dataclass(frozen=True)
class Polygon(Outline):
    """The vertices go round either way. A vertex written twice in a row, or first and last, counts once."""

    vertices: tuple[Vector, ...]

    def __post_init__(self) -> None:
        if len(self.vertices) > MAX_VERTICES:
            raise PdesymError(f"a polygon has at most {MAX_VERTICES} vertices, and this has {len(self.vertices)}")
        given = [tuple(map(exact, vertex)) for vertex in self.vertices]
        object.__setattr__(self, "vertices", tuple(a for a, b in zip(given, given[1:] + given[:1]) if a != b))
        if len(self.vertices) < 3 or any(len(vertex) != 2 for vertex in given):
            raise PdesymError("a polygon needs three or more different vertices, each as [x, y]")
        start, end = self.walls.simplices.transpose(1, 0, 2)
        count, offset, along = len(start), start[:, None] - start, end - start
        touches = to_segments(offset, along) <= self.slack()  # [vertex, edge]
        touches[np.arange(count), np.arange(count)] = touches[np.arange(count), np.arange(count) - 1] = False
        turn = along[:, 0] * offset[..., 1] - along[:, 1] * offset[..., 0]
        side = np.sign(turn) * (np.abs(turn) > self.slack() * np.linalg.norm(along, axis=1))
        straddles = side * np.roll(side, -1, axis=0) < 0
        for vertex, edge in np.argwhere(touches | (straddles & straddles.T))[:1]:
            edges = f"its edges from {list(self.vertices[edge])} and {list(self.vertices[vertex])}"
            fix = "list the vertices in order round the outline"
            raise PdesymError(f"the polygon crosses or touches itself, at {edges}; {fix}")

    @cached_property
    def bounds(self) -> Bounds:
        return tuple((min(column, key=float), max(column, key=float)) for column in zip(*self.vertices))

    @cached_property
    def walls(self) -> Walls:
        corners = np.array(self.vertices, dtype=float)
        return replace(Walls.none(2), simplices=np.stack([corners, np.roll(corners, -1, axis=0)], axis=1))

    @cached_property
    def _turn(self) -> int:
        (x0, x1), (y0, y1) = (self.walls.simplices - self.extent[0]).T
        return 1 if (x0 * y1 - x1 * y0).sum() > 0 else -1

    @property
    def piece_count(self) -> int:
        return len(self.vertices)

    def piece(self, number: int) -> Piece:
        return self._segment(self.vertices[number], self.vertices[(number + 1) % len(self.vertices)])


@dataclass(frozen=True)
class _Combination(Shape):
    left: Shape
    right: Shape
    _sign: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.left.dimension != self.right.dimension:
            raise PdesymError(f"shapes of {self.left.dimension} and {self.right.dimension} dimensions do not combine")
        if len(self.leaves) > MAX_PRIMITIVES:
            raise PdesymError(f"a shape is made of at most {MAX_PRIMITIVES:,} boxes, disks and the like")
        if not all(float(low) < float(high) for low, high in self.bounds):
            raise PdesymError("the shape is empty: its parts do not overlap")

    def __hash__(self) -> int:
        return hash((self.bounds, len(self.leaves)))  # Not of every leaf, as there may be thousands.

    @cached_property
    def leaves(self) -> tuple[tuple[Primitive, int], ...]:
        return self.left.leaves + tuple((leaf, sign * self._sign) for leaf, sign in self.right.leaves)


class Union(_Combination):
    @cached_property
    def bounds(self) -> Bounds:
        pairs = zip(self.left.bounds, self.right.bounds)
        return tuple((min(a, c, key=float), max(b, d, key=float)) for (a, b), (c, d) in pairs)

    def combine(self, distances: Iterator[Array]) -> Array:
        return np.minimum(self.left.combine(distances), self.right.combine(distances))


class Intersection(_Combination):
    @cached_property
    def bounds(self) -> Bounds:
        pairs = zip(self.left.bounds, self.right.bounds)
        return tuple((max(a, c, key=float), min(b, d, key=float)) for (a, b), (c, d) in pairs)

    def combine(self, distances: Iterator[Array]) -> Array:
        return np.maximum(self.left.combine(distances), self.right.combine(distances))


class Difference(_Combination):
    _sign = -1

    @cached_property
    def bounds(self) -> Bounds:
        return self.left.bounds

    def combine(self, distances: Iterator[Array]) -> Array:
        return np.maximum(self.left.combine(distances), -self.right.combine(distances))


def joined(kind: type[Union | Intersection], shapes: Sequence[Shape]) -> Shape:
    """A balanced tree, so that no pass over many parts recurses deeply."""
    half = (len(shapes) + 1) // 2
    return kind(joined(kind, shapes[:half]), joined(kind, shapes[half:])) if len(shapes) > 1 else shapes[0]
