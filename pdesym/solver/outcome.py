"""A candidate solution, and the best one so far."""

import math
from collections.abc import Callable, Mapping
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


class Best:
    def __init__(self) -> None:
        self._outcome: Outcome | None = None
        self._draft: Callable[[], Outcome] | None = None

    @property
    def outcome(self) -> Outcome | None:
        if self._draft:
            self._outcome, self._draft = self._draft(), None
        return self._outcome

    def replace(self, outcome: Outcome) -> None:
        self._outcome, self._draft = outcome, None

    def offer(self, outcome: Outcome) -> None:
        """Of two with the same estimate, the later is kept."""
        if self._outcome is None or outcome.estimate <= self._outcome.estimate:
            self.replace(outcome)

    def sketch(self, draft: Callable[[], Outcome]) -> None:
        """An outcome to fall back on until one has been assessed. It is put together only if it is asked for."""
        if self._outcome is None or not self._outcome.references:
            self._draft = draft
