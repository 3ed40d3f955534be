"""Fit and refine one window, or a whole steady problem, until its residuals meet a target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdesym.problem.shapes import Array
from pdesym.solver.fitting import GRID_DIMENSIONS, Fit, Window, fit
from pdesym.solver.growth import Grower
from pdesym.solver.refinement import THINNEST, Networks, Refiner, volumes
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Flags
from pdesym.training.networks.chebyshev import Chebyshev

ROUNDING = 3e-14
"""No residual is asked to be smaller."""
ROUGH = 1e-2
"""A nonlinear fit with a larger residual may lie near another solution, or none, so the next one starts afresh."""
SHOCK = 2e-3
PATIENCE = 14
"""Steps in which the residual must halve."""


def refiner_for(shop: Workshop) -> Refiner | Grower:
    return Refiner(shop) if len(shop.problem.symbols) <= GRID_DIMENSIONS else Grower(shop)


def residual_of(shop: Workshop, fit: Fit) -> float:
    """The cells' residuals as one figure."""
    return float(np.linalg.norm(fit.residuals * importance(shop, fit)))


def importance(shop: Workshop, fit: Fit) -> Array:
    """What each cell's residual counts for.

    Data that disagree at a corner can never be resolved, so a PDE's residual counts less close to where it starts.
    """
    window, weight = fit.window, 1.0
    if window.axis is not None and len(shop.problem.symbols) > 1:
        weight = abs(window.end_of(fit.network) - window.origin) / np.ptp(shop.problem.bounds[:, window.axis])
    return np.asarray(weight**0.5 * volumes(fit) ** window.exponent)


def unresolved(shop: Workshop, fit: Fit) -> Flags:
    """Cells clear of the boundary whose own residual is large. However small, such a cell may hold a shock.

    Where a shock goes depends on what happens inside it, so it cannot be left to the small weight of its cell.
    """
    mesh, window = fit.network.mesh, fit.window
    if window.axis is None or window.start == window.origin or shop.is_linear:
        return np.zeros(len(mesh), bool)
    walls = np.delete(mesh.boxes == shop.problem.bounds, [window.axis, *shop.periodic_axes], 2).any((1, 2))
    return np.asarray((fit.residuals > SHOCK) & ~walls & ~shop.domain.cut(mesh))


def adapt(
    shop: Workshop, guesses: Networks, window: Window, target: float, first: Fit | None, offer: Callable[[Fit], None]
) -> Fit:
    """The first fit that meets the target, or the last one that could be afforded. `first` is a fit of the guesses."""
    refiner, target = refiner_for(shop), max(target, ROUNDING)
    # With noisy data the equations are a constraint, so the data count for less and less.
    least_trust = float(np.clip(0.1 * target**0.5, 1e-4, 1e-2)) if shop.problem.data else 1.0
    trust, residuals, start = first.trust if first else 1.0, list[float](), guesses
    shrink, at_corner = 1.0, window.start == window.origin and len(shop.problem.symbols) > 1
    while True:
        current, first = first or fit(shop, guesses, window, trust), None
        residuals.append(residual_of(shop, current))
        network, urgent = current.network, unresolved(shop, current)
        shop.monitor.record(residual=residuals[-1], cells=len(network.mesh), parameters=len(network.theta))
        offer(current)
        if at_corner and window.axis is not None and current.settled and residuals[-1] < 0.1:
            # What a short window holds at first says little about how large the fields will be.
            window = replace(
                window, least=np.maximum(0.5 * network.scales.size, 0 if window.least is None else window.least)
            )
        if trust > least_trust:
            guesses, trust = current.networks, max(least_trust, trust / 30)
            continue
        if residuals[-1] <= target and not urgent.any():
            return current
        stalled = len(residuals) > PATIENCE and min(residuals[-PATIENCE:]) > min(residuals[:-PATIENCE]) / 2
        if (
            stalled and not (urgent.any() and len(residuals) < 4 * PATIENCE)
        ) or 10 * current.seconds > shop.monitor.left():
            return current
        unexplained = window.axis is not None and refiner.tails(current).max() < 1e-3 * current.residuals.max()
        if window.axis is not None and (not current.settled or unexplained) and residuals[-1] > 100 * ROUNDING:
            guesses, shrink = (start[0].on_basis(network.basis).on_mesh(network.mesh),), 0.3
        elif step := refiner.step(current, residuals[-1], target, urgent):
            # Near a corner in the data, space halves as time quarters.
            guesses, shrink = step[0], 1.0 if not step[1] else 0.25 if at_corner and shrink < 1 else 0.5
            if shop.may_stray and (not current.settled or residuals[-1] > ROUGH):
                guesses = (shop.first_guess(guesses[0].mesh, guesses[0].basis),)
        else:
            return current
        if shrink < 1:
            end = window.start + shrink * (window.end_of(network) - window.start)
            assert window.axis is not None
            if abs(end - window.start) < THINNEST * max(
                abs(end), 1e-6 * np.abs(shop.problem.bounds[:, window.axis]).max()
            ):
                return current
            guesses = (guesses[0].on_mesh(guesses[0].mesh.spanning(window.axis, (window.start, end))),)
        if 2 * memory_needed(guesses[0]) > shop.memory:
            return current
        del current


def memory_needed(network: Chebyshev) -> float:
    """In bytes, for the Gram matrix and its factor. Cells in a row fill in less than cells in a grid."""
    cells = len(network.mesh)
    directions = int((np.ptp(network.mesh.boxes[:, 0], axis=0) > 0).sum())
    return 8.0 * network.block**2 * cells * (4 if directions < 2 else min(cells + 1, 8 * directions + cells**0.5))
