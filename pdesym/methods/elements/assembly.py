"""The discrete equations in one space: their residual, and the matrix of each cell."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.quadrature import Inputs, point_inputs
from pdesym.errors import Diagnostic, SpecError
from pdesym.geometry.mesh import barycentric, lagrange, mapped_rules
from pdesym.methods.elements.integrals import CellIntegrals, FacetIntegrals, Partials, Values
from pdesym.methods.elements.kernels import Kernels, orientation
from pdesym.methods.elements.streamline import Viscosity, viscosities
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Space
from pdesym.problem.record import Equation
from pdesym.problem.weak_form import Essential
from pdesym.symbolic.numeric import evaluate
from pdesym.training.frontal import CellMatrices, Pattern, zeros

CACHE = 2**19
"""Entries of the cells' matrices that are made at once."""


class Galerkin:
    """The unknowns that are `is_fixed` take `fixed_values`. Their rows of the residual are the reactions."""

    def __init__(self, kernels: Kernels, tags: Tags, space: Space, like: Tensor, tick: Callable[[], None]) -> None:
        self.kernels, self.form, self.tags, self.space = kernels, kernels.form, tags, space
        self.like, self.tick = like, tick
        self.numbers = [torch.as_tensor(numbers, device=like.device) for numbers in space.numbers]
        degree = 2 * max(space.degrees) + (not kernels.is_linear) * max(space.degrees) // 2
        self.cells = [
            CellIntegrals(space, rule, kernels.volume(equations), like)
            for cells, equations in tags.regions
            for rule in mapped_rules(space.mesh, cells, degree)
        ]
        self.facets, first = list[FacetIntegrals](), len(self.form.essential)
        for side in tags.sides:
            for rule in mapped_rules(space.mesh, side.facets, degree + 1):
                signs = {orientation(c): 1.0 * tags.covered[first + c, rule.cells, rule.side] for c in side.conditions}
                self.facets.append(
                    part := FacetIntegrals(space, rule, kernels.face(side.free, side.conditions), like, signs)
                )
                part.side = side
        self.parts = [*self.cells, *self.facets]
        self.is_fixed, self._given = self._constraints()
        self.pinned = self._pin()
        values, self.conflicts = self.given(self.form.evolution.start if self.form.evolution else 0.0)
        self.fixed_values = like.new_tensor(values)
        self.viscosities: list[Viscosity] = []

    def stabilise(self, theta: Tensor, unknowns: Tensor) -> None:
        """Against the flow of these fields, which then stays as it is."""
        nodal = [theta[numbers] for numbers in self.numbers]
        self.viscosities = [
            viscosity
            for part in self.cells
            for viscosity in viscosities(self.space, part, part.partials(part.evaluated(nodal, unknowns)))
        ]

    def given(self, time: float) -> tuple[Array, Array]:
        """The fixed values. Where two conditions disagree, the smaller holds. Also gives those points."""
        found = [(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, self.space.mesh.dimension)))]
        for essential, numbers, x, inputs in self._given:
            values = evaluate(essential.value, {**inputs, **dict.fromkeys(self.form.times, time)})
            if not np.isfinite(values).all():
                raise SpecError(Diagnostic(essential.line.position, "this is not a finite real number on all its side"))
            found.append((numbers, values, x))
        numbers, values, x = map(np.concatenate, zip(*found))
        order, table = np.argsort(-np.abs(values)), np.zeros(len(self.space))
        table[numbers[order]] = values[order]
        return table, x[np.abs(values - table[numbers]) > 1e-5 * np.abs(values).max(initial=0)]

    def _constraints(self) -> tuple[Flags, list[tuple[Essential, Ints, Array, Inputs]]]:
        space, mesh, problem = self.space, self.space.mesh, self.form.problem
        found, is_fixed = [], np.ones(len(space), bool)
        for numbers, lives in zip(space.numbers, space.lives):
            is_fixed[numbers[lives]] = False
        for essential, covered in zip(self.form.essential, self.tags.covered):
            nodes, surface = space.nodes(essential.field), essential.line.place.surface
            for side in np.flatnonzero(covered.any(0)):
                cells, on = np.flatnonzero(covered[:, side]), barycentric(nodes)[:, side] < 1e-9
                x = mesh.geometry(cells, nodes[on])[0]
                # Each facet is read from just inside, since the data may jump at its edge.
                inward = x.mean(1, keepdims=True) - x
                step = (
                    16
                    * np.spacing(np.abs(mesh.vertices).max())
                    / np.abs(inward).max((1, 2), keepdims=True).clip(1e-100)
                )
                x = (x + 8 * step * inward).reshape(-1, mesh.dimension)
                is_oriented = surface and not essential.value.free_symbols <= {*problem.symbols}
                inputs = point_inputs(problem, x, surface.normal(x) if surface and is_oriented else None)
                found.append((essential, numbers := space.numbers[essential.field][cells][:, on].ravel(), x, inputs))
                is_fixed[numbers] = True
        return is_fixed, found

    def _pin(self) -> list[tuple[int, int, Equation]]:
        """Fix each value at a point, and one value of each field that has a gauge. Gives those fields and unknowns."""
        space, problem, pinned = self.space, self.form.problem, []
        for pin in self.form.pins:
            at = {x: np.array([float(value)]) for x, value in pin.line.place.fixed_coordinates}
            x = np.column_stack([at[x] for x in problem.symbols])
            (cell,), point = space.search.among(space.lives[pin.field], x)
            number = space.numbers[pin.field][cell, barycentric(point).argmax()]
            self._given += [(pin, np.array([number]), x, at)] * (not self.is_fixed[number])
            pinned.append((pin.field, number, pin.line))
        for field, line in self.form.gauges:
            pinned.append((field, space.numbers[field][(space.mesh.widths * space.lives[field]).argmax(), 0], line))
        pinned = [(field, int(number), line) for field, number, line in pinned if not self.is_fixed[number]]
        self.is_fixed[[number for _, number, _ in pinned]] = True
        return pinned

    @cached_property
    def _layout(self) -> tuple[Ints, list[tuple[tuple[slice, slice], tuple[slice, slice]]], int]:
        """A cell's unknowns, its inner ones first; each field's inner and outer nodes there and in its own order."""
        dimension = self.space.mesh.dimension
        counts = [len(lagrange(dimension, degree).entity_dofs[dimension][0]) for degree in self.space.degrees]
        outer = [numbers.shape[1] - count for numbers, count in zip(self.space.numbers, counts)]
        starts = np.cumsum([0, *counts, *outer]).tolist()
        spans = [slice(*ends) for ends in pairwise(starts)]
        places = [((spans[f], slice(n, None)), (spans[len(outer) + f], slice(n))) for f, n in enumerate(outer)]
        columns = [numbers[:, place[k][1]] for k in (0, 1) for numbers, place in zip(self.space.numbers, places)]
        return np.hstack(columns), places, sum(counts)

    @cached_property
    def pattern(self) -> Pattern:
        """A cell's inner velocities do not determine a pressure at a corner that no other cell has."""
        (numbers, _, private), space = self._layout, self.space
        is_late = np.zeros(len(space), bool)
        for f in self.form.lowered:
            is_late |= np.bincount(space.numbers[f][space.lives[f]].ravel(), minlength=len(space)) == 1
        return Pattern(numbers, private, self.is_fixed, self.tags.mesh.parts, self.like.device, is_late=is_late)

    def coarsened(self, degree: int) -> tuple[Tensor, Ints]:
        """A cell's basis of degree one or two at its unknowns, and an unknown on each function's vertex or edge."""
        (numbers, places, _), dimension = self._layout, self.space.mesh.dimension
        coarse, columns = lagrange(dimension, degree), []
        basis = np.zeros((numbers.shape[1], len(places), coarse.dim))
        for field, (inner, outer) in enumerate(places):
            fine = lagrange(dimension, self.space.degrees[field])
            table = coarse.tabulate(0, fine.points)[0, :, :, 0]
            basis[inner[0], field], basis[outer[0], field] = table[inner[1]], table[outer[1]]
            columns += [outer[0].start + nodes[0] for kind in fine.entity_dofs[:degree] for nodes in kind]
        return self.like.new_tensor(basis).flatten(1), np.array(columns)

    def nodal(self, theta: Tensor) -> list[Tensor]:
        """For each field, and then each rate: [..., cell, node]."""
        return [jet[..., numbers] for jet in theta.split(len(self.space), -1) for numbers in self.numbers]

    def residual(self, theta: Tensor, unknowns: Tensor, parts: list[CellIntegrals] | None = None) -> Tensor:
        """In an evolution, `theta` is [stage, unknown], and each time derivative follows it along the last axis."""
        nodal, space = self.nodal(theta), self.space
        values = ((part, part.values(part.evaluated(nodal, unknowns))) for part in parts or self.parts)
        residual = self.vector(values, theta.shape[:-1])
        for v in self.viscosities:
            vectors = v.moments.mT @ (v.moments @ nodal[v.field][v.cells, :, None])
            residual.index_add_(0, self.numbers[v.field][v.cells].flatten(), vectors.flatten())
        constants = dict(zip((*(u.symbol for u in self.form.problem.unknowns), *self.form.times), unknowns.tolist()))
        for e, holds in zip(self.form.equations, self.tags.holds):
            for x, strength in e.loads:
                (cell,), point = space.search.among(holds, np.array([x]))
                if barycentric(point).min() > -1e-6:
                    load = evaluate(strength, constants) * space.table(e.field, point, 0)[0, 0]
                    residual.index_add_(-1, self.numbers[e.field][cell], theta.new_tensor(load))
        return residual

    def sources(self, theta: Tensor, unknowns: Tensor) -> Tensor:
        """The part of the residual that is not from fluxes."""
        nodal = [theta[numbers] for numbers in self.numbers]
        values = ((part, part.values(part.evaluated(nodal, unknowns))) for part in self.cells)
        return self.vector((part, {slot: v for slot, v in own.items() if not slot[1]}) for part, own in values)

    def uniform_load(self, field: int) -> Tensor:
        """Of total one."""
        ones = [(part, {(field, 0): self.like.new_ones(1, 1)}) for part in self.cells]
        load = self.vector(pair for pair in ones if self.space.lives[field, pair[0].rule.cells[0]])
        return load / load.sum()

    def smooth_load(self) -> Tensor:
        """The same in every space, and with no symmetry."""
        bounds, rng = self.form.problem.bounds, np.random.default_rng(0)
        waves = {f: rng.uniform(1, 3, bounds.shape[1]) / np.ptp(bounds, axis=0) for f in range(len(self.numbers))}
        waves = {f: wave for f, wave in waves.items() if f not in self.form.lowered}
        return self.vector(
            (part, {(f, 0): self.like.new_tensor(np.cos((part.rule.x - bounds[0]) @ k - 1)) for f, k in waves.items()})
            for part in self.cells
        )

    def vector(self, integrands: Iterable[tuple[CellIntegrals, Values]], stages: tuple[int, ...] = ()) -> Tensor:
        total = self.like.new_zeros(*stages, len(self.space))
        for part, values in integrands:
            for field, vectors in part.vectors(values):
                total.index_add_(-1, self.numbers[field][part.cells].flatten(), vectors.flatten(-2))
        return total

    def tangent(self, theta: Tensor, unknowns: Tensor) -> CellMatrices:
        nodal = [theta[numbers] for numbers in self.numbers]
        matrix = self.matrices((part, part.partials(part.evaluated(nodal, unknowns))) for part in self.parts)
        for v in self.viscosities:
            for (rows, a), (columns, b) in product(self._layout[1][v.field], repeat=2):
                matrix.values[:, rows, columns].index_add_(0, v.cells, v.moments[:, :, a].mT @ v.moments[:, :, b])
        return matrix

    def mass(self, is_whole: bool = False) -> CellMatrices:
        """Of the L2 product of the fields of second order, or of all, in the volume element of the coordinates."""

        def partials(part: CellIntegrals) -> Partials:
            measure = self.like.new_tensor(evaluate(self.form.problem.measure, part.inputs)).view(part.shape)
            fields = np.flatnonzero(self.space.lives[:, part.rule.cells[0]]).tolist()
            measure = measure[:1, :1] if self.form.problem.measure.is_number else measure
            return {((f, 0), (f, 0)): measure for f in fields if is_whole or f not in self.form.lowered}

        return self.matrices((part, partials(part)) for part in self.cells)

    def matrices(self, integrands: Iterable[tuple[CellIntegrals, Partials]]) -> CellMatrices:
        numbers, places, _ = self._layout
        matrices, stride = zeros(self.like, *numbers.shape, numbers.shape[1]), 1 + CACHE // numbers.shape[1] ** 2
        for part, partials in integrands:
            self.tick()
            blocks, whole = [*part.blocks(partials)], torch.zeros_like(matrices[: min(stride, len(part.cells))])
            for start in range(0, len(part.cells), stride) if blocks else ():
                some = whole[: len(cells := part.cells[start : start + stride])]
                for test, trial, block_of in blocks:
                    block = block_of(slice(start, start + stride))
                    for (rows, own_rows), (columns, own_columns) in product(places[test], places[trial]):
                        some[:, rows, columns] = block[:, own_rows, own_columns]
                matrices.index_add_(0, cells, some)
        return CellMatrices(self.pattern, matrices)

    def energies(self, matrices: CellMatrices, field: int, nodal: Tensor) -> Tensor:
        """For each cell: the quadratic form of one field's diagonal block, summed over values [cell, node, ...]."""
        blocks = product(self._layout[1][field], repeat=2)
        parts = [
            (nodal[:, a] * (matrices.values[:, rows, columns] @ nodal[:, b])).sum(1)
            for (rows, a), (columns, b) in blocks
        ]
        return torch.stack(parts).sum(0).abs().sum(1)
