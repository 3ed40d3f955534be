"""High-order finite elements from scikit-fem, with SciPy's adaptive time steppers.

Each problem has a ladder of resolutions, and the time to a level is that of the cheapest rung that reaches it: meshing,
assembly and solution. Finding the rung is free, and no error is estimated.
"""

import time
from functools import partial

import numpy as np
import skfem
from measuring import arguments, report, versions
from problems import NU, PROBLEMS
from scipy.integrate import solve_ivp
from scipy.sparse import coo_array
from skfem.models import laplace, mass

LONGEST_RUNG = 5.0
"""In seconds. The ladder ends after a rung that takes longer."""


def elements(problem, cells, degree, grading=1):
    """`cells` is one count, or one for each axis. `grading` above 1 crowds the cells toward the middle."""
    steps = [np.linspace(-1, 1, count + 1) for count in np.broadcast_to(cells, len(problem.space))]
    steps = [np.sign(along) * np.abs(along) ** grading for along in steps]
    axes = [low + (high - low) * (1 + along) / 2 for (low, high), along in zip(problem.space, steps)]
    if len(axes) == 1:
        return skfem.Basis(skfem.MeshLine(axes[0]), skfem.ElementLinePp(degree), intorder=3 * degree)
    return skfem.Basis(skfem.MeshQuad.init_tensor(*axes), skfem.ElementQuadP(degree), intorder=2 * degree + 2)


class Galerkin:
    """The matrices of the method of lines, on the free degrees of freedom. They are small enough to keep dense."""

    def __init__(self, basis):
        self.basis, self.free = basis, basis.complement_dofs(basis.get_dofs())
        self.at = np.reshape(basis.global_coordinates(), (basis.mesh.dim(), -1))
        self.weights = basis.dx.ravel()
        self.values = self.tabulate(np.asarray)
        self.inverse_mass = np.linalg.inv(self.assemble(mass))
        self.laplacian = -self.inverse_mass @ self.assemble(laplace)
        self.project = self.inverse_mass @ self.values.T * self.weights

    def assemble(self, form):
        return form.assemble(self.basis).toarray()[np.ix_(self.free, self.free)]

    def tabulate(self, part):
        """[quadrature point, free degree of freedom]: a part of each shape function."""
        entries = np.array([part(function) for (function,) in self.basis.basis])
        rows = np.arange(self.weights.size).reshape(self.basis.dx.shape)
        rows, columns = np.broadcast_arrays(rows, self.basis.element_dofs[:, :, None])
        return coo_array((entries.ravel(), (rows.ravel(), columns.ravel()))).toarray()[:, self.free]

    def march(self, problem, rate, start, tol, **options):
        """A function that gives the solution at the problem's points."""
        path = solve_ivp(rate, (0, problem.t_end), start, rtol=tol, atol=tol / 10, dense_output=True, **options).sol

        def values():
            probes = self.basis.probes(problem.points[:, :-1].T).toarray()[:, self.free]
            return np.einsum("pd,dp->p", probes, path(problem.points[:, -1])[: len(self.free)])

        return values


def diffusion(problem, cells, degree, tol):
    g = Galerkin(elements(problem, cells, degree))

    def rate(t, u):
        return g.laplacian @ u + g.project @ problem.source(np, *g.at, t)

    start = g.project @ problem.initial(np, *g.at)
    return g.march(problem, rate, start, tol, method="LSODA", jac=lambda t, u: g.laplacian)


def wave2d(problem, cells, degree, tol):
    g = Galerkin(elements(problem, cells, degree))

    def rate(t, state):
        u, velocity = state.reshape(2, -1)
        return np.concatenate([velocity, g.laplacian @ u + g.project @ problem.source(np, *g.at, t)])

    return g.march(problem, rate, np.zeros(2 * len(g.free)), tol, method="DOP853")


def burgers(problem, cells, degree, tol):
    g = Galerkin(elements(problem, cells, degree, grading=3))
    transport = g.inverse_mass @ g.tabulate(lambda function: function.grad[0]).T * g.weights

    def rate(t, u):
        return NU * (g.laplacian @ u) + transport @ (g.values @ u) ** 2 / 2

    def jacobian(t, u):
        return NU * g.laplacian + transport * (g.values @ u) @ g.values

    return g.march(problem, rate, g.project @ problem.initial(np, *g.at), tol, method="LSODA", jac=jacobian)


def helmholtz(problem, cells, degree):
    basis = elements(problem, cells, degree)
    operator = skfem.BilinearForm(lambda u, v, _: u * v - (u.grad * v.grad).sum(0)).assemble(basis)
    load = skfem.LinearForm(lambda v, w: problem.source(np, *w.x) * v).assemble(basis)
    u = skfem.solve(*skfem.condense(operator, load, D=basis.get_dofs()))
    return lambda: basis.probes(problem.points.T) @ u


LADDERS = {
    "diffusion": [partial(diffusion, cells=2, degree=p, tol=10.0 ** -(p - 1)) for p in range(4, 13, 2)],
    "wave2d": [partial(wave2d, cells=1, degree=p, tol=10.0 ** -(p // 2 + 3)) for p in range(4, 11, 2)],
    "burgers": [partial(burgers, cells=n, degree=4, tol=1e-4) for n in (6, 8, 10, 12, 16, 24, 32)],
    "helmholtz": [partial(helmholtz, cells=(2, 8), degree=p) for p in (4, 6, 8, 10)],
}


def main():
    args, started = arguments(), time.time()
    problem, history = PROBLEMS[args.problem], []
    for rung in LADDERS[args.problem]:
        began = time.perf_counter()
        values = rung(problem)
        seconds = time.perf_counter() - began
        history.append((seconds, problem.error(values())))
        if history[-1][1] <= problem.target or seconds > min(LONGEST_RUNG, args.seconds):
            break
    report(args, history, started, versions("scikit-fem", "scipy"), ladder=history)


if __name__ == "__main__":
    main()
