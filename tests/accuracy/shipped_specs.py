"""The true error of a solution of a shipped spec. Those without `exact` lines have independent values here."""

import math
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, curve_fit
from scipy.special import j0, j1, jn_zeros

from pdesym.resources import shipped

HERE = Path(__file__).parent


def sampled(path):
    def values(solution):
        table = np.genfromtxt(HERE / f"{path}.ref.csv", delimiter=",", names=True)
        found = solution({c.name: table[c.name] for c in solution.problem.coordinates})
        return [(found[name], table[name]) for name in table.dtype.names if name in found]

    return values


def inverse_diffusivity(solution):
    x, t, u = np.loadtxt(shipped("specs") / "inverse_diffusivity.csv", delimiter=",", skiprows=1).T
    best = curve_fit(lambda _, d: np.exp(-d * np.pi**2 * t) * np.sin(np.pi * x), x, u, [0.1])[0]
    return [(solution.summary.unknowns["D"], best[0])]


def measured_inlet(solution):
    """The table is of t^2 exp(-t)."""
    t = np.linspace(0, 5, 50)
    return [(solution(t=t)["c"], t**3 * np.exp(-t) / 3)]


def quenched_bar(solution):
    """The Bessel series for a Biot number of one."""
    ends = zip([0, *jn_zeros(1, 4)], jn_zeros(0, 5))
    k = np.array([brentq(lambda k: k * j1(k) - j0(k), *pair) for pair in ends])
    terms = 800 * 2 * j1(k) / (k * (j0(k) ** 2 + j1(k) ** 2)) * np.exp(-(k**2) * 30 * 60 / (7850 * 600 * 0.02**2))
    released, outputs = 7850 * 600 * np.pi * 0.02**2 * (800 - terms @ (2 * j1(k) / k)), solution.summary.outputs
    return [(outputs["centre"], 320 + terms.sum()), (outputs["released"], released)]


def best_fin(solution):
    """With b = m L, the heat goes as tanh(b) / b^(1/3)."""
    b = brentq(lambda b: np.sinh(2 * b) - 6 * b, 1, 2)
    return [(solution.summary.unknowns["L"], (b**2 * 200 * 1e-4 / 50) ** (1 / 3))]


def bouncing_ball(solution):
    times = np.sqrt(20 / 9.81) * np.cumsum([1, *(2 * 0.9 ** np.arange(1, 4))])
    return [(np.array([firing["time"] for firing in solution.summary.events]), times)]


def delayed_feedback(solution):
    """By the method of steps."""
    return [(solution.summary.outputs["last"], sum((k - 11) ** k / math.factorial(k) for k in range(11)))]


def freezing_lake(solution):
    """Neumann's solution."""
    rate = brentq(lambda b: np.sqrt(np.pi) * b * np.exp(b**2) * math.erf(b) - 2100 * 10 / 334e3, 0, 1)
    return [(solution.summary.outputs["thickness"], 2 * rate * np.sqrt(2.2 / (917 * 2100) * 86400))]


def pin_fin(solution):
    m = np.sqrt(4 * 25 / (200 * 0.004))
    return [(solution.summary.outputs["heat"], 200 * np.pi * 0.002**2 * m * 60 * np.tanh(0.05 * m))]


def rayleigh(f):
    """The conductivity of a square array of holes that take up this part of the area."""
    return 1 - 2 * f / (1 + f - 0.305827 * f**4)


def output(name, value):
    return lambda solution: [(solution.summary.outputs[name], value)]


BY_NGSOLVE = {  # From references/parts.py. The solids are good to 2e-4.
    "electromagnet": output("gap", 0.149188),
    "heat_sink": output("rise", 42.622),
    "lifting_lug": output("sway", 6.2039e-5),
    "silencer": output("loss_dB", 18.50785),
    "tuning_fork": output("hertz", 311.7774),
}
PAIRS = BY_NGSOLVE | {
    "allen_cahn": sampled("known/allen_cahn"),
    "best_fin": best_fin,
    "blasius": output("shear", 0.332057336215),
    "bouncing_ball": bouncing_ball,
    "burgers": sampled("known/burgers"),
    "burgers_inviscid": sampled("known/burgers_inviscid"),
    "cavity": sampled("shipped/cavity"),  # The velocity, good to 1e-5.
    "convection": sampled("../benchmarks/dynamics/convection_rolls"),
    "cooled_block": output("carried", 5e6 * 0.005 * 0.002),  # All that is made.
    "delayed_feedback": delayed_feedback,
    "drum": lambda solution: [(solution.summary.eigenvalues[0], jn_zeros(0, 1)[0] ** 2)],
    "four_holes": sampled("shipped/four_holes"),  # A multipole series.
    "freezing_lake": freezing_lake,
    "hidden_source": output("middle", 15),  # The noise leaves 1e-3 of that.
    "inverse_diffusivity": inverse_diffusivity,
    # By conformal mapping, the corner of a long bent strip resists as 1 - 2 ln(2)/pi squares. Good to 1e-4 here.
    "l_shape": output("flow", 1 / (3 - 2 * np.log(2) / np.pi)),
    "measured_inlet": measured_inlet,
    "perforated_plate": output("conductivity", rayleigh(np.pi / 16)),
    "pin_fin": pin_fin,
    "quenched_bar": quenched_bar,
    "round_inclusion": sampled("fresh/round_inclusion"),
    "sod": lambda solution: zip(solution.summary.outputs.values(), (0.30313, 0.92745)),  # The exact Riemann solution.
}


def true_error(name, solution):
    if solution.problem.exact:
        return solution.summary.exact_error
    return np.max([np.linalg.norm(found - true) / np.linalg.norm(true) for found, true in PAIRS[name](solution)])
