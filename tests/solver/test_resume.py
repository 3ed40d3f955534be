"""A solve that is cut short keeps what it has and no more, and a resume only adds to it."""

import math
import threading

import numpy as np
import pytest

import pdesym
from pdesym.methods.collocation.steady import Steady

SPRING = "time t in [0, 300]; field u; u'' + u^3 + u = 0; u(0) = 1; u'(0) = 0; output last = u(300)"
ROD = "space x in [0, 1]; field u; u'' = 30*sin(40*x); u = 0 on boundary"


def stopping_after(fits):
    stop, seen = threading.Event(), []

    def listener(record):
        seen.extend([record] * ("residual" in record or "time" in record))
        if len(seen) >= fits:
            stop.set()

    return {"stop": stop, "listener": listener}


def test_past_a_blow_up_nothing_has_a_value(solve, cli):
    text = "time t in [0, 2]; field u; u' = u^2; u(0) = 1; output late = u(1.5); output early = u(0.5);"
    solution = solve(text + "output high = if u(1.5) > 9 then 1 else 0; output sum = integral(u, t, 0, 2)", tol=1e-2)
    assert solution.summary.outputs == {"late": None, "early": pytest.approx(2, rel=1e-2), "high": None, "sum": None}
    assert solution.summary.reach["t"] == pytest.approx([0, 1], abs=1e-3)
    assert np.isnan([solution(t=1.5)["u"], solution.evaluate("sign(u)", t=1.5)]).all()
    solution.save("run")
    for done in (cli("eval", "run", "--grid", "t=[0.5,1.5]"), cli("export", "run", "u.csv"), cli("plot", "run")):
        assert done.status == 0
        assert "only t from 0 to" in done.err
    assert cli("eval", "run", "--grid", "t=[0.5,1.5]").table["u"].isna().tolist() == [False, True]
    cli("export", "run", "u.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("u.onnx")
    assert np.isnan(session.run(None, {"t": np.array([0.5, 1.5])})[0]).tolist() == [False, True]


@pytest.mark.parametrize("method", ["auto", "collocation"])
def test_each_resume_reaches_further(solve, method):
    solution, reaches = None, [0.0]
    for _ in range(3):
        solution = solve(SPRING, resume=solution, method=method, **stopping_after(14 if method == "collocation" else 3))
        reaches.append(solution.summary.reach["t"][1])
        assert solution.summary.outputs["last"] is None
    assert (np.diff(reaches) > 5).all()
    assert solve(SPRING, resume=solution, max_time=1e-3).summary.reach == solution.summary.reach
    whole = solve(SPRING, resume=solution, tol=1e-2)
    assert whole.summary.status == "converged"
    assert whole.evaluate("u'^2 + u^2 + u^4/2", t=300) == pytest.approx(1.5, rel=1e-2)


def test_another_problem_cannot_be_resumed(solve):
    with pytest.raises(pdesym.PdesymError, match="another problem"):
        solve(ROD.replace("30", "31"), resume=solve(ROD))


@pytest.mark.parametrize("settings", [{"steps": 2}, {"steps": 2, "tol": 1e-15}, {"tol": 1e-12, "max_time": 1e-3}])
def test_a_resume_never_gives_anything_worse(solve, settings):
    first = solve(ROD + "; guess u = x")
    again = solve(ROD + "; guess u = x", resume=first, **settings)
    assert again.summary.estimated_error == first.summary.estimated_error
    assert again(x=0.3) == first(x=0.3)
    assert again.summary.notes[-1:] == first.summary.notes


def test_a_failure_inside_the_solver_leaves_the_best_solution(solve, monkeypatch):
    def fail(*arguments):
        raise MemoryError("no room")

    monkeypatch.setattr(Steady, "enriched", fail)
    solution = solve(ROD)
    assert solution.summary.status == "not_converged"
    assert "MemoryError: no room" in solution.summary.notes[0]
    assert solution(x=0.3)["u"] == pytest.approx(30 / 1600 * (0.3 * math.sin(40) - math.sin(12)), rel=1e-2)


def test_an_interrupt_is_passed_on_with_the_best_solution(solve):
    def listener(record):
        if "estimate" in record:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        solve(ROD, listener=listener)
    assert np.isfinite(caught.value.solution(x=0.3)["u"])


def test_more_time_is_advised_only_when_it_ran_out(solve):
    assert "--max-time" in solve(SPRING, max_time=0.2).summary.notes[0]
    assert "--max-time" not in solve(ROD, tol=1e-15).summary.notes[0]
    assert "`memory`" in solve(ROD, tol=1e-9, memory=1e-5).summary.notes[0]


def test_a_resume_stays_on_the_branch_that_was_found(solve):
    text = "space x in [0, 1]; field u; u''/100 + u - u^3 = 0; u = 0 on boundary"
    first = solve(text, tol=1e-3)
    again = solve(text, resume=first, tol=1e-10)
    assert (again.summary.status, again.summary.stability) == ("converged", "stable")
    assert again(x=0.5)["u"] == pytest.approx(first(x=0.5)["u"], rel=1e-3)
    assert abs(again(x=0.5)["u"]) > 0.9
