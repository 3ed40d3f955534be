"""Nodes and weights for the integrals in a residual, following the cells that the solution is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.cubature import Cubature, Integrand, Rule
from pdesym.compiler.cubature import Inputs as Inputs
from pdesym.compiler.extrema import Search, run_together
from pdesym.geometry.rules import cube, gauss, grid, ranges
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities, weak_singularities
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, NonlocalTerm, normal
from pdesym.symbolic.numeric import evaluate

MOST_BOXES, MOST_CUT_BOXES = 20_000, 400
"""That bisection may add to an integral. A rule that follows a shape takes milliseconds for each box."""
TOGETHER = 32
"""Searches for a maximum that share their evaluations."""
LEAST_ORDER = 8
"""Bisection with a lower one would take thousands of boxes to reach rounding."""


def point_inputs(problem: Problem, x: Array, normals: Array | None = None) -> Inputs:
    inputs = dict(zip(problem.symbols, np.ascontiguousarray(x.T)))
    if normals is not None:
        inputs |= dict(zip(map(normal, problem.symbols), normals.T.copy()))
    return inputs


def facing_in(x: Array, normals: Array | None, box: Array) -> Flags:
    """Which boundary points have the domain's inside within the box. This settles those on a face between two."""
    if normals is None:
        return np.ones(len(x), bool)
    inward = x - 1e-7 * normals * (box[1] - box[0])
    return np.asarray((((inward >= box[0]) | (normals <= 0)) & ((inward <= box[1]) | (normals >= 0))).all(1))


@dataclass(frozen=True)
class Nodes:
    """One integral's nodes for many points. Points that have the same integral share an owner."""

    inputs: Inputs
    weights: Array
    node_owner: Ints
    point_owner: Ints
    error: float
    """Relative to the integral of the absolute value."""


@dataclass(frozen=True)
class Quadrature:
    boxes: Array
    order: int

    def nodes(self, problem: Problem, node: NonlocalTerm, inputs: Inputs, integrand: Integrand | None = None) -> Nodes:
        """Given the integrand, the cells are bisected until they resolve it."""
        owners, point_owner = _owners(problem, node, inputs)
        region = (_Line if isinstance(node, LineIntegral) else _Space)(problem, node, owners)
        owner, boxes = region.boxes(self.boxes)
        if integrand:
            most = MOST_BOXES if region.is_plain else MOST_CUT_BOXES
            order = max(self.order, LEAST_ORDER) if integrand.tested and boxes.shape[2] <= 3 else self.order
            pieces, error = Cubature(integrand, node.bound, region.rule, order, most).adapted(owner, boxes)
        else:
            pieces, error = [(owner, region.rule(owner, boxes, self.order))], 0.0
        inputs = {s: np.concatenate([rule.inputs[s] for _, rule in pieces]) for s in pieces[0][1].inputs}
        weights, node_owner = map(np.concatenate, zip(*((rule.weights, owner[rule.box]) for owner, rule in pieces)))
        return Nodes(inputs, weights, node_owner, point_owner, error)

    @property
    def cells(self) -> Array:
        """Boxes that are small where the solution has detail. They may overlap."""
        return self.boxes

    def peaks(
        self, problem: Problem, node: Extremum, inputs: Inputs, criterion: Callable[[Inputs], Array], tolerance: float
    ) -> Nodes:
        """One node for each owner, where the criterion is greatest."""
        (owners, point_owner), place, searches = _owners(problem, node, inputs), node.place, []

        def inputs_at(x: Array, numbers: Ints) -> Inputs:
            normals = place.surface.normal(x) if place.surface else None
            return {s: values[numbers] for s, values in owners.items()} | point_inputs(problem, x, normals)

        for number in range(point_owner.max() + 1):
            held = {x: owners[x][number] for x in problem.symbols if x not in node.bound} | place.fixed
            box = np.array(
                [(held[x],) * 2 if x in held else ends for x, ends in zip(problem.symbols, problem.bounds.T)], float
            ).T
            searches.append(Search(problem, place, box).best(self.cells, tolerance))
        groups = (range(start, min(start + TOGETHER, len(searches))) for start in range(0, len(searches), TOGETHER))
        found = [
            run_together([searches[n] for n in group], lambda x, n, first=group[0]: criterion(inputs_at(x, first + n)))  # type: ignore[misc]
            for group in groups
        ]
        every = np.arange(len(searches))
        return Nodes(inputs_at(np.vstack(found), every), np.ones(len(every)), every, point_owner, 0.0)


def _owners(problem: Problem, node: NonlocalTerm, inputs: Inputs) -> tuple[Inputs, Ints]:
    """The points that differ in what the node depends on, and each point's number among them."""
    free = [symbol for symbol in inputs if symbol in node.free_symbols]
    keys = np.column_stack([np.zeros(len(inputs[problem.symbols[0]])), *(inputs[symbol] for symbol in free)])
    _, first, point_owner = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return {symbol: values[first] for symbol, values in inputs.items()}, point_owner.ravel()


def point_nodes(problem: Problem, node: At, inputs: Inputs) -> Nodes:
    """A place outside the domain is moved to its edge, and the distance counts as an error."""
    owners, point_owner = _owners(problem, node, inputs)
    there, error = {x: np.nan_to_num(evaluate(value, owners)) for x, value in node.point.items()}, 0.0
    for x, (low, high) in ((x, ends) for x, ends in zip(problem.symbols, problem.bounds.T) if x in there):
        wraps = any(x in f.periodic for f in problem.fields)
        inside = low + (there[x] - low) % (high - low) if wraps else there[x].clip(low, high)
        there[x], error = inside, max(error, float(np.abs(inside - there[x]).max() / (high - low)) * (not wraps))
    every = np.arange(point_owner.max() + 1)
    return Nodes(owners | there, np.ones(len(every)), every, point_owner, error)


@dataclass(frozen=True)
class _Line:
    problem: Problem
    node: LineIntegral
    owners: Inputs
    is_plain = True

    def boxes(self, cells: Array) -> tuple[Ints, Array]:
        """Each owner's range, cut at the cells' faces and where the body changes its formula."""
        node, owners, (s,) = self.node, self.owners, self.node.bound
        start, end = (evaluate(limit, owners)[:, None] for limit in node.limits)
        fed = {s} | {x for at in node.body.atoms(At) for x, value in zip(at.bound, at.values) if value == s}
        breaks = [np.unique(cells[:, :, axis])[None] for axis, x in enumerate(self.problem.symbols) if x in fed]
        for level in discontinuities(node.body) | {base for base, _ in weak_singularities(node.body, s)}:
            if level.free_symbols <= {s, *owners} and level.diff(s).is_number and level.diff(s) != 0:
                breaks.append(evaluate(-level.subs(s, 0) / level.diff(s), owners)[:, None])
        inner = [np.clip(b, np.minimum(start, end), np.maximum(start, end)) for b in breaks]
        edges = np.sort(np.hstack([start, end, *inner]), axis=1)
        owner, number = np.nonzero(np.diff(edges))
        return owner, np.stack([edges[owner, number], edges[owner, number + 1]], 1)[:, :, None]

    def rule(self, owner: Ints, boxes: Array, order: int) -> Rule:
        # The substitution s = 3v^2 - 2v^3 keeps Gauss accuracy where a kernel has a square-root singularity at an end.
        v, w = gauss(2 * order) if order else (np.array([0.0, 1.0]), np.zeros(2))
        start, end = (evaluate(limit, self.owners)[owner, None] for limit in self.node.limits)
        widths, box = boxes[:, 1] - boxes[:, 0], np.arange(len(boxes)).repeat(len(v))
        nodes, weights = boxes[:, 0] + widths * (3 - 2 * v) * v**2, widths * w * 6 * v * (1 - v) * np.sign(end - start)
        if order and self._singular:
            powers = np.column_stack([self._power_at(owner, boxes[:, side, 0], widths[:, 0]) for side in (0, 1)])
            for pair in (pair for pair in np.unique(powers, axis=0) if pair.any()):
                rows = (powers == pair).all(1)
                nodes[rows], own = _jacobi(boxes[rows, :, 0], 2 * order, *pair.tolist())
                weights[rows] = own * np.sign(end - start)[rows]
        inputs = {s: values[owner[box]] for s, values in self.owners.items()}
        return Rule(inputs | {self.node.bound[0]: nodes.ravel()}, weights.ravel(), box)

    @cached_property
    def _singular(self) -> list[tuple[sp.Expr, float]]:
        (s,) = self.node.bound
        return [pair for pair in weak_singularities(self.node.body, s) if pair[0].free_symbols <= {s, *self.owners}]

    def _power_at(self, owner: Ints, ends: Array, widths: Array) -> Array:
        """Of the distance from each end, that the body goes as: the lowest whose base has a simple zero there."""
        (s,), lowest = self.node.bound, np.zeros(len(ends))
        inputs = {symbol: values[owner] for symbol, values in self.owners.items()} | {s: ends}
        for base, power in self._singular:
            value, slope = (np.abs(evaluate(part, inputs)) for part in (base, base.diff(s)))
            is_zero = (slope > 0) & (value <= slope * np.minimum(16 * np.spacing(np.abs(ends)), widths / 4))
            lowest = np.where(is_zero, np.minimum(lowest, power), lowest)
        return lowest


@cache
def _unit_jacobi(count: int, low: float, high: float) -> tuple[Array, Array]:
    from scipy.special import roots_jacobi

    x, weights = roots_jacobi(count, high, low)
    return (x + 1) / 2, weights / 2 ** (1 + low + high)


def _jacobi(ends: Array, count: int, low: float, high: float) -> tuple[Array, Array]:
    """Gauss-Jacobi nodes and weights, for a body with these powers at the ends. It is divided by them at the nodes as
    they are rounded, so that nothing is lost to cancellation."""
    (unit, weights), (a, b) = _unit_jacobi(count, low, high), ends.T[:, :, None]
    nodes = np.clip(a + (b - a) * unit, np.nextafter(a, b), np.nextafter(b, a))
    return nodes, weights * (b - a) * ((nodes - a) / (b - a)) ** -low * ((b - nodes) / (b - a)) ** -high


@dataclass(frozen=True)
class _Space:
    problem: Problem
    node: NonlocalTerm
    owners: Inputs

    @property
    def is_plain(self) -> bool:
        return not self.problem.shape and self.node.place.is_plain

    def boxes(self, cells: Array) -> tuple[Ints, Array]:
        """The cells at the first owner's time and params, as boxes in space that are flat where the place is fixed."""
        symbols, count, top = self.problem.symbols, len(self.problem.space), cells[:, 1].max(0)
        fixed = {axis: self.owners[x][0] for axis, x in enumerate(symbols) if axis >= count}
        fixed |= {symbols.index(x): float(value) for x, value in self.node.place.fixed_coordinates}
        for axis, value in fixed.items():
            value = np.clip(value, cells[:, 0, axis].min(), top[axis])
            low, high = cells[:, :, axis].T
            cells = cells[(low <= value) & ((value < high) | (high == top[axis]))]
            if self.is_plain:
                cells[:, :, axis] = value
        owners = len(self.owners[symbols[0]])
        return np.arange(owners).repeat(len(cells)), np.tile(cells[:, :, :count], (owners, 1, 1))

    def rule(self, owner: Ints, boxes: Array, order: int) -> Rule:
        problem, node = self.problem, self.node
        x, normals, weights, box = self._points(boxes, order)
        inputs = {s: values[owner[box]] for s, values in self.owners.items()}
        inputs |= dict(zip(node.bound, x.T)) | dict(zip(map(normal, node.bound), normals.T))
        inputs |= {s: np.full(len(box), float(value)) for s, value in node.place.fixed_coordinates}
        if order or self.is_plain:
            return Rule(inputs, weights, box)
        inside = places.covers(problem, node.place, np.column_stack([inputs[s] for s in problem.symbols]))
        return Rule({s: values[inside] for s, values in inputs.items()}, weights[inside], box[inside])

    def _points(self, boxes: Array, order: int) -> tuple[Array, Array, Array, Ints]:
        count, widths = boxes.shape[2], boxes[:, 1] - boxes[:, 0]
        if self.is_plain or not order:
            free = np.flatnonzero(widths.any(0))
            corners = grid([2] * len(free)) if len(free) <= 3 else np.zeros((1, len(free)))
            unit, weights = cube(len(free), order) if order else (corners, np.zeros(len(corners)))
            x = np.repeat(boxes[:, :1], len(unit), 1)
            x[:, :, free] += unit * widths[:, None, free]
            weights, x = np.outer(widths[:, free].prod(1), weights).ravel(), x.reshape(-1, count)
            return x, np.zeros_like(x), weights, np.arange(len(boxes)).repeat(len(unit))
        distinct, numbers = np.unique(boxes, axis=0, return_inverse=True)
        tables = []
        for box in distinct:
            whole = np.hstack([box, self.problem.bounds[:, count:]])
            points = places.quadrature(self.problem, self.node.place, order, whole)
            normals = np.zeros_like(points.x) if points.normal is None else points.normal
            table = np.column_stack([points.x[:, :count], normals[:, :count], points.weight])
            tables.append(table[facing_in(points.x, points.normal, whole) & (points.weight != 0)])
        starts = np.cumsum([0, *map(len, tables)])
        box, rows = ranges(starts[numbers.ravel()], starts[numbers.ravel() + 1])
        table = np.vstack(tables)[rows]
        return table[:, :count], table[:, count:-1], table[:, -1], box
