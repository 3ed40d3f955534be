"""A uniform grid on a box, and accurate cell averages of formulas on it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.geometry.rules import gauss
from pdesym.problem.conservation import MEAN_MEASURE, cell_symbol
from pdesym.problem.discontinuities import discontinuities, is_along, natural_cuts, roots
from pdesym.problem.record import Problem
from pdesym.symbolic.features import fixed_features
from pdesym.symbolic.numeric import evaluate

LEAST = 4
"""Cells along an axis: as many as a face's stencil reaches."""
NODES = {1: 8192, 2: 1024}
"""By dimension: the least number of nodes along an axis for averages, and the most edges of narrow features."""


def cuts_of(problem: Problem, formula: sp.Basic) -> list[list[float]]:
    levels = discontinuities(formula)
    return [[r for level in levels if is_along(level, c.symbol) for r in roots(level, c)] for c in problem.space]


@lru_cache(maxsize=64)
def _breaks(problem: Problem, formula: sp.Expr) -> list[Array]:
    """By axis, where a formula changes or is steep."""
    boxes, cuts = fixed_features([formula], problem.symbols, problem.bounds), cuts_of(problem, formula)
    edges = [np.unique(boxes[:, :, axis]) for axis in range(len(problem.space))]
    return [np.append(own[:: 1 + len(own) // NODES[len(edges)]], cuts[axis]) for axis, own in enumerate(edges)]


@dataclass(frozen=True)
class Grid:
    problem: Problem
    cells: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, count: float) -> Self:
        """With about this geometric mean of cells along the axes, and faces on the cuts that lie at simple fractions.

        Cells are square, unless the sides are so unlike that their units must differ."""
        low, extent, cells = problem.bounds[0], np.ptp(problem.bounds, axis=0)[:-1], []
        shares = (extent / extent.prod() ** (1 / len(extent))).clip(0.4, 2.5)
        for axis, wanted in enumerate(count * shares):
            places = [(cut - low[axis]) / extent[axis] for cut in natural_cuts(problem)[axis]]
            nearest = [(Fraction(x).limit_denominator(100), x) for x in places]
            unit = math.lcm(2, *(near.denominator for near, x in nearest if abs(near - x) < 1e-12))
            unit = unit if unit <= wanted / 3 else 2
            cells.append(max(LEAST, unit * round(wanted / unit)))
        return cls(problem, tuple(cells))

    @property
    def count(self) -> float:
        return float(math.prod(self.cells) ** (1 / len(self.cells)))

    @cached_property
    def edges(self) -> list[Array]:
        return [np.linspace(low, high, n + 1) for low, high, n in zip(*self.problem.bounds, self.cells)]

    @property
    def widths(self) -> list[float]:
        return [float(x[-1] - x[0]) / (len(x) - 1) for x in self.edges]

    @cached_property
    def volumes(self) -> Array:
        """The mean of the volume element in each cell. Simpson's rule is exact for a radius."""
        along = [np.stack([x[:-1], (x[:-1] + x[1:]) / 2, x[1:]]) for x in self.edges]
        means = [
            evaluate(self.problem.measure, dict(zip(self.problem.symbols, np.ix_(*(x[k] for x in along)))))
            for k in (0, 1, 2)
        ]
        return np.asarray((means[0] + 4 * means[1] + means[2]) / 6)

    def inputs(self, faces: int | None = None, which: slice = slice(None)) -> dict[sp.Symbol, Array]:
        """The centres of the cells, or of `which` of the faces across an axis, shaped to broadcast."""
        found = {MEAN_MEASURE: self.volumes}
        for axis, (x, edges, h) in enumerate(zip(self.problem.symbols, self.edges, self.widths)):
            shape, inner = (
                [-1, *[1] * (len(self.cells) - axis - 1)],
                edges.clip(edges[0] + 1e-9 * h, edges[-1] - 1e-9 * h),
            )
            own = {x: inner[which] if axis == faces else edges[:-1] + h / 2, cell_symbol("width", x): np.array(h)}
            own |= {cell_symbol("low", x): inner[:-1], cell_symbol("high", x): inner[1:]}
            found |= {symbol: values.reshape(shape) for symbol, values in own.items()}
        return found

    def sampled(self, formula: sp.Expr) -> tuple[Array, Array, list[Array]]:
        """Values and weights at Gauss nodes on pieces of the cells, and by axis the cell of each node."""
        nodes, weights, owners, (unit, shares) = [], np.ones(()), [], gauss(2)
        for edges, breaks in zip(self.edges, _breaks(self.problem, formula)):
            even = np.linspace(
                edges[0], edges[-1], 1 + (len(edges) - 1) * -(-NODES[len(self.cells)] // 2 // (len(edges) - 1))
            )
            pieces = np.unique(np.concatenate([edges, even, breaks]))
            pieces = pieces[np.append(True, np.diff(pieces) > 1e-14 * np.ptp(edges))]
            nodes.append(x := (pieces[:-1, None] + np.diff(pieces)[:, None] * unit).ravel())
            weights = np.multiply.outer(weights, np.outer(np.diff(pieces), shares).ravel())
            owners.append((np.searchsorted(edges, x) - 1).clip(0, len(edges) - 2))
        points = dict(zip(self.problem.symbols, np.meshgrid(*nodes, indexing="ij", sparse=True)))
        return evaluate(formula, points).astype(float), weights * np.abs(evaluate(self.problem.measure, points)), owners

    def averages(self, formula: sp.Expr) -> Array:
        if formula.is_number:
            return np.full(self.cells, float(evaluate(formula, {})))
        values, weights, owners = self.sampled(formula)
        sums = np.stack([values * weights, weights])
        for axis, owner in enumerate(owners):
            sums = np.add.reduceat(sums, np.searchsorted(owner, np.arange(self.cells[axis])), axis + 1)
        return np.asarray(sums[0] / sums[1])

    def unresolved(self, formula: sp.Expr) -> float:
        """The relative L1 size of the ripples and spikes that averaging wipes out.

        That is the distance from the averages, scaled by the share of the total variation that they lose.
        """
        if formula.is_number:
            return 0.0
        (values, weights, owners), means = self.sampled(formula), self.averages(formula)
        spread, lost = means[np.ix_(*owners)], 0.0
        for axis in range(len(owners)):
            across = weights.sum(axis, keepdims=True)
            kept, whole = (float((np.abs(np.diff(v, axis=axis)) * across).sum()) for v in (spread, values))
            lost = max(lost, 1 - kept / whole if whole else 0.0)
        return lost**2 * float(
            (np.abs(values - spread) * weights).sum() / max((np.abs(values) * weights).sum(), 1e-300)
        )
