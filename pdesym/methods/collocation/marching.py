"""One pass over the whole problem: a single adapted fit, or window after window from where the conditions sit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdesym.methods.collocation.adaptation import (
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
from pdesym.methods.collocation.amplification import amplification
from pdesym.methods.collocation.fitting import GRID_DIMENSIONS, Fit, TimeSlab, fit
from pdesym.methods.collocation.refinement import THINNEST, Networks, layers
from pdesym.models.base import Model, Partial, TimeSlabs
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh, edges_between
from pdesym.solver.context import Context
from pdesym.solver.diagnosis import unfinished
from pdesym.solver.outcome import Outcome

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


def share_of(context: Context) -> float:
    """Of the target, what one window may use. Their errors add up, and a nonlinear problem may magnify them."""
    return 1.0 if not context.plan.direction else 0.25 if context.is_linear else 0.1


def first_guess(context: Context, mesh: BoxMesh) -> Chebyshev:
    return context.first_guess(mesh, refiner_for(context).first_basis())


def unsolved(context: Context) -> Partial:
    return Partial(Chebyshev.constant(context.problem.bounds, context.scales, context.guesses), context.problem.bounds)


def models_of(context: Context, windows: list[Networks]) -> tuple[Model, ...]:
    """One model for each mode."""
    if not windows or not (direction := context.plan.direction):
        return windows[0][: context.settings.modes] if windows else (unsolved(context),)
    parts = sorted((network for (network,) in windows), key=lambda network: network.mesh.bounds[0, direction.axis])
    model, bounds = TimeSlabs(direction.axis, tuple(parts)) if len(parts) > 1 else parts[0], context.problem.bounds
    reach = float(parts[0].mesh.bounds[0, direction.axis]), float(parts[-1].mesh.bounds[1, direction.axis])
    return (model if reach == tuple(bounds[:, direction.axis]) else Partial(model, bounds, direction.axis, reach),)


def sweep(
    context: Context, target: float, hints: list[Networks], first: Fit | None, solved: Sequence[Networks] = ()
) -> Sweep:
    """A hint is tried first for the window that starts where it does, and one that is `solved` stands as it is.

    `first` is a fit of the only hint.
    """
    found, direction, covered = Sweep(), context.plan.direction, 0.0

    def share(network: Chebyshev) -> float:
        return (
            float((np.ptp(network.mesh.bounds, axis=0) / np.ptp(context.problem.bounds, axis=0))[direction.axis])
            if direction
            else 1.0
        )

    def offer(latest: Fit) -> None:
        found.trail += [latest.network] * (not direction)
        count, advice = len(found.networks), (unfinished(context, latest),)
        last = [latest.networks] * (not direction or (latest.settled and residual_of(context, latest) < ROUGHEST))
        context.best.sketch(
            lambda: Outcome(models_of(context, found.networks[:count] + last), advice=advice),
            covered + share(latest.network) * len(last),
        )

    def accept(done: Fit) -> None:
        found.finer.append(refiner_for(context).finer(done))
        done.stability()
        found.fits.append(done)

    if direction is None:
        guesses = hints[0] if hints else (first_guess(context, context.first_mesh()),)
        accept(adapt(context, guesses, first.slab if first else TimeSlab(), target, first, offer))
        found.networks.append(found.fits[0].networks)
        return found
    began, budget = (
        context.monitor.elapsed(),
        (0.5 if len(context.problem.symbols) < 3 else 0.35) * context.monitor.left(),
    )
    edges = edges_between(context.problem.bounds[:, direction.axis], context.plan.cuts.get(direction.axis, ()))
    for sign in (1, -1):
        stops = [edge for edge in edges[::sign] if sign * (edge - direction.start) > 0]
        slab = TimeSlab(direction.axis, direction.start, sign, direction.start)
        guess = (
            first_guess(
                context, context.first_mesh(direction.axis).spanning(direction.axis, (direction.start, stops[0]))
            )
            if stops
            else None
        )
        hinted, kept = ({replace(slab, sign=-sign).end_of(n): n for (n,) in group} for group in (hints, solved))
        while guess:
            if network := kept.get(slab.start):
                following = network.mesh, 1.0
            else:
                guess = hinted.get(slab.start) or _within_growth(context, guess, slab)
                # Late in the pass a rougher answer over the whole range is worth more than a fine one over a part.
                late = 0 if context.best.is_assessed else (context.monitor.elapsed() - began) / max(budget, 1e-9) - 0.8
                aim = target * share_of(context) * 10 ** min(6, max(0, 15 * late))
                aim = max(ROUNDING, min(aim, max(target, ROUGHEST)))
                done, first = adapt(context, (guess,), slab, aim, first, offer), None
                network, following = done.network, _following(context, done, aim)
                is_last = slab.end_of(network) == stops[-1] and (sign < 0 or direction.start == edges[0])
                if unresolved(context, done).any() or (
                    residual_of(context, done) > max(ROUGHEST, 10 * aim) and not is_last
                ):
                    found.failed = done
                    return found
                accept(done)
            found.networks.append((network,))
            before, end, covered = slab, slab.end_of(network), covered + share(network)
            slab = replace(slab, start=end, previous=network, least=network.scales.size)
            if end == stops[0]:
                slab, stops = replace(slab, origin=end), stops[1:]
            guess = _continued(context, network, before, *following, stops[0]) if stops else None
    return found


def _within_growth(context: Context, guess: Chebyshev, slab: TimeSlab) -> Chebyshev:
    assert slab.axis is not None
    while (growth := amplification(context, guess, slab.axis, slab.sign).resolved) > GROWTH:
        if not (shorter := shortened(context, guess, slab, max(0.25, 0.8 * GROWTH / growth))):
            break
        (guess,) = shorter
    return guess


def _following(context: Context, done: Fit, target: float) -> tuple[BoxMesh, float]:
    """The next window's cells, merged where the solution has smoothed out, and its length relative to this one's."""
    network, axis, tails = done.network, done.slab.axis, refiner_for(context).tails(done)
    assert axis is not None
    degrees, units = network.basis.degrees, network.basis.multi_indices
    level = max(residual_of(context, done), 1e-300) * tails[:, axis].max() / max(tails.max(), 1e-300)
    stretch = float(np.clip((0.3 * target / max(level, 1e-300)) ** (1 / degrees[axis]), 0.8, 3))
    if len(degrees) > GRID_DIMENSIONS or len(network.mesh) == 1:
        return network.mesh, stretch
    upper = layers(context, done.networks, (units >= 0.55 * degrees).T)
    allowed = np.minimum(target / (importance(context, done) * len(upper) ** 0.5), max(target, SHOCK / 3))
    smooth = (upper < 0.5 * allowed[:, None]) & ~context.domain.cut(network.mesh)[:, None]
    return network.mesh.merged(smooth), stretch


def _continued(
    context: Context, network: Chebyshev, slab: TimeSlab, mesh: BoxMesh, stretch: float, stop: float
) -> Chebyshev:
    """The state at the end of a window, held constant over the next. That ends where a switch is expected."""
    start = slab.end_of(network)
    assert slab.axis is not None
    length, left = stretch * abs(start - slab.start), abs(stop - start)
    end = stop if length >= 0.95 * left else start + slab.sign * min(length, left / 2)
    if context.events:
        levels, rates = network.evaluate(context.problem, context.events, np.array([[start]])).view(2, -1)
        ahead = (-slab.sign * levels / rates).cpu().numpy()
        ahead = ahead[(ahead > 100 * THINNEST * np.abs(context.problem.bounds).max()) & (ahead < abs(end - start))]
        end = start + slab.sign * float(ahead.min()) if len(ahead) else end
    return network.on_mesh(mesh.spanning(slab.axis, (start, end)), pin=(slab.axis, start))


def refit(context: Context, fits: list[Fit], guesses: list[Networks]) -> list[Fit]:
    """The same windows from finer guesses, each starting from the finer one before it, so that errors are carried."""
    finer: list[Fit] = []
    for coarse, guess in zip(fits, guesses):
        slab = replace(coarse.slab, previous=finer[-1].network) if coarse.slab.previous else coarse.slab
        # A rough fit on the way may have strayed to another solution of a nonlinear problem. A fresh start shows that.
        afresh = context.may_stray and len(guess[0].theta) < SECOND_START
        starts = [(context.first_guess(guess[0].mesh, guess[0].basis),)] * afresh + [guess]
        for start in starts:
            found = fit(context, start, slab, coarse.trust / 3 if context.problem.data else 1.0, accuracy=0.02)
            if found.settled and residual_of(context, found) < max(1e-3, residual_of(context, coarse)):
                break
        finer.append(replace(found, networks=tuple(_perturbed(context, network) for network in found.networks)))
        del found
        finer[-1].stability()
    return finer


def _perturbed(context: Context, network: Chebyshev) -> Chebyshev:
    """By a few roundings, so that two solves do not agree just because they round alike."""
    scales, step = network.scales, 4 * np.finfo(float).eps * context.rng.choice([-1, 1], len(network.scales.size))
    return replace(network, scales=replace(scales, offset=(1 + step) * scales.offset, size=(1 - step) * scales.size))
