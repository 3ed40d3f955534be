"""Two processes on loopback against one, step for step."""

import json
import os
import subprocess
import sys

import pytest
import torch.distributed as dist

CHILD = """
import json, os, sys, torch.distributed as dist, pdesym
if size := int(os.environ["SIZE"]) - 1:
    dist.init_process_group("gloo", "file://" + sys.argv[1], rank=int(os.environ["RANK"]), world_size=size + 1)
front = "space x in [0, 1]; time t in [0, 0.3]; field u; u_t + u*u_x = u_xx/9; u = 0 on boundary; u(x, 0) = sin(2*pi*x)"
string = "space x in [0, 1]; field u; eigenvalue E; -u'' + 300*(x - 0.3)*u = E*u; u = 0 on boundary"
gauge = "space x in [0, 1]; field u; u'' = sin(u) + cos(9*x); u'(0) = 0; integral(u) = 0.2"
small = {"protocol": True, "hidden": (6, 6), "points": 1500, "steps": 6}
runs = [(front, {"tol": 1e-3}), (string, {}), (gauge, {}), (front, small)]
runs += [(front, small | {"optimiser": name, "stages": ["ddr"]}) for name in ("adam", "lbfgs")]
runs += [(front, small | {"weighting": w, "sampler": "residual", "resample_every": 3}) for w in ("causal", "ntk")]
runs += [(front, small | {"network": "modified_mlp"})]
found = []
for text, settings in runs[1:4] if sys.argv[2] == "few" else runs:
    solution = pdesym.solve(pdesym.parse(text.replace(";", "\\n")), device="cpu", group=dist.group.WORLD, **settings)
    figures = [r.get("loss") or r.get("residual") or r.get("estimate") for r in solution.history]
    found.append([*figures, *solution.summary.eigenvalues])
print(json.dumps(found), flush=True)
"""


@pytest.mark.parametrize("runs", ["few", pytest.param("all", marks=pytest.mark.slow)])
def test_two_processes_take_the_steps_of_one(runs, tmp_path):
    def start(size, rank):
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        env = os.environ | {
            "SIZE": str(size),
            "RANK": str(rank),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": loopback,
        }
        command = [sys.executable, "-c", CHILD, tmp_path / "store", runs]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE)

    processes = [start(1, 0), start(2, 0), start(2, 1)]
    try:
        alone, first, second = (json.loads(process.communicate(timeout=150)[0]) for process in processes)
    finally:
        for process in processes:
            process.kill()
    for shared, single in zip(first + second, 2 * alone, strict=True):
        assert shared == pytest.approx(single, rel=1e-3, abs=1e-11)


def test_a_group_that_the_user_started_is_left_alone(solve, monkeypatch):
    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_world_size", lambda group=None: 2)
    assert solve("space x in [0, 1]; field u; u'' = 2; u = 0 on boundary")(x=0.5)["u"] == pytest.approx(-0.25)
