"""The length over which a solution changes along an infinite range, by dominant balance."""

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.problem.discontinuities import known_parts
from pdesym.problem.record import Coordinate, Problem
from pdesym.symbolic.nodes import expand_derivatives, pointwise
from pdesym.symbolic.numeric import evaluate

DISTANCES = 2.0 ** np.arange(-120, 120.1, 0.5)
STRETCH = 4
"""The map's length over the balance's. Half of the reference range lies within that."""


def natural_length(problem: Problem, c: Coordinate) -> float:
    """A power of two."""
    end = next((float(end) for end in (c.low, c.high) if end.is_number and end.is_finite), 0.0)
    values: dict[sp.Symbol, Array] = {
        x: np.array(0.6 * a + 0.4 * b) for x, (a, b) in zip(problem.symbols, problem.bounds.T)
    }
    values |= {u.symbol: np.array(float(u.guess)) for u in problem.unknowns}
    found = []
    for sign in [sign for sign, far in ((-1, c.low), (1, c.high)) if far.is_infinite]:
        values[c.symbol] = end + sign * DISTANCES
        found += [_balance(problem, c, e.residual, values) for e in problem.equations if e.place.is_interior]
        parts = (part for e in problem.equations if c.symbol not in e.place.fixed for part in known_parts(e.residual))
        found += [_support(part, values) for part in parts if part.has(c.symbol) and part.free_symbols <= {*values}]
    length = max((length for length in found if length > 1e-6 * abs(end)), default=abs(end) / 2 or 1 / 2)
    return float(2 ** np.round(np.log2(STRETCH * length)))


def diffusion_length(problem: Problem, c: Coordinate) -> sp.Expr:
    """Over the whole range of time, roughly; one if nothing diffuses."""
    assert problem.time
    found, span = [], float(np.ptp(problem.bounds[:, problem.coordinates.index(problem.time)]))
    for residual in (pointwise(expand_derivatives(e.residual)) for e in problem.equations):
        for field in (f for f in problem.fields if {c.symbol, problem.time.symbol} <= {*f.arguments}):
            ratio = residual.diff(sp.Derivative(field.function, c.symbol, 2)) / residual.diff(
                sp.Derivative(field.function, problem.time.symbol)
            )
            ratio = ratio.xreplace(dict.fromkeys(ratio.atoms(sp.Derivative, AppliedUndef, sp.Symbol), sp.S.One))
            found += [float(abs(ratio))] if ratio.is_finite and ratio != 0 else []
    return sp.Rational(f"{np.sqrt(max(found) * span) if found else 1:.2g}")


def _balance(problem: Problem, c: Coordinate, residual: sp.Expr, values: dict[sp.Symbol, Array]) -> float:
    """Where the other terms of a field first outgrow its highest derivative, beyond any fixed ratio between them."""
    residual = pointwise(expand_derivatives(residual))
    jets = {node: sp.Dummy(real=True) for node in sp.ordered(residual.atoms(sp.Derivative, AppliedUndef))}
    residual = residual.xreplace(jets).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    variables = {node: getattr(node, "variables", ()) if isinstance(node, sp.Derivative) else () for node in jets}
    widths = dict(zip(problem.symbols, np.ptp(problem.bounds, axis=0))) | {c.symbol: DISTANCES}
    state = {name: np.array(0.0 if variables[node] else 1.0) for node, name in jets.items()}
    state = dict.fromkeys(residual.free_symbols, np.array(1.0)) | state | values
    top = max(jets, key=lambda node: variables[node].count(c.symbol), default=None)
    if top is None or c.symbol not in variables[top]:
        return 0.0
    with np.errstate(all="ignore"):
        sizes = {
            node: np.abs(evaluate(residual.diff(name), state))
            / np.prod([widths[x] + 0 * DISTANCES for x in variables[node]], 0)
            for node, name in jets.items()
        }
        ratio = sum(size for node, size in sizes.items() if node != top) / sizes[top] + 0 * DISTANCES
        least = np.fmin.accumulate(np.where(np.isfinite(ratio), ratio, np.inf))
    beyond = np.flatnonzero(ratio > 2 * least + 1)
    return float(DISTANCES[beyond[0]]) if len(beyond) else 0.0


def _support(part: sp.Expr, values: dict[sp.Symbol, Array]) -> float:
    """Half the distance within which a formula that levels off does its changing."""
    with np.errstate(all="ignore"):
        changes = np.nan_to_num(np.abs(np.diff(evaluate(part, values).astype(float))), nan=0)
    last = np.flatnonzero(changes > changes.max() / 3)
    return (
        float(DISTANCES[last[-1]]) / 2 if len(last) and changes[-20:].max() < 1e-3 * changes.max() and last[0] else 0.0
    )
