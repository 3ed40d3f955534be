"""Nodes and weights for the integrals in a residual, following the cells that the solution is made of."""

from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from pdesym.problem import places
from pdesym.problem.geometry.rules import gauss
from pdesym.problem.nodes import At, Binder, LineIntegral, normal
from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array
from pdesym.problem.switches import switches

Inputs = dict[sp.Symbol, Array]
"""A value per point for each coordinate, and for whatever else a residual names: a normal, a reading."""


def point_inputs(problem: Problem, x: Array, normals: Array | None = None) -> Inputs:
    inputs = dict(zip(problem.symbols, np.ascontiguousarray(x.T)))
    if normals is not None:
        inputs |= dict(zip(map(normal, problem.symbols), np.ascontiguousarray(normals.T)))
    return inputs


def facing_in(x: Array, normals: Array | None, box: Array) -> NDArray[np.bool_]:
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
    node_owner: NDArray[np.int64]
    point_owner: NDArray[np.int64]


@dataclass(frozen=True)
class Quadrature:
    boxes: Array
    order: int

    def nodes(self, problem: Problem, node: Binder, inputs: Inputs) -> Nodes:
        free = [symbol for symbol in inputs if symbol in node.free_symbols]
        keys = np.column_stack([np.zeros(len(inputs[problem.symbols[0]])), *(inputs[symbol] for symbol in free)])
        _, first, point_owner = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        owners = {symbol: values[first] for symbol, values in inputs.items()}
        rule = self._line if isinstance(node, LineIntegral) else self._space
        bound, weights = rule(problem, node, owners)
        node_owner, _ = used = np.nonzero(weights)
        chosen = {s: v[node_owner] for s, v in owners.items()}
        chosen |= {s: np.broadcast_to(v, weights.shape)[used] for s, v in bound.items()}
        return Nodes(chosen, weights[used], node_owner, point_owner.ravel())

    def _line(self, problem: Problem, node: LineIntegral, owners: Inputs) -> tuple[Inputs, Array]:
        (s,) = node.bound
        start, end = (evaluate(limit, owners)[:, None] for limit in node.limits)
        fed = {s} | {x for at in node.body.atoms(At) for x, value in zip(at.bound, at.values) if value == s}
        breaks = [np.unique(self.boxes[:, :, axis])[None] for axis, x in enumerate(problem.symbols) if x in fed]
        for switch in switches(node.body):
            if switch.free_symbols <= {s, *owners} and switch.diff(s).is_number and switch.diff(s) != 0:
                breaks.append(evaluate(-switch.subs(s, 0) / switch.diff(s), owners)[:, None])
        inner = [np.clip(b, np.minimum(start, end), np.maximum(start, end)) for b in breaks]
        edges = np.sort(np.hstack([start, end, *inner]), axis=1)
        # The substitution s = 3v^2 - 2v^3 keeps Gauss accuracy where a kernel has a square-root singularity at an end.
        v, w = gauss(2 * self.order)
        widths = np.diff(edges)[:, :, None]
        nodes, weights = edges[:, :-1, None] + widths * (3 - 2 * v) * v**2, widths * w * 6 * v * (1 - v)
        return {s: nodes.reshape(len(edges), -1)}, weights.reshape(len(edges), -1) * np.sign(end - start)

    def _space(self, problem: Problem, node: Binder, owners: Inputs) -> tuple[Inputs, Array]:
        count, top = len(problem.space), self.boxes[:, 1].max(0)
        fixed = {axis: float(value) for x, value in node.place.pins if (axis := problem.symbols.index(x)) < count}
        fixed |= {axis: owners[x][0] for axis, x in enumerate(problem.symbols) if axis >= count}
        boxes = self.boxes
        for axis, value in fixed.items():
            value = np.clip(value, boxes[:, 0, axis].min(), top[axis])
            boxes = boxes[
                (boxes[:, 0, axis] <= value) & ((value < boxes[:, 1, axis]) | (boxes[:, 1, axis] == top[axis]))
            ]
        rules = [places.quadrature(problem, node.place, self.order, box) for box in boxes]
        weights = np.concatenate([r.weight * facing_in(r.x, r.normal, box) for r, box in zip(rules, boxes)])
        normals = np.vstack([np.zeros_like(r.x) if r.normal is None else r.normal for r in rules])
        bound = {*node.bound, *map(normal, node.bound), *dict(node.place.pins)}
        inputs = point_inputs(problem, np.vstack([r.x for r in rules]), normals)
        inputs |= {x: np.full(len(weights), float(value)) for x, value in node.place.pins}
        rows = len(owners[problem.symbols[0]])
        return {s: v for s, v in inputs.items() if s in bound}, np.broadcast_to(weights, (rows, len(weights)))
