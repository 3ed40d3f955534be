"""VI-PINN, Neural Galerkin and CEENs."""

import ast
import inspect
import threading

import numpy as np
import pytest
import torch

import pdesym
from pdesym import pinn

ROD = "space x in [0, 1]; time t in [0, 1/2]; field u; u_t = u_xx/10; u(0, t) = exp(t/10); u_x(1, t) = exp(1 + t/10)"
ROD += "; u(x, 0) = exp(x)"
STRING = "space x in [0, 2*pi]; periodic x; time t in [0, 1/2]; field u; u_tt = u_xx; u(x, 0) = sin(x)"
STRING += "; u_t(x, 0) = -cos(x)"
X, T = np.linspace(0, 1, 7)[:, None], np.linspace(0, 0.5, 6)
SMALL = {"hidden": [8], "points": 40, "tol": 1e-3}


@pytest.mark.parametrize("method", ["neural_galerkin", "ceens"])
def test_a_stepped_network_meets_moving_conditions_and_is_stored(solve, tmp_path, method):
    solution, exact = solve(ROD, method=method, **SMALL), np.exp(X + T / 10)
    error = np.linalg.norm(solution(x=X, t=T)["u"] - exact) / np.linalg.norm(exact)
    assert (solution.summary.status, solution.summary.method) == ("converged", method)
    assert error < 3 * solution.summary.estimated_error
    solution.save(tmp_path / "rod.run", pictures=False)
    assert pdesym.load_run(tmp_path / "rod.run").evaluate("u_xt", x=X, t=T) == pytest.approx(exact / 10, abs=0.03)


@pytest.mark.parametrize("method", ["neural_galerkin", "ceens"])
def test_a_stepped_network_carries_a_wave(solve, method):
    solution = solve(STRING, method=method, protocol=True, **SMALL)
    assert solution(x=6 * X, t=T)["u"] == pytest.approx(np.sin(6 * X - T), abs=2e-3)


def test_a_wrong_stepper_is_not_converged(solve):
    def too_fast(network):
        def velocity(t, theta):
            return network.velocity(t, theta, 1.5 * network.rates(t, theta))

        return pinn.RungeKutta(velocity, network.theta, network.relative, network.accuracy)

    summary = solve(STRING.replace("1/2", "1/10"), stepper=too_fast, dt=0.05, **SMALL).summary
    # sin(x - 1.5 t) against sin(x - t), up to t = 0.1.
    assert summary.status == "not_converged"
    assert summary.estimated_error == pytest.approx(0.05 / np.sqrt(3), rel=0.1)


def test_a_stopped_network_keeps_what_is_solved(solve):
    stop = threading.Event()
    solution = solve(ROD, method="ceens", stop=stop, listener=lambda r: r["time"] > 0.2 and stop.set(), **SMALL)
    assert 0.2 <= solution.summary.reach["t"][1] < 0.5
    assert solution(x=0.5, t=0.1)["u"] == pytest.approx(np.exp(0.51), rel=1e-3)


def test_runge_kutta_is_the_classical_one():
    stepper = pinn.RungeKutta(lambda t, y: y, torch.ones(1, dtype=torch.float64), lambda y, d: float(d.abs()), 1)
    stepper.attempt(0, 0.1, True)
    middle, end = stepper.accept().at(np.array([0.05, 0.1]))[:, 0].tolist()
    assert end == pytest.approx(1 + 0.1 + 0.1**2 / 2 + 0.1**3 / 6 + 0.1**4 / 24, rel=1e-14)
    assert middle == pytest.approx(np.exp(0.05), abs=5e-7)


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("space x in [0, 1]; field u; u'' = 1; u = 0 on boundary", {}, "a time coordinate"),
        ("time t in [0, 1]; field u; u' = u; u(0) = 1", {}, "fill the same space"),
        (STRING.replace("u_tt =", "u_tt - u_ttxx ="), {}, "as a formula"),
        (ROD, {"optimiser": "adam"}, "no `optimiser`"),
        (ROD, {"stages": ["ddr"]}, "without stages"),
    ],
)
def test_what_a_network_cannot_be_stepped_through_is_named(solve, spec, settings, message):
    with pytest.raises(pdesym.SpecError, match=message):
        solve(spec, method="ceens", **settings)


@pytest.mark.parametrize("hidden", [[6], [6, 6]])
def test_the_likelihood_and_its_gradient(solve, hidden):
    """One step of plain descent, against autograd on the formula."""
    spec, seen = "space x in [0, 1]; field u; u'' = x; u(0) = 1; u'(1) = 0", []

    def loss(terms):
        seen[:] = [term.x for term in terms]
        return pinn.Likelihood(0.5)(terms)

    def trained(rate):
        settings = {"loss": loss, "optimiser": lambda parameters: torch.optim.SGD(parameters, rate), "steps": 1}
        return solve(spec, hidden=hidden, extra_outputs=1, points=20, protocol=True, **settings).models[0]

    network, moved = trained(0), trained(1)
    theta, total = network.theta.clone().requires_grad_(), 0
    for x, order, target in zip(seen, (2, 0, 1), (seen[0][:, 0], 1, 0)):
        x = x.clone().requires_grad_()
        u, s = network.outputs(theta, 0, x).T
        for _ in range(order):
            u = torch.autograd.grad(u.sum(), x, create_graph=True)[0][:, 0]
        squares, variance = (u - target) ** 2 / (2 if order < 2 else 1), s.exp().log1p() + 1e-6
        total = total + (squares + 0.5 * (squares / variance + (1 + variance).log()) / 2).mean()
    torch.testing.assert_close(network.theta - moved.theta, torch.autograd.grad(total, theta)[0])


def test_vipinn_from_the_command_line(cli, tmp_path):
    (tmp_path / "a.pde").write_text("space x in [0, 1]\nfield u\nu'' = -2\nu = 0 on boundary")
    options = "--option", "steps=300", "--option", "rate=0.01", "--option", "points=30"
    outcome = cli("solve", "a.pde", "--method", "vipinn", "--tol", 0.1, *options)
    assert outcome.status == 0
    assert "vipinn" in outcome.out
    assert cli("eval", "a.run", "--grid", "x=0.5").table["u"][0] == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize("method", [pinn.Likelihood, pinn.neural_galerkin, pinn.Ceens])
def test_the_baselines_need_only_public_names(method):
    nodes = list(ast.walk(ast.parse(inspect.getsource(inspect.getmodule(method)))))
    ours = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith("pdesym")]
    assert {alias.name for node in ours for alias in node.names} <= {*pinn.__all__, *pdesym.__all__, "Array"}
    private = [n for n in nodes if isinstance(n, ast.Attribute) and n.attr.startswith("_")]
    assert all(getattr(node.value, "id", None) == "self" for node in private)
