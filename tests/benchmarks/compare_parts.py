"""Finite elements beside NGSolve: on the same mesh, as whole solves, and at a million unknowns."""

import math
import tempfile
from pathlib import Path

from launching import print_tables
from tables import figure, markdown

SOLIDS, PLANES = ["bracket", "heat_sink"], ["cylinder", "scatter", "modes", "perforated"]
SIZES = [0.06, 0.047, 0.037]


def same_mesh(run):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in [*SOLIDS, "perforated"]:
            theirs, ours = (run(who, name, "--mesh", Path(folder) / "mesh.npz") for who in ("ngsolve", "parts"))
            times = [theirs["seconds"], ours["seconds"], theirs["seconds"] / ours["seconds"]]
            rows.append([name, figure(ours["unknowns"]), *map(figure, times), errors(theirs, ours)])
    return markdown(["part", "unknowns", "NGSolve, s", "pdesym, s", "times faster", "their errors"], rows)


def whole(run):
    rows, ratios = [], {}
    for name in SOLIDS + PLANES:
        theirs, ours = run("ngsolve", name), run("parts", name)
        ratios[name] = ours["seconds"] / theirs["seconds"]
        times = map(figure, [theirs["seconds"], ours["seconds"], ratios[name]])
        rows.append([name, *times, errors(theirs, ours), ours["status"]])
    for label, names in (("3D", SOLIDS), ("2D", PLANES)):
        mean = math.prod(ratios[name] for name in names) ** (1 / len(names))
        rows.append([f"geometric mean, {label}", "", "", figure(mean), "", ""])
    return markdown(["part", "NGSolve, s", "pdesym, s", "times as long", "their errors", "status"], rows)


def large(run):
    results = [run("parts", "block", "--size", size) for size in SIZES]
    rows = [[*(figure(r[key]) for key in ("unknowns", "last", "seconds", "gigabytes"))] for r in results]
    return markdown(["unknowns", "degree 4, s", "mesh, three degrees and estimate, s", "peak GB"], rows)


def errors(*results):
    return ", ".join(f"{result['error']:.1e}" for result in results)


if __name__ == "__main__":
    print_tables(__doc__, "NGSolve", same_mesh, whole, large)
