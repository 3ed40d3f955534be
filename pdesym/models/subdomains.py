"""Solve a problem that is split into phases, and present the result in the problem's own fields."""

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
from pdesym.errors import SpecError
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.partition import Partition
from pdesym.models.base import Model, StateDict
from pdesym.problem.record import Place, Problem
from pdesym.problem.subdomains import Split, split_subdomains
from pdesym.problem.subdomains.finding import levels_of
from pdesym.results.solution import Solution
from pdesym.results.summarise import exact_error
from pdesym.solver.settings import Settings
from pdesym.stages import Stage
from pdesym.symbolic.nodes import NonlocalTerm, Payload, SpaceIntegral


@dataclass(frozen=True)
class _Following(Quadrature):
    """Integrals over space are cut at the interfaces too."""

    levels: tuple[LevelSet, ...]

    def nodes(self, problem: Problem, node: NonlocalTerm, inputs: Inputs, integrand: Integrand | None = None) -> Nodes:
        if isinstance(node, SpaceIntegral):
            walls = tuple(Place(surface=level, predicate=sp.false) for level in self.levels)
            node = SpaceIntegral(*node.args[:2], Payload(replace(node.place, without=node.place.without + walls)))
        return super().nodes(problem, node, inputs, integrand)


@dataclass(frozen=True, eq=False)
class Subdomains(Model):
    """Reads each field from the copy whose phase holds the point."""

    kind = "phased"
    split: Split
    copies: Model

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        owner, at = self.split.partition.locate(x.detach().cpu().numpy())
        result = self.constants.new_empty(len(derivatives), len(x))
        for subdomain in np.unique(owner):
            own = [
                replace(derivative, field=self.split.fields.index(self.split.copies[derivative.field][subdomain]))
                for derivative in derivatives
            ]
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
        return f"{self.copies.describe()}, in {len(self.split.partition.groups)} phases"

    def state(self) -> StateDict:
        groups = [list(map(list, group)) for group in self.split.partition.groups]
        return {"kind": self.kind, "groups": groups, "copies": self.copies.state()}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        groups = tuple(tuple(map(tuple, group)) for group in state["groups"])
        split = Split(problem, Partition(levels_of(problem), groups))
        return cls(split, Model.restore(state["copies"], replace(problem, fields=split.fields)))


def choose_split(
    problem: Problem, settings: Settings, stages: Sequence[Stage], resume: Solution | None
) -> Split | None:
    """A problem that can be solved whole stays so under a protocol, or a stage that cannot apply to its phases."""
    earlier = resume and resume.models[0]
    if isinstance(earlier, Subdomains):
        split: Split | None = Split(problem, earlier.split.partition)
    else:
        split = None if earlier else split_subdomains(problem)
    if split is None:
        return None
    is_needed = bool(earlier) or split.transmission.differentiates_a_jump
    for stage in stages:
        try:
            stage.require(split.problem)
        except SpecError:
            if not is_needed:
                return None
            stage.refuse(
                f"{stage.name} cannot apply as it stands, since a jump on a curve divides the fields into phases",
                "leave out this stage, or smooth the jump with tanh",
            )
    return split if is_needed or not settings.protocol else None


def unwrapped(solution: Solution) -> Solution:
    """With the models of the copies, to train them further."""
    models, references = (
        tuple(m.copies if isinstance(m, Subdomains) else m for m in group)
        for group in (solution.models, solution.references)
    )
    return replace(solution, models=models, references=references)


def presented(split: Split, solution: Solution) -> Solution:
    """A solution whose models are those of the copies, as one of the original problem."""
    models, references = (
        tuple(Subdomains(split, m) for m in group) for group in (solution.models, solution.references)
    )
    error = None if solution.summary.exact_refuted else exact_error(split.original, models[0])
    summary = replace(solution.summary, exact_error=error, network=models[0].describe())
    return replace(solution, models=models, references=references, summary=summary)
