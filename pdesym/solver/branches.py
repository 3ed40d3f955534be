"""Which solution of a nonlinear steady problem is returned: the one nearest a guess, or else a stable one."""

import math
from dataclasses import dataclass, replace

from pdesym.models.base import Model
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.estimate import distance
from pdesym.solver.method import Comparison, Method, Mode, Relaxation
from pdesym.solver.outcome import Outcome

CLOSE = 0.05
"""The error below which a solution's stability is worth testing."""


@dataclass
class Branches:
    context: Context
    method: Method
    tested: Outcome | None = None
    mode: Mode | None = None
    relaxation: Relaxation | None = None
    has_searched: bool = False
    misses: int = 0
    """Passes in a row that have found no solution."""

    @property
    def is_doubtful(self) -> bool:
        return not (self.context.problem.guesses or self.has_searched) and bool(self.misses or self.mode)

    def reviewed(self, outcome: Outcome) -> Outcome:
        """An unstable solution has no estimate until the search for a stable one has failed."""
        context, (solution,), tested = self.context, outcome.models, self.tested
        self.misses = 0 if outcome.estimate < 1 or outcome.is_final else self.misses + 1
        if self.misses and self.has_searched:
            return replace(outcome, advice=(diagnosis.no_solution(context.problem),), is_final=self.misses > 2)
        if not outcome.estimate < max(CLOSE, context.settings.tol):
            return replace(outcome, stability=None)
        if outcome.stability:
            self.tested = self.mode = None
            return outcome
        if not tested or distance(context, tested.models[0], solution) > 3 * (tested.estimate + outcome.estimate):
            self.tested, self.relaxation = outcome, self.method.relaxation(context, solution)
            self.mode = self.relaxation.growing_mode(solution) if self.relaxation else None
        if self.mode is None:
            return replace(outcome, stability="stable" if self.relaxation else None)
        note = diagnosis.unstable_solution(context.problem, self.mode.rate, self.has_searched)
        if self.is_doubtful:
            return replace(outcome, estimate=math.inf, advice=(note,), stability="unstable")
        return replace(outcome, notes=(*outcome.notes, note), stability="unstable")

    def alternative(self, comparison: Comparison) -> Model | None:
        """Where Newton's method has diverged, its last iterate tells nothing of how the problem relaxes."""
        self.has_searched, solution = True, self.tested.models[0] if self.tested else self.context.flat
        relaxation = self.relaxation or self.method.relaxation(self.context, solution)
        return relaxation.stable_solution(solution, self.mode) if relaxation else None
