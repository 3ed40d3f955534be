"""Unknowns that must lie in their ranges: other starts, and then the active set."""

import math
from collections.abc import Iterator

import numpy as np

from pdesym.arrays import Array
from pdesym.problem.record import OBJECTIVE, Unknown
from pdesym.results.solution import Solution
from pdesym.solver import diagnosis
from pdesym.studies.study import Study, Values, estimate_of, with_note

STARTS = 4


def scale_of(unknown: Unknown) -> float:
    width = float(unknown.high - unknown.low)
    return width if width < math.inf else abs(float(unknown.guess)) or 1.0


def spread(unknowns: list[Unknown], count: int) -> Array:
    """Points [point, unknown] that fill the ranges evenly. A range with one end is followed for a few scales."""
    root = np.roots([1, *[0] * (len(unknowns) - 1), -1, -1]).real.max()  # The generalised golden ratio.
    shares = (0.5 + np.arange(count)[:, None] / root ** np.arange(1, len(unknowns) + 1)) % 1
    columns = []
    for u, share in zip(unknowns, shares.T):
        low, high, reach = float(u.low), float(u.high), scale_of(u) * 10 ** (2 * share - 1)
        inner = low + reach if low > -math.inf else high - reach if high < math.inf else float(u.guess) + 0 * share
        columns.append(low + share * (high - low) if high - low < math.inf else inner)
    return np.column_stack(columns)


def within_bounds(study: Study) -> Solution:
    problem, earlier = study.standard.problem, study.resume
    if not any(u.is_bounded for u in problem.unknowns):
        return study.solve({}, {})
    if earlier and estimate_of(earlier) <= study.tol:
        return study.judged(earlier, estimate_of(earlier), None)
    first, found = study.solve({}, {}), list[Solution]()
    for solution in _candidates(study, first):
        found += [solution] * (not _violated(study, solution))
        is_settled = found and estimate_of(found[-1]) <= study.tol
        if study.is_cut_short or (is_settled and (solution is first or not (problem.data or problem.optimisation))):
            break
    if study.is_cut_short and _violated(study, first):
        return study.unfinished(found[0] if found else first)
    if not found:
        unknown, _ = _violated(study, first)[0]
        message = f"no solution was found with {unknown.symbol} in its range, and this one lies outside"
        return study.judged(
            first, math.inf, diagnosis.note(unknown.position, message, "widen it, or try another guess")
        )
    best = min(found, key=lambda solution: (estimate_of(solution) > study.tol, _cost(solution)))
    return at_bounds_noted(study.judged(best, estimate_of(best), None))


def at_bounds_noted(solution: Solution) -> Solution:
    for u in solution.problem.unknowns:
        if solution.summary.unknowns[u.symbol.name] in (float(u.low), float(u.high)):
            solution = with_note(solution, diagnosis.note(u.position, f"{u.symbol} is held at an end of its range"))
    return solution


def _candidates(study: Study, first: Solution) -> Iterator[Solution]:
    yield first
    problem = study.standard.problem
    if problem.data or problem.optimisation:
        yield from _held(study, first, {})
    bounded = [u for u in problem.unknowns if u.is_bounded]
    for start in spread(bounded, STARTS * len(bounded)):
        yield study.solve({}, {u.symbol.name: value for u, value in zip(bounded, start.tolist())})


def _held(study: Study, solution: Solution, fixed: Values) -> Iterator[Solution]:
    """If a convex problem's free minimum breaks some bounds, at least one of those is active."""
    for unknown, bound in _violated(study, solution):
        yield (other := study.solve(own := {**fixed, unknown.symbol.name: bound}, {}))
        yield from _held(study, other, own)


def _violated(study: Study, solution: Solution) -> list[tuple[Unknown, float]]:
    values = ((u, solution.summary.unknowns[u.symbol.name]) for u in study.standard.problem.unknowns)
    nearest = ((u, value, min(max(value, float(u.low)), float(u.high))) for u, value in values if value is not None)
    return [
        (u, bound) for u, value, bound in nearest if abs(value - bound) > 0.1 * study.tol * abs(bound or scale_of(u))
    ]


def _cost(solution: Solution) -> float:
    """The objective, or the misfit of each field's readings beside their spread."""
    problem, total = solution.problem, 0.0
    if goal := problem.optimisation:
        value = solution.summary.outputs[OBJECTIVE]
        return math.inf if value is None else goal.sign * value
    for data in problem.data:
        found = solution({c.name: data.columns[c.name] for c in problem.coordinates}, outside="nan")
        for name in (f.name for f in problem.fields if f.name in data.columns):
            given = data.columns[name]
            total += np.mean((found[name] - given)[~np.isnan(given)] ** 2) / (np.nanvar(given) or 1)
    return float(np.nan_to_num(total, nan=math.inf))
