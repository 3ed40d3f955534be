"""One solve from the command line: checked early, shown as it goes, and stored however it ends."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pdesym import stages
from pdesym.cli import processes
from pdesym.cli.arguments import warn
from pdesym.cli.progress import progress
from pdesym.errors import PdesymError
from pdesym.problem.record import Option, Problem, StageCall
from pdesym.rewriting import standard_form
from pdesym.solver import settings

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from pdesym.results.solution import Solution


@dataclass(frozen=True)
class Job:
    problem: Problem
    options: Sequence[Option]
    stages: Sequence[StageCall]
    """Like the options, these come on top of the spec's own."""
    earlier: "Solution | None" = None

    def checked_settings(self) -> settings.Settings:
        """Refuses a bad option or stage, without importing torch."""
        stages.resolve(standard_form(self.problem).problem, [*self.problem.stages, *self.stages])
        return settings.resolve([*settings.defaults(self.problem), *self.problem.options, *self.options])

    def run(
        self, path: Path | None, stop: threading.Event, began: float, group: "ProcessGroup | None" = None
    ) -> "Solution":
        """Solve, with checkpoints in a claimed folder. Without a folder, say and write nothing.

        The time since `began` counts against the time limit, though never for more than half of it.
        """
        from pdesym.pipeline import solve
        from pdesym.results import storage

        processes.end_start_up()
        limit = self.checked_settings().max_time
        left = Option("max_time", max(limit - (time.monotonic() - began), limit / 2, 1e-3))
        failures: set[str] = set()

        def as_asked(solution: "Solution") -> "Solution":
            return replace(solution, settings=replace(solution.settings, max_time=limit))

        def checkpoint(solution: "Solution") -> None:
            try:
                if path:
                    storage.write(as_asked(solution), path)
            except PdesymError as error:
                if str(error) not in failures:
                    warn(f"warning: {error}")
                failures.add(str(error))

        with progress() as listener:
            solution = solve(
                self.problem,
                stages=self.stages,
                options=[*self.options, left],
                listener=listener if path else None,
                stop=stop,
                checkpoint=checkpoint,
                resume=self.earlier,
                group=group,
            )
        return as_asked(solution)


def store(solution: "Solution", path: Path, claims: ExitStack) -> Path:
    """In the claimed folder; or if that cannot be written, in a new one beside it."""
    from pdesym.results import folder, storage

    try:
        storage.write(solution, path)
    except PdesymError as error:
        storage.write(solution, path := claims.enter_context(folder.claim_fresh(str(path).removesuffix(".run"))))
        warn(f"warning: {error}. This run goes to {path}")
    return path


def draw(solution: "Solution", path: Path) -> None:
    from pdesym.results import storage

    for failure in storage.write_pictures(solution, path):
        warn(f"warning: {failure}")
