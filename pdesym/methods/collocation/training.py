"""The training that a user prescribes: its points, its optimisers, and when to stop."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from pdesym.arrays import Array
from pdesym.errors import PdesymError, Position
from pdesym.methods.collocation.admission import require_smooth
from pdesym.methods.collocation.first_network import architectures, of_modules, perceptron
from pdesym.methods.collocation.fitting import threaded_algebra
from pdesym.methods.collocation.least_squares import LeastSquares, Samples, squares_by_line
from pdesym.methods.collocation.start import first_mesh, fitted_to_guess
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.modules import ModuleNetwork
from pdesym.models.network import Network
from pdesym.models.perceptron import Perceptron
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.settings import NAMED_MODULES, Hook, Settings
from pdesym.training import distributed
from pdesym.training.balancing import NAMED, NAMED_FOR_SCALED, ByFunction
from pdesym.training.external import TorchOptimiser
from pdesym.training.fused import FusedObjective
from pdesym.training.graphs import ReplayedAdam, can_replay
from pdesym.training.likelihood import Likelihood
from pdesym.training.loop import iterate
from pdesym.training.objective import Objective
from pdesym.training.optimisers import Adam, Lbfgs, LevenbergMarquardt, Optimiser
from pdesym.training.resampling import ByResidual, Sampler, resampled
from pdesym.training.sampling import Scatter
from pdesym.training.terms import CustomObjective
from pdesym.training.weightings import Weighting

STEPS = {"lm": 150, "lbfgs": 5_000, "adam": 20_000}
LOOK_EVERY = {"lm": 1, "lbfgs": 20, "adam": 100}
RESAMPLE_EVERY = {"lm": 10, "lbfgs": 500, "adam": 1000}
RACE_STEPS = 12
LARGEST_DENSE = 6000
"""Past this many parameters Levenberg-Marquardt gets fewer points than parameters, and takes the dual form."""


N = TypeVar("N", bound=Network)


@dataclass(frozen=True)
class Phase:
    optimiser: str | Hook
    steps: int
    stops_early: bool = False
    """Whether it ends at the goal, or when progress is slow."""

    @property
    def kind(self) -> str:
        """The optimiser whose defaults serve."""
        return self.optimiser if isinstance(self.optimiser, str) else "adam"


def prescribed(context: Context, start: Model | None) -> Iterator[Network]:
    """The network now and then, as it is trained in the way that the user asks. The last is the result."""
    settings, plan = context.settings, context.plan
    if settings.loss and distributed.size() > 1:
        raise PdesymError("a `loss` needs all the points in one process: leave out `group`")
    is_module = "network" in settings.hooks or settings.network in NAMED_MODULES
    if isinstance(start, ModuleNetwork) and (is_module or settings.network == "auto"):
        network: Network = start
    elif is_module:
        network = _first_modules(context)
    else:
        network = start if isinstance(start, Perceptron) else _first_perceptron(context)
    context.monitor.activity = "training"
    weighting, sampler = context.weighting, None
    if plan.weighs_by_function:
        weighting = ByFunction(_hook(settings.weighting, NAMED if settings.protocol else NAMED_FOR_SCALED), weighting)
    if settings.sampler != "fixed":
        sampler = _hook(settings.sampler, {"residual": ByResidual})
    for trained in _training(context, network, _phases(context), weighting, sampler):
        yield trained
    if isinstance(trained, ModuleNetwork) and not (trained.named or settings.protocol):
        for module, box in zip(trained.trained(), trained.mesh.boxes):
            require_smooth(context, module, box)


def _hook(setting: str | Hook, named: Mapping[str, Hook]) -> Hook:
    """A name or a class stands for a new instance."""
    return named[setting]() if isinstance(setting, str) else setting() if isinstance(setting, type) else setting


def _phases(context: Context) -> list[Phase]:
    """Left to itself, an optimiser that another follows gets a tenth of its usual steps."""
    settings, phases = context.settings, []
    counts = settings.steps if isinstance(settings.steps, tuple) else [settings.steps] * len(settings.optimisers)
    for number, (optimiser, steps) in enumerate(zip(settings.optimisers, counts), 1):
        usual = STEPS[Phase(optimiser, 0).kind] // (1 if number == len(counts) else 10)
        # No correction follows a network that is kept alone.
        usual *= 5 if optimiser == "lm" and context.plan.keeps_one_network else 1
        phases.append(Phase(optimiser, steps or usual, not steps))
    return phases


def _first_perceptron(context: Context) -> Perceptron:
    """Where the activation is left open, each gets a few steps and the lower validation residual wins."""
    problem, mesh = context.problem, first_mesh(context)
    shapes = architectures(context, mesh)
    counts = [shapes[0].parameters(cell, len(problem.symbols), len(problem.fields)) for cell in range(len(mesh))]
    require_room(context, sum(counts), len(mesh))
    networks = [fitted_to_guess(context, perceptron(context, mesh, s), context.scales.size) for s in shapes]
    if context.plan.warm_start and len(set(map(len, shapes[0].hidden))) == 1:
        narrow = replace(shapes[0], hidden=(tuple(map(min, zip(*shapes[0].hidden))),))
        whole = _warmed(context, perceptron(context, BoxMesh.of(problem.bounds[None]), narrow))
        networks = [networks[0].holding(whole)]
    if len(networks) > 1:
        context.monitor.activity = "choosing a network"
        networks = [_trained(context, network, Phase("lm", RACE_STEPS)) for network in networks]
        networks.sort(key=lambda network: validated(context, network, network.scales.size)[0])
    return networks[0]


def _first_modules(context: Context) -> ModuleNetwork:
    network = of_modules(context, first_mesh(context))
    require_room(context, len(network.theta), len(network.mesh))
    if not context.plan.warm_start or isinstance(context.settings.network, tuple):
        return fitted_to_guess(context, network, _sizes(context, network))
    (blocks, unknowns), alike = network.split(network.theta), network.modules[network.owners[0]]
    whole = replace(network, mesh=BoxMesh.of(network.mesh.bounds[None]), owners=network.owners[:1])
    whole = _warmed(context, whole.at(torch.cat([blocks[0], unknowns])))
    block, unknowns = whole.split(whole.theta.to(blocks))
    theta = torch.cat([block.expand_as(blocks).flatten(), unknowns])
    return replace(network, theta=theta, modules=(alike,) * len(network.modules))


def _warmed(context: Context, whole: N) -> N:
    context.monitor.activity, first = "starting on the whole domain", _phases(context)[0]
    return _trained(context, whole, Phase(first.optimiser, max(1, first.steps // 10)))


def _trained(context: Context, network: N, phase: Phase) -> N:
    return deque(_training(context, network, [phase], context.weighting, None), 1)[0]


def _training(
    context: Context, network: N, phases: list[Phase], weighting: Weighting, sampler: Sampler | None
) -> Iterator[N]:
    """The phases share their points, and one count of steps."""
    settings, monitor, began = context.settings, context.monitor, context.monitor.steps
    counts = point_counts(context, len(network.theta), len(network.mesh), _heaviest(settings))
    scatter = Scatter(counts, context.rng, "random" if settings.protocol else "even")
    samples = LeastSquares(context).sample(network.mesh, scatter)
    for phase in phases:
        optimiser, end = _optimiser(context, network, phase, phase is phases[0]), monitor.steps + phase.steps
        period = (settings.resample_every or RESAMPLE_EVERY[phase.kind]) if sampler else phase.steps
        losses, is_done = list[float](), False
        while monitor.steps < end and not is_done:
            step, steps = monitor.steps - began, min(period, end - monitor.steps)
            if sampler:
                samples = [
                    resampled(sampler, step, *pair, network, context.rng) for pair in zip(context.terms, samples)
                ]
            objective = _objective(context, network, samples, phase)
            replays = isinstance(network, Perceptron) and not (settings.hooks or context.plan.weighs_by_function)
            stepper = optimiser
            if isinstance(optimiser, Adam) and replays and can_replay(objective):
                stepper = ReplayedAdam(optimiser)
            elif isinstance(optimiser, Lbfgs):
                stepper = Lbfgs()  # Its pairs are differences of one loss's gradients.
            is_searching = isinstance(optimiser, TorchOptimiser) and any(optimiser.searches)
            every = 1 if is_searching else LOOK_EVERY[phase.kind]
            count = context.threads
            if isinstance(optimiser, LevenbergMarquardt) and isinstance(network, Perceptron):
                count, optimiser.threaded = 1, threaded_algebra(context, objective)
            with threads(count):
                for state, status, loss in iterate(objective, stepper, weighting, monitor, steps, every, step):
                    if loss != loss or (status == "failed" and isinstance(weighting, ByFunction)):
                        raise PdesymError(
                            "training diverged: lower the rate, and see that no weight is negative or NaN"
                        )
                    yield network.at(state.theta.to(torch.float64, copy=True))
                    losses.append(loss)
                    is_done = phase.stops_early and _is_done(context, phase, losses)
                    if is_done := is_done or (status != "moving" and not sampler):
                        break
            network = network.at(state.theta.clone())


def _is_done(context: Context, phase: Phase, losses: list[float]) -> bool:
    """A network that corrections will follow is left sooner."""
    window, fall = (30, 0.9) if context.plan.keeps_one_network else (10, 0.6)
    is_slow = phase.optimiser == "lm" and len(losses) > window + 10 and losses[-1] > fall * losses[-1 - window]
    return is_slow or losses[-1] < (0.1 * context.settings.tol) ** 2


def _sizes(context: Context, network: Network) -> Array:
    return network.scales.size if context.settings.protocol else context.scales.size


def _objective(context: Context, network: Network, samples: Samples, phase: Phase) -> Objective:
    loss = context.settings.loss
    kind = Objective if phase.optimiser == "lm" else CustomObjective if loss else FusedObjective
    objective = LeastSquares(context).objective(network, samples, sizes=_sizes(context, network), kind=kind)
    if isinstance(objective, CustomObjective):
        objective.function = loss if callable(loss) else Likelihood(context.settings.likelihood)
    objective.require_finite(objective.start)
    return objective


def _optimiser(context: Context, network: Network, phase: Phase, is_first: bool) -> Optimiser:
    settings = context.settings
    schedule = settings.scheduler if is_first and callable(settings.scheduler) else None
    if callable(phase.optimiser) or schedule:
        make = phase.optimiser if callable(phase.optimiser) else partial(torch.optim.Adam, lr=settings.rate)
        return TorchOptimiser(network, make, schedule)
    if phase.optimiser == "lm":
        unit = float(np.max(network.scales.size / _sizes(context, network)))
        return LevenbergMarquardt(context.monitor.tick, 1e-2 * unit**2, least=1e-16 * unit**2)
    return Adam(settings.rate, settings.halve_every) if phase.optimiser == "adam" else Lbfgs()


def _heaviest(settings: Settings) -> str:
    return "lm" if "lm" in settings.optimisers else "adam"


def point_counts(context: Context, parameters: int, cells: int, optimiser: str) -> dict[str, int]:
    settings = context.settings
    usual = max(500, 2 * parameters // cells) if optimiser == "lm" else 2000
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
    counts = point_counts(context, parameters, cells, _heaviest(context.settings))
    points = cells * counts["interior"] + counts["boundary"] + counts["initial"] + cells * counts["interface"]
    rows = points * len(context.problem.fields)
    needed = 100.0 * points * (len(context.problem.symbols) + 4) + 1000.0 * parameters
    needed += 24.0 * rows * parameters * (context.settings.weighting == "ntk")
    if "lm" in context.settings.optimisers:
        needed += 16.0 * rows * (parameters + rows) if rows < 0.8 * parameters else 24.0 * parameters**2 / cells**0.5
    if needed > context.memory:
        size = f"{parameters:,} parameters at {points:,} points need about {needed / 1e9:.3g} GB"
        raise PdesymError(
            f"{size}, and {context.memory / 1e9:.3g} GB may be used: lower `hidden` or `points`, or raise `memory`"
        )


def validated(context: Context, network: Network, sizes: Array) -> tuple[float, Position]:
    """The root mean square on fresh points, and the line that holds most of it."""
    counts = {"interior": 2000, "boundary": 1000, "initial": 500, "interface": 200}
    samples = LeastSquares(context).validation(network, Scatter(counts, context.rng))
    lines, squares = squares_by_line(Objective(context.terms, samples, network, sizes).start)
    return max(1e-16, float(np.sqrt(squares.sum()))), lines[int(squares.sum(1).argmax())]
