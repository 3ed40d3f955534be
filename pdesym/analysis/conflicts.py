"""Finds data that have no real value, and pairs of lines that contradict each other."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis.intervals import CannotTellError, IntervalArithmetic, NotRealError, sign_of
from pdesym.analysis.sampling import columns, point_text
from pdesym.analysis.structure import Equations, JetEquation
from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.language import expression_text
from pdesym.language.functions import PARTIAL
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.symbolic.numeric import evaluate


def _around(problem: Problem, place: Place, point: Array) -> IntervalArithmetic:
    """Evaluates over a tiny box round a point, so that the rounding of the point decides nothing."""
    at = IntervalArithmetic(20)
    reach = dict(zip(problem.symbols, 1e-9 * np.ptp(problem.bounds, axis=0) + 1e-14 * np.abs(point)))
    for symbol, (value,) in columns(problem, point[None], place).items():
        at.known[symbol] = at.iv.mpf([value - reach.get(symbol, 1e-9), value + reach.get(symbol, 1e-9)])
    return at


def undefined(problem: Problem, eq: JetEquation) -> Iterator[Diagnostic]:
    """Only what has no value in a whole neighbourhood: an isolated singular point is legal."""
    parts = _partial_functions(sp.Tuple(eq.equation.lhs, eq.equation.rhs), {u.symbol for u in problem.unknowns})
    if not parts:
        return
    points = places.scattered(problem, eq.place, 512)
    if problem.shape is None and eq.place.is_plain:
        near_ends = np.clip(points[:64] + (points[:64] - points[64:128]), *problem.bounds)
        points = np.vstack([points, near_ends + 1e-6 * (points[:64] - near_ends)]) if len(points) >= 128 else points
    values = columns(problem, points, eq.place)
    for part in dict.fromkeys(parts):
        for row in np.flatnonzero(np.isnan(evaluate(part, values)))[:3]:
            try:
                _around(problem, eq.place, points[row])(part)
            except CannotTellError:
                break
            except NotRealError as error:
                message = f"{expression_text(error.args[0])} has no real value at {point_text(problem, points[row])}"
                fix = "keep its argument in range, with `abs`, `max` or `if`; or narrow the domain"
                yield Diagnostic(eq.position, message, fix)
                return


def _partial_functions(expression: sp.Basic, unknowns: set[sp.Symbol]) -> list[sp.Expr]:
    """The roots and logarithms of data in an expression, each with any `if` round it."""

    @cache
    def visit(node: sp.Basic) -> tuple[bool, list[sp.Expr]]:
        if isinstance(node, AppliedUndef | NonlocalTerm) or node in unknowns:
            return False, []
        inner = [visit(argument) for argument in node.args]
        parts = [part for _, found in inner for part in found]
        is_data = all(plain for plain, _ in inner) and not isinstance(node, sp.Derivative)
        is_partial = isinstance(node, PARTIAL) or (node.is_Pow and not node.exp.is_Integer and not node.base.is_number)
        if is_data and (is_partial or (parts and isinstance(node, sp.Piecewise))):
            parts = [node]
        # Which branch is taken may depend on the solution, and another branch's data need no value.
        return is_data, [] if isinstance(node, sp.Piecewise) and not is_data else parts

    return visit(expression)[1]


def contradictions(problem: Problem, eqs: Equations) -> Iterator[Diagnostic]:
    """Two linear lines that give one quantity different values on a place, not just where their places meet."""
    alike: dict[tuple[frozenset[sp.Symbol], int], list[JetEquation]] = defaultdict(list)
    for eq in eqs:
        alike[frozenset(eq.variables), len(eq.place.fixed_coordinates) + (eq.place.surface is not None)].append(eq)
    reported = set()
    for first, second in (pair for group in alike.values() for pair in combinations(group, 2)):
        is_apart = first.place.fixed != second.place.fixed and len(first.place.fixed) == len(second.place.fixed)
        if is_apart or second.position in reported or not (first.is_known(problem) and second.is_known(problem)):
            continue
        if (point := _disagreement(problem, first, second)) is not None:
            reported.add(second.position)
            line = first.position.line
            other = "itself" if line == second.position.line else f"line {line}"
            message = f"this contradicts {other}: they give different values at {point_text(problem, point)}"
            fix = "remove one, or narrow its place; `on rest` covers only the boundary that other lines leave"
            yield Diagnostic(second.position, message, fix)


def _disagreement(problem: Problem, first: JetEquation, second: JetEquation) -> Array | None:
    normals = sp.Tuple(first.operator, first.source).free_symbols - {*problem.symbols, *first.variables}
    if normals and first.place.surface != second.place.surface:
        return None  # Their normals may point opposite ways.
    points = places.scattered(problem, second.place, 64)
    points = points[places.covers(problem, first.place, points)]
    if not len(points) or not first.variables:
        return None
    pivot = first.variables[0]
    a, b = first.coefficient(pivot), second.coefficient(pivot)
    minors = [a * second.coefficient(v) - b * first.coefficient(v) for v in first.variables[1:]]
    if any(sp.expand(minor) != 0 for minor in minors):
        return None
    gap = a * second.constant - b * first.constant
    sizes = np.nan_to_num(np.abs(evaluate(gap, columns(problem, points, second.place))))
    point: Array = points[int(sizes.argmax())]
    try:
        return point if sign_of(_around(problem, second.place, point)(gap)) else None
    except (CannotTellError, NotRealError):
        return None
