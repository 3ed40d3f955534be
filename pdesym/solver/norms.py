"""Relative differences between solutions, measured on one set of weighted points."""

from dataclasses import dataclass, replace

import numpy as np
from torch.quasirandom import SobolEngine

from pdesym.arrays import Array
from pdesym.compiler.quadrature import point_inputs
from pdesym.models.base import Model
from pdesym.models.corrected import Corrected
from pdesym.models.trajectory import Trajectory
from pdesym.problem import places
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.numeric import evaluate

POINTS = 4096


@dataclass(frozen=True)
class Norm:
    problem: Problem
    x: Array
    weights: Array
    """[field, point]: zero outside the field's region."""
    power: int = 2

    @classmethod
    def at(cls, problem: Problem, x: Array, weights: Array) -> "Norm":
        table = weights * np.ones((len(problem.fields), 1))
        for row, field in zip(table, problem.fields):
            row *= places.covers(problem, Place(inside=field.region), x) if field.region else weights >= 0
        return cls.weighted(problem, x, table)

    @classmethod
    def weighted(cls, problem: Problem, x: Array, table: Array) -> "Norm":
        table = table * np.abs(evaluate(problem.measure, point_inputs(problem, x)))
        return cls(problem, x, table / table.sum(1, keepdims=True).clip(1e-300))

    @classmethod
    def over(cls, problem: Problem, model: Model, rng: np.random.Generator) -> "Norm":
        """In a box every cell of the model gets its own points, so that thin layers count in full."""
        if isinstance(model, Trajectory) and model.norm == "L1":
            x = places.sample(problem, Place(), 16 * POINTS, rng).x
            return replace(cls.at(problem, x, np.ones(len(x))), power=1)
        if isinstance(model, Corrected):
            # Many times at each of few places, which is what such a model is quick to give.
            axis, times = len(problem.space), 40
            x = places.sample(problem, Place(), 1 if len(problem.symbols) == 1 else 128, rng).x.repeat(times, 0)
            shares = (np.arange(len(x)) % times + rng.random(len(x))) / times
            x[:, axis] = np.interp(shares, [0, 1], problem.bounds[:, axis])
            return cls.at(problem, x, np.ones(len(x)))
        if problem.shape or any(f.region for f in problem.fields):
            regions = dict.fromkeys(f.region for f in problem.fields)
            samples = {region: places.sample(problem, Place(inside=region), POINTS, rng).x for region in regions}
            norm = cls.at(problem, x := np.vstack(list(samples.values())), np.ones(len(x)))
            owners = np.repeat(np.arange(len(samples)), [*map(len, samples.values())])
            own = owners == [[list(samples).index(f.region)] for f in problem.fields]
            return cls(problem, x, (w := norm.weights * own) / w.sum(1, keepdims=True))
        boxes, dimension = model.quadrature.boxes, len(problem.symbols)
        count = max(32 * min(dimension, 4), min(POINTS // len(boxes), 256**dimension))
        unit = (SobolEngine(dimension).draw(count).double().numpy() + rng.random((len(boxes), 1, dimension))) % 1
        widths = boxes[:, 1] - boxes[:, 0]
        x = (boxes[:, :1] + unit * widths[:, None]).reshape(-1, dimension)
        return cls.at(problem, x, (widths / np.ptp(problem.bounds, axis=0)).prod(1).repeat(count))

    def read(self, model: Model) -> Array:
        """[field, point]"""
        fields = self.problem.fields
        if all(len(f.arguments) == len(self.problem.symbols) for f in fields):
            return model.values(len(fields), self.x).double().cpu().numpy()
        return model.evaluate(self.problem, [f.function for f in fields], self.x).double().cpu().numpy()

    def norms(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.where(self.weights > 0, values, 0)
            largest = np.abs(values).max(1, keepdims=True).clip(1e-300)
            mean = (self.weights * np.abs(values / largest) ** self.power).sum(1)
            return np.asarray(largest[:, 0] * mean ** (1 / self.power))

    def errors(self, values: Array, reference: Array, expected: Array | None = None) -> Array:
        """By field. A field that is zero is measured against the largest.

        Given the fields' `expected` sizes, the reference is itself approximate: a field is then taken as zero if it is
        far below its expected size and no larger than its own error, while some other field is not.
        """
        gaps, norms = self.norms(values - reference), self.norms(reference)
        zero = norms == 0
        if expected is not None:
            faint = ((norms < 2 * gaps) & (gaps < 1e-2 * expected)) | (norms < 1e-11 * expected)
            zero |= faint & ~faint.all() | (norms < 1e-14 * expected)
        errors = gaps / np.where(zero, norms.max() if not zero.all() else np.inf, norms)
        if expected is not None:
            errors = np.maximum(errors, zero * gaps / expected)
        elif zero.all():
            errors = gaps
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
