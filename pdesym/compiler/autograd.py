"""Residual functions for any `torch.nn.Module`, with derivatives by nested reverse passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.compiler.binding import BoundKernel, reader
from pdesym.compiler.kernels import Derivative, Index, Kernel
from pdesym.compiler.programs import Program
from pdesym.compiler.quadrature import Inputs, Quadrature
from pdesym.errors import Diagnostic, PdesymError, UnsupportedError
from pdesym.problem import places
from pdesym.problem.interfaces import interface_terms, is_rough
from pdesym.problem.record import Place, Problem
from pdesym.problem.terms import ACROSS, Term, equation_terms
from pdesym.symbolic.nodes import normal

Module = Callable[[Tensor], Tensor]
"""Maps points [point, coordinate] to values [point, field], each point by itself."""
QUADRATURE_ORDER = 24


def _autograd_vjp(function: Callable[[Tensor], tuple[Tensor, Any]], x: Tensor) -> tuple[Tensor, Any, Any]:
    """As `torch.func.vjp` with `has_aux`, for an x that requires a gradient."""
    output, rest = function(x)
    if not output.requires_grad:
        return output, lambda cotangent: (torch.zeros_like(x),), rest
    return output, partial(torch.autograd.grad, output, x, create_graph=True, materialize_grads=True), rest


@torch.enable_grad()
def differentiate(module: Module, derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
    """[derivative, point]. It can be backpropagated through, and transformed by `torch.func`."""
    vjp: Any = _autograd_vjp
    try:
        # Plain autograd has a third of the overhead, and takes any `autograd.Function`. A transform refuses it here.
        x = x + torch.zeros_like(x).requires_grad_()
    except RuntimeError:
        vjp = partial(torch.func.vjp, has_aux=True)
    wanted = {(d.field, index[:k]) for d in derivatives for index, _ in d.parts for k in range(len(index) + 1)}

    def up_to(order: int, x: Tensor) -> tuple[Tensor, dict[tuple[int, Index], Tensor]]:
        """The derivatives of this order that are differentiated again, and all those so far."""
        if order == 0:
            values = module(x)
            found = {(number, index): values[:, number] for number, index in wanted if not index}
        else:
            lower, pull, found = vjp(partial(up_to, order - 1), x)
            rows = torch.eye(len(lower), dtype=lower.dtype, device=lower.device)
            for (number, index), row in zip(parents(order - 1), rows):
                (gradient,) = pull(row[:, None].expand(lower.shape))
                further = [key for key in wanted if key[0] == number and key[1] and key[1][:-1] == index]
                found |= {key: gradient[:, key[1][-1]] for key in further}
        return torch.stack([found[key] for key in parents(order)]) if parents(order) else x, found

    @cache
    def parents(order: int) -> list[tuple[int, Index]]:
        return sorted({(number, index[:-1]) for number, index in wanted if len(index) == order + 1})

    found = up_to(max(d.order for d in derivatives), x)[1]
    return torch.stack([reduce(add, (c * found[d.field, index] for index, c in d.parts)) for d in derivatives])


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

    def sample(self, count: int, seed: int | None = None) -> Tensor:
        """Points of the place in float64, one column per coordinate. On a curved boundary the normal's follow.

        Without a seed they are fresh at each call, and follow torch's random state.
        """
        place, problem = self.term.place, self.kernel.problem
        if self.term.interface:
            end = problem.coordinates[self.term.interface.axis]
            place = Place(((end.symbol, end.high),), place.inside)
        rng = np.random.default_rng(int(torch.randint(2**62, (), device="cpu")) if seed is None else seed)
        points = places.sample(problem, place, count, rng)
        return torch.as_tensor(points.x if points.normal is None else np.hstack([points.x, points.normal]))

    @torch.enable_grad()
    def __call__(self, module: Module, points: Tensor, unknowns: Mapping[str, Tensor] | None = None) -> Tensor:
        """Left side minus right side as [point, equation], in the dtype and on the device of `points`.

        One point [coordinate] gives [equation].
        """
        if points.ndim == 1:
            return self(module, points[None], unknowns)[0]
        problem, given = self.kernel.problem, unknowns or {}
        names = [*problem.symbols, *(map(normal, problem.symbols) if self.term.place.surface else ())]
        if points.ndim != 2 or points.shape[1] not in (len(problem.symbols), 2 * len(problem.symbols)):
            raise PdesymError(f"the points have the shape {list(points.shape)}; they must be [point, {len(names)}]")
        like = torch.zeros((), dtype=points.dtype, device=points.device)
        inputs = dict(zip(names, points.double().unbind(1)))
        if self.term.interface:
            inputs[ACROSS] = torch.full_like(inputs[names[0]], problem.bounds[0, self.term.interface.axis])
        constants = [given.get(u.symbol.name, like + float(u.guess)).reshape(()) for u in problem.unknowns]

        def provider(derivatives: Sequence[Derivative], x: Tensor) -> Tensor:
            return differentiate(lambda x: checked(module(x), len(x), problem, True), derivatives, x.to(points.dtype))

        if self.kernel.integrals:
            bound = BoundKernel(self.kernel, _on_host(inputs), Quadrature(problem.bounds[None], QUADRATURE_ORDER), like)
            return torch.stack(bound.evaluate(reader(provider), torch.stack([*constants, like])).values, 1)
        variables = [
            row
            for location, program in zip(self.kernel.locations, self._places)
            for row in provider(location.derivatives, _columns(program.bind(inputs, like)([]), len(points)))
        ]
        variables += [constants[number] for number in self.kernel.unknowns]
        return _columns(self.kernel.program.bind(inputs, like)(variables), len(points))

    @cached_property
    def _places(self) -> list[Program]:
        """For each location, the coordinates at which it reads the fields."""
        symbols = self.kernel.problem.symbols
        return [Program([dict(at.substitutions).get(x, x) for x in symbols], []) for at in self.kernel.locations]


def _columns(values: Sequence[Tensor], count: int) -> Tensor:
    return torch.stack([value.expand(count) for value in values], 1)


def _on_host(inputs: Mapping[sp.Symbol, Tensor]) -> Inputs:
    try:
        return {symbol: np.array(values.tolist()) for symbol, values in inputs.items()}
    except RuntimeError as error:
        message = "an integral's nodes depend on the points, so this residual cannot be mapped over them with vmap"
        raise PdesymError(f"{message}; pass all the points at once, as in jacrev(residuals)") from error


def checked(values: object, count: int, problem: Problem, may_have_more: bool = False) -> Tensor:
    """A module's output for `count` points, if it has a column for each field."""
    columns = len(problem.fields)
    if isinstance(values, Tensor) and (values[:, :columns] if may_have_more and values.ndim == 2 else values).shape == (
        count,
        columns,
    ):
        return values
    found = f"the shape {list(values.shape)}" if isinstance(values, Tensor) else f"a {type(values).__name__}"
    names = ", ".join(f.name for f in problem.fields)
    raise PdesymError(
        f"for {count} points the network gives {found}; it must give a tensor [{count}, {columns}], "
        f"with a column for each field: {names}"
    )


def compile_residuals(problem: Problem) -> list[Residual]:
    """One residual function for each place that has equations, and for each periodic coordinate."""
    others = [c.position for c in problem.coordinates if c.window] + [e.position for e in problem.events]
    others += [d.position for d in (*problem.histories, *problem.penalties)]
    for position in others + [goal.position for goal in [problem.optimisation] if goal]:
        message = "this line is no residual on a fixed domain, so only `solve` can follow it"
        raise UnsupportedError(Diagnostic(position, message))
    for equation in problem.equations:
        if equation.place.is_interior and any(is_rough(equation.residual, x) for x in problem.symbols):
            message = "one smooth module cannot hold the kink that this jump or delta makes"
            raise UnsupportedError(
                Diagnostic(equation.position, message, "smooth it, or use `solve`, which cuts there")
            )
    interfaces = interface_terms(problem)
    terms = equation_terms(problem) + [term for term in interfaces if term.interface and term.interface.periodic]
    return [Residual(term, Kernel(problem, term.residuals)) for term in terms]
