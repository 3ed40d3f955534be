"""What several commands take, and how they print."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pdesym.errors import PdesymError, Position

if TYPE_CHECKING:
    from pdesym.problem.record import Option, Problem
    from pdesym.results.solution import Solution

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="A .pde file.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a stored run.")]
Constants = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Replace the value of a `let`. Repeatable.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to standard error.")]
Tolerance = Annotated[float | None, typer.Option(metavar="ERROR", help="The relative error to reach. [default: 1e-4]")]
MaxTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="The time limit of a solve. [default: 300]")]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N. [default: auto]")]


def assignments(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    values = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise PdesymError(f"{flag} takes NAME=VALUE, as in {flag} k=2, but it was given {text!r}")
        if name in values:
            raise PdesymError(f"{flag} {name} is given twice; keep one")
        values[name] = value
    return values


def load_spec(spec: Path, constants: Iterable[str] | None) -> "Problem":
    from pdesym.language import load

    return load(spec, assignments("--set", constants))


def flag_options(**flags: float | str | None) -> list["Option"]:
    """The flags that were given, as options that remember their spelling."""
    from pdesym.problem.record import Option

    given = {name: value for name, value in flags.items() if value is not None}
    return [Option(name, value, Position(f"--{name.replace('_', '-')}")) for name, value in given.items()]


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))


def warn(message: object) -> None:
    print(message, file=sys.stderr)


def warn_if_unfinished(solution: "Solution", run: Path) -> None:
    if solution.summary.status != "converged":
        extent = solution.summary.extent and f": {solution.summary.extent}, and other values are nan"
        warn(f"warning: the run in {run} has not reached its tolerance{extent}")
