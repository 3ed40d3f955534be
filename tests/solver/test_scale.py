"""Large sizes, each in a process of its own so that its peak memory can be read."""

import json
import subprocess
import sys

import numpy as np
import pytest

from pdesym.resources import shipped

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss in kilobytes")]
CHILD = """
import json, resource, sys, pdesym
solution = pdesym.solve(pdesym.load(sys.argv[1]), device="cpu", **json.loads(sys.argv[2]))
losses = [record["loss"] for record in solution.history if "loss" in record]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(json.dumps(solution.summary.to_json() | {"peak": peak, "losses": [losses[0], losses[-1]]}))
"""


def measured(spec, **settings):
    done = subprocess.run([sys.executable, "-c", CHILD, spec, json.dumps(settings)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return json.loads(done.stdout)


@pytest.mark.parametrize(("optimiser", "hidden"), [("adam", [30, 30, 30]), ("lm", [12, 12])])
def test_a_million_points_fit_in_two_gigabytes(optimiser, hidden):
    found = measured(
        shipped("specs") / "wave2d.pde", protocol=True, optimiser=optimiser, hidden=hidden, points=10**6, steps=2
    )
    assert found["peak"] < 2
    assert found["losses"][1] < found["losses"][0]


def test_twenty_thousand_parameters_train_by_the_dual_form():
    found = measured(
        shipped("specs") / "diffusion.pde",
        protocol=True,
        hidden=[100, 100, 100],
        points=1000,
        boundary_points=200,
        initial_points=100,
        steps=15,
    )
    assert found["exact_error"] < 1e-2
    assert found["peak"] < 2


def test_a_hundred_thousand_readings_fit_in_two_gigabytes(tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.random((2, 100_000))
    u = np.exp(-0.13 * np.pi**2 * t) * np.sin(np.pi * x) + rng.normal(0, 0.01, len(x))
    np.savetxt(tmp_path / "many.csv", np.column_stack([x, t, u]), delimiter=",", header="x,t,u", comments="")
    lines = ["space x in [0, 1]", "time t in [0, 1]", "field u", "unknown D = 1", 'data "many.csv"', "u_t = D*u_xx"]
    (tmp_path / "rod.pde").write_text("\n".join([*lines, "u = 0 on boundary", "u(x, 0) = sin(pi*x)"]))
    found = measured(tmp_path / "rod.pde")
    assert (found["status"], found["peak"] < 2) == ("converged", True)
    assert abs(found["unknowns"]["D"] - 0.13) < 3 * found["standard_errors"]["D"] < 1e-4


@pytest.mark.parametrize("exact", ["sum", "ridge"])
def test_poisson_in_twenty_dimensions(tmp_path, exact):
    names = [f"x{i}" for i in range(20)]
    mean = f"(({' + '.join(names)})/20)"
    formula = " + ".join(f"sin(pi*{x}/2)" for x in names) if exact == "sum" else f"{mean}^2 + sin({mean})"
    lines = [
        f"space {', '.join(names)} in [0, 1]",
        "field u",
        "-lap(u) = f",
        "manufacture f",
        "u = exact(u) on boundary",
    ]
    (tmp_path / "wide.pde").write_text("\n".join([*lines, f"exact u = {formula}"]))
    found = measured(tmp_path / "wide.pde", tol=1e-3, max_time=120)
    assert (found["status"], found["exact_error"] < 1e-3) == ("converged", True)
