"""Perceptrons as a discretisation. Each pass trains them on, and the distance that they move estimates the error."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from pdesym.arrays import Array
from pdesym.errors import Diagnostic, PdesymError
from pdesym.methods.collocation.amplification import Amplification, amplification, unseen
from pdesym.methods.collocation.comparison import SINGULAR
from pdesym.methods.collocation.fitting import FAINT, LEVEL
from pdesym.methods.collocation.growth import FEWEST_POINTS, Slab, Validation
from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS, Pooled
from pdesym.methods.collocation.race import ALIKE, Race
from pdesym.methods.collocation.refinement import ROUGH, ROUNDING
from pdesym.methods.collocation.sparse import refiner_for
from pdesym.methods.collocation.start import first_guess, first_mesh
from pdesym.methods.collocation.steady import Steady
from pdesym.methods.collocation.training import prescribed
from pdesym.models.base import Model
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Network
from pdesym.models.perceptron import Perceptron
from pdesym.models.ranges import joined, parts_of
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Goal
from pdesym.solver.norms import Norm
from pdesym.solver.outcome import Outcome

SATURATION = 1 / 2
"""The most that a pass may leave of the residual, if its distance is to bound the error."""
PASS, CORRECTION = 1 / 3, 1 / 10
"""What a pass aims to leave of it; and a correction, which only serves to measure the network that the user keeps."""
GROWTH = 2
"""The most e-foldings of a growing mode in a time slab. On a longer one, training settles near a wrong solution."""
HALVINGS = 6
"""Of a time slab on which training stalls."""


@dataclass(frozen=True)
class Trained:
    """A network for each time slab, or else one."""

    networks: list[Network]
    validations: list[Validation]
    uncertainties: Array | None = None

    @property
    def residual(self) -> float:
        return math.hypot(*(validation.residual for validation in self.validations))


@dataclass
class Perceptrons:
    context: Context
    stored: list[Network]
    races: list[Race] = field(default_factory=list)
    last: Trained | None = None

    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        if context.problem.is_eigenproblem:
            raise PdesymError("eigenvalue problems take the default network only: leave out the network's options")
        parts = parts_of(earlier[0]) if earlier else ()
        return cls(context, [part for part in parts if isinstance(part, Network) and not part.is_linear])

    def solve(self, most_work: float) -> Generator[Outcome, None, Trained | None]:
        context = self.context
        if self.last:
            return self.last
        context.monitor.activity = "training"
        if not context.plan.is_prescribed:
            yield from self._first_pass()
            return self._trained()
        start = network = self.stored[0] if len(self.stored) == 1 else None
        for network in prescribed(context, start) if not start or context.plan.keeps_one_network else ():
            yield Outcome((network,))
        assert network
        if context.settings.protocol:
            return None
        slab = Slab(Pooled(context), self._sizes(network))
        validation = slab.validated(network, 4 * FEWEST_POINTS)
        self.races = [Race.of(slab, network.mesh, network, validation.residual)]
        return Trained([network], [validation])

    def enriched(self, fit: Trained) -> Trained:
        """Each slab starts from the better one before it, so that the errors that slabs pass on are counted."""
        context, previous = self.context, None
        context.monitor.activity = "correcting" if context.plan.is_prescribed else "training"
        target = fit.residual / math.sqrt(len(self.races)) * (CORRECTION if context.plan.keeps_one_network else PASS)
        for race, network in zip(self.races, fit.networks):
            race.move_to(replace(race.slab, sizes=self._sizes(network), previous=previous), target)
            deque(race.rounds(max(target, ROUNDING)), 0)
            previous = race.leader.network
        return self._trained()

    def compare(self, fit: Trained, reference: Trained) -> Comparison:
        ratio, is_exact = reference.residual / fit.residual, reference.residual < 1e3 * ROUNDING
        worst = max(reference.validations, key=lambda validation: validation.residual)
        doubt = (
            self._not_unique if reference.residual < ROUGH or reference.residual < self.context.settings.tol else None
        )
        is_bounded = (ratio < SATURATION or is_exact) and not doubt
        hidden = unseen([validation.residual for validation in reference.validations], self._growths)
        waves = diagnosis.growing_waves(self.context.problem) if hidden > self.context.settings.tol else None
        return Comparison(
            (self._joined(fit.networks),),
            (self._joined(reference.networks),),
            min(ratio, SATURATION),
            doubt or waves or diagnosis.stalled(worst.worst_equation, worst.residual),
            # Where training crawls along a valley, it moves little and leaves an error of about its residual.
            reference.residual / 4 + hidden if is_bounded else math.inf,
            is_final=bool(doubt),
            is_promising=ratio < SATURATION,
            keeps_finer=not self.context.plan.keeps_one_network,
            uncertainties=reference.uncertainties,
        )

    def refined(self, fit: Trained, reference: Trained, goal: Goal) -> Self | None:
        self.last = reference
        return None if self.context.plan.keeps_one_network or all(race.is_stalled for race in self.races) else self

    def _first_pass(self) -> Iterator[Outcome]:
        """Rough networks from end to end. Time is cut into slabs where modes grow, or training stalls."""
        context, axis = self.context, self._axis
        slab, stored = Slab(Pooled(context), context.scales.size), iter(self.stored)
        start, end = context.problem.bounds[:, axis or 0].tolist()
        length, halvings, like, before = end - start, 0, list[Perceptron](), slab.sizes
        while start < end:
            kept = next(stored, None)
            mesh = kept.mesh if kept else first_mesh(context) if axis is None else self._slab(slab, start, length)
            race = Race.of(slab, mesh, like=[kept] if kept else like)
            for leader in race.rounds(ROUGH):
                if axis is None or leader.residual < 10 * ROUGH or kept:
                    yield Outcome((self._joined([*(r.leader.network for r in self.races), leader.network]),))
            length = float(np.ptp(mesh.bounds[:, axis or 0]))
            if axis is not None and race.leader.residual > ROUGH and halvings < HALVINGS:
                length, halvings, stored = length / 2, halvings + 1, iter(())
                continue
            self.races.append(race)
            start, sizes = float(mesh.bounds[1, axis or 0]), self._sizes(race.leader.network)
            race.measure_by(sizes)
            # A solution that is growing gets new networks, of the size that it is heading for.
            gain, before = np.where(sizes > ALIKE * before, (sizes / before).clip(max=math.exp(GROWTH)), 1), sizes
            like = race.contenders if gain.max() == 1 else []
            slab = Slab(slab.system, gain * sizes, race.leader.network, start)

    @property
    def _axis(self) -> int | None:
        """Along which the problem may be cut into slabs."""
        direction, cuts = self.context.plan.direction, self.context.plan.cuts
        is_forward = direction and direction.start == self.context.problem.bounds[0, direction.axis]
        return direction.axis if direction and is_forward and not cuts[direction.axis] else None

    def _slab(self, slab: Slab, start: float, length: float) -> BoxMesh:
        context, axis = self.context, self._axis
        assert axis is not None
        end = float(context.problem.bounds[1, axis])
        mesh = first_mesh(context).spanning(axis, (start, end))
        if len(context.problem.symbols) <= GRID_DIMENSIONS and (not slab.previous or len(self.races) < 2**HALVINGS):
            flat = first_guess(context, mesh, refiner_for(context).first_basis())
            growth = amplification(context, flat, axis, 1)
            length = min(length, (end - start) * GROWTH / max(growth.resolved, growth.excess, GROWTH))
        count = math.ceil((end - start) / length - 1e-9)
        return mesh if count == 1 else mesh.spanning(axis, (start, start + (end - start) / count))

    def _trained(self) -> Trained:
        leaders = [race.leader for race in self.races]
        return Trained([g.network for g in leaders], [g.recent[-1] for g in leaders], leaders[0].uncertainties)

    def _joined(self, networks: list[Network]) -> Model:
        return joined(networks, self.context.problem.bounds, self._axis or 0)

    def _sizes(self, network: Network) -> Array:
        norm = Norm.over(self.context.problem, network, self.context.rng)
        values = np.where(norm.weights > 0, norm.read(network), 0)
        mean = (norm.weights * values).sum(1)
        deviation = norm.norms(values - mean[:, None])
        return np.asarray(np.max([deviation, LEVEL * np.abs(mean), FAINT * self.context.scales.size], 0))

    @cached_property
    def _growths(self) -> list[Amplification]:
        """In each slab. A network holds no short wave that it has not been made to, just as a low degree holds none."""
        context, direction, fields = self.context, self.context.plan.direction, len(self.context.problem.fields)
        if not direction or len(context.problem.symbols) > GRID_DIMENSIONS:
            return [Amplification()]

        def growth(network: Network) -> Amplification:
            end = network.mesh.bounds[1, direction.axis]
            flat = first_guess(context, network.mesh, refiner_for(context).first_basis())
            near = flat.interpolating(lambda x: network.values(fields, x.reshape(-1, x.shape[2])), network.mesh)
            return amplification(context, near, direction.axis, 1 if direction.start < end else -1)

        return [growth(race.leader.network) for race in self.races]

    @cached_property
    def _not_unique(self) -> Diagnostic | None:
        """Training on cannot show that a problem has many solutions. A few polynomial fits can, in few dimensions."""
        if len(self.context.problem.symbols) > GRID_DIMENSIONS or self.context.plan.direction:
            return None
        steady = Steady.of(self.context, ())
        fit = next(steady.fits())
        for _ in range(2):
            if len(fit.network.theta) < 2 * FEWEST_POINTS:
                fit = steady.fitter.fit(steady.refiner.finer(fit))
        is_singular = fit.stability.constant > SINGULAR
        return diagnosis.not_unique(self.context.problem, fit.stability.undetermined) if is_singular else None
