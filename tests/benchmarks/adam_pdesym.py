"""Milliseconds per Adam step of the DDR protocol on wave2d in pdesym. Arguments: steps, threads, then weightings."""

import json
import sys

import torch
from problems import DDR_NETWORK, DDR_POINTS, UNTIMED_STEPS
from run_pdesym import SPECS, VERSIONS

import pdesym

STAGES = {"fixed": [], "ddr": ["ddr"]}


def step_ms(weighting, steps, device="cpu", times_the_points=1):
    interior, boundary, initial = (times_the_points * count for count in DDR_POINTS.values())
    solution = pdesym.solve(
        pdesym.load(SPECS / "wave2d.pde"),
        protocol=True,
        optimiser="adam",
        network="tanh",
        hidden=DDR_NETWORK,
        points=interior,
        boundary_points=boundary,
        initial_points=initial,
        steps=UNTIMED_STEPS + steps,
        stages=STAGES[weighting],
        device=device,
    )
    first, *_, last = (entry for entry in solution.history if "loss" in entry and entry["step"] >= UNTIMED_STEPS)
    return 1e3 * (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])


if __name__ == "__main__":
    steps, threads, *weightings = sys.argv[1:]
    torch.set_num_threads(int(threads))
    ms = {weighting: step_ms(weighting, int(steps)) for weighting in weightings}
    print(json.dumps({"ms": ms, "versions": VERSIONS}))
