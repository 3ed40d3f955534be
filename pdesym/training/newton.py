"""Newton's method for a square system, and the continuation that leads to a solution from afar."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from pdesym.training.continuation import SHORTEST

Solve = Callable[[Tensor], Tensor]
KEEP = 0.1
"""The factors are kept while each step is this part of the last: ten such steps cost about one factorisation."""
STEPS, SEMISMOOTH_STEPS = 25, 100
ROUNDING = 1e-6
"""Steps below this that stop shrinking are rounding errors."""
ON_THE_WAY = 1e-2
"""The accuracy of a point on the path."""


class System(Protocol):
    is_linear: bool
    is_semismooth: bool
    """Its steps need not shrink until they have found where the kinks lie."""

    def residual(self, theta: Tensor) -> Tensor: ...

    def linearised(self, theta: Tensor) -> Solve: ...

    def norm(self, step: Tensor, theta: Tensor) -> float:
        """Relative to the solution."""


@dataclass(frozen=True)
class Root:
    theta: Tensor
    error: float
    """The last step, which estimates what is left. Infinite if this is no solution."""
    factorisations: int


def newton(system: System, theta: Tensor, accuracy: float, offset: Tensor | float = 0.0) -> Root:
    """For residual = offset. It gives up when a full step is no shorter than the last."""
    solve: Solve | None = None
    full: Tensor | None = None
    last, count = math.inf, 0
    for _ in range(SEMISMOOTH_STEPS if system.is_semismooth else STEPS):
        if not bool((residual := system.residual(theta) - offset).isfinite().all()):
            break
        step = solve(residual) if solve else residual
        if not (solve and (system.is_linear or system.norm(step, theta) <= max(KEEP * last, accuracy))):
            solve = system.linearised(theta)
            step, count = solve(residual), count + 1
            is_lenient = system.is_semismooth or last < ROUNDING
            if not (full is None or is_lenient or system.norm(step, theta) < system.norm(full, theta)):
                break
            full = step
        size, theta = system.norm(step, theta - step), theta - step
        if size <= accuracy or (2 * size > last and (system.is_linear or size < ROUNDING)):
            return Root(theta, size, count)
        last = size
    return Root(theta, math.inf, count)


def continued(system: System, origin: Tensor, accuracy: float) -> Root:
    """Follows r(theta) = (1 - s) r(origin) from s = 0 to 1, which picks the solution that weaker data lead to."""
    residual, theta, reached, stride = system.residual(origin), origin, 0.0, 1.0
    while stride >= SHORTEST * (reached or SHORTEST):
        goal = min(1.0, reached + stride)
        root = newton(system, theta, accuracy if goal == 1 else ON_THE_WAY, (1 - goal) * residual)
        if goal == 1 and (root.error < math.inf or system.is_linear):
            return root
        if root.error < math.inf:
            theta, reached, stride = root.theta, goal, stride * (3 if root.factorisations < 3 else 1.7)
        else:
            stride = (goal - reached) / 4
    return Root(theta, math.inf, 0)
