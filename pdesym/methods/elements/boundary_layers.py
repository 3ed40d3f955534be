"""Walls at which advection or reaction leaves a layer far thinner than the cells, which Galerkin's method turns into
wiggles everywhere. Geometric layers of flat cells resolve it, whatever its width (Melenk and Schwab)."""

import math
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.bisection import GRADING
from pdesym.geometry.mesh import Facets, MappedRule, mapped_rules
from pdesym.methods.elements.integrals import CellIntegrals
from pdesym.methods.elements.kernels import Kernels
from pdesym.methods.elements.refinement import layered
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements

UNRESOLVED, RESOLVED = 2, 0.5
"""A cell's height over the layer's width and the degree: from which it is graded, and down to which."""


def with_boundary_layers(tags: Tags, kernels: Kernels, model: Elements, degree: int) -> Tags:
    """As the tangent at a model on this mesh shows them. A rate counts as a reaction, over the whole time range."""
    mesh, like = tags.mesh, model.theta
    if tags.form.has_supports or tags.form.has_obstacle or tags.form.problem.is_eigenproblem:
        return tags  # A penalty makes layers as thin as any mesh, and a mode is small where it decays fast.
    walls = tags.walls
    rates, nodal = np.zeros(mesh.cells.shape), [model.theta[numbers] for numbers in model.space.numbers]
    count, evolution = len(nodal), tags.form.evolution
    nodal += [0 * values for values in nodal] * tags.form.order
    frequency = 1 / float(np.ptp(evolution.problem.bounds[:, -1])) if evolution else 0.0
    for cells, equations in tags.regions:
        for rule in mapped_rules(mesh, walls[np.isin(walls.cells, cells)], 1):
            part = CellIntegrals(model.space, rule, kernels.volume(equations), like)
            table = like.new_zeros(*part.shape, *(count, 1 + mesh.dimension) * 2)
            for (test, (trial, slot)), slope in part.partials(part.evaluated(nodal, model.unknowns)).items():
                table[:, :, *test, trial % count, slot] += slope * frequency ** (trial // count)
            rates[rule.cells, rule.side] = _decay(rule, table, tags.is_held[:, rule.cells, rule.side].T)
    excess = rates[walls.cells, walls.sides] / degree
    walls, excess = walls[excess > UNRESOLVED], excess[excess > UNRESOLVED]
    counts = np.ceil(np.log(RESOLVED / excess) / math.log(GRADING)).astype(np.int64)
    return layered_walls(tags, walls, counts)[0]


def layered_walls(tags: Tags, walls: Facets, counts: Ints) -> tuple[Tags, Ints]:
    pairs = [*combinations(range(tags.mesh.dimension), 2)] or [(0, 0)]
    return layered(tags, tags.mesh.corners_of(walls)[:, pairs].reshape(-1, 2), counts.repeat(len(pairs)))


def _decay(rule: MappedRule, table: Tensor, is_held: Flags) -> Array:
    """Across each cell: the fastest mode of -a u'' + b u' + c u = 0 that decays inward, with the tangent frozen.

    Flow along a wall adds to c, as in Prandtl's layer. Flow makes only a weak layer where the value is not given.
    """
    assert rule.normals is not None
    normals, dimension = table.new_tensor(rule.normals)[:, :, None], rule.x.shape[2]
    gradient = (-np.eye(dimension)[rule.side - 1] if rule.side else np.ones(dimension)) @ rule.inverses
    heights, lengths = 1 / np.linalg.norm(gradient, axis=2), rule.scales ** (1 / max(1, dimension - 1))
    own = table.diagonal(0, 2, 4).movedim(4, 2)  # [cell, point, field, test slot, trial slot]
    a = (normals[..., None] * own[..., 1:, 1:] * normals[..., None, :]).sum((3, 4))
    a = torch.where(a > 0, a, math.inf)
    flow = (own[..., 0, 1:] - own[..., 1:, 0]) * table.new_tensor(is_held)[:, None, :, None] / a[..., None]
    b = (flow * normals).sum(3)
    reactions = table[:, :, :, 0, :, 0] / a[..., None]
    # Two fields that drive each other in turn make a layer too, as the parts of a complex one do in the skin effect.
    c = torch.maximum(reactions.diagonal(0, 2, 3), (-reactions * reactions.mT).clamp(min=0).sqrt().amax(3))
    c = c + (flow - b[..., None] * normals).norm(dim=3) / table.new_tensor(lengths)[:, :, None]
    rates = ((b + (b**2 + 4 * c).sqrt()) / 2).nan_to_num(0, 0, 0).amax(2).cpu().numpy()
    return np.asarray((rates * heights).max(1))
