"""Panels that show a tessellation: flat in the plane, or a solid's surface as the eye meets it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry import triangles
from pdesym.geometry.rules import ranges
from pdesym.results.panels import BAR, colour_bar, label

VIEW = -60.0, 25.0
"""Azimuth and elevation, in degrees."""
PIXELS = 300_000
CREASE = np.cos(np.radians(25))
"""Between the normals of neighbouring pixels, where a line is drawn."""


@dataclass(frozen=True, eq=False)
class Flat:
    """`x` is [node, axis], and `edges` are [segment, end]. `outline` is that of the shape before it was deformed."""

    x: Array
    simplices: Ints
    values: Array
    colours: ScalarMappable
    title: str
    labels: tuple[str, str]
    edges: Ints | None = None
    outline: Array | None = None
    bar: bool = True

    @property
    def _box(self) -> Array:
        x = self.x if self.outline is None else np.vstack([self.x, *self.outline])
        box = np.array([np.nanmin(x, 0), np.nanmax(x, 0)])
        return np.asarray(box + np.outer([-1, 1], 0.02 * (box[1] - box[0])))

    @property
    def aspect(self) -> float:
        return float(np.divide(*np.ptp(self._box, axis=0)))

    @property
    def extra(self) -> float:
        return BAR * self.bar

    def draw(self, axes: Axes) -> None:
        x, shown = (
            np.nan_to_num(self.x),
            self.simplices[np.isfinite(self.values + self.x.sum(1))[self.simplices].all(1)],
        )
        if self.outline is not None:
            axes.add_collection(LineCollection(list(self.outline), colors="0.6", linewidths=0.8, zorder=0))
        if len(shown):
            shades: dict[str, Any] = {"cmap": self.colours.cmap, "norm": self.colours.norm}
            axes.tripcolor(
                x[:, 0],
                x[:, 1],
                np.nan_to_num(self.values),
                triangles=shown,
                shading="gouraud",
                rasterized=True,
                **shades,
            )
        if self.edges is not None:
            axes.add_collection(LineCollection(list(self.x[self.edges]), colors="0.6", linewidths=0.3))
        axes.set(xlim=self._box[:, 0], ylim=self._box[:, 1])
        colour_bar(axes, self.colours if self.bar else None)
        label(axes, *self.labels, self.title)


class Camera:
    """An orthographic picture of triangles, by a ray through each pixel."""

    def __init__(self, x: Array, simplices: Ints, view: tuple[float, float]) -> None:
        (turn, tilt), simplices = np.radians(view), simplices[np.isfinite(x.sum(1))[simplices].all(1)]
        toward = np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
        right = np.array([-np.sin(turn), np.cos(turn), 0])
        self.frame = np.array([right, np.cross(toward, right), toward])
        seen = x @ self.frame.T
        seen = seen - seen[simplices].min((0, 1))
        self.x = seen * np.sqrt(PIXELS / seen[simplices].max((0, 1))[:2].prod()) + 3
        self.shape = tuple(np.ceil(self.x[simplices].max((0, 1))[:2]).astype(int) + 4)
        rays, corners = np.indices(self.shape).reshape(2, -1).T.astype(np.float64), self.x[simplices]
        ray, face = triangles.candidates(corners, rays, 0.0)
        depth = np.nan_to_num(triangles.heights(corners[face], rays[ray]), nan=-np.inf)
        self.depth, self.face = np.full(len(rays), -np.inf), np.zeros(len(rays), np.intp)
        np.maximum.at(self.depth, ray, depth)
        is_nearest = (depth == self.depth[ray]) & (depth > -np.inf)
        self.face[ray[is_nearest]] = face[is_nearest]
        self.rays, self.simplices, self.is_hit = rays, simplices, self.depth > -np.inf
        normals = triangles.area_vectors(corners)
        with np.errstate(invalid="ignore"):
            self.normals = normals / np.copysign(np.linalg.norm(normals, axis=1), normals[:, 2])[:, None]

    def interpolated(self, values: Array) -> Array:
        nodes, found = self.simplices[self.face[self.is_hit]], np.full(len(self.rays), np.nan)
        found[self.is_hit] = triangles.heights(np.dstack([self.x[nodes, :2], values[nodes]]), self.rays[self.is_hit])
        return found

    @cached_property
    def _facing(self) -> Array:
        return np.asarray(np.nan_to_num(self.normals)[self.face] * self.is_hit[:, None])

    @cached_property
    def light(self) -> Array:
        """From above the viewer's left shoulder."""
        return np.asarray(0.72 + 0.28 * np.clip(self._facing @ [-0.35, 0.5, 0.79], 0, 1))

    @cached_property
    def creases(self) -> Flags:
        """The pixels at which the surface bends sharply, or ends before another."""
        normals, depth = self._facing.reshape(*self.shape, 3), np.where(self.is_hit, self.depth, 0).reshape(self.shape)
        found = np.zeros(self.shape, bool)
        for axis in (0, 1):
            other, rise = np.roll(normals, 1, axis), np.abs(depth - np.roll(depth, 1, axis))
            slope = np.abs(normals[..., axis]) + np.abs(other[..., axis])
            found |= rise * np.minimum(normals[..., 2], other[..., 2]) > 2 + slope
            found |= ((normals * other).sum(2) < CREASE) & (normals.any(2) | other.any(2))
        return found.ravel()

    def along(self, edges: Ints) -> Flags:
        """The pixels in which these segments can be seen."""
        start, end = self.x[edges[np.isfinite(self.x[edges]).all((1, 2))]].transpose(1, 0, 2)
        counts = np.ceil(np.abs(end - start)[:, :2].max(1)).astype(int) + 1
        segment, step = ranges(0 * counts, counts)
        x = start[segment] + (end - start)[segment] * (step / counts[segment])[:, None]
        pixels, found = (
            np.ravel_multi_index(tuple(x[:, :2].round().astype(int).T), self.shape, "clip"),
            np.zeros(len(self.rays), bool),
        )
        found[pixels[(self.depth[pixels] - x[:, 2]) * self.normals[self.face[pixels], 2] < 1.5]] = True
        return found & self.is_hit


@dataclass(frozen=True, eq=False)
class Surface:
    camera: Camera
    values: Array
    """At each pixel. A part on which the quantity does not live is grey."""
    colours: ScalarMappable
    title: str
    names: tuple[str, ...]
    edges: Ints | None = None
    bar: bool = True

    @property
    def aspect(self) -> float:
        return float(np.divide(*self.camera.shape))

    @property
    def extra(self) -> float:
        return BAR * self.bar

    def draw(self, axes: Axes) -> None:
        camera = self.camera
        image = np.where(
            np.isfinite(self.values)[:, None], self.colours.to_rgba(np.nan_to_num(self.values))[:, :3], 0.8
        )
        image = np.where(camera.is_hit[:, None], image * camera.light[:, None], 1.0)
        ink = np.where(image @ [0.3, 0.6, 0.1] < 0.25, 0.7, 0.1)[:, None]
        strength = np.maximum(0.9 * camera.creases, 0 if self.edges is None else 0.55 * camera.along(self.edges))
        image += strength[:, None] * (ink - image)
        axes.imshow(image.reshape(*camera.shape, 3).transpose(1, 0, 2), origin="lower", aspect="auto")
        axes.set_axis_off()
        for name, direction in zip(self.names, camera.frame[:2].T):
            tip, arrow = 22 * direction, {"arrowstyle": "<-", "shrinkA": 0, "shrinkB": 0, "linewidth": 0.7}
            place: dict[str, Any] = {
                "xycoords": "axes points",
                "textcoords": "offset points",
                "ha": "center",
                "va": "center",
            }
            axes.annotate(
                name, (-22, -8), tuple(1.25 * tip), arrowprops=arrow, annotation_clip=False, fontsize=8, **place
            )
        colour_bar(axes, self.colours if self.bar else None)
        axes.set_title(self.title, fontsize=10, y=1, pad=13)
