"""The loss of VI-PINN (Shan, Li and Huang, arXiv 2211.16753). Its formula is our reading of their abstract."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.training.terms import LossTerm

LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Likelihood:
    """The usual loss, plus `weight` times the mean of r^2 / (2 s) + log(1 + s) / 2 over each term's points.

    r is the residual, and its variance s is the softplus of the network's last output. The 1 in the logarithm is what
    modifies the Gaussian negative log-likelihood: it keeps the loss above zero.
    """

    weight: float = 2e-3

    def __call__(self, terms: Sequence[LossTerm]) -> Tensor:
        return torch.stack([term.loss + self.weight * self._negative_log(term) for term in terms]).sum()

    def _negative_log(self, term: LossTerm) -> Tensor:
        if term.outputs.shape[1] == term.fields:
            raise PdesymError("VI-PINN needs an output for the variance after the fields: add one to the network")
        variance = torch.nn.functional.softplus(term.outputs[:, -1]) + LEAST_VARIANCE
        return ((term.losses / variance).sum() + variance.log1p().mean()) / 2
