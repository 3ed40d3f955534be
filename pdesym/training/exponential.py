"""Exponential Runge-Kutta steps for y' = rates * y + N(t, y), of fourth order (Krogstad's ETDRK4-B)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.training.stepping import inside

SMALL, TERMS = 0.1, 8
"""Below this argument the recurrence for the phi functions cancels, and this many terms of their series do."""
CUBIC = 1 / 200
"""The most by which the step's parabola in time misses the integral of N, over N's third difference."""


def phis(z: Tensor) -> list[Tensor]:
    """exp(z), (exp(z) - 1)/z, and the next two."""
    is_small, found = z.abs() < SMALL, [z.exp()]
    near, inverse = z * is_small, 1 / z.masked_fill(is_small, 1)
    series = [torch.full_like(z, 1 / math.factorial(TERMS + 2))]
    for n in range(TERMS + 1, 0, -1):
        series.append((series[-1] * near).add_(1 / math.factorial(n)))
    for n in range(3):
        found.append(torch.where(is_small, series[-1 - n], (found[-1] - 1 / math.factorial(n)).mul_(inverse)))
    return found


class Rates:
    """The functions of a diagonal matrix are found once for each distinct entry."""

    def __init__(self, rates: Tensor) -> None:
        self.distinct: Tensor
        self.which: Tensor | None
        self.distinct, self.which = (rates, None) if rates.is_complex() else rates.unique(return_inverse=True)

    def spread(self, values: Tensor) -> Tensor:
        return values if self.which is None else values.index_select(0, self.which)


@dataclass(frozen=True)
class Taken:
    """A step, in which N is the parabola with these terms. `following` is N at its end."""

    rates: Rates
    start: float
    end: float
    first: Tensor
    terms: tuple[Tensor, Tensor, Tensor]
    last: Tensor
    following: Tensor
    error: Tensor

    def at(self, time: float) -> Tensor:
        if time in (self.start, self.end):
            return self.first if time == self.start else self.last
        whole, *others = phis(self.rates.distinct * (elapsed := time - self.start))
        y = self.rates.spread(whole) * self.first
        for n, (phi, term) in enumerate(zip(others, self.terms)):
            y.addcmul_(self.rates.spread(phi), term, value=elapsed * (elapsed / (self.end - self.start)) ** n)
        return y


@dataclass
class Exponential:
    rates: Rates
    rest: Callable[[float, Tensor], Tensor]
    _length: float = math.inf

    def step(self, start: float, end: float, y: Tensor, before: Taken | None) -> Taken:
        """The error adds that of the last stage to that of N's third difference, which needs the step `before`."""
        if abs((h := end - start) / self._length - 1) > 1e-14 * max(1, abs(end) / h):
            (half, a1, a2, _), (whole, b1, b2, b3) = zip(
                *(phi.unbind() for phi in phis(torch.stack([self.rates.distinct * h / 2, self.rates.distinct * h])))
            )
            weights = half, h / 2 * a1, h * a2, whole, h * b1, h * b2, h * b3, h * (4 * b3 - b2)
            self._length, self._weights = h, [*map(self.rates.spread, weights)]
        half, a1, a2, whole, b1, b2, b3, last_weight = self._weights
        times: Array = inside(np.array([start, (start + end) / 2, end]), start, end)
        opening, middle, closing = times.tolist()
        first = before.following if before else self.rest(opening, y)
        a = self.rest(middle, stage := (half * y).addcmul_(a1, first)).sub_(first)
        b = self.rest(middle, stage.addcmul_(a2, a)).sub_(first)
        last = (whole * y).addcmul_(b1, first)
        c = self.rest(closing, torch.addcmul(last, b2, b, value=2))
        change, a = c - first, a.add_(b)
        slope, curve = torch.add(change, a, alpha=-2).neg_(), change.sub_(a).mul_(4)
        following = self.rest(closing, last.addcmul_(b2, slope).addcmul_(b3, curve))
        ratio = h / (before.end - before.start) if before else 1
        third = torch.add(curve, before.terms[2], alpha=-(ratio**2)) if before else curve
        error = c.sub_(following).mul_(last_weight).addcmul_(b1, third, value=CUBIC * 2 * ratio / (1 + ratio))
        return Taken(self.rates, start, end, y, (first, slope, curve), last, following, error)
