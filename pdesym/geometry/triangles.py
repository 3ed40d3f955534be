"""Queries on arrays of triangles, shaped [triangle, corner, coordinate]."""

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry.rules import ranges

_PAIRS = 65_536
"""Pairs of boxes in one pass, which bounds the memory."""


def area_vectors(triangles: Array) -> Array:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def at(triangles: Array, s: Array, t: Array) -> Array:
    """A point of each triangle: `s` runs from its first corner to the opposite side, and `t` along that side."""
    a, b, c = triangles.transpose(1, 0, 2)
    return np.asarray(a + s[:, None] * (b - a + t[:, None] * (c - b)))


def to_segments(offset: Array, along: Array) -> Array:
    """Distances to segments, from each point's offset from a segment's start and the vector along that segment."""
    t = np.einsum("...i,...i", offset, along) / np.maximum(np.einsum("...i,...i", along, along), 1e-300)
    gap = offset - np.clip(t, 0, 1)[..., None] * along
    return np.asarray(np.sqrt(np.einsum("...i,...i", gap, gap)))


def candidates(triangles: Array, points: Array, pad: float) -> tuple[Ints, Ints]:
    """Pairs (point, triangle) that include all those within `pad` of each other when seen along the last axis.

    The points are sorted into strips of x, and by y within a strip, so a triangle meets one run of each strip.
    """
    low, high = points[:, :2].min(axis=0) - pad, points[:, :2].max(axis=0) + pad
    a, b, c = triangles[:, 0, :2], triangles[:, 1, :2], triangles[:, 2, :2]
    first, last = np.minimum(np.minimum(a, b), c) - pad, np.maximum(np.maximum(a, b), c) + pad
    near = np.flatnonzero(((first <= high) & (last >= low)).all(axis=1))
    strips = int(np.sqrt(len(points))) + 1
    width, height = (high - low) / [strips, 1]

    def strip_of(x: Array) -> Ints:
        return np.asarray(np.clip((x - low[0]) / width, 0, strips - 1).astype(np.intp))

    def key(strip: Ints, y: Array) -> Array:
        return np.asarray(2 * strip + np.clip((y - low[1]) / height, 0, 1))

    keys = key(strip_of(points[:, 0]), points[:, 1])
    order = np.argsort(keys)
    owner, strip = ranges(strip_of(first[near, 0]), strip_of(last[near, 0]) + 1)
    x, y = triangles[near[owner], :, 0].T, triangles[near[owner], :, 1].T
    dx, dy = np.roll(x, 1, axis=0) - x, np.roll(y, 1, axis=0) - y
    left, right = low[0] + strip * width - pad, low[0] + (strip + 1) * width + pad
    meets = (np.minimum(x, x + dx) <= right) & (np.maximum(x, x + dx) >= left)
    with np.errstate(over="ignore"):
        ends = [y + dy * np.clip((side - x) / np.where(dx == 0, 1e-300, dx), 0, 1) for side in (left, right)]
    bottom = np.where(meets, np.minimum(*ends), np.inf).min(axis=0) - pad
    top = np.where(meets, np.maximum(*ends), -np.inf).max(axis=0) + pad
    keys = keys[order]
    run, point = ranges(np.searchsorted(keys, key(strip, bottom)), np.searchsorted(keys, key(strip, top), "right"))
    return order[point], near[owner[run]]


def heights(triangles: Array, points: Array) -> Array:
    """Where the line through each point along the last axis meets its triangle, or NaN.

    A line through an edge or a corner is moved an infinitesimal step, so that it crosses a closed surface evenly.
    """
    x, y = (triangles[:, :, 0] - points[:, :1]).T, (triangles[:, :, 1] - points[:, 1:2]).T
    x1, y1, x2, y2 = x[[1, 2, 0]], y[[1, 2, 0]], x[[2, 0, 1]], y[[2, 0, 1]]
    shares = x1 * y2 - x2 * y1
    signs = np.sign(np.where(shares != 0, shares, np.where(y1 != y2, y1 - y2, x2 - x1)))
    with np.errstate(all="ignore"):
        height = (shares * triangles[:, :, 2].T).sum(axis=0) / shares.sum(axis=0)
    return np.where(np.abs(signs.sum(axis=0)) == 3, height, np.nan)


def distances(triangles: Array, normals: Array, points: Array) -> Array:
    """From each point to its triangle."""
    offset, along = points[:, None] - triangles, np.roll(triangles, -1, axis=1) - triangles
    turns = np.einsum("nki,ni->nk", np.cross(along, offset), normals)
    over = (turns > 0).all(axis=1) | (turns < 0).all(axis=1)
    height = np.abs((offset[:, 0] * normals).sum(axis=1))
    return np.asarray(np.where(over, height, to_segments(offset, along).min(axis=1)))


def closest(offset: Array, edges: Array) -> Array:
    """The nearest point of each triangle, as multiples of the two `edges` from the corner that `offset` is from."""
    gram, along = edges @ edges.swapaxes(1, 2), (edges @ offset[..., None])[..., 0]
    a, b, c, (p, q) = gram[:, 0, 0], gram[:, 0, 1], gram[:, 1, 1], along.T
    with np.errstate(all="ignore"):
        s, t = (c * p - b * q) / (a * c - b * b), (a * q - b * p) / (a * c - b * b)
        first, second, third = np.nan_to_num([p / a, q / c, (q - p + a - b) / (a - 2 * b + c)]).clip(0, 1)
    s, t = np.where((s >= 0) & (t >= 0) & (s + t <= 1), [s, t], 0)
    choices = np.array([[s, t], [first, 0 * a], [0 * a, second], [1 - third, third]]).transpose(2, 0, 1)
    return np.asarray(choices[np.arange(len(a)), ((choices @ edges - offset[:, None]) ** 2).sum(2).argmin(1)])


def clipped(triangles: Array, box: Array) -> Array:
    """Triangles that tile the parts of these inside the box."""
    for side, sign in enumerate((1, -1)):
        for axis in range(3):
            depth = sign * (triangles[:, :, axis] - box[side, axis])
            count = (depth >= 0).sum(axis=1)
            cut = np.flatnonzero(count % 3)
            if not len(cut):
                triangles = triangles[count == 3]
                continue
            tip = count[cut] == 1
            lone = np.where(tip, depth[cut].argmax(axis=1), depth[cut].argmin(axis=1))
            turned = cut, (lone + np.arange(3)[:, None]) % 3
            (a, b, c), (da, db, dc) = triangles[turned], depth[turned][..., None]
            ab, ac = a + (b - a) * (da / (da - db)), a + (c - a) * (da / (da - dc))
            ab[:, axis] = ac[:, axis] = box[side, axis]
            kept = [np.stack([a, ab, ac], 1)[tip], np.stack([ab, b, c], 1)[~tip], np.stack([ab, c, ac], 1)[~tip]]
            triangles = np.concatenate([triangles[count == 3], *kept])
    return triangles


def split(triangles: Array, axis: int, value: float) -> Array:
    """The same surface, with no triangle reaching across a plane."""
    across = (triangles[:, :, axis].min(axis=1) < value) & (triangles[:, :, axis].max(axis=1) > value)
    halves = np.tile([[-np.inf], [np.inf]], (2, 1, 3))
    halves[0, 1, axis] = halves[1, 0, axis] = value
    return np.concatenate([triangles[~across], *(clipped(triangles[across], half) for half in halves)])


def section(triangles: Array, depth: Array) -> Array:
    """The segments along which `depth`, given at the corners, is zero. A triangle where it vanishes gives none."""
    meets = (depth.min(axis=1) <= 0) & (depth.max(axis=1) >= 0)
    triangles, depth = triangles[meets], depth[meets]
    following = np.roll(depth, -1, axis=1)
    crossing = np.sign(depth) * np.sign(following) < 0
    t = np.where(crossing, depth, 0) / np.where(crossing, depth - following, 1)
    ends = triangles + t[..., None] * (np.roll(triangles, -1, axis=1) - triangles)
    found = crossing | (depth == 0)
    return np.asarray(ends[found & (found.sum(axis=1) == 2)[:, None]].reshape(-1, 2, 3))


def bodies(faces: Ints) -> tuple[Ints, Ints]:
    """For each triangle of a closed surface, its connected body, and 1 or -1 so that a body's all turn one way.

    That is 0 on a body with only one side. The graph has two nodes for a triangle, one for each way that it can turn.
    """
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    start, end, count = faces.ravel(), np.roll(faces, 1, axis=1).ravel(), len(faces)
    one, other = np.lexsort([np.minimum(start, end), np.maximum(start, end)]).reshape(-1, 2).T
    disagree = start[one] == start[other]
    links = np.hstack([[one // 3 + count * way, other // 3 + count * (disagree ^ way)] for way in (0, 1)])
    graph = coo_matrix((np.ones(links.shape[1]), links), shape=(2 * count, 2 * count))
    kept, turned = connected_components(graph, directed=False)[1].reshape(2, -1)
    return np.unique(np.minimum(kept, turned), return_inverse=True)[1], np.sign(turned - kept)


def bodies_cross(triangles: Array, body: Ints, depth: float) -> bool:
    """Whether an edge passes through a triangle of another body, by more than `depth`.

    Pairs come from descending a binary tree of bounding boxes against itself. A box also spans its bodies' numbers.
    """
    from scipy.spatial import cKDTree

    if not body.any():
        return False
    order = cKDTree(triangles.mean(axis=1), leafsize=1).indices
    order = order[np.argsort(body[order], kind="stable")]
    order = np.pad(order, (0, 2 ** (len(order) - 1).bit_length() - len(order)), "edge")
    levels = [[np.column_stack([pick(triangles, axis=1), body])[order] for pick in (np.min, np.max)]]
    while len(levels[-1][0]) > 1:
        levels.append([pick(ends[::2], ends[1::2]) for pick, ends in zip((np.minimum, np.maximum), levels[-1])])
    pending = [(len(levels) - 1, np.zeros((1, 2), np.intp))]
    while pending:
        level, pairs = pending.pop()
        (low, high), (a, b) = levels[level], pairs.T
        pairs = pairs[((low[a] <= high[b]) & (low[b] <= high[a]))[:, :3].all(axis=1) & (low[a, 3] < high[b, 3])]
        if level:
            children = (2 * pairs[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
            pending += [(level - 1, children[start : start + _PAIRS]) for start in range(0, len(children), _PAIRS)]
        elif _pierce(triangles[order[pairs.ravel()]], triangles[order[pairs[:, ::-1].ravel()]], depth):
            return True
    return False


def _pierce(first: Array, second: Array, depth: float) -> bool:
    """Whether an edge of any of the first triangles crosses the plane of its second, within `depth` of that one."""
    vectors = area_vectors(second)
    normals = vectors / np.maximum(np.linalg.norm(vectors, axis=1), 1e-300)[:, None]
    height = np.einsum("nki,ni->nk", first - second[:, :1], normals)
    following = np.roll(height, -1, axis=1)
    pair, corner = np.nonzero((np.minimum(height, following) < -depth) & (np.maximum(height, following) > depth))
    share = height[pair, corner] / (height - following)[pair, corner]
    points = first[pair, corner] + share[:, None] * (first[pair, (corner + 1) % 3] - first[pair, corner])
    return bool((distances(second[pair], normals[pair], points) <= depth).any())
