"""Finite volumes against exact Riemann solutions, characteristics and conserved totals."""

import threading

import numpy as np
import pytest
from scipy.optimize import brentq

import pdesym
from pdesym.errors import UnsupportedError
from pdesym.resources import shipped

from . import riemann

LINE = "space x in [-1, 1]; time t in [0, 0.4];"
ROD = "space x in [0, 1]; time t in [0, 1]; field u;"


def step(name, left, right):
    return f"{name}(x, 0) = (if x < 0 then {left} else {right});"


def tube(left, right):
    gas = "field rho, m, E; let p = 0.4*(E - m^2/(2*rho)); rho_t + m_x = 0; m_t + (m^2/rho + p)_x = 0;"
    states = [(rho, rho * u, p / 0.4 + rho * u**2 / 2) for rho, u, p in (left, right)]
    text = LINE + gas + "E_t + ((E + p)*m/rho)_x = 0;" + "".join(map(step, ("rho", "m", "E"), *states))
    return text, lambda x, t: riemann.euler(left, right, x / t)


def dam(depth):
    text = "field h, m; h_t + m_x = 0; m_t + (m^2/h + h^2/2)_x = 0; m(x, 0) = 0; m = 0 on boundary;"
    return LINE + text + step("h", 1, depth), lambda x, t: riemann.dam_break(1, depth, x / t)


def scalar(formula, flux, left, right):
    text = f"field u; u_t + ({formula})_x = 0; u_x = 0 on boundary;"
    return LINE + text + step("u", left, right), lambda x, t: riemann.scalar(flux, left, right, x / t)


def behind(delay):
    """What has entered as 1 + t, after this time on its way."""
    return lambda x, t: [(1 + t - delay(x)) * (t > delay(x))]


EXACT = {
    "Lax": tube((0.445, 0.349, 0.882), (0.5, 0, 0.143)),
    "near vacuum": tube((1, -1.5, 0.1), (1, 1.5, 0.1)),
    "dry bed": dam(0),
    "transonic": scalar("u^2/2", lambda u: u**2 / 2, -1, 2),
    "Buckley-Leverett": scalar("u^2/(u^2 + (1 - u)^2/4)", lambda u: u**2 / (u**2 + (1 - u) ** 2 / 4), 1, 0),
    # Kurganov, Petrova and Popov's, on which sharp limiters converge to another weak solution.
    "inflection": scalar(
        "if u < 0.5 then u*(1 - u) else 2*u^2 - 2*u + 3/4",
        lambda u: np.where(u < 0.5, u * (1 - u), 2 * u**2 - 2 * u + 3 / 4),
        0,
        1,
    ),
    "speed that jumps": (
        ROD + "u_t + (if x < 0.4 then 1 else 0.5)*u_x = 0; u(x, 0) = 0; u(0, t) = 1 + t",
        behind(lambda x: x + (x - 0.4).clip(0)),
    ),
    "narrow source": (
        ROD + "u_t + u_x = exp(-((x - 0.3123)/1e-4)^2)/(1e-4*sqrt(pi)); u(x, 0) = 0; u(0, t) = 1",
        lambda x, t: [1.0 * (x < t) + (x > 0.3123) * (x - 0.3123 < t)],
    ),
    "ends tied at the outflow": (
        ROD + "u_t + u_x = 0; u(x, 0) = 1; u(1, t) = 2*u(0, t)",
        lambda x, t: [np.where(x < t, 0.5, 1)],
    ),
    "sound at a wall": (
        LINE + "field p, v; p_t + 8*v_x = 0; v_t + 8*p_x = 0; p(x, 0) = 0; v(x, 0) = 0; p(-1, t) = 1; v(1, t) = 0",
        lambda x, t: [1.0 * (8 * t > 1 + x) + sign * (8 * t > 3 - x) for sign in (1, -1)],
    ),
    "Langmuir": (
        ROD + "(u + 2*u/(1 + u))_t + u_x = 0; u(x, 0) = 1; u(0, t) = 0",
        lambda x, t: [(np.sqrt(2 * x / (t - x).clip(1e-9)) - 1).clip(0, 1)],
    ),
    "viscous front": (
        LINE + "field u; u_t + (u^2/2)_x = 0.01*u_xx; u(x, 0) = (1 - tanh(x/0.04))/2; u(-1, t) = 1; u_x(1, t) = 0;"
        "option method = volumes",
        lambda x, t: [(1 - np.tanh((x - t / 2) / 0.04)) / 2],
    ),
}


def l1_error(solution, exact):
    x, times = np.linspace(*solution.problem.bounds, 2001)[:, 0], np.linspace(*solution.problem.bounds, 25)[1::2, 1]
    found = np.array([[*solution(x=x, t=t + 0 * x).values()] for t in times])
    true = np.array([exact(x, t) for t in times])
    gaps, sizes = (np.linalg.norm(np.abs(table).mean(2), axis=0) for table in (found - true, true))
    return (gaps / sizes).max()


@pytest.mark.parametrize("name", EXACT)
def test_the_estimate_is_the_error_in_l1(solve, name):
    text, exact = EXACT[name]
    summary = (solution := solve(text, tol=4e-2)).summary
    assert (summary.status, summary.method) == ("converged", "volumes")
    assert l1_error(solution, exact) < 1.3 * summary.estimated_error
    assert any("L1" in note for note in summary.notes)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXACT)
def test_the_estimate_holds_on_fine_grids(solve, name):
    solution = solve(EXACT[name][0], tol=3e-3)
    assert l1_error(solution, EXACT[name][1]) < 1.3 * solution.summary.estimated_error < 4e-3


def test_sod_in_primitive_fields_has_its_plateau_and_no_ripples(tmp_path):
    pdesym.solve(pdesym.load(shipped("specs") / "sod.pde"), tol=3e-2).save(tmp_path / "run", pictures=False)
    solution, x = pdesym.load_run(tmp_path / "run"), np.linspace(0, 1, 999)
    assert [*solution.summary.outputs.values()] == pytest.approx([0.30313, 0.92745], rel=1e-3)
    assert np.abs(np.diff(solution(x=x, t=0.2 + 0 * x)["rho"])).sum() == pytest.approx(0.875, rel=1e-2)
    # In the fan u = (5/6) (c + (x - 1/2)/t).
    slopes = [float(solution.evaluate(name, x=0.38, t=0.19)) for name in ("u_x", "u_t")]
    assert slopes == pytest.approx([5 / 6 / 0.19, 0.1 / 0.19**2], rel=0.05)


def test_walls_are_all_that_a_gas_needs():
    assert not [n for n in pdesym.check(pdesym.load(shipped("specs") / "sod.pde")).notes if "lacks" in n.message]


def test_walls_keep_the_water_and_the_depth_stays_positive(solve):
    solution = solve(dam(0)[0].replace("0.4]", "1]") + "output water = (integral(h))(t = 1)", tol=0.1)
    x, t = np.random.default_rng(0).random((2, 5000))
    assert solution.summary.outputs["water"] == pytest.approx(1, abs=1e-13)
    assert solution(x=2 * x - 1, t=t)["h"].min() >= 0


def test_a_sphere_keeps_its_mass(solve):
    text = "space r in [0, 1]; coordinates spherical; time t in [0, 0.5]; field u; u_t + div([r*u, 0, 0]) = 0;"
    text += "u(r, 0) = (if r < 0.4 then 1 else 0); output mass = (integral(u))(t = 0.5); output centre = u(0, 0.5)"
    assert [*solve(text, tol=0.1).summary.outputs.values()] == pytest.approx([0.256 * np.pi / 3, np.exp(-1.5)], 1e-3)


def test_a_square_is_carried_across_a_plane_within_its_bounds(solve):
    text = "space x, y in [0, 1]; time t in [0, 0.3]; field u; u_t + u_x - u_y/2 = 0; periodic x; u(x, 1, t) = 0;"
    square = "if abs(x - t - 0.4) < 0.25 and abs(y + t/2 - 0.5) < 0.25 then 1 else 0"
    solution = solve(text + f"exact u = {square}; u(x, y, 0) = exact(u)", tol=0.3)
    assert solution.summary.exact_error < solution.summary.estimated_error < 0.3
    u = solution(dict(zip("xyt", np.random.default_rng(0).random((3, 5000)) * [[1], [1], [0.3]])))["u"]
    assert (u.min(), u.max()) == pytest.approx((0, 1), abs=1e-7)


def test_a_shock_that_forms_takes_volumes_and_a_smooth_wave_does_not(solve):
    text = LINE + "field u; periodic x; u_t + (u^2/2)_x = 0; u(x, 0) = -{}*sin(pi*x); output a = u(0.1, 0.4)"
    for height, tol in ((2, 1e-2), (0.25, 1e-6)):
        summary = solve(text.format(height), tol=tol).summary
        foot = brentq(lambda x, height=height: x - 0.4 * height * np.sin(np.pi * x) - 0.1, 0.1, 1)
        assert (summary.method == "volumes", summary.status) == (height == 2, "converged")
        assert summary.outputs["a"] == pytest.approx(-height * np.sin(np.pi * foot), rel=tol)


def test_births_and_exits_are_tied_to_the_ages(solve):
    """Until the first that are born reach the fertile ages, B = 1.371 exp(-t/2)."""
    text = "space a in [0, 3]; time t in [0, 1]; field n; field B(t), D(t); n_t + n_a = -n/2; n(a, 0) = 1; D(0) = 0;"
    text += (
        "B = integral(n(s, t), s, 1.2, 2.571); n(0, t) = B; D' = n(3, t) + B; output D1 = D(1); output y = n(0.5, 1)"
    )
    outputs = solve(text, tol=1e-2).summary.outputs
    assert [*outputs.values()] == pytest.approx([2.371 * 2 * (1 - np.exp(-0.5)), 1.371 * np.exp(-0.5)], rel=1e-4)


def test_a_pulse_between_steps_enters(solve):
    text = ROD + "u_t + u_x/2 = 0; u(x, 0) = 0; u(0, t) = 1 + 100*exp(-((t - 0.3123)/1e-4)^2);"
    mass = solve(text + "output mass = (integral(u))(t = 1)", tol=0.1).summary.outputs["mass"]
    assert mass == pytest.approx((1 + np.sqrt(np.pi) / 100) / 2, rel=1e-4)


@pytest.mark.parametrize(("initial", "inflow"), [("sin(3001*x)/5", "1"), ("0", "1 + sin(3001*t)/5")])
def test_ripples_that_every_pass_wipes_out_are_not_taken_for_flat(solve, initial, inflow):
    text = ROD + f"u_t + u_x = 0; u(x, 0) = 2 + {initial}; u(0, t) = {inflow}"
    assert solve(text, tol=3e-2, max_time=0.7).summary.status == "not_converged"


def test_a_resumed_pass_goes_on_where_it_stopped(solve):
    text, exact = dam(0.1)
    stop = threading.Event()
    listener = lambda record: stop.set() if record.get("time", 0) > 0.2 and record["step"] > 12 else None  # noqa: E731
    first = solve(text, tol=4e-2, stop=stop, listener=listener)
    assert 0.2 < first.summary.reach["t"][1] < 0.4
    solution = solve(text, tol=4e-2, resume=first)
    assert next(r["time"] for r in solution.history[len(first.history) :] if "time" in r) > 0.2
    assert l1_error(solution, exact) < 1.3 * solution.summary.estimated_error < 0.052


def test_a_jump_in_a_form_that_does_not_fix_its_speed_is_refused(solve):
    with pytest.raises(UnsupportedError, match=r"(?s):4:.*conservation form.*\(u\^2/2\)_x for u\*u_x"):
        solve(LINE + "field u; u_t + u*u_x = 0;" + step("u", 1, 0))
    summary = solve(LINE + "field u; periodic x; u_t + u*u_x = 0; u(x, 0) = 0.3 - 3*sin(pi*x)", max_time=0.5).summary
    assert summary.status == "not_converged"
    assert any("conservation form" in note for note in summary.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u_t + u_x = 0; u(x, 0) = 0; u(0, t) = 1; u(1, t) = 2", "the flow leaves at x = 1"),
        ("u_t + u_x = 2*u^2; periodic x; u(x, 0) = (if x < 0.5 then 1 else 0)", "cannot be followed past t = 0.5"),
    ],
)
def test_a_problem_with_no_solution_does_not_converge(solve, text, cause):
    summary = solve(ROD + text, tol=0.1).summary
    assert (summary.status, cause in summary.notes[0]) == ("not_converged", True)
