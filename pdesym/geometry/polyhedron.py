"""A solid bounded by the triangles of an STL file."""

import hashlib
import io
import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry import triangles
from pdesym.geometry.solid import Bounds, Piece, Primitive, exact, parameters
from pdesym.geometry.walls import Walls

MAX_TRIANGLES = 500_000
MAX_BYTES = 150_000_000
NOISE = 1e-6
"""Relative to the part's size: what single precision, or seven digits, may leave in a coordinate."""
_BATCH = 32_768
_MAJORITY = 0.5
"""A body faces one way if the triangles that do outnumber the others by over this share. Else they turn at random."""


def _levelled(values: Array, noise: float) -> Array:
    """With those that differ only by noise made one round number, so that a flat face lies in one plane."""
    distinct, inverse = np.unique(values, return_inverse=True)
    starts = np.flatnonzero(np.diff(distinct, prepend=-np.inf) > noise)
    counts = np.diff(starts, append=len(distinct))
    low, high = distinct[starts].repeat(counts), distinct[starts + counts - 1].repeat(counts)
    level = np.round((low + high) / 2, int(np.ceil(-np.log10(noise))) - 1)
    level = np.where(np.abs(level - (low + high) / 2) <= noise, level, low)
    return np.asarray(
        np.where((low < high) & (high - low <= 2 * noise), level, distinct)[inverse].reshape(values.shape)
    )


class Faceted(Primitive):
    """A solid bounded by triangles."""

    @cached_property
    def _loaded(self) -> tuple[Array, Ints]:
        """The triangles, and the numbers of their corners."""
        raise NotImplementedError

    @cached_property
    def _normals(self) -> Array:
        """Outward, whichever way the file's triangles turn; zero for a triangle with no area."""
        corners = self._loaded[0]
        vectors = triangles.area_vectors(corners)
        normals: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1), 1e-300)[:, None]
        inward = self._query(corners.mean(axis=1) + 64 * self.slack() * normals, None)[0] < 0
        return np.where(inward[:, None], -normals, normals)

    @cached_property
    def walls(self) -> Walls:
        return replace(Walls.none(3), simplices=self._loaded[0])

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        return self._loaded[0].min(axis=1), self._loaded[0].max(axis=1)

    def _near(self, points: Array, normals: Array | None, pad: float | Array) -> tuple[Array, Ints, Ints, Array]:
        """Infinity with each point's sign; then points, triangles and distances that include all those within `pad`."""
        corners, sides = self._loaded[0], np.full(len(points), np.inf)
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        (lowest, highest), pads, reach = self._boxes, np.broadcast_to(pad, len(corners)), float(np.max(pad))
        within = np.flatnonzero(((points >= self.extent[0] - reach) & (points <= self.extent[1] + reach)).all(axis=1))
        for start in range(0, len(within), _BATCH):
            rows = within[start : start + _BATCH]
            batch = points[rows]
            point, face = triangles.candidates(corners, batch, reach)
            beyond = np.maximum(lowest[face] - batch[point], batch[point] - highest[face])
            aside = np.maximum(beyond[:, 0], beyond[:, 1])
            over = np.flatnonzero(aside <= 0)
            above = triangles.heights(corners[face[over]], batch[point[over]]) > batch[point[over], 2]
            sides[rows[np.bincount(point[over[above]], minlength=len(rows)) % 2 == 1]] *= -1
            if normals is not None:
                is_near = np.maximum(aside, beyond[:, 2]) <= pads[face]
                point, face = point[is_near], face[is_near]
                plane = np.einsum("ni,ni->n", batch[point] - corners[face, 0], normals[face])
                close = (np.abs(plane) <= pads[face]) & normals[face].any(axis=1)
                point, face = rows[point[close]], face[close]
                found.append((point, face, triangles.distances(corners[face], normals[face], points[point])))
        point, face, gaps = (np.concatenate(column) for column in zip(*found))
        return sides, point, face, gaps

    def _query(self, points: Array, normals: Array | None) -> tuple[Array, Ints]:
        """Signed distances, infinite away from the surface or without normals, and the nearest triangles."""
        sides, point, face, gaps = self._near(points, normals, pad := self.slack(1e-4) + 16 * self.slack())
        distance, nearest = np.abs(sides), np.zeros(len(points), dtype=np.intp)
        np.minimum.at(distance, point, np.where(gaps <= pad, gaps, np.inf))
        best = gaps == distance[point]
        nearest[point[best]] = face[best]
        return np.copysign(distance, sides), nearest

    def distance(self, points: Array) -> Array:
        return self._query(points, self._normals)[0]

    def gradient(self, points: Array) -> Array:
        return self._normals[self._query(points, self._normals)[1]]

    @property
    def piece_count(self) -> int:
        return len(self._normals)

    def piece(self, number: int) -> Piece:
        corners = self._loaded[0][number]
        a, b, c = (sp.Matrix([exact(value) for value in corner]) for corner in corners)
        s, t = parameters(2)
        across = (b - a).cross(c - a)
        piece = Piece(tuple(a + s * (b - a) + s * t * (c - b)), tuple(across / (across.norm() or 1)))
        return piece.facing(triangles.area_vectors(corners[None])[0] @ self._normals[number])

    def locate(self, point: Array) -> tuple[int, Array]:
        number = int(self._query(point[None], self._normals)[1][0])
        a, b, c = self._loaded[0][number]
        s, product = np.linalg.lstsq(np.column_stack([b - a, c - b]), point - a)[0]
        return number, np.array([s, product / s if s else 0])


@dataclass(frozen=True, repr=False)
class Polyhedron(Faceted):
    """`content` is a binary or text STL file. `name` is only for messages.

    `legacy` is as in `Source.legacy_files`.
    """

    content: bytes
    name: str = field(default="mesh", compare=False)
    legacy: bool = field(default=False, compare=False)
    scale: sp.Expr = sp.S.One

    def __post_init__(self) -> None:
        _ = self._normals
        if not self.legacy and self._overlaps():
            raise PdesymError(f"{self.name} holds bodies that overlap or touch; unite them, and export again")

    def __repr__(self) -> str:
        return f"Polyhedron({self.name!r}, {self._digest}{f', {self.scale}' * (self.scale != 1)})"

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    @cached_property
    def _loaded(self) -> tuple[Array, Ints]:
        try:
            import trimesh
        except ImportError:
            raise PdesymError("reading an STL file needs trimesh: pip install 'pdesym[mesh]'") from None
        too_large = f"{self.name} is over the limit of {MAX_TRIANGLES:,} triangles and {MAX_BYTES // 10**6} MB"
        if len(self.content) > MAX_BYTES:
            raise PdesymError(f"{too_large}; export it more coarsely")
        content, damaged = self.content, f"{self.name} is not a readable STL file; export it again"
        length = 84 + 50 * int.from_bytes(content[80:84], "little")
        # In a text file those four bytes would count over a hundred million triangles.
        is_text = not 84 < length <= len(content)
        content = b"\n".join(content.lower().splitlines()) if is_text else content[:length]
        try:
            corners = np.array(trimesh.load_mesh(io.BytesIO(content), "stl", process=False).triangles)
        except Exception as error:  # trimesh has no error type of its own for a damaged file
            raise PdesymError(damaged) from error
        if is_text and not self.legacy and len(re.findall(rb"\n[ \t]*vertex", content)) > 3 * len(corners):
            raise PdesymError(damaged)  # trimesh skips a solid that is cut short.
        if len(corners) > MAX_TRIANGLES:
            raise PdesymError(f"{too_large}; export it more coarsely")
        if not len(corners) or not (np.abs(corners) < 1e38).all() or not np.ptp(corners, axis=(0, 1)).all():
            raise PdesymError(f"{self.name} holds no solid; export the part again as STL")
        values, inverse = np.unique(corners, return_inverse=True)
        if (values.astype(np.float32) == values).all():  # a face drawn at 0.1 is stored at 0.10000000149
            corners = values.astype(np.float32).astype(str).astype(float)[inverse].reshape(corners.shape)
        size = float(np.ptp(corners, axis=(0, 1)).max())
        if not self.legacy:
            corners = np.stack([_levelled(corners[..., axis], NOISE * size) for axis in range(3)], 2)
        mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners), process=False)
        mesh.merge_vertices(digits_vertex=9 - int(np.log10(size)))
        mesh.update_faces((mesh.faces != np.roll(mesh.faces, 1, axis=1)).all(axis=1))
        if not mesh.is_watertight:
            cause = "some edges do not join exactly two triangles"
            raise PdesymError(f"{self.name} is not closed: {cause}; repair it, and export again")
        return np.array(mesh.triangles) * float(self.scale), np.array(mesh.faces)

    def _overlaps(self) -> bool:
        """Whether some space lies in two bodies, or twice in one. Counting crossings would take it for outside."""
        (corners, faces), step = self._loaded, 64 * self.slack()
        body, turn = triangles.bodies(faces)
        if not turn.all() or triangles.bodies_cross(corners, body, step):
            return True
        vectors = triangles.area_vectors(corners) * turn[:, None]
        clear = np.linalg.norm(vectors, axis=1) > 64 * step * np.linalg.norm(np.ptp(corners, axis=1), axis=1)
        outward = np.sign((vectors * self._normals).sum(axis=1)) * clear
        side, count = np.bincount(body, outward), np.bincount(body, np.abs(outward))
        if (np.abs(side) != count).any():
            return True
        # A body within another is a cavity, unless the file turns it the same way as the solids.
        volume = np.bincount(body, (vectors * (corners[:, 0] - self.extent[0])).sum(axis=1))
        drawn = np.sign(side) * np.bincount(body, turn) / np.bincount(body)
        cavities, solids = drawn[side * volume < 0], drawn[side * volume > 0]
        return bool((cavities * np.sign(solids.sum()) < -_MAJORITY).any() and abs(solids.mean()) > _MAJORITY)

    @cached_property
    def bounds(self) -> Bounds:
        corners = self._loaded[0]
        ends = np.array([corners.min((0, 1)), corners.max((0, 1))])
        if self.scale != 1:  # Scaling 30 by 0.001 is to give 0.03.
            ends = np.char.mod("%.15g", ends).astype(float)
        return tuple((exact(low), exact(high)) for low, high in ends.T)
