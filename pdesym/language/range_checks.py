"""Refuses a table that is read outside its range, and a field that is taken outside the domain and its history.

Arguments are tried at sample points and at the ends of every range. One that holds a field cannot be tried.
"""

from collections.abc import Mapping

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.language.diagnostics import Errors, Mistake
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic import numeric
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, NonlocalTerm, SpaceIntegral, Tabulated

Points = Mapping[sp.Symbol, Array]
SAMPLES = 256


def check(problem: Problem, errors: Errors) -> None:
    lines = [(sp.Tuple(e.lhs, e.rhs), e.place, e.position) for e in problem.equations]
    lines += [(output.expression, Place(), output.position) for output in problem.outputs]
    regions = {field.name: field.region for field in problem.fields}
    given = (*problem.exact, *problem.guesses)
    lines += [(d.expression, Place(inside=regions.get(d.name)), d.position) for d in given]
    for expression, place, position in lines:
        if expression.has(Tabulated, LineIntegral) or not all(
            v.is_number for at in expression.atoms(At) for v in at.values
        ):
            with errors.caught(position):
                _visit(problem, expression, _points(problem, place))


def _points(problem: Problem, place: Place) -> Points:
    if any(c.window for c in problem.coordinates):
        return {}  # The problem's standard form has constant ranges, and is checked in its place.
    x = places.scattered(problem, place, SAMPLES)
    choice = np.random.default_rng(0).integers(3, size=x.shape)
    ends = np.choose(choice, [*problem.bounds, x])
    return dict(zip(problem.symbols, np.vstack([x, ends[places.covers(problem, place, ends)]]).T))


def _values(expression: sp.Basic, points: Points) -> Array | None:
    is_known = expression.free_symbols <= {*points} and not expression.has(AppliedUndef, NonlocalTerm, sp.Derivative)
    return numeric.evaluate(expression, points) if is_known else None


def _moved(points: Points, substitutions: Mapping[sp.Symbol, Array | None]) -> Points:
    return {symbol: values for symbol, values in {**points, **substitutions}.items() if values is not None}


def _visit(problem: Problem, node: sp.Basic, points: Points) -> None:
    if not points or not node.has(Tabulated, NonlocalTerm, AppliedUndef):
        return
    if isinstance(node, AppliedUndef):
        _check_field(problem, node.name, points)
    elif isinstance(node, sp.Piecewise):
        _visit_branches(problem, node, points)
    elif isinstance(node, NonlocalTerm):
        for limit in node.args[2:] if not isinstance(node, Extremum) else ():
            _visit(problem, limit, points)
        _visit(problem, node.body, _within(problem, node, points))
    else:
        for argument in node.args:
            _visit(problem, argument, points)
        if isinstance(node, Tabulated):
            table = node.args[0].value
            if stray := _stray(_values(node.args[1], points), table.low, table.high):
                message = f"{table.name} runs from {table.low:.12g} to {table.high:.12g}, but is needed at {stray}"
                raise Mistake(message, "a table is never extrapolated: add rows to it, or narrow the range")


def _visit_branches(problem: Problem, node: sp.Piecewise, points: Points) -> None:
    for value, test in node.args:
        _visit(problem, test, points)
        if (holds := _values(test, points)) is None:
            return
        _visit(problem, value, {symbol: values[holds.astype(bool)] for symbol, values in points.items()})
        points = {symbol: values[~holds.astype(bool)] for symbol, values in points.items()}


def _within(problem: Problem, node: NonlocalTerm, points: Points) -> Points:
    """The points that the body of an integral or a restriction is taken at."""
    count = len(next(iter(points.values())))
    if isinstance(node, SpaceIntegral | Extremum):
        inner = _points(problem, node.place)
        return _moved(points, {x: np.resize(inner[x][::-1], count) for x in node.bound})
    if isinstance(node, LineIntegral):
        low, high = (_values(limit, points) for limit in node.limits)
        share = np.random.default_rng(1).uniform(-0.5, 1.5, count).clip(0, 1)
        return _moved(points, {node.bound[0]: None if low is None or high is None else low + share * (high - low)})
    assert isinstance(node, At)
    return _moved(points, {x: _values(value, points) for x, value in node.point.items()})


def _check_field(problem: Problem, name: str, points: Points) -> None:
    for field in (field for field in problem.fields if field.name == name):
        for c in (c for c in problem.coordinates if c.symbol in field.arguments and c.symbol not in field.periodic):
            has_past = c.role == "time" and any(d.name == name for d in problem.histories)
            values = points.get(c.symbol)
            if stray := _stray(values if values is None or not has_past else values.clip(float(c.low)), c.low, c.high):
                message = f"this takes {field.name} at {c.name} = {stray}, outside the domain"
                fix = f"keep {c.name} within [{c.low}, {c.high}]: change the argument, or the limits of the integral"
                if c.role == "time" and float(stray) < c.low:
                    message, fix = (
                        f"{message}, and it has no history",
                        f"add a line: {name} = ... in {c.name} < {c.low}",
                    )
                raise Mistake(message, fix)


def _stray(values: Array | None, low: float, high: float) -> str:
    """The value that is furthest outside a range, or nothing."""
    low, high = float(low), float(high)
    values = np.empty(0) if values is None else values[~np.isnan(values)]
    excess = np.maximum(low - values, values - high)
    slack = 1e-9 * (high - low) + 32 * np.spacing(max(abs(low), abs(high)))
    return f"{values[excess.argmax()]:.12g}" if (excess > slack).any() else ""
