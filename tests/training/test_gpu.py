"""Agreement of a CUDA card with the CPU: `pytest -m gpu`."""

import numpy as np
import pytest
import torch

import pdesym
from pdesym.resources import shipped

from ..accuracy.shipped_specs import true_error

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")]


@pytest.mark.parametrize("stages", [[], ["ddr"], ["decompose(x = [0], interface = ddpinn)"], ["corrector"]], ids=str)
@pytest.mark.parametrize("optimiser", ["lm", "adam", "lbfgs"])
def test_training_agrees_with_the_cpu(optimiser, stages):
    problem, x = pdesym.load(shipped("specs") / "diffusion.pde"), np.linspace(-1, 1, 9)
    common = {"protocol": True, "optimiser": optimiser, "steps": 8, "points": 300, "hidden": (8, 8), "stages": stages}
    cpu, cuda = (pdesym.solve(problem, device=device, **common)(x=x, t=0.5)["u"] for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, atol=1e-3 * np.abs(cpu).max())


@pytest.mark.parametrize("name", ["burgers", "drum", "heat3d", "heated_core", "inverse_diffusivity", "volterra"])
def test_the_default_solver_converges_on_a_card(name):
    solution = pdesym.solve(pdesym.load(shipped("specs") / f"{name}.pde"), tol=1e-4, device="cuda")
    assert solution.summary.status == "converged"
    assert true_error(name, solution) < 3e-4


@pytest.mark.parametrize(("name", "device"), [("wave3d", "cpu"), ("drum", "cpu"), ("ball_robin", "cuda")])
def test_auto_takes_the_card_for_heavy_work_only(name, device):
    solution = pdesym.solve(pdesym.load(shipped("specs") / f"{name}.pde"), tol=1e-2)
    assert solution.models[0].constants.device.type == device
