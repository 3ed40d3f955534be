"""Steps in time beside Dedalus and SciPy, over a long range, and in three dimensions."""

import math
from statistics import median

from launching import print_tables
from tables import figure, markdown

CASES = ["kuramoto", "gray_scott", "shear_layer", "convection_rolls", "laser_plate"]
SMALL = ["epidemic", "pendulum", "Robertson", "viscous Burgers"]


def boxes(run, rounds=3):
    rows, ratios = [], []
    for name in CASES:
        theirs, ours = zip(*((run("dedalus", name), run("dynamics", name)) for _ in range(rounds)))
        times = [median(result["seconds"] for result in own) for own in (theirs, ours)]
        ratios.append(times[0] / times[1])
        errors = (f"{value:.1e}" for value in (theirs[0]["error"], ours[0]["error"], ours[0]["estimate"]))
        rows.append([name, *map(figure, [*times, ratios[-1]]), *errors])
    rows.append(["geometric mean", "", "", figure(math.prod(ratios) ** (1 / len(ratios))), "", "", ""])
    header = ["problem", "Dedalus, s", "pdesym, s", "times faster", "Dedalus' error", "pdesym's error", "its estimate"]
    return markdown(header, rows)


def small(run):
    results = {name: run("dynamics", name) for name in SMALL}
    rows = [
        [name, *(figure(1e3 * r[key]) for key in ("scipy", "seconds")), f"{r['error']:.1e}"]
        for name, r in results.items()
    ]
    return markdown(["problem", "solve_ivp, ms", "pdesym, ms", "pdesym's error"], rows)


def large(run):
    results = {f"a forced wave to t = {span}": run("dynamics", "wave", "--span", span) for span in (30, 300)}
    results["the Taylor-Green vortex"] = run("dynamics", "vortex")
    rows = [
        [name, figure(r["seconds"]), figure(r["gigabytes"]), r["network"], r["status"]] for name, r in results.items()
    ]
    return markdown(["problem", "seconds", "peak GB", "solution", "status"], rows)


if __name__ == "__main__":
    print_tables(__doc__, "Dedalus", boxes, small, large)
