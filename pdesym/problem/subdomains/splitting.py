"""Each equation, condition, observation and output of a problem, restricted to each subdomain or summed over them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
import sympy as sp

from pdesym.geometry.level_sets import Partition
from pdesym.problem import places
from pdesym.problem.discontinuities import is_along, roots
from pdesym.problem.record import Coordinate, Equation, Event, Field, Observations, Place, Problem
from pdesym.problem.subdomains import finding
from pdesym.problem.subdomains.finding import decided, fills_space, require
from pdesym.problem.subdomains.transmission import Transmission
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, NonlocalTerm, Opaque, SpaceIntegral, pointwise, replaced


def split_subdomains(problem: Problem) -> "Split | None":
    """None if no equation changes on a curve, or if it is not certain what holds there."""
    try:
        require(not any(f.region for f in problem.fields))
        require(all(e.place == Place() for e in finding.interior_equations(problem)))
        split = Split(problem, finding.partition_of(problem, finding.levels_of(problem)))
        require(split.problem)
    except finding.Unsafe:
        return None
    return split


@dataclass(frozen=True)
class Split:
    original: Problem
    partition: Partition

    @cached_property
    def copies(self) -> list[list[Field]]:
        """[field][subdomain]. A field that lacks a space coordinate is its own copy everywhere."""
        numbered = list(enumerate(self.partition.subdomains, 1))
        return [
            [replace(f, name=f"{f.name}[{n}]", region=s) if fills_space(self.original, f) else f for n, s in numbered]
            for f in self.original.fields
        ]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(copy for copies in self.copies for copy in copies))

    @cached_property
    def transmission(self) -> Transmission:
        return Transmission(self.original, self.partition)

    @cached_property
    def problem(self) -> Problem:
        """It has no exact solution: errors are measured on the original fields."""
        original, copies = self.original, {f.name: own for f, own in zip(self.original.fields, self.copies)}
        return replace(
            original,
            fields=self.fields,
            equations=(*(part for e in original.equations for part in self._parts(e)), *self._interfaces()),
            data=tuple(map(self._observations, original.data)),
            outputs=tuple(replace(d, expression=self._within(d.expression, 0)) for d in original.outputs),
            exact=(),
            events=tuple(map(self._event, original.events)),
            penalties=tuple(
                replace(d, expression=e) for d in original.penalties for e in self._everywhere(d.expression)
            ),
            guesses=tuple(replace(g, name=c.name) for g in original.guesses for c in dict.fromkeys(copies[g.name])),
        )

    def _everywhere(self, expression: sp.Expr) -> list[sp.Expr]:
        return list(dict.fromkeys(self._within(expression, number) for number in range(len(self.partition.subdomains))))

    def _event(self, event: Event) -> Event:
        pairs = (pair for both in zip(event.targets, event.values) for pair in self._everywhere(sp.Tuple(*both)))
        targets, values = zip(*pairs)
        return replace(event, condition=self._within(event.condition, 0), targets=targets, values=values)

    def _parts(self, equation: Equation) -> Iterator[Equation]:
        residuals = [self._within(equation.residual, number) for number in range(len(self.partition.subdomains))]
        parts = [replace(equation, lhs=residual, rhs=sp.S.Zero) for residual in residuals]
        if len(set(parts)) == 1:
            yield parts[0]
        else:
            yield from (replace(parts[subdomain], place=place) for subdomain, place in self._places(equation.place))

    def _places(self, place: Place) -> Iterator[tuple[int, Place]]:
        require(place.inside is None)
        for number, subdomain in enumerate(self.partition.subdomains):
            if not places.is_empty(self.original, part := replace(place, inside=subdomain)):
                yield number, part

    def _interfaces(self) -> Iterator[Equation]:
        quantities, subdomains = list(self.transmission.continuous()), self.partition.subdomains
        for number, level in enumerate(self.partition.levels):
            for pair in combinations(range(len(subdomains)), 2):
                a, b = (subdomains[subdomain] for subdomain in pair)
                if len({signs[number] for signs in a.patterns + b.patterns}) == 1:
                    continue
                place = Place(surface=level, on=(a, b))
                if not len((points := places.sample(self.original, place, 15, np.random.default_rng(0))).x):
                    continue
                for subdomain in pair:
                    self.transmission.require_noncharacteristic(subdomain, points)
                for quantity, position in quantities:
                    lhs, rhs = (self._within(quantity, subdomain, on_interface=True) for subdomain in pair)
                    if lhs != rhs:
                        yield Equation(lhs, rhs, place, position)

    def _within(self, expression: sp.Expr, subdomain: int, on_interface: bool = False) -> sp.Expr:
        """The expression at the points of one subdomain, in that subdomain's copies.

        A piecewise term that varies within the subdomain is kept. On an interface it would be read at its very jump.
        """
        formulas = {decided(expression, self.partition.levels, signs) for signs in self.partition.groups[subdomain]}
        require(len(formulas) == 1 or not on_interface)
        copies = {f.function: copies[subdomain].function for f, copies in zip(self.original.fields, self.copies)}
        return replaced(
            formulas.pop() if len(formulas) == 1 else expression,
            lambda node: self._elsewhere(node, subdomain) if isinstance(node, NonlocalTerm) else copies.get(node),
        )

    def _elsewhere(self, node: NonlocalTerm, subdomain: int) -> sp.Expr:
        subdomains, symbols = self.partition.subdomains, self.partition.levels[0].symbols
        if isinstance(node, SpaceIntegral):
            total = sp.S.Zero
            for number, part in self._places(node.place):
                # An integral along an interface counts it once.
                part = replace(part, without=(*part.without, *(Place(inside=p) for p in subdomains[:number])))
                total += SpaceIntegral(self._within(node.body, number), node.args[1], Opaque(part))
            return total
        if isinstance(node, Extremum):
            parts = (
                Extremum(
                    self._within(node.body, n),
                    node.args[1],
                    Opaque(part),
                    self._within(node.criterion, n),
                    node.args[4],
                )
                for n, part in self._places(node.place)
            )
            return (sp.Max if node.word == "max" else sp.Min)(*parts)
        point = node.point if isinstance(node, At) else {}
        if all(x in point and point[x].is_number for x in symbols):
            (owner,), (at,) = self.partition.locate(np.array([[point[x] for x in symbols]], dtype=float))
            point |= {x: sp.Float(value, 17) for x, value in zip(symbols, at) if value != float(point[x])}
            return At(self._within(node.body, owner), node.args[1], sp.Tuple(*point.values()))
        if set(symbols).isdisjoint(node.bound):
            body = self._within(node.body, subdomain)
        else:
            conditions = [*(p.condition for p in subdomains[:-1]), True]
            body = sp.Piecewise(*((self._within(node.body, number), c) for number, c in enumerate(conditions)))
        if isinstance(node, LineIntegral):
            return sp.Add(*(LineIntegral(body, node.args[1], *ends) for ends in pairwise(self._breaks(node))))
        return node.with_body(body)

    def _breaks(self, node: LineIntegral) -> list[sp.Expr]:
        """The limits of an integral, and between them the points at which its path crosses an interface."""
        (s,), (start, end) = node.bound, node.limits
        points = [at.point for at in node.body.atoms(At)]
        points += [{}] if pointwise(node.body).has(s) else []
        paths = {level.expression.xreplace(point) for level in self.partition.levels for point in points}
        if not (paths := {path for path in paths if path.has(s)}):
            return [start, end]
        require(start.is_number and end.is_number and all(is_along(path, s) for path in paths))
        span = Coordinate(s, "space", min(start, end), max(start, end))
        found = sorted({root for path in paths for root in roots(path, span)}, reverse=bool(start > end))
        return [start, *(sp.Float(root, 17) for root in found), end]

    def _observations(self, data: Observations) -> Observations:
        named = [(f, copies) for f, copies in zip(self.original.fields, self.copies) if f.name in data.columns]
        columns, symbols = dict(data.columns), self.partition.levels[0].symbols
        if copied := [(f, copies) for f, copies in named if f not in copies]:
            owner, x = self.partition.locate(np.column_stack([columns[symbol.name] for symbol in symbols]))
            columns |= {symbol.name: column for symbol, column in zip(symbols, x.T)}
            for field, copies in copied:
                values = columns.pop(field.name)
                parts = {copy.name: np.where(owner == number, values, np.nan) for number, copy in enumerate(copies)}
                columns |= {name: part for name, part in parts.items() if np.isfinite(part).any()}
        return replace(data, columns=columns)
