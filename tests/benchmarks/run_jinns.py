"""jinns with its natural gradient, tuned for each problem. Its compile time runs to the end of its first step."""

import os
import time
from itertools import pairwise

# On two cores JAX steps are faster with single-threaded LAPACK.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.validation._validation import AbstractValidationModule
from measuring import Snapshots, arguments, report, versions
from problems import DIFFUSIVITY, NU, PROBLEMS

USUAL = {"hidden": (20, 20), "activation": "sin", "scale": 2.0, "weight": 10.0, "ridge": 1e-8}
USUAL |= {"interior": 1024, "boundary": 128, "initial": 64, "pool": 1}
TUNED = {
    "diffusion": USUAL | {"interior": 512, "ridge": 1e-12},
    "wave2d": USUAL | {"hidden": (20, 20, 20), "boundary": 512, "initial": 128, "weight": 1.0},
    "burgers": USUAL | {"hidden": (14, 14, 14), "activation": "tanh", "interior": 4096, "pool": 32, "ridge": 1e-6},
    "helmholtz": USUAL | {"hidden": (25, 25), "scale": 6.0, "boundary": 256, "weight": 1000.0, "ridge": 1e-7},
    "pulse": USUAL | {"hidden": (10, 10, 10), "activation": "tanh", "ridge": 1e-7},
    "bump": USUAL | {"hidden": (10, 10, 10), "activation": "tanh", "ridge": 1e-7},
}


def derivative(f, axis):
    return lambda z: jax.jvp(f, (z,), (jnp.zeros_like(z).at[axis].set(1),))[1]


class WaveBoundary(jinns.loss.Dirichlet):
    """u = 0 on the sides, and u_t = 0 at t = 0 as two extra facets.

    jinns has no term for an initial velocity. The (t, s) pairs of two facets are
    reused as (x, y) points, which is cheaper than a second dynamic loss.
    """

    def equation_u(self, inputs, u, params):
        u_t = derivative(lambda z: u(z, params), 0)
        t, x, y = inputs
        s = t / PROBLEMS["wave2d"].t_end
        velocity = u_t(jnp.array([0, s[0], y[0]])), u_t(jnp.array([0, x[2], s[2]]))
        return super().equation_u(inputs, u, params) + velocity

    def equation_f(self, inputs, params, gridify=False):
        return (jnp.zeros(1),) * 6


def time_first(problem, array):
    """jinns orders coordinates (t, x, y)."""
    return np.roll(array, 1, axis=-1) if problem.t_end else array


def build(args):
    name, problem = args.problem, PROBLEMS[args.problem]
    net_key, data_key = jax.random.split(jax.random.PRNGKey(args.seed))
    low, high = time_first(problem, problem.bounds)
    sizes = [len(low), *args.hidden, 1]
    layers = []
    for n_in, n_out in pairwise(sizes):
        layers += [(eqx.nn.Linear, n_in, n_out), (getattr(jnp, args.activation),)]
    u, weights = jinns.nn.PINN_MLP.create(
        key=net_key,
        eqx_list=tuple(layers[:-1]),
        eq_type="PDENonStatio" if problem.t_end else "PDEStatio",
        input_transform=lambda z, _: (z - (low + high) / 2) * (2 * args.scale / (high - low)),
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})

    class Equation(jinns.loss.PDENonStatio if problem.t_end else jinns.loss.PDEStatio):
        def equation(self, z, u, params):
            def f(z):
                return u(z, params)

            def d1(i):
                return derivative(f, i)(z)

            def d2(i):
                return derivative(derivative(f, i), i)(z)

            if name == "burgers":
                return d1(0) + f(z) * d1(1) - NU * d2(1)
            if name == "diffusion":
                return d1(0) - d2(1) - problem.source(jnp, z[1], z[0])
            if name == "wave2d":
                return d2(0) - d2(1) - d2(2) - problem.source(jnp, z[1], z[2], z[0])
            if name == "pulse":
                return d1(0) + d1(1) - DIFFUSIVITY * d2(1)
            if name == "bump":
                return d2(0) + d2(1) - problem.source(jnp, z[0], z[1])
            return d2(0) + d2(1) + f(z) - problem.source(jnp, z[0], z[1])

    min_pts, max_pts = zip(*problem.space)
    mesh = {
        "key": data_key,
        "n": args.interior * args.pool,
        "nb": args.boundary,
        "dim": len(min_pts),
        "min_pts": min_pts,
        "max_pts": max_pts,
        "method": "sobol",
    }
    if args.pool > 1:  # each step draws its interior points from a larger pool
        mesh["domain_batch_size" if problem.t_end else "omega_batch_size"] = args.interior
    boundary = WaveBoundary() if name == "wave2d" else jinns.loss.Dirichlet()
    terms = {"u": u, "dynamic_loss": Equation(), "boundary_condition": boundary, "params": params}
    if not problem.t_end:
        weights = jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, boundary_loss=args.weight)
        loss = jinns.loss.LossPDEStatio(loss_weights=weights, **terms)
        return u, params, jinns.data.CubicMeshPDEStatio(**mesh), loss

    data = jinns.data.CubicMeshPDENonStatio(tmin=0.0, tmax=problem.t_end, ni=args.initial, **mesh)
    if problem.t_end > 1 and data.domain[:, 0].max() <= 1:
        # In jinns 1.10, Sobol times lie in [0, 1] whatever tmax is.
        stretched = [a.at[:, 0].multiply(problem.t_end) for a in (data.domain, data.border)]
        data = eqx.tree_at(lambda d: [d.domain, d.border], data, stretched)
    loss = jinns.loss.LossPDENonStatio(
        loss_weights=jinns.loss.LossWeightsPDENonStatio(
            dyn_loss=1.0, boundary_loss=args.weight, initial_condition=args.weight
        ),
        initial_condition_fun=lambda x: problem.initial(jnp, *x)[None],
        **terms,
    )
    return u, params, data, loss


def main():
    args = arguments(**TUNED)
    jax.config.update("jax_enable_x64", True)
    problem = PROBLEMS[args.problem]
    u, params, data, loss = build(args)
    points, (low, high) = time_first(problem, problem.points), time_first(problem, problem.bounds)
    inputs = (points - (low + high) / 2) * (2 * args.scale / (high - low))
    snapshots = Snapshots(args, inputs)

    class Watch(AbstractValidationModule):
        call_every: int = eqx.field(kw_only=True, static=True)

        def __call__(self, params):
            flat = jax.flatten_util.ravel_pytree(params)[0]
            return self, io_callback(snapshots.keep, jax.ShapeDtypeStruct((), bool), flat), jnp.zeros(()), False

    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15, decrease_factor=0.5)
    optimizer = jinns.optimizers.vanilla_ngd(gram_reg=args.ridge, linesearch=search)
    began = time.time()
    result = jinns.solve(
        n_iter=200_000,
        init_params=params,
        data=data,
        loss=loss,
        optimizer=optimizer,
        validation=Watch(call_every=1),
        verbose=False,
    )
    jax.block_until_ready(result[0])
    jax.effects_barrier()

    unravel = jax.flatten_util.ravel_pytree(params)[1]
    history = snapshots.history(jax.jit(lambda flat: jax.vmap(u, (0, None))(points, unravel(flat))))
    started = snapshots.clock.started
    report(args, history, started, versions("jinns", "jax"), started - began, steps=len(history))


if __name__ == "__main__":
    main()
