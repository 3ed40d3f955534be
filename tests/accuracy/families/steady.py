"""Steady problems in one and two dimensions."""

import numpy as np
from scipy.integrate import solve_bvp, solve_ivp
from scipy.optimize import brentq, elementwise
from scipy.special import exp1

from .drawing import UNIT, Drawn, family, integral


@family
def two_point(draw):
    """Advection, diffusion and decay at any scale, with any kind of condition at each end."""
    length, size, _ = draw.scale("L"), draw.scale("U"), draw.scale("k")
    peclet, decay, biot = draw.log("Pe", 0.1, 300, signed=True), draw.log("Da", 0.5, 1e3), draw.log("Bi", 0.1, 100)
    data = [draw.uniform(name, -2, 2) for name in "ab"]
    rates = np.roots([-1, peclet, decay])
    rows, lines = [], []
    for end, name in enumerate("ab"):
        value, slope, text = draw.pick((1, 0, "u"), (0, 1, "L*u_n"), (biot, 1, "Bi*u + L*u_n"))
        rows.append((value + slope * (2 * end - 1) * rates) * np.exp(rates * (end - (rates > 0))))
        data[end] -= value
        lines.append(f"{text} = {name}*U on x = {end}*L")
    u = size * (1 + np.exp(rates * (UNIT[:, None] - (rates > 0))) @ np.linalg.solve(rows, data))
    spec = "space x in [0, L]; field u; -k*u_xx + k*Pe/L*u_x + k*Da/L^2*(u - U) = 0;"
    return Drawn(spec + ";".join(lines), {"x": length * UNIT}, {"u": u})


@family
def thin_layer(draw):
    """A wall with a thin layer of another conductivity, far from the origin."""
    origin, at, width = draw.log("x0", 0.1, 1e3), draw.uniform("c", 0.1, 0.8), draw.log("w", 1e-5, 0.1)
    k, film = draw.log("K", 1e-5, 1e3), draw.log("h", 0.1, 100)
    flux = 30 / (1 + width * (1 / k - 1) + 1 / film)
    spec = """space x in [x0, x0 + 1]; field T; let k = if c < x - x0 < c + w then K else 1; (k*T_x)_x = 0;
        T(x0) = 320; -k*T_n = h*(T - 290) on x = x0 + 1; output flux = -T_x(x0)"""
    resistance = UNIT + np.clip(UNIT - at, 0, width) * (1 / k - 1)
    return Drawn(spec, {"x": origin + UNIT}, {"T": 320 - flux * resistance}, {"flux": flux})


@family
def narrow_source(draw):
    length, size = draw.scale("L"), draw.scale("U")
    at, width, strength = draw.uniform("c", 0.1, 0.9), draw.log("w", 1e-6, 1e-2), draw.log("q", 0.03, 10)
    text, first, second = draw.bump("(x/L - c)/w")

    def particular(x):
        return -(x**2) / 2 - strength * width * (second((x - at) / width) - second(-at / width))

    end, slope = draw.kind(("u(L) = 0", -particular(1.0)), ("u_x(L) = 0", 1 + strength * first((1 - at) / width)))
    spec = f"space x in [0, L]; field u; -L^2*u_xx = U*(1 + q/w*{text}); u(0) = 0; {end}"
    return Drawn(spec, {"x": length * UNIT}, {"u": size * (particular(UNIT) + slope * UNIT)})


@family
def conductivity_band(draw):
    """Kirchhoff's transform, the integral of k(u), is linear in x."""
    at, width, strength = draw.uniform("c", 0.2, 0.8), draw.log("w", 1e-3, 0.1), draw.log("q", 0.01, 0.3)
    text, first, _ = draw.bump("(u - c)/w", may_jump=False)

    def transform(u):
        return u + strength * (first((u - at) / width) - first(-at / width))

    u = elementwise.find_root(lambda u, x: transform(u) - x * transform(1.0), (0, 1), args=(UNIT,)).x
    spec = f"space x in [0, 1]; field u; ((1 + q/w*{text})*u_x)_x = 0; u(0) = 0; u(1) = 1"
    return Drawn(spec, {"x": UNIT}, {"u": u})


@family
def narrow_kernel(draw):
    """A Fredholm equation whose kernel has rank one."""
    at, width, gain = draw.uniform("c", 0.1, 0.9), draw.log("w", 1e-5, 0.03), draw.uniform("g", -3, 0.7)
    text, first, second = draw.bump("(s - c)/w")
    low, high = -at / width, (1 - at) / width
    area, moment = first(high) - first(low), first(high) - width * (second(high) - second(low))
    spec = f"space x in [0, 1]; field u; u = 1 + g*x*integral({text}/w*u(s), s, 0, 1)"
    return Drawn(spec, {"x": UNIT}, {"u": 1 + gain * UNIT * area / (1 - gain * moment)})


@family
def narrow_output(draw):
    """An output with a narrow weight, in space or in the field, or with a threshold."""
    size, at, width = draw.scale("U"), draw.uniform("c", 0.1, 0.9), draw.log("w", 1e-5, 1e-2)
    kind = draw.kind("space", "field", "threshold")
    text, first, _ = draw.bump("(x - c)/w" if kind == "space" else "(u/U - c)/w")
    # By parts. In the field, the variable is u/U = exp(x) - 1.
    end, weight, slope = (1, np.expm1, np.exp) if kind == "space" else (np.e - 1, lambda v: 1 / (1 + v), None)
    inner = integral(lambda v: first((v - at) / width) * (slope(v) if slope else -(weight(v) ** 2)), 0, end, at, width)
    value = weight(end) * first((end - at) / width) - weight(0) * first(-at / width) - inner
    output, value = {
        "space": (f"{text}/w*u/U", value),
        "field": (f"{text}/w", value),
        "threshold": ("if c < u/U < c + w then 1 else 0", np.log1p(width / (1 + at))),
    }[kind]
    spec = f"space x in [0, 1]; field u; u'' = u + U; u(0) = 0; u'(1) = e*U; output seen = integral({output})"
    return Drawn(spec, {"x": UNIT}, {"u": size * np.expm1(UNIT)}, {"seen": float(value)})


@family
def small_output(draw):
    """Up to seven digits below the field's size."""
    size, m = draw.scale("U"), draw.uniform("m", 5, 16)
    output, value = draw.kind(
        ("u(1)", 1 / np.cosh(m)),
        ("u(0.95) - u(1)", (np.cosh(m / 20) - 1) / np.cosh(m)),
        ("integral(u, x, 0.9, 1)", np.sinh(m / 10) / m / np.cosh(m)),
        ("u'(0.9)", -m * np.sinh(m / 10) / np.cosh(m)),
        ("u''(1)", m**2 / np.cosh(m)),
    )
    spec = f"space x in [0, 1]; field u; u'' = m^2*u; u(0) = U; u'(1) = 0; output small = {output}"
    return Drawn(spec, {"x": UNIT}, {"u": size * np.cosh(m * (1 - UNIT)) / np.cosh(m)}, {"small": size * value})


@family
def several_solutions(draw):
    """The stable solution on the side of the load: where u_t = u'' + f(u) comes to rest from zero."""
    length, size = draw.log("L", 1e-3, 1e3), draw.scale("U")
    rate, load = draw.uniform("r", 12, 80), draw.log("p", 1e-3, 1)
    text, source = draw.kind(
        ("r*u*(1 - u/U) + p*U", lambda u: rate * u * (1 - u) + load),
        ("r*U*sin(u/U) + p*U*cos(u/U)", lambda u: rate * np.sin(u) + load * np.cos(u)),
        ("r*(u - u^3/U^2) - p*U", lambda u: rate * (u - u**3) - load),
        ("r/23*U*exp(u/U)", lambda u: rate / 23 * np.exp(u)),
    )
    x = np.linspace(0, 1, 41)
    rest = solve_ivp(
        lambda _, u: np.diff(u, 2, prepend=0, append=0) * 40**2 + source(u), (0, 200), 0 * x[1:-1], "BDF", atol=1e-9
    )
    start = np.pad(rest.y[:, -1], 1)
    found = solve_bvp(
        lambda _, y: [y[1], -source(y[0])],
        lambda a, b: [a[0], b[0]],
        x,
        np.array([start, np.gradient(start, x)]),
        tol=1e-8,
        max_nodes=100_000,
    )
    assert found.success
    spec = f"space x in [0, L]; field u; L^2*u'' + {text} = 0; u = 0 on boundary"
    return Drawn(spec, {"x": length * UNIT}, {"u": size * found.sol(UNIT)[0]})


@family
def guessed_branch(draw):
    """Bratu's problem has two solutions in closed form, and a rough guess picks one."""
    load, (low, high) = draw.uniform("r", 0.5, 3.2), draw.kind((1.2, 20), (0, 1.2))
    root = brentq(lambda z: z - np.sqrt(load / 8) * np.cosh(z), low, high)
    draw.let("peak", 2 * np.log(np.cosh(root)) * draw.uniform("", 0.8, 1.2))
    spec = "space x in [0, 1]; field u; u'' + r*exp(u) = 0; u = 0 on boundary; guess u = peak*sin(pi*x)"
    return Drawn(spec, {"x": UNIT}, {"u": 2 * np.log(np.cosh(root) / np.cosh(root * (2 * UNIT - 1)))})


@family
def two_regions(draw):
    """A field for each of two rods or slabs, which meet through a contact conductance or perfectly."""
    at, k, source = draw.uniform("c", 0.2, 0.8), draw.log("k", 1e-3, 1e3), draw.scale("q")
    contact, jump = draw.kind(("a = b", 0), ("-a_x = h*(a - b)", at / draw.log("h", 0.1, 100)))
    across = draw.kind("", "", *[", y in [0, 1]; periodic y"] * 2)
    spec = f"""shape left = box(x = [0, c]); shape right = box(x = [c, 1]); space x in [0, 1]{across}; field a in left;
        field b in right; -lap(a) = q; k*lap(b) = 0; a_x = 0 on x = 0; b = 0 on x = 1; {contact} on left & right;
        a_x = k*b_x on left & right; output peak = a(0{", 0.5" * bool(across)})"""
    return Drawn(spec, outputs={"peak": source * (at**2 / 2 + jump + at * (1 - at) / k)})


@family
def plate(draw):
    """An anisotropic plate of any aspect, held at one side, with any kind of condition on the others."""
    width, size, aspect = draw.scale("L"), draw.scale("U"), draw.log("H", 0.03, 30)
    rate, waves, biot = draw.uniform("m", 0.5, 6), draw.let("n", draw.pick(1, 2, 3)), draw.log("Bi", 0.1, 100)
    sides, text, wave = draw.kind(
        ("periodic x", "cos", np.cos),
        ("u = 0 on x = 0 or x = L", "sin", np.sin),
        ("u_n = 0 on x = 0 or x = L", "cos", np.cos),
    )
    top, value, slope = draw.pick(("u", 1, 0), ("u_n", 0, 1), ("H*L*u_n + Bi*u", biot, 1))
    spec = f"""space x in [0, L], y in [0, H*L]; field u; (m/H)^2*u_xx + (2*pi*n)^2*u_yy = 0; {sides};
        u = U*{text}(2*pi*n*x/L) on y = 0; {top} = 0 on y = H*L"""
    x, y = draw.points(2)
    profile = value * np.sinh(rate * (1 - np.append(y, 0))) + slope * rate * np.cosh(rate * (1 - np.append(y, 0)))
    u = size * wave(2 * np.pi * waves * x) * profile[:-1] / profile[-1]
    return Drawn(spec, {"x": width * x, "y": aspect * width * y}, {"u": u})


@family
def ring(draw):
    """A pipe wall with a film outside, and a temperature inside that varies round it."""
    outer, bore, biot = draw.scale("R"), draw.uniform("a", 0.2, 0.8), draw.log("Bi", 0.1, 30)
    spec = """shape bore = disk([0, 0], a*R); space x, y in disk([0, 0], R) - bore; field T; lap(T) = 0;
        T = 1 + x/(a*R) on bore; R*T_n + Bi*T = 0 on rest; output heat = integral(T_n on bore)"""
    share, turn = draw.points(2)
    r, echo, flux = bore + (1 - bore) * share, (1 - biot) / (1 + biot), 1 / (1 / biot - np.log(bore))
    cos, sin = np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)
    values = flux * (1 / biot - np.log(r)) + cos * (1 / r + echo * r) / (1 / bore + echo * bore)
    return Drawn(spec, {"x": outer * r * cos, "y": outer * r * sin}, {"T": values}, {"heat": 2 * np.pi * flux})


@family
def hot_spot(draw):
    """A narrow Gaussian source in a plate. Its edges are held at the potential of that source."""
    a, b, width = draw.uniform("a", 0.3, 0.7), draw.uniform("b", 0.3, 0.7), draw.log("w", 2e-3, 0.05)
    spec = """space x, y in [0, 1]; field u; let r2 = (x - a)^2 + (y - b)^2; -lap(u) = 4/w^2*exp(-r2/w^2);
        u = -log(r2) on boundary"""
    x, y = draw.points(2)
    squared = (x - a) ** 2 + (y - b) ** 2
    return Drawn(spec, {"x": x, "y": y}, {"u": -np.log(squared) - exp1(squared / width**2)})
