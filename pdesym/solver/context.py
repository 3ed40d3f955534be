"""A plan compiled for one device: what every method starts from."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.models.base import Model
from pdesym.models.constant import Constant
from pdesym.models.network import Scales
from pdesym.problem import places
from pdesym.problem.interfaces import initial_state
from pdesym.problem.marching import find_direction
from pdesym.problem.record import Place
from pdesym.solver.devices import choose_device, memory_for
from pdesym.solver.plan import Plan
from pdesym.solver.scaling import first_scales
from pdesym.symbolic.numeric import evaluate
from pdesym.training import distributed
from pdesym.training.monitor import Monitor
from pdesym.training.narrow import Features
from pdesym.training.objective import CompiledTerm
from pdesym.training.sampling import Domain
from pdesym.training.weightings import Apinn, Weighting


class Context:
    """`like` has the dtype and device to work in, `guesses` the unknowns' first values, and `start` the fields'."""

    def __init__(self, plan: Plan, monitor: Monitor, is_stepped: bool = False) -> None:
        self.plan, self.problem, self.settings, self.monitor = plan, plan.problem, plan.settings, monitor
        self.rng = np.random.default_rng(self.settings.seed)
        is_heavy = plan.asks_for_perceptrons or len(self.problem.symbols) > 2
        device = choose_device(self.settings, is_heavy and not is_stepped)
        self.like = torch.zeros((), dtype=torch.float64, device=device)
        self.threads = torch.get_num_threads()
        self.memory = min(distributed.gather(memory_for(self.settings, device)))
        self.domain = Domain(self.problem, self.rng)
        self.weighting = (plan.weighting or (Apinn if self.settings.weighting == "apinn" else Weighting))()
        kernels, watched = dict[object, Kernel](), self.weighting.watched
        self.terms = [CompiledTerm(t, self.problem, tuple(watched(self.problem, t)), kernels) for t in plan.terms]
        self.terms += [
            CompiledTerm(initial_state(term), self.problem)
            for term in plan.terms
            if plan.direction
            and term.interface
            and term.interface.axis == plan.direction.axis
            and not term.interface.at
        ]
        self.guesses = self.like.new_tensor([float(unknown.guess) for unknown in self.problem.unknowns])
        self.start: Model | None = None

    def starting_from(self, model: Model) -> Self:
        other = copy(self)
        other.start, other.guesses = model, model.constants
        return other

    def with_guesses(self, values: Array, tol: float) -> Self:
        other = copy(self)
        other.start, other.guesses, other.settings = None, self.like.new_tensor(values), replace(self.settings, tol=tol)
        vars(other).pop("_balance", None)
        return other

    @cached_property
    def features(self) -> Features:
        return Features(self.problem, self.terms)

    @cached_property
    def outputs(self) -> list[Kernel]:
        return [Kernel(self.problem, [output.expression]) for output in self.problem.outputs]

    @property
    def scales(self) -> Scales:
        return self._balance[0]

    @property
    def is_driven(self) -> bool:
        """False if constant fields already solve the problem."""
        return self._balance[1] or any(e.residual.has(sp.DiracDelta) for e in self.problem.equations)

    @cached_property
    def _balance(self) -> tuple[Scales, bool]:
        scales, is_driven = first_scales(self.plan, self.terms, self.domain, self.features, self.guesses)
        if self.problem.guesses and self.takes_a_guess:
            x = places.sample(self.problem, Place(), 256, self.rng).x
            change = np.nan_to_num(self._guessed(x, scales) - scales.offset[:, None], posinf=0, neginf=0)
            scales = replace(scales, size=np.maximum(scales.size, np.sqrt((change**2).mean(1))))
        return scales, is_driven

    @property
    def flat(self) -> Constant:
        """The fields at their offsets, and the unknowns at their guesses."""
        return Constant(self.problem.bounds, self.scales.offset, self.guesses)

    @cached_property
    def is_linear(self) -> bool:
        return all(t.kernel.is_linear for t in self.terms if not t.term.interface)

    @cached_property
    def is_marched(self) -> bool:
        return bool(self.plan.direction or (self.problem.time and find_direction(self.problem)))

    @property
    def may_be_nonunique(self) -> bool:
        """Whether this is a nonlinear problem that is solved whole, with no data to hold it near one solution."""
        return not (self.is_marched or self.is_linear or self.problem.unknowns or self.problem.data)

    @property
    def takes_a_guess(self) -> bool:
        return not (self.is_marched or self.is_linear or self.problem.is_eigenproblem)

    @property
    def has_a_guess(self) -> bool:
        return bool(self.start or self.problem.guesses) and self.takes_a_guess

    def guessed(self, x: Array) -> Tensor:
        """The fields' first values, as [field, point]."""
        if self.start:
            return self.start.values(len(self.problem.fields), x)
        return self.like.new_tensor(self._guessed(x, self.scales))

    def _guessed(self, x: Array, scales: Scales) -> Array:
        given, inputs = {g.name: g.expression for g in self.problem.guesses}, point_inputs(self.problem, x)
        fields = zip(self.problem.fields, scales.offset)
        return np.array([evaluate(given.get(f.name, sp.Float(offset)), inputs) for f, offset in fields])
