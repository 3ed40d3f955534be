"""From a Problem to a Solution."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from pdesym import analysis, studies
from pdesym import stages as staging
from pdesym.errors import Declined, Position
from pdesym.methods.choice import SPECIALISED
from pdesym.planning import attempts
from pdesym.problem.record import Option, Problem, StageCall
from pdesym.progress import Progress, stored_split
from pdesym.results.solution import Solution
from pdesym.rewriting import standard_form
from pdesym.solver.adaptive import outcomes
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.plan import Plan
from pdesym.solver.settings import defaults, resolve
from pdesym.studies.study import Study
from pdesym.training import distributed
from pdesym.training.monitor import Monitor, Record, Stopped

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


@contextmanager
def _torch_mode(plan: Plan) -> Iterator[None]:
    """Modules and hooks may use autograd, and draw random numbers that the seed fixes. The caller's are left alone."""
    with torch.inference_mode(not plan.runs_autograd), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(plan.settings.seed)
        yield


def solve(
    problem: Problem,
    *,
    stages: Iterable[StageCall | staging.Stage | str] = (),
    options: Iterable[Option] = (),
    listener: Callable[[Record], None] | None = None,
    stop: threading.Event | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    resume: Solution | None = None,
    group: "ProcessGroup | None" = None,
    **settings: Any,
) -> Solution:
    """Solve until the estimated error is at most `tol`, or `max_time` is up, or `stop` is set.

    Keywords are settings, and override `options`, which override the spec's. `stages` add to the spec's.
    `listener` gets each entry of the history, and `checkpoint` the best solution so far, every so often.
    The processes of `group` share the work. An exception that is passed on carries the best `solution` so far.
    """
    keywords = [
        Option(key, value, Position(f"solve({key}=...)")) for key, value in settings.items() if value is not None
    ]
    chosen = resolve(options := [*defaults(problem), *problem.options, *options, *keywords])
    monitor = Monitor(chosen.max_time, stop or threading.Event(), every=chosen.history_every)
    standard = standard_form(problem)
    running = staging.resolve(standard.problem, [*problem.stages, *stages])
    analysis.check(problem)
    if resume:
        resume.require_same(problem)
    solver = partial(_solve, options, running, monitor, listener)
    study = Study(standard, solver, monitor, chosen.tol, resume, checkpoint)
    with distributed.joined(group):
        if standard.is_stated and not study.is_a_search:
            return solver(problem, resume=resume, checkpoint=checkpoint)
        return studies.solved(study)


def _solve(
    options: Sequence[Option],
    stages: Sequence[staging.Stage],
    monitor: Monitor,
    listener: Callable[[Record], None] | None,
    problem: Problem,
    tol: float | None = None,
    resume: Solution | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
) -> Solution:
    """Of a problem in standard form."""
    options, declined = [*options, Option("tol", tol)] if tol else options, list[Progress]()
    earlier = (resume.summary.method, stored_split(resume)) if resume else ()
    for attempt in attempts(problem, options, stages, *earlier):
        method = attempt.choice
        context = Context(attempt.plan, monitor, bool(problem.time) and method.package in SPECIALISED)
        progress = Progress(problem, context, method.name, stages, attempt.split, resume, listener, checkpoint)
        with suppress(*[Declined] * (context.settings.method == "auto" and method.package in SPECIALISED)):
            with progress:
                with suppress(Stopped), _torch_mode(attempt.plan), threads(1):
                    for outcome in () if progress.is_done else outcomes(context, method.load(), *progress.earlier):
                        progress.offer(outcome)
                for stage in stages:
                    progress.best = stage.finish(progress.outcome, context)
            break
        declined.append(progress)
    return min([progress, *declined], key=lambda p: p.outcome.estimate).solution()
