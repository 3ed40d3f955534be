"""Which Chebyshev functions to add, in four or more dimensions, where only a sparse set of them can be afforded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, count

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.methods.collocation.fitting import Fit, Networks
from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS
from pdesym.methods.collocation.refinement import HIGHEST_DEGREE, ROUGH, GridRefiner, Refiner, Step
from pdesym.models.basis import Basis, basis_up_to
from pdesym.solver.context import Context

MultiIndex = tuple[int, ...]
FIRST_SIZE = 500
ROUND_DIMENSIONS = 6
MOST_ALIKE = 2500
UNRESOLVED = 0.1
"""Above this residual the coefficients are no guide."""
SLAB_SIZE, SLAB_DEGREE = 3000, 14
"""Past this many functions, a time slab that varies much in time is shortened."""
GROWTH, FINER = 0.8, 0.6
"""The share of functions that is added at a step, and for the estimate."""
FAINT = 1e-4
"""Relative to the residual: a smaller coefficient has no neighbours worth trying."""
RATES, GAP = (0.01, 0.5), 0.01
"""Coefficients fall by a factor within these in two degrees, and by this one past a function that was dropped."""
DROPPED = 0.7
"""The part of the residual by which dropping functions may move it."""
NEGLIGIBLE = 1e-17
"""Stands for a coefficient that is zero."""


def refiner_for(context: Context) -> Refiner:
    return (GridRefiner if len(context.problem.symbols) <= GRID_DIMENSIONS else SparseRefiner)(context)


@dataclass(frozen=True)
class SparseRefiner(Refiner):
    pruned: dict[MultiIndex, float] = field(default_factory=dict)
    """Functions that were dropped, each with a bound on its size, so that they are not tried in vain."""

    def first_basis(self) -> Basis:
        """All functions of low degree, and higher ones along each single axis."""
        problem = self.context.problem
        dimension = len(problem.symbols)
        if dimension <= ROUND_DIMENSIONS:
            multi_indices = set(_round(dimension, FIRST_SIZE).numbers)
        else:
            totals = range(3 if dimension <= 30 else 2)
            picks = (pick for total in totals for pick in combinations_with_replacement(range(dimension), total))
            multi_indices = {tuple(np.bincount(pick, minlength=dimension).tolist()) for pick in picks}
        for axis, highest in enumerate(self.lowest):
            multi_indices |= {_moved((0,) * dimension, axis, degree) for degree in range(highest + 1)}
        return Basis(np.array(sorted(multi_indices)))

    def decay(self, fit: Fit) -> Array:
        """Any function of a sparse set may be at its edge, so each axis answers for a part of the residual."""
        return np.repeat(fit.residuals[:, None] / 10, len(fit.network.basis.degrees), 1)

    def step(
        self, fit: Fit, target: float, last: Step | None, urgent: Flags | bool = False, time: int | None = None
    ) -> Step | None:
        basis = fit.network.basis
        if time is not None and len(basis) > SLAB_SIZE and basis.degrees[time] > SLAB_DEGREE:
            shorter = Basis(basis.multi_indices[3 * basis.multi_indices[:, time] <= 2 * basis.degrees[time] + 1])
            return Step(tuple(n.on_basis(shorter) for n in fit.networks), shortens=True)
        if fit.residual > UNRESOLVED and len(basis.degrees) <= ROUND_DIMENSIONS:
            if time is not None and len(basis) > 2 * FIRST_SIZE and not (last and last.shortens):
                return Step(fit.networks, shortens=True)
            return Step(tuple(n.on_basis(_round(len(basis.degrees), 2 * len(basis))) for n in fit.networks))
        return Step(self._grown(fit, GROWTH))

    def finer(self, fit: Fit) -> Networks:
        return self._grown(fit, FINER)

    def _grown(self, fit: Fit, share: float) -> Networks:
        """Drop the functions that do nothing. Add those that match the residual, and those that look next in line."""
        basis, residual, ceilings = fit.network.basis, float(fit.residuals.max()), self.pruned
        is_wide = len(basis.degrees) > ROUND_DIMENSIONS
        sizes = np.max([n.coefficients.abs().amax((0, 1)).cpu().numpy() for n in fit.networks], 0) + NEGLIGIBLE
        sizes[0] = sizes[1:].max()
        kept = np.ones(len(basis), bool) if is_wide else _needed(basis, sizes, residual)
        known = {index: size for index, size, keep in zip(basis.numbers, sizes.tolist(), kept) if keep}
        ceilings |= {u: s + 10 * FAINT * residual for u, s in zip(basis.numbers, sizes.tolist()) if u not in known}
        multi_indices, wanted, profile = set(known), int(share * len(known)) + 60, _profile(basis, sizes)
        parents = [index for index, size in known.items() if size > FAINT * residual] or list(known)
        worth: dict[MultiIndex, float] = {}
        for _ in range(1 if is_wide else 3):
            near = sorted(_neighbours(parents) - set(known))
            scores = {u: min(_predicted(u, known, profile), ceilings.get(u, np.inf)) for u in near}
            worth |= {u: score * (1 + sum(k * k for k in u) / 16) for u, score in scores.items()}
            parents = sorted(near, key=worth.__getitem__, reverse=True)[: wanted // 2]
            known |= {u: scores[u] for u in parents}
        if is_wide:
            # In many dimensions a great many functions are alike, and adding only some of them gains nothing.
            alike = 0.1 * max(worth.values())
            wanted = max(wanted, min(MOST_ALIKE, sum(value > alike for value in worth.values())))
        else:
            wanted //= 2
            candidates = _neighbours(multi_indices) | set(basis.numbers)
            multi_indices |= set(self._matching(fit, candidates, multi_indices)[:wanted])
        multi_indices |= set(sorted(set(worth) - multi_indices, key=lambda u: (-worth[u], u))[:wanted])
        grown = Basis(np.array(sorted(multi_indices)))
        return tuple(n.on_basis(grown) for n in fit.networks)

    def _matching(self, fit: Fit, candidates: set[MultiIndex], kept: set[MultiIndex]) -> list[MultiIndex]:
        """The candidates that are not kept, by how steeply each would lower the loss for its size."""
        pool, fitter = Basis(np.array(sorted(candidates))), fit.fitter
        network = fit.networks[-1].on_basis(pool)
        objective = fitter.system.objective(network, fit.samples, fitter.initial, fitter.data_weight)
        gradient = objective.vjp(objective.start, objective.start.residuals)
        partials = objective.network.split(gradient)[0].view(-1, len(pool)).abs().amax(0).cpu().numpy()
        ranks = np.argsort(-partials * 2 ** ((pool.multi_indices > 0).sum(1) / 2) / _magnifications(pool))
        return [index for index in map(tuple, pool.multi_indices[ranks].tolist()) if index not in kept]


def _neighbours(multi_indices: Iterable[MultiIndex]) -> set[MultiIndex]:
    steps = ((index, axis, step) for index in multi_indices for axis in range(len(index)) for step in (1, 2))
    return {_moved(index, axis, step) for index, axis, step in steps if index[axis] + step <= HIGHEST_DEGREE}


def _magnifications(basis: Basis) -> Array:
    """Roughly, by how much an operator of second order magnifies each function."""
    return np.asarray(1 + (basis.multi_indices**2).sum(1) / 16)


def _round(dimension: int, least: int) -> Basis:
    """The smallest ball of degrees that holds this many functions."""
    return next(basis for degree in count(2) if len(basis := basis_up_to((degree,) * dimension)) >= least)


def _profile(basis: Basis, sizes: Array) -> list[list[float]]:
    """By axis and degree: the largest coefficient, carried on past the last degree at the rate at which it falls."""
    profile = np.full((len(basis.degrees), HIGHEST_DEGREE + 3), NEGLIGIBLE)
    for axis, (line, top) in enumerate(zip(profile, basis.degrees)):
        np.maximum.at(line, basis.multi_indices[:, axis], sizes)
        rate = np.clip(line[top - 1 : top + 1].max() / line[top - 3 : top - 1].max(), *RATES)
        for degree in range(top + 1, len(line)):
            line[degree] = rate * line[degree - 2]
    return profile.tolist()  # type: ignore[no-any-return]


def _needed(basis: Basis, sizes: Array, residual: float) -> Flags:
    """All but the smallest mixed functions, which together move the residual little. Symmetry leaves many such."""
    effect = sizes * _magnifications(basis)
    ascending = np.argsort(effect)
    needed = ((basis.multi_indices > 0).sum(1) <= 1) & (basis.multi_indices.max(1) <= 6)
    needed[ascending[np.cumsum(effect[ascending] ** 2) > (DROPPED * min(residual, ROUGH)) ** 2]] = True
    return np.asarray(needed)


def _moved(index: MultiIndex, axis: int, step: int) -> MultiIndex:
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])


def _predicted(index: MultiIndex, known: dict[MultiIndex, float], profile: list[list[float]]) -> float:
    """A function's size from the one or two below it along each axis, as if the function were a product along the axes.

    The least of the axes' predictions counts, since a function that is a sum has no mixed functions.
    """
    found, gaps = [], 0
    for axis, (degree, line) in enumerate(zip(index, profile)):
        if steps := [s for s in (1, 2) if s <= degree and _moved(index, axis, -s) in known]:
            step = max(steps, key=lambda s: line[degree - s])
            found.append(known[_moved(index, axis, -step)] * line[degree] / line[degree - step])
        else:
            gaps += degree > 1
    return min(found) * GAP**gaps
