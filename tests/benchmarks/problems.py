"""The benchmark problems and their true solutions.

Coordinates are ordered space first, time last. Dirichlet data are zero. `source` and `initial` take an array module
(numpy, torch or jax.numpy). For pdesym, a problem with no `spec` is the shipped spec of its name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import pi, sqrt

import numpy as np

NU = 0.01 / pi
DIFFUSIVITY = 0.005
DDR_NETWORK = (30, 30, 30)
DDR_POINTS = {"interior": 2000, "boundary": 400, "initial": 200}
"""The DDR-PINN paper's network and points for wave2d."""
UNTIMED_STEPS = 100


@dataclass(frozen=True)
class Problem:
    space: tuple[tuple[float, float], ...]
    t_end: float | None
    digits: int
    """The target error is 10^-digits."""
    exact: Callable
    source: Callable | None = None
    initial: Callable | None = None
    spec: str | None = None

    @property
    def bounds(self):
        """The lower and upper corner of the box."""
        return np.array(self.space + (((0.0, self.t_end),) if self.t_end else ())).T

    @property
    def levels(self):
        """The error levels, down to the target."""
        return [f"1e-{k}" for k in range(2, self.digits + 1)]

    @property
    def target(self):
        return float(self.levels[-1])

    @cached_property
    def points(self):
        """Where every solver's error is measured."""
        low, high = self.bounds
        return np.random.default_rng(12345).uniform(low, high, (5000, len(low)))

    @cached_property
    def truth(self):
        return self.exact(*self.points.T)

    def error(self, values):
        """Relative L2, of the values at `points`."""
        return float(np.linalg.norm(np.ravel(values) - self.truth) / np.linalg.norm(self.truth))


def burgers_exact(x, t):
    """The Cole-Hopf solution, integrated by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(120)
    foot = x[:, None] - np.sqrt(4 * NU * t[:, None]) * nodes
    log_kernel = -np.cos(pi * foot) / (2 * pi * NU)
    kernel = weights * np.exp(log_kernel - log_kernel.max(axis=1, keepdims=True))
    return -(np.sin(pi * foot) * kernel).sum(axis=1) / kernel.sum(axis=1)


def wave_exact(x, y, t):
    in_time = np.sin(pi * t / sqrt(2)) - np.sin(sqrt(2) * pi * t) / 2
    return 2 / (3 * pi**2) * np.sin(pi * x) * np.sin(pi * y) * in_time


def bump_source(_, x, y):
    a, b, across, up = x - 0.2, y + 0.1, 1 - x**2, 1 - y**2
    q = 1 + 10 * (a**2 + b**2)
    return -2 * (across + up) / q + 80 * (x * a * up + y * b * across) / q**2 + 40 * across * up * (q - 2) / q**3


PULSE = f"""
space x in [-1.5, 1.5]
time t in [0, 1]
field u
u_t + u_x = {DIFFUSIVITY}*u_xx
u = 0 on boundary
u(x, 0) = exp(-(x + 0.5)^2/(4*{DIFFUSIVITY}))
"""
BUMP = """
space x, y in [-1, 1]
field u
let q = 1 + 10*((x - 0.2)^2 + (y + 0.1)^2)
lap(u) = lap((1 - x^2)*(1 - y^2)/q)
u = 0 on boundary
"""

PROBLEMS = {
    # u_t - u_xx = source
    "diffusion": Problem(
        space=((-1.0, 1.0),),
        t_end=1.0,
        digits=7,
        exact=lambda x, t: np.exp(-t) * np.sin(pi * x),
        source=lambda m, x, t: (pi**2 - 1) * m.exp(-t) * m.sin(pi * x),
        initial=lambda m, x: m.sin(pi * x),
    ),
    # u_tt - u_xx - u_yy = source, with u_t = 0 at t = 0
    "wave2d": Problem(
        space=((0.0, 1.0), (0.0, 1.0)),
        t_end=2 * sqrt(2),
        digits=4,
        exact=wave_exact,
        source=lambda m, x, y, t: m.sin(pi * x) * m.sin(pi * y) * m.sin(pi * t / sqrt(2)),
        initial=lambda m, x, y: 0 * x,
    ),
    # u_t + u u_x - NU u_xx = 0
    "burgers": Problem(
        space=((-1.0, 1.0),),
        t_end=1.0,
        digits=3,
        exact=burgers_exact,
        initial=lambda m, x: -m.sin(pi * x),
    ),
    # u_xx + u_yy + u = source
    "helmholtz": Problem(
        space=((-1.0, 1.0), (-1.0, 1.0)),
        t_end=None,
        digits=6,
        exact=lambda x, y: np.sin(pi * x) * np.sin(4 * pi * y),
        source=lambda m, x, y: (1 - 17 * pi**2) * m.sin(pi * x) * m.sin(4 * pi * y),
    ),
    # u_t + u_x - DIFFUSIVITY u_xx = 0. The Gaussian is below 1e-10 at both ends.
    "pulse": Problem(
        space=((-1.5, 1.5),),
        t_end=1.0,
        digits=4,
        exact=lambda x, t: np.exp(-((x + 0.5 - t) ** 2) / (4 * DIFFUSIVITY * (1 + t))) / np.sqrt(1 + t),
        initial=lambda m, x: m.exp(-((x + 0.5) ** 2) / (4 * DIFFUSIVITY)),
        spec=PULSE,
    ),
    # u_xx + u_yy = source
    "bump": Problem(
        space=((-1.0, 1.0), (-1.0, 1.0)),
        t_end=None,
        digits=4,
        exact=lambda x, y: (1 - x**2) * (1 - y**2) / (1 + 10 * ((x - 0.2) ** 2 + (y + 0.1) ** 2)),
        source=bump_source,
        spec=BUMP,
    ),
}
