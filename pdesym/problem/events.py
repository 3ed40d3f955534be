"""An event's condition as a function, and what events ask of a problem."""

from collections.abc import Iterator

import sympy as sp

from pdesym.errors import Diagnostic
from pdesym.problem.interfaces import order
from pdesym.problem.record import Problem

TOGETHER = 1e-9
"""Relative to the range of time: firings that are closer count as one."""


def level_of(condition: sp.Basic) -> sp.Expr:
    """It is positive where the condition holds."""
    if isinstance(condition, sp.And | sp.Or):
        return (sp.Min if isinstance(condition, sp.And) else sp.Max)(*map(level_of, condition.args), evaluate=False)
    if isinstance(condition, sp.Rel):
        return condition.gts - condition.lts
    return level_of(sp.to_nnf(condition))


def unheld_targets(problem: Problem) -> Iterator[Diagnostic]:
    """A value lasts only if its equation has a higher time derivative."""
    for event in problem.events:
        t = problem.symbols[len(problem.space)]
        for target in event.targets:
            (field,) = (f for f in problem.fields if target.has(f.function))
            if order(target, t) >= max(order(e.residual, t, field.function) for e in problem.equations):
                name = field.name + f"_{t.name * order(target, t)}" * bool(order(target, t))
                fix = f"for a switch, add the lines {field.name}_{t} = 0 and its initial value"
                message = f"an event cannot set {name}, since no equation holds its time derivative"
                yield Diagnostic(event.position, message, fix if target == field.function else "")
