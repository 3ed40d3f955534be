"""The .pde language: from text to a Problem, and back."""

from collections.abc import Mapping
from pathlib import Path

import sympy as sp

from pdesym.errors import Position
from pdesym.language import limits, lowering, settings
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.expressions import Interpreter
from pdesym.language.printing import expression_text, to_spec
from pdesym.language.scope import read_file
from pdesym.language.syntax import parse_fragment
from pdesym.language.vocabulary import Vocabulary
from pdesym.problem.latex import expression_latex
from pdesym.problem.record import Option, Problem, Source, StageCall, to_latex

__all__ = [
    "expression_latex",
    "expression_text",
    "load",
    "parse",
    "parse_expression",
    "parse_option",
    "parse_source",
    "parse_stage",
    "to_latex",
    "to_spec",
]


def parse(
    text: str,
    *,
    name: str = "<spec>",
    folder: Path | None = None,
    constants: Mapping[str, str | float] | None = None,
    files: Mapping[str, bytes] | None = None,
) -> Problem:
    """Read a spec, or raise a `SpecError` with each independent mistake in it.

    `constants` replace the values of `let` lines. The files that the spec names come from `files` if that is given,
    and otherwise from `folder`.
    """
    source = Source(text, name, {key: str(value) for key, value in (constants or {}).items()})
    with located(Position(name)):
        return lowering.lower(source, folder, files)[0]


def parse_source(source: Source) -> Problem:
    """Read a spec again from what was kept of it, with no look at the disk."""
    with located(Position(source.name)):
        return lowering.lower(source, None, source.files)[0]


def load(path: str | Path, constants: Mapping[str, str | float] | None = None) -> Problem:
    """Read a spec from a UTF-8 file. The files that it names are found beside it."""
    with located(Position(str(path))):
        content = read_file(Path(path), 4 * limits.CHARACTERS)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        position = Position(str(path), content.count(b"\n", 0, error.start) + 1)
        raise Mistake("this file is not UTF-8 text", "save it with the encoding UTF-8").at(position) from None
    return parse(text, name=str(path), folder=Path(path).parent, constants=constants)


def parse_expression(problem: Problem, text: str) -> dict[str, sp.Expr]:
    """An expression in the names of a problem's spec, as real scalar components by column name."""
    return Vocabulary(problem).components(text)


def parse_stage(text: str) -> StageCall:
    """A stage as it follows `stage` or `--stage`, such as `decompose(x = [0])`."""
    node = parse_fragment(text, "--stage", "call")
    return settings.stage(Interpreter([node], None, {}), node)


def parse_option(text: str) -> Option:
    """An option as it follows `option` or `--option`, such as `tol = 1e-6`."""
    node = parse_fragment(text, "--option", "setting")
    return settings.option(Interpreter([node], None, {}), node)
