"""How much a time slab can magnify an error, by the frozen-coefficient analysis of its equations.

Two solutions that both miss a growing mode agree. A slab that is too long damps such a mode, and cells that are too
coarse do not hold it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdesym.arrays import TINY
from pdesym.geometry.rules import lattice, off_centre
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context
from pdesym.solver.linearised import BAND, Dispersion, coefficients
from pdesym.solver.unseen import RESOLVED

POINTS = 12


@dataclass(frozen=True)
class Amplification:
    """Natural logarithms of growth factors over one time slab."""

    resolved: float = 0.0
    """Of the waves that the cells resolve, at a typical point."""
    excess: float = 0.0
    """By how much some wave that they hardly resolve outgrows the longest."""


def amplification(context: Context, network: Chebyshev, axis: int, sign: int) -> Amplification:
    problem, mesh = context.problem, network.mesh
    terms = [t for t in context.terms if t.term.role == "interior"]
    x = mesh.bounds[0] + lattice(POINTS, off_centre(len(problem.symbols))) * np.ptp(mesh.bounds, axis=0)
    x = x[places.covers(problem, Place(), x)]
    if not len(x) or sum(t.kernel.rows for t in terms) != len(problem.fields) or any(f.region for f in problem.fields):
        return Amplification()
    tables = coefficients(terms, network, x)
    if not any(axis in index for index in tables):
        return Amplification()
    widths = mesh.widths[mesh.locate(x)]
    # Points that have the same coefficients and widths need one analysis between them.
    rows = np.column_stack([widths, *(table.reshape(len(x), -1) for table in tables.values())])
    _, distinct, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    widths, tables = widths[distinct], {index: table[distinct] for index, table in tables.items()}
    relation = Dispersion(tables, axis, sign * float(np.ptp(mesh.bounds[:, axis])))
    is_held = any(t.term.role == "boundary" for t in context.terms)
    longest = np.pi / widths * np.where(is_held | (widths < np.ptp(mesh.bounds, axis=0)), 1, 1 / BAND)
    shortest = RESOLVED * network.basis.degrees.clip(1) / widths
    resolved = relation.greatest(longest, shortest).clip(0)[copies.ravel()]
    if not relation.across:
        return Amplification(float(resolved.mean()))
    # A faint wave is lost well before the limit of resolution, and the solution grows like the longest.
    beyond = relation.greatest(shortest / 2, BAND * shortest)[copies.ravel()]
    usual = relation.greatest(longest, np.maximum(longest, shortest / 4)).clip(0)[copies.ravel()]
    return Amplification(float(np.median(resolved)), float((beyond - usual).clip(0).max()))


def unseen(residuals: Sequence[float], growths: Sequence[Amplification]) -> float:
    """What is not resolved in one slab may grow in all that follow, and no two solves would differ by it."""
    excess = np.cumsum([growth.excess for growth in growths][::-1])[::-1].clip(max=-math.log(TINY))
    return float(max(residual * math.exp(later) * (later > 1) for residual, later in zip(residuals, excess)))
