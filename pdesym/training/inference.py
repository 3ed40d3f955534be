"""Standard errors of unknowns that are fitted to data."""

import numpy as np
import torch

from pdesym.arrays import Array
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import State


def standard_errors(system: Linearisation, state: State) -> Array:
    """The noise in the readings, carried through the linearised fit. Zero without data.

    Each column of data has its own noise level, estimated from its residuals.
    """
    objective, scales = system.objective, system.network.scales.unknown
    if not len(scales) or not any(t.term.observations for t in objective.terms) or not system.is_regular:
        return np.zeros(len(scales))
    batches = objective.batches
    counts = objective.per_term([state.theta.new_tensor((batch.rows.weight > 0).sum()) for batch in batches])
    is_data = counts.new_tensor([bool(t.term.observations) for t in objective.terms])
    evaluations = float(counts @ is_data)
    variance = is_data * state.losses * torch.stack(system.factors) ** 2 / counts.clamp(min=1)
    variance *= evaluations / max(1.0, evaluations - len(scales))
    noise = torch.cat([variance[b.term].expand(r.numel()) for b, r in zip(batches, state.residuals)])
    errors = []
    for number, scale in enumerate(scales):
        unit = torch.zeros_like(state.theta)
        system.network.split(unit)[1][number] = 1
        influence = system.times(system.normal_solve(unit))
        errors.append(scale * system.dot(influence * noise, influence) ** 0.5)
    return np.array(errors)
