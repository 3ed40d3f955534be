"""The multifrontal method, for a matrix that is a sum of element matrices.

Each element's own unknowns are condensed, all at once. The rest are eliminated up a nested dissection of the elements.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Flags, Ints
from pdesym.training.cholesky import NotDefiniteError, add_gram

LEAF = 160
"""Unknowns in a part that is not worth dissecting further."""


@dataclass(frozen=True)
class _Front:
    elements: Tensor | None
    """A leaf's. Any other front takes what its two children leave."""
    places: list[Tensor]
    """Where the unknowns of the elements, or of each child, go."""
    own: Tensor
    rest: Tensor


@dataclass(frozen=True, eq=False)
class Pattern:
    numbers: Ints
    """[element, unknown], with the first `private` in no other element."""
    private: int
    is_fixed: Flags
    neighbours: Ints
    """[pair, element]"""
    device: torch.device

    @cached_property
    def indices(self) -> Tensor:
        return torch.as_tensor(self.numbers, device=self.device)

    @cached_property
    def fixed(self) -> Tensor:
        return torch.as_tensor(self.is_fixed, device=self.device)

    @cached_property
    def dissection(self) -> "Dissection":
        return Dissection(self.numbers, self.private, self.is_fixed, self.neighbours, self.device)


@dataclass(frozen=True)
class CellMatrices:
    """A matrix as the sum of its elements' `values` [element, row, column]."""

    pattern: Pattern
    values: Tensor

    def __matmul__(self, x: Tensor) -> Tensor:
        """With a vector, or with each column of a matrix."""
        indices, columns = self.pattern.indices, x.reshape(len(x), -1)
        products = (columns[indices].mT @ self.values.mT).mT.flatten(0, 1)
        return torch.zeros_like(columns).index_add_(0, indices.flatten(), products).view(x.shape)

    def plus(self, factor: float, other: "CellMatrices") -> "CellMatrices":
        return CellMatrices(self.pattern, self.values.add(other.values, alpha=factor))

    def diagonal(self) -> Tensor:
        total = self.values.new_zeros(len(self.pattern.is_fixed))
        return total.index_add_(0, self.pattern.indices.flatten(), self.values.diagonal(0, 1, 2).flatten())

    @cached_property
    def is_symmetric(self) -> bool:
        """As a random vector shows."""
        probe = self.values.new_tensor(np.random.default_rng(0).normal(size=self.values.shape[1]))
        one, other = self.values @ probe, probe @ self.values
        return bool(((one - other).norm(dim=1) <= 1e-10 * one.norm(dim=1)).all())


class Dissection:
    """The order of elimination."""

    def __init__(self, numbers: Ints, private: int, is_fixed: Flags, neighbours: Ints, device: torch.device) -> None:
        shared, count = numbers[:, private:], len(is_fixed)
        skeleton = int((~is_fixed).sum() - (~is_fixed[numbers[:, :private]]).sum())
        depth = int(np.clip(math.log2(max(1, skeleton / LEAF)), 0, math.log2(max(1, len(numbers) / 4))))
        parts = _parts(neighbours, len(numbers), 2**depth)
        low, high = np.full(count, 2**depth), np.zeros(count, np.int64)
        np.minimum.at(low, shared, parts[:, None])
        np.maximum.at(high, shared, parts[:, None])
        # An unknown is eliminated at the height where all its elements have met. Sorting by that keeps fronts in order.
        heights = np.where(is_fixed, depth + 1, np.frexp(low ^ high)[1])
        order = np.argsort(heights, kind="stable")
        ranks, heights = np.argsort(order)[shared], heights[order]
        members = np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts, minlength=2**depth))[:-1])

        def tensor(values: Ints | Flags) -> Tensor:
            return torch.as_tensor(values, device=device)

        def visit(height: int, index: int) -> Ints:
            lists = [visit(height - 1, 2 * index + side) for side in (0, 1)] if height else [ranks[members[index]]]
            names = np.unique(np.concatenate(lists))
            names = names[heights[names] <= depth]
            own, places = int((heights[names] == height).sum()), [tensor(np.searchsorted(names, n)) for n in lists]
            elements = None if height else tensor(members[index])
            self.fronts.append(_Front(elements, places, tensor(order[names[:own]]), tensor(order[names[own:]])))
            return np.asarray(names[own:])

        self.fronts: list[_Front] = []
        self.private, self.shared, self.is_fixed = tensor(numbers[:, :private]), tensor(shared), tensor(is_fixed)
        visit(depth, 0)

    @property
    def entries(self) -> int:
        return sum(len(front.own) * (len(front.own) + len(front.rest)) for front in self.fronts)


def _parts(pairs: Ints, count: int, parts: int) -> Ints:
    """By recursive bisection, so that parts 2k and 2k + 1 are the halves of one."""
    import pymetis

    if parts == 1:
        return np.zeros(count, np.int64)
    both = np.vstack([pairs, pairs[:, ::-1]])
    both = both[np.argsort(both[:, 0], kind="stable")]
    graph = pymetis.CSRAdjacency(np.append(0, np.cumsum(np.bincount(both[:, 0], minlength=count))), both[:, 1].copy())
    return np.array(pymetis.part_graph(parts, graph, recursive=True)[1], np.int64)


class _Elimination:
    """Of the first unknowns of a matrix or a batch, by Cholesky or by LU. `rest` is the Schur complement."""

    def __init__(self, matrix: Tensor, count: int, is_definite: bool) -> None:
        head, self.lower, self.pivots = matrix[..., :count, :count], matrix[..., count:, :count], None
        self.rest = matrix[..., count:, count:]
        if is_definite:
            self.factor, failed = torch.linalg.cholesky_ex(head)
            if failed.any():
                raise NotDefiniteError
            self.upper = torch.linalg.solve_triangular(self.factor, self.lower.mT, upper=False)
            self.lower = self.upper.mT
        else:
            self.factor, self.pivots, _ = torch.linalg.lu_factor_ex(head)
            self.upper = torch.linalg.lu_solve(self.factor, self.pivots, matrix[..., :count, count:])
            self.lower = self.lower.clone()
        if matrix.ndim == 3:
            self.rest = torch.baddbmm(self.rest, self.lower, self.upper, alpha=-1)
        elif is_definite:
            add_gram(self.rest, self.lower, -1)
        else:
            self.rest.addmm_(self.lower, self.upper, alpha=-1)

    def forward(self, right: Tensor) -> Tensor:
        if self.pivots is None:
            return torch.linalg.solve_triangular(self.factor, right, upper=False)  # type: ignore[no-any-return]
        return torch.linalg.lu_solve(self.factor, self.pivots, right)  # type: ignore[no-any-return]

    def backward(self, partial: Tensor, known: Tensor) -> Tensor:
        partial = partial - self.upper @ known
        return (
            partial if self.pivots is not None else torch.linalg.solve_triangular(self.factor.mT, partial, upper=True)
        )


class Frontal:
    """Factors of a matrix, without its fixed unknowns. If it `is_definite`, only lower triangles are read."""

    def __init__(self, matrix: CellMatrices, is_definite: bool, tick: Callable[[], None]) -> None:
        plan, matrices = matrix.pattern.dissection, matrix.values
        self.plan, self.is_definite, self.steps = plan, is_definite, list[_Elimination]()
        # An unknown outside its field's region is in no equation.
        matrices.diagonal(0, 1, 2)[:, : plan.private.shape[1]].masked_fill_(plan.is_fixed[plan.private], 1)
        self.condensed = _Elimination(matrices, plan.private.shape[1], is_definite)
        stack: list[Tensor] = []
        for front in plan.fronts:
            tick()
            size = len(front.own) + len(front.rest)
            if front.elements is not None:
                # Fixed unknowns go to a spare row and column.
                (at,), dense = front.places, matrices.new_zeros(size + 1, size + 1)
                flat = (at[:, :, None] * (size + 1) + at[:, None]).view(-1)
                dense.view(-1).scatter_add_(0, flat, self.condensed.rest[front.elements].view(-1))
                dense = dense[:size, :size]
            else:
                dense = matrices.new_zeros(size, size)
                for at in reversed(front.places):
                    _extend_add(dense, at, stack.pop(), is_definite)
            self.steps.append(step := _Elimination(dense, len(front.own), is_definite))
            stack.append(step.rest)
            del step.rest
        del self.condensed.rest

    def solve(self, right: Tensor) -> Tensor:
        """The solution that is zero at the fixed unknowns, for one right side or for each column of several."""
        plan, x = self.plan, right.reshape(len(right), -1).masked_fill(self.plan.is_fixed[:, None], 0)
        x[plan.private] = partial = self.condensed.forward(x[plan.private])
        x.index_add_(0, plan.shared.flatten(), (self.condensed.lower @ partial).flatten(0, 1), alpha=-1)
        for front, step in zip(plan.fronts, self.steps):
            x[front.own] = partial = step.forward(x[front.own])
            x.index_add_(0, front.rest, step.lower @ partial, alpha=-1)
        x[plan.is_fixed] = 0
        for front, step in zip(reversed(plan.fronts), reversed(self.steps)):
            x[front.own] = step.backward(x[front.own], x[front.rest])
        x[plan.private] = self.condensed.backward(x[plan.private], x[plan.shared])
        return x.view(right.shape)


def _extend_add(matrix: Tensor, at: Tensor, update: Tensor, is_lower: bool) -> None:
    """By panels of rows, which stay in cache."""
    for start in range(0, len(at), 128):
        rows = at[start : start + 128]
        columns = at[: start + len(rows)] if is_lower else at
        width = int(columns[-1]) + 1
        panel = matrix.new_zeros(len(rows), width).index_copy_(1, columns, update[start : start + 128, : len(columns)])
        matrix[:, :width].index_add_(0, rows, panel)
