"""The next mesh and degree: geometric layers round singular corners, and elsewhere a higher degree or bisection."""

import math

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.bisection import GRADING, bisected, graded, parted
from pdesym.geometry.mesh import Mesh
from pdesym.methods.elements.corners import corners_of
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.tags import Tags
from pdesym.training.marking import bulk

HIGHEST = {1: 12, 2: 12, 3: 7}
"""By dimension. Past these degrees a cell's matrix costs more than more cells would."""
SMALLEST = 1e-10
"""Of the coordinates' size: a cell whose nodes still differ in several digits."""
LAYER = GRADING
"""By which a layer lowers the squared error in energy at a crack, which is about the worst of common corners."""
SLOW = 0.25
"""A cell is rough if its highest degree holds this part of the energy of the two highest."""
WIDESPREAD = 0.2
"""If this part of the cells is marked, a higher degree is the cheaper cure."""


def source_vertices(tags: Tags) -> Ints:
    return _nearest(tags.mesh, np.array([x for e in tags.form.equations for x, _ in e.loads]))


def _nearest(mesh: Mesh, points: Array) -> Ints:
    return np.unique([np.linalg.norm(mesh.vertices - x, axis=1).argmin() for x in points]).astype(np.int64)


def may_shrink(mesh: Mesh) -> Flags:
    return np.asarray(mesh.widths > SMALLEST * np.abs(mesh.vertices).max())


def layered(tags: Tags, ridges: Ints, layers: Ints) -> tuple[Tags, Ints]:
    """With this many more round each vertex or edge. Also gives each cell's ancestor."""
    ancestors = np.arange(len(tags.mesh))
    for layer in range(-1, layers.max()) if layers.any() else ():
        wanted = ridges[layers > max(layer, 0)]
        wanted = wanted[~np.isin(wanted, tags.mesh.cells[~may_shrink(tags.mesh)]).any(1)]
        refinement = (parted if layer < 0 else graded)(tags.mesh, wanted)
        tags, ancestors = tags.refined(refinement), ancestors[refinement.parents]
    return tags, ancestors


def _indicators(tags: Tags, fit: Fit, errors: Array, unbounded: Ints, reduction: float) -> Array:
    """[kind, cell]: the squared errors in L2 and in energy, over what they may add up to.

    The error that spreads from a cell is the square of that in energy. The energy is infinite at a point source and
    where the given values jump, so there only L2 counts.
    """
    tails, weights = fit.tails, errors**2 / (errors**2).sum()
    energies = tails.energy * ~np.isin(tags.mesh.cells, unbounded).any(1)
    is_local = (tails.squares.sum(1) / (tails.norms * errors**2).clip(1e-300)).clip(max=1)
    shares = [table / table.sum(1, keepdims=True).clip(1e-300) for table in (tails.squares, energies)]
    found = np.array([weights * is_local @ shares[0] / reduction**2, weights @ shares[1] / reduction])
    return np.asarray(np.nan_to_num(found) * may_shrink(tags.mesh) + 1e-300)


def _excess(indicators: Array) -> Array:
    """Each cell's indicator over the least that bulk marking takes. Those left alone use up half of what is allowed."""
    least = [row[bulk(np.sqrt(row), 1 - 0.5 / row.sum())].min() if row.sum() > 1 else np.inf for row in indicators]
    return np.asarray((indicators / np.array(least)[:, None]).max(0))


def refined(
    tags: Tags, degree: int, fit: Fit, errors: Array, reduction: float, is_for_outputs: bool
) -> tuple[Tags, int]:
    """The fields' `errors` are to fall by the factor `reduction`."""
    mesh, corners, dimension = tags.mesh, corners_of(tags), tags.mesh.dimension
    sources, jumps = source_vertices(tags), _nearest(mesh, fit.conflicts)
    indicators = _indicators(tags, fit, errors, np.append(sources, jumps), reduction)
    decay = np.nan_to_num(fit.tails.energy / fit.tails.wider.clip(1e-300))
    decay, more = decay[errors.argmax()] if tags.lives.all() else decay.max(0), 0
    while degree + more < HIGHEST[dimension] and more < 4 - dimension:
        if not ((_excess(indicators) >= 1).mean() > WIDESPREAD or (is_for_outputs and not more)):
            break
        # The ratio of one degree's error to the next is nearer to one than the last was.
        indicators, more = indicators * (1.5 * decay).clip(max=1), more + 1
    excess = _excess(indicators)
    ridges = np.vstack([corners.ridges, sources[:, None].repeat(corners.ridges.shape[1], 1)])
    is_singular = np.append(corners.is_singular, np.ones(len(sources), bool)) | np.isin(ridges, jumps).all(1)
    worst, roughest = np.zeros((2, len(mesh.vertices)))
    np.maximum.at(worst, mesh.cells, excess[:, None])
    np.maximum.at(roughest, mesh.cells, (excess * (decay > SLOW))[:, None])
    needs = np.where(is_singular, worst[ridges].min(1), roughest[ridges].min(1))
    layers = np.where(needs >= 1, np.ceil(np.log(2 * needs.clip(1)) / -math.log(LAYER)), 0).astype(int)
    layers = layers.clip(max=np.where(ridges[:, 0] == ridges[:, -1], 5, 1))
    excess[np.isin(mesh.cells, ridges[layers > 0]).any(1)] = 0
    excess[fit.unresolved] = np.maximum(excess[fit.unresolved], 1)
    tags, ancestors = layered(tags, ridges, layers)
    excess = excess[ancestors]
    # Halving a cell lowers its squared error by up to four to the power of the degree.
    for _ in range(3):
        if (excess >= 1).any():
            refinement = bisected(tags.mesh, excess >= 1)
            tags, excess = tags.refined(refinement), excess[refinement.parents] / 4.0**degree
    return tags, degree + more
