"""Points in the narrow features of a term, so that its residual is measured where no rule would look."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.compiler.binding import Fields, variables_at
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.features import THIN, coordinate_ranges, fixed_features, steep_parts, thin_boxes
from pdesym.symbolic.intervals import Interval
from pdesym.training.objective import CompiledTerm
from pdesym.training.sampling import CollocationPoints

MOST_POINTS = 4000
OPEN_BOXES, LEVELS = 256, 36
"""The search in a function of the fields is repeated at each fit, so it is narrower than that in a fixed formula."""


def _flattened(problem: Problem, place: Place, boxes: Array) -> Array:
    """Those of the boxes [box, low or high, axis] that reach the place's fixed coordinates, made flat there."""
    for symbol, value in place.fixed_coordinates:
        axis = problem.symbols.index(symbol)
        boxes = boxes[(boxes[:, 0, axis] <= float(value)) & (float(value) <= boxes[:, 1, axis])]
        boxes[:, :, axis] = float(value)
    return boxes


def _moving_features(kernel: Kernel, place: Place, model: Model) -> Array:
    """The thin boxes of the parts that hold a field or an unknown, as they lie in this model."""
    problem, cells = kernel.problem, model.quadrature.boxes
    constant = set(kernel.variables[sum(len(location.derivatives) for location in kernel.locations) :])
    parts = [p for p in steep_parts(sp.Tuple(*kernel.expressions[: kernel.rows])) if p.has(*kernel.variables)]
    parts, cells = [p for p in parts if p.free_symbols - constant], _flattened(problem, place, cells)
    axes = np.flatnonzero((cells[:, 1] > cells[:, 0]).any(0)).tolist()
    if not parts or place.surface or not 0 < len(axes) <= 3:
        return cells[:0]
    fields, axis_vectors = Fields(model.differentiate, model.constants, 1e-3), np.eye(cells.shape[2])[axes]

    def ranges(boxes: Array) -> tuple[dict[sp.Symbol, Array], dict[sp.Symbol, Interval]]:
        """A field is nearly linear in a box, so the centre and the faces give its range."""
        centres, bounds = coordinate_ranges(problem.symbols)(boxes)
        steps = (
            np.vstack([0 * axis_vectors[:1], axis_vectors, -axis_vectors])[:, None]
            * (boxes[:, 1] - boxes[:, 0])
            * (0.5 - 1e-9)
        )
        inputs = point_inputs(problem, (boxes.mean(1) + steps).reshape(-1, boxes.shape[2]))
        for symbol, flat in variables_at(kernel, model.quadrature, fields, inputs).items():
            values = flat.reshape(len(steps), -1)
            change = np.abs(values[1:] - values[0]).reshape(2, len(axes), -1).max(0).sum(0)
            centres[symbol], bounds[symbol] = values[0], (values[0] - change, values[0] + change)
        return centres, bounds

    levels = range(6, LEVELS + 1, 3)
    return np.concatenate([thin_boxes(part, cells, axes, ranges, levels, OPEN_BOXES) for part in parts])


class Features:
    """Those of each term, but for interfaces and data."""

    def __init__(self, problem: Problem, terms: Sequence[CompiledTerm]) -> None:
        self.fixed = {
            t: fixed_features(t.kernel.expressions[: t.kernel.rows], problem.symbols, box)
            for t in terms
            if not (t.term.interface or t.term.is_fitted)
            for box in _flattened(problem, t.term.place, problem.bounds[None])
        }

    def points(self, compiled: CompiledTerm, mesh: BoxMesh, model: Model | None = None) -> CollocationPoints | None:
        """Given a model, also in the features that its fields and unknowns place."""
        if compiled not in self.fixed:
            return None
        moving = [_moving_features(compiled.kernel, compiled.term.place, model)] if model else []
        return _points_in(compiled.problem, compiled.term.place, [self.fixed[compiled], *moving], mesh)


def magnified(rows: CollocationPoints, mesh: BoxMesh, kernel: Kernel) -> CollocationPoints:
    """Weights by which a feature's residual counts as its load on the whole domain, however small its cell."""
    order = max((d.order for location in kernel.locations for d in location.derivatives), default=0)
    shares = (mesh.widths / np.ptp(mesh.bounds, axis=0))[rows.cell]
    load = rows.weight**2 * np.bincount(rows.cell)[rows.cell] * shares.prod(1) / shares.min(1) ** (2 * order)
    return CollocationPoints(rows.inputs, np.maximum(rows.weight, load), rows.cell)


def _points_in(problem: Problem, place: Place, features: Sequence[Array], mesh: BoxMesh) -> CollocationPoints | None:
    """A point in each piece of a thin box that is thin for its cell too, weighted by its share of the cell."""
    rng, boxes = np.random.default_rng(0), np.concatenate(features)
    boxes = boxes[((boxes[:, 1] >= mesh.bounds[0]) & (boxes[:, 0] <= mesh.bounds[1])).all(1)]
    if not len(boxes):
        return None
    boxes = rng.choice(boxes, min(len(boxes), MOST_POINTS), replace=False)
    low, high = np.maximum(boxes[:, None, 0], mesh.boxes[:, 0]), np.minimum(boxes[:, None, 1], mesh.boxes[:, 1])
    own = (boxes[:, 1] - boxes[:, 0])[:, None] / mesh.widths
    shares = np.where((own == 0) & (low == high), 1, (high - low).clip(0) / mesh.widths).prod(2)
    pairs = np.argwhere((shares > 0) & ((own > 0) & (own <= 1.01 * THIN)).any(2))
    if not len(pairs):
        return None
    box, cell = rng.choice(pairs, min(len(pairs), MOST_POINTS), replace=False).T
    x, normals = rng.uniform(low[box, cell], high[box, cell]), None
    if surface := place.surface:
        for _ in range(3):
            x[:, : surface.dimension] -= surface.level(x[:, : surface.dimension])[:, None] * surface.normal(x)
        normals = np.pad(surface.normal(x), ((0, 0), (0, x.shape[1] - surface.dimension)))
    kept = places.covers(problem, place, x) & ((x >= mesh.boxes[cell, 0]) & (x <= mesh.boxes[cell, 1])).all(1)
    rows = CollocationPoints(point_inputs(problem, x, normals), shares[box, cell], cell)
    return rows.take(np.flatnonzero(kept)) if kept.any() else None
