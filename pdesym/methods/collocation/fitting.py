"""One fit of Chebyshev units on given cells, and its residuals at points that it has not seen."""

from dataclasses import dataclass

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Position
from pdesym.methods.collocation.eigen import eigenpairs
from pdesym.methods.collocation.mass import MassMatrix, Stability
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.network import Scales
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.training.continuation import Continuation
from pdesym.training.inference import standard_errors
from pdesym.training.linearisation import Linearisation
from pdesym.training.loop import train
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import LevenbergMarquardt
from pdesym.training.sampling import CollocationPoints, GaussGrid, Sampler, Scatter

GRID_DIMENSIONS = 3
"""Up to this many coordinates the points are Gauss grids; past it they are scattered."""
HEAVY = 1.5e9
"""Multiplications in a fit's factorisation, roughly, from which several threads pay."""
UNDEFINED = 1e3
"""Stands for a residual that is not a finite number."""


@dataclass(frozen=True)
class TimeSlab:
    """A range along the marching axis, from `start` in the direction `sign`. A problem solved whole has no axis."""

    axis: int | None = None
    start: float = 0.0
    sign: int = 1
    origin: float = 0.0
    """Where the conditions sit, or the last jump in the data."""
    previous: Chebyshev | None = None
    least: Array | None = None
    """The fields' sizes in the windows before."""
    exponent: float = 0.5
    """A cell's residual counts by this power of its volume. At 0.5 they add up to a root mean square."""

    def end_of(self, network: Chebyshev) -> float:
        return float(network.mesh.bounds[int(self.sign > 0), self.axis])


@dataclass
class Fit:
    networks: tuple[Chebyshev, ...]
    """One, or one for each eigenmode."""
    slab: TimeSlab
    trust: float
    misfit: float
    """The root mean square of the data's residuals, relative to the fields' sizes."""
    settled: bool
    """Whether the optimiser reached a minimum."""
    residuals: Array
    """The root mean square in each cell, relative to the fields' sizes."""
    seen: Array
    """The same at the training points."""
    blame: list[Position]
    """The line with the largest residual in each cell."""
    seconds: float
    spread: Array
    """For each unknown: its standard error, or an eigenvalue's distance from the next."""
    samples: list[CollocationPoints]
    mass: MassMatrix
    measured: Linearisation | Stability
    quadrature_error: float
    """The largest that is left in an integral of the equations, relative to that of its absolute value."""

    @property
    def network(self) -> Chebyshev:
        return self.networks[0]

    def stability(self) -> Stability:
        """The first call lets go of the factorisation, which is most of a fit's memory."""
        if isinstance(self.measured, Linearisation):
            self.measured = self.mass.stability(self.measured)
        return self.measured


def fit(
    context: Context, guesses: tuple[Chebyshev, ...], slab: TimeSlab, trust: float = 1.0, accuracy: float = 0.05
) -> Fit:
    with threads(threads_for(context, guesses[0])):
        return _fit(context, guesses, slab, trust, accuracy)


def work_of(network: Chebyshev) -> float:
    return float(network.block) ** 2 * len(network.theta)


def threads_for(context: Context, network: Chebyshev) -> int:
    return context.threads if work_of(network) > HEAVY else 1


def _fit(context: Context, guesses: tuple[Chebyshev, ...], slab: TimeSlab, trust: float, accuracy: float) -> Fit:
    began, guess = context.monitor.elapsed(), guesses[0]
    start = slab.start if slab.previous else None
    samples = context.sample(guess.mesh, sampler_for(context, guess, "training"), start)
    mass = MassMatrix(context, guess, sampler_for(context, guess, "mass"))
    if context.problem.is_eigenproblem:
        networks, system, spread = eigenpairs(context, guesses, samples, mass)
        settled, misfit, seen = True, 0.0, np.full(len(guess.mesh), np.inf)
    else:
        objective = _finite_start(context, guess, samples, slab, trust)
        assert isinstance(objective.network, Chebyshev)
        guess = objective.network
        optimiser = LevenbergMarquardt(
            context.monitor.tick, accuracy=accuracy, shortest=0.01 if slab.axis is None else 0.15
        )
        is_flat = slab.axis is None and context.may_stray and _is_flat(guess)
        leader = Continuation(optimiser, lambda v: float(mass.values(v).norm())) if is_flat else optimiser
        state, settled = train(
            objective, leader, context.weighting, context.monitor, 70 if is_flat else 30 if slab.axis is None else 7
        )
        system = optimiser.linearisation or Linearisation(
            state, state.theta.new_ones(len(context.terms)), context.monitor.tick
        )
        networks = (guess.at(state.theta),)
        misfit = (
            sum(loss for t, loss in zip(context.terms, state.losses.tolist()) if t.term.observations) ** 0.5
            / trust
            / len(guess.mesh) ** 0.5
        )
        spread, seen = standard_errors(system, state), np.sqrt(squares_by_line(state)[1].sum(0))
    networks = tuple(network.rescaled(_scales(context, network, mass, slab)) for network in networks)
    residuals, blame = inspect(context, networks, slab)
    return Fit(
        networks,
        slab,
        trust,
        misfit,
        settled,
        residuals,
        seen,
        blame,
        context.monitor.elapsed() - began,
        spread,
        samples,
        mass,
        system,
        max((batch.bound.error for batch in system.objective.batches), default=0.0),
    )


def inspect(context: Context, networks: tuple[Chebyshev, ...], slab: TimeSlab) -> tuple[Array, list[Position]]:
    """For each cell: the root mean square of the residuals at unseen points, and the line that holds most of it."""
    start = slab.start if slab.previous else None
    validation = context.validation(networks[0], sampler_for(context, networks[0], "check"), start)
    checks = [squares_by_line(context.objective(network, validation, slab.previous).start) for network in networks]
    lines, squares = checks[0][0], np.max([squares for _, squares in checks], 0)
    return np.sqrt(squares.sum(0)), [lines[row] for row in squares.argmax(0)]


def _finite_start(
    context: Context, guess: Chebyshev, samples: list[CollocationPoints], slab: TimeSlab, trust: float
) -> Objective:
    """Where the guess makes a residual undefined, flat fields take its place: as they are if they solve the problem."""
    objective = context.objective(guess, samples, slab.previous, trust, kind=context.kind_for(guess.mesh))
    if bool(objective.start.losses.isfinite().all()):
        return objective
    for attempt, lift in enumerate((0.0, 1e-2, -1e-2, 0.0)):
        flat = Chebyshev.flat(guess.mesh, guess.scales, guess.basis, context.guesses)
        flat.coefficients[:, :, 0] = lift
        objective = context.objective(flat, samples, slab.previous, trust, kind=context.kind_for(guess.mesh))
        if float(objective.start.losses.sum()) < (np.inf if attempt else 1e-300):
            break
    objective.require_finite(objective.start)
    return objective


def _is_flat(network: Chebyshev) -> bool:
    return float(network.coefficients.abs().max()) <= 1e-2


def squares_by_line(state: State) -> tuple[list[Position], Array]:
    """Each residual's position, and its sum of squares as [residual, cell]."""
    objective: Objective = state.objective
    starts = np.cumsum([0, *(len(t.term.residuals) for t in objective.terms)])
    sums = state.theta.new_zeros(starts[-1], len(objective.network.mesh))
    for batch, r in zip(objective.batches, state.residuals):
        squares = r.nan_to_num(UNDEFINED).clamp(-UNDEFINED, UNDEFINED).square()
        cells = r.new_tensor(batch.rows.cell).long()
        sums[starts[batch.term] : starts[batch.term + 1]].index_add_(1, cells, squares)
    return [p for t in objective.terms for p in t.term.positions], objective.total(sums).cpu().numpy()


def _scales(context: Context, network: Chebyshev, mass: MassMatrix, slab: TimeSlab) -> Scales:
    """A size is the field's variation, unless that is small beside its level or beside what was expected."""
    mean, deviation = mass.moments(network)
    least = 1e-2 * context.scales.size if slab.least is None else slab.least
    size = np.where(context.relative, np.hypot(mean, deviation), np.max([deviation, 0.1 * np.abs(mean), least], 0))
    unknown = np.maximum(np.abs(network.constants.cpu().numpy()), context.scales.unknown)
    offset = np.where(context.relative, 0, network.scales.offset)
    return Scales(offset, np.nan_to_num(size, nan=1.0).clip(1e-150, 1e150), unknown)


def sampler_for(context: Context, network: Chebyshev, purpose: str) -> Sampler:
    degrees, units = network.basis.degrees, len(network.basis)
    if len(degrees) > GRID_DIMENSIONS:
        count = {"training": 2 * units + 100, "check": units // 2 + 1000, "mass": units // 2 + 500}[purpose]
        counts = {
            "interior": count,
            "boundary": count + 50 * len(degrees),
            "initial": count // 2,
            "interface": count // 2,
        }
        return Scatter(counts, context.rng, "edges" if purpose == "training" else "even")
    if purpose != "check":
        return GaussGrid((degrees + 2).tolist())
    dense = min(100, int((2000 / len(network.mesh)) ** (1 / len(degrees))))
    return GaussGrid(np.maximum(degrees + 5, dense).tolist())
