"""The value of each output, its error, and the size of the terms that it is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.binding import TOLERANCE, BoundKernel, Evaluation, reader
from pdesym.compiler.kernels import Derivative, Kernel
from pdesym.compiler.quadrature import point_inputs
from pdesym.geometry.rules import off_centre
from pdesym.models.base import Model
from pdesym.problem import places
from pdesym.problem.record import Coordinate, Definition, Place, Problem
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison
from pdesym.solver.outcome import NO_DIGIT
from pdesym.symbolic.nodes import Extremum

NEAR = 0.1
"""Relative to the domain: about twice the distance at which a field's size near a point is read."""
ZERO = 1e-12
"""Relative to its terms: an output that is zero to rounding."""
SPAN = 2.5
"""Halvings of the finest cell over which an output's trend is read: enough to outweigh changes of degree."""
CURVE_POINTS = 16
HALVINGS = 30
"""That float64 leaves room for. A trend that does not die down is carried on over this many."""


@dataclass(frozen=True)
class Output:
    """One output of one model. `other` is a model that differs from it by about its error."""

    context: Context
    kernel: Kernel
    model: Model
    other: Model
    tolerance: float

    @classmethod
    def of(cls, context: Context, kernel: Kernel, model: Model, other: Model | None = None) -> "Output":
        """An integral is taken to rounding only if its parts cancel."""
        output = cls(context, kernel, model, other or model, max(TOLERANCE, 1e-3 * context.settings.tol))
        is_enough = not output.quadrature_error > 0.1 * context.settings.tol * abs(output.value)
        return output if is_enough else cls(context, kernel, model, other or model, TOLERANCE)

    @cached_property
    def _evaluated(self) -> tuple[BoundKernel, Evaluation]:
        problem = self.context.problem
        bound = self.model.bind(self.kernel, point_inputs(problem, problem.bounds.mean(0)[None]), self.tolerance)
        return bound, bound.evaluate(reader(self.model.differentiate), self.model.constants)

    @property
    def value(self) -> float:
        return float(self._evaluated[1].values[0])

    @property
    def location(self) -> dict[str, float]:
        """If it follows one max or min: where that is, along the coordinates that it runs over."""
        bound, evaluation = self._evaluated
        columns = {column for (_, column), slope in bound.partials(evaluation).items() if slope.any()}
        numbers = [number for kind, number, _ in map(self.kernel.columns.__getitem__, columns) if kind == "integral"]
        peaks = [n for n in numbers if isinstance(self.kernel.integrals[n].node, Extremum)]
        found = [
            {
                x.name: float(value[0])
                for x, value in zip(self.kernel.integrals[n].node.bound, evaluation.integrals[n].values[2:])
            }
            for n in peaks
        ]
        widths = dict(
            zip((c.name for c in self.context.problem.coordinates), np.ptp(self.context.problem.bounds, axis=0))
        )
        is_one = all(
            abs(at.get(x, math.inf) - value) < NEAR * widths[x] for at in found for x, value in found[0].items()
        )
        return found[0] if found and is_one else {}

    @property
    def quadrature_error(self) -> float:
        error = self._evaluated[0].error
        return error * self._size(*self._evaluated, False).item() if error else 0.0

    @cached_property
    def size(self) -> float:
        """What the output would come to if nothing cancelled, and each field had the size that it has nearby."""
        return self._size(*self._evaluated, True).item()

    def _size(self, bound: BoundKernel, evaluation: Evaluation, is_nearby: bool) -> Tensor:
        sizes = [
            self._nearby(derivative, x) if is_nearby else 0.0
            for location, x in zip(bound.kernel.locations, bound.points)
            for derivative in location.derivatives
        ]
        for integral, inner in zip(bound.integrals, evaluation.integrals):
            sizes.append(integral.total(integral.weights.abs() * self._size(integral.bound, inner, is_nearby)))
        constants = self.model.constants.abs()
        if self.context.problem.is_eigenproblem:
            constants = constants.norm().expand_as(constants)
        sizes += [float(constants[number]) for number in bound.kernel.unknowns]
        total = sum((slope * sizes[column]).abs() for (_, column), slope in bound.partials(evaluation).items())
        return torch.fmax(evaluation.values[0].abs(), torch.as_tensor(total, device=bound.like.device))

    def _nearby(self, derivative: Derivative, x: Array) -> Tensor | float:
        """One that vanishes everywhere, or that an event sets, has the size that its field and the domain suggest."""
        problem, like = self.context.problem, self.model.constants
        field = problem.fields[derivative.field]
        place, extent = Place(inside=field.region), np.ptp(problem.bounds, axis=0)
        usual = self.context.scales.size[derivative.field] * derivative.magnification(1 / extent)
        sample = torch.as_tensor(places.scattered(problem, place, 256), device=like.device)
        mine, other = (model.differentiate([derivative], sample) for model in (self.model, self.other))
        is_reset = any(target.has(field.function) for event in problem.events for target in event.targets)
        if is_reset or mine.norm() <= (mine - other).norm() + 16 * ZERO * usual:
            return float(usual)
        size, step = like.new_zeros(len(x)), NEAR * extent * off_centre(len(extent))
        for way in (1, -1):
            near = x + way * step
            near = np.where((near < problem.bounds[0]) | (near > problem.bounds[1]), x - way * step, near)
            near = np.where(places.covers(problem, place, near)[:, None], near, x)
            size = size.fmax(self.model.differentiate([derivative], torch.as_tensor(near, device=like.device))[0].abs())
        return size


@dataclass(frozen=True)
class OutputError:
    definition: Definition
    rough: float
    fine: float
    relative: float
    """To the output itself."""
    level: float = math.inf
    """For an output that cannot be told from zero: a bound on it, relative to its terms."""
    diverges: bool = False


def abscissa(problem: Problem, output: Definition) -> Coordinate | None:
    """The coordinate that it varies with, if it is a curve."""
    return next((c for c in problem.coordinates if c.symbol in output.expression.free_symbols), None)


def curve(context: Context, kernel: Kernel, model: Model, along: Coordinate, shares: Array) -> tuple[Array, Array]:
    """At these shares of the range: the coordinate, and the output. A rule over space follows the cells of one time."""
    problem, axis = context.problem, context.problem.coordinates.index(along)
    x, tolerance = np.tile(problem.bounds.mean(0), (len(shares), 1)), max(TOLERANCE, 1e-3 * context.settings.tol)
    x[:, axis] = np.interp(shares, [0, 1], problem.bounds[:, axis])
    has_rule = any(not isinstance(integral.node, Extremum) or integral.body.integrals for integral in kernel.integrals)
    bound = (model.bind(kernel, point_inputs(problem, part), tolerance) for part in (x[:, None] if has_rule else [x]))
    values = [one.evaluate(reader(model.differentiate), model.constants).values[0] for one in bound]
    return x[:, axis], torch.cat(values).double().cpu().numpy()


def _curve_error(
    context: Context, output: Definition, kernel: Kernel, models: tuple[Model, Model], factor: float
) -> OutputError:
    """In the root mean square."""
    along, shares = abscissa(context.problem, output), (np.arange(CURVE_POINTS) + off_centre(1)) / CURVE_POINTS
    assert along
    rough, fine = (curve(context, kernel, model, along, shares)[1] for model in models)
    gap, size = (float(np.nan_to_num(np.sqrt(np.mean(values**2)), nan=math.inf)) for values in (rough - fine, fine))
    relative = factor * gap / max(size, 1e-300) if gap < math.inf else math.inf
    terms = Output.of(context, kernel, models[1], models[0]).size if NO_DIGIT < relative < math.inf else 0
    level = (factor * gap + size) / terms if terms else math.inf
    return OutputError(output, float(np.sqrt(np.mean(rough**2))), size, relative, level)


def _spread_out(graded: Sequence[tuple[float, Model]]) -> list[tuple[float, Model]]:
    """The last solution and two before it, each some halvings finer than the one before; if there are such."""
    chosen = list(graded[-1:])
    for depth, model in reversed(graded):
        if len(chosen) < 3 and depth <= chosen[-1][0] - SPAN:
            chosen.append((depth, model))
    return chosen[::-1] if len(chosen) == 3 else []


def _remainder(depths: Array, values: Array) -> tuple[float, bool]:
    """What an output has yet to move as cells shrink, by Aitken's extrapolation; and whether that has no limit."""
    earlier, later = np.diff(values) / np.diff(depths)
    if not earlier * later > 0:
        return 0.0, False
    decay = np.log(earlier / later) / ((depths[2] - depths[0]) / 2)
    slope = abs(later) * np.exp(-max(decay, 0) * (depths[2] - depths[1]) / 2)
    return float(slope / max(decay, 1 / HALVINGS)), bool(decay < 1 / HALVINGS)


def _left(comparison: Comparison, last: float, before: float) -> float:
    """After these two changes. Either may be small by chance, so neither is trusted alone.

    A value at a point may converge at half the rate of the fields.
    """
    ratio = last / before if last * before > 0 else 0.0
    factor = max(1.0, comparison.remainder(ratio), comparison.remainder(comparison.ratio**0.5))
    return factor * max(abs(last), min(comparison.ratio, 1 / 2) * abs(before))


def output_errors(
    context: Context, model: Model, reference: Model, factor: float, comparison: Comparison
) -> list[OutputError]:
    """`factor` turns the distance between the two models into an error."""
    errors, graded = [], _spread_out(trail := comparison.graded)
    for definition, kernel, spread in zip(context.problem.outputs, context.outputs, comparison.spreads or repeat(0.0)):
        if abscissa(context.problem, definition):
            errors.append(_curve_error(context, definition, kernel, (model, reference), factor))
            continue
        rough, fine = Output.of(context, kernel, model), Output.of(context, kernel, reference, model)
        error = factor * abs(rough.value - fine.value) + fine.quadrature_error
        if comparison.coarser:
            before = rough.value - Output.of(context, kernel, comparison.coarser).value
            error = _left(comparison, fine.value - rough.value, before) + fine.quadrature_error
        if comparison.earlier:
            model_before, shrinkage = comparison.earlier
            error = max(error, shrinkage * abs(fine.value - Output.of(context, kernel, model_before).value))
        rest, diverges = 0.0, False
        if graded:
            values = [*(Output.of(context, kernel, network).value for _, network in graded[:2]), fine.value]
            rest, diverges = _remainder(np.array([depth for depth, _ in graded]), np.array(values))
            is_near = abs(rough.value - fine.value) < abs(fine.value) / 2
            diverges &= is_near and bool((np.diff(np.abs(values)) > 0).all())
            # An output that the last refinement has hardly moved is not following that trend.
            rest = min(rest, HALVINGS * error / max(trail[-1][0] - trail[-2][0], 0.25))
        error = max(error, rest)
        relative = error / max(abs(fine.value), 1e-300) if math.isfinite(error) else math.inf
        level = (error + abs(fine.value)) / max(fine.size, 1e-300) if NO_DIGIT < relative < math.inf else math.inf
        diverges = (diverges and rest >= error) or spread > NO_DIGIT
        errors.append(
            OutputError(definition, rough.value, fine.value, max(relative, spread), max(level, spread), diverges)
        )
    return errors
