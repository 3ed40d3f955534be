"""The corners of a plane mesh, or the edges of a solid one, at which the solution may not be smooth."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pdesym.arrays import Flags, Ints
from pdesym.methods.elements.tags import Tags

KINK = 0.05
"""In radians: facets that meet at a larger angle make a corner."""


@dataclass(frozen=True)
class Corners:
    ridges: Ints
    """[ridge, vertex]: one vertex in the plane, and two in space."""
    is_singular: Flags
    """Whether the gradient is likely to be unbounded there."""


def corners_of(tags: Tags) -> Corners:
    """Where the boundary of a material bends, or its condition changes."""
    mesh, facets, (_, one, other) = tags.mesh, tags.walls, tags.mesh.facets
    if mesh.dimension == 1:
        return Corners(np.zeros((0, 1), np.int64), np.zeros(0, bool))
    differ, count = tags.materials[one.cells] != tags.materials[other.cells], mesh.dimension
    vertices = mesh.corners_of(facets)
    ridges = vertices[:, [*combinations(range(count), count - 1)]].reshape(-1, count - 1)
    keys = np.column_stack([ridges, tags.materials[facets.cells].repeat(count)])
    order = np.lexsort(keys.T)
    pairs = np.flatnonzero(~np.diff(keys[order], axis=0).any(1))
    first, second, shared = facets[order[pairs] // count], facets[order[pairs + 1] // count], ridges[order[pairs]]
    normals = [
        mesh.normals_of(side, (mesh.cells[side.cells, :, None] == shared[:, None]).any(2)) for side in (first, second)
    ]
    angles = np.arccos((normals[0] * normals[1]).sum(1).clip(-1, 1))
    toward = mesh.vertices[mesh.corners_of(second)].mean(1) - mesh.vertices[shared].mean(1)
    is_reentrant = (angles > KINK) & ((toward * (normals[0] - normals[1])).sum(1) > 0)
    held, covered = (
        [table[:, s.cells, s.sides] != 0 for s in (first, second)] for table in (tags.is_held, tags.covered)
    )
    # At a right angle, a field that is held alone reflects smoothly. Several that are held together do not.
    is_clamped = np.maximum(held[0].sum(0), held[1].sum(0)) > 1
    is_mixed = (held[0] != held[1]).any(0) & (is_clamped | (angles < np.pi / 2 - KINK))
    is_inner = np.arange(len(facets)) >= len(facets) - 2 * int(differ.sum())
    is_mixed |= (angles > KINK) & is_inner[order[pairs] // count] & is_inner[order[pairs + 1] // count]
    is_corner = (angles > KINK) | (covered[0] != covered[1]).any(0)
    distinct, which = np.unique(shared[is_corner], axis=0, return_inverse=True)
    return Corners(distinct, np.bincount(which.ravel(), (is_reentrant | is_mixed)[is_corner], len(distinct)) > 0)
