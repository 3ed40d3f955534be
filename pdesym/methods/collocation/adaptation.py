"""Fit and refine one window, or a whole steady problem, until its residuals meet a target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdesym.arrays import Array, Flags
from pdesym.methods.collocation.fitting import GRID_DIMENSIONS, Fit, TimeSlab, fit, work_of
from pdesym.methods.collocation.refinement import THINNEST, Networks, Refiner, volumes
from pdesym.methods.collocation.sparse import Grower
from pdesym.models.chebyshev import Chebyshev
from pdesym.solver.context import Context

ROUNDING = 3e-14
"""No residual is asked to be smaller."""
ROUGH = 1e-2
"""A nonlinear fit with a larger residual may lie near another solution, or none, so the next one starts afresh."""
SECOND_START = 2000
"""Parameters up to which starting afresh is cheap enough to do as a precaution."""
SHOCK = 2e-3
PATIENCE = 14
"""Steps in which the residual must halve."""
DECAY = 1e-3
"""The most by which a field that is followed in relative terms may fall within one window."""


def refiner_for(context: Context) -> Refiner | Grower:
    return Refiner(context) if len(context.problem.symbols) <= GRID_DIMENSIONS else Grower(context)


def residual_of(context: Context, fit: Fit) -> float:
    """The cells' residuals as one figure."""
    return float(np.linalg.norm(fit.residuals * importance(context, fit)))


def importance(context: Context, fit: Fit) -> Array:
    """What each cell's residual counts for.

    Data that disagree at a corner can never be resolved, so a PDE's residual counts less close to where it starts.
    """
    slab, weight = fit.slab, 1.0
    if slab.axis is not None and len(context.problem.symbols) > 1:
        weight = abs(slab.end_of(fit.network) - slab.origin) / np.ptp(context.problem.bounds[:, slab.axis])
    return np.asarray(weight**0.5 * volumes(fit) ** slab.exponent)


def unresolved(context: Context, fit: Fit) -> Flags:
    """Cells clear of the boundary whose own residual is large. However small, such a cell may hold a shock.

    Where a shock goes depends on what happens inside it, so it cannot be left to the small weight of its cell.
    """
    mesh, slab = fit.network.mesh, fit.slab
    if slab.axis is None or slab.start == slab.origin or context.is_linear:
        return np.zeros(len(mesh), bool)
    walls = np.delete(mesh.boxes == context.problem.bounds, [slab.axis, *context.periodic_axes], 2).any((1, 2))
    return np.asarray((fit.residuals > SHOCK) & ~walls & ~context.domain.cut(mesh))


def adapt(
    context: Context, guesses: Networks, slab: TimeSlab, target: float, first: Fit | None, offer: Callable[[Fit], None]
) -> Fit:
    """The first fit that meets the target, or the last one that could be afforded. `first` is a fit of the guesses."""
    refiner, target, start = refiner_for(context), max(target, ROUNDING), guesses[0]
    trust, residuals, shrink = first.trust if first else 1.0, list[float](), 1.0
    at_corner = slab.axis is not None and slab.start == slab.origin and len(context.problem.symbols) > 1
    while True:
        current, first = first or fit(context, guesses, slab, trust), None
        residual, network, urgent = residual_of(context, current), current.network, unresolved(context, current)
        residuals.append(residual)
        context.monitor.record(residual=residual, cells=len(network.mesh), parameters=len(network.theta))
        offer(current)
        if at_corner and current.settled and residual < 0.1:
            # What a short window holds at first says little about how large the fields will be.
            least = 0.5 * network.scales.size
            slab = replace(slab, least=least if slab.least is None else np.maximum(least, slab.least))
        # A residual far above the last coefficients is not for want of resolution.
        excess = current.residuals.max() / max(refiner.tails(current).max(), 1e-300)
        if lighter := _with_less_trust(context, current, target, excess):
            first, trust = lighter, lighter.trust
            continue
        if _has_decayed(context, current) and len(residuals) < PATIENCE:
            guesses = shortened(context, network, slab, 0.5)
            if guesses:
                continue
        if (residual <= target and not urgent.any()) or work_of(network) > context.most_work:
            return current
        # The first estimate needs a fit or two of its own, and it is worth more than a finer solution without one.
        if not context.best.is_assessed and 10 * current.seconds > context.monitor.left() and residual < ROUGH:
            return current
        is_stiff = slab.axis is not None and len(context.problem.symbols) == 1 and residual > ROUGH
        if _is_stalled(residuals) and not is_stiff and not (urgent.any() and len(residuals) < 4 * PATIENCE):
            return current
        if slab.axis is not None and (not current.settled or excess > 1e3) and residual > 100 * ROUNDING:
            guesses, shrink = (start.on_basis(network.basis).on_mesh(network.mesh),), 0.3
        elif step := refiner.step(current, residual, target, urgent):
            # Near a corner in the data, space halves as time quarters.
            guesses, shrink = step[0], 1.0 if not step[1] else 0.25 if at_corner and shrink < 1 else 0.5
            if context.may_stray and (
                not current.settled or (residual > ROUGH and len(guesses[0].theta) < SECOND_START)
            ):
                guesses = (context.first_guess(guesses[0].mesh, guesses[0].basis),)
        else:
            return current
        if shrink < 1:
            guesses = shortened(context, guesses[0], slab, shrink)
        if not guesses:
            return current
        if 2 * memory_needed(guesses[0]) > context.memory:
            context.monitor.limit = "memory"
            return current
        del current


def late_sizes(current: Fit) -> Array:
    """Each field's root mean square over the last fifth of a window."""
    slab, network = current.slab, current.network
    (low, high), end = network.mesh.bounds, slab.end_of(network)
    x = np.random.default_rng(0).uniform(low, high, (64, len(low)))
    x[:, slab.axis] = end + 0.2 * (x[:, slab.axis] - end)
    return network.values(len(network.scales.size), x).square().mean(1).sqrt().cpu().numpy()


def _has_decayed(context: Context, current: Fit) -> bool:
    if not context.relative.any():
        return False
    late = late_sizes(current)
    return bool((context.relative & (late > 0) & (late < DECAY * current.network.scales.size)).any())


def _is_stalled(residuals: list[float]) -> bool:
    """A small residual that stops falling has met rounding. A large one may only need more refinement."""
    patience = PATIENCE if min(residuals) > 1e-8 else 4
    return len(residuals) > patience and min(residuals[-patience:]) > min(residuals[:-patience]) / 2


def _with_less_trust(context: Context, current: Fit, target: float, excess: float) -> Fit | None:
    """Noisy data count for less and less, until the equations are a constraint.

    If that worsens the misfit, it is not noise: the unknowns would bend to suit cells that are still too coarse.
    """
    least = float(np.clip(0.1 * target**0.5, 1e-4, 1e-2))
    if current.trust <= least or current.trust * current.misfit <= target:
        return None
    lighter = fit(context, current.networks, current.slab, max(least, current.trust / 10))
    is_resolved = excess > 30 or residual_of(context, current) < target
    return lighter if is_resolved or lighter.misfit < 3 * current.misfit else None


def shortened(context: Context, network: Chebyshev, slab: TimeSlab, factor: float) -> Networks:
    """Empty if the window would be too short for its coordinate's precision."""
    assert slab.axis is not None
    end = slab.start + factor * (slab.end_of(network) - slab.start)
    if abs(end - slab.start) < THINNEST * max(abs(end), 1e-6 * np.abs(context.problem.bounds[:, slab.axis]).max()):
        return ()
    return (network.on_mesh(network.mesh.spanning(slab.axis, (slab.start, end))),)


def memory_needed(network: Chebyshev) -> float:
    """In bytes, for the Gram matrix and its factor. Cells in a row fill in less than cells in a grid."""
    cells = len(network.mesh)
    directions = int((np.ptp(network.mesh.boxes[:, 0], axis=0) > 0).sum())
    return 8.0 * network.block**2 * cells * (4 if directions < 2 else min(cells + 1, 8 * directions + cells**0.5))
