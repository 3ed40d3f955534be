"""Solving with multilayer perceptrons: train one, then train others on what is left, and so estimate the error."""

import math
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Diagnostic, PdesymError
from pdesym.methods.collocation.adaptation import refiner_for
from pdesym.methods.collocation.fitting import TimeSlab, fit
from pdesym.methods.collocation.marching import first_guess
from pdesym.methods.collocation.training import STEPS, fitted_to_guess, require_room, trained, unseen_residual
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.estimate import SINGULAR, distance, with_outputs
from pdesym.solver.minima import Minima
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome

RACE_STEPS = 12


def solve_with_perceptrons(context: Context, earlier: tuple[Model, ...] = ()) -> None:
    """Offers each outcome to `shop.best`. With a set number of steps or another optimiser, only one network is kept."""
    if context.problem.is_eigenproblem:
        raise PdesymError(
            "eigenvalue problems are solved with the default network only: leave out the network's options"
        )
    settings = context.settings
    start = earlier[0] if earlier and isinstance(earlier[0], Perceptron) else None
    single = bool(settings.steps) or settings.optimiser != "lm"
    if start is None or single:
        network = trained(context, start or _first_network(context), settings.optimiser, settings.steps)[0]
    else:
        network = start
    if start or not earlier or not earlier[0].coverage:
        context.best.offer(Outcome((network,)))
    if settings.protocol:
        return
    failures, hidden = 0, _usual_widths(context)
    while failures < 3:
        sizes = _sizes(context, network)
        before, line = unseen_residual(context, network, sizes)
        context.monitor.activity = "correcting"
        gain = min(1.5 * network.architecture.gain, 4.0)
        shape = replace(network.architecture, hidden=(hidden,) * len(network.mesh), gain=gain)
        scales = Scales(0 * sizes, sizes * min(1.0, before), network.scales.unknown)
        blank = Perceptron.random(network.mesh, scales, shape, network.constants, context.rng, network)
        corrected, spread = trained(context, blank, "lm", 0, sizes, before / 30)
        ratio = unseen_residual(context, corrected, sizes)[0] / before
        gap = distance(context, network, corrected, spread)
        estimate = max(gap / (1 - ratio), 1e-16) if ratio < 0.5 else math.inf
        advice = diagnosis.stalled(line, before)
        if estimate <= settings.tol and (doubt := _doubt(context)):
            estimate, advice, single = math.inf, doubt, True
        errors = (
            dict(zip((u.symbol.name for u in context.problem.unknowns), spread.tolist()))
            if context.problem.data
            else {}
        )
        outcome = Outcome((network,), (corrected,), estimate, errors, (advice,))
        outcome = with_outputs(context, outcome, 1 / (1 - min(ratio, 0.5))).lenient
        outcome = Minima(context, has_searched=True).reviewed(outcome) if context.problem.data else outcome
        context.monitor.record(estimate=outcome.estimate if outcome.estimate < math.inf else None)
        if start or not earlier or outcome.estimate < math.inf:
            context.best.offer(outcome)
        if single or outcome.is_final or outcome.estimate <= settings.tol:
            return
        failures = 0 if ratio < 0.5 else failures + 1
        hidden = tuple(min(64, round(1.3 * width)) for width in hidden) if ratio > 0.1 else hidden
        network = corrected if ratio < 1 else network


def _usual_widths(context: Context) -> tuple[int, ...]:
    return (20, 20) if len(context.problem.symbols) < 3 and len(context.problem.fields) < 3 else (28, 28)


def _first_network(context: Context) -> Perceptron:
    """Where the activation is left open, each gets a few steps and the one with less residual on unseen points wins."""
    settings, problem, mesh = context.settings, context.problem, context.first_mesh()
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
    everywhere = [a for a in context.periodic_axes if all(problem.symbols[a] in f.periodic for f in problem.fields)]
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
        networks = [networks[0].starting_from(trained(context, whole, settings.optimiser, steps)[0])]
    if len(networks) > 1:
        context.monitor.activity = "choosing a network"
        networks = [trained(context, network, "lm", RACE_STEPS)[0] for network in networks]
        networks.sort(key=lambda network: unseen_residual(context, network, scales.size)[0])
    context.monitor.activity = "training"
    return networks[0]


def _sizes(context: Context, network: Perceptron) -> Array:
    values = Norm.over(context.problem, network, context.rng).read(network)
    return np.asarray(np.max([values.std(1), 0.03 * np.abs(values.mean(1)), 1e-2 * context.scales.size], 0))


def _doubt(context: Context) -> Diagnostic | None:
    """A correction cannot show that a problem has many solutions. A few polynomial fits can."""
    current = fit(context, (first_guess(context, context.first_mesh()),), TimeSlab())
    for _ in range(2):
        if len(current.network.theta) < 1000:
            current = fit(context, refiner_for(context).finer(current), TimeSlab())
    return diagnosis.not_unique(context, current.stability()) if current.stability().constant > SINGULAR else None
