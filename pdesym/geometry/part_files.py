"""Reading Gmsh and STEP files into the facets that bound a part and each of its named groups."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
from pdesym.geometry.untangling import volumes_of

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
    """[facet, node, axis], if any facet may be curved."""
    degree: int = 1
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
    import_module("netgen.occ" if is_step else "meshio")
    read: Callable[[str], Contents | str] = _step if is_step else _gmsh
    try:
        with on_disk(content, ".step" if is_step else ".msh") as path:
            found = isolated(partial(read, path), SECONDS)
    except PdesymError as error:
        kind, fix = ("STEP", "") if is_step else ("Gmsh", ", and with Mesh.SaveAll = 0 if it has physical groups")
        raise PdesymError(f"is not a readable {kind} file; export it again{fix}") from error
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
    error = float(np.abs(nodes[1] - nodes[0]).max())
    return Contents(vertices, corners, regions, sides, None, nodes[1], DEGREE, error)


_FACES = {
    "pyramid": [[0, 1, 2, 3], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]],
    "wedge": [[0, 1, 2], [3, 4, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]],
    "hexahedron": [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]],
}
_EDGES = {
    "line3": [[0, 1]],
    "triangle6": [[0, 1], [1, 2], [2, 0]],
    "tetra10": [[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]],
    **{kind: [[0, 1], [1, 2], [2, 3], [3, 0]] for kind in ("quad8", "quad9")},
}
"""Those whose middle nodes follow the corners, in meshio's order."""
_NOISE = 1e-12
"""Of the largest coordinate: what rounding leaves of a flat face's depth, or of a straight edge's bend."""


def _gmsh(path: str) -> Contents | str:
    import meshio

    content, damaged = Path(path).read_bytes(), "is not a readable Gmsh file, or is cut short; export it again"
    if (end := content.find(b"$EndElements")) < 0:  # meshio reads on where a section has no end,
        return damaged
    source, section = meshio.gmsh.read(path), content[content.find(b"$Elements") : end]
    lines = sum(map(bool, map(bytes.strip, section.splitlines()))) if section.isascii() and b"\0" not in section else 0
    if lines > 2 + sum(len(block) + 1 for block in source.cells):  # and skips the cells that its header does not count.
        return damaged
    dimension, noise = max((block.dim for block in source.cells), default=0), _NOISE * np.abs(source.points).max()
    if dimension < 2 or (dimension == 2 and np.ptp(source.points[:, 2]) > noise):
        return "holds no cells that fill an area or a volume; mesh the part's inside, and put it in a physical group"
    groups: dict[tuple[int, str], list[Ints]] = {}
    for number, block in enumerate(source.cells):
        if block.dim < dimension - 1:
            continue
        if block.type not in ("line", "triangle", "quad", "tetra", *_FACES, *_EDGES):
            return (
                f"holds cells of the kind {block.type}; use the first order, or triangles or tetrahedra of the second"
            )
        if block.data.min() < 0:
            return "has a cell with a node that is missing; export it again"
        rows = _simplices(block.type.rstrip("0123456789"), np.array(block.data, np.int64), block.dim)
        groups.setdefault((block.dim, ""), []).append(rows)
        for name, (tag, dim) in source.field_data.items():
            if dim == block.dim:
                sets, tags = source.cell_sets.get(name), source.cell_data["gmsh:physical"]
                groups.setdefault((dim, name), []).append(rows[sets[number] if sets else tags[number] == tag])
    simplices = {(d, name): np.concatenate([r.reshape(-1, d + 1) for r in rows]) for (d, name), rows in groups.items()}
    simplices = {key: _distinct(rows) for key, rows in simplices.items() if len(rows)}
    vertices, cells = np.array(source.points[:, :dimension], float), simplices[dimension, ""]
    regions = {name: _boundary(vertices, rows) for (d, name), rows in simplices.items() if d == dimension}
    sides = {name: rows for (d, name), rows in simplices.items() if d < dimension and name}
    facets = [*regions.values(), *sides.values()]
    numbers = np.split(np.arange(sum(map(len, facets))), np.cumsum([*map(len, facets)]))
    named = dict(zip(regions, numbers)), dict(zip(sides, numbers[len(regions) :]))
    used, renumbered = np.unique(cells, return_inverse=True)
    mesh = Mesh.straight(vertices[used], renumbered)
    found = Contents(vertices, np.concatenate(facets), *named, mesh)
    if bends := _bends(source.cells, vertices, noise):
        mesh = replace(mesh, nodes=_bent(vertices, cells, *bends), degree=2)
        found = replace(found, mesh=mesh, nodes=_bent(vertices, found.facets, *bends), degree=2)
    if volumes_of(mesh, 0)[1].any():
        return "has a cell that has no size, or is folded; mesh the part again, more finely where it is curved"
    return found


def _simplices(kind: str, nodes: Ints, dimension: int) -> Ints:
    """[cell, simplex, corner]. Each cell and each face is fanned out from its lowest node, so that neighbours agree."""
    if kind == "quad":
        turned = np.take_along_axis(nodes, (nodes[:, :4].argmin(1)[:, None] + np.arange(4)) % 4, 1)
        return turned[:, [[0, 1, 2], [0, 2, 3]]]
    if kind not in _FACES:
        return nodes[:, None, : dimension + 1]
    faces = [_simplices("quad" if len(face) == 4 else "triangle", nodes[:, face], 2) for face in _FACES[kind]]
    triangles, apex = np.concatenate(faces, 1), nodes.min(1)[:, None, None]
    # The faces at the apex give simplices that hold it twice, which `_distinct` drops.
    return np.concatenate([triangles, np.broadcast_to(apex, (*triangles.shape[:2], 1))], 2)


def _distinct(simplices: Ints) -> Ints:
    """Format 2 writes a cell once for each of its groups."""
    rows = np.sort(simplices, axis=1)
    rows = rows[np.diff(rows).all(1)]
    rows = rows[np.lexsort(rows.T[::-1])]
    return np.asarray(rows[np.append(True, np.diff(rows, axis=0).any(1))])


def _bends(blocks: list[Any], vertices: Array, noise: float) -> tuple[Ints, Array] | None:
    """The curved edges by their ends, and how far each one's middle node is from that of its chord."""
    edges, offsets = [np.empty((0, 2), np.int64)], [vertices[:0]]
    for block in (block for block in blocks if block.type in _EDGES):
        ends = block.data[:, _EDGES[block.type]]
        bend = vertices[block.data[:, np.max(_EDGES[block.type]) + 1 :][:, : ends.shape[1]]] - vertices[ends].mean(2)
        if block.type.startswith("quad"):  # The diagonals pass through the middle of Coons' patch.
            ends = np.hstack([ends, block.data[:, [[0, 2], [1, 3]]]])
            bend = np.hstack([bend, *[bend.sum(1, keepdims=True) / 2] * 2])
        is_bent = np.abs(bend).max(2) > 100 * noise  # Gmsh finds the middle of a line by iteration.
        edges.append(ends[is_bent])
        offsets.append(bend[is_bent])
    return (np.concatenate(edges), np.concatenate(offsets)) if sum(map(len, edges)) else None


def _bent(vertices: Array, simplices: Ints, edges: Ints, offsets: Array) -> Array:
    """[simplex, node, axis], for maps of degree two."""
    keys, first = np.unique(np.sort(edges) @ [len(vertices), 1], return_index=True)
    weights = barycentric(lagrange(simplices.shape[1] - 1, 2).points)
    own = np.sort(simplices[:, np.argsort(weights)[simplices.shape[1] :, -2:]]) @ [len(vertices), 1]
    at, nodes = np.searchsorted(keys, own).clip(max=len(keys) - 1), weights @ vertices[simplices]
    nodes[:, simplices.shape[1] :] += offsets[first[at]] * (keys[at] == own)[..., None]
    return nodes


def _boundary(vertices: Array, cells: Ints) -> Ints:
    mesh = Mesh.straight(vertices, cells)
    outer = mesh.facets[0]
    corners, opposite = mesh.corners_of(outer), vertices[mesh.cells[outer.cells, outer.sides]]
    is_reversed = np.linalg.det(vertices[corners] - opposite[:, None]) < 0
    return np.where(is_reversed[:, None], corners[:, ::-1], corners)
