"""The one training loop."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import accumulate

import torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.training.monitor import Monitor, Record
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import Optimiser, Status
from pdesym.training.weightings import Weighting


def iterate(
    objective: Objective,
    optimiser: Optimiser,
    weighting: Weighting,
    monitor: Monitor,
    steps: int,
    every: int = 1,
    first: int = 0,
) -> Iterator[tuple[State, Status, float]]:
    """The state and its loss, at the end and after `every` so many steps, since reading a loss waits for the device.

    The steps are numbered from `first`. States and losses are without the weighting.
    """
    state = objective.start
    for step in range(first, first + steps):
        state, status, weights = advance(state, optimiser, weighting, step)
        monitor.steps += 1
        is_last = status != "moving" or step == first + steps - 1
        is_due = is_last or step % every == 0
        if (is_last or monitor.steps % monitor.every == 0) if monitor.every else is_due:
            _record(monitor, state, weights, weighting.measured())
        if is_due:
            total = float(state.losses.sum())
            yield state, status, total
            if status != "moving" or total != total:
                return
            monitor.tick()


def advance(state: State, optimiser: Optimiser, weighting: Weighting, step: int) -> tuple[State, Status, Tensor]:
    """One step, and the terms' weights in it."""
    objective, (weights, by_point) = state.objective, weighting.weighed(state, step)
    if not by_point:
        return *optimiser.step(state, weights), weights
    plain = [batch.weight for batch in objective.batches]
    scales = [scale * by_point[number].sqrt() if number in by_point else scale for number, scale in enumerate(plain)]
    state, status = optimiser.step(objective.rescaled(state, scales), weights)
    return objective.rescaled(state, plain), status, weights


def _record(monitor: Monitor, state: State, weights: Tensor, measured: Record) -> None:
    objective = state.objective
    starts = [0, *accumulate(len(t.term.residuals) for t in objective.terms)]
    squares = state.theta.new_zeros(starts[-1])
    for batch, r in zip(objective.batches, state.residuals):
        squares[starts[batch.term] : starts[batch.term + 1]] += torch.linalg.vecdot(r, r)
    rows = [(t.term.role, at.line, w) for t, w in zip(objective.terms, weights.tolist()) for at in t.term.positions]
    losses, lines, used = defaultdict[str, float](float), defaultdict[str, float](float), {}
    for (role, line, weight), loss in zip(rows, objective.total(squares).tolist()):
        if weight < 0:
            raise PdesymError(f"the {role} term on line {line} has the negative weight {weight:.3g}")
        if loss:
            losses[role] += loss
            lines[f"line {line}" + " interface" * (role in ("interface", "initial_state"))] += loss
            used[role] = weight
    measured |= monitor.measure(objective.network.at(state.theta.double())) if monitor.measure else {}
    monitor.record(loss=sum(losses.values()), losses=dict(losses), lines=dict(lines), weights=used, **measured)


def train(
    objective: Objective, optimiser: Optimiser, weighting: Weighting, monitor: Monitor, steps: int
) -> tuple[State, bool]:
    """The last state, and whether it is a minimum."""
    state, status, _ = deque(iterate(objective, optimiser, weighting, monitor, steps), 1)[0]
    return state, status == "minimum"
