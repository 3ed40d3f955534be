"""From a Problem to a plan and a method. This does not import torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pdesym import analysis
from pdesym import stages as staging
from pdesym.analysis.posedness import Analysis
from pdesym.errors import Diagnostic, SpecError, UnsupportedError
from pdesym.language.weak_printing import printed
from pdesym.methods.choice import Choice, choices
from pdesym.problem.plates import weak_form_of
from pdesym.problem.record import Option, Problem
from pdesym.problem.subdomains import Split, split_subdomains
from pdesym.rewriting import standard_form
from pdesym.rewriting.optimality import design_variables, solved_problem
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Settings, resolve
from pdesym.stages import Stage


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    choice: Choice
    split: Split | None = None


def check(problem: Problem) -> Analysis:
    """Classify a problem, and tell which method would solve it. Raises if it is certainly ill-posed."""
    resolve(problem.options)
    found, problem = analysis.check(problem), standard_form(problem).problem
    problem = solved_problem(problem, {u.symbol.name: float(u.guess) for u in design_variables(problem)})
    stages = staging.resolve(problem, problem.stages)
    try:
        attempt = next(attempts(problem, problem.options, stages))
    except UnsupportedError as error:
        return replace(found, method_reason="; ".join(d.message for d in error.diagnostics))
    choice, notes = attempt.choice, (*found.notes, *attempt.plan.notes)
    weak_form = printed(weak_form_of(problem)) if choice.name == "elements" else ()
    return replace(found, method=choice.name, method_reason=choice.reason, notes=notes, weak_form=weak_form)


def attempts(
    problem: Problem,
    options: Sequence[Option],
    stages: Sequence[Stage],
    resumed: str | None = None,
    stored: Split | None = None,
) -> Iterator[Attempt]:
    """The next is for when a method declines the problem. `resumed` and `stored` are those of an earlier run."""
    settings, refusals = resolve(options), list[Diagnostic]()
    bare = Plan.bare(problem, settings, bool(stages) or bool(stored))
    for choice in choices(bare, refusals, resumed):
        if choice.package != "collocation":
            bare.review(options)
            yield Attempt(bare, choice)
            continue
        try:
            split = None if resumed == choice.name and not stored else split_for(problem, settings, stages, stored)
            plan = Plan.of(split.problem if split else problem, settings)
        except UnsupportedError as error:
            others = [replace(d, fix="", severity="note") for d in refusals if len(problem.space) in (2, 3)]
            raise UnsupportedError(*error.diagnostics, *others) from None
        for stage in stages:
            stage.configure(plan)
        plan.review(options)
        yield Attempt(plan, choice, split)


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
