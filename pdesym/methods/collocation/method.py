"""Collocation: Chebyshev cells under a steady, a transient or an eigenvalue driver, or perceptrons."""

from collections.abc import Iterator
from typing import Any

from pdesym.methods.collocation.eigen import Eigen
from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS
from pdesym.methods.collocation.marching import Marching
from pdesym.methods.collocation.perceptrons import Perceptrons
from pdesym.methods.collocation.relaxation import PseudoTime
from pdesym.methods.collocation.steady import Steady
from pdesym.models.base import Model
from pdesym.solver.context import Context
from pdesym.solver.method import Discretisation, Relaxation

MOST_DIMENSIONS = 6
"""Past this many coordinates even a sparse set of polynomials is large, so perceptrons go first."""


class Collocation:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Discretisation[Any]]:
        problem, is_open = context.problem, context.settings.network == "auto"
        if context.plan.asks_for_perceptrons:
            yield Perceptrons.of(context, earlier)
        elif problem.is_eigenproblem:
            yield Eigen.of(context, earlier)
        else:
            if is_open and len(problem.symbols) > MOST_DIMENSIONS:
                yield Perceptrons.of(context, earlier)
            yield (Marching if context.plan.direction else Steady).of(context, earlier)
            if is_open and MOST_DIMENSIONS >= len(problem.symbols) > GRID_DIMENSIONS:
                yield Perceptrons.of(context, ())

    def relaxation(self, context: Context, solution: Model) -> Relaxation | None:
        return PseudoTime.of(context, solution)


METHOD = Collocation()
