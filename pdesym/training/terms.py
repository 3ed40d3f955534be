"""The loss terms at one step, as a user's weighting or loss sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Ints
from pdesym.errors import PdesymError
from pdesym.models.modules import ModuleNetwork
from pdesym.models.perceptron import Perceptron
from pdesym.training.batches import Batch, spread
from pdesym.training.fused import FusedObjective
from pdesym.training.objective import Objective, State


class Layout:
    """Where one term's points lie among an objective's batches, which are sorted by cell and padded."""

    def __init__(self, objective: Objective, term: int) -> None:
        self.objective, self.term, like = objective, term, objective.network.theta
        self.batches = {number: batch for number, batch in enumerate(objective.batches) if batch.term == term}
        origins = np.concatenate([np.zeros(0, int), *(objective.origins[number] for number in self.batches)])
        own, slots, points = np.unique(origins, return_index=True, return_inverse=True)
        self.slots, self.points = (torch.as_tensor(a, device=like.device) for a in (slots, points))
        rows = objective.samples[term].take(own)
        self.x = like.new_tensor(np.column_stack([rows.inputs[x] for x in objective.terms[term].problem.symbols]))
        self.cells: Ints = rows.cell

    @classmethod
    def all_of(cls, objective: Objective) -> "list[Layout]":
        """For the terms that have points."""
        pairs = enumerate(zip(objective.terms, objective.samples))
        return [cls(objective, number) for number, (t, rows) in pairs if len(rows.cell) and t.kernel.variables]

    def gathered(self, of: Callable[[int, Batch], Tensor]) -> Tensor:
        """[point, equation, ...], from [equation, point, ...] for each batch."""
        parts = [of(number, batch) for number, batch in self.batches.items()]
        none = self.x.new_zeros(self.objective.terms[self.term].kernel.rows, 0)
        return torch.cat(parts or [none], 1).transpose(0, 1)[self.slots]

    def dealt(self, values: Tensor) -> dict[int, Tensor]:
        """[point], for each batch."""
        return dict(zip(self.batches, values[self.points].split([b.bound.count for b in self.batches.values()])))


@dataclass(frozen=True)
class LossTerm:
    """The equations that share one set of points."""

    _state: State = field(repr=False)
    _layout: Layout = field(repr=False)
    _leaves: "Leaves | None" = field(default=None, repr=False)

    @property
    def role(self) -> str:
        """interior, boundary, flux, initial, velocity, interface or data."""
        return self._state.objective.terms[self._layout.term].term.role

    @property
    def lines(self) -> tuple[int, ...]:
        """Each equation's line in the spec."""
        return tuple(position.line for position in self._state.objective.terms[self._layout.term].term.positions)

    @property
    def fields(self) -> int:
        """How many of the `outputs` are fields."""
        return len(self._state.objective.network.scales.size)

    @property
    def x(self) -> Tensor:
        """[point, coordinate]"""
        return self._layout.x

    @property
    def elapsed(self) -> Tensor:
        """[point]: time, from 0 at the start of its range to 1 at the end."""
        problem = self._state.objective.terms[0].problem
        if not problem.time:
            raise PdesymError("this weighting or loss reads the time, and the spec has no `time` coordinate")
        low, high = problem.bounds[:, len(problem.space)].tolist()
        return (self.x[:, len(problem.space)] - low) / (high - low)  # type: ignore[no-any-return]

    @cached_property
    def residuals(self) -> Tensor:
        """[point, equation]: left side minus right side."""
        return self._layout.gathered(lambda n, _: self._leaves.residuals[n] if self._leaves else self._state.raw(n))

    @cached_property
    def scales(self) -> Tensor:
        """[point, equation]: the term's loss is the sum of the squares of `scales * residuals`."""
        scales = self._layout.gathered(lambda _, batch: batch.weight)
        return scales * self._leaves.weights[self._layout.term].sqrt() if self._leaves else scales

    @property
    def losses(self) -> Tensor:
        """[point]: each point's part of the loss."""
        return (self.scales * self.residuals).square().sum(1)

    @property
    def loss(self) -> Tensor:
        return self.losses.sum() if self._leaves else self._state.losses[self._layout.term]

    def total(self, values: Tensor) -> Tensor:
        """A sum over this process's points, completed over those of all processes."""
        return self._state.objective.total(values)

    def gradient(self) -> Tensor:
        """[parameter]: the gradient of the term's loss."""
        state = self._state
        mine = [2.0 * (number in self._layout.batches) * r for number, r in enumerate(state.residuals)]
        return state.objective.vjp(state, mine)

    def jacobian(self) -> Tensor:
        """[point, equation, parameter]: the derivatives of `residuals`."""
        network, theta = self._state.objective.network, self._state.theta
        blocks = network.split(theta)[0]

        def of(_: int, batch: Batch) -> Tensor:
            passes = batch.passes(blocks)
            evaluation = batch.evaluate(passes, network.constants_at(theta))
            dense = spread(
                batch.jacobian(blocks, passes, evaluation, torch.ones_like(batch.weight)), network.block, len(theta)
            )
            return dense.reshape(batch.groups, len(batch.weight), -1, len(theta)).transpose(0, 1).flatten(1, 2)

        return self._layout.gathered(of) if self._layout.batches else self.scales[..., None].expand(-1, -1, len(theta))

    @cached_property
    def outputs(self) -> Tensor:
        """[point, output]: all that the network gives, the fields first."""
        network, cells = self._state.objective.network, self._layout.cells
        if not (isinstance(network, Perceptron) or (isinstance(network, ModuleNetwork) and not network.named)):
            raise PdesymError("`term.outputs` are those of a perceptron, or of your own module as `network`")
        blocks = network.split(self._leaves.theta if self._leaves else self._state.theta)[0]
        rows = {cell: np.flatnonzero(cells == cell) for cell in np.unique(cells).tolist()}
        found = torch.cat([network.outputs(blocks[cell], cell, self.x[mine]) for cell, mine in rows.items()])
        return found[torch.as_tensor(np.argsort(np.concatenate(list(rows.values()))))]


@dataclass(frozen=True)
class Leaves:
    """What a user's loss is differentiated by: the parameters, and each batch's residuals."""

    theta: Tensor
    residuals: list[Tensor]
    weights: Tensor


Loss = Callable[[Sequence[LossTerm]], Tensor]


class CustomObjective(FusedObjective):
    """Its loss is any function of the terms. Autograd takes it to the residuals, and the usual pass from there."""

    function: Loss

    @cached_property
    def _layouts(self) -> list[Layout]:
        return Layout.all_of(self)

    def _loss(self, state: State, leaves: Leaves) -> Tensor:
        loss = self.function([LossTerm(state, layout, leaves) for layout in self._layouts])
        if not isinstance(loss, Tensor) or loss.ndim:
            found = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise PdesymError(f"`loss` gives {found}; it must give one number as a tensor, such as a sum or a mean")
        return loss

    def loss(self, state: State, weights: Tensor) -> Tensor:
        return self._loss(
            state, Leaves(state.theta, [state.raw(n) for n in range(len(self.batches))], weights)
        ).detach()

    @torch.enable_grad()
    def gradient(self, state: State, weights: Tensor) -> Tensor:
        leaves = [t.detach().requires_grad_() for t in (state.theta, *map(state.raw, range(len(self.batches))))]
        loss = self._loss(state, Leaves(leaves[0], leaves[1:], weights))
        if not loss.requires_grad:
            raise PdesymError("`loss` does not depend on the network: leave out `detach`, `item` and `torch.tensor`")
        direct, *cotangents = torch.autograd.grad(loss, leaves, materialize_grads=True)
        return direct + self.pulled(state, cotangents)
