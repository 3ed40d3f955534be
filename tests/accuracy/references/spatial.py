"""Steady problems in two and three dimensions."""

import numpy as np
from methods import chebyshev, fit
from numpy.polynomial import Legendre, legendre
from registry import reference


@reference(x=(0, 1), y=(0, 1))
def bratu_square(x, y, fine=True):
    """Picard's iteration from zero rises to the lower branch."""
    _, d, spread = chebyshev(120 if fine else 80, 1)
    rates, modes = np.linalg.eig(-(d @ d)[1:-1, 1:-1])
    inverse, u = np.linalg.inv(modes), np.zeros_like(modes)
    for _ in range(100):
        u = modes @ (inverse @ (6 * np.exp(u)) @ inverse.T / (rates + rates[:, None])) @ modes.T
    return {"u": (spread(x)[:, 1:-1] @ u * spread(y)[:, 1:-1]).sum(1).real}


@reference(x=(0, 1), y=(0, 1))
def narrow_source(x, y, fine=True):
    k = np.pi * np.arange(1, 160 if fine else 120)

    def modes(position, centre):
        return 2 * np.sin(k * centre) * np.exp(-((0.02 * k) ** 2) / 2) * np.sin(np.outer(position, k))

    return {"u": (modes(x, 0.3) @ (1 / (k**2 + k[:, None] ** 2)) * modes(y, 0.62)).sum(1)}


@reference(x=(-1, 1), y=(-1, 1), density=lambda x, y: (x < 0) | (y < 0))
def l_shaped_duct(x, y, fine=True):
    """The method of Gopal and Trefethen (2019), for the harmonic function w + |z|^2/4."""
    corners = np.array([0, 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1])
    outward = np.array([1 + 1j, 1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j]) / np.sqrt(2)
    counts = np.array([80, 24, 24, 24, 24, 24] if fine else [60, 18, 18, 18, 18, 18])
    gaps = [np.exp(4 * (np.sqrt(np.arange(1, count + 1)) - np.sqrt(count))) for count in counts]
    poles = np.concatenate([corner + way * gap for corner, way, gap in zip(corners, outward, gaps)])
    steps = np.concatenate([np.geomspace(1e-15, 1e-4, 130), np.geomspace(1e-4, 0.05, 70), np.linspace(0.05, 0.5, 50)])
    edge = np.concatenate([corners + np.outer(steps, np.roll(corners, way) - corners) for way in (1, -1)]).ravel()

    def basis(z):
        terms = np.hstack([1 / (z[:, None] - poles), z[:, None] ** np.arange(1, 30)])
        return np.column_stack([np.ones(len(z)), terms.real, terms.imag])

    z = x + 1j * y
    return {"w": basis(z) @ fit(basis(edge), abs(edge) ** 2 / 4) - abs(z) ** 2 / 4}


@reference(x=(-1, 1), y=(0, 1))
def motz(x, y, fine=True):
    powers, side = np.arange(70 if fine else 55) + 0.5, np.linspace(0, 1, 200)[:, None]
    right, left, top = 1 + 1j * side, -1 + 1j * side, 2 * side - 1 + 1j
    design = np.vstack(
        [(right**powers).real, (powers * left ** (powers - 1)).real, (powers * top ** (powers - 1)).imag]
    )
    return {"u": ((x + 1j * y)[:, None] ** powers).real @ fit(design, np.repeat([500, 0, 0], len(side)))}


@reference(x=(0, 1.5), y=(0, 1))
def clamped_plate(x, y, fine=True):
    """A Legendre polynomial of degree 2 or more, integrated twice from one end, is clamped at both."""
    nodes, weights = legendre.leggauss(100)

    def direction(position, length):
        shapes = [Legendre.basis(n, (0, length)).integ(2, lbnd=0) for n in range(2, 70 if fine else 50, 2)]
        values = [np.array([shape.deriv(order)(length * (nodes + 1) / 2) for shape in shapes]) for order in range(3)]
        products = [(value * weights) @ value.T for value in values]
        return products, values[0] @ weights, np.array([shape(position) for shape in shapes])

    (a, load_x, along), (b, load_y, across) = direction(x, 1.5), direction(y, 1)
    stiffness = (
        2e11 * 0.01**3 / (12 * (1 - 0.3**2)) * (np.kron(a[2], b[0]) + 2 * np.kron(a[1], b[1]) + np.kron(a[0], b[2]))
    )
    amplitudes = np.linalg.solve(stiffness, 1e4 * np.kron(load_x, load_y)).reshape(len(along), -1)
    return {"w": (amplitudes @ across * along).sum(0)}


@reference(x=(-1, 1), y=(-1, 1))
def round_inclusion(x, y, fine=True):
    """Each term meets both interface conditions. By symmetry a quarter of the boundary is enough."""
    n, side = np.arange(1, 90 if fine else 70, 2), np.linspace(0, 1, 200)[:, None]
    contrast = (1 - 10) / (1 + 10)

    def terms(z):
        return (z**n + contrast * np.where(abs(z) < 0.4, z, 0.4**2 / z) ** n).real

    top = side + 1j
    slopes = (n / top * (top**n - contrast * (0.4**2 / top) ** n)).imag
    amplitudes = fit(np.vstack([terms(1 + 1j * side), slopes]), np.repeat([0.5, 0], len(side)))
    return {"T": 0.5 + terms((x + 1j * y)[:, None]) @ amplitudes}


@reference(x=(0, 0.04), y=(0, 0.03), z=(0, 0.006))
def heat_spreader(x, y, z, fine=True):
    nodes, weights = legendre.leggauss(500)

    def modes(position, length, centre):
        k, grid = np.pi / length * np.arange(200 if fine else 120), length * (nodes + 1) / 2
        amplitudes = np.cos(np.outer(k, grid)) @ (weights * np.exp(-((grid - centre) ** 2) / (2 * 0.003**2)))
        amplitudes[0] /= 2
        return k, amplitudes * np.cos(np.outer(position, k))

    (kx, along), (ky, across) = modes(x, 0.04, 0.016), modes(y, 0.03, 0.015)
    k, biot = np.hypot(kx[:, None], ky), 2e4 / 390
    k[0, 0] = 1e-30  # The mean is the limit of the other modes.
    flux = 390 * (k * np.sinh(0.006 * k) + biot * np.cosh(0.006 * k))
    theta = [a @ ((np.cosh(k * h) + biot * np.sinh(k * h) / k) / flux) @ b for a, b, h in zip(along, across, z)]
    return {"theta": 50 / (2 * np.pi * 0.003**2) * np.array(theta)}
