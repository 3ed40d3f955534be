"""The weak form's integrals over cells or facets that share a rule, as matrix products over all of them at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from pdesym.compiler.binding import BoundKernel, Evaluation
from pdesym.compiler.kernels import Kernel
from pdesym.compiler.quadrature import Inputs, Quadrature, point_inputs
from pdesym.geometry.mesh import MappedRule
from pdesym.methods.elements.tags import Side
from pdesym.models.elements import Space
from pdesym.problem.weak_form import RESOLUTION, decline

Slot = tuple[int, int]
"""A field or a rate, and 0 for its value or 1 + an axis for its slope."""
Values = dict[Slot, Tensor]
"""What multiplies each test function, as [..., cell or 1, point or 1]."""
Partials = dict[tuple[Slot, Slot], Tensor]
NITSCHE = 20
"""The penalty on a condition without derivatives, times the resolution: well above the inverse inequality's bound."""


class CellIntegrals:
    def __init__(
        self, space: Space, rule: MappedRule, kernel: Kernel, like: Tensor, inputs: Inputs | None = None
    ) -> None:
        self.rule, self.shape, dimension = rule, rule.x.shape[:2], rule.x.shape[2]
        self.cells = torch.as_tensor(rule.cells, device=like.device)
        self.resolution = space.mesh.widths[rule.cells] / max(space.degrees) ** 2
        normals = None if rule.normals is None else np.broadcast_to(rule.normals, rule.x.shape).reshape(-1, dimension)
        self.inputs = point_inputs(kernel.problem, rule.x.reshape(-1, dimension), normals)
        self.inputs |= {s: v.repeat(self.shape[1]) for s, v in {RESOLUTION: self.resolution, **(inputs or {})}.items()}
        self.bound = BoundKernel(kernel, self.inputs, Quadrature(kernel.problem.bounds[None], 1), like)
        fields = dict(zip(space.degrees, range(len(space.degrees))))
        tables = {degree: like.new_tensor(space.table(field, rule.points)) for degree, field in fields.items()}
        self.tables = [tables[degree] for degree in space.degrees] * (len(kernel.problem.fields) // len(space.degrees))
        self.scales, self.weights = like.new_tensor(rule.scales), like.new_tensor(rule.weights)
        self.volumes = self.scales * self.weights
        self.maps = like.new_zeros(1 + dimension, 1 + dimension, *rule.inverses.shape[:2])
        """[reference slot, slot, cell, point or 1]"""
        self.maps[0, 0], self.maps[1:, 1:] = 1, like.new_tensor(rule.inverses).permute(2, 3, 0, 1)
        read = [d for location in kernel.locations for d in location.derivatives]
        self.slots = [(d.field, 1 + sum(d.parts[0][0]) if d.order else 0) for d in read]

    def evaluated(self, nodal: list[Tensor], unknowns: Tensor) -> Evaluation:
        """From values [..., cell, node], which may be of several stages. In an evolution, `unknowns[0]` is the time."""
        kernel, variables, jets = self.bound.kernel, [], dict[int, Tensor]()
        for f, slot in self.slots:
            if f not in jets:
                table = self.tables[f][: None if any(g == f and s for g, s in self.slots) else 1]
                jets[f] = (nodal[f].index_select(-2, self.cells) @ table.flatten(0, 1).T).unflatten(-1, table.shape[:2])
            variables.append(_dot(self.maps[1:, slot], jets[f].unbind(-2)[1:]) if slot else jets[f][..., 0, :])
        constants = [unknowns[n] for n in (*kernel.unknowns, *range(len(kernel.given)))]
        found = self.bound.at([v.flatten(-2) for v in variables] + constants)
        return replace(found, values=[v.expand(*nodal[0].shape[:-2], self.bound.count) for v in found.values])

    def slopes(self, evaluation: Evaluation) -> Iterator[tuple[int, Slot, Tensor]]:
        """By row and slot. One that is constant in each cell is given once for it."""
        for (row, column), slope in self.bound.partials(evaluation).items():
            if column < len(self.slots):
                is_full = slope.shape[-1:] == (self.bound.count,)
                slope = slope.unflatten(-1, self.shape) if is_full else slope.view(*slope.shape[:-1], 1, 1)
                yield row, self.slots[column], slope[..., :1] if bool((slope == slope[..., :1]).all()) else slope

    def values(self, evaluation: Evaluation) -> Values:
        rows = enumerate(zip(self.bound.kernel.expressions, evaluation.values))
        return {
            divmod(row, len(self.maps)): v.unflatten(-1, self.shape) for row, (expression, v) in rows if expression != 0
        }

    def partials(self, evaluation: Evaluation) -> Partials:
        return {(divmod(row, len(self.maps)), slot): slope for row, slot, slope in self.slopes(evaluation)}

    def vectors(self, values: Values) -> Iterator[tuple[int, Tensor]]:
        """[..., cell, test node]"""
        for field in {field for field, _ in values}:
            slots = [slot for f, slot in values if f == field and slot]
            rows = {0: values[field, 0]} if (field, 0) in values else {}
            for row in range(1, len(self.maps)) if slots else ():
                rows[row] = _dot([self.maps[row, slot] for slot in slots], [values[field, slot] for slot in slots])
            first, *others = ((v * self.volumes) @ self.tables[field][row] for row, v in rows.items())
            yield field, sum(others, first)

    def blocks(self, partials: Partials) -> Iterator[tuple[int, int, Callable[[slice], Tensor]]]:
        """For each test and trial field: what gives [cell, test node, trial node] for some of the cells."""
        for test, trial in {(row[0], column[0]) for row, column in partials}:
            mine = {(r[1], c[1]): slope for (r, c), slope in partials.items() if (r[0], c[0]) == (test, trial)}
            rows, columns = (slice(int(min(s) > 0), None if max(s) else 1) for s in zip(*mine))
            left, right = self.tables[test][rows] * self.weights[:, None], self.tables[trial][columns]
            tangent = sum(
                self.maps[rows, None, row]
                * sum(self.maps[columns, c] * (s * self.scales) for (r, c), s in mine.items() if r == row)
                for row in {row for row, _ in mine}
            )
            assert isinstance(tangent, Tensor)
            yield test, trial, (_by_reference if tangent.shape[3] == 1 else _by_points)(left, tangent, right)


def _dot(factors: Iterable[Tensor], terms: Iterable[Tensor]) -> Tensor:
    (a, b), *others = zip(factors, terms)
    return reduce(lambda total, pair: total.addcmul(*pair), others, a * b)


def _by_reference(left: Tensor, tangent: Tensor, right: Tensor) -> Callable[[slice], Tensor]:
    """With straight cells and constant factors, each block mixes the same few."""
    reference, mixes = (left.mT[:, None] @ right).flatten(0, 1), tangent.flatten(0, 1)[..., 0].T
    return lambda cells: (mixes[cells] @ reference.flatten(1)).view(-1, *reference.shape[1:])


def _by_points(left: Tensor, tangent: Tensor, right: Tensor) -> Callable[[slice], Tensor]:
    tests, trials = left.permute(2, 1, 0).flatten(1), right.transpose(0, 1).contiguous()

    def block(cells: slice) -> Tensor:
        images = tangent[:, :, cells].permute(3, 0, 2, 1).flatten(1, 2) @ trials  # [point, slot and cell, node]
        return (tests @ images.view(tests.shape[1], -1)).view(len(tests), -1, right.shape[2]).transpose(0, 1)

    return block


class FacetIntegrals(CellIntegrals):
    """-F.n + L B. A field that lives across the facet shares its values there, and its normal derivative cancels."""

    side: Side

    def _mix(self, evaluation: Evaluation) -> tuple[Tensor, Tensor]:
        """The factors [cell, point, field, row] on the kernel's rows, and their partials [cell, point, row, ...]."""
        free, count = list(self.side.free), len(self.side.free)
        table = self.maps.new_zeros(
            *evaluation.values[0].shape[:-1], *self.shape, 2 * count, len(self.tables), len(self.maps)
        )
        for row, slot, slope in self.slopes(evaluation):
            table[..., row, *slot] = slope
        leading = (table[..., free, 1:] * table.new_tensor(self.rule.normals)[:, :, None, None]).sum(-1)
        is_here = table.new_tensor([field not in self.side.beyond for field in free])
        sizes = table[..., count:, :, 1:].abs().amax((-2, -1))[..., None]
        penalties = (
            table[..., count:, free, 0] * is_here * table.new_tensor(self.resolution / NITSCHE)[:, None, None, None]
        )
        fluxes, given = leading.split(count, -2)
        conditions = torch.where(given.abs().amax(-1, True) > 1e-9 * sizes, given, penalties)
        factors, failed = torch.linalg.solve_ex(conditions, fluxes, left=False)
        if self.bound.kernel.is_linear and bool(failed.any()):
            decline(
                self.bound.kernel.problem.fields[free[0]].position, "conditions that leave a normal derivative open"
            )
        identity = torch.eye(count).to(table).expand_as(factors)
        return torch.cat([-identity, factors.nan_to_num(0, 0, 0)], -1) * (2 * is_here - 1)[:, None], table.flatten(-2)

    def values(self, evaluation: Evaluation) -> Values:
        rows = torch.stack(evaluation.values, -1).unflatten(-2, (*self.shape, 1))
        values = (self._mixed(evaluation)[0] * rows).sum(-1)
        return {(field, 0): values[..., row] for row, field in enumerate(self.side.free)}

    def partials(self, evaluation: Evaluation) -> Partials:
        mix, table = self._mixed(evaluation)
        tangent, sizes = mix @ table, (mix.abs() @ table.abs()).amax((0, 1))
        # What cancels is left out, which keeps a symmetric problem symmetric and saves the work.
        kept = (~(tangent.abs().amax((0, 1)) <= 1e-12 * sizes)).nonzero().tolist()
        return {((self.side.free[i], 0), divmod(j, len(self.maps))): tangent[:, :, i, j] for i, j in kept}

    def _mixed(self, evaluation: Evaluation) -> tuple[Tensor, Tensor]:
        if not self.bound.kernel.has_fixed_partials:
            return self._mix(evaluation)
        if "_fixed" not in vars(self):
            self._fixed = self._mix(replace(evaluation, values=[self.volumes.flatten()]))
        return self._fixed
