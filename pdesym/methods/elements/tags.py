"""Which fields, equations and conditions hold on each cell and facet of a mesh."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesym.arrays import Flags, Ints
from pdesym.geometry.bisection import Refinement
from pdesym.geometry.mesh import Facets, Mesh
from pdesym.geometry.search import Search
from pdesym.models.elements import Space
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.meshing import cells_in, facets_in
from pdesym.problem.record import Place
from pdesym.problem.weak_form import WeakForm, decline
from pdesym.symbolic.numeric import evaluate


@dataclass(frozen=True)
class Side:
    """Facets that are alike, seen from cells in which the first of their `free` fields lives."""

    facets: Facets
    free: tuple[int, ...]
    """The fields of second order whose regions end here, and whose values are not given."""
    beyond: tuple[int, ...]
    """Those of them that live in the cells across."""
    conditions: tuple[int, ...]
    """The natural ones."""


@dataclass(frozen=True, eq=False)
class Tags:
    form: WeakForm
    mesh: Mesh
    lives: Flags
    """[field, cell]"""
    holds: Flags
    """[equation, cell]"""
    materials: Ints
    """Equal in cells that no jump parts."""
    covered: Ints
    """[condition, cell, side], the essential ones first: 1, or -1 if its normal points into the cell, or 0."""
    is_open: Flags
    """[cell, side]: on a periodic end or an axis, which is no boundary."""

    @classmethod
    def of(cls, form: WeakForm, mesh: Mesh) -> "Tags":
        problem, (outer, one, other) = form.problem, mesh.facets
        lives = np.array([cells_in(problem, Place(inside=f.region), mesh) for f in problem.fields])
        holds = np.array([cells_in(problem, e.place, mesh) & lives[e.field] for e in form.equations])
        for e in form.equations:
            if (holds[[o.field == e.field for o in form.equations]].sum(0) != lives[e.field]).any():
                decline(e.position, "equations that overlap, or leave out a part of their field's region")
        lines = [*(essential.line for essential in form.essential), *form.natural]
        covered, found = np.zeros((len(lines), *mesh.cells.shape), np.int64), dict[Place, Ints]()
        for row, line in zip(covered, lines):
            if line.place not in found:
                found[line.place] = np.zeros_like(row)
                is_on = facets_in(problem, line.place, mesh, one)
                for on in (outer[facets_in(problem, line.place, mesh, outer)], one[is_on], other[is_on]):
                    found[line.place][on.cells, on.sides] = mesh.orientations(on, line.place.surface)
            row[:] = found[line.place]
            if not row.any():
                decline(line.position, "a condition that holds on no face of the mesh")
        is_open, x = np.zeros(mesh.cells.shape, bool), mesh.centres_of(outer)
        measure = np.abs(evaluate(problem.measure, dict(zip(problem.symbols, x.T))))
        ends = np.abs(x - problem.bounds[:, None, : mesh.dimension]) <= 1e-12 * np.ptp(mesh.vertices, axis=0)
        is_open[outer.cells, outer.sides] = ends[..., mesh.periodic].any((0, 2)) | (measure <= 1e-12 * measure.max())
        parts = [part for e in form.equations for part in e.flux]
        levels = [level for level in frozenset().union(*map(discontinuities, parts)) if level.free_symbols]
        inputs = dict(zip(problem.symbols, mesh.centres.T))
        signs = [
            evaluate(level, inputs) > 0
            for level in levels
            if not level.atoms(*(f.function.func for f in problem.fields)) and level.free_symbols <= {*inputs}
        ]
        materials = np.unique(np.array([*lives, *signs]), axis=1, return_inverse=True)[1].ravel()
        return cls(form, mesh, lives, holds, materials, covered, is_open)

    def refined(self, refinement: Refinement) -> "Tags":
        parents, sides = refinement.parents, refinement.sides
        covered, is_open = self.covered[:, parents[:, None], sides], self.is_open[parents[:, None], sides]
        cells = self.lives[:, parents], self.holds[:, parents], self.materials[parents]
        return Tags(self.form, refinement.mesh, *cells, covered * (sides >= 0), is_open & (sides >= 0))

    def space(self, degree: int) -> Space:
        degrees = tuple(degree - (f in self.form.lowered) for f in range(len(self.lives)))
        return Space(Search(self.mesh.isoparametric(degree)), self.lives, degrees)

    @cached_property
    def is_held(self) -> Flags:
        """[field, cell, side]"""
        fields = np.array([essential.field for essential in self.form.essential], int)
        return np.array([self.covered[: len(fields)][fields == f].any(0) for f in range(len(self.lives))])

    @cached_property
    def walls(self) -> Facets:
        """The boundary, and then both sides of the facets between materials."""
        outer, one, other = self.mesh.facets
        differ = self.materials[one.cells] != self.materials[other.cells]
        return Facets.joined([outer[~self.is_open[outer.cells, outer.sides]], one[differ], other[differ]])

    @cached_property
    def regions(self) -> list[tuple[Ints, tuple[int, ...]]]:
        """Cells that are alike, and their equations."""
        kinds, which = np.unique(self.holds, axis=1, return_inverse=True)
        found = [(np.flatnonzero(which == n), tuple(np.flatnonzero(kind).tolist())) for n, kind in enumerate(kinds.T)]
        return [(cells, equations) for cells, equations in found if equations]

    @cached_property
    def ends(self) -> Ints:
        """[field, cell, side]: 1 where a field of second order lives in the cell alone, and -1 if across alone."""
        _, one, other = self.mesh.facets
        across = np.zeros((len(self.lives), *self.is_open.shape), int)
        across[:, one.cells, one.sides] = self.lives[:, other.cells]
        across[:, other.cells, other.sides] = self.lives[:, one.cells]
        ends: Ints = self.lives[:, :, None] - across
        ends[[*self.form.multipliers]] = 0
        return ends

    @cached_property
    def sides(self) -> list[Side]:
        ends, natural = self.ends * ~self.is_held, self.covered[len(self.form.essential) :] != 0
        facets = Facets(*np.nonzero((ends.any(0) | natural.any(0)) & ~self.is_open))
        table = np.vstack([ends, natural])[:, facets.cells, facets.sides]
        kinds, which = np.unique(table, axis=1, return_inverse=True)
        return [side for n, kind in enumerate(kinds.T) for side in self._sides(facets[which.ravel() == n], kind)]

    def _sides(self, facets: Facets, kind: Ints) -> Iterator[Side]:
        """One for the fields that live here, with those across that a condition ties to them."""
        fields, natural = self.form.problem.fields, self.form.natural
        ends, lines = kind[: len(fields)], np.flatnonzero(kind[len(fields) :]).tolist()
        read = {
            n: {f for f in np.flatnonzero(ends).tolist() if natural[n].residual.has(fields[f].function)} for n in lines
        }
        groups = [{f} for f in np.flatnonzero(ends).tolist()]
        for number, held in read.items():
            if not held:
                decline(natural[number].position, "a condition where its fields are given already, or do not end")
            groups = [g for g in groups if not g & held] + [set().union(*(g for g in groups if g & held))]
        if free := sorted(f for group in groups if ends[min(group)] > 0 for f in group):
            conditions = tuple(number for number, held in read.items() if held & {*free})
            if len(conditions) != len(free):
                line = natural[conditions[0]] if conditions else next(e for e in self.form.equations if e.field in free)
                decline(line.position, "a side with more or fewer conditions than fields of second order")
            yield Side(facets, tuple(free), tuple(f for f in free if ends[f] < 0), conditions)
