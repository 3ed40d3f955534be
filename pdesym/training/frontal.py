"""The multifrontal method, for a matrix that is a sum of element matrices.

Each element's own unknowns are condensed, all at once. The rest are eliminated up a nested dissection of the elements.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Flags, Ints
from pdesym.training.cholesky import NotDefiniteError

LEAF = 60
"""Unknowns in a part that is not worth dissecting further."""
PANELS = 96, 256
"""The fewest rows that repay a call, and the most that stay in cache."""


def zeros(like: Tensor, *shape: int) -> Tensor:
    """NumPy asks for huge pages, which are ten times quicker to touch for the first time than torch's."""
    return torch.from_numpy(np.zeros(shape, like.numpy().dtype)) if like.is_cpu else like.new_zeros(shape)


def _taken(rows: Tensor, indices: Tensor) -> Tensor:
    """[element, row, unknown]"""
    return rows.gather(1, indices.view(1, -1).expand(len(rows), -1)).view(len(rows), *indices.shape).transpose(0, 1)


def _added(rows: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    return rows.scatter_add_(1, indices.view(1, -1).expand(len(rows), -1), values.transpose(0, 1).flatten(1))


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
        return Dissection(self)


@dataclass(frozen=True)
class CellMatrices:
    """A matrix as the sum of its elements' `values` [element, row, column]."""

    pattern: Pattern
    values: Tensor

    def __matmul__(self, x: Tensor) -> Tensor:
        """With a vector, or with each column of a matrix."""
        rows = x.reshape(len(x), -1).T.contiguous()
        products = _taken(rows, self.pattern.indices) @ self.values.mT
        return _added(torch.zeros_like(rows), self.pattern.indices, products).T.reshape(x.shape)

    def plus(self, factor: float, other: "CellMatrices") -> "CellMatrices":
        return CellMatrices(
            self.pattern, torch.add(self.values, other.values, alpha=factor, out=zeros(self.values, *self.values.shape))
        )

    def diagonal(self) -> Tensor:
        total = self.values.new_zeros(len(self.pattern.is_fixed))
        return total.index_add_(0, self.pattern.indices.flatten(), self.values.diagonal(0, 1, 2).flatten())

    @cached_property
    def is_symmetric(self) -> bool:
        """As a random vector shows."""
        probe = self.values.new_tensor(np.random.default_rng(0).normal(size=self.values.shape[1]))
        one, other = self.values @ probe, probe @ self.values
        return bool(((one - other).norm(dim=1) <= 1e-10 * one.norm(dim=1)).all())


class _Front(NamedTuple):
    height: int
    start: int
    own: int
    """How many unknowns it eliminates, which follow each other from `start`."""
    size: int
    rest: Tensor
    places: Tensor
    """Of the rest, in the parent."""
    parent_size: int
    is_first: bool
    """Of its parent's two children."""
    elements: tuple[Tensor, Tensor] | None
    """A leaf's, and the places of their shared unknowns."""


class Dissection:
    """The order of elimination. It ends in one spare unknown, which stands for all the fixed ones."""

    def __init__(self, pattern: Pattern) -> None:
        numbers, private, is_fixed = pattern.numbers, pattern.private, pattern.is_fixed
        shared, count = numbers[:, private:], len(is_fixed)
        skeleton = int((~is_fixed).sum() - (~is_fixed[numbers[:, :private]]).sum())
        depth = int(np.clip(math.log2(max(1, skeleton / LEAF)), 0, math.log2(max(1, len(numbers) / 4))))
        parts = _parts(pattern.neighbours, len(numbers), 2**depth)
        low, high, own = np.full(count, 2**depth), np.full(count, -1), parts.repeat(shared.shape[1])
        np.minimum.at(low, shared.ravel(), own)
        np.maximum.at(high, shared.ravel(), own)
        # An unknown is eliminated at the height where all its elements have met. Sorting by that keeps fronts in order.
        order = np.flatnonzero(~is_fixed & (high >= 0))
        heights = np.frexp(low ^ high)[1].astype(np.int64)
        fronts = (heights << depth) + (low >> heights)
        order = order[np.argsort(fronts[order], kind="stable")]
        fronts, ranks, members = fronts[order], np.full(count, len(order)), np.argsort(parts, kind="stable")
        ranks[order] = np.arange(len(order))

        def tensor(values: Ints) -> Tensor:
            return torch.as_tensor(np.ascontiguousarray(values), device=pattern.device)

        def merged(owners: Ints, names: Ints, fronts: int) -> tuple[Ints, Ints, Ints, Ints]:
            """The distinct pairs of a front and an unknown, each front's size, and each given pair's place in it."""
            distinct, which = np.unique(owners * (count + 1) + names, return_inverse=True)
            sizes = np.bincount(distinct // (count + 1), minlength=fronts)
            return *np.divmod(distinct, count + 1), sizes, which - (np.cumsum(sizes) - sizes)[owners]

        owners, names, sizes, places = merged(parts[members, None], ranks[shared[members]], 2**depth)
        counts, levels = np.bincount(parts, minlength=2**depth).tolist(), []
        leaves = [*zip(tensor(members).split(counts), tensor(places).split(counts))]
        for height in range(depth + 1):
            starts = np.searchsorted(fronts, (height << depth) + np.arange(len(sizes) + 1))
            is_left, counts = names >= starts[-1], (sizes - np.diff(starts)).tolist()
            spans, rests = zip(starts.tolist(), sizes.tolist(), counts), tensor(names[is_left]).split(counts)
            owners, names, sizes, places = merged(owners[is_left] // 2, names[is_left], (len(sizes) + 1) // 2)
            rows = zip(spans, rests, tensor(places).split(counts), sizes.repeat(2).tolist())
            levels.append(
                [
                    _Front(height, start, size - left, size, rest, at, above, n % 2 == 0, None if height else leaves[n])
                    for n, ((start, size, left), rest, at, above) in enumerate(rows)
                ]
            )
        # Each front follows its last leaf.
        self.fronts = [
            levels[height][leaf >> height]
            for leaf in range(2**depth)
            for height in range((leaf ^ (leaf + 1)).bit_length())
        ]
        self.order, self.private, self.shared = tensor(order), tensor(numbers[:, :private]), tensor(ranks[shared])
        self.areas = [max(front.size for front in level) ** 2 for level in levels] + [1]
        """Of the largest front at each height."""

    def lengths(self, is_definite: bool) -> list[int]:
        """Of the factors of the elements, and of each front."""
        cells, private = self.private.shape
        shapes = [(cells, private, private + self.shared.shape[1]), *((1, f.own, f.size) for f in self.fronts)]
        return [count * own * (size if is_definite else 2 * size - own) for count, own, size in shapes]

    def entries(self, is_definite: bool) -> int:
        """That a factorisation allocates."""
        return sum(self.lengths(is_definite)) + sum(self.areas)

    @property
    def operations(self) -> float:
        """Of a Cholesky factorisation."""
        return sum(f.size**3 - (f.size - f.own) ** 3 for f in self.fronts) / 3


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
    """Of the first unknowns of a matrix or a batch, by Cholesky or by LU. The rest then lose `lower @ upper`.

    The factors are kept in `store`. Right sides are rows.
    """

    def __init__(self, matrix: Tensor, own: int, is_definite: bool, store: Tensor) -> None:
        *batch, size, _ = matrix.shape
        cells, rest = math.prod(batch), size - own
        head, lower, upper = store.tensor_split([cells * own * own, cells * own * size])
        self.lower, self.pivots = lower.view(*batch, rest, own).copy_(matrix[..., own:, :own]), None
        self.factor, failed = head.view(*batch, own, own).mT, matrix.new_empty(batch, dtype=torch.int32)
        if is_definite:
            torch.linalg.cholesky_ex(matrix[..., :own, :own], out=(self.factor, failed))
            if failed.any():
                raise NotDefiniteError
            self.upper = self.lower.mT
            torch.linalg.solve_triangular(self.factor, self.upper, upper=False, out=self.upper)
        else:
            self.pivots = failed.new_empty(*batch, own)
            torch.linalg.lu_factor_ex(matrix[..., :own, :own].mT, out=(self.factor, self.pivots, failed))
            torch.linalg.lu_solve(self.factor, self.pivots, self.lower.mT, out=self.lower.mT)
            self.upper = upper.view(*batch, own, rest).copy_(matrix[..., :own, own:])

    def forward(self, own: Tensor) -> Tensor:
        """Updates `own`, and gives what the rest lose."""
        if self.pivots is None:
            own.copy_(torch.linalg.solve_triangular(self.factor.mT, own, upper=True, left=False))
        return own @ self.lower.mT

    def backward(self, own: Tensor, rest: Tensor) -> Tensor:
        own = own - rest @ self.upper.mT
        if self.pivots is None:
            return torch.linalg.solve_triangular(self.factor, own, upper=False, left=False)  # type: ignore[no-any-return]
        return torch.linalg.lu_solve(self.factor, self.pivots, own.mT.conj(), adjoint=True).mH  # type: ignore[no-any-return]


class Frontal:
    """Factors of a matrix, without its fixed unknowns. If it `is_definite`, only lower triangles are read."""

    def __init__(self, matrix: CellMatrices, is_definite: bool, tick: Callable[[], None]) -> None:
        plan, values, private = matrix.pattern.dissection, matrix.values, matrix.pattern.private
        self.pattern, self.is_definite, self.steps = matrix.pattern, is_definite, list[_Elimination]()
        lengths = plan.lengths(is_definite)
        stores, work = zeros(values, sum(lengths)).split(lengths), zeros(values, sum(plan.areas)).split(plan.areas)
        # An unknown outside its field's region is in no equation.
        values.diagonal(0, 1, 2)[:, :private].masked_fill_(matrix.pattern.fixed[plan.private], 1)
        self.condensed = inner = _Elimination(values, private, is_definite, stores[0])
        for front, store in zip(plan.fronts, stores[1:]):
            tick()
            dense, parent = work[front.height][: front.size**2], work[front.height + 1][: front.parent_size**2]
            if front.elements is not None:
                cells, at = front.elements
                update = values[:, private:, private:].index_select(0, cells)
                if private:
                    update.baddbmm_(inner.lower[cells], inner.upper[cells], alpha=-1)
                dense.zero_().scatter_add_(0, (at[:, :, None] * front.size + at[:, None]).view(-1), update.view(-1))
            dense = dense.view(front.size, front.size)
            self.steps.append(step := _Elimination(dense, front.own, is_definite, store))
            if front.is_first:
                parent.zero_()
            # The Schur complement goes to the parent by panels of rows, which need not pass the diagonal.
            rest, at, count = dense[front.own :, front.own :], front.places, front.size - front.own
            rows, stride = at[:, None] * front.parent_size, min(max(PANELS[0], count // 8), PANELS[1])
            for start in range(0, count, stride):
                panel, columns = slice(start, start + stride), slice(start + stride if is_definite else None)
                update = torch.addmm(rest[panel, columns], step.lower[panel], step.upper[:, columns], alpha=-1)
                parent.scatter_add_(0, (rows[panel] + at[columns]).view(-1), update.view(-1))

    def solve(self, right: Tensor) -> Tensor:
        """The solution that is zero at the fixed unknowns, for one right side or for each column of several."""
        plan, given = self.pattern.dissection, right.reshape(len(right), -1).T.masked_fill(self.pattern.fixed, 0)
        count, inner = len(given), _taken(given, plan.private)
        x = torch.cat([given[:, plan.order], given.new_zeros(count, 1)], 1)
        _added(x, plan.shared, self.condensed.forward(inner).neg_())
        parts = [
            (x[:, f.start : f.start + f.own], f.rest.expand(count, -1), s) for f, s in zip(plan.fronts, self.steps)
        ]
        for own, rest, step in parts:
            x.scatter_add_(1, rest, step.forward(own).neg_())
        x[:, -1] = 0
        for own, rest, step in reversed(parts):
            own.copy_(step.backward(own, x.gather(1, rest)))
        _added(given.zero_(), plan.private, self.condensed.backward(inner, _taken(x, plan.shared)))
        given[:, plan.order] = x[:, :-1]
        return given.T.reshape(right.shape)
