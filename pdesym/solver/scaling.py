"""Each field's level and size, read off the equations before any solving."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.binding import BoundKernel, Evaluation, reader
from pdesym.compiler.kernels import Derivative
from pdesym.models.constant import Constant
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import WAVENUMBER, Scales
from pdesym.solver.plan import Plan
from pdesym.training.narrow import Features
from pdesym.training.objective import CompiledTerm, undefined
from pdesym.training.sampling import Domain, Scatter

POINTS = {"interior": 256, "boundary": 256, "initial": 128, "interface": 8}
ACCURACY = 1e-3
"""A scale needs no more."""


def first_scales(
    plan: Plan, terms: Sequence[CompiledTerm], domain: Domain, features: Features, guesses: Tensor
) -> tuple[Scales, bool]:
    """A field's offset is the level that its conditions give it. Its size balances the largest term that drives it.

    Also tells whether any residual is left at those offsets.
    """
    problem, fields = plan.problem, len(plan.problem.fields)
    terms = [t for t in terms if not t.term.interface or (t.term.role == "interface" and t.term.is_loaded)]
    terms = [t for t in terms if t.term.role != "penalty"]
    mesh = BoxMesh.grid(problem.bounds, plan.cuts if any(t.term.interface for t in terms) else {})
    flat, sampled = Constant(problem.bounds, np.zeros(fields), guesses), []
    for compiled, points in zip(terms, domain.sample([t.term for t in terms], mesh, Scatter(POINTS, domain.rng))):
        # A spike drives a field by its integral, not by its root mean square.
        if narrow := features.points(compiled, mesh):
            points += replace(narrow, weight=narrow.weight**2)
        if len(points.cell) and compiled.kernel.variables:
            sampled.append((compiled, points, flat.bind(compiled.kernel, points.inputs, ACCURACY)))
    levels = _levels([(compiled, bound) for compiled, _, bound in sampled], flat)
    # A field that no condition sets, or that is set to zero, may be a divisor or sit under a root.
    for spare in (0, 1, 1 / 2):
        flat = replace(flat, levels=np.where(np.nan_to_num(levels) == 0, spare, levels))
        evaluations = [bound.evaluate(reader(flat.differentiate), guesses) for _, _, bound in sampled]
        pairs = zip(sampled, evaluations)
        if not (errors := [e for (t, points, _), found in pairs if (e := undefined(t, points, found.values))]):
            break
    else:
        raise errors[0]
    wavenumbers, rows = WAVENUMBER / np.ptp(problem.bounds, axis=0), list[tuple[float, Array]]()
    for (_, points, bound), evaluation in zip(sampled, evaluations):
        weight = guesses.new_tensor(points.weight / points.weight.sum()).sqrt()
        reaches = bound.sensitivities(evaluation, lambda _, __, d: float(d.magnification(wavenumbers)))
        means = reaches.nan_to_num(0, 0, 0).mean(2).cpu().numpy()
        rows += [(float((values * weight).norm()), reach) for values, reach in zip(evaluation.values, means)]
    unknown = guesses.abs().cpu().numpy()
    scales = Scales(flat.levels, _balance(rows, flat.levels), np.where(unknown, unknown, 1))
    return scales, any(drive > 0 for drive, _ in rows)


def _levels(terms: Sequence[tuple[CompiledTerm, BoundKernel]], zero: Constant) -> Array:
    """The mean of the constants that meet each condition on a field's value; an initial value goes first."""
    found: dict[tuple[bool, int], list[float]] = {}
    for compiled, bound in terms:
        role, kernel = compiled.term.role, bound.kernel
        if role in ("interior", "interface") or (len(kernel.locations) != 1 and role != "initial"):
            continue
        evaluation = bound.evaluate(reader(zero.differentiate), zero.constants)
        read = enumerate(d for location in kernel.locations for d in location.derivatives)
        bare = {c: d.field for c, d in read if d == Derivative(d.field)}
        for row in range(kernel.rows):
            columns = [c for r, c in kernel.partials if r == row and c in bare]
            if len(columns) == 1 and np.isfinite(level := _root(bound, evaluation, row, columns[0])):
                found.setdefault((role == "initial", bare[columns[0]]), []).append(level)
    return np.array([np.mean(found.get((True, f), found.get((False, f), np.nan))) for f in range(len(zero.levels))])


def _root(bound: BoundKernel, evaluation: Evaluation, row: int, column: int) -> float:
    """Newton's method at each point, on one variable of one residual."""
    variables = list(evaluation.variables)
    variables[column] = variables[column] + (not bound.kernel.is_linear)
    for _ in range(1 if bound.kernel.is_linear else 100):
        trial = bound.at(variables)
        step = trial.values[row] / bound.partials(trial)[row, column]
        variables[column] = variables[column] - step
        if not bool((step.abs() > ACCURACY * variables[column].abs()).any()):
            break
    return float(variables[column].mean())


def _balance(rows: list[tuple[float, Array]], offset: Array) -> Array:
    """Each row gives its residual's size, and how far a unit of each field moves it. Sizes spread from row to row."""
    size = np.zeros(len(offset))
    for _ in offset:
        alone, shared = np.zeros(len(offset)), np.full(len(offset), np.inf)
        for drive, reach in rows:
            drive, open_fields = drive + float(reach @ size), np.flatnonzero((reach > 0) & (size == 0))
            if drive > 1e-13 * (reach @ np.abs(offset)):
                if len(open_fields) == 1:
                    alone[open_fields] = np.maximum(alone[open_fields], drive / reach[open_fields])
                shared[open_fields] = np.minimum(shared[open_fields], drive / reach[open_fields])
        size += alone if alone.any() else np.nan_to_num(shared, posinf=0)
    return np.where(size > 0, size, np.where(offset != 0, np.abs(offset), size.max() or 1.0))
