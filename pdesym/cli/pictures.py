"""`pdesym plot` and `pdesym export`."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from pdesym.cli.arguments import Run, warn_if_unfinished
from pdesym.errors import PdesymError

Grid = Annotated[
    str | None,
    typer.Option(
        metavar="ITEMS",
        help="Separated by commas: x=0:1:101 (from, to, count), t=0.5, t=[0,0.5,1], or a count for the rest.",
    ),
]
Expressions = Annotated[
    list[str] | None, typer.Option("--expr", metavar="[NAME=]EXPR", help="This in place of the fields. Repeatable.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")]


def plot(
    run: Run,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A .png, .svg, .pdf or .gif file. [default: RUN.png]")
    ] = None,
    grid: Grid = None,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this field. Repeatable.")] = None,
    expressions: Expressions = None,
    cut: Annotated[
        str | None, typer.Option(metavar="WHERE", help="A line or a plane: '[0,0],[1,1]' or 'x + y = 1'.")
    ] = None,
    arrows: Annotated[str | None, typer.Option(metavar="VECTOR", help="Draw this as arrows, as in '-grad(T)'.")] = None,
    streamlines: Annotated[str | None, typer.Option(metavar="VECTOR", help="Draw this as streamlines.")] = None,
    deform: Annotated[
        str | None, typer.Option(metavar="VECTOR", help="Displace the body by this, as in '[u, v]'.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="Magnify the displacement. [default: to be seen]")
    ] = None,
    mesh: Annotated[bool, typer.Option("--mesh", help="Draw the finite elements.")] = False,
    view: Annotated[
        str | None, typer.Option(metavar="AZIMUTH,ELEVATION", help="See a solid from there, in degrees.")
    ] = None,
    limits: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The ends of the colours or of the axis.")
    ] = None,
    mode: Annotated[int | None, typer.Option(metavar="N", help="Show only this eigenmode.")] = None,
    animate: Annotated[str | None, typer.Option(metavar="NAME", help="Make a GIF along this coordinate.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw slices, the whole body, or an animation of a stored run."""
    from pdesym.results.export import require_free
    from pdesym.results.figures import save_figure
    from pdesym.results.solution import load_run

    solution = load_run(run)
    file = file or Path(run.resolve().name + (".gif" if animate else ".png"))
    require_free(file, overwrite)
    shown = {"grid": grid, "fields": field or (), "expressions": expressions or (), "mode": mode, "cut": cut}
    body = {
        "deform": deform,
        "scale": scale,
        "mesh": mesh,
        "view": _pair("--view", view),
        "limits": _pair("--limits", limits),
    }
    save_figure(solution, file, animate=animate, arrows=arrows, streamlines=streamlines, **shown, **body)
    warn_if_unfinished(solution, run)
    print(file)


def _pair(flag: str, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    with suppress(ValueError):
        first, second = map(float, text.split(","))
        if math.isfinite(first + second):
            return first, second
    raise PdesymError(f"{flag} takes two numbers, as in {flag}=-60,25, but it was given {text!r}")


def export(
    run: Run,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .npz, .nc, .vtu, .pvd or .onnx file.")],
    grid: Grid = None,
    expressions: Expressions = None,
    mode: Annotated[int, typer.Option(metavar="N", help="The eigenmode to write.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a stored run as CSV, NumPy, NetCDF, VTK or ONNX."""
    from pdesym.results.export import export as write
    from pdesym.results.solution import load_run

    solution = load_run(run)
    write(solution, file, grid=grid, expressions=expressions or (), mode=mode, overwrite=overwrite)
    warn_if_unfinished(solution, run)
    print(file)
