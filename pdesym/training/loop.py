"""The one training loop."""

from collections.abc import Callable

from pdesym.training.monitor import Monitor
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import Optimiser
from pdesym.training.weightings import Weighting


def train(
    objective: Objective,
    optimiser: Optimiser,
    weighting: Weighting,
    monitor: Monitor,
    steps: int,
    enough: Callable[[float], bool] = lambda loss: False,
    look_every: int = 1,
) -> tuple[State, bool]:
    """The last state, and whether it is a minimum.

    The loss is recorded and passed to `enough` only every `look_every` steps, since that waits for the device.
    """
    state, status = objective.start, "moving"
    for step in range(steps):
        weights = weighting.weights(state, step)
        state, status = optimiser.step(state, weights)
        finished = status != "moving"
        monitor.steps += 1
        if finished or step % look_every == 0 or step == steps - 1:
            losses: dict[str, float] = {}
            used: dict[str, float] = {}
            for compiled, loss, weight in zip(objective.terms, state.losses.tolist(), weights.tolist()):
                if loss:
                    losses[compiled.term.role] = losses.get(compiled.term.role, 0.0) + loss
                    used[compiled.term.role] = weight
            total = sum(losses.values())
            if total == total:
                monitor.training = objective.network.at(state.theta)
            monitor.record(loss=total, losses=losses, weights=used)
            if finished or total != total or enough(total):
                break
            monitor.tick()
    return state, status == "minimum"
