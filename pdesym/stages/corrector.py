"""The `corrector` stage: the second half of DDC-PINNs, section 3."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pdesym.errors import Declined
from pdesym.problem.evolution import evolution
from pdesym.problem.interfaces import is_rough
from pdesym.problem.record import Place, Problem
from pdesym.solver.settings import Rule, number, one_of
from pdesym.stages.base import Stage

if TYPE_CHECKING:
    from pdesym.solver.context import Context
    from pdesym.solver.outcome import Outcome

MOST_STEPS = 1_000_000
DEFAULT_STEPS = 1000


class Corrector(Stage):
    """`corrector(dt = 0.001, method = rk4)` integrates the trained solution's right side from the true initial data."""

    name = "corrector"
    rank = 90

    def rules(self, problem: Problem) -> Mapping[str, Rule]:
        span = float(problem.time.high - problem.time.low) if problem.time else math.inf
        return {"dt": number(span / MOST_STEPS if problem.time else 0, span), "method": one_of("rk4", "euler")}

    def require(self, problem: Problem) -> None:
        try:
            form = evolution(problem)
            _ = form.rates
        except Declined as error:
            self.refuse(f"the corrector cannot apply: {error.diagnostics[0].message}", "leave out this stage")
        is_whole = all(
            e.place == Place() and not any(is_rough(e.residual, x) for x in problem.symbols) for e in form.equations
        )
        if max(form.orders) > 2 or not is_whole:
            needs = "first or second time derivatives, and equations of the whole domain with no delta or jump"
            self.refuse(f"the corrector cannot apply: it needs {needs}", "leave out this stage")

    def finish(self, outcome: "Outcome", context: "Context") -> "Outcome":
        from pdesym.models.corrected import Corrected
        from pdesym.solver.norms import Norm

        problem, (predictor,) = context.problem, outcome.models
        assert problem.time
        if isinstance(predictor, Corrected) or predictor.coverage < 1:  # A resumed run may be corrected already.
            return outcome
        dt = self.arguments.get("dt", float(problem.time.high - problem.time.low) / DEFAULT_STEPS)
        corrected = Corrected(problem, predictor, dt, self.arguments.get("method", "rk4"))
        after = math.inf
        if outcome.references and outcome.estimate < math.inf:
            norm = Norm.over(problem, corrected, context.rng)
            reference = norm.read(outcome.references[0])
            old, new = (
                float(norm.errors(norm.read(m), reference, context.scales.size).max()) for m in (predictor, corrected)
            )
            # What the estimate allows for the reference's own error stays.
            after = max(0.1 * outcome.estimate, outcome.estimate - old) + new
        keep = context.settings.protocol or after < outcome.estimate
        figures = {"estimate_before": outcome.estimate, "estimate_after": after}
        report = {k: v if v < math.inf else None for k, v in figures.items()} | {
            "kept": "corrected" if keep else "predictor"
        }
        outcome = replace(outcome, reports={**outcome.reports, self.name: report})
        return replace(outcome, models=(corrected,), estimate=after) if keep else outcome
