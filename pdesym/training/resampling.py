"""Samplers that choose the interior points again as training goes on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.quadrature import point_inputs
from pdesym.errors import PdesymError
from pdesym.models.network import Network
from pdesym.problem import places
from pdesym.training import distributed
from pdesym.training.objective import CompiledTerm
from pdesym.training.sampling import CollocationPoints


@dataclass(frozen=True)
class Interior:
    """Where some interior equations hold, as a sampler sees it. Its tensors are in float64 on the CPU."""

    x: Tensor
    """[point, coordinate]: the points so far."""
    _term: CompiledTerm = field(repr=False)
    _network: Network = field(repr=False)
    _rng: np.random.Generator = field(repr=False)

    def sample(self, count: int) -> Tensor:
        """[point, coordinate]: fresh uniform points."""
        return torch.as_tensor(places.sample(self._term.problem, self._term.term.place, count, self._rng).x)

    def residuals(self, x: Tensor) -> Tensor:
        """[point, equation]: left side minus right side, for the network as it is now."""
        kernel = self._term.kernel
        return self._network.evaluate(self._term.problem, kernel, self._checked(x))[: kernel.rows].T.double().cpu()

    def _checked(self, points: object) -> Array:
        problem = self._term.problem
        x = points.detach().double().cpu().numpy() if isinstance(points, Tensor) else np.asarray(points, float)
        if x.ndim != 2 or not len(x) or x.shape[1] != len(problem.symbols):
            columns = ", ".join(map(str, problem.symbols))
            raise PdesymError(f"the sampler's points have the shape {list(x.shape)}; they need the columns {columns}")
        for point in x[~places.covers(problem, self._term.term.place, x)][:1]:
            where = ", ".join(f"{symbol} = {value:.6g}" for symbol, value in zip(problem.symbols, point))
            raise PdesymError(f"the sampler's point {where} is outside the domain: start from `interior.sample(count)`")
        return x


Sampler = Callable[[Interior, int], Tensor]


def resampled(
    sampler: Sampler, step: int, term: CompiledTerm, rows: CollocationPoints, network: Network, rng: np.random.Generator
) -> CollocationPoints:
    if term.term.role != "interior" or not len(rows.cell):
        return rows
    interior = Interior(
        torch.as_tensor(np.column_stack([rows.inputs[x] for x in term.problem.symbols])), term, network, rng
    )
    x = distributed.gather(interior._checked(sampler(interior, step)))[0]
    cells = network.mesh.locate(x)
    return CollocationPoints(point_inputs(term.problem, x), 1 / np.bincount(cells)[cells], cells, rows.share)


@dataclass(frozen=True)
class ByResidual:
    """RAD (Wu and others, 2023): draws from a pool with chances |r|^power / mean(|r|^power) + floor."""

    power: float = 1.0
    floor: float = 1.0
    pool: int = 10
    """Candidates for each point."""

    def __call__(self, interior: Interior, step: int) -> Tensor:
        if step == 0:
            return interior.x
        x = interior.sample(self.pool * len(interior.x))
        sizes = interior.residuals(x).nan_to_num(0, 0, 0).abs() ** self.power
        chances = (sizes / sizes.mean(0)).nan_to_num(1).mean(1) + self.floor
        return x[torch.multinomial(chances.clamp(min=1e-30), min(len(x), len(interior.x)))]
