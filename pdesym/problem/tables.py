"""Numbers from CSV files as people save them, and the measured functions made from two columns."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pdesym.arrays import Array
from pdesym.errors import SpecError
from pdesym.problem.csv_reader import CsvReader, Row
from pdesym.symbolic.units import Dimension, UnitError, unit

if TYPE_CHECKING:
    from pdesym.problem.interpolation import Curve


class Columns(dict[str, Array]):
    """Columns by name, with NaN for an empty cell. `lines` holds the line of the file that each row came from."""

    def __init__(self, reader: CsvReader, header: Row, positions: dict[str, int]) -> None:
        header = reader.past_units(header, [*positions.values()])
        columns, self.lines = reader.read(header, positions)
        super().__init__(columns)
        self._reader, self.dimensions = reader, dict[str, Dimension]()
        for name, number in positions.items():
            if (text := "".join(header.units[number : number + 1])).strip("- "):
                try:
                    found = unit(text)
                except UnitError as error:
                    raise reader.error(header.line, error.message, error.fix) from None
                self[name], self.dimensions[name] = (
                    float(found.factor) * self[name] + float(found.offset),
                    found.dimension,
                )

    def error(self, row: int, message: str, fix: str = "") -> SpecError:
        return self._reader.error(int(self.lines[row]), message, fix)

    def require_full(self, names: Sequence[str]) -> None:
        for name in names:
            for row in np.flatnonzero(np.isnan(self[name]))[:1]:
                raise self.error(row, f"this row has no value of {name}", "fill it in, or delete the row")


def read_csv(
    content: bytes,
    name: str,
    wanted: Sequence[str],
    required: Sequence[str] = (),
    legacy: bool = False,
    in_si: bool = False,
) -> Columns:
    """Those of the wanted columns that the file has, without empty rows. The `required` must be there, and full."""
    columns = _named(CsvReader(content, name, legacy, in_si), list(dict.fromkeys([*wanted, *required])), required)
    columns.require_full(required)
    return columns


def _named(reader: CsvReader, wanted: Sequence[str], required: Sequence[str]) -> Columns:
    header = reader.header(wanted)
    positions = reader.positions(header, wanted)
    if missing := [name for name in (required if positions else wanted) if name not in positions]:
        fix = "name the columns in a row above the numbers, with units only if the spec has units or says `units SI`"
        raise reader.error(header.line, f"no column is named {' or '.join(missing)}", fix)
    for cell in header.cells:
        stem = re.split(r"[(\[/]", cell)[0].strip().casefold()
        for name in (name for name in wanted if name not in positions and name.casefold() == stem != cell.casefold()):
            raise reader.error(
                header.line,
                f"the column {cell!r} would be ignored",
                f"name it {name}, without units; or add `units SI` to the spec",
            )
    return Columns(reader, header, positions)


def read_table(
    content: bytes, name: str, input: str, output: str, *, legacy: bool = False, in_si: bool = False
) -> "Table":
    """`output` against `input`. A file of just two columns may call them anything, or nothing."""
    reader, names = CsvReader(content, name, legacy, in_si), [input, output]
    if input == output:
        raise reader.error(1, f"a table needs two different columns, and both are given as {input}")
    if len(reader.positions(reader.header(names), names)) < 2 and (header := reader.pair()):
        named, (first, second) = reader.positions(header, names), header.filled
        if named.get(input) == second or named.get(output) == first:
            first, second = second, first
        columns = Columns(reader, header, {input: first, output: second})
    else:
        columns = _named(reader, names, names)
    columns.require_full([input])
    at, values = columns[input], columns[output]
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[np.argsort(at[rows], kind="stable")]
    repeated = np.diff(at[rows], prepend=-np.inf) == 0
    for number in np.flatnonzero(repeated & (values[rows] != np.roll(values[rows], 1)))[:1]:
        message = f"line {columns.lines[rows[number - 1]]} gives another {output} for {input} = {at[rows[number]]:.12g}"
        raise columns.error(rows[number], message, "keep one of the two rows")
    if (~repeated).sum() < 2:
        raise columns.error(0, f"a table needs {output} at two or more values of {input}")
    return Table(
        name,
        input,
        output,
        at[rows[~repeated]],
        values[rows[~repeated]],
        legacy,
        tuple(map(columns.dimensions.get, names)),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The curve through `values` at the increasing `points`. `input` and `output` name the file's columns."""

    name: str
    input: str
    output: str
    points: Array
    values: Array
    is_plain_spline: bool = False
    dimensions: tuple[Dimension | None, ...] = (None, None)

    @property
    def low(self) -> float:
        return float(self.points[0])

    @property
    def high(self) -> float:
        return float(self.points[-1])

    def __call__(self, values: ArrayLike, order: int = 0) -> Array:
        """The function or a derivative. NaN outside [low, high], unless only by rounding."""
        values = np.asarray(values, dtype=float)
        nearest = np.clip(values, self.low, self.high)
        slack = 1e-9 * (self.high - self.low) + 32 * np.spacing(np.abs(nearest))
        return np.where(np.abs(values - nearest) <= slack, self._curve(nearest, order), np.nan)

    def bounds(self, low: ArrayLike, high: ArrayLike, order: int = 0) -> tuple[Array, Array]:
        """The least and greatest of the function or a derivative, to rounding, on the table's part of each interval."""
        low, high = np.clip(np.array(np.broadcast_arrays(low, high), float), self.low, self.high)
        least, greatest = self._curve.bounds(np.ravel(low), np.ravel(high), order)
        return least.reshape(np.shape(low)), greatest.reshape(np.shape(low))

    @cached_property
    def breaks(self) -> Array:
        """The inner rows at which the curve is far from smooth, in order. Smooth data have none."""
        return self._curve.breaks()

    @cached_property
    def _curve(self) -> "Curve":
        from pdesym.problem.interpolation import monotone, spline

        return (spline if self.is_plain_spline else monotone)(self.points, self.values)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.points.tobytes() + self.values.tobytes()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {self.input!r}, {self.output!r}, {self.is_plain_spline}, {self._digest})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))
