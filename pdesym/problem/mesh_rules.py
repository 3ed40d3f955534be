"""Quadrature on the cells or facets of a curved mesh, for shapes whose walls cannot be sliced exactly."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Ints
from pdesym.errors import SpecError
from pdesym.geometry.mesh import Mesh, barycentric, lagrange
from pdesym.geometry.rules import MAX_RULE, cube
from pdesym.problem import meshing
from pdesym.problem.record import Equation, Place, Problem

DEGREE = 10
"""With two cells to a radius of curvature, a surface is then right to about nine digits."""
ROUGHEST = 1e-6
"""Of a mesh's geometry error, which rules of different orders share and so hide. An integral's is far smaller."""


def mesh_rule(problem: Problem, place: Place, order: int, box: Array) -> tuple[Array, Array, float] | None:
    """Points of space, weights, and the mesh's relative error. None unless a mesh has cells or facets for the place."""
    space = problem.symbols[: len(problem.space)]
    later = {x: sp.Rational(value) for x, value in zip(problem.symbols[len(space) :], box[0, len(space) :].tolist())}
    limits = [x > sp.Rational(a) for x, a, low in zip(space, box[0].tolist(), problem.bounds[0]) if a > low]
    limits += [x < sp.Rational(b) for x, b, high in zip(space, box[1].tolist(), problem.bounds[1]) if b < high]
    place = _in_space(replace(place, predicate=sp.And(place.predicate, *limits)), later)
    found = _simplices(Problem(problem.space, (), (Equation(sp.S.Zero, sp.S.Zero, place),), problem.shape))
    if found is None:
        return None
    mesh, groups, error = found
    dimension, total = groups[0][1].shape[0] - 1, sum(len(cells) for cells, _ in groups)
    u, weight = cube(dimension, order, max(MAX_RULE // max(total, 1), 4**dimension + 1))
    rest = np.cumprod(np.column_stack([np.ones(len(u)), 1 - u[:, :-1]]), axis=1)  # Duffy's map onto the simplex
    points, weights = [], []
    for cells, corners in groups:
        table = lagrange(mesh.dimension, mesh.degree).tabulate(1, barycentric(u * rest) @ corners)[..., 0]
        tangents = np.einsum("ji,ipn->pjn", corners[1:] - corners[0], table[1:]) @ mesh.nodes[cells, None]
        points.append((table[0] @ mesh.nodes[cells]).reshape(-1, mesh.dimension))
        weights.append((np.sqrt(np.linalg.det(tangents @ tangents.swapaxes(2, 3))) * weight * rest.prod(1)).ravel())
    return np.concatenate(points), np.concatenate(weights), error


def _in_space(place: Place, later: dict[sp.Symbol, sp.Expr]) -> Place:
    fixed = tuple(face for face in place.fixed_coordinates if face[0] not in later)
    without = tuple(_in_space(other, later) for other in place.without)
    return replace(place, fixed_coordinates=fixed, predicate=place.predicate.subs(later), without=without)


@lru_cache(maxsize=16)
def _simplices(problem: Problem) -> tuple[Mesh, list[tuple[Ints, Array]], float] | None:
    """Cells, each set with the corners of the reference cell or of one of its facets."""
    place = problem.equations[0].place
    if len(place.fixed) + bool(place.surface) > 1 or meshing.why_not_meshed(problem):
        return None
    try:
        mesh = meshing.mesh_of(problem, np.ptp(problem.bounds, axis=0).max() / 2, DEGREE, 2)
    except SpecError:
        return None
    corners, error = np.eye(mesh.dimension + 1)[:, 1:], meshing.geometry_error(problem, mesh) if mesh.degree > 1 else 0
    if error > ROUGHEST:
        return None
    if place.is_interior:
        return mesh, [(np.flatnonzero(meshing.cells_in(problem, place, mesh)), corners)], error
    chosen = [facets[meshing.facets_in(problem, place, mesh, facets)] for facets in mesh.facets[:2]]
    cells = [np.concatenate([facets.cells[facets.sides == side] for facets in chosen]) for side in range(len(corners))]
    return mesh, [(own, np.delete(corners, side, 0)) for side, own in enumerate(cells)], error
