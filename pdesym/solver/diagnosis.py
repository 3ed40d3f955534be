"""What to tell the user when the tolerance is missed: which line and region hold the error, and what to try."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pdesym.errors import Diagnostic, Position
from pdesym.problem.record import Definition, Problem
from pdesym.problem.shapes import Array
from pdesym.solver.fitting import Fit
from pdesym.solver.gauge import Stability
from pdesym.solver.refinement import volumes
from pdesym.solver.workshop import Workshop
from pdesym.training.model import Model

MORE = "raise --max-time, or loosen --tol"


def note(position: Position, message: str, fix: str) -> Diagnostic:
    return Diagnostic(position, message, fix, "note")


def _main_line(problem: Problem) -> Position:
    return next((e for e in problem.equations if e.place.is_interior), problem.equations[0]).position


def region(problem: Problem, box: Array) -> str:
    parts = [
        f"{x} = {(low + high) / 2:.6g}" if high - low < 1e-3 * whole else f"{x} in [{low:.4g}, {high:.4g}]"
        for x, low, high, whole in zip(problem.symbols, *box, np.ptp(problem.bounds, axis=0))
    ]
    return ", ".join(parts if len(parts) <= 6 else [*parts[:6], "..."])


def largest_residual(shop: Workshop, fits: list[Fit]) -> Diagnostic:
    fit = max(fits, key=lambda fit: float((fit.residuals * volumes(fit) ** 0.25).max()))
    cell = int((fit.residuals * volumes(fit) ** 0.25).argmax())
    box, residual = fit.network.mesh.boxes[cell], fit.residuals[cell]
    if residual < 1e-12:
        fix = "this is the level of rounding, so loosen --tol"
    elif ((box[1] - box[0]) < 1e-3 * np.ptp(shop.problem.bounds, axis=0)).any():
        fix = f"the solution is singular or very steep there: smooth the data or the shape at that place, {MORE}"
    else:
        fix = MORE
    return note(
        fit.blame[cell], f"the largest residual, {residual:.1e}, is in this line, at {region(shop.problem, box)}", fix
    )


def in_vain(advice: Diagnostic) -> Diagnostic:
    """For a solve that gave up with time to spare."""
    fix = "refining does not reduce it: check that the equations and conditions have a solution, or loosen --tol"
    return replace(advice, fix=fix) if advice.fix == MORE else advice


def unfinished(shop: Workshop, fit: Fit) -> Diagnostic:
    cell = int(fit.residuals.argmax())
    where = region(shop.problem, fit.network.mesh.boxes[cell])
    message = f"the solve stopped before its error could be estimated; this line's residual was largest, at {where}"
    if fit.window.axis is not None:
        name, end = shop.problem.symbols[fit.window.axis], fit.window.end_of(fit.network)
        message += f"; nothing past {name} = {end:.6g} is solved" * (end not in shop.problem.bounds[:, fit.window.axis])
    return note(fit.blame[cell], message, MORE)


def no_estimate(problem: Problem) -> Diagnostic:
    return note(_main_line(problem), "the solve stopped before its error could be estimated", MORE)


def breakdown(shop: Workshop, fit: Fit) -> Diagnostic:
    assert fit.window.axis is not None
    cell, name = int(fit.residuals.argmax()), shop.problem.symbols[fit.window.axis]
    where = region(shop.problem, fit.network.mesh.boxes[cell])
    message = f"the solution cannot be followed past {name} = {fit.window.start:.6g}: this line is not met at {where}"
    fix = f"it may blow up or form a shock there: end the range of {name} earlier, or add a small diffusion term"
    return note(fit.blame[cell], message, fix if shop.monitor.left() > 10 * fit.seconds else MORE)


def not_unique(shop: Workshop, stability: Stability) -> Diagnostic:
    free = [u for u, share in zip(shop.problem.unknowns, stability.unknowns) if share > 1e-3]
    if free:
        names = ", ".join(u.symbol.name for u in free)
        return note(
            free[0].position, f"the data and conditions do not determine {names}", "fix a value, or add readings"
        )
    message = "the solution is not unique, or there is none: some function can be added at no cost in any equation"
    return note(_main_line(shop.problem), message, "add the missing condition or readings, or move off the resonance")


def trivial(problem: Problem) -> Diagnostic:
    message = "constant fields solve this nonlinear problem, and they are what is returned; it may have other solutions"
    return note(_main_line(problem), message, "to reach one, add a small source that pushes toward it")


def unstable(shop: Workshop) -> Diagnostic:
    message = "each refinement finds a function that the equations hold less firmly, so the error has no bound"
    fix = "the problem may be ill-posed: look for a missing condition, a wrong sign or a resonance"
    return note(_main_line(shop.problem), message, fix)


def stalled(position: Position, residual: float) -> Diagnostic:
    message = f"training left its largest residual, {residual:.1e}, in this line"
    return note(position, message, f"{MORE}; without `option` lines the solver chooses and refines its own network")


def unsettled(output: Definition, rough: float, fine: float) -> Diagnostic:
    message = f"{output.name} is {rough:.3g}, and {fine:.3g} on a finer solution; the error estimate does not cover it"
    return note(output.position, message, "it is either zero, or taken where the solution is singular")


def poorly_determined(shop: Workshop, model: Model, errors: Mapping[str, float]) -> tuple[Diagnostic, ...]:
    return tuple(
        note(u.position, f"the data do not tell {u.symbol.name} from zero", "its standard error exceeds its value")
        for u, value in zip(shop.problem.unknowns, model.constants.tolist())
        if abs(value) < errors[u.symbol.name] < math.inf
    )
