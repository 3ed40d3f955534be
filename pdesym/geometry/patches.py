"""Simple sets that together hold a domain, each the image of the unit cube under a map that keeps points uniform."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdesym.arrays import Array
from pdesym.geometry import curves, triangles
from pdesym.geometry.implicit import Extrusion, ImplicitDomain
from pdesym.geometry.rules import Rule, choose, lattice
from pdesym.geometry.sheets import Sheets
from pdesym.geometry.walls import Walls


@dataclass(frozen=True, eq=False)
class Patch:
    """`image` takes `columns` of the cube's columns to the coordinates `axes`. The others fill the box.

    A point that an earlier patch already holds is NaN.
    """

    box: Array
    measure: float = 1.0
    axes: tuple[int, ...] = ()
    columns: int = 0
    image: Callable[[Array], Array] = lambda u: u

    @property
    def rest(self) -> list[int]:
        return [int(axis) for axis in np.flatnonzero(self.box[1] > self.box[0]) if axis not in self.axes]

    @property
    def size(self) -> float:
        return self.measure * float((self.box[1] - self.box[0])[self.rest].prod())

    def points(self, u: Array) -> Array:
        x, rest = np.repeat(self.box[:1], len(u), axis=0), self.rest
        x[:, rest] += u[:, self.columns : self.columns + len(rest)] * (self.box[1] - self.box[0])[rest]
        x[:, self.axes] = self.image(u[:, : self.columns])
        return x


def scatter(domain: ImplicitDomain, patches: Sequence[Patch], count: int, rng: np.random.Generator) -> Rule:
    """Scatter `count` points evenly over the patches, and keep those in the domain."""
    sizes = np.array([patch.size for patch in patches])
    if not sizes.any():
        return domain.generic[:0], np.empty(0)
    u = lattice(count, rng.random(max(1, *(patch.columns + len(patch.rest) for patch in patches))))
    owner, u[:, 0] = choose(sizes, u[:, 0])
    x = np.concatenate([patch.points(u[owner == number]) for number, patch in enumerate(patches)])
    low, high = domain.box
    x = np.clip(x[((x >= low - domain.slack) & (x <= high + domain.slack)).all(axis=1)], low, high)
    x = x[domain.member(x)]
    return x, np.full(len(x), sizes.sum() / count)


def of_solid(domain: ImplicitDomain, covers: Sequence[Array]) -> list[Patch]:
    """The box, or something smaller: each of `covers` is an array of balls that together hold the domain."""
    choices = [[Patch(domain.box)]]
    for balls in covers:
        if set(range(balls.shape[1] - 1)) <= set(domain.free):
            axes = tuple(range(balls.shape[1] - 1))
            choices.append([_round(domain.box, axes, ball, balls[:i]) for i, ball in enumerate(balls)])
    return min(choices, key=lambda patches: sum(patch.size for patch in patches))


def of_surface(domain: ImplicitDomain) -> list[Patch]:
    assert domain.surface
    axes, walls = domain.surface.axes, domain.surface.walls
    if len(axes) == 2:
        pieces = curves.boundary(domain)
        lengths = pieces.lengths

        def on_curves(u: Array) -> Array:
            number, share = choose(lengths, u[:, 0])
            return pieces[number].at(share)

        exact = [Patch(domain.box, lengths.sum(), axes, 1, on_curves)] if len(pieces) else []
        return exact + _of_levels(domain)
    flat = []
    for axis, value in domain.planes():
        box = domain.box.copy()
        if len(axes) > 1 and not len(walls.simplices):
            faces = walls.faces[(np.abs(walls.faces[:, :, axes.index(axis)] - value) <= domain.slack[axis]).all(axis=1)]
            box[:, axes] = np.clip([faces[:, 0].min(axis=0), faces[:, 1].max(axis=0)], *box[:, axes])
        box[:, axis] = value
        if (box[1] > box[0]).sum() == len(domain.free) - 1:
            flat.append(Patch(box))
    return flat + of_curved(domain) + _of_levels(domain) if len(axes) > 1 else flat


def _of_levels(domain: ImplicitDomain) -> list[Patch]:
    """Zero sets, as sheets or else as one crossing of each line along each axis. These are only roughly uniform."""
    assert domain.surface
    axes, levels = domain.surface.axes, domain.surface.walls.levels

    def on_sheets(sheets: Sheets, u: Array) -> Array:
        numbers, share = choose(sheets.sizes, u[:, 0])
        return sheets.image(numbers, np.column_stack([share, u[:, 1:]]))

    if all_sheets := domain.surface.walls.sheets:
        return [Patch(domain.box, s.sizes.sum(), axes, len(axes) - 1, partial(on_sheets, s)) for s in all_sheets]
    extrusion = Extrusion(axes, replace(Walls.none(len(axes)), levels=levels))
    low, high = domain.box[:, axes]

    def on_levels(number: int, u: Array) -> Array:
        x: Array = low + (high - low) * u
        line, at = extrusion.crossings(domain.embedded(x, axes), axes[number], domain.box, domain.slack)
        counts = np.bincount(line, minlength=len(x))
        chosen = counts.cumsum() - counts + (u[:, number] * counts).astype(int)
        x[:, number] = np.nan
        x[counts > 0, number] = at[line.argsort()[chosen[counts > 0]]]
        return x

    areas = [np.delete(high - low, number).prod() for number in range(len(axes) if levels else 0)]
    return [Patch(domain.box, area, axes, len(axes), partial(on_levels, number)) for number, area in enumerate(areas)]


def of_curved(domain: ImplicitDomain) -> list[Patch]:
    """The spheres and the triangles of a surface in three or more axes."""
    assert domain.surface
    axes, corners = domain.surface.axes, facets(domain)
    found = [(_cap if len(axes) == 3 else _round)(domain.box, axes, sphere) for sphere in domain.surface.walls.spheres]
    if not len(corners):
        return found
    areas = np.linalg.norm(triangles.area_vectors(corners), axis=1)

    def on_triangles(u: Array) -> Array:
        number, share = choose(areas, u[:, 0])
        return triangles.at(corners[number], np.sqrt(share), u[:, 1])

    return [*found, Patch(domain.box, areas.sum(), axes, 2, on_triangles)]


def facets(domain: ImplicitDomain) -> Array:
    """The triangles of a surface, cut to the box, without those that lie in the plane of a face."""
    assert domain.surface
    axes, corners = list(domain.surface.axes), domain.surface.walls.simplices
    if not len(corners):
        return corners
    for axis, value in domain.planes():
        corners = corners[(np.abs(corners[:, :, axes.index(axis)] - value) > domain.slack[axis]).any(axis=1)]
    box, slack = domain.box[:, axes], domain.slack[axes]
    for side in box:
        corners = np.where(np.abs(corners - side) <= slack, side, corners)
    corners = triangles.clipped(corners, box)
    areas = np.linalg.norm(triangles.area_vectors(corners), axis=1)
    return np.asarray(corners[areas > slack.min() * np.ptp(corners, axis=1).max(axis=1)])


def _cap(box: Array, axes: tuple[int, ...], sphere: Array) -> Patch:
    """The part of a sphere in space that lies within the ball round the box."""
    centre, radius = sphere[:-1], sphere[-1]
    offset, reach = box[:, axes].mean(axis=0) - centre, np.linalg.norm(np.diff(box[:, axes], axis=0)) / 2
    gap = max(float(np.linalg.norm(offset)), 1e-300)
    depth = float(np.clip(reach**2 - (gap - radius) ** 2, 0, 4 * gap * radius) / (2 * gap * radius or 1))
    frame = np.linalg.svd(offset[None])[2]
    frame[0] *= np.copysign(1, frame[0] @ offset)

    def image(u: Array) -> Array:
        drop, angle = depth * u[:, 0], 2 * np.pi * u[:, 1]
        ring = np.sqrt(drop * (2 - drop))
        local = np.column_stack([1 - drop, ring * np.cos(angle), ring * np.sin(angle)])
        return np.asarray(centre + radius * local @ frame)

    return Patch(box, 2 * np.pi * radius**2 * depth, axes, 2, image)


def _round(box: Array, axes: tuple[int, ...], sphere: Array, earlier: Array | None = None) -> Patch:
    """A sphere of any dimension, or with `earlier` its ball less those. A half that misses the box is left out."""
    centre, radius, count = sphere[:-1], sphere[-1], len(axes)
    side = (box[0, axes] >= centre).astype(int) - (box[1, axes] <= centre)
    area = 2 * math.pi ** (count / 2) / math.gamma(count / 2) * radius ** (count - 1) / 2.0 ** np.count_nonzero(side)

    def directions(u: Array) -> Array:
        size, angle = np.sqrt(-2 * np.log1p(-u[:, ::2])), 2 * np.pi * u[:, 1::2]  # Box and Muller's normal pairs
        normal = np.hstack([size * np.cos(angle), size * np.sin(angle)])[:, :count]
        return np.asarray(np.where(side, side * np.abs(normal), normal) / np.linalg.norm(normal, axis=1, keepdims=True))

    shell = Patch(box, area, axes, count + count % 2, lambda u: centre + radius * directions(u))
    if earlier is None:
        return shell

    def filled(u: Array) -> Array:
        x: Array = centre + radius * u[:, :1] ** (1 / count) * directions(u[:, 1:])
        x[(np.linalg.norm(x[:, None] - earlier[:, :-1], axis=2) < earlier[:, -1]).any(axis=1)] = np.nan
        return x

    return replace(shell, measure=area * radius / count, columns=shell.columns + 1, image=filled)
