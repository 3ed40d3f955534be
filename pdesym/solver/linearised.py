"""The equations linearised about a solution and frozen at a point: their coefficients, and how fast a wave grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from pdesym.arrays import Array, Complexes
from pdesym.compiler.binding import reader
from pdesym.compiler.kernels import Index
from pdesym.compiler.quadrature import Inputs, point_inputs
from pdesym.models.base import Model
from pdesym.problem.terms import ACROSS
from pdesym.training.objective import CompiledTerm

Coefficients = dict[Index, Array]
"""By derivative: what multiplies it, as [point, equation, field]."""

SHIFTS = (0.83 + 0.57j, -0.41 + 1.13j)
"""Roots are found relative to each of two arbitrary points. The infinite ones that constraints add then disagree."""
BAND = 1000.0
"""How many times shorter than the resolved waves a growing one is looked for."""
DEFINITE = 0.8
"""A coefficient has a sign if the mean of its signs exceeds this: it may turn at a few points of a rough solution."""


def coefficients(
    terms: Sequence[CompiledTerm], model: Model, x: Array, inputs: Inputs | None = None, across: bool = False
) -> Coefficients:
    """Integrals, and values taken elsewhere, are left out. A face has more `inputs`, and an interface two sides."""
    found: Coefficients = {}
    shape, first = (len(x), sum(t.kernel.rows for t in terms), len(terms[0].problem.fields)), 0
    for compiled in terms:
        kernel, fields = compiled.kernel, compiled.problem.fields
        bound = model.bind(kernel, inputs or point_inputs(compiled.problem, x), 1.0)
        read = [(d, location.substitutions) for location in kernel.locations for d in location.derivatives]
        # A field with fewer arguments is always read elsewhere: along the coordinates that it lacks.
        is_here = [[to for s, to in at if s in fields[d.field].arguments] == [ACROSS] * across for d, at in read]
        partials = bound.partials(bound.evaluate(reader(model.differentiate), model.constants))
        for (row, column), slope in partials.items():
            if column < len(read) and is_here[column]:
                derivative, values = read[column][0], slope.nan_to_num(0, 0, 0).cpu().numpy()
                for index, factor in derivative.parts:
                    found.setdefault(index, np.zeros(shape))[:, first + row, derivative.field] += factor * values
        first += kernel.rows
    return found


@dataclass(frozen=True)
class Inertia:
    """The derivative of a field whose rate of change, times `sign`, is added to an equation."""

    field: int
    index: tuple[int, ...]
    sign: float


def natural_inertias(tables: Coefficients, dimension: int) -> dict[int, Inertia]:
    """By equation. Each goes with the field that it differentiates most; one of first order is a constraint."""
    candidates = []
    pure = {index: table for index, table in tables.items() if len(set(index)) == 1}
    for row, field in {tuple(pair) for table in pure.values() for pair in np.argwhere(table.any(0)).tolist()}:
        order = max(len(index) for index, table in pure.items() if table[:, row, field].any())
        leading = np.concatenate([table[:, row, field] for index, table in pure.items() if len(index) == order])
        is_definite = abs(np.sign(leading).sum()) > DEFINITE * np.count_nonzero(leading)
        if is_definite and order > 1 and (order % 2 == 0 or dimension == 1):
            sign = (-1) ** (order // 2) * float(np.sign(np.sign(leading).sum()))
            candidates.append(((-order, row != field, row, field), Inertia(field, (0,) * (order % 2), sign)))
    found: dict[int, Inertia] = {}
    for (_, _, row, field), inertia in sorted(candidates, key=lambda candidate: candidate[0]):
        if row not in found and all(other.field != field for other in found.values()):
            found[row] = inertia
    return found


@dataclass(frozen=True)
class Dispersion:
    """The dispersion relation of a square system, for waves exp(z s / duration + i k.x), with s along `axis`."""

    coefficients: Coefficients
    axis: int
    duration: float

    @property
    def across(self) -> list[int]:
        return sorted({axis for index in self.coefficients for axis in index} - {self.axis})

    def greatest(self, lowest: Array, highest: Array) -> Array:
        """At each point: the greatest Re z, for wave vectors [point, axis] from `lowest` up to `highest`.

        They run along each axis, and along the diagonal. A peak between two of them is climbed.
        """
        if not self.across:
            return self._exponents(lowest[:, None])[:, 0]
        lines = np.eye(lowest.shape[1])[self.across]
        found = np.full(len(lowest), -np.inf)
        for line in [*lines, lines.sum(0)] if len(lines) > 1 else lines:
            low, high = np.zeros(len(lowest)), np.ones(len(lowest))
            for count in (20, 9, 9, 9):
                steps = np.linspace(low, high, count).T
                z = self._exponents(line * lowest[:, None] * (highest / lowest)[:, None] ** steps[:, :, None])
                found = np.maximum(found, z.max(1))
                is_peak = z[:, 1:-1] > np.maximum(z[:, :-2], z[:, 2:]) + 1e-3
                if not is_peak.any():
                    break
                peak, points = np.where(is_peak, z[:, 1:-1], -np.inf).argmax(1), np.arange(len(z))
                low, high = steps[points, peak], steps[points, peak + 2]
        return found

    def _exponents(self, k: Array) -> Array:
        """The greatest Re z for wave vectors [point, wave, axis]."""
        top, size = max(index.count(self.axis) for index in self.coefficients), next(iter(self.coefficients.values()))
        powers = np.zeros((top + 1, *k.shape[:2], *size.shape[1:]), complex)
        for index, table in self.coefficients.items():
            wave = (1j * k[:, :, [axis for axis in index if axis != self.axis]]).prod(2)
            order = index.count(self.axis)
            powers[order] += wave[:, :, None, None] * table[:, None] / self.duration**order
        with np.errstate(all="ignore"):
            if top == size.shape[1] == 1:
                roots = (-powers[0] / powers[1])[..., 0]
            else:
                roots = _roots(powers, SHIFTS[0])
                if (doubted := (roots.real > 0).any(-1)).any():
                    gaps = np.abs(roots[doubted][:, :, None] - _roots(powers[:, doubted], SHIFTS[1])[:, None])
                    is_sure = np.fmin.reduce(gaps, 2) < 0.01 * np.maximum(roots[doubted].real, 1)
                    roots[doubted] = np.where(is_sure, roots[doubted], np.nan)
        return np.asarray(np.where(np.isfinite(roots), roots.real, -np.inf).max(-1, initial=-np.inf))


def _roots(powers: Complexes, shift: complex) -> Complexes:
    """The eigenvalues z of a matrix polynomial [power, ..., row, column], by its companion in 1 / (z - shift)."""
    top, size = len(powers) - 1, powers.shape[-1]
    taylor = [sum(comb(n, j) * shift ** (n - j) * powers[n] for n in range(j, top + 1)) for j in range(top + 1)]
    is_regular = np.linalg.slogdet(taylor[0])[0] != 0
    companion = np.zeros((*powers.shape[1:-2], top * size, top * size), complex) + np.eye(top * size, k=-size)
    lead = np.where(is_regular[..., None, None], taylor[0], np.eye(size))
    companion[..., :size, :] = -np.linalg.solve(lead, np.concatenate(taylor[1:], -1))
    inverses = np.linalg.eigvals(np.nan_to_num(companion, posinf=0, neginf=0))
    is_finite = np.abs(inverses) > 1e-14 * np.abs(inverses).max(-1, keepdims=True)
    return np.where(is_regular[..., None] & is_finite, shift + 1 / inverses, np.nan)
