"""Scimba on JAX with its energy natural gradient, tuned for each problem."""

import os
import time

# On two cores JAX steps are faster with single-threaded LAPACK.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import jax.numpy as jnp
from jax.experimental import io_callback
from jax.flatten_util import ravel_pytree
from measuring import Clock, Snapshots, arguments, report, versions
from problems import NU, PROBLEMS
from scimba_jax.domains.meshless_domains.domains_1d import Point1D, Segment1D
from scimba_jax.domains.meshless_domains.domains_2d import Square2D
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import (
    ApproximationSpace,
)
from scimba_jax.nonlinear_approximation.integration.monte_carlo import (
    DomainSampler,
    TensorizedSampler,
)
from scimba_jax.nonlinear_approximation.integration.monte_carlo_time import UniformTimeSampler
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.abstract_residuals import InteriorResidual
from scimba_jax.physical_models.boundary_residuals import DirichletResidual
from scimba_jax.physical_models.initial_residuals import ProjectionResidual
from scimba_jax.physical_models.temporal_pde.wave_equations import InitialWaveResidual
from scimba_jax.utils.scimba_pytree import strip_weak_types

USUAL = {"hidden": (20, 20), "activation": "sin", "scale": 2.0, "weight": 10.0, "ridge": 1e-4, "ridge_min": 1e-14}
USUAL |= {"interior": 1000, "boundary": 200, "initial": 100, "linesearch": "armijo", "resample": False}
GRID = USUAL | {"linesearch": "logarithmic_grid", "resample": True}
TANH = USUAL | {"activation": "tanh", "resample": True}
TUNED = {
    "diffusion": GRID | {"interior": 500, "ridge": 1e-12},
    "wave2d": GRID | {"hidden": (16, 16, 16), "boundary": 300, "initial": 80, "weight": 1.0, "ridge": 1e-8},
    "burgers": TANH | {"hidden": (12, 12, 12), "interior": 2000, "ridge_min": 1e-7},
    "helmholtz": USUAL
    | {"hidden": (25, 25), "scale": 6.0, "interior": 1500, "boundary": 300, "weight": 1000.0, "ridge": 1e-2},
}
OPERATORS = {
    "diffusion": lambda u: u.d_t() - u.laplacian("x"),
    "wave2d": lambda u: u.d_tt() - u.laplacian("x"),
    "burgers": lambda u: u.d_t() + u * u.partial_derivative("x", 0) - NU * u.laplacian("x"),
    "helmholtz": lambda u: u.laplacian("x") + u,
}


class Segment(Segment1D):
    """Segment1D scatters its boundary points by 1e-6; this one by 1e-12."""

    def full_bc_domain(self):
        low, high = map(float, self.bounds[0])
        return [Point1D(low, True, 1e-12, "bc left"), Point1D(high, False, 1e-12, "bc right")]


def build(args):
    problem = PROBLEMS[args.problem]
    dim = len(problem.space)
    if dim == 1:
        domain = Segment(problem.space[0], is_main_domain=True)
    else:
        domain = Square2D(list(problem.space), is_main_domain=True)
    kind = "t_x" if problem.t_end else "x"
    times = (0.0, problem.t_end) if problem.t_end else None

    def space_first(*coordinates):
        return jnp.concatenate(coordinates[::-1], axis=-1)

    def source(*coordinates):
        return problem.source(jnp, *space_first(*coordinates))[None]

    class Equation(InteriorResidual):
        def construct_residual(self, *variables):
            return OPERATORS[args.problem](variables[0])

    model = AbstractPhysicalModel(domain, times)
    model.physical_residuals[domain.get_label()] = Equation(
        domain, model_type=kind, f_rhs=source if problem.source else None, time_domain=times
    )
    model.add_on_every_boundary(DirichletResidual, model_type=kind, time_domain=times)
    if args.problem == "wave2d":
        model.add_initial_condition(InitialWaveResidual, size=2, model_type=kind)
    elif times:
        model.add_initial_condition(ProjectionResidual, model_type=kind, f_rhs=lambda x: problem.initial(jnp, x))

    low, high = problem.bounds
    centre, gain = (low + high) / 2, 2 * args.scale / (high - low)
    net = MLP(len(low), 1, list(args.hidden), args.activation, key=jax.random.PRNGKey(args.seed))
    space = ApproximationSpace(
        {"x": dim},
        [(net, "scalar", None)],
        model_type=kind,
        pre_processing=lambda *coordinates: ((space_first(*coordinates) - centre) * gain,),
    )
    samplers = ([UniformTimeSampler(times)] if times else []) + [DomainSampler(domain)]
    weights = {
        label: [1.0 if label == domain.get_label() else args.weight] * residual.size
        for label, residual in model.physical_residuals.items()
    }
    options = {"linesearch": args.linesearch, "matrix_regularization": args.ridge}
    if args.linesearch == "armijo":
        # Scimba's direction is twice the Gauss-Newton step; c1 = 0.2 rejects the overshoot.
        options |= {
            "armijo_c1": 0.2,
            "adaptive_matrix_regularization": True,
            "adaptive_matrix_regularization_min": args.ridge_min,
        }
    sampler = TensorizedSampler(samplers, model_type=kind)
    projector = Projector(model, space, sampler, "ENG", weights=weights, **options)
    predict = jax.jit(lambda space, points: jax.vmap(space.models[0])((points - centre) * gain))
    return projector, predict, (problem.points - centre) * gain


def main():
    args = arguments(**TUNED)
    projector, predict, inputs = build(args)
    space, optimizer = strip_weak_types((projector.space, projector.optimizer))
    unravel = ravel_pytree(space)[1]
    step = projector.build_one_step_optim(args.interior, args.boundary, args.initial)
    snapshots = Snapshots(args, inputs)

    # One compiled loop, as in Projector.project, but stopped by the clock.
    def body(state):
        _, space, key, optimizer = state
        _, space, next_key, optimizer = step(space, key, optimizer)
        stop = io_callback(snapshots.keep, jax.ShapeDtypeStruct((), bool), ravel_pytree(space)[0])
        return ~stop, space, next_key if args.resample else key, optimizer

    state = (jnp.array(True), space, jax.random.PRNGKey(args.seed + 1), optimizer)
    began = time.time()
    train = jax.jit(lambda s: jax.lax.while_loop(lambda s: s[0], body, s)).lower(state).compile()
    snapshots.clock = Clock()
    jax.block_until_ready(train(state))

    history = snapshots.history(lambda flat: predict(unravel(flat), PROBLEMS[args.problem].points))
    started = snapshots.clock.started
    report(args, history, started, versions("scimba", "jax"), started - began, steps=len(history))


if __name__ == "__main__":
    main()
