"""What an editor can say of the words of a spec, even while that has mistakes."""

import re
from contextlib import suppress
from dataclasses import dataclass, fields

from pdesym.errors import SpecError
from pdesym.language import functions, special
from pdesym.language.diagnostics import Errors
from pdesym.language.expressions import Interpreter
from pdesym.language.scope import KINDS
from pdesym.language.shape_calls import EXAMPLES
from pdesym.language.syntax import KEYWORDS, parse_statements
from pdesym.language.text import statements
from pdesym.problem.record import Problem
from pdesym.solver.settings import Settings
from pdesym.stages import Stage

PLACES = {
    "boundary": "the whole boundary in space, less periodic ends and the axis",
    "rest": "the boundary on which no other line holds these fields",
    "normal": "the outward unit normal",
    "domain": "the whole domain, as a shape",
}
CALLS = {
    "diff": "diff(u, x, 2), or diff(u, t, 1/2) for Caputo's derivative",
    "integral": "integral(u), integral(u_n on hole), or integral(u(s), s, 0, 1)",
    "sum": "sum(sin(k*x)/k, k, 1, 5)",
    "max": "max(a, b), or max(T) over the domain",
    "min": "min(a, b), or min(T) over the domain",
    "table": 'let g(t) = table("inlet.csv")',
    "atan2": "atan2(y, x)",
    "eye": "eye(3)",
    **{name: f"{name}(a, b)" for name in functions.PRODUCTS},
    **{name: example for name, (_, example) in special.SEVERAL.items()},
}


@dataclass(frozen=True)
class Word:
    kind: str
    """keyword, variable, function, constant or property"""
    meaning: str
    code: str = ""


def declared(text: str, problem: Problem | None) -> dict[str, Word]:
    """`problem` is the last that could be read, and gives the units."""
    found = {}
    with suppress(SpecError):
        for statement in statements(text, "", Errors()):
            with suppress(SpecError):
                scope = Interpreter(parse_statements(statement.text, "", Errors()), None, {})
                scope.declare(Errors())
                for name, declaration in scope.declared.items():
                    unit = f", in {problem.units[name]}" if problem and name in problem.units else ""
                    meaning = f"{KINDS[declaration.kind]}{unit}, from line {statement.position(0, 1).line}"
                    found[name] = Word("variable", meaning, statement.text.strip())
    return found


def offered(before: str, names: dict[str, Word]) -> dict[str, Word]:
    """The words that may follow this much of a line."""
    if re.fullmatch(r"(?i)\s*option\s+(.*,\s*)?\w*", before):
        settings = fields(Settings)
        return {f.name: Word("property", f"{f.metadata['rule'][0]}; by default {f.default}") for f in settings}
    if re.fullmatch(r"(?i)\s*stage\s+\w*", before):
        return {name: Word("function", "a stage") for name in Stage.named}
    found = {name: Word("function", "a function", CALLS.get(name, f"{name}(u)")) for name in functions.NAMES}
    found |= {name: Word("function", "a shape", example) for name, example in EXAMPLES.items()}
    found |= {name: Word("constant", meaning) for name, meaning in PLACES.items()} | names
    if re.fullmatch(r"\s*\w*", before):
        found = {word: Word("keyword", "a statement, as in", example) for word, example in KEYWORDS.items()} | names
    return found


def explained(word: str, before: str, names: dict[str, Word]) -> Word | None:
    known = offered("(", names) | offered(before, names)
    stem, _, along = word.rpartition("_")
    if word not in known and stem in names and along:
        what = "the outward normal" if along == "n" else along
        return Word("variable", f"the derivative of {stem} along {what}", names[stem].code)
    return known.get(word) or known.get(word.lower())
