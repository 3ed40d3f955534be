"""The curves on which a problem's equations change, and the subdomains between them."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.arrays import Array
from pdesym.geometry.level_sets import LevelSet, Partition, Pattern
from pdesym.problem import places
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.record import Equation, Field, Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm, pointwise, replaced
from pdesym.symbolic.numeric import evaluate

MOST_LEVELS = 64
MOST_SUBDOMAINS = 12


class Unsafe(Exception):
    """The problem cannot be split with certainty."""


def require(condition: object) -> None:
    if not condition:
        raise Unsafe


def fills_space(problem: Problem, field: Field) -> bool:
    """Only such a field gets a copy for each subdomain."""
    return all(c.symbol in field.arguments for c in problem.space)


def interior_equations(problem: Problem) -> list[Equation]:
    """The equations that hold point by point in the interior."""
    fields = [f.function for f in problem.fields if fills_space(problem, f)]
    return [e for e in problem.equations if e.place.is_interior and pointwise(e.residual).has(*fields)]


def levels_of(problem: Problem) -> tuple[LevelSet, ...]:
    """The equations' discontinuities in several space coordinates, signed so that a tie falls on the positive side."""
    space = [c.symbol for c in problem.space]
    pdes = sp.Tuple(*(pointwise(pde.residual) for pde in interior_equations(problem)))
    turned = {node.lhs - node.rhs for node in pdes.atoms(sp.Le, sp.Gt)}
    found: list[sp.Expr] = []
    for level in sp.ordered(discontinuities(pdes)):
        is_curve = len(level.free_symbols) > 1 and level.free_symbols <= set(space) and not level.has(AppliedUndef)
        if is_curve and level not in found and -level not in found:
            found.append(-level if level in turned else level)
    used = problem.space[: 1 + max((space.index(x) for level in found for x in level.free_symbols), default=0)]
    return tuple(LevelSet(s, tuple(c.symbol for c in used), tuple((c.low, c.high) for c in used)) for s in found)


def decided(expression: sp.Expr, levels: tuple[LevelSet, ...], signs: Pattern) -> sp.Expr:
    """The formula that holds where the levels have these signs. Integrals and values elsewhere are left alone."""
    known = {way * level.expression: way * sign for level, sign in zip(levels, signs) for way in (1, -1)}

    def change(node: sp.Basic) -> sp.Basic | None:
        if isinstance(node, sp.Rel) and node.lhs - node.rhs in known:
            return node.func(known[node.lhs - node.rhs], 0)
        if isinstance(node, sp.Heaviside | sp.sign) and node.args[0] in known:
            return node.func(known[node.args[0]])
        if isinstance(node, sp.Abs) and node.args[0] in known:
            return known[node.args[0]] * replaced(node.args[0], change)
        if isinstance(node, sp.Min | sp.Max):
            way = 1 if isinstance(node, sp.Max) else -1
            beaten = {b for a, b in permutations(node.args, 2) if known.get(a - b) == way}
            return node.func(*(replaced(a, change) for a in node.args if a not in beaten))
        return node if isinstance(node, NonlocalTerm) else None

    return replaced(expression, change)


def partition_of(problem: Problem, levels: tuple[LevelSet, ...]) -> Partition:
    """As few subdomains as there are distinct sets of equations."""
    require(0 < len(levels) <= MOST_LEVELS)
    x = places.scattered(problem, Place(), 4096)
    for level in levels:
        _require_plain(problem, level, x)
    # A rule that follows the walls has a node in every piece between them, however small.
    x = np.vstack([x, places.quadrature(problem, Place(without=tuple(Place(surface=s) for s in levels)), 1).x])
    signs = np.where([level.value(x) < 0 for level in levels], -1, 1).T
    require(np.ptp(signs, axis=0).all())
    groups: dict[tuple[sp.Expr, ...], list[Pattern]] = {}
    residuals = [pde.residual for pde in interior_equations(problem)]
    patterns, counts = np.unique(signs, axis=0, return_counts=True)
    for pattern in map(tuple, patterns[np.argsort(-counts, kind="stable")].tolist()):
        groups.setdefault(tuple(decided(r, levels, pattern) for r in residuals), []).append(pattern)
    require(1 < len(groups) <= MOST_SUBDOMAINS)
    partition = Partition(levels, tuple(map(tuple, groups.values())))
    require(all(np.array_equal(partition.locate(a)[0], partition.locate(b)[0]) for a, b in _periodic_ends(problem)))
    return partition


def _require_plain(problem: Problem, level: LevelSet, x: Array) -> None:
    """The sign must change only at zeros, and these must not run along the boundary or a possible face of a cell."""
    values = evaluate(level.expression, dict(zip(problem.symbols, x.T)))
    require(np.isfinite(values).all())
    changes = level.sign_changes(np.random.default_rng(0).permutation(x)[:1024])
    changes = changes[places.covers(problem, Place(), changes)]
    require((np.abs(level.value(changes)) <= 1e-6 * np.median(np.abs(values))).all())
    require((np.abs(level.gradient(changes)).max(axis=1) > 1 - 1e-14).sum() < 2)
    require(not problem.shape or places.is_empty(problem, Place(surface=problem.shape, on=(level,))))


def _periodic_ends(problem: Problem) -> Iterator[tuple[Array, Array]]:
    for axis, c in enumerate(problem.space):
        if any(c.symbol in f.periodic for f in problem.fields):
            low = places.scattered(problem, Place(((c.symbol, c.low),)), 4096)
            yield low, np.where(np.arange(low.shape[1]) == axis, float(c.high), low)
