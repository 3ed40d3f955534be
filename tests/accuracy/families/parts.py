"""Steady problems on shapes, with corners, materials, point sources and waves."""

import numpy as np
from scipy import special
from scipy.optimize import brentq

from .drawing import Drawn, family

HOOKE = """let strain = (grad(d) + transpose(grad(d)))/2;
    let stress = E/(1 + nu)*(strain + nu/(1 - 2*nu)*trace(strain)*eye({}));"""


def _polar(draw, inner, outer, angle=2 * np.pi):
    share, turn = draw.points(2)
    return np.sqrt(inner**2 + share * (outer**2 - inner**2)), angle * turn


def _sector(draw):
    """Of a disk of radius L, between the angles -a and a."""
    draw.scale("L")
    spec = (
        "shape rim = disk([0, 0], L); space x, y in rim - polygon([0, 0], [2*L*cos(a), 2*L*sin(a)], [-3*L, 2*L*sin(a)],"
    )
    return draw.uniform("a", 1.7, 3.1), spec + " [-3*L, -2*L*sin(a)], [2*L*cos(a), -2*L*sin(a)]);"


@family
def notch(draw):
    half, spec = _sector(draw)
    power, (r, turn), length = np.pi / (2 * half), _polar(draw, 0, 1, 2 * half), draw.lets["L"]
    spec += "field u; lap(u) = 0; u = cos(pi/(2*a)*atan2(y, x)) on rim; u = 0 on rest;"
    spec += "output flux = integral(u_n on rim); output near = u(L/100, 0)"
    points = {"x": length * r * np.cos(turn - half), "y": length * r * np.sin(turn - half)}
    return Drawn(spec, points, {"u": r**power * np.cos(power * (turn - half))}, {"flux": 2, "near": 0.01**power})


@family
def notched_drum(draw):
    half, spec = _sector(draw)
    orders = np.pi / (2 * half) * np.arange(1, 4)
    roots = [brentq(lambda k, n=n: special.jv(n, k), n + 1.5, n + 3.7) for n in orders]
    spec += "field u; eigenvalue E; -L^2*lap(u) = E*u; u = 0 on boundary"
    return Drawn(spec, eigenvalues=[root**2 for root in roots[: draw.pick(2, 3)]])


@family
def eccentric_cable(draw):
    radius, gap = draw.uniform("a", 0.05, 0.7), draw.log("g", 3e-3, 0.25)
    draw.scale("L")
    spec = """shape wire = disk([(1 - a - g)*L, 0], a*L); space x, y in disk([0, 0], L) - wire; field V; lap(V) = 0;
        V = 1 on wire; V = 0 on rest; output C = integral(V_n on wire); output energy = integral(V_x^2 + V_y^2)"""
    capacity = 2 * np.pi / np.arccosh((1 + radius**2 - (1 - radius - gap) ** 2) / (2 * radius))
    return Drawn(spec, outputs={"C": capacity, "energy": capacity})


@family
def checkerboard(draw):
    """By duality, it conducts as the geometric mean of its materials."""
    spec = """space x, y in [-1, 1]; field T; let k = if x*y > 0 then K else 1; div(k*grad(T)) = 0;
        T = x on x = -1 or x = 1; T_n = 0 on rest; output flux = integral(k*T_x on x = 1)"""
    return Drawn(spec, outputs={"flux": 2 * np.sqrt(draw.log("K", 2, 60))})


@family
def hole_in_tension(draw):
    """Kirsch's stresses are given on the rim."""
    draw.scale("E"), draw.uniform("nu", 0, 0.499), draw.log("a", 0.02, 0.4)
    spec = "shape hole = disk([0, 0], a); space x, y in box(x = [0, 1], y = [0, 1]) - hole; field u, v; let d = [u, v];"
    spec += HOOKE.format(2) + "let r2 = x^2 + y^2; let F = (r2/4 - a^2*log(r2)/4 - (r2 - a^2)^2*(x^2 - y^2)/(4*r2^2));"
    spec += """div(stress) = 0; [u, stress[0][1]] = 0 on x = 0; [v, stress[0][1]] = 0 on y = 0;
        dot(stress - [[F_yy, -F_xy], [-F_xy, F_xx]], normal) = 0 on rest; output peak = (stress[0][0])(x = 0, y = a)"""
    return Drawn(spec, outputs={"peak": 3})


@family
def well(draw):
    """Green's function of a disk, by the method of images."""
    at, (r, turn) = draw.uniform("c", 0, 0.97), _polar(draw, 0, 1)
    z = r * np.exp(1j * turn)
    spec = "space x, y in disk([0, 0], 1); field h; -lap(h) = 2*pi*delta(x - c)*delta(y); h = 0 on boundary"
    return Drawn(spec, {"x": z.real, "y": z.imag}, {"h": np.log(np.abs((1 - at * z) / (z - at)))})


@family
def scattering(draw):
    """A plane wave and a hard disk, inside an absorbing rim: a series of Bessel functions."""
    k, a, (r, turn) = draw.uniform("k", 3, 25), draw.uniform("a", 0.15, 0.5), _polar(draw, 0.5, 1)
    p = 0
    for n in range(int(k) + 25):
        hard = special.jvp(n, k * a) / special.yvp(n, k * a)
        rims = [
            derivative(n, k) - 1j * f(n, k) for f, derivative in ((special.jv, special.jvp), (special.yv, special.yvp))
        ]
        radial = (special.jv(n, k * r) - hard * special.yv(n, k * r)) * rims[0] / (rims[0] - hard * rims[1])
        p = p + (2 - (n == 0)) * 1j**n * radial * np.cos(n * turn)
    spec = """shape rim = disk([0, 0], 1); space x, y in rim - disk([0, 0], a); complex field p;
        let s = p - exp(I*k*x); lap(p) + k^2*p = 0; s_n = I*k*s on rim; p_n = 0 on rest"""
    return Drawn(spec, {"x": r * np.cos(turn), "y": r * np.sin(turn)}, {"p_re": p.real, "p_im": p.imag})


@family
def elliptic_plate(draw):
    a, stiffness = draw.uniform("a", 1, 5), draw.scale("D")
    spec = """space x, y in ellipse([0, 0], [a, 1]); field w; D*lap(lap(w)) = 1; w = 0 on boundary; w_n = 0 on boundary;
        output centre = w(0, 0)"""
    return Drawn(spec, outputs={"centre": 1 / (stiffness * (24 / a**4 + 24 + 16 / a**2))})
