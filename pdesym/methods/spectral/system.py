"""A semilinear evolution at one resolution, as y' = rates * y + N(t, y)."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from pdesym.compiler.programs import Bound, Program
from pdesym.methods.spectral.admission import dense_axes
from pdesym.methods.spectral.bases import Basis, Transform, along, basis_of, nodes
from pdesym.methods.spectral.modes import Coupled, Group, Scalars
from pdesym.models.series import Axis, axes_of
from pdesym.problem.lifting import decline
from pdesym.problem.semilinear import Index, Linear, Semilinear
from pdesym.training.exponential import Rates


class Compiled:
    """What every resolution shares."""

    def __init__(self, form: Semilinear) -> None:
        problem, rest = form.problem, sp.Tuple(*form.rest.values())
        self.form, self.axes, t = form, axes_of(problem), problem.symbols[-1]
        slopes = {node: sp.Dummy(real=True) for node in sp.ordered(rest.atoms(sp.Derivative))}
        self.names = slopes | {u: sp.Dummy(real=True) for u in sp.ordered(rest.xreplace(slopes).atoms(AppliedUndef))}
        functions, self.expressions = [f.function for f in problem.fields], [*rest.xreplace(self.names)]
        self.reads: list[tuple[int, Index]] = [
            (
                functions.index(getattr(node, "expr", node)),
                tuple(sorted(map(problem.symbols.index, getattr(node, "variables", ())))),
            )
            for node in self.names
        ]
        parts = [e.as_independent(*self.names.values(), t, as_Add=True) for e in self.expressions]
        self.factors, bodies = ([part.as_coeff_Mul()[n] for _, part in parts] for n in (0, 1))
        distinct = [*dict.fromkeys(bodies)]
        self.sources = [*map(distinct.index, bodies)]
        """Along periodic axes alone, a product that several rows hold is transformed once, and a fixed source never."""
        self.is_shared = all(axis.is_periodic for axis in self.axes) and len(distinct) < len(bodies)
        self.fixed = Program([part for part, _ in parts], [])
        self.rest = Program(distinct if self.is_shared else self.expressions, [*self.names.values(), t])
        self.lifts = Program(form.walls.lifts, [t])
        self.is_nonlinear = any(
            e.diff(name).has(*self.names.values()) for e in self.expressions for name in self.names.values()
        )
        self.has_time = rest.xreplace(self.names).has(t)
        self.is_dealiased = self.is_nonlinear and any(index for _, index in (*self.reads, *form.rest))
        """Aliasing can make advection unstable. In a reaction it is only an error, as small as that of truncation."""
        self.is_staged = any(row in form.algebraic for row, _ in form.rest) and any(
            c in form.algebraic for c, _ in self.reads
        )
        self.system = lru_cache(maxsize=8)(self._system)

    def _system(self, sizes: tuple[int, ...], device: torch.device) -> "System":
        return System(self, sizes, torch.zeros((), dtype=torch.float64, device=device))


def _is_scalar(form: Semilinear, components: Sequence[int], terms: Sequence[Linear]) -> bool:
    """Whether they are of one and the same linear equation, but for one multiplier."""
    own = [c for c in components if c not in form.multipliers]
    equations = [sorted(str(e[2:]) for e in terms if e.row == e.column == c) for c in own]
    is_apart = all(e.row == e.column or {e.row, e.column} & form.multipliers for e in terms)
    is_single = len(components) - len(own) <= 1 and not form.algebraic & {*own}
    return is_apart and is_single and all(equation == equations[0] for equation in equations)


class System:
    """A series is [component, mode along each axis], in each component's own bases. `y` is real where the rates are."""

    def __init__(self, compiled: Compiled, sizes: tuple[int, ...], like: Tensor) -> None:
        form, axes = compiled.form, compiled.axes
        self.compiled, self.form, self.sizes, self.like, self.axes = compiled, form, sizes, like, axes
        self.shape = tuple(map(Axis.length, axes, sizes))
        self.counts = [
            3 * n // 2 if compiled.is_dealiased else n + 2 * (not a.is_periodic) for a, n in zip(axes, sizes)
        ]
        dense = {c: axis for (own, _), axis in zip(form.groups, dense_axes(form)) for c in own}
        self.bases = [[self._basis(c, n, dense[c]) for n in range(len(axes))] for c in range(len(dense))]
        alone = [(own, terms) for own, terms in form.groups if len(own) == 1 and dense[own[0]] is None]
        merged = [(sum((own for own, _ in alone), ()), sum((terms for _, terms in alone), ()))] * bool(alone)
        self.groups: list[Group] = [Scalars(form, *group, axes, self.bases, self.shape, like) for group in merged]
        for own, terms in (group for group in form.groups if group not in alone):
            kind = Scalars if dense[own[0]] is None and _is_scalar(form, own, terms) else Coupled
            self.groups.append(kind(form, own, terms, axes, self.bases, self.shape, like))
        order = [c for group in self.groups for c in group.components]
        self._order, self._places = (
            self._index(np.argsort(order)),
            [self._index(group.components) for group in self.groups],
        )
        self._read = self._index([c for c, _ in compiled.reads])
        self._rows = self._index([row for row, _ in form.rest])
        self.dtype = torch.complex128 if any(axis.is_periodic for axis in axes) else torch.float64
        rates = torch.cat([group.rates for group in self.groups])
        self._is_viewed, self._lengths = (
            self.dtype.is_complex and not rates.is_complex(),
            [len(g.rates) for g in self.groups],
        )
        self.rates, self._is_complex = (
            Rates(rates.repeat_interleave(2) if self._is_viewed else rates),
            rates.is_complex(),
        )
        self.inward = self._transform([(self.bases[c], index) for c, index in compiled.reads])
        self.outward = self._transform([(self.bases[row], index) for row, index in form.rest])
        self._rest = self._bound(compiled.rest)

    def _index(self, numbers: Sequence[int] | np.ndarray) -> Tensor | slice:
        """A slice, which copies nothing, if they are consecutive."""
        first, numbers = int(numbers[0]) if len(numbers) else 0, [*map(int, numbers)]
        is_run = numbers == [*range(first, first + len(numbers))]
        return slice(first, first + len(numbers)) if is_run else torch.tensor(numbers, device=self.like.device)

    def _basis(self, component: int, number: int, dense: int | None) -> Basis | None:
        problem, axis = self.form.problem, self.axes[number]
        middle = {c.symbol: (c.low + c.high) / 2 for c in problem.space if c != problem.space[number]}
        conditions, measure = self.form.walls.conditions[component][number], problem.measure.subs(middle)
        return None if axis.is_periodic else basis_of(axis, self.sizes[number], conditions, measure, number != dense)

    def _transform(self, rows: Sequence[tuple[Sequence[Basis | None], Index]]) -> Transform:
        return Transform(self.axes, self.sizes, self.counts, rows, self.like)

    def _bound(self, program: Program) -> Bound:
        lines = np.ix_(*(nodes(axis, count)[0] for axis, count in zip(self.axes, self.counts)))
        return program.bind(dict(zip(self.form.problem.symbols, map(self.like.new_tensor, lines))), self.like)

    def _stacked(self, values: list[Tensor]) -> Tensor:
        return (
            values[0].expand(1, *self.counts)
            if len(values) == 1
            else torch.stack([v.expand(self.counts) for v in values])
        )

    def _joined(self, parts: list[Tensor]) -> Tensor:
        y = parts[0] if len(parts) == 1 else torch.cat(parts)
        return y.view(torch.float64) if self._is_viewed else y.to(torch.complex128) if self._is_complex else y

    def modal(self, series: Tensor) -> Tensor:
        return self._joined([group.modal(series[place]) for group, place in zip(self.groups, self._places)])

    def series(self, y: Tensor, rest: Tensor | None = None) -> Tensor:
        y = y.view(torch.complex128) if self._is_viewed else y
        if len(self.groups) == 1:
            found = self.groups[0].series(y, rest)
        else:
            parts = zip(self.groups, y.split(self._lengths), self._places)
            found = torch.cat([group.series(own, None if rest is None else rest[at]) for group, own, at in parts])
        found = found.real if found.is_complex() and not self.dtype.is_complex else found
        return found[self._order] if isinstance(self._order, Tensor) else found

    def _time(self, time: float) -> Tensor:
        return self.like.new_full((), time) if self.compiled.has_time else self.like

    def rest(self, time: float, y: Tensor) -> Tensor:
        """R, as a series. If it reads an algebraic component that itself depends on R, that takes two rounds."""
        found = None
        for _ in range(1 + self.compiled.is_staged) if self.form.rest else ():
            series = self.series(y, found)
            read = series if len(series) == 1 and self.inward.has_slopes else series[self._read]
            values = self._rest([*(self.inward.to_grid(read) if self.compiled.reads else ()), self._time(time)])
            found = self._shared(values) if self.compiled.is_shared else self._summed(values)
        return self.like.new_zeros(len(self.bases), *self.shape, dtype=self.dtype) if found is None else found

    def _summed(self, values: list[Tensor]) -> Tensor:
        found, count = self.outward.from_grid(self._stacked(values)), len(self.bases)
        if isinstance(self._rows, Tensor):
            return found.new_zeros(count, *self.shape).index_add_(0, self._rows, found)
        padding = [0, 0] * len(self.axes) + [self._rows.start, count - self._rows.stop]
        return torch.nn.functional.pad(found, padding) if any(padding) else found

    @cached_property
    def _fixed(self) -> Tensor:
        return self._summed(self._bound(self.compiled.fixed)([]))

    def _shared(self, values: list[Tensor]) -> Tensor:
        compiled, found = self.compiled, self._fixed.clone()
        series = [self.outward.fourier(own.expand(1, *self.counts))[0] for own in values]
        for (row, _), source, factor, symbol in zip(
            self.form.rest, compiled.sources, compiled.factors, self.outward.symbols
        ):
            found[row].addcmul_(series[source], symbol, value=float(factor))
        return found

    def forcing(self, time: float, y: Tensor) -> Tensor:
        rest = self.rest(time, y)
        if len(self.groups) == 1:
            return self._joined([self.groups[0].forcing(rest)])
        return self._joined([group.forcing(rest[place]) for group, place in zip(self.groups, self._places)])

    def initial(self) -> tuple[Tensor, Tensor]:
        """As a series, and as it is without the conditions."""
        values = self._stacked(self._bound(Program(self.form.initial, []))([]))
        return self.projected(values), self._lifts[1].from_grid(values)

    def projected(self, values: Tensor) -> Tensor:
        return self._transform([(own, ()) for own in self.bases]).from_grid(values)

    @cached_property
    def _legendre(self) -> list[tuple[int, Tensor, Tensor]]:
        """For each bounded axis: the change to Legendre's polynomials, and the projection back."""
        found = []
        for number in (number for number, axis in enumerate(self.axes) if not axis.is_periodic):
            bases = [basis for own in self.bases if (basis := own[number])]
            plain = basis_of(self.axes[number], self.sizes[number], (), sp.S.One, False)
            tables = [b.legendre for b in bases], [b.galerkin(plain, 0, sp.S.One) for b in bases]
            found.append((number + 1, *(self.like.new_tensor(np.array(table)) for table in tables)))
        return found  # type: ignore[return-value]

    def plain(self, series: Tensor, is_inverse: bool = False) -> Tensor:
        """In the bases that a solution is stored in, or back."""
        for dim, forward, back in self._legendre:
            series = along(back if is_inverse else forward, series, dim)
        return series

    def lifts(self, time: float) -> Tensor | float:
        if not any(self.form.walls.lifts):
            return 0.0
        program, transform = self._lifts
        return transform.from_grid(self._stacked(program([self.like.new_full((), time)])))

    @cached_property
    def _lifts(self) -> tuple[Bound, Transform]:
        plain = [None if a.is_periodic else basis_of(a, n, (), sp.S.One, False) for a, n in zip(self.axes, self.sizes)]
        return self._bound(self.compiled.lifts), self._transform([(plain, ())] * len(self.bases))

    def state(self, time: float, y: Tensor) -> Tensor:
        """Every component, as it is stored."""
        form = self.form
        rest = self.rest(time, y) if form.algebraic | form.multipliers else None
        found = self.plain(series := self.series(y, rest))
        for group, place in zip(self.groups, self._places):
            if rest is not None and isinstance(group, Coupled) and not group.is_solvable(series[place], rest[place]):
                decline(
                    form.problem.equations[0].position, "a constraint whose source has a mean that nothing takes up"
                )
        for component, point in form.walls.gauges.items():
            value = found[component]
            for axis, length, x in zip(self.axes, self.shape, point):
                value = torch.tensordot(value.new_tensor(axis.table(length, np.array([x]))[0]), value, 1)
            found[(component, *[0] * len(self.axes))] -= value.real if point else 0
        return found + self.lifts(time)
