"""Conforming refinement of a mesh. A child's map is its parent's, so the curved geometry stays as it is."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.mesh import Mesh, barycentric, lagrange

GRADING = 0.2
"""The ratio of one layer to the next. Babuška and Guo's best is 0.17."""


@dataclass(frozen=True)
class Refinement:
    mesh: Mesh
    parents: Ints
    sides: Ints
    """[cell, side]: the side of the parent that it lies in, or -1."""


def bisected(mesh: Mesh, marked: Flags) -> Refinement:
    """Rivara's longest-edge bisection, of the longer edges of the marked cells."""
    own, twins = mesh.edges[1], _twins(mesh)
    lengths, own = _lengths(mesh)[twins], twins[own]
    longest, is_cut = own[np.arange(len(own)), lengths[own].argmax(1)], np.zeros(len(lengths), bool)
    is_cut[own[marked[:, None] & (3 * lengths[own] > 2 * lengths[longest, None])]] = True
    while not is_cut[needed := longest[is_cut[own].any(1)]].all():
        is_cut[needed] = True
    return _split(mesh, np.where(is_cut[twins], 1 / 2, 0))


def parted(mesh: Mesh, ridges: Ints) -> Refinement:
    """With every other edge halved that joins two of these vertices or edges [ridge, vertex]."""
    edges, count = mesh.edges[0], len(mesh.vertices)
    is_ridge = np.isin(edges @ [count, 1], ridges[:, 0] * count + ridges[:, -1])
    twins = _twins(mesh)
    is_cut = _on(mesh, ridges)[edges].all(1) & ~np.isin(twins, twins[is_ridge])
    return _split(mesh, np.where(is_cut, 1 / 2, 0))


def graded(mesh: Mesh, singular: Ints) -> Refinement:
    """With one more layer round these vertices, and so round any edge that joins two of them."""
    first, second = _on(mesh, singular)[mesh.edges[0]].T
    return _split(mesh, np.where(first == second, 0, np.where(first, GRADING, 1 - GRADING)))


def _on(mesh: Mesh, vertices: Ints) -> Flags:
    twins = mesh.representatives(mesh.vertices)
    return np.isin(twins, twins[vertices])


def _twins(mesh: Mesh) -> Ints:
    return mesh.representatives(mesh.vertices[mesh.edges[0]].mean(1))


def _lengths(mesh: Mesh) -> Array:
    return np.asarray(np.linalg.norm(np.diff(mesh.vertices[mesh.edges[0]], axis=1)[:, 0], axis=1))


def _split(mesh: Mesh, shares: Array) -> Refinement:
    """Cut each edge at its share, if that is not zero. Every cell takes the longest first, so neighbours match."""
    (edges, own), dimension, count = mesh.edges, mesh.dimension, len(mesh.vertices)
    cut = np.flatnonzero(shares)
    twins = _twins(mesh)[cut]
    cut = cut[np.lexsort([twins, -_lengths(mesh)[twins]])]
    turns = np.full(len(edges), len(cut))
    turns[cut] = np.arange(len(cut))
    pairs = np.array([*combinations(range(dimension + 1), 2)])
    cells, parents, pending = mesh.cells.copy(), np.arange(len(mesh)), turns[own]
    corners = np.tile(np.eye(dimension + 1), (len(mesh), 1, 1))
    while len(rows := np.flatnonzero(pending.min(1) < len(cut))):
        turn, (first, second) = pending[rows].min(1), pairs[pending[rows].argmin(1)].T
        share = shares[cut[turn], None]
        point = (1 - share) * corners[rows, first] + share * corners[rows, second]
        siblings = len(cells) + np.arange(len(rows))
        cells, parents, pending = (np.concatenate([a, a[rows]]) for a in (cells, parents, pending))
        corners = np.concatenate([corners, corners[rows]])
        for children, corner in ((rows, first), (siblings, second)):
            cells[children, corner], corners[children, corner] = count + turn, point
            pending[children] = np.where((pairs == corner[:, None, None]).any(2), len(cut), pending[children])
    order = np.argsort(cells, axis=1)
    cells, corners = np.take_along_axis(cells, order, 1), np.take_along_axis(corners, order[:, :, None], 1)
    points = barycentric(lagrange(dimension, mesh.degree).points) @ corners
    nodes = points @ mesh.vertices[mesh.cells[parents]]
    is_new, is_curved = cells.max(1) >= count, mesh.is_curved[parents]
    nodes[~is_new] = mesh.nodes[parents[~is_new]]
    if len(bent := np.flatnonzero(is_new & is_curved)):
        _, first, kinds = np.unique(corners[bent].reshape(len(bent), -1), True, True, axis=0)
        for kind, cell in enumerate(bent[first]):
            table = lagrange(dimension, mesh.degree).tabulate(0, points[cell, :, 1:].copy())[0, :, :, 0]
            alike = bent[kinds.ravel() == kind]
            nodes[alike] = table @ mesh.nodes[parents[alike]]
    vertices = np.vstack([mesh.vertices, np.empty((len(cut), dimension))])
    vertices[cells[cells >= count]] = nodes[:, : dimension + 1][cells >= count]
    is_off = corners > 0
    lies_in = is_off.sum(1, keepdims=True) == is_off  # [cell, side, parent's side]: no other corner is off it
    sides = np.where(lies_in.any(2), lies_in.argmax(2), -1)
    return Refinement(replace(mesh, vertices=vertices, cells=cells, nodes=nodes), parents, sides)
