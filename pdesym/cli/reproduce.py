"""`pdesym reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from pdesym.cli.arguments import warn
from pdesym.errors import PdesymError

MOST_SEEDS = 100
METHODS = "Of ddr: pinn, vipinn, apinn, ddr. Of ddc: pinn, xpinn, idpinn, ddpinn, neural_galerkin, ceens. Or default."


def reproduce(
    paper: Annotated[str, typer.Argument(help="ddr or ddc.")],
    problem: Annotated[str | None, typer.Argument(help="One of the paper's problems. [default: all]")] = None,
    method: Annotated[str | None, typer.Option(help=f"{METHODS} [default: all]")] = None,
    seeds: Annotated[
        int, typer.Option(min=0, max=MOST_SEEDS, metavar="N", help="Run this many seeds. 0 only reports stored runs.")
    ] = 1,
    steps: Annotated[int | None, typer.Option(min=1, help="Take fewer steps than the paper, to try it out.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Runs already there are not done again.")] = Path(
        "reproduced"
    ),
) -> None:
    """Run a paper's own protocol; give its tables and figures, with our errors beside the published ones."""
    from pdesym.reproduction.protocols import trials

    chosen = trials(paper, problem, method, steps)

    from pdesym.cli.progress import progress
    from pdesym.reproduction.report import report
    from pdesym.reproduction.runner import Run
    from pdesym.reproduction.tables import markdown

    missing = [run for seed in range(seeds) for trial in chosen if not (run := Run(trial, seed, out, steps)).is_done]
    for number, run in enumerate(missing, 1):
        warn(f"run {number} of {len(missing)}: {run.path.stem}")
        with progress() as listener:
            run.run(listener)
    every = (Run(trial, seed, out, steps) for trial in trials(paper, steps=steps) for seed in range(MOST_SEEDS))
    stored, asked = [run for run in every if run.is_done], {(trial.problem, trial.method) for trial in chosen}
    if not (shown := [run for run in stored if (run.trial.problem, run.trial.method) in asked]):
        raise PdesymError(f"{out} holds no such run; name its folder with --out, or leave out --seeds 0")
    print(markdown(shown), end="", flush=True)
    short = f"-{steps}steps" if steps else ""
    report(paper.lower(), stored, [*dict.fromkeys(trial.problem for trial in chosen)], out, short)
    warn(f"the runs, their tables and their figures are in {out}")
