"""The greatest drag and lift in shedding.pde, beside John's (2004). Usage: run_shedding.py TOL SECONDS"""

import sys
from pathlib import Path

import numpy as np

import pdesym

PUBLISHED = {"drag": (2.9509, [1, 0]), "lift": (0.4779, [0, 1])}


def show(record):
    if "cells" in record or "estimate" in record:
        print(record, flush=True)


if __name__ == "__main__":
    problem = pdesym.parse(Path(__file__).with_name("shedding.pde").read_text())
    solution = pdesym.solve(problem, tol=float(sys.argv[1]), max_time=float(sys.argv[2]), listener=show)
    print(solution)
    t = np.linspace(3, 7, 801)
    for name, (published, direction) in PUBLISHED.items():
        force = -20 * solution.evaluate(f"integral(dot(traction, {direction}) on cylinder)", x=1, y=0.2, t=t)
        print(f"greatest {name} {force.max():.4f} at t = {t[force.argmax()]:.3f}; published {published}")
