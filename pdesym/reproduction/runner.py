"""Run a trial into a folder, unless it is there already, and measure its error."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pdesym.language import load
from pdesym.models.corrected import Corrected
from pdesym.pipeline import solve
from pdesym.reproduction.protocols import DEFAULT, Trial
from pdesym.resources import shipped
from pdesym.results import folder
from pdesym.results.convergence import draw_history
from pdesym.results.solution import Solution
from pdesym.solver.norms import Norm
from pdesym.training.monitor import Record

RESULT = "result.json"
REFERENCE_TOL = 1e-8
Row = tuple[str, str, float, float | None, float]
"""Problem, method, our error, the published error, seconds."""


def reproduce(trial: Trial, out: Path, steps: int | None, listener: Callable[[Record], None]) -> Iterator[Row]:
    """`steps`, if given, cuts the protocols short. Such runs are kept apart from full ones."""
    short: dict[str, Any] = {"steps": steps} if steps and trial.method != DEFAULT else {}
    path = out / ("-".join([trial.problem, trial.method, *map(str, short.values())]) + ".run")
    if not (path / RESULT).is_file():
        problem = load(shipped("specs") / f"{trial.problem}.pde")
        solution = solve(problem, stages=trial.stages, listener=listener, **trial.settings | short)
        solution.save(path, overwrite=True, pictures=False)
        if figure := draw_history(solution.history, solution.settings.tol):
            figure.savefig(path / "training.png")
        with folder.replacing(path / RESULT) as partial:
            partial.write_bytes(orjson.dumps({"errors": _errors(solution, trial), "seconds": solution.summary.seconds}))
    result = orjson.loads((path / RESULT).read_bytes())
    for method, error in result["errors"].items():
        yield trial.problem, method, error, trial.published.get(method), result["seconds"]


def _errors(solution: Solution, trial: Trial) -> dict[str, float | None]:
    """Against a solution far tighter than any trial, on the same points before and after the corrector."""
    problem, (model,), rng = solution.problem, solution.models, np.random.default_rng(0)
    if problem.exact and not isinstance(model, Corrected):
        return {trial.method: solution.summary.exact_error}
    truth = solve(problem, tol=REFERENCE_TOL).models[0]
    if isinstance(model, Corrected):
        norm, models = Norm.over(problem, model, rng), {trial.method: model.predictor, "ddc": model}
    else:
        norm, models = Norm.over(problem, truth, rng), {trial.method: model}
    return {name: float(norm.errors(norm.read(m), norm.read(truth)).max()) for name, m in models.items()}
