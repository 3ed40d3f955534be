"""One fit of Chebyshev polynomials on given cells, and its residuals at points that it has not seen."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Position
from pdesym.methods.collocation.events import Firing
from pdesym.methods.collocation.least_squares import LeastSquares, Samples, sampler_for, squares_by_line
from pdesym.methods.collocation.mass import MassMatrix, Stability, moments
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.training.evidence import Evidence, evidence
from pdesym.training.inference import standard_errors
from pdesym.training.linearisation import Linearisation
from pdesym.training.loop import train
from pdesym.training.objective import Objective
from pdesym.training.optimisers import LevenbergMarquardt, Optimiser

Networks = tuple[Chebyshev, ...]
"""One, or one for each eigenmode."""
HEAVY = 1.5e9
"""Multiplications in a fit's factorisation, roughly, from which several threads pay."""
FAINT = 1e-2
"""A field's size is never taken as less than this part of what was expected."""
LEVEL = 0.1
"""Nor as less than this part of its mean."""
SIZES = 1e-150, 1e150
"""Between these its square is a float."""
RELOCATIONS, SETTLED = 25, 1e-6
"""A place that depends on the solution is linearised anew, until the parameters move by less than this."""


@dataclass(frozen=True)
class Minimum:
    """What an optimiser or an eigenvalue solver leaves."""

    networks: Networks
    uncertainties: Array
    training_residuals: Array
    """The root mean square in each cell, relative to the fields' sizes."""
    converged: bool = True
    misfit: float = 0.0
    """The same of the data."""
    evidence: Evidence | None = None


@dataclass
class Fit:
    fitter: "Fitter"
    minimum: Minimum
    networks: Networks
    samples: Samples
    linearisation: Linearisation | None
    """Most of a fit's memory. It is let go once the fit is rejected, or its stability is known."""
    quadrature_error: float
    residuals: Array
    """The root mean square in each cell at the validation points, relative to the fields' sizes."""
    worst_equations: list[Position]
    mass: MassMatrix
    firing: Firing | None = None
    """In a time slab. The fit stands only up to that."""

    @property
    def network(self) -> Chebyshev:
        return self.networks[0]

    @property
    def residual(self) -> float:
        return float(np.linalg.norm(self.residuals * self.fitter.importance(self.network.mesh)))

    def record(self) -> None:
        cells, parameters = len(self.network.mesh), len(self.network.theta)
        self.fitter.context.monitor.record(residual=self.residual, cells=cells, parameters=parameters)

    @cached_property
    def stability(self) -> Stability:
        linearisation, self.linearisation = self.linearisation, None
        assert linearisation
        with threads(threads_for(self.fitter.context, self.network)):
            return self.mass.stability(linearisation)


@dataclass(frozen=True, kw_only=True)
class Fitter(ABC):
    system: LeastSquares
    previous: Chebyshev | None = None
    """The solution up to `start`, where this one takes over."""
    start: float | None = None
    data_weight: float = 1
    accuracy: float = 0.05
    """A Gauss-Newton step that moves the residuals by less than this part of their size is the last."""
    exponent: float = 1 / 2
    """A cell's residual counts by this power of its volume. At a half they add up to a root mean square."""

    @property
    def context(self) -> Context:
        return self.system.context

    @property
    def initial(self) -> Model | None:
        """The state at `start`."""
        return self.previous

    @abstractmethod
    def minimise(self, guesses: Networks, samples: Samples, mass: MassMatrix) -> tuple[Minimum, Linearisation]: ...

    def importance(self, mesh: BoxMesh) -> Array:
        return np.asarray(mesh.volumes**self.exponent)

    def fit(self, guesses: Networks) -> Fit:
        context, guess = self.context, guesses[0]
        with threads(threads_for(context, guess)):
            samples = self.system.sample(guess.mesh, sampler_for(context, guess, "training"), self._joint)
            mass = MassMatrix(context, guess)
            minimum, linearisation = self.minimise(guesses, samples, mass)
            networks = tuple(n.rescaled(self.scales(n, *moments(context, n))) for n in minimum.networks)
            error = max((batch.bound.error for batch in linearisation.objective.batches), default=0)
            return Fit(self, minimum, networks, samples, linearisation, error, *self.validate(networks), mass)

    def validate(self, networks: Networks) -> tuple[Array, list[Position]]:
        """For each cell: the root mean square of the residuals at other points, and the line that holds most of it."""
        points = self.system.validation(networks[0], sampler_for(self.context, networks[0], "validation"), self._joint)
        checks = [squares_by_line(self.system.objective(n, points, self.initial).start) for n in networks]
        lines, squares = checks[0][0], np.max([squares for _, squares in checks], 0)
        return np.sqrt(squares.sum(0)), [lines[row] for row in squares.argmax(0)]

    def scales(self, network: Chebyshev, mean: Array, deviation: Array, least: Array | None = None) -> Scales:
        expected = self.context.scales
        size = np.max([deviation, LEVEL * np.abs(mean), FAINT * expected.size if least is None else least], 0)
        unknown = np.maximum(np.abs(network.constants.cpu().numpy()), expected.unknown)
        return replace(network.scales, size=np.nan_to_num(size, nan=1).clip(*SIZES), unknown=unknown)

    @property
    def _joint(self) -> float | None:
        return self.start if self.previous else None

    def _trained(
        self, guess: Chebyshev, samples: Samples, newton: LevenbergMarquardt, optimiser: Optimiser, steps: int
    ) -> tuple[Minimum, Linearisation]:
        """`optimiser` is `newton`, or leads up to it."""
        context = self.context
        for _ in range(RELOCATIONS):
            objective = self._finite_start(guess, samples)
            state, converged = train(objective, optimiser, context.weighting, context.monitor, steps)
            moved, guess = float((state.theta - guess.theta).abs().max()), guess.at(state.theta)
            if not any(batch.bound.kernel.is_located for batch in objective.batches) or moved < SETTLED:
                break
        linearisation = newton.linearisation or Linearisation(state, tick=context.monitor.tick)
        losses = [loss for t, loss in zip(objective.terms, state.losses.tolist()) if t.term.observations]
        misfit = float(np.sqrt(sum(losses) / len(guess.mesh))) / self.data_weight
        residuals, errors = np.sqrt(squares_by_line(state)[1].sum(0)), standard_errors(linearisation, state)
        found = evidence(linearisation, state) if self.system.penalty and linearisation.is_regular else None
        return Minimum((guess,), errors, residuals, converged, misfit, found), linearisation

    def _finite_start(self, guess: Chebyshev, samples: Samples) -> Objective:
        """Where the guess makes a residual undefined, flat fields take its place: as they are if they solve it."""
        objective = self.system.balanced(guess, samples, self.initial, self.data_weight)
        for attempt, lift in enumerate(() if objective.start.losses.isfinite().all() else (0, FAINT, -FAINT, 0)):
            flat = Chebyshev.flat(guess.mesh, guess.scales, guess.basis, self.context.guesses)
            flat.coefficients[:, :, 0] = lift
            objective = self.system.balanced(flat, samples, self.initial, self.data_weight)
            if (loss := float(objective.start.losses.sum())) == 0 or (attempt and loss < np.inf):
                break
        objective.require_finite(objective.start)
        return objective


def work_of(network: Chebyshev) -> float:
    return float(network.block) ** 2 * len(network.theta)


def threads_for(context: Context, network: Chebyshev) -> int:
    return context.threads if work_of(network) > HEAVY else 1


def threaded_algebra(context: Context, objective: Objective) -> Callable[[], AbstractContextManager[None]] | None:
    """For a perceptron. Its passes stay on one thread: on busy cores each short operation waits for a time slice."""
    is_heavy = objective.row_count * objective.network.block**2 / 2 > HEAVY
    return partial(threads, context.threads) if is_heavy and context.threads > 1 else None


def fits_in_memory(context: Context, network: Chebyshev) -> bool:
    """With its Gram matrix and factor, and those of a finer fit. Cells in a row fill in less than cells in a grid."""
    cells, directions = len(network.mesh), int((np.ptp(network.mesh.boxes[:, 0], axis=0) > 0).sum())
    blocks = cells * (4 if directions < 2 else min(cells + 1, 8 * directions + np.sqrt(cells)))
    if not (fits := bool(16 * network.block**2 * blocks <= context.memory)):
        context.monitor.limit = "memory"
    return fits
