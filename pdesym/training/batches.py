"""The points of one term, laid out in groups that each read from one cell per location."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.binding import BoundKernel, Evaluation
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.models.base import Model
from pdesym.models.network import Network, Request, Tabulation
from pdesym.models.ranges import TimeSlabs
from pdesym.problem.terms import ACROSS
from pdesym.training.past import WithPast
from pdesym.training.regrouped import Regrouped
from pdesym.training.residual_weighting import ResidualWeighting
from pdesym.training.sampling import CollocationPoints

Key = tuple[BoundKernel, int]
"""A bound kernel and the number of one of its locations."""
Passes = dict[Key, tuple[Tensor, Any]]
"""What each tabulation read, and its tape."""


@dataclass(frozen=True)
class Jacobian:
    """A batch's derivatives. `pieces` are (block of each group, [group, parameter, row * point]).

    An integral reads every cell, so its part is `dense`: [group, row * point, all parameters].
    """

    pieces: list[tuple[Ints, Tensor]]
    dense: Tensor | None


def is_frozen(kernel: Kernel, location: int, previous: Model | None) -> bool:
    return previous is not None and any(value == ACROSS for _, value in kernel.locations[location].substitutions)


class Batch:
    """`previous` answers for what is read across the interface, and `past` for times before the network's.

    If it `recomputes`, it keeps no tables.
    """

    def __init__(
        self,
        term: int,
        kernel: Kernel,
        rows: CollocationPoints,
        groups: int,
        network: Network,
        previous: Model | None,
        recomputes: bool,
        past: TimeSlabs | None = None,
    ) -> None:
        self.term, self.rows, self.groups, self.network, self.recomputes = term, rows, groups, network, recomputes
        self.bound = (TimeSlabs(past.axis, (*past.parts, network)) if past else network).bind(kernel, rows.inputs)
        self._past: dict[Key, tuple[Tensor, Tensor]] = {}
        self.weight = network.theta.new_tensor(np.sqrt(rows.weight)).expand(kernel.rows, -1)
        self.residual_weighting: ResidualWeighting | None = None
        self.requests: dict[Key, Request] = {}
        self.frozen: dict[Key, Tensor] = {}
        self._tabulations: dict[Key, Tabulation] = {}
        for bound in self.bound.family():
            count = groups if bound is self.bound else bound.count
            for number, (location, x) in enumerate(zip(bound.kernel.locations, bound.points)):
                if previous and is_frozen(bound.kernel, number, previous):
                    self.frozen[bound, number] = previous.differentiate(
                        location.derivatives, torch.as_tensor(x, device=network.theta.device)
                    )
                    continue
                if past and (is_past := x[:, past.axis] < (start := network.mesh.bounds[0, past.axis])).any():
                    known, mask = network.theta.new_zeros(len(location.derivatives), len(x)), torch.as_tensor(is_past)
                    known[:, mask] = past.differentiate(
                        location.derivatives, torch.as_tensor(x[is_past]).to(known.device)
                    )
                    self._past[bound, number], x = (mask.to(known.device).view(count, -1), known), x.copy()
                    x[is_past, past.axis] = start
                x = x.reshape(count, -1, x.shape[1])
                own = bound is self.bound and not (location.substitutions or location.region)
                cells = rows.cell.reshape(count, -1)[:, 0] if own else network.mesh.locate(x[:, 0])
                self.requests[bound, number] = Request(location.derivatives, x, cells)

    def tabulate(self, key: Key) -> Tabulation:
        request, is_own = self.requests[key], key[0] is self.bound
        if not (tabulation := self._tabulations.get(key)):
            tabulation = self.network.tabulate(request) if is_own else Regrouped(self.network, request)
            tabulation = WithPast(tabulation, *self._past[key]) if key in self._past else tabulation
        if not self.recomputes:
            self._tabulations[key] = tabulation
        return tabulation

    def passes(self, blocks: Tensor) -> Passes:
        return {key: self.tabulate(key).read(blocks) for key in self.requests}

    def evaluate(self, passes: Passes, constants: Tensor) -> Evaluation:
        return self.bound.evaluate(lambda *key: self.frozen[key] if key in self.frozen else passes[key][0], constants)

    def weighted(self, values: Tensor) -> Tensor:
        """Maps [row, point]."""
        if self.residual_weighting is None:
            return values
        return (
            self.residual_weighting(values.view(len(values), self.groups, -1).transpose(0, 1))
            .transpose(0, 1)
            .flatten(1)
            .contiguous()
        )

    def by_group(self, values: Tensor) -> Tensor:
        """[row, group * point] as [group, row * point]."""
        return values.reshape(len(values), self.groups, -1).transpose(0, 1).flatten(1)

    def sensitivities(self, evaluation: Evaluation, sizes: Array) -> Tensor:
        """[row, field, point]: how much each residual moves when a field changes by its usual size and fineness."""

        def usual(bound: BoundKernel, number: int, derivative: Derivative) -> Tensor | float:
            if not (request := self.requests.get((bound, number))):
                return 0.0
            size = sizes[derivative.field] * derivative.magnification(self.network.wavenumbers[request.cells])
            return bound.like.new_tensor(size.repeat(request.x.shape[1]))

        return self.bound.sensitivities(evaluation, usual)

    def vjp(
        self,
        evaluation: Evaluation,
        cotangents: Tensor,
        sink: Callable[[Key, Tensor], None],
        unknowns: Tensor,
        bound: BoundKernel | None = None,
    ) -> None:
        """Pass the derivative of sum(cotangents * residuals) on to each location, and add it up for the unknowns."""
        bound = bound or self.bound
        derivatives = [
            cotangents.new_zeros(len(location.derivatives), bound.count) for location in bound.kernel.locations
        ]
        for row, kind, number, derivative, slope in _partials(bound, evaluation):
            if kind == "derivative":
                derivatives[number][derivative].addcmul_(cotangents[row], slope)
            elif kind == "unknown":
                unknowns[number] += (cotangents[row] * slope).sum() * self.network.scales.unknown[number]
            else:
                integral = bound.integrals[number]
                owners = cotangents.new_zeros(integral.owners).index_add_(
                    0, integral.point_owner, cotangents[row] * slope
                )
                inner = owners[integral.node_owner] * integral.weights
                self.vjp(evaluation.integrals[number], inner[None], sink, unknowns, integral.bound)
        for number, cotangent in enumerate(derivatives):
            if (bound, number) in self.requests:
                sink((bound, number), cotangent)

    def jacobian(
        self, blocks: Tensor, passes: Passes, evaluation: Evaluation, weight: Tensor, bound: BoundKernel | None = None
    ) -> Jacobian:
        bound = bound or self.bound
        kernel, network = bound.kernel, self.network
        groups = self.groups if bound is self.bound else bound.count
        cotangents: list[dict[tuple[int, int], Tensor]] = [{} for _ in kernel.locations]
        unknowns = blocks.new_zeros(groups, len(network.scales.unknown), kernel.rows, bound.count // groups)
        dense = blocks.new_zeros(kernel.rows, bound.count, len(network.theta)) if kernel.integrals else None
        for row, kind, number, derivative, slope in _partials(bound, evaluation):
            cotangent = weight[row] * slope
            if kind == "derivative":
                cotangents[number][row, derivative] = cotangent.view(groups, -1)
            elif kind == "unknown":
                unknowns[:, number, row] = cotangent.view(groups, -1) * network.scales.unknown[number]
            elif dense is not None:
                owners = self._integral_jacobian(blocks, passes, evaluation, bound, number)
                dense[row].addcmul_(cotangent[:, None], owners[bound.integrals[number].point_owner])
        pieces = [
            (self.requests[key].cells, self.tabulate(key).jacobian(blocks, passes[key][1], cotangent, kernel.rows))
            for number, cotangent in enumerate(cotangents)
            if (key := (bound, number)) in self.requests
        ]
        if kernel.unknowns:
            pieces.append((np.full(groups, len(blocks)), unknowns.flatten(2)))
        if self.residual_weighting and bound is self.bound:
            shape = groups, -1, bound.count // groups
            pieces = [
                (cells, self.residual_weighting(piece.reshape(shape)).view(piece.shape)) for cells, piece in pieces
            ]
        if dense is None:
            return Jacobian(pieces, None)
        dense = dense.view(kernel.rows, groups, -1, dense.shape[2]).transpose(0, 1).flatten(1, 2).contiguous()
        return Jacobian([], spread(Jacobian(pieces, dense), network.block, len(network.theta)))

    def _integral_jacobian(
        self, blocks: Tensor, passes: Passes, evaluation: Evaluation, bound: BoundKernel, number: int
    ) -> Tensor:
        """[owner, parameter]"""
        integral = bound.integrals[number]
        nodes = self.jacobian(blocks, passes, evaluation.integrals[number], integral.weights[None], integral.bound)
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


def _partials(bound: BoundKernel, evaluation: Evaluation) -> Iterator[tuple[int, str, int, int, Tensor]]:
    """Each nonzero partial derivative, after its row and its entry in `Kernel.columns`."""
    for (row, column), slope in bound.partials(evaluation).items():
        yield row, *bound.kernel.columns[column], slope
