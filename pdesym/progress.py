"""The best solution of a solve so far: taken over from an earlier run, shown, checkpointed, and never lost."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from pdesym import analysis
from pdesym.errors import Declined, Diagnostic, PdesymError
from pdesym.models.base import Model
from pdesym.models.corrected import Corrected
from pdesym.models.network import Network
from pdesym.models.ranges import Partial
from pdesym.models.subdomains import Subdomains
from pdesym.problem.record import Problem
from pdesym.problem.subdomains import Split
from pdesym.results.solution import Solution
from pdesym.results.summarise import exact_error, summarise
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.modes import normalised
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome, better
from pdesym.stages import Stage
from pdesym.training import distributed
from pdesym.training.monitor import Record


def stored_split(resume: Solution) -> Split | None:
    return model.split if isinstance(model := resume.models[0], Subdomains) else None


@dataclass
class Progress:
    """As a context manager, it turns a failure inside the solver into a note on the best solution."""

    problem: Problem
    context: Context
    method: str
    stages: Sequence[Stage]
    split: Split | None
    resume: Solution | None
    listener: Callable[[Record], None] | None
    checkpoint: Callable[[Solution], None] | None
    best: Outcome | None = None
    _is_in_callback: bool = False
    _norm: Norm | None = None

    def __enter__(self) -> Self:
        context, self._saved = self.context, time.monotonic()
        context.monitor.listener = self._listen
        if self.problem.exact and (context.settings.history_every or context.plan.is_prescribed):
            context.monitor.measure = self._true_error
        if self.resume:
            context.monitor.continue_from(self.resume.history, self.resume.summary.seconds)
            self.best = self._stored(self.resume)
        if context.problem.guesses and not context.takes_a_guess:
            message = "the guess has no effect: it only picks among the solutions of a nonlinear steady problem"
            context.plan.notes.append(Diagnostic(context.problem.guesses[0].position, message, "", "note"))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        is_handed_over = isinstance(error, Declined) and self.context.settings.method == "auto"
        if error is None or is_handed_over or self.best is None or not self.best.models[0].coverage:
            return False
        # Until there is an estimate, a failure may be that of the user's own hooks.
        is_bad_input = (isinstance(error, PdesymError) or self.context.settings.hooks) and not self.best.references
        if isinstance(error, Exception) and not (self._is_in_callback or is_bad_input or distributed.size() > 1):
            note = diagnosis.interrupted(self.problem, error)
            self.best = replace(self.best, advice=(note,), notes=(*self.best.notes, note), is_final=True)
            return True
        vars(error)["solution"] = solution = self.solution()
        if self.checkpoint and not self._is_in_callback:
            self.checkpoint(solution)
        return False

    @property
    def is_done(self) -> bool:
        """Whether the earlier run will do, unless more steps of its own training are asked for."""
        settings, best = self.context.settings, self.best
        return bool(
            best
            and best.estimate <= settings.tol
            and not (settings.steps and best.stored_kind in ("perceptron", "module"))
        )

    @property
    def earlier(self) -> tuple[tuple[Model, ...], bool]:
        """The models to continue, and whether they were assessed."""
        return (tuple(map(_trained, self.best.models)), bool(self.best.references)) if self.best else ((), False)

    @property
    def outcome(self) -> Outcome:
        return self.best or Outcome((Partial(self.context.flat, self.problem.bounds),))

    def offer(self, outcome: Outcome) -> None:
        self.best = better(self.best, outcome) if self.best else outcome
        if self.checkpoint and time.monotonic() - self._saved >= self.context.settings.checkpoint_every:
            self._call(self.checkpoint, self.solution())
            self._saved = time.monotonic()

    @torch.inference_mode(False)
    def solution(self) -> Solution:
        context, outcome = self.context, self.outcome
        outcome = normalised(context.problem, outcome) if outcome.models[0].coverage else outcome
        summary, models, references = summarise(context, outcome, self.method), outcome.models, outcome.references
        if split := self.split:
            models, references = (tuple(Subdomains(split, model) for model in group) for group in (models, references))
        error = None if self._is_refuted else exact_error(self.problem, models[0])
        summary = replace(summary, exact_error=error, exact_refuted=self._is_refuted, network=models[0].describe())
        calls, history = tuple(stage.call for stage in self.stages), list(context.monitor.history)
        return Solution(self.problem, context.settings.recorded(), calls, summary, models, references, history)

    @cached_property
    def _is_refuted(self) -> bool:
        return bool(self.problem.exact) and analysis.refute(self.problem).verdict == "refuted"

    def _true_error(self, network: Network) -> Record:
        """Of a network that spans the whole problem, which a time slab or a fit to an eigenfunction does not."""
        if self._is_refuted or self.problem.is_eigenproblem or (network.mesh.bounds != self.problem.bounds).any():
            return {}
        model = Subdomains(self.split, network) if self.split else network
        self._norm = self._norm or Norm.over(self.problem, model, np.random.default_rng(0))
        return {"error": exact_error(self.problem, model, self._norm)}

    def _listen(self, record: Record) -> None:
        if self.listener:
            self._call(self.listener, record)

    @torch.inference_mode(False)
    def _call(self, callback: Callable[..., None], argument: object) -> None:
        self._is_in_callback = True
        callback(argument)
        self._is_in_callback = False

    def _stored(self, run: Solution) -> Outcome:
        context, summary = self.context, run.summary
        models, references = (
            tuple(
                (m.copies if isinstance(m, Subdomains) else m).to(context.like.device, context.problem) for m in group
            )
            for group in (run.models, run.references)
        )
        errors = {name: math.inf if error is None else error for name, error in summary.standard_errors.items()}
        has_its_modes = not context.problem.is_eigenproblem or len(models) == context.settings.modes
        estimate = summary.estimated_error if summary.estimated_error is not None and has_its_modes else math.inf
        advised = summary.status != "converged" and not run.settings.protocol
        advice, notes, kind = tuple(summary.notes[:advised]), tuple(summary.notes[advised:]), _trained(models[0]).kind
        outcome = Outcome(models, references, estimate, errors, advice, notes, summary.stages, summary.stability)
        lines = [event.position.line for event in run.problem.events]
        firings = tuple((lines.index(int(firing["line"])), firing["time"]) for firing in summary.events)
        outcome = replace(outcome, firings=firings, regularisation=summary.regularisation)
        return replace(outcome, horizon=summary.horizon, stored_kind=kind)


def _trained(model: Model) -> Model:
    return model.predictor if isinstance(model, Corrected) else model
