"""New neurons for a perceptron with one hidden layer, by the orthogonal greedy algorithm."""

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.jets import Layer
from pdesym.compiler.ridges import Ridges
from pdesym.models.perceptron import Perceptron, PerceptronTabulation
from pdesym.training import distributed
from pdesym.training.objective import Objective

CANDIDATES = 300
REACH = 25
"""The largest weight that is tried at first. A sine of it has eight periods across the domain."""
INDEPENDENT = 1e-10
"""The least share of a candidate's square that the chosen neurons must leave unexplained."""


def with_best_neurons(wide: Perceptron, objective: Objective, rng: np.random.Generator) -> Perceptron:
    """`wide` holds the objective's network. Its spare neurons become those that can lower the loss most."""
    narrow = objective.network
    assert isinstance(narrow, Perceptron)
    own, fields = narrow.layers(narrow.split(narrow.theta)[0][0], 0)[0], len(narrow.scales.size)
    width, (spare, _) = len(own.bias), wide.layers(wide.split(wide.theta)[0][0], 0)
    weights = _candidates(own.weight.T.cpu().numpy(), max(CANDIDATES // 2, len(spare.bias)), rng)
    if narrow.architecture.activation == "sine":
        weights, biases = np.vstack([weights, weights]), np.repeat([0, np.pi / 2], len(weights))
    else:
        biases = -(weights * rng.uniform(-1, 1, weights.shape)).sum(1)
    new = own.bias.new_tensor
    pool = Layer(torch.cat([own.weight, new(weights.T)], 1), torch.cat([own.bias, new(biases)]))
    columns = _columns(objective, pool, fields).nan_to_num(0, 0, 0)
    gram = distributed.total(columns.T @ columns).cpu().numpy()
    chosen = _forward_selection(gram, width * fields, len(spare.bias) - width, fields)
    spare.weight[:, width : width + len(chosen)] = pool.weight[:, chosen]
    spare.bias[width : width + len(chosen)] = pool.bias[chosen]
    return wide


def _candidates(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Directions at all scales; and reflections, sums and differences of those that are there."""
    dimension, third = weights.shape[1], count // 3
    # In many dimensions a short wave is never hit upon, and only fits the points by chance.
    largest = REACH ** min(1, 3 / dimension)
    largest = max(largest, 2 * np.linalg.norm(weights, axis=1).max() * (dimension <= 3))
    directions = rng.normal(size=(count, dimension))
    directions[::3] *= rng.random((len(directions[::3]), dimension)) < 1 / 2
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    lengths = np.where(np.arange(count) % 2, largest ** rng.random(count), largest * rng.random(count) ** (1 / 2))
    first, second = (rng.choice(weights, third) for _ in range(2))
    signs = rng.choice([-1, 1], (third, dimension))
    related = np.where(np.arange(third)[:, None] % 2, first * signs, first + signs[:, :1] * second)
    return np.vstack([related, (directions * lengths[:, None])[third:]])


def _columns(objective: Objective, pool: Layer, fields: int) -> Tensor:
    """[row, neuron * field, then residual]: how the residuals move with each output weight, integrals aside."""
    state, blocks = objective.start, []
    for number, (batch, residuals) in enumerate(zip(objective.batches, state.residuals)):
        kernel, block = batch.bound.kernel, residuals.new_zeros(*residuals.shape, len(pool.bias) * fields)
        partials = batch.bound.partials(objective.evaluation(state, number)[1])
        for location in (n for n in range(len(kernel.locations)) if (batch.bound, n) in batch.requests):
            tabulation = batch.tabulate((batch.bound, location))
            assert isinstance(tabulation, PerceptronTabulation)
            ridges: Ridges = tabulation.passes[0][2]
            tape, cotangents = ridges.neurons(pool), residuals.new_zeros(kernel.rows, len(ridges.fields), len(ridges.z))
            for (row, column), slope in partials.items():
                if kernel.columns[column][:2] == ("derivative", location):
                    cotangents[row, kernel.columns[column][2]] = slope * batch.weight[row]
            for row, cotangent in enumerate(cotangents * tabulation.sizes):
                block[row] += ridges.features(tape, cotangent, fields).flatten(1)
        blocks.append(torch.cat([block, residuals[:, :, None]], 2).flatten(0, 1))
    return torch.cat(blocks)


def _forward_selection(gram: Array, given: int, count: int, fields: int) -> list[int]:
    """Neurons, by a Cholesky factorisation whose pivots are the given columns and then each best next one."""
    left, along, least = gram.diagonal().copy(), gram[-1].copy(), INDEPENDENT * gram.diagonal()
    factor, chosen = np.zeros((0, len(gram))), dict[int, None]()
    for step in range(given + count * fields):
        scores = (along**2 / np.where(left > least, left, np.inf))[:-1]
        pivot = step if step < given else int(scores.argmax())
        if left[pivot] > least[pivot]:
            row = (gram[pivot] - factor[:, pivot] @ factor) / np.sqrt(left[pivot])
            factor, left, along = np.vstack([factor, row]), left - row**2, along - row[-1] * row
            chosen |= {pivot // fields: None} if pivot >= given else {}
    return list(chosen)[:count]
