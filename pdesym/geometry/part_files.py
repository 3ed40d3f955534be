"""Reading Gmsh and STEP files into the facets that bound a part and each of its named groups."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.geometry.isolation import isolated
from pdesym.geometry.mesh import Mesh, barycentric, lagrange

DEGREE = 10
"""Of the curved triangles on a STEP part. At two to a radius of curvature they are right to about nine digits."""
SECONDS = 300
"""To read a file, or to mesh a domain. A million cells take less."""


@dataclass(frozen=True, eq=False)
class Contents:
    vertices: Array
    facets: Ints
    """[facet, corner]. In the plane, those that bound a region have it on their left."""
    regions: dict[str, Ints]
    """The facets that bound each. The whole part is named by the empty string."""
    sides: dict[str, Ints]
    mesh: Mesh | None = None
    """A Gmsh file's own cells."""
    nodes: Array = field(default_factory=lambda: np.empty((0, 0, 3)))
    """[facet, node, axis]: a STEP file's curved triangles, of degree `DEGREE`."""
    error: float = 0
    """How far those may be from the true faces."""


@contextmanager
def on_disk(content: bytes, suffix: str) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        (path := Path(folder) / f"part{suffix}").write_bytes(content)
        yield str(path)


@lru_cache(maxsize=8)
def read_part(content: bytes, is_step: bool) -> Contents:
    """An error's message follows the file's name."""
    try:
        import_module("netgen.occ" if is_step else "meshio")
    except ImportError:
        raise PdesymError("needs meshio to be read: pip install 'pdesym[mesh]'") from None
    read: Callable[[str], Contents | str] = _step if is_step else _gmsh
    try:
        with on_disk(content, ".step" if is_step else ".msh") as path:
            found = isolated(partial(read, path), SECONDS)
    except PdesymError as error:
        raise PdesymError(f"is not a readable {'STEP' if is_step else 'Gmsh'} file; export it again") from error
    if isinstance(found, str):
        raise PdesymError(found)
    return found


def step_solids(path: str) -> Any:
    """The file's solids, in millimetres, with one face wherever two touch."""
    from netgen import occ

    solids = list(occ.OCCGeometry(path).shape.solids)
    return occ.Glue(solids) if len(solids) > 1 else occ.Compound(solids)


def _step(path: str) -> Contents | str:
    from netgen import meshing, occ

    if not len((shape := step_solids(path)).solids):
        return "holds no solid; export the part again, as a solid"
    sizes = {"curvaturesafety": 2, "grading": 0.7, "segmentsperedge": 0.2, "nthreads": 1}
    mesh = occ.OCCGeometry(shape).GenerateMesh(perfstepsend=meshing.MeshingStep.MESHSURFACE, **sizes)
    elements, faces = mesh.Elements2D().NumPy(), list(mesh.FaceDescriptors())
    face, points = elements["index"] - 1, np.ascontiguousarray(barycentric(lagrange(2, DEGREE).points)[:, :2])
    if len(np.unique(face)) < len(faces):
        return "has a face that will not mesh; repair the part, and export it again"
    nodes = np.zeros((2, len(face), len(points), 3))
    for placed, degree in zip(nodes, (DEGREE, DEGREE + 2)):
        mesh.Curve(degree)
        mesh.CalcElementMapping(points, placed)
    bodies = np.array([[f.domin, f.domout] for f in faces])[face]
    materials = np.array(["default", *(solid.name or "default" for solid in shape.solids)])[bodies]
    regions = {str(name): np.flatnonzero((materials == name).sum(1) == 1) for name in np.unique(materials)}
    regions[""] = np.flatnonzero(bodies.min(1) == 0)
    names = np.array([f.bcname for f in faces])[face]
    sides = {str(name): np.flatnonzero(names == name) for name in np.unique(names)}
    for groups in (regions, sides):
        groups.pop("default", None)  # netgen's name for whatever has none
    vertices, corners = np.array(mesh.Coordinates()), elements["nodes"][:, :3].astype(np.int64) - 1
    return Contents(vertices, corners, regions, sides, None, nodes[1], float(np.abs(nodes[1] - nodes[0]).max()))


_SIMPLICES = {"line": [[0, 1]], "triangle": [[0, 1, 2]], "quad": [[0, 1, 2], [0, 2, 3]], "tetra": [[0, 1, 2, 3]]}


def _gmsh(path: str) -> Contents | str:
    import meshio

    source = meshio.gmsh.read(path)
    dimension = max((block.dim for block in source.cells), default=0)
    if dimension < 2 or (dimension == 2 and np.ptp(source.points[:, 2:], axis=0).any()):
        return "holds no cells that fill an area or a volume; mesh the part's inside, and put it in a physical group"
    groups: dict[tuple[int, str], list[Ints]] = {}
    for number, block in enumerate(source.cells):
        if block.dim < dimension - 1:
            continue
        if (kind := block.type.rstrip("0123456789")) not in _SIMPLICES:
            return f"holds cells of the kind {kind}; mesh the part with tetrahedra"
        rows = np.array(block.data, np.int64)[:, _SIMPLICES[kind]]
        if rows.min() < 0:
            return "has a cell with a node that is missing; export it again"
        groups.setdefault((block.dim, ""), []).append(rows)
        for name, (tag, dim) in source.field_data.items():
            if dim == block.dim:
                sets, tags = source.cell_sets.get(name), source.cell_data["gmsh:physical"]
                groups.setdefault((dim, name), []).append(rows[sets[number] if sets else tags[number] == tag])
    simplices = {(d, name): np.concatenate([r.reshape(-1, d + 1) for r in rows]) for (d, name), rows in groups.items()}
    simplices = {key: np.unique(np.sort(rows, axis=1), axis=0) for key, rows in simplices.items() if len(rows)}
    vertices = np.array(source.points[:, :dimension], float)
    used, cells = np.unique(simplices[dimension, ""], return_inverse=True)
    mesh = Mesh.straight(vertices[used], cells.reshape(-1, dimension + 1))
    if not (np.abs(np.linalg.det(mesh.nodes[:, 1:] - mesh.nodes[:, :1])) > 0).all():
        return "has a cell with no size; mesh the part again"
    regions = {name: _boundary(vertices, rows) for (d, name), rows in simplices.items() if d == dimension}
    sides = {name: rows for (d, name), rows in simplices.items() if d < dimension and name}
    facets = [*regions.values(), *sides.values()]
    numbers = np.split(np.arange(sum(map(len, facets))), np.cumsum([*map(len, facets)]))
    named = dict(zip(regions, numbers)), dict(zip(sides, numbers[len(regions) :]))
    return Contents(vertices, np.concatenate(facets), *named, mesh)


def _boundary(vertices: Array, cells: Ints) -> Ints:
    mesh = Mesh.straight(vertices, cells)
    outer = mesh.facets[0]
    corners, opposite = mesh.corners_of(outer), vertices[mesh.cells[outer.cells, outer.sides]]
    is_reversed = np.linalg.det(vertices[corners] - opposite[:, None]) < 0
    return np.where(is_reversed[:, None], corners[:, ::-1], corners)
