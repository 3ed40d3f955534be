"""The conservation form q_t + div F = s, with the user's own fluxes, beside ODEs for the fields of time alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import NoReturn

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Declined, Diagnostic, Position
from pdesym.problem.evolution import Evolution, evolution, solved
from pdesym.problem.fluxes import divergence_form, order_of
from pdesym.problem.interfaces import order
from pdesym.problem.record import Equation, Problem
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm, SpaceIntegral, expand_derivatives, pointwise, replaced

TINY = sp.Float(1e-60)
"""Added to denominators, so that m^2/h is zero on a dry bed. Its fifth power is still a normal float64."""
MEAN_MEASURE = sp.Symbol("measure[cell]", positive=True)


def lacks(position: Position, what: str, fix: str = "leave the method to `auto`") -> NoReturn:
    raise Declined(Diagnostic(position, f"finite volumes need {what}", fix))


@lru_cache
def cell_symbol(name: str, x: sp.Symbol) -> sp.Symbol:
    """A cell's "width", or its "low" or "high" edge."""
    return sp.Symbol(f"{name}[{x.name}]", real=True)


def nonconservative(problem: Problem) -> Diagnostic | None:
    """The first product such as u*u_x in a problem of first order, and how to write it so that it can carry a shock."""
    space, interior = [c.symbol for c in problem.space], [e for e in problem.equations if e.place.is_interior]
    if not problem.time or any(order_of(pointwise(e.residual)) > 1 for e in interior):
        return None
    for e in interior:
        for factor, x, flux in divergence_form(pointwise(e.residual), [*space, problem.time.symbol])[0]:
            fields, moved = ({f for f in part.atoms(AppliedUndef) if f.has(*space)} for part in (factor, flux))
            if fields and moved:
                plain = {f.function: sp.Symbol(f.name) for f in problem.fields}
                a, u = (part.xreplace(plain) for part in (factor.as_coeff_Mul()[1], flux))
                is_own = fields == {flux} and x in space and a.is_polynomial(u) and a.free_symbols == {u}
                example = (
                    f"({sp.Poly(a, u).integrate().as_expr()})_{x} for {a * sp.Symbol(f'{u}_{x}')}"
                    if is_own
                    else "(rho*u)_t + (rho*u^2 + p)_x = 0"
                )
                fix = f"write it in conservation form, for the quantities that are conserved: {example}"
                message = "the speed of a shock is not fixed by this form, which multiplies a derivative by a field"
                return Diagnostic(e.position, message, fix.replace("**", "^"))
    return None


@dataclass(frozen=True)
class Total:
    """A sum over the cells: an integral along each coordinate that is not fixed."""

    body: sp.Expr
    fixed: dict[sp.Symbol, sp.Expr]


class Laws:
    """In plain symbols: `u` for the fields in space, `slopes` for their derivatives, `y` for the fields of time alone,
    and the keys of `totals` for integrals and values at points. Row n of a matrix belongs to one conserved quantity."""

    def __init__(self, form: Evolution) -> None:
        problem, t, first = form.problem, form.t, form.equations[0].position
        self.form, self.problem, self.t, self.space = form, problem, t, tuple(c.symbol for c in problem.space)
        self.spread = [n for n, f in enumerate(problem.fields) if f.arguments != (t,)]
        self.lumped = [n for n in range(len(problem.fields)) if n not in self.spread]
        self.functions = [problem.fields[n].function for n in self.spread]
        kinds = {
            (frozenset(f.arguments), f.periodic, f.region) for n, f in enumerate(problem.fields) if n in self.spread
        }
        self.periodic = problem.fields[self.spread[0]].periodic if self.spread else ()
        if problem.shape or len(self.space) > 2 or kinds != {(frozenset(problem.symbols), self.periodic, None)}:
            lacks(first, "a box in one or two dimensions, which the fields fill, all with the same periodic sides")
        for e in form.equations:
            if not e.place.is_plain or e.residual.has(sp.DiracDelta) or max(form.orders) > 1:
                lacks(e.position, "equations of first order in time that hold everywhere, with no point source")
        self.totals: dict[sp.Symbol, Total] = {}
        self._names: dict[sp.Basic, sp.Basic] = {f.function: sp.Dummy(f.name, real=True) for f in problem.fields}
        self.u = sp.Matrix([self._names[f] for f in self.functions])
        self.slopes = [sp.Matrix([sp.Dummy(real=True) for _ in self.u]) for _ in self.space]
        self._names |= {f.diff(x): s for x, own in zip(self.space, self.slopes) for f, s in zip(self.functions, own)}
        laws = [e for e in form.equations if any(order(pointwise(e.residual), t, f) > 0 for f in self.functions)]
        if len(laws) != len(self.u):
            lacks(first, "a time derivative of each field in space, and no constraint")
        self._odes([e for e in form.equations if e not in laws], first)
        rows = sorted(map(self._law, laws), key=lambda row: [row[0].has(u) for u in self.u][::-1])
        self.conserved, self.sources, *whole = (sp.Matrix(column) for column in zip(*rows))
        self.fluxes = [f.xreplace(dict.fromkeys(own, sp.S.Zero)) for f, own in zip(whole, self.slopes)]
        self.viscous = [f - inviscid for f, inviscid in zip(whole, self.fluxes)]
        self.is_viscous = any(f.has(*own) for f, own in zip(whole, self.slopes))
        self.initial = [form.initial[n][0] for n in self.spread]
        self.q = sp.Matrix([sp.Dummy(real=True) for _ in self.u])
        if self.conserved.has(*self.totals) or slopes_of(self.conserved, self.u).det("berkowitz") == 0:
            lacks(first, "conserved quantities that determine the fields at each point")

    def _odes(self, lines: list[Equation], first: Position) -> None:
        """A field with no time derivative gives way to its formula. `shown` has the value of each."""
        fields, orders = self.problem.fields, self.form.orders
        given = [fields[n].function for n in self.lumped if not orders[n]]
        moving = [fields[n].function for n in self.lumped if orders[n]]
        if len(lines) != len(self.lumped) or any(e.residual.free_symbols - {self.t} for e in lines):
            lacks(first, "one line in time alone for each field of time alone")
        self.y, wanted = [self._names[f] for f in moving], [*given, *(f.diff(self.t) for f in moving)]
        formulas = solved(lines, wanted) if lines else []
        if any(formula.has(*wanted) for formula in formulas):
            lacks(lines[0].position, "these lines as formulas")
        self._names |= {node: self.lowered(formula, first) for node, formula in zip(wanted, formulas)}
        self.rates = [self._names[node] for node in wanted[len(given) :]]
        self.shown = [self._names[fields[n].function] for n in self.lumped]

    def lowered(self, expression: sp.Expr, position: Position, axis: int | None = None) -> sp.Expr:
        """It may hold first derivatives along `axis`."""

        def rule(node: sp.Basic) -> sp.Basic | None:
            if isinstance(node, NonlocalTerm) and node not in self._names:
                self.totals[self._names.setdefault(node, sp.Dummy(real=True))] = self._total(node, position)
            return self._names.get(node, node if isinstance(node, sp.Derivative) else None)

        result = replaced(expand_derivatives(expression), rule)
        others = [s for n, own in enumerate(self.slopes) if n != axis for s in own]
        if result.has(sp.Derivative, sp.DiracDelta, *others):
            lacks(position, "the form q_t + div(F) = s, in which only F has derivatives, each along its own axis")
        return result

    def _total(self, node: NonlocalTerm, position: Position) -> Total:
        body, fixed = node.body, {}
        if isinstance(node, At):
            fixed = node.point
        elif isinstance(node, SpaceIntegral) and not (node.place.inside or node.place.surface or node.place.without):
            body, fixed = body * sp.Piecewise((1, node.place.predicate), (0, True)), node.place.fixed
        elif isinstance(node, LineIntegral) and len(self.space) == 1:
            (s,), (x,), (low, high) = node.bound, self.space, node.limits
            body = body.xreplace({at: at.body for at in body.atoms(At) if at.point == {x: s}}).xreplace({s: x})
            if not pointwise(body).has(*self.functions):
                lacks(position, "integrals that run over a field")
            body *= sp.Heaviside(x - low) - sp.Heaviside(x - high)
            if self.periodic and (low, high) != (self.problem.space[0].low, self.problem.space[0].high):
                lacks(position, "integrals over the whole period")
        else:
            lacks(position, "integrals over the box, a side, or where an inequality holds")
        if (node.free_symbols | (body.free_symbols - set(self.space))) - {self.t} or sp.Tuple(
            *fixed.values()
        ).free_symbols:
            lacks(position, "integrals and values elsewhere that are the same at every point")
        return Total(self.lowered(body, position).xreplace(fixed), fixed)

    def _law(self, e: Equation) -> list[sp.Expr]:
        """q, s and each F. A factor goes inside its derivative by the product rule."""
        coordinates = self.t, *self.space
        (terms, rest), parts = divergence_form(e.residual, coordinates), dict.fromkeys(coordinates, sp.S.Zero)
        source = sp.S.Zero
        for factor, x, flux in terms:
            if not pointwise(flux).has(*self.functions):
                rest += factor * flux.diff(x)
                continue
            if pointwise(factor).has(*self.functions):
                raise Declined(nonconservative(self.problem) or _product(e.position))
            axis = self.space.index(x) if x != self.t else None
            a, f = self.lowered(factor, e.position), self.lowered(flux, e.position, axis)
            parts[x] += a * f
            source += f * (self.lowered(factor.diff(x), e.position) if axis is None else self._divergence(a, x))
        source -= self.lowered(rest, e.position)
        if source.has(*(s for own in self.slopes for s in own)):
            lacks(e.position, "diffusion written as the derivative of a flux, as in (k*u_x)_x")
        scale = parts[self.t].as_coeff_Mul()[0]
        return [part / scale for part in (parts[self.t], source, *(parts[x] for x in self.space))]

    def _divergence(self, a: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """Of a factor, as the fluxes have it: a uniform state then stays so, even where the factor jumps."""
        if not (weighted := a * self.problem.measure).has(x):
            return sp.S.Zero
        low, high = (weighted.xreplace({x: cell_symbol(edge, x)}) for edge in ("low", "high"))
        return (high - low) / (cell_symbol("width", x) * MEAN_MEASURE)

    @cached_property
    def inverse(self) -> sp.Matrix:
        """The fields from `q`, the conserved quantities. With no formula it is Newton's step from `u`."""
        if found := unique_solution([*(self.conserved - self.q)], [*self.u]):
            return self.u.xreplace(found)
        return self.u - self.jacobian(self.u) * (self.conserved - self.q)

    def jacobian(self, vector: sp.Matrix, variables: sp.Matrix | None = None) -> sp.Matrix:
        """With respect to the conserved quantities, or to their slopes."""
        slopes = slopes_of(vector, self.u if variables is None else variables)
        return slopes if self.conserved == self.u else slopes * self._inverse_mass

    @cached_property
    def _inverse_mass(self) -> sp.Matrix:
        mass = slopes_of(self.conserved, self.u)
        return mass.adjugate("berkowitz") / mass.det("berkowitz")

    @cached_property
    def jacobians(self) -> list[sp.Matrix]:
        return [self.jacobian(flux) for flux in self.fluxes]

    @cached_property
    def is_linear(self) -> bool:
        """Of the fluxes."""
        return not any(a.has(*self.u) for a in self.jacobians)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The rows that the fluxes tie together."""
        ties = sum((a.applyfunc(lambda entry: int(entry != 0)) for a in self.jacobians), sp.eye(len(self.u)))
        return [sorted(rows) for rows in (ties + ties.T).connected_components()]

    def speeds(self, axis: int, rows: list[int]) -> tuple[sp.Expr, sp.Expr]:
        """A centre and a radius within which a group's wave speeds lie, by the Laguerre-Samuelson inequality.

        The radius is not real if their variance is negative, as it is at a negative pressure or depth."""
        a, n = self.jacobians[axis][rows, rows], len(rows)
        mean = _shortest(a.trace() / n)
        variance = _shortest(a.multiply_elementwise(a.T).vec().dot(sp.ones(n * n, 1)) / n - mean**2)
        # The second term outweighs the rounding of the first, where the speeds coincide.
        return mean, sp.sqrt((n - 1) * variance + 1e-12 * mean**2) if variance != 0 else sp.S.Zero

    def diffusivity(self, axis: int) -> sp.Expr:
        return sp.Add(*map(abs, self.jacobian(self.viscous[axis], self.slopes[axis]).diagonal()))

    @cached_property
    def stiffness(self) -> sp.Expr:
        """The rate at which the sources act, from the terms of the trace of their Jacobian's square."""
        own = slopes_of(sp.Matrix([*self.sources, *self.rates]), [*self.u, *self.y])
        own[: len(self.u), : len(self.u)] = self.jacobian(self.sources)
        return sp.sqrt(sum(abs(entry) for entry in own.multiply_elementwise(own.T)))

    def at_start(self, expression: sp.Expr, point: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        """With 1 for each integral, and for each field of time alone."""
        values = dict(zip(self.u, self.initial)) | dict.fromkeys([*self.y, *self.totals], sp.S.One)
        return expression.xreplace(values).xreplace(point | {self.t: sp.Float(self.form.start)})

    def guarded(self, expression: sp.Expr) -> sp.Expr:
        return expression.replace(
            lambda node: node.is_Pow and node.exp.is_negative and node.base in (*self.u, *self.q),
            lambda node: (node.base + TINY) ** node.exp,
        )


def slopes_of(vector: sp.Matrix, variables: Sequence[sp.Symbol]) -> sp.Matrix:
    slopes = vector.jacobian(variables)
    return slopes.xreplace(dict.fromkeys(slopes.atoms(sp.DiracDelta), sp.S.Zero))


def _product(position: Position) -> Diagnostic:
    message = "finite volumes need conservation form, in which no field multiplies a derivative"
    return Diagnostic(position, message, "write (u^2/2)_x for u*u_x")


def _shortest(expression: sp.Expr) -> sp.Expr:
    return min(expression.expand(), expression, key=sp.count_ops)


def unique_solution(residuals: list[sp.Expr], wanted: list[sp.Symbol]) -> dict[sp.Symbol, sp.Expr] | None:
    """By elimination, while some residual's numerator is linear in one of the symbols."""
    if not wanted:
        return {}
    for residual in sorted(residuals, key=lambda r: len(r.free_symbols & set(wanted))):
        for form, s in product((residual, residual.as_numer_denom()[0]), wanted):
            if form.is_polynomial(s) and (slope := form.diff(s)) != 0 and not slope.has(s):
                value = -form.xreplace({s: sp.S.Zero}) / slope
                others = [r.xreplace({s: value}) for r in residuals if r is not residual]
                rest = unique_solution(others, [other for other in wanted if other != s])
                return None if rest is None else rest | {s: value.xreplace(rest)}
    return None


@lru_cache(maxsize=16)
def conservation(problem: Problem) -> Laws:
    return Laws(evolution(problem))
