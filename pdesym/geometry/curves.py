"""The walls of a domain in a plane, as segments and arcs that are cut wherever they meet another wall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.implicit import Extrusion, ImplicitDomain, stretches
from pdesym.geometry.rules import OFF_CENTRE, roots
from pdesym.geometry.walls import Walls

_QUARTERS = np.pi / 2 * np.arange(5, dtype=np.float64)
_OVERRUN = 1e-9
"""A segment cuts others a little beyond its ends, so that rounding hides no junction."""


@dataclass(frozen=True)
class Curves:
    """Each is `origin + t*along + radius*(cos t, sin t)` for t from `start` to `stop`; `along` or `radius` is zero."""

    origin: Array
    along: Array
    radius: Array
    start: Array
    stop: Array

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Ints | Flags) -> "Curves":
        return Curves(self.origin[rows], self.along[rows], self.radius[rows], self.start[rows], self.stop[rows])

    @property
    def lengths(self) -> Array:
        return np.asarray((self.stop - self.start) * (np.hypot(*self.along.T) + self.radius))

    def at(self, share: Array | float) -> Array:
        t = self.start + share * (self.stop - self.start)
        return np.asarray(self.origin + t[:, None] * self.along + (self.radius * np.array([np.cos(t), np.sin(t)])).T)


def boundary(domain: ImplicitDomain) -> Curves:
    """The pieces of a surface in two axes, each once. If other axes are coupled too, some may lie outside the set."""
    assert domain.surface
    axes = domain.surface.axes
    curves = _cut(domain, axes, _outline(domain, axes, [domain.surface]), _QUARTERS)
    if len(domain.coupled) == 2:
        curves = curves[domain.member(domain.embedded(curves.at(OFF_CENTRE), axes))]
    x, y = (curves.at(0.5) / domain.slack[list(axes)]).T
    same = (np.abs(x - x[:, None]) < 1) & (np.abs(y - y[:, None]) < 1)
    return curves[~np.tril(same, -1).any(axis=1)]


def corners(domain: ImplicitDomain, axis: int) -> Array:
    """Where, along one of the two coupled axes, walls end, meet or turn back."""
    axes, number = domain.coupled, domain.coupled.index(axis)
    segments, circles = _outline(domain, axes, domain.extrusions)
    own = np.concatenate([segments, Walls.around(domain.box[:, axes]).faces]), circles
    curves = _cut(domain, axes, own, _QUARTERS[::2] + _QUARTERS[number])
    return np.concatenate([curves.at(0.0), curves.at(1.0)])[:, number]


def _outline(domain: ImplicitDomain, axes: Sequence[int], extrusions: Sequence[Extrusion]) -> tuple[Array, Array]:
    """The segments and the circles of those extrusions that lie in the plane."""
    segments, circles = [np.empty((0, 2, 2))], [np.empty((0, 3))]
    for extrusion in extrusions:
        if extrusion.axes == tuple(axes):
            segments += [extrusion.walls.faces, extrusion.walls.simplices]
            circles.append(extrusion.walls.spheres)
        elif len(extrusion.axes) == 1 and extrusion.axes[0] in axes:
            values = extrusion.crossings(domain.generic, extrusion.axes[0], domain.box, domain.slack)[1]
            segments.append(np.tile(domain.box[:, axes], (len(values), 1, 1)))
            segments[-1][:, :, axes.index(extrusion.axes[0])] = values[:, None]
    return np.concatenate(segments), np.concatenate(circles)


def _cut(domain: ImplicitDomain, axes: Sequence[int], own: tuple[Array, Array], turns: Array) -> Curves:
    """The pieces within the box of some segments and circles. A circle is also cut at the angles `turns`."""
    (segments, circles), box, slack = own, domain.box[:, axes], domain.slack[list(axes)]
    lines, rings = _outline(domain, axes, domain.extrusions)
    lines, count = np.concatenate([lines, Walls.around(box).faces]), len(segments)
    whole = Curves(
        np.concatenate([segments[:, 0], circles[:, :2]]),
        np.concatenate([segments[:, 1] - segments[:, 0], np.zeros((len(circles), 2))]),
        np.concatenate([np.zeros(count), circles[:, 2]]),
        np.repeat([0, turns[0]], [count, len(circles)]),
        np.repeat([1, turns[-1]], [count, len(circles)]),
    )
    marks = [(np.arange(len(whole)), whole.start), (np.arange(len(whole)), whole.stop)]
    if count:
        marks.append(_segments_by_segments(segments, lines))
    if count and len(rings):
        segment, _, t, _ = _segments_and_circles(segments, rings, slack.min())
        marks.append((segment, np.clip(t, 0, 1)))
    if len(circles):
        _, circle, _, angle = _segments_and_circles(lines, circles, slack.min())
        for owner, at in [(circle, angle), _circles_by_circles(circles, rings, slack.min())]:
            marks.append((count + owner, turns[0] + (at - turns[0]) % (2 * np.pi)))
        marks.append((np.arange(count, len(whole)).repeat(len(turns)), np.tile(turns, len(circles))))
    for level in (level for e in domain.extrusions if e.axes == tuple(axes) for level in e.walls.levels):
        owner, share = roots(lambda i, t: level(whole[i].at(t)), len(whole))  # noqa: B023
        marks.append((owner, whole.start[owner] + share * (whole.stop - whole.start)[owner]))
    owner, start, stop = stretches(*map(np.concatenate, zip(*marks)))
    pieces = Curves(whole.origin[owner], whole.along[owner], whole.radius[owner], start, stop)
    middle = pieces.at(OFF_CENTRE)
    within = ((middle >= box[0] - slack) & (middle <= box[1] + slack)).all(axis=1)
    return pieces[within & (pieces.lengths > 4 * slack.min())]


def _segments_by_segments(segments: Array, lines: Array) -> tuple[Ints, Array]:
    (x, y), (dx, dy) = segments[:, 0].T[..., None], (segments[:, 1] - segments[:, 0]).T[..., None]
    (u, v), (du, dv) = lines[:, 0].T, (lines[:, 1] - lines[:, 0]).T
    first, second, u, v = dx * dv, dy * du, u - x, v - y
    cross = np.where(np.abs(first - second) > 1e-12 * np.abs(first), first - second, np.nan)
    t, s = (u * dv - v * du) / cross, (u * dy - v * dx) / cross
    meets = np.nonzero((t > 0) & (t < 1) & (np.abs(s - 0.5) <= 0.5 + _OVERRUN))
    return meets[0], t[meets]


def _segments_and_circles(segments: Array, circles: Array, slack: float) -> tuple[Ints, Ints, Array, Array]:
    """Each meeting's segment and circle, its share along the one and its angle round the other."""
    along = (segments[:, 1] - segments[:, 0]) @ np.array([[1], [1j]])
    centre = (circles[:, :2] - segments[:, None, 0]) @ np.array([1, 1j])
    length = np.maximum(np.abs(along), 1e-150)
    turned = centre * along.conj() / length
    depth = circles[:, 2] - np.abs(turned.imag)
    half = np.sqrt(np.where(depth > slack, depth * (2 * circles[:, 2] - depth), 0))
    t = (turned.real + np.array([-half, half])) / length
    _, segment, circle = meets = np.nonzero((depth >= -slack) & (np.abs(t - 0.5) <= 0.5 + _OVERRUN))
    return segment, circle, t[meets], np.angle(t[meets] * along[segment, 0] - centre[segment, circle])


def _circles_by_circles(circles: Array, rings: Array, slack: float) -> tuple[Ints, Array]:
    offset = (rings[:, :2] - circles[:, None, :2]) @ np.array([1, 1j])
    gap, own, other = np.abs(offset), circles[:, 2:], rings[:, 2]
    depth = np.minimum(own + other - gap, gap - np.abs(own - other))
    circle, ring = meets = np.nonzero((depth >= -slack) & (gap > slack) & (own > 0))
    cosine = (own[circle, 0] ** 2 + gap[meets] ** 2 - other[ring] ** 2) / (2 * own[circle, 0] * gap[meets])
    half = np.arccos(np.where(depth[meets] > slack, np.clip(cosine, -1, 1), np.sign(cosine)))
    return np.tile(circle, 2), (np.angle(offset[meets]) + np.array([-half, half])).ravel()
