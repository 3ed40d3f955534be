"""Optimisers. Each takes a state of the objective and the terms' weights to the next state."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol

import torch
from torch import Tensor

from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.linearisation import Linearisation, Solve
from pdesym.training.objective import State

Status = Literal["moving", "minimum", "failed"]


class Optimiser(Protocol):
    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        """The next state, and whether a further step can help."""


@dataclass
class LevenbergMarquardt:
    """With geodesic acceleration (Transtrum and Sethna). At zero damping it is Gauss-Newton, solved to rounding."""

    tick: Callable[[], None] = lambda: None
    damping: float = 0.0
    accuracy: float = 3e-3
    """A Gauss-Newton step that moves the residuals by less than this part of their size is the last."""
    shortest: float = 0.01
    """If no Gauss-Newton step of this length will do, damping starts."""
    length: float = 1.0
    least: float = 1e-18
    """The damping's floor."""
    damps: bool = True
    """If not, it fails where Gauss-Newton does."""
    threaded: Callable[[], AbstractContextManager[None]] | None = None
    """Entered for a damped step's Gram matrix and its factor, which are few and long operations."""
    linearisation: Linearisation | None = None

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        # A step solves its linear problem to the end, so it would abandon a term whose weight is near zero.
        self.linearisation = None
        self.linearisation = system = Linearisation(state, weights.clamp(min=1e-3 * float(weights.max())), self.tick)
        r = system.flat(state)
        try:
            if self.damping == 0:
                if taken := self._newton(system, r):
                    return taken
                if not self.damps:
                    return state, "failed"
                self.damping = 1e-7
            return self._damped(system, r)
        except NotDefiniteError:
            return state, "failed"

    def _newton(self, system: Linearisation, r: Tensor) -> tuple[State, Status] | None:
        state, objective = system.state, system.objective
        loss = system.dot(r, r)
        v, image = system.solve(r)
        gain = system.dot(image, image)
        if objective.is_linear:
            return objective.evaluate(state.theta - v), "minimum"
        # Far from the solution the loss may rise along a good path, so a step also counts if the next would be shorter
        # (Deuflhard's test). Small steps then follow the solutions of problems with weaker data.
        length, is_near = min(1.0, 4 * self.length), gain < 0.01 * loss or loss < 1e-26
        while True:
            trial = objective.evaluate(state.theta - length * v)
            r = system.flat(trial)
            found = system.dot(r, r)
            if found < loss * (1 + 1e-9) + 1e-30 and (is_near or length == 1 or found < loss * (1 - length / 2)):
                break
            if (
                not is_near
                and found < 1e6 * loss
                and system.solve(r, iterations=2)[0].norm() < (1 - length / 4) * v.norm()
            ):
                break
            if (length := length / 2.5) < (0.1 if is_near else self.shortest):
                return (state, "minimum") if is_near else None
        self.length = length
        # While the same factorisation keeps contracting, further steps cost only a residual and two products.
        while length == 1 and gain > self.accuracy**2 * (loss := system.dot(r, r)) + 1e-30:
            v, image = system.solve(r, iterations=1)
            before, gain = gain, system.dot(image, image)
            further = objective.evaluate(trial.theta - v)
            r = system.flat(further)
            if not system.dot(r, r) < loss * (1 + 1e-3):
                return trial, "minimum" if loss < 1e-26 else "moving"
            trial = further
            if gain > 0.1 * before:
                return trial, "moving"
        return trial, "minimum" if gain <= self.accuracy**2 * loss + 1e-30 else "moving"

    def _factored(self, system: Linearisation) -> tuple[Solve, Solve]:
        if not self.threaded:
            return system.damped(self.damping)
        if not system.objective.recomputes:
            system.times(system.state.theta)  # This forms the Jacobian, by many short operations.
        with self.threaded():
            return system.damped(self.damping)

    def _damped(self, system: Linearisation, r: Tensor) -> tuple[State, Status]:
        state, objective, loss = system.state, system.objective, system.dot(r, r)
        linear = objective.network.is_linear
        for _ in range(14):
            solve, times = self._factored(system)
            v, h = -solve(r), 0.1
            curvature = (2 / h) * ((system.flat(objective.evaluate(state.theta + h * v)) - r) / h - times(v))
            acceleration = -solve(curvature)
            # A shorter step along the same curve needs no new factorisation.
            for length in (1,) if linear else (1, 1 / 2, 1 / 4):
                trial = objective.evaluate(state.theta + length * v + length**2 * acceleration / 2)
                found = system.flat(trial)
                if system.dot(found, found) < loss:
                    self.damping = max(self.damping / (30 if linear else 4 * length**3), self.least)
                    if linear and self.damping < 1e-11:
                        self.damping = 0.0
                    return trial, "moving"
            self.damping *= 10
        return state, "minimum" if math.isfinite(loss) else "failed"


@dataclass
class Adam:
    """Kingma and Ba's, with the rate halved every `halve_every` steps if that is set.

    On one flat vector it is quicker than `torch.optim.Adam`, whose first use also takes over a second to import.
    """

    rate: float = 1e-3
    halve_every: int = 0
    moments: tuple[Tensor, Tensor, Tensor] | None = None
    """The two running means, and the count of steps. All stay on the device."""

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        return state.objective.evaluate(self.moved(state, weights)), "moving"

    def moved(self, state: State, weights: Tensor) -> Tensor:
        gradient = state.objective.gradient(state, weights)
        if self.moments is None:
            self.moments = torch.zeros_like(gradient), torch.zeros_like(gradient), gradient.new_zeros(())
        mean, square, count = self.moments
        rate = self.rate * 0.5 ** (count // self.halve_every) if self.halve_every else self.rate
        count += 1
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient * gradient, 0.001)
        spread = (square / (1 - 0.999**count)).sqrt_().add_(1e-8)
        return state.theta.addcdiv(mean * (rate / (0.9**count - 1)), spread)


@dataclass
class Lbfgs:
    """The two-loop recursion, with a backtracking line search. It takes two thirds of the time of torch's."""

    pairs: deque[tuple[Tensor, Tensor, float]] = field(default_factory=lambda: deque(maxlen=50))
    last: tuple[Tensor, Tensor] | None = None

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        gradient = state.objective.gradient(state, weights)
        if self.last:
            s, y = state.theta - self.last[0], gradient - self.last[1]
            if (curvature := float(s @ y)) > 1e-10 * float(s.norm() * y.norm()):
                self.pairs.append((s, y, curvature))
        self.last = state.theta, gradient
        direction, alphas = -gradient, []
        for s, y, curvature in reversed(self.pairs):
            alphas.append(float(s @ direction) / curvature)
            direction = direction.add(y, alpha=-alphas[-1])
        scale = (
            self.pairs[-1][2] / float(self.pairs[-1][1].square().sum())
            if self.pairs
            else 1 / max(1.0, float(gradient.norm()))
        )
        direction = direction * scale
        for (s, y, curvature), alpha in zip(self.pairs, reversed(alphas)):
            direction = direction.add(s, alpha=alpha - float(y @ direction) / curvature)
        loss, slope = float(state.objective.loss(state, weights)), float(gradient @ direction)
        for halvings in range(25):
            length = math.ldexp(1, -halvings)
            trial = state.objective.evaluate(state.theta + length * direction)
            if float(state.objective.loss(trial, weights)) < loss + 1e-4 * length * slope:
                return trial, "moving"
        stuck = not self.pairs
        self.pairs.clear()
        return state, "minimum" if stuck else "moving"
