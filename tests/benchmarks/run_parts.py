"""pdesym on one part. Prints one JSON line."""

import argparse
import json
import os
import resource
import time
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import torch

import pdesym
from pdesym.geometry.mesh import Mesh, lagrange
from pdesym.language import parse_option
from pdesym.methods.elements.corners import corners_of
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.method import Adaptive
from pdesym.methods.elements.refinement import layered
from pdesym.methods.elements.steady import flat
from pdesym.methods.elements.system import SteadySystem
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements
from pdesym.planning import attempts
from pdesym.problem.meshing import mesh_of
from pdesym.problem.plates import weak_form_of
from pdesym.solver.context import Context
from pdesym.training.monitor import Monitor

PARTS = Path(__file__).parent / "parts"


def imported(path):
    """The curved mesh that run_ngsolve.py stored."""
    stored = np.load(path)
    vertices, cells, degree = stored["vertices"], stored["cells"], int(stored["degree"])
    element = lagrange(vertices.shape[1], degree)
    orders, which = np.unique(cells.argsort(1), axis=0, return_inverse=True)
    tables = [element.tabulate(0, stored["lattice"][:, order[1:]].copy())[0, :, :, 0] for order in orders]
    return Mesh(vertices, np.sort(cells, 1), np.linalg.inv(tables)[which.ravel()] @ stored["images"], degree)


def adaptive(problem, mesh, degree):
    attempt = next(attempts(problem, [parse_option("tol = 1e-4"), parse_option("memory = 8")], []))
    context, form = Context(attempt.plan, Monitor(3600)), weak_form_of(problem)
    return Adaptive(context, Kernels(form), Tags.of(form, mesh), degree, 0)


def error_of(name, fields_at, numbers):
    """The worst relative error of any number, or of any field over the reference points, as in run_ngsolve.py."""
    expect = expected(name)
    truth = expect.get("unknowns", {}) | expect.get("outputs", {})
    errors = [abs(numbers[key] / value - 1) for key, value in truth.items()]
    if "fields" in expect:
        table = np.loadtxt(PARTS / f"{name}.ref.csv", delimiter=",", skiprows=1)
        points, values = np.hsplit(table, [-len(expect["fields"])])
        errors.extend(np.linalg.norm(fields_at(points) - values, axis=0) / np.linalg.norm(values, axis=0))
    return float(max(errors))


def expected(name):
    return json.loads((PARTS / f"{name}.pde").read_text("utf-8").splitlines()[0].removeprefix("# expect"))


def problem_of(name):
    return pdesym.parse((PARTS / f"{name}.pde").read_text("utf-8"))


def whole(name):
    """From the text to the estimate. A small solve goes first, which loads the libraries."""
    pdesym.solve(pdesym.parse("space x, y in disk([0, 0], 1)\nfield u\nlap(u) = 1\nu = 0 on boundary"), tol=1e-2)
    began = time.perf_counter()
    solution = pdesym.solve(problem_of(name), tol=expected(name)["error"])
    seconds, summary = time.perf_counter() - began, solution.summary

    def fields_at(points):
        found = solution(dict(zip("xyz", points.T)), outside="nan")
        return np.column_stack([found[field] for field in expected(name)["fields"]])

    error = error_of(name, fields_at, summary.unknowns | summary.outputs)
    return {"seconds": seconds, "error": error, "status": summary.status, "space": summary.network}


def on_mesh(name, path, repeats):
    """Numbering, assembly, ordering, factorisation and one solve. The weak form is compiled once."""
    problem, mesh, times = problem_of(name), imported(path), []
    first = adaptive(problem, mesh, mesh.degree)
    for _ in range(repeats):
        method = replace(first, tags=replace(first.tags, mesh=replace(mesh)))
        began = time.perf_counter()
        system = SteadySystem(
            method.context, galerkin := method.galerkin(mesh.degree), method.context.guesses, may_iterate=True
        )
        theta = flat(method.context, galerkin)
        theta = theta - system.linearised(theta)(system.residual(theta))
        times.append(time.perf_counter() - began)
        model = Elements(galerkin.space, theta, system.unknowns)
        del system, galerkin
    error = error_of(name, lambda points: model.values(len(problem.fields), points).numpy().T, {})
    return {"seconds": min(times), "error": error, "unknowns": len(theta)}


def large(name, size):
    """Degrees two to four with their estimate, on cells of this size with two layers along the singular edges."""
    began, problem = time.perf_counter(), problem_of(name)
    method = adaptive(problem, mesh_of(problem, size, 4), 4)
    corners = corners_of(method.tags)
    ridges = corners.ridges[corners.is_singular]
    method = replace(method, tags=layered(method.tags, ridges, np.full(len(ridges), 2))[0])
    *_, rough = map(method._fit, (2, 3))
    before = time.perf_counter()
    fit = method.enriched(rough)
    last = time.perf_counter() - before
    change = method.compare(rough, fit).distance
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = {"unknowns": len(fit.models[0].theta), "change": change, "iteration error": fit.error}
    return {"seconds": time.perf_counter() - began, "last": last, "gigabytes": gigabytes, **found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--mesh", type=Path, help="assemble and solve on this mesh")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--size", type=float, help="solve on cells of this size, with two threads")
    args = parser.parse_args()
    torch.set_num_threads(2 if args.size else 1)
    with torch.inference_mode(bool(args.size or args.mesh)):
        if args.size:
            result = large(args.name, args.size)
        else:
            result = on_mesh(args.name, args.mesh, args.repeats) if args.mesh else whole(args.name)
    print(json.dumps(result | {"versions": {"pdesym": pdesym.__version__, "torch": torch.__version__}}))


if __name__ == "__main__":
    main()
