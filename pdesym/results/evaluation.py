"""Expressions in a model's fields at a user's points. No field is ever read outside its domain: it is NaN there."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.binding import BoundKernel
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.errors import PdesymError
from pdesym.geometry.shapes import Shape
from pdesym.language import expression_text
from pdesym.models.base import Model
from pdesym.models.restated import Restated
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import expand_derivatives


class Evaluator:
    """Real scalar expressions by name, compiled once."""

    def __init__(self, problem: Problem, expressions: Mapping[str, sp.Expr]) -> None:
        self.problem, self.expressions = problem, expressions
        self._inner: dict[Restated, Evaluator] = {}

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.problem, list(self.expressions.values()))

    def arrays(self, model: Model, x: Array, refuse_outside: bool) -> Array:
        """The values at points [point, coordinate], as [expression, point]."""
        result, problem = np.full((len(self.expressions), len(x)), np.nan), self.problem
        given = x
        if isinstance(model, Restated):
            x, problem = model.reference(x), model.problem
        inside = np.flatnonzero(places.covers(problem, Place(), x, places.TYPED))
        if refuse_outside and len(inside) < len(x):
            raise OutsideError(self.problem, given, np.setdiff1d(np.arange(len(x)), inside))
        if isinstance(model, Restated):
            if model not in self._inner:
                self._inner[model] = Evaluator(problem, {k: model.expression(e) for k, e in self.expressions.items()})
            return self._inner[model].arrays(model.inner, x, False)
        size = 256 if self.kernel.integrals else 65_536
        for start in range(0, len(inside), size):
            rows = inside[start : start + size]
            result[:, rows] = self._chunk(model, np.clip(x[rows], *self.problem.bounds)).cpu().numpy()
        return result

    def tensors(self, model: Model, x: Tensor, refuse_outside: bool) -> Tensor:
        """The same, differentiable with respect to the points to any order."""
        values: Tensor = _Differentiable.apply(x, self, model, refuse_outside)  # type: ignore[no-untyped-call]
        return values

    @cached_property
    def slopes(self) -> "Evaluator":
        """Each expression's derivative along each coordinate in turn."""
        expanded = {name: expand_derivatives(expression) for name, expression in self.expressions.items()}
        slopes = {f"{name} {x}": e.diff(x) for name, e in expanded.items() for x in self.problem.symbols}
        return Evaluator(self.problem, slopes)

    def _chunk(self, model: Model, x: Array) -> Tensor:
        root = model.bind(self.kernel, point_inputs(self.problem, x))
        shaped = set(self.problem.symbols[: self.problem.shape.dimension] if self.problem.shape else ())

        def read(bound: BoundKernel, number: int) -> Tensor:
            location, points = bound.kernel.locations[number], bound.points[number]
            values = model.constants.new_full((len(location.derivatives), len(points)), torch.nan)
            groups: dict[tuple[Shape | None, ...], list[int]] = {}
            for row, derivative in enumerate(location.derivatives):
                field = self.problem.fields[derivative.field]
                moved_on_shape = location.substitutions and shaped <= set(field.arguments)
                shapes = (self.problem.shape if moved_on_shape else None, field.region) if bound is root else ()
                groups.setdefault(shapes, []).append(row)
            for limits, rows in groups.items():
                kept, at = _confined(self.problem, points, [shape for shape in limits if shape])
                if len(kept):
                    found = model.differentiate(
                        [location.derivatives[row] for row in rows], torch.as_tensor(at).to(values.device)
                    )
                    values[torch.tensor(rows)[:, None], torch.as_tensor(kept)] = found
            return values

        return torch.stack(root.evaluate(read, model.constants).values)


def _confined(problem: Problem, x: Array, shapes: list[Shape]) -> tuple[Ints, Array]:
    """The numbers of the points within the bounds and the shapes, and where to read each.

    A point on a shape's edge is read from just inside, since the cell across the edge may not hold the field.
    """
    low, high = problem.bounds + places.TYPED * np.outer([-1, 1], np.ptp(problem.bounds, axis=0))
    kept = np.flatnonzero(((x >= low) & (x <= high)).all(1))
    for shape in shapes:
        kept = kept[shape.contains(x[kept], places.TYPED)]
    x = x[kept]
    for shape in shapes:
        x = shape.just_inside(x, places.TYPED)
    return kept, x


class OutsideError(PdesymError):
    """Points were asked for that the domain does not hold. `rows` are their numbers, from 0."""

    def __init__(self, problem: Problem, x: Array, rows: Ints) -> None:
        point = ", ".join(f"{c.name} = {value:.9g}" for c, value in zip(problem.coordinates, x[rows[0]]))
        ranges = zip(problem.coordinates, x[rows[0]], *problem.bounds)
        broken = [
            f"{c.name} runs from "
            + (f"{expression_text(c.low)} to {expression_text(c.high)}" if c.window else f"{low:.9g} to {high:.9g}")
            for c, v, low, high in sorted(ranges, key=lambda entry: bool(entry[0].window))
            if c.window or not low <= v <= high
        ]
        self.rows = rows
        self.cause = f"{point} is outside the domain" + (f", where {broken[0]}" if broken else "'s shape")
        self.cause += f" ({len(rows):,} of the {len(x):,} points are outside)" if len(rows) > 1 else ""
        super().__init__(f'{self.cause}; pass outside="nan" to get NaN there')


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, evaluator: Evaluator, model: Model, refuse_outside: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.evaluator, ctx.model = evaluator, model
        return x.new_tensor(evaluator.arrays(model, x.detach().cpu().double().numpy(), refuse_outside))

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor, None, None, None]:
        (x,) = ctx.saved_tensors
        slopes = ctx.evaluator.slopes.tensors(ctx.model, x, False).view(len(cotangents), x.shape[1], len(x))
        # A field that is NaN outside its region must not spoil the gradients of the fields that are in use there.
        slopes = slopes.masked_fill(slopes.isnan() & (cotangents == 0)[:, None], 0)
        return (cotangents[:, None] * slopes).sum(0).T, None, None, None
