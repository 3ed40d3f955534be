import threading
from dataclasses import replace

import numpy as np
import pytest

import pdesym
from pdesym.problem.record import Definition
from pdesym.rewriting import standard_form
from pdesym.rewriting.adjoint import adjoint_of
from pdesym.rewriting.optimality import held

ROD = "space x in [0, 1]; field T; T = 0 on boundary; "
HEATED = "space x in [0, 1]; field T, q; -T'' = q; T = 0 on boundary; "
TRACKING = HEATED + "minimise integral((T - sin(pi*x))^2 + q^2/100); "
SQUARE, DISK = "space x, y in [0, 1]; field u; ", "space x, y in disk([0, 0], 1); field u; "
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "spec",
    [
        "space x in [0, 1]; field u; ((1 + a*u^2)*u')' + u' = a; u(0) = a; u'(1) + a*u(1) = 1; minimise u(0.3)^2*u'(0)",
        "space x in [0, a]; field u; u'''' = x; u(0) = u'(0) = u''(a) = 0; u'''(a) = a; maximise integral(u''^2)",
        "space x in [0, 1]; field u; u'' = a*u - 1; u(0) = 1; u'(1) = 0; minimise integral(u^2, x, 0, 0.5)",
        "coordinates spherical; space r in [0, 1]; field u; lap(u) = a*u; u(1) = 1; minimise integral(u)",
        pytest.param(SQUARE + "lap(u) + a*u_xy/9 = 1; u = a*x*y on boundary; minimise integral(x*u^2)", marks=SLOW),
        pytest.param(
            DISK + "div((a + x^2)*grad(u)) = x - 1; (a + x^2)*u_n + a*u = 0 on boundary"
            "; minimise integral(u^2 on boundary)",
            marks=SLOW,
        ),
    ],
)
def test_the_adjoint_gives_the_gradient(parse, spec):
    problem = standard_form(parse(f"unknown a = 1; {spec}")).problem
    goal, adjoint = problem.optimisation, adjoint_of(problem)

    def value(problem, expression, a):
        problem = held(replace(problem, outputs=(Definition("v", expression),), optimisation=None), {"a": a})
        return pdesym.solve(problem, tol=1e-6 if len(problem.space) == 1 else 1e-4).summary.outputs["v"]

    above, below = (value(problem, goal.sign * goal.expression, a) for a in (1.005, 0.995))
    assert value(adjoint.problem, *adjoint.gradient.values(), 1) == pytest.approx((above - below) / 0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("spec", "best"),
    [
        (ROD + "unknown a = 0; -T'' = a; minimize integral((T - x*(1 - x))^2) + 1", 2),
        (
            "time t in [0, 1]; field y; unknown a = 1; y' = exp(9*a - 9) - 10*a; y(0) = 0; minimise y(1)",
            1 + np.log(10 / 9) / 9,
        ),
        (ROD + "unknown a = 0 in [-1, 1]; -T'' = a; maximize T(0.5)", 1),
        pytest.param(
            ROD + "unknown a = -1 in [-2, 2]; -T'' = (a^2 - 1)^2 + (a - 1)^2/8; minimise T(0.5) + 1", 1, marks=SLOW
        ),
        pytest.param(
            "space x in [0, 1]; field T; unknown a = 0.3; -T'' = 1; T(0) = a; T(1) = 1 - a; minimise max(T)",
            0.5,
            marks=SLOW,
        ),
        (
            "time t in [0, 60]; field y; unknown a = 1 in [0.1, 3]; y'' + 2*a*y' + y = 0; y(0) = 1; y'(0) = 0"
            "; minimise integral(y^2, t, 0, 60)",
            0.5,
        ),
        pytest.param(
            "time t in [0, 3]; field x, y; unknown a = 0.5 in [0.1, 1.4]; unknown T = 1"
            "; x' = cos(a); y'' = -1; x(0) = y(0) = 0; y'(0) = sin(a); y(T) = 0; maximise x(T)",
            np.pi / 4,
            marks=SLOW,
        ),
        pytest.param(
            "unknown a = 2 in [0.5, 10]; time t in [0, a]; field x, u; x'' = u; x(0) = x'(0) = x'(a) = 0"
            "; x(a) = 1; minimise a + integral(u^2, t, 0, a)",
            6**0.5,
            marks=SLOW,
        ),
        (
            "unknown a = 2; time t in [0, a]; field x, y, w; x' = cos(w); y' = sin(w)"
            "; x(0) = y(0) = 0; x(a) = y(a) = 1; minimise a; guess w = 0.5",
            2**0.5,
        ),
    ],
)
def test_the_best_unknown(solved, spec, best):
    summary = solved(spec).summary
    assert abs(summary.unknowns["a"] / best - 1) <= max(3 * summary.estimated_error, 1e-12)


@pytest.mark.parametrize(
    ("spec", "least"),
    [
        ("time t in [0, 1]; field x, u; x' = u; x(0) = 1; minimise integral(x^2 + u^2, t, 0, 1)", np.tanh(1)),
        ("space x in [0, 1]; field y; y = 0 on boundary; integral(y) = 1; minimise integral(y'^2)", 12),
        (TRACKING, np.pi**4 / (100 + np.pi**4) / 2),
        (
            "space x, y in [0, 1]; field u, q(y); lap(u) = 0; u_n = q on x = 1; u_n = 0 on x = 0; u = 0 on rest"
            "; minimise integral((u - sin(pi*y))^2 + q^2 on x = 1)",
            1 / (2 + 2 / (np.pi * np.tanh(np.pi)) ** 2),
        ),
    ],
)
def test_the_best_control(solved, spec, least):
    solution = solved(spec)
    assert solution.summary.outputs["objective"] == pytest.approx(least, rel=1e-4)
    assert (solution.summary.unknowns, solution.summary.notes) == ({}, [])


def test_a_saddle_is_no_optimum(parse):
    summary = pdesym.solve(parse(HEATED + "maximise integral(T^2 + T - q^2/1000)")).summary
    assert (summary.status, "no optimum" in summary.notes[0]) == ("not_converged", True)


def test_a_search_that_is_cut_short_is_not_converged(parse):
    stop, saved = threading.Event(), []
    problem = parse(ROD + "unknown a = 0; -T'' = a; minimise (T(0.5) - 1)^2 + 1")
    options = {"stop": stop, "checkpoint": saved.append, "checkpoint_every": 1e-9}
    first = pdesym.solve(problem, listener=lambda record: "objective" in record and stop.set(), **options)
    assert {run.summary.status for run in (first, *saved)} == {"not_converged"}
    assert saved
    assert pdesym.solve(problem, resume=first).summary.unknowns["a"] == pytest.approx(8, rel=1e-4)


@pytest.mark.parametrize(("size", "verdict"), [("100/(100 + pi^4)", "proved"), ("1", "refuted")])
def test_verdicts(parse, size, verdict):
    spec = TRACKING + f"exact T = {size}*sin(pi*x); exact q = {size}*pi^2*sin(pi*x)"
    assert pdesym.verify(parse(spec)).verdict == verdict


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (HEATED + "maximise integral(T)", "no bound"),
        (HEATED + "maximise integral((T - 1)^2 + q^2)", "no bound"),
        (ROD + "-T'' = 1; minimise T(0.5)", "nothing to choose"),
        (ROD + "-T'' = 1; minimise T", "one number"),
        pytest.param("space x in [0, 1]; unknown a = 1; field T; T = a; maximise T(0.5)", "goes to inf", marks=SLOW),
    ],
)
def test_misuse(refusal, spec, message):
    found = refusal(spec, solves=True)
    assert (found[0], message in found[1]) == (5, True)
