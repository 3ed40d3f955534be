"""Pictures of a whole domain: with its mesh, deformed, or as a solid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.errors import PdesymError
from pdesym.results.panels import Panel, colours, limits, with_unit
from pdesym.results.physical import angles, cartesian, in_cartesian_frame
from pdesym.results.quantities import Quantity
from pdesym.results.run import Run
from pdesym.results.surfaces import VIEW, Camera, Flat, Surface
from pdesym.results.tessellation import Tessellation, mesh_for, own_mesh
from pdesym.results.views import Series

TRIANGLES = 40_000
SHOWN_MOTION = 0.1
"""A smaller displacement is magnified to about this part of the body's size."""


@dataclass(frozen=True)
class Body:
    solution: Run
    motion: Quantity | None = None
    scale: float | None = None
    has_edges: bool = False
    view: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None

    @cached_property
    def _pieces(self) -> Tessellation:
        problem, model = self.solution.problem, self.solution.model()
        if self.has_edges and not own_mesh(model):
            raise PdesymError(f"a solution by {self.solution.summary.method} has no mesh; solve with --method elements")
        if len(problem.space) not in (2, 3) or (self.view and len(problem.space) != 3):
            raise PdesymError("--deform and --mesh need two or three space coordinates, and --view needs three")
        if not (found := mesh_for(problem, model)):
            raise PdesymError("this domain cannot be meshed for a picture; draw slices of it with --grid or --cut")
        mesh, is_solid = found[0], len(problem.space) == 3
        count = np.clip(np.sqrt(TRIANGLES / len(mesh.facets[0] if is_solid else mesh)), 1, 3 * found[1])
        return Tessellation.of(problem, mesh, int(count), is_solid)

    def panels(self, series: Series, quantities: Sequence[Quantity]) -> list[list[Panel]]:
        """[quantity][slice], where a slice gives the mode, the time and the params."""
        problem, pieces, count = self.solution.problem, self._pieces, len(self.solution.problem.space)
        later = [[float(piece.grid.axes[c.name]) for c in problem.coordinates[count:]] for piece in series]
        wanted = [*quantities, *filter(None, [self.motion])]
        values = [pieces.values(self.solution.model(piece.mode), wanted, at) for piece, at in zip(series, later)]
        rest = cartesian(problem, pieces.x)[:, :count]
        moves = [
            in_cartesian_frame(problem, pieces.x, self.motion.stacked(v))[:, :count] for v in values if self.motion
        ]
        scale = self.scale if self.scale is not None else _magnification(rest, moves)
        places = [rest + scale * np.nan_to_num(move) for move in moves] or [rest]
        cameras = [Camera(x, pieces.simplices, self.view or VIEW) for x in places if count == 3]
        edges, remark, rows = pieces.edges if self.has_edges else None, f", displaced × {scale:g}" * bool(moves), []
        names = ("x", "y", "z") if angles(problem) else tuple(c.name for c in problem.space)
        even = slice(None) if cameras else _even_sample(rest, pieces.simplices)
        for quantity in quantities:
            arrays, row = [quantity.size(found) for found in values], list[Panel]()
            arrays = [cameras[n % len(cameras)].interpolated(a) for n, a in enumerate(arrays)] if cameras else arrays
            shades = colours([np.append(a[even], limits([a])) for a in arrays], self.limits, quantity.has_slopes)
            for n, (piece, array) in enumerate(zip(series, arrays)):
                title = f"{quantity.label}{remark}\n{piece.when}".strip()
                if cameras:
                    row.append(Surface(cameras[n % len(cameras)], array, shades, title, names, edges))
                else:
                    labels, outline = (
                        (with_unit(problem, names[0]), with_unit(problem, names[1])),
                        self._outline if moves else None,
                    )
                    row.append(
                        Flat(places[n % len(places)], pieces.simplices, array, shades, title, labels, edges, outline)
                    )
            rows.append(row)
        return rows

    @cached_property
    def _outline(self) -> Array:
        walls = Tessellation.of(self.solution.problem, self._pieces.mesh, 8, is_surface=True)
        return np.asarray(cartesian(self.solution.problem, walls.x)[walls.simplices, :2])


def _even_sample(x: Array, triangles: Ints) -> Ints:
    """Nodes, each as often as its share of the area asks."""
    areas = np.abs(np.linalg.det(x[triangles[:, 1:]] - x[triangles[:, :1]])).cumsum()
    return np.asarray(triangles[np.searchsorted(areas, np.linspace(0, areas[-1], TRIANGLES))].ravel())


def _magnification(x: Array, moves: list[Array]) -> float:
    """One, two or five times a power of ten. A displacement that can be seen is drawn true."""
    largest = max((float(np.linalg.norm(np.nan_to_num(move), axis=1).max()) for move in moves), default=0.0)
    wanted = SHOWN_MOTION * float(np.ptp(x, axis=0).max()) / (largest or np.inf) or 1.0
    if 0.2 < wanted < 2:
        return 1.0
    power = 10 ** np.floor(np.log10(wanted))
    return float(max(step for step in (1, 2, 5) if step * power <= wanted * (1 + 1e-9)) * power)
