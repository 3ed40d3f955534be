"""Finds data that have no real value, and pairs of lines that contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis.intervals import CannotTellError, Evaluator, NotRealError, sign_of
from pdesym.analysis.probes import columns, point_text, scattered
from pdesym.analysis.structure import Form
from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.language import expression_text
from pdesym.language.functions import PARTIAL
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.symbolic.numeric import evaluate


def _around(problem: Problem, place: Place, point: Array) -> Evaluator:
    """Evaluates over a tiny box round a point, so that the rounding of the point decides nothing."""
    at = Evaluator(20)
    reach = dict(zip(problem.symbols, 1e-9 * np.ptp(problem.bounds, axis=0) + 1e-14 * np.abs(point)))
    for symbol, (value,) in columns(problem, point[None], place).items():
        at.known[symbol] = at.iv.mpf([value - reach.get(symbol, 1e-9), value + reach.get(symbol, 1e-9)])
    return at


def undefined(problem: Problem, form: Form) -> Iterator[Diagnostic]:
    """Only what has no value in a whole neighbourhood: an isolated singular point is legal."""
    sides = form.equation.lhs, form.equation.rhs
    parts = [part for side in sides for part in _risky(side, {u.symbol for u in problem.unknowns}, {})[1]]
    if not parts:
        return
    points = scattered(problem, form.place, 512)
    if problem.shape is None and form.place == Place(fixed_coordinates=form.place.fixed_coordinates):
        near_ends = np.clip(points[:64] + (points[:64] - points[64:128]), *problem.bounds)
        points = np.vstack([points, near_ends + 1e-6 * (points[:64] - near_ends)]) if len(points) >= 128 else points
    values = columns(problem, points, form.place)
    for part in dict.fromkeys(parts):
        for row in np.flatnonzero(np.isnan(evaluate(part, values)))[:3]:
            try:
                _around(problem, form.place, points[row])(part)
            except CannotTellError:
                break
            except NotRealError as error:
                message = f"{expression_text(error.args[0])} has no real value at {point_text(problem, points[row])}"
                fix = "keep its argument in range, with `abs`, `max` or `if`; or narrow the domain"
                yield Diagnostic(form.equation.position, message, fix)
                return


def _risky(
    node: sp.Basic, unknowns: set[sp.Symbol], seen: dict[sp.Basic, tuple[bool, list[sp.Expr]]]
) -> tuple[bool, list[sp.Expr]]:
    """Whether the node is plain data, and the roots and logarithms of data in it, each with any `if` round it."""
    if node not in seen:
        if isinstance(node, AppliedUndef | NonlocalTerm) or node in unknowns:
            return False, []
        inner = [_risky(argument, unknowns, seen) for argument in node.args]
        parts = [part for _, found in inner for part in found]
        is_data = all(plain for plain, _ in inner) and not isinstance(node, sp.Derivative)
        is_partial = isinstance(node, PARTIAL) or (node.is_Pow and not node.exp.is_Integer and not node.base.is_number)
        if is_data and (is_partial or (parts and isinstance(node, sp.Piecewise))):
            parts = [node]
        # Which branch is taken may depend on the solution, and another branch's data need no value.
        seen[node] = is_data, [] if isinstance(node, sp.Piecewise) and not is_data else parts
    return seen[node]


def contradictions(problem: Problem, forms: Sequence[Form]) -> Iterator[Diagnostic]:
    """Two linear lines that give one quantity different values on a place, not just where their places meet."""
    alike: dict[tuple[frozenset[sp.Symbol], int], list[Form]] = defaultdict(list)
    for form in forms:
        alike[frozenset(form.variables), len(form.place.fixed_coordinates) + (form.place.surface is not None)].append(
            form
        )
    blamed = set()
    for first, second in (pair for group in alike.values() for pair in combinations(group, 2)):
        is_apart = first.place.fixed_coordinates != second.place.fixed_coordinates and len(
            first.place.fixed_coordinates
        ) == len(second.place.fixed_coordinates)
        if is_apart or second.equation.position in blamed or not (first.is_known(problem) and second.is_known(problem)):
            continue
        if (point := _disagreement(problem, first, second)) is not None:
            blamed.add(second.equation.position)
            line = first.equation.position.line
            other = "itself" if line == second.equation.position.line else f"line {line}"
            message = f"this contradicts {other}: they give different values at {point_text(problem, point)}"
            fix = "remove one, or narrow its place; `on rest` covers only the boundary that other lines leave"
            yield Diagnostic(second.equation.position, message, fix)


def _disagreement(problem: Problem, first: Form, second: Form) -> Array | None:
    if first.place.surface != second.place.surface and sp.Tuple(first.operator, first.source).free_symbols - {
        *problem.symbols,
        *first.variables,
    }:
        return None  # Their normals may point opposite ways.
    points = scattered(problem, second.place, 64)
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
