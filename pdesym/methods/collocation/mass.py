"""The L2 inner product of a network's functions, and how much of it a small residual can hide."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Flags
from pdesym.methods.collocation.least_squares import sampler_for
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.network import Scales
from pdesym.problem.record import Place, Problem
from pdesym.problem.terms import Term
from pdesym.solver.context import Context
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import CompiledTerm, Objective

STIFF = 1e6
"""A stability constant past which rounding slows the linear solves, so that a finer fit may not have moved."""
SHARE = 1e-3
"""An unknown with less of a null vector than this is determined all the same."""


@dataclass(frozen=True)
class Stability:
    """The largest change of the solution per unit of residual, both relative to the fields' sizes."""

    constant: float
    undetermined: Flags
    """The unknowns that take part in that change."""


class MassMatrix:
    """Reads parameters as functions without offsets, in units of the fields' sizes."""

    def __init__(self, context: Context, network: Chebyshev) -> None:
        self.context, self.network = context, network

    @cached_property
    def objective(self) -> Objective:
        context, network, fields = self.context, self.network, len(self.network.scales.size)
        terms = _field_terms(context.problem)
        by_place = {t.term.place: t.term for t in terms}
        points = context.domain.sample(list(by_place.values()), network.mesh, sampler_for(context, network, "mass"))
        samples = [dict(zip(by_place, points))[t.term.place] for t in terms]
        samples = [replace(p, weight=(w := p.weight * network.mesh.volumes[p.cell]) / (w.sum() or 1)) for p in samples]
        bare = replace(network, scales=Scales(np.zeros(fields), np.ones(fields), network.scales.unknown))
        return Objective(terms, samples, bare, None, shared=False)

    def values(self, theta: Tensor) -> Tensor:
        """A vector whose dot products are those of the functions."""
        return torch.cat([r.flatten() for r in self.objective.evaluate(theta).residuals])

    def by_cell(self, theta: Tensor) -> Array:
        """The function's root mean square in each cell."""
        sums = np.zeros(len(self.network.mesh))
        for batch, r in zip(self.objective.batches, self.objective.evaluate(theta).residuals):
            sums += np.bincount(batch.rows.cell, r[0].square().cpu().numpy(), len(sums))
        return np.asarray(np.sqrt(sums / self.network.mesh.volumes))

    def stability(self, system: Linearisation) -> Stability:
        """By inverse iteration. The last pass strips what rounding in the factorisation adds to a null vector."""
        split = self.objective.network.split
        if not system.is_regular:
            return Stability(np.inf, np.zeros(len(system.network.scales.unknown), bool))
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
            if constant < STIFF:
                break
            v = v - system.preconditioner(system.transposed(residual))
        return Stability(constant, split(v)[1].abs().cpu().numpy() > SHARE * size)


def moments(context: Context, network: Chebyshev) -> tuple[Array, Array]:
    """Each field's mean and standard deviation: by Parseval's identity, in its weight, if the fields fill the cells."""
    scales, coefficients = network.scales, network.coefficients
    if context.problem.shape or any(f.region for f in context.problem.fields):
        objective = MassMatrix(context, network).objective
        sums = [(r * batch.weight).sum() for batch, r in zip(objective.batches, objective.start.residuals)]
        mean, square = objective.per_term(sums).cpu().numpy(), objective.start.losses.cpu().numpy()
    else:
        norms = coefficients.new_tensor(0.5 ** np.count_nonzero(network.basis.multi_indices, axis=1))
        by_cell = torch.stack([coefficients[:, :, 0], coefficients**2 @ norms])
        mean, square = network.mesh.volumes @ by_cell.cpu().numpy()
    return scales.offset + scales.size * mean, scales.size * np.sqrt((square - mean**2).clip(0))


@lru_cache(maxsize=1)
def _field_terms(problem: Problem) -> list[CompiledTerm]:
    """For each field, its bare value as a term on its region."""
    terms = [Term((f.function,), (f.position,), "interior", Place(inside=f.region)) for f in problem.fields]
    return [CompiledTerm(term, problem) for term in terms]
