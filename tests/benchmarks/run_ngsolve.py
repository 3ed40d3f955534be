"""NGSolve, written by hand and tuned for each part, on one thread. Prints one JSON line."""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import ngsolve as ng
import numpy as np
from netgen import occ
from netgen.meshing import MeshingParameters
from netgen.occ import X, Y, Z
from ngsolve import InnerProduct, ds, dx, grad, x, y
from ngsolve.comp import SumOfIntegrals

PARTS = Path(__file__).parent / "parts"
seconds: Counter[str] = Counter()
Solve = Callable[[ng.BaseVector], ng.BaseVector]


@dataclass(frozen=True)
class Setting:
    order: int
    size: float  # of the largest element
    local: float = np.inf  # element size at singular corners and edges
    layers: int = 0  # of geometric refinement towards them
    curvature: float = 1.0  # elements for each radius of curvature
    grading: float = 0.7
    steps: int = 1  # of an iteration


@dataclass(frozen=True)
class Solution:
    space: ng.FESpace
    fields: ng.CF | None
    numbers: dict[str, float] = field(default_factory=dict)


@contextmanager
def timed(phase: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[phase] += time.process_time() - start


def rectangle(x0: float, x1: float, y0: float, y1: float) -> occ.TopoDS_Shape:
    return occ.MoveTo(x0, y0).Rectangle(x1 - x0, y1 - y0).Face()


def disk(x0: float, y0: float, radius: float) -> occ.TopoDS_Shape:
    return occ.Circle((x0, y0), radius).Face()


def make_mesh(shape: occ.TopoDS_Shape, s: Setting, singular: Iterable[occ.TopoDS_Shape] = ()) -> ng.Mesh:
    sizes = MeshingParameters(
        maxh=s.size, curvaturesafety=s.curvature, grading=s.grading, segmentsperedge=0.2, nthreads=1
    )
    for part in singular:
        part.hpref, part.maxh = 1, min(s.local, s.size)
        if not len(shape.solids):  # A corner in the plane takes neither mark.
            sizes.RestrictH(*part.p, min(s.local, s.size))
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=3 if len(shape.solids) else 2).GenerateMesh(sizes))
    if s.layers:
        mesh.RefineHP(s.layers, 0.2)
    mesh.Curve(s.order)
    return mesh


def uncondensed(a: ng.BilinearForm, inverse: ng.BaseMatrix) -> Solve:
    """Extend an inverse on the elements' borders to their insides."""

    def solve(load: ng.BaseVector) -> ng.BaseVector:
        reduced, found = load.CreateVector(), load.CreateVector()
        reduced.data = load
        reduced.data += a.harmonic_extension_trans * load
        found.data = inverse * reduced
        found.data += a.harmonic_extension * found
        found.data += a.inner_solve * load
        return found

    return solve


def invert(form: SumOfIntegrals) -> Solve:
    """The inverse of a symmetric form, with static condensation."""
    with timed("assemble"):
        a = ng.BilinearForm(form, symmetric=True, condense=True)
        a.Assemble()
    with timed("solve"):
        return uncondensed(a, a.mat.Inverse(a.space.FreeDofs(True), "sparsecholesky"))


def solve_linear(space: ng.FESpace, form: SumOfIntegrals, load: SumOfIntegrals) -> ng.GridFunction:
    inverse, found = invert(form), ng.GridFunction(space)
    with timed("assemble"):
        f = ng.LinearForm(load).Assemble()
    with timed("solve"):
        found.vec.data = inverse(f.vec)
    return found


def elasticity(space: ng.FESpace, young: float, nu: float) -> SumOfIntegrals:
    """Hooke's law, as plane stress in two dimensions."""
    e, f = (ng.Sym(grad(w)) for w in space.TnT())
    ratio = nu / (1 - (space.mesh.dim - 1) * nu)
    return (young / (1 + nu) * (InnerProduct(e, f) + ratio * ng.Trace(e) * ng.Trace(f))).Compile() * dx


def navier_stokes(mesh: ng.Mesh, nu: float, inflow: ng.CF, s: Setting) -> tuple[ng.GridFunction, ng.BaseVector]:
    """Newton's method on Taylor-Hood elements. Returns the flow and its reaction forces."""
    with timed("assemble"):
        space = ng.VectorH1(mesh, order=s.order, dirichlet="inlet|wall|body") * ng.H1(mesh, order=s.order - 1)
        (u, p), (v, q) = space.TnT()
        flow = ng.GridFunction(space)
        w = flow.components[0]
        w.Set(inflow, definedon=mesh.Boundaries("inlet"))
        stokes = nu * InnerProduct(grad(u), grad(v)) - ng.div(u) * q - ng.div(v) * p
        residual = ng.BilinearForm((stokes + grad(u) * u * v).Compile() * dx, nonassemble=True)
        jacobian = ng.BilinearForm((stokes + (grad(u) * w + grad(w) * u) * v).Compile() * dx, condense=True)
    for step in range(s.steps + 3):  # The last three steps keep the factors.
        if step < s.steps:
            with timed("assemble"):
                jacobian.Assemble()
        with timed("solve"):
            if step < s.steps:
                inverse = uncondensed(jacobian, jacobian.mat.Inverse(space.FreeDofs(True), "umfpack"))
            flow.vec.data -= inverse((residual.mat * flow.vec).Evaluate())
    with timed("solve"):
        return flow, (residual.mat * flow.vec).Evaluate()


def bracket(s: Setting) -> Solution:
    with timed("mesh"):
        part = occ.Box((0, 0, 0), (0.008, 0.05, 0.08)) + occ.Box((0, 0, 0), (0.1, 0.05, 0.008))
        part += occ.Box((0, 0.021, 0), (0.035, 0.029, 0.035))
        part -= occ.Sphere((0.072, 0.025, 0.004), 0.01)
        part.faces.Max(Z).name, part.faces.Max(X).name = "clamp", "tip"
        concave = [(8, 10, 8), (8, 40, 8), (8, 25, 35), (35, 25, 8), (8, 21, 20), (8, 29, 20), (20, 21, 8), (20, 29, 8)]
        edges = [part.edges.Nearest(tuple(np.divide(at, 1000))) for at in concave] + list(part.faces.Max(Z).edges)
        mesh = make_mesh(part, s, edges + [vertex for edge in edges for vertex in edge.vertices])
    with timed("assemble"):
        space = ng.H1(mesh, order=s.order, dim=3, dirichlet="clamp")
    load = ng.CF((0, 0.5e6, -1e6)) * space.TestFunction() * ds("tip")
    return Solution(space, solve_linear(space, elasticity(space, 210e9, 0.3), load))


def heat_sink(s: Setting) -> Solution:
    with timed("mesh"):
        part = occ.Box((0, 0, 0), (0.058, 0.05, 0.035))
        for i in range(7):
            part -= occ.Box((0.002 + 0.008 * i, -1, 0.005), (0.008 + 0.008 * i, 1, 1))
        part.faces.name, part.faces.Min(Z).name = "air", "bottom"
        chip = rectangle(0.014, 0.034, 0.012, 0.032)
        chip.name = "chip"
        part = occ.Glue([part, chip])
        roots = part.edges[Z > 0.004][Z < 0.006][Y > 0.02][Y < 0.03]
        mesh = make_mesh(part, s, roots)
    with timed("assemble"):
        space = ng.H1(mesh, order=s.order)
    u, v = space.TnT()
    return Solution(
        space, solve_linear(space, 170 * grad(u) * grad(v) * dx + 80 * u * v * ds("air"), 1.5e5 * v * ds("chip"))
    )


def cylinder(s: Setting) -> Solution:
    with timed("mesh"):
        channel, body = rectangle(0, 2.2, 0, 0.41), disk(0.2, 0.2, 0.05)
        channel.edges.name, channel.edges.Min(X).name, channel.edges.Max(X).name = "wall", "inlet", "outlet"
        body.edges.name = "body"
        mesh = make_mesh(channel - body, s)
    flow, reaction = navier_stokes(mesh, 0.001, ng.CF((1.2 * y * (0.41 - y) / 0.41**2, 0)), s)
    with timed("solve"):
        velocity, p = flow.components
        numbers, probe = {"drop": p(mesh(0.15, 0.2)) - p(mesh(0.25, 0.2))}, ng.GridFunction(flow.space)
        for name, direction in {"drag": (1, 0), "lift": (0, 1)}.items():
            probe.components[0].Set(direction, definedon=mesh.Boundaries("body"))
            numbers[name] = -500 * InnerProduct(reaction, probe.vec)
    return Solution(flow.space, ng.CF((velocity, p)), numbers)


def scatter(s: Setting) -> Solution:
    with timed("mesh"):
        air = disk(0, 0, 1.5)
        air.edges.name = "outer"
        air = air - disk(-0.2, 0, 0.3) - rectangle(-0.2, 0.6, -0.08, 0.08)
        mesh = make_mesh(air, s, [corner for corner in air.vertices if 0.5 < corner.p[0] < 0.7])
    with timed("assemble"):
        space = ng.H1(mesh, order=s.order, complex=True)
    u, v = space.TnT()
    k, heading = 10 * np.pi, ng.CF((0.8, 0.6))
    source = 1j * k * (heading * ng.specialcf.normal(2) - 1) * ng.exp(1j * k * heading * ng.CF((x, y)))
    form = (grad(u) * grad(v) - k**2 * u * v) * dx - 1j * k * u * v * ds("outer")
    p = solve_linear(space, form, source * v * ds("outer", bonus_intorder=4))
    return Solution(space, ng.CF((p.real, p.imag)))


def modes(s: Setting) -> Solution:
    with timed("mesh"):
        bore = disk(0, 0, 0.012)
        bore.edges.name = "bore"
        part = (disk(0, 0, 0.025) + rectangle(0, 0.16, -0.015, 0.015)).UnifySameDomain() - bore
        for centre in (0.06, 0.1, 0.14):
            part -= disk(centre, 0, 0.007)
        mesh = make_mesh(part, s, [corner for corner in part.vertices if 0.019 < corner.p[0] < 0.021])
    with timed("assemble"):
        space = ng.H1(mesh, order=s.order, dim=2, dirichlet="bore")
        u, v = space.TnT()
        mass = ng.BilinearForm(7850 * u * v * dx, nonassemble=True).mat
        weight = ng.LinearForm(7850 * v[1] * dx).Assemble().vec
    inverse = invert(elasticity(space, 210e9, 0.3))
    with timed("solve"):
        mode, force = ng.GridFunction(space), weight.CreateVector()
        force.data = weight
        for _ in range(s.steps):  # inverse iteration
            mode.vec.data = inverse(force)
            energy = InnerProduct(mode.vec, force)
            force.data = mass * mode.vec
            norm = InnerProduct(mode.vec, force)
    return Solution(space, None, {"lambda": energy / norm, "mass": InnerProduct(mode.vec, weight) ** 2 / norm})


def perforated(s: Setting) -> Solution:
    with timed("mesh"):
        sheet = rectangle(0, 0.2, 0, 0.12)
        sheet.edges.Min(X).name, sheet.edges.Min(Y).name, sheet.edges.Max(X).name = "left", "bottom", "right"
        holes = [
            disk(0.02 + 0.03 * i + 0.01 * (j % 2), 0.016 + 0.022 * j, 0.006 + 0.001 * ((i + 2 * j) % 3))
            for i, j in np.ndindex(6, 5)
        ]
        mesh = make_mesh(sheet - occ.Compound(holes), s)
    with timed("assemble"):
        space = ng.VectorH1(mesh, order=s.order, dirichletx="left", dirichlety="bottom")
    load = 1e7 * space.TestFunction()[0] * ds("right")
    return Solution(space, solve_linear(space, elasticity(space, 70e9, 0.33), load))


# The cheapest setting found that meets each part's error target.
TUNED = {
    bracket: Setting(4, 0.014, layers=2),
    heat_sink: Setting(3, 0.012, layers=1),
    cylinder: Setting(7, 0.15, curvature=3, grading=0.5, steps=4),
    scatter: Setting(10, 0.18, local=0.0005),
    modes: Setting(6, 0.012, local=1e-5, curvature=2, grading=0.6, steps=5),
    perforated: Setting(7, 0.02),
}
# Layers make prisms, so a mesh that both solvers can take is graded by local sizes.
SHARED = {
    bracket: Setting(4, 0.008, local=0.002),
    heat_sink: Setting(4, 0.006, local=0.003),
    perforated: Setting(8, 0.01),
}


def score(solution: Solution, expect: dict, path: Path) -> float:
    """The worst relative error of any number, or of any field in the L2 norm over the reference points."""
    numbers = expect.get("unknowns", {}) | expect.get("outputs", {})
    errors = [abs(solution.numbers[name] / value - 1) for name, value in numbers.items()]
    if "fields" in expect:
        points, truth = np.hsplit(np.loadtxt(path, delimiter=",", skiprows=1), [-len(expect["fields"])])
        values = solution.fields(solution.space.mesh(*points.T))
        errors.extend(np.linalg.norm(values - truth, axis=0) / np.linalg.norm(truth, axis=0))
    return float(np.max(errors))


def export(mesh: ng.Mesh, order: int, path: Path) -> None:
    """Each cell's vertices, and where its map takes a lattice, which is given by its weights on those vertices."""
    lattice = np.array([at for at in product(range(order + 1), repeat=mesh.dim + 1) if sum(at) == order]) / order
    rule = ng.IntegrationRule([tuple(at[:-1]) for at in lattice], [0] * len(lattice))
    images = ng.CF((x, y, ng.z)[: mesh.dim])(mesh.MapToAllElements(rule, ng.VOL)).reshape(mesh.ne, -1, mesh.dim)
    cells = [[vertex.nr for vertex in cell.vertices] for cell in mesh.Elements()]
    np.savez(path, vertices=mesh.ngmesh.Coordinates(), cells=cells, lattice=lattice, images=images, degree=order)


def main() -> None:
    parts = {part.__name__: part for part in TUNED}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=parts)
    parser.add_argument("--mesh", type=Path, help="solve on the shared mesh, and store that here")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    part, spec = parts[options.name], PARTS / f"{options.name}.pde"
    expect = json.loads(spec.read_text("utf-8").splitlines()[0].removeprefix("# expect"))
    ng.SetNumThreads(1)
    setting, times = (SHARED if options.mesh else TUNED)[part], []
    for _ in range(options.repeats):
        seconds.clear()
        solution = part(setting)
        times.append(seconds.total() - (seconds["mesh"] if options.mesh else 0))
    if options.mesh:
        export(solution.space.mesh, setting.order, options.mesh)
    error, unknowns = score(solution, expect, spec.with_suffix(".ref.csv")), solution.space.ndof * solution.space.dim
    versions = {"ngsolve": ng.__version__}
    print(json.dumps({"seconds": min(times), "error": error, "unknowns": unknowns, "versions": versions}))


if __name__ == "__main__":
    main()
