"""Which problems finite volumes can take, and which they should. This does not import torch."""

from itertools import product

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import UnsupportedError
from pdesym.methods.stepping import require_steps
from pdesym.methods.volumes.sides import sides
from pdesym.problem import places
from pdesym.problem.conservation import Laws, conservation, lacks, nonconservative
from pdesym.problem.discontinuities import discontinuities, natural_cuts
from pdesym.problem.evolution import Evolution
from pdesym.problem.fluxes import order_of
from pdesym.problem.record import Place
from pdesym.solver.plan import Plan
from pdesym.symbolic.nodes import NonlocalTerm, expand_derivatives
from pdesym.symbolic.numeric import evaluate

THIN = 10
"""A viscous shock that is this much thinner than the tolerance is a jump for all that L1 can tell."""
JUMP = 1e-9
"""Relative to a formula's greatest value: more than rounding."""


def require(plan: Plan) -> None:
    """A jump in a form that does not fix its speed is refused for every method."""
    form = require_steps(plan)
    if (refusal := nonconservative(plan.problem)) and has_jump(form):
        raise UnsupportedError(refusal)
    # Every problem in time comes by here, and most are quickly seen to be for another method.
    if plan.settings.method == "auto" and any(order_of(e.residual) > 1 for e in form.equations) and not has_jump(form):
        lacks(form.equations[0].position, "a jump to be the best method")
    sides(conservation(plan.problem))


def suits(plan: Plan) -> str | None:
    """Where a jump is only possible, the method's first passes look for one."""
    laws = conservation(plan.problem)
    if not any(flux.has(*laws.u) for flux in laws.fluxes):
        return None
    if laws.is_viscous:
        is_thin = _peclet(laws) * plan.settings.tol > THIN and has_jump(laws.form)
        return "it is a conservation law whose data jump, with little diffusion" if is_thin else None
    if has_jump(laws.form):
        return "it is a conservation law whose data jump"
    if plan.problem.sources:  # A manufactured solution with no jump in its data is as smooth as its formula.
        return None
    if not laws.is_linear or any(side.values.has(*laws.totals, *laws.y) for side in sides(laws).values()):
        return "it is a conservation law that may form a jump; if it does not, another method takes over"
    return None


def _peclet(laws: Laws) -> float:
    """At the start: the greatest speed times the length, over the greatest diffusivity."""
    x, ratios = dict(zip(laws.space, places.scattered(laws.problem, Place(), 64).T)), []
    for axis, length in enumerate(np.ptp(laws.problem.bounds, axis=0)[:-1]):
        speed = sum(abs(part) for rows in laws.groups for part in laws.speeds(axis, rows))
        pair = (laws.at_start(laws.guarded(f), {}) for f in (speed, laws.diffusivity(axis)))
        fastest, widest = (np.nan_to_num(evaluate(f, x | dict.fromkeys(laws.slopes[axis], 0))).max() for f in pair)
        ratios += [fastest * length / widest] if widest else []
    return float(min(ratios, default=0))


def has_jump(form: Evolution) -> bool:
    """In the initial values, in a side's given values, or where the two meet or a period closes."""
    problem, fields = form.problem, form.problem.fields
    initial = {f.function: own[0] for f, own in zip(fields, form.initial) if own}
    cuts = natural_cuts(problem)
    # A line between any two cuts, and others that no symmetry hides.
    lines = [np.unique([*problem.bounds[:, axis], *own]) for axis, own in cuts.items()]
    lines = [np.union1d((x[1:] + x[:-1]) / 2, np.linspace(x[0], x[-1], 194 // len(lines))[1:-1]) for x in lines]

    def sampled(expression: sp.Expr) -> dict[sp.Symbol, Array]:
        own = {x: line for x, line in zip(problem.symbols, lines) if expression.has(x)}
        return dict(zip(own, np.meshgrid(*own.values(), indexing="ij")))

    def differs(gap: sp.Expr, *sizes: sp.Expr) -> bool:
        if gap.has(NonlocalTerm, *initial) or gap.free_symbols - set(problem.symbols):
            return False
        largest = [np.nanmax(np.abs(evaluate(e, sampled(e))), initial=0) for e in (gap, *sizes)]
        return bool(largest[0] > JUMP * max(largest))

    for f, c in product(fields, problem.space):
        u = initial.get(f.function, sp.S.Zero)
        if c.symbol in f.periodic and differs(u.subs(c.symbol, c.low) - u.subs(c.symbol, c.high), u):
            return True
    data = [*initial.values()]
    for e in form.conditions:
        if e.residual.has(sp.Derivative, NonlocalTerm) or len(initial) < len(fields):
            continue
        own = [u for f, u in initial.items() if e.residual.has(f)]
        residual = sp.Piecewise((expand_derivatives(e.residual).xreplace(initial), e.place.predicate), (0, True))
        data.append(residual := residual.xreplace(e.place.fixed))
        if differs(residual.subs(form.t, form.start), residual, *own):
            return True
    return any(_jumps(u, sampled(u)) for u in data)


def _jumps(expression: sp.Expr, points: dict[sp.Symbol, Array]) -> bool:
    """Wherever the formula changes between two neighbours, they are brought together by bisection."""
    if not (levels := discontinuities(expression)) or not points:
        return False
    x, size = np.stack([*points.values()]), np.nanmax(np.abs(evaluate(expression, points)), initial=0)

    def at(formula: sp.Expr, where: Array) -> Array:
        return evaluate(formula, dict(zip(points, where)))

    for level, axis in product(levels, range(1, x.ndim)):
        low, high = (np.delete(x, end, axis).reshape(len(x), -1) for end in (-1, 0))
        crosses = (sign := at(level, low) > 0) != (at(level, high) > 0)
        low, high, sign = low[:, crosses], high[:, crosses], sign[crosses]
        margin = 1e-11 * (high - low)
        for _ in range(50 * bool(crosses.any())):
            is_same = (at(level, middle := (low + high) / 2) > 0) == sign
            low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
        # A square root, as in a semicircle, rises by the root of the margin.
        if (np.abs(at(expression, low - margin) - at(expression, high + margin)) > 1e-5 * size).any():
            return True
    return False
