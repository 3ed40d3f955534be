"""Walls: the surfaces across which belonging to a set can change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry import triangles
from pdesym.geometry.rules import roots
from pdesym.geometry.sheets import Sheets

Function = Callable[[Array], Array]


def widened(points: Array, axis: int, value: float | Array) -> Array:
    """The points with one more column."""
    wide = np.empty((len(points), points.shape[1] + 1))
    wide[:, :axis], wide[:, axis], wide[:, axis + 1 :] = points[:, :axis], value, points[:, axis:]
    return wide


def dropped(points: Array, axis: int) -> Array:
    return np.concatenate([points[..., :axis], points[..., axis + 1 :]], axis=-1)


@dataclass(frozen=True, eq=False)
class Walls:
    faces: Array
    """[face, low or high, coordinate]: boxes that are flat along one axis."""
    simplices: Array
    """[simplex, corner, coordinate]: segments in the plane, triangles in space."""
    spheres: Array
    """[sphere, centre and then radius]."""
    levels: tuple[Function, ...] = ()
    """Functions whose zero sets are walls."""
    sheets: tuple[Sheets, ...] = ()
    """If there are any, they cover the zero sets."""

    @staticmethod
    def none(dimension: int) -> "Walls":
        return Walls(np.empty((0, 2, dimension)), np.empty((0, dimension, dimension)), np.empty((0, dimension + 1)))

    @staticmethod
    def around(box: Array) -> "Walls":
        dimension = box.shape[1]
        faces = np.tile(box, (2 * dimension, 1, 1))
        for axis in range(dimension):
            faces[2 * axis : 2 * axis + 2, :, axis] = box[:, axis, None]
        return replace(Walls.none(dimension), faces=faces)

    @staticmethod
    def joined(parts: Sequence["Walls"]) -> "Walls":
        """All the walls, with each repeated one once."""

        def gathered(arrays: Sequence[Array]) -> Array:
            rows = np.concatenate(arrays)
            return np.unique(rows, axis=0) if sum(len(array) > 0 for array in arrays) > 1 else rows

        faces, simplices, spheres = map(gathered, zip(*((p.faces, p.simplices, p.spheres) for p in parts)))
        levels = tuple(dict.fromkeys(level for part in parts for level in part.levels))
        return Walls(faces, simplices, spheres, levels, tuple(dict.fromkeys(s for part in parts for s in part.sheets)))

    @property
    def dimension(self) -> int:
        return int(self.faces.shape[2])

    @property
    def are_flat(self) -> bool:
        return not (len(self.spheres) or self.levels)

    @property
    def exist(self) -> bool:
        return bool(len(self.faces) or len(self.simplices) or not self.are_flat)

    def extremes(self, axis: int) -> Array:
        """Where along an axis the walls begin and end, and so do the circles in which two spheres meet."""
        centres, radii = self.spheres[:, :-1], self.spheres[:, -1]
        first, second = np.triu_indices(len(radii), 1)
        offset = centres[second] - centres[first]
        with np.errstate(all="ignore"):
            gap = np.linalg.norm(offset, axis=1)
            reach, slope = (gap**2 + radii[first] ** 2 - radii[second] ** 2) / (2 * gap), offset[:, axis] / gap
            half = np.append(radii, np.sqrt((radii[first] ** 2 - reach**2) * np.maximum(1 - slope**2, 0)))
            middle = np.append(centres[:, axis], centres[first, axis] + reach * slope)
            ends = [self.faces[..., axis], self.simplices[..., axis], middle - half, middle + half]
        return np.concatenate(ends, axis=None)

    def planes(self, axis: int) -> Array:
        """Where the faces across an axis lie."""
        low, high = self.faces[:, 0, axis], self.faces[:, 1, axis]
        return np.asarray(low[low == high])

    def near(self, box: Array) -> "Walls":
        """Without those that plainly miss the box."""
        low, high = box
        faces, simplices, spheres = self.faces, self.simplices, self.spheres
        if len(faces):
            faces = faces[((faces[:, 0] <= high) & (faces[:, 1] >= low)).all(axis=1)]
        for axis in range(self.dimension if len(simplices) else 0):
            corners = np.ascontiguousarray(simplices[:, :, axis].T)
            simplices = simplices[(corners.min(axis=0) <= high[axis]) & (corners.max(axis=0) >= low[axis])]
        if len(spheres):
            below, above, square = low - spheres[:, :-1], spheres[:, :-1] - high, spheres[:, -1] ** 2
            nearest, farthest = np.maximum(below, above).clip(0) ** 2, np.minimum(below, above) ** 2
            spheres = spheres[(nearest.sum(axis=1) <= square) & (farthest.sum(axis=1) >= square)]
        return Walls(faces, simplices, spheres, self.levels, self.sheets)

    def sliced(self, axis: int, value: float, tolerance: float) -> "Walls":
        """The walls within a plane, in its own coordinates."""
        low, high = self.faces[:, 0, axis], self.faces[:, 1, axis]
        faces = dropped(self.faces[(low < high) & (low - tolerance <= value) & (value <= high + tolerance)], axis)
        simplices = Walls.none(self.dimension - 1).simplices
        if len(self.simplices) and self.dimension > 1:
            depth = self.simplices[:, :, axis] - value
            depth[np.abs(depth) <= tolerance] = 0
            if self.dimension == 3:
                simplices = dropped(triangles.section(self.simplices, depth), axis)
            else:
                meets = (np.sign(depth).prod(axis=1) <= 0) & (depth[:, 0] != depth[:, 1])
                (a, b), (da, db) = self.simplices[meets, :, 1 - axis].T, depth[meets].T
                simplices = (a + (b - a) * da / (da - db)).reshape(-1, 1, 1)
        offset, radius = np.abs(self.spheres[:, axis] - value), self.spheres[:, -1]
        spheres = dropped(self.spheres, axis)
        spheres[:, -1] = np.sqrt(np.where(radius - offset > tolerance, (radius - offset) * (radius + offset), 0))

        def restricted(level: Function) -> Function:
            return lambda points: level(widened(points, axis, value))

        return Walls(faces, simplices, spheres[offset <= radius + tolerance], tuple(map(restricted, self.levels)))

    def crossings(self, feet: Array, axis: int, box: Array, tolerance: float) -> tuple[Ints, Array]:
        """Where lines along an axis meet the walls within the box, as line numbers and coordinates on that axis.

        `feet` holds each line's other coordinates.
        """
        low, high = box[:, axis]
        planes = self.faces[self.faces[:, 0, axis] == self.faces[:, 1, axis]]
        extent = dropped(planes, axis)
        over = (feet[:, None] >= extent[:, 0] - tolerance) & (feet[:, None] <= extent[:, 1] + tolerance)
        line, wall = np.nonzero(over.all(axis=2))
        found = [(line, planes[wall, 0, axis])]
        for sphere in self.spheres:
            square = sphere[-1] ** 2 - ((feet - dropped(sphere[:-1], axis)) ** 2).sum(axis=1)
            line = np.flatnonzero(square >= 0)
            found += [(line, sphere[axis] + sign * np.sqrt(square[line])) for sign in (-1, 1)]
        if len(self.simplices) and len(feet):
            turned = np.concatenate([dropped(self.simplices, axis), self.simplices[:, :, axis, None]], axis=2)
            found.append(_through(turned, feet, tolerance))

        def zeros(level: Function) -> tuple[Ints, Array]:
            line, t = roots(lambda i, t: level(widened(feet[i], axis, low + (high - low) * t)), len(feet))
            return line, low + (high - low) * t

        line, at = (np.concatenate(column) for column in zip(*found, *map(zeros, self.levels)))
        within = (at >= low - tolerance) & (at <= high + tolerance)
        return line[within], np.clip(at[within], low, high)


def _through(simplices: Array, feet: Array, tolerance: float) -> tuple[Ints, Array]:
    """Crossings of lines along the last axis with points, segments or triangles."""
    if simplices.shape[1] == 3:
        line, wall = triangles.candidates(simplices, feet, tolerance)
        return line, triangles.heights(simplices[wall], feet[line])
    if simplices.shape[1] == 1:
        return np.repeat(np.arange(len(feet)), len(simplices)), np.tile(simplices.ravel(), len(feet))
    line, wall = np.nonzero((simplices[:, 0, 0] < feet) != (simplices[:, 1, 0] < feet))
    (x0, x1), (y0, y1) = simplices[wall].T
    return line, y0 + (y1 - y0) * (feet[line, 0] - x0) / (x1 - x0)
