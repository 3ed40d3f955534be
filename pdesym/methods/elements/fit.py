"""The solution in one space, and how rough it is in each cell."""

from dataclasses import dataclass, field

import numpy as np
import torch

from pdesym.arrays import Array, Ints
from pdesym.errors import Diagnostic
from pdesym.geometry.mesh import barycentric, inverted, lagrange
from pdesym.methods.elements.assembly import Galerkin
from pdesym.models.elements import Elements
from pdesym.training.frontal import CellMatrices


@dataclass(frozen=True)
class Tails:
    """What the highest degrees hold in each cell, as [field, cell].

    Unlike the difference between two solutions, this leaves out the error that is carried in from other cells.
    """

    squares: Array
    """The squared L2 norm of the highest degree."""
    energy: Array
    wider: Array
    """The energy of the two highest."""
    norms: Array
    """The squared L2 norm of each whole field."""


@dataclass(frozen=True)
class Fit:
    models: tuple[Elements, ...]
    """One, or the lowest modes and a few more."""
    tails: Tails
    conflicts: Array
    """The points at which a field's given values jump."""
    error: float = 0.0
    """That the discretisation does not account for. Infinite if the equations were not solved."""
    advice: Diagnostic | None = None
    is_final: bool = False
    uncertainties: Array | None = None
    clash: float = 0.0
    """The part of `error` that comes of a reaction at a single point."""
    sensitivity: float = 1.0
    """By which an error in the geometry is magnified."""
    is_definite: bool = False
    stability: float = 0.0
    """The size of the response to a fixed load, if the equations are not known to be definite."""
    unresolved: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Cells that may hide a narrow feature."""


def tails_of(galerkin: Galerkin, matrix: CellMatrices, models: tuple[Elements, ...]) -> Tails:
    space = galerkin.space
    tails, volumes = np.zeros((4, *space.lives.shape)), np.abs(np.linalg.det(space.mesh.affine))
    mesh = space.mesh
    for number, degree in enumerate(space.degrees):
        # A linear function is of full degree in a curved cell, and yet exact.
        offsets = mesh.geometry(np.arange(len(mesh)), space.nodes(number))[0] - mesh.vertices[mesh.cells[:, :1]]
        linear = galerkin.like.new_tensor(barycentric(offsets @ inverted(mesh.affine)[0].transpose(0, 2, 1)))
        nodal = torch.stack([model.theta for model in models], 1)[galerkin.numbers[number]]
        tails[3, number] = volumes * nodal.square().sum(2).mean(1).cpu().numpy()
        nodal = nodal - linear @ nodal[:, : mesh.dimension + 1]
        for dropped in range(1, 1 + min(2, degree - 1)):
            lower = lagrange(mesh.dimension, degree - dropped)
            kept = lower.tabulate(0, space.nodes(number))[0, :, :, 0] @ space.table(number, lower.points, 0)[0]
            tail = nodal - nodal.new_tensor(kept) @ nodal
            tails[dropped, number] = galerkin.energies(matrix, number, tail).cpu().numpy()
            tails[0, number] += (dropped == 1) * volumes * tail.square().sum(2).mean(1).cpu().numpy()
        if number in galerkin.form.multipliers:
            tails[1:3, number] = tails[0, number]
    squares, energy, wider, norms = tails * space.lives
    return Tails(squares, energy, wider, norms.sum(1))
