"""Solve problems that have references, and compare each estimated error with the true one.

A problem's first line is `# expect` and a JSON object:
  error              the tolerance that a demanding user would ask for
  seconds            the time limit
  fields             the columns of NAME.ref.csv to compare; the others are coordinates
  unknowns, outputs  true values, by name
  eigenvalues        the lowest, in order
  floor              the accuracy of the reference, 1e-11 if left out; smaller errors count as this
  hopeless           true if there is no classical solution, or many

With --families, such problems are first drawn at random, and written to a folder for each family.
"""

import argparse
import json
import math
import re
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import pdesym

FLOOR = 1e-11
HOPELESS_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Run:
    """`error` is None for a hopeless problem, and where the solver gave nothing finite to compare."""

    problem: str
    tol: float
    seed: int
    floor: float
    status: str
    seconds: float
    error: float | None = None
    estimate: float | None = None
    message: str = ""

    @property
    def calibrated(self):
        if self.error is None or self.estimate is None:
            return False
        return 1 / 3 <= max(self.estimate, self.floor) / max(self.error, self.floor) <= 3

    @property
    def wrongly_converged(self):
        return self.status == "converged" and (self.error is None or self.error > max(10 * self.tol, self.floor))

    def __str__(self):
        error, estimate = ("-" if value is None else f"{value:.1e}" for value in (self.error, self.estimate))
        figures = f"tol {self.tol:.0e}  error {error:7}  estimate {estimate:7}  {self.status:13} {self.seconds:4.0f} s"
        remark = "WRONGLY CONVERGED" if self.wrongly_converged else self.message.partition("\n")[0]
        return f"{self.problem:32} {figures}  {remark}".rstrip()


@dataclass(frozen=True)
class Case:
    path: Path

    @property
    def name(self):
        return f"{self.path.resolve().parent.name}/{self.path.stem}"

    @property
    def expect(self):
        return json.loads(self.path.read_text("utf-8").partition("\n")[0].removeprefix("# expect"))

    @property
    def hopeless(self):
        return self.expect.get("hopeless", False)

    @property
    def target(self):
        return HOPELESS_TOLERANCE if self.hopeless else self.expect["error"]

    def problem(self):
        """Without its `exact` lines."""
        text = re.sub(r"(?m)^exact .*", "", self.path.read_text("utf-8"))
        return pdesym.parse(text, name=str(self.path), folder=self.path.parent)

    def reference(self):
        """The coordinates and the fields, each by name."""
        table = np.genfromtxt(self.path.with_suffix(".ref.csv"), delimiter=",", names=True)
        fields = {name: table[name] for name in self.expect["fields"]}
        return {name: table[name] for name in table.dtype.names if name not in fields}, fields

    def true_error(self, solution):
        """The worst relative error of a field, in L2, or of a number."""
        pairs = [
            (getattr(solution.summary, kind)[name], value)
            for kind in ("unknowns", "outputs")
            for name, value in self.expect.get(kind, {}).items()
        ]
        if true := self.expect.get("eigenvalues"):
            pairs += zip([*solution.summary.eigenvalues, *[None] * len(true)], true)
        if "fields" in self.expect:
            points, fields = self.reference()
            found = solution(points)
            pairs += [(found[name], values) for name, values in fields.items()]
        return np.max([np.linalg.norm(np.array(mine, float) - true) / np.linalg.norm(true) for mine, true in pairs])

    def run(self, tol, seed=0, seconds=None):
        settings, start = (self.name, tol, seed, self.expect.get("floor", FLOOR)), time.monotonic()
        try:
            solution = pdesym.solve(self.problem(), tol=tol, seed=seed, max_time=seconds or self.expect["seconds"])
        except pdesym.PdesymError as refusal:
            return Run(*settings, "refused", time.monotonic() - start, message=str(refusal))
        except Exception as fault:
            return Run(*settings, "crashed", time.monotonic() - start, message=repr(fault))
        elapsed, summary = time.monotonic() - start, solution.summary
        error = None if self.hopeless else self.true_error(solution)
        return Run(*settings, summary.status, elapsed, finite(error), finite(summary.estimated_error))


def finite(value):
    return float(value) if value is not None and math.isfinite(value) else None


def find_cases(*paths):
    return [Case(file) for path in paths for file in (sorted(path.rglob("*.pde")) if path.is_dir() else [path])]


def calibrated_share(runs):
    count = sum(run.calibrated for run in runs)
    return f"{count / len(runs):.0%} ({count} of {len(runs)})" if runs else "-"


def spread(runs):
    """Of the true error over the estimate, in converged runs. Both are raised to the floor."""
    known = [run for run in runs if run.status == "converged" and None not in (run.error, run.estimate)]
    ratios = [max(run.error, run.floor) / max(run.estimate, run.floor) for run in known]
    return ", ".join(f"{ratio:.2g}" for ratio in np.quantile(ratios, [0, 0.5, 1])) if ratios else "-"


def table(runs, hopeless):
    """A row for each folder. `hopeless` runs have no true error, and so take no part in a share."""
    groups = {}
    for run in runs + hopeless:
        groups.setdefault(run.problem.partition("/")[0], []).append(run)
    if len(groups) > 1:
        groups["all"] = runs + hopeless
    rows = [
        [
            "problems",
            "runs",
            "converged",
            "estimate within 3x",
            "the same, above the floor",
            "converged, error > 10 tol",
            "error / estimate: least, median, most",
        ],
        ["---"] * 7,
    ]
    for name, group in groups.items():
        scored = [run for run in group if run in runs]
        above = [run for run in scored if run.error is not None and run.error > run.floor]
        converged, wrong = sum(run.status == "converged" for run in group), sum(run.wrongly_converged for run in group)
        rows.append([name, len(group), converged, *map(calibrated_share, (scored, above)), wrong, spread(scored)])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main(arguments=None):
    """Returns 1 if a run crashed or was wrongly reported as converged."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, help="specs, or folders of them")
    parser.add_argument("--families", nargs=2, type=int, metavar=("FIRST", "STOP"), help="draw this range of seeds")
    parser.add_argument("--only", nargs="+", metavar="FAMILY", help="default: every family")
    parser.add_argument("--drawn", type=Path, default="drawn", help="where they are written; default: %(default)s")
    tolerances = parser.add_mutually_exclusive_group()
    tolerances.add_argument("--tol", nargs="+", type=float, default=[1e-3, 1e-5], help="default: 1e-3 1e-5")
    tolerances.add_argument("--own", action="store_true", help="use each problem's own target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, help="replace each problem's time limit")
    parser.add_argument("--log", type=Path, default="calibration.jsonl", help="appended to; default: %(default)s")
    options = parser.parse_args(arguments)
    if options.families:
        from families import FAMILIES, write

        if unknown := set(options.only or ()) - set(FAMILIES):
            parser.error(f"no family is named {' or '.join(unknown)}; there are {', '.join(FAMILIES)}")
        seeds = range(*options.families)
        options.paths += [write(name, seed, options.drawn) for name in options.only or FAMILIES for seed in seeds]
    if not options.paths:
        parser.error("give some specs, or a range of seeds with --families")
    for path in options.paths:
        if not path.exists() or not find_cases(path):
            parser.error(f"no spec at {path}")
    runs, hopeless = [], []
    for case in find_cases(*options.paths):
        for tol in [case.target] if options.own else options.tol:
            run = case.run(tol, options.seed, options.seconds)
            (hopeless if case.hopeless else runs).append(run)
            print(run, flush=True)
            with options.log.open("a", encoding="utf-8") as log:
                print(json.dumps(asdict(run)), file=log)
    print(f"\n{table(runs, hopeless)}")
    return int(any(run.wrongly_converged or run.status == "crashed" for run in runs + hopeless))


if __name__ == "__main__":
    raise SystemExit(main())
