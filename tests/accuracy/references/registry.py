"""How a reference is declared, sampled and stored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
POINTS = 600
REFERENCES = {}


@dataclass(frozen=True)
class Reference:
    """`values(*coordinates)` maps names to arrays, or to numbers if there are no `ranges`.

    A numerical one also takes `fine`. With `fine=False` it uses a coarser grid or another method, as a check.
    """

    values: object
    folder: str
    ranges: dict
    density: object

    def points(self):
        """Random points under the volume measure, rounded as they are stored."""
        random = np.random.default_rng(list(self.values.__name__.encode()))
        columns = [random.uniform(low, high, 10 * POINTS) for low, high in self.ranges.values()]
        kept = np.flatnonzero(random.random(10 * POINTS) < np.broadcast_to(self.density(*columns), 10 * POINTS))
        return {
            name: np.array([float(f"{value:.8g}") for value in column[kept[:POINTS]]])
            for name, column in zip(self.ranges, columns)
        }


def reference(folder="fresh", density=lambda *_: 1, **ranges):
    """Declare the reference of the spec that is named after the function. `density` is at most 1."""

    def register(values):
        REFERENCES[values.__name__] = Reference(values, folder, ranges, density)
        return values

    return register


def store(path, columns):
    np.savetxt(
        ROOT / path, np.column_stack(list(columns.values())), "%.13g", ",", header=",".join(columns), comments=""
    )
