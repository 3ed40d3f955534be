"""Modes that cling to a boundary or a point load, found on the half line with frozen coefficients.

Such a mode can be too thin for the cells to show any sign of it: u'(1) = 2000*u(1) looks like u(1) = 0 to them.
Laguerre functions exp(-s) L_n(2s) of the distance s resolve it, if one of a ladder of scales is near its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pdesym.arrays import Array, Complexes
from pdesym.methods.collocation.least_squares import Samples
from pdesym.methods.collocation.spectrum.pencil import ROUNDED
from pdesym.methods.collocation.spectrum.symbol import REPEATED, Symbol, balance, outward, points_of
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context
from pdesym.training.objective import CompiledTerm
from pdesym.training.sampling import CollocationPoints

FUNCTIONS = 14
RATES = 3.0 ** np.arange(1, 24)
"""Rates of decay, in units of one over the domain's size."""
DERIVATIVE = -np.eye(FUNCTIONS) - 2 * np.triu(np.ones((FUNCTIONS, FUNCTIONS)), 1)
"""On the coefficients of the Laguerre functions, each of which is 1 at s = 0."""
RESOLVED = 0.02
"""The relative residual of a mode. Wave packets of the continuous spectrum have several times more."""
PENALTY = 1e4
"""The conditions must hold, where the equations can only nearly do so."""


@dataclass(frozen=True)
class SurfaceMode:
    value: complex
    x: Array
    """The points of its face."""
    rates: Array
    """[point, axis]: how fast it decays."""


def surface_modes(context: Context, samples: Samples) -> Iterator[SurfaceMode]:
    """At the points where the conditions' coefficients are extreme."""
    for compiled, rows in zip(context.terms, samples):
        interface = compiled.term.interface
        if (normals := outward(context.problem, compiled, rows)) is None or (interface and interface.periodic):
            continue
        symbol, x = Symbol.of(context, [compiled], rows.inputs), points_of(context.problem, rows.inputs)
        faces = np.unique(x[:, interface.axis], return_inverse=True)[1] if interface else 0 * rows.cell
        for point in symbol.extremes(faces):
            # A row with one order of one field is the same at every scale, so it sets no thickness.
            if (symbol.take(point[None]).along(normals[point])[0].any(1).sum((0, 2)) > 1).any():
                here, face = rows.take(point[None]), faces == faces[point]
                for value, rate in _on_half_lines(context, compiled, here, normals[point]):
                    yield SurfaceMode(value, x[face], rate * np.abs(normals[face]))


def _on_half_lines(
    context: Context, own: CompiledTerm, here: CollocationPoints, normal: Array
) -> list[tuple[complex, float]]:
    """The values and rates of decay of the modes at one point, on whichever of its sides hold fields."""
    problem, x, is_interface = context.problem, points_of(context.problem, here.inputs), bool(own.term.interface)
    rates = RATES / np.linalg.norm(np.ptp(problem.bounds, axis=0) * normal)
    beside = x + 1e-7 / rates[0] * np.outer([-1, 1], normal)
    inside = Symbol.inside(context, beside).along(normal)
    inside[~places.covers(problem, Place(), beside, 0)] = 0
    others = [t for t in context.terms if t.term.role in ("boundary", "flux") and not is_interface and t is not own]
    others = [t for t in others if (t.term.place.surface is None) == (own.term.place.surface is None)]
    terms = [own, *(t for t in others if places.covers(problem, t.term.place, x)[0])]
    sides = []
    for side, sign in enumerate((-1, 1)):
        if len(present := np.flatnonzero(inside[side].any((0, 1, 2)))):
            conditions = Symbol.of(context, terms, here.inputs, across=is_interface and bool(side)).along(normal)[0]
            sides.append([_scaled(table[..., present], sign * rates) for table in (inside[side], conditions)])
    return _localised(sides, rates) if sides else []


def _scaled(table: Complexes, rates: Array) -> Complexes:
    """[order, A or B, row, field] as [order, A or B, rate, row, field], in units of each rate."""
    powers = rates ** np.arange(len(table))[:, None]
    return np.asarray(table[:, :, None] * powers[:, None, :, None, None])


def _localised(sides: list[list[Complexes]], rates: Array) -> list[tuple[complex, float]]:
    """Each side has its equations and its part in the conditions. They are solved by least squares at every rate."""
    orders = max(len(table) for side in sides for table in side)
    padded = [[np.pad(t, [(0, orders - len(t)), *[(0, 0)] * 4]) for t in side] for side in sides]
    rows = [[own if t is own else np.zeros((*own.shape[:4], t.shape[4])) for t, _ in padded] for own, _ in padded]
    table, count = np.block([*rows, [conditions for _, conditions in padded]]), sides[0][1].shape[3]
    table = table * balance(np.abs(table[:, 0]).sum(0))
    powers = np.array([np.linalg.matrix_power(DERIVATIVE, order) for order in range(orders)])
    whole = np.einsum("omkrf,oij->mkrifj", table if table.imag.any() else table.real, powers)
    shape = 2, len(rates), -1, table.shape[4] * FUNCTIONS
    equations, conditions = whole[:, :, :-count].reshape(shape), whole[:, :, -count:].sum(3).reshape(shape)
    a, b = np.concatenate([equations, PENALTY * conditions], 2)
    factors, vectors = np.linalg.eig(np.linalg.pinv(a, ROUNDED) @ b)
    images = (a @ vectors) * factors[:, None]
    inner = images[:, :-count]
    is_mode = np.linalg.norm(images - b @ vectors, axis=1) < RESOLVED * np.linalg.norm(inner, axis=1)
    is_mode &= np.abs(factors) > REPEATED * np.abs(factors).max(1, keepdims=True)
    steepness = np.linalg.norm(DERIVATIVE @ vectors.reshape(len(rates), -1, FUNCTIONS, shape[3]), axis=(1, 2))
    # What is found at every scale comes of conditions that do not belong together at this point.
    found = np.argwhere(is_mode & ~is_mode[-1].any())
    return [(complex(1 / factors[rate, n]), rates[rate] * steepness[rate, n]) for rate, n in found]
