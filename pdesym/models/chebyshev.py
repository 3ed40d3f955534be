"""A Chebyshev series in each cell. It is linear in its parameters, so a linear problem takes one step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Ints
from pdesym.compiler.kernels import Derivative, Index
from pdesym.models.base import StateDict
from pdesym.models.basis import Basis, chebyshev, differentiation
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import WAVENUMBER, Cotangents, Network, Request, Scales, Tabulation
from pdesym.problem.record import Problem


@dataclass(frozen=True, eq=False)
class Chebyshev(Network):
    """A cell's block is [field, basis function]."""

    kind = "chebyshev"
    is_linear = True
    basis: Basis

    @classmethod
    def flat(cls, mesh: BoxMesh, scales: Scales, basis: Basis, constants: Tensor) -> Self:
        """Each field equal to its offset."""
        blocks = constants.new_zeros(len(mesh) * len(scales.size) * len(basis))
        return cls(mesh, scales, torch.cat([blocks, constants / constants.new_tensor(scales.unknown)]), basis)

    @property
    def coefficients(self) -> Tensor:
        return self.split(self.theta)[0].view(len(self.mesh), -1, len(self.basis))

    def tabulate(self, request: Request) -> Tabulation:
        return _Tabulation(self, request)

    @property
    def order(self) -> int:
        return int(self.basis.degrees.max()) + 2

    @property
    def wavenumbers(self) -> Array:
        return WAVENUMBER / self.mesh.widths

    def _with(self, mesh: BoxMesh, scales: Scales, basis: Basis, coefficients: Tensor) -> Self:
        unknowns = self.constants / self.theta.new_tensor(scales.unknown)
        return type(self)(mesh, scales, torch.cat([coefficients.flatten(), unknowns]), basis)

    def rescaled(self, scales: Scales) -> Self:
        """The same function, in other units."""
        coefficients = self.coefficients * self.theta.new_tensor(self.scales.size / scales.size)[:, None]
        shift = self.theta.new_tensor((self.scales.offset - scales.offset) / scales.size)
        coefficients[:, :, self.basis.numbers[(0,) * len(self.basis.degrees)]] += shift
        return self._with(self.mesh, scales, self.basis, coefficients)

    def combined(self, terms: Sequence[tuple[Tensor, Self]]) -> Self:
        """Of models with these cells and this basis, and no offsets."""
        parts = [matrix @ (m.coefficients * m.theta.new_tensor(m.scales.size)[:, None]) for matrix, m in terms]
        coefficients = torch.stack(parts).sum(0) / self.theta.new_tensor(self.scales.size)[:, None]
        return self._with(self.mesh, self.scales, self.basis, coefficients)

    def on_basis(self, basis: Basis) -> Self:
        """The same function, less any polynomials that the new basis lacks."""
        sources = [self.basis.numbers.get(index, len(self.basis)) for index in basis.numbers]
        padded = torch.nn.functional.pad(self.coefficients, (0, 1))
        return self._with(self.mesh, self.scales, basis, padded[:, :, sources])

    def on_mesh(self, mesh: BoxMesh, parents: Ints | None = None, fixed: tuple[int, float] | None = None) -> Self:
        """This function interpolated on other cells: each from its parent, or else from whichever cells it covers.

        With `fixed`, it is the function's slice at that value of that axis, continued as a constant along it.
        """
        derivatives = [Derivative(number) for number in range(len(self.scales.size))]

        def values(x: Array) -> Tensor:
            if parents is None:
                return self.values(len(derivatives), x.reshape(-1, x.shape[2]))
            return self.tabulate(Request(derivatives, x, parents)).read(self.split(self.theta)[0])[0]

        return self.interpolating(values, mesh, fixed)

    def interpolating(
        self, function: Callable[[Array], Tensor], mesh: BoxMesh, fixed: tuple[int, float] | None = None
    ) -> Self:
        """`function` maps points [cell, point, axis] to values [field, cell * point]."""
        counts = [1 if fixed and fixed[0] == axis else int(top) + 1 for axis, top in enumerate(self.basis.degrees)]
        if np.prod(counts, dtype=float) > 40 * len(self.basis):
            unit = (1 - np.cos(np.pi * np.random.default_rng(0).random((3 * len(self.basis), len(counts))))) / 2
        else:
            lines = [(1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2 for count in counts]
            unit = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(counts))
        x = mesh.boxes[:, :1] + unit * mesh.widths[:, None]
        if fixed:
            x[:, :, fixed[0]] = fixed[1]
        offset, size = (self.theta.new_tensor(values)[:, None] for values in (self.scales.offset, self.scales.size))
        fields, values = len(size), ((function(x) - offset) / size).nan_to_num(0, 0, 0)
        kept = (self.basis.multi_indices < counts).all(1)
        coefficients = self.theta.new_zeros(len(mesh), fields, len(self.basis))
        fitted = _fit(values.reshape(fields * len(mesh), -1), unit, counts, self.basis.multi_indices[kept])
        coefficients[:, :, torch.as_tensor(kept)] = fitted.view(fields, len(mesh), -1).transpose(0, 1)
        return self._with(mesh, self.scales, self.basis, coefficients)

    def describe(self) -> str:
        cells = f"{len(self.mesh)} cells" if len(self.mesh) > 1 else "1 cell"
        return f"{cells} of {len(self.basis)} Chebyshev polynomials"

    def state(self) -> StateDict:
        return super().state() | {"units": torch.tensor(self.basis.multi_indices)}

    @classmethod
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        return cls(*cls.common(state), Basis(state["units"].cpu().numpy()))


def least_squares(matrix: Tensor, right: Tensor) -> Tensor:
    """On the host, whose driver finds the rank. That of CUDA assumes that it is full."""
    solution: Tensor = torch.linalg.lstsq(matrix.cpu(), right.cpu()).solution
    return solution.to(matrix.device)


def _fit(values: Tensor, unit: Array, counts: list[int], multi_indices: Ints) -> Tensor:
    """Coefficients [function, basis function] from values [function, point], on a Chebyshev grid or scattered."""
    if len(unit) != np.prod(counts, dtype=float):
        design = values.new_tensor(np.cos(np.arccos(2 * unit - 1)[:, None] * multi_indices).prod(2))
        return least_squares(design, values.T).T.contiguous()
    for count in counts:
        degree = np.arange(count)
        cosines = np.cos(np.pi * np.outer(degree + 0.5, degree) / count)
        transform = cosines * (-1.0) ** degree * np.where(degree, 2, 1) / count
        values = values.reshape(len(values), count, -1).transpose(1, 2) @ values.new_tensor(transform)
    return values.reshape(len(values), -1)[:, np.ravel_multi_index(tuple(multi_indices.T), counts)]


class _Tabulation(Tabulation):
    def __init__(self, network: Chebyshev, request: Request) -> None:
        self.basis, self.derivatives, like = network.basis, request.derivatives, network.theta
        self.fields = len(network.scales.size)
        self.cells = torch.as_tensor(request.cells, device=like.device)
        self.offsets = network.offsets(request.derivatives)
        self.sizes = network.scales.size.tolist()
        low, width = network.mesh.boxes[request.cells, :1], network.mesh.widths[request.cells, None]
        z = like.new_tensor(np.ascontiguousarray((2 * (request.x - low) / width - 1).transpose(0, 2, 1)))
        values = chebyshev(z, self.basis.length)
        stretch = like.new_tensor(2 / width[:, 0])[:, :, None, None]
        highest = max(max(map(index.count, index), default=0) for d in self.derivatives for index, _ in d.parts)
        tables = [values.new_zeros(len(z), 1, z.shape[-1]), values.flatten(1, 2)]
        for order in range(1, highest + 1):
            matrix = differentiation(self.basis.length, order).to(like)
            tables.append((matrix @ values).mul_(stretch**order).flatten(1, 2))
        self.table = torch.cat(tables, 1)
        self._factors: dict[Index, tuple[Tensor, Tensor]] = {}

    @cached_property
    def _slots(self) -> tuple[Tensor, Tensor]:
        """Each basis function's leading multi-index, and its degree along the last axis."""
        lead, last = self.basis.leading[1], self.basis.multi_indices[:, -1].copy()
        return torch.as_tensor(lead, device=self.cells.device), torch.as_tensor(last, device=self.cells.device)

    def factors(self, index: Index) -> tuple[Tensor, Tensor]:
        """A derivative of the leading axes' products and of the last axis's polynomials, as [group, index, point]."""
        if index in self._factors:
            return self._factors[index]
        rows, last = self.basis.rows(index, self.cells.device)
        leading = self.table.index_select(1, rows[0])
        for factor in rows[1:]:
            leading.mul_(self.table.index_select(1, factor))
        found = leading, self.table.index_select(1, last)
        if rows.shape[1] <= 4 * self.basis.length:
            self._factors[index] = found
        return found

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        lead, last = self._slots
        shape = len(self.cells), self.fields, int(self.basis.degrees[-1]) + 1, len(self.basis.leading[0])
        dense = blocks.new_zeros(shape)
        dense[:, :, last, lead] = blocks[self.cells].view(len(self.cells), self.fields, -1)
        values = blocks.new_zeros(len(self.derivatives), len(self.cells), self.table.shape[2])
        for value, derivative in zip(values, self.derivatives):
            for index, factor in derivative.parts:
                leading, polynomials = self.factors(index)
                series = torch.bmm(dense[:, derivative.field], leading).mul_(polynomials).sum(1)
                value.add_(series, alpha=factor * self.sizes[derivative.field])
        return values.flatten(1).add_(self.offsets), None

    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        groups, points = len(self.cells), self.table.shape[2]
        lead, last = self._slots
        # Derivatives with the same order along the last axis share its polynomials, so the rest is summed first.
        sums: dict[tuple[int, int, int], list[Tensor]] = {}
        final_axis = self.basis.multi_indices.shape[1] - 1
        for (row, number), cotangent in cotangents.items():
            derivative = self.derivatives[number]
            for index, factor in derivative.parts:
                leading, polynomials = self.factors(index)
                key = row, derivative.field, index.count(final_axis)
                scaled = cotangent[:, None] * (factor * self.sizes[derivative.field])
                if key in sums:
                    sums[key][0].addcmul_(leading, scaled)
                else:
                    sums[key] = [leading * scaled, polynomials]
        result = blocks.new_zeros(groups, self.fields, len(self.basis), rows, points)
        for (row, field, _), (leading, polynomials) in sums.items():
            target = result[:, field, :, row]
            if len(self.basis) == leading.shape[1] * polynomials.shape[1] and self.basis.is_ordered:
                target.unflatten(1, (leading.shape[1], -1)).addcmul_(leading[:, :, None], polynomials[:, None])
            else:
                target.addcmul_(leading.index_select(1, lead), polynomials.index_select(1, last))
        return result.view(groups, -1, rows * points)

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        lead, last = self._slots
        total = blocks.new_zeros(len(self.cells), self.fields, len(self.basis))
        by_derivative = cotangents.view(len(self.derivatives), len(self.cells), 1, -1)
        for cotangent, derivative in zip(by_derivative, self.derivatives):
            for index, factor in derivative.parts:
                leading, polynomials = self.factors(index)
                products = torch.bmm(polynomials * cotangent, leading.mT)[:, last, lead]
                total[:, derivative.field].add_(products, alpha=factor * self.sizes[derivative.field])
        gradient.index_add_(0, self.cells, total.flatten(1))
