"""The objective linearised at a state: products with its Jacobian J, and damped least-squares solves."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from pdesym.training import distributed
from pdesym.training.batches import Jacobian, spread
from pdesym.training.cholesky import PANEL, BlockCholesky, Blocks, NotDefiniteError, add_gram, elimination
from pdesym.training.objective import State

LEAST_DAMPING = 1e-14
"""Relative to the Gram matrix's diagonal: just enough to outweigh its rounding."""
Solve = Callable[[Tensor], Tensor]


class Linearisation:
    """Vectors over the rows are flat: batch after batch, each as [group, row, point]."""

    def __init__(self, state: State, weights: Tensor | None = None, tick: Callable[[], None] = lambda: None) -> None:
        weights = state.theta.new_ones(len(state.objective.terms)) if weights is None else weights
        self.state, self.objective, self.tick = state, state.objective, tick
        self.network, self.factors = state.objective.network, weights.sqrt().unbind(0)
        self._kept: dict[int, Jacobian] = {}
        self._lengths = [r.numel() for r in state.residuals]
        unknowns = len(self.network.scales.unknown)
        self.sizes = [self.network.block] * len(self.network.mesh) + [unknowns] * (unknowns > 0)
        self.is_dual = self.objective.row_count < 0.8 * len(state.theta) and not (
            self.network.is_linear or self.objective.shared
        )

    def flat(self, state: State) -> Tensor:
        """A state's weighted residuals."""
        batches = zip(self.objective.batches, state.residuals)
        return torch.cat([state.theta[:0], *((b.by_group(r) * self.factors[b.term]).flatten() for b, r in batches)])

    def dot(self, a: Tensor, b: Tensor) -> float:
        return float(self.objective.total(a @ b))

    def _jacobians(self) -> Iterator[Jacobian]:
        blocks = self.network.split(self.state.theta)[0]
        for number, batch in enumerate(self.objective.batches):
            if number not in self._kept:
                if not self.objective.shared:
                    self.tick()
                passes, evaluation = self.objective.evaluation(self.state, number)
                self._kept[number] = batch.jacobian(blocks, passes, evaluation, batch.weight * self.factors[batch.term])
            yield self._kept.pop(number) if self.objective.recomputes else self._kept[number]

    def times(self, v: Tensor) -> Tensor:
        """J v"""
        (blocks, unknowns), rows = self.network.split(v), [v[:0]]
        for jacobian in self._jacobians():
            parts = [] if jacobian.dense is None else [jacobian.dense @ v]
            for cells, piece in jacobian.pieces:
                mine = unknowns.expand(len(cells), -1) if cells[0] == len(blocks) else blocks[cells]
                parts.append(torch.bmm(mine[:, None], piece))
            rows.append(sum(parts[1:], parts[0]).flatten())
        return torch.cat(rows)

    def transposed(self, r: Tensor) -> Tensor:
        """J' r"""
        result = torch.zeros_like(self.state.theta)
        blocks, unknowns = self.network.split(result)
        for jacobian, rows in zip(self._jacobians(), r.split(self._lengths)):
            if jacobian.dense is not None:
                result += rows @ jacobian.dense.flatten(0, 1)
            for cells, piece in jacobian.pieces:
                part = torch.bmm(rows.view(len(cells), 1, -1), piece.mT)[:, 0]
                if cells[0] == len(blocks):
                    unknowns += part.sum(0)
                else:
                    blocks.index_add_(0, torch.as_tensor(cells, device=r.device), part)
        return self.objective.total(result)

    @cached_property
    def _gram(self) -> tuple[Blocks, Tensor]:
        """J'J of the rows that read few cells, and the other rows as they are."""
        like, sizes = self.state.theta, self.sizes
        gram: Blocks = {(i, i): like.new_zeros(size, size) for i, size in enumerate(sizes)}
        dense = [like.new_zeros(0, len(like))]
        for jacobian in self._jacobians():
            dense += [] if jacobian.dense is None else [jacobian.dense.flatten(0, 1)]
            for (rows, left), (columns, right) in product(jacobian.pieces, repeat=2):
                if left is right and left.shape[1] > PANEL:
                    for i, piece in zip(rows.tolist(), left):
                        add_gram(gram[i, i], piece)
                elif (rows >= columns).any():
                    for i, j, block in zip(rows.tolist(), columns.tolist(), torch.bmm(left, right.mT)):
                        if i >= j:
                            gram[i, j] = gram[i, j].add_(block) if (i, j) in gram else block
        if self.objective.shared:
            for i, j in sorted({pair for pairs in distributed.gather(list(gram)) for pair in pairs}):
                distributed.total(gram.setdefault((i, j), like.new_zeros(sizes[i], sizes[j])))
            dense = [rows.to(like) for rows in distributed.gather(torch.cat(dense).cpu())]
        wide = torch.cat(dense)
        if len(wide) and len(like) <= max(2000, len(wide)):
            parts = wide.split(sizes, 1)
            for i, j in product(range(len(sizes)), repeat=2):
                if i >= j:
                    gram.setdefault((i, j), like.new_zeros(sizes[i], sizes[j])).addmm_(parts[i].T, parts[j])
            wide = wide[:0]
        return gram, wide

    @cached_property
    def _order(self) -> dict[int, list[int]]:
        return elimination(list(self._gram[0]), len(self.sizes))

    @cached_property
    def _damping(self) -> Tensor:
        gram, wide = self._gram
        diagonal = torch.cat([gram[i, i].diagonal() for i in range(len(self.sizes))]) + wide.square().sum(0)
        # Marquardt's scaling suits a basis, and Levenberg's a perceptron.
        return diagonal + 1e-6 if self.network.is_linear else torch.ones_like(diagonal)

    def inverse(self, damping: float) -> Solve:
        """Multiplies by the inverse of J'J + damping * D. The damping is raised if rounding leaves that indefinite."""
        gram, wide = self._gram
        factor = self._factor(gram, self.sizes, self._damping, damping, self._order)
        if not len(wide):
            return factor.solve
        # The few dense rows enter by the Woodbury identity.
        reach = factor.solve(wide.T)
        core = torch.linalg.lu_factor(wide @ reach + torch.eye(len(wide)).to(wide))

        def solve(right: Tensor) -> Tensor:
            x = factor.solve(right)
            return x - reach @ torch.linalg.lu_solve(*core, (wide @ x)[:, None])[:, 0]  # type: ignore[no-any-return]

        return solve

    def _factor(
        self, gram: Blocks, sizes: list[int], scale: Tensor, damping: float, order: dict[int, list[int]]
    ) -> BlockCholesky:
        while True:
            try:
                return BlockCholesky(gram, sizes, damping * scale, order, self.tick)
            except NotDefiniteError:
                damping = 10 * damping
                if not damping < 1e30 or not bool(scale.isfinite().all()):
                    raise

    @cached_property
    def _dual(self) -> tuple[Tensor, Blocks]:
        whole = torch.cat(
            [spread(j, self.network.block, len(self.state.theta)).flatten(0, 1) for j in self._jacobians()]
        )
        self._kept.clear()
        kernel = whole.new_zeros(len(whole), len(whole))
        add_gram(kernel, whole)
        return whole, {(0, 0): kernel}

    def damped(self, damping: float) -> tuple[Solve, Solve]:
        """Maps r to the v that minimises |J v - r|^2 + damping * v'Dv; and the product with J."""
        if self.is_dual:
            whole, kernel = self._dual
            factor = self._factor(kernel, [len(whole)], whole.new_ones(len(whole)), damping, {0: []})
            return lambda r: factor.solve(r) @ whole, lambda v: whole @ v
        inverse = self.inverse(damping)
        return lambda r: inverse(self.transposed(r)), self.times

    @cached_property
    def preconditioner(self) -> Solve:
        return self.inverse(LEAST_DAMPING)

    @property
    def is_regular(self) -> bool:
        """False if some residual has an infinite slope."""
        return bool(self._damping.isfinite().all())

    def normal_solve(self, right: Tensor) -> Tensor:
        """Multiplies by the inverse of J'J, with a few passes to make up for the preconditioner's damping."""
        v = self.preconditioner(right)
        for _ in range(3):
            v = v + self.preconditioner(right - self.transposed(self.times(v)))
        return v

    def solve(self, r: Tensor, accuracy: float = 1e-2, iterations: int = 25) -> tuple[Tensor, Tensor]:
        """The v that minimises |J v - r|, and J v.

        Forming J'J squares the condition number, so its factor only preconditions conjugate gradients on J itself.
        They stop when a step moves J v by less than `accuracy` times what is left of r.
        """
        v, left = torch.zeros_like(self.state.theta), r.clone()
        direction, previous, floor = v, 1.0, 1e-31 * max(1.0, self.dot(r, r))
        for _ in range(iterations):
            gradient = self.transposed(left)
            step = self.preconditioner(gradient)
            current = float(gradient @ step)
            if not current > floor:
                break
            direction, previous = step + (current / previous) * direction, current
            image = self.times(direction)
            length = self.dot(image, left) / max(self.dot(image, image), 1e-300)
            v, left = v + length * direction, left - length * image
            if length * current < accuracy**2 * self.dot(left, left):
                break
        return v, r - left
