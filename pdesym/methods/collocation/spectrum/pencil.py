"""The discrete pencil A - lambda B, and its eigenpairs near a shift.

It has more rows than columns. Solving (A - shift B) v = B u in the least-squares sense multiplies an eigenfunction by
1 / (lambda - shift), and what that solve leaves over tells how well the cells resolve the function.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import TINY, Array, Complexes
from pdesym.methods.collocation.least_squares import LeastSquares, Samples
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.models.chebyshev import Chebyshev
from pdesym.solver.context import Context
from pdesym.training import distributed
from pdesym.training.batches import spread
from pdesym.training.krylov import arnoldi, by_rows, ritz_vectors
from pdesym.training.linearisation import Linearisation
from pdesym.training.objective import Objective, State

HUGE = 1e100
"""An eigenvalue beside which A vanishes, so that the residuals show B alone."""
RESOLVED = 0.03
"""The relative residual under which a pair is taken for a true one, however far it is from the shift."""
INFINITE = 1e-7
"""A value of 1 / (lambda - shift) that is this part of the largest is a rounded zero."""
ROUNDED = 1e-13
"""The relative error that rounding leaves in a least-squares solve."""


@dataclass(frozen=True)
class Pairs:
    values: Complexes
    vectors: Tensor
    """[pair, parameter]. In a real pencil, two conjugate pairs hold the real and the imaginary part of their vector."""
    errors: Array
    """How much nearer to the shift each true eigenvalue may be."""
    is_converged: bool = True

    def take(self, numbers: np.ndarray) -> "Pairs":
        return Pairs(self.values[numbers], self.vectors[numbers.tolist()], self.errors[numbers], self.is_converged)


@dataclass(frozen=True)
class Pencil:
    """A vector holds the fields' coefficients. Where the pencil is complex, so is the vector, at half the length."""

    context: Context
    blank: Chebyshev
    samples: Samples
    mass: MassMatrix

    @cached_property
    def _unshifted(self) -> Objective:
        objective = LeastSquares(self.context).objective(self.blank, self.samples)
        objective.require_finite(objective.start)
        return objective

    @cached_property
    def is_complex(self) -> bool:
        """Complex fields make a real pencil if an equation treats their two parts differently, as `conj` does."""
        if len(self.blank.constants) == 1:
            return False
        vector = self.context.like.new_tensor(np.random.default_rng(0).normal(size=(2, self._length // 2)))
        turned = [self._theta(turn * torch.complex(*vector), value) for value in (0, HUGE) for turn in (1, 1j)]
        losses = torch.stack([self._unshifted.evaluate(theta).losses for theta in turned])
        return bool(torch.allclose(losses[::2], losses[1::2], rtol=1e-8, atol=0))

    @property
    def _length(self) -> int:
        return self.blank.coefficients.numel()

    @property
    def size(self) -> int:
        return self._length // (1 + self.is_complex)

    def paired(self, coefficients: Tensor) -> tuple[Tensor, ...]:
        """Along the last axis, the coefficients of the real parts and those of the imaginary parts."""
        return tuple(p.flatten(-2) for p in coefficients.unflatten(-1, (-1, 2, len(self.blank.basis))).unbind(-2))

    def vector(self, theta: Tensor) -> Tensor:
        return torch.complex(*self.paired(theta[: self._length])) if self.is_complex else theta[: self._length]

    def _theta(self, vector: Tensor, value: complex) -> Tensor:
        if vector.is_complex():
            vector = torch.stack([p.reshape(-1, len(self.blank.basis)) for p in (vector.real, vector.imag)], 1)
        parts = np.array([value.real, value.imag])[: len(self.blank.constants)] / self.blank.scales.unknown
        return torch.cat([vector.flatten(), vector.new_tensor(parts)])

    def network(self, vector: Tensor, value: complex) -> Chebyshev:
        return self.blank.at(self._theta(vector, value))

    def noise(self) -> Tensor:
        return self.vector(self.context.like.new_tensor(self.context.rng.normal(size=self._length)))

    def measure(self, vector: Tensor) -> Tensor:
        """A vector whose dot products are those of the functions."""
        if not self.is_complex:
            return self.mass.values(self._theta(vector, 0))
        objective = self.mass.objective
        rows = list(zip(objective.batches, objective.evaluate(self._theta(vector, 0)).residuals))
        return torch.complex(*(torch.cat([r.flatten() for b, r in rows if b.term % 2 == part]) for part in (0, 1)))

    def ratio(self) -> float:
        """|A u| / |B u| for a function that is smooth in each cell: the order of a low eigenvalue."""
        smooth = 0 * self.blank.coefficients + self.context.like.new_tensor(self.blank.basis.smooth)
        a, b = (self._unshifted.evaluate(self._theta(smooth, value)).losses.sum().sqrt() for value in (0, HUGE))
        return float((HUGE * a / b).nan_to_num(1, 1, 1))


class Shifted:
    def __init__(self, pencil: Pencil, shift: complex) -> None:
        self.pencil, self.shift, context = pencil, shift, pencil.context
        self._zero = torch.zeros_like(pencil.blank.coefficients)
        shifted = pencil.network(self._zero, shift)
        self.objective = LeastSquares(context).balanced(shifted, pencil.samples)
        self.system = Linearisation(self.objective.start, tick=context.monitor.tick)

    def _solve(self, vector: Tensor) -> tuple[Tensor, float]:
        """The image of a vector, and what the solve leaves over, relative to the rest."""
        self.pencil.context.monitor.tick()
        right = self.system.flat(self.objective.evaluate(self.pencil.network(vector, HUGE).theta)) / -HUGE
        # The solver's floor of rounding is absolute.
        size = self.system.dot(right, right) ** 0.5 or 1.0
        image, rows = self.system.solve(right / size, 0.01)
        left = right / size - rows
        residual = (self.system.dot(left, left) / max(self.system.dot(rows, rows), TINY)) ** 0.5
        return self.pencil.vector(image) * size, residual

    def _pairs(self, factors: Complexes, vectors: Tensor, residuals: Array, is_converged: bool = True) -> Pairs:
        """A residual r moves a value by r of its distance at first order, and makes that 1 + r^2 times too large."""
        errors = (1 - 1 / (1 + residuals + residuals**2) + ROUNDED) / np.abs(factors)
        return Pairs(self.shift + 1 / factors.astype(complex), vectors, errors, is_converged)

    def iterated(self, start: Sequence[Tensor], width: int, count: int, accuracy: float) -> Iterator[Pairs]:
        """Ever better pairs: the `width` nearest to the shift, on any side. The first `count` must converge."""

        def apply(vector: Tensor) -> Tensor:
            return self._solve(vector)[0]

        block = [*start[:width], *(apply(self.pencil.noise()) for _ in range(width - len(start)))]
        for factors, vectors, is_done in arnoldi(
            by_rows(apply), self.pencil.measure, torch.stack(block), count, accuracy
        ):
            finite = np.flatnonzero(np.abs(factors) > INFINITE * np.abs(factors).max()).tolist()
            residuals = np.array([self._solve(vector)[1] for vector in vectors[finite]])
            yield self._pairs(factors[finite], vectors[finite], residuals + accuracy, is_done)

    def dense(self, width: int) -> Pairs:
        """From all the pairs: the `width` nearest to the shift, and every resolved one."""
        self.pencil.context.monitor.tick()
        a = self._matrix(self.objective.start)
        b = (a - self._matrix(self.objective.evaluate(self.pencil.network(self._zero, HUGE).theta))) / HUGE
        # Functions that no row sees, as those outside a cut cell's part of the domain, get the factor zero.
        ridge = torch.diag(ROUNDED / 10 * (a.norm(dim=0) + 1e-3))
        q, r = torch.linalg.qr(torch.cat([a, ridge]))
        q, b = q[: len(a)], torch.linalg.solve_triangular(r, b, upper=True, left=False)
        projected = (q.mH @ b).cpu().numpy()
        factors, mixes = np.linalg.eig(projected)
        sizes = np.abs(factors).clip(TINY)
        residuals = np.linalg.norm((b - q @ (q.mH @ b)).cpu().numpy() @ mixes, axis=0) / sizes
        relative, order = sizes / sizes.max(), np.argsort(-sizes, kind="stable")
        is_kept = (residuals < RESOLVED) & (relative > 10 * INFINITE)
        is_kept[order[:width]] |= relative[order[:width]] > INFINITE
        chosen = order[is_kept[order]]
        mix = a.new_tensor(ritz_vectors(projected, factors[chosen], mixes[:, chosen], 100 * ROUNDED, width))
        vectors = torch.linalg.solve_triangular(r, mix.T, upper=True).T.contiguous()
        return self._pairs(factors[chosen], vectors, residuals[chosen])

    def _matrix(self, state: State) -> Tensor:
        network, rows = self.objective.network, [state.theta.new_zeros(0, len(state.theta))]
        for number, batch in enumerate(self.objective.batches):
            passes, evaluation = self.objective.evaluation(state, number)
            jacobian = batch.jacobian(network.split(state.theta)[0], passes, evaluation, batch.weight)
            rows.append(spread(jacobian, network.block, len(state.theta)).flatten(0, 1))
        whole = torch.cat(rows)
        if self.objective.shared:
            whole = torch.cat(distributed.gather(whole.cpu())).to(whole)
        whole = whole[:, : self._zero.numel()]
        if not self.pencil.is_complex:
            return whole
        real, imaginary = self.pencil.paired(whole)
        return torch.complex(real, -imaginary)
