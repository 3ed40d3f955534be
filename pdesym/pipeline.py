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
from pdesym.errors import Position
from pdesym.problem.record import Option, Problem, StageCall
from pdesym.results.solution import Solution
from pdesym.solver import phased
from pdesym.solver.devices import threads
from pdesym.solver.fitting import GRID_DIMENSIONS
from pdesym.solver.modes import normalised
from pdesym.solver.outcome import Best, Outcome
from pdesym.solver.perceptrons import solve_with_perceptrons
from pdesym.solver.plan import Plan
from pdesym.solver.polynomials import solve_with_polynomials
from pdesym.solver.settings import resolve
from pdesym.solver.summarise import summarise
from pdesym.solver.workshop import Workshop
from pdesym.stages import Stage
from pdesym.stages.corrected import Corrected
from pdesym.training.monitor import Monitor, Record, Stopped
from pdesym.training.networks.chebyshev import Chebyshev


def solve(
    problem: Problem,
    *,
    stages: Iterable[StageCall | Stage | str] = (),
    options: Iterable[Option] = (),
    listener: Callable[[Record], None] | None = None,
    stop: threading.Event | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    resume: Solution | None = None,
    **settings: Any,
) -> Solution:
    """Solve until the estimated error is at most `tol`, or `max_time` is up, or `stop` is set.

    Keywords are settings, and override `options`, which override the spec's. `stages` add to the spec's.
    `listener` gets each entry of the history, and `checkpoint` the best solution so far, every so often.
    """
    began = time.monotonic()
    keywords = [
        Option(name, value, Position(f"solve({name}=...)")) for name, value in settings.items() if value is not None
    ]
    chosen = resolve([*problem.options, *options, *keywords])
    running = staging.resolve(problem, [*problem.stages, *stages])
    analysis.check(problem)
    refuted = bool(problem.exact) and analysis.refute(problem).verdict == "refuted"
    split = phased.choose_split(problem, chosen, running, resume)
    plan = Plan.of(split.problem if split else problem, chosen)
    for stage in running:
        stage.configure(plan)
    monitor = Monitor(chosen.max_time, stop or threading.Event(), began=began)
    shop = Workshop(plan, monitor, Best())
    if resume:
        monitor.continue_from(resume.history, resume.summary.seconds)

    def solution(outcome: Outcome) -> Solution:
        outcome = normalised(shop.problem, outcome)
        summary, calls = summarise(shop, outcome, refuted), tuple(stage.call for stage in running)
        found = Solution(problem, chosen, calls, summary, outcome.models, outcome.references, list(monitor.history))
        return phased.presented(split, found) if split else found

    saved = began

    @torch.inference_mode(False)
    def watch(record: Record) -> None:
        nonlocal saved
        if listener:
            listener(record)
        if (
            checkpoint
            and time.monotonic() - saved >= chosen.checkpoint_every
            and (shop.best.outcome or monitor.training)
        ):
            checkpoint(solution(_best(shop)))
            saved = time.monotonic()

    monitor.listener = watch
    with suppress(Stopped), torch.inference_mode(), threads(1):
        _train(shop, resume and phased.unwrapped(resume))
    outcome = _best(shop)
    for stage in running:
        outcome = stage.finish(outcome, shop)
    return solution(outcome)


def _train(shop: Workshop, resume: Solution | None) -> None:
    earlier = tuple(model.to(shop.like.device, shop.problem) for model in resume.models) if resume else ()
    if resume:
        references = tuple(model.to(shop.like.device, shop.problem) for model in resume.references)
        errors = {name: math.inf if error is None else error for name, error in resume.summary.standard_errors.items()}
        is_changed = shop.settings.steps or (shop.problem.is_eigenproblem and len(earlier) != shop.settings.modes)
        estimate = math.inf if is_changed else resume.summary.estimated_error or math.inf
        shop.best.offer(Outcome(earlier, references if estimate < math.inf else (), estimate, errors))
        if estimate <= shop.settings.tol:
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
    if shop.plan.asks_for_perceptrons and training and not (outcome and outcome.references):
        return replace(outcome, models=(training,)) if outcome else Outcome((training,))
    return outcome or Outcome((Chebyshev.constant(shop.problem.bounds, shop.scales, shop.guesses),))
