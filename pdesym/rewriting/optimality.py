"""An optimisation as equations: a control field's optimality system, or the state at given values of the unknowns."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus
from pdesym.problem.interfaces import order
from pdesym.problem.locations import is_located
from pdesym.problem.record import OBJECTIVE, Definition, Equation, Field, Place, Problem, Unknown
from pdesym.rewriting.adjoint import adjoint_of, is_scalar
from pdesym.symbolic.nodes import NonlocalTerm


def solved_problem(problem: Problem, fixed: Mapping[str, float]) -> Problem:
    """What the solver is given, with these unknowns held. Only an optimality system keeps its objective."""
    if not (problem := held(problem, fixed)).optimisation:
        return problem
    goal = problem.optimisation
    if all(output.name != OBJECTIVE for output in problem.outputs):
        problem = replace(problem, outputs=(*problem.outputs, Definition(OBJECTIVE, goal.expression, goal.position)))
    if not controls(problem):
        return replace(problem, optimisation=None)
    adjoint = adjoint_of(problem)
    stationary = (Equation(slope, sp.S.Zero, Place(), goal.position) for slope in adjoint.gradient.values())
    # With no field in the objective, multipliers of zero would leave the controls out of their own equations.
    multipliers = () if goal.expression.has(AppliedUndef) else adjoint.problem.fields[len(problem.fields) :]
    guesses = (*problem.guesses, *(Definition(f.name, sp.S.One, f.position) for f in multipliers))
    return replace(adjoint.problem, equations=(*adjoint.problem.equations, *stationary), guesses=guesses)


def with_exact_multipliers(problem: Problem) -> Problem:
    """The optimality system, with the exact multipliers that its algebraic equations give."""
    system, exact = solved_problem(problem, {}), {d.name: d.expression for d in problem.exact}
    sought = [f.function for f in system.fields[len(problem.fields) :]]
    lines = (e.residual for e in system.equations[len(problem.equations) :] if e.place == Place())
    algebraic = [r for r in lines if not any(node.has(*sought) for node in r.atoms(sp.Derivative, NonlocalTerm))]
    known = {f.function: exact[f.name] for f in problem.fields if f.name in exact}
    solutions = (
        sp.linsolve([calculus.replaced(r, known.get) for r in algebraic], sought) if sought and algebraic else ()
    )
    found = [
        Definition(f.name, value, system.equations[-1].position) for row in solutions for f, value in zip(sought, row)
    ]
    return replace(system, exact=(*system.exact, *(d for d in found if not d.expression.has(AppliedUndef))))


def held(problem: Problem, fixed: Mapping[str, float]) -> Problem:
    if not (values := values_of(problem, fixed)):
        return problem
    free = tuple(u for u in problem.unknowns if u.symbol not in values)
    problem = replace(problem, unknowns=free, exact=tuple(d for d in problem.exact if d.name not in fixed))
    return changed(problem, lambda expression: calculus.replaced(expression, values.get))


def values_of(problem: Problem, fixed: Mapping[str, float]) -> dict[sp.Symbol, sp.Expr]:
    return {u.symbol: sp.Rational(f"{fixed[u.symbol.name]:.15g}") for u in problem.unknowns if u.symbol.name in fixed}


def changed(problem: Problem, change: Callable[[sp.Expr], sp.Expr]) -> Problem:
    def lines(given: tuple[Definition, ...]) -> tuple[Definition, ...]:
        return tuple(replace(d, expression=change(d.expression)) for d in given)

    events = (replace(e, condition=change(e.condition), values=tuple(map(change, e.values))) for e in problem.events)
    return replace(
        problem,
        equations=tuple(replace(e, lhs=change(e.lhs), rhs=change(e.rhs)) for e in problem.equations),
        exact=lines(problem.exact),
        guesses=lines(problem.guesses),
        outputs=lines(problem.outputs),
        penalties=lines(problem.penalties),
        events=tuple(events),
        optimisation=(goal := problem.optimisation) and replace(goal, expression=change(goal.expression)),
    )


def controls(problem: Problem) -> list[Field]:
    """The fields that an optimisation is free to choose: those of lowest order, as far as equations are wanting."""
    if not problem.optimisation:
        return []

    def highest(field: Field) -> int:
        return max(
            (order(e.residual, x, field.function) for e in problem.equations for x in field.arguments), default=0
        )

    full = sorted((f for f in reversed(problem.fields) if f.arguments == problem.symbols), key=highest)
    stated = sum(e.place.is_interior and {*problem.symbols} <= e.residual.free_symbols for e in problem.equations)
    defined = {e.lhs for e in problem.equations} if problem.unknowns else set()
    others = [f for f in problem.fields if f not in full and highest(f) < 1 and f.function not in defined]
    return full[: max(0, len(full) - stated)] + others


def design_variables(problem: Problem) -> list[Unknown]:
    """The unknowns that are chosen. Conditions to spare determine the others, such as the time of a landing.

    With a control, there are none if the objective holds no field: at given unknowns, any control would then do.
    """
    if not problem.optimisation or controls(problem):
        return [*problem.unknowns] if problem.optimisation and problem.optimisation.expression.has(AppliedUndef) else []
    places = [node for e in problem.equations for node in e.residual.atoms(NonlocalTerm) if is_located(problem, node)]
    ends = [c.stands_for for c in problem.coordinates if c.stands_for is not None]

    def freedom(unknown: Unknown) -> tuple[bool, bool]:
        return unknown.is_bounded, not sp.Tuple(*ends, *(node.args[2:] for node in places)).has(unknown.symbol)

    ranked = sorted((u for u in problem.unknowns if not u.eigenvalue), key=freedom, reverse=True)
    chosen = ranked[: max(0, len(ranked) - spare_conditions(problem))]
    return [u for u in problem.unknowns if u in chosen]


def spare_conditions(problem: Problem) -> int:
    scalar = [e for e in problem.equations if is_scalar(problem, e)]
    others = [e.residual for e in problem.equations if e not in scalar]
    if len(problem.symbols) == 1:
        (x,), (c,) = problem.symbols, problem.coordinates
        orders = [max([0, *(order(r, x, f.function) for r in others)]) for f in problem.fields if not f.periodic]
        axes = [end for end in (c.low, c.high) if problem.measure.xreplace({x: end}) == 0]
        on_axis = sum(e.place.fixed.get(x) in axes for e in scalar)
        return max(0, len(scalar) - on_axis - sum(n - len(axes) * (n // 2) for n in orders))
    # A field that is only ever differentiated needs one condition for its level, as a pressure does.
    bare = {
        f for r in others for f in r.xreplace(dict.fromkeys(r.atoms(sp.Derivative), sp.Dummy())).atoms(AppliedUndef)
    }
    starts = (
        order(r, x, f.function) for f in problem.fields if len(f.arguments) == 1 for x in f.arguments for r in others
    )
    levels = sum(f.function not in bare and len(f.arguments) > 1 for f in problem.fields)
    return max(0, len(scalar) - levels - sum(n for n in starts if n > 0))
