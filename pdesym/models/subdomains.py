"""A model with a copy of each field in each subdomain, read as the problem's own fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.cubature import Integrand
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Inputs, Nodes, Quadrature
from pdesym.geometry.level_sets import LevelSet, Partition
from pdesym.models.base import Model, StateDict
from pdesym.problem.record import Place, Problem
from pdesym.problem.subdomains import Split
from pdesym.problem.subdomains.finding import levels_of
from pdesym.symbolic.nodes import NonlocalTerm, Opaque, SpaceIntegral


@dataclass(frozen=True)
class _Following(Quadrature):
    """Integrals over space are cut at the interfaces too."""

    levels: tuple[LevelSet, ...]

    def nodes(self, problem: Problem, node: NonlocalTerm, inputs: Inputs, integrand: Integrand | None = None) -> Nodes:
        if isinstance(node, SpaceIntegral):
            walls = tuple(Place(surface=level, predicate=sp.false) for level in self.levels)
            node = SpaceIntegral(*node.args[:2], Opaque(replace(node.place, without=node.place.without + walls)))
        return super().nodes(problem, node, inputs, integrand)


@dataclass(frozen=True, eq=False)
class Subdomains(Model):
    """Reads each field from the copy whose subdomain holds the point."""

    kind = "phased"
    split: Split
    copies: Model

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        owner, at = self.split.partition.locate(x.detach().cpu().numpy())
        result = self.constants.new_empty(len(derivatives), len(x))
        for subdomain in np.unique(owner):
            numbers = [self.split.fields.index(copies[subdomain]) for copies in self.split.copies]
            own = [replace(d, field=numbers[d.field]) for d in derivatives]
            rows = np.flatnonzero(owner == subdomain)
            result[:, torch.as_tensor(rows)] = self.copies.differentiate(own, x.new_tensor(at[rows]))
        return result

    @property
    def constants(self) -> Tensor:
        return self.copies.constants

    @property
    def coverage(self) -> float:
        return self.copies.coverage

    @property
    def quadrature(self) -> Quadrature:
        rule = self.copies.quadrature
        return _Following(rule.boxes, rule.order, self.split.partition.levels)

    def describe(self) -> str:
        return f"{self.copies.describe()}, in {len(self.split.partition.groups)} subdomains"

    def state(self) -> StateDict:
        groups = [list(map(list, group)) for group in self.split.partition.groups]
        return {"kind": self.kind, "groups": groups, "copies": self.copies.state()}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        groups = tuple(tuple(map(tuple, group)) for group in state["groups"])
        split = Split(problem, Partition(levels_of(problem), groups))
        return cls(split, Model.restore(state["copies"], replace(problem, fields=split.fields)))
