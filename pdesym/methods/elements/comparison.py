"""The error of the highest of three degrees on one mesh."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from pdesym.arrays import Array
from pdesym.compiler.binding import location_points
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.errors import Diagnostic
from pdesym.geometry.mesh import barycentric, mapped_rules
from pdesym.methods.elements.corners import Corners, corners_of
from pdesym.methods.elements.eigen import aligned
from pdesym.methods.elements.fit import Fit
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements
from pdesym.problem import places
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import NO_DIGIT
from pdesym.solver.outputs import HALVINGS
from pdesym.symbolic.nodes import Extremum

MOST_CORNERS = 50
NEIGHBOURHOOD = 0.02
"""Of the domain's diagonal."""
GROWTH = 2
"""By how much one more degree may change the response to a smooth load."""
SINGULAR_ORDER = 4
"""At a corner the error falls as the degree to the power -4a, and a is at most one."""


@dataclass(frozen=True)
class Convergence:
    """The error is taken to go as a power of the degree. If it falls faster, that errs on the safe side."""

    degree: int
    fastest: float
    """The greatest power that is believed."""
    last: Array
    """By field: the change from the degree below."""
    ratios: Array
    """Of that to the change before."""

    def power(self, ratio: float) -> float:
        powers = np.geomspace(self.fastest, 0.1, 60)
        coarse, middle = ((self.degree / lower) ** powers for lower in (self.degree - 2, self.degree - 1))
        return float(np.interp(ratio, (middle - 1) / (coarse - middle), powers))

    def remainder(self, ratio: float) -> float:
        """The error over the last change. No error is much above one."""
        most = np.clip(1 / (2 * self.last.max() + 1e-300), 1, HALVINGS)
        return float(min(most, 1 / ((self.degree / (self.degree - 1)) ** self.power(ratio) - 1)))

    @property
    def errors(self) -> Array:
        return np.array([change * self.remainder(ratio) for change, ratio in zip(self.last, self.ratios)])

    @property
    def ratio(self) -> float:
        return float(self.ratios[self.errors.argmax()])


def compared(context: Context, tags: Tags, fits: list[Fit], geometry: float) -> tuple[Comparison, Convergence | None]:
    """The fits are of rising degree. If the last is no solution, there may be fewer than three."""
    problem, top, mesh, count = context.problem, fits[-1], tags.mesh, context.settings.modes
    finest, degree = top.models[:count], max(top.models[0].space.degrees)
    advice = top.advice or diagnosis.roughest(problem, mesh.boxes[top.tails.energy.max(0).argmax()])
    work = len(finest[0].theta) * degree ** (2 * mesh.dimension)
    comparison = Comparison(
        finest, finest, 1, advice, math.inf, top.is_final, uncertainties=top.uncertainties, work=work
    )
    if top.error == math.inf:
        return replace(comparison, distance=0), None
    coarser, middle = (aligned(context, f.models, finest) if problem.is_eigenproblem else f.models for f in fits[:2])
    before, last, notes = _changes(context, tags, [*zip(coarser, middle, finest)], top.conflicts)
    ratios = last / before.clip(1e-300) if fits[0].error < math.inf else np.ones(len(last))
    corners = corners_of(tags)
    is_smooth = not (corners.is_singular.any() or len(top.conflicts))
    convergence = Convergence(degree, 1.2 * degree if is_smooth else SINGULAR_ORDER, last, ratios)
    hidden = top.error + geometry * top.sensitivity + (math.inf if len(top.unresolved) else 0)
    if fits[1].stability and top.stability and not 1 / GROWTH < top.stability / fits[1].stability < GROWTH:
        hidden, advice = math.inf, diagnosis.ill_posed(problem)
    elif geometry * top.sensitivity > NO_DIGIT / 10 > 1e3 * geometry:
        advice = diagnosis.ill_posed(problem)
    comparison = replace(comparison, models=middle, coarser=coarser[0], distance=float(last.max()), notes=notes)
    return replace(
        comparison,
        ratio=convergence.ratio,
        remainder=convergence.remainder,
        keeps_finer=True,
        is_stable=top.is_definite,
        spreads=tuple(_spread(context, tags, corners, kernel, finest[0]) for kernel in context.outputs),
        advice=advice,
        hidden=hidden,
        is_final=abs(top.clash - fits[1].clash) < (top.clash - context.settings.tol) / 10,
        is_promising=bool(last.max() > NO_DIGIT / 10 or len(top.unresolved)),
    ), convergence


def _spread(context: Context, tags: Tags, corners: Corners, output: Kernel, model: Elements) -> float:
    """At a singular corner one cell may show a gradient that looks settled, as that along a wall does."""
    problem, mesh, spreads = context.problem, model.space.mesh, [0.0]
    points = location_points(output, point_inputs(problem, problem.bounds.mean(0)[None]))
    read = list(zip(output.locations, points))
    singular = mesh.vertices[np.unique(corners.ridges[corners.is_singular])]
    for peak in (integral for integral in output.integrals if isinstance(integral.node, Extremum)):
        met = singular[places.covers(problem, peak.node.place, singular)][:MOST_CORNERS]
        read += [(location, x[None]) for location in peak.body.locations if not location.substitutions for x in met]
    for location, x in read:
        for derivative in (d for d in location.derivatives if d.order > tags.form.has_supports):
            (cell,), at = model.space.search.among(tags.lives[derivative.field], x)
            ridge = mesh.cells[cell, barycentric(at[0]) > 1e-5]
            if len(ridge) < mesh.dimension and np.isin(ridge, corners.ridges[corners.is_singular]).all():
                cells = np.flatnonzero(np.isin(mesh.cells, ridge).sum(1) == len(ridge))
                cells = cells[tags.materials[cells] == tags.materials[cell]]
                values = model.differentiate([derivative], torch.as_tensor(x + 1e-4 * (mesh.centres[cells] - x)))
                usual = context.scales.size[derivative.field] * derivative.magnification(1 / np.ptp(problem.bounds, 0))
                spreads.append(float(values.max() - values.min()) / max(float(values.abs().max()), usual))
    return max(spreads)


def _changes(
    context: Context, tags: Tags, modes: list[tuple[Elements, ...]], jumps: Array
) -> tuple[Array, Array, tuple[Diagnostic, ...]]:
    """By field, from each degree to the next. Where a velocity jumps, the pressure is not square-integrable."""
    problem, mesh, multipliers = context.problem, modes[0][-1].space.mesh, [*tags.form.multipliers]
    rules = [*mapped_rules(mesh, np.arange(len(mesh)), 2 * max(modes[0][-1].space.degrees))]
    x = np.vstack([rule.x.reshape(-1, mesh.dimension) for rule in rules])
    cells = np.concatenate([rule.cells.repeat(len(rule.points)) for rule in rules])
    weights = np.concatenate([(r.scales * r.weights).ravel() for r in rules]) * tags.lives[: len(problem.fields), cells]
    notes: tuple[Diagnostic, ...] = ()
    if multipliers and len(jumps):
        from scipy.spatial import KDTree

        radius = NEIGHBOURHOOD * float(np.linalg.norm(np.ptp(problem.bounds, axis=0)))
        weights[multipliers] *= KDTree(jumps).query(x, distance_upper_bound=radius)[0] > radius
        notes = (diagnosis.unbounded(problem, [problem.fields[f].name for f in multipliers], radius),)
    norm, fields, changes = Norm.weighted(problem, x, weights), [*map(Derivative, range(len(weights)))], []

    def read(model: Elements) -> Array:
        return np.hstack([model.in_cells(fields, rule.cells, rule.points).flatten(1).cpu().numpy() for rule in rules])

    for coarser, middle, finest in (map(read, models) for models in modes):
        changes.append(
            [norm.errors(values, finest, context.scales.size) for values in (finest + coarser - middle, middle)]
        )
    before, last = np.max(changes, 0)
    return before, last, notes
