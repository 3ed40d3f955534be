"""Rows of one term, laid out in groups that each read from one cell per site."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.forms import Form
from pdesym.compiler.stencils import Reading, Stencil
from pdesym.problem.shapes import Array
from pdesym.problem.terms import ACROSS
from pdesym.training.mesh import Ints
from pdesym.training.model import Model
from pdesym.training.moments import Emphasis
from pdesym.training.networks.base import Network, Probe, Request
from pdesym.training.networks.regrouped import Regrouped
from pdesym.training.sampling import Rows

Key = tuple[Stencil, int]
"""A stencil and the number of one of its sites."""
Passes = dict[Key, tuple[Tensor, Any]]
"""What each probe read, and its tape."""


@dataclass(frozen=True)
class Jacobian:
    """A batch's derivatives. `pieces` are (block of each group, [group, parameter, row * point]).

    An integral reads every cell, so its part is `dense`: [group, row * point, all parameters].
    """

    pieces: list[tuple[Ints, Tensor]]
    dense: Tensor | None


def is_frozen(form: Form, site: int, previous: Model | None) -> bool:
    return previous is not None and any(value == ACROSS for _, value in form.sites[site].moves)


class Batch:
    """`previous`, if given, answers for whatever is read across the seam. A `lean` batch keeps no probes."""

    def __init__(
        self, term: int, form: Form, rows: Rows, groups: int, network: Network, previous: Model | None, lean: bool
    ) -> None:
        self.term, self.rows, self.groups, self.network, self.lean = term, rows, groups, network, lean
        self.stencil = network.bind(form, rows.inputs)
        self.weight = network.theta.new_tensor(np.sqrt(rows.weight)).expand(form.rows, -1)
        self.emphasis: Emphasis | None = None
        self.requests: dict[Key, Request] = {}
        self.frozen: dict[Key, Tensor] = {}
        self._probes: dict[Key, Probe] = {}
        for stencil in self.stencil.family():
            count = groups if stencil is self.stencil else stencil.count
            for number, (site, x) in enumerate(zip(stencil.form.sites, stencil.points)):
                if previous and is_frozen(stencil.form, number, previous):
                    self.frozen[stencil, number] = previous.derivatives(
                        site.taps, torch.as_tensor(x, device=network.theta.device)
                    )
                    continue
                x = x.reshape(count, -1, x.shape[1])
                own = stencil is self.stencil and not (site.moves or site.region)
                cells = rows.cell.reshape(count, -1)[:, 0] if own else network.mesh.locate(x[:, 0])
                self.requests[stencil, number] = Request(site.taps, x, cells)

    def probe(self, key: Key) -> Probe:
        request, is_own = self.requests[key], key[0] is self.stencil
        probe = self._probes.get(key) or (self.network.probe(request) if is_own else Regrouped(self.network, request))
        if not self.lean:
            self._probes[key] = probe
        return probe

    def passes(self, blocks: Tensor) -> Passes:
        return {key: self.probe(key).read(blocks) for key in self.requests}

    def evaluate(self, passes: Passes, constants: Tensor) -> Reading:
        return self.stencil.evaluate(lambda *key: self.frozen[key] if key in self.frozen else passes[key][0], constants)

    def emphasised(self, values: Tensor) -> Tensor:
        """Maps [row, point]."""
        if self.emphasis is None:
            return values
        return (
            self.emphasis(values.view(len(values), self.groups, -1).transpose(0, 1))
            .transpose(0, 1)
            .flatten(1)
            .contiguous()
        )

    def by_group(self, values: Tensor) -> Tensor:
        """[row, group * point] as [group, row * point]."""
        return values.reshape(len(values), self.groups, -1).transpose(0, 1).flatten(1)

    def sensitivities(self, reading: Reading, sizes: Array, stencil: Stencil | None = None) -> Tensor:
        """[row, field, point]: how much each residual moves when a field changes by its usual size and fineness."""
        stencil = stencil or self.stencil
        like = stencil.like
        result = like.new_zeros(stencil.form.rows, len(sizes), stencil.count)
        for row, kind, number, tap_number, slope in _slopes(stencil, reading):
            if kind == "tap" and (request := self.requests.get((stencil, number))):
                tap, wavenumbers = request.taps[tap_number], self.network.wavenumbers[request.cells]
                usual = sizes[tap.field] * sum(abs(c) * wavenumbers[:, index].prod(1) for index, c in tap.parts)
                result[row, tap.field] += slope.abs() * like.new_tensor(usual).repeat_interleave(request.x.shape[1])
            elif kind == "integral":
                integral = stencil.integrals[number]
                inner = (
                    self.sensitivities(reading.integrals[number], sizes, integral.stencil)[0] * integral.weights.abs()
                )
                result[row] += slope.abs() * torch.stack([integral.total(values) for values in inner])
        return result

    def pull_back(
        self,
        reading: Reading,
        seeds: Tensor,
        sink: Callable[[Key, Tensor], None],
        unknowns: Tensor,
        stencil: Stencil | None = None,
    ) -> None:
        """Pass the derivative of sum(seeds * residuals) on to each site's taps, and add it up for the unknowns."""
        stencil = stencil or self.stencil
        taps = [seeds.new_zeros(len(site.taps), stencil.count) for site in stencil.form.sites]
        for row, kind, number, tap, slope in _slopes(stencil, reading):
            if kind == "tap":
                taps[number][tap].addcmul_(seeds[row], slope)
            elif kind == "unknown":
                unknowns[number] += (seeds[row] * slope).sum() * self.network.scales.unknown[number]
            else:
                integral = stencil.integrals[number]
                owners = seeds.new_zeros(integral.owners).index_add_(0, integral.point_owner, seeds[row] * slope)
                inner = owners[integral.node_owner] * integral.weights
                self.pull_back(reading.integrals[number], inner[None], sink, unknowns, integral.stencil)
        for number, seed in enumerate(taps):
            if (stencil, number) in self.requests:
                sink((stencil, number), seed)

    def jacobian(
        self, blocks: Tensor, passes: Passes, reading: Reading, weight: Tensor, stencil: Stencil | None = None
    ) -> Jacobian:
        stencil = stencil or self.stencil
        form, network = stencil.form, self.network
        groups = self.groups if stencil is self.stencil else stencil.count
        seeds: list[dict[tuple[int, int], Tensor]] = [{} for _ in form.sites]
        unknowns = blocks.new_zeros(groups, len(network.scales.unknown), form.rows, stencil.count // groups)
        dense = blocks.new_zeros(form.rows, stencil.count, len(network.theta)) if form.integrals else None
        for row, kind, number, tap, slope in _slopes(stencil, reading):
            seed = weight[row] * slope
            if kind == "tap":
                seeds[number][row, tap] = seed.view(groups, -1)
            elif kind == "unknown":
                unknowns[:, number, row] = seed.view(groups, -1) * network.scales.unknown[number]
            elif dense is not None:
                owners = self._integral_jacobian(blocks, passes, reading, stencil, number)
                dense[row].addcmul_(seed[:, None], owners[stencil.integrals[number].point_owner])
        pieces = [
            (self.requests[key].cells, self.probe(key).jacobian(blocks, passes[key][1], seed, form.rows))
            for number, seed in enumerate(seeds)
            if (key := (stencil, number)) in self.requests
        ]
        if form.unknowns:
            pieces.append((np.full(groups, len(blocks)), unknowns.flatten(2)))
        if self.emphasis and stencil is self.stencil:
            shape = groups, -1, stencil.count // groups
            pieces = [(cells, self.emphasis(piece.reshape(shape)).view(piece.shape)) for cells, piece in pieces]
        if dense is None:
            return Jacobian(pieces, None)
        dense = dense.view(form.rows, groups, -1, dense.shape[2]).transpose(0, 1).flatten(1, 2).contiguous()
        return Jacobian([], spread(Jacobian(pieces, dense), network.block, len(network.theta)))

    def _integral_jacobian(
        self, blocks: Tensor, passes: Passes, reading: Reading, stencil: Stencil, number: int
    ) -> Tensor:
        """[owner, parameter]"""
        integral = stencil.integrals[number]
        nodes = self.jacobian(blocks, passes, reading.integrals[number], integral.weights[None], integral.stencil)
        result = blocks.new_zeros(integral.owners, len(self.network.theta))
        if nodes.dense is not None:
            result.index_add_(0, integral.node_owner, nodes.dense[:, 0])
        for cells, piece in nodes.pieces:
            for cell in np.unique(cells).tolist():
                mine, start = torch.as_tensor(cells == cell, device=blocks.device), cell * self.network.block
                result[:, start : start + piece.shape[1]].index_add_(0, integral.node_owner[mine], piece[mine, :, 0])
        return result


def spread(jacobian: Jacobian, block: int, total: int) -> Tensor:
    """The whole Jacobian as one dense tensor [group, row * point, parameter]. Its `dense` part is added to."""
    dense = jacobian.dense
    for cells, piece in jacobian.pieces:
        dense = piece.new_zeros(len(piece), piece.shape[2], total) if dense is None else dense
        for group, cell in enumerate(cells.tolist()):
            dense[group, :, cell * block : cell * block + piece.shape[1]] += piece[group].T
    assert dense is not None
    return dense


def _slopes(stencil: Stencil, reading: Reading) -> Iterator[tuple[int, str, int, int, Tensor]]:
    """Each nonzero slope with its row, its variable's kind and number (a tap's site), and a tap's own number."""
    form = stencil.form
    variables = [("tap", number, tap) for number, site in enumerate(form.sites) for tap in range(len(site.taps))]
    variables += [("integral", number, 0) for number in range(len(form.integrals))]
    variables += [("unknown", number, 0) for number in form.unknowns]
    for (row, column), slope in stencil.slopes(reading).items():
        yield row, *variables[column], slope
