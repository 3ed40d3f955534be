"""The natural relaxation of a steady problem: each diffusive equation gets the time derivative that makes it parabolic.

A solution is stable if no eigenvalue of that evolution, linearised about it, has a positive real part.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import TINY, Array
from pdesym.compiler.kernels import Kernel
from pdesym.methods.collocation.amplification import BAND
from pdesym.methods.collocation.fitting import threads_for
from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS, LeastSquares, Samples, sampler_for
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.methods.collocation.sparse import refiner_for
from pdesym.methods.collocation.start import first_guess, first_mesh
from pdesym.methods.collocation.steady import Steady, SteadyFitter
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.constant import Constant
from pdesym.models.network import Network
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.estimate import distance
from pdesym.solver.linearised import Dispersion, Inertia, coefficients, natural_inertias
from pdesym.solver.method import Mode
from pdesym.training.krylov import by_rows, krylov_space
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import CompiledTerm, Objective

RATE = sp.Symbol("[rate]", real=True)
"""One over the step in pseudo-time."""
KRYLOV = 30
"""Arnoldi steps. They find an eigenvalue a hundred times as far from the shift as the nearest, if on its other side."""
SPURIOUS = 0.3
"""A Ritz pair that leaves this part of its own equations unmet belongs to the discretisation."""
NEUTRAL = 1e-6
"""A rate that is this part of its distance from the shift is a rounded zero."""
STEPS, ATTEMPTS = 60, 5
PUSH = 0.03
"""Along a growing mode, relative to the fields' sizes: well above the error of a step in pseudo-time."""
ROUGH = 1e-3
"""The residual of a step in pseudo-time, and the change in one at which Newton's method takes over."""
LENGTHENING = 0.8
"""Steps lengthen even while the motion keeps its speed, as that of a travelling front does."""
DOUBLING = 0.5
"""A step times the rate of growth. Past 1, an implicit Euler step would reverse a growing mode."""


@dataclass(frozen=True)
class ImplicitEuler(LeastSquares):
    """One step from `previous`, as a steady problem of its own."""

    relaxed_terms: list[CompiledTerm]
    masses: dict[int, tuple[list[sp.Symbol], Kernel]]
    """By term: the symbols for what is differentiated in pseudo-time as it was before the step, and its kernel."""
    previous: Model
    rate: float

    @property
    def terms(self) -> list[CompiledTerm]:
        return self.relaxed_terms

    def objective(self, network: Network, samples: Samples, *arguments: Any, **keywords: Any) -> Objective:
        problem, samples = self.context.problem, list(samples)
        for number, (before, masses) in self.masses.items():
            if len((rows := samples[number]).cell):
                x = np.column_stack([rows.inputs[symbol] for symbol in problem.symbols])
                inputs = dict(zip(before, self.previous.evaluate(problem, masses, x).cpu().numpy()))
                samples[number] = replace(rows, inputs=rows.inputs | inputs | {RATE: np.full(len(x), self.rate)})
        return super().objective(network, samples, *arguments, **keywords)


class PseudoTime:
    def __init__(self, context: Context, solution: Model) -> None:
        self.context, self.problem = context, context.problem
        self.euler = ImplicitEuler(context, list(context.terms), {}, solution, 0)
        self._frozen: list[tuple[list[CompiledTerm], Array, dict[int, Inertia]]] = []
        interior = [t for t in context.terms if t.term.role == "interior"]
        for place in dict.fromkeys(t.term.place for t in interior):
            terms = [t for t in interior if t.term.place == place]
            x = places.scattered(self.problem, place, 24)
            inertias = natural_inertias(coefficients(terms, solution, x), len(self.problem.space))
            self._frozen.append((terms, x, inertias))
            rows = iter(range(sum(t.kernel.rows for t in terms)))
            for compiled in terms:
                self._add(compiled, [inertias.get(next(rows)) for _ in compiled.term.residuals])

    @classmethod
    def of(cls, context: Context, solution: Model) -> "PseudoTime | None":
        if isinstance(solution, Constant):
            solution = _flat(context)
        is_affordable = isinstance(solution, Chebyshev) or len(context.problem.symbols) <= GRID_DIMENSIONS
        found = cls(context, solution) if is_affordable else None
        return found if found and found.euler.masses else None

    def _add(self, compiled: CompiledTerm, inertias: list[Inertia | None]) -> None:
        problem, number = self.problem, self.context.terms.index(compiled)
        fields, x = problem.fields, problem.symbols[0]
        masses = [i.sign * fields[i.field].function.diff(x, len(i.index)) if i else sp.S.Zero for i in inertias]
        if any(inertias):
            before = [sp.Symbol(f"[previous {row}]", real=True) for row in range(len(masses))]
            residuals = tuple(r + RATE * (m - b) for r, m, b in zip(compiled.term.residuals, masses, before))
            term = replace(compiled.term, residuals=residuals)
            self.euler.terms[number] = CompiledTerm(term, problem, (*masses, *compiled.watched))
            self.euler.masses[number] = before, Kernel(problem, masses)

    def stable_solution(self, solution: Model, mode: Mode | None) -> Model | None:
        """Relax from flat fields, and from either side of each unstable solution that is met."""
        context, flat, met = self.context, _flat(self.context), [solution] if mode else []
        growth = abs(mode.rate) if mode else max(self.local_rate(flat), self.slowest_rate(flat))
        starts = [(flat, growth)] * context.is_driven + (self._sides(solution, mode) if mode else [])
        for _ in range(ATTEMPTS):
            if not starts or (rest := self.relaxed(*starts.pop(0))) is None:
                continue
            found = replace(Steady.of(context, (rest,)), target=ROUGH / 10).fit()
            is_new = all(distance(context, found.network, other) > 10 * ROUGH for other in met)
            if found.minimum.converged and found.residual < ROUGH and is_new:
                if (mode := self.growing_mode(found.network)) is None:
                    return found.network
                met.append(found.network)
                starts = self._sides(found.network, mode) + starts
        return None

    def _sides(self, solution: Model, mode: Mode) -> list[tuple[Chebyshev, float]]:
        """First the side that faces flat fields, or else that on which the fields rise. An oscillation has no sides."""
        assert isinstance(mode.shape, Chebyshev)
        if not isinstance(solution, Chebyshev):
            values_at = partial(solution.values, len(self.problem.fields))
            solution = mode.shape.interpolating(lambda x: values_at(x.reshape(-1, x.shape[2])), mode.shape.mesh)
        if abs(mode.rate.imag) > abs(mode.rate.real):
            return []
        values, state = map(MassMatrix(self.context, solution).values, (mode.shape.theta, solution.theta))
        facing = -float(values @ state)
        way = facing if abs(facing) > ROUGH * float(state.norm()) + 1e-9 else float((values * values.abs()).sum())
        push = math.copysign(PUSH, way) * mode.shape.theta
        return [(solution.at(solution.theta + sign * push), abs(mode.rate)) for sign in (1, -1)]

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
                rates.append(Dispersion(tables, time, 1.0).greatest(longest, BAND * longest).max())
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

    def growing_mode(self, solution: Model) -> Mode | None:
        """The fastest one that is found near zero, or else near the greatest local rate."""
        solution = self._in_cells(solution)
        with threads(threads_for(self.context, solution)):
            mode, nearest = self._arnoldi(solution, 0.0)
            if (shift := self.local_rate(solution)) > 10 * nearest:
                mode = self._arnoldi(solution, 1.1 * shift)[0] or mode
        return mode

    def _in_cells(self, solution: Model) -> Chebyshev:
        """A perceptron's stability is that of the polynomial solution next to it."""
        return (
            solution
            if isinstance(solution, Chebyshev)
            else Steady.of(self.context.starting_from(solution), ()).fit().network
        )

    def _arnoldi(self, solution: Chebyshev, shift: float) -> tuple[Mode | None, float]:
        """Shifted and inverted, on J v + rate M v = 0. Also gives the distance from the shift to the nearest rate."""
        context, euler = self.context, replace(self.euler, previous=solution, rate=shift)
        objective = euler.balanced(solution, euler.sample(solution.mesh, sampler_for(context, solution, "training")))
        system = Linearisation(objective.start, tick=context.monitor.tick)
        if not system.is_regular:
            return None, np.inf

        def masses(theta: Tensor) -> Tensor:
            state = objective.evaluate(theta)
            rows = [*map(torch.zeros_like, state.residuals)]
            for number, (b, evaluation) in enumerate(zip(objective.batches, state.evaluations)):
                if b.term in euler.masses and (count := len(rows[number])):
                    rows[number] = b.weighted(torch.stack(evaluation.values[count : 2 * count]) * b.weight)
            return system.flat(replace(state, residuals=rows))

        def inverted(v: Tensor) -> Tensor:
            context.monitor.tick()
            return system.preconditioner(system.transposed(masses(v) - offsets))

        offsets = masses(torch.zeros_like(solution.theta))
        start = inverted(context.like.new_tensor(context.rng.normal(size=len(solution.theta))))
        basis, images, _ = krylov_space(by_rows(inverted), lambda v: v, start[None], KRYLOV)
        inverses, mixes = np.linalg.eig(np.nan_to_num((basis @ images.T).cpu().numpy()))
        distances = 1 / np.where(inverses == 0, TINY, inverses).astype(complex)
        nearest = float(np.abs(distances).min(initial=np.inf))
        for number in np.argsort(distances.real)[: int((distances.real < shift).sum())]:
            offset, mix = complex(distances[number]), mixes[:, number]
            parts = basis.new_tensor(np.array([mix.real, mix.imag])) @ basis
            image, mass = torch.complex(*map(system.times, parts)), torch.complex(*(masses(v) - offsets for v in parts))
            image, gap = (torch.view_as_real(z).flatten() for z in (image, image - offset * mass))
            misfit = system.dot(gap, gap) / max(system.dot(image, image), TINY)
            if misfit < SPURIOUS**2 and shift - offset.real > (misfit + NEUTRAL) * abs(offset):
                size = MassMatrix(context, solution).values(parts[0]).norm()
                return Mode(shift - offset, solution.at(parts[0] / size)), nearest
        return None, nearest

    def relaxed(self, start: Chebyshev, growth: float) -> Chebyshev | None:
        """Where the evolution from `start` comes to rest, if it does: pseudo-transient continuation.

        Steps lengthen as the motion slows (switched evolution relaxation), and follow its growth while it speeds up.
        """
        context, state, before = self.context, start, None
        context.monitor.activity = "relaxing"
        rate = first = max(growth, self.local_rate(start)) / DOUBLING
        x, fields = places.scattered(self.problem, Place(), 512), len(self.problem.fields)
        for _ in range(STEPS):
            fitter = SteadyFitter(system=replace(self.euler, previous=state, rate=rate))
            fits = Steady(fitter, refiner_for(context), ROUGH, (state,)).fits()
            step = next(fits)
            # Where Newton's method fails, the step is too long. Finer cells would only hide its residual in a spike.
            while step.minimum.converged and (finer := next(fits, None)):
                step = finer
            sizes = step.network.scales.size[:, None]
            change = (step.network.values(fields, x) - state.values(fields, x)).cpu().numpy() / sizes
            velocity, earlier = change * rate, change * rate if before is None else before / sizes
            is_reversed = 2 * np.vdot(velocity, earlier) < -_length(velocity) * _length(earlier)
            if not step.minimum.converged or step.residual > 10 * ROUGH or is_reversed:
                rate, before = 4 * rate, None
                if rate > first / ROUGH:
                    return None
                continue
            state, gain = step.network, _length(velocity) / _length(earlier)
            if 2 * gain < 1 and _length(change) < ROUGH * np.sqrt(change.size):
                return state
            if before is not None:
                rate *= float(np.clip((1 - 1 / gain) / DOUBLING if gain > 1 else LENGTHENING * gain, 1 / 3, 2))
            before = velocity * sizes
        return None


def _flat(context: Context) -> Chebyshev:
    return first_guess(context, first_mesh(context), refiner_for(context).first_basis())


def _length(values: Array) -> float:
    return max(float(np.linalg.norm(values)), TINY)
