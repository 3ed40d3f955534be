"""The papers' kinds of figure, for one problem. Each method is drawn from one seed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdesym.arrays import Array
from pdesym.models.base import Model
from pdesym.problem.record import Problem
from pdesym.reproduction.protocols import DEFAULT
from pdesym.reproduction.runner import Run, problem_named, truth, values
from pdesym.results.convergence import Progress, traces
from pdesym.results.grids import Grid
from pdesym.results.maps import Map
from pdesym.results.panels import Panel, colours, error_colours, label, set_out
from pdesym.training.monitor import Record

TIMES = 0.25, 0.5, 0.75, 1.0
"""Of the range, for slices. Maps in the plane show the second and the last."""
ACROSS = 4
"""Panels in a row."""
Rows = list[list[Panel]]


@dataclass(frozen=True)
class Slice:
    x: Array
    lines: dict[str, Array]
    labels: tuple[str, str]
    title: str
    has_legend: bool
    aspect = 1.3

    @property
    def extra(self) -> float:
        return 1.3 * self.has_legend

    def draw(self, axes: Axes) -> None:
        for name, line in self.lines.items():
            axes.plot(self.x, line, *["k--"] * (name == "exact"), linewidth=1, label=name)
        axes.grid(alpha=0.25)
        if self.has_legend:
            axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        label(axes, *self.labels, self.title)


def figures(runs: Sequence[Run]) -> Iterator[tuple[str, Figure]]:
    """By name. The runs are of one problem, with one for each method."""
    name, runs = runs[0].trial.problem, [run for run in runs if run.trial.method != DEFAULT]
    models = {method: model for run in runs for method, model in run.models().items()}
    if not runs:
        return
    drawn = {"training": _training(runs), "errors": _maps(name, models), "slices": _slices(name, models)}
    for kind, rows in drawn.items():
        if rows:
            set_out(figure := Figure(), rows)
            yield f"{name}-{kind}", figure


def _in_rows(panels: Sequence[Panel], across: int = ACROSS) -> Rows:
    return [list(panels[start : start + across]) for start in range(0, len(panels), across)]


def _training(runs: Sequence[Run]) -> Rows:
    histories, shown = {run.trial.method: run.solution.history for run in runs}, {}
    for key, title in (("loss", "loss"), ("error", "L2 error at test points")):
        shown[title] = {m: trace for m, own in histories.items() for trace in traces(own, "step", [key]).values()}
    ddr = [record | _shares(record) for record in histories.get("ddr", ())]
    titles = {"weights": "weight", "mean_D": "mean |D|", "losses": "mean squared residual", "weighted": "weighted loss"}
    titles |= {"of_losses": "share of the residuals", "of_weighted": "share of the weighted loss"}
    shown |= {f"DDR: {title}": traces(ddr, "step", [key]) for key, title in titles.items()}
    return _in_rows([Progress(lines, ("step", title)) for title, lines in shown.items() if lines])


def _shares(record: Record) -> Record:
    parts = {"losses": record["losses"]}
    parts["weighted"] = {role: record["weights"][role] * loss for role, loss in record["losses"].items()}
    parts |= {f"of_{key}": {r: v / sum(own.values()) for r, v in own.items()} for key, own in parts.items()}
    # In one order, a role has the same colour in every panel.
    return parts | {"mean_D": {role: record["mean_D"].get(role) for role in record["losses"]}}


def _grid(problem: Problem, counts: Sequence[int], times: Array) -> Grid:
    """The first coordinates vary, and the other ones of space are at 0.4 of their range. `times` are shares too."""
    shares = [*(np.linspace(0, 1, n) for n in counts), *[np.array(0.4)] * (len(problem.space) - len(counts)), times]
    axes = zip(problem.coordinates, shares, problem.bounds.T)
    return Grid({c.name: np.array(np.interp(share, [0, 1], ends)) for c, share, ends in axes})


def _on(grid: Grid, name: str, models: dict[str, Model]) -> tuple[Array, dict[str, Array]]:
    def read(function: Callable[..., Array], source: object) -> Array:
        return function(source, grid.points()).reshape(grid.shape)

    return read(truth, name), {method: read(values, model) for method, model in models.items()}


def _where(grid: Grid) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in grid.axes.items() if not value.ndim)


def _maps(name: str, models: dict[str, Model]) -> Rows:
    """The exact solution, and each method's error."""
    problem, rows = problem_named(name), Rows()
    is_line, t = len(problem.space) == 1, problem.coordinates[-1].name
    grid = _grid(problem, [201], np.linspace(0, 1, 101)) if is_line else _grid(problem, [33, 33], np.array(TIMES[1::2]))
    exact, found = _on(grid, name, models)
    errors = {method: error_colours(np.abs(u - exact)) for method, u in found.items()}
    planes = [(grid, slice(None))] if is_line else [(grid.at(t, time), n) for n, time in enumerate(grid.axes[t])]
    for plane, which in planes:
        panels = [Map(problem, plane, exact[..., which], colours([exact]), f"exact\n{_where(plane)}".strip())]
        panels += [Map(problem, plane, e[..., which], shades, f"error of {m}") for m, (e, shades) in errors.items()]
        rows += _in_rows(panels, len(panels) if len(panels) < 6 else ACROSS)
    return rows


def _slices(name: str, models: dict[str, Model]) -> Rows:
    """Along the first coordinate: the solutions, and below them their errors."""
    problem = problem_named(name)
    grid, x, t = _grid(problem, [401], np.array(TIMES)), problem.coordinates[0].name, problem.coordinates[-1].name
    (exact, found), rows = _on(grid, name, models), [list[Panel](), list[Panel]()]
    for n, time in enumerate(grid.axes[t]):
        lines, is_last = {m: u[:, n] for m, u in found.items()}, n == len(TIMES) - 1
        shown = {"u": lines | {"exact": exact[:, n]}, "error": {m: u - exact[:, n] for m, u in lines.items()}}
        for row, (y, curves) in zip(rows, shown.items()):
            row.append(Slice(grid.axes[x], curves, (x, y), _where(grid.at(t, time)), is_last))
    return rows
