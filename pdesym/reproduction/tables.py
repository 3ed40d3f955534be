"""Our figures over the seeds, beside the published ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from pdesym.reproduction.runner import Run

HEADINGS = {"error": "L2 error", "mse": "MSE", "parameters": "parameters", "seconds": "seconds"}


def measures(runs: Sequence[Run]) -> list[str]:
    """Those that the paper gives."""
    return [measure for measure in HEADINGS if measure in runs[0].trial.published]


def by_seed(runs: Sequence[Run]) -> Iterator[list[object]]:
    yield ["problem", "method", "seed", *HEADINGS]
    for run in runs:
        for method, figures in run.figures.items():
            yield [run.trial.problem, method, run.seed, *map(figures.get, HEADINGS)]


def markdown(runs: Sequence[Run]) -> str:
    """Medians, with the range of the error. A dash stands where there is no such figure."""
    groups, shown = defaultdict[tuple[str, str], list[Run]](list), measures(runs)
    for run in runs:
        for method in run.figures:
            groups[run.trial.problem, method].append(run)
    rows = [["problem", "method", "seeds", "range of the L2 error"]]
    rows[0] += [heading for measure in shown for heading in (HEADINGS[measure], "published")]
    for (problem, method), group in groups.items():
        found = {m: [run.figures[method][m] for run in group if m in run.figures[method]] for m in shown}
        spread = f"{_text('error', min(found['error']))} to {_text('error', max(found['error']))}" if group[1:] else "-"
        rows.append([problem, method, str(len(group)), spread])
        for measure, values in found.items():
            published = group[0].trial.published[measure].get(method)
            rows[-1] += [_text(measure, median(values) if values else None), _text(measure, published)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in rows)


def _text(measure: str, value: float | None) -> str:
    if value is None:
        return "-"
    if measure in ("error", "mse"):
        return f"{value:.2e}".replace("e-0", "e-").replace("e+0", "e")
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"
