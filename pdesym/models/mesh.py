"""The cells that a domain is cut into. Each cell is a box and carries one block of a network's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from pdesym.arrays import Array, Flags, Ints

Path = tuple[int, ...]
"""A cell's root in the first grid, then 2 * axis + side for each halving that made it."""


def edges_between(ends: Array, cuts: Sequence[float]) -> list[float]:
    """The ends of a range and the distinct cuts inside it, in order."""
    low, high = ends.tolist()
    edges, margin = [low], 1e-12 * (high - low)
    for cut in sorted(cuts):
        if edges[-1] + margin < cut < high - margin:
            edges.append(cut)
    return [*edges, high]


@dataclass(frozen=True, eq=False)
class BoxMesh:
    boxes: Array
    """[cell, low or high, axis]"""
    paths: tuple[Path, ...]

    @classmethod
    def of(cls, boxes: Array) -> "BoxMesh":
        return cls(boxes, tuple((root,) for root in range(len(boxes))))

    @classmethod
    def grid(cls, bounds: Array, cuts: Mapping[int, Sequence[float]]) -> "BoxMesh":
        spans = [list(pairwise(edges_between(ends, cuts.get(axis, ())))) for axis, ends in enumerate(bounds.T)]
        return cls.of(np.array(list(product(*spans))).transpose(0, 2, 1).copy())

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def widths(self) -> Array:
        return self.boxes[:, 1] - self.boxes[:, 0]

    @cached_property
    def volumes(self) -> Array:
        """Each cell's share of the whole."""
        return np.asarray((self.widths / np.ptp(self.bounds, axis=0)).prod(1))

    @cached_property
    def bounds(self) -> Array:
        return np.array([self.boxes[:, 0].min(0), self.boxes[:, 1].max(0)])

    def locate(self, x: Array) -> Ints:
        """The cell that holds each point, or else the nearest."""
        if len(self) == 1:
            return np.zeros(len(x), np.int64)
        axes, cuts, children = self._tree
        node = np.zeros(len(x), np.int64)
        active = np.arange(len(x))
        while len(active):
            here = node[active]
            node[active] = children[here, (x[active, axes[here]] >= cuts[here]).astype(np.int64)]
            active = active[node[active] >= 0]
        cells = -1 - node
        strays = np.flatnonzero(((x < self.boxes[cells, 0]) | (x > self.boxes[cells, 1])).any(1))
        for chunk in np.array_split(strays, 1 + len(strays) * len(self) // 1_000_000):
            gaps = np.maximum(self.boxes[:, 0] - x[chunk, None], x[chunk, None] - self.boxes[:, 1]).clip(0)
            cells[chunk] = (gaps / np.ptp(self.bounds, axis=0)).sum(2).argmin(1)
        return cells

    @cached_property
    def _tree(self) -> tuple[Ints, Array, Ints]:
        """A k-d tree over the cells: axis, cut and two children per node. Child -1 - c is cell c."""
        nodes: list[tuple[int, float]] = []
        children: list[list[int]] = []

        def build(cells: Ints) -> int:
            if len(cells) == 1:
                return -1 - int(cells[0])
            order = self.boxes[cells, 0].argsort(0)
            lows = np.take_along_axis(self.boxes[cells, 0], order, 0)
            reach = np.maximum.accumulate(np.take_along_axis(self.boxes[cells, 1], order, 0))
            imbalance = np.abs(np.arange(1, len(cells)) - len(cells) / 2)[:, None]
            row, axis = np.unravel_index(np.where(reach[:-1] <= lows[1:], imbalance, np.inf).argmin(), lows[1:].shape)
            number = len(nodes)
            nodes.append((int(axis), float(lows[row + 1, axis])))
            children.append([])
            children[number] = [build(half) for half in np.split(cells[order[:, axis]], [row + 1])]
            return number

        build(np.arange(len(self)))
        return np.array([axis for axis, _ in nodes]), np.array([cut for _, cut in nodes]), np.array(children)

    def faces(self, axis: int, period: Array | None = None) -> tuple[Ints, Array]:
        """Each face between two cells: the lower cell, and the face as a flat box.

        Given the ends of a periodic range, the faces are those where the top end meets the bottom one.
        """
        tops, bottoms = self.boxes[:, 1, axis, None], self.boxes[None, :, 0, axis]
        lower, upper = np.nonzero(tops == bottoms if period is None else (tops == period[1]) & (bottoms == period[0]))
        low = np.maximum(self.boxes[lower, 0], self.boxes[upper, 0])
        high = np.minimum(self.boxes[lower, 1], self.boxes[upper, 1])
        shared = np.delete(low < high, axis, 1).all(1)
        low[:, axis] = high[:, axis] = self.boxes[lower, 1, axis]
        return lower[shared], np.stack([low, high], 1)[shared]

    def split(self, flags: Flags) -> tuple["BoxMesh", Ints]:
        """Halve each cell along its flagged axes. Also gives each new cell's parent."""
        cells = [(box, path, parent) for parent, (box, path) in enumerate(zip(self.boxes, self.paths))]
        for axis in np.flatnonzero(flags.any(0)).tolist():
            halved = []
            for box, path, parent in cells:
                if not flags[parent, axis]:
                    halved.append((box, path, parent))
                    continue
                for side in (0, 1):
                    half = box.copy()
                    half[1 - side, axis] = box[:, axis].mean()
                    halved.append((half, (*path, 2 * axis + side), parent))
            cells = halved
        boxes, paths, parents = zip(*cells)
        return BoxMesh(np.array(boxes), paths), np.array(parents)

    def merged(self, flags: Flags) -> "BoxMesh":
        """Undo each halving whose two halves are both flagged along its axis."""
        numbers = {path: number for number, path in enumerate(self.paths)}
        cells = {}
        for number, path in enumerate(self.paths):
            twin = numbers.get((*path[:-1], path[-1] ^ 1)) if len(path) > 1 else None
            if twin is not None and flags[[number, twin], path[-1] // 2].all():
                pair = self.boxes[[number, twin]]
                cells[path[:-1]] = np.array([pair[:, 0].min(0), pair[:, 1].max(0)])
            else:
                cells[path] = self.boxes[number]
        return BoxMesh(np.array(list(cells.values())), tuple(cells))

    def only(self, keep: Flags) -> "BoxMesh":
        return BoxMesh(self.boxes[keep], tuple(path for path, kept in zip(self.paths, keep) if kept))

    def spanning(self, axis: int, ends: Sequence[float]) -> "BoxMesh":
        """The same cells over another time slab."""
        boxes = self.boxes.copy()
        boxes[:, :, axis] = sorted(ends)
        return BoxMesh(boxes, self.paths)
