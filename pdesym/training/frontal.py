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

PANELS = 96, 256
"""The fewest rows that repay a call, and the most that stay in cache."""


def zeros(like: Tensor, *shape: int) -> Tensor:
    """NumPy asks for huge pages, which are ten times quicker to touch for the first time than torch's."""
    return torch.from_numpy(np.zeros(shape, like.numpy().dtype)) if like.is_cpu else like.new_zeros(shape)


@dataclass(frozen=True, eq=False)
class Pattern:
    numbers: Ints
    """[element, unknown], with the first `private` in no other element."""
    private: int
    is_fixed: Flags
    parts: Ints
    """Of each element, such that parts 2k and 2k + 1 are the halves of one."""
    device: torch.device
    leaf: int = 60
    """Unknowns in a part that is not worth dissecting further. More solves favour more."""
    is_late: Flags | None = None
    """Unknowns that have no pivot until the others of their elements are eliminated."""

    @cached_property
    def indices(self) -> Tensor:
        return torch.as_tensor(self.numbers, device=self.device).contiguous()

    @cached_property
    def fixed(self) -> Tensor:
        return torch.as_tensor(self.is_fixed, device=self.device)

    @cached_property
    def dissection(self) -> "Dissection":
        return Dissection(self)

    def taken(self, x: Tensor) -> Tensor:
        """[element, unknown, ...]"""
        return x.index_select(0, self.indices.view(-1)).view(*self.indices.shape, *x.shape[1:])

    def summed(self, values: Tensor) -> Tensor:
        """What the elements add these values [element, unknown, ...] up to."""
        total, values = values.new_zeros(len(self.is_fixed), *values.shape[2:]), values.flatten(0, 1)
        return total.scatter_add_(0, self.indices.view(-1, *[1] * (values.ndim - 1)).expand(values.shape), values)


@dataclass(frozen=True)
class CellMatrices:
    """A matrix as the sum of its elements' `values` [element, row, column]."""

    pattern: Pattern
    values: Tensor

    def __matmul__(self, x: Tensor) -> Tensor:
        """With a vector, or with each column of a matrix."""
        local = self.pattern.taken(x)
        return self.pattern.summed((local.view(*local.shape[:2], -1).mT @ self.values.mT).mT.reshape(local.shape))

    def plus(self, factor: float, other: "CellMatrices") -> "CellMatrices":
        return CellMatrices(
            self.pattern, torch.add(self.values, other.values, alpha=factor, out=zeros(self.values, *self.values.shape))
        )

    def diagonal(self) -> Tensor:
        return self.pattern.summed(self.values.diagonal(0, 1, 2))

    @cached_property
    def is_symmetric(self) -> bool:
        """As a random vector shows."""
        probe = self.values.new_tensor(np.random.default_rng(0).normal(size=self.values.shape[1]))
        one, other = self.values @ probe, probe @ self.values
        return bool(((one - other).norm(dim=1) <= 1e-10 * one.norm(dim=1)).all())


class _Front(NamedTuple):
    height: int
    own: int
    """How many unknowns it eliminates."""
    size: int
    rest: Tensor
    """As a column."""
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
        deepest = int(pattern.parts.max()).bit_length()
        depth = min(deepest, int(math.log2(max(1, skeleton / pattern.leaf))))
        parts = pattern.parts >> (deepest - depth)
        low, high, own = np.full(count, 2**depth), np.full(count, -1), parts.repeat(shared.shape[1])
        np.minimum.at(low, shared.ravel(), own)
        np.maximum.at(high, shared.ravel(), own)
        if pattern.is_late is not None:
            cells, late = pattern.is_late[shared].nonzero()
            peers = np.where(is_fixed[shared[cells]], shared[cells, late, None], shared[cells])
            np.minimum.at(low, shared[cells, late], low[peers].min(1))
            np.maximum.at(high, shared[cells, late], high[peers].max(1))
        # An unknown is eliminated at the height where all its elements have met. Sorting by that keeps fronts in order.
        order = np.flatnonzero(~is_fixed & (high >= 0))
        heights = np.frexp(low ^ high)[1].astype(np.int64)
        # A front follows its last leaf, and the lower fronts that end in that.
        fronts = (low | (2**heights - 1)) * (depth + 1) + heights
        order = order[np.argsort(fronts[order], kind="stable")]
        owned = np.bincount(fronts[order], minlength=2**depth * (depth + 1)).reshape(2**depth, -1)
        ranks, members = np.full(count, len(order)), np.argsort(parts, kind="stable")
        ranks[order], heights = np.arange(len(order)), np.append(heights[order], depth + 1)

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
            is_left, owns = heights[names] > height, owned[2**height - 1 :: 2**height, height]
            counts, rests = (sizes - owns).tolist(), tensor(names[is_left, None])
            shapes = zip(owns.tolist(), sizes.tolist(), rests.split(counts))
            owners, names, sizes, places = merged(owners[is_left] // 2, names[is_left], (len(sizes) + 1) // 2)
            rows = enumerate(zip(shapes, tensor(places).split(counts), sizes.repeat(2).tolist()))
            levels.append(
                [_Front(height, *s, at, above, n % 2 == 0, None if height else leaves[n]) for n, (s, at, above) in rows]
            )
        self.fronts = [
            levels[h][leaf >> h] for leaf in range(2**depth) for h in range((leaf ^ (leaf + 1)).bit_length())
        ]
        self.counts = [*(front.own for front in self.fronts), 1]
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


class _Elimination:
    """Of the first unknowns of a matrix or a batch, by Cholesky or by LU. The rest then lose `lower @ upper`.

    The factors are kept in `store`. Right sides are updated in place.
    """

    def __init__(self, matrix: Tensor, own: int, is_definite: bool, store: Tensor) -> None:
        *batch, size, _ = matrix.shape
        cells, rest = math.prod(batch), size - own
        head, upper, lower = store.tensor_split([cells * own * own, cells * own * size])
        self.lower: Tensor
        self.upper, self.pivots = upper.view(*batch, own, rest).copy_(matrix[..., :own, own:]), None
        self.factor, failed = head.view(*batch, own, own).mT, matrix.new_empty(batch, dtype=torch.int32)
        if is_definite:
            torch.linalg.cholesky_ex(matrix[..., :own, :own].mT, out=(self.factor, failed))
            if failed.any():
                raise NotDefiniteError
            self.lower = torch.linalg.solve_triangular(self.factor, self.upper, upper=False, out=self.upper).mT
        else:
            self.lower = lower.view(*batch, rest, own).copy_(matrix[..., own:, :own])
            self.pivots = failed.new_empty(*batch, own)
            torch.linalg.lu_factor_ex(matrix[..., :own, :own].mT, out=(self.factor, self.pivots, failed))
            torch.linalg.lu_solve(self.factor, self.pivots, self.lower.mT, out=self.lower.mT)

    def forward(self, own: Tensor) -> Tensor:
        """Gives what the rest lose."""
        if self.pivots is None:
            torch.linalg.solve_triangular(self.factor, own, upper=False, out=own)
        return self.lower @ own

    def backward(self, own: Tensor, rest: Tensor) -> None:
        (own.addmm_ if own.ndim == 2 else own.baddbmm_)(self.upper, rest, alpha=-1)
        if self.pivots is None:
            torch.linalg.solve_triangular(self.factor.mT, own, upper=True, out=own)
        else:
            own.copy_(torch.linalg.lu_solve(self.factor, self.pivots, own.conj(), adjoint=True).conj())


class Frontal:
    """Factors of a matrix, without its fixed unknowns. If it `is_definite`, only upper triangles are read."""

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
            # The Schur complement goes to the parent by panels of rows, which may start at the diagonal.
            rest, at, count = dense[front.own :, front.own :], front.places, front.size - front.own
            rows, stride = at[:, None] * front.parent_size, min(max(PANELS[0], count // 8), PANELS[1])
            for start in range(0, count, stride):
                panel, columns = slice(start, start + stride), slice(start if is_definite else 0, None)
                update = torch.addmm(rest[panel, columns], step.lower[panel], step.upper[:, columns], alpha=-1)
                parent.scatter_add_(0, (rows[panel] + at[columns]).view(-1), update.view(-1))

    def solve(self, right: Tensor, accuracy: float = 0.0) -> Tensor:
        """The solution that is zero at the fixed unknowns, for one right side or for each column, to any accuracy."""
        plan, given = self.pattern.dissection, right.reshape(len(right), -1)
        count, inner = given.shape[1], given[plan.private].masked_fill_(self.pattern.fixed[plan.private, None], 0)
        x = torch.cat([given.index_select(0, plan.order), given.new_zeros(1, count)])
        shared = plan.shared.view(-1, 1).expand(-1, count)
        if self.pattern.private:
            x.scatter_add_(0, shared, self.condensed.forward(inner).neg_().flatten(0, 1))
        rests = [front.rest if count == 1 else front.rest.expand(-1, count) for front in plan.fronts]
        parts = [*zip(x.split_with_sizes(plan.counts), rests, self.steps)]
        for own, rest, step in parts:
            x.scatter_add_(0, rest, step.forward(own).neg_())
        x[-1] = 0
        for own, rest, step in reversed(parts):
            step.backward(own, x.gather(0, rest))
        found = given.new_zeros(given.shape).index_copy_(0, plan.order, x[:-1])
        if self.pattern.private:
            self.condensed.backward(inner, x.index_select(0, plan.shared.view(-1)).view(*plan.shared.shape, count))
            found[plan.private] = inner
        return found.view(right.shape)
