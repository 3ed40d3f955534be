"""A problem's terms as a least-squares problem: its points, and its residuals there."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Literal

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Position
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Network
from pdesym.models.ranges import TimeSlabs
from pdesym.solver.context import Context
from pdesym.training.narrow import magnified
from pdesym.training.objective import BalancedObjective, CompiledTerm, Objective, State
from pdesym.training.sampling import CollocationPoints, GaussGrid, Sampler, Scatter

GRID_DIMENSIONS = 3
"""Up to this many coordinates the points are Gauss grids; past it they are scattered."""
UNDEFINED = 1e3
"""Stands for a residual that is not a finite number."""
DELICATE = 1e-7
"""Cut cells are so ill-conditioned that weighting their residuals would cost digits that this tolerance needs."""
Samples = Sequence[CollocationPoints]


@dataclass(frozen=True)
class LeastSquares:
    context: Context
    past: TimeSlabs | None = field(default=None, kw_only=True)
    """For equations that read earlier times than those of the network."""
    penalty: float = field(default=0.0, kw_only=True)
    """The weight of the penalties' mean square, beside that of the first measured field's misfit."""

    @property
    def measured(self) -> int:
        problem = self.context.problem
        return next(n for n, f in enumerate(problem.fields) if any(f.name in data.columns for data in problem.data))

    @property
    def terms(self) -> list[CompiledTerm]:
        return self.context.terms

    def sample(self, mesh: BoxMesh, sampler: Sampler, start: float | None = None) -> list[CollocationPoints]:
        """`start` is where a time slab meets the one before it."""
        return self.context.domain.sample([t.term for t in self.context.terms], mesh, sampler, start)

    def validation(self, network: Network, sampler: Sampler, start: float | None = None) -> list[CollocationPoints]:
        """Points to measure the residuals at: none for the data, and more in each narrow feature."""
        samples = self.sample(network.mesh, sampler, start)
        for number, (compiled, points) in enumerate(zip(self.context.terms, samples)):
            if compiled.term.is_fitted:
                samples[number] = points.take(points.cell[:0])
            elif narrow := self.context.features.points(compiled, network.mesh, network):
                samples[number] = points.marked(False) + magnified(narrow, network.mesh, compiled.kernel).marked(True)
        return samples

    def objective(
        self,
        network: Network,
        samples: Samples,
        previous: Model | None = None,
        data_weight: float = 1,
        sizes: Array | None = None,
        kind: type[Objective] = Objective,
    ) -> Objective:
        """`data_weight` is relative to the equations of all cells together. `sizes` replace the network's own."""
        is_literal, sizes = self.context.settings.protocol, network.scales.size if sizes is None else sizes
        factor = data_weight**2 * (1 if is_literal else len(network.mesh))
        samples = [
            replace(p, weight=p.weight * factor) if t.term.observations else p for t, p in zip(self.terms, samples)
        ]
        if self.penalty:
            share = factor * self.penalty / sizes[self.measured] ** 2 * network.mesh.volumes
            pairs = zip(self.terms, samples)
            samples = [replace(p, weight=p.weight * share[p.cell]) if t.term.role == "penalty" else p for t, p in pairs]
        return kind(self.terms, samples, network, None if is_literal else sizes, previous, past=self.past)

    def balanced(
        self, network: Network, samples: Samples, previous: Model | None = None, data_weight: float = 1
    ) -> Objective:
        """With more weight on the smooth part of each residual."""
        context = self.context
        is_delicate = context.problem.is_eigenproblem or context.settings.tol < DELICATE
        kind = Objective if is_delicate and context.domain.cut(network.mesh).any() else BalancedObjective
        return self.objective(network, samples, previous, data_weight, kind=kind)


class Pooled(LeastSquares):
    """Faces that have the same condition make one term, so that a network takes one pass for them all."""

    @cached_property
    def _groups(self) -> list[list[int]]:
        groups: dict[object, list[int]] = {}
        for number, (compiled, term) in enumerate((t, t.term) for t in self.context.terms):
            is_face = term.role in ("boundary", "flux") and not term.place.surface
            key = (term.residuals, term.positions, term.weight, compiled.watched) if is_face else number
            groups.setdefault(key, []).append(number)
        return list(groups.values())

    @cached_property
    def terms(self) -> list[CompiledTerm]:
        return [self.context.terms[group[0]] for group in self._groups]

    def pooled(self, samples: Samples) -> list[CollocationPoints]:
        """However many faces there are, they count for no more than a square's four."""
        if len(samples) == len(self._groups):
            return list(samples)
        joined = [reduce(add, (samples[number] for number in group)) for group in self._groups]
        return [replace(p, weight=p.weight * min(1, 4 / len(group))) for p, group in zip(joined, self._groups)]

    def objective(self, network: Network, samples: Samples, *arguments: Any, **keywords: Any) -> Objective:
        return super().objective(network, self.pooled(samples), *arguments, **keywords)


def sampler_for(context: Context, network: Chebyshev, purpose: Literal["training", "validation", "mass"]) -> Sampler:
    degrees, size = network.basis.degrees, len(network.basis)
    if len(degrees) > GRID_DIMENSIONS:
        count = {"training": 2 * size + 100, "validation": size // 2 + 1000, "mass": size // 2 + 500}[purpose]
        counts = {"interior": count, "boundary": count + 50 * len(degrees), "initial": count // 2}
        return Scatter(counts | {"interface": count // 2}, context.rng, "edges" if purpose == "training" else "even")
    if purpose != "validation":
        return GaussGrid((degrees + 2).tolist())
    dense = min(100, int((2000 / len(network.mesh)) ** (1 / len(degrees))))
    return GaussGrid(np.maximum(degrees + 5, dense).tolist())


def squares_by_line(state: State) -> tuple[list[Position], Array]:
    """Each residual's position, and its sum of squares as [residual, cell]."""
    objective = state.objective
    starts = np.cumsum([0, *(len(t.term.residuals) for t in objective.terms)])
    sums = state.theta.new_zeros(starts[-1], len(objective.network.mesh))
    for batch, r in zip(objective.batches, state.residuals):
        squares = r.nan_to_num(UNDEFINED).clamp(-UNDEFINED, UNDEFINED).square()
        sums[starts[batch.term] : starts[batch.term + 1]].index_add_(1, r.new_tensor(batch.rows.cell).long(), squares)
    return [p for t in objective.terms for p in t.term.positions], objective.total(sums).cpu().numpy()
