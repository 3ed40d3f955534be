"""Bending the inner edges of a curved mesh, and moving its inner vertices, so that no cell folds."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.geometry.mesh import Mesh, barycentric, lagrange

FOLDED = 0.05
"""A map comes near to folding where its Jacobian falls to this part of its mean."""
_ENOUGH, _AIM = 0.12, 0.25
"""A cell below the first share is pushed towards the second. Aiming beyond the goal makes the iteration finite."""
_STEPS = 2000
"""The last few cells may take most of these, which costs far less than meshing again."""
_REACH = 0.1
"""The longest step, as a part of the cell's width. The Jacobian is far from linear over more."""


def volumes_of(mesh: Mesh, folded: float = FOLDED) -> tuple[Array, Flags]:
    """Each cell's, and whether it is folded."""
    slopes, weights = _samples(mesh)
    batches = np.array_split(mesh.nodes, len(mesh) // 256 + 1)
    jacobians = np.concatenate([_determinants(_tangents(nodes, slopes)) for nodes in batches])
    volumes = jacobians[:, : len(weights)] @ weights
    return np.abs(volumes), ~(jacobians * volumes[:, None] > folded * volumes[:, None] ** 2 / weights.sum()).all(1)


def flat_corners(mesh: Mesh) -> Flags:
    """[cell, corner]: where curving leaves little of the Jacobian that the straight cell has."""
    slopes = lagrange(mesh.dimension, mesh.degree).tabulate(1, lagrange(mesh.dimension, 1).points)[1:, :, :, 0]
    return np.asarray(_determinants(_tangents(mesh.nodes, slopes)) / _straight(mesh)[:, None] < _AIM)


def untangled(mesh: Mesh, is_folded: Flags, freedom: Array) -> Mesh:
    """By a quadratic displacement, from Cimmino's method: each cell projects onto the bound at its worst point.

    `freedom` projects the step of each vertex, and then of each edge's middle.
    Some cells may stay folded, such as those at the tip of a cone.
    """
    slopes, weights = _samples(mesh)
    lengths = barycentric(lagrange(mesh.dimension, mesh.degree).points)
    bubbles = [4 * lengths[:, i] * lengths[:, j] for i, j in combinations(range(mesh.dimension + 1), 2)]
    basis = np.column_stack([lengths, *bubbles])
    basis_slopes = slopes @ basis
    numbers = np.hstack([mesh.cells, len(mesh.vertices) + mesh.edges[1]])
    is_free = np.asarray(freedom.any((1, 2)))
    flat, widths = _straight(mesh), np.ptp(mesh.vertices[mesh.cells], axis=1).max(1)
    shift, cells = np.zeros((len(is_free), mesh.dimension)), np.flatnonzero(is_folded)
    own = cache(lambda cell: _tangents(mesh.nodes[cell, None], slopes))
    for _ in range(_STEPS):
        tangents = _tangents(shift[numbers[cells]], basis_slopes) + np.concatenate([*map(own, cells.tolist())], 2)
        shares = _determinants(tangents) / flat[cells, None]
        mean = np.maximum(shares[:, : len(weights)] @ weights / weights.sum(), _AIM)
        rows = np.flatnonzero(shares.min(1) < _ENOUGH * mean)
        if not len(rows):
            break
        cells, worst, lack = cells[rows], shares[rows].argmin(1), (_AIM * mean - shares.min(1))[rows]
        # The determinant is linear in each entry, so a difference is its derivative.
        matrices = tangents[:, :, rows, worst]
        units = np.eye(mesh.dimension**2).reshape(*[mesh.dimension] * 4, 1)
        cofactors = _determinants(matrices[:, :, None, None] + units) - _determinants(matrices)
        gradient = np.einsum("idc,icn->cnd", cofactors / flat[cells], basis_slopes[:, worst])
        gradient = (freedom[numbers[cells]] @ gradient[..., None])[..., 0]
        norms = np.sqrt((gradient**2).sum((1, 2))) + 1e-100
        steps = gradient * (np.minimum(lack / norms, _REACH * widths[cells]) / norms)[:, None, None]
        counts = np.bincount(numbers[cells].ravel(), minlength=len(shift))
        np.add.at(shift, numbers[cells], steps / np.sqrt(counts[numbers[cells], None]))
        cells = np.flatnonzero((is_free & (counts > 0))[numbers].any(1))
    vertices = mesh.vertices + shift[: len(mesh.vertices)]
    return replace(mesh, vertices=vertices, nodes=mesh.nodes + basis @ shift[numbers])


def _straight(mesh: Mesh) -> Array:
    return _determinants(np.diff(mesh.vertices[mesh.cells], axis=1).T)


def _samples(mesh: Mesh) -> tuple[Array, Array]:
    """The basis's slopes, [reference axis, point, node], at the nodes of a rule and then on a lattice; the weights."""
    import basix

    element = lagrange(mesh.dimension, mesh.degree)
    points, weights = basix.make_quadrature(element.cell_type, mesh.degree + 1)
    if mesh.degree > 1:
        points = np.vstack([points, lagrange(mesh.dimension, min(mesh.degree + 2, 8)).points])
    return element.tabulate(1, points)[1:, :, :, 0], weights


def _tangents(nodes: Array, slopes: Array) -> Array:
    """[reference axis, axis, cell, point]"""
    return np.tensordot(nodes.transpose(2, 0, 1), slopes, (2, 2)).transpose(2, 0, 1, 3)


def _determinants(m: Array) -> Array:
    """Over the first two axes. LAPACK takes ten times as long for so many small matrices."""
    if len(m) == 2:
        return np.asarray(m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0])
    return np.asarray(sum(m[0, i] * (m[1, i - 2] * m[2, i - 1] - m[1, i - 1] * m[2, i - 2]) for i in range(3)))
