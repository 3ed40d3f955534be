"""The adjoint equations and their conditions, from the stationarity of the Lagrangian.

Each equation of the interior has a multiplier field. That of a condition is eliminated on its wall, from the highest
normal derivative down. See Troeltzsch, Optimal Control of Partial Differential Equations, section 2.10.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.language.diagnostics import located
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.record import Equation, Field, Place, Problem, Unknown
from pdesym.rewriting.variation import Range, Variation, no_adjoint
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives, normal, pointwise
from pdesym.symbolic.numeric import evaluate

NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Adjoint:
    problem: Problem
    """The given one, with the multipliers and their equations. It lacks one for each unknown of the given one."""
    gradient: dict[sp.Symbol, sp.Expr]
    """Of what is minimised, by unknown."""
    stationarity: dict[sp.Expr, sp.Expr]
    """The Lagrangian's derivative by each field, at a typical point."""


def is_scalar(problem: Problem, equation: Equation) -> bool:
    """Whether it is one condition, and not one for each point of a range."""
    return not equation.residual.free_symbols & {*problem.symbols} - {*equation.place.fixed}


def adjoint_of(problem: Problem) -> Adjoint:
    goal, variation = problem.optimisation, Variation(problem)
    assert goal
    fields, unknowns, conditions = list[Field](), list[Unknown](), list[Equation]()
    with located(goal.position):
        _require_plain(problem)
        variation.add(sp.S(goal.sign), goal.expression, Range())
    for e in problem.equations:
        name = f"adjoint {len(fields) + len(unknowns) + 1}"
        with located(e.position):
            if not e.place.is_interior:
                conditions.append(e)
            elif is_scalar(problem, e):
                unknowns.append(Unknown(sp.Symbol(name, real=True), sp.S.Zero, position=e.position))
                variation.add(unknowns[-1].symbol, e.residual, Range())
            elif e.place == Place() and {*problem.symbols} <= e.residual.free_symbols:
                periodic = max((f.periodic for f in problem.fields), key=len)
                fields.append(Field(name, problem.symbols, periodic=periodic, position=e.position))
                variation.add(problem.measure * fields[-1].function, e.residual, _whole(problem, e.place))
            else:
                raise no_adjoint("an equation that does not hold throughout the domain")
    with located(goal.position):
        found = [pair for wall in _walls(variation, conditions) for pair in _on_wall(variation, wall, conditions)]
        found += _in_interior(variation)
    stationarity = {**variation.local[Place()], **variation.reduced}
    found += [
        (_gathered(variation.reduced[f.function]), Place()) for f in problem.fields if f.function in variation.reduced
    ]
    equations = (*problem.equations, *(Equation(lhs, sp.S.Zero, place, goal.position) for lhs, place in found))
    whole = replace(problem, fields=(*problem.fields, *fields), unknowns=(*problem.unknowns, *unknowns))
    gradient = {u.symbol: _gathered(variation.reduced[u.symbol]) for u in problem.unknowns}
    return Adjoint(replace(whole, equations=equations), gradient, stationarity)


def _gathered(total: sp.Expr) -> sp.Expr:
    """With one integral over each range. Some parts hold a residual, whose noise no rule can resolve alone."""
    groups: dict[tuple[object, ...], list[NonlocalTerm]] = defaultdict(list)
    terms = sp.Add.make_args(total)
    for node in (term for term in terms if isinstance(term, NonlocalTerm)):
        groups[node.func, node.args[1:]].append(node)
    merged = (nodes[0].with_body(_gathered(sp.Add(*(node.body for node in nodes)))) for nodes in groups.values())
    return sp.Add(*merged, *(term for term in terms if not isinstance(term, NonlocalTerm)))


def _require_plain(problem: Problem) -> None:
    for is_met, what in (
        (problem.events, "an event"),
        (problem.is_eigenproblem, "an eigenvalue problem"),
        (problem.data or problem.spacetime != problem.coordinates, "a problem with data or params"),
        (any(f.region for f in problem.fields), "fields that have their own regions"),
        (any(c.is_infinite for c in problem.coordinates), "a problem on an infinite range"),
    ):
        if is_met:
            raise no_adjoint(what)


def _whole(problem: Problem, place: Place) -> Range:
    return Range(place, frozenset(problem.symbols) - {*place.fixed})


def _wall_of(problem: Problem, place: Place) -> Place:
    if place.surface and not place.fixed_coordinates:
        return Place(surface=problem.shape)
    ends = {(c.symbol, end) for c in problem.coordinates for end in (c.low, c.high)}
    if place.surface or len(place.fixed_coordinates) != 1 or place.fixed_coordinates[0] not in ends:
        raise no_adjoint("a condition or a value that is not on a whole piece of the boundary")
    return Place(place.fixed_coordinates)


def _walls(variation: Variation, conditions: list[Equation]) -> list[Place]:
    """An axis is none."""
    problem, met = variation.problem, (*variation.local, *(e.place for e in conditions))
    walls = dict.fromkeys(_wall_of(problem, place) for place in met if not place.is_interior)
    return [wall for wall in walls if problem.measure.xreplace(wall.fixed) != 0]


def _pieces(problem: Problem, whole: Place, parts: Sequence[Place]) -> Iterator[tuple[Place, list[Place], Array]]:
    """The pieces into which the parts divide the whole, each with those that hold it, and some of its points."""
    parts = list(dict.fromkeys((whole, *parts)))
    x = np.vstack([places.scattered(problem, part, 64) for part in parts])
    x = x[
        np.abs(np.broadcast_to(evaluate(problem.measure, dict(zip(problem.symbols, x.T))), len(x))) > NEGLIGIBLE * 1e-9
    ]
    covered = np.column_stack([places.covers(problem, part, x) for part in parts])
    for row in np.unique(covered[covered[:, 0]], axis=0):
        held = [part for part, holds in zip(parts, row) if holds]
        if len(insides := {part.inside for part in held} - {None}) > 1:
            raise no_adjoint("integrals over regions that overlap")
        on = dict.fromkeys(s for part in held for s in (part.surface, *part.on) if s not in (None, whole.surface))
        others = [*(other for part in held for other in part.without), *(part for part in parts if part not in held)]
        piece = replace(whole, inside=next(iter(insides), None), on=tuple(on), without=tuple(dict.fromkeys(others)))
        yield replace(piece, predicate=sp.And(*(part.predicate for part in held))), held, x[(covered == row).all(1)]


def _in_interior(variation: Variation) -> Iterator[tuple[sp.Expr, Place]]:
    problem, parts = variation.problem, {place: found for place, found in variation.local.items() if place.is_interior}
    if any(isinstance(varied, sp.Derivative) for found in parts.values() for varied in found):
        raise no_adjoint("an integral of a derivative over a part of the domain")
    for field in (f.function for f in problem.fields if f.arguments == problem.symbols):
        for piece, held, _ in _pieces(problem, Place(), [place for place in parts if field in parts[place]]):
            total = sp.Add(*(parts[place].get(field, 0) for place in held))
            if problem.measure != 1 and not discontinuities(total):
                total = expand_derivatives(total)
            yield sp.expand_mul(total / problem.measure, deep=False), piece


def _on_wall(variation: Variation, wall: Place, conditions: list[Equation]) -> Iterator[tuple[sp.Expr, Place]]:
    problem = variation.problem
    parts = [p for p in (*variation.local, *(e.place for e in conditions)) if not p.is_interior]
    for piece, held, x in _pieces(problem, wall, [part for part in parts if _wall_of(problem, part) == wall]):
        own = _Wall(problem, piece, x)
        for varied, factor in (pair for place in held for pair in variation.local[place].items()):
            own.variation.local[piece][varied] += factor
        yield from ((lhs, piece) for lhs in own.natural_conditions([e for e in conditions if e.place in held]))
        for varied, factor in own.variation.reduced.items():
            variation.reduced[varied] += factor


class _Wall:
    """A piece of the boundary on which the same conditions hold throughout."""

    def __init__(self, problem: Problem, place: Place, x: Array) -> None:
        self.problem, self.place, self.variation = problem, place, Variation(problem)
        self.inputs = dict(zip(problem.symbols, x.T))
        self.normal: dict[sp.Symbol, sp.Expr] = dict.fromkeys(place.fixed, sp.S.One)
        if place.surface:
            self.normal = {y: normal(y) for y in problem.symbols[: place.surface.dimension]}
            self.inputs |= dict(zip(self.normal.values(), place.surface.normal(x).T))
        self.fields = [f.function for f in problem.fields if f.arguments == problem.symbols]

    def natural_conditions(self, conditions: list[Equation]) -> Iterator[sp.Expr]:
        given = {e.residual: self._alone(e.residual) for e in conditions}
        factors = self.variation.local[self.place]
        highest = max(map(_order, (factors, *given.values())))
        for order in range(highest, -1, -1):
            rows = {residual: self._along(own, order) for residual, own in given.items() if _order(own) == order}
            pivots = self._pivots(list(rows.values()))
            matrix = sp.Matrix([[row[k] for row in rows.values()] for k in pivots])
            wanted = sp.Matrix([-self._along(factors, order)[k] for k in pivots])
            for residual, multiplier in zip(rows, matrix.inv(method="ADJ") * wanted if rows else ()):
                self.variation.add(multiplier, residual, _whole(self.problem, self.place))
            left = (lhs for k, lhs in enumerate(self._along(factors, order)) if k not in pivots)
            yield from (lhs for lhs in map(self._tidied, left) if lhs != 0)
        held = {next(iter(own)) for own in given.values() if len(own) == 1}
        for field in (field for field in self.fields if field not in held and self.place.surface):
            slopes = np.array([self._generic(factors[field.diff(y)]) for y in self.normal])
            across = np.array([self.inputs[n] for n in self.normal.values()])
            size = max(np.abs(self._generic(term)).max() for own in factors.values() for term in sp.Add.make_args(own))
            if highest > 1 or np.abs(slopes - (slopes * across).sum(0) * across).max() > NEGLIGIBLE * size:
                raise no_adjoint("a condition on a shape that is neither a value nor the equation's own flux")

    def _alone(self, residual: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """How a condition varies with each field and its derivatives across the wall."""
        (own := Variation(self.problem)).add(sp.S.One, residual, _whole(self.problem, self.place))
        if {*own.local} - {self.place}:
            raise no_adjoint("a condition that ties two places")
        return {varied: factor for varied, factor in own.local[self.place].items() if factor != 0}

    def _along(self, factors: dict[sp.Expr, sp.Expr], order: int) -> list[sp.Expr]:
        """For each field, the factor of this derivative along the normal."""
        if not order:
            return [factors.get(field, sp.S.Zero) for field in self.fields]
        return [sp.Add(*(n * factors.get(f.diff(y, order), 0) for y, n in self.normal.items())) for f in self.fields]

    def _pivots(self, rows: list[list[sp.Expr]]) -> list[int]:
        """The fields that these conditions are solved for, by Gaussian elimination at the piece's points."""
        table, found = [np.array([*map(self._generic, row)]) for row in rows], []
        while table:
            row = table.pop()
            found.append(k := int(np.abs(row).min(1).argmax()))
            if not (np.abs(row[k]).min() > NEGLIGIBLE * np.abs(row).max() and abs(np.sign(row[k]).mean()) == 1):
                raise no_adjoint("conditions that cannot each be solved for a field")
            table = [other - other[k] / row[k] * row for other in table]
        return found

    def _generic(self, expression: sp.Expr) -> Array:
        """At the piece's points, with a number in place of whatever is sought: the same for the same thing."""
        expression = expand_derivatives(sp.S(expression))
        sought = {
            *expression.atoms(sp.Derivative, AppliedUndef, NonlocalTerm),
            *(u.symbol for u in self.problem.unknowns),
        }
        numbers = {node: sp.Float(np.random.default_rng(list(str(node).encode())).uniform(0.5, 1)) for node in sought}
        count = len(self.inputs[self.problem.symbols[0]])
        return np.broadcast_to(evaluate(pointwise(expression.xreplace(numbers)), self.inputs), count).astype(float)

    def _tidied(self, lhs: sp.Expr) -> sp.Expr:
        """With the normal's length put in, and zero if nothing is left."""
        terms = [self._generic(term) for term in sp.Add.make_args(sp.expand_mul(lhs))]
        if np.abs(sum(terms)).max() <= NEGLIGIBLE * np.abs(terms).max():
            return sp.S.Zero
        if self.place.surface:
            *others, last = self.normal.values()
            return sp.expand_mul(sp.expand_mul(lhs).subs(last**2, 1 - sum(n**2 for n in others)))
        return lhs


def _order(factors: dict[sp.Expr, sp.Expr]) -> int:
    return max((varied.derivative_count if isinstance(varied, sp.Derivative) else 0 for varied in factors), default=0)
