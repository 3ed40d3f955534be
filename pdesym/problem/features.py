"""Narrow bumps in a problem's data, found from its formulas, since points drawn at random can miss them."""

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array
from pdesym.problem.switches import switches
from pdesym.problem.terms import Term

SAMPLES, SEEDS, ROUNDS = 512, 16, 40
NARROW = 0.02
"""A feature that fills less than this share of the samples is watched."""


def watch_points(problem: Problem, term: Term) -> Array:
    """Points [point, axis] at the peaks of a term's narrow exponentials, spikes and small patches."""
    box = problem.bounds.copy()
    for symbol, value in term.place.pins:
        box[:, problem.symbols.index(symbol)] = float(value)
    rng, found = np.random.default_rng(0), [np.zeros((0, box.shape[1]))]
    for height in sorted({h for residual in term.residuals for h in _heights(residual)}, key=sp.default_sort_key):
        if height.free_symbols and height.free_symbols <= set(problem.symbols) and not height.has(AppliedUndef):
            found.append(_peaks(problem, height, box, rng))
    return np.vstack(found)


def _heights(residual: sp.Expr) -> set[sp.Expr]:
    """Functions that are within 3 of their maximum just where some factor of the residual is near its own."""
    heights = {node.args[0] for node in residual.atoms(sp.exp)}
    heights |= {-(node.args[0] ** 2) for node in residual.atoms(sp.sech, sp.cosh, sp.tanh, sp.erf, sp.erfc)}
    poles = {node.base for node in residual.atoms(sp.Pow) if node.exp.is_negative and node.base.is_Add}
    heights |= {-sp.log(base) for base in poles if base.is_positive}
    patches = {switch for switch in switches(residual) if len(switch.free_symbols) > 1}
    return heights | {sp.Piecewise((10, h > 0), (h, True)) - 10 for switch in patches for h in (switch, -switch)}


def _peaks(problem: Problem, height: sp.Expr, box: Array, rng: np.random.Generator) -> Array:
    def measure(x: Array) -> Array:
        return np.asarray(
            np.nan_to_num(evaluate(height, dict(zip(problem.symbols, np.moveaxis(x, -1, 0)))), nan=-np.inf)
        )

    x = rng.uniform(box[0], box[1], (SAMPLES, box.shape[1]))
    values = measure(x)
    if height.has(sp.Piecewise):
        if (values > -5).mean() > NARROW:
            return x[:0]
    elif (values > values.max() - 3).mean() > NARROW:
        return x[:0]
    best = x[np.argsort(-values)[:SEEDS]]
    for radius in 0.2 * 0.6 ** np.arange(ROUNDS):
        near = (best[:, None] + radius * (box[1] - box[0]) * rng.normal(size=(SEEDS, 24, box.shape[1]))).clip(*box)
        near[:, 0] = best
        best = near[np.arange(SEEDS), measure(near).argmax(1)]
    # A point on a cut or a wall would be read from the wrong side.
    return np.asarray(best + 1e-9 * (rng.uniform(box[0], box[1], best.shape) - best))
