"""Stabilisation by local projection: diffusion along the flow, of a cell's highest degree alone.

It vanishes as fast as the error does, and needs no second derivatives. On a line, its factor makes the scheme upwind.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdesym.geometry.mesh import lagrange
from pdesym.methods.elements.integrals import CellIntegrals, Partials
from pdesym.models.elements import Space


@dataclass(frozen=True)
class Viscosity:
    field: int
    cells: Tensor
    moments: Tensor
    """[cell, polynomial, node]. Each cell's matrix is their Gram matrix."""


def viscosities(space: Space, part: CellIntegrals, partials: Partials) -> Iterator[Viscosity]:
    """For the cells whose Peclet number is over twice the degree. The tangent gives the flow and the diffusion."""
    import basix

    axes, zero = range(1, len(part.maps)), part.maps.new_zeros(1, 1)
    for field, degree in enumerate(space.degrees):

        def slope(test: int, trial: int, field: int = field) -> Tensor:
            return partials.get(((field, test), (field, trial)), zero)

        flow = torch.stack([part.maps[1:, j] * (slope(0, j) - slope(j, 0)).expand(part.shape) for j in axes]).sum(0)
        rates = (flow.abs().sum(0) + flow.sum(0).abs()).mean(1) / 2  # The speed over the cell's length along it.
        diffusion = torch.stack([slope(j, j).expand(part.shape).mean(1) for j in axes]).mean(0)
        peclet = rates * zero.new_tensor(space.mesh.widths[part.rule.cells]) ** 2 / diffusion
        if not bool((chosen := (peclet > 2 * degree) & (diffusion > 0)).any()):
            continue
        times = (1 - 2 * degree / peclet) / (rates * (4 * degree - 2))
        legendre = basix.tabulate_polynomials(
            basix.PolynomialType.legendre, lagrange(len(axes), 1).cell_type, degree - 1, part.rule.points
        )
        highest = zero.new_tensor(np.asarray(legendre)[math.comb(degree - 2 + len(axes), len(axes)) :]) * part.weights
        moments = torch.einsum("acq,akqn->ckn", flow[:, chosen], highest[:, :, None] * part.tables[field][1:, None])
        yield Viscosity(field, part.cells[chosen], moments * (times * part.scales.mean(1))[chosen, None, None].sqrt())
