"""Finite elements against closed forms and published values."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special

import pdesym
from pdesym.methods.elements import assembly
from pdesym.training.frontal import Pattern

DISK = "space x, y in disk([0, 0], 1);"
SQUARE = "space x, y in [0, 1];"
ELL = "space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 1], y = [-1, 0]);"
RING = "shape outer = disk([0, 0], 2); shape bore = disk([0, 0], 1); space x, y in outer - bore;"
CORE = "shape outer = disk([0, 0], 1); shape core = disk([0, 0], 0.5); shape shell = outer - core; space x, y in outer;"
PLANE_STRAIN = """field u, v; let d = [u, v]; let strain = (grad(d) + transpose(grad(d)))/2
let stress = 1/(1 + nu)*(strain + nu/(1 - 2*nu)*trace(strain)*eye(2));"""
J0, J1 = special.jn_zeros(0, 1)[0], special.jn_zeros(1, 1)[0]


def allen_cahn_centre():
    def edge(centre):
        rates = lambda r, s: [s[1], -s[1] / r - 12 * (s[0] - s[0] ** 3)]  # noqa: E731
        return integrate.solve_ivp(rates, [1e-9, 1], [centre, 0], rtol=1e-11, atol=1e-13).y[0, -1]

    return optimize.brentq(edge, 0.5, 0.99)


def levy_centre(nu=0.3):
    """A square plate under a unit load, simply supported at x = 0 and 1, and free at the other sides."""
    total = 0
    for m in range(1, 60, 2):
        k, a = m * np.pi, m * np.pi / 2
        c, s, strip = np.cosh(a), np.sinh(a), 4 / k**5
        rows = [[(1 - nu) * c, 2 * c + (1 - nu) * a * s], [(nu - 1) * s, (1 + nu) * s + (nu - 1) * a * c]]
        total += (strip + np.linalg.solve(rows, [nu * strip, 0])[0]) * np.sin(a)
    return total


KNOWN = {
    "re-entrant corner": (
        ELL + "field u; lap(u) = 0; u = (x^2 + y^2)^(1/3)*sin(2/3*(atan2(-x - y, y - x) + 3*pi/4)) on boundary"
        "; output q = u(-0.5, 0.5)",
        0.5 ** (1 / 3),
    ),
    "flux at a change of condition": (
        "space x, y in box(x = [-1, 1], y = [0, 1]); field u; let f = sqrt((sqrt(x^2 + y^2) - x)/2); lap(u) = 0"
        "; u = 0 on y = 0 and x > 0; u_n = 0 on y = 0 and x < 0; u = f on rest"
        "; output q = integral(u_y on y = 0 and x > 0)",
        1,
    ),
    "materials": (
        DISK + "field T; let k = if x^2 + y^2 < 0.25 then 100 else 1; -div(k*grad(T)) = 4; T = 0 on boundary"
        "; output q = T(0, 0)",
        0.75 + 0.25 / 100,
    ),
    "a jump outside the derivative": (
        DISK + "field T; let k = if x^2 + y^2 < 0.25 then 2 else 1; -k*lap(T) = 4; T = 0 on boundary"
        "; output q = T(0, 0)",
        0.75 + 0.125 - 0.25 * math.log(2),
    ),
    "a source in each region": (
        CORE + "field T; -lap(T) = 4 in core; lap(T) = 0 in shell; T = 0 on boundary; output q = T(0, 0)",
        0.25 + 0.5 * math.log(2),
    ),
    "contact resistance": (
        CORE + "field A in core; field B in shell; -5*lap(A) = 20 in core; lap(B) = 0 in shell"
        "; -5*A_n = 10*(A - B) on core & shell; 5*A_n = B_n on core & shell; B = 0 on outer; output q = A(0, 0)",
        0.25 + 0.5 + 2.5 * math.log(2),
    ),
    "flux through an interface": (
        CORE + "field A in core; field B in shell; -lap(A) = 4 in core; lap(B) = 0 in shell; A = B on core & shell"
        "; 7*A_n = B_n on core & shell; B = x on outer; output q = integral(-B_n on core & shell)",
        7 * math.pi,
    ),
    "an inner electrode": (
        CORE + "field u; lap(u) = 0; u = 1 on core & shell; u = 0 on outer; output q = integral(-u_n on outer)",
        2 * math.pi / math.log(2),
    ),
    "nearly incompressible": (
        RING + "let nu = 0.499999;" + PLANE_STRAIN + "div(stress) = 0; dot(stress, normal) = -normal on bore"
        "; d = 0 on outer; output q = u(1, 0)",
        1.499999 * 3 / (4 + 1 / (1 - 2 * 0.499999)),
    ),
    "rollers on a curve": (
        RING + "let nu = 0.3;" + PLANE_STRAIN + "div(stress) = 0; d = [x, y] + [-y, x] on bore"
        "; dot(d, normal) = 0 on outer; dot(dot(stress, normal), [-y, x]) = 0 on outer"
        "; output q = v(1.5, 0) + u(1.5, 0)",
        1.5 + (4 / 1.5 - 1.5) / 3,
    ),
    "held at points": (
        "space x, y in polygon([0, 0], [2, 0], [2, 1], [0, 1]); let nu = 0;" + PLANE_STRAIN + "div(stress) = 0"
        "; dot(stress, normal) = normal on boundary; u(0, 0) = 0; v(0, 0) = 0; v(2, 0) = 0; output q = u(2, 1)",
        2,
    ),
    "hyperelastic": (
        "space x, y in polygon([0, 0], [2, 0], [2, 1], [0, 1]); field u, v; let F = eye(2) + grad([u, v])"
        "; let J = F[0][0]*F[1][1] - F[0][1]*F[1][0]; let cof = [[F[1][1], -F[1][0]], [-F[0][1], F[0][0]]]"
        "; let P = F + (2*log(J) - 1)*cof/J; div(P) = 0; u = 0 on x = 0; u = 2 on x = 2; v = 0 on y = 0"
        "; P[1][0] = 0 on x = 0 or x = 2; P[0][1] = 0 on y = 0; dot(P, normal) = 0 on y = 1; output q = v(1, 1)",
        optimize.brentq(lambda s: s**2 - 1 + 2 * math.log(2 * s), 0.1, 1) - 1,
    ),
    "periodic cell": (
        "shape hole = disk([0.5, 0.5], 0.2); space x, y in box(x = [0, 1], y = [0, 1]) - hole; field u; lap(u) = 0"
        "; u(0, y) = u(1, y); u(x, 0) = u(x, 1); u_n = -normal[0] on hole; integral(u) = 0"
        "; output q = integral(1 + u_x)",
        (lambda f: 1 - 2 * f / (1 + f - 0.305827 * f**4))(0.04 * math.pi),  # Rayleigh, 1892
    ),
    "axisymmetric": (
        "coordinates cylindrical; space r, z in disk([0, 0], 1) & box(r = [0, 1], z = [-1, 1]); field T; -lap(T) = 6"
        "; T_n = -2*T on disk([0, 0], 1); output q = T(0, 0)",
        2,
    ),
    "point source in a ball": (
        "space x, y, z in ball([0, 0, 0], 1); field u; -lap(u) = 4*pi*delta(x)*delta(y)*delta(z); u = 0 on boundary"
        "; output q = u(0.5, 0, 0); option tol = 1e-2",
        1,
    ),
    "narrow source": (
        DISK + "field u; -lap(u) = exp(-((x - 0.3)^2 + y^2)/1e-8)/1e-8; u = 0 on boundary; output q = u(0, 0)",
        -math.log(0.3) / 2,
    ),
    "narrow boundary value": (
        DISK + "field u; lap(u) = 0; u = exp(-((x - 0.6)^2 + (y - 0.8)^2)/1e-8) on boundary; output q = u(0, 0)",
        1e-4 / (2 * math.sqrt(math.pi)),
    ),
    "boundary layer": (
        "space x, y in polygon([0, 0], [1, 0], [1, 0.2], [0, 0.2]); field u; u_x = 1e-3*lap(u); u = 0 on x = 0"
        "; u = 1 on x = 1; u_n = 0 on rest; output q = integral(u)",
        2e-4,
    ),
    "complex": (
        DISK + "complex field p; let w = exp(6*I*x); lap(p) + 36*p = 0; (p - w)_n = 6*I*(p - w) on boundary"
        "; output q = im(p(0.3, 0.1))",
        math.sin(1.8),
    ),
    "flow with tetrahedra in corners": (
        "space x, y, z in extrude(polygon([0, 0], [1, 0.1], [0, 0.5]), [0, 0.5]); field u, v, w, p; let d = [u, v, w]"
        "; grad(p) = lap(d); div(d) = 0; d = [y^2, x^2, 0] on boundary; p(0, 0, 0) = 0; output q = p(0.5, 0.1, 0.1)",
        1.2,
    ),
    "outflow layers": (
        "space x, y in polygon([0, 0], [1, 0], [1, 1], [0, 1]); field u; let f(s) = s - exp((s - 1)/1e-5)"
        "; u_x + u_y = 1e-5*lap(u) + f(x) + f(y); u = 0 on boundary; output q = u(0.99999, 0.7); option tol = 1e-3",
        0.7 * (0.99999 - math.exp(-1)),
    ),
    "skin effect": (
        DISK + "complex field A; lap(A) = 1e4*I*A; A = 1 on boundary; output q = integral(re(A_n) on boundary)",
        (200 * math.pi * 1j**0.5 * special.iv(1, 100 * 1j**0.5) / special.iv(0, 100 * 1j**0.5)).real,
    ),
    "the stable solution": (
        DISK + "field u; lap(u) + 12*(u - u^3) = 0; u = 0 on boundary; output q = abs(u(0, 0))",
        allen_cahn_centre(),
    ),
    "the guessed solution": (
        DISK + "field u; lap(u) + exp(u) = 0; u = 0 on boundary; guess u = 4*(1 - x^2 - y^2)^2; output q = u(0, 0)",
        math.log(8 * (3 + 8**0.5)),
    ),
    "an unknown from a condition": (
        DISK + "field u; unknown k = 3; -k*lap(u) = 4; u = 0 on boundary; integral(u) = 1; output q = k",
        math.pi / 2,
    ),
    "an integral along a line": (
        DISK + "field u; -lap(u) = 4; u = 0 on boundary; output q = integral(u(s, 0)^2, s, 0, 1)",
        8 / 15,
    ),
    "Stokes flow": (
        RING + "field u, v, p; let w = [u, v]; grad(p) = lap(w); div(w) = 0; w = [-y, x] on bore; w = 0 on outer"
        "; integral(p) = 1; output q = v(1.5, 0) + p(0, 1.5)",
        (4 / 1.5 - 1.5) / 3 + 1 / (3 * math.pi),
    ),
    "clamped disk": (DISK + "field w; lap(lap(w)) = 64; w = 0 on boundary; w_n = 0 on boundary; output q = w(0, 0)", 1),
    "supported disk": (
        DISK + "field w; lap(lap(w)) = 64; w = 0 on boundary; lap(w) = 0.7*w_n on boundary; output q = w(0, 0)",
        5.3 / 1.3,
    ),
    "point load on a plate": (
        DISK + "field w; lap(lap(w)) = delta(x)*delta(y); w = 0 on boundary; w_n = 0 on boundary; output q = w(0, 0)",
        1 / (16 * math.pi),
    ),
    "free edges": (
        SQUARE + "field w; lap(lap(w)) = 1; w = 0 on x = 0 or x = 1; w_xx = 0 on x = 0 or x = 1"
        "; w_yy + 0.3*w_xx = 0 on y = 0 or y = 1; w_yyy + 1.7*w_xxy = 0 on y = 0 or y = 1; output q = w(0.5, 0.5)",
        levy_centre(),
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_values(solve, name):
    text, truth = KNOWN[name]
    solution = solve(text, method="elements", max_time=20)
    summary = solution.summary
    assert summary.status == "converged", summary.notes
    assert summary.outputs["q"] == pytest.approx(truth, rel=solution.settings.tol)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (ELL + "field u; eigenvalue E; -lap(u) = E*u; u = 0 on boundary", [9.6397238440, 15.197251927, 2 * math.pi**2]),
        (DISK + "field u; eigenvalue E; lap(u) = E*u; u = 0 on boundary", [-(J0**2), -(J1**2), -(J1**2)]),
        (DISK + "field u; eigenvalue E; -lap(u) = E*u; u_n = 0 on boundary", [0, special.jnp_zeros(1, 1)[0] ** 2]),
        (DISK + "field u; eigenvalue E; lap(u) = 0; u_n + u = E*u on boundary", [1, 2, 2]),
        (
            DISK + "field u; eigenvalue E; -lap(u) = E*u; u_n = 8*u on boundary",
            [-(optimize.brentq(lambda k: k * special.i1(k) - 8 * special.i0(k), 1, 20) ** 2)],
        ),
        (DISK + "field w; eigenvalue P; lap(lap(w)) + P*lap(w) = 0; w = 0 on boundary; w_n = 0 on boundary", [J1**2]),
        (
            SQUARE + "field w; eigenvalue E; lap(lap(w)) = E*w; w = 0 on boundary; lap(w) = 0 on boundary",
            [4 * np.pi**4],
        ),
    ],
)
def test_lowest_eigenvalues(solve, text, truth):
    summary = solve(text, method="elements", modes=len(truth), max_time=20).summary
    assert summary.status == "converged", summary.notes
    assert summary.eigenvalues == pytest.approx(truth, rel=1e-4, abs=1e-7)


def test_the_estimate_at_a_cusp_is_within_a_factor_of_three(solve):
    text = DISK + "field u; -div((u_x^2 + u_y^2)*grad(u)) = 2; u = 0 on boundary; output q = u(0, 0)"
    summary = solve(text, tol=1e-3).summary
    assert summary.status == "converged"
    assert summary.outputs["q"] == pytest.approx(3 / 4, rel=3 * summary.estimated_error)


def test_a_pressure_at_a_corner_of_one_cell_has_a_pivot(solve, monkeypatch):
    """A shuffled partition leaves such a cell with none of its neighbours."""

    def shuffled(numbers, private, is_fixed, parts, device, **more):
        return Pattern(numbers, private, is_fixed, np.random.default_rng(0).permutation(parts), device, 1, **more)

    monkeypatch.setattr(assembly, "Pattern", shuffled)
    text = "space x, y in repeat(polygon([0, 0], [1, 0.1], [0, 0.2]), 5, [0, 0.19]); field u, v, p"
    text += "; grad(p) = lap([u, v]); div([u, v]) = 0; [u, v] = [y^2, x^2] on boundary; p(0, 0) = 0"
    summary = solve(text + "; output q = p(0.5, 0.1)").summary
    assert (summary.status, summary.outputs["q"]) == ("converged", pytest.approx(1.2, rel=1e-7))


def test_unknowns_are_fitted_to_noisy_readings(solve, tmp_path):
    rng = np.random.default_rng(1)
    x, y = rng.uniform(-0.7, 0.7, (2, 200))
    design = np.column_stack([1 - x**2 - y**2, np.ones(200)])
    readings = design @ [1 / 2.5, 0.3] + 0.01 * rng.normal(size=200)
    np.savetxt(tmp_path / "u.csv", np.column_stack([x, y, readings]), delimiter=",", header="x,y,u", comments="")
    text = DISK + 'field u; unknown k = 1; unknown b = 1; -k*lap(u) = 4; u = b on boundary; data "u.csv"'
    summary = solve(text).summary
    best, (squares,), *_ = np.linalg.lstsq(design, readings)
    assert (summary.status, summary.method) == ("converged", "elements")
    assert summary.unknowns == pytest.approx({"k": 1 / best[0], "b": best[1]}, rel=1e-4)
    error = np.sqrt(squares / 198 * np.linalg.inv(design.T @ design)[1, 1])
    assert summary.standard_errors["b"] == pytest.approx(error, rel=1e-2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ELL + "field u; -lap(u) = 1; u = 0 on boundary; output slope = u_y(0, 0)", "slope"),
        (
            RING + "let nu = 0.3;" + PLANE_STRAIN + "div(stress) = 0; dot(stress, normal) = normal on boundary"
            "; u(2, 0) = 0; v(2, 0) = 0",
            "free to move",
        ),
        (DISK + "field u; -lap(u) = 1; u = 0 on boundary; u(0, 0) = 1", "single point"),
        (
            DISK + "field u, v, p; grad(p) = lap([u, v]); div([u, v]) = 0; [u, v] = [x, y] on boundary; p(0, 0) = 0",
            "single",
        ),
        (DISK + f"field u; lap(u) + {J1**2}*u = 1; u = 0 on boundary", "ill-posed|free to move"),
        (DISK + "field u; lap(u) + 3*exp(u) = 0; u = 0 on boundary", "may be none"),
    ],
)
def test_what_has_no_answer_is_not_converged(solve, text, words):
    summary = solve(text, tol=1e-2, max_time=20).summary
    assert (summary.status, summary.method, summary.limit) == ("not_converged", "elements", None)
    assert any(word in summary.notes[0] for word in words.split("|"))


def test_a_band_in_a_coefficient_is_not_passed_over(solve):
    """By Kirchhoff's transform, the flux is the integral of the conductivity."""
    text = (
        "space x, y in polygon([0, 0], [1, 0], [1, 0.1], [0, 0.1]); field T; let k = 1 + 1e6*exp(-(T - 0.37)^2/1e-12)"
    )
    text += "; div(k*grad(T)) = 0; T = 0 on x = 0; T = 1 on x = 1; T_n = 0 on rest; output q = T_x(1, 0.05)"
    summary = solve(text, tol=1e-2, max_time=2).summary
    assert summary.status == "not_converged" or summary.outputs["q"] == pytest.approx(1 + np.pi**0.5, rel=1e-2)


def test_curl_curl_is_refused_and_check_prints_the_weak_form():
    text = "space x, y in disk([0, 0], 1)\nfield u, v\n(v_x - u_y)_y + u = 1\n-(v_x - u_y)_x + v = 0\n"
    with pytest.raises(pdesym.UnsupportedError, match="curl"):
        pdesym.solve(pdesym.parse(text + "y*u - x*v = 0 on boundary"), method="elements")
    analysis = pdesym.check(
        pdesym.parse((DISK + "field u; -div(exp(u)*grad(u)) = x; u = 0 on boundary").replace(";", "\n"))
    )
    assert analysis.method == "elements"
    assert "(exp(u)*u_x)*test(u)_x + (exp(u)*u_y)*test(u)_y + (-x)*test(u)" in str(analysis)


def test_what_elements_decline_on_the_way_goes_to_collocation(solve):
    text = DISK + "field u; eigenvalue E; -lap(u) + 2*u_x = E*u; u = 0 on boundary"
    summary = solve(text, tol=1e-2).summary
    assert (summary.method, summary.status) == ("collocation", "converged")
    assert summary.eigenvalues == pytest.approx([J0**2 + 1], rel=1e-2)


def test_a_run_is_stored_resumed_and_kept_past_the_memory_limit(solve, tmp_path):
    text = KNOWN["flux through an interface"][0]
    solve(text, tol=1e-3).save(tmp_path / "a.run")
    stored = pdesym.load_run(tmp_path / "a.run")
    assert stored.evaluate("integral(-B_n on core & shell)", x=0.7, y=0) == pytest.approx(
        stored.summary.outputs["q"], rel=1e-12
    )
    finer = pdesym.solve(stored.problem, resume=stored, tol=1e-8).summary
    assert (finer.method, finer.status) == ("elements", "converged")
    assert finer.outputs["q"] == pytest.approx(7 * math.pi, rel=1e-8)
    short = solve(KNOWN["re-entrant corner"][0], tol=1e-13, memory=0.05).summary
    assert (short.status, short.limit) == ("not_converged", "memory")
    assert short.outputs["q"] == pytest.approx(0.5 ** (1 / 3), rel=1e-4)
