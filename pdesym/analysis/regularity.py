"""Whether a claimed solution is real and bounded on its closed domain, and where it may hide a jump or a kink."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np
import sympy as sp

from pdesym.analysis.branches import Branch, branches, inequalities
from pdesym.analysis.charts import Chart, Point, Points, moved
from pdesym.analysis.closed_forms import vanishes
from pdesym.analysis.intervals import IntervalArithmetic, NotRealError, is_finite, middle, sign_of
from pdesym.analysis.proof import Budget
from pdesym.analysis.report import Finding
from pdesym.analysis.search import branch_and_prune, zero_near
from pdesym.analysis.singularities import peaks_and_fronts, singularities
from pdesym.analysis.substitution import GAP, put
from pdesym.symbolic.nodes import NonlocalTerm, Tabulated

POLE = "the exact solution has a pole"


@dataclass(frozen=True)
class Regularity:
    finding: Finding
    expression: sp.Expr
    """The solution, without its piecewise functions if it has just one branch in its domain."""
    zeros: tuple[tuple[sp.Expr, Point], ...] = ()
    """Points at which a denominator, a root or a branch cut may make a jump that no piecewise function shows."""


def examine(solution: sp.Expr, chart: Chart, points: Points, budget: Budget) -> Regularity:
    found = branches(solution, chart, points)
    nonempty = [branch for branch in found if branch.points]
    zeros: list[tuple[sp.Expr, Point]] = []
    is_certain = len(nonempty) != 1 or len(found) == 1
    for branch in found:
        for point in branch.points:
            if fault := _fault(branch.expression, chart, [point]):
                return Regularity(fault, solution)
        for function in dict.fromkeys(singularities(branch.expression)):
            if not function.free_symbols <= set(chart.variables):
                is_certain = False  # It lies in an integrand.
                continue
            is_bounded = _is_bounded_at_face(function, branch, chart, budget)
            doubtful = [] if is_bounded else _doubtful(function, branch, chart)
            is_certain &= not doubtful
            starts = [*doubtful[:: len(doubtful) // 6 + 1], *branch.points[:3]] if doubtful else []
            for zero in _zeros(function, branch.expression, chart, starts):
                zeros.append((function, zero))
                if fault := _approach(solution, chart, zero, points[:3]):
                    return Regularity(fault, solution)
    reason = "a search found no pole or hidden jump, but none is ruled out"
    finding = Finding("proved") if is_certain else Finding("numerical", reason=reason)
    return Regularity(finding, nonempty[0].expression if len(nonempty) == 1 else solution, tuple(zeros))


def _is_bounded_at_face(function: sp.Expr, branch: Branch, chart: Chart, budget: Budget) -> bool:
    """Whether the function vanishes only on a face of the chart, as sqrt(t) does, and the expression stays bounded."""
    x, expression = next(iter(function.free_symbols)), branch.expression
    if function.free_symbols != {x} or x not in chart.variables or not function.diff(x).is_number:
        return False
    axis = chart.variables.index(x)
    for end, side in ((chart.lows[axis], "+"), (chart.highs[axis], "-")):
        if function.xreplace({x: end}) == 0:
            if expression.has(NonlocalTerm, Tabulated):
                return False
            if is_finite(chart.intervals(chart.origin, (Fraction(1),) * len(chart.variables), 20)(expression)):
                return True
            if expression.free_symbols != {x}:
                return False
            limit = budget.attempt(partial(sp.limit, expression, x, end, side), 0.1)
            if limit is None or not (limit.is_comparable and limit.is_finite):
                return False
            near = end + (chart.highs[axis] - chart.lows[axis]) * GAP * (1 if side == "+" else -1)
            return vanishes(put(expression, {x: near}) - limit, chart.problem, {})
    return False


def _doubtful(function: sp.Expr, branch: Branch, chart: Chart) -> list[Point]:
    """Points near which the function may vanish on the branch. None if that is ruled out."""
    bounds = inequalities(branch.signs, chart)
    uses = [node for node in branch.expression.atoms(sp.Pow, sp.Function) if function in singularities(node)]
    innermost = [node for node in uses if not any(other != node and node.has(other) for other in uses)]
    # atan2(y, x) has its cut where y = 0 and x <= 0.
    signs = [node.args[1] for node in innermost] if all(isinstance(node, sp.atan2) for node in innermost) else []

    def is_clear(at: IntervalArithmetic) -> bool:
        return bool(sign_of(at(function)) or (signs and all(sign_of(at(x)) > 0 for x in signs)))

    return branch_and_prune(chart, bounds, is_clear, sp.Tuple(function, *signs))


def _zeros(function: sp.Expr, expression: sp.Expr, chart: Chart, starts: list[Point]) -> list[Point]:
    """Zeros in the closed domain, with those at the centre of a bump, such as the heat kernel's at t = 0."""
    found = [zero for start in starts if (zero := zero_near(function, chart, start)) is not None]
    bumps = [other for other in peaks_and_fronts(expression) if other.free_symbols <= set(chart.variables)]
    for other in bumps[:4] if found and len(chart.variables) > 1 else ():
        if (centre := zero_near(other, chart, found[0])) and (zero := zero_near(function, chart, centre)):
            found.append(zero)
    distinct = {tuple(round(float(share), 12) for share in zero): zero for zero in found}
    return [zero for zero in distinct.values() if chart.holds(zero)]


def _approach(solution: sp.Expr, chart: Chart, zero: Point, towards: Points) -> Finding | None:
    for target in towards:
        way = np.array(target, dtype=float) - np.array(zero, dtype=float)
        for direction in (way, -way):
            is_inward = all(chart.surrounds(moved(zero, size * direction)) for size in (1e-5, 1e-7))
            is_box = chart.problem.shape is None and not chart.place.inside
            if is_inward or (is_box and chart.surrounds(moved(zero, 1e-25 * direction))):
                path = [moved(zero, size * direction) for size in (1e-25, 1e-35, 1e-45)]
                if fault := _fault(solution, chart, path):
                    return replace(fault, witness=chart.witness(zero))
    return None


def _fault(expression: sp.Expr, chart: Chart, path: list[Point]) -> Finding | None:
    """Whether there is no real value along the path, or the value grows without bound, if only as a logarithm."""
    try:
        values = [chart.intervals(point, digits=400 if len(path) > 1 else 30)(expression) for point in path]
    except NotRealError as error:
        return Finding("refuted", expression, chart.witness(path[0]), None, "{} has no real value", error.args[0])
    if len(values) == 3:
        first, second = values[1] - values[0], values[2] - values[1]
        if sign_of(first) and sign_of(second) == sign_of(first) and not middle(second / first) < 0.99:
            return Finding("refuted", expression, reason=POLE)
    return None
