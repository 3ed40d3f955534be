"""The solution in one space, and how rough it is in each cell."""

from dataclasses import dataclass, field

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.errors import Diagnostic
from pdesym.geometry.mesh import lagrange
from pdesym.methods.elements.assembly import Galerkin
from pdesym.models.elements import Elements
from pdesym.training.frontal import CellMatrices


@dataclass(frozen=True)
class Fit:
    models: tuple[Elements, ...]
    """One, or the lowest modes and a few more."""
    tails: Array
    conflicts: Array
    """The points at which a field's given values jump."""
    error: float = 0.0
    """That the discretisation does not account for. Infinite if the equations were not solved."""
    advice: Diagnostic | None = None
    is_final: bool = False
    uncertainties: Array | None = None
    stability: float = 0.0
    """The size of the response to a fixed load, if the equations are not known to be definite."""
    unresolved: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Cells that may hide a narrow feature."""


def tails_of(galerkin: Galerkin, matrix: CellMatrices, models: tuple[Elements, ...]) -> Array:
    """[kind, field, cell]: the squared L2 norm and energy of the highest degree, and the energy of the two highest.

    Unlike the difference between two solutions, these do not hold the error that is carried in from other cells.
    """
    space = galerkin.space
    tails, volumes = np.zeros((3, *space.lives.shape)), np.abs(np.linalg.det(space.mesh.affine))
    for number, degree in enumerate(space.degrees):
        for dropped in range(1, 1 + min(2, degree - 1)):
            lower = lagrange(space.mesh.dimension, degree - dropped)
            kept = lower.tabulate(0, space.nodes(number))[0, :, :, 0] @ space.table(number, lower.points, 0)[0]
            for model in models:
                tail = model.theta[galerkin.numbers[number]] @ model.theta.new_tensor(np.eye(len(kept)) - kept).T
                tails[dropped, number] += galerkin.energies(matrix, number, tail).cpu().numpy()
                tails[0, number] += (dropped == 1) * volumes * tail.square().mean(1).cpu().numpy()
        if number in galerkin.form.multipliers:
            tails[1:, number] = tails[0, number]
    return np.asarray(tails * space.lives)
