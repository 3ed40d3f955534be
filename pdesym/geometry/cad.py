"""Shapes as OpenCascade solids, and their meshes by netgen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.mesh import Mesh, barycentric, lagrange
from pdesym.geometry.quadrics import Quadric, quadric
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Shape, Union

WIDTH = 100
"""Of the domain as the kernel sees it, whose tolerance is a fixed 1e-7."""
_REACH = 2 * WIDTH
"""From the middle of the domain, this is well outside it."""
_ATTEMPTS = 4


@dataclass(frozen=True)
class Cut:
    """Cells lie wholly inside or outside `shape`. If `is_imprint`, only the boundary's facets do."""

    shape: Shape
    is_imprint: bool = False
    plane: tuple[int, float] | None = None
    """The axis and the value of the only part of the boundary that is imprinted."""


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
    return all(quadric(s) if isinstance(s, LevelSet) else isinstance(s, Box | Ball | Polygon) for s, _ in shape.leaves)


def triangulate(drawing: Drawing, size: float, degree: int, curvature: float) -> Mesh:
    from netgen import meshing, occ

    meshing.SetMessageImportance(0)
    extent, dimension = drawing.box.extent, drawing.box.dimension
    builder = _Builder(occ, dimension, extent.mean(0), WIDTH / np.ptp(extent, axis=0).max())
    geometry = occ.OCCGeometry(builder.drawn(drawing), dim=dimension)
    shapes = [drawing.shape or drawing.box, *(cut.shape for cut in drawing.cuts)]
    degree = 1 if all(_is_flat(leaf) for shape in shapes for leaf, _ in shape.leaves) else degree
    for attempt in range(_ATTEMPTS):
        finer = 1.5**attempt
        sizes = {"maxh": min(size * builder.scale, WIDTH) / finer**0.5, "curvaturesafety": curvature * finer}
        sizes |= {"grading": 0.7 / finer, "segmentsperedge": 0.2 * finer**2}
        try:
            mesh = _read(geometry.GenerateMesh(meshing.MeshingParameters(nthreads=1, **sizes)), dimension, degree)
        except meshing.NgException:
            continue
        if _is_sound(mesh, builder.measure(geometry.shape)):
            vertices, nodes = (x / builder.scale + builder.origin for x in (mesh.vertices, mesh.nodes))
            return replace(mesh, vertices=vertices, nodes=nodes)
    raise PdesymError("the mesher finds no valid cells for it")


def _is_flat(leaf: Shape) -> bool:
    if isinstance(leaf, LevelSet) and (found := quadric(leaf)):
        return len(found.radii) == 1
    return leaf.dimension == 1 or leaf.walls.are_flat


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


def _is_sound(mesh: Mesh, measure: float) -> bool:
    """Whether the cells fill the solid, and no map comes near to folding: its Jacobian keeps 5% of its mean."""
    import basix

    if not len(mesh):
        return False
    element = lagrange(mesh.dimension, mesh.degree)
    points, weights = basix.make_quadrature(element.cell_type, mesh.degree + 1)
    points = np.vstack([points, lagrange(mesh.dimension, mesh.degree + 2).points])
    slopes = element.tabulate(1, points)[1:, :, :, 0].transpose(1, 0, 2)
    jacobians = np.linalg.det(slopes @ mesh.nodes[:, None])
    volumes = jacobians[:, : len(weights)] @ weights
    is_full = abs(np.abs(volumes).sum() / measure - 1) < (0.3 if mesh.degree == 1 else 0.02)
    return bool(is_full and (jacobians * volumes[:, None] > 0.05 * volumes[:, None] ** 2 / weights.sum()).all())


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
        body = body.UnifySameDomain()
        parts, whole = [], self.measure(body)
        for cut in drawing.cuts:
            tool = self.solid(cut.shape)
            if cut.is_imprint:
                sides = [side for side in self.sides(body) if not cut.plane or self.lies_in(side, *cut.plane)]
                parts += self.sides(self.occ.Compound(sides) * tool) if sides else []
            elif 0 < self.measure(part := body * tool) < whole * (1 - 1e-12):
                parts += self.bodies(part)
        parts += [self.occ.Vertex(self.occ.Pnt(*self.point(point))) for point in drawing.points]
        body = self.occ.Glue([*self.bodies(body), *parts]) if parts else body
        for axis in drawing.periodic:
            low, high = ([s for s in self.sides(body) if self.lies_in(s, axis, x)] for x in drawing.box.extent[:, axis])
            step = np.eye(3)[axis] * np.ptp(drawing.box.extent[:, axis]) * self.scale
            move, kind = self.occ.gp_Trsf.Translation(tuple(step)), self.occ.IdentificationType.PERIODIC
            self.occ.ListOfShapes(low).Identify(self.occ.ListOfShapes(high), f"axis {axis}", kind, move)
        return body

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
            return self.solid(shape.left) + self.solid(shape.right)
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
        assert isinstance(shape, Ball)
        radii = np.full(self.dimension, float(shape.radius))
        return self.quadric(Quadric(np.array(shape.centre, float), np.eye(self.dimension), radii, False))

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


def _padded(x: Array) -> tuple[float, ...]:
    return (*x.tolist(), 0.0, 0.0)[:3]
