"""The lowest eigenpairs on given cells: from all the eigenvalues where that is cheap, else by shift and invert."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array, Complexes
from pdesym.methods.collocation.fitting import Fitter, Minimum, Networks
from pdesym.methods.collocation.least_squares import Samples
from pdesym.methods.collocation.mass import MassMatrix
from pdesym.methods.collocation.spectrum.pencil import Pairs, Pencil, Shifted
from pdesym.methods.collocation.spectrum.symbol import Order
from pdesym.models.chebyshev import least_squares
from pdesym.solver.modes import value_of
from pdesym.solver.pencil import refusal
from pdesym.training.linearisation import Linearisation

ACCURACY = 1e-3
"""Of the eigenvalue iteration, relative to the tolerance: it leaves the error to the cells."""
SPARE = 3
"""Pairs beyond the modes asked for, so that a repeated eigenvalue at the end is found whole."""
DENSE, FIRST_DENSE, MOST_DENSE = 250, 700, 1200
"""Parameters up to which all the eigenvalues are computed: as it is quicker, in a first search, and at need."""
ROUGH = 0.1
"""A pair that may be off by this part of its distance from a far shift may be no true one at all."""
NEAR = 5
"""Arnoldi's method converges quickly once the shift is within this many times the spread of the values."""
BESIDE_ZERO = 0.01
"""Where an eigenvalue may be zero, this part of the next one's size stands for its own."""
OVERLAP = 0.1
"""A vector that keeps less of its length in a projection belongs to another mode."""
ODD = 1.0137
"""Keeps a shift from landing on an eigenvalue."""


@dataclass(frozen=True, kw_only=True)
class EigenFitter(Fitter):
    def minimise(self, guesses: Networks, samples: Samples, mass: MassMatrix) -> tuple[Minimum, Linearisation]:
        """A guess's sign and direction are kept. The uncertainty is the least size that an eigenvalue counts as.

        A blank guess asks for a search from far below its value. After the modes come those that are still so rough
        that they may truly lie lower, so that the cells are refined for them too.
        """
        context, first = self.context, guesses[0]
        parts, count = len(context.guesses), context.settings.modes
        scales = replace(first.scales, size=first.scales.size.reshape(-1, parts).max(1).repeat(parts))
        pencil = Pencil(context, replace(first, scales=scales).at(0 * first.theta), samples, mass)
        order = Order.of(context, samples)
        start = [pencil.vector(guess.rescaled(scales).theta) for guess in guesses if bool(guess.coefficients.any())]
        guessed = np.array([value_of(guess) for guess in guesses])
        shift = _first_shift(pencil, order, guessed, bool(start))
        shifted, pairs = _lowest(pencil, order, shift, start, guessed[: len(start)])
        if not start:
            pairs = pairs.take(np.argsort(pairs.errors > ROUGH * np.abs(pairs.values - shifted.shift), kind="stable"))
        _require_modes(pencil, pairs, bool(start))
        keys, sizes = order.key(pairs.values), np.abs(pairs.values)
        is_zero = sizes <= 3 * pairs.errors
        # An eigenvalue's error is relative to itself, but that of a zero to the next one.
        least = sizes[:count].min()
        if is_zero[:count].any():
            least = BESIDE_ZERO * min(sizes[~is_zero], default=abs(shifted.shift))
        is_rival = keys - pairs.errors < keys[count - 1] - context.settings.tol * max(sizes[count - 1], least)
        modes = _aligned(pencil, pairs, start[:count], np.abs(pairs.values - shifted.shift))
        values = pairs.values if pencil.is_complex else pairs.values.real
        networks = [pencil.network(mode, value) for mode, value in zip([*modes, *pairs.vectors[count:]], values)]
        rivals = [network for network, is_open in zip(networks[count:], is_rival[count:]) if is_open]
        found = (*networks[:count], *rivals[: 4 * SPARE])
        return Minimum(found, np.full(parts, least), np.full(len(first.mesh), np.inf)), shifted.system


def _first_shift(pencil: Pencil, order: Order, guessed: Complexes, is_known: bool) -> complex:
    """A shift that comes nearer to a mode than the mode's residual no longer sees it, so it keeps a margin."""
    usual, lowest = pencil.ratio(), guessed[order.key(guessed).argmin()]
    if is_known:
        share = (pencil.blank.mesh.widths / np.ptp(pencil.context.problem.bounds, axis=0)).min(1).max()
        margin = max(abs(lowest), 0.1 * np.abs(guessed).max(), 0.05 * usual * share**2)
    else:
        margin = max(2 * abs(lowest), 10 * usual)
    if order.direction is None:
        return complex(-BESIDE_ZERO * ODD * (margin if is_known else usual))
    return complex((lowest if pencil.is_complex else lowest.real) - ODD * margin * order.direction)


def _lowest(
    pencil: Pencil, order: Order, shift: complex, start: list[Tensor], guessed: Complexes
) -> tuple[Shifted, Pairs]:
    """The shift moves down while anything lies below it, and up while Arnoldi's method would be slow.

    Nothing lies nearer to a shift than the values found from it. So a search that moves up by two thirds of that
    distance passes no eigenvalue.
    """
    count, accuracy = pencil.context.settings.modes, ACCURACY * pencil.context.settings.tol
    width, stride = max(count, len(start)) + SPARE, 30 if start else 3
    is_dense = pencil.size <= (MOST_DENSE if pencil.is_complex else DENSE if start else FIRST_DENSE)
    while True:
        shifted = Shifted(pencil, shift)
        for pairs in [shifted.dense(width)] if is_dense else shifted.iterated(start, width, count, accuracy):
            pairs = _sorted(pairs, order, accuracy)
            if order.direction is None or not len(pairs.values):
                continue
            distance = float(order.key(pairs.values[0] - shift))
            spread = float((np.abs(pairs.values - pairs.values[0]) + pairs.errors)[:width].max())
            if distance < 0:
                shift += 2 * ODD * distance * order.direction
            elif distance > NEAR * spread and not is_dense:
                shift += (distance - max(spread, distance / stride)) * order.direction
            if shift != shifted.shift:
                break
        start = list(pairs.vectors[:width])
        if shift == shifted.shift:
            reach = np.abs(pairs.values - shift).max(initial=0)
            if not (is_dense or pairs.is_converged) and pencil.size <= MOST_DENSE:
                is_dense = True
            elif not is_dense and guessed.imag.any() and np.abs(guessed - shift).max() > ODD * reach:
                width *= 2
            else:
                return shifted, pairs.take(np.arange(min(width, len(pairs.values))))


def _sorted(pairs: Pairs, order: Order, accuracy: float) -> Pairs:
    """Of different values that tie, the one with the larger imaginary part, or else real part, goes first."""
    pairs = pairs.take(np.argsort(order.key(pairs.values), kind="stable"))
    values, slack = pairs.values, 100 * accuracy * np.abs(pairs.values)
    is_higher = np.diff(order.key(values), prepend=-np.inf) > slack
    is_same = np.abs(np.diff(values, prepend=values[:1])) < 100 * slack
    return pairs.take(np.lexsort([-values.real - 2 * values.imag, np.cumsum(is_higher | is_same)]))


def _require_modes(pencil: Pencil, pairs: Pairs, is_refined: bool) -> None:
    problem, count = pencil.context.problem, pencil.context.settings.modes
    if len(pairs.values) < count:
        message = f"{count} eigenvalues are asked for, and {len(pairs.values)} could be found"
        raise refusal(problem.unknowns[0].position, message, "lower --modes")
    for value, error in zip(pairs.values[:count], pairs.errors) if is_refined and not pencil.is_complex else ():
        if abs(value.imag) > max(1e3 * error, pencil.context.settings.tol * np.abs(pairs.values).max()):
            names = ", ".join(dict.fromkeys(f.part_of or f.name for f in problem.fields))
            message = f"the lowest eigenvalues include the complex pair {value.real:.4g} +/- {abs(value.imag):.4g}*I"
            fix = f"write `complex field {names}`, and equations with no `conj`, `re` or `im` of a field"
            raise refusal(problem.unknowns[0].position, message, fix)


def _aligned(pencil: Pencil, found: Pairs, guesses: list[Tensor], distances: Array) -> list[Tensor]:
    """Among vectors of equal eigenvalue, each mode is the one nearest its guess and orthogonal to the earlier modes."""
    vectors, tol = found.vectors, pencil.context.settings.tol
    measured = torch.stack([pencil.measure(vector) for vector in vectors])
    vectors, measured = (part / measured.norm(dim=1, keepdim=True) for part in (vectors, measured))
    modes: list[tuple[Tensor, Tensor]] = []
    lengths = []
    for number in range(pencil.context.settings.modes):
        equal = np.minimum(tol * distances[number], 10 * (found.errors + found.errors[number]))
        twins = np.flatnonzero(np.abs(found.values - found.values[number]) <= equal).tolist()
        wanted = pencil.measure(guesses[number]) if number < len(guesses) else measured[number]
        mix = least_squares(measured[twins].T, wanted[:, None])[:, 0]
        for candidate in (mix, *torch.eye(len(twins)).to(mix)):
            vector, seen = candidate @ vectors[twins], candidate @ measured[twins]
            whole = float(wanted.norm() if candidate is mix else seen.norm())
            for earlier, earlier_seen in (modes[twin] for twin in twins if twin < number):
                # The mass matrix's points are rough, so guesses that are nearly orthogonal are left as they are.
                if abs(along := torch.vdot(earlier_seen, seen).item()) > 2 * OVERLAP * whole * (number < len(guesses)):
                    vector, seen = vector - along * earlier, seen - along * earlier_seen
            if float(seen.norm()) > OVERLAP * whole:
                break
        modes.append((vector / seen.norm(), seen / seen.norm()))
        along = torch.vdot(modes[-1][1], wanted).item()
        lengths.append(along if number < len(guesses) and abs(along) > OVERLAP * float(wanted.norm()) else 1.0)
    return [length * vector for length, (vector, _) in zip(lengths, modes)]
