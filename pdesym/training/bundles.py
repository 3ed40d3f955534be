"""An objective for optimisers that need only the gradient. Its many small sets of points share a few passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.jets import channels_for
from pdesym.training.batches import Key, Passes
from pdesym.training.networks.base import Probe, Request
from pdesym.training.objective import Objective, State

BUNDLE_POINTS = 4096
PASS_COST = 2000
"""What a pass costs in overhead, in channels times points."""
KEPT_ROWS = 100_000


@dataclass(frozen=True)
class Bundle:
    probe: Probe
    shape: tuple[int, int]
    members: dict[Key, tuple[int, Tensor | slice, slice]]
    """For each site: its batch, and its taps and points among the bundle's."""


def _work(sites: list[tuple[int, Key, Request]]) -> int:
    channels = channels_for(frozenset(tap.parts for _, _, request in sites for tap in request.taps))
    return len(channels.parts) * sum(request.x[..., 0].size for _, _, request in sites)


class BundledObjective(Objective):
    def _is_lean(self) -> bool:
        return self.row_count > KEPT_ROWS

    def _batch_sizes(self, rows: int) -> tuple[int, int]:
        return super()._batch_sizes(rows) if self.shared else (BUNDLE_POINTS, BUNDLE_POINTS)

    @cached_property
    def _bundles(self) -> list[Bundle]:
        """Sites that read at most first derivatives go together, and so do sites that read the same taps.

        All go together if the channels that this wastes cost less than the passes that it saves.
        """
        groups: dict[Any, list[list[tuple[int, Key, Request]]]] = {}
        for number, batch in enumerate(self.batches):
            for key, request in batch.requests.items():
                kind = tuple(request.taps) if max(tap.order for tap in request.taps) > 1 else None
                lists = groups.setdefault(kind, [[]])
                if sum(r.x[..., 0].size for _, _, r in lists[-1]) + request.x[..., 0].size > 1.2 * BUNDLE_POINTS:
                    lists.append([])
                lists[-1].append((number, key, request))
        apart = [sites for lists in groups.values() for sites in lists if sites]
        together = [site for sites in apart for site in sites]
        is_cheaper = together and _work(together) < sum(map(_work, apart)) + PASS_COST * (len(apart) - 1)
        return [self._bundle(sites) for sites in ([together] if is_cheaper and len(apart) <= 3 else apart)]

    def _bundle(self, sites: list[tuple[int, Key, Request]]) -> Bundle:
        taps, members, start = sorted({tap for _, _, request in sites for tap in request.taps}), {}, 0
        for number, key, request in sites:
            rows, end = [taps.index(tap) for tap in request.taps], start + request.x[..., 0].size
            run = rows == list(range(rows[0], rows[-1] + 1))
            picked = slice(rows[0], rows[-1] + 1) if run else torch.tensor(rows, device=self.network.theta.device)
            members[key], start = (number, picked, slice(start, end)), end
        x = np.concatenate([request.x.reshape(-1, 1, request.x.shape[2]) for _, _, request in sites])
        cells = np.concatenate([request.cells.repeat(request.x.shape[1]) for _, _, request in sites])
        return Bundle(self.network.probe(Request(taps, x, cells)), (len(taps), start), members)

    def _passes(self, blocks: Tensor) -> Sequence[Passes] | None:
        if self.lean:
            return None
        passes: list[Passes] = [{} for _ in self.batches]
        for bundle in self._bundles:
            values, tape = bundle.probe.read(blocks)
            for key, (number, taps, points) in bundle.members.items():
                passes[number][key] = values[taps, points], tape
        return passes

    def pull_back(self, state: State, seeds: Sequence[Tensor]) -> Tensor:
        if self.lean:
            return super().pull_back(state, seeds)
        gradient, sites = torch.zeros_like(state.theta), dict[Key, Tensor]()
        blocks, (block_gradient, unknowns) = self.network.split(state.theta)[0], self.network.split(gradient)
        for batch, reading, seed in zip(self.batches, state.readings, seeds):
            batch.pull_back(reading, seed * batch.weight, sites.__setitem__, unknowns)
        for bundle in self._bundles:
            gathered = gradient.new_zeros(bundle.shape)
            for key, (number, taps, points) in bundle.members.items():
                gathered[taps, points], tape = sites[key], state.passes[number][key][1]
            bundle.probe.pull_back(blocks, tape, gathered, block_gradient)
        return self.total(gradient)
