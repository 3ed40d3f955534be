"""An objective for optimisers that need only the gradient. Its many small sets of points share a few passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.jets import channels_for
from pdesym.models.network import Request, Tabulation
from pdesym.training.batches import Key, Passes
from pdesym.training.objective import Objective, State

FUSED_POINTS = 4096
PASS_COST = 2000
"""What a pass costs in overhead, in channels times points."""
KEPT_ROWS = 100_000


@dataclass(frozen=True)
class FusedBatch:
    tabulation: Tabulation
    shape: tuple[int, int]
    members: dict[Key, tuple[int, Tensor | slice, slice]]
    """For each location: its batch, and its derivatives and points among the fused batch's."""


def _work(locations: list[tuple[int, Key, Request]]) -> int:
    channels = channels_for(
        frozenset(derivative.parts for _, _, request in locations for derivative in request.derivatives)
    )
    return len(channels.parts) * sum(request.x[..., 0].size for _, _, request in locations)


class FusedObjective(Objective):
    def _must_recompute(self) -> bool:
        return self.row_count > KEPT_ROWS

    def _batch_sizes(self, rows: int) -> tuple[int, int]:
        return super()._batch_sizes(rows) if self.shared else (FUSED_POINTS, FUSED_POINTS)

    @cached_property
    def _fused_batches(self) -> list[FusedBatch]:
        """Locations that read at most first derivatives go together, and so do those that read the same derivatives.

        All go together if the channels that this wastes cost less than the passes that it saves.
        """
        groups: dict[Any, list[list[tuple[int, Key, Request]]]] = {}
        for number, batch in enumerate(self.batches):
            for key, request in batch.requests.items():
                kind = (
                    tuple(request.derivatives)
                    if max(derivative.order for derivative in request.derivatives) > 1
                    else None
                )
                lists = groups.setdefault(kind, [[]])
                if sum(r.x[..., 0].size for _, _, r in lists[-1]) + request.x[..., 0].size > 1.2 * FUSED_POINTS:
                    lists.append([])
                lists[-1].append((number, key, request))
        apart = [locations for lists in groups.values() for locations in lists if locations]
        together = [location for locations in apart for location in locations]
        is_cheaper = together and _work(together) < sum(map(_work, apart)) + PASS_COST * (len(apart) - 1)
        return [self._fused(locations) for locations in ([together] if is_cheaper and len(apart) <= 3 else apart)]

    def _fused(self, locations: list[tuple[int, Key, Request]]) -> FusedBatch:
        derivatives, members, start = (
            sorted({derivative for _, _, request in locations for derivative in request.derivatives}),
            {},
            0,
        )
        for number, key, request in locations:
            rows, end = (
                [derivatives.index(derivative) for derivative in request.derivatives],
                start + request.x[..., 0].size,
            )
            run = rows == list(range(rows[0], rows[-1] + 1))
            picked = slice(rows[0], rows[-1] + 1) if run else torch.tensor(rows, device=self.network.theta.device)
            members[key], start = (number, picked, slice(start, end)), end
        x = np.concatenate([request.x.reshape(-1, 1, request.x.shape[2]) for _, _, request in locations])
        cells = np.concatenate([request.cells.repeat(request.x.shape[1]) for _, _, request in locations])
        return FusedBatch(self.network.tabulate(Request(derivatives, x, cells)), (len(derivatives), start), members)

    def _passes(self, blocks: Tensor) -> Sequence[Passes] | None:
        if self.recomputes:
            return None
        passes: list[Passes] = [{} for _ in self.batches]
        for fused in self._fused_batches:
            values, tape = fused.tabulation.read(blocks)
            for key, (number, derivatives, points) in fused.members.items():
                passes[number][key] = values[derivatives, points], tape
        return passes

    def pulled(self, state: State, cotangents: Sequence[Tensor]) -> Tensor:
        if self.recomputes:
            return super().pulled(state, cotangents)
        gradient, locations = torch.zeros_like(state.theta), dict[Key, Tensor]()
        blocks, (block_gradient, unknowns) = self.network.split(state.theta)[0], self.network.split(gradient)
        for batch, evaluation, cotangent in zip(self.batches, state.evaluations, cotangents):
            batch.vjp(evaluation, cotangent, locations.__setitem__, unknowns)
        for fused in self._fused_batches:
            gathered = gradient.new_zeros(fused.shape)
            for key, (number, derivatives, points) in fused.members.items():
                gathered[derivatives, points], tape = locations[key], state.passes[number][key][1]
            fused.tabulation.vjp(blocks, tape, gathered, block_gradient)
        return self.total(gradient)
