"""What passes tell of a conservation law: if its flux is convex, its solution smooth, its conditions met."""

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.methods.volumes.sides import sides
from pdesym.models.volumes import Volumes
from pdesym.problem import places
from pdesym.problem.conservation import Laws, slopes_of
from pdesym.solver.diagnosis import note
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.symbolic.numeric import evaluate

TIMES = 16
SEGMENTS, POINTS = 64, 16
NUDGE, NOISE = 1e-5, 1e-3
"""Of the states' range, the step of a finite difference; and of the speeds' range, a slope that is taken for zero."""
STUCK = 0.9
"""A mismatch that a finer pass leaves this part of is not one of the grid."""
SMOOTH = {16: 1.4, 2: 0.7}
"""Second differences go as the cells' width to the power 2 if a solution is smooth, 1 at a kink and 0 at a jump. The
sides leave small kinks of their own, so this is the least power, by the number of cells left out next to them."""


def _states(laws: Laws, run: Volumes) -> list[Array]:
    numbers = np.unique(np.linspace(0, len(run.slabs) - 1, TIMES).astype(int))
    return [run.snapshot(n)[laws.spread].cpu().numpy() for n in numbers]


def is_convex(laws: Laws, run: Volumes) -> bool:
    """Whether no wave's speed turns round along its eigenvector, on segments between the states that were met."""
    rng, met = np.random.default_rng(0), np.hstack([u.reshape(len(u), -1) for u in _states(laws, run)])
    extremes = met[:, np.append(met.argmin(1), met.argmax(1))]
    starts, ends = (
        rng.choice(extremes, SEGMENTS, axis=1),
        rng.choice(np.hstack([extremes] * 8 + [rng.choice(met, 32, axis=1)]), SEGMENTS, axis=1),
    )
    u, scale = np.linspace(starts, ends, POINTS, axis=-1), np.ptp(met, axis=1) + 1e-12 * np.abs(met).max() + 1e-100
    known = {x: rng.uniform(low, high, (SEGMENTS, 1)) for x, low, high in zip(run.problem.symbols, *run.problem.bounds)}
    known |= dict.fromkeys([*laws.y, *laws.totals], np.ones(1))

    def waves(matrix: sp.Matrix, u: Array) -> tuple[Array, Array]:
        """[segment, point, wave], and the eigenvectors with a last axis more, in units of the range."""
        entries = np.nan_to_num(
            [evaluate(laws.guarded(a), known | dict(zip(laws.u, u))) for a in matrix], posinf=0, neginf=0
        )
        scaled = np.moveaxis(entries, 0, -1).reshape(SEGMENTS, POINTS, len(u), len(u)) * scale / scale[:, None]
        speeds, vectors = np.linalg.eig(scaled)
        order = speeds.real.argsort()[..., [0, -1]]
        return np.take_along_axis(speeds.real, order, -1), np.take_along_axis(
            vectors.real.swapaxes(2, 3), order[..., None], 2
        )

    for flux in laws.fluxes:
        speeds, vectors = waves(matrix := laws.jacobian(laws.u) * slopes_of(flux, laws.u), u)
        for wave in (0, 1):
            r = vectors[:, :, wave]
            slopes = (waves(matrix, u + NUDGE * np.moveaxis(r * scale, 2, 0))[0] - speeds)[..., wave] / NUDGE
            turns = (r[:, 1:] * r[:, :-1]).sum(2)
            slopes[:, 1:] *= np.sign(turns).cumprod(1)
            least = NOISE * np.abs(speeds).max()
            if ((slopes.max(1) > least) & (slopes.min(1) < -least) & (np.abs(turns).min(1) > 0.7)).any():
                return False
    return True


def is_smooth(laws: Laws, coarse: Volumes, fine: Volumes) -> bool:
    def roughness(run: Volumes, margin: int) -> Array:
        """By field: the greatest second difference, relative to the field at that time."""
        u = np.array(_states(laws, run))
        sizes = np.abs(u).reshape(*u.shape[:2], -1).max(2) + 1e-6 * np.abs(u).max() + 1e-300
        margins = [0 if x in laws.periodic else min(margin, n // 4) for x, n in zip(laws.space, coarse.cells)]
        u = u[(..., *(slice(cut, -cut or None) for cut in margins))]
        bends = [np.abs(np.diff(u, 2, axis)).reshape(*sizes.shape, -1).max(2, initial=0) for axis in range(2, u.ndim)]
        return np.asarray((np.array(bends) / sizes).max((0, 1)))

    ratio = fine.accuracy / coarse.accuracy
    return all((roughness(fine, n) <= 1e-6 + roughness(coarse, n) * ratio**power).all() for n, power in SMOOTH.items())


def unmet_outflow(laws: Laws, coarse: Volumes, fine: Volumes, tol: float) -> Diagnostic | None:
    """Where every wave of a linear law leaves, a given value has no effect. There is no solution unless it is met."""
    problem, rng = laws.problem, np.random.default_rng(0)
    for e in laws.form.conditions if laws.is_linear and not laws.is_viscous else ():
        ((x, value),), held = e.place.fixed_coordinates, [n for n, f in enumerate(laws.functions) if e.residual.has(f)]
        axis = laws.space.index(x)
        speeds = [laws.speeds(axis, rows) for rows in laws.groups if set(rows) & set(held)]
        if e.residual.has(sp.Derivative, NonlocalTerm) or not sp.Tuple(*speeds).free_symbols <= set(problem.symbols):
            continue
        at, sign = places.sample(problem, e.place, 4 * TIMES, rng).x, (-1) ** bool(value == problem.space[axis].low)
        for mean, radius in speeds:
            at = at[
                evaluate(sign * mean - radius, dict(zip(problem.symbols, at.T)))
                > 1e-9 * np.ptp(problem.bounds, axis=0)[axis] / np.ptp(fine.edges)
            ]
        if len(at):
            before, after = (float(run.evaluate(problem, [e.residual], at).abs().mean()) for run in (coarse, fine))
            if after > max(STUCK * before, 10 * tol * np.abs(np.array(_states(laws, fine))[:, held]).mean()):
                message = f"the flow leaves at {x} = {value}, and the values that it brings there do not meet this line"
                return note(e.position, message, "give values only where the flow enters")
    return None


def missed_inflow(laws: Laws, run: Volumes) -> float:
    """The relative size of the ripples in given values that fall between the stored times, as in `Grid.unresolved`."""
    problem, worst = laws.problem, 0.0
    times = np.union1d(run.edges, np.random.default_rng(0).uniform(run.edges[0], run.edges[-1], 8 * len(run.edges)))
    for given in (value for side in sides(laws).values() for value in side.values if value.has(laws.t)):
        if given.free_symbols <= set(problem.symbols):
            middle = dict(zip(laws.space, problem.bounds.mean(0)))
            fine, kept = (evaluate(given, middle | {laws.t: t}) for t in (times, run.edges))
            lost = 1 - np.abs(np.diff(kept)).sum() / max(np.abs(np.diff(fine)).sum(), 1e-300)
            gap = np.abs(fine - np.interp(times, run.edges, kept)).sum() / max(np.abs(fine).sum(), 1e-300)
            worst = max(worst, float(lost**2 * gap))
    return worst
