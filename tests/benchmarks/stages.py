"""Whether the stages help under the default optimiser: `python tests/benchmarks/stages.py`.

Each cell is the median over the seeds of the true error, and of the processor's seconds.
"""

import time
from statistics import median

import numpy as np

import pdesym
from pdesym.resources import shipped

CUTS = {"heat1d": 0.5, "wave1d": 0.5, "diffusion": 0, "kdv_soliton": 0, "burgers": 0, "heat2d": 0.5}
SOLVERS = {
    "10 steps": {"network": "tanh", "steps": 10, "tol": 1e-6},
    "100 steps": {"network": "tanh", "steps": 100, "tol": 1e-6},
    "collocation": {"method": "collocation", "tol": 1e-6},
}
SEEDS = 3


def measured(problem, grid, truth, **settings):
    began = time.process_time()
    solution = pdesym.solve(problem, **settings)
    seconds = time.process_time() - began
    return np.linalg.norm(solution(grid)["u"] - truth) / np.linalg.norm(truth), seconds


def main():
    print("| solver | problem | no stage | ddr | decompose | corrector |\n|---|---|---|---|---|---|")
    for solver, settings in SOLVERS.items():
        for name, cut in CUTS.items():
            problem = pdesym.load(shipped("specs") / f"{name}.pde")
            counts = [401, 21] if len(problem.space) == 1 else [21, 21, 21]
            lines = np.ix_(*(np.linspace(*ends, count) for ends, count in zip(problem.bounds.T, counts)))
            grid = dict(zip((c.name for c in problem.coordinates), lines))
            truth, cells = pdesym.solve(problem, tol=1e-9)(grid)["u"], []
            for stages in ([], ["ddr"], [f"decompose(x = [{cut}])"], ["corrector"]):
                runs = [measured(problem, grid, truth, stages=stages, seed=seed, **settings) for seed in range(SEEDS)]
                error, seconds = map(median, zip(*runs))
                cells.append(f"{error:.1e}, {seconds:.1f} s".replace("e-0", "e-"))
            print(f"| {solver} | `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
