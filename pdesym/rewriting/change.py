"""A change of variables to coordinates with constant ranges. The fields and the coordinates keep their symbols."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import TypeVar

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus
from pdesym.language.diagnostics import Mistake, located
from pdesym.problem.interfaces import order
from pdesym.problem.locations import is_sought
from pdesym.problem.record import Coordinate, Definition, Equation, Observations, Optimisation, Place, Problem
from pdesym.rewriting import infinity
from pdesym.rewriting.lengths import diffusion_length
from pdesym.rewriting.maps import Map, Parameters, infinite, initial_values, map_of, starts_as_a_point
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, Opaque, SpaceIntegral, expand_derivatives, rebuilt
from pdesym.symbolic.numeric import evaluate

Line = TypeVar("Line", Definition, Optimisation)
Values = Mapping[sp.Symbol, sp.Expr]


class ChangeOfVariables:
    def __init__(self, stated: Problem, parameters: Parameters) -> None:
        self.stated, self.coordinates = stated, {c.symbol: c for c in stated.coordinates}
        self.maps: dict[sp.Symbol, Map] = {}
        self.growths: dict[str, sp.Expr] = {}
        """By field: the factor that is taken out of one that grows toward infinity."""
        self._variables: dict[sp.Symbol, tuple[sp.Symbol, sp.Expr]] = {}
        """Those now being integrated over: the coordinate that each is a value of, and what it stands for."""
        for c in reversed(stated.coordinates):
            if found := map_of(c, self.expression(c.low), self.expression(c.high), parameters):
                self.maps[c.symbol] = found
        for equation in stated.equations:
            with located(equation.position):
                self._allow_growth(equation)

    def problem(self, is_literal: bool) -> Problem:
        stated = self.stated
        if not self.maps and not any(node.has(sp.oo, -sp.oo) for node in _line_integrals(stated)):
            return stated
        equations: list[Equation] = []
        for equation in stated.equations:
            with located(equation.position):
                equations += self._equations(equation, is_literal)
        ends = {
            x: {"low": m.low, "high": m.high, "window": None, "stands_for": m.forward} for x, m in self.maps.items()
        }
        events = [
            replace(e, condition=self.expression(e.condition), values=tuple(map(self._assigned, e.targets, e.values)))
            for e in stated.events
        ]
        return replace(
            stated,
            starts_as_a_point=bool(self._opening),
            coordinates=tuple(replace(c, **ends.get(c.symbol, {})) for c in stated.coordinates),
            equations=tuple(equations),
            measure=self._measure(),
            data=tuple(map(self._observations, stated.data)),
            exact=tuple(map(self._solution, stated.exact)),
            guesses=(*map(self._solution, stated.guesses), *self._openings()),
            sources=tuple(map(self._line, stated.sources)),
            outputs=tuple(map(self._line, stated.outputs)),
            penalties=tuple(map(self._line, stated.penalties)),
            events=tuple(events),
            optimisation=stated.optimisation and self._line(stated.optimisation),
        )

    def expression(self, expression: sp.Basic) -> sp.Basic:
        @cache
        def visit(node: sp.Basic) -> sp.Basic:
            if node.is_Symbol:
                return self._variables[node][1] if node in self._variables else self._forward(node)
            if isinstance(node, AppliedUndef):
                return self.growths.get(node.name, 1) * node
            if isinstance(node, sp.Derivative):
                return reduce(self._derivative, node.variables, visit(node.expr))
            if isinstance(node, At):
                return self._at(node)
            if isinstance(node, LineIntegral):
                return self._line_integral(node)
            if isinstance(node, SpaceIntegral):
                volume = sp.Mul(*(self._slope(x) for x in node.bound if x not in node.place.fixed))
                return SpaceIntegral(
                    self._on(visit(node.body) * volume, node.place.fixed), node.args[1], Opaque(self.place(node.place))
                )
            if isinstance(node, Extremum):
                return Extremum(
                    visit(node.body), node.args[1], Opaque(self.place(node.place)), *map(visit, node.args[3:])
                )
            return rebuilt(node, visit)

        return visit(expression)

    def place(self, place: Place) -> Place:
        fixed, predicate = self.reference(place.fixed), self.expression(place.predicate)
        if not all(value.is_number for value in fixed.values()) or is_sought(self.stated, predicate):
            fix = "give it at an end, or write a value as in u(0.5, t) and end the line with `in domain`"
            raise Mistake("this place does not stay where it is within a range that moves", fix, unsupported=True)
        pairs = tuple((x, fixed[x]) for x, _ in place.fixed_coordinates)
        return replace(
            place, fixed_coordinates=pairs, predicate=predicate, without=tuple(map(self.place, place.without))
        )

    def reference(self, point: Values) -> dict[sp.Symbol, sp.Expr]:
        """The reference coordinates of a point, whose own are expressions as the spec states them."""
        found: dict[sp.Symbol, sp.Expr] = {}
        for x in (x for x in reversed(self.coordinates) if x in point):
            c, value, own = self.coordinates[x], point[x], self.maps.get(x)
            others = {y: at for y, at in point.items() if y != x}
            if own and value in (ends := [calculus.at(end, others) for end in (c.low, c.high)]):
                found[x] = (own.low, own.high)[ends.index(value)]
            elif own and x in (value, self._variables.get(value, [None])[0]) and not own.forward.has(*others):
                found[x] = value
            else:
                value = self.expression(value)
                found[x] = own.inverse(value, lambda end: calculus.at(end, found)) if own else value
        return found

    def _forward(self, x: sp.Symbol) -> sp.Expr:
        return self.maps[x].forward if x in self.maps else x

    def _slope(self, x: sp.Symbol) -> sp.Expr:
        return sp.factor(self._forward(x).diff(x))

    def _moving_with(self, y: sp.Symbol) -> list[sp.Symbol]:
        return [x for x, own in self.maps.items() if x != y and own.forward.has(y)]

    def _derivative(self, expression: sp.Expr, y: sp.Symbol) -> sp.Expr:
        """Along a stated coordinate, at fixed values of the other stated ones."""
        carried = sum(self._forward(x).diff(y) * self._derivative(expression, x) for x in self._moving_with(y))
        return (calculus.derivative(expression, y) - carried) / self._slope(y)

    def _on(self, expression: sp.Expr, point: Values) -> sp.Expr:
        """The limit, where the point is at infinity."""
        for x, end in ((x, end) for x, end in point.items() if end.is_infinite):
            expression = infinity.value_of(self._laurent(expression, x, end))
        return expression

    def _laurent(self, expression: sp.Expr, x: sp.Symbol, end: sp.Expr) -> list[sp.Expr]:
        return infinity.laurent(expression, x, self.maps[x].high if end > 0 else self.maps[x].low, bool(end > 0))

    def _at(self, node: At) -> sp.Expr:
        held = {x: x for y in node.bound for x in self._moving_with(y) if x in node.body.free_symbols}
        return calculus.at(self._on(self.expression(node.body), node.point), self.reference(held | node.point))

    def _line_integral(self, node: LineIntegral) -> sp.Expr:
        """Over the reference coordinate that its variable is a value of, so that the cells' faces stay in sight."""
        (s,), outer = node.bound, self._variables
        fed = [s, *(x for at in sp.ordered(node.body.atoms(At)) for x, value in at.point.items() if value == s)]
        if any(x in node.body.free_symbols for x in self._moving_with(s)):
            raise Mistake(f"an integral over {s} cannot stay at a place that may leave the domain", unsupported=True)
        within = next((x for x in fed if x in self.maps), None)
        if within is not None:
            limits, stands_for = (
                [self.reference({within: end})[within] for end in node.limits],
                self._forward(within).subs(within, s),
            )
        else:
            limits, stands_for = list(map(self.expression, node.limits)), s
            if any(end.is_infinite for end in limits):
                sign = 1 if limits[1] is sp.oo or limits[0] is -sp.oo else -1
                own = infinite(s, limits[::sign][0], limits[::sign][1], sp.S.One)
                limits, stands_for = [own.low, own.high][::sign], own.forward
        self._variables = outer | {s: (within, stands_for)} if s not in self.coordinates or within is None else outer
        try:
            return calculus.line_integral(
                _factored(self.expression(node.body), s, limits[1]) * sp.factor(stands_for.diff(s)), s, *limits
            )
        finally:
            self._variables = outer

    def _equations(self, equation: Equation, is_literal: bool) -> list[Equation]:
        """A limit at infinity is zero if its poles and its finite part are. What any field meets is left out."""
        place = self.place(equation.place)
        if not is_literal and (factor := self._denominator(equation.residual)) != 1:
            return [replace(equation, lhs=factor * self.expression(equation.residual), rhs=sp.S.Zero, place=place)]
        if is_literal or not any(end.is_infinite for end in equation.place.fixed.values()):
            return [
                replace(equation, lhs=self.expression(equation.lhs), rhs=self.expression(equation.rhs), place=place)
            ]
        return [replace(equation, lhs=part, rhs=sp.S.Zero, place=place) for part in self._parts(equation)]

    def _denominator(self, residual: sp.Expr) -> sp.Expr:
        """The power of the width of a range that starts as a point, which makes an equation finite there."""
        return sp.Mul(*(self._slope(c.symbol) ** max(0, order(residual, c.symbol)) for c in self._opening))

    @property
    def _opening(self) -> list[Coordinate]:
        return [c for c in self.stated.space if starts_as_a_point(self.stated, c)]

    def _openings(self) -> Iterator[Definition]:
        """Guesses for the ends of those ranges: they move apart as a diffusion front does."""
        time, starts, given = self.stated.time, initial_values(self.stated), {d.name for d in self.stated.guesses}
        for c, field in ((c, field) for c in self._opening for field in starts if field.name not in given):
            assert time
            if (slope := (c.high - c.low).diff(field)) != 0 and slope.is_number:
                moved = diffusion_length(self.stated, c) / slope * (time.symbol - time.low) / (time.high - time.low)
                yield Definition(field.name, starts[field] + moved, c.position)

    def _parts(self, equation: Equation) -> list[sp.Expr]:
        parts = [self.expression(equation.residual)]
        for x, end in ((x, end) for x, end in equation.place.fixed_coordinates if end.is_infinite):
            parts = [c for part in parts for c in self._laurent(part, x, end) if c != 0]
        return parts

    def _allow_growth(self, equation: Equation) -> None:
        """If bounded fields cannot meet a condition at infinity, they may grow as the least power that can."""
        far = [x for x, end in equation.place.fixed_coordinates if end.is_infinite]
        for _ in range(infinity.HIGHEST_POWER + 1 if far and equation.residual.has(AppliedUndef) else 0):
            if all(part.has(AppliedUndef) for part in self._parts(equation)):
                return
            for name in calculus.field_names(equation.residual):
                self.growths[name] = self.growths.get(name, 1) * self.maps[far[0]].growth

    def _line(self, line: Line) -> Line:
        with located(line.position):
            return replace(line, expression=self.expression(line.expression))

    def _solution(self, line: Definition) -> Definition:
        """A formula for a field. Where an end is a field or an unknown, that is its formula or its guess too."""
        lines = self.stated.exact if line in self.stated.exact else self.stated.guesses
        expression = self._line(line).expression / self.growths.get(line.name, 1)
        given = {d.name: self.expression(d.expression) for d in lines if d.name != line.name}
        if lines is self.stated.guesses:
            given |= {u.symbol.name: u.guess for u in self.stated.unknowns}
        known = {node: given.get(node.name, node) for node in expression.atoms(AppliedUndef, sp.Symbol)}
        if (expression := expression.xreplace(known)).has(AppliedUndef):
            fix = "give that one too, on a line of the same kind"
            raise Mistake(f"this formula needs the end {min(calculus.field_names(expression))}", fix).at(line.position)
        return replace(line, expression=expression)

    def _assigned(self, target: sp.Expr, value: sp.Expr) -> sp.Expr:
        """The new value of the reference field or derivative: the stated one is linear in it."""
        whole, name = self.expression(target), sp.Dummy(real=True)
        whole = expand_derivatives(whole).xreplace({target: name})
        return (self.expression(value) - whole.subs(name, 0)) / whole.diff(name)

    def _measure(self) -> sp.Expr:
        """That of the norms. It weighs an infinite range as it is mapped, unless modes must be normalised over it."""
        stated, space = self.stated, [c for c in self.stated.space if c.symbol in self.maps]
        true = self.expression(stated.measure) * sp.Mul(*(self._slope(c.symbol) for c in space))
        if stated.is_eigenproblem and not is_sought(stated, true):
            return true
        moving = [c for c in space if c.window and not (c.low.is_infinite or c.high.is_infinite)]
        return stated.measure.xreplace(
            {c.symbol: c.symbol + sp.Rational(c.window[0] / np.ptp(c.window)) for c in moving if c.window}
        )

    def _observations(self, data: Observations) -> Observations:
        given, columns = {x: data.columns[x.name] for x in self.coordinates}, dict(data.columns)
        measured = [f for f in self.stated.fields if f.name in data.columns]
        for x in (x for x in reversed(self.coordinates) if x in self.maps):
            own, name = self.maps[x], sp.Dummy(real=True)
            inverse = (
                own.inverse(name, lambda end: end)
                if any(x in f.arguments for f in measured)
                else (own.low + own.high) / 2
            )
            if is_sought(self.stated, inverse):
                fix = f"measure what does not vary along {x}, such as the end itself, or a field w(t) with w = u(0, t)"
                raise Mistake(f"these readings lie in a range of {x} that is yet to be found", fix, True).at(
                    data.position
                )
            columns[x.name] = given[x] = evaluate(inverse, given | {name: given[x]})
            if not ((given[x] >= float(own.low) - 1e-9) & (given[x] <= float(own.high) + 1e-9)).all():
                raise Mistake(f"some readings lie outside the range of {x}", "check their units").at(data.position)
        columns |= {
            f.name: columns[f.name] / evaluate(self.growths[f.name], given) for f in measured if f.name in self.growths
        }
        return replace(data, columns=columns)


def _factored(body: sp.Expr, s: sp.Symbol, end: sp.Expr) -> sp.Expr:
    """With the root at the upper end taken out of a singular power such as (t^2 - s^2)^(-1/2), where digits cancel."""
    changes = {}
    for power in (p for p in body.atoms(sp.Pow) if p.exp.is_number and -1 < p.exp < 0 and p.base.is_polynomial(s)):
        if sp.degree(power.base, s) > 1 and sp.expand(power.base.subs(s, end)) == 0 and end.is_Symbol:
            changes[power] = (end - s) ** power.exp * sp.cancel(power.base / (end - s)) ** power.exp
    return body.xreplace(changes)


def _line_integrals(problem: Problem) -> Iterator[LineIntegral]:
    lines = (*(e.residual for e in problem.equations), *(d.expression for d in (*problem.outputs, *problem.exact)))
    for line in (*lines, *([problem.optimisation.expression] if problem.optimisation else ())):
        yield from line.atoms(LineIntegral)
