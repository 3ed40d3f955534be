"""A line or a plane through the domain, along which a figure is drawn."""

import re
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.results.grids import Grid
from pdesym.results.run import Run

HELP = 'give two points, as in "[0, 0], [1, 1]", or a linear equation, as in "x + y = 1"'

SAMPLES = 200
"""Along each axis of a plane, to find where it meets the domain."""


@dataclass(frozen=True, eq=False)
class Cut:
    title: str
    origin: Array
    directions: dict[str, Array]
    """By the name of its own coordinate: a unit vector in space."""
    ends: Array
    """[low or high, own coordinate]"""

    @classmethod
    def parse(cls, solution: Run, text: str) -> "Cut":
        space = [c.symbol for c in solution.problem.space]
        sides = re.split(r"(?<![<>=])==?", text)
        parts = [
            *solution.vocabulary.components(f"({sides[0]}) - ({sides[1]})" if len(sides) == 2 else f"[{text}]").values()
        ]
        if len(sides) == 1 and len(parts) == 2 * len(space) and all(part.is_number for part in parts):
            start, end = np.array(parts, float).reshape(2, -1)
            if length := float(np.linalg.norm(end - start)):
                return cls(
                    f"from {_text(start)} to {_text(end)}",
                    start,
                    {"distance": (end - start) / length},
                    np.array([[0], [length]]),
                )
        elif len(sides) == 2 and len(parts) == 1 and len(space) in (2, 3) and parts[0].free_symbols <= {*space}:
            slopes = [*(parts[0].diff(x) for x in space), parts[0].subs(dict.fromkeys(space, sp.S.Zero))]
            if all(slope.is_number for slope in slopes) and any(slopes[:-1]):
                return cls._plane(solution, text.strip(), np.array(slopes, float))
        raise PdesymError(f"{text!r} is no cut; {HELP}")

    @classmethod
    def _plane(cls, solution: Run, title: str, coefficients: Array) -> "Cut":
        """Its axes are the coordinates' own, as nearly as they can be."""
        problem, normal = solution.problem, coefficients[:-1] / np.linalg.norm(coefficients[:-1])
        origin, count = -coefficients[-1] * normal / np.linalg.norm(coefficients[:-1]), len(normal)
        kept = np.delete(np.arange(count), count - 1 - np.abs(normal[::-1]).argmax())
        order = kept[np.argsort(np.abs(normal[kept]), kind="stable")]
        basis, signs = np.linalg.qr(np.column_stack([normal, *np.eye(count)[order]]))
        basis = (basis * np.sign(np.diag(signs))).T[1:][np.argsort(order)]
        names = [
            problem.space[k].name if row[k] > 1 - 1e-12 else f"distance toward {problem.space[k].name}"
            for k, row in zip(kept, basis)
        ]
        corners = (np.array([*product(*problem.bounds[:, :count].T)]) - origin) @ basis.T
        low, step = corners.min(0), np.ptp(corners, axis=0) / SAMPLES
        own = low + step * np.indices([SAMPLES + 1] * len(basis)).reshape(len(basis), -1).T
        x = np.column_stack([origin + own @ basis, np.tile(problem.bounds[1, count:], (len(own), 1))])
        if not len(own := own[places.covers(problem, Place(), x, places.TYPED)]):
            raise PdesymError(f"the cut {title} misses the domain")
        ends = np.array([own.min(0) - step, own.max(0) + step]).clip(low, corners.max(0))
        return cls(title, origin, dict(zip(names, basis)), ends)

    def through(self, grid: Grid) -> "CutGrid":
        """In place of a grid's space, with as many points as its first coordinates have."""
        axes = [*grid.axes.items()]
        lines = (np.linspace(low, high, len(line)) for (low, high), (_, line) in zip(self.ends.T, axes))
        own = dict(zip(self.directions, lines))
        return CutGrid(own | dict(axes[len(self.origin) :]), self)


@dataclass(frozen=True, eq=False)
class CutGrid(Grid):
    cut: Cut

    def points(self) -> Array:
        own, directions = super().points(), np.array([*self.cut.directions.values()])
        return np.column_stack([self.cut.origin + own[:, : len(directions)] @ directions, own[:, len(directions) :]])


def _text(point: Array) -> str:
    return f"({', '.join(f'{value:.4g}' for value in point)})"
