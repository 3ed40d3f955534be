"""An evolution in one space, as the implicit system that Radau's steps solve."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Index
from pdesym.errors import SpecError
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.integrals import CellIntegrals, Values
from pdesym.methods.elements.steady import flat
from pdesym.methods.elements.system import COPIES, FAINT, FIRST, cheapest, require_memory, shifted
from pdesym.problem.evolution import evolution
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.linearised import Dispersion
from pdesym.symbolic.numeric import evaluate
from pdesym.training.frontal import CellMatrices, Frontal
from pdesym.training.newton import Solve, continued
from pdesym.training.radau import Radau
from pdesym.training.stepping import Step, inside

FLOOR = 0.05
"""A field is measured against at least this part of its greatest size, so that neither its start nor its end asks for
digits that the whole does not have."""
INSTANT = 1e-10
"""Of the time range: a step that only meets the constraints."""
LASTING, LEAST_WEIGHT = 10, 0.02
"""An error is taken to last this many times as long as it is since the break. No step counts for less than this."""
RECOVERY = 1.2
"""After Newton's method has failed, steps grow by no more than this each."""
SAMPLES = 24
"""Points in each part of the mesh at which growth is looked for."""


@dataclass
class Semidiscrete:
    context: Context
    galerkin: Galerkin
    peaks: Array
    """Each field's greatest root mean square, so far or as expected."""
    accuracy: float

    def __post_init__(self) -> None:
        form = self.galerkin.form
        self.is_linear, self.is_cheap = all(p.bound.kernel.has_fixed_partials for p in self.galerkin.parts), False
        self.is_driven = any(e.value.has(*form.times) for e in (*form.essential, *form.pins))
        self._matrices = list[CellMatrices]()
        cells, size = self.galerkin.pattern.numbers.shape
        require_memory(self.context, (COPIES + form.order) * cells * size**2)

    @cached_property
    def mass(self) -> CellMatrices:
        return self.galerkin.mass(True)

    def initial(self) -> list[Tensor]:
        """The initial values and rates, projected with each field's capacity as the weight, which keeps its heat."""
        galerkin, form, like = self.galerkin, evolution(self.context.problem), self.galerkin.like
        count, level, weights = len(galerkin.numbers), flat(self.context, galerkin), dict[CellIntegrals, Values]()
        nodal = galerkin.nodal(torch.cat([level, *[0 * level] * galerkin.form.order]))
        for part in galerkin.cells:
            partials, weights[part] = part.partials(part.evaluated(nodal, like.new_tensor([form.start]))), {}
            for f in np.flatnonzero(galerkin.space.lives[:, part.rule.cells[0]]).tolist():
                slot = (f + count * [*form.orders, *[0] * count][f], 0)
                weights[part][f, 0] = partials.get(((f, 0), slot), like.new_ones(1, 1)).abs()
        for slot in {slot for own in weights.values() for slot in own}:
            if not all(bool(((own[slot] > 0) & own[slot].isfinite()).all()) for own in weights.values() if slot in own):
                weights = {
                    part: own | {slot: like.new_ones(1, 1)} if slot in own else own for part, own in weights.items()
                }
        mass = galerkin.matrices((part, {(s, s): w for s, w in own.items()}) for part, own in weights.items())
        factors = (
            Frontal(mass, False, galerkin.tick) if galerkin.form.multipliers else cheapest(self.context, galerkin, mass)
        )
        found = []
        for order, base in enumerate([galerkin.fixed_values, *[0 * level] * (galerkin.form.order - 1)]):
            given = {f: own[order] for f, own in enumerate(form.initial) if own[order:]}
            loads = (
                (part, {(f, 0): w * like.new_tensor(evaluate(given[f], part.inputs)).view(part.shape)})
                for part, own in weights.items()
                for (f, _), w in own.items()
                if f in given
            )
            found.append(base + factors.solve(galerkin.vector(loads) - mass @ base, FIRST * self.accuracy))
            for span in (span for f, span in enumerate(galerkin.space.spans) if not (order or f in given)):
                found[0][span] = level[span]
        if not bool(torch.stack(found).isfinite().all()):
            raise SpecError(diagnosis.undefined_start(self.context.problem))
        return found

    def residual(self, times: Array, jets: list[Tensor]) -> Tensor:
        galerkin, given = self.galerkin, self.galerkin.fixed_values
        residual = galerkin.residual(torch.cat(jets, 1), given.new_tensor(times).view(1, -1, 1))
        given = given.new_tensor(np.array([galerkin.given(time)[0] for time in times])) if self.is_driven else given
        return torch.where(galerkin.pattern.fixed, jets[0] - given, residual)

    def tangents(self, time: float, jet: list[Tensor]) -> list[CellMatrices]:
        """With respect to the state, and to each of its time derivatives."""
        if not (self.is_linear and self._matrices):
            galerkin, count, self._matrices = self.galerkin, len(self.galerkin.numbers), []
            nodal, at = galerkin.nodal(torch.cat(jet)), jet[0].new_tensor([time])
            partials = [(part, part.partials(part.evaluated(nodal, at))) for part in galerkin.parts]
            self._matrices = [
                galerkin.matrices(
                    (part, {(row, (f % count, slot)): v for (row, (f, slot)), v in own.items() if f // count == order})
                    for part, own in partials
                )
                for order in range(len(jet))
            ]
        return self._matrices

    def linearised(self, times: Array, jets: list[Tensor], derivative: Array) -> Solve:
        """The stages uncouple in the eigenvectors of `derivative`, and one of each conjugate pair is solved."""
        galerkin, middle, (rates, vectors) = self.galerkin, len(times) // 2, np.linalg.eig(derivative)
        matrices, kept = self.tangents(times[middle], [jet[middle] for jet in jets]), rates.imag >= 0
        accuracy = None if galerkin.form.multipliers else FIRST * (self.accuracy if self.is_linear else 1)
        stages = shifted(self.context, matrices, rates[kept], accuracy)
        tables = np.linalg.inv(vectors)[kept], (vectors * (1 + (rates.imag > 0)))[:, kept]
        forth, back = (torch.as_tensor(table, device=galerkin.like.device) for table in tables)

        def solve(right: Tensor) -> Tensor:
            if bool((given := right * galerkin.pattern.fixed).any()):
                for order, matrix in enumerate(matrices):
                    right = right - right.new_tensor(np.linalg.matrix_power(derivative, order)) @ (matrix @ given.T).T
            return (back @ stages(forth @ right.to(forth))).real + given

        return solve

    @cached_property
    def _weights(self) -> Tensor:
        """[unknown, field]: the lumped mass."""
        space, weights = self.galerkin.space, self.mass.diagonal().abs()
        table = weights.new_zeros(len(space), len(self.peaks))
        for f, span in enumerate(space.spans[: len(self.peaks)]):
            table[span, f] = weights[span] / weights[span].sum()
        return table

    def sizes(self, states: Tensor) -> Array:
        """Each field's greatest root mean square in them."""
        return np.asarray((states.view(-1, states.shape[-1]) ** 2 @ self._weights).amax(0).sqrt().cpu().numpy())

    def levels(self, sizes: Array) -> Array:
        """What errors in fields of these sizes are measured against, since one may be zero."""
        usual = self.context.scales.size
        return np.asarray(np.maximum(sizes, FAINT * usual * min(1.0, (sizes / usual).max())).clip(1e-300))

    def relative(self, states: Tensor, is_whole: bool = False) -> Callable[[Tensor], float]:
        """Unless it `is_whole`, a pressure is left out: it follows the others, and shorter steps may not help it."""
        levels = self.levels(np.maximum(self.sizes(states), FLOOR * self.peaks))
        kept = [f for f in range(len(levels)) if is_whole or f not in self.galerkin.form.lowered]
        if not np.isfinite(levels).all():
            return lambda change: math.inf
        return lambda change: float(
            np.nan_to_num(self.sizes(change) / levels, nan=math.inf, posinf=math.inf)[kept].max()
        )

    def growth(self, time: float, state: list[Tensor]) -> float:
        """The greatest rate at which a wave would grow, if the coefficients were those at some one point."""
        galerkin, count, rng = self.galerkin, len(self.galerkin.numbers), self.context.rng
        nodal, dimension = galerkin.nodal(torch.cat([*state, 0 * state[0]])), galerkin.space.mesh.dimension
        found, extent = 0.0, np.append(np.ptp(self.context.problem.bounds, axis=0)[:-1], 1)
        for part in galerkin.cells:
            cells, points = (rng.integers(size, size=SAMPLES) for size in part.shape)
            tables, lives = dict[Index, Array](), galerkin.space.lives[:, part.rule.cells[0]]
            partials = part.partials(part.evaluated(nodal, state[0].new_tensor([time])))
            for ((row, test), (column, trial)), slope in partials.items():
                index = (*sorted(slot - 1 for slot in (test, trial) if slot), *[dimension] * (column // count))
                values = slope.expand(part.shape)[cells, points].nan_to_num(0, 0, 0).cpu().numpy()
                tables.setdefault(index, np.zeros((SAMPLES, count, count)))[:, row, column % count] += (
                    -values if test else values
                )
            if any(dimension in index for index in tables):
                waves = Dispersion({i: table[:, lives][:, :, lives] for i, table in tables.items()}, dimension, 1.0)
                highest = np.ones(dimension + 1) / part.resolution[cells, None]
                found = max(found, float(waves.greatest(np.tile(1 / extent, (SAMPLES, 1)), highest).max()))
        return found


@dataclass
class _Jump:
    """An implicit Euler step, as Newton's method sees it."""

    system: Semidiscrete
    times: Array
    state: list[Tensor]
    length: float
    is_semismooth = True

    def __post_init__(self) -> None:
        self.is_linear = self.system.is_linear

    def _jets(self, theta: Tensor) -> list[Tensor]:
        jets = [theta[None]]
        for before in self.state:
            jets.append((jets[-1] - before) / self.length)
        return jets

    def residual(self, theta: Tensor) -> Tensor:
        return self.system.residual(self.times, self._jets(theta))

    def linearised(self, theta: Tensor) -> Solve:
        solve = self.system.linearised(self.times, self._jets(theta), np.array([[1 / self.length]]))
        return lambda right: solve(right)[0]

    def norm(self, step: Tensor, theta: Tensor) -> float:
        return self.system.relative(theta)(step)


@dataclass
class ConsistentRadau(Radau):
    """At the start and after a break, the state first jumps to meet the given values and the constraints.

    No polynomial could follow that, so a tiny step makes it. Its pressure is an impulse, and is not kept.
    """

    system: Semidiscrete
    ceiling: float = math.inf
    """Below the length at which Newton's method last failed."""
    _settled: float = math.nan

    def __post_init__(self) -> None:
        """Diffusion slows down for ever, and factors are dear: its steps grow seldom and far."""
        system, form = self.system, self.system.galerkin.form
        self.speeds = system.peaks / FLOOR / np.ptp(system.context.problem.bounds[:, -1])
        self.order = self.stages + (form.order > 1)
        self.reluctance = 1.3 if not system.is_linear else 1.6 if form.order > 1 else 2.5
        self.is_free = torch.ones(len(system.galerkin.space), dtype=torch.bool, device=self.state[0].device)
        for f, (span, order) in enumerate(zip(system.galerkin.space.spans, evolution(system.context.problem).orders)):
            self.is_free[span] = not order or f in form.multipliers

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        system, form = self.system, evolution(self.system.context.problem)
        duration = form.stops[-1] - form.start
        if is_fresh and start != self._settled:
            self._settled = start
            if system.is_driven or min(form.orders) == 0:
                jump = _Jump(system, inside(np.array([start]), start, end), self.state, INSTANT * duration)
                if (root := continued(jump, self.state[0], self.accuracy / 100)).error < math.inf:
                    for span in (system.galerkin.space.spans[f] for f in system.galerkin.form.multipliers):
                        root.theta[span] = self.state[0][span]
                    self.state = [root.theta, *self.state[1:]]
        # What diffusion starts at a break is not smooth, and counts in the norm only for as long as it lasts.
        weight = (
            np.clip(math.sqrt(LASTING * (end - self._settled) / duration), LEAST_WEIGHT, 1)
            if max(form.orders) == 1
            else 1
        )
        error = super().attempt(start, end, is_fresh) * float(weight)
        self.ceiling = (end - start) / 2 if error == math.inf else self.ceiling * RECOVERY
        return error * 10.0**self.order if is_fresh and error > 1 else error  # It may fall as slowly as a fourth root.

    def _guess(self, times: Array, is_fresh: bool) -> Tensor:
        """Far from its own step, a polynomial is worse than no guess in the stiff modes."""
        is_far = bool(self._last and times[-1] - self._last.end > 2 * (self._last.end - self._last.start))
        return super()._guess(times, is_fresh or is_far)

    def accept(self) -> Step:
        before, step = self.state[0], super().accept()
        self.speeds = self.system.sizes(self.state[0] - before) / (step.end - step.start)
        self.system.peaks = np.maximum(self.system.peaks, self.system.sizes(self.state[0]))
        return replace(step, error=min(step.error, 1), relative=self.system.relative(self.state[0], True))
