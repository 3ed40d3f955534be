"""Collocation: Chebyshev cells under a steady, a transient or an eigenvalue driver, or perceptrons.

Importing every driver takes as long as a small solve, so those that few solves need are imported when they are used.
"""

from collections.abc import Iterator
from typing import Any

from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS
from pdesym.methods.collocation.marching import Marching
from pdesym.methods.collocation.steady import Steady
from pdesym.models.base import Model
from pdesym.problem.memory import has_memory
from pdesym.solver.context import Context
from pdesym.solver.method import Discretisation, Relaxation

MOST_DIMENSIONS = 6
"""Past this many coordinates a sparse basis is large, so perceptrons go first, unless a small one will do."""
TRIAL = 2e7
"""The multiplications in a fit at which that trial ends."""


class Collocation:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Discretisation[Any]]:
        problem, is_open = context.problem, context.settings.network == "auto"
        is_open &= not (problem.events or problem.penalties or has_memory(problem))
        if context.plan.asks_for_perceptrons:
            yield _perceptrons(context, earlier)
        elif problem.is_eigenproblem:
            from pdesym.methods.collocation.eigen import Eigen

            yield Eigen.of(context, earlier)
        else:
            driver = Marching if context.plan.direction else Steady
            is_wide = is_open and len(problem.symbols) > MOST_DIMENSIONS and not _is_easy(driver.of(context, earlier))
            if is_wide:
                yield _perceptrons(context, earlier)
            yield driver.of(context, earlier)
            if is_open and not is_wide and len(problem.symbols) > GRID_DIMENSIONS:
                yield _perceptrons(context, ())

    def relaxation(self, context: Context, solution: Model) -> Relaxation | None:
        from pdesym.methods.collocation.relaxation import CellRelaxation

        return CellRelaxation.of(context, solution)


def _perceptrons(context: Context, earlier: tuple[Model, ...]) -> Discretisation[Any]:
    from pdesym.methods.collocation.perceptrons import Perceptrons

    return Perceptrons.of(context, earlier)


def _is_easy(polynomials: Steady | Marching) -> bool:
    """Whether a few cheap fits meet their target."""
    trial = polynomials.solve(TRIAL)
    try:
        while True:
            next(trial)
    except StopIteration as end:
        fits = end.value if isinstance(end.value, list) else [end.value]
        return all(fit and fit.residual <= polynomials.target for fit in fits)


METHOD = Collocation()
