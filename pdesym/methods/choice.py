"""Which method solves a problem, and why. Choosing does not import torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from pdesym.errors import Declined, Diagnostic
from pdesym.solver.plan import Plan

if TYPE_CHECKING:
    from pdesym.solver.method import Method

SPECIALISED = {"ode": "collocation", "volumes": "volumes", "spectral": "spectral", "elements": "elements"}
"""`auto` tries these packages in turn, and then collocation. Each has `admission.require`, which may decline a plan,
`admission.suits`, which says why `auto` should take it, and `method.METHOD`. The values are the methods' names."""
ASKED = "the settings ask for it"


@dataclass(frozen=True)
class Choice:
    package: str
    name: str
    reason: str

    def load(self) -> "Method":
        method: Method = import_module(f"pdesym.methods.{self.package}.method").METHOD
        return method


def choices(plan: Plan, refusals: list[Diagnostic], resumed: str | None = None) -> Iterator[Choice]:
    """`refusals` gets the reason of each method that declines. A run that is resumed keeps its method."""
    asked = "stepper" if plan.settings.stepper else plan.settings.method
    if plan.settings.steps_a_network:
        import_module("pdesym.methods.evolving.admission").require(plan)
        yield Choice("evolving", asked, ASKED)
    for package, name in SPECIALISED.items():
        if package == asked or (asked == "auto" and resumed in (None, name)):
            admission = import_module(f"pdesym.methods.{package}.admission")
            try:
                admission.require(plan)
            except Declined as refusal:
                if package == asked:
                    raise
                refusals += refusal.diagnostics if package == "elements" else ()
                continue
            if reason := ASKED if package in (asked, resumed) else admission.suits(plan):
                yield Choice(package, name, reason)
    if asked in ("collocation", "vipinn"):
        yield Choice("collocation", asked, ASKED)
    elif asked == "auto":
        yield Choice("collocation", "collocation", "it needs only the equations as they are written")
