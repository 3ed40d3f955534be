"""The lowest eigenpairs on given cells, by block Krylov iteration on the shifted and inverted least-squares problem.

The residuals are (A - lambda B) u. Solving (A - shift B) v = B u in the least-squares sense multiplies an
eigenfunction by 1 / (lambda - shift), so the eigenvalues nearest a shift below them all come out first.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdesym.errors import Diagnostic, UnsupportedError
from pdesym.problem.shapes import Array
from pdesym.solver.gauge import Gauge
from pdesym.solver.workshop import Workshop
from pdesym.training import team
from pdesym.training.linearisation import Linearisation
from pdesym.training.networks.chebyshev import Chebyshev
from pdesym.training.objective import Objective
from pdesym.training.sampling import Rows

SPARE = 3
"""Vectors beyond the modes asked for, so that a repeated eigenvalue at the end is found whole."""
DEPTH, RESTARTS = 5, 12


def eigenpairs(
    shop: Workshop, guesses: tuple[Chebyshev, ...], drawn: Sequence[Rows], gauge: Gauge
) -> tuple[tuple[Chebyshev, ...], Linearisation, Array]:
    """The modes, the shifted system, and the span of the eigenvalues found. A guess's sign and direction are kept."""
    blank = guesses[0].at(0 * guesses[0].theta)
    sizes = guesses[0].scales.size
    guesses = tuple(guess.rescaled(replace(blank.scales, size=sizes)) for guess in guesses)
    known = [g for g in guesses if bool(g.coefficients.any())]
    sign, shift = _lower_bound(shop, shop.objective(blank, drawn))
    if known:
        lowest = sign * float(known[0].constants[0])
        shift = (
            max(shift, lowest - max(abs(lowest), 0.01 * (lowest - shift))) if abs(lowest) > 1e-3 * abs(shift) else shift
        )
    shifted = blank.at(_with_value(blank, blank.theta, sign * shift))
    objective = shop.objective(shifted, drawn, kind=shop.kind_for(blank.mesh))
    objective.require_finite(objective.start)
    system = Linearisation(objective.start, shop.like.new_ones(len(shop.terms)), shop.monitor.tick)
    step = max(abs(shift), float(blank.scales.unknown[0]))

    def apply(u: Tensor) -> Tensor:
        shop.monitor.tick()
        moved = system.flat(objective.evaluate(_with_value(blank, u, sign * (shift + step))))
        here = system.flat(objective.evaluate(_with_value(blank, u, sign * shift)))
        return system.solve((here - moved) / step, 0.01)[0]

    count = shop.settings.modes
    start = [_with_value(blank, guess.theta, 0) for guess in known]
    start += [apply(_noise(shop, blank)) for _ in range(count + SPARE - len(start))]
    factors, vectors = _dominant(apply, gauge.values, torch.stack(start), count, 1e-3 * shop.settings.tol)
    values = shift + 1 / factors
    order = np.argsort(np.where(np.isfinite(values), values, np.inf))
    values, vectors = values[order], vectors[order.tolist()]
    modes = _aligned(gauge, values, vectors, [g.theta for g in known], count)
    networks = tuple(blank.at(_with_value(blank, mode, sign * value)) for mode, value in zip(modes, values))
    return networks, system, np.array([0.1 * np.ptp(values[: count + 1])])


def _with_value(network: Chebyshev, theta: Tensor, value: float) -> Tensor:
    return torch.cat([theta[:-1], theta.new_tensor([value / network.scales.unknown[0]])])


def _noise(shop: Workshop, network: Chebyshev) -> Tensor:
    return _with_value(network, shop.like.new_tensor(shop.rng.normal(size=len(network.theta))), 0)


def _lower_bound(shop: Workshop, objective: Objective) -> tuple[int, float]:
    """The side to which the eigenvalues run off, and a value short of the first one, times that sign.

    A rough function shows the side. A constant one shows the potential, whose least value bounds the spectrum.
    """
    network = objective.network
    assert isinstance(network, Chebyshev)

    def pencil(theta: Tensor) -> tuple[Tensor, Tensor]:
        a, moved = (objective.evaluate(_with_value(network, theta, value)).residuals for value in (0.0, scale))
        parts = [(r.flatten(), (r - m).flatten() / scale) for r, m in zip(a, moved)]
        mine = torch.cat([theta.new_zeros(2, 0), *(torch.stack([r, b])[:, b != 0] for r, b in parts)], 1)
        whole = torch.cat(team.gather(mine.cpu()), 1)
        return whole[0], whole[1]

    scale = 1e30
    smooth = torch.zeros_like(network.coefficients)
    for axis in range(network.basis.units.shape[1]):
        for degree, amplitude in ((2, -1.0), (4, 0.1), (6, -0.003)):
            unit = tuple(degree * (other == axis) for other in range(network.basis.units.shape[1]))
            smooth[:, :, network.basis.numbers.get(unit, 0)] += amplitude
    a, b = pencil(torch.cat([smooth.flatten(), network.theta[-1:]]))
    rough, weight = pencil(_noise(shop, network))
    if not len(b):
        position = shop.problem.unknowns[0].position
        raise UnsupportedError(
            Diagnostic(position, "the eigenvalue multiplies no field", "write it as in -lap(u) = E*u")
        )
    sign = 1 if float((rough * weight).sign().sum()) >= 0 else -1
    level = torch.zeros_like(smooth)
    level[:, :, 0] = 1
    potential = torch.div(*pencil(torch.cat([level.flatten(), network.theta[-1:]]))) * sign
    stiffness = float(a.abs().sum() / b.abs().sum())
    span = float((network.mesh.widths / np.ptp(network.mesh.bounds, axis=0)).min())
    least = min(0.0, float(potential.min()))
    return sign, least - 0.02 * stiffness * span**2


def _dominant(
    apply: Callable[[Tensor], Tensor], measure: Callable[[Tensor], Tensor], start: Tensor, count: int, accuracy: float
) -> tuple[Array, Tensor]:
    """Eigenvalues of largest size and their vectors [vector, parameter], as many as `start` has rows."""
    for _ in range(RESTARTS):
        basis, measured, images, block = start[:0], None, start[:0], start
        for _ in range(DEPTH):
            fresh = 0
            for vector in block:
                values = measure(vector)
                length = float(values.norm())
                for _ in range(2 if measured is not None else 0):
                    assert measured is not None
                    along = measured @ values
                    vector, values = vector - along @ basis, values - along @ measured
                if float(values.norm()) > max(0.1 * accuracy, 1e-9) * length:
                    unit = (values / values.norm())[None]
                    basis = torch.cat([basis, (vector / values.norm())[None]])
                    measured = unit if measured is None else torch.cat([measured, unit])
                    fresh += 1
            if not fresh:
                break
            block = torch.stack([apply(vector) for vector in basis[-fresh:]])
            images = torch.cat([images, block])
        assert measured is not None
        seen = torch.stack([measure(image) for image in images])
        factors, mixes = np.linalg.eig(projected := (measured @ seen.T).cpu().numpy())
        chosen = np.argsort(-np.abs(factors))[: len(start)]
        # Rounding can turn a repeated eigenvalue into a complex pair, whose two parts span the same functions.
        mix = start.new_tensor(np.where(factors.imag < 0, mixes.imag, mixes.real)[:, chosen].T.copy())
        factors = factors.real[chosen]
        for factor in factors:
            # The vectors of a repeated eigenvalue may come out nearly parallel. The null space is well defined.
            if len(twins := np.flatnonzero(np.abs(factors - factor) <= 10 * accuracy * abs(factor))) > 1:
                mix[twins.tolist()] = start.new_tensor(
                    np.linalg.svd(projected - factor * np.eye(len(projected)))[2][-len(twins) :]
                )
        start = mix @ images
        misfit = (mix @ seen - start.new_tensor(factors)[:, None] * (mix @ measured)).norm(dim=1) / (mix @ seen).norm(
            dim=1
        )
        with_twins = int((np.abs(factors) >= 0.99 * abs(factors[count - 1])).sum())
        if float(misfit[:with_twins].max()) < max(accuracy, 1e-12):
            break
    return factors, start


def _aligned(gauge: Gauge, values: Array, vectors: Tensor, guesses: list[Tensor], count: int) -> list[Tensor]:
    """Among vectors of equal eigenvalue, each mode is the one nearest its guess and orthogonal to the earlier modes."""
    measured = torch.stack([gauge.values(vector) for vector in vectors])
    modes: list[tuple[Tensor, Tensor]] = []
    lengths = []
    for number in range(count):
        twins = np.flatnonzero(np.abs(values - values[number]) <= gauge.shop.settings.tol * np.ptp(values)).tolist()
        wanted = gauge.values(guesses[number]) if number < len(guesses) else measured[number]
        mix = torch.linalg.lstsq(measured[twins].T, wanted[:, None]).solution[:, 0]
        for candidate in (mix, *torch.eye(len(twins)).to(mix)):
            vector, seen = candidate @ vectors[twins], candidate @ measured[twins]
            whole = float(wanted.norm() if candidate is mix else seen.norm())
            for earlier, earlier_seen in (modes[twin] for twin in twins if twin < number):
                # The gauge's points are rough, so guesses that are nearly orthogonal are left as they are.
                if abs(along := float(earlier_seen @ seen)) > 0.2 * whole * (number < len(guesses)):
                    vector, seen = vector - along * earlier, seen - along * earlier_seen
            if float(seen.norm()) > 0.1 * whole:
                break
        modes.append((vector / seen.norm(), seen / seen.norm()))
        along = float(modes[-1][1] @ wanted)
        lengths.append(along if number < len(guesses) and abs(along) > 0.1 * float(wanted.norm()) else 1.0)
    return [length * vector for length, (vector, _) in zip(lengths, modes)]
