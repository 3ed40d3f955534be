"""Adaptive cubature: the boxes of an integral are bisected until two rules agree and interval bounds hide nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from pdesym.arrays import Array, Flags, Ints
from pdesym.compiler.kernels import Kernel
from pdesym.symbolic.features import VARIATION, halved, is_step, steep_parts
from pdesym.symbolic.intervals import Interval, enclose
from pdesym.symbolic.numeric import evaluate

Inputs = dict[sp.Symbol, Array]
"""A value per point for each coordinate, and for whatever else a residual names: a normal, a reading."""

ROUNDS = 46
"""Halvings, after which a box is a few roundings wide."""
MOST_NODES = 400_000
INSET = 1e-9
"""Bounds are taken this far inside a box, so that a step on its very edge is not seen in it."""


@dataclass(frozen=True)
class Rule:
    """Nodes and weights, each with the number of its box."""

    inputs: Inputs
    weights: Array
    box: Ints

    def only(self, boxes: Flags) -> "Rule":
        kept = boxes[self.box]
        return Rule({s: v[kept] for s, v in self.inputs.items()}, self.weights[kept], self.box[kept])


@dataclass(frozen=True)
class Integrand:
    """`variables` gives the values of the kernel's variables at any nodes. Without it, only field-free parts count."""

    kernel: Kernel
    variables: Callable[[Inputs], Inputs] | None
    tolerance: float
    """Relative to the integral of the absolute value."""
    is_aligned: bool = True
    """Whether the fields are polynomials in each box."""
    far: tuple[tuple[int, float], ...] = ()
    """The axis and the value of each end that stands for infinity, where the volume element has a pole."""

    @cached_property
    def steep(self) -> list[sp.Basic]:
        return list(filter(self._is_known, steep_parts(self.kernel.expressions[0])))

    @cached_property
    def tested(self) -> list[sp.Basic]:
        """The body; its kernels, since the fields may yet change; and each spike or step. None for a polynomial."""
        body = self.kernel.expressions[0]
        if self.is_aligned and not self.steep and body.is_polynomial():
            return []
        spikes = [part for part in self.steep if not (part.is_Pow and part.exp.is_negative)]
        kernels = [
            slope for slope in self.kernel.partials.values() if not (self.far or slope.has(*self.kernel.variables))
        ]
        return [part for part in dict.fromkeys([body, *kernels, *spikes]) if self._is_known(part) and part.free_symbols]

    def _is_known(self, part: sp.Basic) -> bool:
        return self.variables is not None or not part.has(*self.kernel.variables)

    def values(self, inputs: Inputs) -> Inputs:
        return inputs | self.variables(inputs) if self.variables and self.kernel.variables else inputs


@dataclass(frozen=True)
class Cubature:
    """`rule(owner, boxes, order)` covers boxes [box, low or high, symbol]. Order 0 asks for their corners."""

    integrand: Integrand
    symbols: tuple[sp.Symbol, ...]
    rule: Callable[[Ints, Array, int], Rule]
    order: int
    most_boxes: int

    def adapted(self, owner: Ints, boxes: Array) -> tuple[list[tuple[Ints, Rule]], float]:
        """Rules, each with the owners of its boxes; and the relative error that the budget left in the worst sum."""
        rule, tested, owners = self.rule(owner, boxes, self.order), self.integrand.tested, int(owner.max(initial=0)) + 1
        if not tested or not len(rule.box):
            return [(owner, rule)], 0.0
        axes = np.flatnonzero((boxes[:, 1] > boxes[:, 0]).any(0)).tolist()
        spare = min(self.most_boxes, MOST_NODES // int(np.bincount(rule.box).max())) if 0 < len(axes) <= 3 else 0
        done: list[tuple[Ints, Rule]] = []
        sizes, (total, squares) = np.zeros((len(tested), owners)), np.zeros((2, owners))
        extremes, before = dict.fromkeys(self.integrand.steep, (np.inf, -np.inf)), np.full(len(boxes), np.inf)
        for left in reversed(range(ROUNDS)):
            errors, magnitudes = self._errors(owner, boxes, rule, extremes)
            whole = np.maximum(sizes + [np.bincount(owner, m, owners) for m in magnitudes], 1e-300)
            with np.errstate(over="ignore"):
                shares = (errors / whole[:, owner]).clip(-1, 1)
            worst = np.abs(shares).max(0)
            # The worst boxes go first, and none may use up the budget that their own halves will need.
            ranked = np.argsort(-worst)[: spare // 2 ** (len(axes) + 1) * (left > 0)]
            split = np.isin(np.arange(len(boxes)), ranked[worst[ranked] > self.integrand.tolerance])
            for axis, end in self.integrand.far:  # Once halving stops helping there, it only magnifies a field's error.
                split &= (boxes[:, :, axis] != end).all(1) | (np.abs(errors[0]) < before)
            done.append((owner, rule.only(~split)))
            sizes += [np.bincount(owner, m * ~split, owners) for m in magnitudes]
            total += np.bincount(owner, shares[0] * ~split, owners)
            squares += np.bincount(owner, (worst * ~split) ** 2, owners)
            if not split.any():
                break
            owner, boxes, spare = owner[split], boxes[split], spare - (2 ** len(axes) - 1) * int(split.sum())
            before = np.tile(np.abs(errors[0, split]), 2 ** len(axes))
            for axis in axes:
                owner, boxes = np.tile(owner, 2), halved(boxes, axis)
            rule = self.rule(owner, boxes, self.order)
        return done, float(np.maximum(np.abs(total), np.sqrt(squares)).max())

    def _errors(
        self, owner: Ints, boxes: Array, rule: Rule, extremes: dict[sp.Basic, tuple[float, float]]
    ) -> tuple[Array, Array]:
        """[tested part, box]: the error of the rule, and the integral of the absolute value."""
        lower, tested = self.rule(owner, boxes, self.order - max(1, self.order // 3)), self.integrand.tested
        values, errors, magnitudes = self.integrand.values(rule.inputs), [], []

        def terms(part: sp.Basic, rule: Rule, values: Inputs) -> Array:
            return np.asarray(np.nan_to_num(evaluate(part, values) * rule.weights, nan=0, posinf=0, neginf=0))

        others = self.integrand.values(lower.inputs)
        for part in tested:
            fine, coarse = terms(part, rule, values), terms(part, lower, others)
            errors.append(np.bincount(rule.box, fine, len(boxes)) - np.bincount(lower.box, coarse, len(boxes)))
            magnitudes.append(np.bincount(rule.box, np.abs(fine), len(boxes)))
        if spikes := [part for part in self.integrand.steep if part in tested]:
            ranges = self._ranges(owner, boxes, rule, values)
            volumes = np.bincount(rule.box, np.abs(rule.weights), len(boxes))
            for part in spikes:
                seen, (low, high) = _hull(evaluate(part, values), rule.box, len(boxes)), enclose(part, ranges)
                least = np.fmin.reduce(seen[0], initial=extremes[part][0])
                greatest = np.fmax.reduce(seen[1], initial=extremes[part][1])
                extremes[part] = least, greatest
                with np.errstate(invalid="ignore"):
                    missed = np.nan_to_num(np.maximum(seen[0] - low, high - seen[1]), nan=0, posinf=0, neginf=0)
                    # Two rules may agree on a step and both misplace it.
                    missed = high - low if is_step(part) else missed
                    # What no node sees is no wider than the gaps between them.
                    hidden = np.where(missed > VARIATION * (greatest - least), missed, 0) * volumes / self.order**2
                row = errors[tested.index(part)]
                row += np.copysign(hidden, row)
        return np.array(errors), np.array(magnitudes)

    def _ranges(self, owner: Ints, boxes: Array, rule: Rule, values: Inputs) -> dict[sp.Symbol, Interval]:
        """A field is a polynomial that the nodes resolve, so its values there and at the corners give its range."""
        inset = boxes + INSET * np.diff(boxes, axis=1) * [[1], [-1]]
        corners = self.rule(owner, inset, 0)
        box, more = np.append(rule.box, corners.box), self.integrand.values(corners.inputs)
        symbols = sp.Tuple(*self.integrand.steep).free_symbols
        ranges = {symbol: _hull(np.append(values[symbol], more[symbol]), box, len(boxes)) for symbol in symbols}
        return ranges | dict(zip(self.symbols, zip(inset[:, 0].T, inset[:, 1].T)))


def _hull(values: Array, box: Ints, count: int) -> Interval:
    """NaN for a box with no value."""
    low, high = np.full((2, count), np.nan)
    np.fmin.at(low, box, values.astype(float))
    np.fmax.at(high, box, values.astype(float))
    return low, high
