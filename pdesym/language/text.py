"""From text as it was typed or pasted to statements in plain characters, each knowing where it came from."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from pdesym.errors import Position, SpecError
from pdesym.language import limits
from pdesym.language.diagnostics import Errors, Mistake

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
SPELLINGS = {
    **dict.fromkeys("−–—‐‑‒", "-"),
    **dict.fromkeys("⋅∙•", "·"),
    **dict.fromkeys("′’‘ʹ´", "'"),
    **dict.fromkeys("“”„", '"'),
    **dict.fromkeys("≤⩽≦", "<="),
    **dict.fromkeys("≥⩾≧", ">="),
    **dict.fromkeys("÷∕⁄", "/"),
    "″": "''",
    "‴": "'''",
    "⁗": "''''",
    "≠": "!=",
    "∗": "*",
    "∆": "Δ",
    "∊": "∈",
    "ˆ": "^",
}
UNFINISHED = re.compile(r"(?:[-+*/^=<>&,:·×\\]|\b(?:and|or|then|else))$", re.IGNORECASE)
CLOSERS = {"(": ")", "[": "]"}


@dataclass
class Statement:
    """A logical line. `origins[i]` is the line and column that `text[i]` came from, counted from 0."""

    file: str
    lines: list[str] = field(repr=False)
    text: str = ""
    origins: list[tuple[int, int]] = field(default_factory=list, repr=False)

    def position(self, start: int, end: int) -> Position:
        row, column = self.origins[min(start, len(self.origins) - 1)]
        last_row, last = self.origins[max(min(end, len(self.origins)) - 1, 0)]
        length = (last + 1 if last_row == row else len(self.lines[row])) - column
        return Position(self.file, row + 1, column + 1, max(length, 1), self.lines[row])


def plain(line: str) -> list[tuple[str, int]]:
    """The characters of a line in their plain spelling, with their columns, less the comment and outer spaces."""
    characters: list[tuple[str, int]] = []
    quoted = lowered = False
    for column, character in enumerate(line):
        if SPELLINGS.get(character, character) == '"':
            quoted, character = not quoted, '"'
        elif not quoted:
            if character == "#":
                break
            was_lowered, lowered = lowered, unicodedata.decomposition(character).startswith("<sub>")
            character = "_" * (lowered and not was_lowered) + _spelling(character)
        if characters or not character.isspace():
            characters += [(part, column) for part in character]
    while characters and characters[-1][0].isspace():
        characters.pop()
    return characters


def _spelling(character: str) -> str:
    if character.isascii() or character in SUPERSCRIPTS:
        return character
    if character in SPELLINGS:
        return SPELLINGS[character]
    if unicodedata.category(character) == "Cf":
        return ""
    decomposition = unicodedata.decomposition(character)
    if decomposition.startswith(("<super>", "<fraction>", "<circle>")):
        return "\N{REPLACEMENT CHARACTER}"  # Normalising would turn xⁿ into the name xn, and 1½ into 11/2.
    normal = unicodedata.normalize("NFKC", character)
    return "".join(SPELLINGS.get(part, part) for part in normal)


def statements(text: str, file: str, errors: Errors) -> Iterator[Statement]:
    """Split a spec into statements. One with a bad bracket is reported, and the split goes on from its next line."""
    if len(text) > limits.CHARACTERS:
        raise Mistake(f"this spec is too large: the limit is {limits.CHARACTERS:,} characters").at(Position(file))
    lines = re.split(r"\r\n|[\n\r\u2028\u2029]", unicodedata.normalize("NFC", text.removeprefix("\ufeff")))
    cleaned = [plain(line) for line in lines]
    row = 0
    while row < len(lines):
        if cleaned[row]:
            statement = Statement(file, lines)
            try:
                row = _gather(statement, cleaned, row)
            except SpecError as error:
                row = max(row, error.diagnostics[0].position.line - 1)
                errors.add(error)
            else:
                yield statement
        row += 1


def _gather(statement: Statement, cleaned: list[list[tuple[str, int]]], first: int) -> int:
    """Fill the statement that starts on a row, and return its last row."""
    characters: list[str] = []
    opened: list[int] = []

    def refuse(index: int, message: str, fix: str = "") -> SpecError:
        return Mistake(message, fix).at(statement.position(index, index + 1))

    for row in range(first, len(cleaned)):
        if not cleaned[row]:
            continue
        quote = None
        for character, column in cleaned[row]:
            index = len(characters)
            characters.append(character)
            statement.origins.append((row, column))
            if character == '"':
                quote = index if quote is None else None
            elif quote is None and character in CLOSERS:
                opened.append(index)
                if len(opened) > limits.BRACKETS:
                    raise refuse(index, f"brackets are nested too deeply: the limit is {limits.BRACKETS}")
            elif quote is None and character in ")]":
                if not opened:
                    raise refuse(index, f"this {character} closes no bracket")
                if CLOSERS[characters[opened[-1]]] != character:
                    expected = CLOSERS[characters[opened[-1]]]
                    raise refuse(opened[-1], f"this bracket is closed by {character}, where {expected} was expected")
                opened.pop()
        if len(characters) > limits.STATEMENT_CHARACTERS and (row == first or not opened):
            raise refuse(0, f"this statement is too long: the limit is {limits.STATEMENT_CHARACTERS:,} characters")
        if quote is not None:
            raise refuse(quote, "this quotation mark is never closed", "a second derivative is two primes: u''")
        if not opened and not UNFINISHED.search("".join(characters[-6:])):
            break
        if characters[-1] == "\\":
            characters[-1] = " "
        characters.append(" ")
        statement.origins.append(statement.origins[-1])
    if opened:
        raise refuse(opened[0], "this bracket is never closed", f"add the missing {CLOSERS[characters[opened[0]]]}")
    statement.text = "".join(characters)
    return row
