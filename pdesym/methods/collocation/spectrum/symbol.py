"""The pencil with its coefficients frozen at points, and the eigenvalues that it gives to plane waves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdesym.arrays import Array, Complexes
from pdesym.compiler.kernels import Index
from pdesym.compiler.quadrature import Inputs, point_inputs
from pdesym.methods.collocation.least_squares import Samples
from pdesym.methods.collocation.spectrum.pencil import HUGE
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.solver.context import Context
from pdesym.solver.linearised import coefficients
from pdesym.symbolic.nodes import normal
from pdesym.training.objective import CompiledTerm
from pdesym.training.sampling import CollocationPoints

WAVES = 2.0 ** np.arange(0, 24.5, 0.5)
"""Wavenumbers, in half waves over the range of a coordinate."""
EQUAL, REPEATED = 1e-9, 1e-6
"""Relative differences that are only rounding: it leaves about the root of the precision in a repeated eigenvalue."""
UNBOUNDED = 1.2
"""An eigenvalue that grows by this factor as the wavenumber doubles does so without bound."""


@dataclass(frozen=True)
class Symbol:
    """A complex field counts as one, with complex coefficients."""

    indices: list[Index]
    table: Complexes
    """[point, derivative, A or B, row, field]"""

    @classmethod
    def of(cls, context: Context, terms: Sequence[CompiledTerm], inputs: Inputs, across: bool = False) -> "Symbol":
        parts, x = len(context.guesses), points_of(context.problem, inputs)
        values = context.like.new_tensor(np.outer([0, HUGE], np.eye(parts)[0]))
        models = (replace(context.flat, unknowns=value) for value in values)
        a, moved = (coefficients(terms, model, x, inputs, across) for model in models)
        shape = len(x), len(a), 2, sum(t.kernel.rows for t in terms)
        table = np.zeros((*shape, len(context.problem.fields)))
        for number, index in enumerate(a):
            table[:, number] = np.stack([a[index], (a[index] - moved[index]) / HUGE], 1)
        table = table.reshape(*shape, len(context.problem.fields) // parts, parts)
        return cls(list(a), table @ np.array([1, -1j])[:parts])

    @classmethod
    def inside(cls, context: Context, x: Array) -> "Symbol":
        """Of the interior equations, each zero at the points where it does not hold."""
        terms = [t for t in context.terms if t.term.role == "interior"]
        symbol = cls.of(context, terms, point_inputs(context.problem, x))
        ends = np.cumsum([t.kernel.rows for t in terms])
        for t, end in zip(terms, ends):
            if t.term.place != Place():
                symbol.table[~places.covers(context.problem, t.term.place, x, 0), :, :, end - t.kernel.rows : end] = 0
        return symbol

    def take(self, points: np.ndarray) -> "Symbol":
        return Symbol(self.indices, self.table[points])

    def extremes(self, groups: np.ndarray) -> np.ndarray:
        """A few points of each group: those where some coefficient is least or largest."""
        flat = self.table.reshape(len(groups), -1).T
        columns = np.concatenate([flat.real, flat.imag])
        starts = np.flatnonzero(np.diff(np.sort(groups), prepend=-1))
        orders = [np.lexsort([column, groups]) for column in (groups, *columns[np.ptp(columns, axis=1) > 0])]
        return np.unique([order[[starts, starts - 1]] for order in orders])

    def along(self, direction: Array) -> Complexes:
        """[point, order, A or B, row, field], for functions of the distance along a direction."""
        result = np.zeros((len(self.table), 1 + max(map(len, self.indices), default=0), *self.table.shape[2:]), complex)
        for number, index in enumerate(self.indices):
            result[:, len(index)] += direction[list(index)].prod() * self.table[:, number]
        return result

    def waves(self, problem: Problem) -> Complexes:
        """The eigenvalues of plane waves as [point, line, wave, branch]. NaN for a branch at infinity."""
        distinct, numbers = np.unique(self.table, axis=0, return_inverse=True)
        directions = lines(problem) * np.pi / np.ptp(problem.bounds, axis=0)
        tables = np.stack([Symbol(self.indices, distinct).along(direction) for direction in directions], 1)
        powers = (np.outer([1j, -1j], WAVES)[:, :, None]) ** np.arange(tables.shape[2])
        a, b = np.einsum("plomrf,sko->mplksrf", tables, powers)
        scale = balance(a)
        a, b, adjoint = scale * a, scale * b, (scale * a).conj().swapaxes(-1, -2)
        factors = np.linalg.eigvals(np.linalg.solve(adjoint @ a + 1e-15 * np.eye(a.shape[-1]), adjoint @ b))
        is_finite = np.abs(factors) > REPEATED * np.abs(factors).max(-1, keepdims=True)
        values = np.where(is_finite, 1 / np.where(is_finite, factors, 1), np.nan)
        values = np.take_along_axis(values, np.argsort(np.abs(values)), -1)
        return np.asarray(values.reshape(*values.shape[:3], -1)[numbers.ravel()])


def lines(problem: Problem) -> Array:
    """The wave vectors' directions: each axis, and a diagonal."""
    axes = np.eye(len(problem.symbols))
    return np.vstack([axes, axes.mean(0) ** 0.5]) if len(axes) > 1 else axes


def balance(a: np.ndarray) -> Array:
    """Factors for a stack of matrices that undo the units of their rows and columns, by Curtis and Reid's scaling."""
    sizes, present = np.abs(a), a != 0
    logs, factors = np.log(np.where(present, sizes, 1)), np.zeros(a.shape)
    for axis in (-1, -2) * (20 if a.shape[-1] > 1 else 0):
        factors -= ((logs + factors) * present).sum(axis, keepdims=True) / present.sum(axis, keepdims=True).clip(1)
    largest = (sizes * np.exp(factors)).max(-1, keepdims=True)
    return np.asarray(np.exp(factors) / np.where(largest > 0, largest, 1))


def points_of(problem: Problem, inputs: Inputs) -> Array:
    return np.column_stack([inputs[symbol] for symbol in problem.symbols])


def interior_points(context: Context, samples: Samples) -> tuple[Array, np.ndarray]:
    """With their cells."""
    rows = [r for t, r in zip(context.terms, samples) if t.term.role == "interior"]
    return np.vstack([points_of(context.problem, r.inputs) for r in rows]), np.concatenate([r.cell for r in rows])


def outward(problem: Problem, compiled: CompiledTerm, rows: CollocationPoints) -> Array | None:
    """[point, axis]: the normal of a term's face, if it has one and has points."""
    term = compiled.term
    if not len(rows.cell) or term.role == "interior":
        return None
    if term.place.surface and not term.interface:
        return np.column_stack([rows.inputs[normal(x)] for x in problem.symbols])
    axes = [term.interface.axis] if term.interface else list(map(problem.symbols.index, term.place.fixed))
    if len(axes) != 1:
        return None
    at = rows.inputs[problem.symbols[axes[0]]]
    return np.outer(np.where(at == problem.bounds[0, axes[0]], -1.0, 1.0), np.eye(len(problem.symbols))[axes[0]])


@dataclass(frozen=True)
class Order:
    """Eigenvalues are counted toward `direction`, one of 1, -1, i and -i. Without one they are counted by size."""

    direction: complex | None

    def key(self, values: Complexes | complex) -> Array:
        """Infinite for NaN."""
        keys = np.abs(values) if self.direction is None else np.real(values * np.conj(self.direction))
        return np.asarray(np.where(np.isnan(keys), np.inf, keys))

    @classmethod
    def of(cls, context: Context, samples: Samples) -> "Order":
        """Where ever shorter waves take the spectrum: inside, and along a boundary that holds the eigenvalue."""
        problem, (x, cells) = context.problem, interior_points(context, samples)
        symbol, eigenvalue = Symbol.inside(context, x), problem.unknowns[0].symbol
        values = symbol.take(symbol.extremes(0 * cells)).waves(problem)
        last, before, middle = values[:, :, -1], values[:, :, -3], values[:, :, len(WAVES) // 4]
        grows, varies = np.abs(last) > UNBOUNDED * np.abs(before), np.abs(last - middle) > EQUAL * np.abs(last)
        steps, is_on_boundary = [*(last[grows] if grows.any() else (last - middle)[varies])], False
        for compiled, rows in zip(context.terms, samples):
            is_held = not compiled.term.interface and any(r.has(eigenvalue) for r in compiled.term.residuals)
            if is_held and (normals := outward(problem, compiled, rows)) is not None:
                is_on_boundary, symbol = True, Symbol.of(context, [compiled], rows.inputs)
                for point in symbol.extremes(0 * rows.cell) if len(problem.symbols) > 1 else ():
                    a, b = symbol.along(normals[point] * WAVES[-1] / np.ptp(problem.bounds))[point].sum(0)
                    steps += [step for step in [np.vdot(b, a)] if step]
        quarters = np.unique(np.round(np.angle(steps) / (np.pi / 2)).astype(int) % 4)
        if len(quarters) == 1:
            return cls([1, 1j, -1, -1j][quarters[0]])
        return cls(1 if not steps and (is_on_boundary or np.isfinite(last).any()) else None)
