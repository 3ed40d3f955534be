"""The type of an equation: elliptic, parabolic, hyperbolic and so on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import sympy as sp

from pdesym.analysis.sampling import Values, generic_value
from pdesym.analysis.structure import Equations, Jet, JetEquation
from pdesym.errors import Diagnostic
from pdesym.problem.record import Problem

UNCLASSIFIED = "unclassified"


def kind(problem: Problem, eq: JetEquation, values: Values) -> str:
    """The type at some points. In a system, it is that of the equation for its leading field."""
    axes = list(dict.fromkeys(x for jet in eq.jets for x in jet.variables))
    if not axes:
        return "integral" if eq.nonlocal_terms else "algebraic"
    if len(problem.spacetime) == 1:
        return "ordinary"
    t = problem.time.symbol if problem.time else None
    jets = _leading_jets(eq, t)
    order, in_time = max(jet.order for jet in jets), max(jet.variables.count(t) for jet in jets)
    if order < eq.order:
        is_complex = any(field.part_of for field in problem.fields if field.name == jets[0].field)
        return "dispersive" if is_complex and in_time == 1 else UNCLASSIFIED
    if order == 1:
        is_coupled = len({jet.field for jet in eq.jets if jet.order}) > 1
        return "first-order" if is_coupled or len(axes) == 1 else "hyperbolic"
    if eq.linearity == "fully nonlinear":
        return UNCLASSIFIED  # The type depends on the solution.
    if order == 2:
        return _second_order(eq, jets, values)
    if any(0 < jet.variables.count(t) < jet.order for jet in jets) or in_time > 2:
        return UNCLASSIFIED
    if in_time:
        return "dispersive" if in_time == 2 or order % 2 else "parabolic"
    waves = np.random.default_rng(0).normal(size=(len(axes), 64))
    monomials = {jet: np.prod([waves[axes.index(x)] for x in jet.variables], 0) for jet in jets if jet.order == order}
    terms = (np.outer(generic_value(eq.coefficient(jet.symbol), values), wave) for jet, wave in monomials.items())
    return "elliptic" if len(np.unique(np.sign(sum(terms)))) == 1 else UNCLASSIFIED


def _leading_jets(eq: JetEquation, t: sp.Symbol | None) -> list[Jet]:
    """Those of the field with the highest derivative in time, or else with the most of the highest in space."""
    tops = Counter(jet.field for jet in eq.jets if jet.order == eq.order)
    field = max(eq.jets, key=lambda jet: (jet.variables.count(t), tops[jet.field])).field
    return [jet for jet in eq.jets if jet.field == field]


def _second_order(eq: JetEquation, jets: Sequence[Jet], values: Values) -> str:
    """By the signs of the eigenvalues of the matrix of second-order coefficients."""
    axes = list(dict.fromkeys(x for jet in jets for x in jet.variables))
    matrix = np.zeros((len(next(iter(values.values()))), len(axes), len(axes)))
    for jet in (jet for jet in jets if jet.order == 2):
        i, j = map(axes.index, jet.variables)
        matrix[:, i, j] += generic_value(eq.coefficient(jet.symbol), values)
    matrix = matrix[np.isfinite(matrix).all(axis=(1, 2))]
    matrix = matrix + matrix.transpose(0, 2, 1)
    # Balanced, so that the coordinates' units do not hide an eigenvalue.
    diagonal = np.sqrt(np.abs(np.diagonal(matrix, axis1=1, axis2=2)))
    scale = np.where(diagonal > 0, diagonal, 1)
    eigenvalues = np.linalg.eigvalsh(matrix / scale[:, :, None] / scale[:, None, :])
    floor = 1e-10 * np.abs(eigenvalues).max(axis=1, keepdims=True)
    signatures = {tuple(sorted(pair)) for pair in zip((eigenvalues > floor).sum(1), (eigenvalues < -floor).sum(1))}
    names = {
        ("elliptic" if many == len(axes) else "parabolic") if not few else "hyperbolic" if few == 1 else UNCLASSIFIED
        for few, many in signatures
        if many
    }
    return names.pop() if len(names) == 1 else "mixed" if names else UNCLASSIFIED


def backward_diffusion(problem: Problem, eq: JetEquation, conditions: Equations, values: Values) -> list[Diagnostic]:
    """A warning if a parabolic equation is posed in the direction of time in which it amplifies every ripple."""
    if problem.time is None or eq.order != 2 or len(eq.local) > 1 or problem.data:
        return []
    t, (field,) = problem.time.symbol, eq.local
    rate = eq.coefficient(Jet(field, (t,)).symbol)
    seconds = [jet for jet in eq.jets if jet.order == 2]
    diffusivity = sp.Add(*(eq.coefficient(jet.symbol) for jet in seconds if len(set(jet.variables)) == 1))
    if any(t in jet.variables for jet in seconds) or (rate * diffusivity).free_symbols - set(problem.symbols):
        return []
    signs = np.sign(generic_value(rate, values) * generic_value(diffusivity, values))
    starts = {c.place.fixed[t] for c in conditions if field in c.fields and t in c.place.fixed}
    backwards = (1, problem.time.low), (-1, problem.time.high)
    if not any((signs == sign).all() and starts == {end} for sign, end in backwards):
        return []
    message = "this is diffusion run backwards, so a tiny change in the data changes the solution without bound"
    return [Diagnostic(eq.position, message, "check the sign of the second derivatives", "warning")]
