"""The benchmark problems and their true solutions.

Coordinates are ordered space first, time last. Dirichlet data are zero. `source` and `initial` take an array module
(numpy, torch or jax.numpy). For pdesym, each problem is the shipped spec of its name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import pi, sqrt

import numpy as np

NU = 0.01 / pi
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
}
