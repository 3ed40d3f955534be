"""A steady problem in one space."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.errors import SpecError
from pdesym.methods.elements.assembly import Galerkin
from pdesym.methods.elements.features import hiding_cells
from pdesym.methods.elements.fit import Fit, tails_of
from pdesym.methods.elements.reactions import with_reactions
from pdesym.methods.elements.system import ROUGH, SteadySystem
from pdesym.models.elements import Elements
from pdesym.problem.record import Equation
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.symbolic.nodes import At, SpaceIntegral
from pdesym.training.newton import Root, continued, newton

ACCURACY = 1e-2
"""Of Newton's method, relative to the tolerance. Its last step is far smaller again."""
SINGULAR = 1e-2
"""A matrix is singular if a step of iterative refinement changes a solution by this part."""


def steady(context: Context, galerkin: Galerkin, start: Elements | None) -> Fit:
    system = SteadySystem(context, galerkin, start.unknowns if start else context.guesses, may_iterate=True)
    root = root_of(system, start)
    return fit_of(system, root.theta, root.error)


def flat(context: Context, galerkin: Galerkin) -> Tensor:
    theta = galerkin.like.new_zeros(len(galerkin.space))
    for numbers, lives, offset in zip(galerkin.space.numbers, galerkin.space.lives, context.scales.offset):
        theta[numbers[lives]] = float(offset)
    return theta


def root_of(system: SteadySystem, start: Elements | None) -> Root:
    """From an earlier solution or the guess, and else by continuation from flat fields."""
    context, space, accuracy = system.context, system.galerkin.space, ACCURACY * system.context.settings.tol
    origin = flat(context, system.galerkin)
    if system.is_linear:
        return newton(system, origin, accuracy)
    if start:
        theta = start.on(space).theta
    elif context.has_a_guess:
        theta = origin.clone()
        for field in range(len(context.problem.fields)):
            numbers, x = space.positions(field)
            theta[numbers] = context.guessed(x)[field].nan_to_num(0, 0, 0)
    else:
        return continued(system, origin, accuracy)
    root = continued(system, theta, accuracy)
    return root if root.error < math.inf or context.problem.guesses else continued(system, origin, accuracy)


def fit_of(system: SteadySystem, theta: Tensor, error: float) -> Fit:
    galerkin, problem = system.galerkin, system.context.problem
    model = gauged(galerkin, Elements(galerkin.space, theta, system.unknowns))
    if "factors" not in vars(system):
        raise SpecError(diagnosis.undefined_start(problem))
    walls = [n for output in problem.outputs for n in output.expression.atoms(SpaceIntegral) if not n.place.is_interior]
    if any(node.has(sp.Derivative) for node in walls) and error < math.inf and not galerkin.form.has_supports:
        model = with_reactions(galerkin, model)
    fit = Fit((model,), tails_of(galerkin, system.matrix, (model,)), galerkin.conflicts, error)
    if error == math.inf and not system.is_linear:
        return replace(fit, advice=diagnosis.no_solution(problem))
    load = galerkin.smooth_load() * ~galerkin.pattern.fixed
    response = system.factors.solve(load, SINGULAR / 10)
    if not system.factors.solve(load - system.matrix @ response, ROUGH).norm() <= SINGULAR * response.norm():
        sizes = np.nan_to_num([float(response[span].abs().max()) for span in galerkin.space.spans], nan=1, posinf=1)
        advice = diagnosis.free_to_move(problem, sizes[: len(problem.fields)] >= SINGULAR * sizes.max())
        return replace(fit, error=math.inf, advice=advice, is_final=system.is_linear)
    fit = replace(fit, stability=0.0 if system.factors.is_definite else abs(float(load @ response)))
    if galerkin.form.wavenumber and galerkin.space.mesh.is_curved.any():
        # To stretch the domain is to change the sources against the fluxes, and near a resonance that matters much.
        step = response * 1e-6 * (float(theta.abs().max()) or 1) / response.abs().max()
        change = galerkin.sources(theta + step, system.unknowns) - galerkin.sources(theta, system.unknowns)
        fit = replace(fit, sensitivity=max(1.0, float(system.factors.solve(change).norm() / step.norm())))
    fit = replace(fit, is_definite=system.factors.is_definite, unresolved=hiding_cells(galerkin, model))
    for field, number, line in galerkin.pinned if not galerkin.form.has_supports else ():
        # A point cannot carry a reaction. If one is needed there, spreading it out shows by how much the data clash.
        system.residual(theta)
        moved = system.norm(system.factors.solve(system.reactions[number] * galerkin.uniform_load(field), ROUGH), theta)
        if moved > max(fit.error, ACCURACY * system.context.settings.tol):
            fit = replace(fit, error=moved, clash=moved, advice=diagnosis.point_reaction(line.position))
    return fit


def residuals_of(model: Elements, galerkin: Galerkin, lines: list[Equation]) -> Tensor:
    """Of conditions that are each one number."""
    problem = galerkin.form.problem
    rows = [
        At(e.residual, *(sp.Tuple(*part) for part in zip(*e.place.fixed_coordinates))) if e.place.fixed else e.residual
        for e in lines
    ]
    return model.evaluate(problem, galerkin.kernels.of(tuple(rows)), problem.bounds.mean(0)[None])[:, 0]


def gauged(galerkin: Galerkin, model: Elements) -> Elements:
    """With the constant added that meets each gauge, which is affine in it."""
    for field, line in galerkin.form.gauges:
        step = torch.zeros_like(model.theta)
        step[galerkin.space.positions(field)[0]] = float(model.theta[galerkin.space.spans[field]].abs().max()) or 1.0
        before, after = (residuals_of(replace(model, theta=model.theta + s), galerkin, [line]) for s in (0, step))
        model = replace(model, theta=model.theta + step * before / (before - after))
    return model
