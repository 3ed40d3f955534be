"""Any optimiser and scheduler of `torch.optim`, on parameters in their real shapes."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from pdesym.errors import PdesymError
from pdesym.models.modules import ModuleNetwork
from pdesym.models.network import Network
from pdesym.models.perceptron import Perceptron
from pdesym.training.objective import State
from pdesym.training.optimisers import Status


def shaped(network: Network, theta: Tensor) -> list[Tensor]:
    """Views of a flat vector: each cell's weights and biases in turn, and then the unknowns if there are any."""
    (blocks, unknowns), views = network.split(theta), list[Tensor]()
    for cell, block in enumerate(blocks):
        if isinstance(network, ModuleNetwork):
            views += network.parameters(block, cell).values()
        else:
            assert isinstance(network, Perceptron)
            views += [view for layer in network.layers(block, cell) for view in (layer.weight.T, layer.bias)]
    return views + [unknowns] * bool(len(unknowns))


class TorchOptimiser:
    """`make` takes the parameters to an optimiser, or to several that share them out. `schedule` takes each further."""

    def __init__(self, network: Network, make: Callable[..., Any], schedule: Callable[..., Any] | None = None) -> None:
        self.parameters = [nn.Parameter(view.contiguous().clone()) for view in shaped(network, network.theta)]
        made = make(list(self.parameters))
        self.optimisers = list(made) if isinstance(made, list | tuple) else [made]
        for other in (one for one in self.optimisers if not isinstance(one, torch.optim.Optimizer)):
            raise PdesymError(f"`optimiser` must make a torch.optim.Optimizer, and it gives a {type(other).__name__}")
        held = {id(p) for optimiser in self.optimisers for group in optimiser.param_groups for p in group["params"]}
        if not held <= set(map(id, self.parameters)):
            fix = "as in lambda parameters: torch.optim.Adam(parameters), since a copy of your module is trained"
            raise PdesymError(f"`optimiser` must use the parameters that it is given, {fix}")
        closures = [inspect.signature(one.step).parameters.get("closure") for one in self.optimisers]
        self.searches = [closure is not None and closure.default is closure.empty for closure in closures]
        self.schedulers = [schedule(optimiser) for optimiser in self.optimisers] if schedule else []
        for other in (one for one in self.schedulers if not hasattr(one, "step")):
            raise PdesymError(
                f"`scheduler` must make a scheduler of the optimiser, and it gives a {type(other).__name__}"
            )

    def step(self, state: State, weights: Tensor) -> tuple[State, Status]:
        objective = state.objective

        def moved() -> State:
            theta = state.theta.clone()
            for view, parameter in zip(shaped(objective.network, theta), self.parameters):
                view.copy_(parameter.detach())
            return objective.evaluate(theta)

        def set_gradients(at: State) -> None:
            for parameter, view in zip(self.parameters, shaped(objective.network, objective.gradient(at, weights))):
                parameter.grad = view.contiguous()

        def closure() -> Tensor:
            set_gradients(at := moved())
            return objective.loss(at, weights)

        set_gradients(state)
        for optimiser, searches in zip(self.optimisers, self.searches):
            optimiser.step(*[closure] * searches)
        state = moved()
        for scheduler in self.schedulers:
            scheduler.step(*[objective.loss(state, weights)] if isinstance(scheduler, ReduceLROnPlateau) else [])
        return state, "moving"
