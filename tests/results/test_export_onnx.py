from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from pdesym import PdesymError, parse
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.models.ranges import TimeSlabs
from pdesym.results.export import export

SPEC = "space x in [-1, 3]\ntime t in [{}, {}]\nfield u, a(x)\nu_t = u_xx + a"


@pytest.fixture
def exported(tmp_path):
    def load(solution):
        export(solution, tmp_path / "u.onnx")
        onnx.checker.check_model(tmp_path / "u.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "u.onnx", options)
        return lambda x, t: session.run(["u", "a"], {"x": np.array(x, float), "t": np.array(t, float)})

    return load


def points(count):
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 3, count), rng.uniform(0, 2, count)


def test_chebyshev_cells(interpolated, exported):
    def function(x, t):
        return [np.sign(x) * np.cos(x) + np.sin(x * t), x * t]

    network = exported(interpolated(SPEC.format(0, 2), function, 18, {0: [0.0, 2.0], 1: [0.5]}))
    for count in (0, 1, 256, 1000):
        x, t = points(count)
        assert_allclose(network(x, t), [function(x, t)[0], x], atol=1e-10)
    assert_allclose(network([0, -1, 3], [0, 0, 2])[0], [1, -np.cos(1), np.cos(3) + np.sin(6)], atol=1e-10)


def test_points_outside_the_ranges_give_nan(interpolated, exported):
    network = exported(interpolated(SPEC.format(0, 2), lambda x, t: [x + t, x], 1))
    assert_allclose(network([3.1, 1, np.nan, 1], [0, -0.1, 0, 1])[0], [np.nan, np.nan, np.nan, 2])


def test_a_field_is_read_from_its_own_side_of_an_interface(interpolated, exported):
    spec = "space x in [0, 2]\ntime t in [0, 1]\nshape left = box(x = [0, 1])\nfield u in left, a\nu = 1 in left"
    network = exported(interpolated(spec, lambda x, t: [np.where(x < 1, x, 100), 3 * x], 1, {0: [1.0]}))
    assert_allclose(network([0.5, 1, 1.5], [0, 0, 0]), [[0.5, 1, np.nan], [1.5, 3, 4.5]])


def test_windows(interpolated, exported):
    ends = [(0, 0.5), (0.5, 0.75), (0.75, 2)]
    parts = [interpolated(SPEC.format(*end), lambda x, t, n=n: [n + x * t, x], 1) for n, end in enumerate(ends)]
    model = TimeSlabs(1, tuple(part.models[0] for part in parts))
    network = exported(replace(parts[0], problem=parse(SPEC.format(0, 2)), models=(model,)))
    for x, t in (points(600), np.array([[1.0], [0.5]])):
        assert_allclose(network(x, t)[0], np.digitize(t, [0.5, 0.75]) + x * t, atol=1e-12)


@pytest.mark.parametrize(
    "shape",
    [
        Architecture("tanh", ((5, 4), (3,))),
        Architecture("sine", ((6,), (6,)), periodic=(0,)),
        Architecture("tanh", ((4,), (4,)), normalised=False),
    ],
)
def test_perceptrons_on_a_base_agree_with_torch(interpolated, exported, shape):
    base = interpolated(SPEC.format(0, 2), lambda x, t: [x * t, x], 1)
    mesh, scales = (
        BoxMesh.grid(base.problem.bounds, {1: [0.7]}),
        Scales(np.array([1.0, -2]), np.array([300.0, 50]), np.ones(0)),
    )
    model = Perceptron.random(mesh, scales, shape, base.model().constants, np.random.default_rng(0), base.model())
    solution, (x, t) = replace(base, models=(model,)), points(300)
    assert_allclose(exported(solution)(x, t), list(solution(x=x, t=t).values()), atol=1e-10)


def test_another_kind_of_model_is_refused(cooling_rod, tmp_path):
    class Marching:
        kind = "marching"

    with pytest.raises(PdesymError, match="`marching` has no ONNX form"):
        export(replace(cooling_rod, models=(Marching(),)), tmp_path / "u.onnx")
    assert not list(tmp_path.iterdir())
