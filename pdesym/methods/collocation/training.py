"""The training of a perceptron: its points, its optimiser, and when to stop."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import PdesymError, Position
from pdesym.methods.collocation.least_squares import LeastSquares, squares_by_line
from pdesym.methods.collocation.start import first_mesh
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Network, Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.problem.record import Place
from pdesym.problem.terms import Term
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.training.fused import FusedObjective
from pdesym.training.graphs import ReplayedAdam, can_replay
from pdesym.training.inference import standard_errors
from pdesym.training.loop import iterate, train
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.optimisers import Adam, Lbfgs, LevenbergMarquardt, Optimiser
from pdesym.training.sampling import CollocationPoints, Scatter
from pdesym.training.weightings import Weighting

STEPS = {"lm": 150, "lbfgs": 5_000, "adam": 20_000}
LOOK_EVERY = {"lm": 1, "lbfgs": 20, "adam": 100}
RACE_STEPS = 12
LARGEST_DENSE = 6000
"""Past this many parameters Levenberg-Marquardt gets fewer points than parameters, and takes the dual form."""


def prescribed(context: Context, start: Model | None) -> Iterator[Network]:
    """The network now and then, as it is trained in the way that the user asks. The last is the result."""
    network = start if isinstance(start, Perceptron) else _first_network(context)
    for network, _ in training(context, network, context.settings.optimiser, context.settings.steps):
        yield network


def usual_widths(context: Context) -> tuple[int, ...]:
    return (20, 20) if len(context.problem.symbols) < 3 and len(context.problem.fields) < 3 else (28, 28)


def _first_network(context: Context) -> Perceptron:
    """Where the activation is left open, each gets a few steps and the lower validation residual wins."""
    settings, problem, mesh = context.settings, context.problem, first_mesh(context)
    hidden = (settings.hidden or usual_widths(context),) * len(mesh)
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
        networks = [networks[0].holding(trained(context, whole, settings.optimiser, steps))]
    if len(networks) > 1:
        context.monitor.activity = "choosing a network"
        networks = [trained(context, network, "lm", RACE_STEPS) for network in networks]
        networks.sort(key=lambda network: validated(context, network, scales.size)[0])
    context.monitor.activity = "training"
    return networks[0]


def point_counts(context: Context, parameters: int, cells: int, optimiser: str) -> dict[str, int]:
    settings = context.settings
    usual = max(500, 2 * parameters // cells) if optimiser == "lm" else 2000 * (8 if context.like.is_cuda else 1)
    if optimiser == "lm" and parameters > LARGEST_DENSE * cells:
        usual = LARGEST_DENSE // (2 * len(context.problem.fields))
    interior = settings.points or (usual if len(context.problem.symbols) > 1 else max(200, usual // 4))
    sides = max(50, usual // (4 if len(context.problem.symbols) > 2 else 8))
    return {
        "interior": interior,
        "boundary": settings.boundary_points or sides * max(1, len(context.problem.space)),
        "initial": settings.initial_points or sides,
        "interface": settings.interface_points or sides // 2,
    }


def require_room(context: Context, parameters: int, cells: int) -> None:
    counts = point_counts(context, parameters, cells, context.settings.optimiser)
    points = cells * counts["interior"] + counts["boundary"] + counts["initial"] + cells * counts["interface"]
    rows = points * len(context.problem.fields)
    needed = 100.0 * points * (len(context.problem.symbols) + 4) + 1000.0 * parameters
    if context.settings.optimiser == "lm":
        needed += 16.0 * rows * (parameters + rows) if rows < 0.8 * parameters else 24.0 * parameters**2 / cells**0.5
    if needed > context.memory:
        size = f"{parameters:,} parameters at {points:,} points need about {needed / 1e9:.3g} GB"
        raise PdesymError(
            f"{size}, and {context.memory / 1e9:.3g} GB may be used: lower `hidden` or `points`, or raise `memory`"
        )


def trained(context: Context, network: Perceptron, name: str, steps: int) -> Perceptron:
    return deque(training(context, network, name, steps), 1)[0][0]


def training(
    context: Context, network: Perceptron, name: str, steps: int, sizes: Array | None = None, goal: float = 0.0
) -> Iterator[tuple[Perceptron, Array | None]]:
    """The network as it is trained, at the end with the unknowns' standard errors.

    Without `steps`, training ends at the goal, or when progress is slow.
    """
    settings, sizes = context.settings, network.scales.size if sizes is None else sizes
    counts = point_counts(context, len(network.theta), len(network.mesh), name)
    if network.base and (settings.points or settings.boundary_points):
        counts = {family: min(count, 20_000) for family, count in counts.items()}
    samples = LeastSquares(context).sample(
        network.mesh, Scatter(counts, context.rng, "random" if settings.protocol else "even")
    )
    if network.base:
        samples = _by_residual(context, network, samples, counts, sizes)
    kind = Objective if name == "lm" else FusedObjective
    objective = LeastSquares(context).objective(network, samples, None, 0.03 if network.base else 1.0, sizes, kind)
    objective.require_finite(objective.start)
    unit = float(np.max(network.scales.size / sizes))
    adam = Adam(settings.rate, settings.halve_every)
    optimisers: dict[str, Optimiser] = {
        "lm": LevenbergMarquardt(context.monitor.tick, 1e-2 * unit**2, least=1e-16 * unit**2),
        "adam": ReplayedAdam(adam) if can_replay(objective) else adam,
        "lbfgs": Lbfgs(),
    }
    losses: list[float] = []
    goal, optimiser, errors = goal or 0.1 * settings.tol, optimisers[name], None
    with threads(context.threads):
        for state, _, loss in iterate(
            objective, optimiser, context.weighting, context.monitor, steps or STEPS[name], LOOK_EVERY[name]
        ):
            if loss != loss:
                raise PdesymError("training diverged: lower `rate`")
            yield network.at(state.theta.double()), None
            losses.append(loss)
            if not steps and (loss < goal**2 or (name == "lm" and len(losses) > 20 and loss > 0.6 * losses[-11])):
                break
    if isinstance(optimiser, LevenbergMarquardt) and optimiser.linearisation and network.base:
        errors = standard_errors(optimiser.linearisation, state)
    yield network.at(state.theta.double()), errors


def fitted_to_guess(context: Context, network: Perceptron) -> Perceptron:
    fields = {f.name: f for f in context.problem.fields}
    terms = [
        Term((fields[g.name].function - g.expression,), (g.position,), "interior", Place(inside=fields[g.name].region))
        for g in context.problem.guesses
    ]
    samples = context.domain.sample(terms, network.mesh, Scatter({"interior": 500}, context.rng))
    objective = Objective([CompiledTerm(t, context.problem) for t in terms], samples, network, network.scales.size)
    state, _ = train(objective, LevenbergMarquardt(context.monitor.tick, 1e-2), Weighting(), context.monitor, 15)
    return network.at(state.theta)


def _by_residual(
    context: Context, network: Perceptron, samples: list[CollocationPoints], counts: dict[str, int], sizes: Array
) -> list[CollocationPoints]:
    """Add interior points, half as many again, drawn with a chance that follows the residual."""
    pool = LeastSquares(context).validation(
        network, Scatter(counts | {"interior": 4 * counts["interior"]}, context.rng)
    )
    pool = [rows if t.term.role == "interior" else rows.take(rows.cell[:0]) for t, rows in zip(context.terms, pool)]
    objective = Objective(context.terms, pool, network, sizes, shared=False)
    chances = [r.nan_to_num(0, 0, 0).norm(dim=0).cpu().numpy() for r in objective.start.residuals]
    total = sum(chance.sum() for chance in chances)
    for batch, chance in zip(objective.batches, chances):
        wanted = chance * counts["interior"] * len(network.mesh) / 2
        chosen = batch.rows.take(np.flatnonzero(context.rng.random(len(chance)) * total < wanted))
        samples[batch.term] += replace(chosen, weight=4 * chosen.weight)
    return samples


def validated(context: Context, network: Perceptron, sizes: Array) -> tuple[float, Position]:
    """The root mean square on fresh points, and the line that holds most of it."""
    counts = {"interior": 2000, "boundary": 1000, "initial": 500, "interface": 200}
    samples = LeastSquares(context).validation(network, Scatter(counts, context.rng))
    lines, squares = squares_by_line(Objective(context.terms, samples, network, sizes).start)
    return max(1e-16, float(np.sqrt(squares.sum()))), lines[int(squares.sum(1).argmax())]
