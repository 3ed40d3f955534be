"""The Problem record: a spec after parsing and lowering.

Vectors, complex fields, `lap`, `u_n`, `let`, `exact(...)` and `manufacture` are gone by this point. What is left
is real scalar equations, each with one place. Positions take no part in equality.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import Diagnostic, Position
from pdesym.geometry.shapes import Shape
from pdesym.problem.latex import Printer
from pdesym.symbolic.units import Dimension

Value = bool | int | float | str | tuple["Value", ...]
"""What an `option` or a stage's argument can be. A bare word is a string."""
OBJECTIVE = "objective"
"""The name under which an objective's value is reported, unless an output has taken it."""


@dataclass(frozen=True)
class Coordinate:
    """An input of the solution. On a shape, `low` and `high` are those of its bounding box.

    An end may be infinite, or hold time, params, unknowns and fields of those. The solver takes only constant ones.
    """

    symbol: sp.Symbol
    role: Literal["space", "time", "param"]
    low: sp.Expr
    high: sp.Expr
    position: Position = field(default=Position(), compare=False)
    window: tuple[float, float] | None = field(default=None, compare=False)
    """Set if an end is no finite constant: the range that pictures show."""
    stands_for: sp.Expr | None = field(default=None, compare=False)
    """After a change of variables: the coordinate as the spec has it, in terms of this one."""

    @property
    def name(self) -> str:
        return str(self.symbol.name)

    def stated(self, value: sp.Expr | float) -> sp.Expr:
        """A value, as the spec has it."""
        found = sp.S(value) if self.stands_for is None else self.stands_for.subs(self.symbol, value)
        return sp.sign(2 * value - self.low - self.high) * sp.oo if found.has(sp.zoo) else found

    @property
    def is_infinite(self) -> bool:
        """Whether the spec's range is."""
        return any(self.stated(end).is_infinite for end in (self.low, self.high))


@dataclass(frozen=True)
class Field:
    """A real unknown function. A complex field `psi` is the two fields `psi_re` and `psi_im`, with `part_of` set."""

    name: str
    arguments: tuple[sp.Symbol, ...]
    region: Shape | None = None
    periodic: tuple[sp.Symbol, ...] = ()
    part_of: str | None = None
    position: Position = field(default=Position(), compare=False)

    @property
    def function(self) -> sp.Expr:
        """The field as it stands in expressions: always applied to its own arguments."""
        return sp.Function(self.name, real=True)(*self.arguments)


@dataclass(frozen=True)
class Unknown:
    """A constant to infer, or an eigenvalue (whose guess is 0).

    With complex fields an eigenvalue is two of these: its real part under its own name, then its imaginary part.
    """

    symbol: sp.Symbol
    guess: sp.Expr
    eigenvalue: bool = False
    position: Position = field(default=Position(), compare=False)
    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    part_of: str | None = None
    """A complex unknown `Z` is the two unknowns `Z_re` and `Z_im`."""

    @property
    def is_bounded(self) -> bool:
        return bool(self.low.is_finite or self.high.is_finite)


@dataclass(frozen=True)
class Place:
    """A set of points of the closed domain: those that meet every restriction. `Place()` is the whole domain.

    A face of a box domain fixes a coordinate. On a shape, a piece of boundary is a `surface`, narrowed by `on` and
    `predicate`.
    """

    fixed_coordinates: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    """Coordinates held at a constant, in the order of the problem's coordinates."""
    inside: Shape | None = None
    surface: Shape | None = None
    """The points lie on this shape's boundary, and the symbols `nodes.normal(x)` point out of it."""
    on: tuple[Shape, ...] = ()
    """They also lie on the boundary of each of these."""
    predicate: sp.Basic = sp.true
    """A condition on the coordinates. It holds an equality only together with `surface`."""
    without: tuple["Place", ...] = ()

    @property
    def fixed(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(self.fixed_coordinates)

    @property
    def is_plain(self) -> bool:
        """Whether it does no more than fix coordinates."""
        return self == Place(self.fixed_coordinates)

    @property
    def is_interior(self) -> bool:
        return not self.fixed_coordinates and self.surface is None


@dataclass(frozen=True)
class Equation:
    """`lhs = rhs` at every point of `place`. One line of a spec may give several.

    Fields and coordinates stay symbolic: `u_x(1, t) = x` is `Derivative(u(x, t), x) = x` with x fixed at 1.
    A value taken elsewhere is a `nodes.At`. The derivative of an expression that holds a field stays unevaluated,
    so that `(k*u_x)_x` keeps its flux; `nodes.expand_derivatives` carries it out.
    """

    lhs: sp.Expr
    rhs: sp.Expr
    place: Place = Place()
    position: Position = field(default=Position(), compare=False)

    @property
    def residual(self) -> sp.Expr:
        return self.lhs - self.rhs


@dataclass(frozen=True)
class Definition:
    """A named expression: a field's exact solution or guess, a manufactured source, or an output."""

    name: str
    expression: sp.Expr
    position: Position = field(default=Position(), compare=False)


@dataclass(frozen=True)
class Event:
    """Whenever `condition` turns true, each target takes its value, as worked out just before."""

    condition: sp.Basic
    targets: tuple[sp.Expr, ...]
    """Fields, or their time derivatives."""
    values: tuple[sp.Expr, ...]
    position: Position = field(default=Position(), compare=False)


@dataclass(frozen=True)
class Optimisation:
    expression: sp.Expr
    sign: Literal[1, -1]
    """Their product is to be minimised."""
    position: Position = field(default=Position(), compare=False)

    @property
    def keyword(self) -> str:
        return "minimise" if self.sign > 0 else "maximise"


@dataclass(frozen=True)
class Observations:
    """The rows of a `data` file. Columns are named after coordinates and fields; NaN marks a missing value."""

    path: str
    columns: Mapping[str, Array] = field(compare=False)
    position: Position = field(default=Position(), compare=False)
    dimensions: Mapping[str, Dimension] = field(default_factory=dict, compare=False)
    """Of the columns whose header gives a unit. The values are in SI."""


@dataclass(frozen=True)
class Option:
    name: str
    value: Value
    position: Position = field(default=Position(), compare=False)


@dataclass(frozen=True)
class StageCall:
    name: str
    arguments: tuple[tuple[str, Value], ...] = ()
    position: Position = field(default=Position(), compare=False)


@dataclass(frozen=True)
class Source:
    """All that is needed to parse the problem again."""

    text: str = ""
    name: str = "<spec>"
    constants: Mapping[str, str] = field(default_factory=dict)
    """Values that replace those of `let` lines, as text."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The contents of each file that the spec names, by the path as it is written there."""
    legacy_files: bool = False
    """Read the files as a run of format 1 did, so that it stays the problem that was solved: tables are plain splines,
    and neither stray quotation marks nor overlapping bodies are looked for."""


@dataclass(frozen=True)
class Problem:
    coordinates: tuple[Coordinate, ...]
    """Space, then time, then params. Arrays of points have their columns in this order."""
    fields: tuple[Field, ...]
    equations: tuple[Equation, ...]
    shape: Shape | None = None
    """The domain of the first `shape.dimension` coordinates; None if the domain is a box."""
    system: Literal["cartesian", "polar", "cylindrical", "spherical"] = "cartesian"
    measure: sp.Expr = sp.S.One
    """The volume element of the coordinate system."""
    unknowns: tuple[Unknown, ...] = ()
    data: tuple[Observations, ...] = ()
    exact: tuple[Definition, ...] = ()
    sources: tuple[Definition, ...] = ()
    """What each `manufacture` name came to. The equations already hold these expressions."""
    outputs: tuple[Definition, ...] = ()
    options: tuple[Option, ...] = ()
    stages: tuple[StageCall, ...] = ()
    guesses: tuple[Definition, ...] = ()
    """One for each real field that has a guess, in that field's coordinates alone."""
    histories: tuple[Definition, ...] = ()
    """Fields before the range of time begins, for delays to read."""
    events: tuple[Event, ...] = ()
    optimisation: Optimisation | None = None
    penalties: tuple[Definition, ...] = ()
    """The components of what `regularise` keeps small."""
    starts_as_a_point: bool = False
    """After a change of variables: whether the domain does, so that the fields have no initial values."""
    is_in_si: bool = field(default=False, compare=False)
    """Whether the spec uses units, so that those of its files are converted."""
    units: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By name, the SI unit of each coordinate, field, unknown and output whose dimension is known."""
    notes: tuple[Diagnostic, ...] = field(default=(), compare=False)
    """Warnings and remarks from parsing: an unused name, a field made periodic."""
    source: Source = field(default=Source(), compare=False, repr=False)

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(c.symbol for c in self.coordinates)

    @property
    def space(self) -> tuple[Coordinate, ...]:
        return tuple(c for c in self.coordinates if c.role == "space")

    @property
    def time(self) -> Coordinate | None:
        return next((c for c in self.coordinates if c.role == "time"), None)

    @property
    def spacetime(self) -> tuple[Coordinate, ...]:
        """The coordinates that are not params."""
        return tuple(c for c in self.coordinates if c.role != "param")

    @property
    def is_eigenproblem(self) -> bool:
        return any(unknown.eigenvalue for unknown in self.unknowns)

    def _repr_latex_(self) -> str:
        return r"$$\begin{gathered}" + r" \\ ".join(to_latex(self)) + r"\end{gathered}$$"

    @cached_property
    def bounds(self) -> Array:
        """The bounding box: lower corner in row 0, upper corner in row 1."""
        return np.array([c.window or (float(c.low), float(c.high)) for c in self.coordinates]).T.copy()


def to_latex(problem: Problem) -> list[str]:
    """The domain, the placed equations, the guesses, the exact solution and the outputs: a line each, with no `$`."""
    printer = Printer(problem.system, problem.shape)
    latex = printer.doprint
    shaped = problem.shape.dimension if problem.shape else 0
    ranges = [rf"\left({', '.join(map(latex, problem.symbols[:shaped]))}\right) \in \Omega"] if shaped else []
    ranges += [rf"{latex(c.symbol)} \in {printer.interval(c.low, c.high)}" for c in problem.coordinates[shaped:]]
    lines = []
    for equation in problem.equations:
        place, word = printer.place(equation.place), "in" if equation.place.is_interior else "on"
        qualifier = rf" \quad \mathrm{{{word}}}\ {place}" if place else ""
        lines.append(f"{latex(equation.lhs)} = {latex(equation.rhs)}{qualifier}")
    for f in problem.fields:
        lines += [rf"{latex(sp.Symbol(f.name))}\ \mathrm{{periodic\ in}}\ {latex(x)}" for x in f.periodic]
    for event in problem.events:
        changes = r",\ ".join(rf"{latex(a)} \leftarrow {latex(b)}" for a, b in zip(event.targets, event.values))
        lines.append(rf"\mathrm{{when}}\ {latex(event.condition)}:\ {changes}")
    lines += [rf"\mathrm{{{o.keyword}}}\ {latex(o.expression)}" for o in [problem.optimisation] if o]
    lines += [rf"\mathrm{{regularise}}\ {latex(d.expression)}" for d in problem.penalties]
    for word, definitions in (("history", problem.histories), ("guess", problem.guesses), ("exact", problem.exact)):
        lines += [rf"\mathrm{{{word}:}}\ {latex(sp.Symbol(d.name))} = {latex(d.expression)}" for d in definitions]
    lines += [f"{latex(sp.Symbol(d.name))} = {latex(d.expression)}" for d in problem.outputs]
    shapes = [f"{name} = {printer.outline(shape)}" for shape, name in printer.shapes.items()]
    return [r",\quad ".join(ranges), *shapes, *lines]
