"""What to tell the user when the tolerance is missed: which line and region hold the error, and what to try."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pdesym.analysis.sampling import value_text
from pdesym.arrays import Array, Flags
from pdesym.errors import Diagnostic, PdesymError, Position
from pdesym.models.base import Model
from pdesym.problem.record import Definition, Problem
from pdesym.training.monitor import Limit

REMEDIES = {
    "time": "raise --max-time, or loosen --tol",
    "stop": "let the solve run for longer, or loosen --tol",
    "memory": "refining further needs more memory: raise the option `memory`, or loosen --tol",
    None: "refining does not reduce it: check that the equations and conditions have a solution, or loosen --tol",
}


def note(position: Position, message: str, fix: str = "") -> Diagnostic:
    return Diagnostic(position, message, fix, "note")


def with_remedy(advice: Diagnostic | str, limit: Limit | None) -> Diagnostic | str:
    """What to try depends on why the solve ended."""
    if isinstance(advice, str) or (advice.fix and not limit):
        return advice
    return replace(advice, fix="; ".join(filter(None, [advice.fix, REMEDIES[limit]])))


def _main_line(problem: Problem) -> Position:
    return next((e for e in problem.equations if e.place.is_interior), problem.equations[0]).position


def region(problem: Problem, box: Array) -> str:
    parts = [
        f"{c.name} = {value_text(c, (low + high) / 2, 6)}"
        if high - low < 1e-3 * whole
        else f"{c.name} in [{value_text(c, low)}, {value_text(c, high)}]"
        for c, low, high, whole in zip(problem.coordinates, *box, np.ptp(problem.bounds, axis=0))
    ]
    return ", ".join(parts if len(parts) <= 6 else [*parts[:6], "..."])


def largest_residual(problem: Problem, line: Position, box: Array, residual: float) -> Diagnostic:
    if residual < 1e-12:
        fix = "this is the level of rounding, so loosen --tol"
    elif ((box[1] - box[0]) < 1e-3 * np.ptp(problem.bounds, axis=0)).any():
        fix = "the solution is singular or very steep there: smooth the data or the shape at that place"
    else:
        fix = ""
    return note(line, f"the largest residual, {residual:.1e}, is in this line, at {region(problem, box)}", fix)


def unfinished(problem: Problem, line: Position, box: Array) -> Diagnostic:
    where = f"this line's residual was largest, at {region(problem, box)}"
    return note(line, f"the solve stopped before its error could be estimated; {where}")


def no_estimate(problem: Problem) -> Diagnostic:
    return note(_main_line(problem), "the solve stopped before its error could be estimated")


def breakdown(problem: Problem, line: Position, box: Array, axis: int, start: float) -> Diagnostic:
    name, where = problem.symbols[axis], region(problem, box)
    time = value_text(problem.coordinates[axis], start, 6)
    message = f"the solution cannot be followed past {name} = {time}: this line is not met at {where}"
    fix = f"it may blow up or form a shock there: end the range of {name} earlier, or add a small diffusion term"
    return note(line, message, fix)


def uncertain_event(problem: Problem, line: Position, time: float) -> Diagnostic:
    c = problem.coordinates[len(problem.space)]
    message = f"a finer solution disagrees on whether this event fires near {c.name} = {value_text(c, time, 6)}"
    return note(line, message, "its condition may only just be met there: move the threshold, or end the range earlier")


def blow_up(problem: Problem, time: float) -> Diagnostic:
    name = problem.symbols[len(problem.space)]
    message = f"the solution cannot be followed past {name} = {time:.6g}"
    return note(
        _main_line(problem), message, f"it may blow up there, or grow too steep: end the range of {name} earlier"
    )


def drift(problem: Problem, horizon: float | None, is_chaotic: bool) -> Diagnostic:
    name = problem.symbols[len(problem.space)]
    if horizon is None:
        return note(_main_line(problem), "the last two passes differ by more than the tolerance")
    fix = f"errors grow so fast, as in chaos, that no accuracy reaches the end: end the range of {name} earlier"
    return note(_main_line(problem), f"the tolerance is met only up to {name} = {horizon:.4g}", fix * is_chaotic)


def network_astray(problem: Problem) -> Diagnostic:
    message = "the stepped network differs from a solution by collocation by more than the tolerance"
    return note(_main_line(problem), message, "set `hidden` and `points`, loosen --tol, or leave out `method`")


def unmeasured(problem: Problem) -> Diagnostic:
    message = "collocation, which the stepped network is measured against, does not reach the tolerance"
    return note(_main_line(problem), message, "leave out `method` to see why")


def other_norm(problem: Problem, norm: str) -> Diagnostic:
    return note(_main_line(problem), f"the solution may have jumps, so its error is measured in {norm} over space")


def not_unique(problem: Problem, undetermined: Flags) -> Diagnostic:
    if free := [unknown for unknown, is_free in zip(problem.unknowns, undetermined) if is_free]:
        message = f"the data and conditions do not determine {', '.join(u.symbol.name for u in free)}"
        return note(free[0].position, message, "fix a value, or add readings")
    message = "the solution is not unique, or there is none: some function can be added at no cost in any equation"
    return note(_main_line(problem), message, "add the missing condition or readings, or move off the resonance")


def free_to_move(problem: Problem, is_free: Flags) -> Diagnostic:
    names = [f.name for f, free in zip(problem.fields, is_free) if free]
    message = f"a part is free to move: no condition holds {', '.join(names)} there, so there is no unique solution"
    return note(_main_line(problem), message, "hold each separate piece against every way to slide and turn")


def point_reaction(position: Position) -> Diagnostic:
    message = "the other lines do not balance, and a single point cannot take up the difference"
    return note(position, message, "make what flows in match what flows out, or hold a part of a side")


def undefined_start(problem: Problem) -> Diagnostic:
    message = "the equations are not finite real numbers everywhere for the first fields"
    return Diagnostic(_main_line(problem), message, "look for a division by zero or a negative root, or give a `guess`")


def roughest(problem: Problem, box: Array) -> Diagnostic:
    is_point = (box[1] - box[0] < 1e-3 * np.ptp(problem.bounds, axis=0)).any()
    fix = "the solution is singular or very steep there: smooth the data or the shape at that place"
    return note(_main_line(problem), f"the error is largest at {region(problem, box)}", fix * bool(is_point))


def unbounded(problem: Problem, names: list[str], radius: float) -> Diagnostic:
    where = f"farther than {radius:.3g} from where the given values jump"
    return note(_main_line(problem), f"{', '.join(names)} has no finite norm, so its error is measured {where}")


def trivial(problem: Problem) -> Diagnostic:
    message = "constant fields solve this nonlinear problem, and they are what is returned; it may have other solutions"
    return note(_main_line(problem), message, f"to reach one, add `guess {problem.fields[0].name} = ...`")


def ill_posed(problem: Problem) -> Diagnostic:
    message = "each refinement finds a function that the equations hold less firmly, so the error has no bound"
    fix = "the problem may be ill-posed: look for a missing condition, a wrong sign or a resonance"
    return note(_main_line(problem), message, fix)


def stalled(position: Position, residual: float) -> Diagnostic:
    message = f"training left its largest residual, {residual:.1e}, in this line"
    return note(position, message, "without `option` lines the solver chooses and refines its own network")


def growing_waves(problem: Problem) -> Diagnostic:
    message = "waves shorter than any in the solution grow faster than it does, so the least error may swamp it"
    return note(_main_line(problem), message, "check the sign of the highest derivative, or end the range earlier")


def unstable_solution(problem: Problem, rate: complex, has_searched: bool) -> Diagnostic:
    way = f"at the rate {rate.real:.3g}"
    way += f", oscillating at the angular frequency {abs(rate.imag):.3g}" * bool(rate.imag)
    message = f"this steady solution is unstable: under the problem's natural relaxation, a disturbance grows {way}"
    if problem.guesses:
        return note(_main_line(problem), message, "it is the one nearest the guess; leave that out for a stable one")
    fix = "no stable one was found; add a time derivative to see where it goes, or a `guess` for another solution"
    return note(_main_line(problem), message, fix * has_searched)


def local_minimum(problem: Problem) -> Diagnostic:
    message = "Newton's method stops short of a solution, at a local minimum of the residual, and there may be none"
    return note(_main_line(problem), message, "try weaker data, or start from elsewhere with a `guess`")


def no_solution(problem: Problem) -> Diagnostic:
    message = "neither Newton's method nor relaxing in time reaches a steady solution, and there may be none"
    return note(_main_line(problem), message, "try weaker data, or give a `guess`")


def systematic(problem: Problem, position: Position, relative: float) -> Diagnostic:
    message = f"the fit misses these readings by {relative:.2g} of their spread, in a pattern that noise does not make"
    fix = "check the equations, conditions and units" + ", or try other guesses" * bool(problem.unknowns)
    return note(position, message, fix)


def unresolved_output(output: Definition, rough: float, fine: float, diverges: bool) -> Diagnostic:
    message = f"{output.name} is {rough:.6g}, and {fine:.6g} on a finer solution"
    if diverges:
        return note(output.position, f"{message}, and it seems to diverge", "take it away from the singular point")
    fix = "it may diverge, as a flux does at a corner, or be lost in rounding: take it elsewhere, or leave it out"
    return note(output.position, message, fix * (not abs(rough - fine) < 0.01 * abs(fine)))


def vanishing(output: Definition, level: float) -> Diagnostic:
    return note(output.position, f"{output.name} cannot be told from zero: it is below {level:.0e} of its terms' size")


def interrupted(problem: Problem, error: Exception) -> Diagnostic:
    cause = " ".join(str(error).split())[:300] if isinstance(error, PdesymError) else f"{type(error).__name__}: {error}"
    return note(_main_line(problem), f"the solve was cut short by an error: {cause}", "this is the best it had found")


def poorly_determined(problem: Problem, model: Model, errors: Mapping[str, float]) -> tuple[Diagnostic, ...]:
    return tuple(
        note(u.position, f"the data do not tell {u.symbol.name} from zero", "its standard error exceeds its value")
        for u, value in zip(problem.unknowns, model.constants.tolist())
        if abs(value) < errors[u.symbol.name] < math.inf
    )
