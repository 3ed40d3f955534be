"""Whether an exact solution jumps when its events fire and as they say, and at no other time. This is numerical."""

from collections.abc import Iterator, Mapping

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis.report import Finding
from pdesym.arrays import Array
from pdesym.errors import Position
from pdesym.language import calculus
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities, is_along, roots
from pdesym.problem.events import level_of
from pdesym.problem.interfaces import order
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives
from pdesym.symbolic.numeric import evaluate

JUST, SHORTLY = 1e-11, 1e-8
"""Relative to the range of time: where a one-sided limit is read, and how closely a firing must be placed."""
AGREEMENT = 1e-6


def findings(problem: Problem, solution: Mapping[sp.Expr, sp.Expr]) -> Iterator[tuple[Position, Finding]]:
    time, events = problem.coordinates[len(problem.space)], problem.events
    t, span, x = time.symbol, float(time.high - time.low), places.scattered(problem, Place(), 16)

    def exactly(expression: sp.Expr) -> sp.Expr:
        found = expand_derivatives(calculus.replaced(expression, solution.get))
        return found.replace(sp.DiracDelta, lambda *_: sp.S.Zero)

    def at(expression: sp.Expr, when: float) -> Array:
        return np.asarray(evaluate(expression, dict(zip(problem.symbols, x.T)) | {t: np.full(len(x), when)}))

    orders = {f.function: max(order(e.residual, t, f.function) for e in problem.equations) for f in problem.fields}
    states = {field.diff(t, k): exactly(field.diff(t, k)) for field, count in orders.items() for k in range(count)}
    levels, values = [exactly(level_of(e.condition)) for e in events], [[*map(exactly, e.values)] for e in events]
    if sp.Tuple(*states.values(), *levels, *sp.flatten(values)).has(AppliedUndef, NonlocalTerm):
        reason = "an event is checked only if every field has an exact value, and it holds no integral or max"
        yield from ((event.position, Finding("undecided", reason=reason)) for event in events)
        return
    changes = {*levels, *(level for state in states.values() for level in discontinuities(state))}
    sizes = {name: max(np.abs(at(state, s)).max() for s in x[:, len(problem.space)]) for name, state in states.items()}
    for when in sorted({root for level in changes if is_along(level, t) for root in roots(level, time)}):
        before, after = when - JUST * span, when + JUST * span
        expected, line = {name: at(state, before) for name, state in states.items()}, events[0].position
        for event, level, own in zip(events, levels, values):
            early, late, beyond = (at(level, s)[0] for s in (when - SHORTLY * span, before, after))
            if early < 0 and (2 * late - early > 0 or late <= 0 < beyond):
                expected |= {target: at(value, before) for target, value in zip(event.targets, own)}
                line = event.position
        for name, state in states.items():
            if (gap := np.abs(at(state, after) - expected[name]).max()) > AGREEMENT * sizes[name]:
                reason = "{} does not take the value that the events leave it"
                yield line, Finding("refuted", witness={t.name: when}, value=float(gap), reason=reason, culprit=name)
    yield from ((event.position, Finding("numerical")) for event in events)
