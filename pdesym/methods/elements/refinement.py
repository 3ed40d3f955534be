"""The first mesh, and the next: geometric layers round singular corners, and elsewhere a higher degree or bisection."""

import math
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.bisection import GRADING, bisected, graded, parted
from pdesym.geometry.mesh import Mesh
from pdesym.methods.elements.corners import corners_of
from pdesym.methods.elements.features import fixed_hiding_cells
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.tags import Tags
from pdesym.problem.meshing import geometry_error, mesh_of
from pdesym.problem.record import Problem
from pdesym.problem.weak_form import WeakForm, decline
from pdesym.training.marking import bulk

HIGHEST = {2: 12, 3: 7}
"""By dimension. Past these degrees a cell's matrix costs more than more cells would."""
ACROSS = 4
"""The fewest cells along the domain's diagonal."""
GEOMETRY = 0.03
"""The part of the tolerance by which the mesh may miss a curved surface."""
SMALLEST = 1e-10
"""Of the coordinates' size: a cell whose nodes still differ in several digits."""
LAYER = GRADING**1.3
"""By which a layer lowers the squared error in energy at a corner of 270 degrees."""
SLOW = 0.25
"""A cell is rough if its highest degree holds this part of the energy of the two highest."""
MOST_FEATURE_CELLS = 50_000


def first_degree(problem: Problem, tol: float) -> int:
    digits = -math.log10(tol)
    return int(
        np.clip(round(2.6 + digits), 5, 10) if len(problem.space) == 2 else np.clip(round(2.2 + digits / 2), 4, 6)
    )


def first_mesh(form: WeakForm, tol: float) -> tuple[Tags, float]:
    """With the error of its geometry."""
    problem, digits = form.problem, -math.log10(tol)
    size, degree = float(np.linalg.norm(np.ptp(problem.bounds, axis=0))) / ACROSS, max(3, math.ceil(1 + digits))
    for extra, curvature in ((0, 1.0), (2, 1.0), (3, 2.0), (4, 4.0)):
        mesh = mesh_of(problem, size, min(degree + extra, HIGHEST[len(problem.space)] + 1), curvature)
        if (error := geometry_error(problem, mesh) if mesh.degree > 1 else 0.0) <= GEOMETRY * tol:
            break
    periodic = tuple(axis for axis, x in enumerate(problem.symbols) if x in problem.fields[0].periodic)
    tags = Tags.of(form, replace(mesh, periodic=periodic))
    while (hiding := fixed_hiding_cells(tags) & _may_shrink(tags.mesh)).any():
        if len((tags := tags.refined(bisected(tags.mesh, hiding))).mesh) > MOST_FEATURE_CELLS:
            decline(form.equations[0].position, "features that are this narrow and this long")
    corners = corners_of(tags)
    layers = math.ceil(0.8 * digits) if mesh.dimension == 2 else round(digits / 2.5)
    tags = _layered(tags, corners.ridges[corners.is_singular], np.full(int(corners.is_singular.sum()), layers))
    sources = _source_vertices(tags)[:, None]
    return _layered(tags, sources, np.full(len(sources), math.ceil(digits))), error


def _source_vertices(tags: Tags) -> Ints:
    return _nearest(tags.mesh, np.array([x for e in tags.form.equations for x, _ in e.loads]))


def _nearest(mesh: Mesh, points: Array) -> Ints:
    return np.unique([np.linalg.norm(mesh.vertices - x, axis=1).argmin() for x in points]).astype(np.int64)


def _may_shrink(mesh: Mesh) -> Flags:
    return np.asarray(mesh.widths > SMALLEST * np.abs(mesh.vertices).max())


def _layered(tags: Tags, ridges: Ints, layers: Ints) -> Tags:
    """With this many more round each vertex or edge."""
    if layers.any():
        tags = tags.refined(parted(tags.mesh, ridges[layers > 0]))
    for layer in range(layers.max(initial=0)):
        vertices = np.setdiff1d(ridges[layers > layer], tags.mesh.cells[~_may_shrink(tags.mesh)])
        tags = tags.refined(graded(tags.mesh, vertices))
    return tags


def excess_of(tags: Tags, fit: Fit, errors: Array, reduction: float) -> Array:
    """[kind, cell]: by what factor the squared errors in L2 and in energy are too large, by bulk marking.

    The error that a corner spreads is the square of that in energy. The energy is infinite at a point source and where
    the given values jump, so there only L2 counts.
    """
    mesh, tails = tags.mesh, fit.tails[:2].copy()
    tails[1, :, np.isin(mesh.cells, np.append(_source_vertices(tags), _nearest(mesh, fit.conflicts))).any(1)] = 0
    shares = tails / tails.sum(2, keepdims=True).clip(1e-300)
    indicators = np.nan_to_num(errors**2 @ shares) + 1e-300
    least = [row[bulk(np.sqrt(row), 1 - left)].min() for row, left in zip(indicators, (reduction**2, reduction))]
    return np.asarray(indicators / np.array(least)[:, None])


def refined(tags: Tags, degree: int, fit: Fit, excess: Array, reduction: float, wants_degree: bool) -> tuple[Tags, int]:
    mesh, corners, worst = tags.mesh, corners_of(tags), excess.max(0) * _may_shrink(tags.mesh)
    decay = np.nan_to_num(fit.tails[1] / fit.tails[2].clip(1e-300))[fit.tails[1].argmax(0), np.arange(len(mesh))]
    points = np.append(_source_vertices(tags), _nearest(mesh, fit.conflicts) if mesh.dimension == 2 else []).astype(int)
    ridges = np.vstack([corners.ridges, points[:, None].repeat(corners.ridges.shape[1], 1)])
    is_singular = np.append(corners.is_singular, np.ones(len(points), bool))
    if mesh.dimension == 3:
        is_singular |= np.isin(ridges, _nearest(mesh, fit.conflicts)).all(1)
    at_vertex, rough_at_vertex = np.zeros((2, len(mesh.vertices)))
    np.maximum.at(at_vertex, mesh.cells, worst[:, None])
    np.maximum.at(rough_at_vertex, mesh.cells, (worst * (decay > SLOW))[:, None])
    needs = np.where(is_singular, at_vertex[ridges].min(1), rough_at_vertex[ridges].min(1))
    layers = np.where(needs >= 1, np.ceil(np.log(needs.clip(1) * 2) / -math.log(LAYER)), 0).astype(int)
    layers = layers.clip(max=4 if mesh.dimension == 2 else 1)
    worst[np.isin(mesh.cells, ridges[layers > 0]).any(1)] = 0
    more = 0
    if wants_degree or (worst >= 1).mean() > 0.2:
        more = min(HIGHEST[mesh.dimension] - degree, 2 if mesh.dimension == 2 and reduction < 0.2 else 1)
        worst *= (2 * decay).clip(max=1) ** more
    worst[fit.unresolved] = np.maximum(worst[fit.unresolved], 1)
    # Halving a cell lowers its squared error by up to four to the power of the degree.
    for _ in range(3):
        if not (worst >= 1).any():
            break
        refinement = bisected(tags.mesh, worst >= 1)
        shrunk = refinement.mesh.widths < 0.9 * tags.mesh.widths[refinement.parents]
        tags, worst = tags.refined(refinement), worst[refinement.parents] / 4.0**degree * shrunk
    if mesh.dimension == 3:
        after, wanted = corners_of(tags).ridges, ridges[layers > 0]
        after = after[_lies_on(tags.mesh, after, wanted)]
        ridges = np.vstack([after, wanted[wanted[:, 0] == wanted[:, 1]]])
        layers = np.ones(len(ridges), int)
    return _layered(tags, ridges, layers), degree + more


def _lies_on(mesh: Mesh, pieces: Ints, ridges: Ints) -> Flags:
    """Bisection may have cut the ridges. Each piece then starts at a ridge's end, or follows one that does."""
    return np.asarray(
        np.isin(pieces, ridges).any(1) & (np.isin(pieces, ridges) | (pieces > ridges.max(initial=0))).all(1)
    )
