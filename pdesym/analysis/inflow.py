"""Finds a characteristic of a transport equation that meets no condition."""

import numpy as np

from pdesym.analysis.sampling import columns, generic_value, point_text
from pdesym.analysis.sides import Side, Support, constrained
from pdesym.analysis.structure import Equations, Jet
from pdesym.arrays import Array, Flags
from pdesym.errors import Diagnostic
from pdesym.problem.record import Field
from pdesym.symbolic.nodes import At


def open_inflow(support: Support, field: Field, pdes: Equations, conditions: Equations) -> Diagnostic | None:
    """Next to an edge where the flow enters by one side and leaves by the other, one of the two needs a condition."""
    problem, pde = support.problem, pdes[0]
    speeds = [pde.coefficient(Jet(field.name, (x,)).symbol) for x in problem.symbols] if pde.order == 1 else []
    if len(pdes) > 1 or not speeds or any(speed.free_symbols - set(problem.symbols) for speed in speeds):
        return None
    if any(not isinstance(node, At) for eq in conditions for node in eq.nonlocal_terms.values()):
        return None  # A condition on an integral meets every characteristic.

    def outflow(side: Side, points: Array) -> Array:
        values = columns(problem, points)
        flow = np.column_stack([generic_value(speed, values) for speed in speeds])
        if problem.time:
            flow *= np.sign(flow[:, [len(problem.space)]])
        rate: Array
        if side.shape is not None:
            rate = (flow[:, : side.shape.dimension] * side.shape.normal(points)).sum(axis=1)
        else:
            axis = problem.coordinates.index(side.coordinate)
            rate = flow[:, axis] * (1 if side.value == problem.coordinates[axis].high else -1)
        # The flow along a side is zero only up to rounding, as that of sin(pi*x) at x = 1.
        inner = columns(problem, support.interior)
        sizes = [np.abs(generic_value(speed, inner)).max() for speed in speeds]
        size = max(sizes[: side.shape.dimension]) if side.shape is not None else sizes[axis]
        return np.where(np.abs(rate) > 1e-9 * size, rate, 0)

    def covered(side: Side) -> Flags:
        return sum((constrained(problem, eq, side) for eq in conditions), np.zeros(len(side.points))) > 0

    sides = support.sides(field)
    ends = [support.cut(c, end) for c in support.axes if c.symbol not in field.periodic for end in (c.high, c.low)]
    bare = [end for end in reversed(ends) if not covered(end).any()]
    for side in sides:
        for end in (end for end in bare if end.coordinate != side.coordinate):
            axis = problem.coordinates.index(end.coordinate)
            edge = side.points.copy()
            edge[:, axis] = end.points[0, axis] + 1e-6 * (edge[:, axis] - end.points[0, axis])
            through, beyond = outflow(side, edge), outflow(end, edge)
            is_open = (through < 0) & (beyond > 0) & ~covered(Side(edge, side.coordinate, side.value, side.shape))
            if is_open.any():
                point = point_text(problem, edge[int(is_open.argmax())].round(4))
                where = side.name if is_open.all() and side.coordinate else f"{side.name} near {point}"
                message = f"the flow enters at {where}, and no condition gives {field.name} at this inflow"
                fix = f"add a line such as: {field.name} = 0 on {side.name if side.coordinate else 'rest'}"
                return Diagnostic(pde.position, message, fix)
    return None
