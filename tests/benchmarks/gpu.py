"""Time solves and Adam steps on the CPU and on a CUDA card. Each device first does some untimed solves."""

import argparse
import sys
from itertools import product

import torch
from adam_pdesym import STAGES, step_ms
from launching import hardware
from problems import DDR_POINTS
from run_dynamics import VORTEX
from run_pdesym import SPECS, VERSIONS
from tables import figure, markdown, setup

import pdesym

CASES = {
    "heat_sink": ("heat_sink", {}),
    "lifting_lug": ("lifting_lug", {"tol": 3e-2}),
    "cooled_block": ("cooled_block", {}),
    "wave3d": ("wave3d", {}),
    "gray_scott": ("../tests/benchmarks/dynamics/gray_scott", {}),
    "vortex": (None, {"tol": 2e-4}),
    "sod": ("sod", {"tol": 1e-2}),
    "burgers": ("burgers", {}),
    "euler_manufactured": ("euler_manufactured", {}),
    "wave2d, collocation": ("wave2d", {"method": "collocation"}),
    "diffusion, mlp": ("diffusion", {"network": "mlp", "tol": 1e-6}),
    "burgers, mlp": ("burgers", {"network": "mlp", "tol": 1e-3}),
    "heat3d, mlp": ("heat3d", {"network": "mlp", "tol": 1e-3}),
}
DEVICES = ("cpu", "cuda")


def problem_of(spec):
    return pdesym.load(SPECS / f"{spec}.pde") if spec else pdesym.parse(VORTEX.replace(";", "\n"))


def solves(budget, devices):
    for device, spec in product(devices, ("diffusion", "drum", "inverse_diffusivity")):
        pdesym.solve(problem_of(spec), device=device)
    rows = []
    for name, (spec, settings) in CASES.items():
        pdesym.check(problem_of(spec))  # fills SymPy's cache, which would favour the second device
        found = [pdesym.solve(problem_of(spec), device=d, max_time=budget, **settings).summary for d in devices]
        cells = [figure(s.seconds) if s.status == "converged" else f"> {figure(s.seconds)}" for s in found]
        rows.append([name, found[0].method, *cells])
        print(*rows[-1], file=sys.stderr)
    return markdown(["problem", "method", *(f"{device}, s" for device in devices)], rows)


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
    parser.add_argument("--seconds", type=float, default=20.0, help="the budget of each solve")
    parser.add_argument("--steps", type=int, default=200, help="timed Adam steps")
    args = parser.parse_args()
    print(setup(hardware(), VERSIONS.items()), end="\n\n")
    if not torch.cuda.is_available():
        print("torch finds no CUDA card, so nothing was measured.")
        return
    print(f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}", end="\n\n")
    print(solves(args.seconds, DEVICES), end="\n\n", flush=True)
    print(adam_steps(args.steps, (1, 16), DEVICES))


if __name__ == "__main__":
    main()
