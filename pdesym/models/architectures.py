"""Networks from the literature, as ordinary modules. Each maps [point, inputs] to [point, outputs]."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pdesym.errors import PdesymError


def _glorot(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class FourierFeatures(nn.Module):
    """A tanh perceptron on the sines and cosines of fixed random frequencies (Tancik and others, 2020).

    There are as many frequencies as the first layer is wide, and `scale` is their standard deviation, in radians.
    """

    frequencies: Tensor

    def __init__(self, inputs: int, outputs: int, hidden: Sequence[int], scale: float = 3.0) -> None:
        super().__init__()
        self.register_buffer("frequencies", scale * torch.randn(inputs, hidden[0]))
        layers = [part for widths in pairwise([2 * hidden[0], *hidden]) for part in (_glorot(*widths), nn.Tanh())]
        self.layers = nn.Sequential(*layers, _glorot(hidden[-1], outputs))

    def forward(self, x: Tensor) -> Tensor:
        angles = x @ self.frequencies
        return self.layers(torch.cat([angles.sin(), angles.cos()], -1))  # type: ignore[no-any-return]


class ModifiedMlp(nn.Module):
    """Each tanh layer blends two encodings of the input (Wang, Teng and Perdikaris, 2021)."""

    def __init__(self, inputs: int, outputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        if len(set(hidden)) != 1:
            raise PdesymError(f"the modified MLP needs hidden layers of one width, not {list(hidden)}")
        self.encoders = _glorot(inputs, 2 * hidden[0])
        self.layers = nn.ModuleList(_glorot(*widths) for widths in pairwise([inputs, *hidden]))
        self.last = _glorot(hidden[0], outputs)

    def forward(self, x: Tensor) -> Tensor:
        u, v = self.encoders(x).tanh().chunk(2, -1)
        for layer in self.layers:
            x = u + layer(x).tanh() * (v - u)
        return self.last(x)  # type: ignore[no-any-return]


NAMED: dict[str, type[nn.Module]] = {"fourier": FourierFeatures, "modified_mlp": ModifiedMlp}
