import numpy as np
import pytest
import torch

import pdesym
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.models.modules import ModuleNetwork, modules_from
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.problem.interfaces import interface_terms
from pdesym.problem.terms import equation_terms
from pdesym.training.objective import CompiledTerm, Objective
from pdesym.training.sampling import Domain, Scatter

TANGLED = """
space x in [0, 1]
time t in [0, 1]
field u, v
unknown k = 0.7
u_t + u*v_x = k*u_xx
v_t = sin(u) {integral}
u(0, t) = 2*u(1, t)
u_x(1, t) = k
u(x, 0) = x
v(x, 0) = 1
"""


@pytest.fixture
def objective_of():
    """A nonlinear system with an unknown, a tie and four cells, at random parameters."""

    def build(network="chebyshev", kind=Objective, device="cpu", integral="", weighting=None, points=12):
        problem, rng = pdesym.parse(TANGLED.format(integral=integral)), np.random.default_rng(0)
        mesh = BoxMesh.grid(problem.bounds, {0: [0.4], 1: [0.5]})
        scales, k = (
            Scales(np.array([0.1, 1.0]), np.array([2.0, 0.5]), np.array([0.3])),
            torch.ones(1, dtype=torch.float64),
        )
        if network == "chebyshev":
            model = Chebyshev.flat(mesh, scales, basis_up_to((3, 2)), k)
        elif network == "module":
            module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.SiLU(), torch.nn.Linear(3, 2))
            model = ModuleNetwork.of(mesh, scales, k, modules_from(module, 1), [0] * 4)
        else:
            model = Perceptron.random(mesh, scales, Architecture("tanh", (network,) * 4), k, rng)
        model = model.at(torch.tensor(rng.normal(0, 0.4, len(model.theta)), device=device))
        terms = equation_terms(problem) + interface_terms(problem)
        counts = dict.fromkeys(["interior", "boundary", "initial", "interface"], points)
        samples = Domain(problem, rng).sample(terms, mesh, Scatter(counts, rng))
        compiled = [CompiledTerm(t, problem, tuple(weighting.watched(problem, t)) if weighting else ()) for t in terms]
        return kind(compiled, samples, model, None)

    return build
