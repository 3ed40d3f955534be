"""Which Chebyshev units to add, in four or more dimensions, where only a sparse set of them can be afforded."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from pdesym.problem.interfaces import order
from pdesym.problem.shapes import Array
from pdesym.solver.fitting import Fit
from pdesym.solver.refinement import HIGHEST_DEGREE, Networks, layers
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Flags
from pdesym.training.networks.basis import Basis

Unit = tuple[int, ...]
FIRST_UNITS = 250
WINDOW_UNITS = 3000
"""Past this many units, a window that varies much in time is shortened."""


@dataclass
class Grower:
    shop: Workshop
    last: float = np.inf

    def first_basis(self) -> Basis:
        """All units of low total degree, and higher ones along each single axis."""
        problem = self.shop.problem
        dimension, units = len(problem.symbols), set[Unit]()
        for total in range(5):
            level = [
                np.bincount(c, minlength=dimension) for c in combinations_with_replacement(range(dimension), total)
            ]
            if total > 1 and len(units) + len(level) > FIRST_UNITS:
                break
            units |= {tuple(unit.tolist()) for unit in level}
        for axis, x in enumerate(problem.symbols):
            highest = 4 + max(0, *(order(e.residual, x) for e in problem.equations))
            units |= {_moved((0,) * dimension, axis, degree) for degree in range(highest + 1)}
        return Basis(np.array(sorted(units)))

    def tails(self, fit: Fit) -> Array:
        return layers(self.shop, fit.networks, (fit.network.basis.units >= fit.network.basis.degrees - 1).T)

    def step(self, fit: Fit, residual: float, target: float, urgent: Flags) -> tuple[Networks, bool] | None:
        basis, axis = fit.network.basis, fit.window.axis
        if axis is not None and len(basis) > WINDOW_UNITS and basis.degrees[axis] > 14:
            shorter = Basis(basis.units[basis.units[:, axis] <= 0.7 * basis.degrees[axis]])
            return tuple(n.on_basis(shorter) for n in fit.networks), True
        stalled, self.last = residual > self.last / 1.5, residual
        return self._grown(fit, 0.6, stalled), False

    def finer(self, fit: Fit) -> Networks:
        return self._grown(fit, 0.4, False)

    def _grown(self, fit: Fit, share: float, broadly: bool) -> Networks:
        """Add the neighbours that are predicted to be largest, as if the function were a product along the axes.

        A unit is predicted from the one or two below it along each axis. The least of the axes' predictions counts,
        since a function that is a sum has no mixed units; `broadly` takes the greatest.
        """
        basis = fit.network.basis
        sizes = np.max([n.coefficients.abs().amax((0, 1)).cpu().numpy() for n in fit.networks], 0) + 1e-17
        sizes[0] = sizes[1:].max()
        profile = np.zeros((len(basis.degrees), HIGHEST_DEGREE + 3))
        for axis, (line, top) in enumerate(zip(profile, basis.degrees)):
            np.maximum.at(line, basis.units[:, axis], sizes)
            line[: top + 1] = line[: top + 1].clip(1e-17)
            rate = np.clip(line[top - 1 : top + 1].max() / line[top - 3 : top - 1].max(), 0.02, 0.7)
            for degree in range(top + 1, len(line)):
                line[degree] = rate * max(line[degree - 2], 1e-3 * line[degree - 1])
        known = dict(zip(basis.numbers, sizes.tolist()))
        wanted, threshold = int(share * len(basis)) + 40, 1e-3 * float(fit.residuals.max())
        parents = [unit for unit, size in known.items() if size > threshold] or list(known)
        added: dict[Unit, float] = {}
        for _ in range(2):
            near = {_moved(u, axis, step) for u in parents for axis in range(len(u)) for step in (1, 2)}
            scores = {
                u: _predicted(u, known, profile, broadly) for u in sorted(near - set(known)) if max(u) <= HIGHEST_DEGREE
            }
            parents = sorted(scores, key=lambda u: -scores[u])[:wanted]
            known |= {u: scores[u] for u in parents}
            added |= {u: scores[u] * (1 + sum(k * k for k in u) / 16) for u in parents}
            parents = parents[: 1 + wanted // 4]
        units = sorted([*basis.numbers, *sorted(added, key=lambda u: -added[u])[:wanted]])
        grown = Basis(np.array(units))
        return tuple(n.on_basis(grown) for n in fit.networks)


def _moved(unit: Unit, axis: int, step: int) -> Unit:
    return (*unit[:axis], unit[axis] + step, *unit[axis + 1 :])


def _predicted(unit: Unit, known: dict[Unit, float], profile: Array, broadly: bool) -> float:
    found = []
    for axis, degree in enumerate(unit):
        line = profile[axis]
        steps = [s for s in (1, 2) if s <= degree and _moved(unit, axis, -s) in known] if degree else []
        if steps:
            step = max(steps, key=lambda s: line[degree - s])
            found.append(known[_moved(unit, axis, -step)] * line[degree] / line[degree - step])
    return float(max(found) if broadly else min(found))
