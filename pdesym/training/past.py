"""A tabulation whose earlier points are answered by the time slabs that are finished."""

from typing import Any

import torch
from torch import Tensor

from pdesym.models.network import Cotangents, Tabulation


class WithPast(Tabulation):
    """`known` has the derivatives at all points [derivative, point], and counts where `is_past` [group, point]."""

    def __init__(self, inner: Tabulation, is_past: Tensor, known: Tensor) -> None:
        self.inner, self.is_past, self.known = inner, is_past, known

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        values, tape = self.inner.read(blocks)
        return torch.where(self.is_past.flatten(), self.known, values), tape

    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        return self.inner.jacobian(blocks, tape, {key: c * ~self.is_past for key, c in cotangents.items()}, rows)

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        self.inner.vjp(blocks, tape, cotangents * ~self.is_past.flatten(), gradient)
