"""The part in a Gmsh or STEP file, and its named groups, as shapes."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry import triangles
from pdesym.geometry.mesh import barycentric, lagrange
from pdesym.geometry.part_files import Contents, read_part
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
        contents = read_part(content, ending != "msh")
    except PdesymError as error:
        raise PdesymError(f"{name} {error}") from None
    solid = CadPart if ending != "msh" else CurvedPart if contents.degree > 1 else SolidPart
    return (PlanePart if contents.vertices.shape[1] == 2 else solid)(content, name, scale)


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
        digits = 14 - int(np.ceil(np.log10(np.abs(corners).max())))  # A face at 1 may be stored at 0.9999999999999999.
        ends = ([round(float(end), digits) for end in pair] for pair in zip(corners.min((0, 1)), corners.max((0, 1))))
        return tuple((exact(low) * self.scale, exact(high) * self.scale) for low, high in ends)

    @cached_property
    def _scales(self) -> tuple[float, float]:
        vertices = self.contents.vertices * float(self.scale)
        return float(np.ptp(vertices, axis=0).min()), float(np.abs(vertices).max())


class SolidPart(Part, Faceted):
    @cached_property
    def _loaded(self) -> tuple[Array, Ints]:
        return self.corners, self.contents.facets[self.numbers]

    def distance(self, points: Array) -> Array:
        return np.abs(super().distance(points)) if self.is_side else super().distance(points)


class CurvedPart(SolidPart):
    """Curved triangles. Away from them, the flat ones with the same corners tell inside from outside."""

    @property
    def _element(self) -> Any:
        return lagrange(2, self.contents.degree)

    @cached_property
    def _nodes(self) -> Array:
        return np.asarray(self.contents.nodes[self.numbers] * float(self.scale))

    @cached_property
    def _bulges(self) -> Array:
        """Bounds on how far each curved triangle is from its flat one."""
        flat, margin = barycentric(self._element.points) @ self.corners, 1.1 if self.contents.degree > 2 else 4 / 3
        return np.asarray(margin * np.linalg.norm(self._nodes - flat, axis=2).max(1))

    @property
    def roughness(self) -> float:
        """A file's numbers have about twelve digits."""
        return 4 * self.contents.error * float(self.scale) + 1e-10 * self._scales[1]

    @property
    def is_flat(self) -> bool:
        return bool(self._bulges.max() < 1e-10 * self._scales[1])

    @cached_property
    def bounds(self) -> Bounds:
        """By a search that closes in from the outermost nodes, with each end at the fewest digits that fit."""
        if self.contents.degree == 1:
            return super().bounds
        points, ends = lagrange(2, 10).points, []
        table = self._element.tabulate(0, points)[0, :, :, 0]
        for sign, axis in np.ndindex(2, 3):
            heights = (2 * sign - 1) * self._nodes[:, :, axis] @ table.T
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
            table = self._element.tabulate(order, np.ascontiguousarray(u[rows]))[..., 0]
            found.append((table.transpose(1, 0, 2) @ self._nodes[faces[rows]]).transpose(1, 0, 2))
        return np.concatenate(found, axis=1)

    def _closest(self, points: Array) -> tuple[Array, Array, Ints, Array]:
        """Signed distances (infinite far away), outward normals, the nearest triangles and the parameters there."""
        room = 0.2 * self._bulges.max() + self.slack(1e-4)  # for a mesh's own error
        reach = 2 * self._bulges.max() + room + self._bulges
        distance, rows, faces, gaps = self._near(points, self._normals, reach)
        is_close = np.bincount(rows[gaps <= self._bulges[faces] + room], minlength=len(points)) > 0
        least = np.full(len(points), np.inf)
        np.minimum.at(least, rows, gaps + self._bulges[faces])
        kept = (gaps - self._bulges[faces] <= least[rows] + self.slack(0)) & is_close[rows]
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


class CadPart(CurvedPart):
    """From a STEP file, whose faces the mesher can follow."""


class PlanePart(Part, Outline):
    """It answers as the section, at a middle coordinate of zero, of the solid that its segments or parabolas sweep."""

    @cached_property
    def _solid(self) -> CurvedPart:
        return _Strips(self.content, self.name, self.scale, self.group)

    @cached_property
    def bounds(self) -> Bounds:
        return self._solid.bounds[::2]

    @property
    def roughness(self) -> float:
        return self._solid.roughness if self.contents.degree > 1 else 0

    @property
    def piece_count(self) -> int:
        return len(self.corners)

    @cached_property
    def walls(self) -> Walls:
        if self.contents.degree == 1:
            return replace(Walls.none(2), simplices=self.corners)
        nodes = self.contents.nodes[self.numbers] * float(self.scale)

        def image(numbers: Ints, u: Array) -> Array:
            table = lagrange(1, 2).tabulate(0, np.ascontiguousarray(u))[0, :, :, 0]
            return np.asarray(np.einsum("pn,pnd->pd", table, nodes[numbers]))

        return replace(Walls.none(2), levels=(self.distance,), sheets=(Sheets(len(nodes), 2, image),))

    def distance(self, points: Array) -> Array:
        return self._solid.distance(np.insert(points, 1, 0, axis=1))

    def gradient(self, points: Array) -> Array:
        return self._solid.gradient(np.insert(points, 1, 0, axis=1))[:, ::2]

    def piece(self, number: int) -> Piece:
        self._solid.piece(2 * number)  # raises for a curved one
        return self._segment(*(tuple(map(exact, end)) for end in self.corners[number]))

    def locate(self, point: Array) -> tuple[int, Array]:
        number = self._solid.locate(np.insert(point, 1, 0))[0] // 2
        start, end = self.corners[number]
        return number, np.array([(point - start) @ (end - start) / ((end - start) ** 2).sum()])


class _Strips(CurvedPart):
    @cached_property
    def _normals(self) -> Array:
        inward = triangles.area_vectors(self.corners)
        return np.asarray(-inward / np.linalg.norm(inward, axis=1, keepdims=True))

    @cached_property
    def _scales(self) -> tuple[float, float]:
        return PlanePart(self.content, self.name, self.scale)._scales

    @cached_property
    def contents(self) -> Contents:
        """Two triangles on each segment of the plane part, about as wide as it is long."""
        plane = read_part(self.content, False)
        halves = barycentric(lagrange(2, plane.degree).points) @ [[[0, -1], [1, -1], [1, 2]], [[0, -1], [1, 2], [0, 2]]]
        table = lagrange(1, plane.degree).tabulate(0, halves[..., :1].reshape(-1, 1).copy())[0, :, :, 0]
        across = halves[..., 1].ravel() * np.linalg.norm(np.ptp(plane.vertices[plane.facets], axis=1), axis=1)[:, None]
        along = table @ (plane.nodes if plane.degree > 1 else plane.vertices[plane.facets])
        nodes = np.insert(along, 1, across, axis=2).reshape(-1, halves.shape[1], 3)
        regions, sides = (
            {name: np.column_stack([2 * numbers, 2 * numbers + 1]).ravel() for name, numbers in groups.items()}
            for groups in (plane.regions, plane.sides)
        )
        corners = np.arange(3 * len(nodes)).reshape(-1, 3)
        return Contents(nodes[:, :3].reshape(-1, 3), corners, regions, sides, None, nodes, plane.degree)
