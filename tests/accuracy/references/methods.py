"""Classical methods that share no code with pdesym."""

import numpy as np
from scipy.integrate import solve_bvp, solve_ivp
from scipy.interpolate import BarycentricInterpolator


def march(slope, start, times, method="DOP853", rtol=1e-13, atol=1e-15, **options):
    """The state of an ODE from time 0, as [component, time]. The times may come in any order."""
    ordered, back = np.unique(times, return_inverse=True)
    result = solve_ivp(slope, (0, ordered[-1]), start, method, ordered, rtol=rtol, atol=atol, **options)
    assert result.success, result.message
    return result.y[:, back]


def collocate(slope, ends, mesh, guess, fine, **options):
    """The solution of a two-point problem, as a function."""
    result = solve_bvp(slope, ends, mesh, np.array(guess), tol=1e-9 if fine else 1e-8, max_nodes=200_000, **options)
    assert result.success, result.message
    return result.sol


def chebyshev(degree, length):
    """Lobatto nodes on [0, length], their differentiation matrix, and a function for the matrix [point, node]."""
    nodes = length * np.sin(np.linspace(0, np.pi / 2, degree + 1)) ** 2
    weights = (-1.0) ** np.arange(degree + 1)
    weights[[0, -1]] /= 2
    matrix = weights / weights[:, None] / (nodes[:, None] - nodes + np.eye(degree + 1))
    matrix -= np.diag(matrix.sum(1))
    return nodes, matrix, BarycentricInterpolator(nodes, np.eye(degree + 1), wi=weights)


def fourier_values(spectra, wavenumbers, x):
    """The value at x[p] of the real function whose forward-normalised rfft is spectra[:, p]."""
    return 2 * (spectra * np.exp(1j * np.outer(wavenumbers, x))).real.sum(0) - spectra[0].real


def invert_laplace(transform, t, count):
    """The midpoint rule on Talbot's contour, with the constants of Trefethen, Weideman and Schmelzer (2006)."""
    angle = (np.arange(count)[:, None] + 0.5) * 2 * np.pi / count - np.pi
    s = count / t * (0.5017 * angle / np.tan(0.6407 * angle) - 0.6122 + 0.2645j * angle)
    ds = 0.5017 / np.tan(0.6407 * angle) - 0.5017 * 0.6407 * angle / np.sin(0.6407 * angle) ** 2 + 0.2645j
    return (np.exp(s * t) * transform(s) * ds).sum(0).imag / t


def fit(design, values):
    """Least squares, with the columns scaled to one size."""
    sizes = np.linalg.norm(design, axis=0)
    return np.linalg.lstsq(design / sizes, values, rcond=1e-15)[0] / sizes
