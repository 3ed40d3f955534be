"""A model is any function that can stand as a solution: one network, a sum of them, or windows joined end to end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.forms import Form, Tap
from pdesym.compiler.quadrature import Quadrature, point_inputs
from pdesym.compiler.stencils import Stencil, reader
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array

State = dict[str, Any]
"""A tree of dicts and lists whose leaves are JSON values and tensors."""


class Model(ABC):
    kinds: ClassVar[dict[str, type["Model"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Model.kinds[cls.kind] = cls

    @abstractmethod
    def derivatives(self, taps: Sequence[Tap], x: Tensor) -> Tensor:
        """The taps at float64 points [point, axis], as [tap, point]."""

    @property
    @abstractmethod
    def constants(self) -> Tensor:
        """The values of the problem's unknowns. Its dtype and device are the model's."""

    @property
    @abstractmethod
    def quadrature(self) -> Quadrature:
        """The model's cells, and an order that integrates it accurately on each."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def state(self) -> State:
        """All that `restore` needs, with the model's kind under "kind"."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, problem: Problem) -> Self: ...

    @staticmethod
    def restore(state: State, problem: Problem) -> "Model":
        return Model.kinds[state["kind"]].from_state(state, problem)

    def to(self, device: torch.device, problem: Problem) -> "Model":
        def moved(node: Any) -> Any:
            if isinstance(node, dict | list):
                return list(map(moved, node)) if isinstance(node, list) else {k: moved(v) for k, v in node.items()}
            return node.to(device) if isinstance(node, Tensor) else node

        return self if self.constants.device == device else Model.restore(moved(self.state()), problem)

    def values(self, count: int, x: Array) -> Tensor:
        """The first `count` fields, as [field, point]."""
        return self.derivatives(
            [Tap(number) for number in range(count)], torch.as_tensor(x, device=self.constants.device)
        )

    def evaluate(self, problem: Problem, expressions: Sequence[sp.Expr] | Form, x: Array) -> Tensor:
        """Expressions in the fields, as [expression, point]."""
        form = expressions if isinstance(expressions, Form) else Form(problem, expressions)
        results = []
        for chunk in np.array_split(x, 1 + len(x) // (256 if form.integrals else 65_536)):
            stencil = Stencil(form, point_inputs(problem, chunk), self.quadrature, self.constants)
            results.append(torch.stack(stencil.evaluate(reader(self.derivatives), self.constants).values))
        return torch.cat(results, 1)


@dataclass(frozen=True, eq=False)
class Windows(Model):
    """Models of consecutive ranges along one axis, in ascending order."""

    kind = "windows"
    axis: int
    parts: tuple[Model, ...]

    def derivatives(self, taps: Sequence[Tap], x: Tensor) -> Tensor:
        starts = x.new_tensor([part.quadrature.boxes[:, 0, self.axis].min() for part in self.parts[1:]])
        owner = torch.bucketize(x[:, self.axis].contiguous(), starts, right=True)
        result = self.constants.new_empty(len(taps), len(x))
        counts = owner.bincount(minlength=len(self.parts)).tolist()
        for part, rows in zip(self.parts, owner.argsort().split(counts)):
            if len(rows):
                result[:, rows] = part.derivatives(taps, x[rows])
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

    def state(self) -> State:
        return {"kind": self.kind, "axis": self.axis, "parts": [part.state() for part in self.parts]}

    @classmethod
    def from_state(cls, state: State, problem: Problem) -> Self:
        return cls(state["axis"], tuple(Model.restore(part, problem) for part in state["parts"]))
