"""Loss terms: the residuals that must vanish on one set of points."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import sympy as sp

from pdesym.errors import Position
from pdesym.problem.nodes import expand_derivatives
from pdesym.problem.record import Equation, Observations, Place, Problem

Role = Literal["interior", "boundary", "flux", "initial", "velocity", "interface", "handover", "data"]

ACROSS = sp.Symbol("[across]", real=True)
"""On a seam: the coordinate's value just over the cut, or at the far end of a periodic range."""
READING = sp.Symbol("[reading]", real=True)
"""In a data term: the measured value."""


@dataclass(frozen=True)
class Seam:
    """The faces between cells along one axis: all of them, those at given values, or the two periodic ends."""

    axis: int
    at: tuple[float, ...] | None = None
    periodic: bool = False


@dataclass(frozen=True)
class Term:
    residuals: tuple[sp.Expr, ...]
    positions: tuple[Position, ...] = field(compare=False)
    role: Role
    place: Place = field(default_factory=Place)
    seam: Seam | None = None
    readings: tuple[Observations, str] | None = None
    weight: float | tuple[float, ...] = 1.0
    """For the whole term, or for each residual."""

    @property
    def is_loaded(self) -> bool:
        """Whether this is a seam that carries a point load."""
        return any(node.has(ACROSS) for residual in self.residuals for node in residual.atoms(sp.sign))


def equation_terms(problem: Problem) -> list[Term]:
    """One term for the equations of each role and place, so that they share their points and derivatives."""
    groups: dict[tuple[Role, Place], list[Equation]] = defaultdict(list)
    for equation in problem.equations:
        if equation.residual != 0:
            groups[_role(problem, equation), equation.place].append(equation)
    return [
        Term(tuple(e.residual for e in group), tuple(e.position for e in group), role, place)
        for (role, place), group in groups.items()
    ]


def data_terms(problem: Problem) -> list[Term]:
    return [
        Term((f.function - READING,), (data.position,), "data", readings=(data, f.name))
        for data in problem.data
        for f in problem.fields
        if f.name in data.columns
    ]


def _role(problem: Problem, equation: Equation) -> Role:
    if equation.place.is_interior:
        return "interior"
    differentiated = expand_derivatives(equation.residual).has(sp.Derivative)
    if problem.time and problem.time.symbol in dict(equation.place.pins):
        return "velocity" if differentiated else "initial"
    return "flux" if differentiated else "boundary"
