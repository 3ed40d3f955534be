"""A solution that was stepped in time on one mesh. A state is the values at the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.geometry.mesh import mapped_rules
from pdesym.geometry.search import Search
from pdesym.models.base import StateDict
from pdesym.models.elements import Elements, MeshQuadrature, Space
from pdesym.models.trajectory import LinearTrajectory
from pdesym.problem.record import Problem
from pdesym.symbolic.numeric import evaluate

FEW = 30
"""Points that cost about as much to read as the call does."""


@dataclass(frozen=True, eq=False)
class MeshTrajectory(LinearTrajectory):
    kind = "mesh_trajectory"
    space: Space
    problem: Problem

    def snapshot(self, theta: Tensor) -> Elements:
        return Elements(self.space, theta, self.constants)

    def states(self, times: Array) -> Tensor:
        """[time, unknown], for ascending times."""
        return torch.cat([slab.at(times[rows]) for slab, rows in self.by_slab(times)])

    def read(self, derivatives: Sequence[Derivative], x: Array, states: Tensor, weights: Tensor, which: Ints) -> Tensor:
        result, at = states.new_zeros(len(derivatives), len(x)), torch.as_tensor(x)
        if len(weights) <= max(len(states), len(x) / FEW):
            for own, rows in zip(
                weights, torch.as_tensor(which).argsort(stable=True).split(np.bincount(which).tolist())
            ):
                result[:, rows] = self.snapshot(own @ states).differentiate(derivatives, at[rows])
            return result
        for theta, own in zip(states, weights[which].T):
            result += own * self.snapshot(theta).differentiate(derivatives, at)
        return result

    def norms(self, other: Self, times: Array) -> tuple[Array, Array]:
        mesh, found = self.space.mesh, np.zeros((3, len(times), len(self.problem.fields)))
        mine, theirs = self.states(times).T.contiguous(), other.states(times).T.contiguous()
        for field, lives in enumerate(self.space.lives[: len(self.problem.fields)]):
            for rule in mapped_rules(
                mesh, np.flatnonzero(lives), 2 * max(self.space.degrees) - mesh.dimension + 1, 20_000
            ):
                x = rule.x.reshape(-1, mesh.dimension)
                measure = evaluate(self.problem.measure, dict(zip(self.problem.symbols, x.T)))
                weights = mine.new_tensor(np.abs(measure) * (rule.scales * rule.weights).ravel())
                table = mine.new_tensor(self.space.table(field, rule.points, 0)[0])
                values = (table @ mine[self.space.numbers[field][rule.cells]]).flatten(0, 1)
                cells, points = other.space.search.among(other.space.lives[field], x)
                numbers = torch.as_tensor(other.space.numbers[field][cells], device=mine.device)
                table = mine.new_tensor(other.space.table(field, points, 0)[0])
                gaps = values - torch.nn.functional.embedding_bag(numbers, theirs, mode="sum", per_sample_weights=table)
                found[:2, :, field] += torch.stack([weights @ gaps**2, weights @ values**2]).cpu().numpy()
                found[2, :, field] += float(weights.sum())
        return np.sqrt(found[0] / found[2]), np.sqrt(found[1] / found[2])

    @cached_property
    def quadrature(self) -> Quadrature:
        rule = self.snapshot(self.slabs[0].mean).quadrature
        return MeshQuadrature(self.boxes(rule.boxes), rule.order, self.space)

    def describe(self) -> str:
        count = len(self.slabs)
        return f"{self.snapshot(self.slabs[0].mean).describe()}, in {count} time slab{'s' * (count > 1)}"

    def state(self) -> StateDict:
        finest = replace(self.space, search=Search(self.space.mesh.finest))
        return super().state() | {"space": Elements(finest, self.constants, self.constants).state()}

    @classmethod
    def _restored(cls, state: StateDict, problem: Problem) -> StateDict:
        space = Elements.from_state(state["space"], problem).space
        return {
            "space": replace(space, search=Search(space.mesh.isoparametric(max(space.degrees)))),
            "problem": problem,
        }
