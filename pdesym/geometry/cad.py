"""Shapes as OpenCascade solids, and their meshes by netgen."""

import atexit
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib import import_module
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.errors import PdesymError
from pdesym.geometry.isolation import isolated
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.mesh import Mesh, barycentric, lagrange
from pdesym.geometry.part_files import SECONDS, on_disk, step_solids
from pdesym.geometry.parts import CadPart, Part
from pdesym.geometry.quadrics import Quadric, quadric
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Polyhedron, Shape, Union
from pdesym.geometry.solid import Primitive
from pdesym.geometry.sweeps import Ellipse, Extruded, Placed, Revolved
from pdesym.geometry.untangling import flat_corners, untangled, volumes_of

atexit.register(lagrange.cache_clear)  # Basix reports every element that outlives it as a leak.

WIDTH = 100
"""Of the domain as the kernel sees it, whose tolerance is a fixed 1e-7."""
_REACH = 2 * WIDTH
"""From the middle of the domain, this is well outside it."""
_FINER = (1, 1.3, 2, 3)
"""How much finer each attempt at a mesh is."""
_ROUNDS = 5
"""Of meshing again, with a third of the size wherever a curved cell folds."""
MOST_FACES = 2000
"""Of a faceted part. The kernel takes some milliseconds for each, in every operation."""


@dataclass(frozen=True)
class Cut:
    """Cells lie wholly inside or outside `shape`. If `is_imprint`, only the boundary's facets do."""

    shape: Shape
    is_imprint: bool = False
    plane: tuple[int, float] | None = None
    """The axis and the value of the only part of the boundary that is imprinted."""
    is_marker: bool = False
    """Only its lowest corner matters: netgen passes over a lone vertex inside a solid."""


@dataclass(frozen=True)
class Drawing:
    """All that a mesh must follow."""

    box: Box
    shape: Shape | None
    cuts: tuple[Cut, ...] = ()
    points: tuple[tuple[float, ...], ...] = ()
    periodic: tuple[int, ...] = ()
    """The axes across which opposite sides have the same facets."""


def is_convertible(shape: Shape) -> bool:
    def fits(leaf: Primitive) -> bool:
        if isinstance(leaf, Placed | Extruded | Revolved):
            return fits(leaf.original if isinstance(leaf, Placed) else leaf.profile)
        if isinstance(leaf, LevelSet):
            return bool(quadric(leaf))
        return isinstance(leaf, CadPart) or (
            leaf.piece_count <= MOST_FACES and (leaf.is_flat or not isinstance(leaf, Part))
        )

    return all(fits(leaf) for leaf, _ in shape.leaves)


def triangulate(drawing: Drawing, sizes: tuple[float, float], degree: int, curvature: float) -> Mesh:
    """Where netgen crashes or gives up, it tries again with finer cells."""
    import_module("netgen.occ")  # Once here, and not in every child.
    lagrange(drawing.box.dimension, degree)
    end, failure = time.monotonic() + SECONDS, PdesymError("the mesher finds no valid cells for it")
    for finer in _FINER:
        try:
            if mesh := isolated(partial(_attempt, drawing, sizes, degree, curvature, finer), end - time.monotonic()):
                return mesh
        except PdesymError as error:
            failure = error
        if time.monotonic() >= end:
            break
    raise failure


def _attempt(drawing: Drawing, sizes: tuple[float, float], degree: int, curvature: float, finer: float) -> Mesh | None:
    from netgen import meshing, occ

    meshing.SetMessageImportance(0)
    extent, dimension = drawing.box.extent, drawing.box.dimension
    builder = _Builder(occ, dimension, extent.mean(0), WIDTH / np.ptp(extent, axis=0).max())
    geometry = occ.OCCGeometry(builder.drawn(drawing), dim=dimension)
    shapes = [drawing.shape or drawing.box, *(cut.shape for cut in drawing.cuts)]
    degree = 1 if all(_is_flat(leaf) for shape in shapes for leaf, _ in shape.leaves) else degree
    measure, size = builder.measure(geometry.shape), sizes[1] * builder.scale
    if sizes[0] < sizes[1]:
        size = np.clip(4 * measure / sum(face.mass for face in {*geometry.shape.faces}), sizes[0] * builder.scale, size)
    options = {"maxh": min(size, WIDTH) / finer**0.5, "curvaturesafety": curvature * finer}
    parameters = meshing.MeshingParameters(nthreads=1, grading=0.7 / finer, segmentsperedge=0.2 * finer**2, **options)
    for _ in range(_ROUNDS):
        source = geometry.GenerateMesh(parameters)
        volumes, is_folded = volumes_of(mesh := _read(source, dimension, degree))
        if dimension == 3 and is_folded.any() and _split_chords(source, flat_corners(mesh)):
            volumes, is_folded = volumes_of(mesh := _read(source, dimension, degree))
        if is_folded.any() and mesh.degree > 1:
            freedom = _freedom(source, mesh, [*map(builder.point, drawing.points)], not drawing.periodic)
            volumes, is_folded = volumes_of(mesh := untangled(mesh, is_folded, freedom))
        if not is_folded.any():
            break
        for corners in mesh.vertices[mesh.cells[is_folded]]:
            width = np.ptp(corners, axis=0).max()
            for point in (*corners, corners.mean(0)):
                parameters.RestrictH(*_padded(point), width / 3)
    else:
        volumes, is_folded = volumes_of(mesh := _straightened(mesh, is_folded))
    # The cells miss only slivers between the true surfaces and their own, unless netgen left out a body.
    if is_folded.any() or abs(volumes.sum() / measure - 1) > (0.3 if degree == 1 else 0.02):
        return None
    vertices, nodes = (x / builder.scale + builder.origin for x in (mesh.vertices, mesh.nodes))
    return replace(mesh, vertices=vertices, nodes=nodes)


def _is_flat(leaf: Primitive) -> bool:
    if isinstance(leaf, LevelSet) and (found := quadric(leaf)):
        return len(found.radii) == 1
    return leaf.is_flat


def _keeps_faces(leaf: Primitive) -> bool:
    """A STEP file's are its groups. A cone is made in thirds, as netgen often fails on a face that circles its tip."""
    if isinstance(leaf, Placed):
        return _keeps_faces(leaf.original)
    if isinstance(leaf, Revolved):
        return not isinstance(leaf.profile, Box) and leaf.profile.is_flat and leaf.profile.extent[0, 0] <= 0
    return isinstance(leaf, CadPart)


def _terms(shape: Shape) -> Iterator[Shape]:
    if isinstance(shape, Union):
        yield from (*_terms(shape.left), *_terms(shape.right))
    else:
        yield shape


def _operands(shape: Shape | None) -> Iterator[Shape]:
    """What it is cut from, and cut with."""
    if isinstance(shape, Difference | Intersection):
        for part in (shape.left, shape.right):
            yield from (part, *_operands(part))


def _read(source: Any, dimension: int, degree: int) -> Mesh:
    elements = source.Elements3D() if dimension == 3 else source.Elements2D()
    corners = elements.NumPy()["nodes"][:, : dimension + 1].astype(np.int64) - 1
    used, numbers = np.unique(corners, return_inverse=True)
    straight = Mesh.straight(np.array(source.Coordinates())[used, :dimension], numbers.reshape(corners.shape))
    if degree == 1 or not len(straight):
        return straight
    source.Curve(degree)
    weights = barycentric(lagrange(dimension, degree).points)
    placed = np.zeros((len(corners), len(weights), dimension))
    source.CalcElementMapping(np.ascontiguousarray(weights[:, :dimension]), placed)  # Its origin is the last corner.
    # The points are symmetric, so sorting a cell's corners permutes its nodes.
    ranks, which = np.unique(corners.argsort(1).argsort(1), axis=0, return_inverse=True)
    moves = np.array([np.abs(weights[:, None, rank] - weights).sum(2).argmin(1) for rank in ranks])
    nodes = np.take_along_axis(placed, moves[which.ravel(), :, None], 1)
    if np.abs(nodes - weights @ straight.vertices[straight.cells]).max() < 1e-12 * WIDTH:
        return straight
    return replace(straight, nodes=nodes, degree=degree)


def _freedom(source: Any, mesh: Mesh, points: list[tuple[float, ...]], may_slide: bool) -> Array:
    """For each vertex and then each edge, the projection onto the directions in which it keeps to what is drawn."""
    elements = source.Elements3D() if mesh.dimension == 3 else source.Elements2D()
    used, count = np.unique(elements.NumPy()["nodes"][:, : mesh.dimension + 1]), len(mesh.vertices)
    keys = mesh.edges[0] @ [count, 1]
    freedom = np.tile(np.eye(mesh.dimension), (count + len(keys), 1, 1))

    def hold(simplices: Ints, projection: Array | float) -> None:
        corners = np.sort(np.searchsorted(used, simplices))
        edges = np.searchsorted(keys, corners[:, [*combinations(range(corners.shape[1]), 2)]] @ [count, 1])
        freedom[np.append(corners, count + edges)] = projection

    if mesh.dimension == 3:
        triangles, samples = source.Elements2D().NumPy(), np.ascontiguousarray(lagrange(2, 3).points)
        source.CalcElementMapping(samples, x := np.zeros((len(triangles), len(samples), 3)))
        for face in np.unique(triangles["index"]):
            own = x[triangles["index"] == face].reshape(-1, 3)
            _, spreads, axes = np.linalg.svd(own - own[0], full_matrices=False)
            is_plane = may_slide and spreads[2] < 1e-12 * spreads[0]
            hold(triangles["nodes"][triangles["index"] == face, :3], axes[:2].T @ axes[:2] * is_plane)
    hold(source.Elements1D().NumPy()["nodes"][:, :2], 0)
    freedom[[np.abs(mesh.vertices - point[: mesh.dimension]).sum(1).argmin() for point in points]] = 0
    return freedom


def _split_chords(source: Any, is_flat: Flags) -> bool:
    """Bisect inner edges that join two points of the surface, and say if there are any.

    A cell with three edges from one corner along one smooth face is flat there once curved, however the others bend.
    """
    from netgen import meshing

    triangles, elements = source.Elements2D().NumPy()["nodes"][:, :3], source.Elements3D().NumPy().copy()
    cells, bodies, vertices = elements["nodes"][:, :4], elements["index"], np.array(source.Coordinates())

    def edges(rows: Ints) -> set[tuple[int, int]]:
        return {edge for row in np.sort(rows).tolist() for edge in combinations(row, 2)}

    drawn, ordered = edges(triangles), np.sort(cells)
    spokes = {(c, k): edges(ordered[[c]]) - edges(np.delete(ordered[[c]], k, 1)) for c, k in np.argwhere(is_flat)}
    if not (chords := sorted(edges(cells[[c for (c, _), own in spokes.items() if own <= drawn]]) - drawn)):
        return False
    for a, b in chords:
        middle = source.Add(meshing.MeshPoint(meshing.Pnt(*(vertices[a - 1] + vertices[b - 1]) / 2))).nr
        around = (cells == a).any(1) & (cells == b).any(1)
        halves = np.where(cells[around] == a, middle, cells[around])
        cells[around] = np.where(cells[around] == b, middle, cells[around])
        cells, bodies = np.vstack([cells, halves]), np.append(bodies, bodies[around])
    source.Elements3D().NumPy()["nodes"][:, :4] = cells[: len(elements)]
    for body, corners in zip(bodies[len(elements) :].tolist(), cells[len(elements) :].tolist()):
        source.Add(meshing.Element3D(body, corners))
    source.UpdateTopology()
    return True


def _straightened(mesh: Mesh, is_folded: Flags) -> Mesh:
    """With the curving faded out towards the corners of the folded cells, such as those at the tip of a cone."""
    weights = barycentric(lagrange(mesh.dimension, mesh.degree).points)
    flat, kept, result = weights @ mesh.vertices[mesh.cells], np.ones(len(mesh.vertices)), mesh
    for _ in range(16):
        kept[mesh.cells[is_folded]] = np.maximum(kept[mesh.cells[is_folded]] - 0.25, 0)
        result = replace(mesh, nodes=flat + (kept[mesh.cells] @ weights.T)[..., None] * (mesh.nodes - flat))
        if not (is_folded := volumes_of(result)[1]).any():
            break
    return result


@dataclass(frozen=True)
class _Builder:
    """Makes faces in the plane or solids in space, in the coordinates (x - origin) * scale."""

    occ: Any
    dimension: int
    origin: Array
    scale: float

    def drawn(self, drawing: Drawing) -> Any:
        body = self.solid(drawing.shape or drawing.box)
        if drawing.shape and drawing.shape.dimension < self.dimension:
            body *= self.solid(drawing.box)
        if not self.bodies(body):
            raise PdesymError("it is empty")
        count = len(self.sides(body))
        if not (drawing.shape and any(_keeps_faces(leaf) for leaf, _ in drawing.shape.leaves)):
            body = body.UnifySameDomain()
        # Unless sides have merged, cutting has already parted them along each operand's boundary.
        imprinted = [*_operands(drawing.shape)] if len(self.sides(body)) == count else []
        parts = []
        for cut in (cut for cut in drawing.cuts if not (cut.is_imprint and cut.shape in imprinted)):
            tool = self.solid(cut.shape)
            if isinstance(cut.shape, Primitive) and cut.shape.is_side:
                parts += self.sides(body * tool)
            elif cut.is_imprint:
                sides = [side for side in self.sides(body) if not cut.plane or self.lies_in(side, *cut.plane)]
                parts += self.sides(self.occ.Compound(sides) * tool) if sides else []
            elif 0 < self.measure(part := body * tool) < self.measure(body) * (1 - 1e-12):
                parts += self.bodies(part)
        parts += [self.occ.Vertex(self.occ.Pnt(*self.point(point))) for point in drawing.points]
        body = self.occ.Glue([*self.bodies(body), *parts]) if parts else body
        for axis in drawing.periodic * 2 if parts else ():  # What is drawn on one side is copied to the other.
            low, high, step = self.ends(body, drawing.box, axis)
            copies = [(low, step, high), (high, -step, low)]
            parts = [self.occ.Compound(a).Move(tuple(by)) * self.occ.Compound(b) for a, by, b in copies if a and b]
            body = self.occ.Glue([*self.bodies(body), *(side for part in parts for side in self.sides(part))])
        for axis in drawing.periodic:
            low, high, step = self.ends(body, drawing.box, axis)
            move, kind = self.occ.gp_Trsf.Translation(tuple(step)), self.occ.IdentificationType.PERIODIC
            self.occ.ListOfShapes(low).Identify(self.occ.ListOfShapes(high), f"axis {axis}", kind, move)
        return body

    def ends(self, body: Any, box: Box, axis: int) -> tuple[list[Any], list[Any], Array]:
        """The sides at each end of an axis, and the step between."""
        low, high = ([side for side in self.sides(body) if self.lies_in(side, axis, x)] for x in box.extent[:, axis])
        return low, high, np.eye(3)[axis] * np.ptp(box.extent[:, axis]) * self.scale

    def bodies(self, shape: Any) -> list[Any]:
        return list(shape.solids if self.dimension == 3 else shape.faces)

    def sides(self, shape: Any) -> list[Any]:
        return list(dict.fromkeys(shape.faces if self.dimension == 3 else shape.edges))

    def measure(self, shape: Any) -> float:
        return float(sum(abs(body.mass) for body in self.bodies(shape)))

    def lies_in(self, side: Any, axis: int, value: float) -> bool:
        level = (value - self.origin[axis]) * self.scale
        return all(abs(corner[axis] - level) < 1e-6 * WIDTH for corner in side.bounding_box)

    def point(self, x: Sequence[Any] | Array) -> tuple[float, ...]:
        return _padded((np.array(x, float) - self.origin[: len(x)]) * self.scale)

    def solid(self, shape: Shape) -> Any:
        """A shape of fewer dimensions runs through the whole domain along the others."""
        if isinstance(shape, Union):
            return self.united(shape)
        if isinstance(shape, Intersection):
            return self.solid(shape.left) * self.solid(shape.right)
        if isinstance(shape, Difference):
            return self.solid(shape.left) - self.solid(shape.right)
        if isinstance(shape, LevelSet) and (found := quadric(shape)):
            return self.quadric(found)
        if isinstance(shape, Box) or shape.dimension == 1:
            corners = np.array([[-_REACH] * 3, [_REACH] * 3], float)
            corners[:, : shape.dimension] = (shape.extent - self.origin[: shape.dimension]) * self.scale
            return self.box(*corners)
        if shape.dimension < self.dimension:
            face = replace(self, dimension=2).solid(shape)
            return self.prism(face.Move((0, 0, -_REACH)), (0, 0, 2 * _REACH))
        if isinstance(shape, Polygon):
            return self.polygon([self.point(vertex) for vertex in shape.vertices])
        if isinstance(shape, Extruded):
            low, high = (shape.extent[:, 2] - self.origin[2]) * self.scale
            return self.prism(replace(self, dimension=2).solid(shape.profile).Move((0, 0, low)), (0, 0, high - low))
        if isinstance(shape, Revolved):
            return self.revolved(shape)
        if isinstance(shape, Placed):
            local = replace(self, origin=shape.undone(self.origin[: self.dimension])).solid(shape.original)
            axis = self.occ.Axis((0, 0, 0), tuple(map(float, shape.axis)))
            return local.Rotate(axis, np.degrees(float(shape.angle)))
        if isinstance(shape, CadPart):
            return self.step(shape)
        if isinstance(shape, Part | Polyhedron):
            return self.faceted(shape)
        assert isinstance(shape, Ball | Ellipse)
        radii = np.ptp(shape.extent, axis=0) / 2 if isinstance(shape, Ellipse) else [shape.radius] * self.dimension
        centre, axes = np.array(shape.centre, float), np.eye(self.dimension)
        return self.quadric(Quadric(centre, axes, np.array(radii, float), False))

    def united(self, shape: Union) -> Any:
        """Terms whose boxes are apart need no Boolean operation, so each set of such terms is one operand."""
        terms, layers = [*_terms(shape)], list[int]()
        low, high = np.array([term.extent for term in terms]).swapaxes(0, 1)
        for number in range(len(terms)):
            gaps = np.maximum(low[:number] - high[number], low[number] - high[:number]).max(1)
            taken = {layers[other] for other in np.flatnonzero(gaps * self.scale < 1e-6 * WIDTH)}
            layers.append(min(set(range(len(taken) + 1)) - taken))
        groups = [[self.solid(t) for t, own in zip(terms, layers) if own == n] for n in range(max(layers) + 1)]
        return reduce(add, map(self.occ.Compound, groups))

    def revolved(self, shape: Revolved) -> Any:
        plane = replace(self, dimension=2, origin=np.array([0, self.origin[1]]))
        profile, (low, high) = plane.solid(shape.profile), (shape.profile.extent - plane.origin) * self.scale
        if low[0] < 0:
            profile *= plane.box(np.array([0, low[1] - WIDTH]), high + WIDTH)
        axis, count = self.occ.Axis((0, 0, 0), (0, 1, 0)), 3 if _keeps_faces(shape) else 1
        sectors = [self.occ.Revolve(face, axis, 360 / count) for face in profile.faces]
        solids = [sector.Rotate(axis, 120 * number) for sector in sectors for number in range(count)]
        return (self.occ.Fuse(solids) if len(solids) > 1 else solids[0]).Move(self.point([0, self.origin[1], 0]))

    def step(self, shape: CadPart) -> Any:
        with on_disk(shape.content, ".step") as path:
            whole = step_solids(path).Scale((0, 0, 0), float(shape.scale) * self.scale).Move(self.point([0, 0, 0]))
        if not shape.group:
            return whole
        return self.occ.Compound([s for s in (whole.faces if shape.is_side else whole.solids) if s.name == shape.group])

    def faceted(self, shape: Part | Polyhedron) -> Any:
        occ, corners = self.occ, [[*map(self.point, facet)] for facet in shape.walls.simplices]
        if self.dimension == 2:
            pieces = [occ.Segment(occ.Pnt(*a), occ.Pnt(*b)) for a, b in corners]
        else:
            pieces = [*map(self.polygon, corners)]
        if shape.is_side:
            return (occ.Glue(pieces) if self.dimension == 2 else occ.Sew(pieces)).UnifySameDomain()
        if self.dimension == 2:
            bodies = [*map(self.polygon, _loops(corners))]
        else:
            bodies = [occ.Solid(shell) for shell in occ.Sew(pieces).shells]
            bodies = [body if body.mass > 0 else body.Reversed() for body in bodies]
        # What lies within an even number of them is outside.
        first, *others = sorted((body.UnifySameDomain() for body in bodies), key=lambda body: -abs(body.mass))
        return reduce(lambda whole, body: whole - body if self.bodies(whole * body) else whole + body, others, first)

    def prism(self, faces: Any, along: Sequence[float]) -> Any:
        return reduce(add, [self.occ.Prism(face, self.occ.Vec(*along)) for face in faces.faces])

    def box(self, low: Array, high: Array) -> Any:
        if self.dimension == 3:
            return self.occ.Box(tuple(low), tuple(high))
        return self.polygon([(low[0], low[1], 0), (high[0], low[1], 0), (high[0], high[1], 0), (low[0], high[1], 0)])

    def polygon(self, corners: Sequence[Sequence[float]]) -> Any:
        """A face. In the plane it is anticlockwise, as faces that turn both ways do not unite."""
        x, y, _ = np.array(corners).T
        corners = corners[::-1] if x @ np.roll(y, -1) < y @ np.roll(x, -1) else corners
        points = [self.occ.Pnt(*corner) for corner in corners]
        return self.occ.Face(self.occ.Wire([self.occ.Segment(a, b) for a, b in zip(points, points[1:] + points[:1])]))

    def quadric(self, shape: Quadric) -> Any:
        occ, centre, radii = self.occ, np.array(self.point(shape.centre)), shape.radii * self.scale
        axes = np.eye(3)
        axes[: self.dimension, : self.dimension] = shape.axes
        if not radii.all():
            inside = occ.Compound([])
        elif len(radii) == 1:
            across, along, up = axes * [radii, [_REACH], [_REACH * (self.dimension == 3)]]
            signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
            inside = self.polygon([centre + i * across + j * along - up for i, j in signs])
            inside = self.prism(inside, 2 * up) if self.dimension == 3 else inside
        elif len(radii) == 2:
            up = axes[2] * _REACH * (self.dimension == 3)
            plane = occ.WorkPlane(occ.Axes(tuple(centre - up), n=tuple(axes[2]), h=tuple(axes[radii.argmax()])))
            is_round = np.ptp(radii) < 1e-12 * radii[0]
            inside = (plane.Circle(0, 0, radii[0]) if is_round else plane.Ellipse(radii.max(), radii.min())).Face()
            inside = self.prism(inside, 2 * up) if self.dimension == 3 else inside
        elif np.ptp(radii) < 1e-12 * radii[0]:
            inside = occ.Sphere(tuple(centre), radii[0])
        else:
            stretch = occ.gp_GTrsf((axes.T * radii @ axes).ravel().tolist(), centre.tolist())
            inside = stretch(occ.Sphere((0, 0, 0), 1))
        return self.box(np.full(3, -_REACH), np.full(3, _REACH)) - inside if shape.is_outside else inside


def _loops(segments: list[list[tuple[float, ...]]]) -> Iterator[list[tuple[float, ...]]]:
    """The closed paths, none of which passes a point twice, that these directed segments make."""
    following: dict[tuple[float, ...], list[tuple[float, ...]]] = {}
    for start, end in segments:
        following.setdefault(start, []).append(end)
    for start in following:
        path = [start]
        while following[path[-1]]:
            if (point := following[path[-1]].pop()) in path:
                yield path[path.index(point) :]
                del path[path.index(point) :]
            path.append(point)


def _padded(x: Array) -> tuple[float, ...]:
    return (*x.tolist(), 0.0, 0.0)[:3]
