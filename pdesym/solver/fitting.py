"""One fit of Chebyshev units on given cells, and its residuals at points that it has not seen."""

from dataclasses import dataclass

import numpy as np

from pdesym.errors import Position
from pdesym.problem.shapes import Array
from pdesym.solver.devices import threads
from pdesym.solver.eigen import eigenpairs
from pdesym.solver.gauge import Gauge, Stability
from pdesym.solver.inference import standard_errors
from pdesym.solver.workshop import Workshop
from pdesym.training.continuation import Continuation
from pdesym.training.linearisation import Linearisation
from pdesym.training.loop import train
from pdesym.training.networks.base import Scales
from pdesym.training.networks.chebyshev import Chebyshev
from pdesym.training.objective import Objective, State
from pdesym.training.optimisers import LevenbergMarquardt
from pdesym.training.sampling import GaussGrid, Rows, Sampler, Scatter

GRID_DIMENSIONS = 3
"""Up to this many coordinates the points are Gauss grids; past it they are scattered."""
HEAVY = 1.5e9
"""Multiplications in a fit's factorisation, roughly, from which several threads pay."""
UNDEFINED = 1e3
"""Stands for a residual that is not a finite number."""


@dataclass(frozen=True)
class Window:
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
    window: Window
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
    drawn: list[Rows]
    gauge: Gauge
    measured: Linearisation | Stability
    quadrature_error: float
    """The largest that is left in an integral of the equations, relative to that of its absolute value."""

    @property
    def network(self) -> Chebyshev:
        return self.networks[0]

    def stability(self) -> Stability:
        """The first call lets go of the factorisation, which is most of a fit's memory."""
        if isinstance(self.measured, Linearisation):
            self.measured = self.gauge.stability(self.measured)
        return self.measured


def fit(
    shop: Workshop, guesses: tuple[Chebyshev, ...], window: Window, trust: float = 1.0, accuracy: float = 0.05
) -> Fit:
    with threads(threads_for(shop, guesses[0])):
        return _fit(shop, guesses, window, trust, accuracy)


def work_of(network: Chebyshev) -> float:
    return float(network.block) ** 2 * len(network.theta)


def threads_for(shop: Workshop, network: Chebyshev) -> int:
    return shop.threads if work_of(network) > HEAVY else 1


def _fit(shop: Workshop, guesses: tuple[Chebyshev, ...], window: Window, trust: float, accuracy: float) -> Fit:
    began, guess = shop.monitor.elapsed(), guesses[0]
    start = window.start if window.previous else None
    drawn = shop.draw(guess.mesh, sampler_for(shop, guess, "training"), start)
    gauge = Gauge(shop, guess, sampler_for(shop, guess, "gauge"))
    if shop.problem.is_eigenproblem:
        networks, system, spread = eigenpairs(shop, guesses, drawn, gauge)
        settled, misfit, seen = True, 0.0, np.full(len(guess.mesh), np.inf)
    else:
        objective = _finite_start(shop, guess, drawn, window, trust)
        assert isinstance(objective.network, Chebyshev)
        guess = objective.network
        optimiser = LevenbergMarquardt(
            shop.monitor.tick, accuracy=accuracy, shortest=0.01 if window.axis is None else 0.15
        )
        is_flat = window.axis is None and shop.may_stray and _is_flat(guess)
        leader = Continuation(optimiser, lambda v: float(gauge.values(v).norm())) if is_flat else optimiser
        state, settled = train(
            objective, leader, shop.weighting, shop.monitor, 70 if is_flat else 30 if window.axis is None else 7
        )
        system = optimiser.linearisation or Linearisation(
            state, state.theta.new_ones(len(shop.terms)), shop.monitor.tick
        )
        networks = (guess.at(state.theta),)
        misfit = (
            sum(loss for t, loss in zip(shop.terms, state.losses.tolist()) if t.term.readings) ** 0.5
            / trust
            / len(guess.mesh) ** 0.5
        )
        spread, seen = standard_errors(system, state), np.sqrt(squares_by_line(state)[1].sum(0))
    networks = tuple(network.rescaled(_scales(shop, network, gauge, window)) for network in networks)
    residuals, blame = inspect(shop, networks, window)
    return Fit(
        networks,
        window,
        trust,
        misfit,
        settled,
        residuals,
        seen,
        blame,
        shop.monitor.elapsed() - began,
        spread,
        drawn,
        gauge,
        system,
        max((batch.stencil.error for batch in system.objective.batches), default=0.0),
    )


def inspect(shop: Workshop, networks: tuple[Chebyshev, ...], window: Window) -> tuple[Array, list[Position]]:
    """For each cell: the root mean square of the residuals at unseen points, and the line that holds most of it."""
    start = window.start if window.previous else None
    unseen = shop.unseen(networks[0], sampler_for(shop, networks[0], "check"), start)
    checks = [squares_by_line(shop.objective(network, unseen, window.previous).start) for network in networks]
    lines, squares = checks[0][0], np.max([squares for _, squares in checks], 0)
    return np.sqrt(squares.sum(0)), [lines[row] for row in squares.argmax(0)]


def _finite_start(shop: Workshop, guess: Chebyshev, drawn: list[Rows], window: Window, trust: float) -> Objective:
    """Where the guess makes a residual undefined, flat fields take its place: as they are if they solve the problem."""
    objective = shop.objective(guess, drawn, window.previous, trust, kind=shop.kind_for(guess.mesh))
    if bool(objective.start.losses.isfinite().all()):
        return objective
    for attempt, lift in enumerate((0.0, 1e-2, -1e-2, 0.0)):
        flat = Chebyshev.flat(guess.mesh, guess.scales, guess.basis, shop.guesses)
        flat.coefficients[:, :, 0] = lift
        objective = shop.objective(flat, drawn, window.previous, trust, kind=shop.kind_for(guess.mesh))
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


def _scales(shop: Workshop, network: Chebyshev, gauge: Gauge, window: Window) -> Scales:
    """A size is the field's variation, unless that is small beside its level or beside what was expected."""
    mean, deviation = gauge.moments(network)
    least = 1e-2 * shop.scales.size if window.least is None else window.least
    size = np.where(shop.relative, np.hypot(mean, deviation), np.max([deviation, 0.1 * np.abs(mean), least], 0))
    unknown = np.maximum(np.abs(network.constants.cpu().numpy()), shop.scales.unknown)
    offset = np.where(shop.relative, 0, network.scales.offset)
    return Scales(offset, np.nan_to_num(size, nan=1.0).clip(1e-150, 1e150), unknown)


def sampler_for(shop: Workshop, network: Chebyshev, purpose: str) -> Sampler:
    degrees, units = network.basis.degrees, len(network.basis)
    if len(degrees) > GRID_DIMENSIONS:
        count = {"training": 2 * units + 100, "check": units // 2 + 1000, "gauge": units // 2 + 500}[purpose]
        counts = {
            "interior": count,
            "boundary": count + 50 * len(degrees),
            "initial": count // 2,
            "interface": count // 2,
        }
        return Scatter(counts, shop.rng, "edges" if purpose == "training" else "even")
    if purpose != "check":
        return GaussGrid((degrees + 2).tolist())
    dense = min(100, int((2000 / len(network.mesh)) ** (1 / len(degrees))))
    return GaussGrid(np.maximum(degrees + 5, dense).tolist())
