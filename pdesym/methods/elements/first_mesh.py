"""The first mesh and degree, from the tolerance and what the spec shows to be singular or narrow."""

import math
from dataclasses import replace

import numpy as np

from pdesym.geometry.bisection import GRADING, bisected, parted
from pdesym.geometry.mesh import Mesh
from pdesym.geometry.search import Search
from pdesym.methods.elements.boundary_layers import with_boundary_layers
from pdesym.methods.elements.corners import corners_of
from pdesym.methods.elements.features import fixed_hiding_cells, with_room
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.refinement import HIGHEST, layered, may_shrink, source_vertices
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements, Space
from pdesym.problem.meshing import geometry_error, mesh_of
from pdesym.problem.record import Problem
from pdesym.problem.weak_form import WeakForm
from pdesym.solver.context import Context

ACROSS = {1: (32, 32, 1000), 2: (8, 8, 150), 3: (4, 10, 30)}
"""Cells along the domain's diagonal: the fewest, the most for thin walls, and the most for short waves."""
PHASE = 0.5
"""The radians of a wave that a cell takes for each degree. At least pi points are needed for each wavelength."""
GEOMETRY = {1: 1.0, 2: 1e-3, 3: 0.1}
"""By dimension, the part of the tolerance by which the maps may miss a curved surface. Degrees are cheap in 2D."""


def first_degree(form: WeakForm, tol: float) -> int:
    """Each degree gives about a digit in the plane. In space it costs more. Many waves call for high degrees."""
    digits = -math.log10(tol) + 3 * (form.wavenumber * _diagonal(form.problem) > 4 * math.pi)
    is_plane = len(form.problem.space) < 3
    return int(np.clip(2.6 + digits, 5, 10).round() if is_plane else np.clip(2 + digits / 2, 4, 6))


def _diagonal(problem: Problem) -> float:
    return float(np.linalg.norm(np.ptp(problem.bounds[:, : len(problem.space)], axis=0)))


def _sizes(form: WeakForm, degree: int) -> tuple[float, float]:
    """Of the largest cell: in a part with thin walls, and in any."""
    size, thin, shortest = _diagonal(form.problem) / np.array(ACROSS[len(form.problem.space)])
    size = np.clip(PHASE * degree / max(form.wavenumber, 1e-300), shortest, size)
    return float(min(thin, size)), float(size)


def first_mesh(context: Context, kernels: Kernels, accuracy: float) -> tuple[Tags, float]:
    """With the error of its curved cells, which aims at `accuracy`."""
    form, tol = kernels.form, context.settings.tol
    mesh, error = _curved(form.problem, _sizes(form, degree := first_degree(form, tol)), accuracy)
    periodic = tuple(axis for axis, x in enumerate(form.problem.symbols) if x in form.problem.fields[0].periodic)
    tags = Tags.of(form, replace(mesh, periodic=periodic))
    if form.multipliers and mesh.dimension == 3:
        tags = _without_corner_cells(tags)
    if kernels.is_linear or form.evolution:
        space = Space(Search(tags.mesh), tags.lives, (1,) * len(tags.lives))
        theta = context.like.new_zeros(len(space))
        for span, offset in zip(space.spans, () if kernels.is_linear else context.scales.offset.tolist()):
            theta[span] = offset
        tags = with_boundary_layers(tags, kernels, Elements(space, theta, context.guesses), degree)
    while (hiding := fixed_hiding_cells(tags) & may_shrink(tags.mesh)).any():
        tags = with_room(tags.refined(bisected(tags.mesh, hiding)))
    corners, halvings = corners_of(tags), math.log(tol) / math.log(GRADING)
    # A layer gains the power 2a of its ratio at a corner, and 2 - d/2 at a point source, or 2 more in a plate.
    count = round(halvings / (1.4 if mesh.dimension == 2 else 2.5 if len(form.equations) > 1 else 9))
    count *= form.is_linear_in_gradients  # Or else steep gradients may turn a material inside out.
    tags = layered(tags, corners.ridges[corners.is_singular], np.full(int(corners.is_singular.sum()), count))[0]
    sources, power = source_vertices(tags)[:, None], 2 - mesh.dimension / 2 + 2 * form.has_supports
    return layered(tags, sources, np.full(len(sources), max(0, round(halvings / power) - 1) * (mesh.dimension > 1)))[
        0
    ], error


def _without_corner_cells(tags: Tags) -> Tags:
    """A tetrahedron with three faces on walls has a pressure that no velocity feels, at every degree."""
    is_wall = tags.is_held.any(0)
    vertices = tags.mesh.cells[is_wall & (is_wall.sum(1, keepdims=True) > 2)]
    return tags.refined(parted(tags.mesh, vertices[:, None]))


def _curved(problem: Problem, sizes: tuple[float, float], accuracy: float) -> tuple[Mesh, float]:
    """A degree gains about a digit."""
    dimension, least = len(problem.space), math.inf
    degree = max(4, math.ceil(dimension - 1 - math.log10(accuracy)))
    for extra, curvature in ((0, 1.0), (1, 2.0), (4, 4.0)):
        mesh = mesh_of(problem, sizes[1], min(degree + extra, HIGHEST[dimension] + 1), curvature, sizes[0])
        error = geometry_error(problem, mesh) if mesh.degree > 1 else 0.0
        if error < least / 2:
            best, least = mesh, error
        else:  # As at the tip of a cone.
            break
        if error <= accuracy:
            break
    return best, least
