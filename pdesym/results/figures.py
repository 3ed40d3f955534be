"""The figure that suits a solution: a row of panels for each field, ending with its error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.problem.record import Field, Problem
from pdesym.results.grids import GridLike
from pdesym.results.panels import Curves, Map, Panel, colours, error_colours, limits, set_out, with_unit
from pdesym.results.physical import velocity
from pdesym.results.run import Run
from pdesym.results.samples import Values, exactly_known, fields_at, targets_at
from pdesym.results.views import Series, Slice, choose_series

DPI = 100
STILLS = (".png", ".svg", ".pdf")
USUAL_ROWS = 6


@dataclass(frozen=True)
class Quantity:
    """One real field, or the length of several: a complex field's modulus, or a flow's speed."""

    name: str
    fields: tuple[Field, ...]
    is_flow: bool = False

    def of(self, values: Values) -> Array:
        parts = [values[field.name] for field in self.fields]
        return np.asarray(np.linalg.norm(parts, axis=0)) if parts[1:] else parts[0]


def draw_figure(solution: Run, *, grid: GridLike = None, fields: Sequence[str] = (), mode: int | None = None) -> Figure:
    """`grid` fixes, lists or narrows coordinates. By default the first fields and the first modes are shown."""
    quantities = _quantities(solution.problem, fields)
    figure = Figure(dpi=DPI)
    every = choose_series(solution, grid, mode, rows=len(quantities))
    rows = [row for series in every for row in _rows(solution, series, quantities)]
    if len(rows) > 2 and max(map(len, rows)) <= 2:
        rows = [left + right for left, right in zip_longest(rows[::2], rows[1::2], fillvalue=list[Panel]())]
    outputs = [] if fields or grid else _outputs(solution)
    set_out(figure, rows + [outputs[start : start + 3] for start in range(0, len(outputs), 3)])
    return figure


def save_figure(
    solution: Run,
    path: str | Path,
    *,
    grid: GridLike = None,
    fields: Sequence[str] = (),
    mode: int | None = None,
    animate: str | None = None,
) -> None:
    """Write a PNG, SVG or PDF file; or a GIF, whose frames run along the coordinate `animate` (by default, time)."""
    suffix, time = Path(path).suffix.lower(), solution.problem.time
    if suffix in STILLS and not animate:
        draw_figure(solution, grid=grid, fields=fields, mode=mode).savefig(path, dpi=DPI)
    elif suffix != ".gif":
        wanted = "an animation's name ends in .gif" if animate else f"end it in {', '.join(STILLS)} or .gif"
        raise PdesymError(f"{Path(path).name} cannot be drawn; {wanted}")
    elif moving := animate or (time and time.name):
        (frames,) = choose_series(solution, grid, mode, moving=moving)
        _animate(solution, frames, _quantities(solution.problem, fields), path)
    else:
        raise PdesymError("this problem has no time; name the coordinate to animate")


def _quantities(problem: Problem, names: Sequence[str]) -> list[Quantity]:
    by_name = {field.name: field for field in problem.fields}
    offered = {name: [Quantity(name, (field,))] for name, field in by_name.items()}
    usual = []
    if flow := tuple(by_name[name] for name in velocity(problem).values()):
        usual.append(Quantity(f"|({', '.join(field.name for field in flow)})|", flow, is_flow=True))
        offered.setdefault("speed", usual[:])
    for name in dict.fromkeys(field.part_of or field.name for field in problem.fields):
        if parts := tuple(field for field in problem.fields if field.part_of == name):
            offered[name] = [Quantity(f"|{name}|", parts), *(Quantity(part.name, (part,)) for part in parts)]
        usual += offered[name]
    if strangers := [name for name in names if name not in offered]:
        raise PdesymError(f"there is no field named {strangers[0]}; choose from {', '.join(offered)}")
    return [quantity for name in dict.fromkeys(names) for quantity in offered[name]] or usual[:USUAL_ROWS]


def _outputs(solution: Run) -> list[Panel]:
    panels = list[Panel]()
    for (x, along), (name, values) in (curve.items() for curve in solution.summary.curves.values()):
        points, labels = (
            np.array([along, values], float),
            (with_unit(solution.problem, x), with_unit(solution.problem, name)),
        )
        low, high = solution.problem.bounds[:, [c.name for c in solution.problem.coordinates].index(x)]
        points = points[:, (points[0] >= low) & (points[0] <= high)]
        panels.append(Curves(points[0], [("", points[1])], labels))
    return panels


def _shaped(values: Values, piece: Slice) -> Values:
    return {name: array.reshape(piece.grid.shape) for name, array in values.items()}


def _sampled(solution: Run, series: Series) -> list[Values]:
    return [_shaped(fields_at(solution, piece.grid.points(), piece.mode), piece) for piece in series]


def _rows(solution: Run, series: Series, quantities: list[Quantity]) -> Iterator[list[Panel]]:
    problem, grid, last = solution.problem, series[0].grid, series[-1]
    values, exact = _sampled(solution, series), exactly_known(solution)
    # Every curve's error is shown, but only the last map's.
    checked = list(zip(series, values))[-1 if grid.free[1:] else 0 :]
    targets = [_shaped(targets_at(solution, piece.grid.points(), piece.mode), piece) for piece, _ in checked]
    for quantity in quantities:
        names = [field.name for field in quantity.fields]
        errors = [
            (piece.title, np.linalg.norm([found[name] - target[name] for name in names], axis=0))
            for (piece, found), target in zip(checked, targets)
            if target.keys() >= set(names)
        ]
        kind = "true error" if exact.keys() >= set(names) else "estimated error"
        row: list[Panel]
        own = [name for name in grid.free if name in {x.name for x in quantity.fields[0].arguments}]
        if grid.free[1:] and len(own) == 1:
            line = np.fmax.reduce(quantity.of(values[-1]), 1 - grid.free.index(own[0]))
            row = [
                Curves(grid.axes[own[0]], [("", line)], (with_unit(problem, own[0]), with_unit(problem, quantity.name)))
            ]
        elif grid.free[1:]:
            maps = _maps(problem, series, values, quantity)
            row = [*(replace(panel, bar=False, flow=None) for panel in maps[:-1]), maps[-1]]
            if len(series) == 1 and grid.free[1] not in [c.name for c in problem.space]:
                row.append(_profiles(problem, last, quantity.name, maps[0].values))
            for title, error in errors:
                (error, shades), title = error_colours(error), f"{kind}\n{title}".strip()
                row.append(replace(maps[-1], values=error, colours=shades, title=title, flow=None))
        else:
            lines = [(piece.title, quantity.of(found)) for piece, found in zip(series, values)]
            curves = _curves(problem, last, quantity.name, lines)
            row = [curves, *([replace(curves, lines=errors, labels=(curves.labels[0], kind))] if errors else [])]
        yield row


def _curves(problem: Problem, piece: Slice, name: str, lines: list[tuple[str, Array]]) -> Curves:
    along = piece.grid.free[0]
    return Curves(
        piece.grid.axes[along],
        lines,
        (with_unit(problem, along), with_unit(problem, name)),
        "" if lines[1:] else piece.title,
    )


def _profiles(problem: Problem, piece: Slice, name: str, values: Array) -> Curves:
    """Curves through a map, at five values of its second coordinate."""
    across = piece.grid.free[1]
    stations = piece.grid.axes[across]
    columns = np.unique(np.linspace(0, len(stations) - 1, 5).round().astype(int))
    return _curves(
        problem, piece, name, [(f"{across} = {stations[column]:.6g}", values[:, column]) for column in columns]
    )


def _maps(problem: Problem, series: Series, values: list[Values], quantity: Quantity) -> list[Map]:
    """A map for each slice, all in the same colours."""
    arrays = [quantity.of(found) for found in values]
    shades, outline = colours(arrays), quantity.fields[0].region or problem.shape
    components = {c.name: field.name for c, field in zip(problem.space, quantity.fields) if quantity.is_flow}
    maps = []
    for piece, found, array in zip(series, values, arrays):
        plane = [found[components[name]] for name in piece.grid.free if name in components]
        flow = (plane[0], plane[1]) if plane[1:] else None
        title = f"{with_unit(problem, quantity.name)}\n{piece.title}".strip()
        maps.append(Map(problem, piece.grid, array, shades, title, outline=outline, flow=flow))
    return maps


def _animate(solution: Run, frames: Series, quantities: list[Quantity], path: str | Path) -> None:
    """The fields side by side. Each keeps its colours or its vertical range throughout."""
    from matplotlib.animation import PillowWriter

    values = _sampled(solution, frames)
    films: list[Sequence[Panel]] = []
    for quantity in quantities:
        if frames[0].grid.free[1:]:
            films.append(_maps(solution.problem, frames, values, quantity))
        else:
            arrays = [quantity.of(found) for found in values]
            stills, ends = zip(frames, arrays), limits(arrays)
            films.append(
                [
                    replace(_curves(solution.problem, piece, quantity.name, [("", y)]), limits=ends)
                    for piece, y in stills
                ]
            )
    figure, writer = Figure(dpi=DPI), PillowWriter(fps=10)
    writer.setup(figure, path, DPI)
    for panels in zip(*films):
        figure.clear()
        set_out(figure, [panels[start : start + 3] for start in range(0, len(panels), 3)])
        writer.grab_frame()
    writer.finish()
