"""Residual functions for any `torch.nn.Module`, with derivatives by nested autograd. This is the reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.binding import BoundKernel, reader
from pdesym.compiler.kernels import Derivative, Index, Kernel
from pdesym.compiler.quadrature import Quadrature, point_inputs
from pdesym.errors import Diagnostic, UnsupportedError
from pdesym.problem import places
from pdesym.problem.interfaces import interface_terms, is_rough
from pdesym.problem.record import Place, Problem
from pdesym.problem.terms import ACROSS, Term, equation_terms

Module = Callable[[Tensor], Tensor]
"""Maps points [point, coordinate] to values [point, field], each point by itself."""
QUADRATURE_ORDER = 24


def differentiate(module: Module, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    values = module(x)

    @cache
    def gradient(number: int, index: Index) -> Tensor:
        value = nested(number, index)
        if not value.requires_grad:
            return torch.zeros_like(x)
        return torch.autograd.grad(value.sum(), x, create_graph=True, materialize_grads=True)[0]

    def nested(number: int, index: Index) -> Tensor:
        return gradient(number, index[:-1])[:, index[-1]] if index else values[:, number]

    return torch.stack(
        [
            torch.stack([c * nested(derivative.field, index) for index, c in derivative.parts]).sum(0)
            for derivative in derivatives
        ]
    )


@dataclass(frozen=True)
class Residual:
    """The equations that hold on one place, as a differentiable function of a module."""

    term: Term
    kernel: Kernel = field(repr=False)

    @property
    def role(self) -> str:
        """interior, boundary, flux, initial, velocity, or interface for the ends of a periodic range."""
        return self.term.role

    @property
    def lines(self) -> tuple[int, ...]:
        return tuple(position.line for position in self.term.positions)

    def sample(self, count: int, seed: int = 0) -> Tensor:
        """Points of the place in float64, one column per coordinate. On a curved boundary the normal's follow."""
        place, problem = self.term.place, self.kernel.problem
        if self.term.interface:
            end = problem.coordinates[self.term.interface.axis]
            place = Place(((end.symbol, end.high),), place.inside)
        points = places.sample(problem, place, count, np.random.default_rng(seed))
        return torch.as_tensor(points.x if points.normal is None else np.hstack([points.x, points.normal]))

    def __call__(self, module: Module, points: Tensor, unknowns: Mapping[str, Tensor] | None = None) -> Tensor:
        """Left side minus right side as [point, equation], in the dtype and on the device of `points`."""
        problem = self.kernel.problem
        x, normals = np.hsplit(points.detach().cpu().double().numpy(), [len(problem.symbols)])
        inputs = point_inputs(problem, x, normals if normals.size else None)
        if self.term.interface:
            inputs[ACROSS] = np.full(len(x), problem.bounds[0, self.term.interface.axis])
        given = unknowns or {}
        constants = [given.get(u.symbol.name, points.new_tensor(float(u.guess))).reshape(()) for u in problem.unknowns]
        bound = BoundKernel(self.kernel, inputs, Quadrature(problem.bounds[None], QUADRATURE_ORDER), points.detach())
        with torch.enable_grad():
            read = reader(lambda derivatives, at: differentiate(module, derivatives, at.to(points.dtype)))
            evaluation = bound.evaluate(read, torch.stack(constants) if constants else points.new_zeros(0))
        return torch.stack(evaluation.values, 1)


def compile_residuals(problem: Problem) -> list[Residual]:
    """One residual function for each place that has equations, and for each periodic coordinate."""
    for equation in problem.equations:
        if equation.place.is_interior and any(is_rough(equation.residual, x) for x in problem.symbols):
            message = "one smooth module cannot hold the kink that this jump or delta makes"
            raise UnsupportedError(
                Diagnostic(equation.position, message, "smooth it, or use `solve`, which cuts there")
            )
    interfaces = interface_terms(problem)
    terms = equation_terms(problem) + [term for term in interfaces if term.interface and term.interface.periodic]
    return [Residual(term, Kernel(problem, term.residuals)) for term in terms]
