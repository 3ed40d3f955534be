"""`pdesym check`, `verify` and `manufacture`. None of them imports torch."""

from typing import Annotated

import typer

import pdesym
from pdesym.cli.arguments import AsJson, Constants, Spec, load_spec, print_json, warn


def check(spec: Spec, constants: Constants = None, as_json: AsJson = False) -> None:
    """Analyse a spec, and print the problem as it was understood."""
    problem = load_spec(spec, constants)
    analysis = pdesym.check(problem)
    for note in analysis.notes:
        warn(note)
    if as_json:
        print_json({"spec": pdesym.to_spec(problem), **analysis.to_json()})
    else:
        print(pdesym.to_spec(problem))
        print("\n".join(f"# {line}" for line in str(analysis).splitlines()))


def verify(spec: Spec, constants: Constants = None, as_json: AsJson = False) -> None:
    """Check the exact solution against every line of a spec."""
    verification = pdesym.verify(load_spec(spec, constants))
    if as_json:
        print_json(verification.to_json())
    else:
        print(verification)
    raise typer.Exit(0 if verification.verdict in ("proved", "numerical") else 1)


def manufacture(
    spec: Spec,
    to: Annotated[str, typer.Option(metavar="FORMAT", help="pde, latex, python, c or fortran.")] = "pde",
    constants: Constants = None,
) -> None:
    """Print a manufactured solution with its sources and data."""
    print(pdesym.manufacture(load_spec(spec, constants), to.lower()).rstrip("\n"))
