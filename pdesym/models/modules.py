"""Any `torch.nn.Module` in each cell, as a network."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pdesym.arrays import Array
from pdesym.compiler.autograd import differentiate
from pdesym.errors import PdesymError
from pdesym.models.architectures import NAMED
from pdesym.models.base import StateDict
from pdesym.models.mesh import BoxMesh
from pdesym.models.network import Cotangents, Network, Request, Scales, Tabulation
from pdesym.problem.record import Problem

PROBES = 8
"""Points at which a stored module's values are kept, to tell it from another with weights of the same shapes."""


@torch.inference_mode(False)
def copy_of(module: nn.Module) -> nn.Module:
    """In float64 on the CPU. Tensors that were plain attributes become buffers, so they are cast, moved and stored."""
    copy = deepcopy(module)
    for part in copy.modules():
        for name, tensor in [(name, value) for name, value in vars(part).items() if isinstance(value, Tensor)]:
            delattr(part, name)
            part.register_buffer(name, tensor)
    return copy.cpu().double()


@torch.inference_mode(False)
def modules_from(source: Any, count: int) -> list[nn.Module]:
    """A copy for each subdomain: of one module, of each in a list, or of what a function makes at each call."""
    sources = list(source) if isinstance(source, list | tuple) else [source] * count
    if len(sources) != count:
        raise PdesymError(f"`network` lists {len(sources)} modules, and there are {count} subdomains")
    try:
        made = [one() if callable(one) and not isinstance(one, nn.Module) else one for one in sources]
    except TypeError as error:
        wanted = "a torch.nn.Module, or a function of no arguments that makes one"
        raise PdesymError(f"`network` must be {wanted}: {error}") from error
    for other in (one for one in made if not isinstance(one, nn.Module)):
        raise PdesymError(f"`network` must be a torch.nn.Module or make one, and it gives a {type(other).__name__}")
    return [copy_of(module) for module in made]


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


class Design:
    """What a stored run cannot hold: the user's modules, or the `network` that stands for them when it is opened."""

    def __init__(self, source: Any) -> None:
        self.source = source


@dataclass(frozen=True, eq=False)
class ModuleNetwork(Network):
    """A cell's block is its module's trainable parameters in turn, padded with zeros to the longest block."""

    kind = "module"
    is_linear = False
    modules: tuple[nn.Module, ...]
    """One for each subdomain. They give the form and whatever is not trained, and are never changed."""
    owners: tuple[int, ...]
    """Each cell's subdomain."""
    named: dict[str, Any] | None = None
    """If the modules are our own: their `name` and `hidden` widths."""
    normalised: bool = False
    """Whether the coordinates' ranges are mapped to [-1, 1] first."""

    @classmethod
    def of(
        cls,
        mesh: BoxMesh,
        scales: Scales,
        like: Tensor,
        modules: Sequence[nn.Module],
        owners: Sequence[int],
        **more: Any,
    ) -> Self:
        """`like` holds the unknowns' values."""
        trained = [[p.detach().flatten() for p in modules[owner].parameters() if p.requires_grad] for owner in owners]
        if not all(trained):
            raise PdesymError("the network has no parameter that requires a gradient, so there is nothing to train")
        blocks = nn.utils.rnn.pad_sequence([torch.cat(pieces) for pieces in trained], batch_first=True)
        theta = torch.cat([blocks.flatten().to(like), like / like.new_tensor(scales.unknown)])
        return cls(mesh, scales, theta, tuple(modules), tuple(owners), **more)

    @cached_property
    def _shapes(self) -> list[dict[str, torch.Size]]:
        return [{name: p.shape for name, p in module.named_parameters() if p.requires_grad} for module in self.modules]

    def parameters(self, block: Tensor, cell: int) -> dict[str, Tensor]:
        """Views of a block, in the module's own shapes."""
        shapes = self._shapes[self.owners[cell]]
        sizes = [shape.numel() for shape in shapes.values()]
        pieces = block.split([*sizes, len(block) - sum(sizes)])
        return {name: piece.view(shape) for (name, shape), piece in zip(shapes.items(), pieces)}

    @cached_property
    @torch.inference_mode(False)
    def _fixed(self) -> tuple[Tensor, list[dict[str, Tensor]]]:
        """The ranges' middles and half widths, and each module's tensors that are not trained."""
        like, bounds = self.theta, self.mesh.bounds
        return like.new_tensor(np.array([bounds.mean(0), np.ptp(bounds, axis=0) / 2])), [
            {
                name: tensor.to(like.device, like.dtype if tensor.is_floating_point() else None, copy=True)
                for name, tensor in _tensors(module).items()
                if name not in shapes
            }
            for module, shapes in zip(self.modules, self._shapes)
        ]

    def outputs(self, block: Tensor, cell: int, x: Tensor) -> Tensor:
        """All that a cell's module gives, as [point, output]."""
        ((middle, half), fixed), owner = self._fixed, self.owners[cell]
        tensors, z = fixed[owner] | self.parameters(block, cell), (x - middle) / half if self.normalised else x
        return torch.func.functional_call(self.modules[owner], tensors, z)  # type: ignore[no-any-return]

    def tabulate(self, request: Request) -> Tabulation:
        return _Tabulation(self, request)

    @property
    def order(self) -> int:
        return 24 if self.mesh.boxes.shape[2] < 3 else 14

    @property
    def wavenumbers(self) -> Array:
        return 4 / self.mesh.widths

    def describe(self) -> str:
        count = max(sum(shape.numel() for shape in shapes.values()) for shapes in self._shapes)
        own = (
            f"a {self.named['name'] if self.named else type(self.modules[0]).__name__} network of {count:,} parameters"
        )
        return own if len(self.mesh) == 1 else f"{len(self.mesh)} cells, each with {own}"

    @torch.inference_mode(False)
    def trained(self) -> list[nn.Module]:
        """For each cell, a copy of its module that holds the trained weights."""
        modules = [copy_of(self.modules[owner]) for owner in self.owners]
        for cell, (module, block) in enumerate(zip(modules, self.split(self.theta)[0])):
            for name, value in self.parameters(block, cell).items():
                module.get_parameter(name).detach().copy_(value)
        return modules

    def _probe(self) -> Tensor:
        shares = np.random.default_rng(0).random((PROBES, self.mesh.boxes.shape[2]))
        cells = enumerate(zip(self.split(self.theta)[0], self.mesh.boxes))
        return torch.cat(
            [
                self.outputs(block, cell, block.new_tensor(a + shares * (b - a))).flatten()
                for cell, (block, (a, b)) in cells
            ]
        )

    def state(self) -> StateDict:
        return super().state() | {
            "design": None if self.named else Design(self.modules),
            "named": self.named,
            "normalised": self.normalised,
            "owners": list(self.owners),
            "trained": [[[name, list(shape)] for name, shape in shapes.items()] for shapes in self._shapes],
            "fixed": self._fixed[1],
            "probe": self._probe(),
        }

    @classmethod
    @torch.inference_mode(False)
    def from_state(cls, state: StateDict, problem: Problem) -> Self:
        mesh, scales, theta = cls.common(state)
        if named := state["named"]:
            source = partial(NAMED[named["name"]], len(problem.symbols), len(problem.fields), named["hidden"])
        elif (source := state["design"].source) is None:
            raise PdesymError(
                "this run holds the weights of your own module, and not its code: "
                "open it in Python with pdesym.load_run(path, network=module)"
            )
        with torch.random.fork_rng([]):
            modules = modules_from(source, len(state["fixed"]))
        for module, trained, fixed in zip(modules, state["trained"], state["fixed"]):
            _restore(module, trained, fixed)
        network = cls(mesh, scales, theta, tuple(modules), tuple(state["owners"]), named, state["normalised"])
        stored = state["probe"]
        if not torch.allclose(
            network._probe(), stored, 1e-6, 1e-9 * float(stored.nan_to_num(0, 0, 0).abs().max()), True
        ):
            raise PdesymError(
                "with the stored weights, this module does not give the stored values: "
                "pass one with the activations and the `forward` that the run was solved with"
            )
        return network


def _restore(module: nn.Module, trained: Sequence[tuple[str, list[int]]], fixed: dict[str, Tensor]) -> None:
    tensors, stored = _tensors(module), dict(trained) | {name: list(tensor.shape) for name, tensor in fixed.items()}
    for name in (*stored, *tensors):
        theirs, mine = stored.get(name, "absent"), list(tensors[name].shape) if name in tensors else "absent"
        if theirs != mine:
            raise PdesymError(f"this is not the run's module: `{name}` is {mine} in it, and {theirs} in the run")
    for name, tensor in tensors.items():
        tensor.requires_grad_(name not in fixed).detach().copy_(fixed.get(name, tensor.detach()))


class _Tabulation(Tabulation):
    """Values and gradients by autograd, and the rows of a Jacobian by mapping a gradient over the points."""

    @torch.inference_mode(False)
    def __init__(self, network: ModuleNetwork, request: Request) -> None:
        self.network, self.derivatives, like = network, request.derivatives, network.theta
        self.groups, self.points, dimension = request.x.shape
        self.sizes = like.new_tensor([[network.scales.size[d.field]] for d in request.derivatives])
        self.offsets = network.offsets(request.derivatives)
        self.passes: list[tuple[int, Tensor, Tensor]] = []
        for cell in np.unique(request.cells).tolist():
            rows = np.flatnonzero(np.repeat(request.cells == cell, self.points))
            x = like.new_tensor(request.x.reshape(-1, dimension)[rows])
            self.passes.append((cell, torch.as_tensor(rows, device=like.device), x))

    def _derivatives(self, block: Tensor, cell: int, x: Tensor) -> Tensor:
        return differentiate(partial(self.network.outputs, block, cell), self.derivatives, x)

    def read(self, blocks: Tensor) -> tuple[Tensor, Any]:
        values, tape = blocks.new_empty(len(self.derivatives), self.groups * self.points), []
        for cell, rows, x in self.passes:
            with torch.inference_mode(False):
                block = blocks[cell].clone().requires_grad_()
                tape.append((block, found := self._derivatives(block, cell, x)))
            values[:, rows] = found.detach()
        return torch.addcmul(self.offsets, values, self.sizes), tape

    @torch.inference_mode(False)
    def jacobian(self, blocks: Tensor, tape: Any, cotangents: Cotangents, rows: int) -> Tensor:
        dense = blocks.new_zeros(rows, len(self.derivatives), self.groups, self.points)
        for key, cotangent in cotangents.items():
            dense[key] = cotangent
        slopes = (dense.flatten(2) * self.sizes).permute(2, 0, 1)
        result = blocks.new_empty(self.groups * self.points, rows, blocks.shape[1])
        for cell, mine, x in self.passes:

            def residuals(block: Tensor, x: Tensor, slopes: Tensor, cell: int = cell) -> Tensor:
                return slopes @ self._derivatives(block, cell, x[None])[:, 0]

            result[mine] = torch.func.vmap(torch.func.jacrev(residuals), (None, 0, 0))(
                blocks[cell].clone(), x, slopes[mine]
            )
        return result.view(self.groups, self.points, rows, -1).transpose(1, 2).flatten(1, 2).mT

    def vjp(self, blocks: Tensor, tape: Any, cotangents: Tensor, gradient: Tensor) -> None:
        for (cell, mine, _), (block, found) in zip(self.passes, tape):
            if found.requires_grad:
                with torch.inference_mode(False):
                    pulled = cotangents[:, mine] * self.sizes
                    (slope,) = torch.autograd.grad(found, block, pulled, retain_graph=True, materialize_grads=True)
                gradient[cell] += slope
