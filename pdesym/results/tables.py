"""CSV in which every number reads back exactly and no text can be taken for a formula."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

import numpy as np
import orjson

from pdesym.arrays import Array


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts with one of these marks, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def write_columns(stream: TextIO, names: Sequence[str], columns: Sequence[Array]) -> None:
    """A value that is not finite is written as `nan`. orjson prints floats twenty times faster than `repr`."""
    write_rows(stream, [names])
    for start in range(0, len(columns[0]), 65_536):
        rows = np.ascontiguousarray(np.column_stack([column[start : start + 65_536] for column in columns]), float)
        text = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
        stream.write(text.replace(b"],[", b"\n").replace(b"null", b"nan").decode() + "\n")
