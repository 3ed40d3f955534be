"""Ellipses, and the shapes that are made from another by extruding, revolving, moving or turning it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import product

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Union
from pdesym.geometry.sheets import Sheets
from pdesym.geometry.solid import Bounds, Piece, Primitive, Shape, Vector, exact, parameters
from pdesym.geometry.walls import Walls
from pdesym.symbolic.numeric import evaluate

UPWARD = (sp.S.Zero, sp.S.Zero, sp.S.One)


class Parametrised(Primitive):
    """A primitive whose walls are known by its distance and its pieces alone."""

    @cached_property
    def walls(self) -> Walls:
        sheets = Sheets(self.piece_count, self.dimension, self.image)
        return replace(Walls.none(self.dimension), levels=(self.distance,), sheets=(sheets,))

    @cached_property
    def _pieces(self) -> dict[int, Piece]:
        return {}

    def image(self, numbers: Ints, u: Array) -> Array:
        x = np.empty((len(u), self.dimension))
        for number in np.unique(numbers).tolist():
            piece = self._pieces[number] = self._pieces.get(number) or self.piece(number)
            values = dict(zip(piece.parameters, u[numbers == number].T))
            x[numbers == number] = np.column_stack([evaluate(part, values) for part in piece.point])
        return x


@dataclass(frozen=True)
class Ellipse(Parametrised):
    """An ellipse or an ellipsoid, with a radius along each axis."""

    centre: Vector
    radii: Vector

    def __post_init__(self) -> None:
        object.__setattr__(self, "centre", tuple(map(exact, self.centre)))
        object.__setattr__(self, "radii", tuple(map(exact, self.radii)))
        if not 2 <= len(self.centre) == len(self.radii) <= 3 or min(map(float, self.radii)) <= 0:
            raise PdesymError("an ellipse has a centre of two or three coordinates, and a positive radius for each")

    @cached_property
    def bounds(self) -> Bounds:
        return tuple((middle - radius, middle + radius) for middle, radius in zip(self.centre, self.radii))

    @cached_property
    def _unit(self) -> Ball:
        return Ball((sp.S.Zero,) * self.dimension, sp.S.One)

    @cached_property
    def _floats(self) -> Array:
        return np.array([self.centre, self.radii], float)

    def _shrunk(self, points: Array) -> Array:
        return np.asarray((points - self._floats[0]) / self._floats[1])

    def _slope(self, points: Array) -> tuple[Array, Array]:
        slope = self._unit.gradient(self._shrunk(points)) / self._floats[1]
        return slope, np.maximum(np.sqrt(np.einsum("ni,ni->n", slope, slope)), 0.5 / self._floats[1].max())

    def distance(self, points: Array) -> Array:
        return self._unit.distance(self._shrunk(points)) / self._slope(points)[1]

    def gradient(self, points: Array) -> Array:
        slope, length = self._slope(points)
        return slope / length[:, None]

    def piece(self, number: int) -> Piece:
        unit = self._unit.piece(0).point
        slope = [n / radius for n, radius in zip(unit, self.radii)]
        point = (middle + radius * n for middle, radius, n in zip(self.centre, self.radii, unit))
        return Piece(tuple(point), tuple(part / sp.sqrt(sum(s**2 for s in slope)) for part in slope))

    def locate(self, point: Array) -> tuple[int, Array]:
        return self._unit.locate(self._shrunk(point))


@dataclass(frozen=True)
class Extruded(Parametrised):
    """A plane profile between two values of the third coordinate. Its last two pieces are its ends."""

    profile: Primitive
    ends: tuple[sp.Expr, sp.Expr]

    @cached_property
    def bounds(self) -> Bounds:
        return (*self.profile.bounds, self.ends)

    @property
    def is_flat(self) -> bool:
        return self.profile.is_flat

    def _gaps(self, points: Array) -> Array:
        low, high = self.extent[:, 2]
        return np.array([self.profile.distance(points[:, :2]), low - points[:, 2], points[:, 2] - high])

    def distance(self, points: Array) -> Array:
        return np.asarray(self._gaps(points).max(0))

    def gradient(self, points: Array) -> Array:
        face = self._gaps(points).argmax(0)
        sideways = self.profile.gradient(points[:, :2]) * (face == 0)[:, None]
        return np.column_stack([sideways, np.array([0, -1, 1])[face]])

    @property
    def piece_count(self) -> int:
        return self.profile.piece_count + 2

    def piece(self, number: int) -> Piece:
        if (end := number - self.profile.piece_count) >= 0:
            return Box(self.bounds).piece(2 + 3 * end)
        side, (low, high) = self.profile.piece(number), self.ends
        return Piece((*side.point, low + (high - low) * parameters(2)[1]), (*side.normal, sp.S.Zero))

    def locate(self, point: Array) -> tuple[int, Array]:
        shares = (point - self.extent[0]) / np.ptp(self.extent, axis=0)
        if face := int(self._gaps(point[None]).argmax()):
            return self.profile.piece_count + face - 1, shares[:2]
        number, values = self.profile.locate(point[:2])
        return number, np.append(values, shares[2])


@dataclass(frozen=True)
class Revolved(Parametrised):
    """The part of a plane profile where the first coordinate is positive, swept round the second axis."""

    profile: Primitive

    def __post_init__(self) -> None:
        if not self.profile.extent[1, 0] > 0:
            raise PdesymError("a profile is revolved about the second axis, so draw it on that axis's positive side")

    @cached_property
    def bounds(self) -> Bounds:
        (_, radius), heights = self.profile.bounds
        return (-radius, radius), heights, (-radius, radius)

    def _section(self, points: Array, least: float = 0) -> Array:
        return np.column_stack([np.maximum(np.hypot(points[:, 0], points[:, 2]), least), points[:, 1]])

    @cached_property
    def _off_axis(self) -> float:
        """An edge of the profile that lies on the axis bounds nothing, so points there are also read this far off."""
        return 64 * self.slack()

    def distance(self, points: Array) -> Array:
        distance = self.profile.distance(section := self._section(points))
        if (near := section[:, 0] < self._off_axis).any():
            beside = self.profile.distance(self._section(points[near], self._off_axis))
            distance[near] = np.minimum(distance[near], beside)
        return distance

    def gradient(self, points: Array) -> Array:
        outward, upward = self.profile.gradient(self._section(points, self._off_axis)).T
        angle = np.arctan2(points[:, 2], points[:, 0])
        return np.column_stack([outward * np.cos(angle), upward, outward * np.sin(angle)])

    @property
    def piece_count(self) -> int:
        return self.profile.piece_count

    def piece(self, number: int) -> Piece:
        side, angle = self.profile.piece(number), 2 * sp.pi * parameters(2)[1]
        return Piece(*((r * sp.cos(angle), y, r * sp.sin(angle)) for r, y in (side.point, side.normal)))

    def image(self, numbers: Ints, u: Array) -> Array:
        x, angle = super().image(numbers, u), 2 * np.pi * u[:, 1]
        x[x[:, 0] * np.cos(angle) + x[:, 2] * np.sin(angle) <= 0] = np.nan
        return x

    def locate(self, point: Array) -> tuple[int, Array]:
        number, values = self.profile.locate(self._section(point[None], self._off_axis)[0])
        return number, np.append(values, np.arctan2(point[2], point[0]) / (2 * np.pi) % 1)


@dataclass(frozen=True)
class Placed(Parametrised):
    """A primitive that is turned about an axis through the origin, and then moved."""

    original: Primitive
    offset: Vector
    angle: sp.Expr = sp.S.Zero
    axis: Vector = UPWARD

    @cached_property
    def matrix(self) -> sp.Matrix:
        return rotation(self.angle, self.axis, len(self.offset))

    @cached_property
    def motion(self) -> tuple[Array, Array]:
        """The matrix and the offset, in floating point."""
        return np.array(self.matrix, float), np.array(self.offset, float)

    @cached_property
    def bounds(self) -> Bounds:
        return _shifted(_turned_bounds(self.original.bounds, self.angle, self.axis), self.offset)

    @property
    def roughness(self) -> float:
        return self.original.roughness

    @property
    def is_flat(self) -> bool:
        return self.original.is_flat

    @property
    def whole(self) -> Primitive:
        return replace(self, original=self.original.whole)

    @property
    def is_side(self) -> bool:
        return self.original.is_side

    @cached_property
    def _scales(self) -> tuple[float, float]:
        width, reach = self.original._scales
        return width, max(reach, float(np.abs(self.extent).max()))

    def undone(self, points: Array) -> Array:
        return np.asarray((points - self.motion[1]) @ self.motion[0])

    def distance(self, points: Array) -> Array:
        return self.original.distance(self.undone(points))

    def gradient(self, points: Array) -> Array:
        return self.original.gradient(self.undone(points)) @ self.motion[0].T

    @property
    def piece_count(self) -> int:
        return self.original.piece_count

    def piece(self, number: int) -> Piece:
        piece = self.original.piece(number)
        return Piece(_mapped(self.matrix, piece.point, self.offset), _mapped(self.matrix, piece.normal))

    def image(self, numbers: Ints, u: Array) -> Array:
        if sheets := self.original.walls.sheets:
            return np.asarray(sheets[0].image(numbers, u) @ self.motion[0].T + self.motion[1])
        return super().image(numbers, u)

    def locate(self, point: Array) -> tuple[int, Array]:
        return self.original.locate(self.undone(point))


@lru_cache(maxsize=256)
def _turned_bounds(bounds: Bounds, angle: sp.Expr, axis: Vector) -> Bounds:
    corners = [_mapped(rotation(angle, axis, len(bounds)), corner) for corner in product(*bounds)]
    return tuple((min(column, key=float), max(column, key=float)) for column in zip(*corners))


@lru_cache(maxsize=256)
def rotation(angle: sp.Expr, axis: Vector, dimension: int) -> sp.Matrix:
    """Rodrigues' formula."""
    x, y, z = sp.Matrix(axis).normalized()
    cross = sp.Matrix([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return (sp.eye(3) + sp.sin(angle) * cross + (1 - sp.cos(angle)) * cross**2)[:dimension, :dimension]


def _mapped(matrix: sp.Matrix, point: Vector, offset: Vector | None = None) -> Vector:
    rows = zip(matrix.tolist(), offset or [0] * len(point))
    return tuple(sp.Add(step, *(a * x for a, x in zip(row, point) if a)) for row, step in rows)


def _each(shape: Shape, change: Callable[[Primitive], Shape]) -> Shape:
    """The same combination of the changed primitives."""
    if isinstance(shape, Union | Difference | Intersection):
        return type(shape)(_each(shape.left, change), _each(shape.right, change))
    assert isinstance(shape, Primitive)
    return change(shape)


def extruded(profile: Shape, ends: tuple[sp.Expr, sp.Expr]) -> Shape:
    return _each(profile, lambda leaf: Box((*leaf.ranges, ends)) if isinstance(leaf, Box) else Extruded(leaf, ends))


def revolved(profile: Shape, angle: sp.Expr = 2 * sp.pi) -> Shape:
    """Less than a full turn is cut out by a wedge. It runs from the first axis towards the third."""
    whole = _each(profile, Revolved)
    if not float(angle) > 0:
        raise PdesymError("a profile is revolved through a positive angle")
    if angle == 2 * sp.pi:
        return whole
    (_, radius), (low, high) = profile.bounds
    steps = int(sp.ceiling(2 * angle / sp.pi))  # of at most a right angle, so that the rim clears the solid
    rim = [(2 * radius * sp.cos(angle * i / steps), 2 * radius * sp.sin(angle * i / steps)) for i in range(steps + 1)]
    wedge = extruded(Polygon(((sp.S.Zero,) * 2, *rim)), (low - 2 * high, high - 2 * low))
    return Intersection(whole, turned(wedge, sp.pi / 2, (sp.S.One, sp.S.Zero, sp.S.Zero)))


def moved(shape: Shape, offset: Vector) -> Shape:
    if len(offset) != shape.dimension:
        raise PdesymError(f"this shape has {shape.dimension} dimensions, and the step has {len(offset)}")
    return _each(shape, partial(_placed, offset=tuple(map(exact, offset)), angle=sp.S.Zero, axis=UPWARD))


def turned(shape: Shape, angle: sp.Expr, axis: Vector = UPWARD) -> Shape:
    axis = tuple(map(exact, axis))
    if shape.dimension not in (2, 3) or len(axis) != 3 or not any(axis) or (shape.dimension == 2 and axis != UPWARD):
        raise PdesymError("a plane shape turns about the origin, and a solid about an axis such as [0, 0, 1]")
    return _each(shape, partial(_placed, offset=(sp.S.Zero,) * shape.dimension, angle=exact(angle), axis=axis))


def cylinder(start: Vector, end: Vector, radius: sp.Expr) -> Shape:
    if len(start) != 3 or len(end) != 3 or start == end:
        raise PdesymError("a cylinder runs between two different points, each as [x, y, z]")
    x, y, z = along = sp.Matrix([exact(b) - exact(a) for a, b in zip(start, end)])
    if x == y == 0:
        return extruded(Ball(start[:2], radius), (start[2], end[2]) if z > 0 else (end[2], start[2]))
    upright = extruded(Ball((sp.S.Zero,) * 2, radius), (sp.S.Zero, along.norm()))
    return moved(turned(upright, sp.acos(z / along.norm()), (-y, x, sp.S.Zero)), start)


def _placed(leaf: Primitive, offset: Vector, angle: sp.Expr, axis: Vector) -> Shape:
    """As a primitive of the same kind wherever there is one. Either `offset` or `angle` is zero."""
    matrix = rotation(angle, axis, leaf.dimension) if angle else sp.eye(leaf.dimension)
    at, is_unturned = partial(_mapped, matrix, offset=offset), matrix == sp.eye(leaf.dimension)
    is_square = all(entry.is_Integer for entry in matrix)
    if is_unturned and not any(offset):
        return leaf
    if isinstance(leaf, Ball):
        return Ball(at(leaf.centre), leaf.radius)
    if isinstance(leaf, Polygon):
        return Polygon(tuple(map(at, leaf.vertices)))
    if isinstance(leaf, Box) and is_square:
        return Box(Placed(leaf, offset, angle, axis).bounds if angle else _shifted(leaf.ranges, offset))
    if isinstance(leaf, Box) and leaf.dimension == 2:
        (a, b), (c, d) = leaf.ranges
        return Polygon(tuple(map(at, [(a, c), (b, c), (b, d), (a, d)])))
    if isinstance(leaf, Ellipse) and is_square:
        return Ellipse(at(leaf.centre), tuple(map(abs, _mapped(matrix, leaf.radii))))
    if isinstance(leaf, Extruded) and (is_unturned or axis == UPWARD):
        return extruded(_placed(leaf.profile, offset[:2], angle, axis), _shifted((leaf.ends,), offset[2:])[0])
    if isinstance(leaf, Placed) and is_unturned:
        return replace(leaf, offset=at(leaf.offset))
    return Placed(leaf, offset) if is_unturned else Placed(leaf, offset, angle, axis)


def _shifted(ranges: Bounds, offset: Vector) -> Bounds:
    return tuple((low + step, high + step) for (low, high), step in zip(ranges, offset))
