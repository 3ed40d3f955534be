"""Problems in space and time."""

import numpy as np
from methods import chebyshev, fourier_values, invert_laplace, march
from numpy.fft import irfft, rfft
from registry import reference
from scipy.optimize import brentq
from scipy.special import erfc, ndtr


@reference(x=(0, 30), t=(0, 12))
def fisher_invasion(x, t, fine=True):
    nodes, d, spread = chebyshev(110 if fine else 90, 30)
    insulate = np.eye(len(nodes))[:, 1:-1]
    insulate[[0, -1]] = -np.linalg.solve(d[np.ix_([0, -1], [0, -1])], d[[0, -1], 1:-1])
    diffusion, start = (d @ d @ insulate)[1:-1], np.exp(-(nodes[1:-1] ** 2) / 2) / 2
    u = march(lambda _, u: diffusion @ u + u * (1 - u), start, t, "Radau", 1e-11, 1e-13, vectorized=True)
    return {"u": np.einsum("pn,np->p", spread(x), insulate @ u)}


@reference("known", x=(-1, 1), t=(0, 1))
def allen_cahn(x, t, fine=True):
    """Cosine modes. The start has a kink at the seam, so its modes come from the exact series of x^2."""
    count = 2048 if fine else 1536
    n = np.arange(count + 1)
    k = np.pi * n[:-1]
    square = np.concatenate([[1 / 3], 2 * (-1.0) ** n[1:] / (np.pi * n[1:]) ** 2])

    def slope(_, modes):
        u = irfft(modes, 4 * count, norm="forward")
        return (5 - 1e-4 * k**2) * modes - 5 * rfft(u * u * u, norm="forward")[:count].real

    modes = march(slope, (square[abs(n[:-1] - 1)] + square[1:]) / 2, t, rtol=1e-12, atol=1e-14)
    return {"u": fourier_values(modes, k, x)}


@reference("known", x=(-1, 1), t=(0, 1))
def kdv(x, t, fine=True):
    """Fourier modes, with an integrating factor for the dispersion."""
    count = 384 if fine else 288
    k = np.pi * np.arange(count // 3)
    frequency = 0.0025j * k**3

    def slope(t, modes):
        turn = np.exp(frequency * t)
        return -0.5j * k * rfft(irfft(modes * turn, count, norm="forward") ** 2, norm="forward")[: len(k)] / turn

    modes = march(slope, np.where(k == np.pi, 0.5 + 0j, 0), t, rtol=1e-12, atol=1e-14 if fine else 1e-13)
    return {"u": fourier_values(modes * np.exp(np.outer(frequency, t)), k, x)}


@reference(z=(0, 40), t=(0, 360))
def richards_infiltration(z, t, fine=True):
    nodes, d, spread = chebyshev(220 if fine else 170, 40)

    def with_ends(t, h):
        return np.vstack([np.full(h.shape[1], -61.5), h, np.full(h.shape[1], -20.7 - 40.8 * np.exp(-t / 10))])

    def slope(t, inner):
        h = with_ends(t, inner)
        capacity = 1.611e6 * (0.287 - 0.075) * 3.96 * abs(h) ** 2.96 / (1.611e6 + abs(h) ** 3.96) ** 2
        conductivity = 0.00944 * 1.175e6 / (1.175e6 + abs(h) ** 4.74)
        return (d @ (conductivity * (d @ h + 1)) / capacity)[1:-1]

    h = march(slope, np.full(len(nodes) - 2, -61.5), t, "Radau", 1e-10, 1e-10, vectorized=True)
    return {"h": np.einsum("pn,np->p", spread(z), with_ends(t, h))}


@reference(x=(-6, 6), t=(0, 3))
def porous_medium(x, t):
    width = np.cbrt(1 + t)
    return {"u": np.maximum(1 - (x / width) ** 2 / 12, 0) / width}


@reference(x=(0, 1), t=(0, 10))
def brusselator(x, t, fine=True):
    """The state is the departure from u = 1 and v = 3, which vanishes at the ends."""
    nodes, d, spread = chebyshev(96 if fine else 72, 1)
    diffusion = 0.02 * (d @ d)[1:-1, 1:-1]

    def slope(_, state):
        du, dv = np.split(state, 2)
        u, v = 1 + du, 3 + dv
        return np.vstack([1 + u * u * v - 4 * u + diffusion @ du, 3 * u - u * u * v + diffusion @ dv])

    start = np.concatenate([np.sin(2 * np.pi * nodes[1:-1]), 0 * nodes[1:-1]])
    state = march(slope, start, t, "Radau", 1e-11, 1e-12, vectorized=True)
    du, dv = (np.einsum("pn,np->p", spread(x)[:, 1:-1], part) for part in np.split(state, 2))
    return {"u": 1 + du, "v": 3 + dv}


@reference(x=(0, 100), t=(0, 15))
def shallow_water(x, t, fine=True):
    """The hump is central, so the walls act as a periodic seam."""
    count = 511 if fine else 383
    grid, k = 100 * np.arange(count) / count, 2 * np.pi / 100 * np.arange(count // 2 + 1)

    def slope(_, state):
        h, u = np.split(state, 2)
        return -irfft(1j * k * rfft([h * u, u * u / 2 + 9.81 * h]), count).ravel()

    state = march(slope, np.concatenate([2 + 0.2 * np.exp(-(((grid - 50) / 10) ** 2)), 0 * grid]), t, atol=1e-14)
    parts = zip("hu", np.split(state, 2))
    return {name: fourier_values(rfft(part, axis=0, norm="forward"), k, x) for name, part in parts}


@reference(x=(0, 2), t=(0, 5.5e-4))
def acoustic_echo(x, t):
    """Less than 1e-12 of the pulse reaches a wall."""

    def pulse(position):
        return 1e4 * np.exp(-(((position - 1500 * t - 0.5) / 0.08) ** 2))

    water, sediment = 1000 * 1500, 1800 * 2000
    ratio = (sediment - water) / (sediment + water)
    sent, echo, passed = pulse(x), ratio * pulse(2 - x), (1 + ratio) * pulse(1 + (x - 1) * 1500 / 2000)
    return {"p": np.where(x < 1, sent + echo, passed), "v": np.where(x < 1, (sent - echo) / water, passed / sediment)}


@reference(S=(0, 400), t=(0, 1))
def black_scholes(S, t):
    """The formula gives less than 1e-11 at S = 400, where the spec has 0."""
    spread, strike = 0.2 * np.sqrt(1 - t), 100 * np.exp(-0.05 * (1 - t))
    d1 = np.log(S / strike) / spread + spread / 2
    return {"V": strike * ndtr(spread - d1) - S * ndtr(-d1)}


@reference(x=(0, 0.195), t=(0, 2 * 86400))
def layered_wall(x, t, fine=True):
    layers = [(0, 0.015, 0.5, 1.3e6), (0.015, 0.08, 0.04, 4e4), (0.095, 0.1, 0.8, 1.5e6)]

    def state(s, x):
        """T and k*T_x of a solution that meets the indoor condition."""
        T, flux = 1, 8
        for start, thickness, k, capacity in layers:
            q = np.sqrt(s * capacity / k)
            depth = q * np.clip(x - start, 0, thickness)
            T, flux = (
                T * np.cosh(depth) + flux / (k * q) * np.sinh(depth),
                T * k * q * np.sinh(depth) + flux * np.cosh(depth),
            )
        return T, flux

    def response(s):
        T, flux = state(s, 0.195)
        return state(s, x)[0] / (T + flux / 25)

    def without_cycle(s):
        """The poles of the daily cycle are taken out, as the contour may miss them."""
        return response(s) * (-18 / s + 8 * w / (s * s + w * w)) - (cycle.real * w + cycle.imag * s) / (s * s + w * w)

    w = 2 * np.pi / 86400
    cycle = 8 * response(1j * w)
    return {"T": 20 + (cycle * np.exp(1j * w * t)).imag + invert_laplace(without_cycle, t, 28 if fine else 22)}


@reference(x=(0, 0.2), t=(0, 300))
def switched_heater(x, t, fine=True):
    k = np.pi / 0.2 * np.arange(1, 16000 if fine else 8000)[:, None]
    steady = 1e7 / 45 * 2 / 0.2 * (np.cos(0.05 * k) - np.cos(0.08 * k)) / k**3
    rate = 45 / (7800 * 460) * k**2
    return {"T": 20 + (steady * np.sin(k * x) * (np.exp(-rate * np.maximum(t - 120, 0)) - np.exp(-rate * t))).sum(0)}


@reference(r=(0, 50e-6), t=(0, 600), density=lambda r, t: (r / 50e-6) ** 2)
def drug_release(r, t, fine=True):
    r, t, n = r / 50e-6, 1e-12 * t / 50e-6**2, np.arange(1, 2000)[:, None]
    if fine:
        return {"c": -500 * ((-1) ** n * np.sinc(n * r) * np.exp(-((n * np.pi) ** 2) * t)).sum(0)}
    images = erfc((2 * n - 1 - r) / np.sqrt(4 * t)) - erfc((2 * n - 1 + r) / np.sqrt(4 * t))
    return {"c": 250 * (1 - images.sum(0) / r)}


@reference(x=(0, 0.05), y=(0, 0.03), t=(0, 120))
def quenched_bar(x, y, t, fine=True):
    def slab(position, half):
        def condition(z):
            return z * np.sin(z) - 2000 * half / 40 * np.cos(z)

        z = np.array(
            [[brentq(condition, n * np.pi, (n + 0.5) * np.pi, xtol=1e-15)] for n in range(800 if fine else 400)]
        )
        decay = np.exp(-((z / half) ** 2) * 40 / (7800 * 600) * t)
        return (4 * np.sin(z) / (2 * z + np.sin(2 * z)) * np.cos(z * position / half) * decay).sum(0)

    return {"T": 40 + 810 * slab(x, 0.05) * slab(y, 0.03)}


@reference(x=(-1, 1), y=(-1, 1), t=(0, 0.5))
def rotating_plume(x, y, t):
    """This stays below 1e-9 on the boundary, where the spec has 0."""
    variance = 0.09**2 + 2 * 0.002 * t
    return {"c": 0.09**2 / variance * np.exp(-(abs(x + 1j * y - 0.35 * np.exp(2j * np.pi * t)) ** 2) / (2 * variance))}
