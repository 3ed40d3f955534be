"""Solves of a standard form, each given back as a solution of the problem as it was stated."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import sympy as sp

from pdesym.errors import Diagnostic
from pdesym.models.restated import Restated
from pdesym.problem.record import Problem
from pdesym.results.solution import Solution
from pdesym.results.summary import Summary
from pdesym.rewriting import Standard
from pdesym.rewriting.optimality import solved_problem
from pdesym.solver import diagnosis
from pdesym.training.monitor import Monitor, Stopped

Values = Mapping[str, float]
CLOSED = 0.02
"""A moving range that has shrunk to this part of its widest is taken as the cause of a failure."""


class Solver(Protocol):
    def __call__(
        self,
        problem: Problem,
        tol: float | None = None,
        resume: Solution | None = None,
        checkpoint: Callable[[Solution], None] | None = None,
    ) -> Solution: ...


@dataclass
class Study:
    standard: Standard
    solver: Solver
    monitor: Monitor
    tol: float
    resume: Solution | None
    checkpoint: Callable[[Solution], None] | None
    last: Solution | None = None
    """What stands if the study is cut short."""

    def solve(self, fixed: Values, guesses: Values, tol: float | None = None) -> Solution:
        def save(inner: Solution) -> None:
            assert self.checkpoint
            self.checkpoint(self.unfinished(self._presented(fixed, inner)))

        resume, self.resume, self.monitor.limit = self.resume, None, None
        if resume and isinstance(model := resume.models[0], Restated):
            resume = _inner(resume) if model.fixed == fixed and not self.is_a_search else None
        problem = guessing(solved_problem(self.standard.problem, fixed), guesses)
        try:
            found = self._presented(fixed, self.solver(problem, tol, resume, self.checkpoint and save))
        except BaseException as error:
            self.last = self._presented(fixed, vars(error)["solution"]) if "solution" in vars(error) else self.last
            raise
        self.last = self.last if self.last and self.is_cut_short else found
        return found

    def trial(self, problem: Problem, tol: float) -> Solution:
        """Of any problem. Raises `Stopped` once the time is up."""
        self.monitor.tick()
        self.monitor.limit = None
        found = self.solver(problem, tol)
        if self.is_cut_short:
            raise Stopped
        return found

    @property
    def is_a_search(self) -> bool:
        problem = self.standard.problem
        return bool(problem.optimisation) or any(u.is_bounded for u in problem.unknowns)

    def unfinished(self, solution: Solution) -> Solution:
        """One solve of a search is no answer, however accurate it is."""
        if not self.is_a_search:
            return solution
        line = self.standard.problem.optimisation or self.standard.problem.unknowns[0]
        return self.judged(solution, math.inf, diagnosis.note(line.position, "the search stopped short of its end"))

    @property
    def is_cut_short(self) -> bool:
        return self.monitor.limit in ("time", "stop")

    def judged(self, solution: Solution, estimate: float, advice: Diagnostic | None) -> Solution:
        """With this estimate of all its error. The advice is shown if that misses the tolerance."""
        summary, is_met = solution.summary, bool(estimate <= self.tol)
        notes = summary.notes[is_met and summary.status != "converged" :]
        limit = None if is_met else self.monitor.limit
        summary = replace(
            summary,
            status="converged" if is_met else "not_converged",
            estimated_error=float(estimate) if estimate < math.inf else None,
            notes=[str(diagnosis.with_remedy(advice, limit)), *notes] if advice and not is_met else notes,
            limit=limit,
            seconds=self.monitor.seconds(),
        )
        settings, history = replace(solution.settings, tol=self.tol), list(self.monitor.history)
        return replace(solution, summary=summary, settings=settings, history=history)

    def _presented(self, fixed: Values, inner: Solution) -> Solution:
        models, references = (
            tuple(Restated(self.standard, fixed, model) for model in group)
            for group in (inner.models, inner.references)
        )
        problem, summary = models[0].windowed(self.standard.stated), _restated(inner.summary, models[0])
        solution = replace(inner, problem=problem, models=models, references=references, summary=summary)
        for c, width in models[0].narrowest():
            if width < 0 or (width < CLOSED and summary.status != "converged"):
                fix = "end the range of time before that" if problem.time else "try another guess"
                return self.judged(solution, math.inf, diagnosis.note(c.position, f"the ends of {c.name} meet", fix))
        return solution


def guessing(problem: Problem, guesses: Values) -> Problem:
    unknowns = (
        replace(u, guess=sp.Rational(guesses[u.symbol.name])) if u.symbol.name in guesses else u
        for u in problem.unknowns
    )
    return replace(problem, unknowns=tuple(unknowns))


def estimate_of(solution: Solution) -> float:
    return math.inf if solution.summary.estimated_error is None else solution.summary.estimated_error


def with_note(solution: Solution, note: Diagnostic) -> Solution:
    return replace(solution, summary=replace(solution.summary, notes=[*solution.summary.notes, str(note)]))


def _restated(summary: Summary, model: Restated) -> Summary:
    """Times and places as the spec has them, and only its own unknowns."""
    stated, found = model.standard.stated, dict(summary.unknowns) | dict(model.fixed)
    names = [u.symbol.name for u in stated.unknowns]
    summary = replace(
        summary,
        unknowns={name: found[name] for name in names},
        reach={x: model.stated(x, ends) for x, ends in summary.reach.items()},
    )
    curves = {}
    for name, ((x, along), own) in ((name, curve.items()) for name, curve in summary.curves.items()):
        values = model.stated(x, [math.nan if value is None else value for value in along])
        curves[name] = dict([(x, [value if math.isfinite(value) else None for value in values]), own])
    if not stated.time:
        return replace(summary, curves=curves)
    times = model.stated(stated.time.name, [firing["time"] for firing in summary.events])
    events = [firing | {"time": time} for firing, time in zip(summary.events, times)]
    horizon = summary.horizon and model.stated(stated.time.name, [summary.horizon])[0]
    return replace(summary, curves=curves, events=events, horizon=horizon)


def _inner(solution: Solution) -> Solution:
    """Its times are those of the standard form."""
    first = solution.models[0]
    assert isinstance(first, Restated)
    models, references = (
        tuple(model.inner for model in group if isinstance(model, Restated))
        for group in (solution.models, solution.references)
    )
    events = [firing | {"time": first.reference_time(firing["time"])} for firing in solution.summary.events]
    summary = replace(solution.summary, events=events, horizon=None)
    return replace(solution, problem=first.problem, models=models, references=references, summary=summary)
