"""The eigenvalues of largest size of a linear map, by restarted block Arnoldi iteration."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Complexes

Map = Callable[[Tensor], Tensor]
DEPTH, RESTARTS = 5, 12
DEPENDENT, ATTAINABLE = 1e-9, 1e-12
"""Rounding leaves no direction in a smaller part of a vector, and no smaller residual in a Ritz pair."""
CLUSTER = 0.99
"""Values this close in size to the last one wanted may yet change places with it."""


def by_rows(apply: Map) -> Map:
    return lambda block: torch.stack([apply(vector) for vector in block])


def arnoldi(
    apply: Map, measure: Map, start: Tensor, count: int, accuracy: float
) -> Iterator[tuple[Complexes, Tensor, bool]]:
    """After each restart: as many eigenvalues and vectors as `start` has rows, and whether `count` have converged.

    `apply` maps each row of a block. The dot products of what `measure` gives are the inner product.
    """
    for _ in range(RESTARTS):
        measured, images, seen = krylov_space(apply, measure, start, DEPTH, max(accuracy / 10, DEPENDENT))
        factors, mixes = np.linalg.eig(projected := (measured.conj() @ seen.T).cpu().numpy())
        chosen = np.argsort(-np.abs(factors), kind="stable")[: len(start)]
        factors = factors[chosen].astype(complex)
        mix = start.new_tensor(ritz_vectors(projected, factors, mixes[:, chosen], 10 * accuracy, len(chosen)))
        start = mix @ images
        misfit = (mix @ (seen - seen @ measured.mH @ measured)).norm(dim=1) / (mix @ seen).norm(dim=1)
        with_twins = int((np.abs(factors) >= CLUSTER * abs(factors[:count][-1])).sum())
        is_done = float(misfit[:with_twins].max()) < max(accuracy, ATTAINABLE)
        yield factors, start, is_done
        if is_done:
            return


def krylov_space(apply: Map, measure: Map, block: Tensor, depth: int, least: float = DEPENDENT) -> tuple[Tensor, ...]:
    """An orthonormal basis as measured, its images, and those as measured. Nearly dependent vectors are left out."""
    basis, images, values = block[:0], block[:0], torch.stack([measure(vector) for vector in block])
    measured, seen = values[:0], values[:0]
    for _ in range(depth):
        for vector, value in zip(block, values):
            length = float(value.norm())
            for _ in range(2):
                along = measured.conj() @ value
                vector, value = vector - along @ basis, value - along @ measured
            if float(value.norm()) > least * length:
                basis = torch.cat([basis, (vector / value.norm())[None]])
                measured = torch.cat([measured, (value / value.norm())[None]])
        if len(basis) == len(images):
            break
        block = apply(basis[len(images) :])
        values = torch.stack([measure(vector) for vector in block])
        images, seen = torch.cat([images, block]), torch.cat([seen, values])
    return measured, images, seen


def ritz_vectors(matrix: np.ndarray, factors: np.ndarray, mixes: np.ndarray, equal: float, first: int) -> np.ndarray:
    """The eigenvectors as rows. For a real matrix, a conjugate pair gives the real and the imaginary part.

    Those of a repeated eigenvalue may come out nearly parallel, so among the `first` the null space takes their place.
    """
    is_real = not np.iscomplexobj(matrix)
    rows: np.ndarray = (np.where(factors.imag < 0, mixes.imag, mixes.real) if is_real else mixes).T.copy()
    for number, factor in enumerate(factors[:first]):
        twins = np.flatnonzero(np.abs(factors - factor) <= equal * abs(factor))
        if len(twins) > 1 and twins[0] == number and not (is_real and abs(factor.imag) > equal * abs(factor)):
            singular = matrix - (factor.real if is_real else factor) * np.eye(len(matrix))
            rows[twins] = np.linalg.svd(singular)[2][-len(twins) :].conj()
    return rows
