"""A claim that an expression vanishes, and its judgement: refute first, then prove."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.analysis.branches import SWITCHES, Branch, branches, inequalities
from pdesym.analysis.charts import Chart, Point, moved
from pdesym.analysis.integrals import GAP, NO_VALUE, integrated, put
from pdesym.analysis.intervals import DIGITS, CannotTellError, Interval, NotRealError, is_finite, middle, sign_of
from pdesym.analysis.proof import Budget, forms, is_zero, tidy
from pdesym.analysis.report import Finding
from pdesym.analysis.search import ACCURACY, hazards, landmarks, sign_at, zero_near
from pdesym.problem.nodes import Binder
from pdesym.problem.shapes import Array

GAPS = (Fraction(1, 10**35), Fraction(1, 10**40))
LIMIT_DIGITS = 500
MANY = 48


@dataclass(frozen=True)
class Claim:
    """The expression, in the chart's variables, is zero on a branch, or on the part `surface = 0` of the chart."""

    expression: sp.Expr
    chart: Chart
    points: tuple[Point, ...]
    signs: Mapping[sp.Expr, int] = field(default_factory=dict)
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

    @staticmethod
    def on(branch: Branch, chart: Chart) -> "Claim":
        return Claim(chart.restrict(branch.expression), chart, branch.points, branch.signs)


def _measure(claim: Claim, point: Point, digits: int = DIGITS) -> tuple[Interval, bool, float]:
    """The value, whether it is certainly not zero, and the inaccuracy of the integrals and tables in it."""
    if not claim.is_limit:
        at = claim.chart.evaluator(point, digits=digits)
        value = at(claim.expression)
        return value, bool(sign_of(value)), at.inaccuracy
    far, near = (_at_gap(claim, point, gap) for gap in GAPS)
    fails = sign_of(far[0]) and sign_of(near[0]) and abs(near[0]).a > 0.9 * abs(far[0]).b
    return near[0], bool(fails), near[1]


def _at_gap(claim: Claim, point: Point, gap: Fraction) -> tuple[Interval, float]:
    """A point of a surface is only near it, so there the value is widened by its change over that distance."""
    at = claim.chart.evaluator(point, digits=LIMIT_DIGITS).given({GAP: gap, **claim.constants})
    value = at(claim.expression)
    if claim.surface is not None:
        beside = moved(point, 100 * ACCURACY * claim.across)
        other = claim.chart.evaluator(beside, digits=LIMIT_DIGITS).given({GAP: gap, **claim.constants})
        value += 10 * (other(claim.expression) - value) * at.iv.mpf([-1, 1])
    return value, at.inaccuracy


def refutation(claim: Claim) -> Finding | None:
    """Looks for a point at which the claim certainly fails."""
    for point in claim.points[: 3 if claim.expression.has(Binder) else None] if claim.expression != 0 else ():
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
    if claim.expression.has(Binder):
        closed = budget.attempt(lambda: integrated(claim.expression, claim.chart.problem))
        if closed is not None and closed != claim.expression:
            # A closed form may hold new branches.
            parts = branches(closed, claim.chart, claim.points) if closed.has(*SWITCHES) else []
            whole = replace(claim, expression=closed)
            found = [_judge(replace(whole, expression=part.expression, points=part.points), budget) for part in parts]
            return Finding.worst(found) if parts and not claim.signs else _judge(whole, budget)
    return _judge(claim, budget)


def _judge(claim: Claim, budget: Budget) -> Finding:
    if claim.expression == 0:
        return Finding("proved")
    if found := refutation(claim):
        return replace(found, residual=tidy(found.residual, budget))
    rewritten: list[sp.Expr] = []
    if _is_proved(claim, budget, rewritten):
        return Finding("proved")
    claim = replace(claim, points=claim.points + tuple(_more_points(claim)))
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
        goal = budget.attempt(lambda: sp.limit(put(claim.expression, signed), GAP, 0, "+"))
    if goal is None or goal == 0:
        return goal is not None
    for form in forms(goal, budget):
        if form == 0:
            return True
        if not form.has(sp.I, sp.Limit, *NO_VALUE):
            rewritten.append(put(form, {dummy: x for x, dummy in signed.items()}))
    return False


def _on_surface(claim: Claim) -> list[sp.Expr] | None:
    """The expression on each sheet of the surface, if all of them can be written down."""
    surface, chart = claim.surface, claim.chart
    if surface is None or not surface.free_symbols or not surface.is_algebraic_expr():
        return None
    x = min(surface.free_symbols, key=lambda symbol: (sp.count_ops(surface.diff(symbol)), symbol.name))
    if not surface.diff(x).is_number and any(
        len(sp.factor_list(part)[1]) > 1 for part in [surface] if part.is_polynomial() and len(part.free_symbols) > 1
    ):
        return None
    low, high = chart.lows[axis := chart.variables.index(x)], chart.highs[axis]
    roots = [root for root in sp.solve(surface, x) if not ((low - root).is_positive or (root - high).is_positive)]
    goals = [put(put(claim.expression, {GAP: sp.S.Zero}), {x: root}) for root in roots]
    return goals if goals and not any(goal.has(*NO_VALUE) for goal in goals) else None


def _more_points(claim: Claim) -> Iterator[Point]:
    """Many more points of the branch, some near its corners, and some at the heart of each bump and front."""
    chart = claim.chart
    if claim.surface is not None or not chart.variables or claim.expression.has(Binder):
        return
    found = list(chart.points(MANY))
    # A root or an inverse function takes another sheet past a zero, which may be very near a corner.
    corners = np.random.default_rng(0).choice([1e-9, 1 - 1e-9], (8, len(chart.variables)))
    near_corners = list(
        dict.fromkeys(tuple(map(Fraction, row)) for row in (*corners.tolist(), *(1 - corners).tolist()))
    )
    found += near_corners
    # A limit is taken at a fixed point, so the gap must stay far smaller than the distance to a front.
    sizes = (1e-2, 1e-5, 1e-9, -1e-12, *(() if claim.is_limit else (1e-15, 1e-30)))
    folds = [function for function in dict.fromkeys(hazards(claim.expression)) if not function.has(GAP)]
    for function in dict.fromkeys([*landmarks(claim.expression), *folds[:6]]):
        for start in claim.points[:2]:
            if (zero := zero_near(function, chart, start)) is not None:
                inward = np.array(start, dtype=float) - np.array(zero, dtype=float)
                found += [moved(zero, inward * size) for size in sizes]
    bounds = inequalities(claim.signs, chart)
    for point in found:
        if all(sign_at(function, chart, point) == sign for function, sign in bounds) and chart.surrounds(point):
            yield point


def _sampled(claim: Claim) -> Finding:
    """Nothing refutes the claim. It is `numerical` only if the values were sharp enough to have done so."""
    if not claim.points:
        return Finding("numerical", reason="a branch has no point that a search can find, but may not be empty")
    for point in claim.points[: 1 if claim.expression.has(Binder) else 3]:
        try:
            value, _, inaccuracy = _measure(claim, point)
            is_exact = not inaccuracy and not claim.is_limit
            is_sharp = not is_exact or value.delta * 1e20 <= value.ctx.mpf(_measure(claim, point, 60)[0].delta)
        except (CannotTellError, NotRealError) as error:
            return Finding("undecided", claim.expression, reason=str(error))
        if inaccuracy > 1e-8:
            reason = f"it holds only to the accuracy of a table or an integral, {inaccuracy:.0e}"
            return Finding("undecided", claim.expression, reason=reason)
        if not (is_finite(value) and is_sharp):
            return Finding("undecided", claim.expression, claim.chart.witness(point), reason="it cannot be evaluated")
    return Finding("numerical")
