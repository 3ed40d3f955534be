"""What a coarse pass tells of a conservation law: whether its flux is convex, and whether its solution is smooth."""

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.models.volumes import Volumes
from pdesym.problem.conservation import Laws
from pdesym.symbolic.numeric import evaluate

TIMES = 16
SEGMENTS, POINTS = 64, 16
NUDGE, NOISE = 1e-5, 1e-3
"""Of the states' range, the step of a finite difference; and of the speeds' range, a slope that is taken for zero."""
SMOOTH = 1.5
"""Second differences fall as the cells' width to this power at least if a solution is smooth. At a kink it is 1."""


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
    known = dict(
        zip(run.problem.symbols, rng.uniform(*run.problem.bounds, (SEGMENTS, 1, len(run.cells) + 1)).transpose(2, 0, 1))
    )
    known |= dict.fromkeys([*laws.y, *laws.totals], np.ones(1))
    mass = laws.conserved.jacobian(laws.u)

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

    for jacobian in laws.jacobians:
        speeds, vectors = waves(matrix := mass.inv() * jacobian * mass, u)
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
    def roughness(run: Volumes) -> Array:
        """By field. The cells next to a side are left out, since they have no slopes."""
        inner = [u[(..., *[slice(3, -3)] * len(run.cells))] for u in _states(laws, run)]
        bends = [np.abs(np.diff(u, 2, axis)).reshape(len(u), -1) for u in inner for axis in range(1, u.ndim)]
        return np.asarray(np.hstack(bends).max(1, initial=0))

    rounding = 1e-6 * np.abs(_states(laws, fine)).reshape(-1).max()
    return bool((roughness(fine) <= rounding + roughness(coarse) * (fine.accuracy / coarse.accuracy) ** SMOOTH).all())
