"""Problems in one coordinate."""

import numpy as np
from methods import collocate, march
from numpy.polynomial import Legendre, legendre
from registry import reference, store
from scipy.linalg import eigh
from scipy.optimize import brentq, newton
from scipy.special import erf


@reference(t=(0, 40))
def robertson(t, fine=True):
    def slope(_, y):
        made, spent = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-made, made - spent, spent]

    return dict(zip("ABC", march(slope, [1, 0, 0], t, "Radau" if fine else "LSODA", atol=1e-19)))


@reference(t=(0, 60))
def van_der_pol(t, fine=True):
    y, _ = march(lambda _, y: [y[1], 20 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], t, "DOP853" if fine else "LSODA")
    return {"y": y}


@reference(t=(0, 86400))
def molniya_orbit(t, fine=True):
    gm, perigee, speed = 3.986004418e14, 7.4e6, 9630
    if not fine:
        state = march(lambda _, y: [*y[2:], *(-gm * y[:2] / np.hypot(*y[:2]) ** 3)], [perigee, 0, 0, speed], t)
        return dict(zip("xy", state))
    e = perigee * speed**2 / gm - 1
    a = perigee / (1 - e)
    mean = np.sqrt(gm / a**3) * t
    anomaly = np.array([brentq(lambda E, M: E - e * np.sin(E) - M, M - 1, M + 1, M, xtol=1e-15) for M in mean])
    return {"x": a * (np.cos(anomaly) - e), "y": a * np.sqrt(1 - e**2) * np.sin(anomaly)}


@reference(t=(0, 90))
def epidemic_rates(t, fine=True):
    """Also writes the readings."""

    def slope(_, y):
        infected, recovered = 0.45 * y[0] * y[1] / 1e5, 0.12 * y[1]
        return [-infected, infected - recovered, recovered]

    start, days = [1e5 - 50, 50, 0], np.arange(3, 91, 3)
    store("fresh/epidemic_rates.csv", {"t": days, "I": march(slope, start, days)[1]})
    return dict(zip("SIR", march(slope, start, t, "DOP853" if fine else "LSODA")))


@reference(eta=(0, 12))
def blasius(eta, fine=True):
    mesh = np.linspace(0, 12, 100)
    guess = [mesh - 1 + np.exp(-mesh), 1 - np.exp(-mesh), np.exp(-mesh)]
    f = collocate(lambda _, y: [y[1], y[2], -y[0] * y[2] / 2], lambda a, b: [a[0], a[1], b[1] - 1], mesh, guess, fine)
    return {"f": f(eta)[0]}


@reference(x=(0, 0.25))
def radiating_fin(x, fine=True):
    """The state is the temperature in 1000 K and k*T_x in 1e5 W/m^2."""

    def loss(T):
        return (12 * (1000 * T - 300) + 0.8 * 5.670374419e-8 * ((1000 * T) ** 4 - 300**4)) / 1e5

    def slope(_, y):
        return [100 * y[1] / (11 + 13 * y[0]), 4 / 0.006 * loss(y[0])]

    mesh = np.linspace(0, 0.25, 100)
    guess = [0.3 + 0.8 * np.exp(-25 * mesh), -4 * np.exp(-25 * mesh)]
    return {"T": 1000 * collocate(slope, lambda a, b: [a[0] - 1.1, b[1] + loss(b[0])], mesh, guess, fine)(x)[0]}


@reference(x=(-1e-6, 0.5e-6))
def pn_junction(x, fine=True):
    """Each side runs from the junction at s = 0 to its contact at s = 1. Potentials are in Vt, lengths in microns."""
    thermal, lengths, doping = 0.025852, np.array([[-1], [0.5]]), np.array([[-1e6], [5e6]])
    strength = 1.602176634e-19 * 1e16 * 1e-12 / (11.7 * 8.8541878128e-12 * thermal)
    bulk = np.arcsinh(doping / 2)

    def slope(_, y):
        return np.vstack([100 * lengths * y[2:], lengths * strength * (2 * np.sinh(y[:2]) - doping) / 100])

    mesh = np.linspace(0, 1, 400)
    depleted = np.maximum(1 - mesh / np.array([[0.28], [0.11]]), 0)
    guess = np.vstack([bulk + (10.5 - bulk) * depleted**2, 1.7 * depleted])
    sides = collocate(slope, lambda a, b: [a[0] - a[1], a[2] - a[3], *(b[:2] - bulk[:, 0])], mesh, guess, fine)
    return {"psi": thermal * np.where(x < 0, sides(abs(x) / 1e-6)[0], sides(abs(x) / 0.5e-6)[1])}


@reference(x=(0, 1))
def turning_point(x, fine=True):
    if fine:
        return {"u": x - 0.5 - 1.5 * erf((x - 0.37) / np.sqrt(2e-5))}
    mesh = np.linspace(0, 1, 2000)

    def slope(x, y):
        return [100 * y[1], (x - 0.37) * (0.01 - y[1]) / 1e-5]

    return {"u": collocate(slope, lambda a, b: [a[0] - 1, b[0] + 1], mesh, [1 - 2 * mesh, 0 * mesh], fine)(x)[0]}


@reference(r=(0, 0.003), density=lambda r: (r / 0.003) ** 2)
def catalyst_pellet(r, fine=True):
    thiele, mesh = 0.003 * np.sqrt(20 * 40 / 2e-6), np.linspace(0, 1, 200)
    slab = (1 + thiele * (1 - mesh) / np.sqrt(6)) ** -2

    def slope(_, y):
        return [thiele * y[1], thiele * y[0] ** 2]

    c = collocate(slope, lambda a, b: [a[1], b[0] - 1], mesh, [slab, mesh * slab**1.5], fine, S=np.diag([0, -2.0]))
    return {"c": 40 * c(r / 0.003)[0]}


@reference()
def quantum_well(fine=True):
    """In eV and nm."""
    electronvolt = 1.602176634e-19
    scale = 2 * 0.067 * 9.1093837015e-31 * electronvolt * 1e-18 / 1.054571817e-34**2

    def matching(energy):
        inside, outside = np.sqrt(scale * energy), np.sqrt(scale * (0.3 - energy))
        return inside * np.tan(4 * inside) - outside / np.tanh(16 * outside)

    def shot(energy):
        edge = march(lambda _, y: [y[1], -scale * energy * y[0]], [1, 0], [4])[:, 0]
        return march(lambda _, y: [y[1], scale * (0.3 - energy) * y[0]], edge, [16])[0, 0]

    return {"E": electronvolt * newton(matching if fine else shot, 0.04, tol=1e-14)}


@reference()
def tapered_cantilever(fine=True):
    nodes, weights = legendre.leggauss(60)
    x = 0.4 * (nodes + 1)
    height = 0.02 - 0.015 * x
    curvatures = [Legendre.basis(n, (0, 0.8)) for n in range(30 if fine else 20)]
    bent = np.array([curvature(x) for curvature in curvatures])
    moved = np.array([curvature.integ(2, lbnd=0)(x) for curvature in curvatures])
    stiffness, mass = (bent * weights * 2.1e11 * height**3 / 12) @ bent.T, (moved * weights * 7850 * height) @ moved.T
    return {"omega2": 1 / eigh(mass, stiffness, eigvals_only=True)[-1]}
