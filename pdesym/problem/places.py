"""The points of a Place: which they are, a uniform sample of them, and a rule to integrate over them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.geometry import patches, slicing
from pdesym.geometry.implicit import Extrusion, ImplicitDomain
from pdesym.geometry.rules import MAX_RULE, choose
from pdesym.geometry.schemes import Gauss, Stratified
from pdesym.geometry.shapes import Ball, Difference, Intersection, Shape, Union
from pdesym.geometry.solid import TOLERANCE
from pdesym.problem.membership import TYPED, covers, predicate_of, selects, slack_of
from pdesym.problem.mesh_rules import mesh_rule
from pdesym.problem.record import Place, Problem

__all__ = ["TYPED", "Points", "covers", "is_empty", "quadrature", "sample", "scattered"]


@dataclass(frozen=True)
class Points:
    """One point a row, with a column for each of the problem's coordinates."""

    x: Array
    normal: Array | None
    """Outward unit normals, if the place has a surface."""
    weight: Array
    """Those of a sample are equal and sum to 1."""
    error: float = 0
    """The relative error of a rule's geometry, which no order lessens."""


def scattered(problem: Problem, place: Place, count: int) -> Array:
    """A sample that is the same at every call."""
    return sample(problem, place, count, np.random.default_rng(0)).x


def is_empty(problem: Problem, place: Place) -> bool:
    """Whether the place has no extent in its own dimension: shapes that only touch share no volume."""
    return not len(scattered(problem, place, 1))


def sample(problem: Problem, place: Place, n: int, rng: np.random.Generator, box: Array | None = None) -> Points:
    """`n` uniform points of the place within `box` [low or high, coordinate], or none if the place misses it.

    There are fewer only if the place is a few isolated points, or a tiny part of a shape of many dimensions.
    """
    x = np.empty((0, len(problem.coordinates)))
    for domain in _domains(problem, place, problem.bounds if box is None else box) if n else ():
        if len(x := _draw(domain, _covering_balls(problem, place), n, rng)):
            break
    return _points(place, x, np.ones(len(x)) / max(len(x), 1))


def quadrature(problem: Problem, place: Place, order: int, box: Array | None = None) -> Points:
    """Nodes and weights over the free space coordinates, in the flat measure, within `box`.

    `order` counts the Gauss nodes along each smooth piece. Time and params that are not fixed are in the middle.
    """
    box = np.array(problem.bounds if box is None else box, dtype=float)
    fixed, count = place.fixed, len(problem.space)
    for axis, symbol in enumerate(problem.symbols[count:], count):
        box[:, axis] = float(fixed[symbol]) if symbol in fixed else box[:, axis].mean()
    x, weight = box[:0], np.empty(0)
    has_sheets = any(shape.walls.sheets for shape in _shapes(problem, place))
    if has_sheets and (found := mesh_rule(problem, place, order, box)):
        x = np.column_stack([found[0], np.tile(box[0, count:], (len(found[0]), 1))])
        return replace(_points(place, np.clip(x, *box), found[1]), error=found[2])
    for domain in _domains(problem, place, box):
        is_section = domain.surface and len(domain.surface.axes) > 1 and not domain.surface.walls.sheets
        if is_section and place.surface and place.surface.walls.sheets:
            raise PdesymError("an integral along a section of this shape's surface is not supported")
        x, weight = slicing.rule(domain, Gauss(order), _covering_balls(problem, place))
        if len(x):
            break
    return _points(place, np.clip(x, *box), weight)


def _points(place: Place, x: Array, weight: Array) -> Points:
    if place.surface is None:
        return Points(x, None, weight)
    normal = np.zeros_like(x)
    if len(x):
        normal[:, : place.surface.dimension] = place.surface.normal(x)
    return Points(x, normal, weight)


def _draw(domain: ImplicitDomain, balls: list[Array], n: int, rng: np.random.Generator) -> Array:
    """By rejection, or where that finds too little, from a rule that follows the walls."""
    domain = domain.pruned()
    if domain.surface and not domain.surface.walls.exist:
        return domain.generic[:0]
    parts = patches.of_surface(domain) if domain.surface else patches.of_solid(domain, balls)
    if len(domain.free) == bool(domain.surface):
        x = np.concatenate([domain.generic[:0], *(part.box[:1] for part in parts)])
        return x[domain.member(x)]
    # Slicing a solid with sheets costs a search for roots on every line.
    is_swept = not domain.surface and any(len(e.axes) > 2 and e.walls.sheets for e in domain.extrusions)
    is_sliced = len(domain.coupled) <= slicing.MOST_AXES and not is_swept
    most = (16 * n + 2048) * (8 if len(domain.coupled) > 2 else 1) + (0 if is_sliced else MAX_RULE)
    count = max(n, 512 if domain.surface and domain.surface.walls.levels else 32) if domain.coupled else n
    while True:
        x = patches.scatter(domain, parts, count, rng)[0]
        if len(x) >= n or count >= most or not domain.coupled or not parts or (not len(x) and len(domain.coupled) < 3):
            break
        count = min(most, int(count * (1.05 * n + 8) / max(len(x), 0.5)))
    count = 4 * n + 16
    while len(x) < n and is_sliced and domain.coupled and parts and count < 64 * n + MAX_RULE:
        nodes, weight = slicing.rule(domain, Stratified(count, rng))
        if not len(nodes):
            break
        x = np.clip(nodes[np.unique(choose(weight, (np.arange(n) + rng.random()) / n)[0])], *domain.box)
        count *= 4
    return x[((np.arange(n) + rng.random()) * len(x) / n).astype(int)] if len(x) > n else x


def _parts(place: Place) -> Iterator[Place]:
    yield place
    for other in place.without:
        yield from _parts(other)


def _shapes(problem: Problem, place: Place) -> list[Shape]:
    shapes = [problem.shape, *(shape for part in _parts(place) for shape in (part.inside, part.surface, *part.on))]
    return [shape for shape in shapes if shape]


def _domains(problem: Problem, place: Place, box: Array) -> Iterator[ImplicitDomain]:
    """The place within the box. A surface with a fixed coordinate is its flat piece there, or else its section."""
    slack = slack_of(problem, TOLERANCE)
    is_apart = (box[0] > problem.bounds[1] + slack) | (box[1] < problem.bounds[0] - slack)
    if is_apart.any() or place.predicate is sp.false:
        return
    fixed = {int(axis): float(box[0, axis]) for axis in np.flatnonzero(box[0] == box[1])}
    fixed |= {problem.symbols.index(symbol): float(value) for symbol, value in place.fixed_coordinates}
    box = np.clip(box, *problem.bounds)
    if any(not box[0, axis] - slack[axis] <= value <= box[1, axis] + slack[axis] for axis, value in fixed.items()):
        return
    if any(axis not in fixed for axis in np.flatnonzero(box[0] >= box[1])):
        return
    predicates = [predicate_of(p.predicate, problem.coordinates) for p in _parts(place) if p.predicate is not sp.true]
    extents = [shape.extent for shape in (place.inside, place.surface, *place.on) if shape]
    for extent in extents + [predicate.extent for predicate in predicates if predicate.condition == place.predicate]:
        own = box[:, : extent.shape[1]]
        narrow = np.clip(own, *extent).clip(*own)
        own[:] = np.where(narrow[1] - narrow[0] > slack[: own.shape[1]], narrow, own)
    walls = {shape: Extrusion(tuple(range(shape.dimension)), shape.walls) for shape in _shapes(problem, place)}
    slack = np.where(box[1] > box[0], np.minimum(slack, 1e-4 * (box[1] - box[0])), slack)
    extrusions = (*walls.values(), *(extrusion for predicate in predicates for extrusion in predicate.extrusions))
    member = partial(selects, problem, place, tolerance=TOLERANCE, domain=problem.shape)
    domain = ImplicitDomain(box, slack, member, extrusions, walls[place.surface] if place.surface else None)
    for axis, value in fixed.items():
        domain = domain.sliced(axis, value)
    if place.surface and min(fixed, default=len(slack)) < place.surface.dimension:
        yield replace(domain, surface=None)
    if not domain.surface or domain.surface.axes:
        yield domain


def _covering_balls(problem: Problem, place: Place) -> list[Array]:
    """Sets of balls that hold the place. In many dimensions a ball is a vanishing part of its bounding box."""

    def balls(shape: Shape | None) -> list[Array]:
        if isinstance(shape, Union):
            return [np.vstack([left, right]) for left in balls(shape.left)[:1] for right in balls(shape.right)[:1]]
        if isinstance(shape, Intersection | Difference):
            return balls(shape.left) + (balls(shape.right) if isinstance(shape, Intersection) else [])
        return [shape.walls.spheres] if isinstance(shape, Ball) and shape.dimension > slicing.MOST_AXES else []

    return balls(problem.shape) + balls(place.inside)
