"""Greatest values, and outputs that are curves."""

import numpy as np
import pytest

import pdesym

L_SHAPE = "space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 2], y = [0, 2]); field T; "


def test_extrema_and_their_places(solved):
    lines = "output top = max(u); output low = min(u on y = 1); output spread = max(u) - min(u)"
    summary = solved(f"space x, y in [0, 1]; field u; u = sin(3*x)*(1 + y) - x; {lines}").summary
    x = np.arccos(1 / 6) / 3
    top, low = 2 * np.sin(3 * x) - x, 2 * np.sin(3) - 1
    assert summary.outputs == pytest.approx({"top": top, "low": low, "spread": top + 1 - np.sin(3)}, rel=1e-5)
    assert summary.locations == {
        "top": pytest.approx({"x": x, "y": 1}, abs=1e-3),
        "low": pytest.approx({"x": 1, "y": 1}),
    }


def test_a_narrow_peak_beats_a_broad_one(solved):
    spec = "space x in [0, 1]; field u; u = sin(pi*x) + exp(-((x - 0.1)/1e-4)^2); output top = max(u)"
    assert solved(spec).summary.outputs["top"] == pytest.approx(1 + np.sin(0.1 * np.pi), rel=1e-4)


def test_a_peak_on_a_curved_wall(solved):
    spec = "space x, y in disk([0, 0], 1); field u; lap(u) = 0; u = 3*x + 4*y on boundary; output top = max(u)"
    summary = solved(spec).summary
    assert (summary.outputs["top"], summary.locations["top"]["x"]) == pytest.approx((5, 0.6), rel=1e-2)
    assert summary.outputs["top"] == pytest.approx(5, rel=1e-4)


def test_a_peak_in_a_mapped_range_is_where_the_spec_has_it(solved):
    spec = "space x in [0, inf]; field u; u' = exp(-x) - u; u(0) = 0; output top = max(u)"
    assert solved(spec).summary.locations["top"]["x"] == pytest.approx(1, rel=1e-2)


@pytest.mark.slow
def test_a_peak_in_an_inclusion(solved):
    material = "let k = if x^2 + y^2 < 1/4 then 10 else 1; -div(k*grad(T)) = 4; T = 0 on boundary; output top = max(T)"
    solution = solved(f"space x, y in disk([0, 0], 1); field T; {material}", method="collocation", tol=1e-3)
    assert solution.summary.outputs["top"] == pytest.approx(0.775, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("tol", [1e-1, 1e-3])
def test_a_peak_that_diverges_is_not_converged(parse, tol):
    problem = parse(L_SHAPE + "-lap(T) = 1; T = 0 on boundary; output steepest = max(abs(grad(T)))")
    assert pdesym.solve(problem, tol=tol, max_time=30).summary.status == "not_converged"


def test_a_curve_over_a_param(solved, tmp_path):
    solution = solved(
        "space x in [0, 1]; param a in [1, 2]; field T; -T_xx = a; T = 0 on boundary; output top = max(T)"
    )
    curve = solution.summary.curves["top"]
    assert curve["top"] == pytest.approx(np.array(curve["a"]) / 8, rel=1e-6)
    solution.save(tmp_path / "drawn")
    assert (tmp_path / "drawn/figure.png").exists()
