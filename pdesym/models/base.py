"""A model is any function that can stand as a solution: one network, a sum of them, or time slabs end to end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.binding import TOLERANCE, BoundKernel, Fields, reader
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.compiler.quadrature import Inputs, Quadrature, point_inputs
from pdesym.problem.record import Problem

StateDict = dict[str, Any]
"""A tree of dicts and lists whose leaves are JSON values and tensors."""


class Model(ABC):
    kinds: ClassVar[dict[str, type["Model"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Model.kinds[cls.kind] = cls

    @abstractmethod
    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        """The derivatives at float64 points [point, axis], as [derivative, point]."""

    @property
    @abstractmethod
    def constants(self) -> Tensor:
        """The values of the problem's unknowns. Its dtype and device are the model's."""

    @property
    @abstractmethod
    def quadrature(self) -> Quadrature:
        """The model's cells, and an order that integrates it accurately on each."""

    @property
    def coverage(self) -> float:
        """The share of the domain that is solved."""
        return 1.0

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def state(self) -> StateDict:
        """All that `restore` needs, with the model's kind under "kind"."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self: ...

    @staticmethod
    def restore(state: StateDict, problem: Problem) -> "Model":
        return Model.kinds[state["kind"]].from_state(state, problem)

    def combined(self, terms: Sequence[tuple[Tensor, Self]]) -> Self:
        """The sum of each matrix times its model's fields, with this one's constants. Only a linear model has it."""
        raise NotImplementedError

    def to(self, device: torch.device, problem: Problem) -> "Model":
        def moved(node: Any) -> Any:
            if isinstance(node, dict | list):
                return list(map(moved, node)) if isinstance(node, list) else {k: moved(v) for k, v in node.items()}
            return node.to(device) if isinstance(node, Tensor) else node

        return self if self.constants.device == device else Model.restore(moved(self.state()), problem)

    def values(self, count: int, x: Array) -> Tensor:
        """The first `count` fields, as [field, point]."""
        points = torch.as_tensor(x, device=self.constants.device)
        return self.differentiate(list(map(Derivative, range(count))), points)

    def bind(self, kernel: Kernel, inputs: Inputs, tolerance: float = TOLERANCE) -> BoundKernel:
        """The kernel at these points, with the nodes of its integrals adapted to this model."""
        fields = Fields(self.differentiate, self.constants, tolerance) if kernel.integrals else None
        return BoundKernel(kernel, inputs, self.quadrature, self.constants, fields)

    def evaluate(self, problem: Problem, expressions: Sequence[sp.Expr] | Kernel, x: Array) -> Tensor:
        """Expressions in the fields, as [expression, point]."""
        kernel = expressions if isinstance(expressions, Kernel) else Kernel(problem, expressions)
        results = []
        for chunk in np.array_split(x, 1 + len(x) // (256 if kernel.integrals else 65_536)):
            bound = self.bind(kernel, point_inputs(problem, chunk))
            results.append(torch.stack(bound.evaluate(reader(self.differentiate), self.constants).values))
        return torch.cat(results, 1)
