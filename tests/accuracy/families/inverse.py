"""Constants from readings. The true value is the best fit of the closed form, started at the value that made them."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import erf

from .drawing import Drawn, family


def _fitted(draw, spec, points, model, truths):
    """With no noise or with 1%. Each of `truths` is a value and the first guess at it."""
    made = np.array([value for value, _ in truths.values()])
    clean = model(*made)
    readings = clean + draw.pick(0, 0.01) * clean.std() * draw.rng.normal(size=len(clean))
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    shares = least_squares(lambda z: (model(*z * made) - readings) / clean.std(), 1 + 0 * made, "3-point", **tight).x
    guesses = "".join(f"; unknown {name} = {guess:.4g}" for name, (_, guess) in truths.items())
    files = {"readings": points | {"u": readings}}
    return Drawn(f'{spec}; data "readings.csv"{guesses}', unknowns=dict(zip(truths, shares * made)), files=files)


@family
def fitted_diffusivity(draw):
    length, span, size = draw.log("L", 1e-3, 1e3), draw.scale("T"), draw.scale("U")
    (x, t), value = draw.rng.random((2, 30)), draw.log("", 0.03, 0.3) * length**2 / span
    spec = "space x in [0, L]; time t in [0, T]; field u; u_t = D*u_xx; u = 0 on boundary; u(x, 0) = U*sin(pi*x/L)"

    def model(diffusivity):
        return size * np.exp(-diffusivity * (np.pi / length) ** 2 * span * t) * np.sin(np.pi * x)

    return _fitted(draw, spec, {"x": length * x, "t": span * t}, model, {"D": (value, value * draw.log("", 0.1, 10))})


@family
def fitted_frequency(draw):
    """The misfit has a local minimum for each cycle gained or lost."""
    span, t = draw.scale("T"), np.sort(draw.rng.random(40))
    value = draw.uniform("", 5, 25) / span
    spec = "time t in [0, T]; field u; u'' = -k*u; u(0) = 1; u'(0) = 0"
    truths = {"k": (value**2, value**2 * draw.log("", 0.1, 10))}
    return _fitted(draw, spec, {"t": span * t}, lambda k: np.cos(np.sqrt(k) * span * t), truths)


@family
def fitted_source(draw):
    """The place of a source, and for odd seeds its strength too."""
    width, x = draw.log("w", 0.02, 0.1), np.linspace(0.05, 0.95, 12)
    truths = {"c": (draw.uniform("", 0.15, 0.85), draw.uniform("", 0.1, 0.9))}
    strength, more = draw.kind(("1", {}), ("q", {"q": (draw.log("", 0.2, 5), 1)}))

    def model(at, q=1):
        z = (np.array([0, 1, *x]) - at) / width
        left, right, *inner = -q * width * (np.sqrt(np.pi) * z * erf(z) + np.exp(-(z**2))) / 2
        return inner - (left + (right - left) * x)

    spec = f"space x in [0, 1]; field u; -u'' = {strength}/w*exp(-((x - c)/w)^2); u = 0 on boundary"
    return _fitted(draw, spec, {"x": x}, model, truths | more)


@family
def fitted_growth(draw):
    span, size, t = draw.scale("T"), draw.scale("U"), np.linspace(0.05, 1, 20)
    made = {"r": draw.uniform("", 5, 12) / span, "K": size * draw.uniform("", 10, 50)}
    spec = "time t in [0, T]; field u; u' = r*u*(1 - u/K); u(0) = U"
    truths = {name: (value, value * draw.log("", 0.2, 5)) for name, value in made.items()}
    return _fitted(draw, spec, {"t": span * t}, lambda r, k: k / (1 + (k / size - 1) * np.exp(-r * span * t)), truths)
