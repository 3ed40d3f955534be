"""Which cell of a mesh holds a point, and where in it."""

from functools import cached_property
from typing import Any

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.mesh import MappedRule, Mesh, barycentric, inverted, lagrange

SLACK = 1e-7
"""In barycentric coordinates: a point this far outside a cell may be read from it."""
OUTSIDE = 1e-2
"""A point of a curved boundary may be this far outside the mesh, and is not looked for in distant cells."""
REMEMBERED = 16
STEPS = 200
"""Of a walk: enough to cross a dozen layers several times."""


class Search:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self._found, self._parts = mesh, dict[bytes, tuple[Ints, Array]](), dict[bytes, Search]()
        self.known = dict[bytes, list[MappedRule]]()
        """The points of quadrature rules need no search."""

    def remember(self, x: Array, rules: list[MappedRule]) -> None:
        self.known = dict([*self.known.items()][-REMEMBERED:]) | {x.tobytes(): rules}

    def among(self, chosen: Flags, x: Array) -> tuple[Ints, Array]:
        """The same, in some of the cells."""
        if chosen.all():
            return self(x)
        cells, points = self._parts.setdefault(chosen.tobytes(), Search(self.mesh.part(chosen)))(x)
        return np.flatnonzero(chosen)[cells], points

    def __call__(self, x: Array) -> tuple[Ints, Array]:
        """The cells and the reference points. A point outside the mesh gets the cell that it is least outside of."""
        if (key := x.tobytes()) in self._found:
            return self._found[key]
        cells, points, depths = np.zeros(len(x), np.int64), np.zeros_like(x), np.full(len(x), -np.inf)
        for count in sorted({min(count, len(self.mesh)) for count in (6, 60, 1000, len(self.mesh))}):
            missing = np.flatnonzero(depths < -np.where(self.mesh.is_curved[cells] & (count > 60), OUTSIDE, SLACK))
            for rows in np.array_split(missing, 1 + len(missing) * count // 500_000) if len(missing) else ():
                near = self._nearest(x[rows], count)
                guesses = np.einsum("pkad,pkd->pka", self._inverses[near], x[rows, None] - self._origins[near])
                for rank in np.argsort(-barycentric(guesses).min(2), axis=1).T[: 2 + count // 20][:8]:
                    mine = np.flatnonzero(depths[rows] < -SLACK)
                    tried, at = near[mine, rank[mine]], rows[mine]
                    found, depth = self._inverted(tried, x[at], guesses[mine, rank[mine]])
                    wins = depth > depths[at]
                    cells[at[wins]], points[at[wins]], depths[at[wins]] = tried[wins], found[wins], depth[wins]
            if count <= 6 and self.mesh.is_curved.any() and len(at := np.flatnonzero(depths < -SLACK)):
                tried, found, depth = self._walked(cells[at], x[at])
                wins = depth > depths[at]
                cells[at[wins]], points[at[wins]], depths[at[wins]] = tried[wins], found[wins], depth[wins]
        self._found = dict([*self._found.items()][-REMEMBERED:]) | {key: (cells, points)}
        return cells, points

    def _inverted(self, cells: Ints, x: Array, points: Array) -> tuple[Array, Array]:
        """By Newton's method in a curved cell. Also gives the least barycentric coordinate."""
        mesh, active = self.mesh, np.flatnonzero(self.mesh.is_curved[cells] & (barycentric(points).min(1) > -2))
        for _ in range(12):
            if not len(active):
                break
            table = lagrange(mesh.dimension, mesh.degree).tabulate(1, points[active].clip(-0.2, 1.2))[..., 0]
            images = table.transpose(1, 0, 2) @ mesh.nodes[cells[active]]
            step = np.linalg.solve(images[:, 1:].transpose(0, 2, 1), (x[active] - images[:, 0])[:, :, None])[:, :, 0]
            points[active] = points[active].clip(-0.2, 1.2) + step
            active = active[np.abs(step).max(1) > SLACK]
        depths = barycentric(points).min(1)
        depths[active] = np.minimum(depths[active], -1)
        return points, depths

    def _walked(self, cells: Ints, x: Array) -> tuple[Ints, Array, Array]:
        """Newton's steps, each cut short where it leaves its cell, and slid along a wall that it would cross.

        A flat cell on a curved wall lies far from the straight one with its corners, so no guess from those finds it.
        """
        mesh, (_, one, other), cells = self.mesh, self.mesh.facets, cells.copy()
        across = np.full(mesh.cells.shape, -1)
        across[one.cells, one.sides], across[other.cells, other.sides] = other.cells, one.cells
        weights, active = np.full((len(x), mesh.dimension + 1), 1 / (mesh.dimension + 1)), np.arange(len(x))
        targets = np.full_like(weights, -np.inf)
        for _ in range(STEPS):
            if not len(active):
                break
            own, b, rows = cells[active], weights[active], np.arange(len(active))
            table = lagrange(mesh.dimension, mesh.degree).tabulate(1, b[:, 1:].copy())[..., 0]
            images = table.transpose(1, 0, 2) @ (mesh.nodes[own] - mesh.nodes[own, :1])
            inverses, gap = inverted(images[:, 1:].transpose(0, 2, 1))[0], x[active] - mesh.nodes[own, 0] - images[:, 0]
            gradients = np.concatenate([-inverses.sum(1, keepdims=True), inverses], 1)
            whole = np.einsum("pcd,pd->pc", gradients, gap)
            is_blocked = (across[own] < 0) & (b < SLACK) & (whole < 0)
            wall = gradients[rows, is_blocked.argmax(1)]
            gap -= wall * (is_blocked.any(1) * (wall * gap).sum(1) / (wall**2).sum(1))[:, None]
            step = np.einsum("pcd,pd->pc", gradients, gap)
            shares = np.where(step < -SLACK / 2, b / -step.clip(max=-SLACK / 2), np.inf)
            side, share = shares.argmin(1), shares.min(1).clip(max=1)
            is_done = (np.abs(step).max(1) < SLACK) | ((across[own, side] < 0) & (share == 0))
            targets[active[is_done]] = (b + whole)[is_done]
            cells[active] = np.where((share < 1) & (across[own, side] >= 0) & ~is_done, across[own, side], own)
            is_same = mesh.cells[cells[active], :, None] == mesh.cells[own, None]
            weights[active] = np.einsum("pij,pj->pi", is_same, (b + share[:, None] * step).clip(0))
            active = active[~is_done]
        return cells, targets[:, 1:], targets.min(1)

    def _nearest(self, x: Array, count: int) -> Ints:
        """A few points do not repay a tree, and its import."""
        if len(x) * len(self.mesh) > 2e6:
            return np.asarray(self._tree.query(x, count)[1].reshape(len(x), -1))
        squares = sum(np.subtract.outer(mine, theirs) ** 2 for mine, theirs in zip(x.T, self.mesh.centres.T))
        return np.argpartition(squares, count - 1)[:, :count]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.mesh.centres)

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.mesh.affine).astype(float)

    @cached_property
    def _origins(self) -> Array:
        return self.mesh.vertices[self.mesh.cells[:, 0]]
