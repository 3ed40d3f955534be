"""Fluxes through the boundary from the residual of the weak form, which converge twice as fast as gradients do."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdesym.geometry.mesh import Facets, barycentric, mapped_rules
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.integrals import CellIntegrals
from pdesym.models.elements import Elements, Slopes


def with_reactions(galerkin: Galerkin, model: Elements) -> Elements:
    """With the change in the normal derivatives by which each facet's flux has the moments that the weak form has.

    A natural condition gives them. What is left at a node is shared by area among the other facets that meet there.
    """
    space, tags, like = galerkin.space, galerkin.tags, galerkin.like
    nodal, degree = [model.theta[numbers] for numbers in galerkin.numbers], 2 * max(space.degrees) + 1
    ends = (tags.ends > 0) & ~tags.is_open
    facets = Facets(*np.nonzero(ends.any(0)))
    rows = np.full(tags.is_open.shape, -1)
    rows[facets.cells, facets.sides] = np.arange(len(facets))
    size = max(numbers.shape[1] for numbers in space.numbers)
    moments, shares = like.new_zeros(2, len(ends), len(facets), size)
    is_known = torch.zeros(len(ends), len(facets), 1, dtype=torch.bool, device=like.device)
    for given in galerkin.facets:
        own = rows[given.rule.cells, given.rule.side]
        for field, vectors in given.vectors(given.values(given.evaluated(nodal, model.unknowns))):
            if field not in given.side.beyond:
                moments[field, own], is_known[field, own] = -vectors, True
    left = galerkin.residual(model.theta, model.unknowns, galerkin.cells)
    kinds, which = np.unique(ends[:, facets.cells, facets.sides], axis=1, return_inverse=True)
    systems, totals = [], torch.zeros_like(left)
    for number, kind in enumerate(kinds.T):
        fields = np.flatnonzero(kind).tolist()
        for rule in mapped_rules(space.mesh, facets[which.ravel() == number], degree):
            part = CellIntegrals(space, rule, galerkin.kernels.face(tuple(fields), ()), like)
            evaluation, own = part.evaluated(nodal, model.unknowns), rows[rule.cells, rule.side]
            is_on = like.new_tensor(barycentric(space.nodes(fields[0]))[:, rule.side] < 1e-9)
            for field, flux in zip(fields, evaluation.values):
                ((_, direct),), numbers = (
                    part.vectors({(field, 0): flux.view(part.shape)}),
                    galerkin.numbers[field][part.cells],
                )
                left.index_add_(
                    0, numbers.flatten(), -moments[field, own].where(is_known[field, own], direct).flatten()
                )
                moments[field, own] = (moments[field, own] - direct) * is_known[field, own]
                shares[field, own] = part.scales.mean(1, True) * is_on * ~is_known[field, own]
                totals.index_add_(0, numbers.flatten(), shares[field, own].flatten())
            systems.append((part, fields, own, is_on > 0, _leading(part, list(part.slopes(evaluation)), fields)))
    left, slopes = left / totals.where(totals > 0, 1), torch.zeros_like(moments)
    for part, fields, own, is_on, leading in systems:
        table = part.tables[fields[0]][0][:, is_on]
        matrices = torch.einsum(
            "cqfg,qm,qn->cfmgn", leading * (part.scales * part.weights)[..., None, None], table, table
        )
        right = torch.stack(
            [moments[f, own] + shares[f, own] * left[galerkin.numbers[f][part.cells]] for f in fields], 1
        )
        found = torch.linalg.solve_ex(matrices.flatten(3).flatten(1, 2), right[:, :, is_on].flatten(1))[0]
        right[:, :, is_on], right[:, :, ~is_on] = found.view(len(own), len(fields), -1).nan_to_num(0, 0, 0), 0
        for column, field in enumerate(fields):
            slopes[field, own] = right[:, column]
    return replace(model, slopes=Slopes(torch.as_tensor(rows), slopes))


def _leading(part: CellIntegrals, slopes: list[tuple[int, tuple[int, int], Tensor]], fields: list[int]) -> Tensor:
    """[cell, point, flux, field]: what multiplies each normal derivative."""
    leading, normals = (
        part.maps.new_zeros(*part.shape, len(fields), len(fields)),
        part.maps.new_tensor(part.rule.normals),
    )
    for row, (field, slot), slope in slopes:
        if slot and field in fields:
            leading[:, :, row, fields.index(field)] += slope * normals[:, :, slot - 1]
    return leading
