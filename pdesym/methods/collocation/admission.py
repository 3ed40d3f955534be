"""Whether a user's module can stand as a solution: a smooth function of each point by itself."""

import numpy as np
import torch
from torch import Tensor, nn

from pdesym.arrays import Array
from pdesym.compiler.autograd import checked, differentiate
from pdesym.compiler.kernels import Derivative
from pdesym.errors import PdesymError
from pdesym.models.modules import copy_of
from pdesym.problem import places
from pdesym.problem.record import Place
from pdesym.solver.context import Context

NODES = 2049
"""On each line along which jumps are looked for."""
LINES = 6
"""The most axes and fields that get such a line."""


@torch.inference_mode(False)
def require_admissible(context: Context, module: nn.Module, box: Array) -> None:
    """The trials are on a copy with disturbed weights, since a layer that starts at zero would hide the others."""
    module, problem = copy_of(module).requires_grad_(False), context.problem
    for parameter in module.parameters():
        parameter += 0.1 * torch.randn_like(parameter) * (parameter == 0)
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
    for number, ((field, axis), order) in enumerate(list(_orders(context).items())[:LINES]):
        line = x[number % len(x)].repeat(NODES, 1)
        line[:, axis] = torch.as_tensor(np.interp(np.linspace(0.01, 0.99, NODES), [0, 1], box[:, axis]))
        derivatives = [Derivative(field, (((axis,) * k, 1.0),)) for k in range(order + 1)]
        found = differentiate(module, derivatives, line).detach()
        found[:, ~places.covers(problem, Place(inside=problem.fields[field].region), line.numpy())] = torch.nan
        for k in (k for k in range(order) if _jumps(line[:, axis], found[k], found[k + 1])):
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


def _jumps(x: Tensor, values: Tensor, slopes: Tensor) -> bool:
    """The trapezoidal rule on the slopes misses a jump however short its steps are. Other errors fall with them."""

    def missed(stride: int) -> float:
        s = slopes[::stride]
        return float((values[::stride].diff() - x[::stride].diff() * (s[1:] + s[:-1]) / 2).abs().nansum())

    return missed(1) > max(0.7 * missed(2), 1e-7 * float(values.nan_to_num(0, 0, 0).abs().max()))
