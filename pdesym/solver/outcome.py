"""A candidate solution, and the best one so far."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pdesym.errors import Diagnostic
from pdesym.training.model import Model


@dataclass(frozen=True)
class Outcome:
    models: tuple[Model, ...]
    """One, or one for each eigenmode."""
    references: tuple[Model, ...] = ()
    estimate: float = math.inf
    """Infinite if there is none that can be trusted."""
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    advice: tuple[Diagnostic, ...] = ()
    """Where the error sits and what to try. It is shown only if the tolerance is missed."""
    notes: tuple[Diagnostic, ...] = ()
    reports: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """JSON values by the name of the stage that gives them."""


@dataclass
class Best:
    outcome: Outcome | None = None

    def offer(self, outcome: Outcome) -> None:
        """Of two with the same estimate, the later is kept."""
        if self.outcome is None or outcome.estimate <= self.outcome.estimate:
            self.outcome = outcome
