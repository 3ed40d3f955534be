"""The weight of a penalty that the readings favour: that of the greatest marginal likelihood.

MacKay, Bayesian interpolation, Neural Computation 4 (1992), equations 4.8 to 4.10.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import State

PROBES = 48
"""Up to this many readings the trace is exact. Past it, it is Hutchinson's estimate."""
DRAWS = 8


@dataclass(frozen=True)
class Evidence:
    factor: float
    """By which the weight should change. It is one at the greatest likelihood."""
    degrees_of_freedom: float
    """The trace of the map from the readings to their fitted values."""
    noise: float
    """In the first column of readings."""
    draws: list[Tensor]
    """Changes of the parameters, from the posterior distribution."""


def evidence(system: Linearisation, state: State) -> Evidence:
    objective, like, rng = system.objective, state.theta, np.random.default_rng(0)
    roles = [t.term.role for t in objective.terms]

    def rows_of(role: str) -> Tensor:
        flags = (like.new_tensor((b.rows.weight > 0) & (roles[b.term] == role)) for b in objective.batches)
        return torch.cat(
            [b.by_group(f.expand_as(r)).flatten() for b, f, r in zip(objective.batches, flags, state.residuals)]
        )

    is_read, trace = rows_of("data"), 0.0
    count, numbers = system.dot(is_read, is_read), is_read.nonzero()[:, 0]
    is_exact = count <= PROBES and not objective.shared
    for probe in np.eye(len(numbers)) if is_exact else rng.choice([-1, 1], (PROBES, len(numbers))) / PROBES**0.5:
        image = system.transposed(torch.zeros_like(is_read).index_put_((numbers,), like.new_tensor(probe)))
        trace += float(image @ system.preconditioner(image))
    misfit, penalty = (float(state.losses[[role == own for own in roles]].sum()) for role in ("data", "penalty"))
    trace = float(np.clip(trace, 1e-3, count - 0.5))
    variance, is_random = misfit / (count - trace), is_read + rows_of("penalty")
    noises = (is_random * like.new_tensor(rng.normal(0, variance**0.5, len(is_read))) for _ in range(DRAWS))
    squares = [
        (state.raw(n)[0].square() * like.new_tensor(b.rows.weight)).sum() for n, b in enumerate(objective.batches)
    ]
    weights = [like.new_tensor(b.rows.weight.sum()) for b in objective.batches]
    mean_square = float((objective.per_term(squares) / objective.per_term(weights))[roles.index("data")])
    draws = [system.preconditioner(system.transposed(noise)) for noise in noises]
    return Evidence(
        trace * variance / max(penalty, 1e-300), trace, (mean_square * count / (count - trace)) ** 0.5, draws
    )
