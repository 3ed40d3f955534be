"""Symbolic passes that turn what a spec can state into the standard form that the solver takes.

That form has constant ranges and no history. Its fields, unknowns and outputs begin with the spec's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp

from pdesym.language import range_checks
from pdesym.language.diagnostics import Errors
from pdesym.problem.record import Problem
from pdesym.rewriting import history
from pdesym.rewriting.change import ChangeOfVariables
from pdesym.rewriting.maps import Parameters, chosen_parameters


@dataclass(frozen=True, eq=False)
class Standard:
    stated: Problem
    parameters: Mapping[str, float]
    """By coordinate, the length or the power of its map. A stored run keeps them."""

    @cached_property
    def change(self) -> ChangeOfVariables:
        return ChangeOfVariables(history.without_history(self.stated), self.parameters)

    @cached_property
    def problem(self) -> Problem:
        return self.change.problem(is_literal=False)

    @cached_property
    def literal(self) -> Problem:
        """With each condition at infinity as it is written: as a limit, for the analysis to take."""
        return self.change.problem(is_literal=True)

    @property
    def is_stated(self) -> bool:
        """Whether the spec is in standard form as it stands."""
        return self.problem is self.stated

    def expression(self, expression: sp.Expr) -> sp.Expr:
        return self.change.expression(history.read_from(self.stated, expression))


def standard_form(problem: Problem) -> Standard:
    return Standard(problem, _checked(problem))


@lru_cache(maxsize=16)
def _checked(problem: Problem) -> Parameters:
    parameters = chosen_parameters(problem)
    if any(c.window for c in problem.coordinates):
        range_checks.check(Standard(problem, parameters).problem, errors := Errors())
        errors.raise_any()
    return parameters
