"""How many modes each axis needs: for the formulas, and for the solution as it changes."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

import numpy as np
import sympy as sp

from pdesym.arrays import Array
from pdesym.models.series import Axis
from pdesym.problem.record import Problem
from pdesym.symbolic.features import fixed_features
from pdesym.symbolic.numeric import evaluate

SIZES = (8, 12, 16, 20, 24, 28, *(factor * 2**n for n in range(2, 12) for factor in (8, 9, 10, 12, 14)))
"""Quick for the FFT, also with half as many again."""
PROBE, LINES = 4096, 12
"""The points of a line on which a formula's spectrum is taken, and the lines along each axis."""
CANCELLED = 0.1
"""A sum is measured against at least this part of its terms."""
PLATEAU = 30
"""Beside a wall, a step's own error fills every mode alike. More modes cannot help, so that counts this much less."""


def size_from(least: float, more: int = 0) -> int:
    return int(SIZES[min(len(SIZES) - 1, max(0, bisect_left(SIZES, least) + more))])


def spectra(problem: Problem, axes: Sequence[Axis], formulas: Sequence[sp.Expr]) -> list[Array]:
    """For each axis, by mode: the most that any formula has from there on, relative to itself.

    Lines run through random points, and through the narrow features. Infinite if a line could miss one.
    """
    rng, found = np.random.default_rng(0), [np.zeros(PROBE // 2) for _ in axes]
    for formula in (formula for formula in dict.fromkeys(formulas) if formula.has(*problem.symbols[:-1])):
        boxes = fixed_features([formula], problem.symbols, problem.bounds)
        x = np.vstack(
            [
                rng.uniform(problem.bounds[0], problem.bounds[1], (LINES, len(axes) + 1)),
                rng.permutation(boxes.mean(1))[:LINES],
            ]
        )
        for number, axis in enumerate(axes):
            if formula.has(symbol := problem.symbols[number]):
                shares = np.arange(PROBE) / PROBE
                shares = shares if axis.is_periodic else (1 - np.cos(2 * np.pi * (shares + 0.5 / PROBE))) / 2
                inputs = {
                    s: x[: None if formula.free_symbols - {symbol} else 1, n, None]
                    for n, s in enumerate(problem.symbols)
                }
                inputs[symbol] = axis.low + shares * (axis.high - axis.low)
                terms = np.array([evaluate(term, inputs) for term in sp.Add.make_args(formula)])
                terms /= max(np.abs(terms).max(), 1e-300)
                energy = (np.abs(np.fft.rfft(terms.sum(0))[:, :-1]) ** 2).sum(0)
                # What is left of terms that cancel is rounding.
                whole = max(energy.sum(), CANCELLED**2 * PROBE * (terms**2).sum(), 1e-300)
                tails = np.sqrt(np.cumsum(energy[::-1])[::-1] / whole)
                is_missed = (np.diff(boxes[:, :, number]) < (axis.high - axis.low) / PROBE).any()
                found[number] = np.maximum(found[number], math.inf if is_missed else np.nan_to_num(tails, nan=math.inf))
    return found


def modes_for(spectrum: Array, axis: Axis, accuracy: float) -> int:
    return (1 + axis.is_periodic) * int((spectrum > max(accuracy, 1e-14)).sum())


@cache
def _bands(axis: Axis, size: int) -> Array:
    """[mode, band]: the upper three quarters of the modes, and all that two sizes less would hardly resolve."""
    modes, top = np.abs(axis.modes(axis.length(size))), size // (1 + axis.is_periodic)
    quarters = [(modes >= top * n // 4) & (modes < top * (n + 1) // 4) for n in (1, 2, 3)]
    return np.array([*quarters, modes >= 0.85 * top * size_from(size, -2) / size], float).T


def truncation(energy: Array, axis: Axis, size: int) -> tuple[float, float, float]:
    """From each field's relative energy by mode: the error at this size, what counts of it, and that two below.

    The quarter that is missing is extrapolated from the last two, and from the two before in case the last is a gap.
    """
    second, third, last, beyond = np.sqrt(energy @ _bands(axis, size)).T + 1e-300
    missing = np.maximum(last * np.minimum(1, last / third), third * np.minimum(1, third / second) ** 2 / 4)
    counted = missing / np.where((4 * last > third) & (not axis.is_periodic), PLATEAU, 1)
    return float(missing.max()), float(counted.max()), float(beyond.max())
