"""The hooks of docs/pinns.md: their mathematics, their place on the device, and their errors."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call, grad, jacrev, vmap

import pdesym
from pdesym.pinn import ByResidual, Causal, GradientNorm, Ntk
from pdesym.stages.ddr_weights import DomainGradients
from pdesym.training.balancing import ByFunction
from pdesym.training.external import TorchOptimiser
from pdesym.training.fused import FusedObjective
from pdesym.training.loop import advance
from pdesym.training.optimisers import Adam
from pdesym.training.terms import CustomObjective, Layout, LossTerm
from pdesym.training.weightings import Weighting

HEAT = pdesym.parse("""space x in [0, 1]
time t in [0, 1]
field u
u_t = u_xx/10
u = 0 on boundary
u(x, 0) = sin(pi*x)
exact u = exp(-pi^2*t/10)*sin(pi*x)
""")
ROD = pdesym.parse("space x in [1, 2]\nfield u\nu'' = u\nu = exp(x) on boundary\nexact u = exp(x)")
BRIEF = {"protocol": True, "points": 40, "boundary_points": 16, "initial_points": 8, "steps": 3}
X = np.linspace(0, 1, 7)


def mlp(*middle, inputs=2, outputs=1):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(inputs, 6), *(middle or [nn.Tanh()]), nn.Linear(6, outputs))


def terms_of(state):
    return [LossTerm(state, layout) for layout in Layout.all_of(state.objective)]


def ones(state):
    return state.theta.new_ones(len(state.objective.terms))


def test_a_module_converges_is_left_alone_and_comes_back_trained():
    module = mlp(inputs=1)
    module[2].bias.requires_grad_(False)
    before, state = deepcopy(module.state_dict()), torch.get_rng_state()
    solution = pdesym.solve(ROD, network=module, tol=1e-4)
    summary = solution.summary
    assert summary.status == "converged"
    assert summary.exact_error < 2 * summary.estimated_error < 20 * summary.exact_error
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())
    (trained,), x = solution.modules(), torch.tensor([[1.5]], dtype=torch.float64)
    assert trained(x).item() == pytest.approx(np.exp(1.5), rel=1e-4)
    assert torch.equal(trained[2].bias, module[2].bias.double())
    trained(x).sum().backward()
    module(x.float()).sum().backward()


def test_a_run_stores_weights_and_opens_with_the_same_form_only(tmp_path):
    class Waves(nn.Module):
        def __init__(self):
            super().__init__()
            self.k, self.net = torch.randn(2, 2), mlp()

        def forward(self, x):
            return self.net((x @ self.k).sin())

    stages = ["decompose(x = [0.5], interface = idpinn)", "ddr", "corrector(dt = 0.1)"]
    solution = pdesym.solve(HEAT, network=Waves, stages=stages, **BRIEF)
    solution.save(tmp_path / "run", pictures=False)
    opened = pdesym.load_run(tmp_path / "run", network=Waves())
    np.testing.assert_array_equal(opened(x=X, t=0.3)["u"], solution(x=X, t=0.3)["u"])
    assert (len(opened.modules()), opened.settings.network) == (2, "custom")
    other = Waves()
    other.net[1] = nn.SiLU()
    for network, message in [(None, "network=module"), (mlp(), "not the run's module"), (other, "stored values")]:
        with pytest.raises(pdesym.PdesymError, match=message):
            pdesym.load_run(tmp_path / "run", network=network)


def test_a_module_resumes_where_it_stopped():
    first = pdesym.solve(HEAT, network=mlp(), **BRIEF | {"steps": 12})
    frame = pdesym.solve(HEAT, network=mlp(), resume=first, **BRIEF).history_frame()
    assert list(frame["step"]) == list(range(1, 16))
    assert frame["error"][12] < 0.5 * frame["error"][0]


@pytest.mark.parametrize("name", ["fourier", "modified_mlp"])
def test_named_networks_follow_the_seed_and_open_by_themselves(name, tmp_path):
    solution, again = (pdesym.solve(HEAT, network=name, hidden=[4, 4], optimiser="adam", **BRIEF) for _ in range(2))
    solution.save(tmp_path / "run", pictures=False)
    np.testing.assert_array_equal(pdesym.load_run(tmp_path / "run")(x=X, t=1)["u"], again(x=X, t=1)["u"])


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": mlp(outputs=2)}, r"shape \[7, 2\].*each field: u"),
        ({"network": nn.Sequential(mlp(), nn.Flatten(0))}, r"shape \[7\]"),
        ({"network": mlp(inputs=3)}, "columns x, t"),
        ({"network": mlp(nn.Tanh(), nn.Dropout())}, "Dropout"),
        ({"network": mlp(nn.BatchNorm1d(6), nn.Tanh())}, "BatchNorm"),
        ({"network": mlp(nn.ReLU())}, "order 1 jumps, as with ReLU"),
        ({"network": mlp(nn.ReLU(), Function(torch.sin))}, "ReLU"),
        ({"network": mlp(Function(torch.Tensor.detach))}, "cut off from autograd"),
        ({"network": mlp(Function(lambda x: x.tanh() if x.sum() < 1e9 else x))}, "set optimiser to adam"),
        ({"network": mlp().requires_grad_(False)}, "nothing to train"),
        ({"network": [mlp(), mlp()]}, "2 modules, and there are 1"),
        ({"network": lambda x: x}, "function of no arguments"),
        ({"optimiser": torch.optim.SGD(mlp().parameters())}, "cannot be this SGD"),
        ({"optimiser": lambda _: torch.optim.SGD(mlp().parameters())}, "parameters that it is given"),
        ({"optimiser": ["adam", "lm"]}, "one count for each"),
        ({"loss": sum}, "sums of squares"),
        ({"optimiser": "adam", "loss": lambda terms: terms[0].losses}, r"shape \[40\]"),
        ({"optimiser": "adam", "loss": lambda terms: terms[0].loss.detach()}, "does not depend"),
        ({"weighting": lambda terms, step: terms[0].losses}, "40 weights.*each of the 4 terms"),
        ({"weighting": lambda terms, step: [t.residuals for t in terms]}, r"line 4 has the shape \[40, 1\]"),
        ({"weighting": lambda terms, step: [-1.0 for t in terms]}, "negative"),
        ({"sampler": lambda interior, step: interior.x + 2}, "outside the domain"),
        ({"sampler": lambda interior, step: interior.x[:, 0]}, "columns x, t"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(pdesym.PdesymError, match=message):
        pdesym.solve(HEAT, **BRIEF | settings)


@pytest.mark.parametrize("activation", [nn.ELU(), nn.SiLU(), nn.Dropout().eval(), Function(lambda x: (30 * x).sin())])
def test_smooth_enough_modules_are_taken(activation):
    assert pdesym.solve(HEAT, network=mlp(activation), **BRIEF).history_frame()["loss"].is_monotonic_decreasing


def test_a_kink_that_appears_in_training_is_refused():
    """A tent has no residual at any point, and meets both conditions."""

    class Tent(nn.Module):
        def __init__(self):
            super().__init__()
            self.apex = nn.Parameter(torch.tensor(0.3))

        def forward(self, x):
            return (x - self.apex).abs()

    problem = pdesym.parse("space x in [1, 2]\nfield u\nu'' = 0\nu = 0.5 on boundary")
    with pytest.raises(pdesym.PdesymError, match="ReLU") as raised:
        pdesym.solve(problem, network=Tent)
    assert raised.value.solution(x=1.5)["u"] == pytest.approx(0, abs=1e-3)


def test_a_stages_weights_by_point_are_not_taken_for_the_terms(objective_of):
    class ByPoint(Weighting):
        def weights(self, state, step):
            return state.residuals[0][0]

    with pytest.raises(pdesym.PdesymError, match="one weight for each term"):
        advance(objective_of((3,)).start, Adam(), ByPoint(), 0)


@pytest.mark.parametrize("network", [(3,), "module"])
def test_a_terms_derivatives_are_those_of_its_residuals(objective_of, network):
    objective = objective_of(network, FusedObjective)
    theta = objective.start.theta
    direction = torch.linspace(-1, 1, len(theta), dtype=theta.dtype)
    above, below = (terms_of(objective.evaluate(theta + h * direction)) for h in (1e-6, -1e-6))
    for term, up, down in zip(terms_of(objective.start), above, below):
        torch.testing.assert_close(term.losses.sum(), term.loss)
        torch.testing.assert_close(term.jacobian() @ direction, (up.residuals - down.residuals) / 2e-6)
        torch.testing.assert_close(term.gradient() @ direction, (up.loss - down.loss) / 2e-6)


def test_weights_by_point_and_a_custom_loss_give_the_gradient_of_their_formula(objective_of):
    class Recorder:
        def step(self, state, weights):
            self.gradient = state.objective.gradient(state, weights)
            return state, "moving"

    def loss(terms):
        return sum((term.x[:, 0] * term.losses).sum() for term in terms)

    objective, custom, recorder = objective_of((3,)), objective_of((3,), CustomObjective), Recorder()
    start, custom.function = objective.start, loss
    state, *_ = advance(start, recorder, ByFunction(lambda terms, _: [t.x[:, 0] for t in terms], Weighting()), 0)
    torch.testing.assert_close(state.losses, start.losses)
    direction = torch.linspace(-1, 1, len(start.theta), dtype=torch.float64)
    up, down = (loss(terms_of(objective.evaluate(start.theta + h * direction))) for h in (1e-6, -1e-6))
    torch.testing.assert_close(recorder.gradient @ direction, (up - down) / 2e-6)
    torch.testing.assert_close(custom.gradient(custom.start, ones(start)), recorder.gradient)


def test_a_loss_trains_a_modules_further_outputs():
    def loss(terms):
        return sum(term.loss + (term.outputs[:, 1] - term.x[:, 0]).square().mean() for term in terms)

    solution = pdesym.solve(HEAT, network=mlp(outputs=2), loss=loss, optimiser="lbfgs", **BRIEF | {"steps": 150})
    assert solution.modules()[0](torch.tensor([[0.3, 0.5]]).double())[0, 1].item() == pytest.approx(0.3, abs=0.05)


def test_the_shipped_weightings_follow_their_formulas(objective_of):
    terms = terms_of(objective_of((3,)).start)
    traces = torch.stack([(t.scales[..., None] * t.jacobian()).square().sum() for t in terms])
    norms = torch.stack([t.gradient().norm() for t in terms])
    for weighting, sizes in ((Ntk(), traces), (GradientNorm(), norms)):
        torch.testing.assert_close(weighting(terms, 0) * sizes, sizes.sum().expand(len(terms)))
    weights, interior = Causal(0.3, 2)(terms, 0), terms[0]
    early = interior.x[:, 1] < 0.5
    expected = torch.exp(-0.3 * interior.losses[early].mean() * len(early))
    torch.testing.assert_close(weights[0], torch.where(early, 1, expected))
    assert set(weights[1:]) == {1.0}


@pytest.mark.parametrize("network", [(4, 3), "module"])
@pytest.mark.parametrize("function", [Ntk, GradientNorm, Causal])
def test_a_step_never_reads_from_the_device(objective_of, network, function):
    """Meta tensors hold no values, so a host read or a tensor left on the CPU raises."""
    objective = objective_of(network, CustomObjective, "meta", weighting=DomainGradients())
    objective.function = lambda terms: sum(term.loss + term.residuals.abs().mean() for term in terms)
    optimiser = TorchOptimiser(objective.network, torch.optim.AdamW, torch.optim.lr_scheduler.LinearLR)
    state, *_ = advance(objective.start, optimiser, ByFunction(function(), DomainGradients()), 0)
    assert state.losses.is_meta


def test_torchs_optimisers_get_real_shapes_and_their_schedule():
    shapes = []

    def adam(parameters):
        shapes.extend(tuple(p.shape) for p in parameters)
        return torch.optim.Adam(parameters, 0.1)

    common = BRIEF | {"hidden": [5], "steps": [6, 1]}
    ours = pdesym.solve(HEAT, optimiser=["adam", "lm"], rate=0.1, halve_every=2, **common)
    theirs = pdesym.solve(
        HEAT, optimiser=[adam, "lm"], scheduler=lambda o: torch.optim.lr_scheduler.StepLR(o, 2, 0.5), **common
    )
    assert shapes == [(5, 2), (5,), (1, 5), (1,)]
    np.testing.assert_allclose(theirs(x=X, t=0.5)["u"], ours(x=X, t=0.5)["u"], atol=1e-8)


def test_a_sequence_by_names_and_a_history_by_line(cli):
    with open("heat.pde", "w") as file:
        file.write(HEAT.source.text + "option optimiser = [adam, lm]\noption steps = [6, 4]\noption protocol = true\n")
    cli("solve", "heat.pde", "--option", "history_every=2", "--option", "hidden=[5]", "--out", "run")
    cli("solve", "run", "--resume")
    solution = pdesym.load_run("run")
    frame = solution.history_frame()
    assert list(frame["step"]) == list(range(2, 22, 2))
    np.testing.assert_allclose(frame[["line 4", "line 5", "line 6"]].sum(axis=1), frame["loss"])
    assert frame["error"].iloc[-1] == pytest.approx(solution.summary.exact_error)
    assert frame["loss"][4] < 0.3 * frame["loss"][2]


def test_points_are_drawn_where_the_residual_is(solve):
    drawn = {}

    def sampler(interior, step):
        drawn[step] = ByResidual(floor=0)(interior, step)
        return drawn[step]

    spike = "space x in [0, 1]; field u; u'' = 1000*exp(-(20*(x - 0.7))^2); u = 0 on boundary"
    solve(spike, sampler=sampler, resample_every=2, optimiser="adam", **BRIEF)
    near = {step: ((x - 0.7).abs() < 0.15).double().mean() for step, x in drawn.items()}
    assert list(near) == [0, 2]
    assert near[0] < 0.5 < 0.8 < near[2]


def test_samples_are_fresh_unless_seeded():
    residual = pdesym.compile(HEAT)[0]
    assert not torch.equal(residual.sample(5), residual.sample(5))
    assert torch.equal(residual.sample(5, seed=1), residual.sample(5, seed=1))


@pytest.mark.parametrize(
    "text",
    [
        "space x in [0, 1]; periodic x; time t in [0, 1]; field u; unknown k = 1; u_t = k*u_xxx;u(x, 0) = u_x(0, 1)",
        "space x, y in disk([0, 0], 1); field u; lap(u) = (if u > 0 then sqrt(u) else x); u_n + u = 3 on boundary",
        'space x in [0, 1]; field u; let c(s) = table("c.csv"); u_xx = c(tanh(u)) + c(x); u(0) = u(1); u_x(0) = 0',
        "space x in [0, 1]; field u; u_xx = x*integral(u^2); u = 0 on boundary",
    ],
)
def test_compiled_residuals_work_under_torch_func(text, tmp_path):
    (tmp_path / "c.csv").write_text("s,c\n" + "".join(f"{s},{s**3}\n" for s in np.linspace(-1, 1, 9)))
    problem = pdesym.parse(text.replace(";", "\n"), folder=tmp_path)
    module = mlp(inputs=len(problem.symbols)).double()
    weight = module[0].weight
    for residual in pdesym.compile(problem):

        def of(weight, points, residual=residual):
            return residual(lambda x: functional_call(module, {"0.weight": weight}, x), points)

        points = residual.sample(3, seed=0)
        values = residual(module, points)
        rows = [torch.autograd.grad(value, weight, retain_graph=True)[0] for value in values.flatten()]
        expected = torch.stack(rows).unflatten(0, values.shape)
        torch.testing.assert_close(jacrev(of)(weight, points), expected)
        torch.testing.assert_close(grad(lambda w, points=points: of(w, points).sum())(weight), expected.sum((0, 1)))
        if not residual.kernel.integrals:
            torch.testing.assert_close(vmap(jacrev(of), (None, 0))(weight, points), expected)
            torch.testing.assert_close(vmap(of, (None, 0))(weight, points), values)
