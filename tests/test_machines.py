"""What differs on other people's machines."""

import os
import subprocess
import sys

import pytest
import torch

from pdesym.models.chebyshev import least_squares
from pdesym.solver.devices import group_limits

SPEC = "space x in [0, 1]\nfield θ\nθ'' = 0\nθ(0) = 0\nθ(1) = 1\nexact θ = x\n"


@pytest.mark.parametrize("command", ["check", "verify", "manufacture"])
def test_greek_is_printed_under_another_encoding(tmp_path, command):
    (tmp_path / "a.pde").write_text(SPEC, "utf-8")
    line, environment = [sys.executable, "-m", "pdesym", command, tmp_path / "a.pde"], {"PYTHONIOENCODING": "cp1252"}
    assert "θ" in subprocess.run(line, env=os.environ | environment, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step\n", {"job/memory.max": "2000\n", "job/step/memory.max": "max\n"}),
        ("5:cpu:/a\n4:memory:/docker/elsewhere\n", {"memory/memory.limit_in_bytes": "2000\n"}),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(group_limits(tmp_path)) == [2000]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_least_squares_needs_no_full_rank(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")
    ones = torch.ones(3, 2, dtype=torch.float64, device=device)
    assert least_squares(ones, 2 * ones[:, :1]).ravel().tolist() == pytest.approx([1, 1])
