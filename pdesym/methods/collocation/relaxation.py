"""The natural relaxation of a steady problem: each diffusive equation gets the time derivative that makes it parabolic.

A solution is stable if no eigenvalue of that evolution, linearised about it, has a positive real part.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Kernel
from pdesym.methods.collocation.adaptation import adapt, residual_of
from pdesym.methods.collocation.fitting import TimeSlab, sampler_for, threads_for
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.linearised import Coefficients, Dispersion, coefficients
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import CollocationPoints

RATE = sp.Symbol("[rate]", real=True)
"""One over the step in pseudo-time."""
KRYLOV = 30
"""Arnoldi steps. They find an eigenvalue a hundred times as far from the shift as the nearest, if on its other side."""
SPURIOUS = 0.3
"""A Ritz pair that leaves this part of its own equations unmet belongs to the discretisation."""
STEPS = 60
ROUGH = 1e-3
"""The residual of a step in pseudo-time, and the change in one at which Newton's method takes over."""
DOUBLING = 0.5
"""A step times the rate of growth. Past 1, an implicit Euler step would reverse a growing mode."""


@dataclass(frozen=True)
class Mode:
    """A growing perturbation, of unit root mean square."""

    rate: complex
    theta: Tensor


@dataclass(frozen=True)
class Inertia:
    """The derivative of a field whose rate of change, times `sign`, is added to an equation."""

    field: int
    index: tuple[int, ...]
    sign: float


def _inertias(tables: Coefficients, dimension: int) -> dict[int, Inertia]:
    """By equation. Each goes with the field that it differentiates most; one of first order is a constraint."""
    candidates = []
    pure = {index: table for index, table in tables.items() if len(set(index)) == 1}
    for row, field in {tuple(pair) for table in pure.values() for pair in np.argwhere(table.any(0)).tolist()}:
        order = max(len(index) for index, table in pure.items() if table[:, row, field].any())
        leading = np.concatenate([table[:, row, field] for index, table in pure.items() if len(index) == order])
        is_definite = abs(np.sign(leading).sum()) > 0.8 * np.count_nonzero(leading)
        if is_definite and order > 1 and (order % 2 == 0 or dimension == 1):
            sign = (-1) ** (order // 2) * float(np.sign(np.sign(leading).sum()))
            candidates.append(((-order, row != field, row, field), Inertia(field, (0,) * (order % 2), sign)))
    found: dict[int, Inertia] = {}
    for (_, _, row, field), inertia in sorted(candidates, key=lambda candidate: candidate[0]):
        if row not in found and all(other.field != field for other in found.values()):
            found[row] = inertia
    return found


class Relaxation(Context):
    """One implicit Euler step from `previous`, as a steady problem of its own."""

    def __init__(self, context: Context, solution: Chebyshev) -> None:
        vars(self).update(vars(copy(context)))
        self.previous, self.rate, self.terms = solution, 0.0, list(context.terms)
        self._masses: dict[int, tuple[list[sp.Symbol], Kernel]] = {}
        self._frozen: list[tuple[list[CompiledTerm], Array, dict[int, Inertia]]] = []
        problem, interior = context.problem, [t for t in context.equations if t.term.role == "interior"]
        for place in dict.fromkeys(t.term.place for t in interior):
            terms = [t for t in interior if t.term.place == place]
            x = places.sample(problem, place, 24, np.random.default_rng(0)).x
            inertias = _inertias(coefficients(terms, solution, x), len(problem.space))
            self._frozen.append((terms, x, inertias))
            rows = iter(range(sum(t.kernel.rows for t in terms)))
            for compiled in terms:
                self._add(compiled, [inertias.get(next(rows)) for _ in compiled.term.residuals])

    def _add(self, compiled: CompiledTerm, inertias: list[Inertia | None]) -> None:
        problem, number = self.problem, self.terms.index(compiled)
        masses = [
            i.sign * problem.fields[i.field].function.diff(problem.symbols[0], len(i.index)) if i else sp.S.Zero
            for i in inertias
        ]
        if any(inertias):
            before = [sp.Symbol(f"[previous {row}]", real=True) for row in range(len(masses))]
            residuals = tuple(r + RATE * (m - b) for r, m, b in zip(compiled.term.residuals, masses, before))
            watched = (*masses, *compiled.watched)
            self.terms[number] = CompiledTerm(replace(compiled.term, residuals=residuals), problem, watched)
            self._masses[number] = before, Kernel(problem, masses)

    @property
    def exists(self) -> bool:
        return bool(self._masses)

    @property
    def may_stray(self) -> bool:
        return False

    def objective(
        self, network: Any, samples: Sequence[CollocationPoints], *arguments: Any, **keywords: Any
    ) -> Objective:
        samples = list(samples)
        for number, (before, masses) in self._masses.items():
            if len((rows := samples[number]).cell):
                x = np.column_stack([rows.inputs[symbol] for symbol in self.problem.symbols])
                inputs = dict(zip(before, self.previous.evaluate(self.problem, masses, x).cpu().numpy()))
                samples[number] = replace(rows, inputs=rows.inputs | inputs | {RATE: np.full(len(x), self.rate)})
        return super().objective(network, samples, *arguments, **keywords)

    def local_rate(self, state: Chebyshev) -> float:
        """The fastest growth that the frozen coefficients allow at some point."""
        extent, rates = np.ptp(self.problem.bounds, axis=0), [0.0]
        for terms, x, inertias in self._frozen:
            tables, time = coefficients(terms, state, x), len(extent)
            if not inertias or not tables:
                continue
            for row, inertia in inertias.items():
                table = tables.setdefault((*inertia.index, time), np.zeros_like(next(iter(tables.values()))))
                table[:, row, inertia.field] = inertia.sign
            used = np.flatnonzero(np.any([table.any((0, 1)) for table in tables.values()], 0))
            if len(used) == sum(t.kernel.rows for t in terms):
                longest = np.tile(np.append(1 / extent, 1), (len(x), 1))
                tables = {index: table[:, :, used] for index, table in tables.items()}
                rates.append(Dispersion(tables, time, 1.0).greatest(longest, 1e3 * longest).max())
        return float(max(rates))

    def slowest_rate(self, state: Chebyshev) -> float:
        """At which the longest wave diffuses."""
        extent, rates = np.ptp(self.problem.bounds, axis=0), []
        for terms, x, inertias in self._frozen:
            for index, table in coefficients(terms, state, x).items():
                for row, inertia in inertias.items() if len(index) > 1 else ():
                    wave = (np.pi / extent[list(index)]).prod() / (np.pi / extent[list(inertia.index)]).prod()
                    rates.append(wave * float(np.abs(table[:, row, inertia.field]).mean()))
        return min(filter(None, rates), default=1.0)

    def growing_mode(self, solution: Chebyshev) -> Mode | None:
        """The fastest one that is found near zero, or else near the greatest local rate."""
        with threads(threads_for(self, solution)):
            mode, nearest = self._arnoldi(solution, 0.0)
            if (shift := self.local_rate(solution)) > 10 * nearest:
                mode = self._arnoldi(solution, 1.1 * shift)[0] or mode
        return mode

    def _arnoldi(self, solution: Chebyshev, shift: float) -> tuple[Mode | None, float]:
        """Shifted and inverted, on J v + rate M v = 0. Also gives the distance from the shift to the nearest rate."""
        self.previous, self.rate = solution, shift
        samples = self.sample(solution.mesh, sampler_for(self, solution, "training"))
        objective = self.objective(solution, samples, kind=self.kind_for(solution.mesh))
        system = Linearisation(objective.start, self.like.new_ones(len(self.terms)), self.monitor.tick)
        if not system.is_regular:
            return None, np.inf

        def masses(theta: Tensor) -> Tensor:
            state = objective.evaluate(theta)
            rows = [
                b.weighted(torch.stack(reading.values[len(r) : 2 * len(r)]) * b.weight)
                if b.term in self._masses
                else torch.zeros_like(r)
                for b, r, reading in zip(objective.batches, state.residuals, state.evaluations)
            ]
            return system.flat(replace(state, residuals=rows))

        def inverted(v: Tensor) -> Tensor:
            self.monitor.tick()
            return system.preconditioner(system.transposed(masses(v) - offsets))

        offsets = masses(torch.zeros_like(solution.theta))
        start = inverted(self.like.new_tensor(self.rng.normal(size=len(solution.theta))))
        basis, hessenberg = (start / start.norm())[None], np.zeros((KRYLOV + 1, KRYLOV))
        for count in range(1, KRYLOV + 1):
            v = inverted(basis[-1])
            for _ in range(2):
                along = basis @ v
                hessenberg[:count, count - 1], v = (
                    hessenberg[:count, count - 1] + along.cpu().numpy(),
                    v - along @ basis,
                )
            hessenberg[count, count - 1] = length = float(v.norm())
            if not length > 1e-10 * np.abs(hessenberg).max():
                break
            basis = torch.cat([basis, v[None] / length])
        inverses, mixes = np.linalg.eig(np.nan_to_num(hessenberg[:count, :count]))
        distances = 1 / np.where(inverses == 0, 1e-300, inverses).astype(complex)
        mass, nearest = MassMatrix(self, solution, sampler_for(self, solution, "mass")), float(np.abs(distances).min())
        for number in np.argsort(distances.real)[: int((distances.real < shift).sum())]:
            distance, mix = complex(distances[number]), mixes[:, number]
            real, imaginary = (basis.new_tensor(part.copy()) @ basis[:count] for part in (mix.real, mix.imag))
            image = torch.complex(system.times(real), system.times(imaginary))
            gap = torch.view_as_real(
                image - distance * torch.complex(masses(real) - offsets, masses(imaginary) - offsets)
            )
            image = torch.view_as_real(image).flatten()
            misfit = (system.dot(gap.flatten(), gap.flatten()) / max(system.dot(image, image), 1e-300)) ** 0.5
            if misfit < SPURIOUS and shift - distance.real > (misfit**2 + 1e-6) * abs(distance):
                return Mode(shift - distance, real / mass.values(real).norm()), nearest
        return None, nearest

    def relaxed(self, start: Chebyshev, growth: float) -> Chebyshev | None:
        """Where the evolution from `start` comes to rest, if it does: pseudo-transient continuation.

        Steps lengthen as the motion slows (switched evolution relaxation), and follow its growth while it speeds up.
        """
        self.previous, self.rate = start, max(growth, self.local_rate(start)) / DOUBLING
        x = places.sample(self.problem, Place(), 512, np.random.default_rng(0)).x
        fields, first, before = len(self.problem.fields), self.rate, None
        for _ in range(STEPS):
            step = adapt(self, (self.previous,), TimeSlab(), ROUGH, None, lambda fit: None)
            change = (step.network.values(fields, x) - self.previous.values(fields, x)).cpu().numpy()
            sizes = step.network.scales.size[:, None]
            velocity, earlier = change * self.rate / sizes, None if before is None else before / sizes
            is_reversed = earlier is not None and np.vdot(velocity, earlier) < -0.5 * _length(velocity) * _length(
                earlier
            )
            if not step.settled or residual_of(self, step) > 10 * ROUGH or is_reversed:
                self.rate, before = 4 * self.rate, None
                if self.rate > 1e3 * first:
                    return None
                continue
            gain = 1.0 if earlier is None else _length(velocity) / _length(earlier)
            self.previous, before = step.network, change * self.rate
            if gain < 0.5 and _length(change / sizes) < ROUGH * change.size**0.5:
                return self.previous
            self.rate *= float(np.clip((1 - 1 / gain) / DOUBLING if gain > 1 else 0.8 * gain, 1 / 3, 2)) ** (
                earlier is not None
            )
        return None


def _length(values: Array) -> float:
    return max(float(np.linalg.norm(values)), 1e-300)
