"""A panel of values over a plane, with arrows or streamlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pdesym.arrays import Array
from pdesym.geometry.shapes import Shape
from pdesym.problem.record import Problem
from pdesym.results.cuts import CutGrid
from pdesym.results.grids import Grid
from pdesym.results.panels import BAR, colour_bar, label, with_unit
from pdesym.results.physical import angles, in_cartesian_frame

TRUE_TO_SCALE = 1 / 25, 100
"""Beyond these ratios of width to height a map is stretched, and says so."""
ARROWS = 22
"""Along a map's longer side."""


@dataclass(frozen=True)
class Vectors:
    style: str
    values: Array
    """[row, column, component]"""


@dataclass(frozen=True)
class Map:
    """Values over a grid's two free coordinates. A radius and an angle are drawn in the plane that they span."""

    problem: Problem
    grid: Grid
    values: Array
    colours: ScalarMappable
    title: str
    bar: bool = True
    outline: Shape | None = None
    vectors: Sequence[Vectors] = ()

    @property
    def extra(self) -> float:
        return BAR if self.bar else 0.0

    @property
    def aspect(self) -> float:
        return float(np.clip(self._ratio or 1.4, *TRUE_TO_SCALE))

    @property
    def _ratio(self) -> float | None:
        """Of a plane in space."""
        x, y, labels = self._plane()
        others = {c.name for c in self.problem.coordinates[len(self.problem.space) :]} | set(angles(self.problem))
        return None if labels == self.grid.free and others & {*labels} else float(np.ptp(x) / np.ptp(y))

    def _draw_vectors(self, axes: Axes, vectors: Vectors) -> None:
        """Their parts in the map's plane."""
        (x, y, labels), space, values = self._plane(), [c.name for c in self.problem.space], vectors.values
        if labels != self.grid.free:
            flat = in_cartesian_frame(self.problem, self.grid.points(), values.reshape(x.size, -1))
            u, v = flat[:, :2].T.reshape(2, *x.shape)
        else:
            own = self.grid.cut.directions if isinstance(self.grid, CutGrid) else dict(zip(space, np.eye(len(space))))
            u, v = (values[..., : len(space)] @ own[name] for name in labels)
        u, v = np.ma.masked_invalid(u), np.ma.masked_invalid(v)
        if not np.hypot(u, v).max() > 1e-9 * np.abs(np.nan_to_num(values)).max():
            return
        if vectors.style == "streamlines" and labels == self.grid.free:
            ink = "0.25" if self.colours.cmap.name == "coolwarm" else "white"
            density = 0.8 * np.array([self.aspect, 1 / self.aspect]).clip(0.3, 3) ** 0.5
            axes.streamplot(x[:, 0], y[0], u.T, v.T, density=tuple(density), color=ink, linewidth=0.7, arrowsize=0.7)
            return
        counts = (
            (ARROWS * np.minimum(1, [self.aspect, 1 / self.aspect]) * max(1, self.aspect / 2) ** 0.5).clip(3)
            if labels == self.grid.free
            else (4, 24)
        )
        chosen = np.ix_(*(((np.arange(int(n)) + 0.5) * size / int(n)).astype(int) for n, size in zip(counts, x.shape)))
        lengths = np.ma.hypot(u, v)[chosen]
        usual = np.percentile(lengths.compressed(), 90) if lengths.count() else 0
        shortened = np.ma.minimum(1, 1.5 * usual / lengths)
        scale: dict[str, Any] = {
            "scale": 1.1 * usual * (counts[0] if labels == self.grid.free else 12) or None,
            "scale_units": "width",
        }
        look: dict[str, Any] = {
            "color": "white",
            "edgecolor": "0.2",
            "linewidth": 0.3,
            "units": "inches",
            "width": 0.015,
            "pivot": "mid",
        }
        axes.quiver(x[chosen], y[chosen], u[chosen] * shortened, v[chosen] * shortened, **scale, **look)

    def _plane(self) -> tuple[Array, Array, tuple[str, str]]:
        first, second = self.grid.free
        x, y = np.meshgrid(self.grid.axes[first], self.grid.axes[second], indexing="ij")
        turns = angles(self.problem)
        if second not in turns or first != self.problem.coordinates[0].name:
            return x, y, (first, second)
        if self.problem.system == "spherical" and second == turns[0]:
            return x * np.sin(y), x * np.cos(y), (f"{first} sin {second}", f"{first} cos {second}")
        return x * np.cos(y), x * np.sin(y), (f"{first} cos {second}", f"{first} sin {second}")

    def draw(self, axes: Axes) -> None:
        x, y, labels = self._plane()
        norm, cmap = self.colours.norm, self.colours.cmap
        assert isinstance(norm, Normalize)
        if labels == self.grid.free:
            dx, dy = (x[1, 0] - x[0, 0]) / 2, (y[0, 1] - y[0, 0]) / 2
            extent = x.min() - dx, x.max() + dx, y.min() - dy, y.max() + dy
            axes.imshow(
                self.values.T, cmap, norm, aspect="auto", origin="lower", extent=extent, interpolation="bilinear"
            )
        else:
            axes.pcolormesh(x, y, self.values, cmap=cmap, norm=norm, shading="gouraud", rasterized=True)
        if self.outline:
            level = self.outline.level(self.grid.points()[:, : self.outline.dimension]).reshape(x.shape)
            if level.min() < (edge := self.outline.slack(1e-6)) < level.max():
                axes.contour(x, y, level, [edge], colors="0.2", linewidths=1.2)
        for vectors in self.vectors if self._ratio else ():
            self._draw_vectors(axes, vectors)
        colour_bar(axes, self.colours if self.bar else None)
        axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        title = self.title + " (not to scale)" * (self._ratio not in (None, self.aspect))
        label(axes, with_unit(self.problem, labels[0]), with_unit(self.problem, labels[1]), title)
