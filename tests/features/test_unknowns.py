"""Unknowns that are complex, bounded or a place; and fields that are fitted."""

import numpy as np
import pytest

import pdesym

WAVE = "time t in [0, 10]; field y; y'' = -y; y(0) = 0; y'(0) = 1; y(T) = 0; "


def test_a_complex_unknown(solved):
    spec = "space x in [0, 1]; complex field u; complex unknown Z = 1; u' = I*u; u(0) = Z; u(1) = 2"
    assert solved(spec).summary.unknowns == pytest.approx({"Z_re": 2 * np.cos(1), "Z_im": -2 * np.sin(1)}, rel=1e-6)


@pytest.mark.parametrize(("line", "root"), [("unknown T = 3", np.pi), ("unknown T = 4.5 in [4.4, 7]", 2 * np.pi)])
def test_the_guess_and_the_bounds_pick_a_root(solved, line, root):
    assert solved(WAVE + line).summary.unknowns["T"] == pytest.approx(root, rel=1e-4)


def test_an_unknown_limit(solved):
    spec = "space x in [0, 3]; field u; unknown m = 1; u' = -u; u(0) = 1; integral(u(s), s, 0, m) = 1/2"
    assert solved(spec).summary.unknowns["m"] == pytest.approx(np.log(2), rel=1e-4)


def test_no_root_in_range(parse):
    summary = pdesym.solve(parse(WAVE + "unknown T = 4.5 in [4, 5]")).summary
    assert (summary.status, "T in its range" in summary.notes[0]) == ("not_converged", True)
    assert pdesym.verify(parse(WAVE + "unknown T = 4.5 in [4, 5]; exact y = sin(t); exact T = pi")).verdict == "refuted"


def test_a_fit_stops_at_a_bound(solved, tmp_path):
    t = np.linspace(0, 1, 9)
    np.savetxt(tmp_path / "y.csv", np.c_[t, 1 + 2 * t], delimiter=",", header="t,y", comments="")
    spec = 'time t in [0, 1]; field y; unknown a = 1 in [0, 1.5]; unknown b = 0; data "y.csv"; y\' = a; y(0) = b'
    summary = solved(spec).summary
    assert summary.unknowns == pytest.approx({"a": 1.5, "b": 1.25}, rel=1e-4)
    assert any("a is held at an end" in note for note in summary.notes)


def test_a_fitted_field_is_the_smoothing_spline_of_greatest_likelihood(solved, tmp_path):
    """With u = f and a penalty on f', the fit is the mean of a Brownian motion that has a free level."""
    x = np.sort((rng := np.random.default_rng(0)).random(40))
    y = np.sin(4 * x) + 0.05 * rng.normal(size=len(x))
    np.savetxt(tmp_path / "u.csv", np.c_[x, y], delimiter=",", header="x,u", comments="")
    solution = solved('space x in [0, 1]; field u, f; data "u.csv"; u = f; regularise f\'')
    found, steps = solution.summary.regularisation, np.diff(np.eye(len(x)), axis=0)
    penalty = steps.T @ (steps / np.diff(x)[:, None])

    def fitted(weight):
        return np.linalg.solve(np.eye(len(x)) + len(x) * weight * penalty, y)

    def deviance(weight):
        volume = np.linalg.slogdet(np.eye(len(x)) + len(x) * weight * penalty)[1]
        return (len(x) - 1) * np.log(y @ (y - fitted(weight)) / weight) + volume

    assert 1 / 2 < found["weight"] / min(np.geomspace(1e-6, 1, 200), key=deviance) < 2
    assert solution(x=x)["f"] == pytest.approx(fitted(found["weight"]), abs=0.02)
    assert found["noise"] == pytest.approx(0.05, rel=0.4)
    assert 0.01 < found["uncertainty"] < 0.2


@pytest.mark.parametrize(
    ("spec", "line"),
    [("space x in [0, 1]; field u; u = 1; regularise u'", 4), (WAVE + "unknown T = 1 in [2, 3]", 7)],
)
def test_misuse(refusal, spec, line):
    assert refusal(spec)[0] == line
