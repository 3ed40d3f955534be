"""What every method that steps in time asks of a problem. This does not import torch."""

from pdesym.errors import Diagnostic
from pdesym.problem.evolution import Evolution, evolution, lacks
from pdesym.solver.plan import Plan
from pdesym.symbolic.nodes import NonlocalTerm


def require_steps(plan: Plan) -> Evolution:
    if obstacle := plan.needs_collocation:
        lacks(plan.problem.equations[0].position, f"a plan without {obstacle}")
    return require_initial_values(plan)


def require_initial_values(plan: Plan) -> Evolution:
    problem, first = plan.problem, plan.problem.equations[0].position
    form = evolution(problem)
    if problem.unknowns or problem.data or problem.symbols[-1] != form.t:
        lacks(first, "a problem without unknowns, data or params")
    if form.start != problem.bounds[0, -1] or any(
        form.t in f.periodic or form.t not in f.arguments for f in problem.fields
    ):
        lacks(first, "fields that all start at the beginning of the time range")
    for e in problem.equations:
        if any(form.t in node.bound for node in e.residual.atoms(NonlocalTerm)):
            lacks(e.position, "lines that read no other time")
    for e in form.spare:
        if e.residual.has(*(f.function for f, order in zip(problem.fields, form.orders) if order)):
            lacks(e.position, "no more initial values than the time derivatives call for")
        note = Diagnostic(
            e.position, "this line is not used: the equations determine its field at every time", "", "note"
        )
        plan.notes += [note] * (note not in plan.notes)
    return form
