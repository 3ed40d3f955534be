"""Reach a nonlinear problem's solution from flat fields by turning its data up in steps."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import State
from pdesym.training.optimisers import LevenbergMarquardt, Status

SHORTEST = 0.004
CONTRACTION = 0.7


@dataclass
class Continuation:
    """Follows r(u) = (1 - s) r(start) from s = 0 to 1 by Gauss-Newton steps, each shorter than the last.

    This picks the solution that weaker data lead to. `then` takes over at s = 1, or where the path cannot be followed.
    """

    then: LevenbergMarquardt
    norm: Callable[[Tensor], float]
    reached: float = 0.0
    stride: float = 1.0
    origin: Tensor | None = None
    anchor: Tensor | None = None
    """The parameters at s = `reached`."""
    lengths: list[float] = field(default_factory=list)

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        if self.reached == 1 or self.stride < SHORTEST:
            return self.then.step(state, weights)
        system, objective = Linearisation(state, tick=self.then.tick), state.objective
        if self.origin is None or self.anchor is None:
            self.origin, self.anchor = system.flat(state), state.theta
        goal = min(1.0, self.reached + self.stride)
        try:
            v = system.solve(system.flat(state) - (1 - goal) * self.origin)[0]
            self.lengths.append(self.norm(v))
            trial = objective.evaluate(state.theta - v)
        except NotDefiniteError:
            trial, self.lengths = state, [0.0, 1.0]
        contracts = len(self.lengths) < 2 or self.lengths[-1] < CONTRACTION * self.lengths[-2]
        if not contracts or not bool(trial.losses.isfinite().all()):
            self.stride, self.lengths = (goal - self.reached) / 3, []
            return objective.evaluate(self.anchor), "moving"
        if self.lengths[-1] <= 0.1 * self.lengths[0]:
            self.reached, self.anchor = goal, trial.theta
            self.stride, self.lengths = self.stride * (3 if len(self.lengths) < 3 else 1.7), []
        return trial, "moving"
