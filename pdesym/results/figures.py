"""The figure that suits a solution: a row of panels for each quantity, ending with its error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.results import quantities
from pdesym.results.bodies import Body
from pdesym.results.cuts import Cut
from pdesym.results.folder import replacing
from pdesym.results.grids import GridLike
from pdesym.results.maps import Map, Vectors
from pdesym.results.overview import error_text
from pdesym.results.panels import Curves, Panel, colours, error_colours, limits, set_out, with_unit
from pdesym.results.quantities import Quantity, Values
from pdesym.results.run import Run
from pdesym.results.samples import Sampler
from pdesym.results.tessellation import own_mesh
from pdesym.results.views import Series, Slice, choose_series

DPI = 100
STILLS = (".png", ".svg", ".pdf")
USUAL_ROWS = 6


def draw_figure(solution: Run, **choices: Any) -> Figure:
    """The keywords are the attributes of `Picture`. By default the first fields and the first modes are shown."""
    picture, figure = Picture(solution, **choices), Figure(dpi=DPI)
    rows = [row for series in picture.series() for row in picture.rows(series)]
    if len(rows) > 2 and max(map(len, rows)) <= 2:
        rows = [left + right for left, right in zip_longest(rows[::2], rows[1::2], fillvalue=list[Panel]())]
    outputs = [] if any(choices.values()) else _outputs(solution)
    set_out(figure, rows + [outputs[start : start + 3] for start in range(0, len(outputs), 3)], _warning(solution))
    return figure


def save_figure(solution: Run, path: str | Path, *, animate: str | None = None, **choices: Any) -> None:
    """Write a PNG, SVG or PDF file; or a GIF, whose frames run along the coordinate `animate` (by default, time)."""
    suffix, time = Path(path).suffix.lower(), solution.problem.time
    if suffix != ".gif" and (animate or suffix not in STILLS):
        wanted = "an animation's name ends in .gif" if animate else f"end it in {', '.join(STILLS)} or .gif"
        raise PdesymError(f"{Path(path).name} cannot be drawn; {wanted}")
    if not (moving := animate or (time.name if time else None)) and suffix == ".gif":
        raise PdesymError("this problem has no time; name the coordinate to animate")
    with replacing(Path(path)) as partial:
        if suffix == ".gif":
            _animate(Picture(solution, **choices), moving, partial)
        else:
            draw_figure(solution, **choices).savefig(partial, dpi=DPI)


@dataclass(frozen=True)
class Picture:
    """What a figure shows. Each text is as the option of `pdesym plot` takes it."""

    solution: Run
    grid: GridLike = None
    fields: Sequence[str] = ()
    expressions: Sequence[str] = ()
    mode: int | None = None
    cut: str | None = None
    arrows: str | None = None
    streamlines: str | None = None
    deform: str | None = None
    scale: float | None = None
    mesh: bool = False
    view: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None

    @cached_property
    def shown(self) -> list[Quantity]:
        problem = self.solution.problem
        offered = {field.name: [quantities.of_field(problem, field)] for field in problem.fields}
        usual = [replace(flow, name=f"({', '.join(flow.parts)})") for flow in quantities.of_flow(problem)]
        offered = {"speed": usual[:]} | offered if usual else offered
        for name in dict.fromkeys(field.part_of or field.name for field in problem.fields):
            if parts := [offered[field.name][0] for field in problem.fields if field.part_of == name]:
                offered[name] = [Quantity(name, quantities.parts_of(parts), (), parts[0].unit), *parts]
            usual += offered[name]
        if strangers := [name for name in self.fields if name not in offered]:
            raise PdesymError(f"there is no field named {strangers[0]}; choose from {', '.join(offered)}")
        asked = [quantity for name in dict.fromkeys(self.fields) for quantity in offered[name]]
        for found in (quantities.of_expression(self.solution, text) for text in self.expressions):
            is_complex = not found.shape and len(found.parts) > 1
            asked += found.scalars() if found.shape[1:] else [found, *(found.scalars() if is_complex else ())]
        return asked or usual[:USUAL_ROWS]

    @cached_property
    def _overlays(self) -> dict[str, Quantity]:
        given = {"arrows": self.arrows, "streamlines": self.streamlines}
        return {style: quantities.vector(self.solution, f"--{style}", text) for style, text in given.items() if text}

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.solution, [*self.shown, *self._overlays.values()])

    @cached_property
    def _body(self) -> Body | None:
        """If the whole domain is to be drawn, and not slices of it."""
        if self.scale is not None and not self.deform:
            raise PdesymError("--scale magnifies a displacement; give that with --deform")
        if not (self.deform or self.mesh or self.view):
            return None
        if self.cut or self._overlays:
            raise PdesymError(
                "--deform, --mesh and --view draw the whole body; leave out the cut, arrows or streamlines"
            )
        motion = quantities.vector(self.solution, "--deform", self.deform) if self.deform else None
        return Body(self.solution, motion, self.scale, self.mesh, self.view, self.limits)

    @cached_property
    def _surface(self) -> Body | None:
        """A solid part's own figure starts with its surface."""
        is_part = len(self.solution.problem.space) == 3 and own_mesh(self.solution.model())
        return (
            Body(self.solution, limits=self.limits)
            if is_part and not (self.grid or self.cut or self._overlays)
            else None
        )

    def series(self, moving: str | None = None) -> list[Series]:
        if self.limits and not self.limits[0] < self.limits[1]:
            raise PdesymError("--limits takes the lower end first")
        cut = Cut.parse(self.solution, self.cut) if self.cut else None
        spanned = len(cut.directions) if cut else 2 if self._body else None
        rows = len(self.shown) + bool(self._surface)
        return choose_series(self.solution, self.grid, self.mode, rows=rows, moving=moving, cut=cut, spanned=spanned)

    def rows(self, series: Series) -> Iterator[list[Panel]]:
        if self._body:
            yield from map(_one_bar, self._body.panels(series, self.shown))
            return
        problem, grid, last, values = self.solution.problem, series[0].grid, series[-1], self._sampled(series)
        # Every curve's error is shown, but only the last map's.
        checked = list(zip(series, values))[-1 if grid.free[1:] else 0 :]
        targets = [_shaped(self._sampler.targets(piece.grid.points(), piece.mode), piece) for piece, _ in checked]
        is_whole = self._surface and len({piece.mode for piece in series}) == 1
        surfaces = self._surface.panels([last], self.shown) if self._surface and is_whole else [[]] * len(self.shown)
        for quantity, surface in zip(self.shown, surfaces):
            errors = [
                (piece.title, np.linalg.norm([found[name] - target[name] for name in quantity.parts], axis=0))
                for (piece, found), target in zip(checked, targets)
                if target.keys() >= quantity.parts.keys()
            ]
            kind = "true error" if self._sampler.exact.keys() >= quantity.parts.keys() else "estimated error"
            varies = {x.name for part in quantity.parts.values() for x in part.free_symbols}
            own = [name for name in grid.free if name in varies or name not in map(str, problem.symbols)]
            if grid.free[1:] and len(own) == 1 and quantity.name in map(str, (f.name for f in problem.fields)):
                line = np.fmax.reduce(quantity.size(values[-1]), 1 - grid.free.index(own[0]))
                yield [Curves(grid.axes[own[0]], [("", line)], (with_unit(problem, own[0]), quantity.label))]
            elif grid.free[1:]:
                maps = self._maps(series, values, quantity)
                row = [*surface, *_one_bar(maps)]
                if len(series) == 1 and grid.free[1] in [c.name for c in problem.coordinates[len(problem.space) :]]:
                    row.append(self._profiles(last, quantity, maps[0].values))
                for _, error in errors:
                    error, shades = error_colours(error)
                    title = f"{kind}\n{last.heading}".strip()
                    row.append(replace(maps[-1], values=error, colours=shades, title=title, vectors=()))
                yield row
            else:
                curves = self._curves(last, quantity, [(p.title, quantity.size(v)) for p, v in zip(series, values)])
                yield [
                    curves,
                    *([replace(curves, lines=errors, labels=(curves.labels[0], kind), limits=None)] if errors else []),
                ]

    def films(self, frames: Series) -> list[Sequence[Panel]]:
        """For each quantity. It keeps its colours or its vertical range throughout."""
        if self._body:
            return [*self._body.panels(frames, self.shown)]
        values = self._sampled(frames)
        if frames[0].grid.free[1:]:
            return [self._maps(frames, values, quantity) for quantity in self.shown]
        films: list[Sequence[Panel]] = []
        for quantity in self.shown:
            arrays = [quantity.size(found) for found in values]
            ends = self.limits or limits(arrays)
            films.append([replace(self._curves(p, quantity, [("", y)]), limits=ends) for p, y in zip(frames, arrays)])
        return films

    def _sampled(self, series: Series) -> list[Values]:
        return [_shaped(self._sampler.values(piece.grid.points(), piece.mode), piece) for piece in series]

    def _curves(self, piece: Slice, quantity: Quantity, lines: list[tuple[str, Array]]) -> Curves:
        along = piece.grid.free[0]
        labels = with_unit(self.solution.problem, along), quantity.label
        return Curves(piece.grid.axes[along], lines, labels, piece.where if lines[1:] else piece.heading, self.limits)

    def _profiles(self, piece: Slice, quantity: Quantity, values: Array) -> Curves:
        """Curves through a map, at five values of its second coordinate."""
        stations = piece.grid.axes[across := piece.grid.free[1]]
        columns = np.unique(np.linspace(0, len(stations) - 1, 5).round().astype(int))
        return self._curves(piece, quantity, [(f"{across} = {stations[n]:.6g}", values[:, n]) for n in columns])

    def _maps(self, series: Series, values: list[Values], quantity: Quantity) -> list[Map]:
        """A map for each slice, all in the same colours. A vector shows its direction, unless another is asked for."""
        problem, arrays = self.solution.problem, [quantity.size(found) for found in values]
        is_vector = len(problem.space) <= len(quantity.parts) == np.prod(quantity.shape) <= 3 and quantity.shape
        overlays = self._overlays or ({"streamlines" if quantity.is_flow else "arrows": quantity} if is_vector else {})
        shades, outline, maps = (
            colours(arrays, self.limits, quantity.has_slopes),
            quantity.region(problem) or problem.shape,
            [],
        )
        for piece, found, array in zip(series, values, arrays):
            vectors = [Vectors(style, vector.stacked(found)) for style, vector in overlays.items()]
            title = f"{quantity.label}\n{piece.heading}".strip()
            maps.append(Map(problem, piece.grid, array, shades, title, outline=outline, vectors=vectors))
        return maps


def _one_bar(panels: Sequence[Any]) -> list[Panel]:
    return [*(replace(panel, bar=False) for panel in panels[:-1]), panels[-1]]


def _shaped(values: Values, piece: Slice) -> Values:
    return {name: array.reshape(piece.grid.shape) for name, array in values.items()}


def _outputs(solution: Run) -> list[Panel]:
    problem, panels = solution.problem, list[Panel]()
    for (x, along), (name, values) in (curve.items() for curve in solution.summary.curves.values()):
        low, high = problem.bounds[:, [c.name for c in problem.coordinates].index(x)]
        points = np.array([along, values], float)
        points = points[:, (points[0] >= low) & (points[0] <= high)]
        panels.append(Curves(points[0], [("", points[1])], (with_unit(problem, x), with_unit(problem, name))))
    return panels


def _warning(solution: Run) -> str:
    if (summary := solution.summary).status == "converged":
        return ""
    figures = f"estimated error {error_text(summary.estimated_error)}, tolerance {solution.settings.tol:g}"
    return f"NOT CONVERGED: {summary.extent or figures}"


def _animate(picture: Picture, moving: str | None, path: Path) -> None:
    from matplotlib.animation import PillowWriter

    (frames,), figure, writer = picture.series(moving), Figure(dpi=DPI), PillowWriter(fps=10)
    writer.setup(figure, path, DPI)
    for panels in zip(*picture.films(frames)):
        figure.clear()
        set_out(figure, [panels[start : start + 3] for start in range(0, len(panels), 3)], _warning(picture.solution))
        writer.grab_frame()
    writer.finish()
