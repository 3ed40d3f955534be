"""Derivatives of a perceptron with one hidden layer, in closed form.

A derivative of order k of s(w.x + b) is a polynomial in w times the k-th derivative of s. So the cost does not grow
with the number of derivatives that a Laplacian holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from pdesym.compiler.jets import Activation, Layer
from pdesym.compiler.kernels import Derivative


@dataclass(frozen=True)
class _Order:
    """The parts of one order, of all the derivatives."""

    order: int
    axes: Tensor
    """[part, order]"""
    factors: Tensor
    """[derivative, part]"""


@lru_cache(maxsize=256)
def _orders(derivatives: tuple[Derivative, ...], dtype: torch.dtype, device: torch.device) -> list[_Order]:
    found = []
    for order in sorted({len(index) for d in derivatives for index, _ in d.parts}):
        indices = sorted({index for d in derivatives for index, _ in d.parts if len(index) == order})
        factors = [[parts.get(index, 0.0) for index in indices] for parts in (dict(d.parts) for d in derivatives)]
        axes = torch.tensor(indices, dtype=torch.int64, device=device).view(len(indices), order)
        found.append(_Order(order, axes, torch.tensor(factors, dtype=dtype, device=device)))
    return found


Tape = tuple[list[Tensor], list[Tensor]]
"""The activation's derivatives [point, neuron], and each order's polynomials [derivative, neuron]."""


class Ridges:
    """At points `z` [point, axis], which are the coordinates times `stretch`, shifted."""

    def __init__(self, derivatives: Sequence[Derivative], activation: Activation, z: Tensor, stretch: Tensor) -> None:
        self.orders, self.activation = _orders(tuple(derivatives), z.dtype, z.device), activation
        self.z, self.stretch = z, stretch[:, None]
        self.fields = torch.tensor([d.field for d in derivatives], device=z.device)
        self.of_one = z.new_tensor([d.of_one for d in derivatives])

    def neurons(self, hidden: Layer) -> Tape:
        slopes = self.activation(torch.addmm(hidden.bias, self.z, hidden.weight), self.orders[-1].order + 1)
        weight = hidden.weight * self.stretch
        return slopes, [o.factors @ weight[o.axes].prod(1) for o in self.orders]

    def forward(self, layers: Sequence[Layer]) -> tuple[Tensor, Tape]:
        """[derivative, point]"""
        slopes, polynomials = tape = self.neurons(layers[0])
        outer, values = layers[1].weight.T[self.fields], (self.of_one * layers[1].bias[self.fields])[:, None]
        for o, polynomial in zip(self.orders, polynomials):
            values = torch.addmm(values, polynomial * outer, slopes[o.order].T)
        return values, tape

    def features(self, tape: Tape, cotangents: Tensor, count: int) -> Tensor:
        """[point, neuron, field]: the derivative of sum(cotangents * values) with respect to the output weights."""
        (slopes, polynomials), owner = tape, torch.nn.functional.one_hot(self.fields, count)[:, None]
        result = cotangents.new_zeros(*slopes[0].shape, count)
        for o, polynomial in zip(self.orders, polynomials):
            factors = cotangents.T @ (polynomial[:, :, None] * owner).flatten(1)
            result.addcmul_(factors.view_as(result), slopes[o.order][:, :, None])
        return result

    def write_jacobian(self, layers: Sequence[Layer], tape: Tape, cotangents: Tensor, out: Tensor) -> None:
        """For each point, into the leading columns of `out`: each layer's weight, then its bias."""
        (slopes, polynomials), (dimension, width), count = tape, layers[0].weight.shape, len(layers[1].bias)
        inner, bias, last, shift = out[:, : (dimension + 1 + count) * width + count].split(
            [dimension * width, width, width * count, count], 1
        )
        outer, weight = layers[1].weight.T[self.fields], layers[0].weight * self.stretch
        by_bias = torch.zeros_like(slopes[0])
        for o, polynomial in zip(self.orders, polynomials):
            by_bias.addcmul_(cotangents.T @ (polynomial * outer), slopes[o.order + 1])
        inner = inner.unflatten(1, (dimension, width))
        torch.mul(self.z[:, :, None], by_bias[:, None], out=inner)
        for o in (o for o in self.orders if o.order):
            # [derivative, axis, neuron]: the polynomials' partial derivatives.
            partials = outer.new_zeros(len(outer), dimension, width)
            for position in range(o.order):
                others = weight[torch.cat([o.axes[:, :position], o.axes[:, position + 1 :]], 1)].prod(1)
                partials.index_add_(1, o.axes[:, position], o.factors[:, :, None] * others)
            factors = cotangents.T @ (partials * self.stretch * outer[:, None]).flatten(1)
            inner.addcmul_(factors.view_as(inner), slopes[o.order][:, None])
        bias.copy_(by_bias)
        last.copy_(self.features(tape, cotangents, count).flatten(1))
        shift.zero_().index_add_(1, self.fields, cotangents.T * self.of_one)

    def gradient(self, layers: Sequence[Layer], tape: Tape, cotangents: Tensor) -> Tensor:
        out = cotangents.new_empty(len(self.z), sum(layer.weight.numel() + len(layer.bias) for layer in layers))
        self.write_jacobian(layers, tape, cotangents, out)
        return out.sum(0)
