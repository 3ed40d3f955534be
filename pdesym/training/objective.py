"""The least-squares problem: every term's residuals at its points, as a function of one network's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.binding import Evaluation, location_points
from pdesym.compiler.kernels import Kernel
from pdesym.errors import Diagnostic, SpecError
from pdesym.models.base import Model
from pdesym.models.network import Network, group_rows
from pdesym.models.ranges import TimeSlabs
from pdesym.problem.record import Problem
from pdesym.problem.terms import Term
from pdesym.training import distributed
from pdesym.training.batches import Batch, Key, Passes, is_frozen
from pdesym.training.residual_weighting import ResidualWeighting
from pdesym.training.sampling import FAMILIES, NARROW, CollocationPoints

LONGEST_GROUP = 1024
BATCH_ENTRIES = 2_000_000
"""Jacobian entries in one batch: few enough to stay in cache and to reuse freed memory."""
KEPT_ENTRIES = 70_000_000
"""Past this many Jacobian entries in all, each batch's work is redone when needed instead of kept."""


@dataclass(frozen=True, eq=False)
class CompiledTerm:
    """A term is lowered when it first has points: most solves never meet some of their interfaces."""

    term: Term
    problem: Problem
    watched: tuple[sp.Expr, ...] = ()
    shared: dict[object, Kernel] = field(default_factory=dict)
    """The kernels of some terms, so that faces with the same condition lower it once."""

    @cached_property
    def kernel(self) -> Kernel:
        if (key := (self.term.residuals, self.watched)) not in self.shared:
            self.shared[key] = Kernel(self.problem, *key)
        return self.shared[key]


@dataclass(frozen=True)
class State:
    """The objective at one value of the parameters. The lists run over batches."""

    objective: "Objective"
    theta: Tensor
    residuals: list[Tensor]
    """Scaled and weighted, as [row, point]."""
    evaluations: list[Evaluation]
    passes: list[Passes]

    @cached_property
    def losses(self) -> Tensor:
        """Each term's sum of squares."""
        return self.objective.per_term([torch.dot(r.view(-1), r.view(-1)) for r in self.residuals])

    def raw(self, number: int) -> Tensor:
        """A batch's residuals as they are written, as [row, point]."""
        return torch.stack(self.evaluations[number].values[: len(self.residuals[number])])


class Objective:
    """`sizes` are the fields' usual sizes, by which each row is scaled to read as a relative error.

    Without them the loss is the literal one: a mean of squared residuals for each family of terms.
    """

    def __init__(
        self,
        terms: Sequence[CompiledTerm],
        samples: Sequence[CollocationPoints],
        network: Network,
        sizes: Array | None,
        previous: Model | None = None,
        shared: bool = True,
        past: TimeSlabs | None = None,
    ) -> None:
        self.past = past
        self.terms, self.network, self.shared = terms, network, shared and distributed.size() > 1
        self.is_linear = network.is_linear and all(
            t.kernel.is_linear for t, rows in zip(terms, samples) if len(rows.cell)
        )
        self.row_count = sum(len(rows.cell) * len(t.term.residuals) for t, rows in zip(terms, samples))
        self.recomputes = self._must_recompute()
        self.samples = list(samples)
        self.batches: list[Batch] = []
        self.origins: list[Ints] = []
        """For each batch, the numbers of its points among its term's samples."""
        self._dealt = 0
        self._medians: dict[tuple[int, int], Tensor] = {}
        for number, (compiled, rows) in enumerate(zip(terms, samples)):
            if len(rows.cell) and compiled.kernel.variables:
                self._add(number, compiled.kernel, rows, previous if compiled.term.role == "initial_state" else None)
        self._owners = torch.tensor(
            [batch.term for batch in self.batches], dtype=torch.int64, device=network.theta.device
        )
        self.start = self._weigh(sizes)

    def _must_recompute(self) -> bool:
        return self.row_count * self.network.block > KEPT_ENTRIES

    def _batch_sizes(self, rows: int) -> tuple[int, int]:
        """The most points in a group, and in a batch."""
        return LONGEST_GROUP, max(LONGEST_GROUP, BATCH_ENTRIES // (self.network.block * rows))

    def _passes(self, blocks: Tensor) -> Sequence[Passes] | None:
        """Every batch's passes at once, where that is quicker than one batch after another."""
        return None

    def _add(self, number: int, kernel: Kernel, rows: CollocationPoints, previous: Model | None) -> None:
        if not kernel.locations:
            # Only integrals and unknowns: the rows repeat, but for the coordinates that are left free.
            free = set().union(
                *(e.free_symbols for e in kernel.expressions), *(i.node.free_symbols for i in kernel.integrals)
            )
            keys = np.column_stack([0 * rows.weight, *(v for s, v in rows.inputs.items() if s in free)])
            rows = rows.take(np.unique(keys, axis=0, return_index=True)[1])
            rows = CollocationPoints(rows.inputs, np.full(len(rows.cell), 1 / len(rows.cell)), rows.cell)
            self.samples[number] = rows
        others = [
            self.network.mesh.locate(x)
            for location, x in enumerate(location_points(kernel, rows.inputs))
            if (kernel.locations[location].substitutions or kernel.locations[location].region)
            and not is_frozen(kernel, location, previous)
        ]
        longest, most = (128, 128) if kernel.integrals else self._batch_sizes(kernel.rows)
        for table, real in group_rows(np.column_stack([rows.cell, *others]), longest, most):
            if self.shared:
                mine = (np.arange(len(table)) + self._dealt) % distributed.size() == distributed.rank()
                self._dealt += len(table)
                table, real = table[mine], real[mine]
            if len(table):
                chosen = rows.take(table.ravel())
                chosen = CollocationPoints(chosen.inputs, chosen.weight * real.ravel(), chosen.cell, rows.share)
                self.batches.append(
                    Batch(number, kernel, chosen, len(table), self.network, previous, self.recomputes, self.past)
                )
                self.origins.append(table.ravel())

    def _weigh(self, sizes: Array | None) -> State:
        start = self.evaluate(self.network.theta)
        residuals = []
        for number, batch in enumerate(self.batches):
            term, factor = self.terms[batch.term].term, self.network.theta.new_ones(())
            if sizes is not None and term.role != "penalty":
                scale = (
                    batch.sensitivities(self.evaluation(start, number)[1], sizes)
                    .sum(1)
                    .unflatten(1, (batch.groups, -1))
                )
                scale = self._levelled(batch, scale)
                factor = torch.where(scale > 0, 1 / scale, 1).flatten(1)
            elif FAMILIES.get(term.role) in ("boundary", "initial"):
                factor = factor / batch.rows.share**0.5
            factor = factor * factor.new_tensor(term.weight).sqrt().view(-1, 1)
            batch.weight = batch.weight * factor
            residuals.append(start.residuals[number] * factor)
        return State(self, start.theta, residuals, start.evaluations, start.passes)

    def _levelled(self, batch: Batch, scale: Tensor) -> Tensor:
        """No row's scale is far below its cell's. In a narrow feature none is above it: that would hide a spike."""
        if NARROW not in batch.rows.inputs:
            return scale.nan_to_num(0, 0, 0).maximum(0.3 * scale.nanmedian(2, keepdim=True).values.nan_to_num(0, 0, 0))
        is_narrow, cells = scale.new_tensor(batch.rows.inputs[NARROW]).view(scale.shape[1:]).bool(), batch.rows.cell
        medians = scale.masked_fill(is_narrow, torch.nan).nanmedian(2, keepdim=True).values
        for group, cell in enumerate(cells.reshape(batch.groups, -1)[:, 0].tolist()):
            medians[:, group] = self._medians.setdefault((batch.term, cell), medians[:, group])
        return torch.where(is_narrow & (medians > 0), medians, scale.nan_to_num(0, 0, 0).fmax(0.3 * medians))

    def total(self, tensor: Tensor) -> Tensor:
        """A sum over this process's rows, completed over those of all processes."""
        return distributed.total(tensor) if self.shared else tensor

    def per_term(self, values: list[Tensor]) -> Tensor:
        """Add up one number for each batch into one for each term."""
        sums = self.network.theta.new_zeros(len(self.terms))
        return self.total(sums.index_add_(0, self._owners, torch.stack(values)) if values else sums)

    def evaluate(self, theta: Tensor) -> State:
        blocks, constants = self.network.split(theta)[0], self.network.constants_at(theta)
        state = State(self, theta, [], [], [])
        together = self._passes(blocks)
        for number, batch in enumerate(self.batches):
            passes = batch.passes(blocks) if together is None else together[number]
            evaluation = batch.evaluate(passes, constants)
            state.residuals.append(batch.weighted(torch.stack(evaluation.values[: len(batch.weight)]) * batch.weight))
            state.evaluations.append(Evaluation([], evaluation.values, []) if self.recomputes else evaluation)
            state.passes.append({} if self.recomputes else passes)
        return state

    def evaluation(self, state: State, number: int) -> tuple[Passes, Evaluation]:
        if not self.recomputes:
            return state.passes[number], state.evaluations[number]
        passes = self.batches[number].passes(self.network.split(state.theta)[0])
        return passes, self.batches[number].evaluate(passes, self.network.constants_at(state.theta))

    def rescaled(self, state: State, scales: Sequence[Tensor]) -> State:
        """Give each batch these factors [row, point] on its residuals from now on. This is the state with them."""
        residuals = list(state.residuals)
        for number, (batch, scale) in enumerate(zip(self.batches, scales)):
            if scale is not batch.weight:
                batch.weight, residuals[number] = scale, batch.weighted(state.raw(number) * scale)
        return State(self, state.theta, residuals, state.evaluations, state.passes)

    def vjp(self, state: State, cotangents: Sequence[Tensor]) -> Tensor:
        """The gradient of sum(cotangents * residuals), without forming the Jacobian."""
        return self.pulled(state, [batch.weighted(c) * batch.weight for batch, c in zip(self.batches, cotangents)])

    def pulled(self, state: State, cotangents: Sequence[Tensor]) -> Tensor:
        """The same for the raw residuals."""
        gradient = torch.zeros_like(state.theta)
        blocks, (block_gradient, unknowns) = self.network.split(state.theta)[0], self.network.split(gradient)
        for number, (batch, cotangent) in enumerate(zip(self.batches, cotangents)):
            passes, evaluation = self.evaluation(state, number)

            def sink(key: Key, derivatives: Tensor, batch: Batch = batch, passes: Passes = passes) -> None:
                batch.tabulate(key).vjp(blocks, passes[key][1], derivatives, block_gradient)

            batch.vjp(evaluation, cotangent, sink, unknowns)
        return self.total(gradient)

    def loss(self, state: State, weights: Tensor) -> Tensor:
        return weights @ state.losses

    def gradient(self, state: State, weights: Tensor) -> Tensor:
        """The gradient of the loss, with each term multiplied by its weight."""
        factors = (2 * weights).unbind(0)
        return self.vjp(state, [r * factors[batch.term] for batch, r in zip(self.batches, state.residuals)])

    def require_finite(self, state: State) -> None:
        if bool(state.losses.isfinite().all()):
            return
        found = [undefined(self.terms[b.term], b.rows, r.unbind(0)) for b, r in zip(self.batches, state.residuals)]
        errors = [error for mine in (distributed.gather(found) if self.shared else [found]) for error in mine if error]
        too_large = Diagnostic(self.terms[0].term.positions[0], "the residuals are too large to square")
        raise errors[0] if errors else SpecError(too_large)


def undefined(compiled: CompiledTerm, points: CollocationPoints, residuals: Sequence[Tensor]) -> SpecError | None:
    """The error for the first residual that is not finite, if there is one."""
    for position, values in zip(compiled.term.positions, residuals):
        for (point,) in (~values.isfinite()).nonzero()[:1].tolist():
            where = ", ".join(f"{x} = {points.inputs[x][point]:.6g}" for x in compiled.problem.symbols)
            fix = "look for a division by zero, or a root or logarithm of a negative number"
            return SpecError(Diagnostic(position, f"this is not a finite real number at {where}", fix))
    return None


class BalancedObjective(Objective):
    """Gives more weight to the low moments of the residuals in each cell, in up to three dimensions."""

    def _weigh(self, sizes: Array | None) -> State:
        start, network = super()._weigh(sizes), self.network
        degree = min(network.order // 2 - 1, 6 if network.mesh.boxes.shape[2] < 3 else 4)
        for batch in self.batches:
            kernel, shape = batch.bound.kernel, (batch.groups, -1)
            x = np.stack([batch.rows.inputs[symbol].reshape(shape) for symbol in kernel.problem.symbols], 2)
            if x.shape[2] <= 3 and not kernel.integrals and not self.terms[batch.term].term.is_fitted:
                batch.residual_weighting = ResidualWeighting.at(
                    x, batch.rows.weight.reshape(shape), degree, network.theta
                )
        residuals = [batch.weighted(r) for batch, r in zip(self.batches, start.residuals)]
        return State(self, start.theta, residuals, start.evaluations, start.passes)
