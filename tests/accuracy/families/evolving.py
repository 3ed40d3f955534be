"""Problems in time."""

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq, elementwise

from .drawing import UNIT, Drawn, family, integral, march


def _modes(draw, numbers):
    """Conditions on [0, L], and for these modes their wavenumbers times L, and their shape as text and function."""
    biot = draw.log("Bi", 0.1, 30)
    cooled = [brentq(lambda z: z * np.sin(z) - biot * np.cos(z), (n - 1) * np.pi, (n - 0.5) * np.pi) for n in numbers]
    return draw.pick(
        ("u = 0 on boundary", np.pi * numbers, "sin", np.sin),
        ("u_n = 0 on boundary", np.pi * numbers, "cos", np.cos),
        ("periodic x", 2 * np.pi * numbers, "sin", np.sin),
        ("u_x(0, t) = 0; L*u_x(L, t) + Bi*u(L, t) = 0", np.array(cooled), "cos", np.cos),
    )


@family
def heat(draw):
    length, span, size = draw.scale("L"), draw.scale("T"), draw.scale("U")
    fourier, share = draw.log("Fo", 1e-3, 3), draw.uniform("a", -1, 1)
    ends, (low, high), text, shape = _modes(draw, np.array([1, draw.pick(2, 3, 5)]))
    spec = f"""space x in [0, L]; time t in [0, T]; field u; u_t = Fo*L^2/T*u_xx; {ends};
        u(x, 0) = U*({text}({low}*x/L) + a*{text}({high}*x/L))"""
    x, t = draw.points(2)
    u = sum(weight * shape(k * x) * np.exp(-fourier * k**2 * t) for weight, k in ((1, low), (share, high)))
    return Drawn(spec, {"x": length * x, "t": span * t}, {"u": size * u})


@family
def wave(draw):
    length, span, size = draw.scale("L"), draw.scale("T"), draw.scale("U")
    courant, damping = draw.uniform("C", 0.3, 2), draw.log("d", 0.01, 3)
    ends, (k,), text, shape = _modes(draw, np.array([draw.pick(1, 2)]))
    spec = f"""space x in [0, L]; time t in [0, T]; field u; u_tt + 2*d/T*u_t = (C*L/T)^2*u_xx; {ends};
        u(x, 0) = 0; u_t(x, 0) = U/T*{text}({k}*x/L)"""
    (x, t), frequency = draw.points(2), np.emath.sqrt((courant * k) ** 2 - damping**2)
    u = shape(k * x) * np.exp(-damping * t) * (np.sin(frequency * t) / frequency).real
    return Drawn(spec, {"x": length * x, "t": span * t}, {"u": size * u})


@family
def front(draw):
    """A travelling front of Burgers' equation."""
    speed, width = draw.uniform("c", -0.5, 0.5), draw.log("w", 0.03, 0.3)
    spec = """space x in [-1, 1]; time t in [0, 1]; field u; let g = c - tanh((x - c*t)/w);
        u_t + u*u_x = w/2*u_xx; u = g on boundary; u = g on t = 0"""
    x, t = draw.points(2)
    return Drawn(spec, {"x": 2 * x - 1, "t": t}, {"u": speed - np.tanh((2 * x - 1 - speed * t) / width)})


@family
def growing_mode(draw):
    """A tiny part of the initial data grows to matter: the lowest mode, or a high one that a fourth order selects."""
    seed, (x, t) = draw.log("a", 1e-9, 1e-3), draw.points(2)
    growth = draw.let("g", np.log(draw.log("", 0.1, 10) / seed))
    n = draw.let("n", draw.pick(3, 5, 8))
    lines, large, small, decay = draw.kind(
        ("u_t = g/3*(u_xx + 4*u); u = 0 on boundary", 2, 1, 0),
        ("u_t = -g*(u_xxxx/n^4 + 2*u_xx/n^2) - g/10*u; u = 0 on boundary; u_xx = 0 on boundary", 1, n, None),
    )
    if decay is None:
        decay, growth = growth * (1 / n**4 - 2 / n**2 + 0.1), 0.9 * growth
    spec = f"space x in [0, pi]; time t in [0, 1]; field u; {lines}; u(x, 0) = sin({large}*x) + a*sin({small}*x)"
    u = np.exp(-decay * t) * np.sin(large * np.pi * x) + seed * np.exp(growth * t) * np.sin(small * np.pi * x)
    return Drawn(spec, {"x": np.pi * x, "t": t}, {"u": u})


@family
def dormant(draw):
    """An ODE whose solution is tiny for a while, and then as large as it ever is."""
    span, size, depth = draw.scale("T"), draw.scale("U"), draw.uniform("g", 5, 25)
    lines, u = draw.kind(
        ("T*u' = 2*g*u*(1 - u/U); u(0) = U/(1 + exp(g))", 1 / (1 + np.exp(depth * (1 - 2 * UNIT)))),
        ("T*u' = 4*g*(2*t/T - 1)*u; u(0) = U", np.exp(4 * depth * UNIT * (UNIT - 1))),
        ("T^2*u'' = g^2*u; u(0) = U*exp(-g); u'(0) = 0", np.exp(-depth) * np.cosh(depth * UNIT)),
    )
    return Drawn(f"time t in [0, T]; field u; {lines}", {"t": span * UNIT}, {"u": size * u})


@family
def oscillator(draw):
    """Duffing's, forced too weakly for chaos, or van der Pol's."""
    span, size, cycles = draw.scale("T"), draw.scale("U"), draw.uniform("n", 5, 40)
    a, b = draw.log("a", 0.1, 3), draw.uniform("b", 0.5, 2)
    text, force = draw.kind(
        ("U*cos(b*t/T)/5 - u - a*u^3/U^2 - T*u'/5", lambda t, u, v: np.cos(b * t) / 5 - u - a * u**3 - v / 5),
        ("a*(1 - (u/U)^2)*T*u' - b*u", lambda _, u, v: a * (1 - u**2) * v - b * u),
    )
    u = march(lambda t, y: [y[1], force(t, *y)], [1, 0], cycles * UNIT)[0]
    spec = f"time t in [0, n*T]; field u; T^2*u'' = {text}; u(0) = U; u'(0) = 0"
    return Drawn(spec, {"t": cycles * span * UNIT}, {"u": size * u})


@family
def decay_chain(draw):
    """Stiff, with a short-lived member whose amount is an output."""
    a, b, size = draw.log("a", 0.3, 5), draw.log("b", 10, 1e6), draw.scale("U")
    spec = """time t in [0, 1]; field p, q, r; p' = -a*p; q' = a*p - b*q; r' = b*q; p(0) = U; q(0) = 0; r(0) = 0;
        output left = q(1)"""
    p, q = np.exp(-a * UNIT), a / (b - a) * (np.exp(-a * UNIT) - np.exp(-b * UNIT))
    left = size * a / (b - a) * (np.exp(-a) - np.exp(-b))
    return Drawn(spec, {"t": UNIT}, {"p": size * p, "r": size * (1 - p - q)}, {"left": left})


@family
def repeated_pulses(draw):
    """Each pulse adds the same amount, which then decays. In a rod they heat its lowest mode."""
    _, count, rate = draw.scale("P"), draw.let("n", draw.pick(3, 6, 12)), draw.log("k", 0.05, 1)
    at, width = draw.uniform("c", 0.2, 0.8), draw.log("w", 3e-4, 1e-2)
    text, pulse = draw.kind(
        ("exp((cos(2*pi*z) - 1)/(2*pi*w)^2)", lambda z: np.exp(-2 * (np.sin(np.pi * z) / (2 * np.pi * width)) ** 2)),
        ("(if cos(2*pi*z) > cos(2*pi*w) then 1 else 0)", lambda z: float(abs(z) < width)),
        ("1/(1 + (sin(pi*z)/(pi*w))^4)", lambda z: 1 / (1 + (np.sin(np.pi * z) / (np.pi * width)) ** 4)),
    )
    each = integral(lambda t: np.exp(rate * (t - 1)) * (1 + pulse(t - at) / width), 0, 1, at, width)
    final = each * np.exp(-rate * np.arange(count)).sum()
    ode = "field u; P*u' = g - k*u; u(0) = 0; output final = u(n*P)"
    rod = """space x in [0, pi]; field u; P*u_t = k*u_xx + g*sin(x); u = 0 on boundary; u(x, 0) = 0;
        output final = u(pi/2, n*P)"""
    spec = f"time t in [0, n*P]; let z = t/P - c; let g = 1 + {text}/w; {draw.pick(ode, ode, rod)}"
    return Drawn(spec, outputs={"final": final})


@family
def latent_heat(draw):
    """A heat capacity with a narrow peak. The enthalpy grows evenly."""
    span, at, width = draw.scale("P"), draw.uniform("c", 300, 340), draw.log("w", 1e-3, 1)
    latent, (text, first, _) = draw.uniform("q", 2, 40), draw.bump("(T - c)/w")

    def excess(value, t):
        return value - 290 + latent * (first((value - at) / width) - first((290 - at) / width)) - 100 * t

    values = elementwise.find_root(excess, (289, 391), args=(np.append(UNIT, 1),)).x
    spec = f"time t in [0, P]; field T; (1 + q/w*{text})*T' = 100/P; T(0) = 290; output rise = T(P) - 290"
    return Drawn(spec, {"t": span * UNIT}, {"T": values[:-1]}, {"rise": values[-1] - 290})


@family
def short_memory(draw):
    """A Volterra equation with an exponential kernel is a pair of ODEs."""
    rate, width = draw.uniform("k", -2, 4), draw.log("w", 1e-4, 0.3)
    spec = "time t in [0, 1]; field u; u' = -k*integral(exp((s - t)/w)/w*u(s), s, 0, t); u(0) = 1"
    matrix = np.array([[0, -rate], [1 / width, -1 / width]])
    return Drawn(spec, {"t": UNIT}, {"u": expm(matrix * UNIT[:, None, None])[:, 0, 0]})


@family
def logged_input(draw):
    """A tank fed from a table: levels with sudden changes between them, or dense rows of a smooth wave."""
    span, size, rate = draw.scale("T"), draw.scale("U"), draw.log("k", 0.3, 10)
    if draw.kind(True, False):
        switches = np.sort(draw.rng.choice(np.arange(1, 997), draw.pick(2, 4, 8), replace=False)) / 997
        levels = draw.rng.choice([0, 0.3, 1], len(switches) + 1) + (np.arange(len(switches) + 1) == 1)
        rows, values = np.array([0, *(switches[:, None] + [-1e-6, 1e-6]).ravel(), 1]), levels.repeat(2)
        u = -np.expm1(-rate * np.maximum(UNIT[:, None] - [0, *switches], 0)) @ np.diff(levels, prepend=0)
    else:
        frequency, rows = draw.uniform("", 2, 20), np.linspace(0, 1, 1001)
        values = np.sin(frequency * rows)
        u = (rate * (np.exp(1j * frequency * UNIT) - np.exp(-rate * UNIT)) / (rate + 1j * frequency)).imag
    spec = """time t in [0, T]; field u; let g(t) = table("log.csv"); T*u' = k*(g(t) - u); u(0) = 0"""
    return Drawn(spec, {"t": span * UNIT}, {"u": size * u}, files={"log": {"t": span * rows, "g": size * values}})
