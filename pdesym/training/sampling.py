"""The points at which each term is enforced, cell by cell."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Protocol

import numpy as np
import sympy as sp
from torch.quasirandom import SobolEngine

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.quadrature import Inputs, facing_in, point_inputs
from pdesym.geometry.rules import gauss
from pdesym.models.mesh import BoxMesh
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.problem.terms import ACROSS, OBSERVED, Term

FAMILIES = {
    "penalty": "interior",
    "interior": "interior",
    "boundary": "boundary",
    "flux": "boundary",
    "initial": "initial",
    "velocity": "initial",
}
"""Roles that share a count of points. All others are "interface"."""
NARROW = sp.Symbol("[narrow]")
"""Marks the points that were put in a narrow feature."""


class Sampler(Protocol):
    def unit(self, family: str, axes: Sequence[int], share: int) -> tuple[Array, Array]:
        """Points [point, axis] of the unit cube along these axes, and weights that sum to 1.

        They are used for each of `share` cells or faces that make up one of `FAMILIES`.
        """


@dataclass(frozen=True)
class GaussGrid:
    counts: Sequence[int]

    def unit(self, family: str, axes: Sequence[int], share: int) -> tuple[Array, Array]:
        rules = [gauss(int(self.counts[axis])) for axis in axes]
        nodes, weights = (
            np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(axes)) for lines in zip(*rules)
        )
        return nodes, weights.prod(1)


@dataclass(frozen=True)
class Scatter:
    """`counts` gives the points of each cell's interior and each interface, and of the whole boundary and start."""

    counts: Mapping[str, int]
    rng: np.random.Generator
    spread: str = "even"
    """`random`, `even` (low discrepancy), or `edges` (even, and denser toward the ends as polynomials need)."""

    def unit(self, family: str, axes: Sequence[int], share: int) -> tuple[Array, Array]:
        count = max(8, self.counts[family] // (share if family in ("boundary", "initial") else 1))
        if self.spread == "random":
            x = self.rng.random((count, len(axes)))
        else:
            x = (_sobol(len(axes), count) + self.rng.random(len(axes))) % 1
        return (1 - np.cos(np.pi * x)) / 2 if self.spread == "edges" else x, np.full(count, 1 / count)


@lru_cache(maxsize=16)
def _sobol(dimension: int, count: int) -> Array:
    return SobolEngine(dimension).draw(count).double().numpy()


@dataclass(frozen=True)
class CollocationPoints:
    """A term's points. The weights of each cell or face sum to 1, and `share` counts those of the term's family."""

    inputs: Inputs
    weight: Array
    cell: Ints
    share: int = 1

    def take(self, rows: Ints) -> "CollocationPoints":
        return CollocationPoints(
            {s: v[rows] for s, v in self.inputs.items()}, self.weight[rows], self.cell[rows], self.share
        )

    def marked(self, is_narrow: bool) -> "CollocationPoints":
        return replace(self, inputs=self.inputs | {NARROW: np.full(len(self.cell), is_narrow)})

    def unmarked(self) -> "CollocationPoints":
        return replace(self, inputs={symbol: values for symbol, values in self.inputs.items() if symbol != NARROW})

    def __add__(self, other: "CollocationPoints") -> "CollocationPoints":
        inputs = {s: np.append(v, other.inputs[s]) for s, v in self.inputs.items() if s in other.inputs}
        return CollocationPoints(
            inputs, np.append(self.weight, other.weight), np.append(self.cell, other.cell), self.share
        )


@dataclass
class Domain:
    """A problem's geometry as cells see it."""

    problem: Problem
    rng: np.random.Generator
    _crossed: dict[tuple[Place, bytes], bool] = field(default_factory=dict)

    @property
    def nudge(self) -> Array:
        """A step along each axis that crosses a cut and changes no smooth value."""
        return np.asarray(16 * np.spacing(np.abs(self.problem.bounds).max(0)))

    def _reaches(self, place: Place, box: Array) -> bool:
        key = place, box.tobytes()
        if key not in self._crossed:
            core = box + np.array([[1e-4], [-1e-4]]) * (box[1] - box[0])
            self._crossed[key] = len(places.sample(self.problem, place, 1, np.random.default_rng(0), core).x) > 0
        return self._crossed[key]

    def occupied(self, mesh: BoxMesh) -> Flags:
        """Which cells hold some of the domain."""
        return np.array([not self.problem.shape or self._reaches(Place(), box) for box in mesh.boxes])

    def crossed(self, mesh: BoxMesh, place: Place | None = None) -> Flags:
        """Which cells the boundary of the domain's shape, or of a place's region, passes through."""
        walls = [Place(surface=shape) for shape in (self.problem.shape, place and place.inside) if shape]
        return np.array([any(self._reaches(wall, box) for wall in walls) for box in mesh.boxes])

    def cut(self, mesh: BoxMesh) -> Flags:
        """Which cells some field does not fill."""
        regions = {f.region for f in self.problem.fields}
        return np.asarray(np.any([self.crossed(mesh, Place(inside=region)) for region in regions], 0))

    def sample(
        self, terms: Sequence[Term], mesh: BoxMesh, sampler: Sampler, start: float | None = None
    ) -> list[CollocationPoints]:
        """Each term's points. `start` is where a time slab meets the one before it."""
        supports = [self._supports(term, mesh, start) for term in terms]
        families = [FAMILIES.get(term.role, "interface") for term in terms]
        distinct = {(family, term.place): len(cells) for family, term, (cells, _) in zip(families, terms, supports)}
        shares: Counter[str] = Counter()
        for (family, _), count in distinct.items():
            shares[family] += count
        samples = []
        for term, family, (cells, boxes) in zip(terms, families, supports):
            if term.observations:
                inputs = self.observations(term)
                x = np.column_stack([inputs[symbol] for symbol in self.problem.symbols])
                samples.append(CollocationPoints(inputs, np.ones(len(x)) / max(1, len(x)), mesh.locate(x)))
                continue
            rows = self._fill(term, mesh, cells, boxes, sampler, family, max(1, shares[family]))
            samples.append(self._straddle(term, mesh, rows) if term.interface else rows)
        return samples

    def _supports(self, term: Term, mesh: BoxMesh, start: float | None) -> tuple[Ints, Array]:
        """The cells that a term touches, and the part of each: a box that is flat along fixed axes."""
        fixed_coordinates = {self.problem.symbols.index(x): float(value) for x, value in term.place.fixed_coordinates}
        cells, boxes = np.arange(len(mesh)), mesh.boxes.copy()
        if term.interface and term.role == "initial_state":
            fixed_coordinates[term.interface.axis] = np.nan if start is None else start
        elif term.interface:
            axis = term.interface.axis
            cells, boxes = mesh.faces(axis, self.problem.bounds[:, axis] if term.interface.periodic else None)
            if term.interface.at is not None:
                chosen = (
                    np.abs(boxes[:, 0, axis, None] - term.interface.at) < 1e-11 * np.ptp(self.problem.bounds[:, axis])
                ).any(1)
                cells, boxes = cells[chosen], boxes[chosen]
        for axis, value in fixed_coordinates.items():
            chosen = (boxes[:, 0, axis] <= value) & (value <= boxes[:, 1, axis])
            cells, boxes = cells[chosen], boxes[chosen]
            boxes[:, :, axis] = value
        return cells, boxes

    def _fill(
        self, term: Term, mesh: BoxMesh, cells: Ints, boxes: Array, sampler: Sampler, family: str, share: int
    ) -> CollocationPoints:
        problem, place, dimension = self.problem, term.place, mesh.boxes.shape[2]
        if not len(cells):
            return CollocationPoints(point_inputs(problem, np.zeros((0, dimension))), np.zeros(0), cells)
        free = np.flatnonzero(boxes[0, 1] > boxes[0, 0]).tolist()
        unit, weight = sampler.unit(family, free, share) if free else (np.zeros((1, 0)), np.ones(1))
        x = np.repeat(boxes[:, :1], len(unit), 1)
        x[:, :, free] += unit * (boxes[:, 1:] - boxes[:, :1])[:, :, free]
        if not problem.shape and place == Place(place.fixed_coordinates):
            return CollocationPoints(
                point_inputs(problem, x.reshape(-1, dimension)),
                np.tile(weight, len(cells)),
                cells.repeat(len(unit)),
                share,
            )
        covered = (
            np.zeros(x.shape[:2], bool)
            if place.surface
            else places.covers(problem, place, x.reshape(-1, dimension)).reshape(x.shape[:2])
        )
        partial = self.crossed(mesh, place)[cells] | (covered.any(1) & ~covered.all(1)) | bool(place.surface)
        if place.surface:
            # Even points need to outnumber the degree several times, and a cell may hold a whole closed curve.
            across = [axis for axis in free if axis < place.surface.dimension]
            along = [axis for axis in free if axis not in across[-1:]]
            extra = 6 * len(sampler.unit(family, along, share)[0]) if along else 2
        else:
            extra = len(unit)
        pieces = []
        for number, cell in enumerate(cells):
            points, normals = x[number, covered[number]], None
            weights = weight[covered[number]]
            if partial[number]:
                fixed = {problem.symbols[axis]: boxes[number, 0, axis] for axis in range(dimension) if axis not in free}
                more = places.sample(problem, _pinned(problem, place, fixed), extra, self.rng, mesh.boxes[cell])
                mine = facing_in(more.x, more.normal, mesh.boxes[cell])
                points, normals = np.vstack([points, more.x[mine]]), None if more.normal is None else more.normal[mine]
                weights = np.ones(len(points)) / max(1, len(points))
            pieces.append(
                (points, np.zeros_like(points) if normals is None else normals, weights, np.full(len(points), cell))
            )
        points, normals, weights, owners = map(np.concatenate, zip(*pieces))
        return CollocationPoints(
            point_inputs(problem, points, normals if place.surface else None), weights, owners, share
        )

    def _straddle(self, term: Term, mesh: BoxMesh, rows: CollocationPoints) -> CollocationPoints:
        """Move an interface's points just inside their cell, and add the value just across."""
        assert term.interface
        axis, problem = term.interface.axis, self.problem
        symbol = problem.symbols[axis]
        at = rows.inputs[symbol]
        outward = np.where(at == mesh.boxes[rows.cell, 1, axis], 1.0, -1.0)
        over = np.full(len(at), problem.bounds[0, axis]) if term.interface.periodic else at
        nudge = outward * self.nudge[axis]
        rows = CollocationPoints(
            rows.inputs | {symbol: at - nudge, ACROSS: over + nudge}, rows.weight, rows.cell, rows.share
        )
        if not len(at) or not (problem.shape or term.place.inside):
            return rows
        # A face may run along the boundary, with the domain on one side only.
        step, both = 1e-3 * outward * mesh.widths[rows.cell, axis], np.ones(len(at), bool)
        x = np.column_stack([rows.inputs[s] for s in problem.symbols])
        for x[:, axis] in (at - step, over + step):
            both &= places.covers(problem, term.place, x)
        return rows.take(np.flatnonzero(both))

    def observations(self, term: Term) -> Inputs:
        assert term.observations
        data, name = term.observations
        known = np.flatnonzero(np.isfinite(data.columns[name]))
        middle = self.problem.bounds.mean(0)
        x = np.column_stack(
            [
                data.columns[c.name][known] if c.name in data.columns else np.full(len(known), m)
                for c, m in zip(self.problem.coordinates, middle)
            ]
        )
        return point_inputs(self.problem, x) | {OBSERVED: data.columns[name][known]}


def _pinned(problem: Problem, place: Place, values: Mapping[object, float]) -> Place:
    fixed_coordinates = {x: sp.Float(value) for x, value in values.items()} | dict(place.fixed_coordinates)
    return replace(
        place, fixed_coordinates=tuple((x, fixed_coordinates[x]) for x in problem.symbols if x in fixed_coordinates)
    )
