"""One time slab: its fit, and its refinement until the residual meets a target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.methods.collocation.events import Firing, Jumped
from pdesym.methods.collocation.fitting import SIZES, Fit, Fitter, Minimum, Networks, fits_in_memory, work_of
from pdesym.methods.collocation.least_squares import LeastSquares, Samples
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.methods.collocation.refinement import PATIENCE, ROUGH, ROUNDING, SPILL, THINNEST, Refiner, is_stalled
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.ranges import TimeSlabs
from pdesym.problem.memory import has_memory
from pdesym.training.linearisation import Linearisation
from pdesym.training.optimisers import LevenbergMarquardt

SHOCK = 2e-3
"""A cell with a larger residual may hold a shock. Where that goes depends on what happens inside it, however thin."""
DECAY = 1e-3
"""The most by which a field that is followed in relative terms may fall within one slab."""
NEWTON_STEPS, SHORTEST = 7, 0.15
"""A slab that needs more steps, or steps damped further, is better shortened."""


@dataclass(frozen=True, kw_only=True)
class SlabFitter(Fitter):
    """For a slab that runs from `start` along `axis`, in the direction `sign`."""

    start: float
    axis: int
    sign: int
    origin: float
    """Where the conditions sit, or the last jump in the data."""
    relative: Flags
    least: Array | None = None
    """The fields' sizes in the slabs before."""
    fired: tuple[int, ...] = ()
    """The events that fire at the start."""

    @classmethod
    def first(cls, system: LeastSquares, sign: int, relative: Flags) -> Self:
        at = system.context.plan.direction
        assert at
        return cls(system=system, start=at.start, axis=at.axis, sign=sign, origin=at.start, relative=relative)

    def after(self, network: Chebyshev, is_at_a_jump: bool, firing: Firing | None = None) -> Self:
        end = firing.time if firing else self.end_of(network)
        origin, system = end if is_at_a_jump or firing else self.origin, self.system
        if has_memory(self.context.problem):
            system = replace(system, past=TimeSlabs(self.axis, (*(system.past.parts if system.past else ()), network)))
        fitter = replace(self, system=system, start=end, origin=origin, previous=network, least=network.scales.size)
        return replace(fitter, fired=firing.events if firing else ())

    @property
    def initial(self) -> Model | None:
        problem = self.context.problem
        if self.previous and self.fired:
            return Jumped(problem, self.previous, tuple(problem.events[number] for number in self.fired))
        return self.previous

    def start_of(self, network: Chebyshev) -> float:
        return float(network.mesh.bounds[int(self.sign < 0), self.axis])

    def end_of(self, network: Chebyshev) -> float:
        return float(network.mesh.bounds[int(self.sign > 0), self.axis])

    def shortened(self, network: Chebyshev, factor: float) -> Chebyshev | None:
        """None if the slab would be too short for its coordinate's precision."""
        end = self.start + factor * (self.end_of(network) - self.start)
        size = max(abs(end), np.sqrt(THINNEST) * np.abs(self.context.problem.bounds[:, self.axis]).max())
        if abs(end - self.start) < THINNEST * size:
            return None
        return network.on_mesh(network.mesh.spanning(self.axis, (self.start, end)))

    def minimise(self, guesses: Networks, samples: Samples, mass: MassMatrix) -> tuple[Minimum, Linearisation]:
        newton = LevenbergMarquardt(self.context.monitor.tick, accuracy=self.accuracy, shortest=SHORTEST)
        return self._trained(guesses[0], samples, newton, newton, NEWTON_STEPS)

    def importance(self, mesh: BoxMesh) -> Array:
        """Data that disagree at a corner can never be resolved, so a PDE's residual counts less close to its origin."""
        bounds = self.context.problem.bounds
        elapsed = np.abs(mesh.bounds[:, self.axis] - self.origin).max() / np.ptp(bounds[:, self.axis])
        return np.asarray(super().importance(mesh) * (np.sqrt(elapsed) if bounds.shape[1] > 1 else 1))

    def scales(self, network: Chebyshev, mean: Array, deviation: Array, least: Array | None = None) -> Scales:
        usual = super().scales(network, mean, deviation, self.least)
        size = np.where(self.relative, np.nan_to_num(np.hypot(mean, deviation), nan=1).clip(*SIZES), usual.size)
        return replace(usual, offset=np.where(self.relative, 0, usual.offset), size=size)


def slab_fits(
    slab: SlabFitter, first: Chebyshev | Fit, refiner: Refiner, target: float, most_work: float
) -> Iterator[Fit]:
    """Up to the first that meets the target, or the last that can be afforded."""
    fit = first if isinstance(first, Fit) else slab.fit((first,))
    start, step, residuals, was_shortened = first.network if isinstance(first, Fit) else first, None, [], False
    is_ode = len(slab.context.problem.symbols) == 1
    while True:
        residuals.append(fit.residual)
        fit.record()
        yield fit
        network, urgent, guess = fit.network, shocks(fit), None
        if slab.start == slab.origin and not is_ode and fit.minimum.converged and fit.residual < 10 * ROUGH:
            # What a short slab holds at first says little about how large the fields will be.
            slab = replace(slab, least=np.maximum(network.scales.size / 2, 0 if slab.least is None else slab.least))
        persists = (urgent.any() or (is_ode and fit.residual > ROUGH)) and len(residuals) < 4 * PATIENCE
        is_met = fit.residual <= target and not urgent.any()
        if len(residuals) < PATIENCE and _has_decayed(fit):
            guess = slab.shortened(network, 1 / 2)
        elif is_met or work_of(network) > most_work or (is_stalled(residuals) and not persists):
            return
        elif _has_diverged(fit, refiner):
            guess, was_shortened = slab.shortened(start.on_basis(network.basis).on_mesh(network.mesh), 1 / 3), True
        elif step := refiner.step(fit, target, step, urgent, slab.axis):
            # Near a corner in the data, space halves as time quarters. A stiff start is passed sooner, too.
            factor = 1 / 4 if was_shortened and slab.start == slab.origin else 1 / 2
            guess = slab.shortened(step.networks[0], factor) if step.shortens else step.networks[0]
            was_shortened = step.shortens
        if not guess or not fits_in_memory(slab.context, guess):
            return
        fit.linearisation = None
        fit = slab.fit((guess,))


def shocks(fit: Fit) -> Flags:
    """The cells of a nonlinear problem, clear of the boundary and of the start, that may hold one."""
    slab, mesh, problem = fit.fitter, fit.network.mesh, fit.fitter.context.problem
    assert isinstance(slab, SlabFitter)
    if slab.start == slab.origin or slab.context.is_linear:
        return np.zeros(len(mesh), bool)
    periodic = [axis for axis, x in enumerate(problem.symbols) if any(x in f.periodic for f in problem.fields)]
    walls = np.delete(mesh.boxes == problem.bounds, [slab.axis, *periodic], 2).any((1, 2))
    return np.asarray((fit.residuals > SHOCK) & ~walls & ~slab.context.domain.cut(mesh))


def late_sizes(fit: Fit) -> Array:
    """Each field's root mean square over the last fifth of a slab."""
    slab, network = fit.fitter, fit.network
    assert isinstance(slab, SlabFitter)
    (low, high), end = network.mesh.bounds, slab.end_of(network)
    x = np.random.default_rng(0).uniform(low, high, (64, len(low)))
    x[:, slab.axis] = end + (x[:, slab.axis] - end) / 5
    return network.values(len(network.scales.size), x).square().mean(1).sqrt().cpu().numpy()


def _has_decayed(fit: Fit) -> bool:
    assert isinstance(fit.fitter, SlabFitter)
    if not fit.fitter.relative.any():
        return False
    late = late_sizes(fit)
    return bool((fit.fitter.relative & (late > 0) & (late < DECAY * fit.network.scales.size)).any())


def _has_diverged(fit: Fit, refiner: Refiner) -> bool:
    """A residual far above the last coefficients is not for want of resolution."""
    is_lost = not fit.minimum.converged or fit.residuals.max() > SPILL**2 * refiner.decay(fit).max()
    return is_lost and fit.residual > 100 * ROUNDING
