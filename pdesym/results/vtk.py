"""Files for ParaView: an unstructured grid in Cartesian space, and a collection of them over time."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import meshio
import numpy as np

from pdesym.errors import PdesymError
from pdesym.problem.places import TYPED, covers
from pdesym.problem.record import Place, Problem
from pdesym.results.folder import replacing
from pdesym.results.grids import Grid
from pdesym.results.physical import cartesian, velocity
from pdesym.results.run import Run
from pdesym.results.samples import fields_at

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
CELLS: dict[int, tuple[str, list[tuple[int, ...]]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", [*SQUARE]),
    3: ("hexahedron", [(*corner, level) for level in (0, 1) for corner in SQUARE]),
}
"""By dimension: meshio's name for the cell, and its corners in VTK's order."""


def write_frame(solution: Run, path: Path, grid: Grid, mode: int) -> None:
    if others := _beyond_space(solution.problem, grid):
        example = ",".join(f"{name}={grid.axes[name][-1]:g}" for name in others)
        raise PdesymError(f"a .vtu file holds space only; write a .pvd series, or pin the rest with --grid {example}")
    mesh = _mesh(solution, grid, mode)
    with replacing(path) as partial:
        meshio.write(partial, mesh, "vtu")


def write_series(solution: Run, path: Path, folder: Path, grid: Grid, mode: int) -> None:
    """A frame in `folder` for each value of the one free coordinate that is not in space: time, or a param."""
    others = _beyond_space(solution.problem, grid)
    if not others:
        raise PdesymError("a .pvd series runs over time or a param, and this grid has neither; write a .vtu file")
    if others[1:]:
        raise PdesymError(f"a .pvd series runs over one coordinate; pin all but one of {', '.join(others)} in --grid")
    root = Element("VTKFile", type="Collection", version="0.1")
    collection = SubElement(root, "Collection")
    for number, value in enumerate(grid.axes[others[0]].tolist()):
        mesh, name = _mesh(solution, grid.at(others[0], value), mode), f"{number:04}.vtu"
        folder.mkdir(exist_ok=True)
        # An earlier collection must not outlive its frames.
        path.unlink(missing_ok=True)
        meshio.write(folder / name, mesh, "vtu")
        SubElement(collection, "DataSet", timestep=repr(value), part="0", file=f"{folder.name}/{name}")
    indent(root)
    with replacing(path) as partial:
        ElementTree(root).write(partial, "utf-8", xml_declaration=True)


def _beyond_space(problem: Problem, grid: Grid) -> list[str]:
    """The free coordinates that are not in space."""
    space = [c.name for c in problem.space]
    if not 1 <= len(space) <= 3:
        raise PdesymError(f"VTK needs 1 to 3 space coordinates, not {len(space)}; export to .nc, .npz or .csv")
    if not any(grid.axes[name].size > 1 for name in space):
        raise PdesymError(f"VTK needs cells; give at least one of {', '.join(space)} several values")
    return [name for name in grid.free if name not in space]


def _mesh(solution: Run, grid: Grid, mode: int) -> meshio.Mesh:
    """The cells of the grid whose corners all lie in the domain."""
    problem, points = solution.problem, grid.points()
    numbers = np.arange(math.prod(grid.shape)).reshape(grid.shape).squeeze()
    kind, corners = CELLS[numbers.ndim]
    cells = np.column_stack([numbers[tuple(slice(1, None) if up else slice(-1) for up in c)].ravel() for c in corners])
    cells = cells[covers(problem, Place(), points, TYPED)[cells].all(1)]
    if not len(cells):
        raise PdesymError("no cell of the grid lies within the domain; use more points, or another slice")
    positions = cartesian(problem, points)
    if kind == "hexahedron":
        # Coordinates in a left-handed order, such as r, z, theta, turn the cells inside out.
        edges = positions[cells[:, [5, 7, 2]]] - positions[cells[:, [6]]]
        cells = cells if np.linalg.det(edges).sum() > 0 else np.roll(cells, 4, axis=1)
    used, renumbered = np.unique(cells, return_inverse=True)
    values = fields_at(solution, points[used], mode)
    if components := [values[name] for name in velocity(problem).values()]:
        values.setdefault("velocity", np.column_stack([*components, np.zeros((len(used), 3 - len(components)))]))
    return meshio.Mesh(positions[used], [(kind, renumbered.reshape(cells.shape))], values)
