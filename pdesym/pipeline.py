"""From a Problem to a Solution."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from pdesym import analysis
from pdesym import stages as staging
from pdesym.errors import Diagnostic, PdesymError, Position
from pdesym.methods.collocation.fitting import GRID_DIMENSIONS
from pdesym.methods.collocation.marching import unsolved
from pdesym.methods.collocation.perceptrons import solve_with_perceptrons
from pdesym.methods.collocation.polynomials import solve_with_polynomials
from pdesym.models import subdomains
from pdesym.models.base import Model
from pdesym.models.corrected import Corrected
from pdesym.models.perceptron import Perceptron
from pdesym.problem.record import Option, Problem, StageCall
from pdesym.results.solution import Solution
from pdesym.results.summarise import summarise
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.modes import normalised
from pdesym.solver.outcome import Best, Outcome
from pdesym.solver.plan import Plan
from pdesym.solver.settings import resolve
from pdesym.stages import Stage
from pdesym.training import distributed
from pdesym.training.monitor import Monitor, Record, Stopped


def solve(
    problem: Problem,
    *,
    stages: Iterable[StageCall | Stage | str] = (),
    options: Iterable[Option] = (),
    listener: Callable[[Record], None] | None = None,
    stop: threading.Event | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    resume: Solution | None = None,
    group: "torch.distributed.ProcessGroup | None" = None,
    **settings: Any,
) -> Solution:
    """Solve until the estimated error is at most `tol`, or `max_time` is up, or `stop` is set.

    Keywords are settings, and override `options`, which override the spec's. `stages` add to the spec's.
    `listener` gets each entry of the history, and `checkpoint` the best solution so far, every so often.
    The processes of `group` share the work. An exception that is passed on carries the best `solution` so far.
    """
    began = time.monotonic()
    keywords = [
        Option(name, value, Position(f"solve({name}=...)")) for name, value in settings.items() if value is not None
    ]
    chosen = resolve(options := [*problem.options, *options, *keywords])
    if resume:
        resume.require_same(problem)
    running = staging.resolve(problem, [*problem.stages, *stages])
    analysis.check(problem)
    refuted = bool(problem.exact) and analysis.refute(problem).verdict == "refuted"
    split = subdomains.choose_split(problem, chosen, running, resume)
    plan = Plan.of(split.problem if split else problem, chosen)
    for stage in running:
        stage.configure(plan)
    plan.review(options)
    monitor = Monitor(chosen.max_time, stop or threading.Event(), began=began)
    with distributed.joined(group):
        context = Context(plan, monitor, Best())
    if resume:
        monitor.continue_from(resume.history, resume.summary.seconds)

    def solution(outcome: Outcome) -> Solution:
        outcome = normalised(context.problem, outcome) if outcome.models[0].coverage else outcome
        summary, calls = summarise(context, outcome, refuted), tuple(stage.call for stage in running)
        found = Solution(problem, chosen, calls, summary, outcome.models, outcome.references, list(monitor.history))
        return subdomains.presented(split, found) if split else found

    saved, is_in_callback = began, False

    @torch.inference_mode(False)
    def watch(record: Record) -> None:
        nonlocal saved, is_in_callback
        is_in_callback = True
        if listener:
            listener(record)
        if (
            checkpoint
            and time.monotonic() - saved >= chosen.checkpoint_every
            and (context.best.outcome or monitor.training)
        ):
            checkpoint(solution(_best(context)))
            saved = time.monotonic()
        is_in_callback = False

    monitor.listener, outcome = watch, None
    with distributed.joined(group):
        try:
            with suppress(Stopped), torch.inference_mode(), threads(1):
                _train(context, resume and subdomains.unwrapped(resume))
            outcome = _best(context)
            for stage in running:
                outcome = stage.finish(outcome, context)
        except BaseException as error:
            if not (context.best.outcome or monitor.training) or not (outcome or _best(context)).models[0].coverage:
                raise
            outcome = outcome or _best(context)
            is_bad_input = isinstance(error, PdesymError) and not outcome.references
            if isinstance(error, Exception) and not (is_in_callback or is_bad_input or group):
                note = diagnosis.interrupted(problem, error)
                return solution(replace(outcome, advice=(note,), notes=(*outcome.notes, note), is_final=True))
            vars(error)["solution"] = best = solution(outcome)
            if checkpoint and not is_in_callback:
                checkpoint(best)
            raise
        return solution(outcome)


def _resumed(context: Context, resume: Solution) -> Outcome:
    summary = resume.summary
    models, references = (
        tuple(model.to(context.like.device, context.problem) for model in group)
        for group in (resume.models, resume.references)
    )
    errors = {name: math.inf if error is None else error for name, error in summary.standard_errors.items()}
    has_its_modes = not context.problem.is_eigenproblem or len(models) == context.settings.modes
    estimate = summary.estimated_error if summary.estimated_error is not None and has_its_modes else math.inf
    advised = summary.status != "converged" and not resume.settings.protocol
    advice, notes = tuple(summary.notes[:advised]), tuple(summary.notes[advised:])
    return Outcome(models, references, estimate, errors, advice, notes, summary.stages, summary.stability)


def _train(context: Context, resume: Solution | None) -> None:
    if context.problem.guesses and not context.takes_a_guess:
        message = "the guess has no effect: it only picks among the solutions of a nonlinear steady problem"
        context.plan.notes.append(Diagnostic(context.problem.guesses[0].position, message, "", "note"))
    earlier: tuple[Model, ...] = ()
    if resume:
        context.best.offer(stored := _resumed(context, resume))
        earlier = stored.models
        if stored.estimate <= context.settings.tol and not (
            context.settings.steps and isinstance(earlier[0], Perceptron)
        ):
            return
    earlier = tuple(model.predictor if isinstance(model, Corrected) else model for model in earlier)
    if context.plan.asks_for_perceptrons:
        with threads(context.threads):
            solve_with_perceptrons(context, earlier)
        return
    context.monitor.activity = "refining"
    solve_with_polynomials(context, earlier)
    spare = (
        context.settings.network == "auto"
        and len(context.problem.symbols) > GRID_DIMENSIONS
        and not context.problem.is_eigenproblem
    )
    if spare and context.settings.tol < _best(context).estimate < math.inf:
        with threads(context.threads):
            solve_with_perceptrons(context)


def _best(context: Context) -> Outcome:
    """Until there is an estimate, a perceptron in training is the best there is."""
    outcome, training = context.best.outcome, context.monitor.training
    is_open = not outcome or not outcome.models[0].coverage or isinstance(outcome.models[0], Perceptron)
    if context.plan.asks_for_perceptrons and training and is_open and not context.best.is_assessed:
        return replace(outcome, models=(training,)) if outcome else Outcome((training,))
    return outcome or Outcome((unsolved(context),))
