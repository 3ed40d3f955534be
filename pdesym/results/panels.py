"""The kinds of panel in a figure, and a sheet that sets them out in rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter, StrMethodFormatter

from pdesym.arrays import Array
from pdesym.geometry.shapes import Shape
from pdesym.problem.record import Problem
from pdesym.results.grids import Grid
from pdesym.results.physical import angles

LEFT, RIGHT, BAR, BELOW, ABOVE = 0.8, 0.15, 0.8, 0.6, 0.55
"""The margins round a panel, in inches. Matplotlib's layout engines would draw everything twice to find them."""


class Panel(Protocol):
    @property
    def aspect(self) -> float:
        """Width over height."""

    @property
    def extra(self) -> float:
        """The inches that it needs on its right."""

    def draw(self, axes: Axes) -> None: ...


def set_out(figure: Figure, rows: Sequence[Sequence[Panel]]) -> None:
    """Size the figure to its panels, and draw them."""
    height = 2.0 if max(map(len, rows)) > 3 else 2.7
    width = max(sum(LEFT + height * panel.aspect + panel.extra + RIGHT for panel in row) for row in rows)
    pitch = BELOW + height + ABOVE
    figure.set_size_inches(width, pitch * len(rows))
    for number, row in enumerate(reversed(rows)):
        left = LEFT
        for panel in row:
            box = left / width, (number + BELOW / pitch) / len(rows), height * panel.aspect / width
            panel.draw(figure.add_axes((*box, height / pitch / len(rows))))
            left += height * panel.aspect + panel.extra + RIGHT + LEFT


def label(axes: Axes, x: str, y: str, title: str) -> None:
    # Text at given places spares matplotlib several passes over the ticks.
    axes.set_title(title, fontsize=10, y=1, pad=13)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.27 * axes.figure.dpi / axes.bbox.height)
    axes.yaxis.set_label_coords(-0.55 * axes.figure.dpi / axes.bbox.width, 0.5)
    _mark(axes.xaxis)
    _mark(axes.yaxis)


def with_unit(problem: Problem, name: str) -> str:
    return f"{name} [{unit}]" if (unit := problem.units.get(name.strip("|"))) else name


def _mark(axis: Axis) -> None:
    """Few ticks, with labels short enough for the margins."""
    axis.set_tick_params(labelsize=8)
    axis.get_offset_text().set_fontsize(8)
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(formatter := ScalarFormatter())
        formatter.set_powerlimits((-3, 5))
    else:
        axis.set(major_formatter=StrMethodFormatter("{x:.0e}"), minor_locator=NullLocator())


def limits(arrays: Sequence[Array]) -> tuple[float, float]:
    """The range of the finite values, widened if it is no more than rounding noise."""
    finite = np.concatenate([values[np.isfinite(values)] for values in arrays])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if high - low > 1e-11 * abs(high):
        return low, high
    return (low - 0.05 * abs(low), high + 0.05 * abs(high)) if high else (0.0, 1.0)


def error_colours(error: Array) -> tuple[Array, ScalarMappable]:
    """A logarithmic scale over the top three decades, and the error with what lies below them raised to the scale."""
    high = float(error[np.isfinite(error)].max(initial=0)) or 1e-16
    return np.maximum(error, high / 1000), ScalarMappable(LogNorm(high / 1000, high), "inferno")


def colours(arrays: Sequence[Array]) -> ScalarMappable:
    """A diverging map for values that swing about zero, and a sequential one for others."""
    low, high = limits(arrays)
    if min(-low, high) > 0.3 * (reach := max(-low, high)):
        return ScalarMappable(Normalize(-reach, reach), "coolwarm")
    return ScalarMappable(Normalize(low, high), "viridis")


@dataclass(frozen=True)
class Curves:
    x: Array
    lines: Sequence[tuple[str, Array]]
    """Each line's entry in the legend, and its values."""
    labels: tuple[str, str]
    title: str = ""
    limits: tuple[float, float] | None = None
    aspect: float = 1.4

    @property
    def extra(self) -> float:
        return 0.4 + 0.068 * max(len(name) for name, _ in self.lines) if len(self.lines) > 1 else 0.0

    def draw(self, axes: Axes) -> None:
        for (name, values), colour in zip(self.lines, colormaps["viridis"](np.linspace(0.1, 0.85, len(self.lines)))):
            axes.plot(self.x, values, label=name, color=colour)
        low, high = self.limits or limits([values for _, values in self.lines])
        axes.set(xlim=(self.x[0], self.x[-1]), ylim=(low - 0.05 * (high - low), high + 0.05 * (high - low)))
        axes.grid(alpha=0.25)
        if len(self.lines) > 1:
            axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
        label(axes, *self.labels, self.title)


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
    flow: tuple[Array, Array] | None = None

    @property
    def extra(self) -> float:
        return BAR if self.bar else 0.0

    @property
    def aspect(self) -> float:
        """True to scale for a plane in space, unless it is very slender."""
        x, y, labels = self._plane()
        lengths = {c.name for c in self.problem.space} - set(angles(self.problem))
        if labels == self.grid.free and not lengths.issuperset(labels):
            return 1.4
        ratio = float(np.ptp(x) / np.ptp(y))
        return ratio if 0.4 <= ratio <= 4 else float(np.clip(ratio, 0.7, 2.5))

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
        if self.flow:
            u, v = (np.ma.masked_invalid(component.T) for component in self.flow)
            axes.streamplot(x[:, 0], y[0], u, v, density=0.7, color="white", linewidth=0.7, arrowsize=0.7)
        if self.bar:
            inches = axes.bbox.width / axes.figure.dpi
            bar = axes.inset_axes((1 + 0.1 / inches, 0, 0.12 / inches, 1))
            axes.figure.colorbar(self.colours, bar)
            _mark(bar.yaxis)
            bar.yaxis.set_offset_position("left")
        axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        label(axes, with_unit(self.problem, labels[0]), with_unit(self.problem, labels[1]), self.title)
