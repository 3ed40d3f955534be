"""Files for ParaView: an unstructured grid in Cartesian space, and a collection of them over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent
from xml.sax.saxutils import escape

import meshio
import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.problem.places import TYPED, covers
from pdesym.problem.record import Place
from pdesym.results.folder import replacing
from pdesym.results.grids import Grid, GridLike, Span, make_grid, parse_grid
from pdesym.results.physical import cartesian, in_cartesian_frame
from pdesym.results.quantities import Quantity, Values
from pdesym.results.run import Run
from pdesym.results.samples import Sampler
from pdesym.results.tessellation import Tessellation, mesh_for, own_mesh

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
BOXES: dict[int, tuple[str, list[tuple[int, ...]]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", [*SQUARE]),
    3: ("hexahedron", [(*corner, level) for level in (0, 1) for corner in SQUARE]),
}
"""By dimension: meshio's name for the cell, and its corners in VTK's order."""
SIMPLICES = {
    1: ("line3", [0, 1, 2]),
    2: ("triangle6", [1, 0, 2, 3, 5, 4]),
    3: ("tetra10", [1, 0, 2, 3, 4, 6, 5, 8, 7, 9]),
}
"""The same for quadratic ones, with the order that turns one over."""
MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Frames:
    solution: Run
    quantities: Sequence[Quantity]
    choice: GridLike
    mode: int

    def write_one(self, path: Path) -> None:
        if others := self._beyond_space:
            example = ",".join(f"{name}={self._grid.axes[name][-1]:g}" for name in others)
            raise PdesymError(
                f"a .vtu file holds space only; write a .pvd series, or pin the rest with --grid {example}"
            )
        mesh = self._frame(self._grid)
        with replacing(path) as partial:
            meshio.write(partial, mesh, "vtu")

    def write_series(self, path: Path, folder: Path) -> None:
        """A frame in `folder` for each value of the one free coordinate that is not in space: time, or a param."""
        if not (others := self._beyond_space):
            raise PdesymError("a .pvd series runs over time or a param, and this grid has neither; write a .vtu file")
        if others[1:]:
            raise PdesymError(
                f"a .pvd series runs over one coordinate; pin all but one of {', '.join(others)} in --grid"
            )
        root = Element("VTKFile", type="Collection", version="0.1")
        collection = SubElement(root, "Collection")
        for number, value in enumerate(self._grid.axes[others[0]].tolist()):
            mesh, name = self._frame(self._grid.at(others[0], value)), f"{number:04}.vtu"
            folder.mkdir(exist_ok=True)
            # An earlier collection must not outlive its frames.
            path.unlink(missing_ok=True)
            meshio.write(folder / name, mesh, "vtu")
            SubElement(collection, "DataSet", timestep=repr(value), part="0", file=f"{folder.name}/{name}")
        indent(root)
        with replacing(path) as partial:
            ElementTree(root).write(partial, "utf-8", xml_declaration=True)

    @cached_property
    def _grid(self) -> Grid:
        return make_grid(self.solution.problem, self.choice)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.solution, self.quantities)

    @property
    def _beyond_space(self) -> list[str]:
        """The free coordinates that are not in space."""
        space = [c.name for c in self.solution.problem.space]
        if not 1 <= len(space) <= 3:
            raise PdesymError(f"VTK needs 1 to 3 space coordinates, not {len(space)}; export to .nc, .npz or .csv")
        if not any(self._grid.axes[name].size > 1 for name in space):
            raise PdesymError(f"VTK needs cells; give at least one of {', '.join(space)} several values")
        return [name for name in self._grid.free if name not in space]

    @cached_property
    def _tessellation(self) -> Tessellation | None:
        """For a shape or a mesh, unless the grid says where in space to look."""
        problem, model = self.solution.problem, self.solution.model(self.mode)
        asked, whole = parse_grid(problem, self.choice), parse_grid(problem)
        is_whole = all(isinstance(asked[c.name], Span) and asked[c.name] == whole[c.name] for c in problem.space)
        if not (found := is_whole and (problem.shape or own_mesh(model)) and mesh_for(problem, model)):
            return None
        mesh, degree = found
        count = min(
            math.ceil(degree / 2) + (mesh.dimension < 3), max(1, int((MOST_CELLS / len(mesh)) ** (1 / mesh.dimension)))
        )
        return Tessellation.of(problem, mesh, count, is_quadratic=True)

    def _frame(self, grid: Grid) -> meshio.Mesh:
        problem, data = self.solution.problem, {}
        points, kind, cells, values = (
            self._curved(self._tessellation, grid) if self._tessellation else self._stepped(grid)
        )
        for quantity in self.quantities:
            found = quantity.stacked(values)
            found = in_cartesian_frame(problem, points, found) if {*quantity.shape} <= {2, 3} else found
            # meshio writes a name as it stands, in the system's encoding.
            name = escape(quantity.name, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
            data[name] = found.reshape(len(points), -1) if quantity.shape else found
        return meshio.Mesh(cartesian(problem, points), [(kind, cells)], data)

    def _curved(self, pieces: Tessellation, grid: Grid) -> tuple[Array, str, Ints, Values]:
        """A node that cells of one material share gets the mean of their values."""
        problem, dimension = self.solution.problem, pieces.mesh.dimension
        later, (first, sets) = [float(grid.axes[c.name]) for c in problem.coordinates[dimension:]], pieces.joined
        values = pieces.values(self.solution.model(self.mode), self.quantities, later)
        points, cells, (kind, turned) = pieces.points(later)[first], sets[pieces.simplices], SIMPLICES[dimension]
        corners = cartesian(problem, points)[cells[:, : dimension + 1], :dimension]
        cells = np.where(np.linalg.det(corners[:, 1:] - corners[:, :1])[:, None] < 0, cells[:, turned], cells)
        return points, kind, cells, {name: np.bincount(sets, v) / np.bincount(sets) for name, v in values.items()}

    def _stepped(self, grid: Grid) -> tuple[Array, str, Ints, Values]:
        """The cells of the grid whose corners all lie in the domain."""
        problem, points = self.solution.problem, grid.points()
        numbers = np.arange(math.prod(grid.shape)).reshape(grid.shape).squeeze()
        kind, corners = BOXES[numbers.ndim]
        cells = np.column_stack(
            [numbers[tuple(slice(1, None) if up else slice(-1) for up in c)].ravel() for c in corners]
        )
        cells = cells[covers(problem, Place(), points, TYPED)[cells].all(1)]
        if not len(cells):
            raise PdesymError("no cell of the grid lies within the domain; use more points, or another slice")
        if kind == "hexahedron":
            # Coordinates in a left-handed order, such as r, z, theta, turn the cells inside out.
            positions = cartesian(problem, points)
            edges = positions[cells[:, [5, 7, 2]]] - positions[cells[:, [6]]]
            cells = cells if np.linalg.det(edges).sum() > 0 else np.roll(cells, 4, axis=1)
        used, renumbered = np.unique(cells, return_inverse=True)
        return points[used], kind, renumbered.reshape(cells.shape), self._sampler.values(points[used], self.mode)
