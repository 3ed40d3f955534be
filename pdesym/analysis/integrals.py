"""The numerical values of integrals and tables."""

from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.analysis.intervals import CannotTellError, Interval, IntervalArithmetic, is_finite, middle
from pdesym.analysis.quadrature import UNRESOLVED, Sum, over_cube
from pdesym.analysis.sampling import columns, nodes, unresolved
from pdesym.analysis.substitution import put
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import LineIntegral, NonlocalTerm, SpaceIntegral, Tabulated
from pdesym.symbolic.numeric import evaluate

TABLE_ACCURACY = 1e-3
ACCURACY = 1e-8
"""An integral counts as known if its error is within this share of the integral of its absolute value."""


class IntervalQuadrature(IntervalArithmetic):
    """Also evaluates integrals and tables, in floating point, widened by their error."""

    def __init__(self, problem: Problem, digits: int) -> None:
        super().__init__(digits)
        self.problem = problem
        self.errors: dict[sp.Basic, float] = {}

    def inaccuracy(self, expression: sp.Expr) -> float:
        """The largest relative error of the integrals and tables that were evaluated in it."""
        return max((error for node, error in self.errors.items() if expression.has(node)), default=0.0)

    def compute(self, node: sp.Basic) -> Interval:
        if isinstance(node, Tabulated):
            table, argument = node.args[0].value, np.array([middle(self(node.args[1]))])
            value = float(table(argument, int(node.args[2]))[0])
            size = max(abs(value), float(np.abs(table.values).max()))
            error = TABLE_ACCURACY * size
        elif isinstance(node, LineIntegral | SpaceIntegral):
            if node.has(sp.DiracDelta):
                raise CannotTellError("an integral of a delta has no closed form here")
            if any(not is_finite(x) or x.delta > 1e-15 * abs(x).b for x in map(self, node.free_symbols)):
                return self.iv.mpf(["-inf", "inf"])  # Quadrature is for a point, not for a box.
            value, error, size = self._line(node) if isinstance(node, LineIntegral) else self._space(node)
        else:
            return super().compute(node)
        if not np.isfinite(value + error):
            return self.iv.mpf(["-inf", "inf"])
        self.errors[node] = max(error / (size or 1), np.finfo(float).eps)
        return value + self.iv.mpf([-1, 1]) * max(error, np.finfo(float).tiny)

    def _line(self, node: LineIntegral) -> Sum:
        if self(node.limits[1] - node.limits[0]) == 0:
            return Sum(0, 0, 0)
        body, axes = on_cube(node)
        result = over_cube(body, axes, self)
        return result._replace(error=max(result.error, self.inaccuracy(body) * result.size))

    def _space(self, node: SpaceIntegral) -> Sum:
        """Over a shape, from the shape's own rules."""
        if node.body.has(NonlocalTerm):
            raise CannotTellError("an integral over a shape holds another integral")
        problem = self.problem
        outer = {symbol: middle(self(symbol)) for symbol in node.free_symbols}
        later = np.array([outer.get(c.symbol, float(c.low)) for c in problem.coordinates[len(problem.space) :]])
        sums = []
        for fineness in (0.45, 0.7, 1):
            rule = nodes(problem, node.place, fineness, later)
            values = columns(problem, rule.x, node.place) | {symbol: np.array(v) for symbol, v in outer.items()}
            terms = rule.weight * evaluate(node.body, values)
            sums.append(float(terms.sum()))
        missed = unresolved(problem, node.place, node.body, values, rule.weight)
        if not np.isfinite(missed):
            raise CannotTellError(UNRESOLVED)
        size = float(np.abs(terms).sum())
        return Sum(sums[-1], 30 * float(np.ptp(sums)) + missed + (1e-12 + rule.error) * size, size)


@lru_cache(maxsize=256)
def on_cube(integral: LineIntegral) -> tuple[sp.Expr, tuple[sp.Symbol, ...]]:
    """An integral, with those in it, as one over a unit cube. The terms of a sum share their axes."""

    def flattened(node: sp.Expr, used: int) -> tuple[sp.Expr, int]:
        if isinstance(node, LineIntegral):
            low, high = node.limits
            body, count = flattened(put(node.body, {node.bound[0]: low + (high - low) * _axis(used)}), used + 1)
            return (high - low) * body, count
        if not any(inner.has(*map(_axis, range(used))) for inner in node.atoms(LineIntegral)):
            return node, used
        if node.is_Add:
            terms, counts = zip(*(flattened(term, used) for term in node.args))
            return sp.Add(*terms), max(counts)
        if not (node.is_Mul or (node.is_Pow and node.exp == 2)):
            raise CannotTellError("an integral holds a function of another integral")
        result = sp.S.One
        for factor in node.args if node.is_Mul else [node.base] * 2:
            part, used = flattened(factor, used)
            result *= part
        return result, used

    body, count = flattened(integral, 0)
    return body, tuple(map(_axis, range(count)))


def _axis(index: int) -> sp.Symbol:
    return sp.Symbol(f"[share {index}]", real=True)
