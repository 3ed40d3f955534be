"""`pdesym eval`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import pdesym
from pdesym.cli.arguments import Run, warn_if_unfinished
from pdesym.errors import PdesymError


class Outside(StrEnum):
    refuse = "refuse"
    nan = "nan"


def evaluate(
    run: Run,
    at: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A file with a column for each coordinate; - for standard input.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="ITEMS", help="A count such as 101, or items such as x=0:1:101,t=0.5.")
    ] = None,
    expressions: Annotated[
        list[str] | None,
        typer.Option("--expr", metavar="[NAME=]EXPR", help="Print this in place of the fields. Repeatable."),
    ] = None,
    mode: Annotated[int, typer.Option(metavar="N", help="The eigenfunction, counted from 0.")] = 0,
    outside: Annotated[
        Outside | None, typer.Option(help="For points outside the domain. [default: refuse for --at, nan for --grid]")
    ] = None,
) -> None:
    """Print a run's fields, or any expression, as CSV."""
    if (at is None) == (grid is None):
        raise PdesymError("say where to evaluate with one of --at and --grid, as in --at points.csv or --grid 101")
    from_input = at == Path("-")
    if at and not from_input and (at.is_dir() or not at.exists()):
        raise PdesymError(f"cannot read {at}: {'it is a folder' if at.exists() else 'no such file'}")

    import numpy as np

    from pdesym.problem.csv_reader import MAX_BYTES
    from pdesym.problem.tables import read_csv
    from pdesym.results.evaluation import Evaluator, OutsideError
    from pdesym.results.grids import make_grid
    from pdesym.results.quantities import of_expression
    from pdesym.results.tables import write_columns

    solution = pdesym.load_run(run)
    names = [coordinate.name for coordinate in solution.problem.coordinates]
    shown = [of_expression(solution, text) for text in expressions or ()]
    evaluators = [Evaluator(solution.problem, quantity.parts) for quantity in shown] or [solution.evaluator()]
    if at is None:
        rows, points = None, make_grid(solution.problem, grid).points()
    else:
        with sys.stdin.buffer if from_input else at.open("rb") as file:
            rows = read_csv(
                file.read(MAX_BYTES + 1),
                "<input>" if from_input else str(at),
                names,
                names,
                in_si=solution.problem.is_in_si,
            )
        points = np.column_stack([rows[name] for name in names])

    columns, refuses = list(points.T), outside == Outside.refuse if outside else at is not None
    for evaluator in evaluators:
        try:
            columns += list(evaluator.arrays(solution.model(mode), points, refuses))
        except OutsideError as error:
            fix = "add --outside nan to print nan there"
            if rows is None:
                raise PdesymError(f"{error.cause}; {fix}") from None
            raise rows.error(int(error.rows[0]), error.cause, fix) from None
        names += evaluator.expressions
    warn_if_unfinished(solution, run)
    write_columns(sys.stdout, names, columns)
