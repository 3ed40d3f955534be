"""What two passes of steps could both miss: a pulse between steps, a band in a function of the fields, a faint mode."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp

from pdesym.arrays import TINY, Array
from pdesym.compiler.binding import Fields, variables_at
from pdesym.compiler.quadrature import point_inputs
from pdesym.errors import Diagnostic
from pdesym.geometry.rules import lattice, off_centre
from pdesym.models.trajectory import Trajectory
from pdesym.problem.evolution import evolution, lacks
from pdesym.problem.record import Problem
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.linearised import BAND, Dispersion, coefficients
from pdesym.symbolic.features import fixed_features, steep_parts
from pdesym.training.objective import CompiledTerm

RESOLVED = 1.3
"""A polynomial of degree n on a width h follows wavenumbers up to about this times n / h."""
BOXES = 4
"""A pulse fills at least this many of the boxes that resolve it, so a step as long still has a stage in it."""
FINEST = 1e-4
"""Of the range of time: a step that is too short to take throughout."""
POINTS, TIMES = 6, 6


def longest_step(problem: Problem, formulas: Sequence[sp.Expr]) -> float:
    """That cannot pass over a feature of these formulas."""
    boxes = fixed_features([f for f in formulas if f.has(problem.symbols[-1])], problem.symbols, problem.bounds)
    longest = BOXES * float(np.diff(boxes[:, :, -1]).min(initial=math.inf))
    if longest < FINEST * np.ptp(problem.bounds[:, -1]):
        lacks(problem.equations[0].position, "formulas without very short pulses")
    return longest


def _points(problem: Problem, count: int, times: Array) -> Array:
    """The same at each of these times."""
    x = problem.bounds[0] + lattice(count, off_centre(len(problem.symbols))) * np.ptp(problem.bounds, axis=0)
    return np.column_stack([np.tile(x[:, :-1], (len(times), 1)), times.repeat(count)])


def _equations(context: Context) -> list[CompiledTerm]:
    residuals = {e.residual for e in evolution(context.problem).equations}
    return [t for t in context.terms if t.term.role == "interior" and t.term.residuals[0] in residuals]


def has_narrow_band(context: Context, run: Trajectory) -> bool:
    """In the range that the fields take."""
    problem = context.problem
    for kernel in (t.kernel for t in _equations(context)):
        parts = [p for p in steep_parts(sp.Tuple(*kernel.expressions)) if p.has(*kernel.variables)]
        if parts:
            times = np.interp(np.linspace(0, 1, 65), np.linspace(0, 1, len(run.edges)), run.edges)
            inputs = point_inputs(problem, _points(problem, 100 if problem.space else 1, times))
            values = variables_at(kernel, run.quadrature, Fields(run.differentiate, run.constants), inputs) | inputs
            box = np.array([(column.min(), column.max()) for column in values.values()]).T
            if len(fixed_features(parts, [*values], box)):
                return True
    return False


def unresolved_growth(
    context: Context, run: Trajectory, resolved: Callable[[float], Array]
) -> tuple[float, Diagnostic | None]:
    """The error of the steps, grown as the waves that are hardly resolved outgrow the long ones."""
    problem, terms = context.problem, _equations(context)
    span, axis = float(np.ptp(run.edges)), len(problem.space)
    x = _points(problem, POINTS, run.edges[0] + span * (np.arange(TIMES) + 0.5) / TIMES)
    tables = coefficients(terms, run, x)
    wavenumbers = np.array([[*resolved(time), 1] for time in x[:, -1]])
    rows = np.column_stack([wavenumbers, *(table.reshape(len(x), -1) for table in tables.values())])
    _, distinct, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    relation = Dispersion({index: table[distinct] for index, table in tables.items()}, axis, span)
    shortest = wavenumbers[distinct]
    longest = np.broadcast_to(1 / np.ptp(problem.bounds, axis=0), shortest.shape)
    if not relation.across or (beyond := relation.greatest(shortest * 0.7, BAND * shortest)).max() < 1:
        return 0.0, None
    usual = relation.greatest(longest, np.maximum(longest, shortest / 4)).clip(0)
    excess = float((beyond - usual).clip(0)[copies.ravel()].reshape(TIMES, POINTS).max(1).mean())
    return run.accuracy * math.exp(min(excess, -math.log(TINY))) * (excess > 1), diagnosis.growing_waves(problem)
