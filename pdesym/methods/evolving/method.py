"""The passes of a stepped network. Each is measured against collocation, so that no stepper judges itself."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

from pdesym.errors import Diagnostic, PdesymError
from pdesym.methods.collocation.method import METHOD as COLLOCATION
from pdesym.methods.evolving.ceens import Ceens
from pdesym.methods.evolving.network import SpaceNetwork
from pdesym.methods.evolving.neural_galerkin import neural_galerkin
from pdesym.models.base import Model
from pdesym.models.evolving import EvolvingPerceptron
from pdesym.models.trajectory import Slab
from pdesym.problem.evolution import evolution
from pdesym.solver import diagnosis
from pdesym.solver.adaptive import outcomes
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.outcome import Outcome, better
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Settings
from pdesym.solver.transient import Scheme, one_pass
from pdesym.training.stepping import Stepper, slabs, steps

NAMED: dict[str, Callable[[SpaceNetwork], Stepper]] = {"neural_galerkin": neural_galerkin, "ceens": Ceens}
WIDTH, POINTS, GROWTH = 16, 200, 1.5
"""Of the first pass on a line, and the factor on the width in each pass after it. The points grow as its square."""
STEP, REFERENCE = 1 / 10, 1 / 10
"""Of the tolerance: the accuracy of the first pass's steps, and the tolerance of the reference."""
SLAB_STEPS = 200


@dataclass(frozen=True)
class Stepped(Scheme[EvolvingPerceptron]):
    level: int = 0

    @cached_property
    def network(self) -> SpaceNetwork:
        settings, dimension, growth = self.context.settings, len(self.context.problem.space), GROWTH**self.level
        hidden = settings.hidden or (round(WIDTH * growth),) * 2
        points = settings.points or round(POINTS * min(dimension, 4) ** 2 * growth**2)
        return SpaceNetwork(self.context, hidden, points, self.accuracy)

    def slabs(self, unfinished: EvolvingPerceptron | None) -> Iterator[Slab]:
        settings, form, network = self.context.settings, evolution(self.context.problem), self.network
        stepper = (settings.stepper if callable(settings.stepper) else NAMED[settings.method])(network)
        if missing := [name for name in ("attempt", "accept", "order", "reluctance") if not hasattr(stepper, name)]:
            raise PdesymError(f"`stepper` gives a {type(stepper).__name__}, which has no `{missing[0]}`")
        taken = steps(stepper, form.start, form.stops, lambda _: network.longest, self.context.monitor)
        return slabs(taken, self.accuracy, SLAB_STEPS)

    def trajectory(self, slabs: tuple[Slab, ...]) -> EvolvingPerceptron:
        return EvolvingPerceptron(slabs, self.accuracy, self.network.perceptron)

    def broken(self, time: float) -> Diagnostic:
        return replace(super().broken(time), fix="widen the network with `hidden`, or leave out `method`")


@dataclass
class Passes:
    scheme: Stepped

    def solve(self, most_work: float) -> Generator[Outcome, None, Model | None]:
        if not (done := (yield from one_pass(self.scheme, None))):
            return None
        yield Outcome((done[1],))
        return None if self.scheme.context.settings.protocol else done[1]

    @cached_property
    def _reference(self) -> Outcome:
        context, asked = self.scheme.context, self.scheme.context.settings
        settings = Settings(REFERENCE * asked.tol, seed=asked.seed, device=asked.device, memory=asked.memory)
        # Its history and its estimates are not the network's.
        monitor = replace(context.monitor, history=[], listener=lambda record: None, measure=None)
        try:
            return reduce(
                better, outcomes(Context(Plan.of(context.problem, settings), monitor), COLLOCATION, (), False)
            )
        finally:
            context.monitor.limit = monitor.limit

    def enriched(self, fit: Model) -> Model:
        return self._reference.models[0]

    def compare(self, fit: Model, reference: Model) -> Comparison:
        context, error = self.scheme.context, self._reference.estimate
        is_final = not error < context.settings.tol
        advice = diagnosis.unmeasured(context.problem) if is_final else diagnosis.network_astray(context.problem)
        return Comparison((fit,), (reference,), 0, advice, error, is_final)

    def refined(self, fit: Model, reference: Model, goal: Goal) -> Self:
        accuracy = self.scheme.accuracy * max(goal.reduction, STEP)
        self.scheme = replace(self.scheme, accuracy=accuracy, level=self.scheme.level + 1)
        return self


class Evolving:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Passes]:
        yield Passes(Stepped(context, STEP * context.settings.tol))

    def relaxation(self, context: Context, solution: Model) -> None:
        return None


METHOD = Evolving()
