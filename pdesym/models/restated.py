"""The solution of a problem's standard form, read as that of the problem as it was stated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import Model, StateDict
from pdesym.models.ranges import Partial
from pdesym.problem import places
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.rewriting import Standard
from pdesym.rewriting.optimality import solved_problem, values_of

SETTLED = 0.01
"""A picture of an infinite range ends where the fields are within this part of their variation from their limits."""


@dataclass(frozen=True, eq=False)
class Restated(Model):
    kind = "restated"
    standard: Standard
    fixed: Mapping[str, float]
    """The unknowns that were held at a value: by an optimisation, or at a bound."""
    inner: Model

    @cached_property
    def problem(self) -> Problem:
        """The one that `inner` solves."""
        return solved_problem(self.standard.problem, self.fixed)

    @cached_property
    def constants(self) -> Tensor:
        found = dict(zip((u.symbol.name for u in self.problem.unknowns), self.inner.constants.tolist())) | dict(
            self.fixed
        )
        return self.inner.constants.new_tensor([found[u.symbol.name] for u in self.standard.stated.unknowns])

    def expression(self, stated: sp.Expr) -> sp.Expr:
        """In terms of the inner model."""
        return self._held(self.standard.expression(stated))

    def _held(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace(values_of(self.standard.stated, self.fixed))

    def _read(self, expression: sp.Expr, x: Array) -> Array:
        """An expression in the inner model's terms."""
        return np.asarray(self.inner.evaluate(self.problem, [self._held(expression)], x)[0].cpu().numpy())

    def reference(self, x: Array) -> Array:
        """The inner model's points. Those that are outside the domain stay so, or are NaN."""
        found, symbols, maps = x.copy(), self.problem.symbols, self.standard.change.maps
        for axis in (axis for axis in reversed(range(len(symbols))) if symbols[axis] in maps and len(x)):
            own, (low, high), given = maps[symbols[axis]], self.problem.bounds[:, axis], x[:, axis]
            at = np.nan_to_num(found).clip(*self.problem.bounds)
            at[:, axis], stated = given, self.standard.stated.coordinates[axis]
            first, last = (
                float(e) if e.is_number else self._read(self.standard.expression(e), at)
                for e in (stated.low, stated.high)
            )
            slack = places.TYPED * np.ptp(self.standard.stated.bounds[:, axis])
            inner = np.where(
                given <= first,
                low,
                np.where(given >= last, high, self._read(own.inverse(symbols[axis], lambda end: end), at)),
            )
            found[:, axis] = np.where((given < first - slack) | (given > last + slack), np.nan, inner)
        return found

    def stated(self, name: str, values: Sequence[float]) -> list[float]:
        """A coordinate's own values, from its reference values. It must not move with another."""
        axis, x = (
            [c.name for c in self.problem.coordinates].index(name),
            np.tile(self.problem.bounds.mean(0), (len(values), 1)),
        )
        x[:, axis] = values
        return self._read(self.standard.expression(self.problem.symbols[axis]), x).tolist() if len(x) else []

    def reference_time(self, time: float) -> float:
        x = self.standard.stated.bounds.mean(0)[None]
        x[0, axis := len(self.problem.space)] = time
        return float(self.reference(x)[0, axis])

    def narrowest(self) -> Iterator[tuple[Coordinate, float]]:
        """Each finite range that moves, and its least width over its greatest. That is negative if its ends cross."""
        bounds, time = self.problem.bounds, self.standard.stated.time
        for c in (
            c for c in self.standard.stated.coordinates if c.window and not (c.low.is_infinite or c.high.is_infinite)
        ):
            x = places.scattered(self.problem, Place(), 256)
            if time:
                axis = len(self.problem.space)
                reach = self.inner.reach if isinstance(self.inner, Partial) and self.inner.reach else bounds[:, axis]
                x[:, axis] = np.linspace(reach[0], reach[1], len(x))
            widths = self._read(
                self.standard.expression(c.high - c.low), x[len(x) // 8 * self.problem.starts_as_a_point :]
            )
            if np.isfinite(widths).any():
                yield c, float(np.nanmin(widths) / np.nanmax(np.abs(widths)) - 1e-12)

    def windowed(self, problem: Problem) -> Problem:
        """With windows that show the solution."""
        return replace(
            problem,
            coordinates=tuple(replace(c, window=self._window(c)) if c.window else c for c in problem.coordinates),
        )

    def _window(self, c: Coordinate) -> tuple[float, float] | None:
        axis, inner = self.problem.symbols.index(c.symbol), self.problem
        lines = np.vstack([places.scattered(inner, Place(), 14), inner.bounds])
        shares = np.linspace(1e-3 * bool(c.low.is_infinite), 1 - 1e-3 * bool(c.high.is_infinite), 65)
        x = lines.repeat(len(shares), 0)
        x[:, axis] = np.tile(np.interp(shares, [0, 1], inner.bounds[:, axis]), len(lines))
        # A field that grows toward infinity has settled once its slope has.
        growing, fields = self.standard.change.growths, self.standard.stated.fields
        shown = (self.standard.expression(f.function.diff(c.symbol, int(f.name in growing))) for f in fields)
        values = np.array([self._read(expression, x) for expression in shown]).reshape(-1, len(lines), len(shares))
        kept = np.ones(len(shares), bool)
        for end, is_far in ((0, c.low.is_infinite), (-1, c.high.is_infinite)):
            gaps = np.nan_to_num(np.abs(values - values[:, :, [end]])).max(1)
            is_changing = (gaps > SETTLED * gaps.max(1, keepdims=True)).any(0) | (np.abs(shares - shares[~end]) < 0.1)
            reached = np.logical_or.accumulate(is_changing[:: 1 if end == 0 else -1])[:: 1 if end == 0 else -1]
            kept &= (reached & (np.abs(shares - shares[end]) > 0.15)) | (not is_far)
        along = self._read(self.standard.expression(c.symbol), x).reshape(len(lines), -1)[:, kept]
        along = along[np.isfinite(along)]
        return (float(along.min()), float(along.max())) if len(along) and np.ptp(along) else c.window

    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        stated = self.standard.stated

        def written(d: Derivative) -> sp.Expr:
            field = stated.fields[d.field].function
            return sp.Add(
                *(
                    c * (sp.Derivative(field, *(stated.symbols[a] for a in index)) if index else field)
                    for index, c in d.parts
                )
            )

        return self.evaluate(stated, list(map(written, derivatives)), x.detach().cpu().numpy())

    @property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.standard.stated.bounds[None], self.inner.quadrature.order)

    @property
    def coverage(self) -> float:
        return self.inner.coverage

    def evaluate(self, problem: Problem, expressions: Sequence[sp.Expr] | Kernel, x: Array) -> Tensor:
        if isinstance(expressions, Kernel):
            return super().evaluate(problem, expressions, x)
        points = self.reference(x)
        values = self.inner.evaluate(self.problem, list(map(self.expression, expressions)), np.nan_to_num(points))
        return values.masked_fill(torch.as_tensor(np.isnan(points).any(1), device=values.device), torch.nan)

    def describe(self) -> str:
        return self.inner.describe()

    def state(self) -> StateDict:
        choices = {"parameters": dict(self.standard.parameters), "fixed": dict(self.fixed)}
        return {"kind": self.kind, **choices, "inner": self.inner.state()}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        standard = Standard(problem, state["parameters"])
        return cls(
            standard, state["fixed"], Model.restore(state["inner"], solved_problem(standard.problem, state["fixed"]))
        )
