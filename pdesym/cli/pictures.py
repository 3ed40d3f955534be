"""`pdesym plot` and `pdesym export`."""

from pathlib import Path
from typing import Annotated

import typer

from pdesym.cli.arguments import Run, warn_if_unfinished

Grid = Annotated[
    str | None,
    typer.Option(
        metavar="ITEMS",
        help="Separated by commas: x=0:1:101 (from, to, count), t=0.5, t=[0,0.5,1], or a count for the rest.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")]


def plot(
    run: Run,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A .png, .svg, .pdf or .gif file. [default: RUN.png]")
    ] = None,
    grid: Grid = None,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this field. Repeatable.")] = None,
    mode: Annotated[int | None, typer.Option(metavar="N", help="Show only this eigenmode.")] = None,
    animate: Annotated[str | None, typer.Option(metavar="NAME", help="Make a GIF along this coordinate.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw slices or an animation of a stored run."""
    from pdesym.results.export import require_free
    from pdesym.results.figures import save_figure
    from pdesym.results.solution import load_run

    solution = load_run(run)
    file = file or Path(run.resolve().name + (".gif" if animate else ".png"))
    require_free(file, overwrite)
    save_figure(solution, file, grid=grid, fields=field or (), mode=mode, animate=animate)
    warn_if_unfinished(solution, run)
    print(file)


def export(
    run: Run,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .npz, .nc, .vtu, .pvd or .onnx file.")],
    grid: Grid = None,
    mode: Annotated[int, typer.Option(metavar="N", help="The eigenmode to write.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a stored run as CSV, NumPy, NetCDF, VTK or ONNX."""
    from pdesym.results.export import export as write
    from pdesym.results.solution import load_run

    solution = load_run(run)
    write(solution, file, grid=grid, mode=mode, overwrite=overwrite)
    warn_if_unfinished(solution, run)
    print(file)
