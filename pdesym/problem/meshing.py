"""A problem's first mesh, and which of a mesh's cells and facets lie in a place."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.errors import Diagnostic, PdesymError, SpecError, UnsupportedError
from pdesym.geometry.cad import triangulate
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.mesh import Facets, Mesh, lagrange
from pdesym.geometry.own_mesh import ends_match, own_mesh
from pdesym.geometry.shapes import Box, Shape
from pdesym.geometry.solid import Primitive
from pdesym.problem.discontinuities import roots
from pdesym.problem.drawing import drawing_of
from pdesym.problem.membership import covers
from pdesym.problem.record import Place, Problem

_GENERIC = np.sqrt([5, 6, 7, 8])
"""Weights of the corners for a point near the middle, which no symmetry puts on another surface."""
_NEAR = 0.05
"""An inner facet on a surface is nearer to it than this part of its own size."""


def why_not_meshed(problem: Problem) -> Diagnostic | None:
    try:
        drawing_of(problem)
    except UnsupportedError as error:
        return error.diagnostics[0]
    return None


def mesh_of(problem: Problem, size: float, degree: int, curvature: float = 1, least: float | None = None) -> Mesh:
    """A coarse mesh that follows every region, place and jump, with maps of this degree if anything is curved.

    `size` is that of the largest cell, and `curvature` the number of cells to a radius of curvature. Down to `least`,
    a solid's cells are at most twice as large as its walls are thick.
    """
    drawing = drawing_of(problem)
    if len(problem.space) == 1:
        return _intervals(problem, size)
    try:
        mesh = own_mesh(drawing) or triangulate(drawing, (least or size, size), degree, curvature)
    except PdesymError as error:
        fix = "look for parts that only touch, or are very thin; or use: option method = collocation"
        raise SpecError(Diagnostic(problem.space[0].position, f"this domain will not mesh: {error}", fix)) from None
    for c in (problem.space[axis] for axis in drawing.periodic if not ends_match(mesh, axis)):
        message = f"{c.name} is periodic, but the domain's sides at its two ends are not copies of each other"
        raise SpecError(Diagnostic(c.position, message, "whatever cuts one of the two must cut the other alike"))
    return mesh


def _intervals(problem: Problem, size: float) -> Mesh:
    drawing, bounds = drawing_of(problem), problem.bounds[:, 0]
    cuts = [x for (x,) in drawing.points]
    for leaf in _leaves(*(cut.shape for cut in drawing.cuts)):
        cuts += (
            roots(leaf.expression, problem.space[0]) if isinstance(leaf, LevelSet) else np.ravel(leaf.extent).tolist()
        )
    ends = np.sort(np.clip([*bounds, *cuts], *bounds))
    ends = ends[np.diff(ends, append=np.inf) > 1e-12 * np.ptp(bounds)]
    x = np.unique(np.concatenate([np.linspace(a, b, 1 + math.ceil((b - a) / size)) for a, b in pairwise(ends)]))
    return Mesh.straight(x[:, None], np.array([*pairwise(range(len(x)))]))


def cells_in(problem: Problem, region: Place, mesh: Mesh) -> Flags:
    weights = _GENERIC[: mesh.dimension + 1] / _GENERIC[: mesh.dimension + 1].sum()
    x = mesh.mapped(np.arange(len(mesh)), np.tile(weights[1:], (len(mesh), 1)))
    return covers(replace(problem, shape=None), region, _completed(problem, region, x))


def facets_in(problem: Problem, place: Place, mesh: Mesh, facets: Facets) -> Flags:
    """Each facet is judged by one point, which is first moved onto the true surface that the facet stands for."""
    if mesh.dimension == 1:
        return covers(problem, place, _completed(problem, place, mesh.centres_of(facets)))
    box, space = _box(problem), problem.symbols[: mesh.dimension]
    planes = _leaves(*(LevelSet(x - at, space, box.ranges) for x, at in place.fixed_coordinates if x in space))
    inner = planes or _leaves(place.surface if place.surface != problem.shape else None)
    outer = _outer_surfaces(problem)
    surfaces, (found, rows) = [*outer, *inner], _candidates(outer, inner, mesh, facets)
    if not found.any():
        return found
    gaps = _gaps(surfaces, x := _samples(mesh, facets[found], 1), rows, mesh, len(outer))
    nearest, is_on, moved = gaps.argmin(0), np.isfinite(gaps.min(0)), x[:, 0].copy()
    for number in np.unique(nearest[is_on]):
        mine, surface = is_on & (nearest == number), surfaces[number]
        for _ in range(4):  # Newton's method, as a level's distance is right to first order only.
            own = moved[mine, : surface.dimension]
            if np.abs(distance := surface.distance(own)).max() <= surface.slack(0) + surface.roughness / 16:
                break
            moved[mine, : surface.dimension] -= distance[:, None] * surface.gradient(own)
    is_on[is_on] = covers(problem, place, _completed(problem, place, moved[is_on]))
    found[found] = is_on
    return found


def geometry_error(problem: Problem, mesh: Mesh) -> float:
    """The largest distance of a facet from the surface that it stands for, over that surface's radius of curvature."""
    cuts = [cut.shape for cut in drawing_of(problem).cuts if not (cut.is_imprint or cut.is_marker)]
    inner = _leaves(*cuts)
    surfaces, worst = [*(outer := _outer_surfaces(problem)), *inner], 0.0
    for facets in mesh.facets[: 2 if inner else 1]:
        found, candidates = _candidates(outer, inner, mesh, facets)
        x = _samples(mesh, facets[found], steps := 5 if mesh.dimension == 2 else 3)
        gaps = _gaps(surfaces, x, candidates, mesh, len(outer))
        nearest, gap = gaps.argmin(0), gaps.min(0)
        if facets is mesh.facets[0] and np.isinf(gap).any():  # so far from a part's faces that it has no place
            return 1
        for number in np.unique(nearest[np.isfinite(gap)]):
            rows, surface = np.isfinite(gap) & (nearest == number), surfaces[number]
            own = x[rows][:, [1, steps + 1, -1], : surface.dimension]  # the lattice's corners
            normals = surface.gradient(own.reshape(-1, surface.dimension)).reshape(own.shape)
            bend = _spread(normals) / _spread(x[rows])
            worst = max(worst, (gap[rows] * np.maximum(bend, 1 / np.ptp(mesh.vertices, axis=0).max())).max())
    return float(worst)


def _box(problem: Problem) -> Box:
    return Box(tuple((c.low, c.high) for c in problem.space))


def _leaves(*shapes: Shape | None) -> list[Primitive]:
    return list(dict.fromkeys(leaf for shape in shapes if shape for leaf, _ in shape.leaves))


def _outer_surfaces(problem: Problem) -> list[Primitive]:
    is_whole = problem.shape and problem.shape.dimension == len(problem.space)
    return _leaves(problem.shape, None if is_whole else _box(problem))


def _completed(problem: Problem, place: Place, x: Array) -> Array:
    """With columns for time and params."""
    others = [float(place.fixed.get(c.symbol, (c.low + c.high) / 2)) for c in problem.coordinates[x.shape[1] :]]
    return np.column_stack([x, np.tile(others, (len(x), 1))])


def _spread(x: Array) -> Array:
    return np.asarray(np.linalg.norm(np.ptp(x, axis=1), axis=1))


def _samples(mesh: Mesh, facets: Facets, steps: int) -> Array:
    """[facet, point, axis]: a point near the middle, then a lattice that keeps off the edges."""
    count = mesh.dimension
    lattice = np.array([w for w in np.ndindex((steps + 1,) * count) if sum(w) == steps]) + 0.3
    weights = np.vstack([_GENERIC[:count], lattice])
    weights /= weights.sum(1, keepdims=True)
    x = np.empty((len(facets), len(weights), count))
    for side in range(count + 1):
        table = lagrange(count, mesh.degree).tabulate(0, np.insert(weights, side, 0, axis=1)[:, 1:].copy())[0, :, :, 0]
        x[facets.sides == side] = table @ mesh.nodes[facets.cells[facets.sides == side]]
    return x


def _candidates(outer: list[Primitive], inner: list[Primitive], mesh: Mesh, facets: Facets) -> tuple[Flags, Flags]:
    """The facets that may be on a surface, and for those a table [surface, facet].

    The outer surfaces bound the domain. An inner facet on another parts two cells across it.
    """
    _, one, other = mesh.facets
    beyond = np.full((len(mesh), mesh.dimension + 1), -1)
    beyond[one.cells, one.sides], beyond[other.cells, other.sides] = other.cells, one.cells
    across = beyond[facets.cells, facets.sides]
    sides = (surface.distance(mesh.centres[:, : surface.dimension]) < 0 for surface in inner)
    table = np.zeros((len(outer) + len(inner), len(facets)), bool)
    table[: len(outer)] = across < 0
    for row, is_inside in zip(table[len(outer) :], sides if (across >= 0).any() else ()):
        row[:] = (across >= 0) & (is_inside[facets.cells] != is_inside[across])
    return np.asarray(found := table.any(0)), table[:, found]


def _gaps(surfaces: list[Primitive], x: Array, candidates: Flags, mesh: Mesh, outer: int) -> Array:
    """[surface, facet]: how far apart they are, or infinity if the facet is plainly not on the surface."""
    gaps, sizes = np.full(candidates.shape, np.inf), _spread(x)
    reach = sizes[:, None] + _NEAR * np.ptp(mesh.vertices, axis=0).max()
    lower, upper = x[:, 0] - reach, x[:, 0] + reach
    for number, surface in enumerate(surfaces):
        low, high = surface.extent  # Of hundreds of holes, most are nowhere near a facet.
        rows = candidates[number] & ((upper[:, : len(low)] >= low) & (lower[:, : len(low)] <= high)).all(1)
        own = x[rows, :, : surface.dimension]
        gap = np.abs(surface.distance(own.reshape(-1, surface.dimension))).reshape(own.shape[:2]).max(1)
        gaps[number, rows] = gap if number < outer else np.where(gap < _NEAR * sizes[rows], gap, np.inf)
    return gaps
