"""The parts of an expression that reach beyond one point: values elsewhere, integrals and tables."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from pdesym.analysis.intervals import CannotTellError, Evaluator, Interval, middle
from pdesym.analysis.probes import columns, hides_spike, nodes, ranges_of
from pdesym.problem.nodes import At, Binder, LineIntegral, SpaceIntegral, Tabulated, expand_derivatives, normal
from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Place, Problem
from pdesym.problem.shapes import Ball
from pdesym.problem.switches import switches

GAP = sp.Symbol("[gap]", positive=True)
"""An expression that holds this stands for its limit as the gap closes."""
NO_VALUE = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)
TABLE_ACCURACY = 1e-3
_TOO_SHARP = "an integral has no closed form, and may have a peak too narrow for quadrature"


def put(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Substitute for free symbols only."""
    rule: dict[sp.Basic, sp.Expr] = dict(values)
    for node in expression.atoms(Binder) if values else ():
        bound = {*node.bound, *map(normal, node.bound)}
        body = put(node.body, {symbol: value for symbol, value in values.items() if symbol not in bound})
        rule[node] = node.func(body, node.args[1], *(put(argument, values) for argument in node.args[2:]))
    return expression.xreplace(rule)


def put_ends(expression: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], problem: Problem) -> sp.Expr:
    """Substitute for coordinates. Where that gives no value, as in sin(x)/x at 0, approach from inside the range."""
    try:
        result = put(expression, values)
    except (TypeError, ValueError):  # SymPy refuses to compare something that has no value.
        result = sp.nan
    if not result.has(*NO_VALUE):
        return result
    inward = {
        c.symbol: values[c.symbol] + (c.high - c.low) * GAP * (-1 if values[c.symbol] == c.high else 1)
        for c in problem.coordinates
        if c.symbol in values
    }
    return put(expression, inward)


def localised(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Take the values that a field-free expression asks for elsewhere."""

    def value(node: At) -> sp.Expr:
        return put_ends(expand_derivatives(node.body), dict(zip(node.bound, node.values)), problem)

    return expression.replace(lambda node: isinstance(node, At), value)


def integrated(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Carry out those integrals that SymPy can."""

    def value(node: LineIntegral | SpaceIntegral) -> sp.Expr:
        body, ranges = _as_iterated(node, problem)
        if ranges is None or body.has(Binder, Tabulated):
            return node
        result = sp.integrate(sp.powsimp(sp.expand_mul(body)), *ranges) if ranges else body
        return node if result.has(sp.Integral, sp.I, *NO_VALUE) else result

    return expression.replace(lambda node: isinstance(node, LineIntegral | SpaceIntegral), value)


def _as_iterated(node: LineIntegral | SpaceIntegral, problem: Problem) -> tuple[sp.Expr, list[sp.Tuple] | None]:
    if isinstance(node, LineIntegral):
        s = sp.Dummy(real=True)
        return put(node.body, {node.bound[0]: s}), [sp.Tuple(s, *node.limits)]
    pins = dict(node.place.pins)
    if problem.shape is None and node.place == Place(pins=node.place.pins):
        return put(node.body, pins), [sp.Tuple(c.symbol, c.low, c.high) for c in problem.space if c.symbol not in pins]
    disk = problem.shape
    if isinstance(disk, Ball) and disk.dimension == len(problem.space) == 2 and node.place == Place():
        radius, angle = sp.Dummy(positive=True), sp.Dummy(real=True)
        polar = (disk.centre[0] + radius * sp.cos(angle), disk.centre[1] + radius * sp.sin(angle))
        ranges = [sp.Tuple(angle, 0, 2 * sp.pi), sp.Tuple(radius, 0, disk.radius)]
        return radius * put(node.body, dict(zip(problem.symbols, polar))), ranges
    return node.body, None


class Approximator(Evaluator):
    """Also evaluates integrals and tables, in floating point, widened by an estimate of their error."""

    def __init__(self, problem: Problem, digits: int) -> None:
        super().__init__(digits)
        self.problem = problem
        self.inaccuracy = 0.0
        """The largest relative error of such a part so far."""

    def compute(self, node: sp.Basic) -> Interval:
        if isinstance(node, Tabulated):
            table, argument = node.args[0].value, np.array([middle(self(node.args[1]))])
            value = float(table(argument, int(node.args[2]))[0])
            size = max(abs(value), float(np.abs(table.values).max()))
            error = TABLE_ACCURACY * size
        elif isinstance(node, LineIntegral | SpaceIntegral):
            if node.has(sp.DiracDelta):
                raise CannotTellError("an integral of a delta has no closed form here")
            value, error, size = self._line(node) if isinstance(node, LineIntegral) else self._space(node)
            error = 30 * error + 1e-12 * size
        else:
            return super().compute(node)
        if not (np.isfinite(value + error) and size > 0):
            return self.iv.mpf(0 if size == 0 and node.args[0] == 0 else ["-inf", "inf"])
        self.inaccuracy = max(self.inaccuracy, error / size)
        return value + self.iv.mpf([-error, error])

    def _line(self, node: LineIntegral) -> tuple[float, float, float]:
        """The value, its error and the size of what was summed."""
        from scipy.integrate import quad

        (s,), (low, high) = node.bound, (middle(self(end)) for end in node.limits)
        outer = {symbol: self(symbol) for symbol in node.body.free_symbols - {s}}
        met: dict[float, float] = {}

        def integrand(value: float) -> float:
            inner = Approximator(self.problem, 30)
            inner.known.update({symbol: inner.iv.mpf([v.a, v.b]) for symbol, v in outer.items()})
            result = middle(inner.given({s: value})(node.body))
            self.inaccuracy = max(self.inaccuracy, inner.inaccuracy)
            met[value] = abs(result)
            return result

        rates = ((switch, switch.diff(s)) for switch in switches(node.body))
        kinks = [
            middle(self(-put(switch, {s: sp.S.Zero}) / rate)) for switch, rate in rates if rate.is_number and rate != 0
        ]
        kinks = [kink for kink in kinks if min(low, high) < kink < max(low, high)]
        value, error, *_ = quad(
            integrand, low, high, epsabs=0, epsrel=1e-12, limit=30 + len(kinks), points=kinks or None, full_output=1
        )
        values = {s: np.array([*met]), **{symbol: np.array(middle(v)) for symbol, v in outer.items()}}
        if met and not node.body.has(Binder) and hides_spike(node.body, values, {s: (low, high)}):
            raise CannotTellError(_TOO_SHARP)
        largest = max(met.values(), default=0)
        size = max(abs(value), min(largest * abs(high - low), 1e3 * abs(value) + 1e12 * error), 1e-300)
        return value, error + self.inaccuracy * size / 30, size

    def _space(self, node: SpaceIntegral) -> tuple[float, float, float]:
        if node.body.has(Binder):
            raise CannotTellError("an integral over space holds another integral")
        problem = self.problem
        outer = {symbol: middle(self(symbol)) for symbol in node.free_symbols}
        later = np.array([outer.get(c.symbol, float(c.low)) for c in problem.coordinates[len(problem.space) :]])
        sums = []
        for fineness in (0.45, 0.7, 1):
            rule = nodes(problem, node.place, fineness, later)
            values = columns(problem, rule.x, node.place) | {symbol: np.array(v) for symbol, v in outer.items()}
            terms = rule.weight * evaluate(node.body, values)
            sums.append(float(terms.sum()))
        if hides_spike(node.body, values, ranges_of(problem, node.place)):
            raise CannotTellError(_TOO_SHARP)
        return sums[-1], float(np.ptp(sums)), float(np.abs(terms).sum()) + 1e-300
