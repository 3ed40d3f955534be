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
CORRECTED = "ddc"
"""The name of ddpinn's solution after the corrector."""
STEPPED = "neural_galerkin", "ceens"
LITERAL = {"protocol": True, "network": "tanh", "max_time": 1e6}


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
    published: dict[str, dict[str, float]]
    """By measure and method."""
    stages: list[Stage] = field(default_factory=list)

    @property
    def results(self) -> tuple[str, ...]:
        """The methods whose figures it gives."""
        return (self.method, CORRECTED) if self.method == "ddpinn" else (self.method,)


def trials(paper: str, problem: str | None = None, method: str | None = None, steps: int | None = None) -> list[Trial]:
    """All of a paper's trials, or those of one problem or method. `steps` cuts the protocols short."""
    papers = tomllib.loads(files(__package__).joinpath("protocols.toml").read_text("utf-8"))
    entry = papers[_among("paper", paper, list(papers))]
    names = [_among("problem", problem, list(entry["problems"]))] if problem else list(entry["problems"])
    methods = [*entry["methods"], DEFAULT]
    if method:
        method = _among("method", method, methods + [CORRECTED] * ("ddpinn" in methods))
        methods = ["ddpinn" if method == CORRECTED else method]
    return [_trial(entry, name, method, steps) for name in names for method in methods]


def _trial(paper: dict[str, Any], name: str, method: str, steps: int | None) -> Trial:
    own, stages = paper["problems"][name], list[Stage]()
    settings = LITERAL | {"optimiser": "adam"} | paper["settings"] | own["settings"]
    settings |= {"steps": steps} if steps else {}
    if method == DEFAULT:
        settings = {"tol": DEFAULT_TOL}
    elif method in STEPPED:
        settings = LITERAL | own["stepped"] | {"method": method, "dt": 1 / steps if steps else paper["dt"]}
    elif method == "vipinn":
        settings |= {"method": method, "likelihood": own["likelihood"]}
    elif method == "ddr":
        stages = [Ddr()]
    elif method == "apinn":
        settings |= {"weighting": method}
    elif method != "pinn":
        stages = [Decompose(x=own["cut"], interface=method, weights=own["weights"], hidden=own["hidden"])]
        stages += [Corrector(dt=paper["dt"])] if method == "ddpinn" else []
    elif "cut" in own:
        stages = [LossWeights(weights=own["weights"])]
        settings |= {"hidden": own["hidden"][0], "points": len(own["hidden"]) * settings["points"]}
    return Trial(name, method, settings, own["published"], stages)


def _among(kind: str, name: str, names: list[str]) -> str:
    if name.lower() not in names:
        raise PdesymError(f"there is no {kind} named {name}: choose from {', '.join(names)}")
    return name.lower()
