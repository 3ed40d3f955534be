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
from pdesym.methods.collocation.start import first_mesh
from pdesym.methods.collocation.steady import Steady
from pdesym.methods.collocation.training import STEPS, fitted_to_guess, require_room, trained, training, validated
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome

RACE_STEPS = 12


@dataclass(frozen=True)
class Trained:
    network: Perceptron
    sizes: Array
    residual: float
    worst_equation: Position
    uncertainties: Array | None = None


@dataclass(frozen=True)
class Perceptrons:
    context: Context
    start: Perceptron | None
    hidden: tuple[int, ...]
    """The widths of the next correction."""

    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        if context.problem.is_eigenproblem:
            raise PdesymError("eigenvalue problems take the default network only: leave out the network's options")
        return cls(context, next((m for m in earlier if isinstance(m, Perceptron)), None), _usual_widths(context))

    @property
    def _is_single(self) -> bool:
        """With a set number of steps or another optimiser, only one network is kept."""
        return bool(self.context.settings.steps) or self.context.settings.optimiser != "lm"

    def solve(self, most_work: float) -> Generator[Outcome, None, Trained | None]:
        context, settings, network = self.context, self.context.settings, self.start
        if network is None or self._is_single:
            for network, _ in training(
                context, self.start or _first_network(context), settings.optimiser, settings.steps
            ):
                yield Outcome((network,))
        assert network
        if settings.protocol:
            return None
        values = Norm.over(context.problem, network, context.rng).read(network)
        sizes = np.max([values.std(1), 0.03 * np.abs(values.mean(1)), 1e-2 * context.scales.size], 0)
        return Trained(network, sizes, *validated(context, network, sizes))

    def enriched(self, fit: Trained) -> Trained:
        context, network = self.context, fit.network
        context.monitor.activity = "correcting"
        gain = min(1.5 * network.architecture.gain, 4.0)
        shape = replace(network.architecture, hidden=(self.hidden,) * len(network.mesh), gain=gain)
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
            None if self._is_single else replace(self, start=(reference if ratio < 1 else fit).network, hidden=hidden)
        )


def _usual_widths(context: Context) -> tuple[int, ...]:
    return (20, 20) if len(context.problem.symbols) < 3 and len(context.problem.fields) < 3 else (28, 28)


def _first_network(context: Context) -> Perceptron:
    """Where the activation is left open, each gets a few steps and the lower validation residual wins."""
    settings, problem, mesh = context.settings, context.problem, first_mesh(context)
    hidden = (settings.hidden or _usual_widths(context),) * len(mesh)
    if context.plan.hidden:
        hidden = tuple(
            context.plan.hidden[cell]
            for cell in BoxMesh.grid(problem.bounds, context.plan.subdomains).locate(mesh.boxes.mean(1))
        )
    fields, like = len(problem.fields), context.guesses
    if settings.protocol:
        scales = Scales(np.zeros(fields), np.ones(fields), np.ones(len(like)))
        like = like.float() if settings.optimiser == "adam" else like
    else:
        scales = context.scales
    everywhere = [a for a, x in enumerate(problem.symbols) if all(x in f.periodic for f in problem.fields)]
    periodic = tuple(everywhere) if len(mesh) == 1 and not settings.protocol else ()
    racing = settings.optimiser == "lm" and not (settings.steps or settings.protocol)
    activations = [settings.network] if settings.network in ("sine", "tanh") else ["tanh", "sine"][: 1 + racing]
    shapes = [Architecture(a, hidden, 1.0, periodic, not settings.protocol) for a in activations]
    require_room(
        context, sum(shapes[0].parameters(cell, len(problem.symbols), fields) for cell in range(len(mesh))), len(mesh)
    )
    networks = [Perceptron.random(mesh, scales, shape, like, context.rng) for shape in shapes]
    if problem.guesses and context.takes_a_guess:
        networks = [fitted_to_guess(context, network) for network in networks]
    if context.plan.warm_start and len(set(map(len, hidden))) == 1:
        context.monitor.activity = "starting on the whole domain"
        narrow = replace(shapes[0], hidden=(tuple(map(min, zip(*hidden))),))
        whole = Perceptron.random(BoxMesh.of(problem.bounds[None]), scales, narrow, like, context.rng)
        steps = max(1, (settings.steps or STEPS[settings.optimiser]) // 10)
        networks = [networks[0].starting_from(trained(context, whole, settings.optimiser, steps))]
    if len(networks) > 1:
        context.monitor.activity = "choosing a network"
        networks = [trained(context, network, "lm", RACE_STEPS) for network in networks]
        networks.sort(key=lambda network: validated(context, network, scales.size)[0])
    context.monitor.activity = "training"
    return networks[0]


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
