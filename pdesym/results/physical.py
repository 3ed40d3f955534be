"""What a picture needs to know of a problem's meaning: where its points lie in space, and which fields are a flow."""

from collections.abc import Sequence

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.language.frame import Frame
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import expand_derivatives


def angles(problem: Problem) -> list[str]:
    """The space coordinates that are angles. In spherical coordinates, the first is measured from the pole."""
    frame = Frame.of(problem.system, [c.symbol for c in problem.space])
    return [c.name for c, scale in zip(problem.space, frame.scales) if scale != 1]


def cartesian(problem: Problem, points: Array) -> Array:
    """The points' positions [point, x or y or z], for at most three space coordinates."""
    values = {c.name: column for c, column in zip(problem.space, points.T)}
    turns = [values.pop(name) for name in angles(problem)]
    columns = list(values.values())
    if turns and problem.system == "spherical":
        across, height = columns[0] * np.sin(turns[0]), columns[0] * np.cos(turns[0])
        columns = [across * np.cos(turns[1]), across * np.sin(turns[1]), height] if turns[1:] else [across, height]
    elif turns:
        columns[:1] = columns[0] * np.cos(turns[0]), columns[0] * np.sin(turns[0])
    return np.column_stack([*columns, np.zeros((len(points), 3 - len(columns)))])


def in_cartesian_frame(problem: Problem, points: Array, values: Array) -> Array:
    """Vectors or matrices [point, ...] with physical components, as ones of size three along x, y and z."""
    count, step = len(problem.space), 1e-5
    values = np.pad(values, [(0, 0), *((0, 3 - size) for size in values.shape[1:])])
    if not angles(problem) or values.ndim == 1:
        return values
    # The directions do not depend on the radius, and exist on the axis as limits.
    at = np.column_stack([np.ones(len(points)), points[:, 1:count]]) + 1e-9
    frame = np.stack(
        [cartesian(problem, at + move) - cartesian(problem, at - move) for move in step * np.eye(count)], 2
    )
    frame /= np.linalg.norm(frame, axis=1, keepdims=True)
    frame = frame if count == 3 else np.dstack([frame, np.cross(frame[:, :, 0], frame[:, :, 1])])
    return np.asarray(np.einsum("nij,nj->ni", frame, values) if values.ndim == 2 else frame @ values @ frame.mT)


def velocity(problem: Problem) -> dict[str, str]:
    """By space coordinate, the field that is a flow's component along it. Empty if there is no flow, or an angle.

    A flow is known by its continuity equation: one of first order that holds the divergence of some fields.
    """
    if len(problem.space) < 2 or len(problem.fields) < 2 or angles(problem):
        return {}
    for equation in problem.equations:
        if equation.place.is_interior and (found := _diverging(equation.residual, [c.symbol for c in problem.space])):
            return found
    return {}


def _diverging(residual: sp.Expr, space: Sequence[sp.Symbol]) -> dict[str, str]:
    residual = expand_derivatives(residual)
    slopes = residual.atoms(sp.Derivative)
    if any(slope.derivative_count > 1 or not isinstance(slope.expr, AppliedUndef) for slope in slopes):
        return {}
    # A density has slopes along every coordinate; a component has one.
    lone = [slope for slope in slopes if sum(other.expr == slope.expr for other in slopes) == 1]
    along = [[slope for slope in lone if slope.variables == (x,)] for x in space]
    if any(len(found) != 1 for found in along) or len({sp.expand(residual.diff(slope)) for (slope,) in along}) != 1:
        return {}
    return {x.name: slope.expr.name for x, (slope,) in zip(space, along)}
