"""Which cell of a mesh holds a point, and where in it."""

from functools import cached_property
from typing import Any

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.mesh import MappedRule, Mesh, barycentric, lagrange

SLACK = 1e-7
"""In barycentric coordinates: a point this far outside a cell may be read from it."""
OUTSIDE = 1e-2
"""A point of a curved boundary may be this far outside the mesh, and is not looked for in distant cells."""
REMEMBERED = 16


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
