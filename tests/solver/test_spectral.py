"""Steps in time on boxes, and for ordinary equations, against closed forms and SciPy."""

import threading

import numpy as np
import pytest
import torch
from scipy import integrate

import pdesym
from pdesym.results.export import export
from pdesym.training.exponential import phis

CIRCLE = "space x in [0, 2*pi]; periodic x; time t in [0, 1];"
TORUS = "space x, y in [0, 2*pi]; periodic x; periodic y; time t in [0, 1];"
CHANNEL = "space x in [0, 2*pi], z in [0, 1]; periodic x; time t in [0, 1];"
ROD, SQUARE = "space x in [0, 1]; time t in [0, 1];", "space x, y in [0, 1]; time t in [0, 1];"
FLOW = "diff(vel, t) + dot(grad(vel), vel) + grad(p) = lap(vel)/20"
LORENZ = "field x, y, z; x' = 10*(y - x); y' = x*(28 - z) - y; z' = x*y - 8*z/3; x(0) = y(0) = z(0) = 1"


def made(fields, equations, exact, conditions="", starts=None):
    """A source is added to each equation, so that the `exact` fields solve it."""
    sources = [f"f{n}" for n in range(len(equations))]
    lines = [f"field {fields}", f"manufacture {', '.join(sources)}", *map("{} + {}".format, equations, sources)]
    lines += [f"{u} = exact({u}) on t = 0" for u in starts or fields.split(", ")]
    return ";".join([*lines, *(f"exact {line}" for line in exact), conditions])


EXACT = {
    "dispersion": CIRCLE + made("u", ["u_t + 6*u*u_x + u_xxx = 0"], ["u = 1/(2 + cos(x - 4*t))"]),
    "a complex field": "space x in [-5, 5]; time t in [0, 2]; complex field psi; let g = sech(x - t)*exp(I*x)"
    "; I*psi_t + psi_xx/2 + abs(psi)^2*psi = 0; psi = g on t = 0; psi = g on boundary; exact psi = g",
    "a mass with derivatives": CIRCLE + made("u", ["u_t - u_xxt + u*u_x = 0"], ["u = exp(sin(x - t))"]),
    "a wave whose mean drifts": TORUS + "field u; u_tt = lap(u); u = exact(u) on t = 0; u_t = exact(u_t) on t = 0"
    "; exact u = t + exp(cos(3*x + 4*y - 5*t))",
    "a wave at a varying speed": CIRCLE
    + made("u", ["u_tt = (2 + sin(x))*u_xx"], ["u = cos(x - t^2)"], "", ["u", "u_t"]),
    "Taylor and Green": TORUS + f"field u, v, p; let vel = [u, v]; {FLOW}; div(vel) = 0; p(0, 0, t) = exp(-t/5)/2"
    "; vel = exact(vel) on t = 0; exact u = sin(x)*cos(y)*exp(-t/10); exact v = -cos(x)*sin(y)*exp(-t/10)"
    "; exact p = (cos(2*x) + cos(2*y))*exp(-t/5)/4",
    "a Beltrami flow": "space x, y, z in [0, 2*pi]; periodic x; periodic y; periodic z; time t in [0, 1]"
    f"; field u, v, w, p; let vel = [u, v, w]; {FLOW}; div(vel) = 0; integral(p) = 0; vel = exact(vel) on t = 0"
    "; exact vel = exp(-t/20)*[sin(z) + cos(y), sin(x) + cos(z), sin(y) + cos(x)]"
    "; exact p = -exp(-t/10)*(sin(z)*cos(y) + sin(x)*cos(z) + sin(y)*cos(x))",
    "flow between walls": CHANNEL + f"field u, w, p; let vel = [u, w]; manufacture f, g; {FLOW} + [f, g]; div(vel) = 0"
    "; integral(p) = 0; w = 0 on boundary; u = 0 on z = 0; u_z + w_x = exact(u_z) on z = 1; vel = exact(vel) on t = 0"
    "; exact vel = curl(sin(x - t)*sin(pi*z)^3/3 + t*z^2); exact p = cos(x)*exp(z + t) + z - 1/2",
    "vorticity": TORUS
    + made(
        "w, s",
        ["w_t + s_y*w_x - s_x*w_y = lap(w)/9", "lap(s) = -w"],
        ["w = sin(x + t)*cos(y)", "s = cos(2*y - x + t)"],
        "integral(s) = 0",
        ["w"],
    ),
    "Cahn and Hilliard": SQUARE
    + made(
        "c, mu",
        ["c_t = lap(mu)/50", "mu = c^3 - c - lap(c)/9"],
        ["c = cos(pi*x)*cos(pi*y)*cos(t)", "mu = t*cos(pi*y)"],
        "c_n = 0 on boundary; mu_n = 0 on boundary",
        ["c"],
    ),
    "mixed sides": SQUARE
    + made(
        "u",
        ["u_t = lap(u) - u^3"],
        ["u = sin(x + 2*y + 3*t)"],
        "u = exact(u) on x = 0; u_n + 2*u = exact(u_n + 2*u) on rest",
    ),
    "a clamped beam": ROD
    + made(
        "u",
        ["u_tt = -u_xxxx/100"],
        ["u = sin(2*x + 3*t)"],
        "u = exact(u) on boundary; u_x = exact(u_x) on boundary",
        ["u", "u_t"],
    ),
    "fourth order": ROD
    + made(
        "u",
        ["u_t = -u_xxxx - u*u_x"],
        ["u = sin(5*x + t)"],
        "u_xx = exact(u_xx) on boundary; u_xxx = exact(u_xxx) on boundary",
    ),
    "a graded rod": ROD + made("u", ["(2 - x)*u_t = (exp(x)*u_x)_x"], ["u = cos(4*x*t)"], "u = exact(u) on boundary"),
    "inflow": ROD + "field u; u_t + u_x = 0; u = exact(u) on x = 0 or t = 0; exact u = sin(5*(x - t))",
    "a ball": "coordinates spherical; space r in [0, 1]; time t in [0, 1]"
    + ";"
    + made("u", ["u_t = lap(u)"], ["u = cos(3*r^2 + t)"], "u = exact(u) on r = 1"),
    "a linear part that is unstable for long": TORUS + "field u; u_t = lap(u) + 90*(u - u^3); u = 1/2 on t = 0"
    "; exact u = 1/sqrt(1 + 3*exp(-180*t))",
    "a field that does not diffuse": SQUARE
    + made("u, v", ["u_t = lap(u) - v", "v_t = u - v"], ["u = cos(x + t)", "v = y*t"], "u_n = exact(u_n) on boundary"),
    "a sparse spectrum": CIRCLE + made("u", ["u_t + u*u_x = u_xx/99"], ["u = t/(2 + sin(16*x))"]),
    "a short pulse": TORUS + "field u; u_t = lap(u) + exp(-((t - 0.6)/0.002)^2)*500; u = 1 on t = 0"
    "; exact u = 1 + sqrt(pi)/2*(1 + erf((t - 0.6)/0.002))",
    "a switch": CIRCLE + "field u; u_t = u_xx + (if t > 0.3 then sin(x) else 0); u = 1 on t = 0"
    "; exact u = 1 + (if t > 0.3 then (1 - exp(0.3 - t))*sin(x) else 0)",
}


@pytest.mark.parametrize("name", EXACT)
def test_the_tolerance_is_met_and_the_estimate_holds(solve, name):
    summary = solve(EXACT[name], tol=1e-5, method="spectral", max_time=20).summary
    assert (summary.status, summary.exact_refuted) == ("converged", False), summary.notes
    assert summary.exact_error < min(1e-5, max(4 * summary.estimated_error, 1e-10))


def test_phi_functions_agree_with_their_integrals():
    z = np.array([0, 1e-9, -0.099, 0.101j, -3 + 2j, -800])
    for n, phi in enumerate(phis(torch.tensor(z))[1:]):
        body = lambda s, z, n=n: np.exp((1 - s) * z) * s**n / max(n, 1)  # noqa: E731
        truth = [integrate.quad(body, 0, 1, (one,), complex_func=True, epsabs=1e-15)[0] for one in z]
        assert phi.numpy() == pytest.approx(truth, rel=1e-11)


def test_derivatives_and_integrals_at_any_time_survive_storage(solve, tmp_path):
    solve(EXACT["mixed sides"], tol=1e-7).save(tmp_path / "a.run")
    solution, (x, y, t) = pdesym.load_run(tmp_path / "a.run"), np.random.default_rng(0).random((3, 50))
    assert solution.summary.method == "spectral"
    assert solution.evaluate("u_t + u_xy", x=x, y=y, t=t) == pytest.approx(
        3 * np.cos(x + 2 * y + 3 * t) - 2 * np.sin(x + 2 * y + 3 * t), abs=1e-3
    )
    total = (np.sin(3 * t + 1) + np.sin(3 * t + 2) - np.sin(3 * t) - np.sin(3 * t + 3)) / 2
    assert solution.evaluate("integral(u)", x=x, y=y, t=t) == pytest.approx(total, abs=1e-7)


def test_a_stiff_system_agrees_with_scipy(solve):
    text = "time t in [0, 1e4]; field a, b, c; a' = 1e4*b*c - 0.04*a; b' = 0.04*a - 1e4*b*c - 3e7*b^2; c' = 3e7*b^2"
    solution = solve(text + "; a(0) = 1; b(0) = 0; c(0) = 0", tol=1e-7)

    def rates(_, y):
        return [1e4 * y[1] * y[2] - 0.04 * y[0], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

    truth = integrate.solve_ivp(rates, [0, 1e4], [1, 0, 0], "LSODA", [0.01, 1, 100, 1e4], rtol=1e-11, atol=1e-16)
    assert (solution.summary.status, solution.models[0].kind) == ("converged", "series")
    assert np.array([*solution(t=truth.t).values()]) == pytest.approx(truth.y, rel=1e-6)


def test_in_chaos_the_time_is_given_up_to_which_the_tolerance_is_met(solve):
    solution = solve("time t in [0, 90];" + LORENZ, max_time=60)
    summary = solution.summary
    assert (summary.status, summary.limit) == ("not_converged", None)
    assert f"up to t = {summary.horizon:.4g}" in summary.notes[0]

    def rates(_, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 * s[2] / 3]

    times = np.linspace(0, min(summary.horizon, 30), 200)
    truth = integrate.solve_ivp(rates, times[[0, -1]], [1, 1, 1], "DOP853", times, rtol=1e-13, atol=1e-13).y
    assert summary.horizon > 10
    assert np.linalg.norm(solution(t=times)["x"] - truth[0]) < 3e-4 * np.linalg.norm(truth[0])


def test_a_stopped_solve_goes_on_from_where_it_was_in_any_pass(solve, tmp_path):
    solution, firsts = None, []
    while not (solution and solution.summary.status == "converged"):
        stop, times = threading.Event(), []

        def listener(record, stop=stop, times=times):
            times.extend([record["time"]] if "time" in record else [])
            if len(times) > 12:
                stop.set()

        solve(EXACT["dispersion"], resume=solution, stop=stop, listener=listener, tol=1e-5).save(
            tmp_path / f"{len(firsts)}"
        )
        solution = pdesym.load_run(tmp_path / f"{len(firsts)}")
        firsts.append(times[0])
        assert len(firsts) < 20
    assert sum(first > 0.2 for first in firsts) > 1
    assert solution.summary.exact_error < 1e-5


def test_a_faint_mode_that_a_reaction_feeds_is_resolved(solve):
    """Turing's mechanism makes the wavenumber 40 grow, and no long wave."""
    text = CIRCLE + "field u, v; let r = 1600*(1 + t/99); u_t = 0.1*u_xx + r*(0.5*u - v + 0.5)"
    text += "; v_t = 9*v_xx + r*(3*u - 2*v - 1)"
    text = text.replace("in [0, 1]", "in [0, 0.1]") + "; u = 1e-10*cos(40*x) + 1 on t = 0; v = 1 on t = 0"
    solution = solve(text + "; output a = u(0, 0.1)", tol=1e-3)

    def rates(t, s):
        r = 1600 * (1 + t / 99)
        return [-160 * s[0] + r * (0.5 * s[0] - s[1]), -14400 * s[1] + r * (3 * s[0] - 2 * s[1])]

    truth = integrate.solve_ivp(rates, [0, 0.1], [1e-10, 0], "Radau", rtol=1e-9, atol=1e-22).y[0, -1]
    assert (solution.summary.status, solution.summary.outputs["a"]) == ("converged", pytest.approx(1 + truth, rel=1e-3))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TORUS + "field u; u_t = lap(u) + u^2; u = 3 + sin(x)/9 on t = 0", "cannot be followed past t = 0.32"),
        (TORUS + "field u; u_t = -lap(u)/9; u = exp(sin(x)) on t = 0", "grow faster"),
    ],
)
def test_what_has_no_solution_is_not_converged(solve, text, words):
    summary = solve(text, max_time=5, memory=0.2).summary
    assert summary.status == "not_converged"
    assert words in summary.notes[0]


def test_initial_values_that_break_a_constraint_are_not_projected_silently(solve):
    text = TORUS + f"field u, v, p; let vel = [u, v]; {FLOW}; div(vel) = 0; integral(p) = 0; vel = [sin(x), 0] on t = 0"
    with pytest.raises(pdesym.UnsupportedError, match="do not meet the constraints"):
        solve(text, method="spectral")


@pytest.mark.parametrize("name", ["dispersion", "a graded rod"])
def test_onnx_holds_the_same_function(solve, name, tmp_path):
    solution, (x, t) = solve(EXACT[name]), np.random.default_rng(0).random((2, 99))
    export(solution, tmp_path / "u.onnx")
    (found,) = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "u.onnx").run(None, {"x": x, "t": t})
    assert found == pytest.approx(solution(x=x, t=t)["u"], abs=1e-7)


def test_a_spare_initial_value_is_not_passed_over_in_silence(solve):
    flow = solve(EXACT["Taylor and Green"] + "; p = 0 on t = 0", tol=1e-2).summary
    assert (flow.status, "not used" in flow.notes[0]) == ("converged", True)
    with pytest.raises(pdesym.SpecError):
        solve(CIRCLE + "field u; u_t = u_xx; u(x, 0) = sin(x); u_t(x, 0) = 0", method="spectral")


def test_a_decay_by_a_hundred_digits_is_followed(solve):
    text = "space x in [0, 1]; time t in [0, 30]; field u; u_t = u_xx; u = 0 on boundary; u(x, 0) = sin(pi*x)"
    summary = solve(text + "; output late = u(0.5, 5)", max_time=10).summary
    assert (summary.status, summary.method) == ("converged", "spectral")
    assert summary.outputs["late"] == pytest.approx(np.exp(-5 * np.pi**2), rel=1e-4, abs=0)
