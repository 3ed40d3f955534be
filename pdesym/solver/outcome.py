"""A candidate solution, and the best one so far."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pdesym.errors import Diagnostic
from pdesym.models.base import Model

NO_DIGIT = 0.2
"""A relative error above this leaves no digit that can be believed."""


@dataclass(frozen=True)
class Outcome:
    models: tuple[Model, ...]
    """One, or one for each eigenmode."""
    references: tuple[Model, ...] = ()
    estimate: float = math.inf
    """Infinite if there is none that can be trusted."""
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    advice: tuple[Diagnostic | str, ...] = ()
    """Where the error sits and what to try. It is shown only if the tolerance is missed."""
    notes: tuple[Diagnostic | str, ...] = ()
    reports: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """JSON values by the name of the stage that gives them."""
    stability: Literal["stable", "unstable"] | None = None
    is_final: bool = False
    """Whether it is known that no refinement can give it an estimate."""

    @property
    def rank(self) -> tuple[float, float]:
        """The lower the better: by how much of the domain is solved, and then by the estimate."""
        return -self.models[0].coverage, min(self.estimate, NO_DIGIT) if self.estimate < math.inf else math.inf


class Best:
    def __init__(self) -> None:
        self._outcome: Outcome | None = None
        self._draft: Callable[[], Outcome] | None = None
        self._coverage = 0.0

    @property
    def outcome(self) -> Outcome | None:
        if self._draft:
            self._outcome, self._draft = self._draft(), None
        return self._outcome

    def replace(self, outcome: Outcome) -> None:
        self._outcome, self._draft, self._coverage = outcome, None, outcome.models[0].coverage

    def offer(self, outcome: Outcome) -> None:
        """Of two with the same rank, the later is kept."""
        if self._outcome is None or outcome.rank <= self._outcome.rank:
            self.replace(outcome)

    @property
    def is_assessed(self) -> bool:
        return bool(self._outcome and self._outcome.references)

    def sketch(self, draft: Callable[[], Outcome], coverage: float = 1.0) -> None:
        """An outcome to fall back on until one has been assessed. It is put together only if it is asked for."""
        if not self.is_assessed and coverage >= self._coverage * (1 - 1e-12):
            self._draft, self._coverage = draft, coverage
