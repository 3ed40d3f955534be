"""The maps from a constant range to a coordinate's own: infinite, moving, or graded toward a singular start."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy as sp

from pdesym.language import calculus
from pdesym.problem.discontinuities import weak_singularities
from pdesym.problem.interfaces import order
from pdesym.problem.record import Coordinate, Problem
from pdesym.rewriting.lengths import natural_length
from pdesym.symbolic.nodes import LineIntegral

Parameters = Mapping[str, float]
HIGHEST_POWER = 6


@dataclass(frozen=True)
class Map:
    """The reference coordinate has the same symbol, and runs from `low` to `high`."""

    low: sp.Expr
    high: sp.Expr
    forward: sp.Expr
    inverse: Callable[[sp.Expr, Callable[[sp.Expr], sp.Expr]], sp.Expr]
    """Of a value. The function says where the ends are taken."""
    growth: sp.Expr = sp.S.One
    """It is one near the finite part, and grows as the coordinate does toward infinity."""


def infinite(x: sp.Symbol, low: sp.Expr, high: sp.Expr, length: sp.Expr) -> Map:
    """Algebraic maps: Boyd, Chebyshev and Fourier Spectral Methods, chapter 17."""
    if low.is_infinite and high.is_infinite:
        growth = 1 / (1 - (x / length) ** 2)
        return Map(-length, length, x * growth, lambda v, _: 2 * v / (1 + sp.sqrt(1 + (2 * v / length) ** 2)), growth)
    end, sign = (low, 1) if high.is_infinite else (high, -1)
    origin = end if end.is_number else sp.S.Zero
    growth = length / (length - sign * (x - origin))

    def inverse(value: sp.Expr, there: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        return origin + sign * length * (1 - length / (length + sign * (value - there(end))))

    first, last = (origin, origin + sign * length)[::sign]
    return Map(first, last, end + (x - origin) * growth, inverse, growth)


def finite(x: sp.Symbol, low: sp.Expr, high: sp.Expr, power: int) -> Map:
    first, last = (low, high) if low.is_number and high.is_number else (sp.S.Zero, sp.S.One)

    def inverse(value: sp.Expr, there: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        return first + (last - first) * ((value - there(low)) / there(high - low)) ** sp.Rational(1, power)

    return Map(first, last, low + (high - low) * ((x - first) / (last - first)) ** power, inverse)


def map_of(c: Coordinate, low: sp.Expr, high: sp.Expr, parameters: Parameters) -> Map | None:
    """`low` and `high` are the ends in reference terms."""
    if low.is_infinite or high.is_infinite:
        return infinite(c.symbol, low, high, sp.Rational(parameters[c.name]))
    return finite(c.symbol, low, high, int(parameters.get(c.name, 1))) if c.window or c.name in parameters else None


def chosen_parameters(problem: Problem) -> Parameters:
    found = {c.name: natural_length(problem, c) for c in problem.coordinates if c.low.is_infinite or c.high.is_infinite}
    if (time := problem.time) and time.name not in found and (power := _grading(problem, time)) > 1:
        found[time.name] = power
    return found


def _grading(problem: Problem, time: Coordinate) -> int:
    """The power of time that makes smooth the fractional powers with which a solution starts."""
    if any(order(e.residual, time.symbol) > 0 for e in problem.equations if time.symbol in e.place.fixed):
        return 1  # An initial velocity would become a high derivative, and such a solution starts smoothly enough.
    exponents = [sp.S.Half] * any(starts_as_a_point(problem, c) for c in problem.space)
    for node in sp.Tuple(*(e.residual for e in problem.equations)).atoms(LineIntegral):
        if node.limits == (time.low, time.symbol):
            singular = weak_singularities(node.body, node.bound[0])
            exponents += [sp.nsimplify(p) for base, p in singular if base.subs(node.bound[0], time.symbol) == 0]
    whole = math.lcm(*(exponent.q if exponent.is_Rational else 10**6 for exponent in exponents))
    return whole if whole <= HIGHEST_POWER else HIGHEST_POWER - 2


def initial_values(problem: Problem) -> dict[sp.Expr, sp.Expr]:
    """Of the fields of time alone, where a line gives one as a constant."""
    time, found = problem.time, dict[sp.Expr, sp.Expr]()
    for e in (e for e in problem.equations if time and e.place.fixed_coordinates == ((time.symbol, time.low),)):
        for field, value in ((e.lhs, e.rhs), (e.rhs, e.lhs)):
            found |= {field: value} if field.is_Function and len(field.args) == 1 and value.is_number else {}
    return found


def starts_as_a_point(problem: Problem, c: Coordinate) -> bool:
    if not problem.time or not c.window or c.low.is_infinite or c.high.is_infinite:
        return False
    width = (c.high - c.low).xreplace(initial_values(problem))
    return bool(calculus.at(width, {problem.time.symbol: problem.time.low}) == 0)
