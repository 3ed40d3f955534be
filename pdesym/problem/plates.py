"""A plate as a system of second order: its slopes become fields, which a stiff penalty ties to the gradient.

With div(div(M)) + r = 0, that is -div(Q) + r = 0 and div(M) + Q = 0, where Q = c (grad(w) - slopes). It is Mindlin's
plate with a thickness far below each cell's resolution, so it has Kirchhoff's solution, at re-entrant corners too.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.geometry.shapes import Box, Polygon
from pdesym.problem import places
from pdesym.problem.evolution import evolution
from pdesym.problem.fluxes import divergence_form, order_of
from pdesym.problem.instant import instant
from pdesym.problem.record import Equation, Field, Problem
from pdesym.problem.weak_form import RESOLUTION, WeakForm, decline, frozen_factors, weak_form
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives, normal
from pdesym.symbolic.numeric import evaluate

SHEAR, CLAMP = 1e2, 1e6
"""The penalties on shear and on a given slope, over the stiffness of the finest mode. More would cost digits."""


@lru_cache(maxsize=16)
def weak_form_of(problem: Problem) -> WeakForm:
    whole = evolution(problem) if problem.time else None
    problem = instant(whole) if whole else problem
    interior = [e for e in problem.equations if e.place.is_interior and not e.residual.has(NonlocalTerm)]
    is_plane = len(problem.space) == 2 and problem.system == "cartesian" and len(problem.fields) == len(interior) == 1
    if not (is_plane and order_of(interior[0].residual) == 4):
        return weak_form(problem, whole)
    return replace(weak_form(_Plate(problem, interior[0]).system, whole), lowered=(1, 2), has_supports=True)


@dataclass
class _Plate:
    problem: Problem
    line: Equation

    def __post_init__(self) -> None:
        problem = self.problem
        self.w, self.space = problem.fields[0].function, problem.symbols[:2]
        self.fields = [Field(f"slope[{x}]", problem.symbols, periodic=problem.fields[0].periodic) for x in self.space]
        self.slopes, self.conditions = (
            [f.function for f in self.fields],
            [e for e in problem.equations if e != self.line],
        )
        mean = frozen_factors(problem, self.line, self._derivatives(4)[:1]).mean()
        self.stiffness, self.residual = sp.Float(abs(mean)), int(np.sign(mean)) * self.line.residual
        self.shear = (
            SHEAR
            * self.stiffness
            / RESOLUTION**2
            * (sp.Matrix([self.w.diff(x) for x in self.space]) - sp.Matrix(self.slopes))
        )

    def _derivatives(self, order: int) -> list[sp.Expr]:
        return [self.w.diff(*[self.space[0]] * (order - k), *[self.space[1]] * k) for k in range(order + 1)]

    @cached_property
    def bending(self) -> tuple[sp.Matrix, sp.Expr]:
        """M and r. With constant factors M is known only up to Poisson's ratio, which the conditions then give."""
        expanded, fourths = expand_derivatives(self.residual), self._derivatives(4)
        a, (xx, xy, yy) = [expanded.diff(node) for node in fourths], self._derivatives(2)
        if all(factor.is_number for factor in a):
            nu = sp.Dummy(real=True)
            twist = a[1] * xx / 4 + a[3] * yy / 4 + (a[2] / 2 - nu) * xy
            moments = sp.Matrix(
                [[a[0] * xx + nu * yy + a[1] * xy / 2, twist], [twist, nu * xx + a[4] * yy + a[3] * xy / 2]]
            )
            return moments.subs(nu, self._poisson(moments, nu, a[2] / 2)), expanded.xreplace(dict.fromkeys(fourths, 0))
        moments, (terms, rest) = sp.zeros(2), divergence_form(self.residual, self.space)
        for factor, x, flux in terms:
            inner, left = divergence_form(flux, self.space) if order_of(flux) == 3 and factor.is_number else ([], flux)
            for c, y, moment in inner:
                if order_of(moment) == 2 and c.is_number:
                    moments[self.space.index(x), self.space.index(y)] += factor * c * moment
                else:
                    left += c * sp.Derivative(moment, y)
            rest += factor * sp.Derivative(left, x) if left != 0 else 0
        return (moments + moments.T).applyfunc(expand_derivatives) / 2, rest

    def _poisson(self, moments: sp.Matrix, nu: sp.Symbol, greatest: sp.Expr) -> sp.Expr:
        """That of a free edge, or else of any with a condition on the moment."""
        for line in sorted((e for e in self.conditions if order_of(e.residual) == 2), key=lambda e: self._has(e, 0)):
            n = self._normal(line)
            given, zero, one = (
                self._factors(line, e, 2) for e in (line.residual, *(n.dot(moments.subs(nu, v) * n) for v in (0, 1)))
            )
            across = np.cross(given, one - zero, axis=0)
            if (value := -(np.cross(given, zero, axis=0) * across).sum() / (across**2).sum()) < (1 - 1e-9) * greatest:
                return sp.Float(value)
        return sp.S.Zero

    def _normal(self, line: Equation) -> sp.Matrix:
        """Outward on a side of the box, and else the place's own."""
        ends = {c.symbol: c.high for c in self.problem.space}
        if not line.place.surface:
            return sp.Matrix(
                [0 if x not in line.place.fixed else 1 if line.place.fixed[x] == ends[x] else -1 for x in self.space]
            )
        return sp.Matrix([*map(normal, self.space)])

    def _factors(self, line: Equation, expression: sp.Expr, order: int) -> Array:
        """[derivative of this order, point of the line's place]"""
        points, expanded = (
            places.sample(self.problem, line.place, 16, np.random.default_rng(0)),
            expand_derivatives(expression),
        )
        inputs = dict(zip(self.problem.symbols, points.x.T))
        inputs |= {} if points.normal is None else dict(zip(map(normal, self.space), points.normal.T))
        factors = [expanded.diff(node) for node in self._derivatives(order)]
        if any(factor.has(self.w) or not factor.free_symbols <= {*inputs} for factor in factors):
            decline(line.position, "a plate's condition whose highest derivatives are not linear")
        return np.array([evaluate(factor, inputs) for factor in factors])

    def _has(self, line: Equation, order: int) -> bool:
        """Whether a condition of this order holds all along a line's place."""
        x = places.scattered(self.problem, line.place, 32)
        others = [e for e in self.conditions if order_of(e.residual) == order]
        return bool(np.any([places.covers(self.problem, e.place, x) for e in others], 0).all())

    def _sloped(self, expression: sp.Expr) -> sp.Expr:
        """With the second derivatives as those of the slopes."""
        (p, q), (x, y) = self.slopes, self.space
        return expand_derivatives(expression).xreplace(
            dict(zip(self._derivatives(2), (p.diff(x), (p.diff(y) + q.diff(x)) / 2, q.diff(y))))
        )

    def _matched(self, line: Equation, natural: sp.Expr, order: int, is_loose: bool) -> sp.Expr | None:
        """What a condition says that `natural` equals, if it has the same highest derivatives.

        Where the next lower derivative is constant along a straight side, only that across it `is_loose`ly compared.
        """
        surface = line.place.on or (line.place.surface,)
        if not all(isinstance(leaf, Box | Polygon) for shape in surface if shape for leaf, _ in shape.leaves):
            return None
        n, expanded, nodes = self._normal(line), expand_derivatives(line.residual), self._derivatives(order)
        across = {node: n[0] ** (order - k) * n[1] ** k for k, node in enumerate(nodes)}
        given, wanted = (
            sp.Add(*(expand_derivatives(e).diff(node) * across[node] for node in nodes)) for e in (expanded, natural)
        )
        gaps = self._factors(line, expanded * wanted / given - natural, order)
        if not is_loose and np.abs(gaps).max() > 1e-9 * np.abs(self._factors(line, natural, order)).max():
            return None
        lower = [expand_derivatives(e).xreplace(dict.fromkeys(nodes, 0)) for e in (natural, expanded)]
        return sp.expand_mul(lower[0] - lower[1] * wanted / given)

    def _lowered(self, line: Equation) -> list[sp.Expr]:
        order, n, moments = order_of(line.residual), self._normal(line), self.bending[0]
        if order <= 0 or line.residual.has(NonlocalTerm) or len(line.place.fixed) == 2:
            return [line.residual]
        t = sp.Matrix([-n[1], n[0]])
        bend, twist = n.dot(moments * n), t.dot(moments * n)
        if order == 1:
            slope = line.residual.doit().xreplace(dict(zip(self._derivatives(1), self.slopes)))
            across = sp.Add(*(slope.diff(s) * component for s, component in zip(self.slopes, n)))
            return [self._sloped(bend) + CLAMP * self.stiffness / RESOLUTION * slope / across, self._sloped(twist)]
        if order == 2:
            is_level = all(
                e.residual.diff(x).doit().xreplace({self.w.diff(x): 0}) == 0
                for e in self.conditions
                if not order_of(e.residual)
                for x in self.space
            )
            value = self._matched(line, bend, 2, is_level and self._has(line, 0))
            return [self._sloped(line.residual if value is None else bend - value), self._sloped(twist)]
        # Kirchhoff's effective shear.
        force = sum(
            n[a] * moments[a, b].diff(y) + t[b] * twist.diff(y) / 2 for a in (0, 1) for b, y in enumerate(self.space)
        )
        if order > 3 or (value := self._matched(line, force, 3, self._has(line, 1))) is None or order_of(value) > 1:
            decline(line.position, "this condition on a plate: a free edge must be straight, with Kirchhoff's shear")
        return [n.dot(self.shear) + value]

    @property
    def system(self) -> Problem:
        moments, rest = self.bending
        if order_of(rest) > 2:
            decline(self.line.position, "an equation of fourth order that is not div(div(M)) and lower terms")
        rows = [rest - sp.Add(*map(sp.Derivative, self.shear, self.space))]
        rows += [
            sp.Add(*map(sp.Derivative, map(self._sloped, moments[k, :]), self.space)) + self.shear[k] for k in (0, 1)
        ]
        lines = [replace(self.line, lhs=row, rhs=sp.S.Zero) for row in rows]
        lines += [replace(e, lhs=row, rhs=sp.S.Zero) for e in self.conditions for row in self._lowered(e)]
        return replace(self.problem, fields=(*self.problem.fields, *self.fields), equations=tuple(lines))
