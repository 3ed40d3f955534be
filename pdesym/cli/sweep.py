"""`pdesym sweep`."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pdesym.cli import processes
from pdesym.cli.arguments import Device, MaxTime, Spec, Tolerance, assignments, flag_options, warn
from pdesym.errors import PdesymError

if TYPE_CHECKING:
    from pdesym.cli.jobs import Job
    from pdesym.results.summary import Summary

MOST_RUNS = 1000
TABLE = "table.csv"
Axis = tuple[str, str]
"""A flag, and the name that it sets."""


def sweep(
    spec: Spec,
    constants: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=A,B,...", help="Values of a `let`. Repeatable.")
    ] = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="NAME=A,B,...", help="Values of a setting. Repeatable.")
    ] = None,
    stages: Annotated[
        list[str] | None,
        typer.Option("--stage", metavar="A,B,...", help="Stages to compare. `none` is no stage, and + joins two."),
    ] = None,
    seeds: Annotated[list[str] | None, typer.Option("--seed", metavar="A,B,...", help="Seeds to compare.")] = None,
    tol: Tolerance = None,
    max_time: MaxTime = None,
    device: Device = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the table and the runs. [default: NAME.sweep]")
    ] = None,
) -> None:
    """Solve over constants, settings, stages or seeds; write one table."""
    from pdesym.cli.jobs import draw
    from pdesym.results import folder, storage
    from pdesym.results.tables import write_rows

    texts = {("--set", name): text for name, text in assignments("--set", constants).items()}
    texts |= {("--option", name): text for name, text in assignments("--option", options).items()}
    texts |= {("--stage", "stage"): ",".join(stages)} if stages else {}
    texts |= {("--option", "seed"): ",".join(seeds)} if seeds else {}
    axes = {axis: list(_split(text, ",")) for axis, text in texts.items()}
    if not axes or math.prod(map(len, axes.values())) > MOST_RUNS:
        raise PdesymError(f"a sweep takes from 1 to {MOST_RUNS} combinations, as in --set k=1,2,5 --seed 0,1")
    choices = [dict(zip(axes, values)) for values in product(*axes.values())]
    jobs = [_job(spec, choice, tol=tol, max_time=max_time, device=device) for choice in choices]
    out = _new_folder(out, spec.stem)

    results: list[dict[tuple[str, str], Any]] = []
    with processes.stop_on_signals() as stop:
        for number, (choice, job) in enumerate(zip(choices, jobs), 1):
            if stop.is_set():
                break
            warn(f"run {number} of {len(jobs)}: " + ", ".join(f"{name} = {text}" for (_, name), text in choice.items()))
            name = f"{number:0{len(str(len(jobs)))}}.run"
            try:
                with folder.claim(out / name, overwrite=False) as path:
                    solution = job.run(path, stop, time.monotonic())
                    storage.write(solution, path)
                    draw(solution, path)
                figures = {("", "run"): name, **_figures(solution.summary)}
            except PdesymError as error:
                warn(error)
                figures = {("", "run"): "", ("", "status"): "failed", ("", "error"): str(error).partition("\n")[0]}
            results.append({axis: _number(text) for axis, text in choice.items()} | figures)
            with folder.replacing(out / TABLE) as partial, partial.open("w", encoding="utf-8") as file:
                write_rows(file, _table(results))
    write_rows(sys.stdout, _table(results))
    warn(f"stored in {out / TABLE}")
    raise typer.Exit(0 if [row["", "status"] for row in results] == ["converged"] * len(jobs) else 1)


def _split(text: str, mark: str) -> Iterator[str]:
    """The items between the marks that are outside all brackets."""
    depth = start = 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == mark and depth == 0:
            yield text[start:index].strip()
            start = index + 1
    yield text[start:].strip()


def _job(spec: Path, choice: dict[Axis, str], **flags: float | str | None) -> "Job":
    from pdesym.cli.jobs import Job
    from pdesym.language import load, parse_option, parse_stage

    problem = load(spec, {name: text for (flag, name), text in choice.items() if flag == "--set"})
    options = [parse_option(f"{name} = {text}") for (flag, name), text in choice.items() if flag == "--option"]
    calls = [parse_stage(text) for text in _split(choice.get(("--stage", "stage"), "none"), "+") if text != "none"]
    job = Job(problem, [*flag_options(**flags), *options], calls)
    job.checked_settings()
    return job


def _new_folder(out: Path | None, stem: str) -> Path:
    from pdesym.results.folder import numbered

    for path in [out] if out else numbered(stem, ".sweep"):
        with suppress(FileExistsError):
            path.mkdir(parents=True, exist_ok=path == out and path.is_dir() and not any(path.iterdir()))
            return path
    raise PdesymError(f"{out} exists, and a sweep never writes over anything; choose a new or empty folder")


def _number(text: str) -> str | int | float:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _figures(summary: "Summary") -> dict[tuple[str, str], Any]:
    """Cells by kind and column name. The kind keeps an output named `seconds` apart from the time."""
    names = ("status", "estimated_error", "exact_error", "seconds")
    figures = {("", name): value for name, value in summary.to_json().items() if name in names}
    figures |= {("unknown", name): value for name, value in summary.unknowns.items()}
    figures |= {("spread", f"{name}_standard_error"): value for name, value in summary.standard_errors.items()}
    if len(summary.eigenvalues) > 1:
        figures |= {("mode", f"eigenvalue_{mode}"): value for mode, value in enumerate(summary.eigenvalues)}
        figures |= {("mode", f"eigenvalue_{mode}_im"): value for mode, value in enumerate(summary.eigenvalues_im)}
    return figures | {("output", name): value for name, value in summary.outputs.items()}


def _table(results: list[dict[tuple[str, str], Any]]) -> list[list[Any]]:
    columns = dict.fromkeys(column for result in results for column in result)
    return [[name for _, name in columns], *([result.get(column) for column in columns] for result in results)]
