"""One pass over the whole problem: a single adapted fit, or window after window from where the conditions sit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdesym.solver.adaptation import (
    ROUNDING,
    SECOND_START,
    SHOCK,
    adapt,
    importance,
    refiner_for,
    residual_of,
    shortened,
    unresolved,
)
from pdesym.solver.amplification import amplification
from pdesym.solver.diagnosis import unfinished
from pdesym.solver.fitting import GRID_DIMENSIONS, Fit, Window, fit
from pdesym.solver.outcome import Outcome
from pdesym.solver.refinement import THINNEST, Networks, layers
from pdesym.solver.workshop import Workshop
from pdesym.training.mesh import Mesh, edges_between
from pdesym.training.model import Model, Partial, Windows
from pdesym.training.networks.chebyshev import Chebyshev

GROWTH = 8.0
"""The most e-foldings of a growing mode in one window. Least squares would damp one that grew much more."""
ROUGHEST = 1e-2
"""A window with a larger residual does not count as solved."""


@dataclass
class Sweep:
    networks: list[Networks] = field(default_factory=list)
    """Of each window that is solved, in the order made."""
    fits: list[Fit] = field(default_factory=list)
    finer: list[Networks] = field(default_factory=list)
    """Guesses for the fits that the errors are estimated against."""
    trail: list[Chebyshev] = field(default_factory=list)
    """Every fit on the way, of a problem that is solved whole."""
    failed: Fit | None = None
    """The window past which the solution could not be followed."""


def share_of(shop: Workshop) -> float:
    """Of the target, what one window may use. Their errors add up, and a nonlinear problem may magnify them."""
    return 1.0 if not shop.plan.march else 0.25 if shop.is_linear else 0.1


def first_guess(shop: Workshop, mesh: Mesh) -> Chebyshev:
    return shop.first_guess(mesh, refiner_for(shop).first_basis())


def unsolved(shop: Workshop) -> Partial:
    return Partial(Chebyshev.constant(shop.problem.bounds, shop.scales, shop.guesses), shop.problem.bounds)


def models_of(shop: Workshop, windows: list[Networks]) -> tuple[Model, ...]:
    """One model for each mode."""
    if not windows or not (march := shop.plan.march):
        return windows[0][: shop.settings.modes] if windows else (unsolved(shop),)
    parts = sorted((network for (network,) in windows), key=lambda network: network.mesh.bounds[0, march.axis])
    model, bounds = Windows(march.axis, tuple(parts)) if len(parts) > 1 else parts[0], shop.problem.bounds
    reach = float(parts[0].mesh.bounds[0, march.axis]), float(parts[-1].mesh.bounds[1, march.axis])
    return (model if reach == tuple(bounds[:, march.axis]) else Partial(model, bounds, march.axis, reach),)


def sweep(
    shop: Workshop, target: float, hints: list[Networks], first: Fit | None, solved: Sequence[Networks] = ()
) -> Sweep:
    """A hint is tried first for the window that starts where it does, and one that is `solved` stands as it is.

    `first` is a fit of the only hint.
    """
    found, march, covered = Sweep(), shop.plan.march, 0.0

    def share(network: Chebyshev) -> float:
        return (
            float((np.ptp(network.mesh.bounds, axis=0) / np.ptp(shop.problem.bounds, axis=0))[march.axis])
            if march
            else 1.0
        )

    def offer(latest: Fit) -> None:
        found.trail += [latest.network] * (not march)
        count, advice = len(found.networks), (unfinished(shop, latest),)
        last = [latest.networks] * (not march or (latest.settled and residual_of(shop, latest) < ROUGHEST))
        shop.best.sketch(
            lambda: Outcome(models_of(shop, found.networks[:count] + last), advice=advice),
            covered + share(latest.network) * len(last),
        )

    def accept(done: Fit) -> None:
        found.finer.append(refiner_for(shop).finer(done))
        done.stability()
        found.fits.append(done)

    if march is None:
        guesses = hints[0] if hints else (first_guess(shop, shop.first_mesh()),)
        accept(adapt(shop, guesses, first.window if first else Window(), target, first, offer))
        found.networks.append(found.fits[0].networks)
        return found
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
        hinted, kept = ({replace(window, sign=-sign).end_of(n): n for (n,) in group} for group in (hints, solved))
        while guess:
            if network := kept.get(window.start):
                following = network.mesh, 1.0
            else:
                guess = hinted.get(window.start) or _within_growth(shop, guess, window)
                # Late in the pass a rougher answer over the whole range is worth more than a fine one over a part.
                late = 0 if shop.best.is_assessed else (shop.monitor.elapsed() - began) / max(budget, 1e-9) - 0.8
                aim = target * share_of(shop) * 10 ** min(6, max(0, 15 * late))
                aim = max(ROUNDING, min(aim, max(target, ROUGHEST)))
                done, first = adapt(shop, (guess,), window, aim, first, offer), None
                network, following = done.network, _following(shop, done, aim)
                is_last = window.end_of(network) == stops[-1] and (sign < 0 or march.start == edges[0])
                if unresolved(shop, done).any() or (residual_of(shop, done) > max(ROUGHEST, 10 * aim) and not is_last):
                    found.failed = done
                    return found
                accept(done)
            found.networks.append((network,))
            before, end, covered = window, window.end_of(network), covered + share(network)
            window = replace(window, start=end, previous=network, least=network.scales.size)
            if end == stops[0]:
                window, stops = replace(window, origin=end), stops[1:]
            guess = _continued(shop, network, before, *following, stops[0]) if stops else None
    return found


def _within_growth(shop: Workshop, guess: Chebyshev, window: Window) -> Chebyshev:
    assert window.axis is not None
    while (growth := amplification(shop, guess, window.axis, window.sign).resolved) > GROWTH:
        if not (shorter := shortened(shop, guess, window, max(0.25, 0.8 * GROWTH / growth))):
            break
        (guess,) = shorter
    return guess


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


def _continued(
    shop: Workshop, network: Chebyshev, window: Window, mesh: Mesh, stretch: float, stop: float
) -> Chebyshev:
    """The state at the end of a window, held constant over the next. That ends where a switch is expected."""
    start = window.end_of(network)
    assert window.axis is not None
    length, left = stretch * abs(start - window.start), abs(stop - start)
    end = stop if length >= 0.95 * left else start + window.sign * min(length, left / 2)
    if shop.events:
        levels, rates = network.evaluate(shop.problem, shop.events, np.array([[start]])).view(2, -1)
        ahead = (-window.sign * levels / rates).cpu().numpy()
        ahead = ahead[(ahead > 100 * THINNEST * np.abs(shop.problem.bounds).max()) & (ahead < abs(end - start))]
        end = start + window.sign * float(ahead.min()) if len(ahead) else end
    return network.on_mesh(mesh.spanning(window.axis, (start, end)), pin=(window.axis, start))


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
        finer.append(replace(found, networks=tuple(_perturbed(shop, network) for network in found.networks)))
        del found
        finer[-1].stability()
    return finer


def _perturbed(shop: Workshop, network: Chebyshev) -> Chebyshev:
    """By a few roundings, so that two solves do not agree just because they round alike."""
    scales, step = network.scales, 4 * np.finfo(float).eps * shop.rng.choice([-1, 1], len(network.scales.size))
    return replace(network, scales=replace(scales, offset=(1 + step) * scales.offset, size=(1 - step) * scales.size))
