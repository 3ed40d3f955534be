"""An evolution as u' = G(t, u) in space alone, with conditions that hold at each time."""

from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp

from pdesym.problem.evolution import Evolution, lacks, solved
from pdesym.problem.instant import instant, rate
from pdesym.problem.interfaces import order
from pdesym.problem.record import Equation, Problem


@dataclass(frozen=True)
class Explicit:
    problem: Problem
    """Its fields are the evolution's and then their lower time derivatives, and its equations are the conditions."""
    rates: tuple[sp.Expr, ...]
    initial: tuple[sp.Expr, ...]
    origins: tuple[tuple[int, int], ...]
    """For each field: which of the evolution's it is a time derivative of, and the order."""


def _spare_orders(form: Evolution, condition: Equation) -> int:
    """By how much its time derivatives are below the equations'."""
    found = [(top, order(condition.residual, form.t, f.function)) for f, top in zip(form.problem.fields, form.orders)]
    return min((top - own for top, own in found if own >= 0), default=0)


@lru_cache(maxsize=16)
def explicit(form: Evolution) -> Explicit:
    if not all(form.orders):
        lacks(form.equations[0].position, "a time derivative of every field")
    # The lower time derivatives are fields here, and the conditions' own time derivatives hold them.
    implied = [
        replace(e, lhs=sp.Derivative(e.residual, form.t, k), rhs=sp.S.Zero)
        for e in form.conditions
        for k in range(1, _spare_orders(form, e))
    ]
    frame, count = instant(replace(form, conditions=(*form.conditions, *implied))), len(form.equations)
    origins = [(n, k) for k in range(max(form.orders)) for n, top in enumerate(form.orders) if k < top]
    highest = [rate(f, form.t, top).function for f, top in zip(frame.fields, form.orders)]
    found = solved(frame.equations[:count], highest)
    if any(e.has(*highest) for e in (*found, *(line.residual for line in frame.equations[count:]))):
        lacks(form.equations[0].position, "each highest time derivative as a formula, and in no condition")
    rates = [rate(frame.fields[n], form.t, k + 1).function if k + 1 < form.orders[n] else found[n] for n, k in origins]
    fields = tuple(rate(frame.fields[n], form.t, k) for n, k in origins)
    problem = replace(frame, fields=fields, equations=frame.equations[count:], outputs=())
    return Explicit(problem, tuple(rates), tuple(form.initial[n][k] for n, k in origins), tuple(origins))
