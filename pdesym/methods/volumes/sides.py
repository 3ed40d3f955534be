"""Boundary conditions as formulas for the state outside each side, from the state inside."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.problem.conservation import Laws, cell_symbol, lacks, unique_solution
from pdesym.problem.evolution import unplaced
from pdesym.problem.record import Equation, Place
from pdesym.symbolic.nodes import At
from pdesym.symbolic.numeric import evaluate

Ends = dict[tuple[tuple[sp.Symbol, sp.Expr], ...], tuple[int, int]]
"""By the coordinate that a side fixes: its axis and its end."""


@dataclass(frozen=True)
class Side:
    values: sp.Matrix
    """On the side. A field with no condition has its value from inside."""
    ghosts: sp.Matrix
    """The same, but for a wall, which mirrors the state."""


@lru_cache(maxsize=16)
def sides(laws: Laws) -> dict[tuple[int, int], Side]:
    """By axis and end, for those that are not periodic."""
    ends: Ends = {
        ((c.symbol, value),): (axis, end)
        for axis, c in enumerate(laws.problem.space)
        for end, value in enumerate((c.low, c.high))
        if c.symbol not in laws.periodic
    }
    stretches: dict[Place, list[Equation]] = {}
    for e in laws.form.conditions:
        if e.place.fixed_coordinates not in ends or e.place != Place(
            e.place.fixed_coordinates, predicate=e.place.predicate
        ):
            lacks(e.position, "conditions that lie on sides of the box")
        e = _at_inflow(laws, e, ends)
        stretches.setdefault(e.place, []).append(e)
    found = dict.fromkeys(ends.values(), Side(laws.u, laws.u))
    for place, lines in stretches.items():
        key = ends[place.fixed_coordinates]
        before, new = found[key], _side(laws, lines, *key)
        merged = (
            [
                old if own == u else sp.Piecewise((own, place.predicate), (old, True))
                for own, old, u in zip(*pair, laws.u)
            ]
            for pair in ((new.values, before.values), (new.ghosts, before.ghosts))
        )
        found[key] = Side(*map(sp.Matrix, merged))
    return found


def _inward(laws: Laws, axis: int, end: int) -> list[float]:
    """The Jacobian's diagonal, at the middle of a side and at the start."""
    point = {c.symbol: (c.low + c.high) / 2 for c in laws.problem.space}
    point[laws.space[axis]] = laws.problem.space[axis].high if end else laws.problem.space[axis].low
    speeds = (laws.at_start(laws.guarded(a), point) for a in laws.jacobians[axis].diagonal())
    return [(-1) ** end * float(np.nan_to_num(evaluate(speed, {}))) for speed in speeds]


def _at_inflow(laws: Laws, e: Equation, ends: Ends) -> Equation:
    """A line that ties two ends belongs to the one where the flow enters."""
    there = {at for at in e.residual.atoms(At) if tuple(at.point.items()) in ends and at.point != e.place.fixed}
    speeds = zip(laws.functions, _inward(laws, *ends[e.place.fixed_coordinates]))
    if not there or any(speed >= 0 for f, speed in speeds if e.residual.xreplace(dict.fromkeys(there, 1)).has(f)):
        return e
    moved, other = unplaced(e), tuple(next(iter(there)).point.items())
    local = {at: at.body for at in there if tuple(at.point.items()) == other}
    return replace(moved, lhs=moved.lhs.xreplace(local), rhs=moved.rhs.xreplace(local), place=Place(other))


def _side(laws: Laws, lines: list[Equation], axis: int, end: int) -> Side:
    """Each line gives the field in it that enters fastest; of equals the last, as a momentum after its density."""
    u, slopes, inward = laws.u, laws.slopes[axis], _inward(laws, axis, end)
    outer = sp.Matrix([sp.Dummy(real=True) for _ in u])
    differences = (u - outer) * 2 * (-1) ** end / cell_symbol("width", laws.space[axis])
    rows, given = [], list[int]()
    lowered = [(laws.lowered(e.residual, e.position, axis), e.position) for e in lines]
    for residual, position in sorted(lowered, key=lambda pair: len(pair[0].free_symbols & {*u, *slopes})):
        held = [n for n in range(len(u)) if residual.has(slopes[n])]
        if held and not laws.is_viscous:
            if residual.xreplace(dict.fromkeys(slopes, sp.S.Zero)) == 0:
                continue
            lacks(position, "a given value or a zero gradient on a side, unless there is diffusion")
        free = [n for n in held or range(len(u)) if n not in given and residual.has(u[n], slopes[n])]
        if not free:
            lacks(position, "at most one condition for each field on a side")
        given.append(max(free, key=lambda n: (inward[n], n)))
        rows.append(residual.xreplace(dict(zip(u, outer)) | dict(zip(slopes, differences))))
    copied = {outer[n]: u[n] for n in range(len(u)) if n not in given}
    found = unique_solution([row.xreplace(copied) for row in rows], [outer[n] for n in given])
    if found is None:
        lacks(lines[0].position, "conditions that give fields on the side by one formula")
    values = outer.xreplace(copied | found)
    flips = {u[n]: -u[n] for n in given if values[n] == 0}
    signs = sp.diag(*(-1 if field in flips else 1 for field in u))
    asymmetry = laws.fluxes[axis].xreplace(flips) + signs * laws.fluxes[axis]
    walls = [n for rows in laws.groups if len(rows) > 1 and asymmetry[rows, 0].expand().is_zero_matrix for n in rows]
    return Side(values, sp.Matrix([flips.get(u[n], value) if n in walls else value for n, value in enumerate(values)]))
