"""Which slices of a solution a figure shows."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.results.cuts import Cut
from pdesym.results.grids import Choices, Grid, GridLike, Span, make_grid, parse_grid
from pdesym.results.overview import eigenvalue_texts
from pdesym.results.physical import angles
from pdesym.results.run import Run

COLUMNS = 4
MOST_SLICES = 16
MOST_POINTS = 1_000_000


@dataclass(frozen=True)
class Slice:
    """A curve or a map: a grid with one or two free coordinates."""

    grid: Grid
    mode: int
    title: str = ""
    when: str = ""
    """The title, without the space coordinates."""
    where: str = ""
    """Of a cut, which all the slices of a series share."""

    @property
    def heading(self) -> str:
        return ", ".join(filter(None, [self.where, self.title]))


Series = list[Slice]
"""Slices that are shown side by side, or as curves on the same axes."""


def choose_series(
    solution: Run,
    grid: GridLike,
    mode: int | None,
    *,
    rows: int = 1,
    moving: str | None = None,
    cut: Cut | None = None,
    spanned: int | None = None,
) -> list[Series]:
    """The first two coordinates with a range span the panels, and the others are sliced.

    Values that `grid` lists are each shown; otherwise there are fewer slices the more `rows` a series takes.
    With `moving`, the one series holds the frames along that coordinate. With `spanned`, that many of the space
    coordinates stand for a cut or for the whole body, and the others are not sliced.
    """
    problem = solution.problem
    choices = parse_grid(problem, grid)
    for name, ends in solution.summary.reach.items():
        if ends and isinstance(own := choices[name], Span) and own.low < ends[1] and ends[0] < own.high:
            choices[name] = replace(own, low=max(own.low, ends[0]), high=min(own.high, ends[1]))
    if spanned:
        whole = parse_grid(problem)
        if named := [
            c.name
            for c in problem.space
            if not isinstance(own := choices[c.name], Span)
            or replace(own, count=None) != whole[c.name]
            or c.name == moving
        ]:
            raise PdesymError(f"a cut or a whole body has its own place in space; leave {named[0]} out of the grid")
        choices |= {c.name: np.array(x) for c, x in zip(problem.space[spanned:], problem.bounds[0, spanned:])}
    frames = _frames(choices, moving) if moving else {}
    choices |= frames
    spans = {name: choice for name, choice in choices.items() if isinstance(choice, Span)}
    listed = {name: choice for name, choice in choices.items() if not isinstance(choice, Span) and choice.ndim}
    if not spans:
        raise PdesymError("there is nothing to draw along; leave at least one coordinate with a range of values")
    if moving and len(listed) > 1:
        raise PdesymError(f"an animation shows one slice at a time; give one value to each coordinate but {moving}")
    modes = list(range(len(solution.models)))[: 1 if listed else 2 * COLUMNS] if mode is None else [mode]
    roles = {c.name: c.role for c in problem.coordinates}
    hidden = {name: spans.pop(name) for name in sorted(list(spans)[2:], key=lambda name: roles[name] != "time")}
    several = bool(listed or hidden or modes[1:])
    # Counts of 4n + 1 put the profiles at quarters. A shape's edge needs more points, and a polar map is slow to draw.
    count = 1501 if len(spans) == 1 else 161 if several else 281
    if len(spans) == 2 and problem.shape is None and (several or spans.keys() & angles(problem)):
        count = 81
    axes = {name: replace(span, count=span.count or count) for name, span in spans.items()}
    fixed_coordinates = _telling_values(solution, choices, hidden, modes[0])
    base = make_grid(problem, choices | axes | fixed_coordinates | {name: values[0] for name, values in listed.items()})
    if np.prod(base.shape) > MOST_POINTS:
        raise PdesymError(f"a panel can show at most {MOST_POINTS:,} points; give smaller counts")

    def sliced(values: dict[str, Array]) -> Series:
        grids = [Grid(base.axes | dict(zip(values, map(np.array, point)))) for point in product(*values.values())]
        space, found = [c.name for c in problem.space], []
        for m, g in product(modes, grids):
            when = _title(solution, g, m, list(values), space)
            title = when if cut else _title(solution, g, m, list(values), [])
            found.append(Slice(cut.through(g), m, title, when, cut.title) if cut else Slice(g, m, title, when))
        return found

    if moving:
        return [sliced(frames)]
    if np.prod([len(values) for values in listed.values()], dtype=float) > MOST_SLICES:
        raise PdesymError(f"a figure can show at most {MOST_SLICES} slices; list fewer values, or animate them")
    if listed or not hidden or modes[1:]:
        slices = sliced(listed)
        width = COLUMNS if len(spans) == 2 else len(slices)
        return [slices[start : start + width] for start in range(0, len(slices), width)]
    swept = list(hidden)[: 2 if rows == 1 else 1]
    columns = max(2, COLUMNS + 1 - rows * len(swept))
    return [sliced({name: _stations(hidden[name], columns, roles[name] == "space")}) for name in swept]


def _frames(choices: Choices, name: str) -> dict[str, Array]:
    if name not in choices:
        raise PdesymError(f"`{name}` is not a coordinate to animate; choose from {', '.join(choices)}")
    choice = choices[name]
    if not 2 <= (count := choice.count or 41 if isinstance(choice, Span) else choice.size) <= 500:
        raise PdesymError(f"an animation has 2 to 500 frames, but the grid gives {name} {count:,} values")
    return {name: np.linspace(choice.low, choice.high, count) if isinstance(choice, Span) else choice}


def _stations(span: Span, count: int, in_space: bool) -> Array:
    """In space they keep off the ends, where a slice shows only the boundary data, or misses a shape."""
    if in_space:
        return np.linspace(span.low, span.high, 2 * count + 1)[1::2]
    return np.linspace(span.low, span.high, count)


def _telling_values(solution: Run, choices: Choices, hidden: dict[str, Span], mode: int) -> dict[str, Array]:
    """A value for each hidden coordinate: the middle, or the final time, unless the solution is nearly flat there."""
    problem, rng, fixed_coordinates = solution.problem, np.random.default_rng(0), {}
    points = np.column_stack(
        [
            rng.uniform(c.low, c.high, 128) if isinstance(c, Span) else rng.choice(c.ravel(), 128)
            for c in choices.values()
        ]
    )
    for name, span in hidden.items():
        axis = list(choices).index(name)
        shares = [1, 0.5, 0.25, 0.1] if problem.coordinates[axis].role == "time" else [0.5, 0.25, 0.75, 0.4]
        values = span.low + (span.high - span.low) * np.array(shares)
        trials = np.tile(points, (len(values), 1, 1))
        trials[:, :, axis] = values[:, None]
        first = solution.evaluator().arrays(solution.model(mode), np.vstack(list(trials)), False)[0]
        spreads = np.ma.masked_invalid(first.reshape(len(values), -1)).std(axis=1).filled(0)
        best = np.argmax(spreads >= 0.3 * spreads.max())
        fixed_coordinates[name], points = np.array(values[best]), trials[best]
    return fixed_coordinates


def _title(solution: Run, grid: Grid, mode: int, first: list[str], left_out: list[str]) -> str:
    """The fixed coordinates, with those that vary in the series first."""
    names = [*first, *(name for name, values in grid.axes.items() if not values.ndim and name not in first)]
    names = [name for name in names if name not in left_out]
    parts = [
        f"{name} = {_short(float(grid.axes[name]), solution, name)} {solution.problem.units.get(name, '')}".strip()
        for name in names
    ]
    eigenvalues = [unknown.symbol.name for unknown in solution.problem.unknowns if unknown.eigenvalue]
    labels = [f"{name} = {value}" for name, value in zip(eigenvalues[:1], eigenvalue_texts(solution.summary, 6)[mode:])]
    return ", ".join([*labels, *parts[:3], *(["…"] if parts[3:] else [])])


def _short(value: float, solution: Run, name: str) -> str:
    """The value to about a thousandth of its coordinate's range."""
    width = np.ptp(solution.problem.bounds[:, [c.name for c in solution.problem.coordinates].index(name)])
    return f"{round(value, 3 - int(np.floor(np.log10(width)))) + 0.0:.12g}"
