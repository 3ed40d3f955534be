"""Weightings that are functions of the loss terms: the user's own, and three from the literature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.training.monitor import Record
from pdesym.training.objective import State
from pdesym.training.terms import Layout, LossTerm
from pdesym.training.weightings import Weighting

Weigh = Callable[[Sequence[LossTerm], int], Sequence[Tensor | float] | Tensor]
SPREAD = 1e8
"""The largest balancing weight. A condition that a network meets by its form has no gradient to divide by."""


@dataclass
class ByFunction(Weighting):
    """A function gives each term a number, or one for each of its points. They multiply the weights of `inner`."""

    function: Weigh
    inner: Weighting
    _layouts: list[Layout] = field(default_factory=list)

    def measured(self) -> Record:
        return self.inner.measured()

    def weighed(self, state: State, step: int) -> tuple[Tensor, dict[int, Tensor]]:
        if not self._layouts or self._layouts[0].objective is not state.objective:
            self._layouts = Layout.all_of(state.objective)
        terms = [LossTerm(state, layout) for layout in self._layouts]
        given = self.function(terms, step)
        count = len(given) if isinstance(given, Sequence) or len(getattr(given, "shape", ())) > 0 else None
        if count != len(terms):
            found = f"a {type(given).__name__}" if count is None else f"{count} weights"
            roles = ", ".join(term.role for term in terms)
            raise PdesymError(
                f"the weighting gives {found}; it must give a list with an item for each of the {len(terms)} terms "
                f"({roles}): a number, or a tensor with one for each of that term's points"
            )
        weights, by_point = self.inner.weighed(state, step)[0].clone(), dict[int, Tensor]()
        for term, layout, item in zip(terms, self._layouts, given):
            weight = item if isinstance(item, float | int) else torch.as_tensor(item).detach().to(weights)
            if not isinstance(weight, Tensor) or weight.ndim == 0:
                weights[layout.term] *= weight
            elif weight.shape == term.x.shape[:1]:
                by_point |= layout.dealt(weight)
            else:
                raise PdesymError(
                    f"the weight of the {term.role} term on line {term.lines[0]} has the shape {list(weight.shape)}; "
                    f"it must be a number, or [{len(term.x)}] for its points"
                )
        return weights, by_point


@dataclass
class _Balance:
    """Every `period` steps the weights move by `rate` toward sum(sizes) / size."""

    period: int = 100
    rate: float = 0.1
    _weights: Tensor | None = field(default=None, init=False, repr=False)

    def size(self, term: LossTerm) -> Tensor:
        raise NotImplementedError

    def __call__(self, terms: Sequence[LossTerm], step: int) -> Tensor:
        if self._weights is None or step % self.period == 0:
            sizes = torch.stack([self.size(term) for term in terms])
            target = (sizes.sum() / sizes).nan_to_num(1).clamp(max=SPREAD)
            self._weights = self._weights.lerp(target, self.rate) if step and self._weights is not None else target
        return self._weights


class Ntk(_Balance):
    """Equal traces for the terms' neural tangent kernels (Wang, Yu and Perdikaris, 2022)."""

    def size(self, term: LossTerm) -> Tensor:
        return term.total((term.scales * torch.linalg.vector_norm(term.jacobian(), dim=2)).square().sum())


class GradientNorm(_Balance):
    """Equal norms for the terms' gradients (Wang, Sankaran, Wang and Perdikaris, 2023)."""

    def size(self, term: LossTerm) -> Tensor:
        return term.gradient().square().sum().sqrt()


@dataclass(frozen=True)
class Causal:
    """An interior point counts exp(-strength * the loss before its time) (Wang, Sankaran and Perdikaris, 2024).

    That is the sum of the interior's mean losses in the earlier ones of `slices` equal ranges of time.
    """

    strength: float = 1.0
    slices: int = 32

    def __call__(self, terms: Sequence[LossTerm], step: int) -> list[Tensor | float]:
        slices = [(term.elapsed * self.slices).long().clamp(0, self.slices - 1) for term in terms]
        losses = terms[0].x.new_zeros(self.slices)
        for term, own in zip(terms, slices):
            if term.role == "interior":
                counts = term.total(torch.zeros_like(losses).index_add_(0, own, torch.ones_like(term.elapsed)))
                sums = term.total(torch.zeros_like(losses).index_add_(0, own, term.losses))
                losses += sums * counts.sum() / counts.clamp(min=1)
        weights = torch.exp(-self.strength * (losses.cumsum(0) - losses))
        return [weights[own] if term.role == "interior" else 1.0 for term, own in zip(terms, slices)]


NAMED: dict[str, Callable[[], Weigh]] = {"ntk": Ntk, "gradient_norm": GradientNorm, "causal": Causal}
NAMED_FOR_SCALED = NAMED | {"causal": partial(Causal, 100.0)}
"""Scaled residuals read as relative errors. With this strength, 2% in each earlier slice leaves a weight near 1/e."""
