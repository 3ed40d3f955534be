"""Print NGSolve's values for the shipped parts that have no closed form, each at two degrees.

Run it with the interpreter of tests/benchmarks/requirements.txt. Lengths are in millimetres.
"""

import math

import ngsolve as ng
from netgen import occ
from ngsolve import dx, grad, x, y


def meshed(shape, size, degree, dimension=3):
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=dimension).GenerateMesh(maxh=size))
    return mesh.Curve(degree) or mesh


def rectangle(left, right, bottom, top):
    return occ.MoveTo(left, bottom).Rectangle(right - left, top - bottom).Face()


def solved(space, form, load):
    field, matrix = ng.GridFunction(space), ng.BilinearForm(form).Assemble().mat
    field.vec.data = matrix.Inverse(space.FreeDofs(), "sparsecholesky") * ng.LinearForm(load).Assemble().vec
    return field


def elastic(u, v, shear, dilation):
    return (2 * shear * ng.InnerProduct(ng.Sym(grad(u)), ng.Sym(grad(v))) + dilation * ng.div(u) * ng.div(v)) * dx


def lifting_lug(degree):
    pin = occ.Cylinder((0, -20, 60), occ.Y, 14, 40)
    pin.faces.name = "pin"
    part = occ.Cylinder((0, -8, 60), occ.Y, 35, 16) + occ.Box((-35, -8, 0), (35, 8, 60)) - pin
    part.faces.Min(occ.Z).name = "foot"
    part.faces.Min(occ.Z).edges.maxh = 2
    space = ng.VectorH1(mesh := meshed(part, 6, degree), order=degree, dirichlet="foot")
    (u, v), normal = space.TnT(), ng.specialcf.normal(3)
    facing = -normal * ng.CF((0.6, 0, 0.8))
    load = -100 * ng.IfPos(facing, facing, 0) * normal * v * ng.ds("pin", bonus_intorder=12)
    return 1e-3 * solved(space, elastic(u, v, 210e3 / 2.6, 210e3 * 0.3 / 0.52), load)(mesh(0, 0, 95 - 1e-5))[0]


def heat_sink(degree):
    part = occ.Box((0, 0, 0), (40, 38, 4))
    for number in range(5):
        part += occ.Box((0, 9 * number, 0), (40, 9 * number + 2, 25))
    part.faces.name = "air"
    part.faces.Min(occ.Z).name = "chip"
    space = ng.H1(mesh := meshed(part, 2, 1), order=degree + 1)
    u, v = space.TnT()
    load = 20 / (36 * math.pi) * ng.exp(-((x - 20) ** 2 + (y - 19) ** 2) / 36) * v * ng.ds("chip", bonus_intorder=6)
    return solved(space, 0.2 * grad(u) * grad(v) * dx + 50e-6 * u * v * ng.ds("air"), load)(mesh(20, 19, 0))


def tuning_fork(degree):
    from scipy.sparse import csr_matrix
    from scipy.sparse.linalg import eigsh

    slot = rectangle(10, 100, -4, 4) + occ.Circle((10, 0), 4).Face()
    part = rectangle(10, 90, -8, 8) + occ.Circle((10, 0), 8).Face() + rectangle(-20, 4, -3, 3) - slot
    part.edges.Min(occ.X).name = "held"
    part.vertices.maxh = 1e-3
    space = ng.VectorH1(meshed(part, 1, degree + 2, 2), order=degree + 2, dirichlet="held")
    (u, v), free = space.TnT(), list(space.FreeDofs())
    forms = [
        ng.BilinearForm(f).Assemble() for f in (elastic(u, v, 210e9 / 2.6, 210e9 * 0.3 / 0.91), 7850e-6 * u * v * dx)
    ]
    stiffness, mass = (csr_matrix(form.mat.CSR())[free][:, free] for form in forms)
    return math.sqrt(eigsh(stiffness, 2, mass, sigma=0)[0].min()) / (2 * math.pi)


def electromagnet(degree):
    iron = rectangle(-50, 50, -50, 50) - rectangle(-30, 30, -30, 30) - rectangle(0, 60, -2, 2)
    iron.vertices.maxh = 1e-3
    parts = {"iron": iron, "inner": rectangle(-28, -18, -20, 20), "outer": rectangle(-62, -52, -20, 20)}
    air = rectangle(-100, 100, -100, 100)
    air.edges.name = "far"
    for name, part in parts.items():
        part.faces.name, air = name, air - part
    air.faces.name = "air"
    space = ng.H1(mesh := meshed(occ.Glue([air, *parts.values()]), 3, 1, 2), order=degree + 2, dirichlet="far")
    (u, v), mu = space.TnT(), 4e-7 * math.pi * mesh.MaterialCF({"iron": 2000}, 1)
    load = 500 / 400 * mesh.MaterialCF({"inner": 1, "outer": -1}, 0) * v * dx
    return -1e3 * grad(solved(space, grad(u) * grad(v) / mu * dx, load))(mesh(40, 0))[0]


def silencer(degree):
    part, k = rectangle(0, 25, -200, 500) + rectangle(0, 100, 0, 300), 2 * math.pi * 850 / 343e3
    part.edges.Min(occ.Y).name, part.edges.Max(occ.Y).name = "inlet", "outlet"
    part.vertices.maxh = 1e-2
    space = ng.H1(mesh := meshed(part, 10, 1, 2), order=degree + 2, complex=True)
    u, v = space.TnT()
    form = x * (grad(u) * grad(v) - k**2 * u * v) * dx + 1j * k * x * u * v * ng.ds("inlet|outlet")
    return -20 * math.log10(abs(solved(space, form, 2j * k * x * v * ng.ds("inlet"))(mesh(0, 500))))


if __name__ == "__main__":
    for value in (lifting_lug, heat_sink, tuning_fork, electromagnet, silencer):
        print(value.__name__, value(3), value(4), flush=True)
