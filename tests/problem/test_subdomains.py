"""Jumps on curves, against closed forms."""

import numpy as np
import pytest

import pdesym
from pdesym.errors import PdesymError, SpecError, UnsupportedError
from pdesym.language import parse
from pdesym.problem import places
from pdesym.problem.subdomains import split_subdomains
from pdesym.results.solution import load_run

SQUARE = "space x, y in [-1, 1]\n"
DISK = "x^2 + y^2 < 0.4^2"


def conduction(test, extra="u = x on boundary"):
    return f"{SQUARE}field u\nlet k = if {test} then 10 else 1\ndiv(k*grad(u)) = 0\n{extra}\n"


def solved(text, tol=1e-6):
    solution = pdesym.solve(parse(text), tol=tol, device="cpu", max_time=60)
    assert solution.summary.status == "converged"
    return solution


SLANTED = f"""{SQUARE}field u
let s = x + y/2 - 0.1
let k = if s < 0 then 4 else 1
div(k*grad(u)) = 0
u = exact(u) on boundary
exact u = x - 2*y + (if s < 0 then s/4 else s)
output energy = integral(k*u_x^2)
output line = integral(u(r, 0), r, -1, 1)
output corner = u(-0.5, 0.5)
"""


@pytest.fixture(scope="module")
def slanted():
    return solved(SLANTED)


def test_a_slanted_interface_with_its_outputs(slanted):
    energy = 2.2 * 4 * 1.25**2 + 1.8 * 2**2
    assert slanted.summary.exact_error < slanted.summary.estimated_error < 1e-6
    assert slanted.summary.outputs == pytest.approx({"energy": energy, "line": 0.405 - 0.605 / 4, "corner": -1.5875})
    assert slanted.evaluate("integral(k*u_x^2)", x=0, y=0) == pytest.approx(energy)
    assert slanted.evaluate("u_x", x=np.array([0.1 - 1e-9, 0.1]), y=0) == pytest.approx([1.25, 2])


def test_a_run_is_stored_and_resumed_in_the_specs_own_fields(slanted, tmp_path):
    slanted.save(tmp_path / "run", pictures=False)
    loaded = load_run(tmp_path / "run")
    for solution in loaded, pdesym.solve(loaded.problem, tol=1e-6, device="cpu", resume=loaded):
        assert solution(x=np.array([-0.5, 0.5]), y=0) == {"u": pytest.approx([-0.65, 0.9])}
    from pdesym.results.onnx_graph import to_onnx

    with pytest.raises(PdesymError, match="export it on a grid"):
        to_onnx(loaded.problem, loaded.model())


def test_a_round_heater_in_a_disk():
    text = (
        "space x, y in disk([0, 0], 1)\nfield T\n-lap(T) = (if sqrt(x^2 + y^2) <= 0.5 then 4 else 0)\nT = 0 on boundary"
    )
    r = np.array([0, 0.3, 0.5, 0.8])
    truth = np.where(r < 0.5, 0.25 - r**2, 0) - np.log(np.maximum(r, 0.5)) / 2
    solution = solved(text, 1e-3)
    for x, y in (1, 0), (-1, 0), (0.6, -0.8):
        assert solution(x=r * x, y=r * y)["T"] == pytest.approx(truth, abs=1e-3)


def test_an_ellipse_in_time():
    text = f"""{SQUARE}time t in [0, 1]
field u
let s = x^2 + 2*y^2 - 0.5
let k = if s < 0 then 5 else 1
k*u_t = div(k*grad(u)) + s - 6*(1 + t)
u = (1 + t)*s on boundary
u = s/k on t = 0
"""
    x = np.array([0, 0.5, 0.9])
    assert solved(text)(x=x, y=0, t=0.5)["u"] == pytest.approx(1.5 * (x**2 - 0.5) / [5, 5, 1], abs=1e-6)


def test_elasticity_keeps_the_traction_continuous():
    """A layer in simple shear along the diagonal: the strain is inversely proportional to the stiffness."""
    text = f"""{SQUARE}field u, v
let mu = if x + y < 0.2 then 3 else 1
let w = [u, v]
div(mu*(grad(w) + transpose(grad(w))) + 2*mu*div(w)*eye(2)) = 0
u = (x + y - 0.2)/mu on boundary
v = -(x + y - 0.2)/mu on boundary
"""
    values = solved(text)(x=np.array([-0.4, 0.5]), y=0)
    assert values == {"u": pytest.approx([-0.2, 0.3]), "v": pytest.approx([0.2, -0.3])}


def test_the_tangential_flux_of_a_mixed_form_jumps():
    text = f"""{SQUARE}field u, p, q
let k = if x + y < 0.2 then 3 else 1
[p, q] = k*grad(u)
p_x + q_y = 0
u = x - y + (x + y - 0.2)/k on boundary
"""
    assert solved(text)(x=np.array([-0.4, 0.5]), y=0)["p"] == pytest.approx([4, 2])


def test_readings_go_to_their_phases():
    text = f"""{SQUARE}field u
unknown c = 1
div((if x + y < 0 then c else 2)*grad(u)) = 0
u = (if x + y < 0 then (x + y)/5 else (x + y)/2) on boundary
data "probes.csv"
"""
    problem = parse(text, files={"probes.csv": b"x,y,u\n-0.5,0,-0.1\n0.4,0,0.2\n0,0,0\n-0.2,-0.3,-0.1\n"})
    assert pdesym.solve(problem, tol=1e-5, device="cpu", max_time=60).summary.unknowns["c"] == pytest.approx(
        5, rel=1e-4
    )


def test_inclusions_of_one_material_share_a_phase_and_each_has_an_interface():
    problem = split_subdomains(parse(conduction("(x - 0.5)^2 + y^2 < 0.001^2 or (x + 0.5)^2 + 3*y^2 < 0.04"))).problem
    assert len(problem.fields) == 2
    interfaces = {e.place for e in problem.equations if e.place.surface}
    x = np.vstack([places.sample(problem, place, 50, np.random.default_rng(0)).x for place in interfaces])
    left, right = x[x[:, 0] < 0].T, x[x[:, 0] > 0].T
    assert (left[0] + 0.5) ** 2 + 3 * left[1] ** 2 == pytest.approx(np.full(50, 0.04))
    assert np.hypot(right[0] - 0.5, right[1]) == pytest.approx(np.full(50, 0.001))


@pytest.mark.parametrize(
    "text",
    [
        conduction("y/x < 1"),
        conduction("x*y < 0"),
        conduction("x + y < 0", "periodic x\nu = y on y = -1 or y = 1"),
        conduction(DISK).replace("then 10", "then 0"),
        conduction(DISK).replace("div(k*grad(u))", "lap(k*u)"),
        f"{SQUARE}field u, v\nlet k = if {DISK} then 2 else 1\nlet c = k*(v_x - u_y)\n"
        "c_y + u = 1\n-c_x + v = 0\nu = v = 0 on boundary",
    ],
    ids=["pole", "along the axes", "periodic ends differ", "no diffusion", "twice differentiated", "curl curl"],
)
def test_what_is_uncertain_is_refused(text):
    with pytest.raises(UnsupportedError, match="what is continuous"):
        pdesym.solve(parse(text), method="collocation")


def test_no_method_takes_the_derivative_of_a_jump_for_a_flux():
    with pytest.raises(UnsupportedError, match="what is continuous"):
        pdesym.solve(parse(conduction(DISK).replace("div(k*grad(u))", "lap(k*u)")))


def test_a_stage_that_needs_whole_fields_is_refused():
    with pytest.raises(SpecError, match="divides the fields"):
        pdesym.solve(parse(conduction(DISK)), stages=["decompose(x = [0], interface = xpinn)"])
