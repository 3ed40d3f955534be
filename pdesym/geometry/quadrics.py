"""Half-spaces, slabs, cylinders and ellipsoids, recognised from their formulas."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.geometry.level_sets import LevelSet

_NEGLIGIBLE = 1e-12
"""Of a coefficient beside the largest: the rounding of an eigenvalue."""


@dataclass(frozen=True, eq=False)
class Quadric:
    """The inside of an ellipsoid, or else its outside. It runs on for ever along the axes that have no radius."""

    centre: Array
    axes: Array
    """Orthonormal rows: first those with a radius."""
    radii: Array
    is_outside: bool


@lru_cache(maxsize=256)
def quadric(level: LevelSet) -> Quadric | None:
    """Where the level is negative within its limits, or None if that is no such set."""
    expression = level.expression
    constant, rest = expression.as_independent(*level.symbols, as_Add=True)
    factor, root = rest.as_independent(*level.symbols, as_Add=False)
    if root.as_base_exp()[1] == sp.S.Half and (constant * factor).is_nonpositive:
        expression = sp.sign(factor) * (rest**2 - constant**2)
    if not expression.is_polynomial(*level.symbols):
        return None
    middle, width = [(low + high) / 2 for low, high in level.limits], max(high - low for low, high in level.limits)
    scaled = expression.xreplace({x: at + width * x for x, at in zip(level.symbols, middle)})
    polynomial = sp.Poly(scaled, *level.symbols)
    if not 1 <= polynomial.total_degree() <= 2:
        return None
    form = np.zeros((level.dimension + 1,) * 2)
    for powers, coefficient in polynomial.terms():
        i, j = np.repeat(np.arange(len(form)), [*powers, 2 - sum(powers)])
        form[i, j] = form[j, i] = float(coefficient) / (1 if i == j else 2)
    found = _from_form(form)
    if found is None:
        return None
    centre = np.array(middle, float) + float(width) * found.centre
    return Quadric(centre, found.axes, float(width) * found.radii, found.is_outside)


def _from_form(form: Array) -> Quadric | None:
    """Where [x, 1] form [x, 1] is negative, in the unit box about the origin. A half-space is a wide slab there."""
    if not form[:-1, :-1].any():
        slope = 2 * form[-1, :-1]
        normal, offset = slope / np.linalg.norm(slope), -form[-1, -1] / np.linalg.norm(slope)
        radius, axes = abs(offset) + 1, np.linalg.svd(normal[None])[2]
        return Quadric((offset - radius) * normal, axes, np.array([radius]), False)
    is_outside = bool(np.trace(form[:-1, :-1]) < 0)
    form = -form if is_outside else form
    bends, axes = np.linalg.eigh(form[:-1, :-1])
    bends, axes = bends[::-1], axes.T[::-1]
    slope, rank = axes @ form[-1, :-1], int((bends > _NEGLIGIBLE * bends[0]).sum())
    if bends[-1] < -_NEGLIGIBLE * bends[0] or (np.abs(slope[rank:]) > _NEGLIGIBLE * bends[0]).any():
        return None
    centre = -slope[:rank] / bends[:rank]
    square = -form[-1, -1] - centre @ slope[:rank]
    square *= square > _NEGLIGIBLE * abs(form[-1, -1])
    return Quadric(centre @ axes[:rank], axes, np.sqrt(square / bends[:rank]), is_outside)
