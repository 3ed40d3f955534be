"""Several kinds of perceptron on one problem. The one that makes most of its work gets the most."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdesym.arrays import Array
from pdesym.methods.collocation.growth import Growth, Slab
from pdesym.methods.collocation.start import fitted_to_guess
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron

DEEP, GAIN = (10, 10, 10, 10), 2
"""For its parameters, depth makes a sharper front than width does. Five layers train less reliably."""
SHARE = 0.3
"""Of the leader's work, what a close rival gets, unless the leader is slow too."""
BRISK = 1 / 2
"""A residual that falls with a lower power of the work than this is slow."""
FAST = 2
"""A residual that falls faster than this power of the work needs no rival."""
LARGEST = 2000
"""Parameters in a cell past which a network is frozen, and a new one corrects it."""
PATIENCE, LEAST_WORK = 10, 2e10
"""A race has stalled if the residual does not halve while the work grows by this factor, and past a few seconds'."""
DATA_WEIGHT = 1e-2
"""The least. The data's pull on the residuals goes with its square."""
ALIKE = 1.5
"""A field's sizes count as the same within this factor, which is too small to pass for a halving of the residual."""


@dataclass
class Race:
    runners: list[Growth]

    @classmethod
    def of(
        cls, slab: Slab, mesh: BoxMesh, base: Model | None = None, residual: float = 1, like: Sequence[Model] = ()
    ) -> "Race":
        """One hidden layer of sines suits smooth solutions, and several of tanh suit fronts.

        They add to a `base` with this residual. Or else they take up the neurons of some networks `like` them.
        """
        context = slab.system.context
        problem, kind, constants = (
            context.problem,
            context.settings.network,
            (base or next(iter(like), context.flat)).constants,
        )
        kept = [
            n for n in like if isinstance(n, Perceptron) and (not n.base or np.array_equal(n.mesh.boxes, mesh.boxes))
        ]
        blanks = [Perceptron.random(mesh, n.scales, n.architecture, constants, context.rng, n.base) for n in kept]
        if kept:
            return cls([Growth(slab, blank.holding(network), is_stalled=False) for blank, network in zip(blanks, kept)])
        scales = Scales(context.scales.offset * (base is None), slab.sizes * min(1, residual), context.scales.unknown)
        periodic = [axis for axis, x in enumerate(problem.symbols) if all(x in f.periodic for f in problem.fields)]
        shallow = Architecture("tanh" if kind == "tanh" else "sine", ((2,),) * len(mesh))
        deep = Architecture("sine" if kind == "sine" else "tanh", (DEEP,) * len(mesh), GAIN)
        shapes = [shallow, replace(deep, periodic=tuple(periodic) if len(mesh) == 1 else ())]
        networks = [Perceptron.random(mesh, scales, shape, constants, context.rng, base) for shape in shapes]
        if context.has_a_guess and not base:
            return cls([Growth(slab, fitted_to_guess(context, networks[1], slab.sizes), is_stalled=False)])
        return cls([Growth(slab, network, is_stalled=network is networks[0]) for network in networks])

    @property
    def leader(self) -> Growth:
        return min(self.runners, key=lambda runner: runner.residual)

    @property
    def contenders(self) -> list[Perceptron]:
        """The leader first, and those that are not far behind."""
        ranked = sorted(self.runners, key=lambda runner: runner.residual)
        return [runner.network for runner in ranked if not runner.recent or runner.residual < 3 * ranked[0].residual]

    @property
    def slab(self) -> Slab:
        return self.runners[0].slab

    def move_to(self, slab: Slab, target: float) -> None:
        """Noisy data count for less as the target falls, until the equations are a constraint."""
        for runner in self.runners:
            runner.slab = replace(slab, data_weight=float(np.clip(3 * math.sqrt(target), DATA_WEIGHT, 1)))

    def measure_by(self, sizes: Array) -> None:
        """The fields' true sizes replace the expected ones. A later pass would mistake that change for progress."""
        for runner in (r for r in self.runners if np.abs(np.log(sizes / r.slab.sizes)).max() > math.log(ALIKE)):
            runner.slab = replace(runner.slab, sizes=sizes)
            if runner.recent:
                runner.recent.append(runner.slab.validated(runner.network, runner.points))
                runner.history = [(runner.work, runner.residual)]

    def rounds(self, target: float) -> Iterator[Growth]:
        """The leader after each round, of which there is at least one, until it meets the target or stalls."""
        runner = self._next() if self.leader.residual > target else self.leader
        while True:
            runner.round(target)
            yield (leader := self.leader)
            if leader.residual <= target or self.is_stalled:
                return
            if leader.network.block > LARGEST and leader.is_stalled:
                self.runners = Race.of(leader.slab, leader.network.mesh, leader.network, leader.residual).runners
                self.runners[0].history, self.runners[0].work = leader.history, leader.work
            runner = self._next()

    def _next(self) -> Growth:
        leader, behind = self.leader, min(self.runners, key=lambda runner: runner.work)
        if (order := _order(leader.history)) > FAST:
            return leader
        is_gaining = _order(behind.history) > max(order, BRISK)
        share = 1 if is_gaining else math.sqrt(leader.residual / behind.residual) * (SHARE if order > BRISK else 1)
        return leader if behind.next_work > share * leader.next_work else behind

    @property
    def is_stalled(self) -> bool:
        return self.leader.work > LEAST_WORK and self.leader.has_slowed(PATIENCE, 1 / 2)


def _order(history: list[tuple[float, float]]) -> float:
    """The power of the work by which the residual has fallen over the last two rounds."""
    if len(history) < 3:
        return math.inf
    work, residual = np.log(np.divide(history[-1], history[-3]))
    return float(-residual / work)
