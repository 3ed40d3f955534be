"""Outflow boundary layers, read off the equations. A layer much thinner than its cell leaves no trace in a fit."""

import numpy as np

from pdesym.models.base import Model
from pdesym.solver.linearised import coefficients
from pdesym.training.objective import CompiledTerm

THIN = 1 / 200
"""Relative to the range: the thickness below which a layer gets cells of its own."""
DEPTHS = (6.0, 30.0)
"""Where the cuts go, in thicknesses from the wall."""


def layer_cuts(compiled: CompiledTerm, flat: Model) -> dict[int, list[float]]:
    """Where a u'' + b u' leads along an axis, exp(-b x / a) is a layer at the end that it decays from."""
    problem, cuts = compiled.problem, dict[int, list[float]]()
    indices = {
        index
        for location in compiled.kernel.locations
        for derivative in location.derivatives
        for index, _ in derivative.parts
    }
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
            thin = thickness[(thickness > 0) & (thickness < THIN * span)]
            if len(thin):
                cuts.setdefault(axis, []).extend(end + inward * depth * float(np.median(thin)) for depth in DEPTHS)
    return cuts
