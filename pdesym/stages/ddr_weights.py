"""The weights of DDR-PINN, equations 8-25."""

from dataclasses import dataclass

import sympy as sp
import torch
from torch import Tensor

from pdesym.problem.record import Problem
from pdesym.problem.terms import Term
from pdesym.symbolic.nodes import normal
from pdesym.training.monitor import Record
from pdesym.training.objective import Objective, State
from pdesym.training.weightings import Weighting, role_matrix

GROUPS: list[tuple[str, ...]] = [("interior",), ("velocity", "flux"), ("boundary",), ("initial",)]
"""The paper's r, o, b and i. Terms of other roles keep the weight 1."""


class Formula:
    """w_r, w_o, w_b and w_i from each group's N = mean |D| * mean squared residual. 0/0 counts as equal shares."""

    def __init__(self, present: Tensor) -> None:
        self.among = present.new_tensor([[1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1]])
        self.factors = torch.cat([(1 + present[1]).expand(2), torch.full_like(present[2:], 2)])
        self.equal = 1 / (self.among @ present).clamp(min=1)

    def __call__(self, products: Tensor) -> Tensor:
        shares = products / (self.among @ products)
        return torch.where(shares.isnan(), self.equal, shares).mul_(self.factors).tanh_()


@dataclass
class _Layout:
    """What stays the same while one objective is trained."""

    objective: Objective
    members: Tensor
    others: Tensor
    formula: Formula
    batches: list[int]
    averages: Tensor
    """[group, point of those batches]: multiplies |D| to give each group's pooled mean."""


class DomainGradients(Weighting):
    _layout: _Layout | None = None
    _slopes: Tensor

    def watched(self, problem: Problem, term: Term) -> list[sp.Expr]:
        """|D|, summed over the term's fields. Where no coordinate varies, as at an ODE's start, it is 1."""
        if not any(term.role in group for group in GROUPS):
            return []
        free = [x for x in problem.symbols if x not in dict(term.place.fixed_coordinates)]
        across = [c.symbol for c in problem.space] if term.place.surface else []
        if len(free) <= bool(across):
            return [sp.S.One]
        sums = []
        for u in (f.function for f in problem.fields if any(r.has(f.function) for r in term.residuals)):
            outward = sum(normal(x) * u.diff(x) for x in across)
            sums.append(
                sp.Abs(sum(u.diff(x) - (normal(x) * outward if x in across else 0) for x in free), evaluate=False)
            )
        return [sp.Add(*sums)]

    def weights(self, state: State, step: int) -> Tensor:
        if not self._layout or self._layout.objective is not state.objective:
            self._layout = _lay_out(state)
        layout = self._layout
        slopes = torch.cat([state.theta[:0], *(state.evaluations[number].values[-1] for number in layout.batches)])
        self._slopes = state.objective.total(layout.averages @ slopes)
        products = self._slopes * (layout.members @ state.losses)
        return torch.addmv(layout.others, layout.members.T, layout.formula(products))

    def measured(self) -> Record:
        """Each group's mean |D|, under the roles of its terms."""
        roles = {t.term.role for t in self._layout.objective.terms} if self._layout else set()
        means = zip(GROUPS, self._slopes.tolist() if roles else ())
        return {"mean_D": {role: mean for group, mean in means for role in group if role in roles}}


def _lay_out(state: State) -> _Layout:
    objective, members = state.objective, role_matrix(state, GROUPS)
    batches = {
        n: b for n, b in enumerate(objective.batches) if any(objective.terms[b.term].term.role in g for g in GROUPS)
    }
    columns = [members[:, b.term, None] * members.new_tensor(b.rows.weight) for b in batches.values()]
    averages = torch.cat([members[:, :0], *columns], 1)
    totals = objective.total(averages.sum(1))
    return _Layout(
        objective,
        members,
        1 - members.sum(0),
        Formula((totals > 0).to(totals)),
        list(batches),
        averages / totals.clamp(min=1e-30)[:, None],
    )
