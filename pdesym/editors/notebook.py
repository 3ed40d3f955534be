"""The `%%pde` cell of IPython and Jupyter."""

import io
import shlex
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.display import Image, display

from pdesym import analysis, language, planning
from pdesym.errors import PdesymError

USAGE = "write %%pde [NAME] [--check | --verify] [SETTING=VALUE ...], as in: %%pde rod tol=1e-6"


def register(shell: Any) -> None:
    def pde(line: str, cell: str) -> None:
        """Solve the cell's spec, show the result, and keep it as NAME, or else as `solution`.

        %%pde [NAME] [--check | --verify] [SETTING=VALUE ...]
        """
        try:
            _run(shell.user_ns, shlex.split(line), cell)
        except (PdesymError, ValueError) as error:
            raise UsageError(str(error)) from None

    shell.register_magic_function(pde, "cell")


def _run(namespace: dict[str, Any], arguments: list[str], cell: str) -> None:
    settings, flags = [a for a in arguments if "=" in a], [a for a in arguments if a in ("--check", "--verify")]
    names = [argument for argument in arguments if argument not in (*settings, *flags)]
    if names[1:] or flags[1:] or not all(map(str.isidentifier, names)):
        raise PdesymError(USAGE)
    # The empty line stands for the magic's own, so that messages count lines as the cell does.
    problem = language.parse(f"\n{cell}", name="<cell>", folder=Path())
    report = planning.check(problem)
    print(*report.notes, sep="\n", end="\n" * bool(report.notes))
    if flags:
        namespace[names[0] if names else "problem"] = problem
        display(problem)
        print(analysis.verify(problem) if flags == ["--verify"] else report)
        return
    from pdesym.pipeline import solve
    from pdesym.results.figures import draw_figure

    namespace[names[0] if names else "solution"] = solution = solve(
        problem, options=map(language.parse_option, settings)
    )
    draw_figure(solution).savefig(picture := io.BytesIO(), format="png")
    display(solution, Image(picture.getvalue()))
