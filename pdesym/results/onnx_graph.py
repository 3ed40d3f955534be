"""A model as an ONNX graph in float64, with an input for each coordinate and an output for each field."""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from pdesym.arrays import Array
from pdesym.errors import PdesymError
from pdesym.geometry.shapes import Shape
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.constant import Constant
from pdesym.models.network import Network
from pdesym.models.perceptron import Perceptron
from pdesym.models.ranges import Partial, TimeSlabs
from pdesym.models.restated import Restated
from pdesym.models.series import Series
from pdesym.problem.places import TYPED
from pdesym.problem.record import Problem

OPSET = 17
BATCH = 256
"""The graph takes its points in batches of this size, so its memory does not grow with the basis times the points."""
ACTIVATIONS = {"sine": "Sin", "tanh": "Tanh"}


class Graph:
    """Calling it adds a node and gives the name of its result. An operand is such a name, or a constant."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        # No name in a spec can hold a slash.
        self.names = (f"/{number}" for number in numbers)

    def __call__(self, op: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        inputs = [operand if isinstance(operand, str) else self._constant(np.asarray(operand)) for operand in operands]
        name = name or next(self.names)
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def _constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, next(self.names)))
        return self.constants[-1].name

    def finished(self, name: str, inputs: Sequence[str], outputs: Sequence[str], *shape: Any) -> onnx.GraphProto:
        ins, outs = (
            [helper.make_tensor_value_info(n, TensorProto.DOUBLE, shape) for n in s] for s in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, name, ins, outs, self.constants)


def to_onnx(problem: Problem, model: Model) -> onnx.ModelProto:
    """Inputs and outputs are vectors of one length. A point outside the coordinates' ranges gives NaN."""
    numbers, inputs = count(), [c.name for c in problem.coordinates]
    graph, body = Graph(numbers), Graph(numbers)
    batch = next(body.names)
    result = _fields(body, problem, model, batch)
    x = graph("Concat", *(graph("Unsqueeze", name, [1]) for name in inputs), axis=1)
    length = graph("Shape", inputs[0])
    spare = graph("Sub", [BATCH], graph("Mod", length, [BATCH]))
    padded = graph("Pad", x, graph("Concat", [0, 0], spare, [0], axis=0))
    batches = graph("Reshape", padded, [-1, BATCH, len(inputs)])
    scanned = graph("Scan", batches, num_scan_inputs=1, body=body.finished("batch", [batch], [result], BATCH, None))
    values = graph("Slice", graph("Reshape", scanned, [-1, len(problem.fields)]), [0], length)
    for number, field in enumerate(problem.fields):
        graph("Gather", values, number, axis=1, name=field.name)
    main = graph.finished("solution", inputs, [field.name for field in problem.fields], "points")
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model_gen_version(
        main, opset_imports=opsets, producer_name="pdesym", doc_string=problem.source.text
    )


def _fields(g: Graph, problem: Problem, model: Model, x: str) -> str:
    """[point, field], from points [point, axis]."""
    keys = [(frozenset(field.arguments), field.region) for field in problem.fields]
    passes = {key: _confined(g, problem, model, x, *key) for key in dict.fromkeys(keys)}
    return g("Concat", *(g("Gather", passes[key], [number], axis=1) for number, key in enumerate(keys)), axis=1)


def _confined(g: Graph, problem: Problem, model: Model, x: str, arguments: Set[object], region: Shape | None) -> str:
    """The model as a field reads it: within its region's bounding box, and at the middle of coordinates it lacks."""
    box, middle = problem.bounds.copy(), problem.bounds.mean(0)
    if region:
        # The cell across a region's edge may not hold the field, so the edge is read from just inside.
        inner = region.extent + np.array([[1], [-1]]) * region.slack()
        box[:, : region.dimension] = inner.clip(*box[:, : region.dimension])
    clipped = g("Min", g("Max", x, box[0]), box[1])
    near = g("LessOrEqual", g("Abs", g("Sub", x, clipped)), TYPED * np.ptp(problem.bounds, axis=0))
    read = g("And", near, [symbol in arguments for symbol in problem.symbols])
    values = _model(g, model, g("Where", read, clipped, middle))
    return g("Add", values, g("ReduceSum", g("Where", near, 0.0, np.nan), [1]))


def _model(g: Graph, model: Model, x: str) -> str:
    if isinstance(model, Partial):
        along, (low, high) = g("Gather", x, [model.axis], axis=1), model.reach or (np.inf, -np.inf)
        inside = g("And", g("GreaterOrEqual", along, low), g("LessOrEqual", along, high))
        return g("Where", inside, _model(g, model.solved, x), np.nan)
    if isinstance(model, Restated):
        if model.standard.change.maps:
            raise PdesymError("a solution on a mapped range has no ONNX form; export it on a grid, to .nc or .npz")
        return _model(g, model.inner, x)
    if isinstance(model, Constant):
        return g("Add", g("Gather", g("Mul", x, 0.0), [0], axis=1), model.levels)
    if isinstance(model, Series):
        return _model(g, model.as_chebyshev(), x)
    if isinstance(model, TimeSlabs):
        starts = np.array([-np.inf, *model.starts[1:]])
        passed = g("Cast", g("GreaterOrEqual", g("Gather", x, [model.axis], axis=1), starts), to=TensorProto.INT32)
        owner = g("ArgMax", passed, axis=1, keepdims=0, select_last_index=1)
        return _piecewise(g, x, owner, [partial(_model, g, part) for part in model.parts])
    if not isinstance(model, Chebyshev | Perceptron):
        fix = "export it on a grid, to .nc or .npz" + ", or solve with method = collocation" * (
            model.kind == "elements"
        )
        raise PdesymError(f"a model of kind `{model.kind}` has no ONNX form; {fix}")
    cells = _locate(g, model, x)
    if isinstance(model, Chebyshev):
        output = _chebyshev(g, model, x, cells)
    else:
        output = _piecewise(g, x, cells, [partial(_perceptron, g, model, cell) for cell in range(len(model.mesh))])
    values = g("Add", g("Mul", output, model.scales.size), model.scales.offset)
    return g("Add", values, _model(g, model.base, x)) if isinstance(model, Perceptron) and model.base else values


def _piecewise(g: Graph, x: str, owner: str, parts: Sequence[Callable[[str], str]]) -> str:
    """Each point goes through its owner's part alone."""
    rows = [g("Squeeze", g("NonZero", g("Equal", owner, number)), [0]) for number in range(len(parts))]
    stacked = g("Concat", *(part(g("Gather", x, mine)) for part, mine in zip(parts, rows)), axis=0)
    order = g("Concat", *rows, axis=0)
    return g("ScatterND", stacked, g("Unsqueeze", order, [1]), stacked)


def _locate(g: Graph, network: Network, x: str) -> str:
    """As `Mesh.locate`: the cell that holds each point, or else the nearest. A face belongs to its upper cell."""
    mesh, points = network.mesh, g("Unsqueeze", x, [1])
    beyond = g("Sub", points, mesh.boxes[:, 1])
    gaps = g("Div", g("Max", g("Sub", mesh.boxes[:, 0], points), beyond, 0.0), np.ptp(mesh.bounds, axis=0))
    gaps = g("Add", gaps, g("Where", g("Less", beyond, 0.0), 0.0, 1e-200))
    return g("ArgMin", g("ReduceSum", gaps, [2], keepdims=0), axis=1, keepdims=0)


def _centred(g: Graph, x: str, low: str | Array, width: str | Array) -> str:
    return g("Sub", g("Div", g("Mul", g("Sub", x, low), 2.0), width), 1.0)


def _chebyshev(g: Graph, network: Chebyshev, x: str, cells: str) -> str:
    z = _centred(g, x, g("Gather", network.mesh.boxes[:, 0], cells), g("Gather", network.mesh.widths, cells))
    twice, table = g("Add", z, z), [g("Expand", 1.0, g("Shape", z)), z]
    while len(table) < network.basis.length:
        table.append(g("Sub", g("Mul", twice, table[-1]), table[-2]))
    flat, degrees = g("Concat", *table, axis=1), network.basis.multi_indices.T
    factors = [g("Gather", flat, row * len(degrees) + axis, axis=1) for axis, row in enumerate(degrees)]
    units = g("Unsqueeze", reduce(partial(g, "Mul"), factors), [2])
    return g("Squeeze", g("MatMul", g("Gather", network.coefficients.cpu().double().numpy(), cells), units), [2])


def _perceptron(g: Graph, network: Perceptron, cell: int, x: str) -> str:
    shape, mesh = network.architecture, network.mesh
    z = _centred(g, x, mesh.boxes[cell, 0], mesh.widths[cell]) if shape.normalised else x
    if shape.periodic:
        # A cosine is a shifted sine here, since ONNX Runtime long had no Cos for float64.
        angle, is_periodic = g("Mul", z, np.pi), np.isin(np.arange(mesh.boxes.shape[2]), shape.periodic)
        cosines = g("Where", is_periodic, g("Sin", g("Add", angle, np.pi / 2)), z)
        z = g("Concat", cosines, g("Sin", g("Gather", angle, shape.periodic, axis=1)), axis=1)
    for number, layer in enumerate(network.layers(network.split(network.theta)[0][cell].cpu().double(), cell)):
        z = g(ACTIVATIONS[shape.activation], z) if number else z
        z = g("Add", g("MatMul", z, layer.weight.numpy()), layer.bias.numpy())
    return z
