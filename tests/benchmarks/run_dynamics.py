"""pdesym on one evolution, on one thread, from its text to its estimate. Prints one JSON line."""

import argparse
import json
import os
import resource
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import torch
from scipy.integrate import solve_ivp

import pdesym

CASES = Path(__file__).parent / "dynamics"
FIRST = "space x in [0, 1]; time t in [0, 1]; field u; u_t = u_xx + u^2; u = 0 on boundary; u(x, 0) = x - x^2"
N = 256
K = np.arange(N // 2 + 1)


def burgers(_, u):
    series = np.fft.rfft(u)
    return np.fft.irfft(-0.05 * K**2 * series - 0.5j * K * np.fft.rfft(u**2))


SMALL = {
    "epidemic": (
        "time t in [0, 160]; field s, i; s' = -0.3*s*i; i' = 0.3*s*i - 0.1*i; s(0) = 0.999; i(0) = 0.001",
        lambda _, y: [-0.3 * y[0] * y[1], 0.3 * y[0] * y[1] - 0.1 * y[1]],
        [0.999, 0.001],
    ),
    "pendulum": (
        "time t in [0, 30]; field a; a'' = -sin(a); a(0) = 2; a'(0) = 0",
        lambda _, y: [y[1], -np.sin(y[0])],
        [2, 0],
    ),
    "Robertson": (
        "time t in [0, 1e4]; field a, b, c; a' = 1e4*b*c - 0.04*a; b' = 0.04*a - 1e4*b*c - 3e7*b^2; c' = 3e7*b^2"
        "; a(0) = 1; b(0) = 0; c(0) = 0",
        lambda _, y: [(r := 1e4 * y[1] * y[2] - 0.04 * y[0]), -r - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2],
        [1, 0, 0],
    ),
    "viscous Burgers": (
        "space x in [0, 2*pi]; periodic x; time t in [0, 1]; field u; u_t + u*u_x = 0.05*u_xx; u(x, 0) = 1 + sin(x)",
        burgers,
        1 + np.sin(2 * np.pi * np.arange(N) / N),
    ),
}
VORTEX = """space x, y, z in [0, 2*pi]; periodic x; periodic y; periodic z; time t in [0, 2]; field u, v, w, p
let vel = [u, v, w]; diff(vel, t) + dot(grad(vel), vel) + grad(p) = lap(vel)/200; div(vel) = 0; integral(p) = 0
vel = [sin(x)*cos(y)*cos(z), -cos(x)*sin(y)*cos(z), 0] on t = 0"""


def timed(text, tol):
    began = time.perf_counter()
    solution = pdesym.solve(pdesym.parse(text.replace(";", "\n") if "#" not in text else text), tol=tol)
    summary, gigabytes = solution.summary, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = {"seconds": time.perf_counter() - began, "status": summary.status, "estimate": summary.estimated_error}
    return solution, found | {"network": summary.network, "gigabytes": gigabytes}


def case(name):
    text = (CASES / f"{name}.pde").read_text("utf-8")
    expect = json.loads(text.splitlines()[0].removeprefix("# expect"))
    solution, found = timed(text, expect["error"])
    truth = np.genfromtxt(CASES / f"{name}.ref.csv", delimiter=",", names=True)
    values = solution({c.name: truth[c.name] for c in solution.problem.coordinates})
    errors = [np.linalg.norm(values[f] - truth[f]) / np.linalg.norm(truth[f]) for f in expect["fields"]]
    return found | {"error": max(errors)}


def small(name, tol=1e-6):
    """SciPy gets its quickest method, and the loosest tolerance that gives this true error in the first unknown."""
    text, rates, start = SMALL[name]
    solution, found = timed(text, tol)
    times = np.linspace(*solution.problem.bounds[:, -1], 200)

    def scipy(method, accuracy):
        began = time.perf_counter()
        dense = solve_ivp(rates, times[[0, -1]], start, method, dense_output=True, rtol=accuracy, atol=accuracy * 1e-6)
        return time.perf_counter() - began, dense.sol(times)[0]

    def error(values):
        return np.linalg.norm(values - truth) / np.linalg.norm(truth)

    truth, methods = scipy("LSODA", 1e-12)[1], ["LSODA", "Radau"] + ["DOP853", "RK45"] * (name != "Robertson")
    runs = [scipy(method, tol * 10.0**-n) for method in methods for n in range(-1, 4)]
    ours = next(iter(solution({c.name: times * (c.role == "time") for c in solution.problem.coordinates}).values()))
    return found | {"error": error(ours), "scipy": min(seconds for seconds, values in runs if error(values) <= tol)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--span", type=float, help="of the travelling wave")
    args = parser.parse_args()
    torch.set_num_threads(1)
    for text in (FIRST, "time t in [0, 1]; field u; u' = -u^2; u(0) = 1"):  # These load the libraries.
        timed(text, 1e-2)
    if args.span:
        text = f"space x in [0, 2*pi]; periodic x; time t in [0, {args.span}]; field u"
        result = timed(text + "; u_t + u*u_x = 0.05*u_xx + sin(x - 3*t); u(x, 0) = 0", 1e-6)[1]
    elif args.name == "vortex":
        result = timed(VORTEX, 2e-4)[1]
    else:
        result = small(args.name) if args.name in SMALL else case(args.name)
    print(json.dumps(result | {"versions": {"pdesym": pdesym.__version__, "torch": torch.__version__}}))


if __name__ == "__main__":
    main()
