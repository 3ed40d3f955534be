"""An evolution on a box as M U_t + K U + R(U, x, t) = 0: a mass, a stiff linear part, and a rest that is not stiff.

U holds the fields, less a lifting that makes their boundary conditions homogeneous, and then the rates of those
of second order in time. Row i is the equation of component i. The rows of M that are zero are constraints.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.evolution import Evolution, evolution
from pdesym.problem.lifting import Walls, decline, lifted
from pdesym.problem.record import Equation, Problem
from pdesym.symbolic.nodes import NonlocalTerm, Tabulated, expand_derivatives

Index = tuple[int, ...]
"""A derivative, as its sorted axes."""
SPRING = 1e-12
"""Over the squared range of time. It parts the double root of a wave's mean, and moves nothing visibly."""


class Linear(NamedTuple):
    row: int
    column: int
    axes: Index
    """Of its derivative in space."""
    is_mass: bool
    factor: sp.Expr
    """A number, or a function of one bounded coordinate."""


@dataclass(frozen=True, eq=False)
class Semilinear:
    problem: Problem
    """With a field for each component."""
    walls: Walls
    initial: tuple[sp.Expr, ...]
    groups: tuple[tuple[tuple[int, ...], tuple[Linear, ...]], ...]
    """The components that M and K tie together, with those terms."""
    rest: dict[tuple[int, Index], sp.Expr]
    """By row, and by the derivative that is taken of it."""
    algebraic: frozenset[int]
    """The components that their own rows determine at each time, as Poisson's equation does."""
    multipliers: frozenset[int]
    """Those that enforce their rows, as a pressure does."""


@lru_cache(maxsize=16)
def semilinear(problem: Problem) -> Semilinear:
    form, count = evolution(problem), len(problem.fields)
    _require_smooth(form)
    waves = [number for number, order in enumerate(form.orders) if order == 2]
    rates = [replace(problem.fields[n], name=f"{problem.fields[n].name}[t]") for n in waves]
    wider, walls = replace(problem, fields=(*problem.fields, *rates)), lifted(form).with_rates(waves)
    functions, t = [f.function for f in wider.fields], form.t
    residuals = [e.residual.xreplace({u: u + g for u, g in zip(functions, walls.lifts)}) for e in form.equations]
    residuals = [_reduced(r, t, {functions[n]: v.function for n, v in zip(waves, rates)}) for r in residuals]
    residuals += [functions[n].diff(t) - v.function for n, v in zip(waves, rates)]
    lines = [*form.equations, *form.equations[:1] * len(waves)]
    split = [_split(wider, line, residual) for line, residual in zip(lines, residuals)]
    still = {n for n, order in enumerate(form.orders) if not order}
    rows, multipliers = _paired(lines[0], [linear for linear, _ in split], still, dict(enumerate(waves, count)))
    terms = [term._replace(row=row) for row, (linear, _) in zip(rows, split) for term in linear]
    spring = sp.Float(SPRING) / sp.Float(np.ptp(problem.bounds[:, -1])) ** 2
    terms += [
        Linear(e.row, waves[e.column - count], e.axes, False, spring * e.factor)
        for e in terms
        if e.is_mass and e.column >= count
    ]
    groups, rest = _grouped(walls, terms, still), defaultdict[tuple[int, Index], sp.Expr](lambda: sp.S.Zero)
    for row, (_, others) in zip(rows, split):
        for outer, expression in others:
            rest[row, outer] += expression
    kept = [[e for e in terms if {e.row, e.column} <= {*group} and _is_stiff(wider, e, still)] for group in groups]
    for e in (e for e in terms if not any(e in own for own in kept)):
        rest[e.row, ()] += e.factor * _derivative(wider, functions[e.column], e.axes)
    smoothed = {e.row for e in terms if e.row == e.column and e.row in still and len(e.axes) > 1}
    for (row, outer), expression in rest.items():
        stiffest = max([0, *(len(e.axes) for own in kept for e in own if e.row == row and not e.is_mass)])
        slopes = [node for node in expression.atoms(sp.Derivative) if functions.index(node.expr) not in smoothed]
        order = len(outer) + max([0, *(int(node.derivative_count) for node in slopes)])
        if order > max(1 + (row >= count), stiffest - 1):
            decline(
                lines[rows.index(row)].position, "a highest derivative whose factor holds a field, time or two axes"
            )
        unread = [functions[n] for n in (still if row in still else multipliers)]
        if (row in multipliers and expression != 0) or expression.has(*unread):
            decline(lines[rows.index(row)].position, "a constraint that is not linear, or that holds a source")
    initial = [own[0] if own else sp.S.Zero for own in form.initial] + [form.initial[n][1] for n in waves]
    initial = [
        sp.S.Zero if n in still else u - g.subs(t, form.start) for n, (u, g) in enumerate(zip(initial, walls.lifts))
    ]
    if len(problem.fields[0].periodic) == len(problem.space):
        for divergence in ([e for e in terms if e.row == row] for row in multipliers):
            _conserve(wider, rest, divergence)
    rest_, tied = {key: e for key, e in rest.items() if e != 0}, tuple(zip(groups, map(tuple, kept)))
    return Semilinear(wider, walls, tuple(initial), tied, rest_, frozenset(still - multipliers), frozenset(multipliers))


def _conserve(problem: Problem, rest: dict[tuple[int, Index], sp.Expr], divergence: list[Linear]) -> None:
    """Where div(v) = 0, advection v.grad(q) becomes div(v q), which takes far fewer transforms."""
    if any(len(e.axes) != 1 for e in divergence):
        return
    speeds = [(e.axes, e.factor * problem.fields[e.column].function) for e in divergence]
    for (row, outer), q in product([*rest], (f.function for f in problem.fields)):
        terms = [speed * _derivative(problem, q, axes) for axes, speed in speeds]
        factors = {rest[row, outer].coeff(body) / number for number, body in (term.as_coeff_Mul() for term in terms)}
        if not outer and len(factors) == 1 and (factor := factors.pop()).is_number and factor != 0:
            rest[row, outer] -= sp.Add(*(factor * term for term in terms))
            for axes, speed in speeds:
                rest[row, axes] += factor * speed * q


def _require_smooth(form: Evolution) -> None:
    problem, first = form.problem, form.equations[0].position
    is_alike = all(f.arguments == problem.symbols and f.periodic == problem.fields[0].periodic for f in problem.fields)
    if problem.shape or not 0 < len(problem.space) < 4 or not is_alike or any(f.region for f in problem.fields):
        decline(first, "anything but fields of all the coordinates, on a box of one to three dimensions")
    if max(form.orders) > 2 or len(form.equations) != len(problem.fields):
        decline(first, "third time derivatives, or more or fewer equations than fields")
    for e in problem.equations:
        tables = [node.args[1] for node in e.residual.atoms(Tabulated)]
        levels = [level for level in (*discontinuities(e.residual), *tables) if level.free_symbols - {form.t}]
        if levels or e.residual.has(sp.DiracDelta) or not e.place.is_plain:
            decline(e.position, "a jump, a kink or a table, unless it is in time alone")
        if e in form.equations and e.residual.has(NonlocalTerm):
            decline(e.position, "integrals, or values that are taken elsewhere")


def _derivative(problem: Problem, expression: sp.Expr, index: Index) -> sp.Expr:
    return expression.diff(*(problem.symbols[axis] for axis in index)) if index else expression


def _reduced(residual: sp.Expr, t: sp.Symbol, rates: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """With each time derivative on a bare field, and of first order."""

    def lowered(node: sp.Derivative) -> sp.Expr:
        others = [*node.variables]
        others.remove(t)
        return rates[node.expr].diff(*others) if others else rates[node.expr]

    residual = residual.replace(
        lambda node: isinstance(node, sp.Derivative) and t in node.variables, expand_derivatives
    )
    return residual.xreplace(
        {d: lowered(d) for d in residual.atoms(sp.Derivative) if d.expr in rates and t in d.variables}
    )


def _terms(problem: Problem, expression: sp.Expr, outer: Index = ()) -> Iterator[tuple[Index, sp.Expr]]:
    """As a sum of derivatives. Numbers are taken into them."""
    for summand in sp.Add.make_args(expression):
        number, body = (
            sp.Mul(*part) for part in sp.utilities.sift(sp.Mul.make_args(summand), lambda f: f.is_number, True)
        )
        if body.is_Add:
            yield from ((index, number * term) for index, term in _terms(problem, body, outer))
        elif isinstance(body, sp.Derivative) and not isinstance(body.expr, AppliedUndef):
            inner = tuple(sorted([*outer, *map(problem.symbols.index, body.variables)]))
            yield from ((index, number * term) for index, term in _terms(problem, body.expr, inner))
        else:
            yield outer, expand_derivatives(summand)


def _linear(problem: Problem, term: sp.Expr) -> tuple[list[Linear], sp.Expr] | None:
    """With what is left that holds no field."""
    names = {node: sp.Dummy(real=True) for node in sp.ordered(term.atoms(sp.Derivative, AppliedUndef))}
    lowered, functions, found = term.xreplace(names), [f.function for f in problem.fields], []
    for node, name in names.items():
        if lowered.has(name):
            if (factor := lowered.diff(name)).has(*names.values()):
                return None
            axes = sorted(map(problem.symbols.index, getattr(node, "variables", ())))
            index = tuple(axis for axis in axes if axis < len(problem.space))
            found.append(Linear(0, functions.index(getattr(node, "expr", node)), index, len(index) < len(axes), factor))
    return found, lowered.xreplace(dict.fromkeys(names.values(), sp.S.Zero))


def _split(problem: Problem, line: Equation, residual: sp.Expr) -> tuple[list[Linear], list[tuple[Index, sp.Expr]]]:
    t, terms = problem.symbols[-1], [*_terms(problem, residual)]
    bounded = [{c.symbol} for c in problem.space if c.symbol not in problem.fields[0].periodic]

    def has_rate(term: sp.Expr) -> bool:
        return any(t in node.variables for node in term.atoms(sp.Derivative))

    # A varying density is divided out.
    rates = [node for _, term in terms for node in term.atoms(sp.Derivative) if t in node.variables]
    if len({*rates}) == 1 and not any(outer for outer, term in terms if has_rate(term)):
        whole, name = sp.Add(*(term for _, term in terms if has_rate(term))), sp.Dummy(real=True)
        if not ((density := whole.xreplace({rates[0]: name}).diff(name)).is_number or density.has(name)):
            terms = [((), _derivative(problem, term, outer) / density) for outer, term in terms if not has_rate(term)]
            terms += [((), rates[0]), ((), whole.xreplace({rates[0]: 0}) / density)]
    linear, rest = list[Linear](), list[tuple[Index, sp.Expr]]()
    for outer, term in terms:
        found = _linear(problem, _derivative(problem, term, outer)) if _linear(problem, term) else None
        symbols = set().union(*(e.factor.free_symbols for e in found[0])) if found else set()
        is_needed = (
            problem.system != "cartesian" or has_rate(term) or (found and any(len(e.axes) > 1 for e in found[0]))
        )
        if found and (not symbols or (symbols in bounded and is_needed)):
            linear, rest = linear + found[0], [*rest, ((), found[1])]
        elif has_rate(term):
            decline(line.position, "time derivatives that are not linear")
        else:
            rest.append((outer, term))
    return linear, rest


def _paired(
    line: Equation, rows: list[list[Linear]], still: set[int], waves: dict[int, int]
) -> tuple[list[int], set[int]]:
    """Each row's component, and the multipliers. The last rows define the rates."""
    found = dict(waves)

    def assign(row: int, options: list[Linear]) -> None:
        if options := [e for e in options if e.column not in found.values()]:
            found[row] = max(options, key=lambda e: len(e.axes)).column

    choices = [[e for e in own if e.is_mass] or [e for e in own if e.column in still] for own in rows]
    for row in sorted(set(range(len(rows))) - {*waves}, key=lambda row: len({e.column for e in choices[row]})):
        assign(row, choices[row])
    left, constraints = sorted(still - {*found.values()}), [row for row in range(len(rows)) if row not in found]
    if len(left) != len(constraints) or any(choices[row] for row in constraints):
        decline(line.position, "equations that do not pair with their fields")
    found |= zip(constraints, left)
    return [found[row] for row in range(len(rows))], {*left}


def _grouped(walls: Walls, terms: list[Linear], still: set[int]) -> list[tuple[int, ...]]:
    """The strongly connected components. A coupling that runs one way is not stiff, nor is a mild reaction."""
    reaches = np.eye(count := len(walls.lifts), dtype=bool)
    for e in terms:
        if (
            not (e.axes or e.is_mass or {e.row, e.column} & still)
            and walls.conditions[e.row] != walls.conditions[e.column]
        ):
            continue
        reaches[e.row, e.column] = True
        reaches[e.column, e.row] |= e.is_mass or bool({e.row, e.column} & still)
    reaches = np.linalg.matrix_power(reaches, count)
    return list(dict.fromkeys(tuple(np.flatnonzero(row).tolist()) for row in reaches & reaches.T))


def _is_stiff(problem: Problem, term: Linear, still: set[int]) -> bool:
    """Advection across a bounded axis is left to the rest: its eigenvectors are far from orthogonal."""
    is_advection = len(term.axes) == 1 and problem.symbols[term.axes[0]] not in problem.fields[0].periodic
    return term.is_mass or not (is_advection and term.factor.is_number) or bool({term.row, term.column} & still)
