"""Run a trial into a folder, and measure its error."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import orjson
from scipy.stats import qmc

from pdesym.arrays import Array
from pdesym.compiler.quadrature import point_inputs
from pdesym.language import load
from pdesym.models.base import Model
from pdesym.models.corrected import Corrected
from pdesym.models.perceptron import Perceptron
from pdesym.pipeline import solve
from pdesym.problem.record import Problem
from pdesym.reproduction.protocols import DEFAULT, Trial
from pdesym.resources import shipped
from pdesym.results import folder
from pdesym.results.solution import Solution, load_run
from pdesym.symbolic.numeric import evaluate
from pdesym.training.monitor import Record

RESULT = "result.json"
REFERENCE_TOL = 1e-9
TEST_POINTS = 20_480
Figures = dict[str, dict[str, float]]
"""By method and measure."""


@cache
def problem_named(name: str) -> Problem:
    return load(shipped("specs") / f"{name}.pde")


@cache
def _reference(name: str) -> Model:
    solution = solve(problem_named(name), tol=REFERENCE_TOL, max_time=1e6)
    assert solution.summary.status == "converged"
    return solution.models[0]


def truth(name: str, x: Array) -> Array:
    """The exact solution, or one far tighter than any trial's."""
    problem = problem_named(name)
    if problem.exact:
        return evaluate(problem.exact[0].expression.doit(), point_inputs(problem, x))
    return values(_reference(name), x)


def values(model: Model, x: Array) -> Array:
    return model.values(1, x)[0].cpu().numpy()


def _test_points(problem: Problem) -> Array:
    """The same for every run. Many times share each place, which is what a corrected solution is quick to give."""
    rng, count = np.random.default_rng(0), 256 if len(problem.space) == 1 else 1024
    times = TEST_POINTS // count
    places = qmc.Sobol(len(problem.space), rng=rng).random(count).repeat(times, 0)
    shares = (np.arange(TEST_POINTS) % times + rng.random(TEST_POINTS)) / times
    return np.asarray(qmc.scale(np.column_stack([places, shares]), *problem.bounds))


@dataclass(frozen=True)
class Run:
    trial: Trial
    seed: int
    out: Path
    steps: int | None = None
    """Runs that are cut short are kept apart from full ones."""

    @property
    def path(self) -> Path:
        short = f"-{self.steps}steps" if self.steps and self.trial.method != DEFAULT else ""
        return self.out / f"{self.trial.problem}-{self.trial.method}{short}-seed{self.seed}.run"

    @property
    def is_done(self) -> bool:
        return (self.path / RESULT).is_file()

    @cached_property
    def figures(self) -> Figures:
        found: Figures = orjson.loads((self.path / RESULT).read_bytes())
        return found

    @cached_property
    def solution(self) -> Solution:
        return load_run(self.path)

    def models(self) -> dict[str, Model]:
        """By method."""
        (model,) = self.solution.models
        return dict(zip(self.trial.results, (model.predictor, model) if isinstance(model, Corrected) else (model,)))

    def run(self, listener: Callable[[Record], None]) -> None:
        """Seconds are the processor's, so that other work on the machine does not count."""
        trial, began = self.trial, time.process_time()
        problem, x = problem_named(trial.problem), _test_points(problem_named(trial.problem))
        solution = solve(problem, stages=trial.stages, listener=listener, seed=self.seed, **trial.settings)
        seconds, exact, figures = time.process_time() - began, truth(trial.problem, x), Figures()
        solution.save(self.path, overwrite=True, pictures=False)
        for method, model in self.models().items():
            began, mse = time.process_time(), float(np.mean((values(model, x) - exact) ** 2))
            # The corrector integrates when its solution is read.
            seconds += (time.process_time() - began) * isinstance(model, Corrected)
            figures[method] = {"error": float(np.sqrt(mse / np.mean(exact**2))), "mse": mse, "seconds": seconds}
            if isinstance(model, Perceptron):
                cells = range(len(model.mesh))
                figures[method]["parameters"] = sum(model.architecture.parameters(c, x.shape[1], 1) for c in cells)
        with folder.replacing(self.path / RESULT) as partial:
            partial.write_bytes(orjson.dumps(figures))
