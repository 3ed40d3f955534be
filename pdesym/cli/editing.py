"""`pdesym lsp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from pdesym.cli import processes
from pdesym.errors import PdesymError


def lsp(stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:
    """Serve an editor over standard input and output: errors as you type, hover and completion."""
    if find_spec("pygls") is None:
        raise PdesymError("this needs the package pygls; install it with: pip install 'pdesym[lsp]'")
    from pdesym.editors.server import server

    processes.end_start_up()
    server.start_io()
