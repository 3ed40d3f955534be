"""Curved pieces of a surface, each the image of the unit interval or the unit square."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry.rules import cube

_STEP = 1e-5
"""Of a central difference: near the cube root of the rounding error."""


@dataclass(frozen=True, eq=False)
class Sheets:
    count: int
    dimension: int
    """Of the space that they lie in."""
    image: Callable[[Ints, Array], Array]
    """From the numbers of sheets, and a row of parameters for each. NaN where a sheet has no point."""

    def density(self, numbers: Ints, u: Array) -> Array:
        """The length or area for each unit of the parameters."""
        steps = _STEP * np.eye(self.dimension - 1)
        tangents = [(self.image(numbers, u + step) - self.image(numbers, u - step)) / (2 * _STEP) for step in steps]
        element = np.cross(tangents[0], tangents[1]) if len(tangents) == 2 else tangents[0]
        return np.asarray(np.nan_to_num(np.linalg.norm(element, axis=1)))

    @cached_property
    def sizes(self) -> Array:
        nodes, weights = cube(self.dimension - 1, 2 if self.count > 64 else 8)
        density = self.density(np.arange(self.count).repeat(len(nodes)), np.tile(nodes, (self.count, 1)))
        return density.reshape(self.count, -1) @ weights
