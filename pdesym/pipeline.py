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
from pdesym.problem.record import Option, Problem, StageCall
from pdesym.results.solution import Solution
from pdesym.solver import diagnosis, phased
from pdesym.solver.devices import threads
from pdesym.solver.fitting import GRID_DIMENSIONS
from pdesym.solver.modes import normalised
from pdesym.solver.outcome import Best, Outcome
from pdesym.solver.perceptrons import solve_with_perceptrons
from pdesym.solver.plan import Plan
from pdesym.solver.polynomials import solve_with_polynomials
from pdesym.solver.settings import resolve
from pdesym.solver.summarise import summarise
from pdesym.solver.windows import unsolved
from pdesym.solver.workshop import Workshop
from pdesym.stages import Stage
from pdesym.stages.corrected import Corrected
from pdesym.training import team
from pdesym.training.model import Model
from pdesym.training.monitor import Monitor, Record, Stopped
from pdesym.training.networks.perceptron import Perceptron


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
    split = phased.choose_split(problem, chosen, running, resume)
    plan = Plan.of(split.problem if split else problem, chosen)
    for stage in running:
        stage.configure(plan)
    plan.review(options)
    monitor = Monitor(chosen.max_time, stop or threading.Event(), began=began)
    with team.joined(group):
        shop = Workshop(plan, monitor, Best())
    if resume:
        monitor.continue_from(resume.history, resume.summary.seconds)

    def solution(outcome: Outcome) -> Solution:
        outcome = normalised(shop.problem, outcome) if outcome.models[0].coverage else outcome
        summary, calls = summarise(shop, outcome, refuted), tuple(stage.call for stage in running)
        found = Solution(problem, chosen, calls, summary, outcome.models, outcome.references, list(monitor.history))
        return phased.presented(split, found) if split else found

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
            and (shop.best.outcome or monitor.training)
        ):
            checkpoint(solution(_best(shop)))
            saved = time.monotonic()
        is_in_callback = False

    monitor.listener, outcome = watch, None
    with team.joined(group):
        try:
            with suppress(Stopped), torch.inference_mode(), threads(1):
                _train(shop, resume and phased.unwrapped(resume))
            outcome = _best(shop)
            for stage in running:
                outcome = stage.finish(outcome, shop)
        except BaseException as error:
            if not (shop.best.outcome or monitor.training) or not (outcome or _best(shop)).models[0].coverage:
                raise
            outcome = outcome or _best(shop)
            is_bad_input = isinstance(error, PdesymError) and not outcome.references
            if isinstance(error, Exception) and not (is_in_callback or is_bad_input or group):
                note = diagnosis.interrupted(problem, error)
                return solution(replace(outcome, advice=(note,), notes=(*outcome.notes, note), is_final=True))
            vars(error)["solution"] = best = solution(outcome)
            if checkpoint and not is_in_callback:
                checkpoint(best)
            raise
        return solution(outcome)


def _resumed(shop: Workshop, resume: Solution) -> Outcome:
    summary = resume.summary
    models, references = (
        tuple(model.to(shop.like.device, shop.problem) for model in group)
        for group in (resume.models, resume.references)
    )
    errors = {name: math.inf if error is None else error for name, error in summary.standard_errors.items()}
    has_its_modes = not shop.problem.is_eigenproblem or len(models) == shop.settings.modes
    estimate = summary.estimated_error if summary.estimated_error is not None and has_its_modes else math.inf
    advised = summary.status != "converged" and not resume.settings.protocol
    advice, notes = tuple(summary.notes[:advised]), tuple(summary.notes[advised:])
    return Outcome(models, references, estimate, errors, advice, notes, summary.stages, summary.stability)


def _train(shop: Workshop, resume: Solution | None) -> None:
    if shop.problem.guesses and not shop.takes_a_guess:
        message = "the guess has no effect: it only picks among the solutions of a nonlinear steady problem"
        shop.plan.notes.append(Diagnostic(shop.problem.guesses[0].position, message, "", "note"))
    earlier: tuple[Model, ...] = ()
    if resume:
        shop.best.offer(stored := _resumed(shop, resume))
        earlier = stored.models
        if stored.estimate <= shop.settings.tol and not (shop.settings.steps and isinstance(earlier[0], Perceptron)):
            return
    earlier = tuple(model.predictor if isinstance(model, Corrected) else model for model in earlier)
    if shop.plan.asks_for_perceptrons:
        with threads(shop.threads):
            solve_with_perceptrons(shop, earlier)
        return
    shop.monitor.activity = "refining"
    solve_with_polynomials(shop, earlier)
    spare = (
        shop.settings.network == "auto"
        and len(shop.problem.symbols) > GRID_DIMENSIONS
        and not shop.problem.is_eigenproblem
    )
    if spare and shop.settings.tol < _best(shop).estimate < math.inf:
        with threads(shop.threads):
            solve_with_perceptrons(shop)


def _best(shop: Workshop) -> Outcome:
    """Until there is an estimate, a perceptron in training is the best there is."""
    outcome, training = shop.best.outcome, shop.monitor.training
    is_open = not outcome or not outcome.models[0].coverage or isinstance(outcome.models[0], Perceptron)
    if shop.plan.asks_for_perceptrons and training and is_open and not shop.best.is_assessed:
        return replace(outcome, models=(training,)) if outcome else Outcome((training,))
    return outcome or Outcome((unsolved(shop),))
