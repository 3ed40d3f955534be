"""The weak form of a system of second order in space, derived from the equations as they are written.

Each equation is written -div F + s and paired with a field, whose test functions v then give the integral of
F.grad(v) + s v, less that of F.n v over the boundary. A condition on a field's value constrains its coefficients. Any
other, B = 0, adds L B v there, with L chosen to cancel the normal derivatives: that is consistent for any L. If B has
no derivative, L is a penalty, which is Nitsche's method.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NoReturn

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.errors import Declined, Diagnostic, Position
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.evolution import Evolution
from pdesym.problem.fluxes import divergence_form, order_of
from pdesym.problem.instant import rate
from pdesym.problem.record import Equation, Field, Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives
from pdesym.symbolic.numeric import evaluate

RESOLUTION = sp.Symbol("[h]", positive=True)
"""A cell's width over the square of its degree: about the least distance between its nodes."""
OBSTACLE = 10
"""The penalty on passing an obstacle, over the stiffness of the finest mode. Its error falls with the others."""


def decline(position: Position, what: str) -> NoReturn:
    raise Declined(Diagnostic(position, f"finite elements do not take {what}", "set method = collocation"))


@dataclass(frozen=True)
class WeakEquation:
    """Its volume element is included, and its sign makes the flux point up the gradient of its field."""

    field: int
    place: Place
    source: sp.Expr
    flux: tuple[sp.Expr, ...]
    loads: tuple[tuple[tuple[float, ...], sp.Expr], ...]
    """The points and strengths of the deltas in the source."""
    position: Position


@dataclass(frozen=True)
class Essential:
    field: int
    value: sp.Expr
    line: Equation


@dataclass(frozen=True)
class WeakForm:
    problem: Problem
    equations: tuple[WeakEquation, ...]
    multipliers: tuple[int, ...]
    """The fields that have no second derivatives, as a pressure has none."""
    lowered: tuple[int, ...]
    """The fields that take one degree less, which keeps a constraint from locking."""
    essential: tuple[Essential, ...] = ()
    natural: tuple[Equation, ...] = ()
    pins: tuple[Essential, ...] = ()
    """Values at a point."""
    gauges: tuple[tuple[int, Equation], ...] = ()
    """A field that only occurs differentiated, and the line with an integral that fixes its constant."""
    closing: tuple[Equation, ...] = ()
    """Further conditions at points or on integrals, which determine the unknowns."""
    wavenumber: float = 0.0
    """The greatest at which a source balances diffusion, if waves can."""
    has_obstacle: bool = False
    has_supports: bool = False
    """Whether a point can carry a reaction, as in a plate."""
    evolution: Evolution | None = None
    """If the problem is an instant of one."""

    @property
    def times(self) -> tuple[sp.Symbol, ...]:
        return (self.evolution.t,) if self.evolution else ()

    @property
    def order(self) -> int:
        """In time."""
        return max(self.evolution.orders) if self.evolution else 0

    @cached_property
    def with_rates(self) -> Problem:
        """Its fields are followed by all their first time derivatives, and so on."""
        fields = self.problem.fields
        rates = [rate(f, t, count + 1) for t in self.times for count in range(self.order) for f in fields]
        return replace(self.problem, fields=(*fields, *rates))

    @property
    def is_linear_in_gradients(self) -> bool:
        fluxes, scale = sp.Tuple(*(expand_derivatives(part) for e in self.equations for part in e.flux)), sp.Dummy()
        scaled = fluxes.xreplace({node: scale * sp.Dummy() for node in fluxes.atoms(sp.Derivative)})
        return not any(flux.diff(scale).has(scale) for flux in scaled)


@lru_cache(maxsize=16)
def weak_form(problem: Problem, evolution: Evolution | None = None) -> WeakForm:
    interior = [e for e in problem.equations if e.place.is_interior and not e.residual.has(NonlocalTerm)]
    if not interior:
        decline(problem.equations[0].position, "integral equations")
    penalised = [replace(e, lhs=_penalised(problem, e, e.residual), rhs=sp.S.Zero) for e in interior]
    equations, multipliers, lowered = _paired(problem, penalised, evolution)
    has_obstacle = any(new.residual != old.residual for new, old in zip(penalised, interior))
    form = WeakForm(problem, equations, multipliers, lowered, has_obstacle=has_obstacle, evolution=evolution)
    form = replace(form, wavenumber=max(_wavenumber(problem, line) for line in interior))
    for line in dict.fromkeys(e for e in problem.equations if e not in interior and e.residual != 0):
        form = _with_condition(form, line)
    return form


def _with_condition(form: WeakForm, line: Equation) -> WeakForm:
    problem, place = form.problem, line.place
    held = [number for number, f in enumerate(problem.fields) if line.residual.has(f.function)]
    value = _value(problem, line, held)
    if line.residual.has(NonlocalTerm) or 1 < len(place.fixed) == len(problem.space):
        is_one_number = len(place.fixed) == len(problem.space) or not line.residual.free_symbols & {*problem.symbols}
        is_gauge = is_one_number and len(held) == 1 and _is_free_to_shift(problem, held[0], line)
        if is_one_number and not is_gauge and problem.unknowns and not problem.is_eigenproblem:
            return replace(form, closing=(*form.closing, line))
        if value is not None:
            return replace(form, pins=(*form.pins, Essential(held[0], value, line)))
        if not (is_gauge and _is_affine(line.residual, problem.fields[held[0]].function)):
            decline(line.position, "an integral or a value elsewhere in a line, unless it fixes a constant")
        return replace(form, gauges=(*form.gauges, (held[0], line)))
    if len(place.fixed) > 1:
        decline(line.position, "a condition on an edge")
    if order_of(line.residual) > 1 or line.residual.has(sp.DiracDelta) or {*held} <= {*form.multipliers}:
        decline(line.position, "a condition with a second derivative or a delta, or one on a pressure alone")
    if value is None:
        return replace(form, natural=(*form.natural, line))
    return replace(form, essential=(*form.essential, Essential(held[0], value, line)))


def _value(problem: Problem, line: Equation, held: list[int]) -> sp.Expr | None:
    is_open = line.residual.has(NonlocalTerm, *(u.symbol for u in problem.unknowns))
    if len(held) != 1 or len(line.residual.atoms(AppliedUndef)) > 1 or order_of(line.residual) or is_open:
        return None
    residual = line.residual.xreplace({problem.fields[held[0]].function: (u := sp.Dummy(real=True))})
    is_affine = not residual.diff(u).has(u) and not any(level.has(u) for level in discontinuities(residual))
    return -residual.xreplace({u: 0}) / residual.diff(u) if is_affine else None


def _is_affine(residual: sp.Expr, function: sp.Expr) -> bool:
    shift = sp.Dummy(real=True)
    return not expand_derivatives(residual.xreplace({function: function + shift})).diff(shift).has(shift)


def _is_free_to_shift(problem: Problem, field: int, gauge: Equation) -> bool:
    function = problem.fields[field].function
    others = sp.Tuple(*(expand_derivatives(e.residual) for e in problem.equations if e != gauge))
    is_read = any(problem.fields[field].name in data.columns for data in problem.data)
    return not (is_read or others.xreplace({node: sp.Dummy() for node in others.atoms(sp.Derivative)}).has(function))


def _penalised(problem: Problem, equation: Equation, residual: sp.Expr) -> sp.Expr:
    """min(A, gap) = 0 as A + min(0, c gap) = 0 with a large c, and max alike."""
    factor, node = residual.as_coeff_Mul()
    if not isinstance(node, sp.Min | sp.Max) or order_of(node) < 2:
        return residual
    first, *gaps = sorted(node.args, key=order_of, reverse=True)
    first = _penalised(problem, equation, first)
    diffusion = _diffusion(problem, replace(equation, lhs=first, rhs=sp.S.Zero))
    function = problem.fields[field := int(np.abs(diffusion).argmax())].function
    for gap in gaps:
        slope = gap.diff(function)
        if order_of(gap) or not slope.is_number or not slope * diffusion[field] < 0:
            decline(equation.position, "min or max, unless it is an obstacle such as min(-lap(u) - f, u - psi) = 0")
        first += node.func(0, gap) * sp.Float(-OBSTACLE * diffusion[field] / slope) / RESOLUTION**2
    return factor * first


def _paired(
    problem: Problem, equations: list[Equation], evolution: Evolution | None
) -> tuple[tuple[WeakEquation, ...], tuple[int, ...], tuple[int, ...]]:
    """Each equation of second order goes with the field that it diffuses most, and any other with one that is left.

    Also gives the latter, and those among them whose equation has a derivative in space.
    """
    diffusion, pairs = np.array([_diffusion(problem, equation) for equation in equations]), dict[int, int]()
    for place in dict.fromkeys(e.place for e in equations):
        shares = np.abs(diffusion) / np.abs(diffusion).max(1, keepdims=True).clip(1e-300)
        shares[[e.place != place for e in equations]] = 0
        while shares.any():
            row, field = map(int, np.unravel_index(shares.argmax(), shares.shape))
            pairs[row], shares[row], shares[:, field] = field, 0, 0
    left = [field for field in range(len(problem.fields)) if field not in pairs.values()]
    constraints = [e for row, e in enumerate(equations) if row not in pairs]
    if not pairs or diffusion[:, left].any() or len(left) != len(constraints):
        decline(equations[0].position, "equations whose second derivatives do not pair them with their fields")
    multipliers = [problem.fields[field].function for field in left]
    for e in constraints:
        if order_of(e.residual) not in ((0, 1) if evolution else (1,)) or any(
            node.has(*multipliers) for node in e.residual.atoms(sp.Derivative)
        ):
            decline(e.position, "this equation: one of lower order must be a constraint, as div(u) = 0 is")
    found = [_integrated(problem, equations[r], f, -np.sign(diffusion[r, f]), multipliers) for r, f in pairs.items()]
    free, lowered = list(left), []

    def distance(line: Equation, f: Field) -> tuple[bool, ...]:
        rates = [rate(f, evolution.t, count).function for count in (2, 1, 0)] if evolution else []
        return f.region != line.place.inside, *(not line.residual.has(function) for function in rates)

    for e in sorted(constraints, key=lambda line: order_of(line.residual)):
        free.remove(field := min(free, key=lambda f: distance(e, problem.fields[f])))
        lowered += [field] * order_of(e.residual)
        found.append(_integrated(problem, e, field, -1, []))
    for one in found:
        if any(other.field == one.field and other.flux != one.flux for other in found):
            decline(one.position, "one field with a different flux in each region: give each region its own field")
    return tuple(sorted(found, key=lambda equation: equation.field)), tuple(left), tuple(sorted(lowered))


def frozen_factors(problem: Problem, line: Equation, nodes: list[sp.Expr]) -> Array:
    """[node, point]: what multiplies each derivative in a line at some of its points, with every field small."""
    residual = expand_derivatives(line.residual)
    names = {node: sp.Dummy(real=True) for node in sp.ordered(residual.atoms(sp.Derivative, AppliedUndef))}
    residual = residual.xreplace(dict.fromkeys(residual.atoms(sp.DiracDelta), 0)).xreplace(names)
    x = places.scattered(problem, line.place, 32)
    inputs = {symbol: np.full(len(x), 0.01) for symbol in residual.free_symbols} | dict(zip(problem.symbols, x.T))
    inputs |= {u.symbol: np.full(len(x), float(u.guess)) for u in problem.unknowns}
    return np.array([evaluate(residual.diff(names[n]), inputs) if n in names else np.zeros(len(x)) for n in nodes])


def _diffusion(problem: Problem, equation: Equation) -> list[float]:
    """For each field: the mean factor on its pure second derivatives, if that has one sign along every axis."""
    if order_of(equation.residual) > 2:
        decline(equation.position, "derivatives above the second, except in a plate")
    seconds = [f.function.diff(c.symbol, 2) for f in problem.fields for c in problem.space]
    tables = frozen_factors(problem, equation, seconds).reshape(len(problem.fields), -1)
    means = [float(table.mean()) if (table > 0).all() or (table < 0).all() else 0.0 for table in tables]
    if order_of(equation.residual) == 2 and not any(means):
        decline(equation.position, "equations that are not elliptic in each component, such as curl(curl(E))")
    return means


def _wavenumber(problem: Problem, line: Equation) -> float:
    x = problem.symbols[0]
    values, seconds = np.split(
        frozen_factors(problem, line, [f.function.diff(x, n) for n in (0, 2) for f in problem.fields]), 2
    )
    squares = np.nan_to_num(values * seconds) / np.maximum(np.nan_to_num(seconds**2).max(0), 1e-300)
    return float(np.sqrt(squares.max(initial=0)))


def _integrated(problem: Problem, line: Equation, field: int, sign: float, by_parts: list[sp.Expr]) -> WeakEquation:
    """By parts: c G_x = (c G)_x - c_x G. So is the gradient of a multiplier, which makes a traction natural."""

    def is_rough(factor: sp.Expr) -> bool:
        return bool(discontinuities(factor)) or order_of(factor) > 0

    space = [c.symbol for c in problem.space]
    terms, source = divergence_form(int(sign) * problem.measure * line.residual, space)
    # A factor that jumps outside the derivative, as in k*lap(u), is divided out: it is the gradient that is continuous.
    outside = next(([*filter(is_rough, sp.Mul.make_args(t.factor))] for t in terms if order_of(t.flux) > 0), [])
    flux, source = dict.fromkeys(space, sp.S.Zero), source / sp.Mul(*outside)
    for factor, x, inner in terms:
        own = sp.Mul.make_args(factor)
        factor = sp.Mul(*(f for f in own if f not in outside)) / sp.Mul(*(f for f in outside if f not in own))
        if order_of(inner) < 1 and not inner.has(*by_parts) and not discontinuities(inner):
            source += factor * inner.diff(x)
        elif is_rough(factor):
            decline(line.position, "a second derivative whose factor jumps or holds a gradient: write a flux")
        else:
            flux[x] -= factor * inner
            source -= factor.diff(x) * inner
    if order_of(source) > 1 or sp.Tuple(*flux.values()).has(sp.DiracDelta):
        decline(line.position, "a second derivative inside a function, or the derivative of a delta")
    derivatives = sp.Tuple(source, *flux.values()).atoms(sp.Derivative)
    if any(node.has(sp.Piecewise, sp.Heaviside, sp.sign) for node in derivatives):
        decline(line.position, "a flux that is the derivative of a jump, as in lap(k*u)")
    loads = tuple(_point_loads(problem, source, line.position))
    source = source.xreplace(dict.fromkeys(source.atoms(sp.DiracDelta), 0))
    return WeakEquation(field, line.place, source, tuple(flux.values()), loads, line.position)


def _point_loads(problem: Problem, source: sp.Expr, position: Position) -> Iterator[tuple[tuple[float, ...], sp.Expr]]:
    space = [c.symbol for c in problem.space]
    for term in sp.Add.make_args(sp.expand_mul(source)) if source.has(sp.DiracDelta) else ():
        strength, deltas = term.as_independent(sp.DiracDelta, as_Add=False)
        at = {}
        for delta in sp.Mul.make_args(deltas):
            level = delta.args[0] if isinstance(delta, sp.DiracDelta) and not any(delta.args[1:]) else sp.S.Zero
            if len(level.free_symbols) == 1 and (slope := level.diff(x := next(iter(level.free_symbols)))).is_number:
                at[x], strength = -level.subs(x, 0) / slope, strength / abs(slope)
        if deltas != 1 and ({*at} != {*space} or len(deltas.args) != len(at) or order_of(strength) >= 0):
            decline(position, "a delta, unless it is a source at a known point")
        if deltas != 1:
            yield tuple(float(at[x]) for x in space), strength.subs(at)
