"""A condition on the coordinates: where it holds, and the walls across which that changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags
from pdesym.geometry.implicit import Extrusion
from pdesym.geometry.walls import Walls
from pdesym.symbolic.numeric import evaluate


@dataclass(frozen=True, eq=False)
class Predicate:
    condition: sp.Basic
    symbols: tuple[sp.Symbol, ...]
    bounds: Array

    @cached_property
    def _relations(self) -> dict[sp.Rel, "LevelFunction"]:
        gaps = {relation: relation.lhs - relation.rhs for relation in sp.ordered(self.condition.atoms(sp.Rel))}
        return {relation: LevelFunction(gap, self.symbols, self.bounds) for relation, gap in gaps.items()}

    @cached_property
    def _logic(self) -> tuple[sp.Basic, dict[sp.Rel, sp.Symbol]]:
        names = {relation: sp.Dummy() for relation in self._relations}
        return self.condition.xreplace(names), names

    def holds(self, x: Array, slack: Array) -> Flags:
        """Two sides are equal where a step of `slack` could make them so: `x <= 0` holds there and `x < 0` does not."""
        logic, names = self._logic
        truths = {names[r]: np.isin(gap.sign(x, slack), _SIGNS[r.rel_op]) for r, gap in self._relations.items()}
        return evaluate(logic, truths).astype(bool)

    @cached_property
    def extrusions(self) -> list[Extrusion]:
        """An equality has none: it takes or leaves whole pieces of a surface."""
        gaps = [gap for relation, gap in self._relations.items() if relation.rel_op not in ("==", "!=") and gap.axes]
        return [Extrusion(gap.axes, gap.zeros) for gap in gaps]

    @cached_property
    def extent(self) -> Array:
        """A box that holds every point that meets the condition."""
        box = self.bounds.copy()
        for term in sp.And.make_args(self.condition):
            gap = self._relations.get(term)
            if gap and len(gap.axes) == 1 and term.rel_op not in ("==", "!=") and len(gap.zeros.faces):
                is_upper = (term.rel_op[0] == "<") == bool(gap.partials[0] > 0)
                corner = int(is_upper), gap.axes[0]
                box[corner] = (min if is_upper else max)(box[corner], gap.zeros.faces.flat[0])
        return box


_SIGNS = {"<": [-1], "<=": [-1, 0], "==": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1]}


class LevelFunction:
    """The left side of a relation less its right, as a function of the coordinates in `axes`."""

    def __init__(self, expression: sp.Expr, symbols: tuple[sp.Symbol, ...], bounds: Array) -> None:
        self.expression = expression
        self.axes = tuple(axis for axis, symbol in enumerate(symbols) if symbol in expression.free_symbols)
        self.symbols, self.box = [symbols[axis] for axis in self.axes], bounds[:, self.axes]

    def __call__(self, points: Array) -> Array:
        return np.asarray(evaluate(self.expression, dict(zip(self.symbols, points.T))) + np.zeros(len(points)))

    def sign(self, x: Array, slack: Array) -> Array:
        count = len(self.axes)
        moved = x[:, self.axes] + (np.eye(count + 1, count, -1) * slack[list(self.axes)])[:, None]
        values = self(moved.reshape((count + 1) * len(x), count)).reshape(count + 1, len(x))
        with np.errstate(invalid="ignore"):
            doubt = np.nansum(np.abs(values[1:] - values[0]), axis=0)
        return np.where(np.abs(values[0]) <= doubt, 0, np.sign(values[0]))

    @cached_property
    def partials(self) -> list[sp.Expr]:
        return [self.expression.diff(symbol) for symbol in self.symbols]

    @cached_property
    def zeros(self) -> Walls:
        """Exact walls for a sphere, a line, or a plane across an axis. Others are found numerically."""
        count = len(self.axes)
        none = Walls.none(count)
        numerical = replace(none, levels=(self,))
        if not self.expression.is_polynomial(*self.symbols):
            return numerical
        bends = sp.Matrix(self.partials).jacobian(self.symbols)
        if not bends[0].is_number or bends != bends[0] * sp.eye(count):
            return numerical
        origin = dict.fromkeys(self.symbols, 0)
        bend, value = float(bends[0]), float(self.expression.subs(origin))
        slope = np.array([part.subs(origin) for part in self.partials], dtype=float)
        if bend:
            centre = -slope / bend
            square = -2 * self(centre[None])[0] / bend
            return replace(none, spheres=np.array([[*centre, square**0.5]])) if square > 0 else none
        if count > 2 or not slope.all():
            return numerical
        if count == 1:
            return replace(none, faces=np.full((1, 2, 1), -value / slope[0]))
        given = int(np.argmin(np.abs(slope) * (self.box[1] - self.box[0])))
        ends = self.box.copy()
        ends[:, 1 - given] = -(value + slope[given] * ends[:, given]) / slope[1 - given]
        return replace(none, simplices=ends[None])
