import io
import os
from dataclasses import dataclass

import numpy as np
import pytest

import pdesym
from pdesym.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def table(self):
        import pandas as pd

        return pd.read_csv(io.StringIO(self.out), float_precision="round_trip")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a pdesym command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Outcome(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def interpolated():
    """Makes a Solution with no solver: a Chebyshev fit, cell by cell, of `function(*coordinates) -> fields`."""
    import torch

    from pdesym.models.basis import basis_up_to
    from pdesym.models.chebyshev import Chebyshev
    from pdesym.models.mesh import BoxMesh
    from pdesym.models.network import Scales
    from pdesym.results.summary import Summary
    from pdesym.solver.settings import Settings

    def make(spec, function, degree=16, cuts=None):
        problem = pdesym.parse(spec) if isinstance(spec, str) else spec
        mesh, basis = BoxMesh.grid(problem.bounds, cuts or {}), basis_up_to((degree,) * len(problem.coordinates))
        angles = np.pi * np.random.default_rng(0).random((4 * len(basis), len(problem.coordinates)))
        design = np.cos(angles[:, None] * basis.multi_indices).prod(2)
        cells = [low + (high - low) * (1 + np.cos(angles)) / 2 for low, high in mesh.boxes]
        blocks = [np.linalg.lstsq(design, np.column_stack(function(*x.T)))[0].T.ravel() for x in cells]
        guesses = [float(unknown.guess) for unknown in problem.unknowns]
        scales = Scales(np.zeros(len(problem.fields)), np.ones(len(problem.fields)), np.ones(len(guesses)))
        model = Chebyshev(mesh, scales, torch.tensor(np.concatenate([*blocks, guesses])), basis)
        summary = Summary("converged", 1e-9, 0.5, model.describe())
        history = [{"seconds": 0.5, "step": 1, "activity": "fitting", "estimate": 1e-9}]
        return pdesym.Solution(problem, Settings(), (), summary, (model,), (), history)

    return make


@pytest.fixture(scope="session")
def cooling_rod(interpolated):
    spec = """space x in [0, 1]
time t in [0, 2]
field u
let k = 1/pi^2
u_t = k*u_xx
u(0, t) = u(1, t) = 0
u(x, 0) = sin(pi*x)
"""
    return interpolated(spec, lambda x, t: [np.exp(-t) * np.sin(np.pi * x)], degree=18)


@pytest.fixture
def solve(tmp_path):
    """Solves a spec whose lines are parted by semicolons. Its files are in `tmp_path`."""
    return lambda text, **settings: pdesym.solve(pdesym.parse(text.replace(";", "\n"), folder=tmp_path), **settings)


def pytest_configure(config):
    """Test processes that share the cores take one thread each."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
