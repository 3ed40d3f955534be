"""Which problems a network can be stepped through. This does not import torch."""

from pdesym.methods.stepping import require_initial_values
from pdesym.problem.evolution import lacks
from pdesym.problem.explicit import explicit
from pdesym.problem.interfaces import is_rough
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Settings

OF_TRAINING = "optimiser", "weighting", "loss", "sampler", "steps", "extra_outputs"


def require(plan: Plan) -> None:
    problem, settings, first = plan.problem, plan.settings, plan.problem.equations[0].position
    if plan.is_staged or settings.network not in ("auto", "mlp", "tanh", "sine"):
        lacks(first, "a plain perceptron, without stages")
    for name in (name for name in OF_TRAINING if getattr(settings, name) != getattr(Settings(), name)):
        lacks(first, f"no `{name}`, which is for a network of space and time")
    form = require_initial_values(plan)
    if not problem.space or len({(f.arguments, f.periodic, f.region) for f in problem.fields}) > 1:
        lacks(first, "fields that all fill the same space, and are periodic along the same coordinates")
    for e in form.equations:
        if any(is_rough(e.residual, x) for x in problem.symbols) or not e.place.is_plain:
            lacks(e.position, "equations of the whole domain, with no delta or jump in a flux")
    for e in (e for e in form.conditions if e.place.predicate.has(form.t)):
        lacks(e.position, "conditions whose places stay as they are")
    explicit(form)
