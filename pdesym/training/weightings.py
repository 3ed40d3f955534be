"""Weightings: how much each term counts at each step."""

from dataclasses import dataclass, field

import sympy as sp
import torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.problem.record import Problem
from pdesym.problem.terms import Term
from pdesym.training.monitor import Record
from pdesym.training.objective import State


class Weighting:
    """Every term counts equally, as in the standard PINN. Subclasses override what they need."""

    def watched(self, problem: Problem, term: Term) -> list[sp.Expr]:
        """Expressions to evaluate at the term's points. They follow its residuals in each reading's values."""
        return []

    def weights(self, state: State, step: int) -> Tensor:
        """One weight for each of the objective's terms."""
        return state.theta.new_ones(len(state.objective.terms))

    def measured(self) -> Record:
        """What the history should hold of the last weights, beside them."""
        return {}

    def weighed(self, state: State, step: int) -> tuple[Tensor, dict[int, Tensor]]:
        """The terms' weights, and by batch those of any points that have their own."""
        weights, count = self.weights(state, step), len(state.objective.terms)
        if getattr(weights, "shape", None) != (count,):
            found = f"the shape {list(weights.shape)}" if isinstance(weights, Tensor) else f"a {type(weights).__name__}"
            raise PdesymError(
                f"{type(self).__name__}.weights gives {found}; it must give a tensor [{count}], with one weight for "
                "each term. For weights by point, pass a function as `weighting`"
            )
        return weights, {}


def role_matrix(state: State, groups: list[tuple[str, ...]]) -> Tensor:
    """[group, term]: 1 where the term has one of the group's roles."""
    return state.theta.new_tensor([[t.term.role in group for t in state.objective.terms] for group in groups])


@dataclass
class Apinn(Weighting):
    """Every `period` steps, if the mean losses V differ tenfold, w = 1 + alpha (V - min V) / (max V - min V)."""

    period: int = 50
    alpha: float = 5.0
    _recent: list[Tensor] = field(default_factory=list)
    _weights: Tensor | None = None

    def weights(self, state: State, step: int) -> Tensor:
        if step == 0 or self._weights is None:
            self._recent, self._weights = [], super().weights(state, step)
        self._recent.append(state.losses)
        if len(self._recent) == self.period:
            groups = [
                ("interior",),
                ("boundary",),
                ("initial",),
                ("velocity", "flux"),
                ("interface", "initial_state"),
                ("data",),
            ]
            members = role_matrix(state, groups)
            losses, self._recent = members @ torch.stack(self._recent).mean(0), []
            members, losses = members[losses > 0], losses[losses > 0]
            if len(losses) and losses.max() > 10 * losses.min():
                self._weights = 1 + self.alpha * (losses - losses.min()) / (losses.max() - losses.min()) @ members
        return self._weights
