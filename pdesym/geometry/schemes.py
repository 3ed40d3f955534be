"""How nodes are laid on the smooth pieces of a domain: Gauss nodes to integrate, or stratified ones to sample."""

from dataclasses import dataclass

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry.rules import MAX_RULE, Rule, cube, gauss, ranges, scattered

Nodes = tuple[Ints, Array, Array]
"""For each node: its piece, how far along that it lies, and its share of the piece's weight."""


@dataclass(frozen=True)
class Gauss:
    """`count` points are scattered instead over a domain that cannot be cut into smooth pieces."""

    order: int

    @property
    def count(self) -> int:
        return min(MAX_RULE, 4096 * self.order)

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.order)

    def along(self, sizes: Array, curved: bool = False, costly: bool = False) -> Nodes:
        """Nodes on pieces of these sizes. `curved` expects square roots at the ends; a `costly` node is a slice."""
        nodes, weights = gauss(2 * self.order if curved else self.order)
        if curved:  # substituting a cosine removes the square roots
            nodes, weights = np.sin(np.pi / 2 * nodes) ** 2, weights * np.pi / 2 * np.sin(np.pi * nodes)
        return np.arange(len(sizes)).repeat(len(nodes)), np.tile(nodes, len(sizes)), np.tile(weights, len(sizes))

    def thinned(self, pieces: int) -> "Gauss":
        """A scheme that is affordable on this many triangles."""
        return Gauss(min(self.order, max(2, int(self.order * np.sqrt(512 / max(pieces, 1))))))

    def across(self, rule: Rule, box: Array, axes: list[int]) -> Rule:
        """The rule, extended over further axes of the box."""
        x, weight = rule
        if not axes or not len(x):
            return rule
        nodes, weights = cube(len(axes), self.order)
        if len(x) * len(nodes) > 8 * MAX_RULE and len(axes) > 1:
            nodes, weights = scattered(len(axes), self.order, max(64, 8 * MAX_RULE // len(x)))
        low, widths = box[0, axes], box[1, axes] - box[0, axes]
        x = x.repeat(len(nodes), axis=0)
        x[:, axes] = np.tile(low + widths * nodes, (len(weight), 1))
        return x, np.outer(weight, weights * widths.prod()).ravel()


@dataclass(frozen=True)
class Stratified:
    """About `count` nodes of nearly equal weight, and at least one on every piece."""

    count: int
    rng: np.random.Generator

    def along(self, sizes: Array, curved: bool = False, costly: bool = False) -> Nodes:
        total = 2 * np.sqrt(self.count) if costly else self.count
        counts = np.maximum(np.ceil(total * sizes / (sizes.sum() or 1)), 1).astype(np.intp)
        piece, number = ranges(np.zeros_like(counts), counts)
        return piece, (number + self.rng.random(len(piece))) / counts[piece], 1 / counts[piece]

    def thinned(self, pieces: int) -> "Stratified":
        return self

    def across(self, rule: Rule, box: Array, axes: list[int]) -> Rule:
        x, weight = rule
        if not axes or not len(x):
            return rule
        copies, widths = -(-self.count // len(x)), box[1, axes] - box[0, axes]
        x = x.repeat(copies, axis=0)
        x[:, axes] = box[0, axes] + widths * self.rng.random((len(x), len(axes)))
        return x, weight.repeat(copies) * widths.prod() / copies


Scheme = Gauss | Stratified
