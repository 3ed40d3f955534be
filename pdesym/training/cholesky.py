"""Cholesky factorisation of a matrix made of dense blocks, most of them zero."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import torch
from torch import Tensor

Blocks = dict[tuple[int, int], Tensor]
"""A symmetric matrix by its blocks (i, j) with i >= j. Only the lower triangle of a diagonal block is read."""
PANEL = 192


def add_gram(target: Tensor, columns: Tensor, alpha: float = 1.0) -> None:
    """target += alpha * columns @ columns.T on the lower triangle, by panels, at little over half the full cost."""
    for start in range(0, len(columns), PANEL):
        end = start + PANEL
        target[start:end, :end].addmm_(columns[start:end], columns[:end].T, alpha=alpha)


def elimination(pairs: Sequence[tuple[int, int]], count: int) -> dict[int, list[int]]:
    """A minimum-degree order of the blocks, each with the later blocks that it is coupled to by then."""
    graph: dict[int, set[int]] = {i: set() for i in range(count)}
    for i, j in pairs:
        if i != j:
            graph[i].add(j)
            graph[j].add(i)
    order = {}
    while graph:
        block = min(graph, key=lambda i: len(graph[i]))
        order[block] = sorted(graph.pop(block))
        for other in order[block]:
            graph[other] = graph[other].union(order[block]) - {block, other}
    return order


class NotDefiniteError(ArithmeticError):
    pass


class BlockCholesky:
    """Factors `blocks + diag(shift)`. `tick` is called before each block, and may raise to stop the work."""

    def __init__(
        self,
        blocks: Blocks,
        sizes: Sequence[int],
        shift: Tensor,
        order: Mapping[int, list[int]],
        tick: Callable[[], None],
    ) -> None:
        starts = [0, *accumulate(sizes)]
        spans = [slice(start, start + size) for start, size in zip(starts, sizes)]
        numbers = torch.arange(len(shift), device=shift.device)
        work: Blocks = {}

        def block(i: int, j: int) -> Tensor:
            if (i, j) not in work:
                work[i, j] = blocks[i, j].clone() if (i, j) in blocks else shift.new_zeros(sizes[i], sizes[j])
            return work[i, j]

        self._columns: list[tuple[slice, Tensor, Tensor | None, Tensor]] = []
        for k, later in order.items():
            tick()
            block(k, k).diagonal().add_(shift[spans[k]])
            lower, failed = torch.linalg.cholesky_ex(work.pop((k, k)))
            if failed:
                raise NotDefiniteError
            if not later:
                self._columns.append((spans[k], lower, None, numbers[:0]))
                continue
            below = torch.cat([block(i, k) if i > k else block(k, i).T for i in later])
            below = torch.linalg.solve_triangular(lower, below.T, upper=False).T
            self._columns.append((spans[k], lower, below, torch.cat([numbers[spans[i]] for i in later])))
            parts = below.split([sizes[i] for i in later])
            for position, (i, part) in enumerate(zip(later, parts)):
                del work[max(i, k), min(i, k)]
                add_gram(block(i, i), part, -1.0)
                for j, other in zip(later[:position], parts):
                    block(i, j).addmm_(part, other.T, alpha=-1)

    def solve(self, right: Tensor) -> Tensor:
        """For one right side, or for each column of several."""
        x = right.reshape(len(right), -1).clone()
        for span, lower, below, rows in self._columns:
            x[span] = part = torch.linalg.solve_triangular(lower, x[span], upper=False)
            if below is not None:
                x.index_add_(0, rows, below @ part, alpha=-1)
        for span, lower, below, rows in reversed(self._columns):
            part = x[span] if below is None else torch.addmm(x[span], below.T, x[rows], alpha=-1)
            x[span] = torch.linalg.solve_triangular(lower.T, part, upper=True)
        return x.view(right.shape)
