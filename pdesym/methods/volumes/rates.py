"""The rates of change of the cell averages: limited upwind interpolation, and the HLL flux."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from pdesym.arrays import Array
from pdesym.compiler.programs import Bound, Program
from pdesym.methods.volumes.grid import Grid
from pdesym.methods.volumes.sides import sides
from pdesym.models.volumes import minmod
from pdesym.problem.conservation import Laws, Total
from pdesym.symbolic.numeric import evaluate

GHOSTS = 3
UPWIND = -2 / 60, 11 / 60, 24 / 60, -3 / 60
"""Of the four differences about a cell: what its upper face adds to its average, to fifth order."""
COUPLED = 0.8
"""Of the bound that keeps a scalar monotone. At the full bound, the waves of a system ripple one another."""
ITERATIONS, SETTLED = 30, 1e-6
"""Of Newton's method for the fields: the most, and a relative step that leaves an error of its square."""
SAMPLES = 5
"""States between the two at a face, at which a flux that is not convex has its speeds read."""
EXCESS = 1.1
"""A face whose waves outrun those of all cell averages by this factor is too near a vacuum for slopes."""


class Rates:
    """A state is one vector: the conserved quantities [row, cell along each axis], then the fields of time alone."""

    def __init__(self, laws: Laws, grid: Grid, like: Tensor, is_convex: bool) -> None:
        self.laws, self.grid, self.like, self.is_convex = laws, grid, like, is_convex
        self.shape, self.size = (len(laws.u), *grid.cells), len(laws.u) * math.prod(grid.cells)
        self.transport = self.reaction = 0.0
        """The frequencies of the waves on the grid and of the sources, in the last state."""
        self._fastest, centres, found = [0.0] * len(grid.cells), grid.inputs(), sides(laws)
        self._is_plain = laws.conserved == laws.u
        self._inverse, self._conserved = (
            self._bound(laws.inverse, centres, laws.q),
            self._bound(laws.conserved, centres),
        )
        self._guess = (
            like.new_tensor(np.array([grid.averages(u) for u in laws.initial])) if laws.inverse.has(*laws.u) else None
        )
        self._totals = [self._total(total) for total in laws.totals.values()]
        self._sources = self._averaged([*laws.sources, *laws.rates, laws.stiffness], centres)
        self._driven = [row for row, formula in enumerate([*laws.sources, *laws.rates]) if formula != 0]
        self._shown = self._bound(laws.shown, centres)
        self._sides = {
            (axis, end): [
                self._bound([*f], grid.inputs(axis, slice(-end, 1 - end or None))) for f in (s.ghosts, s.values)
            ]
            for (axis, end), s in found.items()
        }
        self._open = {key for key, side in found.items() if side.values == laws.u}
        self._faces, self._viscous, self._areas = [], [], []
        measure = laws.problem.measure
        self._volumes = like.new_tensor(grid.volumes)
        for axis, h in enumerate(grid.widths):
            faces, speeds = grid.inputs(axis), [part for rows in laws.groups for part in laws.speeds(axis, rows)]
            self._faces.append(self._bound([*laws.fluxes[axis], *laws.conserved, *speeds], faces))
            self._viscous.append(self._bound([*laws.viscous[axis], laws.diffusivity(axis)], faces, laws.slopes[axis]))
            areas = like.new_tensor(evaluate(measure, {x: faces[x] for x in laws.space}))
            crowding = (
                float(
                    (areas.narrow(axis, 0, grid.cells[axis]) + areas.narrow(axis, 1, grid.cells[axis]))
                    .div(self._volumes)
                    .max()
                )
                / 2
            )
            self._areas.append((areas if measure.has(laws.space[axis]) else None, crowding / h))
        self._group = [next(n for n, rows in enumerate(laws.groups) if row in rows) for row in range(len(laws.u))]
        self._shares = torch.linspace(0, 1, SAMPLES).to(like).view(-1, *[1] * len(self.shape))

    def _bound(
        self, formulas: Sequence[sp.Expr], inputs: dict[sp.Symbol, Array], more: Sequence[sp.Symbol] = ()
    ) -> Bound:
        """A function of the fields, of `more`, and of the scalars: the time, the fields of time alone, the totals."""
        laws = self.laws
        program = Program([laws.guarded(sp.S(f)) for f in formulas], [*laws.u, *more, laws.t, *laws.y, *laws.totals])
        return program.bind({symbol: self.like.new_tensor(values) for symbol, values in inputs.items()}, self.like)

    def _averaged(self, formulas: Sequence[sp.Expr], inputs: dict[sp.Symbol, Array]) -> Bound:
        """Whatever depends on the place alone is averaged over each cell, so that no window or spike is missed."""
        names: dict[sp.Expr, sp.Dummy] = {}
        parted = [separated(sp.S(f), self.laws.space, names) for f in formulas]
        return self._bound(parted, inputs | {name: self.grid.averages(part) for part, name in names.items()})

    def _total(self, total: Total) -> tuple[Bound, Tensor]:
        weights = []
        for x, edges, h in zip(self.laws.space, self.grid.edges, self.grid.widths):
            own = np.full(len(edges) - 1, h)
            if x in total.fixed:
                centres = edges[:-1] + h / 2
                own = (1 - np.abs(np.clip(float(total.fixed[x]), centres[0], centres[-1]) - centres) / h).clip(0)
            weights.append(own)
        return self._averaged([total.body], self.grid.inputs()), self.like.new_tensor(
            reduce(np.multiply.outer, weights)
        )

    def _stacked(self, rows: Sequence[Tensor], like: Tensor, dim: int = 0) -> Tensor:
        return (
            rows[0].expand_as(like).unsqueeze(dim)
            if len(rows) == 1
            else torch.stack([row if row.shape == like.shape else row.expand_as(like) for row in rows], dim)
        )

    def _unpacked(self, time: float, state: Tensor) -> tuple[Tensor, list[Tensor]]:
        u, scalars = state[: self.size].view(self.shape), [self.like.new_full((), time), *state[self.size :].unbind()]
        count = len(scalars)
        scalars += [self.like] * len(self._totals)
        u = u if self._is_plain else self._inverted(u, scalars)
        for n, (body, weights) in enumerate(self._totals):
            scalars[count + n] = (body([*u.unbind(), *scalars])[0] * weights).sum()
        return u, scalars

    def _inverted(self, q: Tensor, scalars: list[Tensor]) -> Tensor:
        u = q if self._guess is None else self._guess
        for _ in range(ITERATIONS):
            before, u = u, self._stacked(self._inverse([*u.unbind(), *q.unbind(), *scalars]), q[0])
            if self._guess is None:
                return u
            if ((u - before).abs().flatten(1).amax(1) <= SETTLED * u.abs().flatten(1).amax(1)).all():
                self._guess = u
                return u
        return u * math.nan

    def fields(self, time: float, state: Tensor) -> tuple[Tensor, Tensor]:
        """Those in space, and those of time alone."""
        u, scalars = self._unpacked(time, state)
        return u, torch.stack([self.like, *self._shown([*u.unbind(), *scalars])])[1:]

    def state(self, time: float, u: Tensor, y: Tensor) -> Tensor:
        self._guess = None if self._guess is None else u
        scalars = [self.like.new_full((), time), *y.unbind(), *[self.like] * len(self._totals)]
        return torch.cat([self._stacked(self._conserved([*u.unbind(), *scalars]), u[0]).flatten(), y])

    def __call__(self, time: float, state: Tensor, is_robust: bool) -> tuple[Tensor, float]:
        (u, scalars), result = self._unpacked(time, state), torch.zeros_like(state)
        change, count = result[: self.size].view(self.shape), self.shape[0]
        transport = diffusion = 0.0
        for axis, (n, h, (areas, crowding)) in enumerate(zip(self.grid.cells, self.grid.widths, self._areas)):
            padded = self._padded(u, axis, scalars)
            flux, speed = self._inviscid(padded, axis, scalars, is_robust)
            if self.laws.is_viscous:
                viscous, diffusivity = self._diffusive(padded, axis, scalars)
                flux, diffusion = flux + viscous, diffusion + 1.5 * crowding * diffusivity / h
            flux, transport = flux if areas is None else flux * areas, transport + crowding * speed
            net = flux.narrow(axis + 1, 0, n) - flux.narrow(axis + 1, 1, n)
            change.add_(net if areas is None else net / self._volumes, alpha=1 / h)
        *sources, stiffness = self._sources([*u.unbind(), *scalars])
        for row in self._driven:
            (change[row] if row < count else result[self.size + row - count]).add_(sources[row])
        self.transport, self.reaction = (
            transport,
            float(stiffness.nan_to_num(0, 0).max()) if self.laws.stiffness != 0 else 0.0,
        )
        return result, transport + diffusion + self.reaction

    def _padded(self, u: Tensor, axis: int, scalars: list[Tensor]) -> Tensor:
        dim = axis + 1
        ends = [u.narrow(dim, 0, GHOSTS), u.narrow(dim, -GHOSTS, GHOSTS)]
        if (axis, 0) not in self._sides:
            return torch.cat([ends[1], u, ends[0]], dim)
        mirrored = [end.flip(dim) for end in ends]
        low, high = (self._outside(own, (axis, end), 0, scalars) for end, own in enumerate(mirrored))
        return torch.cat([low, u, high], dim)

    def _outside(self, inner: Tensor, side: tuple[int, int], kind: int, scalars: list[Tensor]) -> Tensor:
        """The ghosts if `kind` is 0, and the values on the side if it is 1."""
        if side in self._open:
            return inner
        return self._stacked(self._sides[side][kind]([*(rows := inner.unbind()), *scalars]), rows[0])

    def _inviscid(self, padded: Tensor, axis: int, scalars: list[Tensor], is_robust: bool) -> tuple[Tensor, float]:
        """The fluxes through the faces across an axis, and the highest speed."""
        dim, n = axis + 1, self.grid.cells[axis]
        cells = padded.narrow(dim, GHOSTS - 1, n + 2)
        left, right = cells.narrow(dim, 0, n + 1), cells.narrow(dim, 1, n + 1)
        if not is_robust:
            differences = padded.diff(dim=dim)
            d = [differences.narrow(dim, k, n + 2) for k in range(4)]
            bound = minmod(d[1], d[2])
            if self.is_convex:
                bound = bound if len(self.laws.groups) == self.shape[0] else bound.mul_(COUPLED)
                least, most = bound.clamp(max=0), bound.clamp_(min=0)
                up, down = (_combined(own).clamp_(least, most) for own in (d, d[::-1]))
            else:  # A sharper limiter can hold on to a shock that is not the entropy solution's.
                up = down = bound.mul_(0.5)
            flux, speeds = self._hll(left + up.narrow(dim, 0, n + 1), right - down.narrow(dim, 1, n + 1), axis, scalars)
            if (fastest := float(speeds.max())) <= self._fastest[axis]:
                return flux, fastest
        plain, limits = self._hll(left, right, axis, scalars)
        self._fastest[axis] = limit = EXCESS * float(limits.max())
        if is_robust:
            return plain, limit / EXCESS
        is_sound = (speeds <= limit).all(0)
        return flux.where(is_sound, plain), float(speeds.where(is_sound, limits).maximum(limits).max())

    def _hll(self, left: Tensor, right: Tensor, axis: int, scalars: list[Tensor]) -> tuple[Tensor, Tensor]:
        count = self.shape[0]
        states = torch.stack([left, right]) if self.is_convex else left.lerp(right, self._shares)
        fields = states.unbind(1)
        values = self._faces[axis]([*fields, *scalars])
        fluxes = self._stacked(values[:count], fields[0], 1)
        q = states if self._is_plain else self._stacked(values[count : 2 * count], fields[0], 1)
        pairs = [*zip(values[2 * count :: 2], values[2 * count + 1 :: 2])]
        # Where no wave moves, the two tiny speeds give the mean of the fluxes.
        high = self._stacked([mean + radius for mean, radius in pairs], fields[0]).amax(1).clamp_(min=1e-100)
        low = self._stacked([radius - mean for mean, radius in pairs], fields[0]).amax(1).clamp_(min=1e-100)
        share = low / (high + low)
        viscosity = high * share
        if len(pairs) > 1:
            share, viscosity = share[self._group], viscosity[self._group]
        return fluxes[0].lerp(fluxes[-1], share).addcmul_(viscosity, q[0] - q[-1]), high.maximum(low)

    def _diffusive(self, padded: Tensor, axis: int, scalars: list[Tensor]) -> tuple[Tensor, float]:
        dim, n = axis + 1, self.grid.cells[axis]
        cells = padded.narrow(dim, GHOSTS - 1, n + 2).clone()
        for end in (0, 1) if (axis, 0) in self._sides else ():
            inner = cells.narrow(dim, n if end else 1, 1)
            cells.narrow(dim, -end, 1).copy_(2 * self._outside(inner, (axis, end), 1, scalars) - inner)
        means, slopes = cells.narrow(dim, 0, n + 1).lerp(cells.narrow(dim, 1, n + 1), 0.5), cells.diff(dim=dim)
        *fluxes, diffusivity = self._viscous[axis](
            [*means.unbind(), *(slopes / self.grid.widths[axis]).unbind(), *scalars]
        )
        return self._stacked(fluxes, means[0]), float(diffusivity.max())


def _combined(differences: Sequence[Tensor]) -> Tensor:
    total = differences[0] * UPWIND[0]
    for difference, weight in zip(differences[1:], UPWIND[1:]):
        total.add_(difference, alpha=weight)
    return total


def separated(formula: sp.Expr, space: Sequence[sp.Symbol], names: dict[sp.Expr, sp.Dummy]) -> sp.Expr:
    """With a name for each term or factor that depends on the place alone. Powers of a coordinate stay."""
    if not formula.has(*space) or formula.is_rational_function(*space):
        return formula
    if formula.free_symbols <= set(space):
        return names.setdefault(formula, sp.Dummy(real=True))
    if not (formula.is_Add or formula.is_Mul):
        return formula
    fixed, others = sp.sift(formula.args, lambda part: part.free_symbols <= set(space), binary=True)
    return formula.func(*(separated(part, space, names) for part in (formula.func(*fixed), *others)))
