"""An evolution at one instant: a problem in space alone, in which time is given and each rate is a further function."""

from dataclasses import replace

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.evolution import Evolution, lacks
from pdesym.problem.interfaces import order
from pdesym.problem.record import Definition, Equation, Field, Problem
from pdesym.symbolic.nodes import expand_derivatives
from pdesym.symbolic.numeric import evaluate


def rate(field: Field, t: sp.Symbol, count: int) -> Field:
    return replace(field, name=f"{field.name}_{t.name * count}") if count else field


def instant(evolution: Evolution) -> Problem:
    """The initial values join the outputs, so that a mesh follows their jumps."""
    problem, t = evolution.problem, evolution.t
    fields = {f.function: replace(f, arguments=f.arguments[:-1]) for f in problem.fields}

    def frozen(line: Equation) -> Equation:
        if any(order(line.residual, t, f) > count for f, count in zip(fields, evolution.orders)):
            lacks(line.position, "conditions with no higher time derivative than the equations have")

        def carried_out(node: sp.Derivative) -> sp.Expr:
            if _jumps(expand_derivatives(node.expr), t):
                lacks(line.position, "a continuous quantity under each time derivative")
            inner = expand_derivatives(node.expr).diff(t, node.variables.count(t))
            names = {d: _along(fields[d.expr], d.variables, t) for d in inner.atoms(sp.Derivative) if d.expr in fields}
            return _derivative(inner.xreplace(names), node.variables, t)

        timed = [node for node in line.residual.atoms(sp.Derivative) if t in node.variables]
        residual = line.residual.xreplace({node: carried_out(node) for node in timed})
        return replace(line, lhs=residual.xreplace({old: new.function for old, new in fields.items()}), rhs=sp.S.Zero)

    lines = tuple(map(frozen, (*evolution.equations, *evolution.conditions)))
    outputs = (*problem.outputs, *(Definition("", value) for values in evolution.initial for value in values))
    return replace(problem, coordinates=problem.space, fields=tuple(fields.values()), equations=lines, outputs=outputs)


def _along(field: Field, variables: tuple[sp.Symbol, ...], t: sp.Symbol) -> sp.Expr:
    return _derivative(rate(field, t, variables.count(t)).function, variables, t)


def _derivative(expression: sp.Expr, variables: tuple[sp.Symbol, ...], t: sp.Symbol) -> sp.Expr:
    """Along those that are not time, and not carried out."""
    return sp.Derivative(expression, *space) if (space := [x for x in variables if x != t]) else expression


def _jumps(quantity: sp.Expr, t: sp.Symbol) -> bool:
    """Whether it may jump in time, as an enthalpy does on melting. The chain rule would lose that."""
    names = {node: sp.Dummy(real=True) for node in sp.ordered(quantity.atoms(AppliedUndef, sp.Derivative))}
    quantity, moving = quantity.xreplace(names), [*names.values(), t]
    conditions = sp.Tuple(*(branch.cond for node in quantity.atoms(sp.Piecewise) for branch in node.args))
    inputs = dict(zip(sp.ordered(quantity.free_symbols), np.random.default_rng(0).random((99, 16, 1))))
    for level in (level for level in discontinuities(conditions) if level.has(*moving)):
        if (s := next((s for s in moving if level.has(s) and not level.diff(s).has(s)), None)) is None:
            return True
        root = evaluate(-level.subs(s, 0) / level.diff(s), inputs)
        values = evaluate(quantity, inputs | {s: root + (1e-3 + abs(root)) * [-1e-4, -1e-12, 1e-12, 1e-4]})
        gap, change = np.ptp(values[:, 1:3], axis=1), np.ptp(values, axis=1)
        if not (gap <= change / 10 + 1e-13 * abs(values).max(1)).all():
            return True
    return False
