"""A form bound to its points. Any provider of derivatives can then evaluate it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.cubature import Integrand
from pdesym.compiler.forms import Form, Moves, Tap
from pdesym.compiler.programs import Bound
from pdesym.compiler.quadrature import Inputs, Quadrature
from pdesym.problem.numeric import evaluate
from pdesym.problem.shapes import Array

Read = Callable[["Stencil", int], Tensor]
"""Gives the taps of a stencil's site, as [tap, point]."""
Provider = Callable[[Sequence[Tap], Tensor], Tensor]
"""Gives taps at float64 points [point, axis], as [tap, point]."""


TOLERANCE = 1e-13
"""Of an integral, relative to that of its absolute value, unless less is asked for."""


@dataclass(frozen=True)
class Fields:
    """The functions and unknowns that integrals adapt their nodes to."""

    provider: Provider
    constants: Tensor
    tolerance: float = TOLERANCE


def moved(inputs: Inputs, moves: Moves) -> Inputs:
    return inputs | {x: evaluate(value, inputs) for x, value in moves}


def site_points(form: Form, inputs: Inputs) -> list[Array]:
    """For each site, where it reads the fields."""
    shifted = [moved(inputs, site.moves) for site in form.sites]
    points = [np.column_stack([values[x] for x in form.problem.symbols]) for values in shifted]
    # The cell across a region's edge may not hold the field.
    return [site.region.just_inside(x) if site.region else x for site, x in zip(form.sites, points)]


@dataclass(frozen=True)
class Summation:
    """An integral: the stencil of its body at the nodes, and how the nodes add up to a value for each point."""

    stencil: "Stencil"
    weights: Tensor
    node_owner: Tensor
    point_owner: Tensor
    owners: int

    def total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.owners).index_add(0, self.node_owner, values)[self.point_owner]


@dataclass(frozen=True)
class Reading:
    """The values of a stencil's variables, and of its expressions (the residuals, then the watched ones)."""

    variables: list[Tensor]
    values: list[Tensor]
    integrals: list["Reading"]


class Stencil:
    """`error` is the largest that is left in any of its integrals, relative to that of the absolute value."""

    def __init__(
        self, form: Form, inputs: Inputs, quadrature: Quadrature, like: Tensor, fields: Fields | None = None
    ) -> None:
        self.form, self.like, self.error = form, like, 0.0
        self.count = len(inputs[form.problem.symbols[0]])
        self.points = site_points(form, inputs)
        self._inputs = {symbol: torch.as_tensor(values, device=like.device) for symbol, values in inputs.items()}
        self._program = form.program.bind(self._inputs, like)
        self.integrals = []
        for integral in form.integrals:
            variables = partial(variables_at, integral.body, quadrature, fields) if fields else None
            integrand = Integrand(integral.body, variables, fields.tolerance if fields else TOLERANCE)
            nodes = quadrature.nodes(form.problem, integral.node, moved(inputs, integral.moves), integrand)
            node_owner, point_owner = (
                torch.as_tensor(owner, device=like.device) for owner in (nodes.node_owner, nodes.point_owner)
            )
            body = Stencil(integral.body, nodes.inputs, quadrature, like, fields)
            self.error = max(self.error, nodes.error, body.error)
            self.integrals.append(
                Summation(
                    body, like.new_tensor(nodes.weights), node_owner, point_owner, int(nodes.point_owner.max()) + 1
                )
            )

    def family(self) -> Iterator["Stencil"]:
        yield self
        for integral in self.integrals:
            yield from integral.stencil.family()

    def evaluate(self, read: Read, constants: Tensor) -> Reading:
        inner = [integral.stencil.evaluate(read, constants) for integral in self.integrals]
        variables = [row for site in range(len(self.points)) for row in read(self, site).unbind(0)]
        variables += [i.total(i.weights * reading.values[0]) for i, reading in zip(self.integrals, inner)]
        variables += [constants[number] for number in self.form.unknowns]
        return Reading(variables, self.at(variables).values, inner)

    def at(self, variables: list[Tensor]) -> Reading:
        return Reading(variables, [v if v.ndim else v.expand(self.count) for v in self._program(variables)], [])

    def slopes(self, reading: Reading) -> dict[tuple[int, int], Tensor]:
        """The residuals' nonzero derivatives, by row and variable."""
        slopes = self._slopes(reading.variables)
        if not self.form.is_linear:
            # 0/0 marks a corner, such as that of sqrt(u^2 + v^2) at rest.
            slopes = [slope.nan_to_num(0, math.inf, -math.inf) for slope in slopes]
        return dict(zip(self.form.partials, slopes))

    @cached_property
    def _slopes(self) -> Bound:
        return self.form.slopes.bind(self._inputs, self.like)


def variables_at(form: Form, quadrature: Quadrature, fields: Fields, inputs: Inputs) -> Inputs:
    """The value of each of a form's variables at these points."""
    stencil = Stencil(form, inputs, quadrature, fields.constants, fields)
    variables = stencil.evaluate(reader(fields.provider), fields.constants).variables
    return {s: v.expand(stencil.count).double().cpu().numpy() for s, v in zip(form.variables, variables)}


def reader(provider: Provider) -> Read:
    def read(stencil: Stencil, site: int) -> Tensor:
        return provider(
            stencil.form.sites[site].taps, torch.as_tensor(stencil.points[site], device=stencil.like.device)
        )

    return read
