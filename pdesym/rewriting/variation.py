"""The first variation of a functional, integrated by parts until no variation is differentiated along its own place.

It is reverse-mode differentiation of the expression tree, so a flux such as (k*u_x)_x stays a flux in the adjoint.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus
from pdesym.language.diagnostics import Mistake
from pdesym.problem.locations import is_sought, sought_parts
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm, Opaque, SpaceIntegral, expand_derivatives, normal


def no_adjoint(what: str) -> Mistake:
    return Mistake(f"cannot form the adjoint of {what}", "optimise over unknowns in place of a field", unsupported=True)


@dataclass(frozen=True)
class Range:
    """What is integrated over: the running coordinates, within a place."""

    place: Place = field(default_factory=Place)
    running: frozenset[sp.Symbol] = frozenset()

    def fixing(self, x: sp.Symbol, value: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> "Range":
        fixed = self.place.fixed | {x: value}
        pairs = tuple((y, fixed[y]) for y in symbols if y in fixed)
        return Range(replace(self.place, fixed_coordinates=pairs), self.running - {x})


class Variation:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.coordinates = problem, {c.symbol: c for c in problem.coordinates}
        self.local: dict[Place, dict[sp.Expr, sp.Expr]] = defaultdict(lambda: defaultdict(lambda: sp.S.Zero))
        """By place, the factor of the variation of each field of all coordinates, and of its derivatives off a wall."""
        self.reduced: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
        """The same for an unknown or a field of fewer coordinates, integrated over those that it lacks."""

    def add(self, factor: sp.Expr, varied: sp.Expr, over: Range) -> None:
        """The integral of `factor` times the variation of `varied`."""
        if factor == 0 or not is_sought(self.problem, varied):
            return
        if isinstance(varied, sp.Derivative):
            self._by_parts(factor, varied, over)
        elif isinstance(varied, NonlocalTerm):
            self._nonlocal(factor, varied, over)
        elif isinstance(varied, AppliedUndef | sp.Symbol):
            self._leaf(factor, varied, over)
        else:
            names = {part: sp.Dummy(real=True) for part in sought_parts(self.problem, varied)}
            plain, back = varied.xreplace(names), {name: part for part, name in names.items()}
            for part, name in names.items():
                if (slope := plain.diff(name)).has(sp.DiracDelta):
                    raise no_adjoint("a jump that depends on the solution")
                self.add(factor * slope.xreplace(back), part, over)

    def _by_parts(self, factor: sp.Expr, varied: sp.Derivative, over: Range) -> None:
        shape, symbols = self.problem.shape, self.problem.symbols
        shaped = symbols[: shape.dimension if shape else 0]
        movable = [x for x in varied.variables if x in over.running and not (over.place.surface and x in shaped)]
        if not movable or not over.place.is_plain:
            expanded = expand_derivatives(varied)
            (self._leaf if expanded == varied else self.add)(factor, expanded, over)
            return
        x, rest = movable[-1], list(varied.variables)
        rest.remove(x)
        inner = sp.Derivative(varied.expr, *rest) if rest else varied.expr
        self.add(-calculus.derivative(factor, x), inner, over)
        # What is left on an edge between two walls tells only of a singularity there.
        if over.place.is_interior and x in shaped:
            self.add(factor * normal(x), inner, replace(over, place=Place(surface=shape)))
        elif over.place.is_interior and not any(x in f.periodic for f in self.problem.fields):
            for end, sign in ((self.coordinates[x].low, -1), (self.coordinates[x].high, 1)):
                self.add(sign * factor, inner, over.fixing(x, end, symbols))

    def _nonlocal(self, factor: sp.Expr, node: NonlocalTerm, over: Range) -> None:
        if isinstance(node, LineIntegral):
            node = self._over_a_coordinate(node)
        factor, over = self._without(factor, over, {*node.bound})
        if isinstance(node, SpaceIntegral):
            for x, value in node.place.fixed_coordinates:
                over = over.fixing(x, value, self.problem.symbols)
            place = replace(node.place, fixed_coordinates=over.place.fixed_coordinates)
            over = Range(place, over.running | {*node.bound} - {*node.place.fixed})
        elif not isinstance(node, At | LineIntegral) or not all(p.is_number for p in sp.flatten(node.args[2:])):
            raise no_adjoint("a max, a delay, or a place that varies")
        elif isinstance(node, LineIntegral):
            factor *= _indicator(self.coordinates[node.bound[0]], *node.limits)
            over = replace(over, running=over.running | {*node.bound})
        else:
            for x, value in node.point.items():
                if value in (self.coordinates[x].low, self.coordinates[x].high) and not self.problem.shape:
                    over = over.fixing(x, value, self.problem.symbols)
                else:
                    factor, over = factor * sp.DiracDelta(x - value), replace(over, running=over.running | {x})
        self.add(factor, node.body, over)

    def _over_a_coordinate(self, node: LineIntegral) -> LineIntegral:
        (s,) = node.bound
        fed = {s} & {*self.coordinates} or {x for at in node.body.atoms(At) for x, v in at.point.items() if v == s}
        if len(fed) != 1 or (x := fed.pop()) in node.free_symbols:
            raise no_adjoint("an integral with a kernel")
        return LineIntegral(calculus.replaced(node.body, {s: x}.get), sp.Tuple(x), *node.limits)

    def _leaf(self, factor: sp.Expr, varied: sp.Expr, over: Range) -> None:
        bare = varied.expr if isinstance(varied, sp.Derivative) else varied
        if {*bare.args} == {*self.coordinates}:
            self.local[over.place][varied] += factor
            return
        factor, over = self._without(factor, over, {*self.coordinates} - {*bare.args})
        if over.place != Place() or varied is not bare:
            raise no_adjoint(f"a derivative or an end value of {bare.name}, which lacks a coordinate")
        self.reduced[bare] += factor

    def _without(self, factor: sp.Expr, over: Range, dropped: set[sp.Symbol]) -> tuple[sp.Expr, Range]:
        """The factor integrated over these coordinates, and the range of the others."""
        space, place = tuple(c.symbol for c in self.problem.space), over.place
        kept = tuple(pair for pair in place.fixed_coordinates if pair[0] not in dropped)
        taken = {x: value for x, value in place.fixed_coordinates if x in dropped}
        summed = [x for x in self.coordinates if x in dropped & over.running]
        if {*space} <= dropped and {*space} & over.running:
            own = replace(place, fixed_coordinates=tuple(pair for pair in taken.items() if pair[0] in space))
            factor, place = SpaceIntegral(factor, sp.Tuple(*space), Opaque(own)), Place()
            summed = [x for x in summed if x not in space]
        elif {*space} & dropped and (summed or taken) and (self.problem.shape or not place.is_plain):
            raise no_adjoint("a field that lacks a coordinate of a shape")
        for x in summed:
            factor = calculus.line_integral(factor, x, self.coordinates[x].low, self.coordinates[x].high)
        return calculus.at(factor, taken), Range(replace(place, fixed_coordinates=kept), over.running - dropped)


def _indicator(c: Coordinate, start: sp.Expr, end: sp.Expr) -> sp.Expr:
    low, high = sorted((start, end))
    tests = [c.symbol > low] * bool(low > c.low) + [c.symbol < high] * bool(high < c.high)
    return sp.Piecewise((sp.sign(end - start), sp.And(*tests)), (0, True))
