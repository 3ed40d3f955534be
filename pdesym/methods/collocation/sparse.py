"""Which Chebyshev units to add, in four or more dimensions, where only a sparse set of them can be afforded."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement, count

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.methods.collocation.fitting import Fit
from pdesym.methods.collocation.refinement import HIGHEST_DEGREE, Networks
from pdesym.models.basis import Basis, basis_up_to
from pdesym.problem.interfaces import order
from pdesym.solver.context import Context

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
    context: Context
    shrunk: bool = False

    def first_basis(self) -> Basis:
        """All units of low degree, and higher ones along each single axis."""
        problem = self.context.problem
        dimension = len(problem.symbols)
        if dimension <= ROUND_DIMENSIONS:
            multi_indices = set(_round(dimension, FIRST_UNITS).numbers)
        else:
            totals = range(3 if dimension <= 30 else 2)
            picks = (pick for total in totals for pick in combinations_with_replacement(range(dimension), total))
            multi_indices = {tuple(np.bincount(pick, minlength=dimension).tolist()) for pick in picks}
        for axis, x in enumerate(problem.symbols):
            highest = 4 + max(0, *(order(e.residual, x) for e in problem.equations))
            multi_indices |= {_moved((0,) * dimension, axis, degree) for degree in range(highest + 1)}
        return Basis(np.array(sorted(multi_indices)))

    def tails(self, fit: Fit) -> Array:
        """Any unit of a sparse set may be at its edge, so each axis is held to answer for a part of the residual."""
        return np.repeat(fit.residuals[:, None] / 10, len(fit.network.basis.degrees), 1)

    def step(self, fit: Fit, residual: float, target: float, urgent: Flags) -> tuple[Networks, bool] | None:
        basis, axis = fit.network.basis, fit.slab.axis
        if axis is not None and len(basis) > WINDOW_UNITS and basis.degrees[axis] > 14:
            shorter = Basis(basis.multi_indices[basis.multi_indices[:, axis] <= 0.7 * basis.degrees[axis]])
            return tuple(n.on_basis(shorter) for n in fit.networks), True
        if residual > UNRESOLVED and len(basis.degrees) <= ROUND_DIMENSIONS:
            if axis is not None and len(basis) > 2 * FIRST_UNITS and not self.shrunk:
                self.shrunk = True
                return fit.networks, True
            self.shrunk = False
            wider = _round(len(basis.degrees), 2 * len(basis))
            return tuple(n.on_basis(wider) for n in fit.networks), False
        return self._grown(fit, 0.8), False

    def finer(self, fit: Fit) -> Networks:
        return self._grown(fit, 0.6)

    def _grown(self, fit: Fit, share: float) -> Networks:
        """Drop the units that do nothing. Add those that match the residual, and those that look next in line."""
        basis, residual, ceilings = fit.network.basis, float(fit.residuals.max()), self.context.pruned
        is_wide = len(basis.degrees) > ROUND_DIMENSIONS
        sizes = np.max([n.coefficients.abs().amax((0, 1)).cpu().numpy() for n in fit.networks], 0) + 1e-17
        sizes[0] = sizes[1:].max()
        kept = np.ones(len(basis), bool) if is_wide else _needed(basis, sizes, residual)
        known = {unit: size for unit, size, keep in zip(basis.numbers, sizes.tolist(), kept) if keep}
        ceilings |= {u: size + 1e-3 * residual for u, size in zip(basis.numbers, sizes.tolist()) if u not in known}
        multi_indices, wanted, profile = set(known), int(share * len(known)) + 60, _profile(basis, sizes)
        parents = [unit for unit, size in known.items() if size > 1e-4 * residual] or list(known)
        worth: dict[Unit, float] = {}
        for _ in range(1 if is_wide else 3):
            near = sorted(_neighbours(parents) - set(known))
            scores = {u: min(_predicted(u, known, profile), ceilings.get(u, np.inf)) for u in near}
            worth |= {u: score * (1 + sum(k * k for k in u) / 16) for u, score in scores.items()}
            parents = sorted(near, key=worth.__getitem__, reverse=True)[: wanted // 2]
            known |= {u: scores[u] for u in parents}
        if is_wide:
            # In many dimensions a great many units are alike, and adding only some of them gains nothing.
            alike = 0.1 * max(worth.values())
            wanted = max(wanted, min(MOST_ALIKE, sum(value > alike for value in worth.values())))
        else:
            wanted //= 2
            multi_indices |= set(
                self._matching(fit, _neighbours(multi_indices) | set(basis.numbers), multi_indices)[:wanted]
            )
        multi_indices |= set(sorted(set(worth) - multi_indices, key=lambda u: (-worth[u], u))[:wanted])
        grown = Basis(np.array(sorted(multi_indices)))
        return tuple(n.on_basis(grown) for n in fit.networks)

    def _matching(self, fit: Fit, candidates: set[Unit], kept: set[Unit]) -> list[Unit]:
        """The candidates that are not kept, by how steeply each would lower the loss for its size."""
        pool = Basis(np.array(sorted(candidates)))
        objective = self.context.objective(fit.networks[-1].on_basis(pool), fit.samples, fit.slab.previous, fit.trust)
        gradient = objective.vjp(objective.start, objective.start.residuals)
        partials = objective.network.split(gradient)[0].view(-1, len(pool)).abs().amax(0).cpu().numpy()
        ranks = np.argsort(
            -partials * 2 ** ((pool.multi_indices > 0).sum(1) / 2) / (1 + (pool.multi_indices**2).sum(1) / 16)
        )
        return [unit for unit in map(tuple, pool.multi_indices[ranks].tolist()) if unit not in kept]


def _neighbours(multi_indices: Iterable[Unit]) -> set[Unit]:
    substitutions = ((unit, axis, step) for unit in multi_indices for axis in range(len(unit)) for step in (1, 2))
    return {_moved(unit, axis, step) for unit, axis, step in substitutions if unit[axis] + step <= HIGHEST_DEGREE}


def _round(dimension: int, least: int) -> Basis:
    """The smallest ball of degrees that holds this many units."""
    return next(basis for degree in count(2) if len(basis := basis_up_to((degree,) * dimension)) >= least)


def _profile(basis: Basis, sizes: Array) -> list[list[float]]:
    """By axis and degree: the largest coefficient, carried on past the last degree at the rate at which it falls."""
    profile = np.full((len(basis.degrees), HIGHEST_DEGREE + 3), 1e-17)
    for axis, (line, top) in enumerate(zip(profile, basis.degrees)):
        np.maximum.at(line, basis.multi_indices[:, axis], sizes)
        rate = np.clip(line[top - 1 : top + 1].max() / line[top - 3 : top - 1].max(), 0.01, 0.5)
        for degree in range(top + 1, len(line)):
            line[degree] = rate * line[degree - 2]
    return profile.tolist()  # type: ignore[no-any-return]


def _needed(basis: Basis, sizes: Array, residual: float) -> Flags:
    """All but the smallest mixed units, which together move the residual little. Symmetry leaves many such."""
    effect = sizes * (1 + (basis.multi_indices**2).sum(1) / 16)
    ascending = np.argsort(effect)
    needed = ((basis.multi_indices > 0).sum(1) <= 1) & (basis.multi_indices.max(1) <= 6)
    needed[ascending[np.cumsum(effect[ascending] ** 2) > (0.7 * min(residual, 1e-2)) ** 2]] = True
    return np.asarray(needed)


def _moved(unit: Unit, axis: int, step: int) -> Unit:
    return (*unit[:axis], unit[axis] + step, *unit[axis + 1 :])


def _predicted(unit: Unit, known: dict[Unit, float], profile: list[list[float]]) -> float:
    """A unit's size from the one or two below it along each axis, as if the function were a product along the axes.

    The least of the axes' predictions counts, since a function that is a sum has no mixed units.
    """
    found, gaps = [], 0
    for axis, (degree, line) in enumerate(zip(unit, profile)):
        if steps := [s for s in (1, 2) if s <= degree and _moved(unit, axis, -s) in known]:
            step = max(steps, key=lambda s: line[degree - s])
            found.append(known[_moved(unit, axis, -step)] * line[degree] / line[degree - step])
        else:
            gaps += degree > 1
    return min(found) * 0.01**gaps
