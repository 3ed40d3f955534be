"""How a family is declared, and how one of its problems is drawn and written as a case for `calibrate.py`."""

import json
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.integrate import quad, solve_ivp
from scipy.special import erf

FAMILIES = {}
UNIT = (np.arange(400) + 0.5) / 400


def family(function):
    FAMILIES[function.__name__] = function
    return function


@dataclass(frozen=True)
class Drawn:
    """`spec` has `;` between its statements. `points` and `fields` hold arrays, and `files` columns, by name."""

    spec: str
    points: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    unknowns: dict = field(default_factory=dict)
    eigenvalues: list = field(default_factory=list)
    files: dict = field(default_factory=dict)


class Draw:
    """Random numbers of four digits. Each that is given a name becomes a `let` line of the spec."""

    def __init__(self, name, seed):
        self.rng, self.seed, self.lets = np.random.default_rng([seed, *name.encode()]), seed, {}

    def let(self, name, value):
        value = float(f"{value:.4g}")
        if name:
            self.lets[name] = value
        return value

    def uniform(self, name, low, high):
        return self.let(name, self.rng.uniform(low, high))

    def log(self, name, low, high, signed=False):
        return self.let(name, np.exp(self.rng.uniform(*np.log([low, high]))) * (self.pick(-1, 1) if signed else 1))

    def scale(self, name):
        return self.log(name, 1e-6, 1e6)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def kind(self, *options):
        """Successive seeds take each option in turn."""
        return options[self.seed % len(options)]

    def points(self, count):
        return self.rng.random((count, len(UNIT)))

    def bump(self, z, may_jump=True):
        """A peak of unit width and area: its text at `z`, and its first and second antiderivatives from far left."""
        shapes = (
            (
                f"exp(-({z})^2)/sqrt(pi)",
                lambda s: (1 + erf(s)) / 2,
                lambda s: s * (1 + erf(s)) / 2 + np.exp(-(s**2)) / (2 * np.sqrt(np.pi)),
            ),
            (f"sech({z})^2/2", lambda s: (1 + np.tanh(s)) / 2, lambda s: np.logaddexp(0, 2 * s) / 2),
            (
                f"1/(pi*(1 + ({z})^2))",
                lambda s: 0.5 + np.arctan(s) / np.pi,
                lambda s: s / 2 + (s * np.arctan(s) - np.log1p(s**2) / 2) / np.pi,
            ),
            (
                f"(if abs({z}) < 1/2 then 1 else 0)",
                lambda s: np.clip(s + 0.5, 0, 1),
                lambda s: np.where(s > 0.5, s, np.clip(s + 0.5, 0, 1) ** 2 / 2),
            ),
            (
                f"max(0, 1 - abs({z}))",
                lambda s: np.where(s > 0, 1 - np.clip(1 - s, 0, 1) ** 2 / 2, np.clip(1 + s, 0, 1) ** 2 / 2),
                lambda s: np.maximum(s, 0) + np.clip(1 - np.abs(s), 0, 1) ** 3 / 6,
            ),
        )
        return self.pick(*(shape for shape in shapes if may_jump or "if" not in shape[0]))


def integral(function, low, high, peak, width):
    """Of a function with a narrow feature, in pieces that grow away from it."""
    offsets = width * 2.0 ** np.arange(-1, 40)
    ends = np.unique(np.clip([*(peak - offsets), peak, *(peak + offsets)], low, high))
    return sum(quad(function, a, b, epsabs=1e-14, epsrel=1e-11)[0] for a, b in pairwise(ends))


def march(slope, start, times, method="DOP853"):
    return solve_ivp(slope, (0, times[-1]), start, method, times, rtol=1e-12, atol=1e-14).y


def write(name, seed, folder):
    """Write `folder/name/seed.pde`, with its reference and its data, and return its path."""
    draw, path = Draw(name, seed), folder / name / f"{seed}.pde"
    drawn = FAMILIES[name](draw)
    expect = {"error": 1e-4, "seconds": 20, "floor": 1e-8, "fields": list(drawn.fields)}
    expect |= {kind: getattr(drawn, kind) for kind in ("outputs", "unknowns", "eigenvalues")}
    lines = [f"# expect {json.dumps({key: value for key, value in expect.items() if value})}"]
    lines += [f"let {key} = {value!r}" for key, value in draw.lets.items()]
    lines += [line.strip() for line in drawn.spec.split(";")]
    lines += [f"option modes = {len(drawn.eigenvalues)}"] * (len(drawn.eigenvalues) > 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines).replace('.csv"', f'{seed}.csv"') + "\n")
    tables = {f"{stem}{seed}": columns for stem, columns in drawn.files.items()}
    for stem, columns in (tables | {f"{seed}.ref": drawn.points | drawn.fields}).items():
        if columns:
            rows = np.column_stack(list(columns.values()))
            np.savetxt(path.with_name(f"{stem}.csv"), rows, "%.17g", ",", header=",".join(columns), comments="")
    return path
