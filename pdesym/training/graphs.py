"""Adam steps replayed as CUDA graphs. A small network's step is otherwise spent launching its thousand kernels."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pdesym.symbolic.nodes import Tabulated
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import Adam, Status

WARM_UP = 3


def can_replay(objective: Objective) -> bool:
    """A graph cannot hold a step that waits for the host or for other processes."""
    looks_up = any(r.has(Tabulated) for t in objective.terms for r in t.term.residuals)
    return objective.network.theta.is_cuda and not (objective.shared or objective.recomputes or looks_up)


@dataclass
class ReplayedAdam:
    """One graph moves the parameters in place and another evaluates them, so any weighting can run between the two."""

    adam: Adam
    warmed: int = 0
    recorded: tuple[torch.cuda.CUDAGraph, torch.cuda.CUDAGraph, State, Tensor] | None = None

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        with torch.cuda.device(state.theta.device):
            if self.warmed < WARM_UP:
                return self._warm_up(state, weights)
            self.recorded = self.recorded or self._record(state, weights)
            move, evaluate, held, held_weights = self.recorded
            held_weights.copy_(weights)
            move.replay()
            evaluate.replay()
            return replace(held), "moving"

    def _warm_up(self, state: State, weights: Tensor) -> tuple[State, Status]:
        """Lazy set-up must happen before a capture, and on a side stream."""
        self.warmed += 1
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            result = self.adam.step(state, weights)
        torch.cuda.synchronize()
        return result

    def _record(
        self, state: State, weights: Tensor
    ) -> tuple[torch.cuda.CUDAGraph, torch.cuda.CUDAGraph, State, Tensor]:
        theta, weights = state.theta.clone(), weights.clone()
        move, evaluate = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(evaluate):
            held = state.objective.evaluate(theta)
        with torch.cuda.graph(move):
            theta.copy_(self.adam.moved(held, weights))
        evaluate.replay()
        return move, evaluate, held, weights
