"""A claim that an expression vanishes, and its judgement: refute first, then prove."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np
import sympy as sp

from pdesym.analysis import closed_forms
from pdesym.analysis.branches import PIECEWISE, Branch, Signs, branches, inequalities, is_inside
from pdesym.analysis.charts import Chart, Point, Points, charts, moved
from pdesym.analysis.integrals import ACCURACY as INTEGRAL_ACCURACY
from pdesym.analysis.intervals import DIGITS, CannotTellError, Interval, NotRealError, is_finite, middle, sign_of
from pdesym.analysis.proof import Budget, is_zero, rewrites, tidy, within
from pdesym.analysis.report import Finding
from pdesym.analysis.search import ACCURACY, zero_near
from pdesym.analysis.singularities import is_many_valued, peaks_and_fronts, singularities
from pdesym.analysis.substitution import GAP, NO_VALUE, put
from pdesym.arrays import Array
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import LineIntegral, NonlocalTerm

GAPS = (Fraction(1, 10**35), Fraction(1, 10**40))
LIMIT_DIGITS = 500
MANY = 48


@dataclass(frozen=True)
class Claim:
    """The expression, in the chart's variables, is zero on a branch, or on the part `surface = 0` of the chart."""

    expression: sp.Expr
    chart: Chart
    points: Points
    signs: Signs = field(default_factory=dict)
    surface: sp.Expr | None = None
    constants: Mapping[sp.Symbol, float] = field(default_factory=dict)
    meaning: str = ""
    """What it means if the claim is false."""
    across: Array = field(default_factory=lambda: np.zeros(0))
    """The surface's normal in the chart's unit cube."""

    @cached_property
    def is_limit(self) -> bool:
        """Whether its value is only approached: on a surface, or where substitution gives none."""
        return self.surface is not None or bool(self.expression.has(GAP))

    @property
    def samples(self) -> list[dict[sp.Symbol, float]]:
        return [{**sample, **self.constants} for sample in self.chart.samples(self.points)]

    @staticmethod
    def on(branch: Branch, chart: Chart) -> "Claim":
        return Claim(chart.restrict(branch.expression), chart, branch.points, branch.signs)


def branch_claims(expression: sp.Expr, problem: Problem, place: Place, count: int) -> Iterator[Claim]:
    """That the expression vanishes on each of its branches, in each chart of a place, with about `count` points."""
    for chart in charts(problem, place)[0]:
        yield from (Claim.on(branch, chart) for branch in branches(expression, chart, chart.points(count)))


def _measure(claim: Claim, point: Point, digits: int = DIGITS) -> tuple[Interval, bool, float]:
    """The value, whether it is certainly not zero, and the inaccuracy of the integrals and tables in it."""
    if not claim.is_limit:
        at = claim.chart.at(point) if digits == DIGITS else claim.chart.intervals(point, digits=digits)
        value = at(claim.expression)
        return value, bool(sign_of(value)), at.inaccuracy(claim.expression)
    far, near = (_at_gap(claim, point, gap) for gap in GAPS)
    fails = sign_of(far[0]) and sign_of(near[0]) and abs(near[0]).a > 0.9 * abs(far[0]).b
    # Values that neither settle nor soar may yet fall to zero, as x^0.001 does. SymPy's limit must then agree.
    is_slow = fails and abs(near[0] - far[0]).a > 1e-12 * abs(near[0]).b and abs(near[0]).a < 100 * abs(far[0]).b
    if is_slow and claim.surface is None:
        here = put(claim.expression, {x: sp.Rational(at) for x, at in claim.chart.samples([point])[0].items()})
        limit = within(1, lambda: sp.limit(here, GAP, 0, "+"))
        fails = limit is not None and limit != 0 and not limit.has(sp.Limit)
    return near[0], bool(fails), near[1]


def _at_gap(claim: Claim, point: Point, gap: Fraction) -> tuple[Interval, float]:
    """A point of a surface is only near it, so there the value is widened by its change over that distance."""
    at = claim.chart.intervals(point, digits=LIMIT_DIGITS).given({GAP: gap, **claim.constants})
    value = at(claim.expression)
    if claim.surface is not None:
        beside = moved(point, 100 * ACCURACY * claim.across)
        other = claim.chart.intervals(beside, digits=LIMIT_DIGITS).given({GAP: gap, **claim.constants})
        value += 10 * (other(claim.expression) - value) * at.iv.mpf([-1, 1])
    return value, at.inaccuracy(claim.expression)


def refutation(claim: Claim) -> Finding | None:
    """Looks for a point at which the claim certainly fails."""
    for point in claim.points if claim.expression != 0 else ():
        try:
            value, fails, _ = _measure(claim, point)
        except NotRealError as error:
            reason = "{} has no real value"
            return Finding("refuted", claim.expression, claim.chart.witness(point), None, reason, error.args[0])
        except CannotTellError:
            return None
        if fails:
            shown = put(claim.expression, {GAP: sp.S.Zero})
            if shown.has(*NO_VALUE) or (claim.surface is not None and shown == 0):
                shown = sp.Float(middle(value), 6)
            return Finding("refuted", shown, claim.chart.witness(point), middle(value), claim.meaning)
    return None


def judge(claim: Claim, budget: Budget) -> Finding:
    if not claim.expression.has(NonlocalTerm):
        return _judge(claim, budget)
    claim = widened(claim)
    closed = closed_forms.integrated(claim.expression, claim.chart.problem, claim.samples, budget)
    if closed == claim.expression:
        return _judge(claim, budget)
    # A closed form may hold new branches and folds, and must agree with quadrature at those too.
    parts = [replace(claim, expression=closed)]
    if closed.has(*PIECEWISE) and claim.surface is None:
        found = branches(closed, claim.chart, claim.points, claim.signs)
        parts = [replace(claim, expression=part.expression, points=part.points, signs=part.signs) for part in found]
    for part in parts:
        new = tuple(point for point in (*part.points[:2], *_special_points(part)) if point not in claim.points)
        if refutation(replace(part, expression=part.expression - claim.expression, points=new)):
            return _judge(replace(claim, points=claim.points + new), budget)
    finding = Finding.worst(_judge(part, budget) for part in parts)
    return finding if finding.verdict == "refuted" else refutation(claim) or finding


def widened(claim: Claim) -> Claim:
    """With the points at which it is most likely to fail."""
    return replace(claim, points=tuple(dict.fromkeys((*claim.points, *_special_points(claim)))))


def _judge(claim: Claim, budget: Budget) -> Finding:
    if claim.expression == 0:
        return Finding("proved")
    if found := refutation(claim):
        return replace(found, residual=tidy(found.residual, budget))
    rewritten: list[sp.Expr] = []
    if _is_proved(claim, budget, rewritten):
        # A rewrite of a root, a logarithm or an inverse function, or a limit, may hold on part of the range only.
        is_single_valued = not (claim.is_limit or is_many_valued(claim.expression))
        return (None if is_single_valued else refutation(widened(claim))) or Finding("proved")
    scattered = claim.chart.points(MANY) if claim.surface is None and not claim.expression.has(NonlocalTerm) else ()
    claim = widened(replace(claim, points=claim.points + tuple(_on_branch(claim, scattered))))
    # A rewrite cancels the large terms, beside which a tiny or narrow mistake is lost in rounding.
    for number, expression in enumerate(dict.fromkeys([claim.expression, *rewritten])):
        if found := refutation(replace(claim, expression=expression, points=claim.points[: 6 if number else None])):
            return replace(found, residual=tidy(claim.expression, budget), value=found.value if number < 2 else None)
    return _sampled(claim)


def _is_proved(claim: Claim, budget: Budget, rewritten: list[sp.Expr]) -> bool:
    chart = claim.chart
    if claim.surface is not None:
        goals = budget.attempt(lambda: _on_surface(claim))
        return goals is not None and all(is_zero(goal, budget) for goal in goals)
    # Inside a range that does not hold 0, roots and logarithms of a coordinate simplify.
    signed = {x: sp.Dummy(positive=True) for x, low in zip(chart.variables, chart.lows) if low.is_nonnegative}
    goal = budget.attempt(lambda: put(claim.expression, signed))
    if goal is not None and goal.has(GAP):
        samples = [{signed.get(x, x): value for x, value in sample.items()} for sample in claim.samples[:3]]
        goal = closed_forms.limit(goal, chart.problem, samples, budget)
    if goal is None or goal == 0:
        return goal is not None
    for rewrite in rewrites(goal, budget):
        if rewrite == 0:
            return True
        if not rewrite.has(sp.I, sp.Limit, *NO_VALUE):
            rewritten.append(put(rewrite, {dummy: x for x, dummy in signed.items()}))
    return False


def _on_surface(claim: Claim) -> list[sp.Expr] | None:
    """The expression on each component of the surface, if all of them can be written down."""
    surface, chart = claim.surface, claim.chart
    if surface is None or not surface.free_symbols or not surface.is_algebraic_expr():
        return None
    x = min(surface.free_symbols, key=lambda symbol: (sp.count_ops(surface.diff(symbol)), symbol.name))
    may_factor = not surface.diff(x).is_number and surface.is_polynomial() and len(surface.free_symbols) > 1
    if may_factor and len(sp.factor_list(surface)[1]) > 1:
        return None
    low, high = chart.lows[axis := chart.variables.index(x)], chart.highs[axis]
    roots = [root for root in sp.solve(surface, x) if not ((low - root).is_positive or (root - high).is_positive)]
    goals = [put(put(claim.expression, {GAP: sp.S.Zero}), {x: root}) for root in roots]
    return goals if goals and not any(goal.has(*NO_VALUE) for goal in goals) else None


def _special_points(claim: Claim) -> Iterator[Point]:
    """Points of the branch near its corners, beside each fold, and at the centre of each bump and front."""
    chart = claim.chart
    if claim.surface is not None or not chart.variables:
        return
    # A root or an inverse function takes another branch past a zero, which may be very near a corner.
    corners = np.random.default_rng(0).choice([1e-9, 1 - 1e-9], (8, len(chart.variables)))
    found = list(dict.fromkeys(tuple(map(Fraction, row)) for row in (*corners.tolist(), *(1 - corners).tolist())))
    # A limit is taken at a fixed point, so the gap must stay far smaller than the distance to a front.
    sizes = (1e-2, 1e-5, 1e-9, -1e-12, *(() if claim.is_limit else (1e-15, 1e-30)))
    expression, turns = claim.expression, frozenset[sp.Expr]()
    if expression.has(NonlocalTerm):
        # An integral changes its course where a feature of its integrand passes one of its ends.
        expression = _at_ends(expression)
        found, sizes, turns = found[:4], (1e-3, -1e-3, 1e-9), discontinuities(expression)

    def usable(functions: Iterable[sp.Expr]) -> list[sp.Expr]:
        known = (f for f in dict.fromkeys(functions) if f.free_symbols and f.free_symbols <= set(chart.variables))
        return [function for function in known if not function.has(NonlocalTerm, *NO_VALUE)]

    folds = usable([*singularities(expression), *sorted(turns, key=sp.default_sort_key)])
    for function in dict.fromkeys([*usable(peaks_and_fronts(expression))[:16], *folds[:6]]):
        for start in claim.points[:2]:
            if (zero := zero_near(function, chart, start)) is not None:
                inward = np.array(start, dtype=float) - np.array(zero, dtype=float)
                found += [moved(zero, inward * size) for size in sizes]
    yield from _on_branch(claim, found)


def _at_ends(expression: sp.Expr) -> sp.Tuple:
    """The expression, and each function in an integrand with the variable at an end of its range."""
    found = [expression]
    for node in expression.atoms(LineIntegral):
        for part, end in product(node.body.atoms(sp.Function, sp.Pow), node.limits):
            with suppress(TypeError, ValueError):  # SymPy refuses to compare something that has no value.
                found.append(put(part, {node.bound[0]: end}))
    return sp.Tuple(*found)


def _on_branch(claim: Claim, points: Iterable[Point]) -> Iterator[Point]:
    bounds = inequalities(claim.signs, claim.chart)
    return (point for point in points if is_inside(point, bounds, claim.chart))


def _sampled(claim: Claim) -> Finding:
    """Nothing refutes the claim. It is `numerical` only if the values were sharp enough to have done so."""
    if not claim.points:
        return Finding("numerical", reason="a branch has no point that a search can find, but may not be empty")
    # An integral may diverge at only some of the points.
    for number, point in enumerate(claim.points[: None if claim.expression.has(NonlocalTerm) else 3]):
        try:
            value, _, inaccuracy = _measure(claim, point)
            is_exact = not inaccuracy and not claim.is_limit
            is_sharp = not is_exact or value.delta * 1e20 <= value.ctx.mpf(_measure(claim, point, 60)[0].delta)
            if claim.is_limit and claim.surface is None and not number:
                is_sharp = closed_forms.vanishes(claim.expression, claim.chart.problem, claim.samples[0])
        except (CannotTellError, NotRealError) as error:
            return Finding("undecided", claim.expression, reason=str(error))
        if inaccuracy > INTEGRAL_ACCURACY and number < 3:
            reason = f"it holds only to the accuracy of a table or an integral, {inaccuracy:.0e}"
            return Finding("undecided", claim.expression, reason=reason)
        if not (is_finite(value) and is_sharp):
            return Finding("undecided", claim.expression, claim.chart.witness(point), reason="it cannot be evaluated")
    return Finding("numerical")
