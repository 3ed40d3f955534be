"""The `pdesym` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

import pdesym
from pdesym.cli import analyse, editing, evaluate, examples, pictures, processes, reproduce, solve, sweep
from pdesym.errors import PdesymError, SpecError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pdesym {pdesym.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Write a PDE as on paper; check it, verify it, and solve it with an error estimate.

    To start: pdesym examples diffusion && pdesym solve diffusion.pde
    """


app.command()(solve.solve)
app.command("eval")(evaluate.evaluate)
app.command()(pictures.plot)
app.command()(pictures.export)
app.command()(analyse.check)
app.command()(analyse.verify)
app.command()(analyse.manufacture)
app.command()(sweep.sweep)
app.command()(examples.examples)
app.command()(reproduce.reproduce)
app.command()(editing.lsp)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    # OpenMP's threads spin for milliseconds by default, which is ruinous when other programs share the cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    for stream in (sys.stdout, sys.stderr):  # Specs, code and tables are UTF-8, wherever they are redirected to.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if arguments is None:
        processes.begin_start_up()
    with processes.exit_without_teardown() if arguments is None else nullcontext():
        try:
            app(arguments, prog_name="pdesym")
        except (PdesymError, OSError) as error:
            print(error if isinstance(error, SpecError) else f"error: {error}", file=sys.stderr)
            sys.exit(2)
