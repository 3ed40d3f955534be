"""`pdesym solve`."""

import shlex
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pdesym
from pdesym.cli import processes
from pdesym.cli.arguments import (
    AsJson,
    Constants,
    Device,
    MaxTime,
    Tolerance,
    flag_options,
    load_spec,
    print_json,
    warn,
)
from pdesym.errors import PdesymError

if TYPE_CHECKING:
    from pdesym.cli.jobs import Job
    from pdesym.results.solution import Solution


def solve(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A .pde file; with --resume, a stored run will do.")],
    tol: Tolerance = None,
    max_time: MaxTime = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Fixes every random choice. [default: 0]")] = None,
    device: Device = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as elements, collocation or vipinn. [default: auto]")
    ] = None,
    modes: Annotated[int | None, typer.Option(metavar="N", help="How many eigenpairs to find. [default: 1]")] = None,
    constants: Constants = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="NAME=VALUE", help="Any solver setting. Repeatable.")
    ] = None,
    stages: Annotated[
        list[str] | None,
        typer.Option("--stage", metavar="STAGE", help="A stage, such as ddr or 'decompose(x=[0])'. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to store the run. [default: a new folder NAME.run]")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in --out.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in SPEC or in --out.")] = False,
    pictures: Annotated[bool, typer.Option(help="Store the figure and the report too.")] = True,
    as_json: AsJson = False,
) -> None:
    """Solve a spec, and store the run with its figure and report."""
    began = time.monotonic()
    from pdesym.cli.jobs import Job, draw, store
    from pdesym.language import parse_option, parse_stage
    from pdesym.results import folder

    given = [*map(parse_option, options or ())]
    given += flag_options(tol=tol, max_time=max_time, seed=seed, device=device, method=method, modes=modes)
    calls = [*map(parse_stage, stages or ())]
    if spec.is_dir() and (resume or folder.holds_run(spec)):
        if not resume or constants:
            raise PdesymError(f"{spec} is a stored run; continue it with --resume and no --set, or name a .pde file")
        out = out or spec
        overwrite = overwrite or (out.exists() and out.samefile(spec))
        earlier = pdesym.load_run(spec)
        job = _continuing(Job(earlier.problem, given, calls), earlier)
    else:
        job = Job(load_spec(spec, constants), given, calls)
        if out is None and (resume or overwrite):
            raise PdesymError(f"say which run to {'resume' if resume else 'overwrite'}, as in --out {spec.stem}.run")
        if out and resume and folder.holds_run(out):
            earlier, overwrite = pdesym.load_run(out), True
            job = _continuing(job, earlier)
    settings = job.checked_settings()
    for note in pdesym.check(job.problem).notes:
        if processes.is_first():
            warn(note)

    with ExitStack() as stack:
        path = None
        if processes.is_first():
            path = stack.enter_context(folder.claim(out, overwrite) if out else folder.claim_fresh(spec.stem))
        stop = stack.enter_context(processes.stop_on_signals())
        with processes.joined_team(settings.device) as group:
            solution = job.run(path, stop, began, group)
        if path is None:
            return
        try:
            path = store(solution, path, stack)
        except PdesymError:
            warn(solution)
            raise
        _report(solution, path, as_json, pictures)
        if pictures:
            draw(solution, path)
    raise typer.Exit(0 if solution.summary.status == "converged" else 1)


def _continuing(job: "Job", earlier: "Solution") -> "Job":
    """The job with the earlier run's settings and stages, except where the command or an edited spec gives others."""
    from pdesym.language import parse_source
    from pdesym.problem.record import Option
    from pdesym.solver.settings import CUSTOM

    stored = earlier.problem
    problem = parse_source(replace(job.problem.source, legacy_files=stored.source.legacy_files))
    earlier.require_same(problem)
    edited = {option.name for option in set(problem.options) ^ set(stored.options)}
    edited |= {call.name for call in set(problem.stages) ^ set(stored.stages)}
    settings = asdict(earlier.settings)
    if custom := [name for name, value in settings.items() if value == CUSTOM]:
        raise PdesymError(f"this run's `{custom[0]}` was given in Python, so continue it there, with solve(resume=...)")
    kept = [Option(name, v) for name, v in settings.items() if name not in {*edited, "device"} and v is not None]
    stages = [call for call in earlier.stages if call.name not in edited]
    return replace(job, problem=problem, options=[*kept, *job.options], stages=[*stages, *job.stages], earlier=earlier)


def _report(solution: "Solution", path: Path, as_json: bool, has_pictures: bool) -> None:
    from pdesym.results import folder
    from pdesym.results.overview import overview_text

    summary = solution.summary
    for note in summary.notes:
        warn(note)
    if summary.limit in ("time", "stop"):
        cause = "stopped, and the best solution so far is stored. " if summary.limit == "stop" else ""
        warn(f"note: {cause}To continue: pdesym solve {shlex.quote(str(path))} --resume")
    if as_json:
        print_json(summary.to_json() | {"run": str(path)})
    else:
        report = [("report", str(path / folder.REPORT))] * has_pictures
        print(overview_text(summary, solution.settings.tol, ("stored in", str(path)), *report))
    sys.stdout.flush()
