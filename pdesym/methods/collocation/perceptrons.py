"""Multilayer perceptrons: train one, then train another on what is left, and so estimate the error."""

import math
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Diagnostic, PdesymError, Position
from pdesym.methods.collocation.comparison import SINGULAR
from pdesym.methods.collocation.first_network import usual_widths
from pdesym.methods.collocation.steady import Steady
from pdesym.methods.collocation.training import prescribed, training, validated
from pdesym.models.base import Model
from pdesym.models.network import Network, Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome


@dataclass(frozen=True)
class Trained:
    network: Network
    sizes: Array
    residual: float
    worst_equation: Position
    uncertainties: Array | None = None


@dataclass(frozen=True)
class Perceptrons:
    context: Context
    start: Network | None
    hidden: tuple[int, ...]
    """The widths of the next correction."""

    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        if context.problem.is_eigenproblem:
            raise PdesymError("eigenvalue problems take the default network only: leave out the network's options")
        return cls(
            context,
            next((m for m in earlier if isinstance(m, Network) and not m.is_linear), None),
            usual_widths(context),
        )

    def solve(self, most_work: float) -> Generator[Outcome, None, Trained | None]:
        context, settings, network = self.context, self.context.settings, self.start
        if network is None or self.context.plan.keeps_one_network:
            for trained in prescribed(context, self.start):
                yield Outcome((network := trained,))
        assert network
        if settings.protocol:
            return None
        values = Norm.over(context.problem, network, context.rng).read(network)
        sizes = np.max([values.std(1), 0.03 * np.abs(values.mean(1)), 1e-2 * context.scales.size], 0)
        return Trained(network, sizes, *validated(context, network, sizes))

    def enriched(self, fit: Trained) -> Trained:
        context, network = self.context, fit.network
        context.monitor.activity = "correcting"
        shape = network.architecture if isinstance(network, Perceptron) else Architecture("sine", ())
        shape = replace(shape, hidden=(self.hidden,) * len(network.mesh), gain=min(1.5 * shape.gain, 4.0))
        scales = Scales(0 * fit.sizes, fit.sizes * min(1.0, fit.residual), network.scales.unknown)
        blank = Perceptron.random(network.mesh, scales, shape, network.constants, context.rng, network)
        corrected, errors = deque(training(context, blank, "lm", 0, fit.sizes, fit.residual / 30), 1)[0]
        return Trained(corrected, fit.sizes, *validated(context, corrected, fit.sizes), errors)

    def compare(self, fit: Trained, reference: Trained) -> Comparison:
        ratio = reference.residual / fit.residual
        doubt = _not_unique(self.context) if ratio < 0.5 else None
        advice = doubt or diagnosis.stalled(fit.worst_equation, fit.residual)
        hidden = 0 if ratio < 0.5 and not doubt else math.inf
        models, references, errors = (fit.network,), (reference.network,), reference.uncertainties
        return Comparison(models, references, ratio, advice, hidden, bool(doubt), uncertainties=errors)

    def refined(self, fit: Trained, reference: Trained, goal: Goal) -> Self | None:
        ratio = reference.residual / fit.residual
        hidden = tuple(min(64, round(1.3 * width)) for width in self.hidden) if ratio > 0.1 else self.hidden
        return (
            None
            if self.context.plan.keeps_one_network
            else replace(self, start=(reference if ratio < 1 else fit).network, hidden=hidden)
        )


@lru_cache(maxsize=1)
def _not_unique(context: Context) -> Diagnostic | None:
    """A correction cannot show that a problem has many solutions. A few polynomial fits can."""
    steady = Steady.of(context, ())
    fit = next(steady.fits())
    for _ in range(2):
        if len(fit.network.theta) < 1000:
            fit = steady.fitter.fit(steady.refiner.finer(fit))
    is_singular = fit.stability.constant > SINGULAR
    return diagnosis.not_unique(context.problem, fit.stability.undetermined) if is_singular else None
