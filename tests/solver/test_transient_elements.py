"""Steps in time on finite elements, against closed forms and finite volumes."""

import threading

import numpy as np
import pytest
from scipy import integrate, sparse, special

import pdesym
from pdesym.geometry.mesh import mapped_rules
from pdesym.geometry.search import Search
from pdesym.methods.elements.boundary_layers import layered_walls
from pdesym.methods.elements.tags import Tags
from pdesym.problem import places
from pdesym.problem.meshing import mesh_of
from pdesym.problem.plates import weak_form_of
from pdesym.problem.record import Place

DISK = "space x, y in disk([0, 0], 1); time t in [0, 1];"
LINE = "space x in [0, 1]; time t in [0, 1]; option method = elements;"
WAVE = (
    DISK + "field u; u_tt = lap(u); u = sin(3*(x - t)) on boundary; u(x, y, 0) = sin(3*x); u_t(x, y, 0) = -3*cos(3*x)"
)


def quenched_disk(x, y, t):
    k = special.jn_zeros(0, 300)[:, None]
    return (2 / (k * special.j1(k)) * special.j0(k * np.hypot(x, y)) * np.exp(-(k**2) * t)).sum(0)


def switched_slab(x, t):
    k = np.pi * np.arange(1, 999, 2)[:, None]
    return (t > 0.5) * (1 - (4 / k * np.sin(k * x) * np.exp(-(k**2) * np.abs(t - 0.5))).sum(0))


def two_materials(x, t, n=1000):
    centres = (np.arange(n) + 0.5) / n
    k, capacity = np.where(centres < 0.5, 5, 0.1), np.where(centres < 0.5, 3, 1)
    g = 2 * n**2 / (1 / k[1:] + 1 / k[:-1])
    rates = sparse.diags(1 / capacity) @ sparse.diags([g, -np.append(g, 0) - np.append(0, g), g], [-1, 0, 1])
    start = 1.0 * (centres < 0.5)
    found = integrate.solve_ivp(lambda _, u: rates @ u, [0, 1], start, "Radau", None, True, jac=rates, rtol=1e-6).sol
    return np.array([np.interp(at, centres, u) for at, u in zip(x, found(t).T)])


def moving_spot(x, y, t):
    s, weights = np.polynomial.legendre.leggauss(200)
    s = (s[:, None] + 1) / 2 * t
    spread = 0.04**2 + 0.02 * (t - s)
    return weights @ (t / 2 * 0.04**2 / spread * np.exp(-((x + 0.2 - 0.4 * s) ** 2 + y**2) / spread))


def latent_heat(x, t):
    u = np.linspace(0, 1, 10**5)
    return np.interp(t, u + 0.15 * (1 + special.erf((u - 0.4) / 0.01)), u)


KNOWN = {
    "initial values that clash with a curved wall": (
        DISK + "field u; u_t = lap(u); u = 0 on boundary; u(x, y, 0) = 1",
        quenched_disk,
    ),
    "a value that is switched on": (
        LINE + "field u; u_t = u_xx; u = (if t > 0.5 then 1 else 0) on boundary; u(x, 0) = 0",
        switched_slab,
    ),
    "a hot material beside a cold one": (
        LINE + "field u; let k = if x < 0.5 then 5 else 0.1; (if x < 0.5 then 3 else 1)*u_t = (k*u_x)_x"
        "; u_x = 0 on boundary; u(x, 0) = (if x < 0.5 then 1 else 0)",
        two_materials,
    ),
    "a moving source": (
        DISK
        + "field u; u_t = 0.005*lap(u) + exp(-((x + 0.2 - 0.4*t)^2 + y^2)/0.04^2); u = 0 on boundary; u(x, y, 0) = 0",
        moving_spot,
    ),
    "a flash": (
        LINE + "field u; u_t = u_xx + 1000*exp(-((t - 0.63)/0.001)^2); u_x = 0 on boundary; u(x, 0) = 1",
        lambda x, t: 1 + np.sqrt(np.pi) / 2 * (1 + special.erf((t - 0.63) / 0.001)),
    ),
    "a narrow band in the field": (
        LINE + "field u; (1 + 30/sqrt(pi)*exp(-((u - 0.4)/0.01)^2))*u_t = u_xx + 1; u_x = 0 on boundary; u(x, 0) = 0",
        latent_heat,
    ),
    "a faint growing mode": (
        LINE + "field u; u_t = u_xx + 50*(u - 1)*(2 - u); u_x = 0 on boundary; u(x, 0) = 1 + 1e-8",
        lambda x, t: 1 + 1 / (1 + (1e8 - 1) * np.exp(-50 * t)),
    ),
    "absorbing ends": (
        LINE + "field u; u_tt = u_xx; u_t + u_n = 0 on boundary; u(x, 0) = exp(-100*(x - 0.5)^2); u_t(x, 0) = 0",
        lambda x, t: (np.exp(-100 * (x - 0.5 - t) ** 2) + np.exp(-100 * (x - 0.5 + t) ** 2)) / 2,
    ),
    "a periodic line": (
        LINE + "periodic x; field u; u_t + u_x = 0.01*u_xx; u(x, 0) = sin(4*pi*x)",
        lambda x, t: np.sin(4 * np.pi * (x - t)) * np.exp(-0.16 * np.pi**2 * t),
    ),
    "a field that does not diffuse": (
        LINE + "field u, w; u_t = w; w_t = u_xx; u = sin(3*(x - t)) on boundary; u(x, 0) = sin(3*x)"
        "; w(x, 0) = -3*cos(3*x)",
        lambda x, t: np.sin(3 * (x - t)),
    ),
    "elastic waves": (
        DISK + "field u, v; let d = [u, v]; let stress = grad(d) + transpose(grad(d)) + 2*div(d)*eye(2)"
        "; [u_tt, v_tt] = div(stress); d = [sin(2*(x - 2*t)), cos(3*(x - t))] on boundary"
        "; u(x, y, 0) = sin(2*x); v(x, y, 0) = cos(3*x); u_t(x, y, 0) = -4*cos(2*x); v_t(x, y, 0) = 3*sin(3*x)",
        lambda x, y, t: np.sin(2 * (x - 2 * t)),
    ),
    "the pressure of drifting vortices": (
        DISK + "field p, u, v; let a = 1 - cos(x - t)*sin(y)*exp(-t/5); let b = sin(x - t)*cos(y)*exp(-t/5)"
        "; u_t + u*u_x + v*u_y + p_x = 0.1*lap(u); v_t + u*v_x + v*v_y + p_y = 0.1*lap(v); u_x + v_y = 0"
        "; [u, v] = [a, b] on boundary; integral(p + (cos(2*(x - t)) + cos(2*y))*exp(-2*t/5)/4) = 0"
        "; u(x, y, 0) = 1 - cos(x)*sin(y); v(x, y, 0) = sin(x)*cos(y)",
        lambda x, y, t: -(np.cos(2 * (x - t)) + np.cos(2 * y)) * np.exp(-2 * t / 5) / 4,
    ),
}


def error_of(solution, truth):
    problem = solution.problem
    x = places.sample(problem, Place(), 2000, np.random.default_rng(0)).x
    at = {c.name: column for c, column in zip(problem.coordinates, x.T)}
    return np.linalg.norm(solution(at)[problem.fields[0].name] - (true := truth(**at))) / np.linalg.norm(true)


@pytest.mark.parametrize("name", KNOWN)
def test_the_estimate_bounds_the_true_error(solve, name):
    solution = solve(KNOWN[name][0], tol=1e-3)
    assert (solution.summary.method, solution.summary.status) == ("elements", "converged")
    assert error_of(solution, KNOWN[name][1]) < 2 * solution.summary.estimated_error


def test_a_column_of_soil_saturates_and_keeps_its_water(solve):
    solution = solve(
        "space z in [0, 1]; time t in [0, 1]; field psi; let Se = if psi < 0 then (1 + (psi/2)^2)^(-1/2) else 1"
        "; let theta = 0.1 + 0.3*Se; let K = 0.02*Se^3; theta_t = (K*(psi_z + 1))_z; K*(psi_z + 1) = 0.08 on z = 1"
        "; psi_z + 1 = 0 on z = 0; psi(z, 0) = -3",
        tol=1e-3,
    )
    assert (solution.summary.method, solution.summary.status) == ("elements", "converged")
    z = np.linspace(0, 1, 2001)
    psi = solution(z=z, t=1.0)["psi"]
    gained = integrate.simpson(0.3 * ((1 + psi.clip(max=0) ** 2 / 4) ** -0.5 - 3.25**-0.5), x=z)
    assert psi[-1] > 0.1
    assert gained == pytest.approx(0.08, rel=1e-3)


def test_a_jump_under_a_time_derivative_is_refused(solve):
    with pytest.raises(pdesym.PdesymError, match="continuous quantity"):
        solve(
            LINE + "field u; let H = u + (if u > 0.5 then 1 else 0); H_t = u_xx + 1; u_x = 0 on boundary; u(x, 0) = 0"
        )


def test_an_initial_delta_is_not_taken_for_zero(solve):
    with pytest.raises(pdesym.PdesymError, match="initial values"):
        solve(LINE + "field u; u_t = u_xx; u = 0 on boundary; u(x, 0) = delta(x - 0.5)")


def test_a_blow_up_is_found(solve):
    summary = solve(LINE + "field u; u_t = u_xx + 2*u^2; u_x = 0 on boundary; u(x, 0) = 1", tol=1e-2).summary
    assert summary.status != "converged"
    assert summary.reach["t"] == pytest.approx([0, 0.5], abs=1e-3)


def test_a_stopped_run_is_stored_and_resumed_and_read_at_any_time(solve, cli):
    stop = threading.Event()
    part = solve(WAVE, tol=1e-3, stop=stop, listener=lambda record: record.get("time", 0) > 0.4 and stop.set())
    assert 0.4 < part.summary.reach["t"][1] < 1
    part.save("part", pictures=False)
    solve(WAVE, tol=1e-3, resume=pdesym.load_run("part")).save("run", pictures=False)
    run, t = pdesym.load_run("run"), np.linspace(0, 1, 40)
    assert run.summary.status == "converged"
    assert error_of(run, lambda x, y, t: np.sin(3 * (x - t))) < 2 * run.summary.estimated_error
    assert run.evaluate("u_xt", x=0.3, y=0.1, t=t) == pytest.approx(9 * np.sin(3 * (0.3 - t)), abs=1e-2)
    mass = -2 * np.pi * special.j1(3) / 3 * np.sin(3 * t)
    assert run.evaluate("integral(u)", x=0, y=0, t=t) == pytest.approx(mass, abs=1e-3)
    assert run.evaluate("integral(u_n on boundary)", x=0, y=0, t=t) == pytest.approx(-9 * mass, abs=2e-2)
    assert cli("plot", "run").status == 0


def test_points_are_found_in_flat_cells_on_a_curved_wall():
    problem = pdesym.parse("space x, y in disk([0, 0], 1)\nfield u\nlap(u) = 1\nu = 0 on boundary")
    tags = Tags.of(weak_form_of(problem), mesh_of(problem, 0.4, 6))
    mesh = layered_walls(tags, tags.walls, np.full(len(tags.walls), 4))[0].mesh
    for rule in mapped_rules(mesh, np.arange(len(mesh)), 2):
        assert (Search(mesh)(rule.x.reshape(-1, 2))[0] == rule.cells.repeat(len(rule.points))).all()


def test_a_state_that_rounding_cannot_tell_from_an_unstable_one_is_not_trusted(solve):
    text = "space x in [0, 1]; time t in [0, 20]; field u; u_t = u_xx + (t - 10)*(u - 1); u_n = 0 on boundary"
    summary = solve(text + "; u(x, 0) = 2; output a = u(0, 20)", method="elements", tol=1e-2, max_time=2).summary
    assert summary.status == "not_converged" or summary.outputs["a"] == pytest.approx(2, rel=1e-2)
