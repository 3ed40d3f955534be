"""A problem as explicit ODEs in time."""

from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import PdesymError
from pdesym.problem.interfaces import is_rough, order
from pdesym.problem.record import Equation, Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives


@dataclass(frozen=True)
class Evolution:
    """A field's highest time derivative, and its lower ones at the start."""

    rate: sp.Expr
    initial: tuple[sp.Expr, ...]


def evolutions(problem: Problem) -> tuple[float, dict[int, Evolution]]:
    """The starting time, and the problem as explicit ODEs in time, by field. Raises where it has no such form."""
    if problem.time is None:
        raise PdesymError("the problem has no time coordinate")
    t = problem.time.symbol
    interior = [e for e in problem.equations if e.place.is_interior]
    orders = {f.function: max(order(e.residual, t, f.function) for e in interior) for f in problem.fields}
    orders = {u: n for u, n in orders.items() if n > 0}
    starts = {e.place.fixed[t] for e in problem.equations if list(e.place.fixed) == [t]}
    if not orders or max(orders.values()) > 2 or len(starts) != 1:
        raise PdesymError("it needs first or second time derivatives, and initial values at one time")
    if any(e.place != Place() or any(is_rough(e.residual, x) for x in problem.symbols) for e in interior):
        raise PdesymError("it needs equations that hold on the whole domain, with no delta and no jump in a flux")
    (start,) = starts
    rates = _solved(interior, [u.diff(t, n) for u, n in orders.items()])
    at_start = [e for e in problem.equations if e.place == Place(((t, start),))]
    initial = _solved(at_start, [u.diff(t, k) for u, n in orders.items() for k in range(n)])
    if any(value.has(AppliedUndef, NonlocalTerm) for value in initial.values()):
        raise PdesymError("it needs initial values that are given as formulas")
    values = {u: tuple(initial[u.diff(t, k)].subs(t, start) for k in range(n)) for u, n in orders.items()}
    numbers = {f.function: number for number, f in enumerate(problem.fields)}
    return float(start), {numbers[u]: Evolution(rates[u.diff(t, n)], values[u]) for u, n in orders.items()}


def _solved(equations: list[Equation], wanted: list[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """The equations that hold any of the wanted derivatives, solved for them as a linear system."""
    residuals = [expand_derivatives(e.residual) for e in equations]
    others = {node for r in residuals for node in r.atoms(sp.Derivative, NonlocalTerm)} - set(wanted)
    names = {node: sp.Dummy(real=True) for node in (*wanted, *others)}
    symbols = [names[node] for node in wanted]
    rows = sp.Matrix([row for r in residuals if (row := r.xreplace(names)).has(*symbols)])
    matrix = rows.jacobian(symbols) if len(rows) == len(wanted) else None
    if matrix is None or matrix.has(*symbols) or matrix.det() == 0:
        raise PdesymError(f"the equations cannot be solved for {', '.join(map(str, wanted))}")
    values = matrix.LUsolve(-rows.xreplace(dict.fromkeys(symbols, sp.S.Zero)))
    return dict(zip(wanted, values.xreplace({name: node for node, name in names.items()})))
