"""Which Chebyshev units to add, in four or more dimensions, where only a sparse set of them can be afforded."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, count

import numpy as np

from pdesym.problem.interfaces import order
from pdesym.problem.shapes import Array
from pdesym.solver.fitting import Fit
from pdesym.solver.refinement import HIGHEST_DEGREE, Networks, layers
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Flags
from pdesym.training.networks.basis import Basis, basis_up_to

Unit = tuple[int, ...]
FIRST_UNITS = 500
ROUND_DIMENSIONS = 6
MOST_ALIKE = 2500
UNRESOLVED = 0.1
"""Above this residual the coefficients are no guide."""
WINDOW_UNITS = 3000
"""Past this many units, a window that varies much in time is shortened."""


@dataclass
class Grower:
    shop: Workshop
    last: float = np.inf
    shrunk: bool = False

    def first_basis(self) -> Basis:
        """All units of low degree, and higher ones along each single axis."""
        problem = self.shop.problem
        dimension = len(problem.symbols)
        if dimension <= ROUND_DIMENSIONS:
            units = set(_round(dimension, FIRST_UNITS).numbers)
        else:
            totals = range(3 if dimension <= 30 else 2)
            picks = (pick for total in totals for pick in combinations_with_replacement(range(dimension), total))
            units = {tuple(np.bincount(pick, minlength=dimension).tolist()) for pick in picks}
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
        if residual > UNRESOLVED and len(basis.degrees) <= ROUND_DIMENSIONS:
            if axis is not None and len(basis) > 2 * FIRST_UNITS and not self.shrunk:
                self.shrunk = True
                return fit.networks, True
            self.shrunk = False
            wider = _round(len(basis.degrees), 2 * len(basis))
            return tuple(n.on_basis(wider) for n in fit.networks), False
        stalled, self.last = residual > self.last / 1.5, residual
        return self._grown(fit, 0.8, stalled), False

    def finer(self, fit: Fit) -> Networks:
        return self._grown(fit, 0.5, False)

    def _grown(self, fit: Fit, share: float, broadly: bool) -> Networks:
        """Add the neighbours that are predicted to be largest, as if the function were a product along the axes.

        A unit is predicted from the one or two below it along each axis. The least of the axes' predictions counts,
        since a function that is a sum has no mixed units; `broadly` takes the greatest.
        """
        basis, residual = fit.network.basis, float(fit.residuals.max())
        sizes = np.max([n.coefficients.abs().amax((0, 1)).cpu().numpy() for n in fit.networks], 0) + 1e-17
        sizes[0] = sizes[1:].max()
        profile = _profile(basis, sizes, broadly)
        kept = (
            np.ones(len(basis), bool) if broadly or len(profile) > ROUND_DIMENSIONS else _needed(basis, sizes, residual)
        )
        known = {unit: size for unit, size, keep in zip(basis.numbers, sizes.tolist(), kept) if keep}
        units, wanted = list(known), int(share * len(known)) + 40
        parents = [unit for unit, size in known.items() if size > 1e-4 * residual] or units
        added: dict[Unit, float] = {}
        for _ in range(3 if len(profile) <= ROUND_DIMENSIONS else 1):
            near = {_moved(u, axis, step) for u in parents for axis in range(len(u)) for step in (1, 2)} - set(known)
            scores = {u: _predicted(u, known, profile, broadly) for u in sorted(near) if max(u) <= HIGHEST_DEGREE}
            worth = {u: score * (1 + sum(k * k for k in u) / 16) for u, score in scores.items()}
            parents = sorted(worth, key=worth.__getitem__, reverse=True)[:wanted]
            known |= {u: scores[u] for u in parents}
            added |= {u: worth[u] for u in parents}
            parents = parents[: 1 + wanted // 3]
        if len(profile) > ROUND_DIMENSIONS:
            # In many dimensions a great many units are alike, and adding only some of them gains nothing.
            alike = 0.1 * max(worth.values())
            added = worth
            wanted = max(wanted, min(MOST_ALIKE, sum(value > alike for value in worth.values())))
        grown = Basis(np.array(sorted([*units, *sorted(added, key=added.__getitem__, reverse=True)[:wanted]])))
        return tuple(n.on_basis(grown) for n in fit.networks)


def _round(dimension: int, least: int) -> Basis:
    """The smallest ball of degrees that holds this many units."""
    return next(basis for degree in count(2) if len(basis := basis_up_to((degree,) * dimension)) >= least)


def _profile(basis: Basis, sizes: Array, broadly: bool) -> list[list[float]]:
    """By axis and degree: the largest coefficient, carried on past the last degree at the rate at which it falls."""
    profile = np.full((len(basis.degrees), HIGHEST_DEGREE + 3), 1e-17)
    for axis, (line, top) in enumerate(zip(profile, basis.degrees)):
        np.maximum.at(line, basis.units[:, axis], sizes)
        if broadly:
            line[:] = np.maximum.accumulate(line[::-1])[::-1]
        rate = np.clip(line[top - 1 : top + 1].max() / line[top - 3 : top - 1].max(), 0.01, 0.5)
        for degree in range(top + 1, len(line)):
            line[degree] = rate * line[degree - 2]
    return profile.tolist()  # type: ignore[no-any-return]


def _needed(basis: Basis, sizes: Array, residual: float) -> Flags:
    """All but the smallest mixed units, which together move the residual little. Symmetry leaves many such."""
    effect = sizes * (1 + (basis.units**2).sum(1) / 16)
    ascending = np.argsort(effect)
    needed = (basis.units > 0).sum(1) <= 1
    needed[ascending[np.cumsum(effect[ascending] ** 2) > (0.3 * min(residual, 1e-2)) ** 2]] = True
    return np.asarray(needed)


def _moved(unit: Unit, axis: int, step: int) -> Unit:
    return (*unit[:axis], unit[axis] + step, *unit[axis + 1 :])


def _predicted(unit: Unit, known: dict[Unit, float], profile: list[list[float]], broadly: bool) -> float:
    found = []
    for axis, degree in enumerate(unit):
        line = profile[axis]
        steps = [s for s in (1, 2) if s <= degree and _moved(unit, axis, -s) in known] if degree else []
        if steps:
            step = max(steps, key=lambda s: line[degree - s])
            found.append(known[_moved(unit, axis, -step)] * line[degree] / line[degree - step])
    return float(max(found) if broadly else min(found))
