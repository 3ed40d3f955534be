"""The part in a Gmsh or STEP file, and its named groups, as shapes."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry import triangles
from pdesym.geometry.mesh import barycentric, lagrange
from pdesym.geometry.part_files import DEGREE, Contents, read_part
from pdesym.geometry.polyhedron import Faceted, Polyhedron
from pdesym.geometry.shapes import Outline
from pdesym.geometry.sheets import Sheets
from pdesym.geometry.solid import Bounds, Piece, Primitive, Shape, exact
from pdesym.geometry.walls import Walls


def from_file(content: bytes, name: str, scale: sp.Expr, legacy: bool = False) -> Shape:
    """The name's ending tells the format, unless the file is a binary STL one by its length."""
    if not 1e-100 < float(scale := exact(scale)) < 1e100:
        raise PdesymError(f"the scale is {scale}; it must be positive")
    ending = name.lower().rpartition(".")[2]
    if ending not in ("msh", "step", "stp") or len(content) == 84 + 50 * int.from_bytes(content[80:84], "little"):
        return Polyhedron(content, name, legacy, scale)
    try:
        dimension = read_part(content, ending != "msh").vertices.shape[1]
    except PdesymError as error:
        raise PdesymError(f"{name} {error}") from None
    return (CadPart if ending != "msh" else PlanePart if dimension == 2 else SolidPart)(content, name, scale)


@dataclass(frozen=True, repr=False)
class Part(Primitive):
    """A group of facets is a shape with no inside: only its boundary has points."""

    content: bytes
    name: str = field(compare=False)
    scale: sp.Expr = sp.S.One
    group: str = ""

    def __repr__(self) -> str:
        return f"Part({self.name!r}, {self._digest}, {self.scale}, {self.group!r})"

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    @cached_property
    def contents(self) -> Contents:
        return read_part(self.content, isinstance(self, CadPart))

    @property
    def groups(self) -> list[str]:
        return sorted({*self.contents.regions, *self.contents.sides} - {""})

    @property
    def whole(self) -> Self:
        return replace(self, group="")

    @property
    def is_side(self) -> bool:
        return self.group not in self.contents.regions

    @property
    def numbers(self) -> Ints:
        return (self.contents.sides if self.is_side else self.contents.regions)[self.group]

    @cached_property
    def corners(self) -> Array:
        """[facet, corner, axis]"""
        return np.asarray(self.contents.vertices[self.contents.facets[self.numbers]] * float(self.scale))

    @cached_property
    def bounds(self) -> Bounds:
        corners = self.contents.vertices[self.contents.facets[self.numbers]]
        ends = zip(corners.min((0, 1)), corners.max((0, 1)))
        return tuple((exact(low) * self.scale, exact(high) * self.scale) for low, high in ends)

    @cached_property
    def _scales(self) -> tuple[float, float]:
        vertices = self.contents.vertices * float(self.scale)
        return float(np.ptp(vertices, axis=0).min()), float(np.abs(vertices).max())


class PlanePart(Part, Outline):
    @cached_property
    def walls(self) -> Walls:
        return replace(Walls.none(2), simplices=self.corners)

    def distance(self, points: Array) -> Array:
        return np.abs(super().distance(points)) if self.is_side else super().distance(points)

    @property
    def piece_count(self) -> int:
        return len(self.corners)

    def piece(self, number: int) -> Piece:
        return self._segment(*(tuple(map(exact, end)) for end in self.corners[number]))


class SolidPart(Part, Faceted):
    @cached_property
    def _loaded(self) -> tuple[Array, Ints]:
        return self.corners, self.contents.facets[self.numbers]

    def distance(self, points: Array) -> Array:
        return np.abs(super().distance(points)) if self.is_side else super().distance(points)


class CadPart(SolidPart):
    """Curved triangles. Away from them, the flat ones with the same corners tell inside from outside."""

    @cached_property
    def _nodes(self) -> Array:
        return np.asarray(self.contents.nodes[self.numbers] * float(self.scale))

    @cached_property
    def _bulges(self) -> Array:
        """Bounds on how far each curved triangle is from its flat one."""
        flat = barycentric(lagrange(2, DEGREE).points) @ self.corners
        return np.asarray(1.1 * np.linalg.norm(self._nodes - flat, axis=2).max(1))

    @property
    def roughness(self) -> float:
        """A STEP file's numbers have about twelve digits."""
        return 4 * self.contents.error * float(self.scale) + 1e-10 * self._scales[1]

    @property
    def is_flat(self) -> bool:
        return bool(self._bulges.max() < 1e-10 * self._scales[1])

    @cached_property
    def bounds(self) -> Bounds:
        """By a search that closes in from the outermost nodes, with each end at the fewest digits that fit."""
        points, ends = lagrange(2, DEGREE).points, []
        for sign, axis in np.ndindex(2, 3):
            heights = (2 * sign - 1) * self._nodes[:, :, axis]
            faces = np.argsort(-heights.max(1))[:16]
            best = points[heights[faces].argmax(1)]
            for step in 0.5 * 0.25 ** np.arange(8):
                tried = barycentric(best[:, None] + step * (points - 1 / 3)).clip(0)
                tried = (tried / tried.sum(2, keepdims=True))[..., 1:]
                x = self._map(faces.repeat(len(points)), tried.reshape(-1, 2), 0)[0]
                heights = (2 * sign - 1) * x[:, axis].reshape(len(faces), -1)
                best = tried[np.arange(len(faces)), heights.argmax(1)]
            end = (2 * sign - 1) * heights.max()
            near = (round(end, digits) for digits in range(-100, 200))
            ends.append(exact(next(float(value) for value in near if abs(value - end) < self.roughness / 2)))
        return tuple(zip(ends[:3], ends[3:]))

    @cached_property
    def walls(self) -> Walls:
        def image(faces: Ints, u: Array) -> Array:
            return np.asarray(self._map(faces, u[:, :1] * np.column_stack([1 - u[:, 1], u[:, 1]]), 0)[0])

        return replace(Walls.none(3), levels=(self.distance,), sheets=(Sheets(len(self._nodes), 3, image),))

    def _map(self, faces: Ints, u: Array, order: int = 1) -> Array:
        """[value and then each derivative, point, axis]"""
        found = [np.empty((2 * order + 1, 0, 3))]
        for start in range(0, len(u), 8192):
            rows = slice(start, start + 8192)
            table = lagrange(2, DEGREE).tabulate(order, np.ascontiguousarray(u[rows]))[..., 0]
            found.append((table.transpose(1, 0, 2) @ self._nodes[faces[rows]]).transpose(1, 0, 2))
        return np.concatenate(found, axis=1)

    def _closest(self, points: Array) -> tuple[Array, Array, Ints, Array]:
        """Signed distances (infinite far away), outward normals, the nearest triangles and the parameters there."""
        reach = 3 * self._bulges.max() + self.slack(1e-4)
        distance, rows, faces, gaps = self._near(points, self._normals, reach)
        least = np.full(len(points), np.inf)
        np.minimum.at(least, rows, gaps + self._bulges[faces])
        kept = (gaps - self._bulges[faces] <= least[rows] + self.slack(0)) & (gaps <= reach)
        rows, faces, x = rows[kept], faces[kept], points[rows[kept]]
        corners = self.corners[faces]
        u = triangles.closest(x - corners[:, 0], corners[:, 1:] - corners[:, :1])
        maps, moving = self._map(faces, u), np.flatnonzero(self._bulges[faces] > self.slack())
        for _ in range(8):  # Gauss and Newton's method
            tangents, before = maps[1:, moving].transpose(1, 0, 2), u[moving]
            u[moving] = triangles.closest(x[moving] - maps[0, moving] + (before[:, None] @ tangents)[:, 0], tangents)
            maps[:, moving] = self._map(faces[moving], u[moving])
            # Full accuracy matters only on the surface.
            step = np.linalg.norm(((u[moving] - before)[:, None] @ tangents)[:, 0], axis=1)
            moving = moving[step > 1e-2 * np.linalg.norm(x[moving] - maps[0, moving], axis=1) + self.slack()]
        across = np.cross(maps[1], maps[2])
        across *= np.sign((across * self._normals[faces]).sum(1, keepdims=True))
        across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-300)
        gaps, heights = np.linalg.norm(x - maps[0], axis=1), ((x - maps[0]) * across).sum(1)
        # Of the triangles that share the nearest edge, the one that the point is most squarely over tells its side.
        order = np.lexsort([gaps - 0.05 * np.abs(heights), rows])
        best = order[np.diff(rows[order], prepend=-1) > 0]
        normals, nearest, at = np.zeros_like(points), np.zeros(len(points), np.intp), np.zeros((len(points), 2))
        rows = rows[best]
        distance[rows], normals[rows] = np.copysign(gaps[best], heights[best]), across[best]
        nearest[rows], at[rows] = faces[best], u[best]
        return distance, normals, nearest, at

    def distance(self, points: Array) -> Array:
        distance = self._closest(points)[0]
        return np.abs(distance) if self.is_side else distance

    def gradient(self, points: Array) -> Array:
        return self._closest(points)[1]

    def piece(self, number: int) -> Piece:
        if self._bulges[number] > 1e-10 * self._scales[1]:
            raise PdesymError(f"the curved faces of {self.name} have no exact parametrisation")
        return super().piece(number)

    def locate(self, point: Array) -> tuple[int, Array]:
        _, _, (number,), (u,) = self._closest(point[None])
        return int(number), np.array([u.sum(), u[1] / (u.sum() or 1)])
