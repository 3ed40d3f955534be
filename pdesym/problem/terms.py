"""Loss terms: the residuals that must vanish on one set of points."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import sympy as sp

from pdesym.errors import Position
from pdesym.problem.locations import is_located
from pdesym.problem.record import Equation, Observations, Place, Problem
from pdesym.symbolic.nodes import At, LineIntegral, SpaceIntegral, expand_derivatives

Role = Literal["interior", "boundary", "flux", "initial", "velocity", "interface", "initial_state", "data", "penalty"]

ACROSS = sp.Symbol("[across]", real=True)
"""On an interface: the coordinate's value just over the cut, or at the far end of a periodic range."""
OBSERVED = sp.Symbol("[reading]", real=True)
"""In a data term: the measured value."""


@dataclass(frozen=True)
class Interface:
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
    interface: Interface | None = None
    observations: tuple[Observations, str] | None = None
    weight: float | tuple[float, ...] = 1.0
    """For the whole term, or for each residual."""

    @property
    def is_fitted(self) -> bool:
        """Whether it is only to be kept small: a misfit or a penalty."""
        return self.role in ("data", "penalty")

    @property
    def is_loaded(self) -> bool:
        """Whether this is an interface that carries a point load."""
        return any(node.has(ACROSS) for residual in self.residuals for node in residual.atoms(sp.sign))


def equation_terms(problem: Problem) -> list[Term]:
    """One term for the equations of each role and place, so that they share their points and derivatives.

    An integral reads every cell, so an equation that holds one stays apart.
    """
    groups: dict[tuple[Role, Place, int], list[Equation]] = defaultdict(list)
    for number, equation in enumerate(problem.equations):
        if equation.residual != 0:
            is_placed = any(is_located(problem, node) for node in equation.residual.atoms(At))
            apart = number if is_placed or equation.residual.has(LineIntegral, SpaceIntegral) else -1
            groups[_role(problem, equation), equation.place, apart].append(equation)
    signed = _sign_constraints(problem)
    return [
        Term(tuple(e.residual.xreplace(signed) for e in group), tuple(e.position for e in group), role, place)
        for (role, place, _), group in groups.items()
    ]


def divisors(problem: Problem) -> set[sp.Expr]:
    return {node.base for e in problem.equations for node in e.residual.atoms(sp.Pow) if node.exp.is_negative}


def _sign_constraints(problem: Problem) -> dict[sp.Symbol, sp.Expr]:
    """An unknown that is a divisor keeps the sign of its guess: it is undefined past zero, so no step lands there."""
    return {
        u.symbol: sp.Piecewise((u.symbol, u.symbol * sp.sign(u.guess) > 0), (sp.nan, True))
        for u in problem.unknowns
        if u.symbol in divisors(problem) and u.guess != 0 and not u.eigenvalue
    }


def data_terms(problem: Problem) -> list[Term]:
    return [
        Term((f.function - OBSERVED,), (data.position,), "data", observations=(data, f.name))
        for data in problem.data
        for f in problem.fields
        if f.name in data.columns
    ]


def penalty_terms(problem: Problem) -> list[Term]:
    """Each holds where its fields do."""
    regions = [
        next((f.region for f in problem.fields if f.region and d.expression.has(f.function)), None)
        for d in problem.penalties
    ]
    root = sp.sqrt(problem.measure)
    return [
        Term((root * d.expression,), (d.position,), "penalty", Place(inside=r))
        for d, r in zip(problem.penalties, regions)
    ]


def _role(problem: Problem, equation: Equation) -> Role:
    if equation.place.is_interior:
        return "interior"
    differentiated = expand_derivatives(equation.residual).has(sp.Derivative)
    if problem.time and problem.time.symbol in equation.place.fixed:
        return "velocity" if differentiated else "initial"
    return "flux" if differentiated else "boundary"
