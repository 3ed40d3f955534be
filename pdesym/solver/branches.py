"""Which solution of a nonlinear steady problem is returned: the one nearest a guess, or else a stable one."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pdesym.methods.collocation.adaptation import adapt, residual_of
from pdesym.methods.collocation.fitting import Fit, TimeSlab, sampler_for
from pdesym.methods.collocation.marching import first_guess
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.methods.collocation.relaxation import ROUGH, Mode, Relaxation
from pdesym.models.chebyshev import Chebyshev
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.estimate import distance
from pdesym.solver.outcome import Outcome

ATTEMPTS = 5
PUSH = 0.03
"""Along a growing mode, relative to the fields' sizes: well above the error of a step in pseudo-time."""
CLOSE = 0.05
"""The error below which a solution's stability is worth testing."""


@dataclass
class Branches:
    context: Context
    tested: Outcome | None = None
    mode: Mode | None = None
    relaxation: Relaxation | None = None
    has_searched: bool = False
    is_lost: bool = False
    """Whether Newton's method has found no solution."""
    losses: int = 0
    """Passes that found none after the search."""

    @cached_property
    def _is_free(self) -> bool:
        return not self.context.problem.guesses

    @property
    def is_doubtful(self) -> bool:
        return self._is_free and not self.has_searched and (self.is_lost or self.mode is not None)

    def reviewed(self, outcome: Outcome, fit: Fit) -> Outcome:
        """An unstable solution has no estimate until the search for a stable one has failed."""
        self.is_lost = not outcome.estimate < (1 if fit.settled else CLOSE) and not outcome.is_final
        self.losses += self.is_lost and self.has_searched
        if self.is_lost and self.has_searched:
            return replace(outcome, advice=(diagnosis.no_solution(self.context.problem),), is_final=self.losses > 1)
        if not outcome.estimate < max(CLOSE, self.context.settings.tol):
            return outcome
        tested = self.tested
        if tested is None or distance(self.context, tested.models[0], fit.network) > 3 * (
            tested.estimate + outcome.estimate
        ):
            self.tested, self.relaxation = outcome, Relaxation(self.context, fit.network)
            self.mode = self.relaxation.growing_mode(fit.network) if self.relaxation.exists else None
        if self.mode is None:
            return replace(outcome, stability="stable" if self.relaxation and self.relaxation.exists else None)
        note = diagnosis.unstable_solution(self.context.problem, self.mode.rate, self.has_searched)
        if self.is_doubtful:
            return replace(outcome, estimate=math.inf, advice=(note,), stability="unstable")
        return replace(outcome, notes=(*outcome.notes, note), stability="unstable")

    def alternative(self, fit: Fit) -> Chebyshev | None:
        """Relax from flat fields, and from either side of each unstable solution that is met."""
        self.has_searched, context = True, self.context
        flat = first_guess(context, context.first_mesh())
        relaxation = self.relaxation or Relaxation(context, flat)
        growth = abs(self.mode.rate) if self.mode else max(relaxation.local_rate(flat), relaxation.slowest_rate(flat))
        starts = [(flat, growth)] * context.is_driven + (self._sides(fit.network, self.mode) if self.mode else [])
        met = [fit.network] if self.mode else []
        context.monitor.activity = "relaxing"
        for _ in range(ATTEMPTS * relaxation.exists):
            if not starts:
                break
            if (rest := relaxation.relaxed(*starts.pop(0))) is None:
                continue
            with context.starting_from(rest):
                found = adapt(context, (rest,), TimeSlab(), ROUGH / 10, None, lambda fit: None)
            is_new = all(distance(context, found.network, other) > 10 * ROUGH for other in met)
            if found.settled and residual_of(context, found) < ROUGH and is_new:
                if (mode := relaxation.growing_mode(found.network)) is None:
                    return found.network
                met.append(found.network)
                starts = self._sides(found.network, mode) + starts
        return None

    def _sides(self, solution: Chebyshev, mode: Mode) -> list[tuple[Chebyshev, float]]:
        """First the side that faces flat fields, or else that on which the fields rise. An oscillation has no sides."""
        if abs(mode.rate.imag) > abs(mode.rate.real):
            return []
        mass = MassMatrix(self.context, solution, sampler_for(self.context, solution, "mass"))
        values, state = mass.values(mode.theta), mass.values(solution.theta)
        facing = -float(values @ state)
        way = facing if abs(facing) > ROUGH * float(state.norm()) + 1e-9 else float((values * values.abs()).sum())
        push = math.copysign(PUSH, way) * mode.theta
        return [(solution.at(solution.theta + sign * push), abs(mode.rate)) for sign in (1, -1)]
