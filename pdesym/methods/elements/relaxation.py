"""The natural relaxation of a steady problem, on a mesh."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.steady import flat
from pdesym.methods.elements.system import SteadySystem
from pdesym.models.base import Model
from pdesym.models.elements import Elements
from pdesym.solver.context import Context
from pdesym.solver.method import Mode
from pdesym.solver.relaxation import NEUTRAL, ROUGH, PseudoTime, ritz_pairs
from pdesym.training.newton import newton

CONVERGED = 1e-2
"""The residual of a Ritz pair that is taken for an eigenpair."""


class ElementRelaxation(PseudoTime[Elements]):
    def __init__(self, context: Context, solution: Model, galerkin: Galerkin) -> None:
        super().__init__(context, solution)
        self.galerkin, self.system = galerkin, SteadySystem(context, galerkin, context.guesses)
        self._settled_near = cache(lambda solution: self.settled(self._interpolated(solution)))

    def flat(self) -> Elements:
        return Elements(self.galerkin.space, flat(self.context, self.galerkin), self.context.guesses)

    def near(self, solution: Model) -> Elements:
        return self._settled_near(solution) or self._interpolated(solution)

    def holds(self, solution: Model) -> bool:
        return not isinstance(solution, Elements) or self._settled_near(solution) is not None

    def _interpolated(self, model: Model) -> Elements:
        assert isinstance(model, Elements)
        return model.on(self.galerkin.space)

    def _system(self, state: Elements, rate: float) -> SteadySystem:
        self.system.rate, self.system.previous = rate, state.theta
        return self.system

    def step(self, state: Elements, rate: float) -> tuple[Elements, Array] | None:
        root = newton(self._system(state, rate), state.theta, ROUGH / 10)
        following = replace(state, theta=root.theta)
        return (following, self._sizes(following)) if root.error < math.inf else None

    def _sizes(self, state: Elements) -> Array:
        spans, scales = state.space.spans, self.context.scales
        found = np.array(
            [float((state.theta[span] - at).square().mean().sqrt()) for span, at in zip(spans, scales.offset)]
        )
        return np.asarray(np.maximum(found, scales.size * min(1.0, (found / scales.size).max() or 1.0)))

    def settled(self, rest: Elements) -> Elements | None:
        return (found := self.step(rest, 0)) and found[0]

    def along(self, solution: Model, mode: Mode, amount: float) -> Elements:
        return replace(
            own := self._interpolated(solution), theta=own.theta + amount * self._interpolated(mode.shape).theta
        )

    def scaled(self, state: Elements) -> Tensor:
        """With nodal values for integrals."""
        moved, sizes = state.theta - self.flat().theta, self.context.scales.size
        return torch.cat([moved[span] / (size * math.sqrt(len(moved))) for span, size in zip(state.space.spans, sizes)])

    def nearest(self, solution: Elements, shift: float) -> tuple[Mode | None, float]:
        system = self._system(solution, shift)
        system.linearised(solution.theta)
        if system.factors.is_definite and not shift:
            return None, math.inf
        noise = solution.theta.new_tensor(self.context.rng.normal(size=len(solution.theta)))
        distances, mixes, basis, images = ritz_pairs(lambda v: system.factors.solve(system.mass @ v), noise)
        nearest = float(np.abs(distances).min(initial=np.inf))
        for offset, mix in zip(distances[distances.real < shift].tolist(), mixes):
            parts = basis.new_tensor(np.array([mix.real, mix.imag]))
            misfit = float((offset * torch.complex(*parts @ images) - torch.complex(*parts @ basis)).norm())
            is_finite = NEUTRAL * abs(offset) < nearest  # A constraint adds infinite rates.
            if is_finite and misfit < CONVERGED and shift - offset.real > (misfit + NEUTRAL) * abs(offset):
                shape, spans = parts[0] @ basis, solution.space.spans
                size = max(
                    float(shape[span].square().mean().sqrt()) / s for span, s in zip(spans, self._sizes(solution))
                )
                return Mode(shift - offset, replace(solution, theta=shape / size)), nearest
        return None, nearest
