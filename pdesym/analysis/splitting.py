"""Writes integrals as iterated ones, cut at the straight discontinuities and the deltas of their integrands.

The pieces are smooth, so Leibniz's rule holds for them and SymPy never has to integrate across a discontinuity.
"""

from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import product

import sympy as sp

from pdesym.analysis.charts import charts
from pdesym.analysis.integrals import on_cube
from pdesym.analysis.intervals import CannotTellError
from pdesym.analysis.search import zero_near
from pdesym.analysis.singularities import factors, singularities
from pdesym.analysis.substitution import NO_VALUE, as_cases, localised, put
from pdesym.geometry.shapes import Ball
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import STEPS, Change, LineIntegral, NonlocalTerm, SpaceIntegral, expand_derivatives

INTEGRALS = (LineIntegral, SpaceIntegral)
MOST_CUTS = 5
"""Of one integral. Each may multiply the number of cases by four; quadrature deals with the rest."""


def split(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """A field-free expression with its values elsewhere taken, and its integrals cut into smooth pieces."""

    def visit(node: sp.Basic) -> sp.Basic:
        if not node.has(*INTEGRALS):
            return node
        if isinstance(node, SpaceIntegral):
            node = node.with_body(localised(expand_derivatives(node.body), problem))
            iterated = _iterated(node, problem) if isinstance(node, SpaceIntegral) else node
            return node if iterated is None else visit(iterated)
        if isinstance(node, LineIntegral):
            s = _inner(node.bound[0])
            body = localised(expand_derivatives(visit(put(node.body, {node.bound[0]: s}))), problem)
            low, high = map(visit, node.limits)
            return _sifted(body, s, low, high, problem)
        result = node.func(*map(visit, node.args))
        if isinstance(node, sp.Derivative):
            if any(_moves_singularity(part, set(node.variables), problem) for part in result.atoms(LineIntegral)):
                raise CannotTellError("an integral is differentiated where its kernel is singular")
            return _each(_in_integrals(result, sp.Piecewise, _as_steps), LineIntegral, _with_fixed_ends)
        return result

    if not expression.has(*INTEGRALS):
        return localised(expression, problem)
    # SymPy differentiates an `if` case by case, which loses the delta of a jump.
    stepped = _in_integrals(expression, sp.Derivative, lambda node: _each(node, sp.Piecewise, _as_steps))
    return visit(localised(stepped, problem))


def _each(expression: sp.Expr, kinds: type | tuple[type, ...], change: Change) -> sp.Expr:
    return expression.replace(lambda node: isinstance(node, kinds), change)


def _in_integrals(expression: sp.Expr, kind: type, change: Change) -> sp.Expr:
    return _each(expression, INTEGRALS, lambda node: node.with_body(_each(node.body, kind, change)))


def _as_steps(cases: sp.Piecewise) -> sp.Expr:
    def indicator(condition: sp.Basic) -> sp.Expr:
        if isinstance(condition, sp.Eq | sp.Ne):
            return sp.Integer(isinstance(condition, sp.Ne))
        if isinstance(condition, sp.Rel):
            return sp.Heaviside(condition.gts - condition.lts)
        if isinstance(condition, sp.And):
            return sp.Mul(*map(indicator, condition.args))
        if isinstance(condition, sp.Or):
            return 1 - sp.Mul(*(1 - indicator(part) for part in condition.args))
        return indicator(condition.to_nnf(False)) if condition.args else sp.Integer(bool(condition))

    return reduce(lambda rest, case: rest + indicator(case[1]) * (case[0] - rest), reversed(cases.args), sp.S.Zero)


def _moves_singularity(node: LineIntegral, variables: set[sp.Symbol], problem: Problem) -> bool:
    """Whether, inside the domain, the integrand has a pole or a cut that these variables move. Leibniz's rule fails."""
    (chart,), _ = charts(problem, Place())
    body, shares = on_cube(node)
    count = len(chart.variables)
    lows, highs = chart.lows + (sp.S.Zero,) * len(shares), chart.highs + (sp.S.One,) * len(shares)
    cube = replace(chart, variables=chart.variables + shares, lows=lows, highs=highs)
    for function in {part for singularity in singularities(body) for part in factors(sp.factor_terms(singularity))}:
        if function.has(*shares) and function.has(*variables) and function.free_symbols <= set(cube.variables):
            zeros = (zero_near(function, cube, start) for start in cube.points(6))
            if any(zero and chart.surrounds(zero[:count], Fraction(1, 10**12)) for zero in zeros):
                return True
    return False


def _with_fixed_ends(node: LineIntegral) -> sp.Expr:
    """Leibniz's rule takes the integrand at a moving end. If it is singular there, as Abel's is, the ends are fixed."""
    (s,), (low, high) = node.bound, node.limits
    if not any(end.free_symbols and put(node.body, {s: end}).has(*NO_VALUE) for end in node.limits):
        return node
    return (high - low) * LineIntegral(put(node.body, {s: low + (high - low) * s}), node.args[1], sp.S.Zero, sp.S.One)


def _inner(symbol: sp.Symbol) -> sp.Symbol:
    """A variable of integration that is no coordinate, and the same at every call, so that equal integrals cancel."""
    return symbol if symbol.is_Dummy else sp.Dummy(symbol.name, dummy_index=0, real=True)


def _iterated(node: SpaceIntegral, problem: Problem) -> sp.Expr | None:
    fixed, disk = node.place.fixed, problem.shape
    if disk is None and node.place.is_plain:
        body = put(node.body, fixed)
        ranges = [(c.symbol, c.low, c.high) for c in problem.space if c.symbol not in fixed]
    elif isinstance(disk, Ball) and disk.dimension == len(problem.space) == 2 and node.place == Place():
        radius, angle = sp.Dummy("r", dummy_index=1, positive=True), sp.Dummy("a", dummy_index=1, real=True)
        polar = (disk.centre[0] + radius * sp.cos(angle), disk.centre[1] + radius * sp.sin(angle))
        body = radius * put(node.body, dict(zip(problem.symbols, polar)))
        body = _each(body, sp.Add, lambda part: _without_angle(part, angle))
        ranges = [(angle, sp.S.Zero, 2 * sp.pi), (radius, sp.S.Zero, disk.radius)]
    else:
        return None
    return reduce(lambda inner, ends: LineIntegral(inner, sp.Tuple(ends[0]), *ends[1:]), ranges, body)


def _without_angle(total: sp.Add, angle: sp.Symbol) -> sp.Expr:
    reduced = total.xreplace({sp.cos(angle) ** 2: 1 - sp.sin(angle) ** 2})
    reduced = sp.expand_mul(reduced) if reduced != total else total
    return total if reduced.has(angle) else reduced


def _sifted(body: sp.Expr, s: sp.Symbol, low: sp.Expr, high: sp.Expr, problem: Problem) -> sp.Expr:
    for delta in sorted(body.atoms(sp.DiracDelta), key=sp.default_sort_key):
        placeholder, rate = sp.Dummy(real=True), delta.args[0].diff(s)
        linear = body.xreplace({delta: placeholder})
        weight = linear.diff(placeholder)
        if weight.has(placeholder) or not delta.free_symbols <= body.free_symbols or rate.has(s):
            continue
        if rate == 0:
            term = delta * _sifted(weight, s, low, high, problem)
        elif not rate.is_nonzero or (root := -put(delta.args[0], {s: sp.S.Zero}) / rate) in (low, high):
            continue
        else:
            order = delta.args[1] if len(delta.args) > 1 else 0
            value = put(weight.diff(s, order), {s: root}) / (abs(rate) * (-rate) ** order)
            below, above = (_exceeds(end, root, problem) for end in (low, high))
            term = sp.Piecewise((value, above & ~below), (-value, below & ~above), (0, True))
        return term + _sifted(linear.xreplace({placeholder: sp.S.Zero}), s, low, high, problem)
    # A factor that does not depend on s can then leave the integral.
    body = _each(body, sp.Abs, lambda node: sp.Mul(*map(sp.Abs, node.args[0].as_independent(s, as_Add=False))))
    cases = _each(body, STEPS, as_cases)
    is_cut = 0 < len(_straight(cases, s)) <= MOST_CUTS
    return _cut(cases, s, low, high, problem) if is_cut else _integral(body, s, low, high)


def _integral(body: sp.Expr, s: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if body == 0 or low == high:
        return sp.S.Zero
    scale, rest = body.as_independent(s, as_Add=False)
    return scale * (LineIntegral(rest, sp.Tuple(s), low, high) if s in rest.free_symbols else rest * (high - low))


def _straight(body: sp.Expr, s: sp.Symbol) -> list[sp.Rel]:
    """The inequalities that hold on one side of a value of s, or do not depend on it."""
    found = []
    for relation in body.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge):
        if relation.free_symbols <= body.free_symbols and not relation.has(sp.Piecewise, NonlocalTerm):
            rate = (relation.gts - relation.lts).diff(s)
            found += [relation] if not rate.has(s) and (rate == 0 or rate.is_nonzero) else []
    return sorted(found, key=sp.default_sort_key)


def _cut(body: sp.Expr, s: sp.Symbol, low: sp.Expr, high: sp.Expr, problem: Problem) -> sp.Expr:
    if low == high or not (relations := _straight(body, s)):
        return _integral(body, s, low, high)
    relation = relations[0]
    level = relation.gts - relation.lts
    rate = level.diff(s)

    def piece(holds: bool, start: sp.Expr, end: sp.Expr) -> sp.Expr:
        return _cut(body.xreplace({relation: sp.S(holds)}), s, start, end, problem)

    if rate == 0:
        return sp.Piecewise((piece(True, low, high), relation), (piece(False, low, high), True))
    root, rises = -put(level, {s: sp.S.Zero}) / rate, bool(rate.is_positive)
    cases = []
    for first, second in product((False, True), repeat=2):
        tests = (_exceeds(end, root, problem) for end in (low, high))
        condition = sp.And(*(test if side else ~test for test, side in zip(tests, (first, second))))
        if condition is not sp.false:
            ends = [(first, low, high)] if first == second else [(first, low, root), (second, root, high)]
            cases.append((sp.Add(*(piece(side == rises, a, b) for side, a, b in ends)), condition))
    return sp.Piecewise(*cases[:-1], (cases[-1][0], True))


def _exceeds(end: sp.Expr, root: sp.Expr, problem: Problem) -> sp.Basic:
    """The condition `end > root`, settled if the ranges of the coordinates settle it almost everywhere."""
    least = most = gap = sp.expand_mul(end - root)
    for c in (c for c in problem.coordinates if gap.has(c.symbol)):
        if (rate := gap.diff(c.symbol)).is_number:
            ends = (c.low, c.high) if rate.is_positive else (c.high, c.low)
            least, most = (put(bound, {c.symbol: at}) for bound, at in zip((least, most), ends))
    return sp.false if most.is_nonpositive else sp.true if least.is_nonnegative else gap > 0
