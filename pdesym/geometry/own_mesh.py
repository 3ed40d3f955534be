"""A Gmsh file's own cells as a problem's mesh."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from pdesym.arrays import Array
from pdesym.geometry.bisection import _split
from pdesym.geometry.cad import Drawing, is_convertible
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.mesh import Mesh, barycentric
from pdesym.geometry.parts import Part
from pdesym.geometry.quadrics import quadric
from pdesym.geometry.search import SLACK, Search
from pdesym.geometry.shapes import Box, Shape
from pdesym.geometry.solid import Primitive
from pdesym.geometry.sweeps import Placed

_SAME = 1e-9
"""Of the part's width. Gmsh places the nodes along a curve to about eleven digits."""


@lru_cache(maxsize=4)
def own_mesh(drawing: Drawing) -> Mesh | None:
    """None unless the cells follow all that is drawn, or do once split at points and planes.

    A plane through cells leaves slivers, so a part that can be meshed anew is not split by one.
    """
    mesh = _cells(part := drawing.shape)
    if not (mesh and isinstance(part, Primitive) and mesh.dimension == drawing.box.dimension):
        return None
    slack = _SAME * np.ptp(mesh.vertices, axis=0).max()
    leaves = dict.fromkeys(leaf for cut in drawing.cuts if not cut.is_marker for leaf, _ in cut.shape.leaves)
    for planes in (_planes(leaf) for leaf in leaves if leaf.whole != part):
        if planes is None:
            return None
        for plane in planes:
            heights = mesh.vertices[:, : len(plane) - 1] @ plane[:-1] - plane[-1]
            first, second = np.where(np.abs(heights) > slack, heights, 0)[mesh.edges[0]].T
            if (is_cut := first * second < 0).any():
                if is_convertible(part):
                    return None
                mesh = _split(mesh, is_cut * first / np.where(is_cut, first - second, 1)).mesh
    for point in drawing.points:
        mesh = _with_vertex(mesh, np.array(point))
    return mesh if all(ends_match(mesh, axis) for axis in drawing.periodic) else None


def _cells(shape: Shape | None) -> Mesh | None:
    if isinstance(shape, Placed) and (mesh := _cells(shape.original)):
        matrix, offset = shape.motion
    elif isinstance(shape, Part) and not shape.group and (mesh := shape.contents.mesh):
        matrix, offset = float(shape.scale) * np.eye(shape.dimension), np.zeros(shape.dimension)
    else:
        return None
    return replace(mesh, vertices=mesh.vertices @ matrix.T + offset, nodes=mesh.nodes @ matrix.T + offset)


def _planes(leaf: Primitive) -> Array | None:
    """[plane, unit normal and then offset], if it has no other walls."""
    if isinstance(leaf, Box):
        return np.column_stack([np.tile(np.eye(leaf.dimension), (2, 1)), leaf.extent.ravel()])
    if isinstance(leaf, LevelSet) and (slab := quadric(leaf)) and len(slab.radii) == 1:
        return np.array([[*slab.axes[0], slab.axes[0] @ slab.centre + side * slab.radii[0]] for side in (-1, 1)])
    return None


def _with_vertex(mesh: Mesh, point: Array) -> Mesh:
    """Each split puts the point on a facet of what held it, until that is a vertex."""
    for _ in range(mesh.dimension):
        (cell,), (reference,) = Search(mesh)(point[None])
        weights = barycentric(reference)
        if weights[(pair := np.sort(np.argsort(weights)[-2:]))].min() < SLACK:
            break
        is_cut = (mesh.edges[0] == mesh.cells[cell, pair]).all(1)
        mesh = _split(mesh, is_cut * weights[pair[1]] / weights[pair].sum()).mesh
    return mesh


def ends_match(mesh: Mesh, axis: int) -> bool:
    """Whether the two ends of an axis have the same facets."""
    from scipy.spatial import KDTree

    corners = mesh.vertices[mesh.corners_of(mesh.facets[0])]
    heights, slack = corners[:, :, axis], _SAME * np.ptp(mesh.vertices, axis=0).max()
    low, high = (corners[(np.abs(heights - end) < slack).all(1)].mean(1) for end in (heights.min(), heights.max()))
    gaps = KDTree(np.delete(low, axis, 1)).query(np.delete(high, axis, 1))[0]
    return 0 < len(low) == len(high) and bool((gaps < slack).all())
