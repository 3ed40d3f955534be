"""Weighted nodes on a scene, by iterated integration between the places where its slices change their form.

The idea is that of Saye, SIAM J. Sci. Comput. 37 (2015) A993. It finds a piece however thin, and it is of high order.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array
from pdesym.geometry import curves, patches, triangles
from pdesym.geometry.rules import Rule, lattice
from pdesym.geometry.scene import Barrier, Scene
from pdesym.geometry.spreads import Spread
from pdesym.geometry.walls import Walls

MOST_AXES = 3
"""A scene that ties more axes than this gets scattered points."""
_MOST_FACETS = 2500
"""A mesh is sliced while its triangles times the heights of its corners are fewer."""


def rule(scene: Scene, spread: Spread, covers: Sequence[Array] = ()) -> Rule:
    """Nodes over the scene's free axes, or over its surface. `covers` is as for `patches.of_solid`."""
    scene = scene.pruned()
    if scene.surface:
        return _surface(scene, spread) if scene.surface.walls.exist else _joined(scene, [])
    if len(scene.tied) > MOST_AXES:
        return patches.scatter(scene, patches.of_solid(scene, covers), spread.count, spread.rng)
    return spread.across(_solid(scene, spread), scene.box, scene.loose)


def _joined(scene: Scene, rules: Sequence[Rule]) -> Rule:
    return np.concatenate([scene.probe[:0], *(x for x, _ in rules)]), np.concatenate([[], *(w for _, w in rules)])


def _solid(scene: Scene, spread: Spread) -> Rule:
    x, weight = scene.probe, np.ones(1)
    if not scene.tied:
        inside = scene.member(x)
        return x[inside], weight[inside]
    *outer, last = scene.tied
    if len(outer) == 1:
        values, weight = _nodes(scene, outer[0], spread)
        x = scene.embedded(values[:, None], outer)
    elif outer and _is_intricate(scene, last):
        low, high = scene.box[:, outer]
        count = spread.count // 4 + 1
        x = scene.embedded(low + (high - low) * lattice(count, spread.rng.random(2)), outer)
        weight = np.full(count, (high - low).prod() / count)
    elif outer:
        return _stacked(scene, last, spread)
    line, start, stop = scene.chords(x, last)
    chord, share, part = spread.along(stop - start)
    x = x[line[chord]]
    x[:, last] = start[chord] + share * (stop - start)[chord]
    return x, (weight[line] * (stop - start))[chord] * part


def _is_intricate(scene: Scene, axis: int) -> bool:
    meshes = [b.walls.simplices[:, :, b.axes.index(axis)] for b in scene.barriers if len(b.axes) == 3]
    return sum(len(heights) * len(np.unique(heights)) for heights in meshes) > _MOST_FACETS


def _stacked(scene: Scene, axis: int, spread: Spread, stretch: Callable[[float], float] = lambda _: 1) -> Rule:
    """A rule over the tied axes from those of the slices across one of them."""
    box, layers = scene.box.copy(), []
    box[:, scene.loose] = scene.probe[:, scene.loose]
    scene = replace(scene, box=box)
    for value, weight in zip(*_nodes(scene, axis, spread)):
        x, inner = rule(scene.sliced(axis, value), spread)
        if len(x):
            layers.append((x, inner * weight * stretch(value)))
    return _joined(scene, layers)


def _surface(scene: Scene, spread: Spread) -> Rule:
    assert scene.surface
    axes, walls = scene.surface.axes, scene.surface.walls
    if len(axes) == 2 and len(scene.tied) > MOST_AXES:
        return patches.scatter(scene, patches.of_surface(scene), spread.count, spread.rng)
    if len(axes) == 2:
        extra = [axis for axis in scene.tied if axis not in axes]
        found = _stacked(scene, extra[0], spread) if extra else _curves(scene, spread)
        return spread.across(found, scene.box, scene.loose)
    flat = [rule(scene.solid().sliced(axis, value), spread) for axis, value in scene.planes()]
    if len(axes) == 1:
        return _joined(scene, flat)
    if len(scene.tied) > MOST_AXES:
        return _joined(scene, [*flat, patches.scatter(scene, patches.of_curved(scene), spread.count, spread.rng)])
    curved = [_sphere(scene, axes, sphere, spread) for sphere in walls.spheres]
    if len(walls.simplices):
        curved.append(_triangles(scene, axes, spread))
    return _joined(scene, [*flat, spread.across(_joined(scene, curved), scene.box, scene.loose)])


def _curves(scene: Scene, spread: Spread) -> Rule:
    pieces = curves.boundary(scene)
    number, share, part = spread.along(pieces.lengths)
    return scene.embedded(pieces[number].at(share), scene.tied), pieces.lengths[number] * part


def _sphere(scene: Scene, axes: tuple[int, ...], sphere: Array, spread: Spread) -> Rule:
    """By Archimedes, area is the sphere's radius times angle times height."""
    height, radius = sphere[2:]
    alone = replace(scene, surface=Barrier(axes, replace(Walls.none(3), spheres=sphere[None])))
    return _stacked(alone, axes[2], spread, lambda z: radius / np.sqrt((radius - z + height) * (radius + z - height)))


def _triangles(scene: Scene, axes: tuple[int, ...], spread: Spread) -> Rule:
    """Of high order unless a wall other than a face crosses a triangle."""
    corners = patches.facets(scene)
    for number, axis in enumerate(axes):
        for value in _sides(scene, axis)[1:-1]:
            corners = triangles.split(corners, number, value)
    areas = np.linalg.norm(triangles.area_vectors(corners), axis=1)
    spread = spread.thinned(len(corners))
    facet, s, outer = spread.along(areas)
    line, t, inner = spread.along(np.ones(len(s)))
    x = scene.embedded(triangles.at(corners[facet[line]], s[line], t), axes)
    inside = scene.member(x)
    return x[inside], ((2 * areas[facet] * s * outer)[line] * inner)[inside]


def _nodes(scene: Scene, axis: int, spread: Spread) -> Rule:
    """Values along an axis, with weights, for the outer integral."""
    breaks = scene.breaks(axis, _changes(scene, axis))
    round_ = [b for b in scene.barriers if len(b.axes) > 1 and axis in b.axes and not b.walls.are_flat]
    if round_ and len(scene.tied) == 2:
        ends = [
            b.walls.spheres[:, b.axes.index(axis)] + sign * b.walls.spheres[:, -1] for b in round_ for sign in (-1, 1)
        ]
        breaks = _graded(breaks, np.concatenate(ends), scene.slack[axis])
    widths = np.diff(breaks)
    panel, share, part = spread.along(widths, bool(round_), len(scene.tied) > 2)
    return breaks[panel] + share * widths[panel], widths[panel] * part


def _graded(breaks: Array, singular: Array, slack: float) -> Array:
    """More breaks, so that no panel is much wider than its distance from a singular point outside it."""
    while len(singular):
        low, high = breaks[:-1], breaks[1:]
        below, above = (
            np.where(gap > slack, gap, np.inf).min(axis=0)
            for gap in (low - singular[:, None], singular[:, None] - high)
        )
        near = 30 * np.minimum(below, above) < high - low
        if not near.any():
            break
        breaks = np.sort(np.append(breaks, np.where(below < above, low + 15 * below, high - 15 * above)[near]))
    return breaks


def _changes(scene: Scene, axis: int) -> list[Array]:
    """The values along an axis at which slices across it change their form."""
    others = [other for other in scene.tied if other != axis]
    if axis not in scene.tied:
        return []
    if not others:
        return [barrier.crossings(scene.probe, axis, scene.box, scene.slack)[1] for barrier in scene.barriers]
    if len(others) == 1:
        has_levels = any(len(barrier.axes) == 2 and barrier.walls.levels for barrier in scene.barriers)
        return [curves.corners(scene, axis), *(_folds(scene, axis, others[0]) if has_levels else [])]
    found = []
    whole = [barrier.walls for barrier in scene.barriers if len(barrier.axes) == 3]
    if whole:
        found.append(Walls.joined(whole).extremes(scene.tied.index(axis)))
    for other in others:
        for side in _sides(scene, other):
            found += _changes(scene.solid().sliced(other, side).pruned(), axis)
    return found


def _sides(scene: Scene, axis: int) -> Array:
    """The ends of the box along an axis, and the faces between."""
    return scene.breaks(axis, [b.walls.planes(b.axes.index(axis)) for b in scene.barriers if axis in b.axes])


def _folds(scene: Scene, axis: int, other: int) -> list[Array]:
    """Where the number of chords along the other axis changes, by repeated subdivision."""
    low, high = scene.box[:, axis, None] + np.array([[1], [-1]]) * 1e3 * scene.slack[axis]
    for steps in (64, *[8] * 12):
        values = np.linspace(low, high, steps + 1).T
        line = scene.chords(scene.embedded(values.reshape(-1, 1), [axis]), other)[0]
        counts = np.bincount(line, minlength=values.size).reshape(values.shape)
        row, column = (index[:64] for index in np.nonzero(np.diff(counts)))
        low, high = values[row, column], values[row, column + 1]
        if not len(low):
            break
    return [low]
