"""A multilayer perceptron in each cell, optionally added to a frozen model that it corrects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler import jets
from pdesym.models.base import Model, StateDict
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Cotangents, Network, Request, Scales, Tabulation
from pdesym.problem.record import Problem


@dataclass(frozen=True)
class Architecture:
    activation: str
    hidden: tuple[tuple[int, ...], ...]
    """The hidden layers' widths, for each cell."""
    gain: float = 1.0
    """The spread of the first layer's starting weights. Above 1 it starts with finer features."""
    periodic: tuple[int, ...] = ()
    """Axes that enter as a cosine and a sine, which makes the network exactly periodic along them."""
    normalised: bool = True
    """Whether a cell is mapped to [-1, 1] first. If not, the coordinates enter as they are."""

    def widths(self, cell: int, dimension: int, fields: int) -> list[int]:
        return [dimension + len(self.periodic), *self.hidden[cell], fields]

    def parameters(self, cell: int, dimension: int, fields: int) -> int:
        return sum((a + 1) * b for a, b in pairwise(self.widths(cell, dimension, fields)))


@dataclass(frozen=True, eq=False)
class Perceptron(Network):
    """A cell's block is each layer's weight [in, out] and bias in turn, padded with zeros to the longest block."""

    kind = "perceptron"
    is_linear = False
    architecture: Architecture
    base: Model | None = None

    @classmethod
    def random(
        cls,
        mesh: BoxMesh,
        scales: Scales,
        shape: Architecture,
        constants: Tensor,
        rng: np.random.Generator,
        base: Model | None = None,
    ) -> Self:
        blocks = []
        for cell in range(len(mesh)):
            widths = shape.widths(cell, mesh.boxes.shape[2], len(scales.size))
            pieces = [[rng.normal(0, math.sqrt(2 / (a + b)), a * b), np.zeros(b)] for a, b in pairwise(widths)]
            if shape.normalised:
                first = rng.normal(0, shape.gain / math.sqrt(widths[0]), widths[0] * widths[1])
                pieces[0] = [first, rng.uniform(-shape.gain, shape.gain, widths[1])]
                pieces[-1][0] *= 1e-2
            blocks.append(constants.new_tensor(np.concatenate([piece for layer in pieces for piece in layer])))
        padded = torch.nn.utils.rnn.pad_sequence(blocks, batch_first=True).flatten()
        return cls(mesh, scales, torch.cat([padded, constants / constants.new_tensor(scales.unknown)]), shape, base)

    def layers(self, block: Tensor, cell: int) -> list[jets.Layer]:
        shapes = list(pairwise(self.architecture.widths(cell, self.mesh.boxes.shape[2], len(self.scales.size))))
        sizes = [size for a, b in shapes for size in (a * b, b)]
        pieces = block.split([*sizes, len(block) - sum(sizes)])
        return [jets.Layer(pieces[2 * i].view(shape), pieces[2 * i + 1]) for i, shape in enumerate(shapes)]

    def starting_from(self, whole: "Perceptron") -> Self:
        """Each cell's network as a copy of a one-cell network that is as deep and no wider. Spare units start mute."""
        started = self.at(self.theta.clone())
        for cell, block in enumerate(started.split(started.theta)[0]):
            layers = started.layers(block, cell)
            for mine, theirs in zip(layers, whole.layers(whole.split(whole.theta)[0][0], 0)):
                inputs, outputs = theirs.weight.shape
                mine.weight[:, :outputs] = 0
                mine.weight[:inputs, :outputs], mine.bias[:outputs] = theirs.weight, theirs.bias
            if self.architecture.normalised:
                shift = 2 * (self.mesh.boxes[cell] - whole.mesh.boxes[0]).mean(0) / whole.mesh.widths[0]
                layers[0].bias.add_(block.new_tensor(shift) @ layers[0].weight)
                layers[0].weight.mul_(block.new_tensor(self.mesh.widths[cell] / whole.mesh.widths[0])[:, None])
        started.split(started.theta)[1].copy_(whole.split(whole.theta)[1])
        return started

    def tabulate(self, request: Request) -> Tabulation:
        return _Tabulation(self, request)

    @property
    def order(self) -> int:
        return 24 if self.mesh.boxes.shape[2] < 3 else 14

    @property
    def wavenumbers(self) -> Array:
        return 4 / self.mesh.widths

    def describe(self) -> str:
        shape = self.architecture
        own = f"{shape.activation} network of widths {'-'.join(map(str, max(shape.hidden, key=sum)))}"
        own = f"a {own}" if len(self.mesh) == 1 else f"{len(self.mesh)} cells, each with a {own}"
        return f"{self.base.describe()}, plus {own}" if self.base else own

    def state(self) -> StateDict:
        shape = {
            **vars(self.architecture),
            "hidden": list(map(list, self.architecture.hidden)),
            "periodic": list(self.architecture.periodic),
        }
        return super().state() | {"architecture": shape, "base": self.base.state() if self.base else None}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        shape = state["architecture"]
        shape = shape | {"hidden": tuple(map(tuple, shape["hidden"])), "periodic": tuple(shape["periodic"])}
        return cls(
            *cls.common(state), Architecture(**shape), Model.restore(state["base"], problem) if state["base"] else None
        )

    def input_jet(self, x: Array, cell: int, channels: Sequence[jets.Parts]) -> Array:
        """The first layer's input and its derivatives, as [channel, point, feature]."""
        low, width = self.mesh.boxes[cell, 0], self.mesh.widths[cell]
        z, stretch = (
            (2 * (x - low) / width - 1, 2 / width) if self.architecture.normalised else (x, np.ones_like(width))
        )
        periodic = self.architecture.periodic
        features = [(axis, 0.0 if axis in periodic else None) for axis in range(len(low))]
        features += [(axis, -np.pi / 2) for axis in periodic]
        jet = np.zeros((len(channels), len(x), len(features)))
        for channel, parts in enumerate(channels):
            for index, factor in parts:
                for column, (axis, subdomain) in enumerate(features):
                    if set(index) - {axis}:
                        continue
                    k = len(index)
                    if subdomain is not None:
                        jet[channel, :, column] += (
                            factor * (np.pi * stretch[axis]) ** k * np.cos(np.pi * (z[:, axis] + k / 2) + subdomain)
                        )
                    elif k < 2:
                        jet[channel, :, column] += factor * (stretch[axis] if k else z[:, axis])
        return jet


class _Tabulation(Tabulation):
    """The groups of each cell make one pass through that cell's layers."""

    def __init__(self, network: Perceptron, request: Request) -> None:
        self.network, self.derivatives, like = network, request.derivatives, network.theta
        self.activation = jets.ACTIVATIONS[network.architecture.activation]
        self.channels = jets.channels_for(frozenset(derivative.parts for derivative in request.derivatives))
        self.groups, self.points, dimension = request.x.shape
        self.channel = torch.tensor(
            [self.channels.parts.index(derivative.parts) for derivative in request.derivatives], device=like.device
        )
        self.field = torch.tensor([derivative.field for derivative in request.derivatives], device=like.device)
        self.sizes = like.new_tensor(network.scales.size)[self.field, None]
        self.offsets = network.offsets(request.derivatives)
        if network.base:
            x = torch.as_tensor(request.x.reshape(-1, dimension), device=like.device)
            self.offsets = self.offsets + network.base.differentiate(request.derivatives, x).to(like)
        self.passes: list[tuple[int, Tensor | slice, Tensor]] = []
        for cell in np.unique(request.cells).tolist():
            mine = np.repeat(request.cells == cell, self.points)
            rows = slice(None) if mine.all() else torch.as_tensor(np.flatnonzero(mine), device=like.device)
            jet = network.input_jet(request.x.reshape(-1, dimension)[mine], cell, self.channels.parts)
            self.passes.append((cell, rows, like.new_tensor(jet)))

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        values, tapes = blocks.new_empty(len(self.derivatives), self.groups * self.points), []
        for cell, rows, jet in self.passes:
            layers = self.network.layers(blocks[cell], cell)
            output, tape = jets.forward(layers, self.activation, self.channels, jet)
            values[:, rows] = output[self.channel, :, self.field]
            tapes.append((layers, tape))
        return torch.addcmul(self.offsets, values, self.sizes), tapes

    def _adjoints(self, layers: list[jets.Layer], tape: jets.Tape, cotangents: Tensor) -> list[Tensor]:
        cotangent = cotangents.new_zeros(len(self.channels.parts), cotangents.shape[1], len(self.network.scales.size))
        cotangent[self.channel, :, self.field] = cotangents * self.sizes
        return jets.backward(layers, self.channels, tape, cotangent)

    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        dense = blocks.new_zeros(rows, len(self.derivatives), self.groups, self.points)
        for key, cotangent in cotangents.items():
            dense[key] = cotangent
        result = blocks.new_zeros(rows, self.groups * self.points, blocks.shape[1])
        for target, row_cotangents in zip(result, dense.flatten(2)):
            for (_, mine, _), (layers, record) in zip(self.passes, tape):
                part = target[mine]
                jets.write_jacobian(record, self._adjoints(layers, record, row_cotangents[:, mine]), part)
                if isinstance(mine, Tensor):
                    target[mine] = part
        return result.view(rows, self.groups, self.points, -1).transpose(0, 1).flatten(1, 2).mT

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        for (cell, mine, _), (layers, record) in zip(self.passes, tape):
            flat = jets.gradient(record, self._adjoints(layers, record, cotangents[:, mine]))
            gradient[cell, : len(flat)].add_(flat)
