"""What is to be trained: the terms, the cuts and the weighting. Stages edit the plan before anything is compiled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pdesym.problem.interfaces import interface_terms
from pdesym.problem.marching import March, find_march
from pdesym.problem.record import Problem
from pdesym.problem.switches import natural_cuts
from pdesym.problem.terms import Term, data_terms, equation_terms
from pdesym.solver.settings import Settings

if TYPE_CHECKING:
    from pdesym.training.weightings import Weighting


@dataclass
class Plan:
    problem: Problem
    settings: Settings
    terms: list[Term]
    cuts: dict[int, tuple[float, ...]]
    """By axis, the values at which the domain is cut into its first cells."""
    march: March | None
    """Set if the problem may be solved window after window."""
    weighting: "Callable[[], Weighting] | None" = None
    """Makes the weighting, in place of the one that the settings name."""
    subdomains: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """The cuts that were asked for by name."""
    hidden: tuple[tuple[int, ...], ...] = ()
    """A perceptron's widths for each subdomain, in place of the settings' one list."""
    warm_start: bool = False
    """Whether each cell's perceptron starts from one that was briefly trained on the whole domain."""

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> "Plan":
        terms = equation_terms(problem) + interface_terms(problem) + data_terms(problem)
        return cls(problem, settings, terms, natural_cuts(problem), find_march(problem))

    @property
    def asks_for_perceptrons(self) -> bool:
        s = self.settings
        implied = bool(s.hidden or self.hidden or s.steps or s.points or s.protocol or s.optimiser != "lm")
        return implied or s.network not in ("auto", "chebyshev")
