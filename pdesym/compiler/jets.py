"""Derivatives of a perceptron by Taylor jets pushed forward through its layers.

A jet is a tensor [channel, point, unit] that holds a layer's value in channel 0 and one derivative, or one fixed
combination of derivatives, in each other channel. A linear layer is then a single matrix product, and an activation
follows Faa di Bruno's formula. Points are independent, so one backward sweep gives every row of the Jacobian.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations

import torch
from sympy.utilities.iterables import multiset_partitions
from torch import Tensor

from pdesym.compiler.kernels import Index
from pdesym.compiler.products import summed_outer, times

Parts = tuple[tuple[Index, float], ...]
Activation = Callable[[Tensor, int], list[Tensor]]
"""Gives the function and its first n derivatives."""


def sine(z: Tensor, count: int) -> list[Tensor]:
    values = [torch.sin(z), torch.cos(z)]
    while len(values) <= count:
        values.append(-values[-2])
    return values


def tanh(z: Tensor, count: int) -> list[Tensor]:
    # The logistic function is several times faster than torch.tanh on the CPU.
    one, zero = z.new_ones(()), z.new_zeros(())
    s = torch.add(-one, (z + z).sigmoid_(), alpha=2)
    values = [s, torch.addcmul(one, s, s, value=-1)]
    # s' = 1 - s^2, differentiated by Leibniz's rule.
    for n in range(1, count):
        total = torch.addcmul(zero, s, values[n], value=-2)
        for k in range(1, n // 2 + 1):
            total.addcmul_(values[k], values[n - k], value=-math.comb(n, k) * (1 if 2 * k == n else 2))
        values.append(total)
    return values


ACTIVATIONS: dict[str, Activation] = {"sine": sine, "tanh": tanh}


@dataclass(frozen=True)
class Channels:
    """The channels that some derivatives need, and the nonlinear part of the chain rule for each.

    A rule (channel, k, products) adds the k-th derivative of the activation times a sum of products of k channels.
    """

    parts: tuple[Parts, ...]
    rules: tuple[tuple[int, int, tuple[tuple[float, tuple[int, ...]], ...]], ...]
    order: int


@cache
def channels_for(wanted: frozenset[Parts]) -> Channels:
    lower = {sub for parts in wanted for index, _ in parts for k in range(len(index)) for sub in combinations(index, k)}
    every = {((index, 1.0),) for index in {(), *lower}} | wanted
    ordered = tuple(sorted(every, key=lambda parts: (max(len(index) for index, _ in parts), parts)))
    rules = []
    for channel, parts in enumerate(ordered):
        sums: dict[int, Counter[tuple[int, ...]]] = {}
        for index, factor in parts:
            for blocks in multiset_partitions(list(range(len(index)))) if len(index) > 1 else ():
                if len(blocks) > 1:
                    product = sorted(ordered.index(((tuple(index[i] for i in block), 1.0),)) for block in blocks)
                    sums.setdefault(len(blocks), Counter())[tuple(product)] += factor  # type: ignore[assignment]
        rules += [(channel, k, tuple((float(c), p) for p, c in products.items())) for k, products in sums.items()]
    return Channels(ordered, tuple(rules), max(len(index) for index, _ in ordered[-1]))


@dataclass(frozen=True)
class Layer:
    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Inputs:
    """The first layer's jet. A feature depends on one coordinate, so few entries but the values are nonzero."""

    values: Tensor
    """[point, feature]"""
    channels: Tensor
    features: Tensor
    entries: Tensor
    """[entry, point or 1, 1]"""


@dataclass(frozen=True)
class Tape:
    """What the backward sweep needs: each layer's input, and each activation's argument, derivatives and sums."""

    first: Inputs
    inputs: list[Tensor]
    activations: list[tuple[Tensor, list[Tensor], list[Tensor]]]


def forward(layers: Sequence[Layer], activation: Activation, channels: Channels, first: Inputs) -> tuple[Tensor, Tape]:
    tape, count = Tape(first, [], []), len(channels.parts)
    z = first.values.new_empty(count, len(first.values), len(layers[0].bias))
    torch.addmm(layers[0].bias, first.values, layers[0].weight, out=z[0])
    entries = first.entries * layers[0].weight[first.features, None]
    z[1:] = entries.new_zeros(count, *entries.shape[1:]).index_add_(0, first.channels, entries)[1:]
    for layer in layers[1:]:
        rows = z.unbind(0)
        slopes = activation(rows[0], channels.order + 1)
        jet = torch.empty_like(z)
        jet[0] = slopes[0]
        torch.mul(z[1:], slopes[1], out=jet[1:])
        sums = [_sum_of_products(rows, products) for _, _, products in channels.rules]
        for (channel, k, _), total in zip(channels.rules, sums):
            jet[channel].addcmul_(slopes[k], total)
        tape.activations.append((z, slopes, sums))
        tape.inputs.append(jet)
        z = times(jet, layer.weight)
        z[0].add_(layer.bias)
    return z, tape


def backward(layers: Sequence[Layer], channels: Channels, tape: Tape, cotangent: Tensor) -> list[Tensor]:
    """For each layer, the derivative of sum(seed * output) with respect to the jet that the layer puts out."""
    adjoints = [cotangent]
    for layer, (z, slopes, sums) in zip(layers[:0:-1], tape.activations[::-1]):
        # This starts as the adjoint of the activation's output, and becomes that of its argument in place.
        adjoint = times(adjoints[-1], layer.weight.T)
        rows, adjoint_rows = z.unbind(0), adjoint.unbind(0)
        pairs = [(1.0, (c, len(rows) + c)) for c in range(1, len(rows))]
        bends = [(slopes[2], _sum_of_products((*adjoint_rows, *rows), pairs))] if pairs else []
        bends += [(adjoint_rows[c] * slopes[k + 1], total) for (c, k, _), total in zip(channels.rules, sums)]
        factors = [adjoint_rows[channel] * slopes[k] for channel, k, _ in channels.rules]
        adjoint.mul_(slopes[1])
        for left, right in bends:
            adjoint_rows[0].addcmul_(left, right)
        for (_, _, products), scaled in zip(channels.rules, factors):
            for factor, product in products:
                for target in set(product):
                    others = list(product)
                    others.remove(target)
                    rest = reduce(torch.mul, (rows[c] for c in others))
                    adjoint_rows[target].addcmul_(scaled, rest, value=factor * product.count(target))
        adjoints.append(adjoint)
    return adjoints[::-1]


def gradient(tape: Tape, adjoints: list[Tensor]) -> Tensor:
    """The flat gradient, summed over the points: each layer's weight, then its bias."""
    first, adjoint = tape.first, adjoints[0]
    weights = (first.values.T @ adjoint[0]).index_add_(
        0, first.features, (first.entries * adjoint[first.channels]).sum(1)
    )
    pieces = [weights.flatten(), adjoint[0].sum(0)]
    for jet, adjoint in zip(tape.inputs, adjoints[1:]):
        pieces += [summed_outer(jet, adjoint).flatten(), adjoint[0].sum(0)]
    return torch.cat(pieces)


def write_jacobian(tape: Tape, adjoints: list[Tensor], out: Tensor) -> None:
    """The same gradient for each point by itself, into the leading columns of `out` [point, parameter]."""
    first, start = tape.first, 0
    inner = first.values.T[:, :, None] * adjoints[0][0]
    weights = [inner.index_add_(0, first.features, first.entries * adjoints[0][first.channels]).transpose(0, 1)]
    weights += [torch.bmm(jet.permute(1, 2, 0), a.permute(1, 0, 2)) for jet, a in zip(tape.inputs, adjoints[1:])]
    for weight, adjoint in zip(weights, adjoints):
        for piece in (weight.flatten(1), adjoint[0]):
            out[:, start : start + piece.shape[1]] = piece
            start += piece.shape[1]


def _sum_of_products(rows: Sequence[Tensor], products: Sequence[tuple[float, tuple[int, ...]]]) -> Tensor:
    total = None
    for factor, (first, *others) in products:
        rest = reduce(torch.mul, (rows[c] for c in others))
        if total is None:
            total = rows[first] * rest if factor == 1 else (rows[first] * rest).mul_(factor)
        else:
            total.addcmul_(rows[first], rest, value=factor)
    assert total is not None
    return total
