"""The L2 inner product of a network's functions, and how much of it a small residual can hide."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.models.network import Network, Scales
from pdesym.solver.context import Context
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import Objective
from pdesym.training.sampling import Sampler


@dataclass(frozen=True)
class Stability:
    """The largest change of the solution per unit of residual, both relative to the fields' sizes."""

    constant: float
    unknowns: Array
    """The share of that change that falls on each unknown."""


class MassMatrix:
    """Reads parameters as functions without offsets, in units of the fields' sizes."""

    def __init__(self, context: Context, network: Network, sampler: Sampler) -> None:
        self.context, self.mesh, fields = context, network.mesh, len(network.scales.size)
        self.volumes = (self.mesh.widths / np.ptp(self.mesh.bounds, axis=0)).prod(1)
        by_place = {t.term.place: t.term for t in context.field_terms}
        samples = dict(zip(by_place, context.domain.sample(list(by_place.values()), self.mesh, sampler)))
        rows = [samples[t.term.place] for t in context.field_terms]
        rows = [replace(r, weight=(w := r.weight * self.volumes[r.cell]) / (w.sum() or 1)) for r in rows]
        bare = replace(network, scales=Scales(np.zeros(fields), np.ones(fields), network.scales.unknown))
        self.objective = Objective(context.field_terms, rows, bare, None, shared=False)

    def values(self, theta: Tensor) -> Tensor:
        """A vector whose dot products are those of the functions."""
        return torch.cat([r.flatten() for r in self.objective.evaluate(theta).residuals])

    def moments(self, network: Network) -> tuple[Array, Array]:
        """Each field's mean and standard deviation."""
        state, scales = self.objective.evaluate(network.theta), network.scales
        sums = [(r * batch.weight).sum() for batch, r in zip(self.objective.batches, state.residuals)]
        mean, square = self.objective.per_term(sums).cpu().numpy(), state.losses.cpu().numpy()
        return scales.offset + scales.size * mean, scales.size * np.sqrt((square - mean**2).clip(0))

    def by_cell(self, theta: Tensor) -> Array:
        """The function's root mean square in each cell."""
        sums = np.zeros(len(self.mesh))
        for batch, r in zip(self.objective.batches, self.objective.evaluate(theta).residuals):
            sums += np.bincount(batch.rows.cell, r[0].square().cpu().numpy(), len(sums))
        return np.asarray(np.sqrt(sums / self.volumes))

    def stability(self, system: Linearisation) -> Stability:
        """By inverse iteration. The last pass strips what rounding in the factorisation adds to a null vector."""
        split = self.objective.network.split
        if not system.is_regular:
            return Stability(np.inf, np.zeros(len(system.network.scales.unknown)))
        v = system.state.theta.new_tensor(self.context.rng.normal(size=len(system.state.theta)))
        for _ in range(2):
            state = self.objective.evaluate(v)
            image = self.objective.vjp(state, state.residuals)
            split(image)[1].copy_(split(v)[1] * (not self.context.problem.is_eigenproblem))
            v = system.preconditioner(image / image.norm())
        for _ in range(2):
            residual = system.times(v)
            size = float(torch.cat([self.values(v), split(v)[1]]).norm())
            constant = size / max(system.dot(residual, residual) ** 0.5, 1e-18 * size)
            if constant < 1e6:
                break
            v = v - system.preconditioner(system.transposed(residual))
        return Stability(constant, split(v)[1].abs().cpu().numpy() / size)
