"""Continuous piecewise polynomials on a curved mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Self

import numpy as np
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.cubature import Integrand
from pdesym.compiler.kernels import Derivative, Index
from pdesym.compiler.quadrature import Inputs, Nodes, Quadrature
from pdesym.geometry.mesh import Facets, MappedRule, Mesh, inverted, lagrange, mapped_rules
from pdesym.geometry.search import Search
from pdesym.models.base import Model, StateDict
from pdesym.problem.meshing import cells_in, facets_in
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.features import is_step, steep_parts
from pdesym.symbolic.nodes import NonlocalTerm, SpaceIntegral, normal

CHUNK = 20_000


@dataclass(frozen=True, eq=False)
class Space:
    """A vector holds each field's values at its nodes in turn. They are zero away from the cells where it `lives`."""

    search: Search
    lives: Flags
    degrees: tuple[int, ...]

    @property
    def mesh(self) -> Mesh:
        return self.search.mesh

    @cached_property
    def numbers(self) -> list[Ints]:
        """For each field, as [cell, node]."""
        own = {degree: self.mesh.numbering(degree) for degree in set(self.degrees)}
        starts = accumulate((int(own[degree].max()) + 1 for degree in self.degrees), initial=0)
        return [own[degree] + start for degree, start in zip(self.degrees, starts)]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(int(numbers.min()), int(numbers.max()) + 1) for numbers in self.numbers]

    def __len__(self) -> int:
        return int(self.spans[-1].stop)

    def table(self, field: int, points: Array, order: int = 1) -> Array:
        """[value and reference gradient, point, node]"""
        return np.asarray(lagrange(self.mesh.dimension, self.degrees[field]).tabulate(order, points)[..., 0])

    def nodes(self, field: int) -> Array:
        return np.asarray(lagrange(self.mesh.dimension, self.degrees[field]).points)

    def positions(self, field: int) -> tuple[Ints, Array]:
        """The numbers of a field's nodes where it lives, and their places."""
        cells = np.flatnonzero(self.lives[field])
        distinct, first = np.unique(self.numbers[field][cells], return_index=True)
        return distinct, self.mesh.geometry(cells, self.nodes(field))[0].reshape(-1, self.mesh.dimension)[first]


@lru_cache(maxsize=8)
def _facets_on(problem: Problem, place: Place, mesh: Mesh) -> tuple[Facets, Facets, Facets]:
    outer, one, other = mesh.facets
    is_on = facets_in(problem, place, mesh, one)
    return outer[facets_in(problem, place, mesh, outer)], one[is_on], other[is_on]


MOST_SEARCHED = 2000


@dataclass(frozen=True)
class MeshQuadrature(Quadrature):
    """An integral over cells or facets takes their own rule, unless it may have a narrow feature."""

    space: Space

    @property
    def cells(self) -> Array:
        """Of a large mesh, the smallest and an even choice of the others."""
        boxes = self.space.mesh.boxes
        order = np.ptp(boxes, axis=1).max(1).argsort()
        boxes = boxes[np.union1d(order[:MOST_SEARCHED], order[:: 1 + len(order) // MOST_SEARCHED])]
        later = np.array([self.boxes[:, 0].min(0), self.boxes[:, 1].max(0)])[:, boxes.shape[2] :]
        return np.concatenate([self.boxes, np.concatenate([boxes, np.tile(later, (len(boxes), 1, 1))], 2)])

    def nodes(self, problem: Problem, node: NonlocalTerm, inputs: Inputs, integrand: Integrand | None = None) -> Nodes:
        mesh, space = self.space.mesh, problem.symbols[: self.space.mesh.dimension]
        times, owner = np.unique(inputs[problem.symbols[-1]] * bool(problem.time), return_inverse=True)
        steep = [p for p in steep_parts(node.body) if p.free_symbols - {*problem.symbols[mesh.dimension :]}]
        is_smooth = all(p.is_Pow or (is_step(p) and not p.has(AppliedUndef)) for p in steep)
        is_plain = isinstance(node, SpaceIntegral) and is_smooth and len(node.place.fixed) < 2
        is_plain = is_plain and not node.free_symbols & {*space} and {*node.place.fixed} <= {*space}
        if not (rules := is_plain and [*mapped_rules(mesh, self._where(problem, node), 2 * self.order - 4)]):
            return super().nodes(problem, node, inputs, integrand and replace(integrand, is_aligned=False))
        x = np.vstack([rule.x.reshape(-1, mesh.dimension) for rule in rules])
        found = dict(zip(problem.symbols, x.T.copy()))
        if surface := node.place.surface:
            normals = [
                np.broadcast_to(signs[:, None, None] * r.normals, r.x.shape).reshape(-1, mesh.dimension)
                for r in rules
                if r.normals is not None
                for signs in [mesh.orientations(Facets(r.cells, 0 * r.cells + r.side), surface)]
            ]
            found |= dict(zip(map(normal, problem.symbols), np.vstack(normals).T.copy()))
        self.space.search.remember(x, rules)
        weights = np.concatenate([(rule.scales * rule.weights).ravel() for rule in rules])
        found = {symbol: np.tile(values, len(times)) for symbol, values in found.items()}
        found |= {t: times.repeat(len(x)) for t in problem.symbols[mesh.dimension :]}
        return Nodes(found, np.tile(weights, len(times)), np.arange(len(times)).repeat(len(x)), owner, 0)

    def _where(self, problem: Problem, node: SpaceIntegral) -> Ints | Facets:
        """An inner facet is seen from the side where the fields live, or else from inside its surface."""
        mesh, place = self.space.mesh.finest, node.place
        if place.is_interior:
            return np.flatnonzero(cells_in(problem, place, mesh))
        outer, one, other = _facets_on(problem, place, mesh)
        counts = self.space.lives[[n for n, f in enumerate(problem.fields) if node.body.has(f.function)]].sum(0)
        is_first = 2 * (counts[one.cells] - counts[other.cells]) + mesh.orientations(one, place.surface) > 0
        return Facets.joined([outer, one[is_first], other[~is_first]])


@dataclass(frozen=True)
class Slopes:
    """What an integral over the boundary adds to the normal derivatives."""

    rows: Tensor
    """[cell, side], or -1."""
    values: Tensor
    """[field, row, node of the cell]"""


@dataclass(frozen=True, eq=False)
class Elements(Model):
    kind = "elements"
    space: Space
    theta: Tensor
    unknowns: Tensor
    slopes: Slopes | None = None

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        at = np.ascontiguousarray(x.detach().cpu().numpy())
        rules, lives = self.space.search.known.get(at.tobytes()), self.space.lives
        result = self.theta.new_zeros(len(derivatives), len(x))
        for kind in {(lives[d.field].tobytes(), self.space.degrees[d.field]) for d in derivatives}:
            rows = [
                n for n, d in enumerate(derivatives) if (lives[d.field].tobytes(), self.space.degrees[d.field]) == kind
            ]
            alike, field = [derivatives[row] for row in rows], derivatives[rows[0]].field
            if rules and all(lives[field, rule.cells].all() for rule in rules):
                result[rows] = torch.cat([self._on_rule(alike, rule).flatten(1) for rule in rules], 1)
                continue
            cells, points = self.space.search.among(lives[field], at)
            for start in range(0, len(x), CHUNK):
                part = slice(start, start + CHUNK)
                distinct, which = np.unique(cells[part], return_inverse=True)
                table = self.theta.new_tensor(self.space.table(field, points[part], 0)[0])
                result[rows, part] = torch.stack(
                    [torch.linalg.vecdot(n[which], table) for n in self._nodal(alike, distinct)]
                )
        return result

    def _on_rule(self, derivatives: Sequence[Derivative], rule: MappedRule) -> Tensor:
        values = self.in_cells(derivatives, rule.cells, rule.points)
        if self.slopes and rule.normals is not None:
            rows = self.slopes.rows[rule.cells, rule.side]
            for row, d in zip(values, derivatives):
                if d.order == 1 and self.space.degrees[d.field] == max(self.space.degrees):
                    table = row.new_tensor(self.space.table(d.field, rule.points, 0)[0].T)
                    change = self.slopes.values[d.field, rows] * (rows >= 0)[:, None].to(row) @ table
                    row += change * row.new_tensor(rule.normals[:, :, d.parts[0][0][0]])
        return values

    def in_cells(self, derivatives: Sequence[Derivative], cells: Ints, points: Array) -> Tensor:
        """[derivative, cell, reference point]"""
        tables = {d.field: self.theta.new_tensor(self.space.table(d.field, points, 0)[0].T) for d in derivatives}
        return torch.stack([nodal @ tables[d.field] for d, nodal in zip(derivatives, self._nodal(derivatives, cells))])

    def _nodal(self, derivatives: Sequence[Derivative], cells: Ints) -> list[Tensor]:
        """Derivatives at the nodes of some cells, which interpolate them: exactly, in a straight cell."""
        space, maps = self.space, dict[int, tuple[Tensor, Tensor]]()

        def along(field: int, index: Index) -> Tensor:
            values = self.theta[space.numbers[field][cells]]
            for axis in index:
                if (degree := space.degrees[field]) not in maps:
                    tables = (
                        space.table(field, nodes := space.nodes(field))[1:],
                        inverted(space.mesh.geometry(cells, nodes)[1])[0],
                    )
                    maps[degree] = self.theta.new_tensor(tables[0]), self.theta.new_tensor(tables[1])
                slopes, inverses = maps[degree]
                values = (torch.einsum("aqn,cn->cqa", slopes, values - values[:, :1]) * inverses[..., axis]).sum(2)
            return values

        return [torch.stack([c * along(d.field, index) for index, c in d.parts]).sum(0) for d in derivatives]

    def on(self, space: Space) -> Self:
        """The same function, interpolated in another space."""
        theta = self.theta.new_zeros(len(space))
        for field, numbers in enumerate(space.numbers):
            if space.mesh.cells is self.space.mesh.cells:
                cells = np.flatnonzero(space.lives[field])
                theta[numbers[cells]] = self.in_cells([Derivative(field)], cells, space.nodes(field))[0]
            else:
                distinct, x = space.positions(field)
                theta[distinct] = self.differentiate([Derivative(field)], torch.as_tensor(x))[0]
        return replace(self, space=space, theta=theta, slopes=None)

    def combined(self, terms: Sequence[tuple[Tensor, Self]]) -> Self:
        """Of models in this space. Each matrix is a multiple of the identity, as the fields are real."""
        return replace(self, theta=torch.stack([matrix[0, 0] * model.theta for matrix, model in terms]).sum(0))

    @property
    def constants(self) -> Tensor:
        return self.unknowns

    @property
    def quadrature(self) -> Quadrature:
        box = np.array([self.space.mesh.boxes[:, 0].min(0), self.space.mesh.boxes[:, 1].max(0)])
        return MeshQuadrature(box[None], max(self.space.degrees) + 3, self.space)

    def describe(self) -> str:
        cells = f"{len(self.space.mesh):,} {('intervals', 'triangles', 'tetrahedra')[self.space.mesh.dimension - 1]}"
        return f"{cells} of degree {max(self.space.degrees)}, with {len(self.theta):,} unknowns"

    def state(self) -> StateDict:
        mesh = self.space.mesh
        arrays = {name: torch.tensor(getattr(mesh, name)) for name in ("vertices", "cells", "nodes")}
        arrays |= {"lives": torch.tensor(self.space.lives), "theta": self.theta, "unknowns": self.unknowns}
        degrees = {"mesh_degree": mesh.degree, "degrees": list(self.space.degrees)}
        slopes = vars(self.slopes) if self.slopes else None
        return {"kind": self.kind, **arrays, **degrees, "periodic": list(mesh.periodic), "slopes": slopes}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        vertices, cells, nodes, lives = (state[name].cpu().numpy() for name in ("vertices", "cells", "nodes", "lives"))
        mesh = Mesh(vertices, cells, nodes, state["mesh_degree"], tuple(state["periodic"]))
        space, slopes = Space(Search(mesh), lives, tuple(state["degrees"])), state["slopes"]
        return cls(space, state["theta"], state["unknowns"], slopes and Slopes(**slopes))
