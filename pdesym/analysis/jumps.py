"""The delta terms that an equation has where the solution or a coefficient changes its formula.

Near a surface g = 0 an expression is a smooth function on each side, plus a sum of c[k] * delta(g, k). The
equation holds across the surface when that sum is the zero distribution.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice, zip_longest

import numpy as np
import sympy as sp

from pdesym.analysis.branches import PIECEWISE, Branch, SignFunction, chosen, differentiate, inequalities, on_branch
from pdesym.analysis.charts import Chart, Point, moved
from pdesym.analysis.claims import Claim
from pdesym.analysis.intervals import CannotTellError
from pdesym.analysis.search import sign_at, slope, zero_near
from pdesym.analysis.substitution import GAP, localised, put
from pdesym.arrays import Array
from pdesym.symbolic.nodes import At, NonlocalTerm

Deltas = list[sp.Expr]
"""The coefficient of each derivative of delta(g)."""

_PATH = sp.Symbol("[way]", real=True)
"""How far through a jump a factor is taken. Averaging over it keeps the chain rule, as in u*u_x = (u^2/2)_x."""
_MARGIN = Fraction(1, 10**25)
"""A zero nearer than this to a face of the chart is on the face, and has only one side."""


def _direction(x: sp.Symbol) -> sp.Symbol:
    return sp.Symbol(f"[across {x.name}]", real=True)


@dataclass(frozen=True, eq=False)
class _Interface:
    surface: sp.Expr
    x: sp.Symbol
    """A coordinate that crosses the surface."""
    chart: Chart
    sides: dict[int, Point]
    required: list[Deltas]
    """Deltas that must vanish by themselves, because they stand inside a nonlinear function."""
    smooth: dict[tuple[sp.Expr, int], sp.Expr] = field(default_factory=dict)

    def signs(self, side: int) -> SignFunction:
        return lambda function: sign_at(function, self.chart, self.sides[side]) or 1

    def value(self, node: sp.Expr, side: int, variables: tuple[sp.Symbol, ...] = ()) -> sp.Expr:
        """The limit from one side of the node, or of a derivative of it."""
        shift = {x: x + side * GAP * _direction(x) for x in self.surface.free_symbols & set(self.chart.variables)}
        if (node, side) not in self.smooth:
            self.smooth[node, side] = on_branch(node, self.signs(side))
        value = differentiate(self.smooth[node, side], variables)
        return put(localised(value, self.chart.problem) if value.has(At) else value, shift)

    def between(self, node: sp.Expr) -> sp.Expr:
        if node.has(*PIECEWISE) and not isinstance(node, (sp.Derivative, NonlocalTerm, *PIECEWISE)):
            return node.func(*map(self.between, node.args))
        return (1 - _PATH) * self.value(node, -1) + _PATH * self.value(node, 1) if node.free_symbols else node

    def derive(self, deltas: Deltas, x: sp.Symbol) -> Deltas:
        rate = self.surface.diff(x)
        return [a + b for a, b in zip([*(c.diff(x) for c in deltas), 0], [0, *(c * rate for c in deltas)])]

    def deltas(self, node: sp.Expr) -> Deltas:
        if isinstance(node, NonlocalTerm) or not node.has(sp.Derivative, sp.DiracDelta):
            return []
        if isinstance(node, sp.DiracDelta):
            return self._point_load(node)
        if isinstance(node, sp.Derivative):
            found = self.deltas(node.expr)
            for count, x in enumerate(variables := tuple(node.variables)):
                jump = self.value(node.expr, 1, variables[:count]) - self.value(node.expr, -1, variables[:count])
                found = self.derive(found, x)
                found[0] += jump * self.surface.diff(x)
            return found if any(c != 0 for c in found) else []
        if node.is_Add:
            return [sp.Add(*column) for column in zip_longest(*map(self.deltas, node.args), fillvalue=0)]
        if node.is_Mul:
            parts = {factor: self.deltas(factor) for factor in node.args}
            main = max(parts, key=lambda f: (bool(parts[f]) and f.has(sp.DiracDelta), len(parts[f])))
            carried = parts.pop(main)
            self.required.extend(parts.values())
            return [c * sp.Mul(*map(self.between, parts)) for c in carried]
        inner = {chosen(node, self.signs(side)) for side in self.sides} if isinstance(node, PIECEWISE) else node.args
        if isinstance(node, PIECEWISE) and len(inner) == 1:
            return self.deltas(*inner)
        self.required.extend(map(self.deltas, inner))
        return []

    def _point_load(self, node: sp.DiracDelta) -> Deltas:
        """delta(h, k) is the derivative of order k + 1 of heaviside(h) with respect to h."""
        below, above = (chosen(sp.Heaviside(node.args[0]), self.signs(side)) for side in (-1, 1))
        if below == above:
            return []
        rate = on_branch(node.args[0], self.signs(1)).diff(self.x)
        found = [(above - below) * self.surface.diff(self.x) / rate]
        for _ in range(node.args[1] if len(node.args) > 1 else 0):
            found = [c / rate for c in self.derive(found, self.x)]
        return found

    def strengths(self, deltas: Deltas) -> Iterator[sp.Expr]:
        """Values on the surface that all vanish when the sum of deltas does, the highest order first."""
        found = [sp.S.Zero] * len(deltas)
        for order, c in enumerate(deltas):
            for taken in range(order + 1):
                found[order - taken] += (-1) ** taken * sp.binomial(order, taken) * c
                c = c.diff(self.x) / self.surface.diff(self.x) if taken < order else c
        for c in reversed(found):
            ways = (put(c, {_PATH: way}) for way in (sp.S.Zero, sp.S.Half, sp.S.One))
            yield sum(weight * value for weight, value in zip((1, 4, 1), ways)) / 6 if c.has(_PATH) else c


def crossings(found: list[Branch], chart: Chart) -> list[tuple[sp.Expr, Point]]:
    """Points of the place on the interfaces round each branch."""
    points: list[tuple[sp.Expr, Point]] = []
    for branch in found:
        for function, _ in inequalities(branch.signs, chart):
            # A plane is one piece; other surfaces can have a different one near each start.
            is_flat = all(function.diff(x).is_number for x in function.free_symbols)
            points += _zeros(function, chart, branch.points[: 2 if is_flat else 8])
    # On a shape, the nearest zeros may all lie in a hole.
    for function in _surfaces(found, chart) - {function for function, _ in points}:
        points += islice(_zeros(function, chart, chart.points(32)), 2)
    return points


def _zeros(function: sp.Expr, chart: Chart, starts: Iterable[Point]) -> Iterator[tuple[sp.Expr, Point]]:
    for start in starts:
        if (zero := zero_near(function, chart, start)) is not None and chart.surrounds(zero, _MARGIN):
            yield function, zero


def _surfaces(found: list[Branch], chart: Chart) -> set[sp.Expr]:
    """The level-set functions that take both signs."""
    signed = {pair for branch in found for pair in inequalities(branch.signs, chart)}
    return {function for function, sign in signed if (function, -sign) in signed}


def jump_claims(residual: sp.Expr, chart: Chart, found: list[tuple[sp.Expr, Point]]) -> Iterator[Claim]:
    """What must vanish for the equation to hold across each of these points of a surface."""
    seen = set()
    for function, point in found:
        key = (function, *(round(float(share), 12) for share in point))
        if key in seen or not chart.surrounds(point, _MARGIN):
            continue
        seen.add(key)
        direction, is_simple = _normal(function, chart, point)
        if direction is None:
            continue
        crossing = {x: float(part) for x, part in zip(chart.variables, direction * chart.widths) if part}
        x = chart.variables[int(np.abs(direction).argmax())]
        # Where the function only touches zero, its tangent plane stands for it.
        plane = sum(sp.Rational(part / width) * y for y, part, width in zip(chart.variables, direction, chart.widths))
        surface = function if is_simple else plane
        sides = {side: moved(point, side * 1e-45 * direction) for side in (-1, 1)}
        interface = _Interface(surface, x, chart, sides, [])
        constants = {_direction(y): crossing.get(y, 0.0) for y in chart.variables}
        for deltas in (interface.deltas(residual), *interface.required):
            for strength in interface.strengths(deltas):
                meaning = "a jump or kink and the `delta` terms do not balance; the residual is the strength left over"
                yield Claim(strength, chart, (point,), {}, function, constants, meaning, direction)


def _normal(function: sp.Expr, chart: Chart, point: Point) -> tuple[Array | None, bool]:
    """The direction in which the function grows, and whether it crosses zero at a finite rate.

    None where its zeros are too thin to part two sides, as those of x^2 + y^2.
    """
    aside = np.random.default_rng(0).uniform(0.5, 1, len(point))
    here, near = slope(function, chart, point), slope(function, chart, moved(point, 1e-30 * aside))
    size = np.abs(near).max()
    if not 0 < size < np.inf:
        raise CannotTellError("the surface between two branches has no normal")
    direction = np.where(np.abs(near) > 1e-20 * size, near / size, 0)
    if np.abs(here - near).max() < 1e-3 * size:
        return direction, True
    if len(point) > 1:
        other = aside[::-1] ** 2
        along = moved(point, 1e-8 * (other - direction * (other @ direction) / (direction @ direction)))
        back = zero_near(function, chart, along)
        if back is None or max(abs(a - b) for a, b in zip(along, back)) > 1e-11:
            return None, False
    return direction, False


def are_all_found(found: list[Branch], chart: Chart, points: list[tuple[sp.Expr, Point]]) -> bool:
    """Whether the points meet every kind of interface: the surfaces are one, or parallel planes, and each has some."""
    functions = _surfaces(found, chart)
    derivatives = {tuple(function.diff(x) for x in chart.variables) for function in functions}
    is_simple = len(functions) == 1 or (len(derivatives) == 1 and all(rate.is_number for rate in derivatives.pop()))
    return is_simple and functions == {function for function, _ in points}
