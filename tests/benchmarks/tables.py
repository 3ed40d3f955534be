"""From the log's records to Markdown: medians and ratios."""

import math
from dataclasses import dataclass
from statistics import median

OURS = {"pdesym": "pdesym", "mlp": "pdesym, mlp"}
SOLVERS = OURS | {"jinns": "jinns", "scimba": "Scimba", "deepxde": "DeepXDE", "classical": "scikit-fem"}


@dataclass(frozen=True)
class Span:
    """A figure known to lie between two bounds. A run that missed a level took between its budget and for ever."""

    low: float
    high: float

    def __truediv__(self, other):
        return Span(self.low / other.high, self.high / other.low if other.low else math.inf)

    def text(self, unit=""):
        if self.low == self.high:
            return f"{figure(self.low)}{unit}"
        if self.low:
            return f"> {figure(self.low)}{unit}"
        return f"< {figure(self.high)}{unit}" if self.high < math.inf else "unknown"


UNKNOWN = Span(0.0, math.inf)


def figure(value):
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def geometric_mean(spans):
    return Span(*(math.prod(ends) ** (1 / len(spans)) for ends in zip(*((s.low, s.high) for s in spans))))


def time_to(runs, level, plus=None):
    """The median over the runs. `plus` names a time to add to each. With no level, that of a whole solve."""
    if not runs:
        return UNKNOWN
    lows, highs = [], []
    for run in runs:
        seconds, extra = run["time_to"][level] if level else run["whole_s"], run[plus] if plus else 0.0
        lows.append(extra + (run["seconds"] if seconds is None else seconds))
        highs.append(extra + (math.inf if seconds is None else seconds))
    return Span(median(lows), median(highs))


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def setup(machine, versions):
    return f"{machine}\n\n" + ", ".join(f"{name} {version}" for name, version in versions)


class Results:
    def __init__(self, records):
        self.records = records
        self.levels = {record["problem"]: list(record["time_to"]) for record in records}

    def runs(self, solver, problem):
        return [record for record in self.records if (record["solver"], record["problem"]) == (solver, problem)]

    def by_solver(self, header, cell, every_level=False):
        rows = [
            [problem, level, *(cell(runs, level) if (runs := self.runs(s, problem)) else "not run" for s in SOLVERS)]
            for problem, levels in self.levels.items()
            for level in (levels if every_level else levels[-1:])
        ]
        return f"### {header}\n\n" + markdown(["problem", "error", *SOLVERS.values()], rows)

    def against_jinns(self, solver):
        """The default's time to a level is always that of whole solves."""
        rows, left_out, counted = [], [], []
        for problem, (*_, target) in self.levels.items():
            ours, theirs = self.runs(solver, problem), self.runs("jinns", problem)
            whole = time_to(ours, None if solver == "mlp" else target)
            left_out.append(time_to(theirs, target) / time_to(ours, target))
            counted.append(time_to(theirs, target, "compile_s") / whole)
            rows.append([problem, target, left_out[-1].text("x"), whole.text(), counted[-1].text("x")])
        rows.append(["geometric mean", "", geometric_mean(left_out).text("x"), "", geometric_mean(counted).text("x")])
        header = ["problem", "error", "its compile time left out", "our whole solve, s", "its compile time counted"]
        return f"### Speed-up of {SOLVERS[solver]} over jinns\n\n" + markdown(header, rows)

    def against_deepxde(self):
        rows = []
        for problem, levels in self.levels.items():
            if theirs := [run for run in self.runs("deepxde", problem) if run["best_error"] is not None]:
                error, seconds = (median(run[key] for run in theirs) for key in ("best_error", "best_s"))
                level = next((level for level in levels if float(level) <= error), None)
                ours = time_to(self.runs("pdesym", problem), level) if level else UNKNOWN
                ratio = Span(seconds, seconds) / ours
                rows.append([problem, f"{error:.1e}", figure(seconds), level or "none", ours.text(), ratio.text("x")])
        return markdown(["problem", "its best error", "its seconds", "our level", "our seconds", "speed-up"], rows)

    def __str__(self):
        machines = "; ".join(dict.fromkeys(record["hardware"] for record in self.records))
        versions = dict.fromkeys(pair for record in self.records for pair in record["versions"].items())
        return "\n\n".join(
            [
                setup(machines, versions),
                self.by_solver(
                    "Median seconds to each true error, without imports or the compile time of jinns and Scimba",
                    lambda runs, level: time_to(runs, level).text(),
                    every_level=True,
                ),
                self.by_solver(
                    "Median seconds to the target, with compile time",
                    lambda runs, level: time_to(runs, level, "compile_s").text(),
                ),
                self.by_solver(
                    "Whole process: median seconds from launch to the target, with imports",
                    lambda runs, level: time_to(runs, level, "startup_s").text(),
                ),
                self.by_solver("Seeds that reached the target", reached),
                *map(self.against_jinns, OURS),
                "### Speed-up over DeepXDE, to the best error that it reaches within the budget",
                self.against_deepxde(),
            ]
        )


def reached(runs, level):
    return f"{sum(run['time_to'][level] is not None for run in runs)} of {len(runs)}"
