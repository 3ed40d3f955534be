"""A model is any function that can stand as a solution: one network, a sum of them, or windows joined end to end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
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
        """The taps at float64 points [point, axis], as [tap, point]."""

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

    def to(self, device: torch.device, problem: Problem) -> "Model":
        def moved(node: Any) -> Any:
            if isinstance(node, dict | list):
                return list(map(moved, node)) if isinstance(node, list) else {k: moved(v) for k, v in node.items()}
            return node.to(device) if isinstance(node, Tensor) else node

        return self if self.constants.device == device else Model.restore(moved(self.state()), problem)

    def values(self, count: int, x: Array) -> Tensor:
        """The first `count` fields, as [field, point]."""
        return self.differentiate(
            [Derivative(number) for number in range(count)], torch.as_tensor(x, device=self.constants.device)
        )

    def bind(self, kernel: Kernel, inputs: Inputs, tolerance: float = TOLERANCE) -> BoundKernel:
        """The form at these points, with the nodes of its integrals adapted to this model."""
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


@dataclass(frozen=True, eq=False)
class Partial(Model):
    """A solve that did not get to the end: NaN outside a range along one axis, or everywhere if there is none."""

    kind = "partial"
    solved: Model
    bounds: Array
    axis: int = 0
    reach: tuple[float, float] | None = None

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        low, high = self.reach or (np.inf, -np.inf)
        slack, along = 16 * float(np.spacing(np.abs(self.bounds[:, self.axis]).max())), x[:, self.axis]
        result = self.constants.new_full((len(derivatives), len(x)), torch.nan)
        inside = (along >= low - slack) & (along <= high + slack)
        result[:, inside] = self.solved.differentiate(derivatives, x[inside])
        return result

    @property
    def coverage(self) -> float:
        return float(np.ptp(self.reach) / np.ptp(self.bounds[:, self.axis])) if self.reach else 0.0

    @property
    def constants(self) -> Tensor:
        return self.solved.constants * (1 if self.reach else torch.nan)

    @property
    def quadrature(self) -> Quadrature:
        rule = self.solved.quadrature
        rest = np.stack([self.bounds, self.bounds])
        rest[0, 1, self.axis], rest[1, 0, self.axis] = self.reach or (self.bounds[0, self.axis],) * 2
        rest = rest[rest[:, 0, self.axis] < rest[:, 1, self.axis]]
        return Quadrature(np.concatenate([rule.boxes, rest]) if self.reach else rest, rule.order)

    def describe(self) -> str:
        return self.solved.describe() if self.reach else "none"

    def state(self) -> StateDict:
        reach = list(self.reach) if self.reach else None
        return {"kind": self.kind, "solved": self.solved.state(), "axis": self.axis, "reach": reach}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        reach = tuple(state["reach"]) if state["reach"] else None
        return cls(Model.restore(state["solved"], problem), problem.bounds, state["axis"], reach)


@dataclass(frozen=True, eq=False)
class TimeSlabs(Model):
    """Models of consecutive ranges along one axis, in ascending order."""

    kind = "windows"
    axis: int
    parts: tuple[Model, ...]

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        starts = x.new_tensor([part.quadrature.boxes[:, 0, self.axis].min() for part in self.parts[1:]])
        owner = torch.bucketize(x[:, self.axis].contiguous(), starts, right=True)
        result = self.constants.new_empty(len(derivatives), len(x))
        counts = owner.bincount(minlength=len(self.parts)).tolist()
        for part, rows in zip(self.parts, owner.argsort().split(counts)):
            if len(rows):
                result[:, rows] = part.differentiate(derivatives, x[rows])
        return result

    @property
    def constants(self) -> Tensor:
        return self.parts[0].constants

    @property
    def quadrature(self) -> Quadrature:
        rules = [part.quadrature for part in self.parts]
        return Quadrature(np.concatenate([rule.boxes for rule in rules]), max(rule.order for rule in rules))

    def describe(self) -> str:
        largest = max(self.parts, key=lambda part: len(part.quadrature.boxes))
        return f"{len(self.parts)} windows of up to {largest.describe()}"

    def state(self) -> StateDict:
        return {"kind": self.kind, "axis": self.axis, "parts": [part.state() for part in self.parts]}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        return cls(state["axis"], tuple(Model.restore(part, problem) for part in state["parts"]))
