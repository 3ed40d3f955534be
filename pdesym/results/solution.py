"""What a solve gives back."""

from dataclasses import dataclass, field

from pdesym.problem.record import Problem, StageCall
from pdesym.results.summary import Summary
from pdesym.solver.settings import Settings
from pdesym.training.model import Model
from pdesym.training.monitor import Record


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem = field(repr=False)
    settings: Settings = field(repr=False)
    stages: tuple[StageCall, ...] = field(repr=False)
    summary: Summary
    models: tuple[Model, ...] = field(repr=False)
    """The solution; for an eigenvalue problem, one for each mode."""
    references: tuple[Model, ...] = field(repr=False)
    """For each model, the finer one that its error was estimated against. Empty if there is none."""
    history: list[Record] = field(repr=False)
