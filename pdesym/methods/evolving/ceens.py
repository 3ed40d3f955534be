"""CEENs (Jung and others): each step trains the network on the equation, integrated by the trapezoidal rule."""

import math

import numpy as np
from torch import Tensor

from pdesym.arrays import Array
from pdesym.methods.evolving.network import SpaceNetwork
from pdesym.training.stepping import Step, inside


class Ceens:
    """The parameters are linear in time within a step. That errs more than the rule does, so it sets the length."""

    order, reluctance = 2, 1.0

    def __init__(self, network: SpaceNetwork) -> None:
        self.network, self.theta = network, network.theta

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        network, h, (first, last) = self.network, end - start, inside(np.array([start, end]), start, end).tolist()
        before, rates = network.values(self.theta), network.rates(first, self.theta)
        if is_fresh:
            self.slope = rates
        theta = network.trained(last, self.theta, before + h / 2 * rates, h / 2)
        change = network.values(theta) - before
        error = network.size(before + change, change - h * self.slope) / (8 * network.accuracy)
        self.found = start, end, theta, change / h, error
        return error if math.isfinite(error) else math.inf

    def accept(self) -> Step:
        before, (start, end, after, self.slope, error) = self.theta, self.found
        self.theta = after

        def at(times: Array) -> Tensor:
            return before.lerp(after, before.new_tensor((times[:, None] - start) / (end - start)))

        return Step(start, end, at, 1, error, lambda change: self.network.relative(after, change), nbytes=after.nbytes)
