"""Adaptive steps in time, and their dense output as few time slabs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from pdesym.arrays import Array
from pdesym.models.trajectory import Slab, combined
from pdesym.training.controller import PIController
from pdesym.training.monitor import Monitor

SHORTEST = 1e-13
"""Of the time itself: a step that rounding leaves a few digits of."""
DITHER = 1e-15
"""Relative noise of the size of rounding."""
REPORTS, REPORT_STEPS = 20, 500
"""Progress is recorded this many times over the range, and after this many steps."""
DEGREE = 14
"""Of a slab that joins several steps."""
DROPPED = 1 / 300
"""Of the accuracy: the last coefficients of a slab that are not kept. Two passes may drop the same ones."""
PENDING = 1e8
"""The bytes of the steps that wait for their slab."""
SINGLE = 1e-6
"""The accuracy down to which single precision holds a slab's changes."""


class Breakdown(Exception):
    """No step is short enough, as at a blow-up."""


@dataclass(frozen=True)
class Step:
    start: float
    end: float
    at: Callable[[Array], Tensor]
    """The states [time, ...] at times within it."""
    degree: int
    """Of that in time, or 0 if it is no polynomial."""
    error: float
    """Over the accuracy."""
    relative: Callable[[Tensor], float]
    """The size of a change of state, relative to the solution here."""
    is_fresh: bool = False
    """Whether the states before it are of another shape, or do not lead into it smoothly."""
    nbytes: int = 0
    """That it holds on to."""


class Stepper(Protocol):
    order: int
    """The power of a step's length that its error goes as."""
    reluctance: float
    """The factor by which a step must be able to grow before that is worth setting up."""

    def attempt(self, start: float, end: float, is_fresh: bool) -> float:
        """The error over the accuracy; infinite if the step fails. `is_fresh` after a break in the formulas."""

    def accept(self) -> Step: ...


def inside(times: Array, start: float, end: float) -> Array:
    """Where a step reads the formulas, so that a jump at its end is seen from within."""
    margin = min(16 * math.ulp(max(abs(start), abs(end))), (end - start) / 4)
    return times.clip(start + margin, end - margin)


def steps(
    stepper: Stepper, time: float, stops: list[float], longest: Callable[[float], float], monitor: Monitor
) -> Iterator[Step]:
    """From `time`, landing on each of the stops. The last is the end."""
    controller, span = PIController(0.6, 0.2, 4), stops[-1] - time
    first, began, due, wanted = time, monitor.seconds(), time, span / 100
    for stop in (stop for stop in stops if stop > first):
        is_fresh = True
        while time < stop:
            monitor.tick()
            # Steps of equal length reach the stop.
            count = math.ceil((stop - time) / min(wanted, longest(time)) * (1 - 1e-9))
            end = time + (stop - time) / count if count > 1 else stop
            if end - time < SHORTEST * max(abs(time), 1e-6 * span) and end < stop:
                raise Breakdown
            length, error = end - time, stepper.attempt(time, end, is_fresh)
            if not error <= 1:
                wanted = length * (max(0.1, (0.4 / error) ** (1 / stepper.order)) if error < math.inf else 0.3)
                continue
            factor = controller.factor(error, stepper.order)
            if count > 1 or factor < 1:  # A short last step tells nothing of the next.
                wanted = length * (
                    1 if 0.95 < factor < stepper.reluctance else min(factor, 0.85) if factor < 1 else factor
                )
            monitor.steps, time, is_fresh = monitor.steps + 1, end, False
            if time >= due or not monitor.steps % REPORT_STEPS:
                left = (monitor.seconds() - began) * (stops[-1] - time) / (time - first)
                monitor.record(time=time, seconds_left=round(left, 1))
                due = time + span / REPORTS
            yield stepper.accept()


@cache
def _lobatto(degree: int) -> tuple[Array, Array]:
    """Chebyshev's points on [0, 1], and the matrix that turns values there into coefficients."""
    x = -np.cos(np.pi * np.arange(degree + 1) / degree)
    return (x + 1) / 2, np.linalg.inv(chebyshev.chebvander(x, degree)).astype(float)


def slab_of(taken: list[Step], start: float, end: float, accuracy: float, degree: int = DEGREE) -> tuple[Slab, float]:
    """The interpolant of these steps, and its tail over the accuracy. That of one polynomial step is exact."""
    is_exact = len(taken) == 1 and taken[0].degree > 0
    shares, transform = _lobatto(taken[0].degree if is_exact else degree)
    times = np.append(start + shares[:-1] * (end - start), end)
    parts = np.split(times, np.searchsorted(times, [step.end for step in taken[:-1]], "right"))
    values = torch.cat([step.at(own) for step, own in zip(taken, parts) if len(own)])
    series = combined(transform, values)
    tails = [] if is_exact else [taken[-1].relative(series[-n]) / accuracy for n in (1, 2)]
    kept = len(series)
    while not is_exact and kept > 2 and taken[-1].relative(series[kept - 1]) < DROPPED * accuracy:
        kept -= 1
    left_out = (
        0.0 if is_exact else taken[-1].relative(series[min(kept, len(series) - 1)]) / (1 + 2 * (kept == len(series)))
    )
    # The end stays as it is, for the next slab to meet and a resumed solve to start from.
    series[kept - 1] += series[kept:].sum(0)
    is_single = accuracy >= SINGLE and series[0].numel() > 1000
    changes = series[1:kept].to(
        dtype=(torch.complex64 if series.is_complex() else torch.float32) if is_single else None, copy=True
    )
    lengths = np.array([step.end - step.start for step in taken])
    error = accuracy * float(np.mean([step.error for step in taken]))
    slab = Slab(start, end, series[0].clone(), changes, float(lengths @ lengths / lengths.sum()), error, left_out)
    return slab, max(tails, default=0.0)


def slabs(stream: Iterable[Step], accuracy: float, most: int) -> Iterator[Slab]:
    """Each is as long as the accuracy allows, up to `most` steps. Whatever ends the steps, those taken come first."""
    pending, start, length = list[Step](), math.nan, math.inf

    def flushed(is_all: bool) -> Iterator[Slab]:
        nonlocal start, length, pending
        while pending and (
            is_all
            or len(pending) >= min(most, 8 + PENDING / (1 + pending[-1].nbytes))
            or pending[-1].end - start >= length
        ):
            end = min(start + length, pending[-1].end)
            if (whole := [step.end for step in pending if step.end <= end]) or pending[0].degree:
                end = whole[-1] if whole else pending[0].end
            taken = [step for step in pending if step.start < end]
            # If steps fill the slab before its length does, a lower degree may do.
            is_short = len(taken) < DEGREE and end - start < length / 2
            for degree in (DEGREE // 2, DEGREE)[not is_short :]:
                slab, tail = slab_of(taken, start, end, accuracy, degree)
                if tail <= 1:
                    break
            if tail > 1 and end - start > 1e3 * SHORTEST * max(abs(start), abs(end), 1e-6 * pending[-1].end):
                length = (end - start) * max(0.3, (0.3 / tail) ** (2 / DEGREE))
                continue
            grown = (end - start) * min(2, (0.3 / max(tail, 1e-9)) ** (1.5 / DEGREE))
            length = max(length, grown) if (is_all and tail < 0.3) or degree < DEGREE else grown
            start, pending = end, [step for step in pending if step.end > end]
            yield slab

    try:
        for step in stream:
            yield from flushed(True) if step.is_fresh else ()
            start = start if pending else step.start
            pending.append(step)
            yield from flushed(False)
    except Exception:
        yield from flushed(True)
        raise
    yield from flushed(True)
