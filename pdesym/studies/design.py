"""An optimisation over unknowns: a scan of their ranges, a quasi-Newton search, and then Newton steps on ever finer
solves, whose size is the estimate."""

import math
import warnings

import numpy as np
from scipy.optimize import minimize

from pdesym.arrays import Array
from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.problem import places
from pdesym.problem.record import OBJECTIVE, Place
from pdesym.results.solution import Solution
from pdesym.rewriting.optimality import design_variables
from pdesym.solver import diagnosis
from pdesym.studies.bounds import at_bounds_noted, spread
from pdesym.studies.objective import ReducedObjective
from pdesym.studies.study import Study, estimate_of
from pdesym.training.monitor import Stopped

ROUGH = 1e-4
"""The tolerance of the solves in the search."""
SCAN, SEARCHES = 8, 3
"""Points tried for each variable that has a range, and the most that a search starts from."""
FAR = 5.0
"""One search moves a variable by at most the sinh of this, in tenths of its size."""
NEAR = 0.02
"""After a Newton step that is longer, relative to the variables, the search is taken up again."""
NEWTON_STEPS, FINEST = 10, 1e-12


def optimal(study: Study) -> Solution:
    problem, earlier = study.standard.problem, study.resume
    goal, variables = problem.optimisation, design_variables(problem)
    assert goal
    if earlier and estimate_of(earlier) <= study.tol:
        return study.judged(earlier, estimate_of(earlier), None)
    start = {u.symbol.name: float(u.guess) for u in variables}
    start |= (
        {name: v for name, v in earlier.summary.unknowns.items() if name in start and v is not None} if earlier else {}
    )
    size = abs(study.solve(start, {}, ROUGH).summary.outputs.get(OBJECTIVE) or 1.0)
    reduced = ReducedObjective(study, variables, size)
    try:
        p = _searched(reduced, np.array([*start.values()]))
        study.solve(reduced.named(p), reduced.guesses_at(p), ROUGH)
        return at_bounds_noted(_polished(reduced, p, goal.position))
    except Stopped:
        assert study.last
        return study.unfinished(study.last)


def _searched(reduced: ReducedObjective, start: Array) -> Array:
    """The lowest of the minima from the guess, and from each point of a scan that is lower than its neighbours."""
    count = SCAN * int(np.isfinite(reduced.high - reduced.low).sum())
    points = np.vstack(
        [
            start,
            spread(reduced.variables, count),
            *[np.clip(start + way, reduced.low, reduced.high) for way in _ends(reduced)],
        ]
    )
    points = np.unique(points, axis=0)
    points = points[np.linalg.norm((points - start) / reduced.scales, axis=1).argsort()]
    values = np.array([reduced.value(p, ROUGH) for p in points])
    if not np.isfinite(values).any():
        raise Stopped
    squares = (((points[:, None] - points) / reduced.scales) ** 2).sum(2)
    # Two points are neighbours if the ball on their diameter holds no other: Gabriel's graph.
    are_neighbours = (squares[:, None] + squares[None]).min(2) >= squares * (1 - 1e-9)
    starts = [n for n in values.argsort() if values[n] < math.inf and (values[n] <= values[are_neighbours[n]]).all()]
    return min((_descended(reduced, points[n]) for n in starts[:SEARCHES]), key=lambda p: reduced.value(p, ROUGH))


def _ends(reduced: ReducedObjective) -> list[Array]:
    widths = np.diag(np.nan_to_num(reduced.high - reduced.low, posinf=0))
    return [sign * row for row in widths if row.any() for sign in (1, -1)]


def _descended(reduced: ReducedObjective, start: Array) -> Array:
    """By sequential quadratic programming, in variables that grow as logarithms far from the start."""
    scales = np.maximum(reduced.scales, reduced.sizes(start)) / 10

    def point(z: Array) -> Array:
        return np.asarray(np.clip(start + scales * np.sinh(z), reduced.low, reduced.high))

    def slope(z: Array) -> Array:
        return np.asarray(
            np.nan_to_num(reduced.gradient(point(z), ROUGH).values, posinf=0, neginf=0) * scales * np.cosh(z)
        )

    ends = np.arcsinh((np.array([reduced.low, reduced.high]) - start) / scales).clip(-FAR, FAR)
    size = max(float(np.abs(slope(0 * start)).max()), ROUGH * reduced.size)
    with warnings.catch_warnings(action="ignore"):
        z = minimize(
            lambda z: min(reduced.value(point(z), ROUGH) / size, 1e100),
            0 * start,
            jac=lambda z: slope(z) / size,
            method="SLSQP",
            bounds=ends.T,
            options={"ftol": min(ROUGH, ROUGH * reduced.size / size), "maxiter": 20 + 5 * len(start)},
        ).x
    return point(z)


def _polished(reduced: ReducedObjective, p: Array, position: Position) -> Solution:
    study = reduced.study
    accuracy, target, best = min(study.tol, ROUGH), study.tol / 2, (math.inf, p, 0 * p)
    advice = diagnosis.note(position, "the optimum cannot be located to the tolerance", "loosen --tol")
    for _ in range(NEWTON_STEPS):
        step, uncertainty = _newton(reduced, p, accuracy)
        p, errors = np.clip(p + step, reduced.low, reduced.high), np.abs(step) + uncertainty
        sizes = np.where(np.abs(p) > errors, np.abs(p), reduced.scales)
        error = float(np.nan_to_num(np.max(errors / sizes), nan=math.inf, posinf=math.inf))
        best = min(best, (error, p, errors), key=lambda entry: entry[0])
        if error <= target:
            solution, magnified = _final(reduced, p, errors)
            if (error := max(error, magnified)) + estimate_of(solution) <= study.tol or magnified <= target:
                return study.judged(solution, error + estimate_of(solution), advice)
            target *= study.tol / 2 / magnified
        if accuracy <= FINEST:
            break
        if np.max(np.abs(step) / reduced.sizes(p)) > NEAR:
            p = min(p, _descended(reduced, p), key=lambda p: reduced.value(p, ROUGH))
        else:
            accuracy = max(FINEST, accuracy * np.clip(target / 2 / error, 0.01, 0.3))
    _require_a_bound(reduced, p)
    if best[0] == math.inf:
        message = "the objective does not rise in every direction from here, as far as the solves can tell"
        advice = diagnosis.note(position, message, "leave out an unknown that has no effect, or try another guess")
    solution, magnified = _final(reduced, best[1] if best[0] < math.inf else p, best[2])
    return study.judged(solution, max(best[0], magnified) + estimate_of(solution), advice)


def _newton(reduced: ReducedObjective, p: Array, accuracy: float) -> tuple[Array, Array]:
    """A projected step, and how far the solves' errors may move its end. That is infinite unless it is a minimum's."""
    gradient, sizes, near = reduced.checked_gradient(p, accuracy), reduced.sizes(p), reduced.steps(p, accuracy)
    bound = np.where(gradient.values > 0, reduced.low, reduced.high)
    is_held = (np.abs(p - bound) <= 1e-3 * near) & (np.abs(gradient.values) > gradient.errors)
    step, uncertainty, free = np.where(is_held, bound - p, 0), 0 * p, np.flatnonzero(~is_held).tolist()
    if not free:
        return step, uncertainty
    hessian, units = reduced.hessian(p, accuracy, free), np.outer(sizes[free], sizes[free])
    if not np.isfinite(hessian.values).all():
        return step, uncertainty + math.inf
    curvatures, directions = np.linalg.eigh(hessian.values * units)
    noise = np.linalg.norm(hessian.errors * units, 2)
    inverse = (directions / np.maximum(np.abs(curvatures), noise + 1e-300)) @ directions.T * units
    step[free] = -inverse @ gradient.values[free]
    if curvatures[0] < -noise:
        step[free] -= (
            np.copysign(0.3, directions[:, 0] @ (gradient.values * sizes)[free]) * directions[:, 0] * sizes[free]
        )
    uncertainty[free] = np.abs(inverse) @ gradient.errors[free] if curvatures[0] > noise else math.inf
    step = np.clip(p + step / max(1, np.abs(step / sizes).max()), reduced.low, reduced.high) - p
    while (np.abs(step) > near).any() and reduced.value(p + step, accuracy) > reduced.value(p, accuracy):
        step, uncertainty = step / 2, uncertainty + np.abs(step) / 2
    return step, uncertainty


def _final(reduced: ReducedObjective, p: Array, errors: Array) -> tuple[Solution, float]:
    """The solution there, and the relative change in its fields and figures that these errors in p would make."""
    study, worst = reduced.study, 0.0
    solution = study.solve(reduced.named(p), reduced.guesses_at(p), study.tol / 2)
    for error, step in zip(errors, np.diag(reduced.sizes(p) / 100)):
        if error > 0 and not study.is_cut_short:
            step = step if (p + step <= reduced.high).all() else -step
            other = study.solve(reduced.named(p + step), reduced.guesses_at(p), ROUGH)
            worst += _distance(solution, other) * error / abs(step.sum())
    study.last = solution
    return solution, math.inf if study.is_cut_short else worst


def _distance(solution: Solution, other: Solution) -> float:
    """A figure that the step moves by more than its size is taken as zero, and left out."""
    problem, changes = solution.problem, [0.0]
    x = dict(zip((c.name for c in problem.coordinates), places.scattered(problem, Place(), 256).T))
    for mine, theirs in zip(*(s(x, outside="nan").values() for s in (solution, other))):
        changes.append(math.sqrt(np.nansum(np.abs(mine - theirs) ** 2) / max(np.nansum(np.abs(mine) ** 2), 1e-300)))
    for mine, theirs in zip(*([*s.summary.outputs.values(), *s.summary.unknowns.values()] for s in (solution, other))):
        changes += [abs(theirs / mine - 1)] if mine and theirs else []
    return max(change for change in changes if change < 1)


def _require_a_bound(reduced: ReducedObjective, p: Array) -> None:
    """Refuse if the objective is no higher at any of a series of points that leads off to infinity."""
    goal, here = reduced.study.standard.problem.optimisation, reduced.value(p, ROUGH)
    assert goal
    slope = reduced.gradient(p, ROUGH).values
    for number, u in enumerate(reduced.variables):
        way = np.sign(p[number] - float(u.guess) or -slope[number])
        if way and np.isinf([reduced.low, reduced.high][int(way > 0)][number]):
            step = way * np.diag(np.maximum(np.abs(p), reduced.scales))[number]
            values = [reduced.value(p + factor * step, ROUGH) for factor in (1, 10)]
            start = reduced.value(np.where(step, float(u.guess), p), ROUGH)
            slack = 10 * ROUGH * (abs(here) + reduced.size)
            if max(values) <= here + slack and values[1] < start - slack:
                end = "-inf" if way < 0 else "inf"
                message = f"this objective has no bound or no optimum: it keeps improving as {u.symbol} goes to {end}"
                fix = f"give {u.symbol} a range, as in: unknown {u.symbol} = 1 in [0, 10]; or add a cost for it"
                raise SpecError(Diagnostic(goal.position, message, fix))
