"""The runs that make up each paper's experiments."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from pdesym.errors import PdesymError
from pdesym.problem.record import Problem
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Rule
from pdesym.stages import Corrector, Ddr, Decompose, Stage
from pdesym.stages.decompose import weighed

DEFAULT = "default"
"""The method that stands for pdesym's own solver, with no setting but this tolerance."""
DEFAULT_TOL = 1e-6
LITERAL = {"protocol": True, "optimiser": "adam", "network": "tanh", "max_time": 1e6}


class LossWeights(Stage):
    """The DDC paper's first three weights, for its baseline with one network."""

    name = "loss_weights"

    def rules(self, problem: Problem) -> dict[str, Rule]:
        return {"weights": Decompose().rules(problem)["weights"]}

    def configure(self, plan: Plan) -> None:
        plan.terms = weighed(plan.terms, self.arguments.get("weights", (1, 1, 1)))


@dataclass(frozen=True)
class Trial:
    problem: str
    method: str
    settings: dict[str, Any]
    published: dict[str, float]
    stages: list[Stage] = field(default_factory=list)


def trials(paper: str, problem: str | None = None, method: str | None = None) -> list[Trial]:
    """All of a paper's trials, or those of one problem or method."""
    papers = tomllib.loads(files(__package__).joinpath("protocols.toml").read_text("utf-8"))
    entry = papers[_among("paper", paper, list(papers))]
    names = [_among("problem", problem, list(entry["problems"]))] if problem else list(entry["problems"])
    offered = [m for p in entry["problems"].values() for m in p.get("methods", entry["methods"])]
    found = []
    for name in names:
        own = entry["problems"][name]
        usual = [DEFAULT, *own.get("methods", entry["methods"])]
        for chosen in [_among("method", method, list(dict.fromkeys([*offered, DEFAULT])))] if method else usual:
            found.append(_trial(name, chosen, LITERAL | entry["settings"] | own["settings"], own))
    return found


def _trial(name: str, method: str, settings: dict[str, Any], own: dict[str, Any]) -> Trial:
    stages: list[Stage] = []
    if method == DEFAULT:
        settings = {"tol": DEFAULT_TOL}
    elif "cut" not in own:
        stages, settings = (
            [Ddr()] if method == "ddr" else [],
            settings | {"weighting": "apinn" if method == "apinn" else "fixed"},
        )
    elif method == "pinn":
        stages = [LossWeights(weights=own["weights"])]
        settings = settings | {"hidden": own["hidden"][0], "points": len(own["hidden"]) * settings["points"]}
    else:
        stages = [Decompose(x=own["cut"], interface=method, weights=own["weights"], hidden=own["hidden"])]
        stages += [Corrector(dt=0.001)] if method == "ddpinn" else []
    return Trial(name, method, settings, own["published"], stages)


def _among(kind: str, name: str, names: list[str]) -> str:
    if name.lower() not in names:
        raise PdesymError(f"there is no {kind} named {name}: choose from {', '.join(names)}")
    return name.lower()
