"""Eigenproblems. Each asks for as many of the lowest eigenvalues as it lists."""

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh
from scipy.optimize import brentq

from .drawing import Drawn, family


def _lowest(draw, values):
    return sorted(map(float, np.ravel(values)))[: draw.pick(1, 1, 3)]


@family
def robin_modes(draw):
    """Ends that lose or gain heat. The reference is Ritz's method on 60 Legendre polynomials."""
    length, a, b = draw.scale("L"), draw.log("a", 0.3, 30, signed=True), draw.log("b", 0.3, 30, signed=True)
    (x, weights), basis = legendre.leggauss(60), np.diag(np.sqrt(2 * np.arange(60) + 1))
    slopes, ends = legendre.legval(x, legendre.legder(basis)), legendre.legval([-1, 1], basis)
    values = eigh(2 * (slopes * weights) @ slopes.T + (ends * [a, b]) @ ends.T, eigvals_only=True)
    spec = "space x in [0, L]; field u; eigenvalue E; -u'' = E*u; L*u'(0) = a*u(0); L*u'(L) = -b*u(L)"
    return Drawn(spec, eigenvalues=_lowest(draw, values / length**2))


@family
def narrow_well(draw):
    """The ground state of a Poschl-Teller, a square or a delta well, whose tails do not reach the walls."""
    draw.uniform("c", 0.3, 0.7)
    width, n = draw.log("w", 3e-4, 0.02), draw.uniform("n", 1, 4)
    inside = brentq(lambda z: z - n * np.cos(z), 0, np.pi / 2)
    well, value = draw.kind(
        ("n*(n + 1)/w^2*sech((x - c)/w)^2", n**2),
        ("(if abs(x - c) < w then (n/w)^2 else 0)", n**2 - inside**2),
        ("2*n/w*delta(x - c)", n**2),
    )
    spec = f"space x in [0, 1]; field u; eigenvalue E; -u'' - {well}*u = E*u; u = 0 on boundary"
    return Drawn(spec, eigenvalues=[-value / width**2])


@family
def beam_modes(draw):
    """A pinned beam: its tones under compression, or its buckling loads on a foundation. A high mode is the lowest."""
    draw.log("L", 1e-3, 1e3)
    k, best = np.pi * np.arange(1, 40), draw.uniform("m", 2, 25)
    equation, values = draw.kind(
        ("L^4*u_xxxx + 2*m^2*L^2*u_xx = E*u", k**4 - 2 * best**2 * k**2),
        ("L^4*u_xxxx + m^4*u = -E*L^2*u_xx", k**2 + best**4 / k**2),
    )
    spec = f"space x in [0, L]; field u; eigenvalue E; {equation}; u = 0 on boundary; u_xx = 0 on boundary"
    return Drawn(spec, eigenvalues=_lowest(draw, values))


@family
def coupled_modes(draw):
    ratio, coupling = draw.log("d", 0.1, 10), draw.log("g", 1, 1e3, signed=True)
    spec = """space x in [0, pi]; field u, v; eigenvalue E; -u'' + g*v = E*u; -d*v'' + g*u = E*v;
        u = 0 on boundary; v = 0 on boundary"""
    values = [np.linalg.eigvalsh([[n**2, coupling], [coupling, ratio * n**2]]) for n in range(1, 9)]
    return Drawn(spec, eigenvalues=_lowest(draw, values))


@family
def membrane_modes(draw):
    """A rectangle, which may be square and so have double eigenvalues."""
    length, aspect = draw.scale("L"), draw.let("H", draw.pick(1, draw.log("", 0.2, 5)))
    sides, across = draw.kind(
        ("u = 0 on rest", np.arange(1, 6)), ("u_n = 0 on rest", np.arange(5)), ("periodic y", 2 * np.arange(-2, 3))
    )
    spec = f"space x in [0, L], y in [0, H*L]; field u; eigenvalue E; -lap(u) = E*u; u = 0 on x = 0 or x = L; {sides}"
    values = np.add.outer(np.arange(1, 6) ** 2, (across / aspect) ** 2) * (np.pi / length) ** 2
    return Drawn(spec, eigenvalues=_lowest(draw, values))
