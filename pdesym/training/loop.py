"""The one training loop."""

from collections import deque
from collections.abc import Iterator

from pdesym.training.monitor import Monitor
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import Optimiser, Status
from pdesym.training.weightings import Weighting


def iterate(
    objective: Objective, optimiser: Optimiser, weighting: Weighting, monitor: Monitor, steps: int, every: int = 1
) -> Iterator[tuple[State, Status, float]]:
    """The state and its loss, at the end and after `every` so many steps, since reading a loss waits for the device."""
    state = objective.start
    for step in range(steps):
        weights = weighting.weights(state, step)
        state, status = optimiser.step(state, weights)
        monitor.steps += 1
        if status != "moving" or step % every == 0 or step == steps - 1:
            losses: dict[str, float] = {}
            used: dict[str, float] = {}
            for compiled, loss, weight in zip(objective.terms, state.losses.tolist(), weights.tolist()):
                if loss:
                    losses[compiled.term.role] = losses.get(compiled.term.role, 0.0) + loss
                    used[compiled.term.role] = weight
            total = sum(losses.values())
            monitor.record(loss=total, losses=losses, weights=used)
            yield state, status, total
            if status != "moving" or total != total:
                return
            monitor.tick()


def train(
    objective: Objective, optimiser: Optimiser, weighting: Weighting, monitor: Monitor, steps: int
) -> tuple[State, bool]:
    """The last state, and whether it is a minimum."""
    state, status, _ = deque(iterate(objective, optimiser, weighting, monitor, steps), 1)[0]
    return state, status == "minimum"
