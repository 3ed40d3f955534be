"""Eigenfunctions in their final form."""

from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.quadrature import point_inputs
from pdesym.problem.nodes import Payload, SpaceIntegral
from pdesym.problem.numeric import evaluate
from pdesym.problem.record import Place, Problem
from pdesym.solver.outcome import Outcome
from pdesym.training.model import Model
from pdesym.training.networks.chebyshev import Chebyshev

EQUAL = 1e-4
"""Eigenvalues closer than this part of their range count as one repeated eigenvalue."""


def normalised(problem: Problem, outcome: Outcome) -> Outcome:
    """Each mode gets a unit integral of its square, and is made orthogonal to earlier modes of the same eigenvalue."""
    if not problem.is_eigenproblem:
        return outcome
    models, signs = _orthonormal(problem, outcome.models, [])
    return replace(outcome, models=models, references=_orthonormal(problem, outcome.references, signs)[0])


def _orthonormal(
    problem: Problem, modes: tuple[Model, ...], signs: list[float]
) -> tuple[tuple[Model, ...], list[float]]:
    """Without given signs, each mode's largest value is made positive."""
    values, signs, done = [float(mode.constants[0]) for mode in modes], list(signs), list[Chebyshev]()
    for number, mode in enumerate(modes):
        assert isinstance(mode, Chebyshev)
        for value, earlier in zip(values, done):
            if abs(value - values[number]) <= EQUAL * max(np.ptp(values), abs(value)):
                earlier = earlier.rescaled(mode.scales)
                along = _sampled(problem, mode).prod(0) @ _sampled(problem, earlier)[0]
                mode = _with(mode, mode.theta - along * earlier.theta)
        samples, weights = _sampled(problem, mode)
        signs += [float(samples[samples.abs().argmax()].sign())] * (len(signs) == number)
        done.append(_with(mode, mode.theta * (signs[number] / (weights @ samples**2).sqrt()).nan_to_num(0, 0, 0)))
    return tuple(done), signs


def _with(mode: Chebyshev, theta: Tensor) -> Chebyshev:
    return mode.at(torch.cat([theta[:-1], mode.theta[-1:]]))


def _sampled(problem: Problem, mode: Chebyshev) -> Tensor:
    """Every field's values at the quadrature nodes of its region, and the nodes' weights."""
    space, middle = sp.Tuple(*(c.symbol for c in problem.space)), point_inputs(problem, problem.bounds.mean(0)[None])
    parts = []
    for number, field in enumerate(problem.fields):
        integral = SpaceIntegral(field.function, space, Payload(Place(inside=field.region)))
        nodes = mode.quadrature.nodes(problem, integral, middle)
        values = mode.values(number + 1, np.column_stack([nodes.inputs[x] for x in problem.symbols]))[number]
        parts.append(torch.stack([values, values.new_tensor(nodes.weights * evaluate(problem.measure, nodes.inputs))]))
    return torch.cat(parts, 1)
