"""Flat fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import Model, StateDict
from pdesym.problem.record import Problem


@dataclass(frozen=True, eq=False)
class Constant(Model):
    kind = "constant"
    bounds: Array
    levels: Array
    unknowns: Tensor

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        return self.unknowns.new_tensor([[self.levels[d.field] * d.of_one] for d in derivatives]).repeat(1, len(x))

    @property
    def constants(self) -> Tensor:
        return self.unknowns

    @property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.bounds[None], 2)

    def describe(self) -> str:
        return "constant fields"

    def state(self) -> StateDict:
        return {"kind": self.kind, "levels": torch.tensor(self.levels), "unknowns": self.unknowns}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        return cls(problem.bounds, state["levels"].cpu().numpy(), state["unknowns"])
