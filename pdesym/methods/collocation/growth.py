"""A perceptron that starts small, and gains neurons and points whenever its training stalls."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from pdesym.arrays import Array
from pdesym.errors import Position
from pdesym.methods.collocation.fitting import threaded_algebra
from pdesym.methods.collocation.greedy import with_best_neurons
from pdesym.methods.collocation.least_squares import Pooled, squares_by_line
from pdesym.models.base import Model
from pdesym.models.network import Network
from pdesym.models.perceptron import Perceptron
from pdesym.training.batches import Batch
from pdesym.training.inference import standard_errors
from pdesym.training.loop import iterate
from pdesym.training.objective import Objective
from pdesym.training.optimisers import LevenbergMarquardt
from pdesym.training.sampling import CollocationPoints, Scatter

STEPS = 15
"""Between two draws of points."""
WINDOW, STALL = 4, 0.75
"""One hidden layer gains more from new neurons once so many steps leave this part of the residual."""
SPAN, SLOW = 1.5, 0.8
"""Several gain more from many cheap steps, until this factor on the work leaves this part."""
OVERFIT = 2
"""A residual this many times larger at other points asks for more points, not more neurons."""
WIDER = 1.6
"""The factor on the parameters or the points at each growth."""
PEAK, PEAK_WEIGHT, PEAK_ROUNDS = 5, 2, 3
"""A validation point joins the training points by a chance of its excess residual over this, for some rounds."""
FEWEST_POINTS, MOST_POINTS = 200, 6000
PASSES = 150
"""What a step's passes through a network cost for each parameter and channel, beside one entry of its Gram matrix."""
OVERHEAD = 5e7
"""What a step costs beside its Gram matrix, in multiplications."""


class LevelObjective(Objective):
    """A row's own scale is large inside a front, which would leave the front's position hardly held."""

    def _levelled(self, batch: Batch, scale: Tensor) -> Tensor:
        return super()._levelled(batch, scale.fmin(2 * scale.nanmedian(2, keepdim=True).values))


@dataclass(frozen=True)
class Validation:
    residual: float
    worst_equation: Position
    peaks: list[CollocationPoints]
    """For each term, points drawn with a chance that follows the residual's excess over its mean."""


@dataclass(frozen=True)
class Slab:
    """Where a network is fitted: the whole domain, or a range of time that follows another model's."""

    system: Pooled
    sizes: Array
    previous: Model | None = None
    start: float | None = None
    data_weight: float = 1

    def counts(self, points: int) -> dict[str, int]:
        dimension = len(self.system.context.problem.symbols)
        side = max(16, int(points ** (1 - 1 / dimension)))
        sides = min(points, 2 * side * len(self.system.context.problem.space))
        return {"interior": points, "boundary": sides, "initial": min(points // 2, 2 * side), "interface": side}

    def validated(self, network: Network, points: int) -> Validation:
        rng = self.system.context.rng
        pool = self.system.validation(network, Scatter(self.counts(3 * points), rng), self.start)
        state = self.system.objective(network, pool, self.previous, 1, self.sizes, LevelObjective).start
        lines, squares = squares_by_line(state)
        peaks = [p.take(p.cell[:0]).unmarked() for p in self.system.pooled(pool)]
        for batch, r in zip(state.objective.batches if not state.objective.shared else (), state.residuals):
            sizes = r.nan_to_num(0, 0, 0).norm(dim=0).cpu().numpy()
            excess = (sizes / (sizes.mean() or 1) - 2).clip(0)
            chosen = batch.rows.take(np.flatnonzero(rng.random(len(sizes)) < excess / PEAK)).unmarked()
            peaks[batch.term] += replace(chosen, weight=PEAK_WEIGHT * chosen.weight)
        residual = float(np.sqrt(squares.sum() / len(network.mesh)))
        return Validation(max(residual, 1e-16), lines[int(squares.sum(1).argmax())], peaks)


@dataclass
class Growth:
    slab: Slab
    network: Perceptron
    points: int = FEWEST_POINTS
    damping: float = 1e-3
    work: float = 0
    """Multiplications so far, roughly."""
    history: list[tuple[float, float]] = field(default_factory=list)
    """The work and the validation residual after each round."""
    recent: deque[Validation] = field(default_factory=lambda: deque(maxlen=PEAK_ROUNDS))
    is_stalled: bool = True
    widened_at: float = 0
    uncertainties: Array | None = None

    @property
    def residual(self) -> float:
        return self.recent[-1].residual if self.recent else math.inf

    @property
    def is_shallow(self) -> bool:
        return len(self.network.architecture.hidden[0]) == 1

    @property
    def next_work(self) -> float:
        """The work after another round, roughly."""
        last = self.work - (self.history[-2][0] if len(self.history) > 1 else 0)
        return self.work + last * (WIDER**3 if self.is_stalled else 1)

    def has_slowed(self, span: float, share: float) -> bool:
        """Whether more than this share of the least residual is left since the work was `span` times less."""
        earlier = min((residual for work, residual in self.history if work < self.work / span), default=math.inf)
        return min((residual for _, residual in self.history), default=0) > share * earlier

    def round(self, target: float) -> None:
        """Grow if need be, and train on fresh points until the residual meets the target or stalls."""
        slab, system, context = self.slab, self.slab.system, self.slab.system.context
        if self.is_stalled:
            self._widen()
        network = self.network
        rows = len(context.problem.fields) * len(network.mesh)
        self.points = min(max(self.points, 3 * len(network.theta) // (2 * rows)), MOST_POINTS)
        samples = system.pooled(system.sample(network.mesh, Scatter(slab.counts(self.points), context.rng), slab.start))
        for validation in self.recent:
            samples = [points + peaks for points, peaks in zip(samples, validation.peaks)]
        objective = system.objective(network, samples, slab.previous, slab.data_weight, slab.sizes, LevelObjective)
        objective.require_finite(objective.start)
        passes = PASSES * (1 if self.is_shallow else len(context.problem.symbols))
        cost = objective.row_count * network.block * (network.block + passes) / 2
        unit = float(np.max(network.scales.size / slab.sizes)) ** 2
        optimiser = LevenbergMarquardt(context.monitor.tick, self.damping * unit, least=1e-20 * unit)
        optimiser.threaded = threaded_algebra(context, objective)
        is_equation = network.theta.new_tensor([not t.term.observations for t in system.terms])
        losses = [float(objective.start.losses.sum())]
        for state, status, loss in iterate(objective, optimiser, context.weighting, context.monitor, STEPS):
            losses.append(loss)
            residual = math.sqrt(float(is_equation @ state.losses) / len(network.mesh))
            is_slow = self.is_shallow and len(losses) > WINDOW + 1 and loss > STALL**2 * losses[-1 - WINDOW]
            self.is_stalled = status != "moving" or is_slow
            if self.is_stalled or (OVERFIT * residual < target and not context.problem.data):
                break
        self.network, self.damping = network.at(state.theta), min(optimiser.damping / unit, 1.0)
        if context.problem.data and optimiser.linearisation:
            self.uncertainties = standard_errors(optimiser.linearisation, state)
        self.recent.append(slab.validated(self.network, self.points))
        self.work += (cost + OVERHEAD) * (len(losses) + 1)
        self.history.append((self.work, self.residual))
        self.is_stalled |= self.has_slowed(SPAN, SLOW) and self.work > SPAN * self.widened_at
        context.monitor.record(residual=self.residual, parameters=len(network.theta))
        if self.residual > OVERFIT * residual and self.points < MOST_POINTS:
            self.points, self.is_stalled = int(WIDER * self.points), False

    def _widen(self) -> None:
        network, context = self.network, self.slab.system.context
        shape, is_shallow, self.widened_at = network.architecture, self.is_shallow, self.work
        factor = WIDER if is_shallow else math.sqrt(WIDER)
        hidden = tuple(tuple(max(8, math.ceil(factor * width)) for width in widths) for widths in shape.hidden)
        wider = replace(shape, hidden=hidden)
        wide = Perceptron.random(network.mesh, network.scales, wider, network.constants, context.rng, network.base)
        self.network = wide.holding(network)
        if is_shallow and len(network.mesh) == 1:
            slab = self.slab
            sampler = Scatter(slab.counts(max(self.points, 3 * FEWEST_POINTS)), context.rng)
            samples = slab.system.sample(network.mesh, sampler, slab.start)
            objective = slab.system.objective(network, samples, slab.previous, slab.data_weight, slab.sizes)
            self.network = with_best_neurons(self.network, objective, context.rng)
