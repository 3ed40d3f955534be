"""The evolution form: a problem as initial values, equations in the domain, and conditions that hold at all times."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NoReturn

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Declined, Diagnostic, Position
from pdesym.problem.discontinuities import natural_cuts
from pdesym.problem.interfaces import order
from pdesym.problem.record import Equation, Place, Problem
from pdesym.symbolic.nodes import At, NonlocalTerm, expand_derivatives, replaced


def lacks(position: Position, what: str) -> NoReturn:
    raise Declined(Diagnostic(position, f"stepping in time needs {what}", "set method = collocation"))


@dataclass(frozen=True, eq=False)
class Evolution:
    problem: Problem
    t: sp.Symbol
    start: float
    initial: tuple[tuple[sp.Expr, ...], ...]
    """For each field, its time derivatives below the highest. A field that a constraint determines has none."""
    equations: tuple[Equation, ...]
    """Those of the domain. They may be implicit in the rates, and some may be constraints."""
    conditions: tuple[Equation, ...]
    """On the boundary, at points, and the gauges, such as `integral(p) = 0`."""
    spare: tuple[Equation, ...]
    """Initial values of fields that have no time derivative, or of more derivatives than the equations need."""

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(map(len, self.initial))

    @cached_property
    def rates(self) -> dict[int, sp.Expr]:
        """By field: its highest time derivative, with every other derivative carried out."""
        wanted = {n: f.function.diff(self.t, k) for n, (f, k) in enumerate(zip(self.problem.fields, self.orders)) if k}
        return dict(zip(wanted, solved(self.equations, [*wanted.values()])))

    @cached_property
    def stops(self) -> list[float]:
        """The times at which a formula or a table has a jump or a kink, and then the end."""
        axis = self.problem.symbols.index(self.t)
        low, high = self.problem.bounds[:, axis].tolist()
        cuts = [*sorted(t for t in natural_cuts(self.problem)[axis] if low < t < high), high]
        return [t for t, later in pairwise(cuts) if later - t > 1e-12 * (high - low)] + [high]


@lru_cache(maxsize=16)
def evolution(problem: Problem) -> Evolution:
    first = problem.equations[0].position
    if problem.time is None:
        lacks(first, "a time coordinate")
    for event in problem.events:
        lacks(event.position, "a problem without events")
    t, equations, conditions, at_start = problem.time.symbol, list[Equation](), list[Equation](), list[Equation]()
    for e in problem.equations:
        e = unplaced(e) if _is_ode(problem, e, t) else e
        is_gauge = e.residual.has(NonlocalTerm) and order(e.residual, t) < 1 and not _has_own_value(e.residual)
        kind = at_start if t in e.place.fixed else equations if e.place.is_interior and not is_gauge else conditions
        kind.append(e)
    orders = [max([0, *(order(e.residual, t, f.function) for e in equations)]) for f in problem.fields]
    if not any(orders) or len(starts := {e.place.fixed[t] for e in at_start}) != 1:
        lacks(first, "time derivatives, and initial values at one time")
    (start,), wanted = starts, [f.function.diff(t, k) for f, n in zip(problem.fields, orders) for k in range(n)]
    for e in at_start:
        regions = {f.region for f in problem.fields if e.residual.has(f.function)}
        if regions != {e.place.inside} or e.place != Place(((t, start),), e.place.inside):
            lacks(e.position, "each field's initial value as one formula")
    values = [value.subs(t, start) for value in solved(at_start, wanted)]
    if any(value.has(AppliedUndef, NonlocalTerm, sp.DiracDelta) for value in values):
        lacks(at_start[0].position, "initial values that are given as formulas")
    initial = tuple(tuple(values[sum(orders[:n]) :][:count]) for n, count in enumerate(orders))
    spare = tuple(e for e in at_start if not _reads(e, wanted))
    return Evolution(problem, t, float(start), initial, tuple(equations), tuple(conditions), spare)


def _reads(e: Equation, wanted: list[sp.Expr]) -> bool:
    residual = expand_derivatives(e.residual)
    others = residual.atoms(sp.Derivative, NonlocalTerm) - {*wanted}
    return bool(residual.xreplace({node: sp.Dummy() for node in others}).has(*wanted))


def _is_ode(problem: Problem, e: Equation, t: sp.Symbol) -> bool:
    """Whether a line that reads a point, as `R' = u(1, t)` does, is what determines a field of time alone."""
    if not e.place.is_plain or set(e.place.fixed) != set(problem.symbols) - {t}:
        return False
    inner = [other.residual for other in problem.equations if other.place.is_interior]
    return any(
        all(order(r, t, f) < 1 for r in inner) and (order(e.residual, t, f) > 0 or e.lhs == f)
        for f in (f.function for f in problem.fields if f.arguments == (t,))
    )


def unplaced(e: Equation) -> Equation:
    """With each value at the line's place named as one taken there."""
    fixed = e.place.fixed

    def rule(node: sp.Basic) -> sp.Basic | None:
        if isinstance(node, AppliedUndef | sp.Derivative | NonlocalTerm):
            return At(node, sp.Tuple(*fixed), sp.Tuple(*fixed.values())) if node.free_symbols & set(fixed) else node
        return fixed.get(node)

    return replace(e, lhs=replaced(e.lhs, rule), rhs=replaced(e.rhs, rule), place=Place())


def _has_own_value(expression: sp.Basic) -> bool:
    """Whether it reads a field at the point itself."""
    is_here = isinstance(expression, AppliedUndef)
    return is_here or (not isinstance(expression, NonlocalTerm) and any(map(_has_own_value, expression.args)))


def solved(equations: tuple[Equation, ...] | list[Equation], wanted: list[sp.Expr]) -> list[sp.Expr]:
    """The equations that hold any of the wanted derivatives, solved for them as a linear system."""
    residuals = [expand_derivatives(e.residual) for e in equations]
    others = {node for r in residuals for node in r.atoms(sp.Derivative, NonlocalTerm)} - set(wanted)
    names = {node: sp.Dummy(real=True) for node in (*wanted, *others)}
    symbols, restored = [names[node] for node in wanted], {name: node for node, name in names.items()}
    rows = [row for r in residuals if (row := r.xreplace(names)).has(*symbols)]
    factors = [{s: row.diff(s) for s in symbols if row.has(s)} for row in rows]
    rights = [-row.xreplace(dict.fromkeys(symbols, sp.S.Zero)) for row in rows]
    if len(rows) == len(wanted) and not any(c.has(*symbols) for own in factors for c in own.values()):
        alone = {s: right / c for own, right in zip(factors, rights) if len(own) == 1 for s, c in own.items()}
        if len(alone) == len(symbols):
            return [alone[s].xreplace(restored) for s in symbols]
        if (matrix := sp.Matrix([[own.get(s, 0) for s in symbols] for own in factors])).det() != 0:
            return [*matrix.LUsolve(sp.Matrix(rights)).xreplace(restored)]
    lacks(equations[0].position, f"lines that can be solved for {', '.join(map(str, wanted))}")
