"""A CSV file as people save it: its header, its separator and decimal mark, and the place of each mistake."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.symbolic.units import is_unit

MAX_BYTES = 200_000_000
MAX_CELLS = 50_000_000
HEADER_LINES = 100
"""The header is among this many first lines."""
_SEPARATORS = ";\t,"
_MISSING = r"(?i:-?nan|na|#?n/a|null|none|)"
_NUMBER = r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_THOUSANDS = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"


@dataclass(frozen=True)
class Row:
    line: int
    separator: str
    cells: tuple[str, ...]
    units: tuple[str, ...] = ()
    """What stood in brackets at the end of each cell, if units are read."""

    @property
    def filled(self) -> list[int]:
        return [number for number, cell in enumerate(self.cells) if cell]

    @property
    def is_numbers(self) -> bool:
        return all(re.fullmatch(_NUMBER, self.cells[number].replace("−", "-")) for number in self.filled)

    def with_units(self) -> "Row":
        found = [re.fullmatch(r"(.*?)\s*(?:\[(.*)\]|\((.*)\))", cell) for cell in self.cells]
        cells = tuple(match[1] or " " if match else cell for match, cell in zip(found, self.cells))
        return replace(self, cells=cells, units=tuple(match[2] or match[3] or "" if match else "" for match in found))

    def matches(self, name: str, wanted: Sequence[str]) -> list[int]:
        """The cells that spell a name; failing that, those that spell it, and no other wanted name, in another case."""
        spellings = [_plain(other) for other in wanted]
        exact = [number for number, cell in enumerate(self.cells) if _plain(cell) == _plain(name)]
        loose = [number for number, cell in enumerate(self.cells) if _plain(cell).casefold() == _plain(name).casefold()]
        return exact or [number for number in loose if _plain(self.cells[number]) not in spellings]


def _plain(name: str) -> str:
    """A header may be a comment, and keyboards have two forms of µ."""
    return unicodedata.normalize("NFKC", name).lstrip("#% ")


def _spaced(lines: list[str]) -> list[Row]:
    """The rows of a table whose columns are parted by spaces, and the two above it if they are as wide."""
    word = r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]](?!\S))?'
    rows = [
        Row(n, " ", tuple(re.findall(r"\S+", line.lstrip("#% "))))
        for n, line in enumerate(lines, 1)
        if line.strip("#% \t")
    ]
    is_data = [all(re.fullmatch(f"{_NUMBER}|{_MISSING}", cell.replace("−", "-")) for cell in row.cells) for row in rows]
    start = next(
        (n for n, row in enumerate(rows) if is_data[n] and row.cells[1:] and lines[row.line - 1][0] not in "#%"), None
    )
    if start is None or re.search(r"[;\t]|,\s", lines[rows[start].line - 1].strip()):
        return []
    width, above = len(rows[start].cells), rows[max(0, start - 2) : start]
    joined = (tuple(cell.strip('"') for cell in re.findall(word, lines[row.line - 1].lstrip("#% "))) for row in above)
    above = [
        row if len(row.cells) == width != len(cells) else replace(row, cells=cells) for row, cells in zip(above, joined)
    ]
    return [row for row in above if len(row.cells) == width] + rows[start:]


class CsvReader:
    def __init__(self, content: bytes, name: str, legacy: bool = False, in_si: bool = False) -> None:
        """`legacy` is as in `Source.legacy_files`, and `in_si` as in `Problem.is_in_si`."""
        self.name, self.text, self._legacy, self._in_si = name, "", legacy, in_si
        if len(content) > MAX_BYTES:
            raise self.error(1, f"this file is over the limit of {MAX_BYTES // 10**6} MB", "use fewer rows")
        if b"\0" in content:
            raise self.error(1, "this file is not UTF-8 text", "save it as CSV in UTF-8")
        self.text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()

    def error(self, line: int, message: str, fix: str = "") -> SpecError:
        text = self.text.split("\n", line)[line - 1][:1000]
        return SpecError(Diagnostic(Position(self.name, line, 1, len(text), text), message, fix))

    @cached_property
    def _top(self) -> list[Row]:
        """The first lines that are not empty, as each separator splits them."""
        lines = [line[:20_000] for line in self.text.split("\n", HEADER_LINES)[:HEADER_LINES]]
        rows = [
            Row(number, mark, tuple(map(str.strip, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))))
            for mark in _SEPARATORS
            for number, line in enumerate(lines, 1)
            if line.strip(_SEPARATORS + ' "')
        ]
        rows += _spaced(lines)
        return [row.with_units() for row in rows] if self._in_si else rows

    def header(self, wanted: Sequence[str]) -> Row:
        """The row that names most of the wanted columns. Of those it is the widest, and then the first."""
        if not self._top:
            raise self.error(1, "this file is empty")
        keys = {_plain(name).casefold() for name in wanted}

        def merit(row: Row) -> tuple[int, int, int]:
            found = len(keys & {_plain(cell).casefold() for cell in row.cells})
            return found, len(row.cells) * (not row.is_numbers), -row.line

        return max(self._top, key=merit)

    def pair(self) -> Row | None:
        """If the numbers are in just two columns, their header. Where they have none, a blank one above them."""
        for separator in f"{_SEPARATORS} ":
            rows = [row for row in self._top if row.separator == separator]
            first = next((row for row in rows if len(row.filled) > 1 and row.is_numbers), None)
            if first is None:
                continue
            above = [row for row in rows if row.line < first.line]
            while above and any(re.fullmatch(_NUMBER, cell) for cell in above[-1].cells[: first.filled[0] + 1]):
                first = replace(first, line=above.pop().line)  # a row with a gap or a mistake is still data
            if len(first.filled) > 2 or (above and len(above[-1].filled) > 2):
                return None
            blank = Row(first.line - 1, separator, tuple(" " * bool(cell) for cell in first.cells))
            if above[1:] and above[-2].filled == first.filled and self._units_below(above[-2], first.filled):
                above.pop()
            return above[-1] if above and above[-1].filled == first.filled else blank
        return None

    def positions(self, header: Row, wanted: Sequence[str]) -> dict[str, int]:
        """The number of the column of each wanted name that the header has."""
        found = {name: numbers for name in wanted if (numbers := header.matches(name, wanted))}
        for name, numbers in found.items():
            if len(numbers) > 1:
                raise self.error(header.line, f"{len(numbers)} columns are named {name}", "rename all but one")
            if others := [other for other in found if other != name and found[other] == numbers]:
                raise self.error(header.line, f"one column could be {name} or {others[0]}", "match the letter case")
        return {name: numbers[0] for name, numbers in found.items()}

    def _units_below(self, header: Row, columns: Sequence[int]) -> Row | None:
        """The next row, if it has a unit or nothing in each of these columns."""
        below = next((row for row in self._top if row.separator == header.separator and row.line > header.line), None)
        if below is None:
            return None
        cells = below.cells + ("",) * len(header.cells)
        units = tuple("".join(below.units[n : n + 1]) or cell.strip("[]() ") for n, cell in enumerate(cells))
        used = [units[n] for n in columns if not re.fullmatch(_MISSING, units[n])]
        return replace(below, units=units) if used and all(map(is_unit, used)) else None

    def past_units(self, header: Row, columns: Sequence[int]) -> Row:
        """The header, with any row of units below it taken in."""
        if not (below := self._units_below(header, columns)):
            return header
        return replace(header, line=below.line, units=below.units if self._in_si else ())

    def read(self, header: Row, positions: dict[str, int]) -> tuple[dict[str, Array], Ints]:
        """The columns at these positions, without the rows where all are empty, and the line of each row."""
        body = "".join(self.text.split("\n", header.line)[header.line :])
        if '"' in body and not self._legacy and header.separator != " ":
            body = self._with_dittos_escaped(header, body, list(positions.values()))
        decimal = "," if header.separator == ";" and "," in body and len(header.cells) > 1 else "."
        frame, lines = self._frame(header, body, decimal=decimal)
        chosen = frame[list(positions.values())]
        if all(dtype.kind == "f" for dtype in chosen.dtypes):
            values = chosen.to_numpy()
        else:
            values = self._spelled(header, self._frame(header, body, dtype=object)[0], positions, lines)
        for row, column in np.argwhere(np.isinf(values))[:1]:
            name = list(positions)[column]
            raise self.error(lines[row], f"{name} is infinite", "leave the cell empty if it is unknown")
        kept = ~np.isnan(values).all(axis=1)
        if not kept.any():
            raise self.error(header.line or 1, "there are no numbers below this header")
        return {name: column[kept] for name, column in zip(positions, values.T)}, lines[kept]

    def _with_dittos_escaped(self, header: Row, body: str, columns: list[int]) -> str:
        """To CSV, a ditto mark or a stray quotation mark opens a cell that swallows all up to the next such mark."""
        mark, text = header.separator, r'(?:[^"\n]|"")*+'
        cell = rf'(?: *"(?:[^"]|"")*+"?)?[^{mark}\n]*+'
        record = re.compile(rf"{cell}(?:{mark}{cell})*+")
        suspect = re.compile(rf'(?m)(?:^|{mark}) *"(?: *{mark}|{text}$)')
        cell_of_line = re.compile(rf'{mark}( *"(?! *{mark}){text}" *(?={mark}|$)|[^{mark}]*)')

        def is_row(line: str) -> bool:
            cells = [cell.strip(' "').replace("−", "-") for cell in cell_of_line.findall(mark + line)]
            return len(cells) > max(columns) and any(re.fullmatch(_NUMBER, cells[number]) for number in columns)

        parts, end = [], 0
        while found := suspect.search(body, end):
            start = body.rfind("\n", 0, found.start()) + 1
            first, *rest = next(record.finditer(body, start))[0].split("\n")
            cells = cell_of_line.findall(mark + first)
            escaped = ['""""' if cell.strip() == '"' else cell for cell in cells]
            swallowed = sum(map(is_row, rest))
            is_whole = len(cells) == len(header.cells) and not "".join(rest).strip()
            is_ditto = escaped != cells and (is_whole or (swallowed and is_row(first)))
            if not is_ditto and is_row(first) + swallowed > 1:
                cause = "a quotation mark on this line is never closed there, and would hide the rows below it"
                fix = "close or delete it; if the cell does run over several lines, join them"
                raise self.error(header.line + body.count("\n", 0, start) + 1, cause, fix)
            lines = [first] if is_ditto else [first, *rest]
            stop = start + len("\n".join(lines))
            parts += [body[end:start], mark.join(escaped) if is_ditto else body[start:stop]]
            end = stop
        return "".join([*parts, body[end:]])

    def _frame(self, header: Row, body: str, **options: Any) -> tuple[Any, Ints]:
        import pandas as pd

        width, count = len(header.cells), body.count("\n") + (body[-1:] not in "\n")
        if width * count > MAX_CELLS:
            raise self.error(1, f"this file is over the limit of {MAX_CELLS:,} cells", "use fewer rows or columns")
        extra = f"this row has more cells than the header, which has {width}"
        fix = "with decimal commas, put semicolons between the cells; use no thousands separators"
        # A blank row in the header's place fixes the width, with a spare column for a separator that ends a line.
        is_spaced = header.separator == " "
        source = io.BytesIO((("nan " * (width + 1) if is_spaced else header.separator * width) + "\n" + body).encode())
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # Later ones always read every digit.
            options["float_precision"] = "round_trip"
        try:
            options |= {"header": None, "skip_blank_lines": False, "skipinitialspace": True, "low_memory": False}
            frame = pd.read_csv(source, sep=r"\s+" if is_spaced else header.separator, **options)
        except pd.errors.ParserError as error:
            if long := re.search(r"fields in line (\d+)", str(error)):
                raise self.error(header.line + int(long[1]) - 1, extra, fix) from None
            line = self.text.count("\n", 0, self.text.rfind('"')) + 1
            raise self.error(line, "a quotation mark is never closed") from None
        lines = header.line + np.arange(len(frame))
        if len(frame) <= count:  # a quoted cell runs over several lines
            texts = frame.select_dtypes(exclude="number").fillna("").astype(str)
            lines[1:] += np.cumsum(sum(texts[column].str.count("\n").to_numpy() for column in texts) + 0 * lines)[:-1]
        for row in np.flatnonzero(frame[width].notna())[:1]:
            raise self.error(lines[row], extra, fix)
        rows = body.split("\n") if is_spaced else []
        for row in (row for row in np.flatnonzero(frame[width - 1].isna())[1:] if rows and rows[row - 1].strip()):
            if len(rows[row - 1].split()) < width:
                raise self.error(lines[row], f"this row has fewer than {width} numbers", "write nan for a missing one")
        return frame, lines

    def _spelled(self, header: Row, frame: Any, positions: dict[str, int], lines: Ints) -> Array:
        """Numbers from cells of text, with one decimal mark throughout."""
        import pandas as pd

        cells = pd.Series(frame[list(positions.values())].to_numpy().ravel()).dropna().astype(str).str.strip()
        cells = cells[~cells.str.fullmatch(_MISSING)].str.replace("−", "-")

        def refuse(culprits: Any, cause: str, fix: str) -> None:
            for number in culprits.index[:1]:
                row, column = divmod(number, len(positions))
                raise self.error(lines[row], f"{list(positions)[column]} is {cells[number][:40]!r}, {cause}", fix)

        fix = "write it plainly, as in -1234.5, with no units or thousands separators; leave it empty if it is unknown"
        refuse(cells[~cells.str.fullmatch(_NUMBER)], "which is not a number", fix)
        commas, points = (cells[cells.str.contains(mark, regex=False)] for mark in ",.")
        fix = "use one decimal mark throughout, and no thousands separators"
        if len(commas) and len(points):
            refuse(min(commas, points, key=len), "but the file has numbers with commas and numbers with points", fix)
        if (header.separator != ";" or len(header.cells) == 1) and commas.str.fullmatch(_THOUSANDS).all():
            refuse(commas, "where the comma may mark decimals or thousands", "use decimal points")
        values = np.full(len(frame) * len(positions), np.nan)
        values[cells.index] = cells.str.replace(",", ".").astype(float)
        return values.reshape(len(frame), -1)
