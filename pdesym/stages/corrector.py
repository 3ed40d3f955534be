"""The `corrector` stage: the second half of DDC-PINNs, section 3."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import PdesymError
from pdesym.problem.interfaces import is_rough, order
from pdesym.problem.record import Equation, Place, Problem
from pdesym.solver.settings import Rule, number, one_of
from pdesym.stages.base import Stage
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives

if TYPE_CHECKING:
    from pdesym.solver.context import Context
    from pdesym.solver.outcome import Outcome

MOST_STEPS = 1_000_000
DEFAULT_STEPS = 1000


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
    orders = {
        f.function: n for f in problem.fields if (n := max(order(e.residual, t, f.function) for e in interior)) > 0
    }
    starts = {
        dict(e.place.fixed_coordinates)[t] for e in problem.equations if list(dict(e.place.fixed_coordinates)) == [t]
    }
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
    found = {
        number: Evolution(
            rates[u.diff(t, orders[u])], tuple(initial[u.diff(t, k)].subs(t, start) for k in range(orders[u]))
        )
        for number, u in enumerate(f.function for f in problem.fields)
        if u in orders
    }
    return float(start), found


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


class Corrector(Stage):
    """`corrector(dt = 0.001, method = rk4)` integrates the trained solution's right side from the true initial data."""

    name = "corrector"
    rank = 90

    def rules(self, problem: Problem) -> Mapping[str, Rule]:
        span = float(problem.time.high - problem.time.low) if problem.time else math.inf
        return {"dt": number(span / MOST_STEPS if problem.time else 0, span), "method": one_of("rk4", "euler")}

    def require(self, problem: Problem) -> None:
        try:
            evolutions(problem)
        except PdesymError as error:
            self.refuse(f"the corrector cannot apply: {error}", "leave out this stage")

    def finish(self, outcome: "Outcome", context: "Context") -> "Outcome":
        from pdesym.models.corrected import Corrected, norm_along_time

        problem, (predictor,) = context.problem, outcome.models
        assert problem.time
        if isinstance(predictor, Corrected) or predictor.coverage < 1:  # A resumed run may be corrected already.
            return outcome
        dt = self.arguments.get("dt", float(problem.time.high - problem.time.low) / DEFAULT_STEPS)
        corrected = Corrected(problem, predictor, dt, self.arguments.get("method", "rk4"))
        after = math.inf
        if outcome.references and outcome.estimate < math.inf:
            norm = norm_along_time(problem, context.rng)
            reference = norm.read(outcome.references[0])
            old, new = (
                float(norm.errors(norm.read(m), reference, context.scales.size).max()) for m in (predictor, corrected)
            )
            # What the estimate allows for the reference's own error stays.
            after = max(0.1 * outcome.estimate, outcome.estimate - old) + new
        keep = context.settings.protocol or after < outcome.estimate
        figures = {"estimate_before": outcome.estimate, "estimate_after": after}
        report = {k: v if v < math.inf else None for k, v in figures.items()} | {
            "kept": "corrected" if keep else "predictor"
        }
        outcome = replace(outcome, reports={**outcome.reports, self.name: report})
        return replace(outcome, models=(corrected,), estimate=after) if keep else outcome
