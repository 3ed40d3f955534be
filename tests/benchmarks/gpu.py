"""Time default solves and Adam steps on the CPU and on a CUDA card. Each device first does one untimed solve."""

import argparse
import time

import torch
from adam_pdesym import STAGES, step_ms
from launching import hardware
from problems import DDR_POINTS
from run_pdesym import SPECS, VERSIONS
from tables import figure, markdown, setup

import pdesym

USUAL_SPECS = ["diffusion", "helmholtz", "burgers", "wave2d", "heat3d", "allen_cahn", "cavity"]
DEVICES = ("cpu", "cuda")


def timed_solve(name, device, budget):
    """Seconds, and the cell of the table."""
    began = time.perf_counter()
    summary = pdesym.solve(pdesym.load(SPECS / f"{name}.pde"), device=device, max_time=budget).summary
    seconds = time.perf_counter() - began
    estimate = "no estimate" if summary.estimated_error is None else f"{summary.estimated_error:.1e}"
    return seconds, f"{figure(seconds)} ({summary.status}, {estimate})"


def solves(names, budget, devices):
    for device in devices:
        timed_solve("diffusion", device, budget)
    rows = []
    for name in names:
        pdesym.check(pdesym.load(SPECS / f"{name}.pde"))  # fills SymPy's cache, which would favour the second device
        seconds, cells = zip(*(timed_solve(name, device, budget) for device in devices))
        rows.append([name, *cells, f"{figure(seconds[0] / seconds[1])}x"])
    return markdown(["spec", *(f"{device}: seconds (status, estimate)" for device in devices), "ratio"], rows)


def adam_steps(steps, multiples, devices):
    rows = []
    for multiple in multiples:
        for weighting in STAGES:
            ms = [step_ms(weighting, steps, device, multiple) for device in devices]
            rows.append([weighting, multiple * DDR_POINTS["interior"], *map(figure, ms), f"{figure(ms[0] / ms[1])}x"])
    return markdown(
        ["weights", "interior points", *(f"{device}: ms an Adam step" for device in devices), "ratio"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    shipped = sorted(path.stem for path in SPECS.glob("*.pde"))
    parser.add_argument("--specs", nargs="+", choices=shipped, default=USUAL_SPECS, metavar="NAME")
    parser.add_argument("--seconds", type=float, default=30.0, help="the budget of each solve")
    parser.add_argument("--steps", type=int, default=200, help="timed Adam steps")
    args = parser.parse_args()
    print(setup(hardware(), VERSIONS.items()), end="\n\n")
    if not torch.cuda.is_available():
        print("torch finds no CUDA card, so nothing was measured.")
        return
    print(f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}", end="\n\n")
    print(solves(args.specs, args.seconds, DEVICES), end="\n\n", flush=True)
    print(adam_steps(args.steps, (1, 16), DEVICES))


if __name__ == "__main__":
    main()
