"""Where a function vanishes in a chart: Newton's method finds such points, and bisection rules them out."""

from collections import deque
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import combinations

import numpy as np
import sympy as sp

from pdesym.analysis.charts import Chart, Point, moved
from pdesym.analysis.intervals import CannotTellError, IntervalArithmetic, NotRealError, is_finite, middle, sign_of
from pdesym.arrays import Array

ACCURACY = 1e-55
"""How near to a zero a point that `zero_near` returns is, in widths of the chart."""
MOST_BOXES = 160

Test = Callable[[IntervalArithmetic], bool]
Inequalities = Sequence[tuple[sp.Expr, int]]
"""Functions of a chart's variables, each with the sign that it must have."""


@lru_cache(maxsize=1024)
def _gradient(function: sp.Expr, variables: tuple[sp.Symbol, ...]) -> tuple[sp.Expr, ...]:
    return tuple(function.diff(variable) for variable in variables)


def slope(function: sp.Expr, chart: Chart, point: Point) -> Array:
    """The gradient in the chart's unit cube."""
    evaluate = chart.at(point)
    return np.asarray(chart.widths * [middle(evaluate(part)) for part in _gradient(function, chart.variables)])


def sign_at(function: sp.Expr, chart: Chart, point: Point) -> int:
    """0 also where the function has no value."""
    try:
        return sign_of(chart.at(point)(function))
    except NotRealError:
        return 0


def zero_near(function: sp.Expr, chart: Chart, point: Point) -> Point | None:
    """A zero in the chart's closed box, reached by descent. Zeros that only touch are found too."""

    def size(candidate: Point) -> float:
        try:
            return float(np.nan_to_num(abs(middle(chart.at(candidate)(function))), nan=np.inf))
        except NotRealError:
            return np.inf

    with np.errstate(all="ignore"):
        for _ in range(60):
            try:
                value = chart.at(point)(function)
                if not sign_of(value):
                    return point if is_finite(value) else None
                height, gradient = middle(value), slope(function, chart, point)
                length = np.hypot.reduce(np.abs(gradient))
                newton = -height / length * (gradient / length)
                if np.abs(newton).max() < ACCURACY:
                    return point
                steps = [newton]
                if not (np.isfinite(newton).all() and size(moved(point, newton)) < 1e-2 * abs(height)):
                    curvature = np.array([slope(part, chart, point) for part in _gradient(function, chart.variables)])
                    steps += _steps_to_flat_zero(newton, gradient, curvature * chart.widths[:, None], height)
            except NotRealError:
                return None
            candidates = [moved(point, step) for step in steps if np.isfinite(step).all()]
            best = min(candidates, key=size, default=point)
            if not size(best) < 0.99 * abs(height):
                return None
            point = best
    return None


def _steps_to_flat_zero(newton: Array, gradient: Array, curvature: Array, height: float) -> list[Array]:
    """Damped steps, the step to the critical point, and Schröder's step for a zero of any multiplicity."""
    steps = [newton / 4, newton / 32]
    if np.isfinite(curvature).all() and np.isfinite(gradient).all():
        steps.append(-np.linalg.lstsq(curvature, gradient)[0].astype(float))
        steps.append(newton / (1 - newton @ curvature @ newton / height))
    return steps


def branch_and_prune(
    chart: Chart, inequalities: Inequalities, is_clear: Test = lambda _: False, of: sp.Expr = sp.S.Zero
) -> list[Point]:
    """The centres of the boxes in which the inequalities may hold and `is_clear`, a test on `of`, may not.

    An empty list is a proof that there is no such point in the chart.
    """
    rest = _narrowed(chart, inequalities)
    if rest is None:
        return []
    box, inequalities = rest
    # Two bounds that face away from each other, as on either side of a travelling front.
    if any((gap := a * f + b * g).is_number and gap.is_nonpositive for (f, a), (g, b) in combinations(inequalities, 2)):
        return []
    used = set(of.free_symbols).union(*(function.free_symbols for function, _ in inequalities))
    axes = [axis for axis, variable in enumerate(chart.variables) if variable in used]

    def is_excluded(low: Point, high: Point) -> bool:
        evaluate = chart.intervals(low, high, digits=20)
        try:
            is_violated = any((sign * evaluate(function)).b <= 0 for function, sign in inequalities)
            return is_violated or is_clear(evaluate) or chart.misses(low, high)
        except (NotRealError, CannotTellError):
            return False

    pending = deque([box])
    for _ in range(MOST_BOXES):
        low, high = pending.popleft()
        if not is_excluded(low, high):
            if not axes:
                pending.append((low, high))
                break
            axis = max(axes, key=lambda index: high[index] - low[index])
            cut = ((low[axis] + high[axis]) / 2,)
            pending += [(low, high[:axis] + cut + high[axis + 1 :]), (low[:axis] + cut + low[axis + 1 :], high)]
        if not pending:
            return []
    return [tuple(a + (b - a) * Fraction(0.4871) for a, b in zip(low, high)) for low, high in pending]


def _narrowed(chart: Chart, inequalities: Inequalities) -> tuple[tuple[Point, Point], Inequalities] | None:
    """Settle bounds on single variables exactly: a box round them and the other inequalities, or None if empty."""
    lows, highs, others = list(chart.lows), list(chart.highs), []
    for function, sign in inequalities:
        if len(function.free_symbols) == 1 and (rate := function.diff(x := function.free_symbols.pop())).is_number:
            axis, end = chart.variables.index(x), -function.xreplace({x: 0}) / rate
            if (sign * rate).is_positive:
                lows[axis] = end if (end - lows[axis]).is_positive else lows[axis]
            elif (sign * rate).is_negative:
                highs[axis] = end if (highs[axis] - end).is_positive else highs[axis]
        else:
            others.append((function, sign))
    if any((low - high).is_nonnegative for low, high in zip(lows, highs)):
        return None

    def unit(ends: list[sp.Expr], outward: int) -> Point:
        shares = ((end - low) / (high - low) for end, low, high in zip(ends, chart.lows, chart.highs))
        rounded = (s if s.is_Rational else sp.Rational(s.n(60)) + sp.Rational(outward, 10**55) for s in shares)
        return tuple(Fraction(share.p, share.q) for share in rounded)

    return (unit(lows, -1), unit(highs, 1)), others
