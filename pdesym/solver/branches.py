"""Which solution of a nonlinear steady problem is returned: the one nearest a guess, or else a stable one."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pdesym.solver import diagnosis
from pdesym.solver.adaptation import adapt, residual_of
from pdesym.solver.estimate import distance
from pdesym.solver.fitting import Fit, Window, sampler_for
from pdesym.solver.gauge import Gauge
from pdesym.solver.outcome import Outcome
from pdesym.solver.relaxation import ROUGH, Mode, Relaxation
from pdesym.solver.windows import first_guess
from pdesym.solver.workshop import Workshop
from pdesym.training.networks.chebyshev import Chebyshev

ATTEMPTS = 5
PUSH = 0.03
"""Along a growing mode, relative to the fields' sizes: well above the error of a step in pseudo-time."""
CLOSE = 0.05
"""The error below which a solution's stability is worth testing."""


@dataclass
class Branches:
    shop: Workshop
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
        return not self.shop.problem.guesses

    @property
    def is_doubtful(self) -> bool:
        return self._is_free and not self.has_searched and (self.is_lost or self.mode is not None)

    def reviewed(self, outcome: Outcome, fit: Fit) -> Outcome:
        """An unstable solution has no estimate until the search for a stable one has failed."""
        self.is_lost = not outcome.estimate < (1 if fit.settled else CLOSE) and not outcome.is_final
        self.losses += self.is_lost and self.has_searched
        if self.is_lost and self.has_searched:
            return replace(outcome, advice=(diagnosis.no_solution(self.shop.problem),), is_final=self.losses > 1)
        if not outcome.estimate < max(CLOSE, self.shop.settings.tol):
            return outcome
        tested = self.tested
        if tested is None or distance(self.shop, tested.models[0], fit.network) > 3 * (
            tested.estimate + outcome.estimate
        ):
            self.tested, self.relaxation = outcome, Relaxation(self.shop, fit.network)
            self.mode = self.relaxation.growing_mode(fit.network) if self.relaxation.exists else None
        if self.mode is None:
            return replace(outcome, stability="stable" if self.relaxation and self.relaxation.exists else None)
        note = diagnosis.unstable_solution(self.shop.problem, self.mode.rate, self.has_searched)
        if self.is_doubtful:
            return replace(outcome, estimate=math.inf, advice=(note,), stability="unstable")
        return replace(outcome, notes=(*outcome.notes, note), stability="unstable")

    def alternative(self, fit: Fit) -> Chebyshev | None:
        """Relax from flat fields, and from either side of each unstable solution that is met."""
        self.has_searched, shop = True, self.shop
        flat = first_guess(shop, shop.first_mesh())
        relaxation = self.relaxation or Relaxation(shop, flat)
        growth = abs(self.mode.rate) if self.mode else max(relaxation.local_rate(flat), relaxation.slowest_rate(flat))
        starts = [(flat, growth)] * shop.is_driven + (self._sides(fit.network, self.mode) if self.mode else [])
        met = [fit.network] if self.mode else []
        shop.monitor.activity = "relaxing"
        for _ in range(ATTEMPTS * relaxation.exists):
            if not starts:
                break
            if (rest := relaxation.relaxed(*starts.pop(0))) is None:
                continue
            with shop.starting_from(rest):
                found = adapt(shop, (rest,), Window(), ROUGH / 10, None, lambda fit: None)
            is_new = all(distance(shop, found.network, other) > 10 * ROUGH for other in met)
            if found.settled and residual_of(shop, found) < ROUGH and is_new:
                if (mode := relaxation.growing_mode(found.network)) is None:
                    return found.network
                met.append(found.network)
                starts = self._sides(found.network, mode) + starts
        return None

    def _sides(self, solution: Chebyshev, mode: Mode) -> list[tuple[Chebyshev, float]]:
        """First the side that faces flat fields, or else that on which the fields rise. An oscillation has no sides."""
        if abs(mode.rate.imag) > abs(mode.rate.real):
            return []
        gauge = Gauge(self.shop, solution, sampler_for(self.shop, solution, "gauge"))
        values, state = gauge.values(mode.theta), gauge.values(solution.theta)
        facing = -float(values @ state)
        way = facing if abs(facing) > ROUGH * float(state.norm()) + 1e-9 else float((values * values.abs()).sum())
        push = math.copysign(PUSH, way) * mode.theta
        return [(solution.at(solution.theta + sign * push), abs(mode.rate)) for sign in (1, -1)]
