"""Weighted nodes on a domain, by iterated integration between the places where its slices change their form.

The idea is that of Saye, SIAM J. Sci. Comput. 37 (2015) A993. It finds a piece however thin, and it is of high order.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array
from pdesym.geometry import curves, patches, triangles
from pdesym.geometry.implicit import Extrusion, ImplicitDomain
from pdesym.geometry.rules import Rule, lattice
from pdesym.geometry.schemes import Scheme
from pdesym.geometry.sheets import Sheets
from pdesym.geometry.walls import Walls

MOST_AXES = 3
"""A domain that couples more axes than this gets scattered points."""
_MOST_FACETS = 2500
"""A mesh is sliced while its triangles times the heights of its corners are fewer."""


def rule(domain: ImplicitDomain, scheme: Scheme, covers: Sequence[Array] = ()) -> Rule:
    """Nodes over the domain's free axes, or over its surface. `covers` is as for `patches.of_solid`."""
    domain = domain.pruned()
    if domain.surface:
        return _surface(domain, scheme) if domain.surface.walls.exist else _joined(domain, [])
    if len(domain.coupled) > MOST_AXES:
        return patches.scatter(domain, patches.of_solid(domain, covers), scheme.count, scheme.rng)
    return scheme.across(_solid(domain, scheme), domain.box, domain.separable)


def _joined(domain: ImplicitDomain, rules: Sequence[Rule]) -> Rule:
    return np.concatenate([domain.generic[:0], *(x for x, _ in rules)]), np.concatenate([[], *(w for _, w in rules)])


def _solid(domain: ImplicitDomain, scheme: Scheme) -> Rule:
    x, weight = domain.generic, np.ones(1)
    if not domain.coupled:
        inside = domain.member(x)
        return x[inside], weight[inside]
    *outer, last = domain.coupled
    if len(outer) == 1:
        values, weight = _nodes(domain, outer[0], scheme)
        x = domain.embedded(values[:, None], outer)
    elif outer and _is_intricate(domain, last):
        low, high = domain.box[:, outer]
        count = scheme.count // 4 + 1
        x = domain.embedded(low + (high - low) * lattice(count, scheme.rng.random(2)), outer)
        weight = np.full(count, (high - low).prod() / count)
    elif outer:
        return _stacked(domain, last, scheme)
    line, start, stop = domain.chords(x, last)
    chord, share, part = scheme.along(stop - start)
    x = x[line[chord]]
    x[:, last] = start[chord] + share * (stop - start)[chord]
    return x, (weight[line] * (stop - start))[chord] * part


def _is_intricate(domain: ImplicitDomain, axis: int) -> bool:
    meshes = [b.walls.simplices[:, :, b.axes.index(axis)] for b in domain.extrusions if len(b.axes) == 3]
    return sum(len(heights) * len(np.unique(heights)) for heights in meshes) > _MOST_FACETS


def _stacked(
    domain: ImplicitDomain, axis: int, scheme: Scheme, stretch: Callable[[float], float] = lambda _: 1
) -> Rule:
    """A rule over the coupled axes from those of the slices across one of them."""
    box, layers = domain.box.copy(), []
    box[:, domain.separable] = domain.generic[:, domain.separable]
    domain = replace(domain, box=box)
    for value, weight in zip(*_nodes(domain, axis, scheme)):
        x, inner = rule(domain.sliced(axis, value), scheme)
        if len(x):
            layers.append((x, inner * weight * stretch(value)))
    return _joined(domain, layers)


def _surface(domain: ImplicitDomain, scheme: Scheme) -> Rule:
    assert domain.surface
    axes, walls = domain.surface.axes, domain.surface.walls
    if walls.sheets:
        others = Extrusion(axes, replace(walls, levels=(), sheets=()))
        rules = [scheme.across(_sheets(domain, s, scheme), domain.box, _others(domain)) for s in walls.sheets]
        x, weight = _joined(domain, rules)
        inside = domain.member(x)
        return _joined(domain, [(x[inside], weight[inside]), rule(replace(domain, surface=others), scheme)])
    if len(axes) == 2 and len(domain.coupled) > MOST_AXES:
        return patches.scatter(domain, patches.of_surface(domain), scheme.count, scheme.rng)
    if len(axes) == 2:
        extra = [axis for axis in domain.coupled if axis not in axes]
        found = _stacked(domain, extra[0], scheme) if extra else _curves(domain, scheme)
        return scheme.across(found, domain.box, domain.separable)
    flat = [rule(domain.solid().sliced(axis, value), scheme) for axis, value in domain.planes()]
    if len(axes) == 1:
        return _joined(domain, flat)
    if len(domain.coupled) > MOST_AXES:
        return _joined(domain, [*flat, patches.scatter(domain, patches.of_curved(domain), scheme.count, scheme.rng)])
    curved = [_sphere(domain, axes, sphere, scheme) for sphere in walls.spheres]
    if len(walls.simplices):
        curved.append(_triangles(domain, axes, scheme))
    return _joined(domain, [*flat, scheme.across(_joined(domain, curved), domain.box, domain.separable)])


def _others(domain: ImplicitDomain) -> list[int]:
    assert domain.surface
    return [axis for axis in domain.free if axis not in domain.surface.axes]


def _sheets(domain: ImplicitDomain, sheets: Sheets, scheme: Scheme) -> Rule:
    """Over the whole sheets within the box, so of low order wherever another wall crosses one."""
    assert domain.surface
    scheme = scheme.thinned(sheets.count)
    numbers, share, weight = scheme.along(sheets.sizes)
    u = share[:, None]
    if sheets.dimension == 3:
        line, across, inner = scheme.along(np.ones(len(u)))
        numbers, u, weight = numbers[line], np.column_stack([share[line], across]), weight[line] * inner
    x = domain.embedded(sheets.image(numbers, u), domain.surface.axes)
    within = ((x >= domain.box[0] - domain.slack) & (x <= domain.box[1] + domain.slack)).all(axis=1)
    return x[within], weight[within] * sheets.density(numbers[within], u[within])


def _curves(domain: ImplicitDomain, scheme: Scheme) -> Rule:
    pieces = curves.boundary(domain)
    number, share, part = scheme.along(pieces.lengths)
    return domain.embedded(pieces[number].at(share), domain.coupled), pieces.lengths[number] * part


def _sphere(domain: ImplicitDomain, axes: tuple[int, ...], sphere: Array, scheme: Scheme) -> Rule:
    """By Archimedes, area is the sphere's radius times angle times height."""
    height, radius = sphere[2:]
    alone = replace(domain, surface=Extrusion(axes, replace(Walls.none(3), spheres=sphere[None])))
    return _stacked(alone, axes[2], scheme, lambda z: radius / np.sqrt((radius - z + height) * (radius + z - height)))


def _triangles(domain: ImplicitDomain, axes: tuple[int, ...], scheme: Scheme) -> Rule:
    """Of high order unless a wall other than a face crosses a triangle."""
    corners = patches.facets(domain)
    for number, axis in enumerate(axes):
        for value in _sides(domain, axis)[1:-1]:
            corners = triangles.split(corners, number, value)
    areas = np.linalg.norm(triangles.area_vectors(corners), axis=1)
    scheme = scheme.thinned(len(corners))
    facet, s, outer = scheme.along(areas)
    line, t, inner = scheme.along(np.ones(len(s)))
    x = domain.embedded(triangles.at(corners[facet[line]], s[line], t), axes)
    inside = domain.member(x)
    return x[inside], ((2 * areas[facet] * s * outer)[line] * inner)[inside]


def _nodes(domain: ImplicitDomain, axis: int, scheme: Scheme) -> Rule:
    """Values along an axis, with weights, for the outer integral."""
    breaks = domain.breaks(axis, _changes(domain, axis))
    round_ = [b for b in domain.extrusions if len(b.axes) > 1 and axis in b.axes and not b.walls.are_flat]
    if round_ and len(domain.coupled) == 2:
        circles = [(b.walls.spheres[:, b.axes.index(axis)], b.walls.spheres[:, -1]) for b in round_]
        ends = [centre + sign * radius for centre, radius in circles for sign in (-1, 1)]
        breaks = _graded(breaks, np.concatenate(ends), domain.slack[axis])
    widths = np.diff(breaks)
    panel, share, part = scheme.along(widths, bool(round_), len(domain.coupled) > 2)
    return breaks[panel] + share * widths[panel], widths[panel] * part


def _graded(breaks: Array, singular: Array, slack: float) -> Array:
    """More breaks, so that no panel is much wider than its distance from a singular point outside it."""
    while len(singular):
        low, high = breaks[:-1], breaks[1:]
        gaps = low - singular[:, None], singular[:, None] - high
        below, above = (np.where(gap > slack, gap, np.inf).min(axis=0) for gap in gaps)
        near = 30 * np.minimum(below, above) < high - low
        if not near.any():
            break
        breaks = np.sort(np.append(breaks, np.where(below < above, low + 15 * below, high - 15 * above)[near]))
    return breaks


def _changes(domain: ImplicitDomain, axis: int) -> list[Array]:
    """The values along an axis at which slices across it change their form."""
    others = [other for other in domain.coupled if other != axis]
    if axis not in domain.coupled:
        return []
    if not others:
        return [e.crossings(domain.generic, axis, domain.box, domain.slack)[1] for e in domain.extrusions]
    if len(others) == 1:
        has_levels = any(len(extrusion.axes) == 2 and extrusion.walls.levels for extrusion in domain.extrusions)
        return [curves.corners(domain, axis), *(_folds(domain, axis, others[0]) if has_levels else [])]
    found = []
    whole = [extrusion.walls for extrusion in domain.extrusions if len(extrusion.axes) == 3]
    if whole:
        found.append(Walls.joined(whole).extremes(domain.coupled.index(axis)))
    for other in others:
        for side in _sides(domain, other):
            found += _changes(domain.solid().sliced(other, side).pruned(), axis)
    return found


def _sides(domain: ImplicitDomain, axis: int) -> Array:
    """The ends of the box along an axis, and the faces between."""
    return domain.breaks(axis, [b.walls.planes(b.axes.index(axis)) for b in domain.extrusions if axis in b.axes])


def _folds(domain: ImplicitDomain, axis: int, other: int) -> list[Array]:
    """Where the number of chords along the other axis changes, by repeated subdivision."""
    low, high = domain.box[:, axis, None] + np.array([[1], [-1]]) * 1e3 * domain.slack[axis]
    for steps in (64, *[8] * 12):
        values = np.linspace(low, high, steps + 1).T
        line = domain.chords(domain.embedded(values.reshape(-1, 1), [axis]), other)[0]
        counts = np.bincount(line, minlength=values.size).reshape(values.shape)
        row, column = (index[:64] for index in np.nonzero(np.diff(counts)))
        low, high = values[row, column], values[row, column + 1]
        if not len(low):
            break
    return [low]
