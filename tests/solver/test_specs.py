import pytest
import trimesh

import pdesym
from pdesym.resources import shipped

from ..accuracy.shipped_specs import true_error

HEAVY = {"allen_cahn", "cavity", "cooled_block", "euler_manufactured", "heat3d", "sod", "wave3d"}
HEAVY |= {"convection", "electromagnet", "heat_sink", "lifting_lug"}
SPECS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in HEAVY))
    for path in sorted(shipped("specs").glob("*.pde"))
]


@pytest.mark.parametrize("path", SPECS)
def test_every_shipped_spec_solves(path):
    solution = pdesym.solve(pdesym.load(path), tol=1e-2 if path.stem == "lifting_lug" else 1e-3)
    assert solution.summary.status == "converged"
    assert not solution.summary.exact_refuted
    assert true_error(path.stem, solution) < 3e-3


def test_heat_in_an_stl_part(tmp_path):
    trimesh.creation.annulus(0.4, 1.0, 0.5, sections=12).export(tmp_path / "washer.stl")
    lines = ['space x, y, z in mesh("washer.stl")', "field T", "-div((2 + x)*grad(T)) = q", "manufacture q"]
    lines += ["T_n + T = exact(T_n + T) on boundary", "exact T = exp(x)*cos(2*y) + 1/(2 + z)"]
    summary = pdesym.solve(pdesym.parse("\n".join(lines), folder=tmp_path), tol=1e-3).summary
    assert (summary.status, summary.exact_error < 1e-3) == ("converged", True)
