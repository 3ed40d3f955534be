"""The CSV files that a spec names: observations for `data`, and measured functions for `table`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.language import domain, tensors
from pdesym.language.diagnostics import Mistake
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.problem import places
from pdesym.problem.record import Coordinate, Field, Observations, Place, Problem
from pdesym.problem.tables import Columns, Table, read_csv, read_table
from pdesym.symbolic.nodes import Opaque, Tabulated


def observations(scope: Scope, node: Node) -> Observations:
    """The rows that hold an observation, with a full column for every coordinate.

    A coordinate may be left out where no measured field depends on it, and is then the middle of its range.
    """
    path, content = scope.read(node)
    problem, fields = domain.geometry(scope), domain.fields(scope)
    names = [c.name for c in problem.coordinates]
    columns = read_csv(content, scope.shown(path), [*names, *fields], legacy=scope.legacy_files, in_si=scope.is_in_si)
    observed = {name: columns[name] for name in fields if name in columns and not np.isnan(columns[name]).all()}
    if not observed:
        raise Mistake(f"{path} holds no reading of a field", f"name a column after one of: {', '.join(fields)}")
    points = np.column_stack([columns.get(name, np.full(len(columns.lines), np.nan)) for name in names])
    filled = np.where(np.isnan(points), problem.bounds.mean(axis=0), points)
    problem = replace(problem, coordinates=tuple(map(_widened, problem.coordinates, filled.T)))
    for name in observed:
        _check_given(fields[name], columns, path)
        _check_inside(problem, fields[name], columns, filled)
    kept = ~np.isnan(list(observed.values())).all(axis=0)
    counts = ", ".join(f"{np.isfinite(values).sum():,} of {name}" for name, values in observed.items())
    scope.notes.append(Diagnostic(node.position, f"readings in {path}: {counts}", severity="note"))
    every = dict(zip(names, np.clip(filled, *problem.bounds).T)) | observed
    return Observations(path, {name: values[kept] for name, values in every.items()}, node.position, columns.dimensions)


def _widened(c: Coordinate, values: Array) -> Coordinate:
    """Readings may lie anywhere on the side of an end that is no finite constant."""
    ends = zip((c.low, c.high), (values.min() - 1, values.max() + 1))
    low, high = (float(end if end.is_number and end.is_finite else other) for end, other in ends)
    return replace(c, window=(low, high)) if c.window else c


def _check_given(field: Field, columns: Columns, path: str) -> None:
    for x in field.arguments:
        if x.name not in columns:
            raise Mistake(f"{path} has readings of {field.name}, but no column {x}", f"add a column named {x}")
        for row in np.flatnonzero(np.isnan(columns[x.name]) & ~np.isnan(columns[field.name]))[:1]:
            message = f"this reading of {field.name} has no value of {x}"
            raise columns.error(row, message, "fill it in, or delete the row")


def _check_inside(problem: Problem, field: Field, columns: Columns, points: Array) -> None:
    if not {c.symbol for c in problem.space} <= set(field.arguments):
        problem, field = replace(problem, shape=None), replace(field, region=None)
    inside = places.covers(problem, Place(inside=field.region), points, places.TYPED)
    outside = np.flatnonzero(~inside & ~np.isnan(columns[field.name]))
    for row in outside[:1]:
        point = ", ".join(f"{x} = {columns[x.name][row]:.12g}" for x in field.arguments)
        message = f"{point} is outside the domain" + f" of {field.name}" * bool(field.region)
        raise columns.error(row, message, f"rows outside it: {len(outside):,}; check the units, or delete them")


def tabulated(scope: Scope, nodes: Sequence[Node]) -> sp.Expr:
    """`table(file)` or `table(file, input, output)`, at the argument of the function that it defines."""
    function = scope.function
    if function is None or not function.parameters or len(function.parameters) > 1:
        raise Mistake("a table defines a function of one argument", 'write: let g(t) = table("inlet.csv")')
    if len(nodes) not in (1, 3) or any(node.only.kind != "STRING" for node in nodes):
        fix = 'write table("inlet.csv"), or name the two columns: table("log.csv", "time", "flow")'
        raise Mistake("these are not the arguments of table", fix)
    (parameter,) = function.parameters
    names = [node.text[1:-1] for node in nodes[1:]] or [parameter, function.name]

    def read() -> Table:
        path, content = scope.read(nodes[0])
        found = read_table(content, scope.shown(path), *names, legacy=scope.legacy_files, in_si=scope.is_in_si)
        return replace(found, name=path)

    table = scope.once(nodes[0], "table", nodes[0], read)
    argument = tensors.scalar(scope.local[parameter])
    if argument.has(sp.I):
        raise Mistake("a table takes real values only", "take re(...) or abs(...) first")
    return Tabulated(Opaque(table), argument, 0)
