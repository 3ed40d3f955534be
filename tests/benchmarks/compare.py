"""Time pdesym, jinns, Scimba, DeepXDE and scikit-fem to each true error level, and print the tables.

Run it on idle cores. Each result joins the log at once, and runs that the log holds are skipped, so the same command
continues a comparison or prints it again. The tables show all the log's runs that had this budget.
"""

import argparse
import json
import subprocess
import sys
from itertools import product
from pathlib import Path

from launching import hardware, launch
from problems import PROBLEMS
from tables import OURS, SOLVERS, Results

NAMES = [*SOLVERS, *PROBLEMS]
ON_EVERY_PROBLEM = (*OURS, "jinns")
"""The other solvers are set up for the shipped specs only."""


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", required=True, help="a Python with requirements.txt installed")
    parser.add_argument("--seeds", type=int, default=3, help="how many; 0 only prints the log's tables")
    parser.add_argument("--seconds", type=float, default=30.0, help="the budget of each run")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=[], metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--log", type=Path, default=Path("benchmark.jsonl"))
    parser.add_argument("--again", action="store_true", help="repeat the chosen runs even if the log holds them")
    return parser.parse_args()


def logged(log, seconds):
    """By seed, problem and solver. A later record stands in for an earlier one."""
    records = map(json.loads, log.read_text("utf-8").splitlines())
    return {(r["seed"], r["problem"], r["solver"]): r for r in records if r["seconds"] == seconds}


def measure(args, seed, problem, solver):
    python = sys.executable if solver in OURS else args.peers
    options = problem, "--seed", seed, "--seconds", args.seconds
    result = launch(python, f"run_{solver}.py", *options, timeout=300 + 10 * args.seconds)
    startup = result.pop("started") - result.pop("launched")
    run = {"solver": solver, "problem": problem, "seed": seed, "seconds": args.seconds}
    return run | result | {"startup_s": startup, "hardware": hardware()}


def main():
    args, failed = parse_arguments(), []
    args.log.touch()
    done = {} if args.again else logged(args.log, args.seconds)
    chosen = ([name for name in names if name in args.only] or names for names in (PROBLEMS, SOLVERS))
    for seed, problem, solver in product(range(args.seeds), *chosen):
        if (seed, problem, solver) in done or (PROBLEMS[problem].spec and solver not in ON_EVERY_PROBLEM):
            continue
        name = f"{solver} on {problem}, seed {seed}"
        try:
            record = measure(args, seed, problem, solver)
        except (OSError, subprocess.SubprocessError) as error:
            failed.append(name)
            print(f"{name}: {error}", file=sys.stderr)
            continue
        with args.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(record) + "\n")
        times = [f"{level} in {s:.3g} s" for level, s in record["time_to"].items() if s is not None]
        print(f"{name}: {times[-1] if times else 'no level reached'}", file=sys.stderr)
    if records := list(logged(args.log, args.seconds).values()):
        print(Results(records))
    if failed:
        sys.exit(f"These runs failed and are not in the tables: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
