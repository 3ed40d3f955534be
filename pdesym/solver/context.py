"""A plan compiled for one device: what every way of solving starts from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.methods.collocation.layers import layer_cuts
from pdesym.models.base import Model
from pdesym.models.basis import Basis
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Network, Scales
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.interfaces import initial_state
from pdesym.problem.record import Place
from pdesym.problem.terms import Term
from pdesym.solver.devices import choose_device, memory_for
from pdesym.solver.outcome import Best
from pdesym.solver.plan import Plan
from pdesym.solver.scaling import first_scales
from pdesym.symbolic.features import fixed_features
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.symbolic.numeric import evaluate
from pdesym.training import distributed
from pdesym.training.monitor import Monitor
from pdesym.training.narrow import feature_points, magnified, moving_features, pinned
from pdesym.training.objective import BalancedObjective, CompiledTerm, Objective
from pdesym.training.sampling import CollocationPoints, Domain, Sampler, Scatter
from pdesym.training.weightings import Apinn, Weighting


class Context:
    def __init__(self, plan: Plan, monitor: Monitor, best: Best) -> None:
        self.plan, self.problem, self.settings, self.monitor, self.best = (
            plan,
            plan.problem,
            plan.settings,
            monitor,
            best,
        )
        self.rng = np.random.default_rng(self.settings.seed)
        device = choose_device(self.settings, plan.asks_for_perceptrons or len(self.problem.symbols) > 2)
        self.like = torch.zeros((), dtype=torch.float64, device=device)
        self.threads = torch.get_num_threads()
        self.memory = min(distributed.gather(memory_for(self.settings, self.like.device)))
        self.domain = Domain(self.problem, self.rng)
        self.weighting = (plan.weighting or {"fixed": Weighting, "apinn": Apinn}[self.settings.weighting])()
        self.terms = [CompiledTerm(t, self.problem, tuple(self.weighting.watched(self.problem, t))) for t in plan.terms]
        if plan.direction:
            interfaces = [
                t
                for t in plan.terms
                if t.interface and t.interface.axis == plan.direction.axis and t.interface.at is None
            ]
            self.terms += [CompiledTerm(initial_state(term), self.problem) for term in interfaces]
        self.equations = self.terms
        self.start: Model | None = None
        """What a nonlinear problem starts from, in place of flat fields or the spec's guesses."""
        self.most_work = np.inf
        """Refinement ends at the first fit that takes more."""
        self.relative = np.zeros(len(self.problem.fields), bool)
        """The fields whose error in each window is held small beside their size in that window."""
        self.guesses = self.like.new_tensor([float(unknown.guess) for unknown in self.problem.unknowns])
        self.pruned: dict[tuple[int, ...], float] = {}
        """Units that a sparse basis has dropped, each with a bound on its size, so that they are not tried in vain."""
        periodic = {x for f in self.problem.fields for x in f.periodic}
        self.periodic_axes = [axis for axis, x in enumerate(self.problem.symbols) if x in periodic]

    def first_mesh(self, whole_axis: int | None = None) -> BoxMesh:
        """The cells that the plan's cuts and any thin boundary layers make, leaving one axis uncut if that is given."""
        cuts = {axis: list(values) for axis, values in self.plan.cuts.items()}
        if not (self.problem.shape or self.plan.asks_for_perceptrons):
            flat = Chebyshev.constant(self.problem.bounds, self.scales, self.guesses)
            for compiled in (t for t in self.terms if t.term.role == "interior"):
                for axis, values in layer_cuts(compiled, flat).items():
                    cuts[axis] += values
        cuts = {axis: values for axis, values in cuts.items() if axis != whole_axis}
        mesh = BoxMesh.grid(self.problem.bounds, cuts)
        return mesh.only(self.domain.occupied(mesh))

    @property
    def scales(self) -> Scales:
        return self._balance[0]

    @property
    def is_driven(self) -> bool:
        """False if constant fields already solve the problem."""
        return self._balance[1]

    @cached_property
    def _balance(self) -> tuple[Scales, bool]:
        terms, mesh = [t for t in self.terms if not t.term.interface], BoxMesh.of(self.problem.bounds[None])
        counts = {"interior": 256, "boundary": 256, "initial": 128, "interface": 8}
        samples = self.domain.sample([t.term for t in terms], mesh, Scatter(counts, self.rng))
        if loads := [t for t in self.terms if t.term.role == "interface" and t.term.is_loaded]:
            mesh = BoxMesh.grid(self.problem.bounds, self.plan.cuts)
            terms += loads
            samples = self.domain.sample([t.term for t in terms], mesh, Scatter(counts, self.rng))
        for number, compiled in enumerate(terms):
            # A spike drives a field by its integral, not by its root mean square.
            if rows := self._feature_points(compiled, mesh):
                samples[number] += replace(rows, weight=rows.weight**2)
        scales, is_driven = first_scales(self.problem, terms, samples, mesh, self.guesses)
        if self.problem.guesses and self.takes_a_guess:
            x = places.sample(self.problem, Place(), 256, self.rng).x
            change = np.nan_to_num(self._guessed(x, scales) - scales.offset[:, None], posinf=0, neginf=0)
            scales = replace(scales, size=np.maximum(scales.size, np.sqrt((change**2).mean(1))))
        return scales, is_driven

    def with_guesses(self, values: Array) -> Self:
        """The same problem, with other first guesses of the unknowns."""
        other = copy(self)
        other.guesses, other.start = self.like.new_tensor(values), None
        vars(other).pop("_balance", None)
        return other

    @contextmanager
    def starting_from(self, model: Model) -> Iterator[None]:
        before, self.start = self.start, model
        try:
            yield
        finally:
            self.start = before

    @cached_property
    def is_linear(self) -> bool:
        return all(t.kernel.is_linear for t in self.terms if not t.term.interface)

    @property
    def may_stray(self) -> bool:
        """Whether this is a nonlinear problem that is solved whole, with no data to hold it near one solution."""
        return not (self.is_linear or self.plan.direction or self.problem.unknowns or self.problem.data)

    def first_guess(self, mesh: BoxMesh, basis: Basis) -> Chebyshev:
        """The fields' offsets. A nonlinear problem gets a faint ripple, as flat fields may be degenerate."""
        guess = Chebyshev.flat(mesh, self.scales, basis, self.start.constants if self.start else self.guesses)
        if self.start or (self.problem.guesses and self.takes_a_guess):
            return guess.interpolating(lambda x: self.start_values(x.reshape(-1, x.shape[2])), mesh)
        if not self.problem.is_eigenproblem and not self.is_linear and self.is_driven:
            ripple = self.rng.normal(size=guess.coefficients.shape[1:]) * 1e-3 * 0.1 ** basis.multi_indices.sum(1)
            guess.coefficients.add_(self.like.new_tensor(ripple))
        return guess

    @property
    def takes_a_guess(self) -> bool:
        return not (self.is_linear or self.plan.direction or self.problem.is_eigenproblem)

    def start_values(self, x: Array) -> Tensor:
        """[field, point]"""
        if self.start:
            return self.start.values(len(self.problem.fields), x)
        return self.like.new_tensor(self._guessed(x, self.scales))

    def _guessed(self, x: Array, scales: Scales) -> Array:
        given, inputs = {g.name: g.expression for g in self.problem.guesses}, point_inputs(self.problem, x)
        fields = zip(self.problem.fields, scales.offset)
        return np.array([evaluate(given.get(f.name, sp.Float(offset)), inputs) for f, offset in fields])

    def sample(self, mesh: BoxMesh, sampler: Sampler, start: float | None = None) -> list[CollocationPoints]:
        return self.domain.sample([t.term for t in self.terms], mesh, sampler, start)

    def objective(
        self,
        network: Network,
        samples: Sequence[CollocationPoints],
        previous: Model | None = None,
        trust: float = 1.0,
        sizes: Array | None = None,
        kind: type[Objective] = Objective,
    ) -> Objective:
        """`trust` weighs the data against the equations of all cells together.

        `sizes` are the fields', if they are not the network's own.
        """
        sizes = network.scales.size if sizes is None else sizes
        trust *= 1 if self.settings.protocol else len(network.mesh) ** 0.5
        samples = [
            replace(r, weight=r.weight * trust**2) if t.term.observations else r for t, r in zip(self.terms, samples)
        ]
        return kind(self.terms, samples, network, None if self.settings.protocol else sizes, previous)

    def kind_for(self, mesh: BoxMesh) -> type[Objective]:
        """Cut cells are so ill-conditioned that emphasis costs digits, which eigenpairs and tight tolerances need."""
        is_delicate = self.problem.is_eigenproblem or self.settings.tol < 1e-7
        return Objective if is_delicate and self.domain.cut(mesh).any() else BalancedObjective

    def validation(self, network: Network, sampler: Sampler, start: float | None = None) -> list[CollocationPoints]:
        """Points to measure the residuals at: none for the data, and more in each narrow feature."""
        samples = self.sample(network.mesh, sampler, start)
        for number, compiled in enumerate(self.equations):
            if compiled.term.observations:
                samples[number] = samples[number].take(samples[number].cell[:0])
            elif rows := self._feature_points(compiled, network.mesh, network):
                order = max(
                    (derivative.order for location in compiled.kernel.locations for derivative in location.derivatives),
                    default=0,
                )
                samples[number] = samples[number].marked(False) + magnified(rows, network.mesh, order).marked(True)
        return samples

    def _feature_points(
        self, compiled: CompiledTerm, mesh: BoxMesh, model: Model | None = None
    ) -> CollocationPoints | None:
        if compiled not in self.features:
            return None
        place = compiled.term.place
        moving = [moving_features(compiled.kernel, place, model)] if model else []
        return feature_points(self.problem, place, [self.features[compiled], *moving], mesh)

    @cached_property
    def features(self) -> dict[CompiledTerm, Array]:
        problem = self.problem
        return {
            t: fixed_features(t.kernel.expressions[: t.kernel.rows], problem.symbols, box)
            for t in self.equations
            if not (t.term.interface or t.term.observations)
            for box in pinned(problem, t.term.place, problem.bounds[None])
        }

    @cached_property
    def events(self) -> Kernel | None:
        """For an ODE: the functions of its fields at whose zeros it changes its formula, and then their rates."""
        found = {s for e in self.problem.equations if e.place.is_interior for s in discontinuities(e.residual)}
        levels = [s for s in sp.ordered(found) if s.has(AppliedUndef) and not s.has(NonlocalTerm)]
        if not levels or len(self.problem.symbols) > 1:
            return None
        return Kernel(self.problem, [*levels, *(s.diff(*self.problem.symbols) for s in levels)])

    @cached_property
    def field_terms(self) -> list[CompiledTerm]:
        """For each field, its bare value as a term on its region."""
        terms = [Term((f.function,), (f.position,), "interior", Place(inside=f.region)) for f in self.problem.fields]
        return [CompiledTerm(term, self.problem) for term in terms]

    @cached_property
    def outputs(self) -> list[Kernel]:
        return [Kernel(self.problem, [output.expression]) for output in self.problem.outputs]
