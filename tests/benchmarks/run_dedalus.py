"""Dedalus 3, written for each problem, at the cheapest settings found that meet its target. Prints one JSON line.

The clock leaves out imports and sampling.
"""

import argparse
import json
import logging
import os
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import dedalus
import dedalus.public as d3
import numpy as np

logging.disable(logging.INFO)
CASES = Path(__file__).parent / "dynamics"
SNAPSHOTS = 10


def box(*axes: tuple[str, type, int, tuple[float, float]], dealias: float = 1) -> tuple:
    coords = d3.CartesianCoordinates(*(axis[0] for axis in axes))
    dist = d3.Distributor(coords, dtype=np.float64)
    bases = tuple(kind(coords[name], size=n, bounds=span, dealias=dealias) for name, kind, n, span in axes)
    return coords, dist, bases, dist.local_grids(*bases)


def problem_of(variables: list, names: dict, *equations: str, time: object = "t") -> d3.IVP:
    problem = d3.IVP(variables, namespace=names, time=time)
    for equation in equations:
        problem.add_equation(equation)
    return problem


def kuramoto(n: int) -> tuple:
    coords, dist, bases, (x,) = box(("x", d3.RealFourier, n, (0, 32 * np.pi)))
    u = dist.Field(bases=bases)
    u["g"] = np.cos(x / 16) * (1 + np.sin(x / 16))
    names = {"u": u, "dx": lambda f: d3.Differentiate(f, coords["x"])}
    return problem_of([u], names, "dt(u) + lap(u) + lap(lap(u)) = -dx(u*u)/2"), bases, {"u": u}, 80


def gray_scott(n: int) -> tuple:
    _, dist, bases, (x, y) = box(*((name, d3.RealFourier, n, (-0.5, 0.5)) for name in "xy"))
    u, v = dist.Field(bases=bases), dist.Field(bases=bases)
    u["g"] = 1 - np.exp(-160 * ((x + 0.05) ** 2 + (y + 0.02) ** 2))
    v["g"] = np.exp(-160 * ((x - 0.05) ** 2 + (y - 0.02) ** 2))
    equations = "dt(u) - 2e-5*lap(u) = -u*v*v + 0.04*(1 - u)", "dt(v) - 1e-5*lap(v) = u*v*v - 0.1*v"
    return problem_of([u, v], locals(), *equations), bases, {"u": u, "v": v}, 1000


def shear_layer(n: int) -> tuple:
    coords, dist, bases, (x, y) = box(*((name, d3.RealFourier, n, (0, 1)) for name in "xy"))
    vel, p, tau = dist.VectorField(coords, bases=bases), dist.Field(bases=bases), dist.Field()
    vel["g"][0], vel["g"][1] = np.tanh(-5 * np.cos(2 * np.pi * y)), 0.05 * np.sin(2 * np.pi * x)
    equations = "dt(vel) + grad(p) - 5e-4*lap(vel) = -vel@grad(vel)", "div(vel) + tau = 0", "integ(p) = 0"
    ex, ey = coords.unit_vector_fields(dist)
    return problem_of([vel, p, tau], locals(), *equations), bases, {"u": vel @ ex, "v": vel @ ey}, 1.2


def convection_rolls(n: int) -> tuple:
    coords, dist, bases, (x, z) = box(("x", d3.RealFourier, 2 * n, (0, 2)), ("z", d3.ChebyshevT, n, (0, 1)))
    vel, p, T, gauge = (
        dist.VectorField(coords, bases=bases),
        dist.Field(bases=bases),
        dist.Field(bases=bases),
        dist.Field(),
    )
    a, b = (dist.Field(bases=bases[0]) for _ in range(2))
    c, d = (dist.VectorField(coords, bases=bases[0]) for _ in range(2))
    ex, ez = coords.unit_vector_fields(dist)
    nu, slope_basis = 1e5**-0.5, bases[1].derivative_basis(1)
    a1, b1, c1, d1 = (d3.Lift(tau, slope_basis, -1) for tau in (a, b, c, d))
    gT, gv = d3.grad(T) + ez * a1, d3.grad(vel) + ez * c1
    T["g"] = 1 - z + 0.05 * np.sin(np.pi * z) * (np.cos(np.pi * x) + 0.5 * np.sin(2 * np.pi * x))
    equations = (
        "trace(gv) + gauge = 0",
        "dt(T) - nu*div(gT) + b1 = -vel@grad(T)",
        "dt(vel) - nu*div(gv) + grad(p) - T*ez + d1 = -vel@grad(vel)",
        "T(z=0) = 1",
        "vel(z=0) = 0",
        "T(z=1) = 0",
        "vel(z=1) = 0",
        "integ(p) = 0",
    )
    return (
        problem_of([p, T, vel, gauge, a, b, c, d], locals(), *equations),
        bases,
        {"u": vel @ ex, "w": vel @ ez, "T": T},
        20,
    )


def laser_plate(n: int) -> tuple:
    """Dedalus takes one bounded axis cheaply, so the insulated sheet is mirrored into a periodic one."""
    _, dist, bases, (x, y) = box(*((name, d3.RealFourier, n, (-0.04, 0.04)) for name in "xy"))
    T, X, Y, t = dist.Field(bases=bases), dist.Field(bases=bases[0]), dist.Field(bases=bases[1]), dist.Field()
    X["g"], Y["g"] = abs(x), abs(y)
    across = np.exp(-(((d3.Grid(X) - 0.02 - 0.012 * np.cos(np.pi * t / 2)) / 0.002) ** 2))
    along = np.exp(-(((d3.Grid(Y) - 0.02 - 0.012 * np.sin(np.pi * t / 2)) / 0.002) ** 2))
    equation = "3.8e6*dt(T) - 25*lap(T) = 1e10*across*along - 5e-5*(((T + 300)**2)**2 - 300**4)"
    return problem_of([T], locals(), equation, time=t), bases, {"T": T}, 4


TUNED = {
    "kuramoto": (kuramoto, 224, 2400, "SBDF4"),
    "gray_scott": (gray_scott, 112, 2400, "SBDF4"),
    "shear_layer": (shear_layer, 56, 500, "SBDF3"),
    "convection_rolls": (convection_rolls, 24, 1100, "SBDF4"),
    "laser_plate": (laser_plate, 96, 400, "SBDF4"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=TUNED)
    parser.add_argument("--modes", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--stepper")
    options = parser.parse_args()
    build, modes, steps, stepper = TUNED[options.name]
    modes, steps, stepper = options.modes or modes, options.steps or steps, options.stepper or stepper

    start = time.perf_counter()
    problem, bases, fields, end = build(modes)
    solver = problem.build_solver(getattr(d3, stepper))
    seconds, rows, random = time.perf_counter() - start, [], np.random.default_rng(0)
    for snapshot in range(1, SNAPSHOTS + 1):
        start = time.perf_counter()
        shares = [1] * (steps // SNAPSHOTS)
        if snapshot == 1 and stepper.startswith("SBDF"):  # A multistep scheme starts at first order, so start gently.
            shares[:2] = [1 / 8] * 4 + [1 / 2] * 3
        for share in shares:
            solver.step(share * end / steps)
        seconds += time.perf_counter() - start
        values = [field.evaluate().copy() for field in fields.values()]
        for unit in random.random((24, len(bases))):
            spans = [(0, 0.04) if options.name == "laser_plate" else basis.bounds for basis in bases]
            at = {
                basis.coord.name: round(low + s * (high - low), 6) for basis, (low, high), s in zip(bases, spans, unit)
            }
            rows.append(
                [*at.values(), end * snapshot / SNAPSHOTS, *(value(**at).evaluate()["g"].item() for value in values)]
            )

    found, path = np.array(rows), CASES / f"{options.name}.ref.csv"
    truth = np.loadtxt(path, delimiter=",", skiprows=1)[:, -len(fields) :]
    error = max(np.linalg.norm(found[:, -len(fields) :] - truth, axis=0) / np.linalg.norm(truth, axis=0))
    print(
        json.dumps(
            {
                "name": options.name,
                "error": error,
                "seconds": seconds,
                "modes": modes,
                "steps": steps,
                "versions": {"dedalus": dedalus.__version__},
            }
        )
    )


if __name__ == "__main__":
    main()
