"""Of several steady solutions, a stable one is returned, or the one nearest a guess."""

from dataclasses import replace
from math import inf, pi

import numpy as np
import pytest
from scipy.integrate import solve_bvp
from scipy.optimize import brentq
from scipy.special import ellipk

from pdesym.methods.collocation.steady import Steady

ROD = "space x in [0, 1]; field u; u = 0 on boundary; output a = u(0.5); "


def middle(source, height):
    """u'' + source(u) = 0 with u = 0 at both ends, from a hump of this height."""
    x = np.linspace(0, 1, 200)
    start = height * np.array([np.sin(pi * x), pi * np.cos(pi * x)])
    found = solve_bvp(lambda x, y: [y[1], -source(y[0])], lambda a, b: [a[0], b[0]], x, start, tol=1e-8, max_nodes=9999)
    assert found.success
    return found.sol(0.5)[0]


@pytest.mark.parametrize(
    ("equation", "source", "height"),
    [
        ("u'' + 15*sin(u) + 0.01 = 0", lambda u: 15 * np.sin(u) + 0.01, 2),
        ("u'' + 15*sin(u) - 0.01 = 0", lambda u: 15 * np.sin(u) - 0.01, -2),
        ("u'' + 120*u*(1 - u) + 0.3 = 0", lambda u: 120 * u * (1 - u) + 0.3, 1.2),
        ("-u''/60 = u - u^3 + 1e-3", lambda u: 60 * (u - u**3 + 1e-3), 1.2),
        ("u'' + 30*u*(1 - u) = 0", lambda u: 30 * u * (1 - u), 1),
        ("u'' + 3*exp(u) = 0", lambda u: 3 * np.exp(u), 0),
    ],
)
def test_the_stable_solution_is_found(solve, equation, source, height):
    summary = solve(ROD + equation).summary
    assert (summary.status, summary.stability) == ("converged", "stable")
    assert summary.outputs["a"] == pytest.approx(middle(source, height), rel=3e-4)


def test_a_perfect_column_buckles(solve):
    m = brentq(lambda m: 2 * ellipk(m) - 20**0.5, 0, 0.999)
    summary = solve(ROD + "u'' + 20*sin(u) = 0").summary
    assert abs(summary.outputs["a"]) == pytest.approx(2 * np.arcsin(m**0.5), rel=3e-4)


def test_a_population_in_two_dimensions_is_positive(solve):
    text = "space x, y in [0, 1]; field u; lap(u) + 40*u*(1 - u) + 0.1 = 0; u = 0 on boundary"
    solution = solve(text, tol=1e-3)
    assert (solution.summary.status, solution.summary.stability) == ("converged", "stable")
    assert solution(x=0.5, y=0.5)["u"] > 0.5


@pytest.mark.parametrize("network", ["auto", "tanh"])
def test_a_guess_asks_for_the_solution_nearest_to_it(solve, network):
    summary = solve(ROD + "u'' + 2*exp(u) = 0; guess u = 3*sin(pi*x)", tol=1e-3, network=network).summary
    assert summary.status == "converged"
    assert summary.outputs["a"] == pytest.approx(middle(lambda u: 2 * np.exp(u), 3), rel=2e-3)
    assert network != "auto" or summary.stability == "unstable"


def test_past_a_hopf_point_the_steady_solution_is_returned_as_unstable(solve):
    text = (
        "space x in [0, 1]; field u, v; u''/100 + 1 - 4*u + u^2*v = 0; v''/100 + 3*u - u^2*v = 0;"
        "u = 1 on boundary; v = 3 on boundary; output a = v(0.3)"
    )
    summary = solve(text).summary
    assert (summary.status, summary.stability) == ("converged", "unstable")
    assert summary.outputs["a"] == pytest.approx(3)
    # The Brusselator's Jacobian has the eigenvalues 1/2 +- i sqrt(3)/2, and diffusion takes pi^2/100 from them.
    assert "at the rate 0.401, oscillating at the angular frequency 0.866" in summary.notes[-1]


def test_a_guess_that_cannot_matter_is_noted(solve):
    assert "no effect" in solve(ROD + "u'' = 1; guess u = x").summary.notes[0]


def test_where_newtons_method_is_lost_its_iterate_does_not_decide_the_relaxation(solve, monkeypatch):
    def lost(self, fit, reference):
        """Fields at which the conductivity has no one sign."""
        monkeypatch.undo()
        wild = fit.network.at(0 * fit.network.theta)
        wild.coefficients[0, 0, 1] = 1e6
        return replace(self.compare(fit, reference), models=(wild,), hidden=inf)

    monkeypatch.setattr(Steady, "compare", lost)
    solution = solve(ROD + "((1 + u)*u')' + 12 = 0")
    assert "relaxing" in {record["activity"] for record in solution.history if "residual" in record}
    assert solution.summary.status == "converged"
    assert solution.summary.outputs["a"] == pytest.approx(1, rel=1e-4)  # u + u^2/2 = 6 x (1 - x)
