"""A domain as many small simplices that follow its curved cells, and a solution's values at their nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, permutations, product

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.binding import BoundKernel, reader
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.geometry.mesh import Mesh
from pdesym.models.base import Model
from pdesym.models.elements import Elements
from pdesym.models.mesh_trajectory import MeshTrajectory
from pdesym.models.ranges import Partial
from pdesym.models.restated import Restated
from pdesym.problem.drawing import drawing_of
from pdesym.problem.meshing import cells_in, mesh_of, why_not_meshed
from pdesym.problem.record import Place, Problem
from pdesym.results.quantities import Quantity, Values

ACROSS = 10, 4
"""For a solution without a mesh, in the plane and in space: cells along the domain's longest side."""
DEGREE = 6
INWARD = 1e-7
"""A node is read this far toward its cell's middle, so that each side of a jump keeps its own value."""
CHUNK = 50_000


def own_mesh(model: Model) -> tuple[Mesh, int] | None:
    """With the degree of its elements."""
    if isinstance(model, Restated) and not model.standard.change.maps:
        return own_mesh(model.inner)
    model = model.solved if isinstance(model, Partial) else model
    return (model.space.mesh, max(model.space.degrees)) if isinstance(model, Elements | MeshTrajectory) else None


def mesh_for(problem: Problem, model: Model) -> tuple[Mesh, int] | None:
    """The solution's own, or else one that is made to show it. None if the domain cannot be meshed."""
    if found := own_mesh(model):
        return found
    if len(problem.space) not in (2, 3) or any(c.window for c in problem.space) or why_not_meshed(problem):
        return None
    size = np.ptp(problem.bounds[:, : len(problem.space)], axis=0).max() / ACROSS[len(problem.space) - 2]
    return mesh_of(problem, float(size), 4), DEGREE


@cache
def subdivision(dimension: int, count: int) -> Ints:
    """Freudenthal's, of the reference simplex into count^dimension: [simplex, corner, axis], in steps of 1/count."""
    orders = np.array(
        [
            np.vstack([np.zeros(dimension, int), np.eye(dimension, dtype=int)[[*p]].cumsum(0)])
            for p in permutations(range(dimension))
        ]
    )
    walks = (np.array([*product(range(count), repeat=dimension)])[:, None, None] + orders).reshape(
        -1, dimension + 1, dimension
    )
    steps = -np.diff(walks, axis=2, append=0)
    return np.asarray(steps[(steps >= 0).all((1, 2))])


@dataclass(frozen=True, eq=False)
class Tessellation:
    """Each patch is some cells, with the same reference points in each. `simplices` number a patch's points."""

    problem: Problem
    mesh: Mesh
    patches: Sequence[tuple[Ints, Array]]
    local: Ints
    """[simplex, node]"""

    @classmethod
    def of(
        cls, problem: Problem, mesh: Mesh, count: int, is_surface: bool = False, is_quadratic: bool = False
    ) -> "Tessellation":
        """Quadratic simplices have the middles of their edges too, in VTK's order."""
        dimension = mesh.dimension - is_surface
        nodes = 2 * subdivision(dimension, count)
        edges = [(0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (2, 3)][: dimension * (dimension + 1) // 2 * is_quadratic]
        nodes = np.hstack([nodes, *((nodes[:, [a]] + nodes[:, [b]]) // 2 for a, b in edges)])
        steps, local = np.unique(nodes.reshape(-1, dimension), axis=0, return_inverse=True)
        points = steps / (2 * count)
        patches: list[tuple[Ints, Array]] = [(np.arange(len(mesh)), points)]
        if is_surface:
            outer, weights = mesh.facets[0], np.column_stack([1 - points.sum(1), points])
            sides = (side for side in range(dimension + 2) if (outer.sides == side).any())
            patches = [(outer.cells[outer.sides == s], np.insert(weights, s, 0, axis=1)[:, 1:].copy()) for s in sides]
        return cls(problem, mesh, patches, local.reshape(nodes.shape[:2]))

    @cached_property
    def x(self) -> Array:
        """[node, space coordinate]. Neighbouring cells each have their own."""
        return np.vstack([self.mesh.geometry(*patch)[0].reshape(-1, self.mesh.dimension) for patch in self.patches])

    @cached_property
    def cells(self) -> Ints:
        """Of each node."""
        return np.concatenate([cells.repeat(len(points)) for cells, points in self.patches])

    @cached_property
    def simplices(self) -> Ints:
        starts = np.arange(0, len(self.x), len(self.patches[0][1]))
        return np.asarray((starts[:, None, None] + self.local).reshape(-1, self.local.shape[1]))

    @cached_property
    def edges(self) -> Ints:
        """[segment, end]: the pieces of the mesh's own edges."""
        points = self.patches[0][1]
        is_zero = np.column_stack([1 - points.sum(1), points]) < 1e-9
        pairs = np.unique(np.sort(self.local[:, [*combinations(range(3), 2)]].reshape(-1, 2)), axis=0)
        pairs = pairs[is_zero[pairs].all(1).sum(1) == self.mesh.dimension - 1]
        return np.asarray((np.arange(0, len(self.x), len(points))[:, None, None] + pairs).reshape(-1, 2))

    @cached_property
    def joined(self) -> tuple[Ints, Ints]:
        """The first of each set of nodes that coincide within one material, and each node's set."""
        cuts = [] if why_not_meshed(self.problem) else drawing_of(self.problem).cuts
        inside = [
            cells_in(self.problem, Place(inside=c.shape), self.mesh) for c in cuts if not (c.is_imprint or c.is_marker)
        ]
        materials = np.unique(np.column_stack([np.zeros(len(self.mesh)), *inside]), axis=0, return_inverse=True)[1]
        keys = np.column_stack(
            [np.round(self.x / np.ptp(self.x, axis=0).max() * 1e9 + 0.123), materials.ravel()[self.cells]]
        )
        order = np.lexsort(keys.T)
        is_new, sets = np.append(True, np.diff(keys[order], axis=0).any(1)), np.empty(len(keys), np.int64)
        sets[order] = np.cumsum(is_new) - 1
        return order[is_new], sets

    def points(self, later: Sequence[float]) -> Array:
        """With these values of time and the params."""
        return np.column_stack([self.x, np.tile(later, (len(self.x), 1))])

    def values(self, model: Model, quantities: Sequence[Quantity], later: Sequence[float]) -> Values:
        """NaN in the cells where a quantity's fields do not live."""
        parts = {name: e for quantity in quantities for name, e in quantity.parts.items()}
        found = dict(zip(parts, self._read(model, parts, self.points(later))))
        for quantity in quantities:
            if region := quantity.region(self.problem):
                is_outside = ~cells_in(self.problem, Place(inside=region), self.mesh)[self.cells]
                found |= {name: np.where(is_outside, np.nan, found[name]) for name in quantity.parts}
        return found

    def _read(self, model: Model, parts: Mapping[str, sp.Expr], x: Array) -> Array:
        count = self.mesh.dimension
        x[:, :count] += INWARD * (self.mesh.centres[self.cells] - self.x)
        x, on_mesh = x.clip(*self.problem.bounds), model
        along = {y for node in sp.Tuple(*parts.values()).atoms(sp.Derivative) for y in node.variables}
        if isinstance(model, MeshTrajectory) and along <= {*self.problem.symbols[:count]}:
            on_mesh = model.snapshot(model.states(x[0, count:])[0])
        if not isinstance(on_mesh, Elements):
            return np.asarray(model.evaluate(self.problem, [*parts.values()], x).cpu().numpy())
        kernel, results, start = Kernel(self.problem, [*parts.values()]), [], 0
        for all_cells, points in self.patches:
            for cells in np.array_split(all_cells, 1 + len(all_cells) * len(points) // CHUNK):
                root = model.bind(
                    kernel, point_inputs(self.problem, x[start : (start := start + len(cells) * len(points))])
                )

                def read(
                    bound: BoundKernel,
                    number: int,
                    patch: tuple[Ints, Array] = (cells, points),
                    root: BoundKernel = root,
                ) -> Tensor:
                    """Its own cells are known, which spares the search for them."""
                    if bound is not root or kernel.locations[number].substitutions:
                        return reader(model.differentiate)(bound, number)
                    return on_mesh.in_cells(kernel.locations[number].derivatives, *patch).flatten(1)

                results.append(torch.stack(root.evaluate(read, model.constants).values))
        return np.asarray(torch.cat(results, 1).cpu().numpy())
