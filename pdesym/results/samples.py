"""Quantities at points, and what their errors are measured against. A point outside a field's domain gets NaN."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from pdesym.arrays import Array
from pdesym.results.evaluation import Evaluator
from pdesym.results.quantities import Quantity, Values, parts_of
from pdesym.results.run import Run


class Sampler:
    def __init__(self, solution: Run, quantities: Sequence[Quantity]) -> None:
        self.solution, self.evaluator = solution, Evaluator(solution.problem, parts_of(quantities))

    def values(self, points: Array, mode: int = 0) -> Values:
        return dict(zip(self.evaluator.expressions, self.evaluator.arrays(self.solution.model(mode), points, False)))

    @cached_property
    def exact(self) -> dict[str, sp.Expr]:
        """The parts that are a field with an exact solution. An eigenfunction's size and sign are arbitrary."""
        problem = self.solution.problem
        if self.solution.summary.exact_error is None or problem.is_eigenproblem:
            return {}
        exact = {definition.name: definition.expression for definition in problem.exact}
        constants = {u.symbol: exact[u.symbol.name] for u in problem.unknowns if u.symbol.name in exact}
        known = {f.function: exact[f.name].xreplace(constants) for f in problem.fields if f.name in exact}
        return {name: known[part] for name, part in self.evaluator.expressions.items() if part in known}

    @cached_property
    def _targets(self) -> Evaluator:
        finer = self.evaluator.expressions if self.solution.references else {}
        return Evaluator(self.solution.problem, {**finer, **self.exact})

    def targets(self, points: Array, mode: int = 0) -> Values:
        """Each part's exact value, or else its value in the finer model, if there is one."""
        model, wanted = (self.solution.references or self.solution.models)[mode], self._targets.expressions
        return dict(zip(wanted, self._targets.arrays(model, points, False))) if wanted else {}
