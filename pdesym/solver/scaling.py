"""Each field's level and size, read off the equations before any training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.binding import Evaluation
from pdesym.compiler.kernels import Derivative
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.problem.record import Problem
from pdesym.training.batches import Batch
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import CollocationPoints


def first_scales(
    problem: Problem, terms: Sequence[CompiledTerm], samples: Sequence[CollocationPoints], mesh: BoxMesh, like: Tensor
) -> tuple[Scales, bool]:
    """A field's offset is the level that its conditions give it. Its size balances the largest term that drives it.

    `like` holds the unknowns' guesses. Also tells whether any residual is left at those offsets.
    """
    fields, guesses = len(problem.fields), like.cpu().numpy()
    scales = Scales(np.zeros(fields), np.ones(fields), np.where(guesses, np.abs(guesses), 1.0))
    flat = Chebyshev.flat(mesh, scales, basis_up_to((0,) * len(problem.symbols)), like)
    objective = Objective(terms, samples, flat, None, shared=False)
    evaluations = [objective.evaluation(objective.start, number)[1] for number in range(len(objective.batches))]
    levels = _levels(objective, evaluations, fields)
    # A field that no condition sets, or that is set to zero, may be a divisor or sit under a root.
    for spare in (0.0, 1.0, 0.5):
        offset = np.where(np.nan_to_num(levels) == 0, spare, levels)
        state = objective.evaluate(flat.theta + like.new_tensor([*np.tile(offset, len(mesh)), *(0 * guesses)]))
        if bool(state.losses.isfinite().all()):
            break
    objective.require_finite(state)
    rows: list[tuple[float, Array]] = []
    for number, batch in enumerate(objective.batches):
        evaluation = objective.evaluation(state, number)[1]
        drives = (torch.stack(evaluation.values[: len(batch.weight)]) * batch.weight).norm(dim=1) / batch.weight.norm(
            dim=1
        )
        reaches = batch.sensitivities(evaluation, np.ones(fields)).nan_to_num(0, 0, 0).mean(2)
        rows += zip(drives.tolist(), reaches.cpu().numpy())
    return Scales(offset, _balance(rows, offset), scales.unknown), any(drive > 0 for drive, _ in rows)


def _levels(objective: Objective, evaluations: list[Evaluation], fields: int) -> Array:
    """The mean of the constants that meet each condition on a field's value; an initial value goes first."""
    found: dict[tuple[bool, int], list[float]] = {}
    for batch, evaluation in zip(objective.batches, evaluations):
        term, kernel = objective.terms[batch.term].term, batch.bound.kernel
        if term.role in ("interior", "interface", "initial_state") or len(kernel.locations) != 1:
            continue
        derivatives = dict(enumerate(kernel.locations[0].derivatives))
        for row in range(kernel.rows):
            values = [
                c
                for r, c in kernel.partials
                if r == row and c in derivatives and derivatives[c] == Derivative(derivatives[c].field)
            ]
            if len(values) == 1 and np.isfinite(level := _root(batch, evaluation, row, values[0])):
                found.setdefault((term.role == "initial", derivatives[values[0]].field), []).append(level)
    return np.array([np.mean(found.get((True, f), found.get((False, f), np.nan))) for f in range(fields)])


def _root(batch: Batch, evaluation: Evaluation, row: int, column: int) -> float:
    """Newton's method at each point, on one variable of one residual."""
    bound, variables = batch.bound, list(evaluation.variables)
    variables[column] = variables[column] + (not bound.kernel.is_linear)
    for _ in range(1 if bound.kernel.is_linear else 100):
        trial = bound.at(variables)
        step = trial.values[row] / bound.partials(trial)[row, column]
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
