"""Perceptrons that choose their own size, points and time slabs."""

import threading

import numpy as np
import pytest

CASES = {
    "short waves": (
        "space x, y in [0, 1]; field u; manufacture f; -lap(u) = f; u = exact(u) on boundary;"
        "exact u = sin(19*x)*exp(y)",
        1e-5,
    ),
    "a system": (
        "space x in [0, 1]; field u, v; manufacture f, g; u'' + u*v = f; v' - u = g; u = exact(u) on boundary;"
        "v(0) = 1; exact u = log(2 + x); exact v = 1/(1 + 4*x^2)",
        1e-6,
    ),
    "two materials": (
        "space x in [0, 1]; field u; ((if x < 0.5 then 1 else 4)*u')' = 0; u(0) = 0; u(1) = 0.625;"
        "exact u = if x < 0.5 then x else 0.375 + x/4",
        1e-5,
    ),
    "growth from near zero": (
        "time t in [0, 9]; field u; u' = u*(1 - u); u(0) = 1/1001; exact u = 1/(1 + 1000*exp(-t))",
        1e-4,
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_the_tolerance_is_met_and_the_estimate_holds(solve, kind):
    text, tol = CASES[kind]
    summary = solve(text, network="mlp", tol=tol).summary
    assert summary.status == "converged"
    assert summary.exact_error < 2 * summary.estimated_error


def test_the_estimate_covers_a_faint_short_wave_that_grows(solve):
    """No pass holds the wave, so the passes agree. Two of them show that."""
    text = (
        "space x in [0, pi]; time t in [0, 1]; field u; let g = 19.14; let a = 1.529e-9;"
        "u_t = -g*(u_xxxx/8^4 + 2*u_xx/8^2) - g/10*u; u = 0 on boundary; u_xx = 0 on boundary;"
        "u(x, 0) = sin(x) + a*sin(8*x); exact u = exp(g*(2/8^2 - 1/8^4 - 0.1)*t)*sin(x) + a*exp(0.9*g*t)*sin(8*x)"
    )
    stop, passes = threading.Event(), []

    def listener(record):
        passes.append("estimate" in record)
        if sum(passes) == 2:
            stop.set()

    summary = solve(text, network="mlp", tol=1e-3, stop=stop, listener=listener).summary
    assert summary.exact_error < summary.estimated_error
    assert "waves shorter" in summary.notes[0]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_leader_that_gains_by_costly_steps_does_not_keep_its_rival_waiting(solve, seed):
    """Sines keep gaining on a boundary layer, but need hundreds of neurons."""
    text = "space x in [0, 1]; field u; u''/100 + u' = 0; u = exact(u) on boundary; exact u = 1 - exp(-100*x)"
    records = []
    summary = solve(text, network="mlp", tol=1e-4, seed=seed, listener=records.append).summary
    assert summary.exact_error < 1e-4
    assert max(record.get("parameters", 0) for record in records) < 1000


def test_many_coordinates_go_to_a_perceptron_unless_polynomials_will_do(solve):
    names = [f"x{i}" for i in range(12)]
    text = f"space {', '.join(names)} in [0, 1]; field u; let s = ({' + '.join(names)})/3; manufacture f;"
    text += "lap(u) = f; u = exact(u) on boundary; exact u = "
    ridge, square = (solve(text + formula, tol=1e-3).summary for formula in ("cos(2*s)", "s^2"))
    assert ("network" in ridge.network, "polynomials" in square.network) == (True, True)
    assert max(ridge.exact_error, square.exact_error) < 1e-3


def test_a_perceptron_relaxes_to_the_stable_solution(solve):
    text = "space x in [0, 1]; field u; u'' + 20*u*(1 - u) + 0.1 = 0; u = 0 on boundary"
    found = solve(text, network="mlp", tol=1e-3)
    assert (found.summary.status, found.summary.stability) == ("converged", "stable")
    assert found(x=0.5)["u"] == pytest.approx(0.600314248, rel=2e-3)


def test_an_unknown_is_fitted_to_noisy_readings(solve, tmp_path):
    t = np.linspace(0, 1, 80)
    u = np.exp(-2 * t) + 0.003 * np.random.default_rng(0).normal(size=len(t))
    (tmp_path / "d.csv").write_text("t,u\n" + "\n".join(f"{a},{b}" for a, b in zip(t, u)))
    text = 'time t in [0, 1]; field u; unknown k = 1; u\' = -k*u; u(0) = 1; data "d.csv"'
    found, expected = (solve(text, network=network, tol=1e-3).summary for network in ("mlp", "chebyshev"))
    assert found.status == "converged"
    assert found.unknowns["k"] == pytest.approx(expected.unknowns["k"], rel=2e-3)
