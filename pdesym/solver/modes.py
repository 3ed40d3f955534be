"""Eigenfunctions in their final form."""

from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.quadrature import point_inputs
from pdesym.models.base import Model
from pdesym.problem.record import Place, Problem
from pdesym.solver.outcome import Outcome
from pdesym.symbolic.nodes import Opaque, SpaceIntegral
from pdesym.symbolic.numeric import evaluate

EQUAL = 1e-4
"""Eigenvalues closer than this part of their size count as one repeated eigenvalue."""


def value_of(mode: Model) -> complex:
    return complex(*mode.constants.tolist())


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
    values, signs, done = np.array([value_of(mode) for mode in modes]), list(signs), list[Model]()
    for number, mode in enumerate(modes):
        for value, earlier in zip(values, done):
            if abs(value - values[number]) <= EQUAL * abs(value) + 1e-9 * np.abs(values).max():
                (samples, weights), (others, _) = _sampled(problem, mode), _sampled(problem, earlier)
                along = torch.vdot(others, weights * samples)
                mode = mode.combined([_times(problem, torch.ones_like(along), mode), _times(problem, -along, earlier)])
        samples, weights = _sampled(problem, mode)
        signs += [samples[samples.abs().argmax()].sgn().conj()] * (len(signs) == number)
        norm = (weights @ samples.abs() ** 2).sqrt()
        done.append(mode.combined([_times(problem, signs[number] / norm if norm else 0 * signs[number], mode)]))
    return tuple(done), signs


def _times(problem: Problem, factor: Tensor, mode: Model) -> tuple[Tensor, Model]:
    """The matrix that multiplies the mode's fields by a complex number, and the mode."""
    parts = len(mode.constants)
    turn = torch.stack([factor.real, -factor.imag, factor.imag, factor.real]).view(2, 2)[:parts, :parts]
    return torch.block_diag(*[turn] * (len(problem.fields) // parts)), mode


def _sampled(problem: Problem, mode: Model) -> tuple[Tensor, Tensor]:
    """Every field's complex values at the quadrature nodes of its region, and the nodes' weights."""
    space, middle = sp.Tuple(*(c.symbol for c in problem.space)), point_inputs(problem, problem.bounds.mean(0)[None])
    parts, samples, weights = len(mode.constants), [], []
    for number, field in list(enumerate(problem.fields))[::parts]:
        integral = SpaceIntegral(field.function, space, Opaque(Place(inside=field.region)))
        nodes = mode.quadrature.nodes(problem, integral, middle)
        values = mode.values(number + parts, np.column_stack([nodes.inputs[x] for x in problem.symbols]))[number:]
        samples.append(torch.complex(values[0], values[1:].sum(0)))
        weights.append(values.new_tensor(nodes.weights * evaluate(problem.measure, nodes.inputs)))
    return torch.cat(samples), torch.cat(weights)
