"""A tabulation for points that each name their own cell, as the nodes of an integral do."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdesym.models.network import Cotangents, Network, Request, Tabulation, group_rows


class Regrouped(Tabulation):
    """Answers for groups of one point, and works on groups that share a cell."""

    def __init__(self, network: Network, request: Request) -> None:
        ((rows, real),) = group_rows(request.cells[:, None], len(request.cells), 4 * len(request.cells))
        self.inner = network.tabulate(Request(request.derivatives, request.x[rows, 0], request.cells[rows[:, 0]]))
        slots = np.empty(len(request.cells), np.int64)
        slots[rows[real > 0]] = np.flatnonzero(real)
        self.rows, self.slots = (torch.as_tensor(a, device=network.theta.device) for a in (rows, slots))
        self.real = network.theta.new_tensor(real)

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        values, tape = self.inner.read(blocks)
        return values[:, self.slots], tape

    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        whole = self.inner.jacobian(
            blocks, tape, {key: cotangent[self.rows, 0] for key, cotangent in cotangents.items()}, rows
        )
        return whole.view(*whole.shape[:2], rows, -1)[
            self.slots // self.rows.shape[1], :, :, self.slots % self.rows.shape[1]
        ]

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        self.inner.vjp(blocks, tape, (cotangents[:, self.rows] * self.real).flatten(1), gradient)
