"""One pass over the whole problem: a single adapted fit, or window after window from where the conditions sit."""

from dataclasses import replace

import numpy as np

from pdesym.solver.adaptation import (
    ROUNDING,
    SECOND_START,
    SHOCK,
    adapt,
    importance,
    refiner_for,
    residual_of,
    unresolved,
)
from pdesym.solver.diagnosis import unfinished
from pdesym.solver.fitting import GRID_DIMENSIONS, Fit, Window, fit
from pdesym.solver.outcome import Outcome
from pdesym.solver.refinement import Networks, layers
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Mesh, edges_between
from pdesym.training.model import Model, Windows
from pdesym.training.networks.chebyshev import Chebyshev


def share_of(shop: Workshop) -> float:
    """Of the target, what one window may use. Their errors add up, and a nonlinear problem may magnify them."""
    return 1.0 if not shop.plan.march else 0.25 if shop.is_linear else 0.1


def first_guess(shop: Workshop, mesh: Mesh) -> Chebyshev:
    return shop.first_guess(mesh, refiner_for(shop).first_basis())


def models_of(shop: Workshop, windows: list[Networks]) -> tuple[Model, ...]:
    """One model for each mode. Whatever range the windows have not reached is filled with the fields' offsets."""
    if not (march := shop.plan.march):
        return windows[0]
    parts = sorted((network for (network,) in windows), key=lambda network: network.mesh.bounds[0, march.axis])
    for side in (0, -1):
        gap = shop.problem.bounds.copy()
        gap[~side, march.axis] = parts[side].mesh.bounds[side, march.axis]
        if gap[0, march.axis] < gap[1, march.axis]:
            parts.insert(-side * len(parts), Chebyshev.constant(gap, shop.scales, shop.guesses))
    return (Windows(march.axis, tuple(parts)) if len(parts) > 1 else parts[0],)


def sweep(
    shop: Workshop, target: float, hints: list[Networks], first: Fit | None
) -> tuple[list[Fit], list[Networks], bool]:
    """The fits in the order made, finer guesses for each, and whether they cover the problem.

    A hint is tried first for the window that starts where it does. `first` is a fit of the only hint.
    """
    fits: list[Fit] = []
    finer: list[Networks] = []

    def offer(latest: Fit) -> None:
        count, last, advice = len(fits), latest.networks, (unfinished(shop, latest),)
        shop.best.sketch(lambda: Outcome(models_of(shop, [*(f.networks for f in fits[:count]), last]), advice=advice))

    def accept(done: Fit) -> None:
        finer.append(refiner_for(shop).finer(done))
        done.stability()
        fits.append(done)

    march = shop.plan.march
    if march is None:
        accept(
            adapt(
                shop,
                hints[0] if hints else (first_guess(shop, shop.first_mesh()),),
                first.window if first else Window(),
                target,
                first,
                offer,
            )
        )
        return fits, finer, True
    began, budget = shop.monitor.elapsed(), (0.5 if len(shop.problem.symbols) < 3 else 0.35) * shop.monitor.left()
    edges = edges_between(shop.problem.bounds[:, march.axis], shop.plan.cuts.get(march.axis, ()))
    for sign in (1, -1):
        stops = [edge for edge in edges[::sign] if sign * (edge - march.start) > 0]
        window = Window(march.axis, march.start, sign, march.start)
        guess = (
            first_guess(shop, shop.first_mesh(march.axis).spanning(march.axis, (march.start, stops[0])))
            if stops
            else None
        )
        hinted = {replace(window, sign=-sign).end_of(hint): hint for (hint,) in hints}
        while guess:
            guess = hinted.get(window.start, guess)
            # Late in the pass a rougher answer over the whole range is worth more than a fine one over a part.
            hurry = 10 ** min(6, max(0, 15 * ((shop.monitor.elapsed() - began) / max(budget, 1e-9) - 0.8)))
            aim = max(ROUNDING, min(target * share_of(shop) * hurry, max(target, 1e-2)))
            done, first = adapt(shop, (guess,), window, aim, first, offer), None
            following = _following(shop, done, aim)
            accept(done)
            end = window.end_of(done.network)
            is_last = end == stops[-1] and (sign < 0 or march.start == edges[0])
            if unresolved(shop, done).any() or (residual_of(shop, done) > max(1e-2, 10 * aim) and not is_last):
                return fits, finer, False
            window = replace(window, start=end, previous=done.network, least=done.network.scales.size)
            if end == stops[0]:
                window, stops = replace(window, origin=end), stops[1:]
            guess = _continued(done, *following, stops[0]) if stops else None
    return fits, finer, True


def _following(shop: Workshop, done: Fit, target: float) -> tuple[Mesh, float]:
    """The next window's cells, merged where the solution has smoothed out, and its length relative to this one's."""
    network, axis, tails = done.network, done.window.axis, refiner_for(shop).tails(done)
    assert axis is not None
    degrees, units = network.basis.degrees, network.basis.units
    level = max(residual_of(shop, done), 1e-300) * tails[:, axis].max() / max(tails.max(), 1e-300)
    stretch = float(np.clip((0.3 * target / max(level, 1e-300)) ** (1 / degrees[axis]), 0.8, 3))
    if len(degrees) > GRID_DIMENSIONS or len(network.mesh) == 1:
        return network.mesh, stretch
    upper = layers(shop, done.networks, (units >= 0.55 * degrees).T)
    allowed = np.minimum(target / (importance(shop, done) * len(upper) ** 0.5), max(target, SHOCK / 3))
    smooth = (upper < 0.5 * allowed[:, None]) & ~shop.domain.cut(network.mesh)[:, None]
    return network.mesh.merged(smooth), stretch


def _continued(done: Fit, mesh: Mesh, stretch: float, stop: float) -> Chebyshev:
    """The state at the end of a window, held constant over the next."""
    window, start = done.window, done.window.end_of(done.network)
    assert window.axis is not None
    length, left = stretch * abs(start - window.start), abs(stop - start)
    end = stop if length >= 0.95 * left else start + window.sign * min(length, left / 2)
    return done.network.on_mesh(mesh.spanning(window.axis, (start, end)), pin=(window.axis, start))


def refit(shop: Workshop, fits: list[Fit], guesses: list[Networks]) -> list[Fit]:
    """The same windows from finer guesses, each starting from the finer one before it, so that errors are carried."""
    finer: list[Fit] = []
    for coarse, guess in zip(fits, guesses):
        window = replace(coarse.window, previous=finer[-1].network) if coarse.window.previous else coarse.window
        # A rough fit on the way may have strayed to another solution of a nonlinear problem. A fresh start shows that.
        afresh = shop.may_stray and len(guess[0].theta) < SECOND_START
        starts = [(shop.first_guess(guess[0].mesh, guess[0].basis),)] * afresh + [guess]
        for start in starts:
            found = fit(shop, start, window, coarse.trust / 3 if shop.problem.data else 1.0, accuracy=0.02)
            if found.settled and residual_of(shop, found) < max(1e-3, residual_of(shop, coarse)):
                break
        finer.append(found)
        finer[-1].stability()
    return finer
