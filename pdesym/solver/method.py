"""What the adaptive loop asks of a method."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.models.base import Model
from pdesym.solver.context import Context
from pdesym.solver.outcome import Outcome

F = TypeVar("F")


@dataclass(frozen=True)
class Comparison:
    """A solution beside a finer one."""

    models: tuple[Model, ...]
    references: tuple[Model, ...]
    ratio: float
    """By which the error shrinks from one to the other, as far as the method can tell."""
    advice: Diagnostic
    hidden: float = 0.0
    """An error that their distance cannot show. Infinite if there is no bound on it."""
    is_final: bool = False
    """Whether no refinement can give a bound."""
    is_promising: bool = False
    """Whether another pass is worth making, whatever the estimate."""
    keeps_finer: bool = False
    """Whether the references are the answer."""
    remainder: Callable[[float], float] = lambda ratio: 1.0
    """If so: from a ratio, their error over the distance. The default holds for any ratio below a half."""
    coarser: Model | None = None
    """The solution before the models, which gives each output its own ratio."""
    earlier: tuple[Model, float] | None = None
    """The answer of the pass before, and the factor by which the fields' error has fallen since."""
    spreads: tuple[float, ...] = ()
    """For each output: by which part of them the derivatives that it reads at a singular point differ round that."""
    distance: float | None = None
    """Between the fields, if the method has measured it."""
    horizon: float | None = None
    """The time up to which the tolerance is met, if that is not the end."""
    notes: tuple[Diagnostic, ...] = ()
    is_stable: bool = False
    """Whether the method has shown that already."""
    uncertainties: Array | None = None
    """For each unknown, a size below which it cannot be told from zero: with data, its standard error."""
    work: float = math.inf
    """Multiplications that the solution took, roughly."""
    firings: tuple[tuple[int, float], ...] = ()
    regularisation: Mapping[str, float] = field(default_factory=dict)
    """These two pass to the outcome."""
    graded: tuple[tuple[float, Model], ...] = ()
    """The solutions that led to the reference, and the reference, each with log2 of its finest resolution."""


@dataclass(frozen=True)
class Goal:
    """What the next solution should achieve."""

    reduction: float
    """The factor by which its error should be lower."""
    estimate: float
    field_error: float
    """The last estimate, leaving out the outputs."""


class Discretisation(Protocol[F]):
    """A problem at one resolution. F is the method's own record of a solution."""

    def solve(self, most_work: float) -> Generator[Outcome, None, F | None]:
        """Yields provisional outcomes on the way. None if there is nothing to estimate, as after a blow-up."""

    def enriched(self, fit: F) -> F:
        """A finer solution: of higher degree, with shorter steps, or with a correction network."""

    def compare(self, fit: F, reference: F) -> Comparison: ...

    def refined(self, fit: F, reference: F, goal: Goal) -> "Discretisation[F] | None": ...


@dataclass(frozen=True)
class Mode:
    """A disturbance of a steady solution that grows, with a root mean square of one."""

    rate: complex
    shape: Model


class Relaxation(Protocol):
    """The evolution whose steady states a nonlinear problem's solutions are."""

    def growing_mode(self, solution: Model) -> Mode | None: ...

    def stable_solution(self, solution: Model, mode: Mode | None) -> Model | None:
        """From flat fields, or from either side of an unstable solution."""


class Method(Protocol):
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Discretisation[Any]]:
        """Each is refined in turn until one meets the tolerance. They may continue from an earlier solution."""

    def relaxation(self, context: Context, solution: Model) -> Relaxation | None:
        """None if the problem has no natural one."""
