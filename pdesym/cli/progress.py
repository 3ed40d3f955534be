"""How a solve shows its progress on standard error: one live line on a terminal, plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pdesym.cli.arguments import warn

Listener = Callable[[dict[str, Any]], None]
PLAIN_EVERY = 2.0


class _Line:
    """The latest of each measure, since a record holds only some of them."""

    def __init__(self) -> None:
        self.measures: dict[str, float] = {}

    def after(self, record: dict[str, Any]) -> str:
        estimate = {"estimate": self.measures["estimate"]} if "estimate" in self.measures else {}
        fresh = {name: record[name] for name in ("loss", "residual", "estimate") if record.get(name) is not None}
        self.measures = estimate | fresh
        figures = [f"{name} {value:.1e}" for name, value in self.measures.items()]
        if "time" in record:
            figures.append(f"time {record['time']:.4g}, {record['seconds_left']:.0f} s left in this pass")
        return "  ".join(filter(None, [f"step {record['step']}", *figures, record["activity"]]))


@contextmanager
def progress() -> Iterator[Listener]:
    line = _Line()
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
            task = live.add_task("starting", total=None)
            yield lambda record: live.update(task, description=line.after(record))
        return
    due = 0.0

    def print_now_and_then(record: dict[str, Any]) -> None:
        nonlocal due
        text = line.after(record)
        if record["seconds"] >= due:
            due = record["seconds"] + max(PLAIN_EVERY, record["seconds"] / 20)
            warn(f"{record['seconds']:6.1f} s  {text}")

    yield print_now_and_then
