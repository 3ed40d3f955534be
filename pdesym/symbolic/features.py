"""Narrow features in a formula, found by bisecting boxes until interval bounds show that it varies little in each."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.symbolic.intervals import Interval, enclose
from pdesym.symbolic.nodes import Floor, Tabulated
from pdesym.symbolic.numeric import evaluate

Ranges = Callable[[Array], tuple[dict[sp.Symbol, Array], dict[sp.Symbol, Interval]]]
"""For boxes [box, low or high, axis]: each symbol's value at the centre, and its range."""

VARIATION = 0.25
"""A box is resolved once the function varies in it by no more than this part of its whole range."""
THIN = 1 / 64
"""A box thinner than this part of a cell can fall between the cell's points."""
HALVINGS = 36
"""Along an axis. A thinner feature is too close to the rounding of its coordinate to be given cells."""
OPEN_BOXES = {1: 16_384, 2: 2048}
"""By dimension, the most boxes that are bisected at once. Along a curve a random share of them will do."""

_STEEP = sp.exp | sp.tanh | sp.coth | sp.sech | sp.erf | sp.erfc | sp.atan | sp.Min | sp.Max | Tabulated
_STEPS = sp.Heaviside | sp.sign | Floor | sp.Lt | sp.Le | sp.Gt | sp.Ge | sp.And | sp.Or


def is_step(node: sp.Basic) -> bool:
    return isinstance(node, _STEPS)


@lru_cache(maxsize=256)
def steep_parts(expression: sp.Basic) -> tuple[sp.Basic, ...]:
    """The subexpressions that can turn a smooth argument into a spike or a step. A sine or a low power cannot."""

    def is_steep(node: sp.Basic) -> bool:
        is_power = node.is_Pow and not (node.exp.is_number and 0 < node.exp <= 8)
        return bool(node.free_symbols) and (is_power or is_step(node) or isinstance(node, _STEEP))

    return tuple(sp.ordered(node for node in expression.atoms(sp.Basic) if is_steep(node)))


def coordinate_ranges(symbols: Sequence[sp.Symbol]) -> Ranges:
    return lambda boxes: (dict(zip(symbols, boxes.mean(1).T)), dict(zip(symbols, zip(boxes[:, 0].T, boxes[:, 1].T))))


def halved(boxes: Array, axis: int) -> Array:
    """The lower halves, then the upper ones."""
    halves, middle = np.stack([boxes, boxes]), boxes[:, :, axis].mean(1)
    halves[0, :, 1, axis] = halves[1, :, 0, axis] = middle
    return halves.reshape(-1, *boxes.shape[1:])


def thin_boxes(part: sp.Basic, cells: Array, axes: Sequence[int], ranges: Ranges, levels: range, most: int) -> Array:
    """The thin ones among the boxes that resolve a function over some cells, which are halved along `axes` in turn.

    Boxes are tested at `levels`, `most` at once. A pole gives none: it has no size to resolve, and its flanks are wide.
    """
    rng, boxes, found = np.random.default_rng(0), cells, [cells[:0]]
    least, greatest = np.inf, -np.inf
    for level in range(levels.stop):
        if level in levels:
            centres, bounds = ranges(boxes)
            values, (low, high) = evaluate(part, centres).astype(float), enclose(part, bounds)
            values = values[np.isfinite(values)]
            least, greatest = values.min(initial=least), values.max(initial=greatest)
            with np.errstate(all="ignore"):
                is_open = ~(high - low <= VARIATION * (greatest - least) + 1e-12 * max(greatest, -least))
            if 0.5 ** (level // len(axes)) <= THIN:
                found.append(boxes[~is_open])
            boxes = boxes[is_open] if is_open.sum() <= most else rng.choice(boxes[is_open], most, replace=False)
            if not len(boxes):
                return np.concatenate(found)
        boxes = halved(boxes, axes[level % len(axes)])
    return np.concatenate(found) if np.isfinite([low, high]).all() else cells[:0]


@lru_cache(maxsize=64)
def _fixed_boxes(
    part: sp.Basic, symbols: tuple[sp.Symbol, ...], box: tuple[float, ...], axes: tuple[int, ...]
) -> Array:
    count, cells = min(2, len(axes)), np.reshape(box, (1, 2, -1))
    return thin_boxes(part, cells, axes, coordinate_ranges(symbols), range(HALVINGS * count), OPEN_BOXES[count])


def fixed_features(expressions: Sequence[sp.Expr], symbols: Sequence[sp.Symbol], box: Array) -> Array:
    """The thin boxes of every part that depends on the coordinates alone. Steps along one are cuts already."""
    whole, found = sp.Tuple(*expressions), dict[sp.Basic, Array]()

    def search(part: sp.Basic) -> None:
        axes = [axis for axis, x in enumerate(symbols) if x in part.free_symbols and box[0, axis] < box[1, axis]]
        if axes and part.free_symbols <= set(symbols) and not (is_step(part) and len(axes) == 1):
            found[part] = _fixed_boxes(part, tuple(symbols), tuple(box.ravel().tolist()), tuple(axes))

    for part in steep_parts(whole):
        search(part)
    # A product of ridges along different axes is a spot.
    narrow = [part for part, boxes in found.items() if len(boxes)]
    for product in sp.ordered(whole.atoms(sp.Mul)) if len(narrow) > 1 else ():
        factors = [f for f in product.args if f.free_symbols <= set(symbols) and f.has(*narrow)]
        if len({frozenset(f.free_symbols) for f in factors}) > 1:
            search(sp.Mul(*factors))
    return np.concatenate([box[None][:0], *found.values()])
