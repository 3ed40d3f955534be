"""Where a problem is not smooth: its jumps, kinks and point loads."""

from itertools import combinations

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.problem.shapes import Box

ROOT_GRID = 20_001


def switches(expression: sp.Basic) -> set[sp.Expr]:
    """The functions whose zeros are where the expression changes its formula."""
    found = {relation.lhs - relation.rhs for relation in expression.atoms(Relational)}
    found |= {node.args[0] for node in expression.atoms(sp.Heaviside, sp.sign, sp.Abs, sp.DiracDelta)}
    return found | {a - b for node in expression.atoms(sp.Min, sp.Max) for a, b in combinations(node.args, 2)}


def is_along(switch: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether the switch depends on this coordinate and nothing else, so that its zeros are flat cuts."""
    return switch.free_symbols == {symbol} and not switch.has(AppliedUndef)


def roots(switch: sp.Expr, coordinate: Coordinate) -> list[float]:
    """The sign changes of a function of one coordinate, strictly inside its range."""
    x, low, high = coordinate.symbol, float(coordinate.low), float(coordinate.high)
    slope = switch.diff(x)
    if slope.is_number and switch.is_polynomial(x):
        found = np.array([float(-switch.subs(x, 0) / slope)] if slope != 0 else [])
    else:
        grid = np.linspace(low, high, ROOT_GRID)
        above = evaluate(switch, {x: grid}) > 0
        change = np.flatnonzero(above[1:] != above[:-1])
        left, found = grid[change], grid[change + 1]
        for _ in range(60):
            middle = (left + found) / 2
            same = (evaluate(switch, {x: middle}) > 0) == above[change]
            left, found = np.where(same, middle, left), np.where(same, found, middle)
    margin = 1e-12 * (high - low)
    return [float(root) for root in found if low + margin < root < high - margin]


def natural_cuts(problem: Problem) -> dict[int, tuple[float, ...]]:
    """By axis, the values at which a coefficient, a source, a condition or a region begins or ends."""
    found: set[sp.Expr] = set()
    for equation in problem.equations:
        found |= switches(equation.residual) | _edges(problem, equation.place)
    return {
        axis: tuple(root for switch in found if is_along(switch, c.symbol) for root in roots(switch, c))
        for axis, c in enumerate(problem.coordinates)
    }


def _edges(problem: Problem, place: Place) -> set[sp.Expr]:
    found = switches(place.guard).union(*(_edges(problem, other) for other in place.without))
    if isinstance(place.inside, Box):
        found |= {x - end for x, ends in zip(problem.symbols, place.inside.bounds) for end in ends}
    return found
