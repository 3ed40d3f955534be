"""Splits an expression with `if`, `abs`, `min`, `max`, `sign`, `heaviside` or `delta` into smooth branches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy as sp

from pdesym.analysis.charts import Chart, Point, Points, moved
from pdesym.analysis.intervals import CannotTellError
from pdesym.analysis.search import Inequalities, branch_and_prune, sign_at, slope, zero_near
from pdesym.analysis.substitution import NUDGE, put
from pdesym.problem.discontinuities import discontinuities
from pdesym.symbolic.nodes import STEPS, NonlocalTerm, expand_derivatives, normal

PIECEWISE = (sp.Piecewise, sp.DiracDelta, *STEPS)
MOST_BRANCHES = 300
_DISTANCES = (1, 2, 4, 7, 11, 16, 24, 36, 51)
"""From a discontinuity, as powers of ten, at which a thin branch is looked for."""

Signs = Mapping[sp.Expr, int]
SignFunction = Callable[[sp.Expr], int]
"""Gives the sign that a level-set function has on the branch in hand."""


def chosen(node: sp.Basic, sign: SignFunction) -> sp.Expr:
    """What a piecewise function stands for on a branch. Those further in are left."""

    def is_positive(function: sp.Expr) -> bool:
        return sign(on_branch(function, sign)) > 0

    def holds(condition: sp.Basic) -> bool:
        if isinstance(condition, sp.Eq | sp.Ne):
            return isinstance(condition, sp.Ne)
        if isinstance(condition, sp.Rel):
            return is_positive(condition.gts - condition.lts)
        if isinstance(condition, sp.And | sp.Or):
            return (all if isinstance(condition, sp.And) else any)(map(holds, condition.args))
        return bool(condition.func(*map(holds, condition.args)) if condition.args else condition)

    if isinstance(node, sp.Piecewise):
        return next((value for value, condition in node.args if holds(condition)), sp.nan)
    if isinstance(node, sp.Min | sp.Max):
        return reduce(lambda a, b: a if is_positive(a - b) == isinstance(node, sp.Max) else b, node.args)
    inner = node.args[0]
    below, above = {sp.Abs: (-inner, inner), sp.sign: (-1, 1), sp.Heaviside: (0, 1), sp.DiracDelta: (0, 0)}[node.func]
    return sp.S(above if is_positive(inner) else below)


def on_branch(node: sp.Expr, sign: SignFunction) -> sp.Expr:
    """The expression on one branch, with its derivatives carried out."""
    if isinstance(node, NonlocalTerm):
        return expand_derivatives(node)
    if not node.has(sp.Derivative, *PIECEWISE):
        return node
    if isinstance(node, PIECEWISE):
        return on_branch(chosen(node, sign), sign)
    if isinstance(node, sp.Derivative):
        return differentiate(on_branch(node.expr, sign), tuple(node.variables))
    result = node.func(*(on_branch(argument, sign) for argument in node.args))
    # SymPy may make a new `abs`, as in sqrt(x^2).
    return on_branch(result, sign) if result.has(sp.Abs) and not result.has(NonlocalTerm) else result


@lru_cache(maxsize=4096)
def differentiate(expression: sp.Expr, variables: tuple[sp.Symbol, ...]) -> sp.Expr:
    """One order at a time, which skips SymPy's costly tidying and shares the lower orders."""
    return differentiate(expression, variables[:-1]).diff(variables[-1]) if variables else expression


def normalised(function: sp.Expr) -> tuple[sp.Expr, int]:
    """One form for all constant multiples of a function, and the sign of the factor taken out."""
    if function.is_polynomial() and function.free_symbols and sp.count_ops(function) < 20:
        polynomial = sp.Poly(function, *sorted(function.free_symbols, key=str))
        if polynomial.total_degree() == 1 and polynomial.LC().is_nonzero:
            return sp.expand(function / polynomial.LC()), 1 if polynomial.LC().is_positive else -1
    function = function.as_content_primitive()[1]
    return (-function, -1) if function.could_extract_minus_sign() else (function, 1)


@dataclass(frozen=True)
class Branch:
    expression: sp.Expr
    """Smooth, and in the problem's coordinates."""
    signs: Signs
    """The level-set functions that bound the branch, in the chart's variables."""
    points: Points
    """None are known if the branch is probably empty."""


class _UnknownSign(Exception):
    """A level-set function whose sign is not chosen yet."""


def branches(expression: sp.Expr, chart: Chart, points: Points, within: Signs | None = None) -> list[Branch]:
    """Every branch that is not proved empty, with points in it however small it is. `within` fixes some signs."""
    found: list[Branch] = []
    problem, inward, on_boundary = chart.problem, {}, set()
    if problem.shape is not None and chart.place.surface == problem.shape:
        # A derivative is taken from inside, where a discontinuity lies along the shape's boundary.
        inward = {c.symbol: c.symbol - (c.high - c.low) * NUDGE * normal(c.symbol) for c in problem.space}
        for level in (level for node in expression.atoms(sp.Derivative) for level in discontinuities(node)):
            if not level.has(sp.Derivative, *PIECEWISE) and level.free_symbols <= set(problem.symbols):
                is_along = not any(sign_at(chart.restrict(level), chart, point) for point in points)
                on_boundary |= {level, -level} if is_along else set()
    pending: list[tuple[Signs, Points]] = [(within or {}, points)]
    while pending:
        signs, points = pending.pop()
        if len(found) + len(pending) > MOST_BRANCHES:
            raise CannotTellError(f"there are more than {MOST_BRANCHES} branches")

        def sign(function: sp.Expr, signs: Signs = signs) -> int:
            restricted = chart.restrict(put(function, inward) if function in on_boundary else function)
            if not restricted.free_symbols and (constant := sign_at(restricted, chart, chart.origin)):
                return constant
            key, factor = normalised(restricted if restricted.free_symbols else function)
            if key not in signs:
                raise _UnknownSign(key, restricted)
            return factor * signs[key]

        try:
            found.append(Branch(on_branch(expression, sign), signs, points))
        except _UnknownSign as unknown:
            key, restricted = unknown.args
            pending += _split(key, restricted, signs, chart, points)
    return found


def inequalities(signs: Signs, chart: Chart) -> Inequalities:
    """A discontinuity that lies along the chart itself, and so is not in its variables, bounds nothing."""
    return [(key, sign) for key, sign in signs.items() if key.free_symbols and key.free_symbols <= set(chart.variables)]


def _split(
    key: sp.Expr, restricted: sp.Expr, signs: Signs, chart: Chart, points: Points
) -> Iterator[tuple[Signs, Points]]:
    sides = [sign_at(key, chart, point) for point in points] if restricted.free_symbols else [0]
    for side in (-1, 1):
        chosen_signs = {**signs, key: side}
        if sides and not any(sides):
            yield chosen_signs, points
            continue
        bounds = inequalities(chosen_signs, chart)
        inside = [point for point, sign in zip(points, sides) if sign == side]
        if len(inside) < 3:
            centres = branch_and_prune(chart, bounds)
            if not centres:
                continue
            centres = centres[:: len(centres) // 8 + 1]
            inside += [point for point in centres if is_inside(point, bounds, chart)]
            for start in (*points[:3], *centres[:3]) if len(inside) < 3 else ():
                inside += _just_across(key, side, start, bounds, chart)
        yield chosen_signs, tuple(inside)


def is_inside(point: Point, bounds: Inequalities, chart: Chart) -> bool:
    return all(sign_at(level, chart, point) == sign for level, sign in reversed(bounds)) and chart.surrounds(point)


def _just_across(key: sp.Expr, side: int, start: Point, bounds: Inequalities, chart: Chart) -> list[Point]:
    """A point of the branch next to the discontinuity's zero set, if there is one."""
    zero = zero_near(key, chart, start)
    if zero is None:
        return []
    gradient = slope(key, chart, zero)
    if not 0 < np.abs(gradient).max() < np.inf:
        return []
    steps = (side * 0.731 * 10.0**-power * gradient / np.abs(gradient).max() for power in _DISTANCES)
    return next(([point] for step in steps if is_inside(point := moved(zero, step), bounds, chart)), [])
