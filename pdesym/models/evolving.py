"""A perceptron of space alone, whose parameters are series in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.autograd import differentiate
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.quadrature import Quadrature
from pdesym.models.base import StateDict
from pdesym.models.perceptron import Perceptron
from pdesym.models.trajectory import Slab, Trajectory
from pdesym.problem.record import Problem

POINTS = 2048
"""That autograd holds at once."""


@dataclass(frozen=True, eq=False)
class EvolvingPerceptron(Trajectory):
    kind = "evolving_perceptron"
    network: Perceptron

    @torch.inference_mode(False)
    def differentiate(self, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
        result = self.constants.new_empty(len(derivatives), len(x))
        for slab, points in self.by_slab(x[:, -1].detach().cpu().numpy()):
            for rows in torch.as_tensor(points).split(POINTS):
                result[:, rows] = differentiate(partial(self._fields, slab), derivatives, x.detach()[rows]).detach()
        return result

    def _fields(self, slab: Slab, x: Tensor) -> Tensor:
        network, coefficients = self.network, slab.coefficients
        s = (2 * x[:, -1:] - slab.start - slab.end) / (slab.end - slab.start)
        chebyshev = [torch.ones_like(s), s]
        while len(chebyshev) < len(coefficients):
            chebyshev.append(2 * s * chebyshev[-1] - chebyshev[-2])
        z = network.features(x[:, :-1], 0)
        for number, layers in enumerate(zip(*(network.layers(block, 0) for block in coefficients))):
            z = network.activated(z) if number else z
            z = torch.stack([t * torch.addmm(one.bias, z, one.weight) for t, one in zip(chebyshev, layers)]).sum(0)
        return z.new_tensor(network.scales.offset) + z.new_tensor(network.scales.size) * z

    @property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.boxes(np.asarray(self.network.mesh.boxes)), self.network.order)

    def describe(self) -> str:
        return f"{self.network.describe()}, stepped through {len(self.slabs)} time slab{'s' * (len(self.slabs) > 1)}"

    def state(self) -> StateDict:
        return super().state() | {"network": self.network.state()}

    @classmethod
    def _restored(cls, state: StateDict, problem: Problem) -> StateDict:
        return {"network": Perceptron.from_state(state["network"], problem)}
