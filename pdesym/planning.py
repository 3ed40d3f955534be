"""From a Problem to a plan and a method. This does not import torch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pdesym import analysis
from pdesym import stages as staging
from pdesym.analysis.posedness import Analysis
from pdesym.errors import SpecError, UnsupportedError
from pdesym.methods.choice import Choice, choose
from pdesym.problem.record import Option, Problem
from pdesym.problem.subdomains import Split, split_subdomains
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Settings, resolve
from pdesym.stages import Stage


def check(problem: Problem) -> Analysis:
    """Classify a problem, and tell which method would solve it. Raises if it is certainly ill-posed."""
    resolve(problem.options)
    stages, found = staging.resolve(problem, problem.stages), analysis.check(problem)
    try:
        plan, choice = planned(problem, problem.options, stages, split_for(problem, resolve(problem.options), stages))
    except UnsupportedError as error:
        return replace(found, method_reason=error.diagnostics[0].message)
    return replace(found, method=choice.name, method_reason=choice.reason, notes=(*found.notes, *plan.notes))


def planned(
    problem: Problem, options: Sequence[Option], stages: Iterable[Stage], split: Split | None
) -> tuple[Plan, Choice]:
    plan = Plan.of(split.problem if split else problem, resolve(options))
    for stage in stages:
        stage.configure(plan)
    plan.review(options)
    return plan, choose(plan)


def split_for(
    problem: Problem, settings: Settings, stages: Iterable[Stage], stored: Split | None = None
) -> Split | None:
    """A problem that can be solved whole stays so for a protocol, a module, or a stage that needs it whole."""
    if (split := Split(problem, stored.partition) if stored else split_subdomains(problem)) is None:
        return None
    is_needed = bool(stored) or split.transmission.differentiates_a_jump
    for stage in stages:
        try:
            stage.require(split.problem)
        except SpecError:
            if not is_needed:
                return None
            message = f"{stage.name} cannot apply as it stands, since a jump on a curve divides the fields"
            stage.refuse(message, "leave out this stage, or smooth the jump with tanh")
    return split if is_needed or not (settings.protocol or "network" in settings.hooks) else None
