"""Finds the equations, initial values and boundary conditions that a problem certainly lacks.

A square system takes as many conditions along an axis as the degree of its symbol. Too few are refused only when
nothing else could stand in for them: no data, no condition to spare elsewhere, and no singular coefficient.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.analysis.inflow import open_inflow
from pdesym.analysis.probes import columns, point_text
from pdesym.analysis.sides import Outline, Side, held_or_tied, holds, within
from pdesym.analysis.structure import Form, order_along
from pdesym.analysis.symbol import MOST_FIELDS, System
from pdesym.arrays import Array, Flags
from pdesym.errors import Diagnostic
from pdesym.geometry.shapes import Shape
from pdesym.language import expression_text
from pdesym.problem.record import Coordinate, Field, Problem

Outlines = Callable[[Shape | None], Outline]


@dataclass(frozen=True)
class Tally:
    """Conditions counted along one axis or over one wall."""

    has_spare: bool
    """There are more than needed, or they sit where they may determine more than their share."""
    lack: Diagnostic | None = None
    """A warning if the lack is not certain."""


def missing(problem: Problem, laws: Sequence[Form], conditions: Sequence[Form], outlines: Outlines) -> list[Diagnostic]:
    """`laws` are the equations that hold throughout some part of the domain."""
    if problem.data:
        return []
    if lacks := list(_without_equation(problem, laws, conditions, outlines)):
        return lacks
    owners = _coupled(problem, laws)
    tallies: list[Tally] = []
    for names in dict.fromkeys(owners.values()):
        fields = [field for field in problem.fields if field.name in names]
        own = [form for form in conditions if form.fields & names]
        # A condition between two regions is shared by the equations of both.
        shares = {form: 1 / len({owners[name] for name in form.fields}) for form in own}
        group = _Group(outlines(fields[0].region), fields, [form for form in laws if form.local & names], shares)
        if not group.systems:
            return []
        tallies += group.tallies()
    return [] if any(tally.has_spare for tally in tallies) else [tally.lack for tally in tallies if tally.lack]


def _without_equation(
    problem: Problem, laws: Sequence[Form], conditions: Sequence[Form], outlines: Outlines
) -> Iterator[Diagnostic]:
    fix = "add an equation for it, or `data` from which to infer it"
    for field in problem.fields:
        if not any(field.name in form.fields for form in (*laws, *conditions)):
            yield Diagnostic(field.position, f"no equation holds {field.part_of or field.name}", fix)
            return
    full = [field for field in problem.fields if set(field.arguments) == set(problem.symbols)]
    for region in dict.fromkeys(field.region for field in full):
        points = outlines(region).interior
        living = np.array([within(problem, outlines(field.region).place, points) for field in full])
        count = sum((within(problem, form.place, points) for form in laws), np.zeros(len(points), dtype=int))
        for row in np.flatnonzero(count < living.sum(axis=0))[:1]:
            fields = [field for field, lives in zip(full, living[:, row]) if lives]
            near = "" if (count == count[row]).all() else f" near {point_text(problem, points[row])}"
            have = (
                f"only {count[row]} equation{'s hold' if count[row] > 1 else ' holds'}"
                if count[row]
                else "no equation holds"
            )
            message = (
                f"{have} in the domain{near} for {', '.join(f.name for f in fields)}, so the solution is not unique"
            )
            yield Diagnostic(
                fields[-1].position, message, "give an equation for each field, or `data` to infer one from"
            )
            return


def _coupled(problem: Problem, laws: Sequence[Form]) -> dict[str, frozenset[str]]:
    """For each field, all the fields that equations link it to."""
    groups = {field.name: frozenset([field.name]) for field in problem.fields}
    for form in laws:
        joined = frozenset().union(*(groups[name] for name in form.local))
        groups |= dict.fromkeys(joined, joined)
    return groups


@dataclass(frozen=True, eq=False)
class _Group:
    """Coupled fields with their equations, and the share that they have in each of their conditions."""

    outline: Outline
    fields: Sequence[Field]
    laws: Sequence[Form]
    shares: Mapping[Form, float]

    @property
    def problem(self) -> Problem:
        return self.outline.problem

    @cached_property
    def systems(self) -> list[System]:
        """The system in each part of the domain. Empty unless all are square, and the fields are alike."""
        first, names = self.fields[0], [field.name for field in self.fields]
        needed = {c.symbol for c in self.problem.coordinates if c.role != "param"}
        is_alike = all((f.region, f.periodic) == (first.region, first.periodic) for f in self.fields)
        if not (
            is_alike
            and self.laws
            and len(names) <= MOST_FIELDS
            and all(needed <= set(f.arguments) for f in self.fields)
        ):
            return []
        masks = np.array([within(self.problem, form.place, self.outline.interior) for form in self.laws])
        parts = [
            [form for form, held in zip(self.laws, row) if held] for row in dict.fromkeys(map(tuple, masks.T.tolist()))
        ]
        systems = [System(forms, names) for forms in parts]
        return systems if all(len(system.forms) == len(names) and system.degree([]) == 0 for system in systems) else []

    def tallies(self) -> Iterator[Tally]:
        first = self.fields[0]
        inflow = open_inflow(self.outline, first, self.laws, list(self.shares)) if len(self.fields) == 1 else None
        for coordinate in self.outline.axes:
            if coordinate.symbol not in first.periodic:
                tally = self._along(coordinate)
                yield replace(tally, lack=None) if inflow and coordinate.role == "space" else tally
        for side in self.outline.boundary(first):
            if side.shape is not None:
                yield self._over(side, side.shape)
        yield Tally(False, inflow)

    def _count(self, side: Side, forms: Sequence[Form] | None = None) -> Array:
        count = np.zeros(len(side.points))
        for form in self.shares if forms is None else forms:
            count += self.shares[form] * holds(self.problem, form.place, side)
        return count

    def _along(self, c: Coordinate) -> Tally:
        outline, x = self.outline, c.symbol
        need = min(system.degree([x]) for system in self.systems)
        values = {c.low, c.high} | {at for form in self.shares for y, at in form.place.fixed_coordinates if y == x}
        cuts = {value: outline.cut(c, value) for value in values}
        counts = {value: self._count(side) for value, side in cuts.items()}
        for end in (end for end in (c.low, c.high) if outline.is_axis(c, end)):
            # Being bounded at the axis is worth half of the conditions. Symmetry there adds nothing to it.
            counts[end] = need - need // 2 + self._count(cuts[end], [form for form in self.shares if not form.order])
        # An integral along the axis stands for a condition that has no side.
        spread = sum(form.place.is_interior and x not in form.equation.residual.free_symbols for form in self.shares)
        total = sum(counts.values(), np.full(len(outline.interior), float(spread)))
        has_spare = total.max() > need + spread + 1e-9
        if c.role == "space" and len(outline.problem.space) + bool(outline.problem.time) > 1:
            inner = [count.any() for value, count in counts.items() if value not in (c.low, c.high)]
            has_spare |= any(inner) or max(counts[c.low].max(), counts[c.high].max()) > need - need // 2 + 1e-9
        if total.min() > need - 1e-9:
            return Tally(has_spare)
        row = int(total.argmin())
        end = min((c.low, c.high), key=lambda value: counts[value][row])
        if c.role == "time":
            end = max((c.low, *values), key=lambda value: counts[value][row])
        lack = self._lack(cuts[end], total < need - 1e-9, need, float(total[row]))
        is_bare = not counts[end][row]
        return Tally(has_spare, lack if self._is_certain_along(c, row, is_bare) else _doubted(lack))

    def _is_certain_along(self, c: Coordinate, row: int, is_bare: bool) -> bool:
        axis, outline = self.problem.coordinates.index(c), self.outline
        line = np.tile(outline.interior[row], (257, 1))
        line[:, axis] = np.linspace(float(c.low), float(c.high), len(line))
        line = line[int(outline.is_axis(c, c.low)) : len(line) - outline.is_axis(c, c.high)]
        values, in_space = columns(self.problem, line), c.role == "space"
        is_ordinary = len(self.problem.space) + bool(self.problem.time) == 1
        if in_space and not (is_bare or is_ordinary or self._is_uniform([c.symbol])):
            return False
        return all(
            system.is_regular([{c.symbol: 1.0}], values, in_space and not is_ordinary) for system in self.systems
        )

    def _is_uniform(self, axes: Sequence[sp.Symbol]) -> bool:
        """False of a system such as that of a flow, for which people give an outlet its pressure and no more."""
        return len({max(order_along(self.laws, field.name, x) for x in axes) for field in self.fields}) == 1

    def _over(self, wall: Side, shape: Shape) -> Tally:
        axes = self.problem.symbols[: shape.dimension]
        degree = min(system.degree(axes) for system in self.systems)
        count, need = self._count(wall), degree // 2
        across = [
            f for f in self.shares if f.place.surface or sum(x in axes for x, _ in f.place.fixed_coordinates) == 1
        ]
        inner = [form for form in across if not holds(self.problem, form.place, wall).any()]
        has_spare = bool(inner) or count.max() > degree - need + 1e-9
        if count.min() > need - 1e-9:
            return Tally(has_spare)
        short = count < need - 1e-9
        lack = self._lack(wall, short, need, float(count.min()))
        waves = np.random.default_rng(0).normal(size=(8, len(axes)))
        directions = [dict(zip(axes, wave)) for wave in (*waves, *np.eye(len(axes)))]
        values = columns(self.problem, wall.points[short][:1])
        is_certain = (not count.min() or self._is_uniform(axes)) and all(
            system.is_regular(directions, values, True) for system in self.systems
        )
        return Tally(has_spare, lack if is_certain else _doubted(lack))

    def _lack(self, side: Side, short: Flags, need: int, have: float) -> Diagnostic:
        row, c = int(short.argmax()), side.coordinate
        axes = [c.symbol] if c else self.problem.symbols[: side.shape.dimension if side.shape else 0]
        given: dict[str, list[int]] = defaultdict(list)
        for form in (form for form in self.shares if held_or_tied(self.problem, form, side)[row]):
            for name in form.fields:
                given[name].append(max((sum(x in axes for x in j.variables) for j in form.jets), default=0))
        orders = {field.name: max(order_along(self.laws, field.name, x) for x in axes) for field in self.fields}
        field = max(
            self.fields, key=lambda f: (orders[f.name] > 0, -len(given[f.name]) / (orders[f.name] or 1), orders[f.name])
        )
        name = field.part_of or field.name
        law = max(self.laws, key=lambda form: max(order_along([form], field.name, x) for x in axes))
        where = side.name if short.all() and c else f"{side.name} near {point_text(self.problem, side.points[row])}"
        counted = f"it takes {need} condition{'s' * (need > 1)} {f'along {c.name}' if c else 'there'} and has {have:g}"
        if c is not None and c.role == "time":
            absent = next(order for order in range(len(given[field.name]) + 1) if order not in given[field.name])
            subject = f"{name}_{c.name * absent}" if absent else name
            arguments = ", ".join(expression_text(side.value if x == c.symbol else x) for x in field.arguments)
            what = "initial velocity" if absent == 1 else "initial value"
            message = f"the {what} {subject} is missing at {where}: {counted}, so the solution is not unique"
            return Diagnostic(law.equation.position, message, f"add a line such as: {subject}({arguments}) = 0")
        message = f"{name} lacks a condition on {where}: {counted}, so the solution is not unique"
        place = side.name if short.all() and c else "rest"
        fix = f"add a line such as `{name} = 0 on {place}`, or `{name}_n = 0 on {place}` for no flux"
        if given[field.name]:
            fix = "add a condition there on another derivative" + " or field" * (len(self.fields) > 1)
        elif c is not None and not have:
            fix += f"; or `periodic {c.name}`"
        return Diagnostic(law.equation.position, message, fix)


def _doubted(lack: Diagnostic) -> Diagnostic:
    return replace(lack, message=lack.message.replace("is not unique", "may not be unique"), severity="warning")
