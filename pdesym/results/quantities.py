"""What is drawn or written: a field, or an expression that may be a vector or a matrix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.geometry.shapes import Shape
from pdesym.problem.record import Field, Problem
from pdesym.results.physical import velocity
from pdesym.results.run import Run

Values = dict[str, Array]


@dataclass(frozen=True)
class Quantity:
    name: str
    parts: Mapping[str, sp.Expr]
    """Its real components, by column name."""
    shape: tuple[int, ...] = ()
    """With none, several parts are those of a complex number."""
    unit: str = ""
    is_flow: bool = False

    @property
    def label(self) -> str:
        name = f"|{self.name}|" if len(self.parts) > 1 else self.name
        name = name if len(name) <= 40 else f"{name[:39]}…"
        return f"{name} [{self.unit}]" if self.unit else name

    @property
    def has_slopes(self) -> bool:
        return any(part.has(sp.Derivative) for part in self.parts.values())

    def size(self, values: Values) -> Array:
        """Its value, or the length of its parts."""
        parts = [values[name] for name in self.parts]
        return np.asarray(np.linalg.norm(parts, axis=0)) if parts[1:] else parts[0]

    def stacked(self, values: Values) -> Array:
        """[point, ...]"""
        found = np.stack([values[name] for name in self.parts], -1)
        return found.reshape(*found.shape[:-1], *self.shape)

    def scalars(self) -> list["Quantity"]:
        """Of a symmetric matrix, each entry once."""
        first = {expression: name for name, expression in [*self.parts.items()][::-1]}
        return [Quantity(name, {name: e}, (), self.unit) for name, e in self.parts.items() if first[e] == name]

    def region(self, problem: Problem) -> Shape | None:
        whole = sp.Tuple(*self.parts.values())
        return next((f.region for f in problem.fields if f.region and whole.has(f.function)), None)


def parts_of(quantities: Sequence[Quantity]) -> dict[str, sp.Expr]:
    return {name: expression for quantity in quantities for name, expression in quantity.parts.items()}


def of_field(problem: Problem, field: Field) -> Quantity:
    return Quantity(field.name, {field.name: field.function}, (), problem.units.get(field.name, ""))


def of_flow(problem: Problem) -> list[Quantity]:
    fields = [field for name in velocity(problem).values() for field in problem.fields if field.name == name]
    parts, unit = {f.name: f.function for f in fields}, problem.units.get(fields[0].name, "") if fields else ""
    return [Quantity("velocity", parts, (len(parts),), unit, True)] if fields else []


def of_expression(solution: Run, text: str) -> Quantity:
    """From `EXPR` or `NAME = EXPR`. A name takes the place of the text, and keeps what tells the components apart."""
    match = re.fullmatch(r"\s*([^\W\d]\w*)\s*=(?!=)(.*)", text, re.DOTALL)
    text = match[2] if match else text
    parts = solution.vocabulary.components(text)
    stem = solution.vocabulary.spelling(text)
    shape = tuple(int(n) + 1 for n in re.findall(r"\[(\d+)\]", [*parts][-1][len(stem) :]))
    name = match[1] if match else stem
    return Quantity(
        name, {name + key[len(stem) :]: e for key, e in parts.items()}, shape, solution.vocabulary.unit(text)
    )


def vector(solution: Run, option: str, text: str) -> Quantity:
    found, count = of_expression(solution, text), len(solution.problem.space)
    if len(found.shape) != 1 or not count <= len(found.parts) == found.shape[0] <= 3:
        raise PdesymError(f"{option} takes a real vector with a component for each space coordinate, such as [u, v]")
    return replace(found, parts={f"{option} {name}": e for name, e in found.parts.items()})


def written(solution: Run, expressions: Sequence[str]) -> list[Quantity]:
    """For a file: these, or else the fields."""
    found = [of_expression(solution, text) for text in expressions]
    names = [*(c.name for c in solution.problem.coordinates), *(name for q in found for name in q.parts)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise PdesymError(f"two columns would be named {twice[0]}; give the expression another name, as in a = ...")
    return found or [of_field(solution.problem, field) for field in solution.problem.fields]


def real_tensors(quantity: Quantity) -> Iterator[Quantity]:
    """Itself, or its real and its imaginary part."""
    if len(quantity.parts) == np.prod(quantity.shape, dtype=int):
        yield quantity
        return
    for end in ("_re", "_im"):
        stems = dict.fromkeys(re.sub("_(re|im)$", "", name) for name in quantity.parts)
        parts = {
            s + end: quantity.parts.get(s + end, quantity.parts.get(s, 0) * sp.S(int(end == "_re"))) for s in stems
        }
        yield replace(quantity, name=quantity.name + end, parts=parts)
