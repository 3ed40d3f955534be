"""pdesym on default settings. Each solve is the first in a process forked just after the imports.

The time to a level covers `parse` and `solve`, error estimate included. While the true error is above the level, the
tolerance is cut to a third and the time of another solve is added.
"""

import multiprocessing
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measuring import arguments, report, versions
from problems import PROBLEMS

from pdesym import __version__, parse, solve

SPECS = Path(__file__).parents[2] / "specs"
VERSIONS = {"pdesym": __version__} | versions("torch", "sympy")
TIGHTEST = 1e-15


def spec_of(name):
    return PROBLEMS[name].spec or re.sub(r"(?m)^exact .*$", "", (SPECS / f"{name}.pde").read_text("utf-8"))


def error_of(name, solution):
    problem = PROBLEMS[name]
    at = {symbol.name: column for symbol, column in zip(solution.problem.symbols, problem.points.T, strict=True)}
    return problem.error(solution(at, outside="nan")["u"])


def attempt(name, spec, tol, seed, budget):
    stop = threading.Event()
    timer = threading.Timer(budget, stop.set)
    timer.daemon = True
    timer.start()
    began = time.perf_counter()
    solution = solve(parse(spec), tol=tol, seed=seed, stop=stop, method="collocation")
    seconds = time.perf_counter() - began
    timer.cancel()
    return {"tol": tol, "seconds": seconds, "error": error_of(name, solution), "status": solution.summary.status}


def attempts_at(level, spec, args):
    made, tol, left = [], level, args.seconds
    while left > 0 and tol >= TIGHTEST and not (made and made[-1]["error"] <= level):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            made.append(pool.submit(attempt, args.problem, spec, tol, args.seed, left).result())
        tol, left = tol / 3, left - made[-1]["seconds"]
    return made


def main():
    args, started = arguments(), time.time()
    spec = spec_of(args.problem)
    attempts = {level: attempts_at(float(level), spec, args) for level in PROBLEMS[args.problem].levels}
    ends = {level: (sum(a["seconds"] for a in made), made[-1]["error"]) for level, made in attempts.items()}
    # A level counts only its own solves, even where those for another level were quicker and accurate enough.
    time_to = {level: s if s <= args.seconds and error <= float(level) else None for level, (s, error) in ends.items()}
    report(args, ends.values(), started, VERSIONS, time_to=time_to, attempts=attempts)


if __name__ == "__main__":
    main()
