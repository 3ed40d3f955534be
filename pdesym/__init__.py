"""Write a PDE as on paper; check it, verify it, and solve it with an error estimate.

Each name is imported on first use, so that torch is loaded only by what trains or evaluates a network.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pdesym.resources import VERSION

if TYPE_CHECKING:
    from pdesym.analysis import verify as verify
    from pdesym.analysis.manufactured import manufacture as manufacture
    from pdesym.compiler.autograd import compile_residuals
    from pdesym.errors import PdesymError as PdesymError, SpecError as SpecError, UnsupportedError as UnsupportedError
    from pdesym.language import load as load, parse as parse, to_latex as to_latex, to_spec as to_spec
    from pdesym.pipeline import solve as solve
    from pdesym.planning import check as check
    from pdesym.problem.record import Problem as Problem
    from pdesym.results.solution import Solution as Solution, load_run as load_run
    from pdesym.stages import Stage as Stage

    compile = compile_residuals

__version__ = VERSION

_HOMES = {
    **dict.fromkeys(["PdesymError", "SpecError", "UnsupportedError"], "errors"),
    **dict.fromkeys(["load", "parse", "to_latex", "to_spec"], "language"),
    "Problem": "problem.record",
    "Solution": "results.solution",
    "Stage": "stages",
    "check": "planning",
    "compile": "compiler.autograd",
    "load_run": "results.solution",
    "manufacture": "analysis.manufactured",
    "solve": "pipeline",
    "verify": "analysis",
}


def load_ipython_extension(shell: object) -> None:
    """`%load_ext pdesym` gives the `%%pde` cell."""
    import_module("pdesym.editors.notebook").register(shell)


if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pdesym' has no attribute {name!r}")
        return getattr(import_module(f"pdesym.{_HOMES[name]}"), "compile_residuals" if name == "compile" else name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
