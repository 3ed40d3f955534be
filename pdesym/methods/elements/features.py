"""Cells in which a formula may have a narrow feature that falls between the quadrature points."""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.quadrature import Inputs, point_inputs
from pdesym.geometry.mesh import Facets, MappedRule, mapped_rules
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.tags import Tags
from pdesym.models.elements import Elements
from pdesym.symbolic.features import VARIATION, is_step, steep_parts
from pdesym.symbolic.intervals import enclose
from pdesym.symbolic.numeric import evaluate

MARGIN = 0.15
"""The points of a rule of degree six reach to within this part of a cell's extent."""


def fixed_hiding_cells(tags: Tags) -> Flags:
    """By the formulas of the coordinates alone. The mesh follows their steps and kinks already."""
    form, found = tags.form, np.zeros(len(tags.mesh), bool)
    formulas: list[tuple[sp.Basic, Ints | Facets]]
    formulas = [(sp.Tuple(e.source, *e.flux), np.flatnonzero(cells)) for e, cells in zip(form.equations, tags.holds)]
    lines = [*(essential.value for essential in form.essential), *(line.residual for line in form.natural)]
    formulas += [(line, Facets(*np.nonzero(covered))) for line, covered in zip(lines, tags.covered)]
    for formula, where in formulas:
        parts = [p for p in steep_parts(formula) if not (is_step(p) or isinstance(p, sp.Min | sp.Max))]
        parts = [
            p
            for p in parts
            if p.free_symbols <= {*form.problem.symbols} and not p.has(*(f.function for f in form.problem.fields))
        ]
        parts = [p for p in parts if not (p.is_Pow and p.exp.is_negative)]
        if parts and (rules := [*mapped_rules(tags.mesh, where, 6)]):
            inputs = [point_inputs(form.problem, rule.x.reshape(-1, rule.x.shape[2])) for rule in rules]
            found[np.concatenate([*_hiding(parts, rules, inputs, True)])] = True
    return found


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
