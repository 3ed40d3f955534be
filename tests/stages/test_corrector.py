import numpy as np
import pytest

import pdesym
from pdesym.models.corrected import Corrected
from pdesym.resources import shipped
from pdesym.stages import resolve

SYSTEM = "time t in [0, 2]\nfield u, v, w\nu' = v\nu' + v' = v - u\nw = u*v\nu(0) = 1\nv(0) = 0"
WAVE = "space x in [0, pi]\ntime t in [0, 2]\nfield u\nu_tt = u_xx\nu = 0 on boundary\nu(x, 0) = 0\nu_t(x, 0) = sin(x)"
BACKWARD = "time t in [0, 2]\nfield u\nu' = u\nu(2) = 1"
TIMES = np.linspace(0, 2, 11)[:, None]
CASES = {
    "system": (SYSTEM, TIMES, lambda p: np.cos(p[:, 0])),
    "wave": (WAVE, np.hstack([1 + TIMES / 3, TIMES]), lambda p: np.sin(p[:, 0]) * np.sin(p[:, 1])),
    "backward": (BACKWARD, TIMES, lambda p: np.exp(p[:, 0] - 2)),
}


@pytest.mark.parametrize("case", CASES)
def test_measured_orders_are_one_and_four(case):
    text, points, truth = CASES[case]
    problem = pdesym.parse(text)
    predictor = pdesym.solve(problem, tol=1e-11).models[0]
    for method, order in (("euler", 1), ("rk4", 4)):
        values = [Corrected(problem, predictor, dt, method).values(1, points)[0].numpy() for dt in (0.1, 0.05)]
        coarse, fine = (np.abs(v - truth(points)).max() for v in values)
        assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


def test_any_point_and_any_derivative_can_be_read():
    problem = pdesym.parse(WAVE)
    corrected = Corrected(problem, pdesym.solve(problem, tol=1e-10).models[0], 0.01, "rk4")
    points, u, (x, t) = (
        np.random.default_rng(0).uniform(*problem.bounds, (20, 2)),
        problem.fields[0].function,
        problem.symbols,
    )
    found = corrected.evaluate(problem, [u, u.diff(x), u.diff(t), u.diff(t, 2)], points).numpy()
    (sx, st), (cx, ct) = np.sin(points.T), np.cos(points.T)
    np.testing.assert_allclose(found, [sx * st, cx * st, sx * ct, -sx * st], atol=1e-7)


def test_a_good_predictor_is_kept():
    summary = pdesym.solve(pdesym.parse(SYSTEM), stages=["corrector(dt = 0.5, method = euler)"]).summary
    report = summary.stages["corrector"]
    assert report["kept"] == "predictor"
    assert summary.estimated_error == report["estimate_before"] < 1e-4 < 0.1 < report["estimate_after"]


def test_a_drifting_predictor_is_corrected_and_stored(tmp_path):
    problem = pdesym.parse("time t in [0, 1]\nfield u\nu' = cos(3*t) - u/100\nu(0) = 1")
    solution = pdesym.solve(problem, stages=["corrector"], optimiser="adam", steps=5, hidden=(6,))
    report = solution.summary.stages["corrector"]
    assert report["kept"] == "corrected"
    assert report["estimate_after"] < report["estimate_before"] / 3
    solution.save(tmp_path / "run", pictures=False)
    truth = pdesym.solve(problem)(t=0.77)["u"]
    assert pdesym.load_run(tmp_path / "run")(t=0.77)["u"] == solution(t=0.77)["u"] == pytest.approx(truth, abs=3e-3)


@pytest.mark.parametrize(
    "problem",
    [
        lambda: pdesym.load(shipped("specs") / "helmholtz.pde"),
        lambda: pdesym.parse("time t in [0, 1]\nfield u\nu'' = -u\nu(0) = 0\nu(1) = 1"),
        lambda: pdesym.parse("time t in [0, 1]\nfield u\nu'^3 + u' = u\nu(0) = 1"),
    ],
    ids=["steady", "two-point", "implicit"],
)
def test_what_it_cannot_correct_is_refused_before_training(problem):
    with pytest.raises(pdesym.SpecError, match="the corrector cannot apply"):
        resolve(problem(), ["corrector"])
