"""The least-squares problem: every term's residuals at its points, as a function of one network's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.forms import Form
from pdesym.compiler.stencils import Reading, site_points
from pdesym.errors import Diagnostic, SpecError
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array
from pdesym.problem.terms import Term
from pdesym.training import team
from pdesym.training.batches import Batch, Key, Passes, is_frozen
from pdesym.training.model import Model
from pdesym.training.moments import Emphasis
from pdesym.training.networks.base import Network, group_rows
from pdesym.training.sampling import FAMILIES, NARROW, Rows

LONGEST_GROUP = 1024
BATCH_ENTRIES = 2_000_000
"""Jacobian entries in one batch: few enough to stay in cache and to reuse freed memory."""
KEPT_ENTRIES = 70_000_000
"""Past this many Jacobian entries in all, each batch's work is redone when needed instead of kept."""


@dataclass(frozen=True, eq=False)
class CompiledTerm:
    """A term is lowered when it first has points: most solves never meet some of their seams."""

    term: Term
    problem: Problem
    watched: tuple[sp.Expr, ...] = ()

    @cached_property
    def form(self) -> Form:
        return Form(self.problem, self.term.residuals, self.watched)


@dataclass(frozen=True)
class State:
    """The objective at one value of the parameters. The lists run over batches."""

    objective: "Objective"
    theta: Tensor
    residuals: list[Tensor]
    """Scaled and weighted, as [row, point]."""
    readings: list[Reading]
    passes: list[Passes]

    @cached_property
    def losses(self) -> Tensor:
        """Each term's sum of squares."""
        return self.objective.per_term([torch.dot(r.view(-1), r.view(-1)) for r in self.residuals])


class Objective:
    """`sizes` are the fields' usual sizes, by which each row is scaled to read as a relative error.

    Without them the loss is the literal one: a mean of squared residuals for each family of terms.
    """

    def __init__(
        self,
        terms: Sequence[CompiledTerm],
        drawn: Sequence[Rows],
        network: Network,
        sizes: Array | None,
        previous: Model | None = None,
        shared: bool = True,
    ) -> None:
        self.terms, self.network, self.shared = terms, network, shared and team.size() > 1
        self.is_linear = network.is_linear and all(t.form.is_linear for t, rows in zip(terms, drawn) if len(rows.cell))
        self.row_count = sum(len(rows.cell) * len(t.term.residuals) for t, rows in zip(terms, drawn))
        self.lean = self._is_lean()
        self.batches: list[Batch] = []
        self._dealt = 0
        self._medians: dict[tuple[int, int], Tensor] = {}
        for number, (compiled, rows) in enumerate(zip(terms, drawn)):
            if len(rows.cell) and compiled.form.variables:
                self._add(number, compiled.form, rows, previous if compiled.term.role == "handover" else None)
        self._owners = torch.tensor(
            [batch.term for batch in self.batches], dtype=torch.int64, device=network.theta.device
        )
        self.start = self._weigh(sizes)

    def _is_lean(self) -> bool:
        return self.row_count * self.network.block > KEPT_ENTRIES

    def _batch_sizes(self, rows: int) -> tuple[int, int]:
        """The most points in a group, and in a batch."""
        return LONGEST_GROUP, max(LONGEST_GROUP, BATCH_ENTRIES // (self.network.block * rows))

    def _passes(self, blocks: Tensor) -> Sequence[Passes] | None:
        """Every batch's passes at once, where that is quicker than one batch after another."""
        return None

    def _add(self, number: int, form: Form, rows: Rows, previous: Model | None) -> None:
        if not form.sites:
            # Only integrals and unknowns: the rows repeat, but for the coordinates that are left free.
            free = set().union(
                *(e.free_symbols for e in form.expressions), *(i.node.free_symbols for i in form.integrals)
            )
            keys = np.column_stack([0 * rows.weight, *(v for s, v in rows.inputs.items() if s in free)])
            rows = rows.take(np.unique(keys, axis=0, return_index=True)[1])
            rows = Rows(rows.inputs, np.full(len(rows.cell), 1 / len(rows.cell)), rows.cell)
        others = [
            self.network.mesh.locate(x)
            for site, x in enumerate(site_points(form, rows.inputs))
            if (form.sites[site].moves or form.sites[site].region) and not is_frozen(form, site, previous)
        ]
        longest, most = (128, 128) if form.integrals else self._batch_sizes(form.rows)
        for table, real in group_rows(np.column_stack([rows.cell, *others]), longest, most):
            if self.shared:
                mine = (np.arange(len(table)) + self._dealt) % team.size() == team.rank()
                self._dealt += len(table)
                table, real = table[mine], real[mine]
            if len(table):
                chosen = rows.take(table.ravel())
                chosen = Rows(chosen.inputs, chosen.weight * real.ravel(), chosen.cell, rows.share)
                self.batches.append(Batch(number, form, chosen, len(table), self.network, previous, self.lean))

    def _weigh(self, sizes: Array | None) -> State:
        start = self.evaluate(self.network.theta)
        residuals = []
        for number, batch in enumerate(self.batches):
            term, factor = self.terms[batch.term].term, self.network.theta.new_ones(())
            if sizes is not None:
                scale = (
                    batch.sensitivities(self.reading(start, number)[1], sizes).sum(1).unflatten(1, (batch.groups, -1))
                )
                scale = self._levelled(batch, scale)
                factor = torch.where(scale > 0, 1 / scale, 1).flatten(1)
            elif FAMILIES.get(term.role) in ("boundary", "initial"):
                factor = factor / batch.rows.share**0.5
            factor = factor * factor.new_tensor(term.weight).sqrt().view(-1, 1)
            batch.weight = batch.weight * factor
            residuals.append(start.residuals[number] * factor)
        return State(self, start.theta, residuals, start.readings, start.passes)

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
        """A sum over this process's rows, completed over those of the whole team."""
        return team.total(tensor) if self.shared else tensor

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
            reading = batch.evaluate(passes, constants)
            state.residuals.append(batch.emphasised(torch.stack(reading.values[: len(batch.weight)]) * batch.weight))
            state.readings.append(Reading([], reading.values, []) if self.lean else reading)
            state.passes.append({} if self.lean else passes)
        return state

    def reading(self, state: State, number: int) -> tuple[Passes, Reading]:
        if not self.lean:
            return state.passes[number], state.readings[number]
        passes = self.batches[number].passes(self.network.split(state.theta)[0])
        return passes, self.batches[number].evaluate(passes, self.network.constants_at(state.theta))

    def pull_back(self, state: State, seeds: Sequence[Tensor]) -> Tensor:
        """The gradient of sum(seeds * residuals), without forming the Jacobian."""
        gradient = torch.zeros_like(state.theta)
        blocks, (block_gradient, unknowns) = self.network.split(state.theta)[0], self.network.split(gradient)
        for number, (batch, seed) in enumerate(zip(self.batches, seeds)):
            passes, reading = self.reading(state, number)

            def sink(key: Key, taps: Tensor, batch: Batch = batch, passes: Passes = passes) -> None:
                batch.probe(key).pull_back(blocks, passes[key][1], taps, block_gradient)

            batch.pull_back(reading, batch.emphasised(seed) * batch.weight, sink, unknowns)
        return self.total(gradient)

    def gradient(self, state: State, weights: Tensor) -> Tensor:
        """The gradient of the loss, with each term multiplied by its weight."""
        factors = (2 * weights).unbind(0)
        return self.pull_back(state, [r * factors[batch.term] for batch, r in zip(self.batches, state.residuals)])

    def require_finite(self, state: State) -> None:
        if bool(state.losses.isfinite().all()):
            return
        found = []
        for batch, residuals in zip(self.batches, state.residuals):
            for row, point in (~residuals.isfinite()).nonzero()[:1].tolist():
                where = ", ".join(
                    f"{x} = {batch.rows.inputs[x][point]:.6g}" for x in batch.stencil.form.problem.symbols
                )
                fix = "look for a division by zero, or a root or logarithm of a negative number"
                found.append(
                    Diagnostic(
                        self.terms[batch.term].term.positions[row], f"this is not a finite real number at {where}", fix
                    )
                )
        everywhere = [d for mine in (team.gather(found) if self.shared else [found]) for d in mine]
        raise SpecError(
            *everywhere[:1] or [Diagnostic(self.terms[0].term.positions[0], "the residuals are too large to square")]
        )


class BalancedObjective(Objective):
    """Emphasises the low moments of the residuals in each cell, in up to three dimensions."""

    def _weigh(self, sizes: Array | None) -> State:
        start, network = super()._weigh(sizes), self.network
        degree = min(network.order // 2 - 1, 6 if network.mesh.boxes.shape[2] < 3 else 4)
        for batch in self.batches:
            form, shape = batch.stencil.form, (batch.groups, -1)
            x = np.stack([batch.rows.inputs[symbol].reshape(shape) for symbol in form.problem.symbols], 2)
            if x.shape[2] <= 3 and not form.integrals and not self.terms[batch.term].term.readings:
                batch.emphasis = Emphasis.at(x, batch.rows.weight.reshape(shape), degree, network.theta)
        residuals = [batch.emphasised(r) for batch, r in zip(self.batches, start.residuals)]
        return State(self, start.theta, residuals, start.readings, start.passes)
