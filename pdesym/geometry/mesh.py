"""A mesh of intervals, or of curved triangles or tetrahedra."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, product
from typing import Any

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.shapes import Shape


@cache
def lagrange(dimension: int, degree: int) -> Any:
    """Basix's element on the reference simplex, whose vertices are the origin and the unit points."""
    import basix

    cell = (basix.CellType.interval, basix.CellType.triangle, basix.CellType.tetrahedron)[dimension - 1]
    return basix.create_element(basix.ElementFamily.P, cell, degree, basix.LagrangeVariant.gll_warped)


def barycentric(points: Array) -> Array:
    return np.concatenate([1 - points.sum(-1, keepdims=True), points], -1)


def inverted(matrices: Array) -> tuple[Array, Array]:
    """The inverses of many matrices of size up to three, by their cofactors, and the absolute determinants."""
    rows = np.moveaxis(matrices, -2, 0)
    if len(rows) == 1:
        cofactors = np.ones_like(matrices)
    elif len(rows) == 2:
        cofactors = np.stack([rows[1, ..., ::-1] * [1, -1], rows[0, ..., ::-1] * [-1, 1]], -1)
    else:
        cofactors = np.stack([np.cross(rows[k - 2], rows[k - 1]) for k in range(3)], -1)
    determinants = np.einsum("...a,...a->...", rows[0], cofactors[..., 0])
    return cofactors / determinants[..., None, None], np.abs(determinants)


@dataclass(frozen=True, eq=False)
class Facets:
    """Facet k of a cell lies opposite its vertex k."""

    cells: Ints
    sides: Ints

    @classmethod
    def joined(cls, parts: list["Facets"]) -> "Facets":
        return cls(np.concatenate([part.cells for part in parts]), np.concatenate([part.sides for part in parts]))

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
    periodic: tuple[int, ...] = ()
    """The axes along which the two ends are one. Their facets match."""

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
        return np.asarray(self.cells[facets.cells][kept].reshape(len(facets), self.dimension))

    def mapped(self, cells: Ints, points: Array) -> Array:
        """The image of one reference point in each of these cells."""
        table = lagrange(self.dimension, self.degree).tabulate(0, points)[0, :, :, 0]
        return np.asarray(np.einsum("cn,cnd->cd", table, self.nodes[cells]))

    def centres_of(self, facets: Facets) -> Array:
        weights = (np.arange(self.dimension + 1) != facets.sides[:, None]) / self.dimension
        return self.mapped(facets.cells, weights[:, 1:])

    def normals_of(self, facets: Facets, among: Flags | None = None) -> Array:
        """Outward, in the middle of each facet, or of some of its cell's corners [facet, corner]."""
        among = np.arange(self.dimension + 1) != facets.sides[:, None] if among is None else among
        points = (among / among.sum(1, keepdims=True))[:, 1:].copy()
        table = lagrange(self.dimension, self.degree).tabulate(1, points)[1:, :, :, 0]
        inverses = inverted(np.einsum("acn,cnd->cda", table, self.nodes[facets.cells] - self.nodes[facets.cells, :1]))[
            0
        ]
        outward = np.vstack([np.ones(self.dimension), -np.eye(self.dimension)])[facets.sides]
        normals = np.einsum("ca,cad->cd", outward, inverses)
        return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))

    def orientations(self, facets: Facets, surface: Shape | None) -> Ints:
        """For facets on a surface: 1 where its normal points out of their cells, and else -1."""
        if surface is None or not len(facets):
            return np.ones(len(facets), np.int64)
        own = surface.normal(self.centres_of(facets))
        return np.where((own * self.normals_of(facets)[:, : own.shape[1]]).sum(1) < 0, -1, 1)

    @cached_property
    def centres(self) -> Array:
        return self.mapped(np.arange(len(self)), np.full((len(self), self.dimension), 1 / (self.dimension + 1)))

    @cached_property
    def is_curved(self) -> Flags:
        corners = self.vertices[self.cells]
        flat = barycentric(lagrange(self.dimension, self.degree).points) @ corners
        slack = 1e-11 * np.ptp(corners, axis=1).max(1) + 1e-14 * np.abs(self.vertices).max()
        return np.asarray(np.abs(self.nodes - flat).max((1, 2)) > slack)

    @cached_property
    def affine(self) -> Array:
        """[cell, axis, reference axis]: the Jacobian of each cell if it were straight."""
        corners = self.vertices[self.cells]
        return np.asarray((corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1))

    def geometry(self, cells: Ints, points: Array) -> tuple[Array, Array]:
        """The images [cell, point, axis] of the same reference points, and the Jacobians: one if all are straight."""
        if not self.is_curved[cells].any():
            return barycentric(points) @ self.vertices[self.cells[cells]], self.affine[cells, None]
        table = lagrange(self.dimension, self.degree).tabulate(1, points)[..., 0]
        # Measuring from a corner keeps the digits of a tiny cell.
        images = table.reshape(-1, table.shape[2]) @ (self.nodes[cells] - self.nodes[cells, :1])
        images = images.reshape(len(cells), -1, len(points), self.dimension)
        return images[:, 0] + self.nodes[cells, :1], images[:, 1:].transpose(0, 2, 3, 1)

    def numbering(self, degree: int) -> Ints:
        """[cell, node]: the numbers of a continuous Lagrange element's nodes."""
        import basix

        element, count = lagrange(self.dimension, degree), 0
        numbers = np.empty((len(self), element.dim), np.int64)
        for corners, local in zip(basix.topology(element.cell_type), element.entity_dofs):
            if each := len(local[0]):
                distinct, which = self.entities(corners)
                numbers[:, np.ravel(local)] = (count + each * which[:, :, None] + np.arange(each)).reshape(
                    len(self), -1
                )
                count += each * len(distinct)
        if not self.periodic:
            return numbers
        x = np.empty((count, self.dimension))
        x[numbers] = self.geometry(np.arange(len(self)), element.points)[0]
        return np.unique(self.representatives(x), return_inverse=True)[1][numbers]

    def representatives(self, x: Array) -> Ints:
        """For each point: itself, or its twin at the low end of every periodic axis whose high end it is at."""
        found = np.arange(len(x))
        for axis in self.periodic:
            from scipy.spatial import KDTree

            ends = self.vertices[:, axis].min(), self.vertices[:, axis].max()
            low, high = (np.flatnonzero(np.abs(x[:, axis] - end) <= 1e-13 * np.abs(ends).max()) for end in ends)
            twins, across = np.arange(len(x)), x * (np.arange(self.dimension) != axis)
            twins[high] = low[KDTree(across[low]).query(across[high])[1]]
            found = twins[found]
        return found

    def isoparametric(self, degree: int) -> "Mesh":
        """With maps of at most this degree, so that elements of this degree can turn rigidly."""
        if degree >= self.degree:
            return self
        table = lagrange(self.dimension, self.degree).tabulate(0, lagrange(self.dimension, degree).points)[0, :, :, 0]
        mesh = replace(self, nodes=self.nodes[:, :1] + table @ (self.nodes - self.nodes[:, :1]), degree=degree)
        vars(mesh).update(finest=self, facets=self.facets, is_curved=self.is_curved, widths=self.widths)
        return mesh

    @cached_property
    def finest(self) -> "Mesh":
        """The same cells, with the most accurate maps that are known."""
        return self

    def part(self, chosen: Flags) -> "Mesh":
        return Mesh(self.vertices, self.cells[chosen], self.nodes[chosen], self.degree)

    @cached_property
    def parts(self) -> Ints:
        """Each cell's, by recursive bisection down to four cells or more. Parts 2k and 2k + 1 are the halves of one."""
        import pymetis

        if len(self) < 8:
            return np.zeros(len(self), np.int64)
        _, one, other = self.facets
        cells, across = np.append(one.cells, other.cells), np.append(other.cells, one.cells)
        starts = np.append(0, np.cumsum(np.bincount(cells, minlength=len(self))))
        graph = pymetis.CSRAdjacency(starts, across[np.argsort(cells, kind="stable")])
        return np.array(pymetis.part_graph(2 ** (len(self).bit_length() - 3), graph, recursive=True)[1], np.int64)

    @cached_property
    def widths(self) -> Array:
        """Each cell's least height."""
        gradients = np.linalg.inv(self.affine)
        return np.asarray(1 / np.linalg.norm(np.hstack([gradients, gradients.sum(1, keepdims=True)]), axis=2).max(1))

    @cached_property
    def aspects(self) -> Array:
        """Each cell's longest edge over its least height."""
        corners = self.vertices[self.cells]
        return np.asarray(np.linalg.norm(corners[:, None] - corners[:, :, None], axis=3).max((1, 2)) / self.widths)

    @cached_property
    def boxes(self) -> Array:
        """[cell, low or high, axis]"""
        return np.stack([self.nodes.min(1), self.nodes.max(1)], 1)


@cache
def simplex_rule(dimension: int, degree: int) -> tuple[Array, Array]:
    """Points and positive weights that integrate polynomials of this degree."""
    import basix

    if not dimension:
        return np.zeros((1, 0)), np.ones(1)
    is_tabulated = dimension > 1 and 0 < degree <= (30, 15)[dimension - 2]
    kind = basix.QuadratureType.xiao_gimbutas if is_tabulated else basix.QuadratureType.gauss_jacobi
    points, weights = basix.make_quadrature(lagrange(dimension, 1).cell_type, degree, kind)
    return np.asarray(points), np.asarray(weights)


@dataclass(frozen=True)
class MappedRule:
    """One reference rule on some cells, or on the same facet of each."""

    cells: Ints
    points: Array
    x: Array
    inverses: Array
    """[cell, point or 1, reference axis, axis]"""
    scales: Array
    """[cell, point or 1]: what the map multiplies the weights by."""
    weights: Array
    normals: Array | None
    """Outward, as [cell, point or 1, axis]."""
    side: int


def mapped_rules(mesh: Mesh, where: Ints | Facets, degree: int, most: int = 60_000) -> Iterator[MappedRule]:
    """For cells or facets, in parts of about `most` points that are all straight or all curved."""
    corners = np.vstack([np.zeros(mesh.dimension), np.eye(mesh.dimension)])
    cells, sides = (where.cells, where.sides) if isinstance(where, Facets) else (where, np.full(len(where), -1))
    for side, is_curved in product(np.unique(sides).tolist(), (False, True)):
        points, weights = simplex_rule(mesh.dimension - (side >= 0), degree + 2 * is_curved)
        points = barycentric(points) @ np.delete(corners, side, 0) if side >= 0 else points
        chosen = cells[(sides == side) & (mesh.is_curved[cells] == is_curved)]
        for part in np.array_split(chosen, 1 + len(chosen) * len(points) // most) if len(chosen) else ():
            x, jacobians = mesh.geometry(part, points)
            (inverses, scales), normals = inverted(jacobians), None
            if side >= 0:  # Nanson's formula
                normals = (-corners[side] if side else np.ones(mesh.dimension)) @ inverses
                lengths = np.linalg.norm(normals, axis=2)
                scales, normals = scales * lengths, normals / lengths[:, :, None]
            yield MappedRule(part, points, x, inverses, scales, weights, normals, side)
