"""Several kinds of perceptron on one problem, of which the one that makes most of its work gets the most."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pdesym.methods.collocation.growth import Growth, Slab
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron

E = lambda k, v: float(os.environ.get(k, v))
SHARE = E("SHARE", 0.3)
"""Of the leader's work, what each of the others gets."""
FAST = 1
"""A residual that falls faster than this power of the work needs no rival."""
LARGEST = 2500
"""Parameters in a cell past which a network is frozen, and a new one corrects it."""
PATIENCE = 8
"""The factor by which the work may grow while the residual does not halve."""
LEAST_WORK = 2e10
"""Nor is a network given up before about a second."""


@dataclass
class Race:
    runners: list[Growth]

    @classmethod
    def of(cls, slab: Slab, mesh: BoxMesh, base: Model | None = None, residual: float = 1) -> "Race":
        """One hidden layer of sines suits smooth solutions, and several of tanh suit fronts. They add to the `base`."""
        context = slab.system.context
        problem, kind = context.problem, context.settings.network
        offset = context.scales.offset * (base is None)
        scales = Scales(offset, slab.sizes * min(1, residual), context.scales.unknown)
        periodic = [axis for axis, x in enumerate(problem.symbols) if all(x in f.periodic for f in problem.fields)]
        shallow = Architecture("tanh" if kind == "tanh" else "sine", ((2,),) * len(mesh))
        deep = Architecture("sine" if kind == "sine" else "tanh", ((int(E("W", 10)),) * int(E("D", 3)),) * len(mesh), E("GAIN", 2))
        shapes = [shallow, replace(deep, periodic=tuple(periodic) if len(mesh) == 1 else ())]
        if os.environ.get("ONLY"): shapes = [shapes[int(E("ONLY", 0))]]
        constants = base.constants if base else context.guesses
        return cls([Growth(slab, Perceptron.random(mesh, scales, s, constants, context.rng, base)) for s in shapes])

    @property
    def leader(self) -> Growth:
        return min(self.runners, key=lambda runner: runner.residual)

    def rounds(self, target: float) -> Iterator[Growth]:
        """The leader after each round, until it meets the target or the race has stalled."""
        while self.leader.residual > target and not self._is_stalled:
            leader = self.leader
            if leader.network.block > LARGEST and leader.is_stalled:
                self.runners = Race.of(leader.slab, leader.network.mesh, leader.network, leader.residual).runners
                self.runners[0].history, self.runners[0].work = leader.history, leader.work
            self._next().round(target)
            yield self.leader

    def _next(self) -> Growth:
        leader, behind = self.leader, min(self.runners, key=lambda runner: runner.work)
        if _order(leader.history) > FAST or behind.work > SHARE * leader.work:
            return leader
        return behind

    @property
    def _is_stalled(self) -> bool:
        leader = self.leader
        earlier = [residual for work, residual in leader.history if work < leader.work / PATIENCE]
        return leader.work > LEAST_WORK and 2 * leader.residual > min(earlier, default=math.inf)


def _order(history: list[tuple[float, float]]) -> float:
    """The power of the work by which the residual has fallen over the last two rounds."""
    if len(history) < 3:
        return math.inf
    (work, residual) = np.log(np.divide(history[-1], history[-3]))
    return float(-residual / work)
