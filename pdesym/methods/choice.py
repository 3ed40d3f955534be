"""Which method solves a problem, and why. Choosing does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from pdesym.errors import Diagnostic, UnsupportedError
from pdesym.solver.plan import Plan

if TYPE_CHECKING:
    from pdesym.solver.method import Method


@dataclass(frozen=True)
class Candidate:
    """A method is the object `METHOD` of the module `pdesym.methods.<name>.method`."""

    name: str
    suits: Callable[[Plan], str | None]
    """Why `auto` should take it, if it should."""
    declines: Callable[[Plan], Diagnostic | None] = lambda plan: None
    """Why it cannot solve the problem, if it cannot."""


CANDIDATES = (Candidate("collocation", lambda plan: "it needs only the equations as they are written"),)
"""`auto` takes the first that suits the problem and does not decline it."""


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str

    def load(self) -> "Method":
        method: Method = import_module(f"pdesym.methods.{self.name}.method").METHOD
        return method


def choose(plan: Plan) -> Choice:
    for candidate in CANDIDATES:
        if plan.settings.method == candidate.name:
            if refusal := candidate.declines(plan):
                raise UnsupportedError(refusal)
            return Choice(candidate.name, "the settings ask for it")
    return next(Choice(c.name, reason) for c in CANDIDATES if (reason := c.suits(plan)) and not c.declines(plan))
