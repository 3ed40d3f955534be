"""Cells in which a formula may have a narrow feature that falls between the quadrature points."""

from collections.abc import Iterator

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.quadrature import Inputs, point_inputs
from pdesym.geometry.bisection import bisected
from pdesym.geometry.mesh import Facets, MappedRule, mapped_rules
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.refinement import may_shrink
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements
from pdesym.problem.discontinuities import discontinuities, roots
from pdesym.problem.record import Coordinate, Problem
from pdesym.problem.weak_form import WeakForm, decline
from pdesym.symbolic.features import VARIATION, fixed_features, is_step, steep_parts
from pdesym.symbolic.intervals import enclose
from pdesym.symbolic.numeric import evaluate

MARGIN = 0.15
"""The points of a rule of degree six reach to within this part of a cell's extent."""
MOST_FEATURE_CELLS, MOST_BOXES = 50_000, 1000
BOXES_ACROSS = 50
"""A cell's extent over that of a box. A Gaussian's boxes are about a tenth of its radius wide."""


def fixed_hiding_cells(tags: Tags) -> Flags:
    """By the formulas of the coordinates alone. The mesh follows their steps and kinks already."""
    form, found = tags.form, np.zeros(len(tags.mesh), bool)
    places: list[Ints | Facets] = [*map(np.flatnonzero, tags.holds), *(Facets(*np.nonzero(c)) for c in tags.covered)]
    formulas = [*zip(_formulas(form), places)]
    formulas += [(sp.Tuple(*sum(form.evolution.initial, ())), np.arange(len(found)))] if form.evolution else []
    for formula, where in formulas:
        if (parts := _spikes(formula, form.problem)) and (rules := [*mapped_rules(tags.mesh, where, 6)]):
            inputs = [point_inputs(form.problem, rule.x.reshape(-1, rule.x.shape[2])) for rule in rules]
            found[np.concatenate([*_hiding(parts, rules, inputs, True)])] = True
    return found


def passing_boxes(form: WeakForm) -> list[tuple[Array, int]]:
    """In space and time: those that resolve the narrow features which change in time, with the number of each line."""
    assert form.evolution
    problem, t, found = form.evolution.problem, form.evolution.t, []
    for number, line in enumerate(_formulas(form)):
        parts = [p for p in _spikes(sp.powsimp(line, deep=True, combine="exp"), problem) if p.has(t)]
        found.append((fixed_features(parts, problem.symbols, problem.bounds), number))
    return found


def band_widths(form: WeakForm, ranges: Array) -> Array:
    """By field: the thinnest box of a function of it alone, such as a latent heat, in [low or high, field]."""
    widths, u, whole = np.full(ranges.shape[1], np.inf), sp.Dummy(real=True), sp.Tuple(*_formulas(form))
    for number, (f, (low, high)) in enumerate(zip(form.problem.fields, ranges.T)):
        parts = [p.xreplace({f.function: u}) for p in steep_parts(whole) if p.atoms(AppliedUndef) == {f.function}]
        parts = [p for p in parts if p.free_symbols == {u} and not p.has(sp.Derivative) and low < high]
        line = Problem((Coordinate(u, "space", sp.Float(low), sp.Float(high)),), (), ())
        boxes = fixed_features(_spikes(sp.Tuple(*parts), line), [u], line.bounds)
        jumps = np.unique([r for level in discontinuities(sp.Tuple(*parts)) for r in roots(level, line.space[0])])
        widths[number] = np.append(np.diff(boxes, axis=1), VARIATION**2 * np.diff(jumps)).min(initial=np.inf)
    return widths


def following(tags: Tags, boxes: list[tuple[Array, int]]) -> Tags:
    """With cells so small that they see these features wherever they pass."""
    dimension, rng = tags.mesh.dimension, np.random.default_rng(0)
    for own, number in boxes:
        own = rng.permutation(own)[:MOST_BOXES, :, :dimension]
        widths = (own[:, 1] - own[:, 0]).min(1)
        while len(own):
            cells, where = tags.mesh.boxes, np.vstack([tags.holds, tags.covered.any(2)])[number]
            meets = ((cells[:, None, 0] <= own[:, 1]) & (cells[:, None, 1] >= own[:, 0])).all(2)
            is_wide = where & (meets & (np.ptp(cells, axis=1).max(1)[:, None] > BOXES_ACROSS * widths)).any(1)
            if not (is_wide & may_shrink(tags.mesh)).any():
                break
            tags = with_room(tags.refined(bisected(tags.mesh, is_wide)))
    return tags


def with_room(tags: Tags) -> Tags:
    if len(tags.mesh) > MOST_FEATURE_CELLS:
        decline(tags.form.equations[0].position, "features that are this narrow and this long")
    return tags


def _formulas(form: WeakForm) -> list[sp.Basic]:
    """Of the equations, and then of the conditions."""
    lines = [*(essential.value for essential in form.essential), *(line.residual for line in form.natural)]
    return [*(sp.Tuple(e.source, *e.flux, *(strength for _, strength in e.loads)) for e in form.equations), *lines]


def _spikes(formula: sp.Basic, problem: Problem) -> list[sp.Basic]:
    parts = [p for p in steep_parts(formula) if not (is_step(p) or isinstance(p, sp.Min | sp.Max))]
    parts = [p for p in parts if p.free_symbols <= {*problem.symbols} and not p.has(AppliedUndef)]
    return [p for p in parts if not (p.is_Pow and p.exp.is_negative)]


def hiding_cells(galerkin: Galerkin, model: Elements) -> Ints:
    """By the bounded functions of the fields and unknowns, such as a band, whose top no point at all has seen."""
    found, nodal = [np.zeros(0, np.int64)], [model.theta[numbers] for numbers in galerkin.numbers]
    for kernel in dict.fromkeys(part.bound.kernel for part in galerkin.parts):
        steep = [p for p in steep_parts(sp.Tuple(*kernel.expressions)) if p.has(*kernel.variables)]
        everything = {s: (np.array([-np.inf]), np.array([np.inf])) for p in steep for s in p.free_symbols}
        if parts := [p for p in steep if np.isfinite(enclose(p, everything)).all()]:
            mine = [part for part in galerkin.parts if part.bound.kernel is kernel]
            values = [zip(kernel.variables, part.evaluated(nodal, model.unknowns).variables) for part in mine]
            inputs = [
                p.inputs | {s: v.expand(p.bound.count).cpu().numpy() for s, v in own} for p, own in zip(mine, values)
            ]
            found += _hiding(parts, [part.rule for part in mine], inputs, False)
    return np.unique(np.concatenate(found))


def _hiding(parts: list[sp.Basic], rules: list[MappedRule], inputs: list[Inputs], by_cell: bool) -> Iterator[Ints]:
    """Where interval bounds allow much more than the cell's points, or than all points, have seen."""
    cells = np.concatenate([rule.cells for rule in rules])

    def hull(node: sp.Basic) -> tuple[Array, Array]:
        tables = [evaluate(node, own).astype(float).reshape(len(rule.cells), -1) for rule, own in zip(rules, inputs)]
        return np.concatenate([t.min(1) for t in tables]), np.concatenate([t.max(1) for t in tables])

    for part in parts:
        ranges, (least, greatest) = {}, hull(part)
        for symbol in part.free_symbols:
            low, high = hull(symbol)
            wider = low - MARGIN * (high - low), high + MARGIN * (high - low)
            ranges[symbol] = wider if by_cell else (wider[0].clip(low.min()), wider[1].clip(max=high.max()))
        low, high = enclose(part, ranges)
        seen = (least, greatest) if by_cell else (least.min(), greatest.max())
        missed = np.nan_to_num(np.maximum(seen[0] - low, high - seen[1]), nan=0, posinf=0)
        yield cells[missed > VARIATION * max(greatest.max() - least.min(), missed.max()) + 1e-12 * np.abs(seen).max()]
