"""Regular grids of points, and the text of `--grid` that describes them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pdesym.arrays import Array
from pdesym.errors import PdesymError, SpecError
from pdesym.language import parse_option
from pdesym.problem.places import covers
from pdesym.problem.record import Place, Problem

MOST_POINTS = 20_000_000
USUAL_POINTS = 200_000
GRID_HELP = (
    "Items such as x=0:1:101 (from, to, count), x=::101 (the whole range), t=0.5 or t=[0,0.5,1], separated by commas."
    " A bare count serves the other coordinates."
)


@dataclass(frozen=True)
class Span:
    """Equally spaced values, with both ends. Without a count, the grid chooses one."""

    low: float
    high: float
    count: int | None = None


Choices = dict[str, Span | Array]
"""What is asked of each coordinate, in the problem's order. An array with no dimension fixes it."""
GridLike = str | int | Mapping[str, Span | ArrayLike] | None
"""The text of `--grid`, a count for every coordinate, or the values of some coordinates by name."""


@dataclass(frozen=True, eq=False)
class Grid:
    axes: dict[str, Array]
    """Each coordinate's values, in the problem's order. A fixed coordinate has a scalar and adds no dimension."""

    @property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name, values in self.axes.items() if values.ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[name]) for name in self.free)

    def points(self) -> Array:
        """[point, coordinate], with the last free coordinate running fastest."""
        lines = dict(zip(self.free, np.ix_(*(self.axes[name] for name in self.free))))
        points = np.empty((*self.shape, len(self.axes)))
        for column, values in enumerate((self.axes | lines).values()):
            points[..., column] = values
        return points.reshape(-1, len(self.axes))

    def at(self, name: str, value: float) -> "Grid":
        return Grid(self.axes | {name: np.array(value, dtype=float)})


def make_grid(problem: Problem, grid: GridLike = None) -> Grid:
    """The grid lies within each coordinate's range. On a shape, some of its points may lie outside the domain."""
    choices = parse_grid(problem, grid)
    counts = [choice.count if isinstance(choice, Span) else choice.size for choice in choices.values()]
    fixed, unset = math.prod(count for count in counts if count), counts.count(None)
    usual = int(np.clip((USUAL_POINTS / min(fixed, USUAL_POINTS)) ** (1 / max(unset, 1)), 11, 101)) | 1
    if fixed * usual**unset > MOST_POINTS:
        raise PdesymError(
            f"the grid would have more than {MOST_POINTS:,} points; "
            f"give smaller counts, or pin coordinates as in {problem.coordinates[-1].name}={problem.bounds[1, -1]:g}"
        )
    return Grid(
        {
            name: np.linspace(choice.low, choice.high, choice.count or usual) if isinstance(choice, Span) else choice
            for name, choice in choices.items()
        }
    )


def parse_grid(problem: Problem, grid: GridLike = None) -> Choices:
    """A coordinate that is not named spans its whole range."""
    whole = {c.name: Span(*ends) for c, ends in zip(problem.coordinates, problem.bounds.T.tolist())}
    if not isinstance(grid, Mapping):
        grid = _read("" if grid is None else str(grid), whole)
    choices: Choices = dict(whole)
    for name, choice in grid.items():
        _require_coordinate(name, whole)
        choices[name] = _checked(problem, name, choice)
    return choices


def _read(text: str, whole: dict[str, Span]) -> dict[str, Span | ArrayLike]:
    if len(text) > 10_000:
        raise PdesymError("the grid is longer than 10,000 characters; use ranges such as 0:1:101")
    named: dict[str, Span | ArrayLike] = {}
    count = None
    # A comma separates items unless the next bracket closes.
    for item in filter(None, map(str.strip, re.split(r",(?![^][()]*[])])", text))):
        name, equals, value = map(str.strip, item.partition("="))
        if not equals and count is None and item.isdecimal():
            count = _count(item)
            continue
        if not equals or not value or value.count(":") > 2:
            raise PdesymError(f"`{item}` cannot be read as part of a grid. {GRID_HELP}")
        _require_coordinate(name, whole)
        if name in named:
            raise PdesymError(f"the grid gives {name} twice; for several values write {name}=[a,b]")
        named[name] = _span(value, whole[name]) if ":" in value else _numbers(value)
    return {
        name: replace(choice, count=choice.count or count) if isinstance(choice, Span) else choice
        for name, choice in (whole | named).items()
    }


def _span(text: str, whole: Span) -> Span:
    low, high, count, *_ = map(str.strip, f"{text}:".split(":"))
    ends = [_numbers(end) if end else np.array(default) for end, default in ((low, whole.low), (high, whole.high))]
    if any(end.ndim for end in ends):
        raise PdesymError(f"the ends of `{text}` must be single numbers")
    return Span(float(ends[0]), float(ends[1]), _count(count) if count else None)


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 20 and int(text) > 1):
        raise PdesymError(f"a grid's count of points cannot be `{text}`; it is a whole number, at least 2")
    return int(text)


def _numbers(text: str) -> Array:
    try:
        return np.array(parse_option(f"value = {text}").value, dtype=float)
    except (SpecError, ValueError):
        raise PdesymError(f"`{text}` in the grid is not a number, such as 0.5 or pi/2, or a list of them") from None


def _require_coordinate(name: str, whole: dict[str, Span]) -> None:
    if name not in whole:
        raise PdesymError(f"the grid names `{name}`, which is not a coordinate; choose from {', '.join(whole)}")


def _checked(problem: Problem, name: str, choice: Span | ArrayLike) -> Span | Array:
    values = np.asarray([choice.low, choice.high] if isinstance(choice, Span) else choice, dtype=float)
    if values.ndim > 1 or not values.size:
        raise PdesymError(f"the grid's {name} must be one number or a flat list of them")
    axis = [c.name for c in problem.coordinates].index(name)
    points, c = np.tile(problem.bounds[0], (values.size, 1)), problem.coordinates[axis]
    points[:, axis] = values
    is_inside = covers(replace(problem, shape=None), Place(), points)
    for end, edge, side in zip((c.low, c.high), problem.bounds[:, axis], (-1, 1)):
        is_inside |= (end.is_infinite or not end.is_number) & (side * (points[:, axis] - edge) > 0)
    if len(outside := points[~is_inside, axis]):
        low, high = problem.bounds[:, axis]
        raise PdesymError(f"the grid has {name} = {outside[0]:.12g}, outside its range [{low:.12g}, {high:.12g}]")
    if (np.diff(values.ravel()) <= 0).any():
        raise PdesymError(f"the grid's values of {name} must increase")
    return choice if isinstance(choice, Span) else values
