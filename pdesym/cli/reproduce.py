"""`pdesym reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from pdesym.cli.arguments import warn


def reproduce(
    paper: Annotated[str, typer.Argument(help="ddr or ddc.")],
    problem: Annotated[str | None, typer.Argument(help="One of the paper's problems. [default: all]")] = None,
    method: Annotated[
        str | None, typer.Option(help="pinn, apinn or ddr; pinn, xpinn, idpinn or ddpinn; or default. [default: all]")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Train for fewer steps than the paper, to try it out.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Runs already there are not done again.")] = Path(
        "reproduced"
    ),
) -> None:
    """Run a paper's own protocol; print our errors beside the published ones."""
    from pdesym.reproduction.protocols import trials

    chosen = trials(paper, problem, method)

    from pdesym.cli.progress import progress
    from pdesym.reproduction import runner

    print(f"{'problem':18}{'method':9}{'ours':>10}{'published':>11}{'ratio':>7}{'seconds':>9}", flush=True)
    for trial in chosen:
        with progress() as listener:
            rows = list(runner.reproduce(trial, out, steps, listener))
        for name, used, error, published, seconds in rows:
            beside = f"{published:11.2e}{error / published:7.2f}" if published else f"{'':18}"
            print(f"{name:18}{used:9}{error:10.2e}{beside}{seconds:9.1f}", flush=True)
    warn(f"stored in {out}; each run's training.png shows its loss terms and weights")
