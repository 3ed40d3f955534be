"""A mesh of curved triangles or tetrahedra."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np

from pdesym.arrays import Array, Ints


@cache
def lagrange(dimension: int, degree: int) -> Any:
    """Basix's element on the reference simplex, whose vertices are the origin and the unit points."""
    import basix

    cell = (basix.CellType.interval, basix.CellType.triangle, basix.CellType.tetrahedron)[dimension - 1]
    return basix.create_element(basix.ElementFamily.P, cell, degree, basix.LagrangeVariant.gll_warped)


def barycentric(points: Array) -> Array:
    return np.concatenate([1 - points.sum(-1, keepdims=True), points], -1)


@dataclass(frozen=True, eq=False)
class Facets:
    """Facet k of a cell lies opposite its vertex k."""

    cells: Ints
    sides: Ints

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, chosen: Any) -> "Facets":
        return Facets(self.cells[chosen], self.sides[chosen])


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array
    cells: Ints
    """[cell, corner], ascending in each row, so that neighbours see a shared edge or face alike."""
    nodes: Array
    """[cell, node, axis]: where each cell's map takes the points of `lagrange(dimension, degree)`."""
    degree: int

    @classmethod
    def straight(cls, vertices: Array, cells: Ints) -> "Mesh":
        cells = np.sort(cells, axis=1)
        return cls(vertices, cells, vertices[cells], 1)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def dimension(self) -> int:
        return int(self.vertices.shape[1])

    def entities(self, corners: list[list[int]]) -> tuple[Ints, Ints]:
        """The distinct edges or faces by their vertices, and each cell's as [cell, entity]."""
        rows = self.cells[:, corners].reshape(-1, len(corners[0]))
        order = np.lexsort(rows.T[::-1])
        is_new = np.append(True, np.diff(rows[order], axis=0).any(1))
        numbers = np.empty(len(rows), np.int64)
        numbers[order] = np.cumsum(is_new) - 1
        return rows[order[is_new]], numbers.reshape(len(self), -1)

    @cached_property
    def edges(self) -> tuple[Ints, Ints]:
        """A cell's are in the order of `itertools.combinations` of its corners."""
        return self.entities([*map(list, combinations(range(self.dimension + 1), 2))])

    @cached_property
    def facets(self) -> tuple[Facets, Facets, Facets]:
        """Those on the boundary, and the inner ones as each of their two cells sees them."""
        corners = range(self.dimension + 1)
        numbers = self.entities([[c for c in corners if c != side] for side in corners])[1].ravel()
        order = np.argsort(numbers, kind="stable")
        first = np.flatnonzero(np.diff(numbers[order]) == 0)
        outer, one, other = np.delete(order, np.append(first, first + 1)), order[first], order[first + 1]
        return Facets(*np.divmod(outer, len(corners))), *(Facets(*np.divmod(n, len(corners))) for n in (one, other))  # type: ignore[return-value]

    def corners_of(self, facets: Facets) -> Ints:
        """[facet, vertex]"""
        kept = np.arange(self.dimension + 1) != facets.sides[:, None]
        return self.cells[facets.cells][kept].reshape(len(facets), self.dimension)

    def mapped(self, cells: Ints, points: Array) -> Array:
        """The image of one reference point in each of these cells."""
        table = lagrange(self.dimension, self.degree).tabulate(0, points)[0, :, :, 0]
        return np.asarray(np.einsum("cn,cnd->cd", table, self.nodes[cells]))

    def centres_of(self, facets: Facets) -> Array:
        weights = (np.arange(self.dimension + 1) != facets.sides[:, None]) / self.dimension
        return self.mapped(facets.cells, weights[:, 1:])

    @cached_property
    def centres(self) -> Array:
        return self.mapped(np.arange(len(self)), np.full((len(self), self.dimension), 1 / (self.dimension + 1)))
