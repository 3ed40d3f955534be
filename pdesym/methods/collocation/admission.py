"""Whether a user's module can stand as a solution: a smooth function of each point by itself."""

from itertools import cycle

import numpy as np
import torch
from torch import nn

from pdesym.arrays import Array
from pdesym.compiler.autograd import checked, differentiate
from pdesym.compiler.kernels import Derivative
from pdesym.errors import PdesymError
from pdesym.models.modules import copy_of
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.solver.context import Context

NODES = 257
"""On each line along which jumps are looked for."""
TRIALS = 8
ZOOMS = 2


@torch.inference_mode(False)
def require_admissible(context: Context, module: nn.Module, box: Array) -> None:
    """The trials are on a copy in which no layer is zero, since that would hide the others."""
    module, problem = copy_of(module), context.problem
    for weights in (p.detach() for p in module.parameters() if p.requires_grad and not p.any()):
        weights.normal_(0, weights.numel() ** -0.5)
    x = torch.as_tensor(places.sample(problem, Place(), 7, np.random.default_rng(0), box).x)
    try:
        output = module(x.clone())
    except (RuntimeError, TypeError, IndexError, ValueError) as error:
        given = f"one float64 tensor {list(x.shape)}, with the columns {', '.join(map(str, problem.symbols))}"
        raise PdesymError(f"the network fails on {given}: {error}") from error
    values = checked(output, len(x), problem, context.settings.loss is not None)
    if values.dtype != x.dtype:
        raise PdesymError(f"the network turns float64 into {values.dtype}: leave out the cast in its `forward`")
    fix = "leave that layer out, or call module.eval() first"
    if not torch.allclose(module(x.clone()), values, equal_nan=True):
        raise PdesymError(f"the network gives other values at each call, as Dropout does: {fix}")
    if not torch.allclose(module(x[:3].clone()), values[:3], equal_nan=True):
        raise PdesymError(f"the network's value at one point depends on the others, as with BatchNorm: {fix}")
    if "lm" in context.settings.optimisers:
        try:
            torch.func.vmap(torch.func.jacrev(module))(x[:, None])
        except RuntimeError as error:
            cause = "Levenberg-Marquardt needs torch.func.vmap, which cannot transform this network"
            raise PdesymError(f"{cause}; set optimiser to adam or lbfgs. Torch says: {error}") from error
    # A kink may lie outside the domain at first, so the weights are disturbed.
    for trial in (copy_of(module) for _ in range(TRIALS)):
        for weights in (p.detach() for p in trial.parameters() if p.requires_grad):
            weights.add_(torch.randn_like(weights) * weights.square().mean().sqrt())
        require_smooth(context, trial, box, 2)


def require_smooth(context: Context, module: nn.Module, box: Array, lines: int = 16) -> None:
    """A residual at points cannot see a kink, so a network with one could be wrong and yet seem converged."""
    problem, orders = context.problem, _orders(context)
    points = places.sample(problem, Place(), lines, context.rng, box).x
    for point, ((field, axis), order) in zip(points, cycle(orders.items())):
        for k in (k for k in range(order) if _jumps(problem, module, field, axis, k, point, box)):
            name, along = problem.fields[field].name, problem.symbols[axis]
            what = f"its derivative of order {k} jumps, as with ReLU" if k else "it jumps, or is cut off from autograd"
            raise PdesymError(
                f"the equations differentiate {name} to order {order} along {along}, and the network is not that "
                f"smooth: {what}. Use a smooth activation, such as Tanh or SiLU"
            )


def _orders(context: Context) -> dict[tuple[int, int], int]:
    """By field and axis: the highest derivative in the interior equations."""
    orders: dict[tuple[int, int], int] = {}
    for kernel in (t.kernel for t in context.terms if t.term.role == "interior"):
        for derivative in (d for location in kernel.locations for d in location.derivatives):
            for axis, order in ((axis, index.count(axis)) for index, _ in derivative.parts for axis in index):
                orders[derivative.field, axis] = max(order, orders.get((derivative.field, axis), 0))
    return dict(sorted(orders.items(), key=lambda item: -item[1]))


@torch.inference_mode(False)
def _jumps(problem: Problem, module: nn.Module, field: int, axis: int, order: int, point: Array, box: Array) -> bool:
    """Zoom in where a derivative strays most from the integral of the next. Only a jump stays much of its variation."""
    derivatives = [Derivative(field, (((axis,) * k, 1.0),)) for k in (order, order + 1)]
    line, ends, size = np.tile(point, (NODES, 1)), np.interp([0.001, 0.999], [0, 1], box[:, axis]), 0.0
    for _ in range(1 + ZOOMS):
        line[:, axis] = np.linspace(ends[0], ends[1], NODES)
        found = differentiate(module, derivatives, torch.tensor(line)).detach().numpy()
        inside = places.covers(problem, Place(inside=problem.fields[field].region), line)
        values, slopes = np.where(inside & np.isfinite(found), found, np.nan)
        missed = np.nan_to_num(np.abs(np.diff(values) - np.diff(line[:, axis]) * (slopes[1:] + slopes[:-1]) / 2))
        ends, size = line[missed.argmax() :, axis][:2].copy(), max(size, np.abs(np.nan_to_num(values)).max())
    return bool(missed.sum() > max(0.05 * np.nansum(np.abs(np.diff(values))), 1e-9 * size))
