"""The `ddr` stage."""

from pdesym.solver.plan import Plan
from pdesym.stages.base import Stage


class Ddr(Stage):
    """Domain-gradient reweighting of the loss terms."""

    name = "ddr"
    rank = 20

    def configure(self, plan: Plan) -> None:
        from pdesym.stages.ddr_weights import DomainGradients

        plan.weighting = DomainGradients
