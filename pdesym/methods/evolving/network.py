"""A perceptron of space at fixed points, and the least-squares problems that a stepper moves it by."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.binding import BoundKernel, reader
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import Inputs
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.problem.evolution import evolution
from pdesym.problem.explicit import explicit
from pdesym.problem.terms import Term, equation_terms
from pdesym.solver.context import Context
from pdesym.symbolic.numeric import evaluate
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import CompiledTerm, Objective, State
from pdesym.training.optimisers import LevenbergMarquardt
from pdesym.training.sampling import Domain, Scatter

IMPLICIT, LEAD = sp.Symbol("[implicit]", real=True), sp.Symbol("[lead]", real=True)
FIRST_ITERATIONS, ITERATIONS = 300, 10
"""The most of Levenberg-Marquardt for the initial values, and for a step."""
TIKHONOV = 0.1
"""Of the accuracy: the damping of a velocity. Less makes the parameters' equations stiffer."""
FAINT = 0.3
"""A field is measured against at least this part of its expected size."""


class SpaceNetwork:
    """Values and rates are [field, point]. Past first order in time, the lower time derivatives are further fields.

    `theta` holds the parameters at the start, `accuracy` is what a step's relative error should stay below, and no
    step is longer than `longest`.
    """

    def __init__(self, context: Context, hidden: tuple[int, ...], points: int, accuracy: float) -> None:
        form = explicit(steps := evolution(context.problem))
        problem, settings, span = form.problem, context.settings, steps.stops[-1] - steps.start
        self.accuracy, self.longest = accuracy, min(settings.dt or span / 50, span)
        self._context, self._t, self._problem, self._damping = context, steps.t, problem, accuracy**2
        mesh, (fields, orders) = BoxMesh.of(problem.bounds[None]), np.array(form.origins).T
        sizes = context.scales.size[fields] * (2 * np.pi / span) ** orders
        scales = Scales(context.scales.offset[fields] * (orders == 0), sizes, np.zeros(0))
        periodic = tuple(map(problem.symbols.index, problem.fields[0].periodic))
        shape = Architecture("sine" if settings.network == "sine" else "tanh", (hidden,), 1.0, periodic)
        self.perceptron = Perceptron.random(mesh, scales, shape, context.guesses, context.rng)
        # With a faint last layer, zero initial values would leave the other layers no say in the fields.
        self.perceptron.layers(self.perceptron.theta, 0)[-1].weight.normal_(0, hidden[-1] ** -0.5)

        self._targets = [sp.Symbol(f"[target {n}]", real=True) for n in range(len(fields))]
        gaps = [f.function - target for f, target in zip(problem.fields, self._targets)]
        lines, conditions = (steps.equations[0].position,) * len(gaps), equation_terms(problem)
        conditions = [replace(c, residuals=tuple(r + LEAD * r.diff(steps.t) for r in c.residuals)) for c in conditions]
        inner = [gaps, [gap - IMPLICIT * rate for gap, rate in zip(gaps, form.rates)]]
        terms = [*(Term(tuple(rows), lines, "interior") for rows in inner), *conditions]
        self._interiors = [CompiledTerm(term, problem) for term in terms[:2]]
        self._conditions, self._rates = (
            [CompiledTerm(term, problem) for term in conditions],
            Kernel(problem, form.rates),
        )
        dimension = len(problem.symbols)
        counts = {"interior": points, "boundary": settings.boundary_points or int(4 * points ** (1 - 1 / dimension))}
        self._samples = Domain(problem, context.rng).sample(terms[1:], mesh, Scatter(counts, context.rng))
        self._x = np.column_stack([self._samples[0].inputs[x] for x in problem.symbols])

        initial = context.like.new_tensor(np.array([evaluate(u, self._samples[0].inputs) for u in form.initial]))
        first = self._objective(steps.start, self.perceptron.theta, initial)
        first.require_finite(first.start)
        self.theta = self._minimised(first.start, FIRST_ITERATIONS, 30, accuracy / 10)

    def values(self, theta: Tensor) -> Tensor:
        return self.perceptron.outputs(theta, 0, theta.new_tensor(self._x)).T

    def rates(self, t: float, theta: Tensor) -> Tensor:
        """The right side G of u' = G(t, u)."""
        network, inputs = self.perceptron.at(theta), self._samples[0].inputs | {self._t: np.full(len(self._x), t)}
        bound = BoundKernel(self._rates, inputs, network.quadrature, theta)
        return torch.stack(bound.evaluate(reader(network.differentiate), network.constants).values)

    def size(self, values: Tensor, change: Tensor) -> float:
        """Of a change in the values, relative to them. It is that of the worst field."""
        least = values.new_tensor(FAINT * self.perceptron.scales.size * len(self._x) ** 0.5)
        return float((change.norm(dim=1) / values.norm(dim=1).maximum(least)).max())

    def relative(self, theta: Tensor, change: Tensor) -> float:
        """The same for a change in the parameters."""
        return self.size(values := self.values(theta), self.values(theta + change) - values)

    def velocity(self, t: float, theta: Tensor, rates: Tensor) -> Tensor:
        """That of the parameters which gives these rates best, by damped least squares.

        The conditions enter by their time derivatives. What they are off by decays over the time `longest`.
        """
        state = self._objective(t, theta, self.values(theta) + self.longest * rates, lead=self.longest).start
        if not bool(state.losses.isfinite().all()):
            return theta * math.nan
        system = Linearisation(state, tick=self._context.monitor.tick)
        return -system.damped(TIKHONOV * self.accuracy)[0](system.flat(state)) / self.longest

    def trained(self, t: float, theta: Tensor, target: Tensor, implicit: float = 0.0) -> Tensor:
        """From `theta`, the parameters for which u - implicit * G(t, u) = target, and the conditions hold at t."""
        start = self._objective(t, theta, target, implicit).start
        return self._minimised(start, ITERATIONS, 1, self.accuracy / 100)

    def _objective(self, t: float, theta: Tensor, target: Tensor, implicit: float = 0, lead: float = 0) -> Objective:
        def given(count: int) -> Inputs:
            return {s: np.full(count, float(v)) for s, v in ((self._t, t), (IMPLICIT, implicit), (LEAD, lead))}

        samples = [replace(points, inputs=points.inputs | given(len(points.cell))) for points in self._samples]
        samples[0].inputs.update(zip(self._targets, target.cpu().numpy()))
        terms = [self._interiors[bool(implicit)], *self._conditions]
        return Objective(terms, samples, self.perceptron.at(theta), self.perceptron.scales.size)

    def _minimised(self, state: State, most: int, window: int, goal: float) -> Tensor:
        """Until the goal is met, or `window` iterations have not halved the loss.

        The damping is at most the loss, which converges quickly where there are many minima (Yamashita and Fukushima).
        """
        losses, weights = [float(state.losses.sum())], state.theta.new_ones(len(state.losses))
        optimiser = LevenbergMarquardt(self._context.monitor.tick, math.inf, least=self._damping)
        for _ in range(most):
            optimiser.damping = max(self._damping, min(optimiser.damping, losses[-1]))
            state, status = optimiser.step(state, weights)
            losses.append(float(state.losses.sum()))
            is_slow = len(losses) > window and losses[-1] > losses[-1 - window] / 2
            if status != "moving" or is_slow or losses[-1] < goal**2:
                break
        return state.theta
