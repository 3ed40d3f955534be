import numpy as np
import pytest
from scipy.optimize import curve_fit

import pdesym

ROD = """
space x in [0, 1]
time t in [0, 1]
field u
unknown D = 1
data "probes.csv"
u_t = D*u_xx
u = 0 on boundary
u(x, 0) = sin(pi*x)
"""


def with_data(text, **columns):
    rows = "\n".join(",".join(map(repr, row)) for row in np.column_stack(list(columns.values())).tolist())
    return pdesym.parse(text, files={"probes.csv": f"{','.join(columns)}\n{rows}".encode()})


def rod(points, diffusivity):
    return np.exp(-diffusivity * np.pi**2 * points[1]) * np.sin(np.pi * points[0])


def test_twenty_noise_draws_match_nonlinear_regression_and_cover_the_truth():
    covered = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, t = points = rng.random((2, 300))
        u = rod(points, 0.13) + rng.normal(0, 0.01, 300)
        summary = pdesym.solve(with_data(ROD, x=x, t=t, u=u), tol=1e-4).summary
        (best,), ((variance,),) = curve_fit(rod, points, u, [0.1])
        assert summary.status == "converged"
        assert summary.unknowns["D"] == pytest.approx(best, rel=3e-4)
        assert summary.standard_errors["D"] == pytest.approx(variance**0.5, rel=0.02)
        covered += abs(summary.unknowns["D"] - 0.13) < 2 * summary.standard_errors["D"]
    assert covered >= 17


@pytest.mark.parametrize(("rate", "guess"), [(3e-9, "1e-7"), (2e7, "1e5"), (2e-4, "1"), (500, "1"), (2, "0")])
def test_unknowns_of_any_magnitude(rate, guess):
    t = np.linspace(0, 2 / rate, 30)
    text = f'time t in [0, {t[-1]:.17g}]\nfield u\nunknown k = {guess}\ndata "probes.csv"\nu\' = -k*u\nu(0) = 5'
    summary = pdesym.solve(with_data(text, t=t, u=5 * np.exp(-rate * t)), tol=1e-6).summary
    assert summary.status == "converged"
    assert summary.unknowns["k"] == pytest.approx(rate, rel=1e-6)


def test_an_unknown_that_is_zero_converges():
    t = np.linspace(0, 2, 30)
    text = 'time t in [0, 2]\nfield u\nunknown k = 1\nunknown c = 1\ndata "probes.csv"\nu\' = c - k*u\nu(0) = 5'
    summary = pdesym.solve(with_data(text, t=t, u=5 * np.exp(-3 * t))).summary
    assert summary.status == "converged"
    assert summary.unknowns == pytest.approx({"k": 3, "c": 0}, abs=1e-6)


def test_unknowns_that_the_data_cannot_tell_apart_are_named():
    t = np.linspace(0, 2, 30)
    text = 'time t in [0, 2]\nfield u\nunknown a = 1\nunknown b = 2\nunknown c = 1\ndata "probes.csv"\n'
    text += "u' = -a*b*u\nu(0) = c"
    summary = pdesym.solve(with_data(text, t=t, u=5 * np.exp(-3 * t))).summary
    assert summary.status == "not_converged"
    assert [name for name, error in summary.standard_errors.items() if error is None] == ["a", "b"]
    assert "do not determine a, b" in summary.notes[0]


def test_an_unknown_can_be_set_by_an_extra_condition():
    summary = pdesym.solve(
        pdesym.parse("time t in [0, 1]\nfield u\nunknown k = 1\nu' = k*u\nu(0) = 1\nu(1) = 9")
    ).summary
    assert summary.unknowns["k"] == pytest.approx(np.log(9), rel=1e-6)


def write_readings(path, x, u):
    path.write_text("x,u\n" + "\n".join(f"{a!r},{b!r}" for a, b in zip(x.tolist(), u.tolist())))


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_local_minimum_is_left(solve, tmp_path, noise):
    x = np.linspace(0.01, 1, 60)
    write_readings(tmp_path / "d.csv", x, np.sin(17 * x) + noise * np.random.default_rng(0).normal(size=len(x)))
    solution = solve('space x in [0, 1]; field u; unknown k = 2; u\' = k*cos(k*x); u(0) = 0; data "d.csv"')
    assert solution.summary.status == "converged"
    assert solution.summary.unknowns["k"] == pytest.approx(17, rel=1e-3)
    assert "trying other starts" in {record["activity"] for record in solution.history}


def test_a_model_that_cannot_meet_the_readings_is_not_converged(solve, tmp_path):
    x = np.linspace(0, 1, 50)
    write_readings(tmp_path / "d.csv", x, np.sin(np.pi * x) * (1 + x))
    summary = solve("space x in [0, 1]; field u; unknown q = 1; -u'' = q; u = 0 on boundary; data \"d.csv\"").summary
    assert summary.status == "not_converged"
    assert "a pattern that noise does not make" in summary.notes[0]
