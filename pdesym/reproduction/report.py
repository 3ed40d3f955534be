"""A paper's tables and figures, from the runs that are stored."""

from collections.abc import Sequence
from pathlib import Path

from pdesym.reproduction import tables
from pdesym.reproduction.figures import figures
from pdesym.reproduction.runner import Run
from pdesym.results import folder
from pdesym.results.tables import write_rows


def report(paper: str, runs: Sequence[Run], drawn: Sequence[str], out: Path, suffix: str) -> None:
    """The tables hold all the runs. Each problem in `drawn` gets its figures, from each method's lowest seed."""
    with folder.replacing(out / f"{paper}{suffix}.md") as partial:
        partial.write_text(tables.markdown(runs), "utf-8")
    with folder.replacing(out / f"{paper}{suffix}.csv") as partial, partial.open("w", encoding="utf-8") as file:
        write_rows(file, tables.by_seed(runs))
    for problem in drawn:
        first = dict[str, Run]()
        for run in (run for run in runs if run.trial.problem == problem):
            first.setdefault(run.trial.method, run)
        for name, figure in figures([*first.values()]) if first else ():
            with folder.replacing(out / f"{name}{suffix}.png") as partial:
                figure.savefig(partial)
