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
from pdesym.problem.record import Problem

LEFT, RIGHT, BAR, BELOW, ABOVE = 0.8, 0.15, 0.8, 0.6, 0.55
"""The margins round a panel, in inches. Matplotlib's layout engines would draw everything twice to find them."""
WIDEST, SHORTEST_BAR = 9.0, 0.9
SLENDER = 3
"""A ratio of width to height."""
PEAK = 0.5
"""The percentage of a map that may lie beyond each end of its colours."""


class Panel(Protocol):
    @property
    def aspect(self) -> float:
        """Width over height."""

    @property
    def extra(self) -> float:
        """The inches that it needs on its right."""

    def draw(self, axes: Axes) -> None: ...


def set_out(figure: Figure, rows: Sequence[Sequence[Panel]], warning: str = "") -> None:
    """Size the figure to its panels, and draw them. Slender ones go below each other."""
    rows = [part for row in rows for part in ([[p] for p in row] if any(p.aspect > SLENDER for p in row) else [row])]
    height = 2.2 if max(map(len, rows)) > 3 else 4.0 if max(map(len, rows)) == 1 else 2.7
    sizes = [[min(height, WIDEST / panel.aspect) * np.array([panel.aspect, 1]) for panel in row] for row in rows]
    pitches = [BELOW + max(SHORTEST_BAR, *(h for _, h in row)) + ABOVE for row in sizes]
    width = max(sum(LEFT + w + panel.extra + RIGHT for panel, (w, _) in zip(*both)) for both in zip(rows, sizes))
    whole = np.array([max(width, 5.0 if warning else 3.0), sum(pitches) + 0.3 * bool(warning)])
    figure.set_size_inches(*whole)
    if warning:
        figure.text(0.5, 1 - 0.08 / whole[1], warning, color="firebrick", weight="bold", ha="center", va="top")
    for number, (row, own) in enumerate(zip(rows, sizes)):
        left, middle = LEFT, sum(pitches[number + 1 :]) + (pitches[number] + BELOW - ABOVE) / 2
        for panel, size in zip(row, own):
            (x, y), (w, h) = np.array([left, middle - size[1] / 2]) / whole, size / whole
            panel.draw(figure.add_axes((x, y, w, h)))
            left += size[0] + panel.extra + RIGHT + LEFT


def colour_bar(axes: Axes, shades: ScalarMappable | None) -> None:
    if shades:
        width, height = np.divide(axes.bbox.size, axes.figure.dpi)
        length = max(1, SHORTEST_BAR / height)
        bar = axes.inset_axes((1 + (0.1 if length == 1 else 0.2) / width, (1 - length) / 2, 0.12 / width, length))
        ends, (low, high) = shades.get_array(), shades.get_clim()
        is_beyond = (False, False) if ends is None else (ends[0] < low, ends[1] > high)
        axes.figure.colorbar(shades, bar, extend=("neither", "min", "max", "both")[is_beyond[0] + 2 * is_beyond[1]])
        for side in (side for side in (0, 1) if ends is not None and is_beyond[side]):
            place = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center", "fontsize": 7}
            bar.annotate(f"{('min', 'max')[side]}\n{ends[side]:.3g}", (1, side), (3, 22 * side - 11), **place)  # type: ignore[arg-type,index]
        _mark(bar.yaxis, length * height)
        bar.yaxis.set_offset_position("right" if is_beyond[1] else "left")


def label(axes: Axes, x: str, y: str, title: str) -> None:
    # Text at given places spares matplotlib several passes over the ticks.
    axes.set_title(title, fontsize=10, y=1, pad=13)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.27 * axes.figure.dpi / axes.bbox.height)
    axes.yaxis.set_label_coords(-0.55 * axes.figure.dpi / axes.bbox.width, 0.5)
    _mark(axes.xaxis, axes.bbox.width / axes.figure.dpi / 1.4)
    _mark(axes.yaxis, axes.bbox.height / axes.figure.dpi)


def with_unit(problem: Problem, name: str) -> str:
    unit = problem.units.get(problem.space[0].name if name.startswith("distance") and problem.space else name)
    return f"{name} [{unit}]" if unit else name


def _mark(axis: Axis, inches: float) -> None:
    """Few ticks, with labels short enough for the margins."""
    axis.set_tick_params(labelsize=8)
    axis.get_offset_text().set_fontsize(8)
    if axis.get_scale() == "linear":
        axis.set_major_locator(
            MaxNLocator(int(np.clip(3 * inches, 1, 5)), steps=[1, 2, 5, 10], min_n_ticks=1 + (inches > 0.3))
        )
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


def colours(arrays: Sequence[Array], ends: tuple[float, float] | None = None, may_peak: bool = False) -> ScalarMappable:
    """A diverging map for values that swing about zero, and a sequential one for others.

    A narrow peak, as that of a stress at a corner, is left beyond the scale. The values are then an even sample.
    """
    low, high = whole = limits(arrays)
    if may_peak and len(finite := np.concatenate([values[np.isfinite(values)] for values in arrays])):
        usual = np.percentile(finite, [PEAK, 100 - PEAK])
        low, high = np.where((np.abs(whole - usual) > np.ptp(usual) / 2) & (np.ptp(usual) > 0), usual, whole).tolist()
    shades = _scale(*ends) if ends else _scale(low, high)
    shades.set_array(np.array(whole))
    if ends:
        shades.set_clim(ends)
    return shades


def _scale(low: float, high: float) -> ScalarMappable:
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
