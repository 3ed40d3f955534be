"""The sides of a domain or a region, and which conditions hold on them."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from pdesym.analysis.structure import Equations, JetEquation
from pdesym.arrays import Array, Flags
from pdesym.geometry.shapes import Shape
from pdesym.language import expression_text
from pdesym.problem import places
from pdesym.problem.record import Coordinate, Field, Place, Problem

SAMPLES = 96


@dataclass(frozen=True, eq=False)
class Side:
    """A cut across one coordinate, or the boundary of a shape, with points scattered over it."""

    points: Array
    coordinate: Coordinate | None = None
    value: sp.Expr | None = None
    shape: Shape | None = None

    @property
    def name(self) -> str:
        c = self.coordinate
        return "the boundary" if c is None else f"{c.name} = {expression_text(c.stated(self.value))}"


def within(problem: Problem, place: Place, points: Array) -> Flags:
    """Which points of the domain a place holds."""
    return np.ones(len(points), dtype=bool) if place == Place() else places.covers(problem, place, points)


def holds(problem: Problem, place: Place, side: Side) -> Flags:
    """At which points of a side a place lies along it, and does not just meet it in an edge."""
    fixed = {x: v for x, v in place.fixed_coordinates if problem.coordinates[problem.symbols.index(x)].role != "param"}
    nowhere = np.zeros(len(side.points), dtype=bool)
    if side.coordinate is not None:
        if fixed and fixed != {side.coordinate.symbol: side.value}:
            return nowhere
        if fixed and place.is_plain:
            return ~nowhere
        if not fixed and (place.surface is None or side.coordinate.role == "time"):
            return nowhere
    elif len(fixed) + (place.surface is not None) != 1 or (problem.time and problem.time.symbol in fixed):
        return nowhere
    return places.covers(problem, place, side.points)


class Support:
    """The sides of the part of the domain in which a field lives."""

    def __init__(self, problem: Problem, region: Shape | None) -> None:
        self.problem, self.shape = problem, region or problem.shape
        self.place = Place(inside=region)
        self.interior = places.scattered(problem, self.place, SAMPLES)
        self.axes = problem.spacetime[self.shape.dimension if self.shape else 0 :]
        """The coordinates along which the part is a plain range."""
        self.wall = None
        if self.shape is not None:
            self.wall = Side(places.scattered(problem, Place(surface=self.shape), 4 * SAMPLES), shape=self.shape)

    def cut(self, coordinate: Coordinate, value: sp.Expr) -> Side:
        """All cuts across one coordinate have their points in the same rows."""
        points = self.interior.copy()
        points[:, self.problem.coordinates.index(coordinate)] = float(value)
        return Side(points, coordinate, value)

    def is_axis(self, coordinate: Coordinate, end: sp.Expr) -> bool:
        """Whether the coordinate system shrinks this end to a line or a point."""
        return bool(self.problem.measure.xreplace({coordinate.symbol: end}) == 0)

    def sides(self, field: Field) -> list[Side]:
        """The sides in space that are not a periodic end or an axis."""
        open_axes = (c for c in self.axes if c.role == "space" and c.symbol in {*field.arguments} - {*field.periodic})
        sides = [self.cut(c, end) for c in open_axes for end in (c.low, c.high) if not self.is_axis(c, end)]
        if self.wall is None or self.shape is None:
            return sides
        points = self.wall.points
        for axis, c in enumerate(self.problem.coordinates[: self.shape.dimension]):
            for end in (end for end in (c.low, c.high) if c.symbol in field.periodic or self.is_axis(c, end)):
                points = points[np.abs(points[:, axis] - float(end)) > self.shape.slack()]
        return [Side(points, shape=self.shape), *sides] if len(points) else sides


@dataclass(frozen=True)
class Coverage:
    """The lines that give a field conditions on one side."""

    field: str
    side: str
    lines: tuple[int, ...]
    is_whole: bool

    def __str__(self) -> str:
        lines = f"line{'s' * (len(self.lines) > 1)} {', '.join(map(str, self.lines))}" if self.lines else "no condition"
        return f"{self.field} on {self.side}: {lines}{', in part' if self.lines and not self.is_whole else ''}"


def coverage(support: Support, field: Field, conditions: Equations) -> list[Coverage]:
    """Every side in space, and each end of time that has a condition."""
    problem, found = support.problem, []
    own = [eq for eq in conditions if field.name in eq.fields]
    ends = [support.cut(c, end) for c in support.axes if c.role == "time" for end in (c.low, c.high)]
    for side in (*ends, *support.sides(field)):
        masks = [(eq.position.line, constrained(problem, eq, side)) for eq in own]
        lines = tuple(sorted({line for line, mask in masks if mask.any()}))
        if lines or side not in ends:
            is_whole = bool(lines) and bool(np.any([mask for _, mask in masks], axis=0).all())
            found.append(Coverage(field.part_of or field.name, side.name, lines, is_whole))
    return found


def constrained(problem: Problem, eq: JetEquation, side: Side) -> Flags:
    """Where a condition holds on a side; all of it, if the condition takes its value there from another side."""
    if side.coordinate is not None:
        place = sp.Tuple(side.coordinate.symbol), sp.Tuple(side.value)
        if any(node.args[1:] == place for node in eq.nonlocal_terms.values()):
            return np.ones(len(side.points), dtype=bool)
    return holds(problem, eq.place, side)
