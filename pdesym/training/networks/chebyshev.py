"""One layer of Chebyshev units in each cell. It is linear in its parameters, so a linear problem takes one step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.forms import Index, Tap
from pdesym.problem.record import Problem
from pdesym.problem.shapes import Array
from pdesym.training.mesh import Ints, Mesh
from pdesym.training.model import State
from pdesym.training.networks.base import Network, Probe, Request, Scales, Seeds
from pdesym.training.networks.basis import Basis, basis_up_to, chebyshev, differentiation

WAVENUMBER = 8.0
"""In units of one over the cell's width. It is the same for every degree, so that residuals can be compared."""


@dataclass(frozen=True, eq=False)
class Chebyshev(Network):
    """A cell's block is [field, unit]."""

    kind = "chebyshev"
    is_linear = True
    basis: Basis

    @classmethod
    def flat(cls, mesh: Mesh, scales: Scales, basis: Basis, constants: Tensor) -> Self:
        """Each field equal to its offset."""
        blocks = constants.new_zeros(len(mesh) * len(scales.size) * len(basis))
        return cls(mesh, scales, torch.cat([blocks, constants / constants.new_tensor(scales.unknown)]), basis)

    @property
    def coefficients(self) -> Tensor:
        return self.split(self.theta)[0].view(len(self.mesh), -1, len(self.basis))

    def probe(self, request: Request) -> Probe:
        return _Probe(self, request)

    @property
    def order(self) -> int:
        return int(self.basis.degrees.max()) + 2

    @property
    def wavenumbers(self) -> Array:
        return WAVENUMBER / self.mesh.widths

    def damping(self, diagonal: Tensor) -> Tensor:
        return diagonal + 1e-6

    def _with(self, mesh: Mesh, scales: Scales, basis: Basis, coefficients: Tensor) -> Self:
        unknowns = self.constants / self.theta.new_tensor(scales.unknown)
        return type(self)(mesh, scales, torch.cat([coefficients.flatten(), unknowns]), basis)

    def rescaled(self, scales: Scales) -> Self:
        """The same function, in other units."""
        coefficients = self.coefficients * self.theta.new_tensor(self.scales.size / scales.size)[:, None]
        shift = self.theta.new_tensor((self.scales.offset - scales.offset) / scales.size)
        coefficients[:, :, self.basis.numbers[(0,) * len(self.basis.degrees)]] += shift
        return self._with(self.mesh, scales, self.basis, coefficients)

    def on_basis(self, basis: Basis) -> Self:
        """The same function, less any units that the new basis lacks."""
        sources = [self.basis.numbers.get(unit, len(self.basis)) for unit in basis.numbers]
        padded = torch.nn.functional.pad(self.coefficients, (0, 1))
        return self._with(self.mesh, self.scales, basis, padded[:, :, sources])

    def on_mesh(self, mesh: Mesh, parents: Ints | None = None, pin: tuple[int, float] | None = None) -> Self:
        """This function interpolated on other cells: each from its parent, or else from whichever cells it covers.

        With `pin`, it is the function's slice at that value of that axis, continued as a constant along it.
        """
        taps = [Tap(number) for number in range(len(self.scales.size))]

        def values(x: Array) -> Tensor:
            if parents is None:
                return self.values(len(taps), x.reshape(-1, x.shape[2]))
            return self.probe(Request(taps, x, parents)).read(self.split(self.theta)[0])[0]

        return self.interpolating(values, mesh, pin)

    def interpolating(
        self, function: Callable[[Array], Tensor], mesh: Mesh, pin: tuple[int, float] | None = None
    ) -> Self:
        """`function` maps points [cell, point, axis] to values [field, cell * point]."""
        counts = [1 if pin and pin[0] == axis else int(degree) + 1 for axis, degree in enumerate(self.basis.degrees)]
        if np.prod(counts, dtype=float) > 40 * len(self.basis):
            unit = (1 - np.cos(np.pi * np.random.default_rng(0).random((3 * len(self.basis), len(counts))))) / 2
        else:
            lines = [(1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2 for count in counts]
            unit = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(counts))
        x = mesh.boxes[:, :1] + unit * mesh.widths[:, None]
        if pin:
            x[:, :, pin[0]] = pin[1]
        offset, size = (self.theta.new_tensor(values)[:, None] for values in (self.scales.offset, self.scales.size))
        fields, values = len(size), ((function(x) - offset) / size).nan_to_num(0, 0, 0)
        kept = (self.basis.units < counts).all(1)
        coefficients = self.theta.new_zeros(len(mesh), fields, len(self.basis))
        fitted = _fit(values.reshape(fields * len(mesh), -1), unit, counts, self.basis.units[kept])
        coefficients[:, :, torch.as_tensor(kept)] = fitted.view(fields, len(mesh), -1).transpose(0, 1)
        return self._with(mesh, self.scales, self.basis, coefficients)

    def describe(self) -> str:
        cells = f"{len(self.mesh)} cells" if len(self.mesh) > 1 else "1 cell"
        return f"{cells} of {len(self.basis)} Chebyshev units"

    def state(self) -> State:
        return super().state() | {"units": torch.tensor(self.basis.units)}

    @classmethod
    def from_state(cls, state: State, problem: Problem) -> Self:
        return cls(*cls.common(state), Basis(state["units"].cpu().numpy()))

    @classmethod
    def constant(cls, bounds: Array, scales: Scales, constants: Tensor) -> Self:
        return cls.flat(Mesh.of(bounds[None]), scales, basis_up_to((0,) * bounds.shape[1]), constants)


def _fit(values: Tensor, unit: Array, counts: list[int], units: Ints) -> Tensor:
    """Coefficients [function, unit] from values [function, point], on a Chebyshev grid or on scattered points."""
    if len(unit) != np.prod(counts, dtype=float):
        design = values.new_tensor(np.cos(np.arccos(2 * unit - 1)[:, None] * units).prod(2))
        return torch.linalg.lstsq(design, values.T).solution.T.contiguous()  # type: ignore[no-any-return]
    for count in counts:
        degree = np.arange(count)
        transform = (
            np.cos(np.pi * np.outer(degree + 0.5, degree) / count) * (-1.0) ** degree * np.where(degree, 2, 1) / count
        )
        values = values.reshape(len(values), count, -1).transpose(1, 2) @ values.new_tensor(transform)
    return values.reshape(len(values), -1)[:, np.ravel_multi_index(tuple(units.T), counts)]


class _Probe(Probe):
    def __init__(self, network: Chebyshev, request: Request) -> None:
        self.basis, self.taps, like = network.basis, request.taps, network.theta
        self.fields = len(network.scales.size)
        self.cells = torch.as_tensor(request.cells, device=like.device)
        self.offsets = network.offsets(request.taps)
        self.sizes = network.scales.size.tolist()
        low, width = network.mesh.boxes[request.cells, :1], network.mesh.widths[request.cells, None]
        z = like.new_tensor(np.ascontiguousarray((2 * (request.x - low) / width - 1).transpose(0, 2, 1)))
        values = chebyshev(z, self.basis.length)
        stretch = like.new_tensor(2 / width[:, 0])[:, :, None, None]
        highest = max(max(map(index.count, index), default=0) for tap in request.taps for index, _ in tap.parts)
        tables = [values.new_zeros(len(z), 1, z.shape[-1]), values.flatten(1, 2)]
        for order in range(1, highest + 1):
            matrix = differentiation(self.basis.length, order).to(like)
            tables.append((matrix @ values).mul_(stretch**order).flatten(1, 2))
        self.table = torch.cat(tables, 1)
        self._factors: dict[Index, tuple[Tensor, Tensor]] = {}

    @cached_property
    def _slots(self) -> tuple[Tensor, Tensor]:
        """Each unit's stem, and its degree along the last axis."""
        stem, last = self.basis.stems[1], self.basis.units[:, -1].copy()
        return torch.as_tensor(stem, device=self.cells.device), torch.as_tensor(last, device=self.cells.device)

    def factors(self, index: Index) -> tuple[Tensor, Tensor]:
        """A derivative of the stems [group, stem, point] and of the last axis's polynomials [group, degree, point]."""
        if index in self._factors:
            return self._factors[index]
        rows, last = self.basis.rows(index, self.cells.device)
        stems = self.table.index_select(1, rows[0])
        for factor in rows[1:]:
            stems.mul_(self.table.index_select(1, factor))
        found = stems, self.table.index_select(1, last)
        if rows.shape[1] <= 4 * self.basis.length:
            self._factors[index] = found
        return found

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        stem, last = self._slots
        dense = blocks.new_zeros(
            len(self.cells), self.fields, int(self.basis.degrees[-1]) + 1, len(self.basis.stems[0])
        )
        dense[:, :, last, stem] = blocks[self.cells].view(len(self.cells), self.fields, -1)
        values = blocks.new_zeros(len(self.taps), len(self.cells), self.table.shape[2])
        for value, tap in zip(values, self.taps):
            for index, factor in tap.parts:
                stems, polynomials = self.factors(index)
                value.add_(
                    torch.bmm(dense[:, tap.field], stems).mul_(polynomials).sum(1), alpha=factor * self.sizes[tap.field]
                )
        return values.flatten(1).add_(self.offsets), None

    def jacobian(self, blocks: Tensor, tape: Any, seeds: Seeds, rows: int) -> Tensor:
        groups, points = len(self.cells), self.table.shape[2]
        stem, last = self._slots
        # Derivatives with the same order along the last axis share its polynomials, so their stems are summed first.
        sums: dict[tuple[int, int, int], list[Tensor]] = {}
        final_axis = self.basis.units.shape[1] - 1
        for (row, number), seed in seeds.items():
            tap = self.taps[number]
            for index, factor in tap.parts:
                stems, polynomials = self.factors(index)
                key, scaled = (
                    (row, tap.field, index.count(final_axis)),
                    seed[:, None] * (factor * self.sizes[tap.field]),
                )
                if key in sums:
                    sums[key][0].addcmul_(stems, scaled)
                else:
                    sums[key] = [stems * scaled, polynomials]
        result = blocks.new_zeros(groups, self.fields, len(self.basis), rows, points)
        for (row, field, _), (stems, polynomials) in sums.items():
            target = result[:, field, :, row]
            if len(self.basis) == stems.shape[1] * polynomials.shape[1] and self.basis.is_ordered:
                target.unflatten(1, (stems.shape[1], -1)).addcmul_(stems[:, :, None], polynomials[:, None])
            else:
                target.addcmul_(stems.index_select(1, stem), polynomials.index_select(1, last))
        return result.view(groups, -1, rows * points)

    def pull_back(self, blocks: Tensor, tape: Any, seeds: Tensor, gradient: Tensor) -> None:
        stem, last = self._slots
        total = blocks.new_zeros(len(self.cells), self.fields, len(self.basis))
        for seed, tap in zip(seeds.view(len(self.taps), len(self.cells), 1, -1), self.taps):
            for index, factor in tap.parts:
                stems, polynomials = self.factors(index)
                total[:, tap.field].add_(
                    torch.bmm(polynomials * seed, stems.mT)[:, last, stem], alpha=factor * self.sizes[tap.field]
                )
        gradient.index_add_(0, self.cells, total.flatten(1))
