from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy import cos, exp, pi, sin
from numpy.testing import assert_allclose

from pdesym import PdesymError

RING = """space x, y in disk([0, 0], 1) - disk([0, 0], 0.25)
field u, a(x)
lap(u) = a
a = x
u = 0 on boundary
"""
TWO_PARTS = """space x in [0, 2]
shape left = box(x = [0, 1])
shape right = box(x = [1, 2])
field a in left
field b in right
a'' = 0 in left
b'' = 0 in right
"""


@pytest.fixture(scope="module")
def ring(interpolated):
    return interpolated(RING, lambda x, y: [x * y, x + y], degree=2)


@pytest.fixture(scope="module")
def two_parts(interpolated):
    """Outside its region each field is 100, as if it had never been trained there."""
    return interpolated(TWO_PARTS, lambda x: [np.where(x < 1, x, 100), np.where(x > 1, 3 * x, 100)], 2, {0: [1.0]})


def test_coordinates_broadcast(cooling_rod):
    x, t = np.linspace(0, 1, 5)[:, None], [0, 0.5, 2]
    assert_allclose(cooling_rod(x=x, t=t)["u"], exp(-np.array(t)) * sin(pi * x), atol=1e-12)
    assert cooling_rod({"x": 0.5}, t=0)["u"] == pytest.approx(1, abs=1e-12)
    assert cooling_rod(x=[], t=0)["u"].shape == (0,)


def test_tensors_are_differentiable_to_any_order(cooling_rod):
    x = torch.linspace(0, 1, 7, dtype=torch.float64, requires_grad=True)
    t = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    value = cooling_rod(x=x, t=t)["u"]
    for order in range(1, 6):
        (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        expected = pi**order * exp(-0.5) * sin(pi * x.detach().numpy() + order * pi / 2)
        assert_allclose(value.detach(), expected, atol=1e-5 * pi**order)
    assert torch.autograd.grad(value[0], t)[0].item() == pytest.approx(-(pi**5) * exp(-0.5), rel=1e-4)


def test_expressions_of_tensors_pass_gradcheck(cooling_rod):
    x = torch.tensor([0.2, 0.7], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: cooling_rod.evaluate("x*u^2 + u_x", x=x, t=1.0) ** 2, x)


def test_single_precision_stays_single(cooling_rod):
    value = cooling_rod(x=torch.tensor([0.5]), t=0)["u"]
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k*u_x", exp(-1) * cos(0.3 * pi) / pi),
        ("u_t - k*lap(u)", 0),
        ("integral(u)", 2 * exp(-1) / pi),
        ("u(0.5, t)", exp(-1)),
        ("[u, 2*x]", [exp(-1) * sin(0.3 * pi), 0.6]),
        ("u + I*x", exp(-1) * sin(0.3 * pi) + 0.3j),
        ("2", 2),
    ],
)
def test_expressions(cooling_rod, text, expected):
    assert_allclose(cooling_rod.evaluate(text, x=0.3, t=1), expected, atol=1e-9)


def test_points_outside_are_refused_or_marked(cooling_rod, ring):
    with pytest.raises(PdesymError, match=r"x = 1\.5, t = 0 is outside the domain, where x runs from 0 to 1"):
        cooling_rod(x=[0.5, 1.5], t=0)
    with pytest.raises(PdesymError, match="outside the domain's shape"):
        ring(x=0.1, y=0)
    with pytest.raises(PdesymError, match="outside"):
        cooling_rod(x=np.nan, t=0)
    assert_allclose(ring(x=[0.1, 0.5, 0.9], y=[0, 0.5, 0.9], outside="nan")["u"], [np.nan, 0.25, np.nan])


def test_a_rounded_boundary_point_is_inside(ring):
    assert ring(x=0.7071068, y=0.7071068)["u"] == pytest.approx(0.5)


def test_an_expression_never_reaches_outside(cooling_rod, ring):
    assert_allclose(ring.evaluate("u(x, 0.1)", x=[0, 0.5], y=0.5), [np.nan, 0.05])
    assert np.isnan(cooling_rod.evaluate("integral(u(s, t), s, 0, 2*x)", x=[0.25, 1], t=0)).tolist() == [False, True]


def test_a_field_of_fewer_arguments_ignores_the_others(ring):
    assert_allclose(ring(x=0.1, y=[-0.5, 0.5])["a"], 0.1)


def test_a_field_has_values_up_to_the_edge_of_its_region_only(two_parts):
    values = two_parts(x=[0.5, 1, 1.5])
    assert_allclose(values["a"], [0.5, 1, np.nan])
    assert_allclose(values["b"], [np.nan, 3, 4.5])
    assert_allclose(two_parts.evaluate("if x < 1 then a else b", x=[0.5, 1.5]), [0.5, 4.5])


def test_a_field_that_is_absent_does_not_spoil_gradients(two_parts):
    x = torch.tensor([1.5], requires_grad=True)
    assert torch.autograd.grad(two_parts(x=x)["b"].sum(), x)[0].item() == pytest.approx(3)


def test_complex_fields(interpolated):
    wave = interpolated("time t in [0, 1]\ncomplex field z\nz' = I*z\nz(0) = 1", lambda t: [cos(t), sin(t)])
    assert wave(t=0.5)["z"] == pytest.approx(exp(0.5j))
    assert wave(t=0.5)["z_im"] == pytest.approx(sin(0.5))
    assert wave.evaluate("z'", t=torch.tensor(0.5)).item() == pytest.approx(1j * exp(0.5j))


def test_modes(interpolated):
    spec = "space x in [0, pi]\nfield u\neigenvalue E\n-u'' = E*u\nu = 0 on boundary"
    first, second = (interpolated(spec, lambda x, n=n: [sin(n * x)]) for n in (1, 2))
    both = replace(first, models=first.models + second.models)
    assert both(x=1.0, mode=1)["u"] == pytest.approx(sin(2))
    for mode in (-1, 2):
        with pytest.raises(PdesymError, match="modes 0 to 1"):
            both(x=1.0, mode=mode)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": 0}, "coordinates x, t"),
        ({"x": 0, "t": 0, "y": 0}, "not x, t, y"),
        ({"x": [0, 1], "t": [0, 1, 2]}, "do not broadcast"),
        ({"x": 0, "t": 0, "outside": "clip"}, "refuse"),
    ],
)
def test_bad_calls(cooling_rod, arguments, message):
    with pytest.raises(PdesymError, match=message):
        cooling_rod(**arguments)


def test_display_keeps_text_as_text(cooling_rod):
    page = replace(cooling_rod, summary=replace(cooling_rod.summary, notes=["<script>"]))._repr_html_()
    assert "$$" in page
    assert "&lt;script&gt;" in page
    assert "1.0e-09 (tolerance 0.0001)" in str(cooling_rod)


def test_evaluating_in_chunks_keeps_the_order(cooling_rod):
    x, t = np.random.default_rng(0).random((2, 200_000))
    np.testing.assert_allclose(cooling_rod(x=x, t=t)["u"], np.exp(-t) * np.sin(np.pi * x), atol=1e-11)


def test_a_trajectory_is_read_at_a_million_times(solve):
    t = np.random.default_rng(0).random(1_000_000)
    solution = solve("time t in [0, 1]; field u; u' = -u; u(0) = 1", tol=1e-8)
    np.testing.assert_allclose(solution(t=t)["u"], np.exp(-t), rtol=1e-7)
