"""Eigenfunctions in their final form."""

from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.quadrature import point_inputs
from pdesym.methods.collocation.eigen import value_of
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.record import Place, Problem
from pdesym.solver.outcome import Outcome
from pdesym.symbolic.nodes import Payload, SpaceIntegral
from pdesym.symbolic.numeric import evaluate

EQUAL = 1e-4
"""Eigenvalues closer than this part of their size count as one repeated eigenvalue."""


def normalised(problem: Problem, outcome: Outcome) -> Outcome:
    """Each mode gets a unit integral of its square, and is made orthogonal to earlier modes of the same eigenvalue."""
    if not problem.is_eigenproblem:
        return outcome
    models, signs = _orthonormal(problem, outcome.models, [])
    return replace(outcome, models=models, references=_orthonormal(problem, outcome.references, signs)[0])


def _orthonormal(
    problem: Problem, modes: tuple[Model, ...], signs: list[Tensor]
) -> tuple[tuple[Model, ...], list[Tensor]]:
    """Without given signs, each mode's largest value is made real and positive."""
    values, signs, done = np.array([value_of(mode) for mode in modes]), list(signs), list[Chebyshev]()
    for number, mode in enumerate(modes):
        assert isinstance(mode, Chebyshev)
        for value, earlier in zip(values, done):
            if abs(value - values[number]) <= EQUAL * abs(value) + 1e-9 * np.abs(values).max():
                earlier = earlier.rescaled(mode.scales)
                (samples, weights), (others, _) = _sampled(problem, mode), _sampled(problem, earlier)
                mode = mode.at(mode.theta - _times(torch.vdot(others, weights * samples), earlier, 0))
        samples, weights = _sampled(problem, mode)
        signs += [samples[samples.abs().argmax()].sgn().conj()] * (len(signs) == number)
        norm = (weights @ samples.abs() ** 2).sqrt()
        done.append(mode.at(_times(signs[number] / norm if norm else 0 * signs[number], mode, 1)))
    return tuple(done), signs


def _times(factor: Tensor, mode: Chebyshev, kept: int) -> Tensor:
    """The parameters with the fields multiplied by a complex number, and the eigenvalue by `kept`."""
    parts, sizes = len(mode.constants), mode.theta.new_tensor(mode.scales.size)[:, None]
    turn = torch.stack([factor.real, -factor.imag, factor.imag, factor.real]).view(2, 2)[:parts, :parts]
    coefficients = (turn @ (mode.coefficients * sizes).unflatten(1, (-1, parts))).flatten(1, 2) / sizes
    return torch.cat([coefficients.flatten(), kept * mode.theta[-parts:]])


def _sampled(problem: Problem, mode: Chebyshev) -> tuple[Tensor, Tensor]:
    """Every field's complex values at the quadrature nodes of its region, and the nodes' weights."""
    space, middle = sp.Tuple(*(c.symbol for c in problem.space)), point_inputs(problem, problem.bounds.mean(0)[None])
    parts, samples, weights = len(mode.constants), [], []
    for number, field in list(enumerate(problem.fields))[::parts]:
        integral = SpaceIntegral(field.function, space, Payload(Place(inside=field.region)))
        nodes = mode.quadrature.nodes(problem, integral, middle)
        values = mode.values(number + parts, np.column_stack([nodes.inputs[x] for x in problem.symbols]))[number:]
        samples.append(torch.complex(values[0], values[1:].sum(0)))
        weights.append(values.new_tensor(nodes.weights * evaluate(problem.measure, nodes.inputs)))
    return torch.cat(samples), torch.cat(weights)
