"""Which problems finite elements can take, and which they should. This does not import torch."""

import sympy as sp

from pdesym.errors import Declined, UnsupportedError
from pdesym.methods.stepping import require_steps
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.interfaces import interface_terms
from pdesym.problem.meshing import why_not_meshed
from pdesym.problem.plates import weak_form_of
from pdesym.problem.record import Problem
from pdesym.problem.weak_form import decline
from pdesym.solver.plan import Plan


def require(plan: Plan) -> None:
    problem = plan.problem
    position = problem.equations[0].position
    if obstacle := plan.needs_collocation:
        decline(position, obstacle)
    for c in problem.coordinates[len(problem.spacetime) :]:
        decline(c.position, "a param")
    if problem.time:
        require_steps(plan)
    elif len(problem.space) == 1:
        decline(problem.space[0].position, "a steady problem on a line")
    if refusal := why_not_meshed(problem):
        raise Declined(refusal)
    for f in problem.fields:
        if len(f.arguments) < len(problem.symbols) or f.periodic != problem.fields[0].periodic:
            decline(f.position, "fields that differ in their arguments or their periodic sides")
    if problem.data and not problem.unknowns:
        decline(problem.data[0].position, "readings without an unknown")
    form = weak_form_of(problem)
    if problem.time and form.has_obstacle:
        decline(position, "an obstacle in time")
    if problem.is_eigenproblem and (len(problem.unknowns) > 1 or form.multipliers or form.gauges):
        decline(problem.unknowns[0].position, "an eigenvalue problem that is complex or has a constraint")


def has_alternative(problem: Problem) -> bool:
    """Whether collocation can tell what is continuous between its cells."""
    try:
        interface_terms(problem)
    except UnsupportedError:
        return False
    return True


def suits(plan: Plan) -> str | None:
    """On a box, collocation is the quicker while the solution is smooth."""
    problem = plan.problem
    if len(problem.space) == 1:
        return None if has_alternative(problem) else "a coefficient has a kink in the solution"
    if problem.shape:
        return "the domain is a shape"
    form = weak_form_of(problem)
    parts = sp.Tuple(*(part for e in form.equations for part in (e.source, *e.flux)))
    is_curved = any(len(level.free_symbols) > 1 for level in discontinuities(parts))
    reasons = {
        "it has a point source": any(e.loads for e in form.equations),
        "it has an obstacle": form.has_obstacle,
        "it has several materials": is_curved
        or any(f.region for f in problem.fields)
        or any(discontinuities(f) for e in form.equations for f in e.flux),
        "it has a constraint": bool(form.multipliers),
        "a condition changes along a side": any(e.place.predicate != sp.true or e.place.on for e in problem.equations),
        "its corners may be singular": len(form.equations) > 1 and bool(form.natural and form.essential),
    }
    reasons["it evolves in two or three dimensions"] = bool(problem.time)
    return next((reason for reason, holds in reasons.items() if holds), None)
