"""Linear conditions on the sides of a box, made homogeneous by taking a known function from each field."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn, Self

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Declined, Diagnostic, Position
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.evolution import Evolution
from pdesym.problem.record import Equation, Place
from pdesym.symbolic.nodes import NonlocalTerm, SpaceIntegral, expand_derivatives
from pdesym.symbolic.numeric import evaluate


def decline(position: Position, what: str) -> NoReturn:
    raise Declined(Diagnostic(position, f"the spectral method does not take {what}", "set method = auto"))


class Condition(NamedTuple):
    at: sp.Expr
    factors: tuple[sp.Expr, ...]
    """Numbers, on the value and on each derivative along the axis."""

    def of(self, expression: sp.Expr, x: sp.Symbol) -> sp.Expr:
        return sp.Add(*(c * expression.diff(x, n) for n, c in enumerate(self.factors) if c != 0)).subs(x, self.at)


@dataclass(frozen=True)
class Walls:
    t: sp.Symbol
    conditions: tuple[tuple[tuple[Condition, ...], ...], ...]
    """By field and axis."""
    lifts: tuple[sp.Expr, ...]
    gauges: dict[int, tuple[float, ...]]
    """The fields whose constant is fixed: by a zero at this point, or else by a zero integral."""

    def with_rates(self, fields: list[int]) -> Self:
        conditions = (*self.conditions, *(self.conditions[f] for f in fields))
        return replace(self, conditions=conditions, lifts=(*self.lifts, *(self.lifts[f].diff(self.t) for f in fields)))


def lifted(form: Evolution) -> Walls:
    problem, gauges = form.problem, dict[int, tuple[float, ...]]()
    space, lifts = problem.symbols[:-1], [sp.S.Zero] * len(problem.fields)
    given = defaultdict[tuple[int, int], list[tuple[Condition, sp.Expr, Equation]]](list)
    for line in (line for line in _separated(form) if line.residual != 0):
        held = [number for number, f in enumerate(problem.fields) if line.residual.has(f.function)]
        if len(held) != 1 or discontinuities(line.residual):
            decline(line.position, "a condition that ties several fields, or that has a jump or a kink")
        u, fixed, (field,) = problem.fields[held[0]].function, line.place.fixed, held
        node = line.residual.as_coeff_Mul()[1]
        is_integral = isinstance(node, SpaceIntegral) and node.place == Place() and node.body == problem.measure * u
        if (is_integral or len(fixed) == len(space) > 1) and not form.orders[field] and field not in gauges:
            gauges[field] = tuple(float(fixed[x]) for x in fixed)
            if fixed:
                condition, value = _condition(line, u, space[0], form.t)
                lifts[field] = value.subs(fixed) / sum(condition.factors)
            continue
        x = next(iter(fixed), None)
        if (
            len(fixed) != 1
            or x in problem.fields[0].periodic
            or float(fixed[x]) not in problem.bounds[:, space.index(x)]
        ):
            decline(line.position, "a condition that is not on a whole side")
        given[field, space.index(x)].append((*_condition(line, u, x, form.t), line))
    for (field, axis), own in given.items():
        lifts[field] += _interpolant(own, space[axis], problem.space[axis].low, lifts[field])
    points = dict(
        zip(
            problem.symbols,
            np.random.default_rng(0).uniform(problem.bounds[0], problem.bounds[1], (8, len(space) + 1)).T,
        )
    )
    for (field, axis), own in given.items():
        for condition, value, line in own if lifts[field] != 0 and len(space) > 1 else ():
            gap, size = (
                np.abs(evaluate(e, points)).max()
                for e in (condition.of(lifts[field], space[axis]) - value, lifts[field])
            )
            reach = sum(abs(float(c)) / np.ptp(problem.bounds[:, axis]) ** n for n, c in enumerate(condition.factors))
            if not gap <= 1e-12 * size * reach:
                decline(line.position, "conditions that disagree where two sides meet")
    conditions = [[tuple(c for c, *_ in given[f, axis]) for axis in range(len(space))] for f in range(len(lifts))]
    return Walls(form.t, tuple(map(tuple, conditions)), tuple(lifts), gauges)


def _separated(form: Evolution) -> Iterator[Equation]:
    """A field that is given on a side has known derivatives along it, as in the stress on a free-slip wall."""
    values = dict[tuple[Place, sp.Expr], sp.Expr]()
    for e in form.conditions:
        if isinstance(e.lhs, AppliedUndef) and not e.rhs.has(AppliedUndef):
            values[e.place, e.lhs] = e.rhs
    for e in dict.fromkeys(form.conditions):
        residual = expand_derivatives(e.residual)
        along = [
            d
            for d in residual.atoms(sp.Derivative)
            if (e.place, d.expr) in values and not {*d.variables} & {*e.place.fixed}
        ]
        known = {d: values[e.place, d.expr].diff(*d.variables) for d in along}
        yield replace(e, lhs=residual.xreplace(known), rhs=sp.S.Zero) if known else e


def _condition(line: Equation, u: sp.Expr, x: sp.Symbol, t: sp.Symbol) -> tuple[Condition, sp.Expr]:
    """With the value that it asks for."""
    residual, at = expand_derivatives(line.residual), line.place.fixed[x]
    top = max([0, *(int(node.derivative_count) for node in residual.atoms(sp.Derivative))])
    names = {u.diff(x, n): sp.Dummy(real=True) for n in range(top + 1)}
    is_plain = residual.atoms(sp.Derivative) <= {*names} and not residual.has(NonlocalTerm)
    residual = residual.xreplace(names).subs(x, at) if is_plain else u
    factors = tuple(residual.diff(name) for name in names.values())
    if residual.has(AppliedUndef) or not all(c.is_number for c in factors) or (top and len(line.place.fixed) > 1):
        decline(
            line.position, "a condition that is not linear in the derivatives across its side, with constant factors"
        )
    return Condition(at, factors), -residual.xreplace(dict.fromkeys(names.values(), sp.S.Zero))


def _interpolant(own: list[tuple[Condition, sp.Expr, Equation]], x: sp.Symbol, low: sp.Expr, lift: sp.Expr) -> sp.Expr:
    """The polynomial of least degree in x that makes up what a lifting misses of these conditions."""
    missing = sp.Matrix([value - condition.of(lift, x) for condition, value, _ in own])
    if all(value == 0 for value in missing):
        return sp.S.Zero
    powers = [(x - low) ** n for n in range(len(own) + max(len(c.factors) for c, *_ in own))]
    table = sp.Matrix([[condition.of(power, x) for power in powers] for condition, *_ in own])
    if len(pivots := [*table.rref()[1]]) < len(own):
        decline(own[0][2].position, "conditions that repeat each other")
    return sp.Add(*(c * powers[n] for c, n in zip(table[:, pivots].inv() * missing, pivots)))
