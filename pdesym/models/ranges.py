"""Models along one axis: of consecutive ranges, and of a range that stops short."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import Model, StateDict
from pdesym.problem.record import Problem


def joined(parts: Sequence[Model], bounds: Array, axis: int) -> Model:
    """From models of consecutive ranges in ascending order, which may stop short of the bounds."""
    model = TimeSlabs(axis, tuple(parts)) if len(parts) > 1 else parts[0]
    reach = float(parts[0].quadrature.boxes[..., axis].min()), float(parts[-1].quadrature.boxes[..., axis].max())
    return model if reach == tuple(bounds[:, axis]) else Partial(model, bounds, axis, reach)


def parts_of(model: Model) -> tuple[Model, ...]:
    if isinstance(model, Partial):
        return parts_of(model.solved) if model.reach else ()
    return model.parts if isinstance(model, TimeSlabs) else (model,)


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
    """Models of consecutive ranges along one axis, in ascending order. Each stands until the next starts."""

    kind = "windows"
    axis: int
    parts: tuple[Model, ...]

    @cached_property
    def starts(self) -> list[float]:
        return [float(part.quadrature.boxes[:, 0, self.axis].min()) for part in self.parts]

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        starts = x.new_tensor(self.starts[1:])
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
        boxes = np.concatenate([rule.boxes for rule in rules])
        ends = np.repeat([*self.starts[1:], np.inf], [len(rule.boxes) for rule in rules])
        boxes[:, 1, self.axis] = np.minimum(boxes[:, 1, self.axis], ends)
        return Quadrature(boxes[boxes[:, 1, self.axis] > boxes[:, 0, self.axis]], max(rule.order for rule in rules))

    def describe(self) -> str:
        largest = max(self.parts, key=lambda part: len(part.quadrature.boxes))
        return f"{len(self.parts)} time slabs of up to {largest.describe()}"

    def state(self) -> StateDict:
        return {"kind": self.kind, "axis": self.axis, "parts": [part.state() for part in self.parts]}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        return cls(state["axis"], tuple(Model.restore(part, problem) for part in state["parts"]))
