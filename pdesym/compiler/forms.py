"""Lower residuals to pointwise programs of the coordinates and a list of derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.compiler.programs import Program
from pdesym.errors import PdesymError
from pdesym.problem.nodes import At, Binder, LineIntegral, expand_derivatives
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Shape

Index = tuple[int, ...]
"""A derivative, as its sorted axes: (0, 0, 1) is twice along the first coordinate and once along the second."""
Moves = tuple[tuple[sp.Symbol, sp.Expr], ...]
"""New values for some coordinates. No moves is the point itself."""


@dataclass(frozen=True, order=True)
class Tap:
    """One number read from a field at a point: a derivative, or a fixed combination such as a Laplacian."""

    field: int
    parts: tuple[tuple[Index, float], ...] = (((), 1.0),)

    @property
    def order(self) -> int:
        return max(len(index) for index, _ in self.parts)


@dataclass(frozen=True)
class Site:
    moves: Moves
    taps: tuple[Tap, ...]
    region: Shape | None = None
    """Of its fields."""


@dataclass(frozen=True)
class Integral:
    moves: Moves
    node: Binder
    body: "Form"


class Form:
    """Expressions as functions of their variables: the taps of each site, then the integrals, then the unknowns.

    `watched` expressions are evaluated alongside, and never differentiated.
    """

    def __init__(self, problem: Problem, residuals: Sequence[sp.Expr], watched: Sequence[sp.Expr] = ()) -> None:
        self.problem = problem
        self.rows = len(residuals)
        self._fields = {f.function: (number, f) for number, f in enumerate(problem.fields)}
        self._taps: dict[tuple[Moves, Tap], sp.Dummy] = {}
        self._integrals: dict[tuple[Moves, Binder], sp.Dummy] = {}
        lowered = [self._lower(expand_derivatives(sp.S(e)), {}) for e in (*residuals, *watched)]
        self.expressions = self._collapse(lowered)
        used = set().union(*(e.free_symbols for e in self.expressions))
        by_site: dict[tuple[Moves, Shape | None], dict[Tap, sp.Dummy]] = {}
        for (moves, tap), symbol in sorted(self._taps.items(), key=lambda item: (str(item[0][0]), item[0][1])):
            if symbol in used:
                by_site.setdefault((moves, problem.fields[tap.field].region), {})[tap] = symbol
        self.sites = [Site(moves, tuple(taps), region) for (moves, region), taps in by_site.items()]
        self.integrals = [Integral(moves, node, Form(problem, [node.body])) for moves, node in self._integrals]
        self.unknowns = [number for number, unknown in enumerate(problem.unknowns) if unknown.symbol in used]
        self.variables = [
            *(symbol for taps in by_site.values() for symbol in taps.values()),
            *self._integrals.values(),
            *(problem.unknowns[number].symbol for number in self.unknowns),
        ]

    @cached_property
    def program(self) -> Program:
        return Program(self.expressions, self.variables)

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
    def slopes(self) -> Program:
        return Program(list(self.partials.values()), self.variables)

    @cached_property
    def is_linear(self) -> bool:
        # A jump such as sign(u) has a zero slope, yet is not linear.
        stepped = (node for e in self.expressions[: self.rows] for node in e.atoms(sp.Heaviside, sp.sign, sp.Rel))
        constant = not any(node.has(*self.variables) for node in (*self.partials.values(), *stepped))
        return constant and all(integral.body.is_linear for integral in self.integrals)

    def _lower(self, node: sp.Expr, moves: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        if isinstance(node, AppliedUndef | sp.Derivative):
            return self._tap(node, moves)
        if isinstance(node, At):
            _require_known(self.problem, node.values)
            return self._lower(node.body, moves | {x: v.xreplace(moves) for x, v in zip(node.bound, node.values)})
        if isinstance(node, Binder):
            _require_known(self.problem, node.limits if isinstance(node, LineIntegral) else ())
            return self._integrals.setdefault((_frozen(moves), node), sp.Dummy(real=True))
        if isinstance(node, sp.DiracDelta):
            return sp.S.Zero
        if not node.args:
            return moves.get(node, node)
        return _rebuilt(node, lambda argument: self._lower(argument, moves))

    def _tap(self, node: sp.Expr, moves: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        function, variables = (node.expr, node.variables) if isinstance(node, sp.Derivative) else (node, ())
        number, field = self._fields[function]
        # A field with fewer arguments than there are coordinates is the network's slice through a fixed value.
        absent = {c.symbol: (c.low + c.high) / 2 for c in self.problem.coordinates if c.symbol not in field.arguments}
        tap = Tap(number, ((tuple(sorted(map(self.problem.symbols.index, variables))), 1.0),))
        return self._taps.setdefault((_frozen(moves | absent), tap), sp.Dummy(real=True))

    def _collapse(self, expressions: list[sp.Expr]) -> list[sp.Expr]:
        """Merge derivatives of second and higher order that enter one expression only, with constant factors."""
        groups: dict[tuple[int, Moves, int], dict[Tap, sp.Expr]] = {}
        for (moves, tap), symbol in self._taps.items():
            rows = [row for row, e in enumerate(expressions) if symbol in e.free_symbols] if tap.order > 1 else []
            if len(rows) == 1 and (factor := _partial(expressions[rows[0]], symbol)).is_number and factor != 0:
                groups.setdefault((rows[0], moves, tap.field), {})[tap] = factor
        for (row, moves, field), factors in groups.items():
            if len(factors) > 1:
                merged = Tap(field, tuple(sorted((tap.parts[0][0], float(c)) for tap, c in factors.items())))
                rest = expressions[row].xreplace({self._taps[moves, tap]: 0 for tap in factors})
                expressions[row] = rest + self._taps.setdefault((moves, merged), sp.Dummy(real=True))
        return expressions


def _partial(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return sp.Add(*(part.diff(variable) for part in sp.Add.make_args(expression) if variable in part.free_symbols))


def _rebuilt(node: sp.Expr, change: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    arguments = tuple(map(change, node.args))
    return node if arguments == node.args else node.func(*arguments)


def _pointwise(expression: sp.Expr) -> sp.Expr:
    return expression.xreplace(dict.fromkeys(expression.atoms(sp.DiracDelta), sp.S.Zero))


def _frozen(moves: dict[sp.Symbol, sp.Expr]) -> Moves:
    return tuple(sorted(moves.items(), key=lambda move: move[0].name))


def _require_known(problem: Problem, places: Sequence[sp.Expr]) -> None:
    if any(place.has(AppliedUndef, *(unknown.symbol for unknown in problem.unknowns)) for place in places):
        raise PdesymError("a field's argument or an integral's limit cannot depend on a field or an unknown")
