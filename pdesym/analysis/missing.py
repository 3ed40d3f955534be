"""Finds the equations, initial values and boundary conditions that a problem certainly lacks.

A square system takes as many conditions along an axis as the degree of its symbol. Too few are refused only when
nothing else could stand in for them: no data, no condition to spare elsewhere, and no singular coefficient.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import sympy as sp

from pdesym.analysis.inflow import open_inflow
from pdesym.analysis.sampling import columns, point_text
from pdesym.analysis.sides import Side, Support, constrained, holds, within
from pdesym.analysis.structure import Equations, JetEquation, order_along
from pdesym.analysis.symbol import MOST_FIELDS, PrincipalSymbol
from pdesym.arrays import Array, Flags
from pdesym.errors import Diagnostic
from pdesym.geometry.shapes import Shape
from pdesym.language import expression_text
from pdesym.problem.record import Coordinate, Field, Problem

Supports = Callable[[Shape | None], Support]


@dataclass(frozen=True)
class ConditionCount:
    """Conditions counted along one axis or over one wall."""

    has_spare: bool
    """There are more than needed, or they sit where they may determine more than their share."""
    lack: Diagnostic | None = None
    """A warning if the lack is not certain."""


def missing(problem: Problem, pdes: Equations, conditions: Equations, supports: Supports) -> list[Diagnostic]:
    """`pdes` are the equations that hold throughout some part of the domain."""
    if problem.data:
        return []
    if lacks := list(_unmatched(problem, pdes, conditions, supports)):
        return lacks
    owners = _coupled(problem, pdes)
    counts: list[ConditionCount] = []
    for names in dict.fromkeys(owners.values()):
        fields = [field for field in problem.fields if field.name in names]
        own = [eq for eq in conditions if eq.fields & names]
        # A condition between two regions is shared by the equations of both.
        shares = {eq: 1 / len({owners[name] for name in eq.fields}) for eq in own}
        group = _CoupledFields(supports(fields[0].region), fields, [eq for eq in pdes if eq.local & names], shares)
        if not group.systems:
            return []
        counts += group.counts()
    return [] if any(count.has_spare for count in counts) else [count.lack for count in counts if count.lack]


def _unmatched(problem: Problem, pdes: Equations, conditions: Equations, supports: Supports) -> Iterator[Diagnostic]:
    fix = "add an equation for it, or `data` from which to infer it"
    for field in problem.fields:
        if not any(field.name in eq.fields for eq in (*pdes, *conditions)):
            yield Diagnostic(field.position, f"no equation holds {field.part_of or field.name}", fix)
            return
    full = [field for field in problem.fields if set(field.arguments) == set(problem.symbols)]
    for region in dict.fromkeys(field.region for field in full):
        points = supports(region).interior
        living = np.array([within(problem, supports(field.region).place, points) for field in full])
        count = sum((within(problem, eq.place, points) for eq in pdes), np.zeros(len(points), dtype=int))
        for row in np.flatnonzero(count < living.sum(axis=0))[:1]:
            fields = [field for field, lives in zip(full, living[:, row]) if lives]
            near = "" if (count == count[row]).all() else f" near {point_text(problem, points[row])}"
            few = {0: "no equation holds", 1: "only 1 equation holds"}
            have = few.get(count[row], f"only {count[row]} equations hold")
            names = ", ".join(f.name for f in fields)
            message = f"{have} in the domain{near} for {names}, so the solution is not unique"
            fix = "give an equation for each field, or `data` to infer one from"
            yield Diagnostic(fields[-1].position, message, fix)
            return


def _coupled(problem: Problem, pdes: Equations) -> dict[str, frozenset[str]]:
    """For each field, all the fields that equations link it to."""
    groups = {field.name: frozenset([field.name]) for field in problem.fields}
    for eq in pdes:
        joined = frozenset().union(*(groups[name] for name in eq.local))
        groups |= dict.fromkeys(joined, joined)
    return groups


@dataclass(frozen=True, eq=False)
class _CoupledFields:
    """Coupled fields with their equations, and the share that they have in each of their conditions."""

    support: Support
    fields: Sequence[Field]
    pdes: Equations
    shares: Mapping[JetEquation, float]

    @property
    def problem(self) -> Problem:
        return self.support.problem

    @cached_property
    def systems(self) -> list[PrincipalSymbol]:
        """The system in each part of the domain. Empty unless all are square, and the fields are alike."""
        first, names = self.fields[0], [field.name for field in self.fields]

        is_alike = all((f.region, f.periodic) == (first.region, first.periodic) for f in self.fields)
        is_full = all(c.symbol in f.arguments for c in self.problem.spacetime for f in self.fields)
        if not (is_alike and is_full and self.pdes and len(names) <= MOST_FIELDS):
            return []
        masks = np.array([within(self.problem, eq.place, self.support.interior) for eq in self.pdes])
        parts = [list(compress(self.pdes, row)) for row in dict.fromkeys(map(tuple, masks.T.tolist()))]
        systems = [PrincipalSymbol(eqs, names) for eqs in parts]
        return systems if all(len(system.eqs) == len(names) and system.degree([]) == 0 for system in systems) else []

    @property
    def _is_flow(self) -> bool:
        """Whether it is a system of first order in time and space whose wave speeds depend on the solution."""
        speeds = (eq.coefficient(jet.symbol) for eq in self.pdes for jet in eq.jets if jet.variables)
        is_first_order = bool(self.problem.time) and all(eq.order == 1 for eq in self.pdes)
        return is_first_order and any(speed.free_symbols - set(self.problem.symbols) for speed in speeds)

    def counts(self) -> Iterator[ConditionCount]:
        first = self.fields[0]
        inflow = open_inflow(self.support, first, self.pdes, list(self.shares)) if len(self.fields) == 1 else None
        for coordinate in self.support.axes:
            if coordinate.symbol not in first.periodic:
                count = self._along(coordinate)
                yield replace(count, lack=None) if inflow and coordinate.role == "space" else count
        for side in self.support.sides(first):
            if side.shape is not None:
                yield self._over(side, side.shape)
        yield ConditionCount(False, inflow)

    def _count(self, side: Side, eqs: Equations | None = None) -> Array:
        count = np.zeros(len(side.points))
        for eq in self.shares if eqs is None else eqs:
            count += self.shares[eq] * holds(self.problem, eq.place, side)
        return count

    def _along(self, c: Coordinate) -> ConditionCount:
        support, x = self.support, c.symbol
        need = min(system.degree([x]) for system in self.systems)
        values = {c.low, c.high} | {at for eq in self.shares for y, at in eq.place.fixed_coordinates if y == x}
        cuts = {value: support.cut(c, value) for value in values}
        counts = {value: self._count(side) for value, side in cuts.items()}
        for end in (end for end in (c.low, c.high) if support.is_axis(c, end)):
            # Being bounded at the axis is worth half of the conditions. Symmetry there adds nothing to it.
            counts[end] = need - need // 2 + self._count(cuts[end], [eq for eq in self.shares if not eq.order])
        # An integral along the axis stands for a condition that has no side.
        integrals = sum(eq.place.is_interior and x not in eq.equation.residual.free_symbols for eq in self.shares)
        total = sum(counts.values(), np.full(len(support.interior), float(integrals)))
        has_spare = total.max() > need + integrals + 1e-9
        if c.role == "space" and len(self.problem.spacetime) > 1:
            inner = [count.any() for value, count in counts.items() if value not in (c.low, c.high)]
            has_spare |= any(inner) or max(counts[c.low].max(), counts[c.high].max()) > need - need // 2 + 1e-9
        # A gas has a wave that stands still at a wall, and takes no condition.
        is_closed = self._is_flow and c.role == "space" and bool(counts[c.low].min() and counts[c.high].min())
        if total.min() > need - 1e-9 or is_closed:
            return ConditionCount(has_spare)
        row = int(total.argmin())
        end = min((c.low, c.high), key=lambda value: counts[value][row])
        if c.role == "time":
            end = max((c.low, *values), key=lambda value: counts[value][row])
        lack = self._lack(cuts[end], total < need - 1e-9, need, float(total[row]))
        is_bare = not counts[end][row]
        return ConditionCount(has_spare, lack if self._is_certain_along(c, row, is_bare) else _as_warning(lack))

    def _is_certain_along(self, c: Coordinate, row: int, is_bare: bool) -> bool:
        axis, support = self.problem.coordinates.index(c), self.support
        line = np.tile(support.interior[row], (257, 1))
        line[:, axis] = np.linspace(float(c.low), float(c.high), len(line))
        line = line[int(support.is_axis(c, c.low)) : len(line) - support.is_axis(c, c.high)]
        values, in_space = columns(self.problem, line), c.role == "space"
        is_ordinary = len(self.problem.spacetime) == 1
        if in_space and not (is_bare or is_ordinary or self._is_uniform([c.symbol])):
            return False
        return all(s.is_regular([{c.symbol: 1.0}], values, in_space and not is_ordinary) for s in self.systems)

    def _is_uniform(self, axes: Sequence[sp.Symbol]) -> bool:
        """False of a system such as that of a flow, for which people give an outlet its pressure and no more."""
        return len({max(order_along(self.pdes, field.name, x) for x in axes) for field in self.fields}) == 1

    def _over(self, wall: Side, shape: Shape) -> ConditionCount:
        axes = self.problem.symbols[: shape.dimension]
        degree = min(system.degree(axes) for system in self.systems)
        count, need = self._count(wall), degree // 2
        across = [eq for eq in self.shares if eq.place.surface or sum(x in axes for x in eq.place.fixed) == 1]
        inner = [eq for eq in across if not holds(self.problem, eq.place, wall).any()]
        has_spare = bool(inner) or count.max() > degree - need + 1e-9
        if count.min() > need - 1e-9:
            return ConditionCount(has_spare)
        short = count < need - 1e-9
        lack = self._lack(wall, short, need, float(count.min()))
        waves = np.random.default_rng(0).normal(size=(8, len(axes)))
        directions = [dict(zip(axes, wave)) for wave in (*waves, *np.eye(len(axes)))]
        values = columns(self.problem, wall.points[short][:1])
        is_certain = not count.min() or self._is_uniform(axes)
        is_certain = is_certain and all(system.is_regular(directions, values, True) for system in self.systems)
        return ConditionCount(has_spare, lack if is_certain else _as_warning(lack))

    def _lack(self, side: Side, short: Flags, need: int, have: float) -> Diagnostic:
        row, c = int(short.argmax()), side.coordinate
        axes = [c.symbol] if c else self.problem.symbols[: side.shape.dimension if side.shape else 0]
        given: dict[str, list[int]] = defaultdict(list)
        for eq in (eq for eq in self.shares if constrained(self.problem, eq, side)[row]):
            for name in eq.fields:
                given[name].append(max((sum(x in axes for x in j.variables) for j in eq.jets), default=0))
        orders = {field.name: max(order_along(self.pdes, field.name, x) for x in axes) for field in self.fields}
        shortfall = {name: -len(given[name]) / (order or 1) for name, order in orders.items()}
        field = max(self.fields, key=lambda f: (orders[f.name] > 0, shortfall[f.name], orders[f.name]))
        name = field.part_of or field.name
        pde = max(self.pdes, key=lambda eq: max(order_along([eq], field.name, x) for x in axes))
        where = side.name if short.all() and c else f"{side.name} near {point_text(self.problem, side.points[row])}"
        counted = f"it takes {need} condition{'s' * (need > 1)} {f'along {c.name}' if c else 'there'} and has {have:g}"
        if c is not None and c.role == "time":
            absent = next(order for order in range(len(given[field.name]) + 1) if order not in given[field.name])
            subject = f"{name}_{c.name * absent}" if absent else name
            arguments = ", ".join(expression_text(side.value if x == c.symbol else x) for x in field.arguments)
            what = "initial velocity" if absent == 1 else "initial value"
            message = f"the {what} {subject} is missing at {where}: {counted}, so the solution is not unique"
            return Diagnostic(pde.position, message, f"add a line such as: {subject}({arguments}) = 0")
        message = f"{name} lacks a condition on {where}: {counted}, so the solution is not unique"
        place = side.name if short.all() and c else "rest"
        fix = f"add a line such as `{name} = 0 on {place}`, or `{name}_n = 0 on {place}` for no flux"
        if given[field.name]:
            fix = "add a condition there on another derivative" + " or field" * (len(self.fields) > 1)
        elif c is not None and not have:
            fix += f"; or `periodic {c.name}`"
        return Diagnostic(pde.position, message, fix)


def _as_warning(lack: Diagnostic) -> Diagnostic:
    return replace(lack, message=lack.message.replace("is not unique", "may not be unique"), severity="warning")
