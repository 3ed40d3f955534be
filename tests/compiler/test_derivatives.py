"""Jets and Chebyshev tables against nested autograd, for values, gradients and per-point Jacobians."""

import numpy as np
import pytest
import sympy as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pdesym
from pdesym.compiler import products
from pdesym.compiler.autograd import differentiate
from pdesym.compiler.kernels import Derivative
from pdesym.compiler.programs import Program
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Request, Scales
from pdesym.models.perceptron import Architecture, Perceptron

BOX = np.array([[-1.0, 0.5, 2.0], [2.0, 1.5, 2.7]])
SCALES = Scales(np.array([0.3, -2.0]), np.array([1.5, 0.2]), np.zeros(0))
NONE = torch.zeros(0, dtype=torch.float64)

indices = st.lists(st.integers(0, 2), max_size=4).map(lambda axes: tuple(sorted(axes)))
single = indices.map(lambda index: ((index, 1.0),))
combined = st.dictionaries(
    indices.filter(lambda i: len(i) > 1), st.sampled_from([-2.0, 0.5, 3.0]), min_size=2, max_size=3
)
parts = single | combined.map(lambda factors: tuple(sorted(factors.items())))
derivatives = st.lists(st.builds(Derivative, st.integers(0, 1), parts), min_size=1, max_size=4, unique=True)


def network_of(kind, rng):
    if kind == "chebyshev":
        network = Chebyshev.flat(BoxMesh.of(BOX[None]), SCALES, basis_up_to((4, 5, 4)), NONE)
    else:
        widths = (6,) if kind.startswith("shallow") else (5, 4)
        shape = Architecture(kind.split()[-1], (widths,), periodic=(1,) if kind == "sine" else ())
        network = Perceptron.random(BoxMesh.of(BOX[None]), SCALES, shape, NONE, rng)
    return network.at(torch.tensor(rng.normal(0, 0.6, len(network.theta))))


def plainly(network, theta):
    """The same function in a few lines of ordinary torch."""

    def module(x):
        z = 2 * (x - torch.tensor(BOX[0])) / torch.tensor(BOX[1] - BOX[0]) - 1
        if isinstance(network, Chebyshev):
            lines = [torch.ones_like(z), z]
            for _ in range(4):
                lines.append(2 * z * lines[-1] - lines[-2])
            table, multi_indices = torch.stack(lines), network.basis.multi_indices
            out = (
                table[multi_indices[:, 0], :, 0] * table[multi_indices[:, 1], :, 1] * table[multi_indices[:, 2], :, 2]
            ).T @ theta.view(2, -1).T
        else:
            if network.architecture.periodic:
                z = torch.stack([z[:, 0], torch.cos(torch.pi * z[:, 1]), z[:, 2], torch.sin(torch.pi * z[:, 1])], 1)
            *hidden, last = network.layers(theta, 0)
            for layer in hidden:
                z = (torch.sin if network.architecture.activation == "sine" else torch.tanh)(
                    z @ layer.weight + layer.bias
                )
            out = z @ last.weight + last.bias
        return torch.tensor(SCALES.offset) + torch.tensor(SCALES.size) * out

    return module


@pytest.mark.parametrize("kind", ["tanh", "sine", "shallow tanh", "shallow sine", "chebyshev"])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(derivatives=derivatives, seed=st.integers(0, 1000))
def test_derivatives_and_jacobians_agree_with_autograd(kind, derivatives, seed):
    rng = np.random.default_rng(seed)
    network, x = network_of(kind, rng), rng.uniform(*BOX, (3, 3))
    theta = network.theta.clone().requires_grad_()
    expected = differentiate(plainly(network, theta), derivatives, torch.tensor(x))
    cotangents = torch.tensor(rng.normal(size=expected.shape))
    sums = (cotangents * expected).sum(0) + 0 * theta.sum()
    rows = torch.stack([torch.autograd.grad(total, theta, retain_graph=True)[0] for total in sums])

    tabulation, blocks = network.tabulate(Request(derivatives, x[None], np.zeros(1, int))), network.theta[None]
    values, tape = tabulation.read(blocks)
    jacobian = tabulation.jacobian(blocks, tape, {(0, number): s[None] for number, s in enumerate(cotangents)}, 1)[0].T
    gradient = torch.zeros_like(blocks)
    tabulation.vjp(blocks, tape, cotangents, gradient)
    for found, wanted in ((values, expected.detach()), (jacobian, rows), (gradient[0], rows.sum(0))):
        torch.testing.assert_close(found, wanted, rtol=0, atol=1e-11 * (1 + float(wanted.abs().max())))


def test_products_by_convolution_are_matrix_products():
    tall, other, small = (
        torch.rand(shape, generator=torch.Generator().manual_seed(0)) for shape in [(3, 700, 9), (3, 700, 11), (9, 11)]
    )
    torch.testing.assert_close(products.times(tall, small), tall @ small)
    torch.testing.assert_close(
        products.summed_outer(tall, other), torch.einsum("cpa,cpb->ab", tall, other), rtol=1e-4, atol=0
    )


X = sp.Symbol("x", real=True)


@pytest.mark.parametrize(
    "expression",
    [
        sp.sqrt(2) * X,
        sp.Max(X, 0),
        sp.Heaviside(X) * X,
        sp.sech(X),
        sp.erfc(X) / 3,
        sp.Piecewise((sp.sqrt(X), X > 0), (X**2, True)),
    ],
    ids=str,
)
def test_programs_give_sympy_values_and_finite_gradients(expression):
    x = torch.tensor([-0.7, 0.4], dtype=torch.float64, requires_grad=True)
    (values,) = Program([expression], [X]).bind({}, x.detach())([x])
    (partials,) = torch.autograd.grad(values.sum(), x)
    for found, wanted in ((values, expression), (partials, expression.diff(X))):
        assert found.tolist() == pytest.approx([float(wanted.subs(X, v)) for v in (-0.7, 0.4)], rel=1e-13, abs=1e-15)


def test_compiled_residuals_vanish_on_the_solution_only():
    problem = pdesym.parse("space x, y in disk([0, 0], 1)\nfield u\nlap(u) = 4\nu_n + u = 3 on boundary")
    for residual in pdesym.compile(problem):
        points = residual.sample(50)
        assert residual(lambda x: x.square().sum(1, keepdim=True), points).abs().max() < 1e-12
        assert residual(lambda x: 2 * x.square().sum(1, keepdim=True), points).abs().min() > 2.9
