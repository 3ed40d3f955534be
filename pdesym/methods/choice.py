"""Which method solves a problem, and why. Choosing does not import torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from pdesym.errors import Declined, Diagnostic
from pdesym.solver.plan import Plan

if TYPE_CHECKING:
    from pdesym.solver.method import Method

SPECIALISED = ("spectral", "elements", "volumes")
"""`auto` tries these in turn, and then collocation. Each is a package with `admission.require`, which may decline a
plan, `admission.suits`, which says why `auto` should take it, and `method.METHOD`."""


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str

    def load(self) -> "Method":
        method: Method = import_module(f"pdesym.methods.{self.name}.method").METHOD
        return method


def choices(plan: Plan, refusals: list[Diagnostic], resumed: str | None = None) -> Iterator[Choice]:
    """`refusals` gets the reason of each method that declines. A run that is resumed keeps its method."""
    asked = plan.settings.method
    for name in SPECIALISED:
        if name == asked or (asked == "auto" and resumed in (None, name)):
            admission = import_module(f"pdesym.methods.{name}.admission")
            try:
                admission.require(plan)
            except Declined as refusal:
                if name == asked:
                    raise
                refusals += refusal.diagnostics
                continue
            if reason := "the settings ask for it" if name in (asked, resumed) else admission.suits(plan):
                yield Choice(name, reason)
    if asked == "collocation":
        yield Choice(asked, "the settings ask for it")
    elif asked == "auto":
        yield Choice("collocation", "it needs only the equations as they are written")
