"""What the training core asks of a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import Model, StateDict
from pdesym.models.mesh import BoxMesh

Cotangents = dict[tuple[int, int], Tensor]
"""By residual row and derivative: the residual's partial with respect to that derivative, as [group, point]."""
WAVENUMBER = 8.0
"""A field's usual one, in units of one over a cell's width. It does not vary with the degree, so residuals compare."""


@dataclass(frozen=True, eq=False)
class Scales:
    """A field is `offset + size * output`, and an unknown is `unknown * parameter`."""

    offset: Array
    size: Array
    unknown: Array


@dataclass(frozen=True, eq=False)
class Request:
    """Derivatives at points [group, point, axis], where all the points of a group lie in one cell."""

    derivatives: Sequence[Derivative]
    x: Array
    cells: Ints


class Tabulation(ABC):
    """A request, prepared for reading with many values of the parameters [cell, parameter]."""

    @abstractmethod
    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        """The derivatives as [derivative, group * point], and whatever the two methods below need of this pass."""

    @abstractmethod
    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        """The residuals' derivatives with respect to the cell's block, as [group, parameter, row * point]."""

    @abstractmethod
    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        """Add the gradient of sum(cotangents * derivatives) to `gradient`, which is shaped like `blocks`."""


@dataclass(frozen=True, eq=False)
class Network(Model):
    """A model with parameters: a block of equal length for each cell, then the unknowns."""

    is_linear: ClassVar[bool]
    mesh: BoxMesh
    scales: Scales
    theta: Tensor

    @abstractmethod
    def tabulate(self, request: Request) -> Tabulation: ...

    @property
    @abstractmethod
    def order(self) -> int:
        """Gauss nodes per axis that integrate the product of two outputs over a cell."""

    @property
    @abstractmethod
    def wavenumbers(self) -> Array:
        """[cell, axis]: by how much a derivative magnifies the network's usual features. Residuals are scaled by it."""

    @property
    def block(self) -> int:
        return (len(self.theta) - len(self.scales.unknown)) // len(self.mesh)

    def split(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """Views of a flat vector: the cells' blocks, and the unknowns."""
        count = self.block * len(self.mesh)
        return theta[:count].view(len(self.mesh), -1), theta[count:]

    def at(self, theta: Tensor) -> Self:
        return replace(self, theta=theta)

    @property
    def constants(self) -> Tensor:
        return self.constants_at(self.theta)

    def with_constants(self, values: Tensor) -> Self:
        return self.at(torch.cat([self.split(self.theta)[0].flatten(), values / self._unknown_scales]))

    def constants_at(self, theta: Tensor) -> Tensor:
        return self.split(theta)[1] * self._unknown_scales

    @cached_property
    def _unknown_scales(self) -> Tensor:
        return self.theta.new_tensor(self.scales.unknown)

    @property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.mesh.boxes, self.order)

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        points, blocks = x.detach().cpu().numpy(), self.split(self.theta)[0]
        cells = self.mesh.locate(points)
        result = self.theta.new_empty(len(derivatives), len(points))
        most = int(np.clip(1_000_000 // self.block, 256, 4096))  # Few enough points to stay in cache.
        for rows, _ in group_rows(cells[:, None], most, most):
            values, _ = self.tabulate(Request(derivatives, points[rows], cells[rows[:, 0]])).read(blocks)
            result[:, torch.as_tensor(rows.ravel(), device=result.device)] = values
        return result

    def state(self) -> StateDict:
        arrays = {"boxes": self.mesh.boxes, **vars(self.scales)}
        return {"kind": self.kind, "theta": self.theta, **{name: torch.tensor(a) for name, a in arrays.items()}}

    @staticmethod
    def common(state: StateDict) -> tuple[BoxMesh, Scales, Tensor]:
        scales = Scales(*(state[name].cpu().numpy() for name in ("offset", "size", "unknown")))
        return BoxMesh.of(state["boxes"].cpu().numpy()), scales, state["theta"]

    def offsets(self, derivatives: Sequence[Derivative]) -> Tensor:
        """What the fields' offsets add to each derivative, as [derivative, 1]."""
        return self.theta.new_tensor([[self.scales.offset[d.field] * d.of_one] for d in derivatives])


def group_rows(keys: Ints, longest: int, most: int) -> list[tuple[Ints, Array]]:
    """Arrange rows into tables [group, point] such that the rows of a group have the same key [row, column].

    A group holds at most `longest` rows and a table about `most`. Short groups repeat their last row; the second
    table of each pair is 1 for a real entry and 0 for such a repeat.
    """
    if not len(keys):
        return []
    order = np.lexsort(keys.T)
    starts = np.flatnonzero(np.append(True, (np.diff(keys[order], axis=0) != 0).any(1)))
    ends = np.append(starts[1:], len(keys))
    # Padding every group to the longest must not more than double the work.
    limit = min(longest, 2 * len(keys) // len(starts))
    largest = int((ends - starts).max())
    width = -(-largest // -(-largest // limit))
    pieces = -(-(ends - starts) // width)
    within = np.arange(pieces.sum()) - np.repeat(pieces.cumsum() - pieces, pieces)
    slots = (np.repeat(starts, pieces) + within * width)[:, None] + np.arange(width)
    last = np.repeat(ends, pieces)[:, None] - 1
    rows, real = order[np.minimum(slots, last)], (slots <= last).astype(float)
    step = max(1, most // width)
    return [(rows[i : i + step], real[i : i + step]) for i in range(0, len(rows), step)]
