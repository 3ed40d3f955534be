"""Whether a fit to readings leaves only noise, and the search from other first guesses when that is in doubt."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import sympy as sp
from torch.quasirandom import SobolEngine

from pdesym.arrays import Array
from pdesym.compiler.binding import reader
from pdesym.compiler.quadrature import point_inputs
from pdesym.errors import Position, SpecError
from pdesym.models.base import Model
from pdesym.problem import places
from pdesym.problem.record import Problem, Unknown
from pdesym.problem.terms import OBSERVED, divisors
from pdesym.solver import diagnosis
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison, Method
from pdesym.solver.outcome import Outcome

Verdict = Literal["noise", "doubtful", "systematic"]

SIGNIFICANT = 3.3
"""Standard deviations of the sign test: noise alone passes this once in 2,000 fits."""
CORRELATED = 0.3
"""Between neighbouring residuals. Less is common in a sensor's own noise."""
FEWEST = 30
"""Readings with which the sign test would notice a systematic misfit."""
STARTS = {"doubtful": 8, "systematic": 32}
DECADES = 1.5
"""By which other starts may differ from a first guess."""
ROUGH = 1e-3
"""The tolerance of a fit from another start."""
SEARCH = 1.5e10
"""The multiplications that all those fits may take, some seconds' worth."""


@dataclass(frozen=True)
class Misfit:
    verdict: Verdict
    relative: float
    """The root mean square of the worst column's residuals, over the spread of its readings."""
    position: Position


def misfit_of(context: Context, model: Model, accuracy: float) -> Misfit:
    """Residuals within `accuracy` of the readings' size need no explaining."""
    problem, found = context.problem, []
    for term in (t.term for t in context.terms if t.term.observations):
        inputs = context.domain.observations(term)
        x, readings = np.column_stack([inputs[symbol] for symbol in problem.symbols]), inputs[OBSERVED]
        residuals = model.evaluate(problem, [term.residuals[0] + OBSERVED], x)[0].double().cpu().numpy() - readings
        size, level = (float(np.sqrt(np.mean(values**2))) for values in (residuals, readings))
        relative = size / max(float(readings.std()), accuracy * level, 1e-300)
        is_small = size <= accuracy * (level or context.scales.size.max())
        verdict = "noise" if is_small else _verdict(x / np.ptp(problem.bounds, axis=0), residuals, relative)
        found.append(Misfit(verdict, relative if math.isfinite(relative) else math.inf, term.positions[0]))
    worst = max(found, key=lambda m: (STARTS.get(m.verdict, 0), m.relative))
    return replace(worst, relative=max(m.relative for m in found))


def _verdict(x: Array, residuals: Array, relative: float) -> Verdict:
    """Noise at one reading says nothing about that at the next, in sign or in size."""
    from scipy.spatial import KDTree

    if len(x) < 4:
        return "doubtful"
    nearest = KDTree(x).query(x, 3)[1]
    pairs = np.unique(np.sort(np.column_stack([np.arange(len(x)).repeat(3), nearest.ravel()])), axis=0)
    first, second = residuals[pairs[pairs[:, 0] != pairs[:, 1]]].T
    score = np.sign(first * second).sum() / len(first) ** 0.5
    if score > SIGNIFICANT and 2 * first @ second > CORRELATED * (first @ first + second @ second):
        return "systematic"
    return "noise" if len(x) >= FEWEST and score < SIGNIFICANT and relative < 0.5 else "doubtful"


def other_guesses(problem: Problem, count: int) -> Iterator[Array]:
    """A position runs over its coordinate's range, and any other unknown over a few decades round its first guess."""
    fixed_sign = divisors(problem)
    for point in SobolEngine(len(problem.unknowns), scramble=True, seed=0).draw(count).tolist():
        values = []
        for unknown, share in zip(problem.unknowns, point):
            guess = float(unknown.guess)
            if (ends := _range_of_position(problem, unknown)) is not None:
                values.append(np.interp(share, [0, 1], ends))
                continue
            negative = 0 if unknown.symbol in fixed_sign else 0.25 if guess else 0.5
            sign, share = (-1, share / negative) if share < negative else (1, (share - negative) / (1 - negative))
            values.append(sign * (guess or 1) * 10 ** (DECADES * (2 * share - 1)))
        yield np.array(values)


def _range_of_position(problem: Problem, unknown: Unknown) -> Array | None:
    """For c in x - c: the values at which that vanishes somewhere in the domain."""
    for node in sp.ordered(sp.Tuple(*(e.residual for e in problem.equations)).atoms(sp.Add)):
        for x, ends in zip(problem.symbols, problem.bounds.T):
            if node.free_symbols == {x, unknown.symbol} and (line := node.as_poly(x, unknown.symbol)) is not None:
                a, b, c = (line.coeff_monomial(monomial) for monomial in (x, unknown.symbol, 1))
                if line.total_degree() == 1 and all(value.is_number for value in (a, b, c)):
                    return np.asarray(-(float(a) * ends + float(c)) / float(b))
    return None


@dataclass
class Minima:
    context: Context
    method: Method
    misfit: Misfit | None = None
    has_searched: bool = False

    @property
    def is_doubtful(self) -> bool:
        is_open = bool(self.context.problem.unknowns) and not self.has_searched
        return is_open and self.misfit is not None and self.misfit.verdict != "noise"

    def reviewed(self, outcome: Outcome) -> Outcome:
        """A systematic misfit leaves no estimate. The numerical error may explain a small one."""
        tol = self.context.settings.tol
        numerical = outcome.estimate if outcome.estimate < 10 * ROUGH or outcome.estimate <= tol else 0.0
        self.misfit = misfit_of(self.context, outcome.references[0], 3 * max(min(tol, ROUGH / 10), numerical))
        if self.misfit.verdict != "systematic" or not numerical:
            return outcome
        advice = diagnosis.systematic(self.context.problem, self.misfit.position, self.misfit.relative)
        return replace(outcome, estimate=math.inf, advice=(advice,), is_final=not self.is_doubtful)

    def alternative(self, comparison: Comparison) -> Model | None:
        """The best of some rough fits from other starts, if it is clearly better."""
        assert self.misfit
        self.has_searched, context, best, least = True, self.context, None, self.misfit.relative
        count = int(np.clip(SEARCH / comparison.work, 2, STARTS[self.misfit.verdict]))
        for values in other_guesses(context.problem, count):
            trial = next(self.method.discretisations(context.with_guesses(values, ROUGH / 2), ()))
            context.monitor.activity = "trying other starts"
            try:
                (found,) = deque(trial.solve(max(10 * comparison.work, SEARCH / 300)), 1)[0].models
            except SpecError:  # The equations are undefined at these values.
                continue
            misfit = misfit_of(context, found, 10 * ROUGH)
            if misfit.relative < 0.9 * least and _residual(context, found) < 30 * ROUGH:
                best, least = found, misfit.relative
                if misfit.verdict == "noise" and least < 0.3 * self.misfit.relative:
                    break
        return best


def _residual(context: Context, model: Model) -> float:
    """The largest root mean square of an interior equation, relative to that of its terms."""
    found = [0.0]
    for compiled in (t for t in context.terms if t.term.role == "interior"):
        x = places.sample(context.problem, compiled.term.place, 1024, context.rng).x
        bound = model.bind(compiled.kernel, point_inputs(context.problem, x), ROUGH)
        evaluation = bound.evaluate(reader(model.differentiate), model.constants)
        for row, residual in enumerate(evaluation.values[: compiled.kernel.rows]):
            parts = [s * evaluation.variables[c] for (r, c), s in bound.partials(evaluation).items() if r == row]
            found.append(float(residual.norm() / sum(part.norm() for part in parts)))
    return float(np.max(found))
