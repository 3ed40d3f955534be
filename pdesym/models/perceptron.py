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
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.ridges import Ridges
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
    extra: int = 0
    """Outputs after the fields, for a loss to read."""

    def widths(self, cell: int, dimension: int, fields: int) -> list[int]:
        return [dimension + len(self.periodic), *self.hidden[cell], fields + self.extra]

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

    def holding(self, other: "Perceptron") -> Self:
        """This network with the neurons of one that is as deep and no wider, and has the same cells or just one.

        Spare neurons keep their inputs and start mute, so it computes the same function.
        """
        started = self.at(self.theta.clone())
        for cell, block in enumerate(started.split(started.theta)[0]):
            layers, source = started.layers(block, cell), min(cell, len(other.mesh) - 1)
            for mine, theirs in zip(layers, other.layers(other.split(other.theta)[0][source], source)):
                inputs, outputs = theirs.weight.shape
                mine.weight[:, :outputs] = 0
                mine.weight[:inputs, :outputs], mine.bias[:outputs] = theirs.weight, theirs.bias
            if self.architecture.normalised:
                first = layers[0].weight[: self.mesh.boxes.shape[2]]
                shift = 2 * (self.mesh.boxes[cell] - other.mesh.boxes[source]).mean(0) / other.mesh.widths[source]
                layers[0].bias.add_(block.new_tensor(shift) @ first)
                first.mul_(block.new_tensor(self.mesh.widths[cell] / other.mesh.widths[source])[:, None])
        started.split(started.theta)[1].copy_(other.split(other.theta)[1])
        return started

    def tabulate(self, request: Request) -> Tabulation:
        return PerceptronTabulation(self, request)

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

    def inputs(self, x: Array, cell: int) -> tuple[Array, Array]:
        """The points as the first layer sees them, and the factor on each coordinate."""
        low, width = self.mesh.boxes[cell, 0], self.mesh.widths[cell]
        return (2 * (x - low) / width - 1, 2 / width) if self.architecture.normalised else (x, np.ones_like(width))

    def features(self, x: Tensor, cell: int) -> Tensor:
        """What the first layer reads. This and `outputs` are for autograd."""
        low, width = map(x.new_tensor, (self.mesh.boxes[cell, 0], self.mesh.widths[cell]))
        columns = (2 * (x - low) / width - 1 if self.architecture.normalised else x).unbind(1)
        periodic = self.architecture.periodic
        own = [(np.pi * z).cos() if axis in periodic else z for axis, z in enumerate(columns)]
        return torch.stack([*own, *((np.pi * columns[axis]).sin() for axis in periodic)], 1)

    def activated(self, z: Tensor) -> Tensor:
        return z.tanh() if self.architecture.activation == "tanh" else z.sin()

    def outputs(self, block: Tensor, cell: int, x: Tensor) -> Tensor:
        """The fields and then the extra outputs, as [point, output]."""
        z = self.features(x, cell)
        for number, layer in enumerate(self.layers(block, cell)):
            z = torch.addmm(layer.bias, self.activated(z) if number else z, layer.weight)
        fields, extra = z.split([len(self.scales.size), self.architecture.extra], 1)
        return torch.cat([z.new_tensor(self.scales.offset) + z.new_tensor(self.scales.size) * fields, extra], 1)

    def input_jet(self, x: Array, cell: int, channels: Sequence[jets.Parts]) -> jets.Inputs:
        (z, stretch), periodic = self.inputs(x, cell), self.architecture.periodic
        features = [(axis, 0.0 if axis in periodic else None) for axis in range(x.shape[1])]
        features += [(axis, -np.pi / 2) for axis in periodic]

        def derivative(axis: int, phase: float | None, k: int) -> Array:
            if phase is None:
                return stretch[axis, None] if k else z[:, axis]
            return np.asarray((np.pi * stretch[axis]) ** k * np.cos(np.pi * (z[:, axis] + k / 2) + phase))

        entries = [
            (channel, column, factor * derivative(axis, phase, len(index)))
            for channel, parts in enumerate(channels)
            for index, factor in parts
            for column, (axis, phase) in enumerate(features if len(set(index)) == 1 else ())
            if index[0] == axis and (len(index) == 1 or phase is not None)
        ]
        where = torch.tensor([entry[:2] for entry in entries], dtype=torch.int64, device=self.theta.device).view(-1, 2)
        table = np.array(np.broadcast_arrays(np.zeros(1), *(entry[2] for entry in entries)))[1:, :, None]
        values = np.column_stack([derivative(axis, phase, 0) for axis, phase in features])
        return jets.Inputs(self.theta.new_tensor(values), where[:, 0], where[:, 1], self.theta.new_tensor(table))


class _Jets:
    """Derivatives at some points of one cell, through any number of layers."""

    def __init__(self, network: Perceptron, derivatives: Sequence[Derivative], x: Array, cell: int) -> None:
        self.activation, device = jets.ACTIVATIONS[network.architecture.activation], network.theta.device
        self.channels = jets.channels_for(frozenset(d.parts for d in derivatives))
        self.channel = torch.tensor([self.channels.parts.index(d.parts) for d in derivatives], device=device)
        self.field = torch.tensor([d.field for d in derivatives], device=device)
        self.jet = network.input_jet(x, cell, self.channels.parts)

    def forward(self, layers: Sequence[jets.Layer]) -> tuple[Tensor, jets.Tape]:
        output, tape = jets.forward(layers, self.activation, self.channels, self.jet)
        return output[self.channel, :, self.field], tape

    def _adjoints(self, layers: Sequence[jets.Layer], tape: jets.Tape, cotangents: Tensor) -> list[Tensor]:
        cotangent = cotangents.new_zeros(len(self.channels.parts), cotangents.shape[1], len(layers[-1].bias))
        cotangent[self.channel, :, self.field] = cotangents
        return jets.backward(layers, self.channels, tape, cotangent)

    def write_jacobian(self, layers: Sequence[jets.Layer], tape: jets.Tape, cotangents: Tensor, out: Tensor) -> None:
        jets.write_jacobian(tape, self._adjoints(layers, tape, cotangents), out)

    def gradient(self, layers: Sequence[jets.Layer], tape: jets.Tape, cotangents: Tensor) -> Tensor:
        return jets.gradient(tape, self._adjoints(layers, tape, cotangents))


class PerceptronTabulation(Tabulation):
    """The groups of each cell make one pass through that cell's layers."""

    def __init__(self, network: Perceptron, request: Request) -> None:
        self.network, self.derivatives, like = network, request.derivatives, network.theta
        self.groups, self.points, dimension = request.x.shape
        x, shape = request.x.reshape(-1, dimension), network.architecture
        self.sizes = like.new_tensor([[network.scales.size[d.field]] for d in request.derivatives])
        self.offsets = network.offsets(request.derivatives)
        if network.base:
            base = network.base.differentiate(request.derivatives, torch.as_tensor(x, device=like.device))
            self.offsets = self.offsets + base.to(like)
        self.passes: list[tuple[int, Tensor | slice, Any]] = []
        for cell in np.unique(request.cells).tolist():
            mine = np.repeat(request.cells == cell, self.points)
            rows = slice(None) if mine.all() else torch.as_tensor(np.flatnonzero(mine), device=like.device)
            if len(shape.hidden[cell]) == 1 and not shape.periodic:
                z, stretch = map(like.new_tensor, network.inputs(x[mine], cell))
                self.passes.append(
                    (cell, rows, Ridges(self.derivatives, jets.ACTIVATIONS[shape.activation], z, stretch))
                )
            else:
                self.passes.append((cell, rows, _Jets(network, self.derivatives, x[mine], cell)))

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        values, tapes = blocks.new_empty(len(self.derivatives), self.groups * self.points), []
        for cell, rows, one in self.passes:
            layers = self.network.layers(blocks[cell], cell)
            values[:, rows], tape = one.forward(layers)
            tapes.append((layers, tape))
        return torch.addcmul(self.offsets, values, self.sizes), tapes

    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        dense = blocks.new_zeros(rows, len(self.derivatives), self.groups, self.points)
        for key, cotangent in cotangents.items():
            dense[key] = cotangent
        is_padded = len(set(self.network.architecture.hidden)) > 1
        result = (blocks.new_zeros if is_padded else blocks.new_empty)(rows, self.groups * self.points, blocks.shape[1])
        for target, row_cotangents in zip(result, dense.flatten(2) * self.sizes):
            for (_, mine, one), (layers, record) in zip(self.passes, tape):
                part = target[mine]
                one.write_jacobian(layers, record, row_cotangents[:, mine], part)
                if isinstance(mine, Tensor):
                    target[mine] = part
        return result.view(rows, self.groups, self.points, -1).transpose(0, 1).flatten(1, 2).mT

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        for (cell, mine, one), (layers, record) in zip(self.passes, tape):
            flat = one.gradient(layers, record, cotangents[:, mine] * self.sizes)
            gradient[cell, : len(flat)].add_(flat)
