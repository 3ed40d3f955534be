"""DeepXDE on PyTorch: Adam, then L-BFGS, tuned for each problem. It always runs its whole budget."""

import os

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde
import torch
from measuring import Clock, arguments, report, versions
from problems import NU, PROBLEMS

USUAL = {"hidden": (20, 20), "activation": "sin", "scale": 2.0, "amplitude": 1.0, "weight": 10.0}
USUAL |= {"interior": 200, "boundary": 60, "initial": 40, "adam": 300, "lr": 5e-3, "history": 50, "threads": 2}
TUNED = {
    "diffusion": USUAL | {"threads": 1},
    "wave2d": USUAL | {"interior": 400, "boundary": 160, "initial": 50, "weight": 30.0, "amplitude": 0.1, "lr": 2e-2},
    "burgers": USUAL
    | {"hidden": (16, 16, 16), "activation": "tanh", "interior": 2500, "boundary": 100, "initial": 100},
    "helmholtz": USUAL | {"scale": 8.0, "interior": 500, "boundary": 120, "weight": 1000.0, "threads": 1},
}
LOSS_SCALE = 1e8
"""torch's L-BFGS drops curvature pairs with y.s <= 1e-10, so a small loss must be scaled up."""


def build_data(args):
    problem = PROBLEMS[args.problem]

    def pde(x, u):
        def d1(i):
            return dde.grad.jacobian(u, x, j=i)

        def d2(i):
            return dde.grad.hessian(u, x, i=i, j=i)

        if args.problem == "burgers":
            return d1(1) + u * d1(0) - NU * d2(0)
        source = problem.source(torch, *x.detach().split(1, dim=1))
        if args.problem == "diffusion":
            return d1(1) - d2(0) - source
        if args.problem == "wave2d":
            return d2(2) - d2(0) - d2(1) - source
        return d2(0) + d2(1) + u - source

    if len(problem.space) == 1:
        domain = dde.geometry.Interval(*problem.space[0])
    else:
        domain = dde.geometry.Rectangle(*zip(*problem.space))
    if problem.t_end:
        domain = dde.geometry.GeometryXTime(domain, dde.geometry.TimeDomain(0, problem.t_end))
    conditions = [dde.icbc.DirichletBC(domain, lambda x: 0, lambda x, on: on)]
    if not problem.t_end:
        return dde.data.PDE(domain, pde, conditions, args.interior, args.boundary)

    def initial(x):
        return problem.initial(torch, *torch.as_tensor(x[:, :-1]).split(1, dim=1)).numpy()

    conditions.append(dde.icbc.IC(domain, initial, lambda x, on: on))
    if args.problem == "wave2d":
        # IC cannot state a derivative and OperatorBC only sees spatial boundary points.
        points = domain.random_initial_points(args.initial, "Hammersley")
        conditions.append(
            dde.icbc.PointSetOperatorBC(points, 0 * points[:, :1], lambda x, u, _: dde.grad.jacobian(u, x, j=2))
        )
    return dde.data.TimePDE(domain, pde, conditions, args.interior, args.boundary, args.initial)


def build_model(args):
    low, high = torch.as_tensor(PROBLEMS[args.problem].bounds, dtype=torch.get_default_dtype())
    net = dde.nn.FNN([len(low), *args.hidden, 1], args.activation, "Glorot normal")
    centre, gain = (low + high) / 2, 2 * args.scale / (high - low)
    net.apply_feature_transform(lambda x: (x - centre) * gain)
    net.apply_output_transform(lambda x, u: args.amplitude * u)
    torch.nn.init.uniform_(net.linears[0].bias, -1, 1)
    return dde.Model(build_data(args), net)


class Watch(dde.callbacks.Callback):
    """Calls `look` every so many epochs, and ends the training when it returns True."""

    def __init__(self, look, every):
        super().__init__()
        self.look, self.every, self.calls = look, every, 0

    def on_epoch_end(self):
        self.calls += 1
        if self.calls % self.every == 0:
            self.model.stop_training = bool(self.look())


def main():
    args = arguments(**TUNED)
    torch.set_num_threads(args.threads)
    dde.config.set_random_seed(args.seed)
    dde.config.set_default_float("float64")
    dde.optimizers.set_LBFGS_options(maxcor=args.history, gtol=0, maxiter=10**7)
    # Callbacks run between blocks of L-BFGS iterations, 1000 of them by default.
    dde.optimizers.LBFGS_options.update(iter_per_step=50, fun_per_step=500)

    problem, model, history = PROBLEMS[args.problem], build_model(args), []
    weights = [LOSS_SCALE] + [LOSS_SCALE * args.weight] * len(model.data.bcs)
    model.compile("adam", lr=args.lr, loss_weights=weights)

    def look():
        with clock.paused() as seconds:
            history.append((seconds, problem.error(model.predict(problem.points))))
        return seconds >= args.seconds

    clock = Clock()
    model.train(args.adam, display_every=10**9, callbacks=[Watch(look, 50)], verbose=0)
    if not model.stop_training:
        model.compile("L-BFGS", loss_weights=weights)
        model.train(callbacks=[Watch(look, 1)], verbose=0)
    report(args, history, clock.started, versions("deepxde", "torch"), steps=model.train_state.step)


if __name__ == "__main__":
    main()
