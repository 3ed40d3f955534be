"""Solving with multilayer perceptrons: train one, then train others on what is left, and so estimate the error."""

import math
from dataclasses import replace

import numpy as np

from pdesym.errors import Diagnostic, PdesymError
from pdesym.problem.shapes import Array
from pdesym.solver import diagnosis
from pdesym.solver.adaptation import refiner_for
from pdesym.solver.drills import STEPS, fitted_to_guess, require_room, trained, unseen_residual
from pdesym.solver.estimate import SINGULAR, distance, with_outputs
from pdesym.solver.fitting import Window, fit
from pdesym.solver.minima import Minima
from pdesym.solver.outcome import Outcome
from pdesym.solver.ruler import Ruler
from pdesym.solver.windows import first_guess
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Mesh
from pdesym.training.model import Model
from pdesym.training.networks.base import Scales
from pdesym.training.networks.perceptron import Architecture, Perceptron

RACE_STEPS = 12


def solve_with_perceptrons(shop: Workshop, earlier: tuple[Model, ...] = ()) -> None:
    """Offers each outcome to `shop.best`. With a set number of steps or another optimiser, only one network is kept."""
    if shop.problem.is_eigenproblem:
        raise PdesymError(
            "eigenvalue problems are solved with the default network only: leave out the network's options"
        )
    settings = shop.settings
    start = earlier[0] if earlier and isinstance(earlier[0], Perceptron) else None
    single = bool(settings.steps) or settings.optimiser != "lm"
    if start is None or single:
        network = trained(shop, start or _first_network(shop), settings.optimiser, settings.steps)[0]
    else:
        network = start
    if start or not earlier or not earlier[0].coverage:
        shop.best.offer(Outcome((network,)))
    if settings.protocol:
        return
    failures, hidden = 0, _usual_widths(shop)
    while failures < 3:
        sizes = _sizes(shop, network)
        before, line = unseen_residual(shop, network, sizes)
        shop.monitor.activity = "correcting"
        gain = min(1.5 * network.architecture.gain, 4.0)
        shape = replace(network.architecture, hidden=(hidden,) * len(network.mesh), gain=gain)
        scales = Scales(0 * sizes, sizes * min(1.0, before), network.scales.unknown)
        blank = Perceptron.random(network.mesh, scales, shape, network.constants, shop.rng, network)
        corrected, spread = trained(shop, blank, "lm", 0, sizes, before / 30)
        ratio = unseen_residual(shop, corrected, sizes)[0] / before
        gap = distance(shop, network, corrected, spread)
        estimate = max(gap / (1 - ratio), 1e-16) if ratio < 0.5 else math.inf
        advice = diagnosis.stalled(line, before)
        if estimate <= settings.tol and (doubt := _doubt(shop)):
            estimate, advice, single = math.inf, doubt, True
        errors = dict(zip((u.symbol.name for u in shop.problem.unknowns), spread.tolist())) if shop.problem.data else {}
        outcome = Outcome((network,), (corrected,), estimate, errors, (advice,))
        outcome = with_outputs(shop, outcome, 1 / (1 - min(ratio, 0.5))).lenient
        outcome = Minima(shop, has_searched=True).reviewed(outcome) if shop.problem.data else outcome
        shop.monitor.record(estimate=outcome.estimate if outcome.estimate < math.inf else None)
        if start or not earlier or outcome.estimate < math.inf:
            shop.best.offer(outcome)
        if single or outcome.is_final or outcome.estimate <= settings.tol:
            return
        failures = 0 if ratio < 0.5 else failures + 1
        hidden = tuple(min(64, round(1.3 * width)) for width in hidden) if ratio > 0.1 else hidden
        network = corrected if ratio < 1 else network


def _usual_widths(shop: Workshop) -> tuple[int, ...]:
    return (20, 20) if len(shop.problem.symbols) < 3 and len(shop.problem.fields) < 3 else (28, 28)


def _first_network(shop: Workshop) -> Perceptron:
    """Where the activation is left open, each gets a few steps and the one with less residual on unseen points wins."""
    settings, problem, mesh = shop.settings, shop.problem, shop.first_mesh()
    hidden = (settings.hidden or _usual_widths(shop),) * len(mesh)
    if shop.plan.hidden:
        hidden = tuple(
            shop.plan.hidden[cell]
            for cell in Mesh.grid(problem.bounds, shop.plan.subdomains).locate(mesh.boxes.mean(1))
        )
    fields, like = len(problem.fields), shop.guesses
    if settings.protocol:
        scales = Scales(np.zeros(fields), np.ones(fields), np.ones(len(like)))
        like = like.float() if settings.optimiser == "adam" else like
    else:
        scales = shop.scales
    everywhere = [a for a in shop.periodic_axes if all(problem.symbols[a] in f.periodic for f in problem.fields)]
    periodic = tuple(everywhere) if len(mesh) == 1 and not settings.protocol else ()
    racing = settings.optimiser == "lm" and not (settings.steps or settings.protocol)
    activations = [settings.network] if settings.network in ("sine", "tanh") else ["tanh", "sine"][: 1 + racing]
    shapes = [Architecture(a, hidden, 1.0, periodic, not settings.protocol) for a in activations]
    require_room(
        shop, sum(shapes[0].parameters(cell, len(problem.symbols), fields) for cell in range(len(mesh))), len(mesh)
    )
    networks = [Perceptron.random(mesh, scales, shape, like, shop.rng) for shape in shapes]
    if problem.guesses and shop.takes_a_guess:
        networks = [fitted_to_guess(shop, network) for network in networks]
    if shop.plan.warm_start and len(set(map(len, hidden))) == 1:
        shop.monitor.activity = "starting on the whole domain"
        narrow = replace(shapes[0], hidden=(tuple(map(min, zip(*hidden))),))
        whole = Perceptron.random(Mesh.of(problem.bounds[None]), scales, narrow, like, shop.rng)
        steps = max(1, (settings.steps or STEPS[settings.optimiser]) // 10)
        networks = [networks[0].starting_from(trained(shop, whole, settings.optimiser, steps)[0])]
    if len(networks) > 1:
        shop.monitor.activity = "choosing a network"
        networks = [trained(shop, network, "lm", RACE_STEPS)[0] for network in networks]
        networks.sort(key=lambda network: unseen_residual(shop, network, scales.size)[0])
    shop.monitor.activity = "training"
    return networks[0]


def _sizes(shop: Workshop, network: Perceptron) -> Array:
    values = Ruler.over(shop.problem, network, shop.rng).read(network)
    return np.asarray(np.max([values.std(1), 0.03 * np.abs(values.mean(1)), 1e-2 * shop.scales.size], 0))


def _doubt(shop: Workshop) -> Diagnostic | None:
    """A correction cannot show that a problem has many solutions. A few polynomial fits can."""
    current = fit(shop, (first_guess(shop, shop.first_mesh()),), Window())
    for _ in range(2):
        if len(current.network.theta) < 1000:
            current = fit(shop, refiner_for(shop).finer(current), Window())
    return diagnosis.not_unique(shop, current.stability()) if current.stability().constant > SINGULAR else None
