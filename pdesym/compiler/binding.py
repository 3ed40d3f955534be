"""A kernel bound to its points. Any provider of derivatives can then evaluate it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.cubature import Integrand
from pdesym.compiler.kernels import LOCATED, Derivative, Integral, Kernel, Substitutions
from pdesym.compiler.programs import Bound
from pdesym.compiler.quadrature import Inputs, Nodes, Quadrature, point_nodes
from pdesym.errors import PdesymError
from pdesym.problem.discontinuities import weak_singularities
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, NonlocalTerm
from pdesym.symbolic.numeric import evaluate

Read = Callable[["BoundKernel", int], Tensor]
"""Gives the derivatives of a bound kernel's location, as [derivative, point]."""
Provider = Callable[[Sequence[Derivative], Tensor], Tensor]
"""Gives derivatives at float64 points [point, axis], as [derivative, point]."""
TOLERANCE = 1e-13
"""Of an integral, relative to that of its absolute value, unless less is asked for."""
JACOBI = 1e-11
"""SciPy's Gauss-Jacobi weights, which a singular kernel takes, are right to about this."""


@dataclass(frozen=True)
class Fields:
    """The functions and unknowns that integrals adapt their nodes to."""

    provider: Provider
    constants: Tensor
    tolerance: float = TOLERANCE


def moved(inputs: Inputs, substitutions: Substitutions) -> Inputs:
    return inputs | {x: evaluate(value, inputs) for x, value in substitutions}


def location_points(kernel: Kernel, inputs: Inputs) -> list[Array]:
    """For each location, where it reads the fields."""
    shifted = [moved(inputs, location.substitutions) for location in kernel.locations]
    points = [np.column_stack([values[x] for x in kernel.problem.symbols]) for values in shifted]
    # The cell across a region's edge may not hold the field.
    return [location.region.just_inside(x) if location.region else x for location, x in zip(kernel.locations, points)]


@dataclass(frozen=True)
class Summation:
    """An integral: the bound kernel of its body at the nodes, and how the nodes add up to a value for each point."""

    bound: "BoundKernel"
    weights: Tensor
    owners: int
    node_owner: Tensor
    point_owner: Tensor

    def total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.owners).index_add(0, self.node_owner, values)[self.point_owner]


@dataclass(frozen=True)
class Evaluation:
    """The values of a bound kernel's variables, and of its expressions (the residuals, then the watched ones)."""

    variables: list[Tensor]
    values: list[Tensor]
    integrals: list["Evaluation"]


class BoundKernel:
    """`error` is the largest that is left in any of its integrals, relative to that of the absolute value."""

    def __init__(
        self, kernel: Kernel, inputs: Inputs, quadrature: Quadrature, like: Tensor, fields: Fields | None = None
    ) -> None:
        self.kernel, self.like, self.error = kernel, like, 0.0
        self.count = len(inputs[kernel.problem.symbols[0]])
        self.points = location_points(kernel, inputs)
        self._inputs = {symbol: torch.as_tensor(values, device=like.device) for symbol, values in inputs.items()}
        self._program = kernel.program.bind(self._inputs, like)
        self.integrals = []
        for integral in kernel.integrals:
            nodes = _nodes(integral, moved(inputs, integral.substitutions), quadrature, fields)
            owners = (torch.as_tensor(owner, device=like.device) for owner in (nodes.node_owner, nodes.point_owner))
            body = BoundKernel(integral.body, nodes.inputs, quadrature, like, fields)
            self.error = max(self.error, nodes.error, body.error)
            count = int(nodes.point_owner.max()) + 1
            self.integrals.append(Summation(body, like.new_tensor(nodes.weights), count, *owners))

    def family(self) -> Iterator["BoundKernel"]:
        yield self
        for integral in self.integrals:
            yield from integral.bound.family()

    def evaluate(self, read: Read, constants: Tensor) -> Evaluation:
        inner = [integral.bound.evaluate(read, constants) for integral in self.integrals]
        variables = [row for location in range(len(self.points)) for row in read(self, location).unbind(0)]
        variables += [i.total(i.weights * evaluation.values[0]) for i, evaluation in zip(self.integrals, inner)]
        variables += [constants[number] for number in self.kernel.unknowns]
        return Evaluation(variables, self.at(variables).values, inner)

    def at(self, variables: list[Tensor]) -> Evaluation:
        return Evaluation(variables, [v if v.ndim else v.expand(self.count) for v in self._program(variables)], [])

    def partials(self, evaluation: Evaluation) -> dict[tuple[int, int], Tensor]:
        """The residuals' nonzero derivatives, by row and variable."""
        partials = self._partials(evaluation.variables)
        if not self.kernel.is_linear:
            # 0/0 marks a corner, such as that of sqrt(u^2 + v^2) at rest.
            partials = [slope.nan_to_num(0, math.inf, -math.inf) for slope in partials]
        return dict(zip(self.kernel.partials, partials))

    def sensitivities(
        self, evaluation: Evaluation, usual: Callable[["BoundKernel", int, Derivative], Tensor | float]
    ) -> Tensor:
        """[row, field, point]: how much each residual moves when each derivative at a location does by `usual`."""
        kernel = self.kernel
        result = self.like.new_zeros(kernel.rows, len(kernel.problem.fields), self.count)
        for (row, column), slope in self.partials(evaluation).items():
            kind, number, own = kernel.columns[column]
            if kind == "derivative":
                derivative = kernel.locations[number].derivatives[own]
                result[row, derivative.field] += slope.abs() * usual(self, number, derivative)
            elif kind == "integral":
                integral = self.integrals[number]
                inner = integral.bound.sensitivities(evaluation.integrals[number], usual)[0] * integral.weights.abs()
                result[row] += slope.abs() * torch.stack([integral.total(values) for values in inner])
        return result

    @cached_property
    def _partials(self) -> Bound:
        return self.kernel.partials_program.bind(self._inputs, self.like)


def _nodes(integral: Integral, inputs: Inputs, quadrature: Quadrature, fields: Fields | None) -> Nodes:
    node, problem = integral.node, integral.body.problem
    if not fields and (integral.located or isinstance(node, Extremum)):
        raise PdesymError("an argument or a limit that depends on a field or an unknown needs `solve`")
    if integral.located and fields:
        inputs = inputs | dict(zip(LOCATED, _values_at(integral.located, quadrature, fields, inputs)))
    if isinstance(node, At):
        return point_nodes(problem, node, inputs)
    if isinstance(node, Extremum) and fields:
        criterion = partial(_values_at, integral.body, quadrature, fields)
        return quadrature.peaks(problem, node, inputs, lambda at: criterion(at)[1], fields.tolerance)
    variables = partial(variables_at, integral.body, quadrature, fields) if fields else None
    is_singular = isinstance(node, LineIntegral) and weak_singularities(node.body, *node.bound)
    if is_singular and _is_linear_along_cells(integral):
        variables = None  # Near the start a field is mostly rounding, which no bisection resolves.
    tolerance = max(fields.tolerance if fields else TOLERANCE, JACOBI if is_singular else 0)
    integrand = Integrand(integral.body, variables, tolerance, far=_far(problem, node))
    return quadrature.nodes(problem, node, inputs, integrand)


def _is_linear_along_cells(integral: Integral) -> bool:
    """Whether its body is a kernel times fields that are read at the variable itself."""
    (s,), body = integral.node.bound, integral.body
    places = [value for location in body.locations for _, value in location.substitutions]
    is_homogeneous = body.expressions[0].xreplace(dict.fromkeys(body.variables, sp.S.Zero)) == 0
    return body.is_linear and is_homogeneous and not body.integrals and all(v == s or not v.has(s) for v in places)


def _far(problem: Problem, node: NonlocalTerm) -> tuple[tuple[int, float], ...]:
    mapped = [c for c in problem.coordinates if c.stands_for is not None]
    fed = {value: x for at in node.body.atoms(At) for x, value in at.point.items()} if mapped else {}
    own = ((axis, c) for axis, s in enumerate(node.bound) for c in mapped if c.symbol == fed.get(s, s))
    return tuple((axis, float(end)) for axis, c in own for end in (c.low, c.high) if c.stated(end).is_infinite)


def _values_at(kernel: Kernel, quadrature: Quadrature, fields: Fields, inputs: Inputs) -> list[Array]:
    bound = BoundKernel(kernel, inputs, quadrature, fields.constants, fields)
    return [v.double().cpu().numpy().copy() for v in bound.evaluate(reader(fields.provider), fields.constants).values]


def variables_at(kernel: Kernel, quadrature: Quadrature, fields: Fields, inputs: Inputs) -> Inputs:
    """The value of each of a kernel's variables at these points."""
    bound = BoundKernel(kernel, inputs, quadrature, fields.constants, fields)
    variables = bound.evaluate(reader(fields.provider), fields.constants).variables
    return {s: v.expand(bound.count).double().cpu().numpy() for s, v in zip(kernel.variables, variables)}


def reader(provider: Provider) -> Read:
    def read(bound: BoundKernel, location: int) -> Tensor:
        x = torch.as_tensor(bound.points[location], device=bound.like.device)
        return provider(bound.kernel.locations[location].derivatives, x)

    return read
