"""Equations that read earlier times: delays, and integrals over the past."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm
from pdesym.symbolic.numeric import evaluate

GENERATIONS, MOST_BREAKS = 5, 200
"""A delay passes a jump on to the next higher derivative. After this many times it is left to the step control."""


def has_memory(problem: Problem) -> bool:
    t = problem.time and problem.time.symbol
    return any(t in node.bound for e in problem.equations for node in e.residual.atoms(NonlocalTerm))


@lru_cache(maxsize=16)
def is_causal(problem: Problem) -> bool:
    """Whether no equation reads a later time than its own, as far as a sample of points shows."""
    assert problem.time
    t, x = (
        problem.time.symbol,
        np.random.default_rng(0).uniform(problem.bounds[0], problem.bounds[1], (256, len(problem.symbols))),
    )

    def times(node: sp.Basic, values: Mapping[sp.Symbol, Array]) -> Iterator[Array]:
        def value(part: sp.Expr) -> Array:
            is_known = part.free_symbols <= {*values} and not part.atoms(sp.core.function.AppliedUndef)
            return evaluate(part, values) if is_known else np.full(len(x), np.inf)

        inner = [values]
        if isinstance(node, At | LineIntegral):
            points = [node.point] if isinstance(node, At) else [{node.bound[0]: end} for end in node.limits]
            inner = [{**values, **{s: value(at) for s, at in point.items()}} for point in points]
            yield from (own[t] for own in inner if t in node.bound)
        for part in (part for part in node.args if part.has(NonlocalTerm)):
            yield from (time for own in inner for time in times(part, own))

    for e in problem.equations:
        here = dict(zip(problem.symbols, x.T)) | {s: np.full(len(x), float(at)) for s, at in e.place.fixed_coordinates}
        if not all((time <= here[t] + 1e-12 * np.ptp(x)).all() for time in times(e.residual, here)):
            return False
    return True


def delay_of(node: sp.Basic, t: sp.Symbol, start: sp.Expr) -> float | None:
    """If it takes a value at a constant time before: by how long."""
    when = node.point.get(t, t) if isinstance(node, At) else t
    when = next(iter({*when.args} - {start})) if isinstance(when, sp.Max) and start in when.args else when
    return float(t - when) if (t - when).is_number and t - when > 0 else None


def delayed_breaks(problem: Problem, breaks: tuple[float, ...]) -> list[float]:
    """The times to which constant delays carry the start, and these breaks."""
    assert problem.time
    t, start = problem.time.symbol, problem.time.low
    nodes = {node: d for e in problem.equations for node in e.residual.atoms(At) if (d := delay_of(node, t, start))}
    is_neutral = any(t in d.variables for node in nodes for d in node.body.atoms(sp.Derivative))
    found, last = set[float](), {float(start), *breaks}
    for _ in range(MOST_BREAKS if is_neutral else GENERATIONS):
        last = {time + delay for time in last for delay in nodes.values() if time + delay < problem.time.high} - found
        if len(found := found | last) > MOST_BREAKS:
            break
    return sorted(found)
