"""A candidate solution, and which of two is better."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pdesym.errors import Diagnostic
from pdesym.models.base import Model
from pdesym.models.ranges import Partial
from pdesym.models.trajectory import Trajectory

NO_DIGIT = 0.2
"""A relative error above this leaves no digit that can be believed."""


@dataclass(frozen=True)
class Outcome:
    models: tuple[Model, ...]
    """One, or one for each eigenmode."""
    references: tuple[Model, ...] = ()
    """What the models were compared with. A provisional outcome has none."""
    estimate: float = math.inf
    """Infinite if there is none that can be trusted."""
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    advice: tuple[Diagnostic | str, ...] = ()
    """Where the error sits and what to try. It is shown only if the tolerance is missed."""
    notes: tuple[Diagnostic | str, ...] = ()
    reports: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """JSON values by the name of the stage that gives them."""
    stability: Literal["stable", "unstable"] | None = None
    horizon: float | None = None
    is_final: bool = False
    """Whether it is known that no refinement can give it an estimate."""
    firings: tuple[tuple[int, float], ...] = ()
    """The number and the time of each event that has fired."""
    regularisation: Mapping[str, float] = field(default_factory=dict)
    stored_kind: str | None = None
    """If it is an earlier run's: the kind of model that continues it."""


def better(best: Outcome, new: Outcome) -> Outcome:
    """By how much of the domain is solved, and then by the estimate. Of two that tie, the new one."""

    def rank(outcome: Outcome) -> tuple[float, float, bool]:
        estimate = min(outcome.estimate, NO_DIGIT) if outcome.estimate < math.inf else math.inf
        return -outcome.models[0].coverage, estimate, not outcome.references

    whole, part = best.models[0], new.models[0]
    if isinstance(part, Partial) and isinstance(whole, Trajectory) and not new.is_final:
        return replace(best, models=(replace(whole, sequel=part.solved),)) if type(part.solved) is type(whole) else best
    if new.is_final and (new.references or not best.estimate < NO_DIGIT):
        return new
    # With no estimate, a fresh start cannot be shown to beat a stored run.
    is_unproven = best.stored_kind not in (None, new.models[0].kind) and rank(new)[:2] == (rank(best)[0], math.inf)
    return best if is_unproven or rank(best) < rank(new) else new
