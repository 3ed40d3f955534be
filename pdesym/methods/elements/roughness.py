"""How rough a trajectory is in each cell over all its time, and the space that should resolve it better."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pdesym.arrays import Array
from pdesym.geometry.bisection import GRADING
from pdesym.geometry.rules import gauss
from pdesym.methods.elements.boundary_layers import layered_walls
from pdesym.methods.elements.fit import Fit, Tails, tails_of
from pdesym.methods.elements.refinement import refined
from pdesym.methods.elements.semidiscrete import Semidiscrete
from pdesym.methods.elements.tags import Tags
from pdesym.models.mesh_trajectory import MeshTrajectory
from pdesym.problem.evolution import evolution

EARLY = 0.05
"""Of the time between two breaks: roughness that has gone by then is that of a layer which the first one starts."""
SINGULAR = 5
"""The weight on the tail of such a layer, which is as large as its error."""
STATES = 50
"""That are taken at once."""


@dataclass(frozen=True)
class Roughness:
    tails: Tails
    """As means over time."""
    early: Array
    """[field, cell]: the squares of those just after a break."""
    sizes: Array
    """Each field's root mean square."""
    errors: Array
    """That of its highest degree, relative to it."""
    ranges: Array
    """[least or greatest, field]"""


def roughness(system: Semidiscrete, run: MeshTrajectory) -> Roughness:
    galerkin, form, edges = system.galerkin, evolution(run.problem), run.edges
    breaks, last = np.array([form.start, *form.stops]), run.states(edges[-1:])[0]
    matrix = system.tangents(edges[-1], [last, *[0 * last] * galerkin.form.order])[0]
    ends = np.union1d(edges, (breaks[:-1] + EARLY * np.diff(breaks)).clip(max=edges[-1]))
    rules = [(a, b - a, *gauss(2 + len(run.slab_at(a).changes) // 2)) for a, b in pairwise(ends)]
    times, weights = np.hstack([(a + length * z, length * w / np.ptp(edges)) for a, length, z, w in rules])
    is_early = np.interp(times, breaks, np.arange(len(breaks))) % 1 < EARLY
    totals, low = np.zeros((2, 4, *run.space.lives.shape)), (high := last.cpu().numpy())
    for total, chosen in zip(totals, (is_early, ~is_early)):
        for some in np.array_split(np.flatnonzero(chosen), 1 + chosen.sum() // STATES) if chosen.any() else ():
            values = (states := run.states(times[some])).cpu().numpy()
            low, high = np.minimum(low, values.min(0)), np.maximum(high, values.max(0))
            states = states * last.new_tensor(weights[some, None]).sqrt()
            own = tails_of(galerkin, matrix, tuple(map(run.snapshot, states)))
            total[:3] += own.squares, own.energy, own.wider
            total[3, :, 0] += own.norms
    (squares, energy, wider, norms), count = totals.sum(0), len(run.problem.fields)
    volumes = (run.space.lives @ np.abs(np.linalg.det(run.space.mesh.affine)))[:count]
    sizes, errors = (np.sqrt(table.sum(1)[:count] / volumes) for table in (norms, squares))
    errors = np.pad(errors / system.levels(sizes), (0, len(squares) - count)).clip(1e-100, 1)
    ranges = np.array([(low[nodes].min(), high[nodes].max()) for nodes, _ in map(run.space.positions, range(count))]).T
    return Roughness(Tails(squares, energy, wider, norms.sum(1)), totals[0, 0], sizes, errors, ranges)


def finer_space(tags: Tags, degree: int, found: Roughness, reduction: float) -> tuple[Tags, int]:
    """Where initial values clash with a wall's condition, diffusion starts a layer of no width.

    Flat cells follow it, and each layer of them lowers the squared error by the cube of their ratio, or by the
    fifth power if only the flux clashes.
    """
    tails, walls, worst = found.tails, tags.walls, found.errors.max()
    weights = (found.errors / (reduction * worst)) ** 2 / tails.squares.sum(1).clip(1e-300)
    early, whole = (weights @ table[:, walls.cells] for table in (found.early, tails.squares))
    is_layer = (
        (early > whole / 2) & (tags.form.order == 1) & (tags.mesh.dimension < 3 or degree >= 6 or reduction < 0.1)
    )
    needs = (SINGULAR**2 * whole * is_layer * is_layer.sum()).clip(1)
    is_weak = ~tags.is_held[:, walls.cells, walls.sides].any(0) & (np.ptp(tags.materials) == 0)
    counts = np.ceil(np.log(needs) / np.log(GRADING) / np.where(is_weak, -5, -3)).astype(np.int64)
    is_cured = np.isin(tags.mesh.cells, tags.mesh.corners_of(walls[counts > 0])).any(1)
    tags, ancestors = layered_walls(tags, walls, counts)
    kept = np.where(is_cured, 1e-12, 1)
    squares, energy, wider = (
        (table * kept)[:, ancestors] / np.bincount(ancestors)[ancestors]
        for table in (tails.squares, tails.energy, tails.wider)
    )
    errors = found.errors * np.sqrt(squares.sum(1) / tails.squares.sum(1).clip(1e-300)).clip(1e-6)
    fit = Fit((), Tails(squares, energy, wider, tails.norms), np.zeros((0, tags.mesh.dimension)))
    return refined(tags, degree, fit, errors, reduction * worst / errors.max(), True)
