"""The untrained networks that the settings describe."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from pdesym.methods.collocation.admission import require_admissible
from pdesym.models.architectures import NAMED
from pdesym.models.mesh import BoxMesh
from pdesym.models.modules import ModuleNetwork, modules_from
from pdesym.models.network import Scales
from pdesym.models.perceptron import Architecture, Perceptron
from pdesym.solver.context import Context


def usual_widths(context: Context) -> tuple[int, ...]:
    return (20, 20) if len(context.problem.symbols) < 3 and len(context.problem.fields) < 3 else (28, 28)


def _start(context: Context) -> tuple[Scales, Tensor]:
    """The scales, and the unknowns' guesses in the dtype to train in."""
    settings, fields, like = context.settings, len(context.problem.fields), context.guesses
    if not settings.protocol:
        return context.scales, like
    scales = Scales(np.zeros(fields), np.ones(fields), np.ones(len(like)))
    return scales, like.float() if settings.optimiser == "adam" else like


def _subdomains(context: Context, mesh: BoxMesh) -> tuple[int, list[int]]:
    """How many there are, and each cell's."""
    grid = BoxMesh.grid(context.problem.bounds, context.plan.subdomains)
    return len(grid), grid.locate(mesh.boxes.mean(1)).tolist()


def architectures(context: Context, mesh: BoxMesh) -> list[Architecture]:
    """Two if the activation is left open and a few steps can choose it."""
    settings, problem = context.settings, context.problem
    hidden = (settings.hidden or usual_widths(context),) * len(mesh)
    if context.plan.hidden:
        hidden = tuple(context.plan.hidden[owner] for owner in _subdomains(context, mesh)[1])
    everywhere = [a for a, x in enumerate(problem.symbols) if all(x in f.periodic for f in problem.fields)]
    periodic = tuple(everywhere) if len(mesh) == 1 and not settings.protocol else ()
    racing = settings.optimiser == "lm" and not (settings.steps or settings.protocol)
    activations = [a for a in ("tanh", "sine") if a == settings.network] or ["tanh", "sine"][: 1 + racing]
    return [Architecture(a, hidden, 1.0, periodic, not settings.protocol, settings.extra_outputs) for a in activations]


def perceptron(context: Context, mesh: BoxMesh, shape: Architecture) -> Perceptron:
    scales, like = _start(context)
    return Perceptron.random(mesh, scales, shape, like, context.rng)


def of_modules(context: Context, mesh: BoxMesh) -> ModuleNetwork:
    """The user's modules take the coordinates and give the fields as they are. Ours are scaled like perceptrons."""
    settings, problem, (scales, like) = context.settings, context.problem, _start(context)
    count, owners = _subdomains(context, mesh)
    if isinstance(settings.network, str):
        named = {"name": settings.network, "hidden": list(settings.hidden or usual_widths(context))}
        make = partial(NAMED[settings.network], len(problem.symbols), len(problem.fields), named["hidden"])
        modules = modules_from(make, count)
        return ModuleNetwork.of(mesh, scales, like, modules, owners, named=named, normalised=not settings.protocol)
    modules = modules_from(settings.network, count)
    for owner, box in dict(zip(owners, mesh.boxes)).items():
        require_admissible(context, modules[owner], box)
    scales = replace(scales, offset=np.zeros_like(scales.offset), size=np.ones_like(scales.size))
    return ModuleNetwork.of(mesh, scales, like, modules, owners)
