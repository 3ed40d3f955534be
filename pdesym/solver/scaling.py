"""Each field's level and size, read off the equations before any training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.forms import Tap
from pdesym.compiler.stencils import Reading
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array
from pdesym.training.batches import Batch
from pdesym.training.mesh import Mesh
from pdesym.training.networks.base import Scales
from pdesym.training.networks.basis import basis_up_to
from pdesym.training.networks.chebyshev import Chebyshev
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import Rows


def first_scales(
    problem: Problem, terms: Sequence[CompiledTerm], drawn: Sequence[Rows], mesh: Mesh, like: Tensor
) -> tuple[Scales, bool]:
    """A field's offset is the level that its conditions give it. Its size balances the largest term that drives it.

    `like` holds the unknowns' guesses. Also tells whether any residual is left at those offsets.
    """
    fields, guesses = len(problem.fields), like.cpu().numpy()
    scales = Scales(np.zeros(fields), np.ones(fields), np.where(guesses, np.abs(guesses), 1.0))
    flat = Chebyshev.flat(mesh, scales, basis_up_to((0,) * len(problem.symbols)), like)
    objective = Objective(terms, drawn, flat, None, shared=False)
    readings = [objective.reading(objective.start, number)[1] for number in range(len(objective.batches))]
    levels = _levels(objective, readings, fields)
    # A field that no condition sets, or that is set to zero, may be a divisor or sit under a root.
    for spare in (0.0, 1.0, 0.5):
        offset = np.where(np.nan_to_num(levels) == 0, spare, levels)
        state = objective.evaluate(flat.theta + like.new_tensor([*np.tile(offset, len(mesh)), *(0 * guesses)]))
        if bool(state.losses.isfinite().all()):
            break
    objective.require_finite(state)
    rows: list[tuple[float, Array]] = []
    for number, batch in enumerate(objective.batches):
        reading = objective.reading(state, number)[1]
        drives = (torch.stack(reading.values[: len(batch.weight)]) * batch.weight).norm(dim=1) / batch.weight.norm(
            dim=1
        )
        reaches = batch.sensitivities(reading, np.ones(fields)).nan_to_num(0, 0, 0).mean(2)
        rows += zip(drives.tolist(), reaches.cpu().numpy())
    return Scales(offset, _balance(rows, offset), scales.unknown), any(drive > 0 for drive, _ in rows)


def _levels(objective: Objective, readings: list[Reading], fields: int) -> Array:
    """The mean of the constants that meet each condition on a field's value; an initial value goes first."""
    found: dict[tuple[bool, int], list[float]] = {}
    for batch, reading in zip(objective.batches, readings):
        term, form = objective.terms[batch.term].term, batch.stencil.form
        if term.role in ("interior", "interface", "handover") or len(form.sites) != 1:
            continue
        taps = dict(enumerate(form.sites[0].taps))
        for row in range(form.rows):
            values = [c for r, c in form.partials if r == row and c in taps and taps[c] == Tap(taps[c].field)]
            if len(values) == 1 and np.isfinite(level := _root(batch, reading, row, values[0])):
                found.setdefault((term.role == "initial", taps[values[0]].field), []).append(level)
    return np.array([np.mean(found.get((True, f), found.get((False, f), np.nan))) for f in range(fields)])


def _root(batch: Batch, reading: Reading, row: int, column: int) -> float:
    """Newton's method at each point, on one variable of one residual."""
    stencil, variables = batch.stencil, list(reading.variables)
    variables[column] = variables[column] + (not stencil.form.is_linear)
    for _ in range(1 if stencil.form.is_linear else 100):
        trial = stencil.at(variables)
        step = trial.values[row] / stencil.slopes(trial)[row, column]
        variables[column] = variables[column] - step
        if not bool((step.abs() > 1e-3 * variables[column].abs()).any()):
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
