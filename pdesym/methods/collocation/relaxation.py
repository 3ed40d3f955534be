"""The natural relaxation of a steady problem, in Chebyshev cells."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import TINY, Array
from pdesym.compiler.kernels import Kernel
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
from pdesym.solver.context import Context
from pdesym.solver.devices import threads
from pdesym.solver.linearised import Inertia
from pdesym.solver.method import Mode
from pdesym.solver.relaxation import NEUTRAL, ROUGH, PseudoTime, ritz_pairs
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import CompiledTerm, Objective

RATE = sp.Symbol("[rate]", real=True)
"""One over the step in pseudo-time."""
SPURIOUS = 0.3
"""A Ritz pair that leaves this part of its own equations unmet belongs to the discretisation."""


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


class CellRelaxation(PseudoTime[Chebyshev]):
    def __init__(self, context: Context, solution: Model) -> None:
        super().__init__(context, solution)
        self.euler = ImplicitEuler(context, list(context.terms), {}, solution, 0)
        for terms, _, inertias in self.frozen:
            rows = iter(range(sum(t.kernel.rows for t in terms)))
            for compiled in terms:
                self._add(compiled, [inertias.get(next(rows)) for _ in compiled.term.residuals])

    @classmethod
    def of(cls, context: Context, solution: Model) -> "CellRelaxation | None":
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

    def flat(self) -> Chebyshev:
        return _flat(self.context)

    def step(self, state: Chebyshev, rate: float) -> tuple[Chebyshev, Array] | None:
        fitter = SteadyFitter(system=replace(self.euler, previous=state, rate=rate), persists=False)
        fits = Steady(fitter, refiner_for(self.context), ROUGH, (state,)).fits()
        step = next(fits)
        # Where Newton's method fails, the step is too long. Finer cells would only hide its residual in a spike.
        while step.minimum.converged and (finer := next(fits, None)):
            step = finer
        is_met = step.minimum.converged and step.residual <= 10 * ROUGH
        return (step.network, step.network.scales.size) if is_met else None

    def settled(self, rest: Chebyshev) -> Chebyshev | None:
        found = replace(Steady.of(self.context, (rest,)), target=ROUGH / 10).fit()
        return found.network if found.minimum.converged and found.residual < ROUGH else None

    def along(self, solution: Model, mode: Mode, amount: float) -> Chebyshev:
        assert isinstance(mode.shape, Chebyshev)
        if not isinstance(solution, Chebyshev):
            values_at = partial(solution.values, len(self.problem.fields))
            solution = mode.shape.interpolating(lambda x: values_at(x.reshape(-1, x.shape[2])), mode.shape.mesh)
        return solution.at(solution.theta + amount * mode.shape.theta)

    def scaled(self, state: Chebyshev) -> Tensor:
        return MassMatrix(self.context, state).values(state.theta)

    def near(self, solution: Model) -> Chebyshev:
        """A perceptron's stability is that of the polynomial solution next to it."""
        return (
            solution
            if isinstance(solution, Chebyshev)
            else Steady.of(self.context.starting_from(solution), ()).fit().network
        )

    def nearest(self, solution: Chebyshev, shift: float) -> tuple[Mode | None, float]:
        with threads(threads_for(self.context, solution)):
            return self._arnoldi(solution, shift)

    def _arnoldi(self, solution: Chebyshev, shift: float) -> tuple[Mode | None, float]:
        """Shifted and inverted, on J v + rate M v = 0."""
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
        noise = context.like.new_tensor(context.rng.normal(size=len(solution.theta)))
        distances, mixes, basis, _ = ritz_pairs(inverted, noise)
        nearest = float(np.abs(distances).min(initial=np.inf))
        for offset, mix in zip(distances[distances.real < shift].tolist(), mixes):
            parts = basis.new_tensor(np.array([mix.real, mix.imag])) @ basis
            image, mass = torch.complex(*map(system.times, parts)), torch.complex(*(masses(v) - offsets for v in parts))
            image, gap = (torch.view_as_real(z).flatten() for z in (image, image - offset * mass))
            misfit = system.dot(gap, gap) / max(system.dot(image, image), TINY)
            if misfit < SPURIOUS**2 and shift - offset.real > (misfit + NEUTRAL) * abs(offset):
                size = MassMatrix(context, solution).values(parts[0]).norm()
                return Mode(shift - offset, solution.at(parts[0] / size)), nearest
        return None, nearest


def _flat(context: Context) -> Chebyshev:
    return first_guess(context, first_mesh(context), refiner_for(context).first_basis())
