"""The first cells, and the first guess on them."""

from typing import TypeVar

import numpy as np

from pdesym.arrays import Array
from pdesym.models.base import Model
from pdesym.models.basis import Basis
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Network
from pdesym.problem.record import Place
from pdesym.problem.terms import OBSERVED, Term
from pdesym.solver.context import Context
from pdesym.solver.linearised import coefficients
from pdesym.training.loop import train
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.optimisers import LevenbergMarquardt
from pdesym.training.sampling import Scatter
from pdesym.training.weightings import Weighting

THIN = 1 / 200
"""Relative to the range: a thinner boundary layer leaves no trace in a fit, and gets its own cells."""
DEPTHS = 6, 30
"""Where the cuts go, in thicknesses from the wall."""
RIPPLE = 1e-3
"""Relative to the fields' sizes. Flat fields may be a degenerate point of a nonlinear problem."""
N = TypeVar("N", bound=Network)


def first_mesh(context: Context, whole_axis: int | None = None) -> BoxMesh:
    """The cells that the plan's cuts and any thin boundary layers make, leaving one axis uncut if that is given."""
    cuts = {axis: list(values) for axis, values in context.plan.cuts.items()}
    if not (context.problem.shape or context.plan.asks_for_perceptrons):
        for compiled in (t for t in context.terms if t.term.role == "interior"):
            for axis, cut in _layer_cuts(compiled, context.flat):
                cuts[axis].append(cut)
    mesh = BoxMesh.grid(context.problem.bounds, {axis: values for axis, values in cuts.items() if axis != whole_axis})
    return mesh.only(context.domain.occupied(mesh))


def first_guess(context: Context, mesh: BoxMesh, basis: Basis) -> Chebyshev:
    guess = Chebyshev.flat(mesh, context.scales, basis, context.guesses)
    if context.has_a_guess:
        return guess.interpolating(lambda x: context.guessed(x.reshape(-1, x.shape[2])), mesh)
    if not context.problem.is_eigenproblem and not context.is_linear and context.is_driven:
        ripple = context.rng.normal(size=guess.coefficients.shape[1:]) * RIPPLE * basis.smooth
        guess.coefficients.add_(context.like.new_tensor(ripple))
    return guess


def fitted_to_guess(context: Context, network: N, sizes: Array) -> N:
    problem = context.problem
    if not context.has_a_guess:
        return network
    terms = [Term((f.function - OBSERVED,), (f.position,), "interior", Place(inside=f.region)) for f in problem.fields]
    samples = context.domain.sample(terms, network.mesh, Scatter({"interior": 500}, context.rng))
    for field, points in enumerate(samples):
        x = np.column_stack([points.inputs[symbol] for symbol in problem.symbols])
        points.inputs[OBSERVED] = context.guessed(x)[field].nan_to_num(0, 0, 0).cpu().numpy()
    objective = Objective([CompiledTerm(term, problem) for term in terms], samples, network, sizes)
    state, _ = train(objective, LevenbergMarquardt(context.monitor.tick, 1e-2), Weighting(), context.monitor, 15)
    return network.at(state.theta)


def _layer_cuts(compiled: CompiledTerm, flat: Model) -> list[tuple[int, float]]:
    """Where a u'' + b u' leads along an axis, exp(-b x / a) is a layer at the end that it decays from."""
    problem, cuts = compiled.problem, []
    indices = {index for location in compiled.kernel.locations for d in location.derivatives for index, _ in d.parts}
    for axis in range(len(problem.space)):
        if not {(axis,), (axis, axis)} <= indices or any(problem.symbols[axis] in f.periodic for f in problem.fields):
            continue
        span = float(np.ptp(problem.bounds[:, axis]))
        for end, inward in zip(problem.bounds[:, axis].tolist(), (1, -1)):
            x = np.random.default_rng(0).uniform(problem.bounds[0], problem.bounds[1], (16, len(problem.symbols)))
            x[:, axis] = end + inward * THIN * span * DEPTHS[1]
            tables = coefficients([compiled], flat, x)
            with np.errstate(all="ignore"):
                thickness = inward * tables.get((axis, axis), np.zeros(1)) / tables.get((axis,), np.zeros(1))
            if len(thin := thickness[(thickness > 0) & (thickness < THIN * span)]):
                cuts += [(axis, end + inward * depth * float(np.median(thin))) for depth in DEPTHS]
    return cuts
