"""Few long Radau steps of high degree. All the stages of a step are evaluated, and solved for, at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.programs import Program
from pdesym.errors import Diagnostic
from pdesym.models.base import Model
from pdesym.models.series import Series
from pdesym.models.trajectory import Slab
from pdesym.problem.discontinuities import known_parts
from pdesym.problem.evolution import evolution, lacks
from pdesym.solver.context import Context
from pdesym.solver.transient import Scheme, Transient
from pdesym.solver.unseen import has_narrow_band, longest_step
from pdesym.symbolic.numeric import evaluate
from pdesym.training.newton import Solve
from pdesym.training.radau import Radau
from pdesym.training.stepping import Breakdown, slab_of, steps

UNKNOWNS, MOST = 200, 12
"""Of a step, up to which more stages cost nothing; and the stages past which Newton's method limits the steps."""
SECOND = 1e-2
FAINT = 1e-3
"""A field is measured against at least this part of its greatest size."""


class OrdinarySystem:
    is_linear, is_cheap = False, True

    def __init__(self, context: Context) -> None:
        self.form, self.like = evolution(context.problem), context.like
        kernel, count = Kernel(context.problem, [e.residual for e in self.form.equations]), len(self.form.orders)
        variables = [*kernel.variables, self.form.t]
        self._residuals, self._partials = (
            Program(rows, variables).bind({}, self.like) for rows in (kernel.expressions, [*kernel.partials.values()])
        )
        reads = np.zeros((len(kernel.variables), 1 + max(self.form.orders), count))
        for row, derivative in zip(reads, (d for location in kernel.locations for d in location.derivatives)):
            for index, factor in derivative.parts:
                row[len(index), derivative.field] = factor
        rows, columns = np.array([*kernel.partials]).T
        self._reads, self._rows = self.like.new_tensor(reads).flatten(1), torch.as_tensor(rows, device=self.like.device)
        self._spread, self.sizes = self._reads[columns, None], self.like.new_zeros(count)
        self.longest = 3 * longest_step(
            context.problem, [p for e in self.form.equations for p in known_parts(e.residual)]
        )

    def _evaluated(self, program: Callable[[list[Tensor]], list[Tensor]], times: Array, jets: list[Tensor]) -> Tensor:
        t = self.like.new_tensor(times)
        return torch.stack(
            torch.broadcast_tensors(t, *program([*(self._reads @ torch.cat(jets, 1).T).unbind(), t]))[1:]
        )

    def residual(self, times: Array, jets: list[Tensor]) -> Tensor:
        return self._evaluated(self._residuals, times, jets).T

    def linearised(self, times: Array, jets: list[Tensor], derivative: Array) -> Solve:
        (stages, count), slopes = jets[0].shape, self._evaluated(self._partials, times, jets)[:, :, None] * self._spread
        self.tangent = (
            slopes.new_zeros(count, *slopes.shape[1:]).index_add_(0, self._rows, slopes).view(count, stages, -1, count)
        )
        powers = slopes.new_tensor(np.array([np.linalg.matrix_power(derivative, n) for n in range(len(jets))]))
        matrix = (powers.permute(1, 2, 0) @ self.tangent).transpose(0, 1).reshape(stages * count, -1)
        *factors, _ = torch.linalg.lu_factor_ex(matrix / (rows := matrix.abs().amax(1, True)))
        return lambda residual: torch.linalg.lu_solve(*factors, residual.reshape(-1, 1) / rows).view(stages, count)

    def relative(self, states: Tensor) -> Callable[[Tensor], float]:
        scales = torch.maximum(states.abs().amax(0), FAINT * self.sizes)
        scales = scales.where(self.sizes > 0, scales.maximum(1e-6 * scales.max())).clamp(min=1e-290)
        return lambda change: float((change / scales).abs().max())

    def growth(self) -> float:
        """The size of the fastest growing exponent at the stages, as the last tangent has them."""
        tangent, orders = self.tangent[:, ::3].transpose(0, 1).cpu().numpy(), self.form.orders
        fields, lower = np.arange(len(orders)), [(k, f) for f, order in enumerate(orders) for k in range(order)]
        levels, owners = np.array(lower).T
        matrix = np.eye(len(lower), k=1) + np.zeros((len(tangent), 1, 1))
        try:
            matrix[:, np.cumsum(orders) - 1] = -np.linalg.solve(
                tangent[:, :, orders, fields], tangent[:, :, levels, owners]
            )
            exponents = np.linalg.eigvals(matrix)
        except np.linalg.LinAlgError:
            return math.inf
        return float(np.abs(exponents[exponents.real * np.ptp(self.form.problem.bounds) > 1]).max(initial=0))


class GuardedRadau(Radau):
    """A long step would damp a growing mode, and show no error while that is faint."""

    system: OrdinarySystem

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        if (error := super().attempt(start, end, is_fresh)) <= 1:
            error = max(error, min(1e3, 2 * (end - start) * self.system.growth() / self.stages) ** self.order)
        return error


@dataclass(frozen=True)
class Ordinary(Scheme[Series]):
    system: OrdinarySystem

    def slabs(self, unfinished: Series | None) -> Iterator[Slab]:
        system, form, like = self.system, self.system.form, self.context.like
        start, levels = unfinished.slabs[-1].end if unfinished else form.start, range(max(form.orders))
        if unfinished:
            state = [unfinished.slabs[-1].at(np.array([start]), level)[0] for level in levels]
        else:
            state = [
                like.new_tensor([float(evaluate(own[k], {})) if k < len(own) else 0 for own in form.initial])
                for k in levels
            ]
        stepper = GuardedRadau(system, state, int(np.clip(UNKNOWNS // len(form.orders), 5, MOST)), self.accuracy)
        system.sizes = system.sizes.maximum(state[0].abs())
        stepper.dither = self.noise, like.new_tensor(np.cos(np.arange(len(form.orders))))
        try:
            for step in steps(
                stepper, start, form.stops, lambda t: min(self.longest(t), system.longest), self.context.monitor
            ):
                system.sizes = system.sizes.maximum(stepper.state[0].abs())
                yield slab_of([step], step.start, step.end, self.accuracy)[0]
        except Breakdown:
            lacks(form.equations[0].position, "a solution that stays smooth")

    def trajectory(self, slabs: tuple[Slab, ...]) -> Series:
        return Series(slabs, self.accuracy, ())

    def hidden(self, run: Series) -> tuple[float, Diagnostic | None]:
        if has_narrow_band(self.context, run):
            lacks(
                self.context.problem.equations[0].position, "formulas without a narrow band in a function of the fields"
            )
        return 0.0, None


class OrdinaryMethod:
    def discretisations(self, context: Context, earlier: tuple[Model, ...]) -> Iterator[Transient[Series]]:
        scheme = Ordinary(context, min(1e-2, context.settings.tol), OrdinarySystem(context))
        yield (first := Transient.of(scheme, Series, earlier, SECOND))
        first.hand_over()

    def relaxation(self, context: Context, solution: Model) -> None:
        return None


METHOD = OrdinaryMethod()
