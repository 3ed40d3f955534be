"""Lower residuals to pointwise programs of the coordinates and a list of derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.compiler.programs import Program
from pdesym.geometry.shapes import Shape
from pdesym.problem.locations import is_located, is_sought
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, Extremum, Floor, LineIntegral, NonlocalTerm, expand_derivatives, rebuilt

Index = tuple[int, ...]
"""A derivative, as its sorted axes: (0, 0, 1) is twice along the first coordinate and once along the second."""
Substitutions = tuple[tuple[sp.Symbol, sp.Expr], ...]
"""New values for some coordinates. With none, it is the point itself."""
LOCATED = sp.symbols("[located]:100", real=True)


@dataclass(frozen=True, order=True)
class Derivative:
    """One number read from a field at a point: a derivative, or a fixed combination such as a Laplacian."""

    field: int
    parts: tuple[tuple[Index, float], ...] = (((), 1.0),)

    @property
    def order(self) -> int:
        return max(len(index) for index, _ in self.parts)

    @property
    def of_one(self) -> float:
        """Its value for the field 1."""
        return dict(self.parts).get((), 0.0)

    def magnification(self, wavenumbers: Array) -> Array:
        """A bound on its size for a wave of unit height, with wavenumbers along the last axis."""
        return np.asarray(sum(abs(c) * wavenumbers[..., list(index)].prod(-1) for index, c in self.parts))


@dataclass(frozen=True)
class Location:
    substitutions: Substitutions
    derivatives: tuple[Derivative, ...]
    region: Shape | None = None
    """Of its fields."""


@dataclass(frozen=True)
class Integral:
    substitutions: Substitutions
    node: NonlocalTerm
    body: "Kernel"
    located: "Kernel | None" = None
    """Gives the node's limits or its place, if those depend on the solution. `LOCATED` symbols stand for them."""


class Kernel:
    """Expressions as functions of their variables: each location's derivatives, the integrals and the unknowns.

    `watched` expressions are evaluated alongside, and never differentiated. The values of the `given` symbols follow
    those of the variables.
    """

    def __init__(
        self,
        problem: Problem,
        residuals: Sequence[sp.Expr],
        watched: Sequence[sp.Expr] = (),
        given: Sequence[sp.Symbol] = (),
    ) -> None:
        self.problem, self.given = problem, given
        self.rows = len(residuals)
        self._fields = {f.function: (number, f) for number, f in enumerate(problem.fields)}
        self._derivatives: dict[tuple[Substitutions, Derivative], sp.Dummy] = {}
        self._integrals: dict[tuple[Substitutions, NonlocalTerm], sp.Dummy] = {}
        lowered = [self._lower(expand_derivatives(sp.S(e)), {}) for e in (*residuals, *watched)]
        self.expressions = self._collapse(lowered)
        used = set().union(*(e.free_symbols for e in self.expressions))
        by_location: dict[tuple[Substitutions, Shape | None], dict[Derivative, sp.Dummy]] = {}
        for at, derivative in sorted(self._derivatives, key=lambda key: (str(key[0]), key[1])):
            if (symbol := self._derivatives[at, derivative]) in used:
                by_location.setdefault((at, problem.fields[derivative.field].region), {})[derivative] = symbol
        self.locations = [Location(at, tuple(found), region) for (at, region), found in by_location.items()]
        self.integrals = [_integral(problem, at, node) for at, node in self._integrals]
        self.unknowns = [number for number, unknown in enumerate(problem.unknowns) if unknown.symbol in used]
        self.variables = [symbol for derivatives in by_location.values() for symbol in derivatives.values()]
        self.variables += [*self._integrals.values(), *(problem.unknowns[number].symbol for number in self.unknowns)]

    @cached_property
    def columns(self) -> list[tuple[Literal["derivative", "integral", "unknown"], int, int]]:
        """Each variable's kind and number. For a derivative that is its location's, and then comes its own."""
        return [
            *(("derivative", n, own) for n, at in enumerate(self.locations) for own in range(len(at.derivatives))),
            *(("integral", number, 0) for number in range(len(self.integrals))),
            *(("unknown", number, 0) for number in self.unknowns),
        ]

    @cached_property
    def program(self) -> Program:
        return Program(self.expressions, [*self.variables, *self.given])

    @cached_property
    def partials(self) -> dict[tuple[int, int], sp.Expr]:
        """The nonzero derivatives of the residuals, by row and variable."""
        return {
            (row, column): slope
            for row, residual in enumerate(self.expressions[: self.rows])
            for column, variable in enumerate(self.variables)
            if (slope := _pointwise(_partial(residual, variable))) != 0
        }

    @cached_property
    def partials_program(self) -> Program:
        return Program(list(self.partials.values()), [*self.variables, *self.given])

    @cached_property
    def is_linear(self) -> bool:
        return self.is_linear_in(self.variables) and all(integral.body.is_linear for integral in self.integrals)

    @cached_property
    def has_fixed_partials(self) -> bool:
        return self.is_linear and not any(slope.has(*self.given) for slope in self.partials.values())

    def is_linear_in(self, variables: Sequence[sp.Symbol]) -> bool:
        # A jump such as sign(u) has a zero slope, yet is not linear.
        stepped = (
            node for e in self.expressions[: self.rows] for node in e.atoms(sp.Heaviside, sp.sign, sp.Rel, Floor)
        )
        slopes = (slope for (_, column), slope in self.partials.items() if self.variables[column] in variables)
        return not any(node.has(*variables) for node in (*slopes, *stepped))

    def _lower(self, node: sp.Expr, substitutions: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        if isinstance(node, AppliedUndef | sp.Derivative):
            return self._derivative(node, substitutions)
        if isinstance(node, At) and not is_located(self.problem, node):
            point = {x: value.xreplace(substitutions) for x, value in node.point.items()}
            return self._lower(node.body, substitutions | point)
        if isinstance(node, NonlocalTerm):
            return self._variable(node, substitutions) + sp.Add(*self._shifts(node, substitutions))
        if isinstance(node, sp.DiracDelta):
            return sp.S.Zero
        if not node.args:
            return substitutions.get(node, node)
        return rebuilt(node, lambda argument: self._lower(argument, substitutions))

    def _variable(self, node: NonlocalTerm, substitutions: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        return self._integrals.setdefault((_frozen(substitutions), node), sp.Dummy(real=True))

    def _shifts(self, node: NonlocalTerm, substitutions: dict[sp.Symbol, sp.Expr]) -> Iterator[sp.Expr]:
        """A place that depends on the solution stays where it was when the kernel was bound. These terms are zero
        there, and are the first-order change as it moves on."""
        if isinstance(node, At):
            moves = [(x, value, node.body.diff(x), node) for x, value in node.point.items()]
        else:
            ends = zip(node.limits, (-1, 1)) if isinstance(node, LineIntegral) else ()
            moves = [
                (node.bound[0], end, sign * node.body, At(node.body, node.args[1], sp.Tuple(end))) for end, sign in ends
            ]
        for x, value, slope, there in (move for move in moves if is_sought(self.problem, move[1])):
            rate, where = (self._variable(At(body, *there.args[1:]), substitutions) for body in (slope, x))
            yield rate * (self._lower(value, substitutions) - where)

    @cached_property
    def is_located(self) -> bool:
        return any(integral.located or integral.body.is_located for integral in self.integrals)

    def _derivative(self, node: sp.Expr, substitutions: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        function, variables = (node.expr, node.variables) if isinstance(node, sp.Derivative) else (node, ())
        number, field = self._fields[function]
        # A field with fewer arguments than there are coordinates is the network's slice through a fixed value.
        absent = {c.symbol: (c.low + c.high) / 2 for c in self.problem.coordinates if c.symbol not in field.arguments}
        derivative = Derivative(number, ((tuple(sorted(map(self.problem.symbols.index, variables))), 1.0),))
        return self._derivatives.setdefault((_frozen(substitutions | absent), derivative), sp.Dummy(real=True))

    def _collapse(self, expressions: list[sp.Expr]) -> list[sp.Expr]:
        """Merge derivatives of second and higher order that enter one expression only, with constant factors."""
        groups: dict[tuple[int, Substitutions, int], dict[Derivative, sp.Expr]] = {}
        for (at, derivative), symbol in self._derivatives.items():
            rows = [row for row, e in enumerate(expressions) if derivative.order > 1 and symbol in e.free_symbols]
            if len(rows) == 1 and (factor := _partial(expressions[rows[0]], symbol)).is_number and factor != 0:
                groups.setdefault((rows[0], at, derivative.field), {})[derivative] = factor
        for (row, at, field), factors in groups.items():
            if len(factors) > 1:
                merged = Derivative(field, tuple(sorted((d.parts[0][0], float(c)) for d, c in factors.items())))
                rest = expressions[row].xreplace({self._derivatives[at, d]: 0 for d in factors})
                expressions[row] = rest + self._derivatives.setdefault((at, merged), sp.Dummy(real=True))
        return expressions


def _partial(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return sp.Add(*(part.diff(variable) for part in sp.Add.make_args(expression) if variable in part.free_symbols))


def _pointwise(expression: sp.Expr) -> sp.Expr:
    return expression.xreplace(dict.fromkeys(expression.atoms(sp.DiracDelta), sp.S.Zero))


def _frozen(substitutions: dict[sp.Symbol, sp.Expr]) -> Substitutions:
    return tuple(sorted(substitutions.items(), key=lambda pair: pair[0].name))


def _integral(problem: Problem, substitutions: Substitutions, node: NonlocalTerm) -> Integral:
    body = Kernel(problem, [node.body], [node.criterion, *node.where] if isinstance(node, Extremum) else ())
    if not is_located(problem, node):
        return Integral(substitutions, node, body)
    places = node.values if isinstance(node, At) else node.limits
    names = LOCATED[: len(places)]
    node = node.func(*node.args[:2], *([sp.Tuple(*names)] if isinstance(node, At) else names))
    return Integral(substitutions, node, body, Kernel(problem, places))
