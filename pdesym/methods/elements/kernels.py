"""A weak form compiled, for any mesh."""

from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from pdesym.compiler.kernels import Kernel
from pdesym.problem.weak_form import WeakForm
from pdesym.symbolic.nodes import normal


def orientation(condition: int) -> sp.Symbol:
    """1 if the normal that a natural condition names is the outward one, and else -1."""
    return sp.Symbol(f"[orientation {condition}]", real=True)


@dataclass
class Kernels:
    form: WeakForm
    _known: dict[object, Kernel] = field(default_factory=dict)
    _by_rows: dict[tuple[sp.Expr, ...], Kernel] = field(default_factory=dict)

    def of(self, rows: tuple[sp.Expr, ...]) -> Kernel:
        if rows not in self._by_rows:
            self._by_rows[rows] = Kernel(self.form.with_rates, rows, given=self.form.times)
        return self._by_rows[rows]

    def volume(self, equations: tuple[int, ...]) -> Kernel:
        """Its rows are each field's source and flux in turn."""
        if equations not in self._known:
            problem, width = self.form.problem, 1 + len(self.form.problem.space)
            rows = [sp.S.Zero] * width * len(problem.fields)
            for e in (self.form.equations[number] for number in equations):
                rows[width * e.field : width * (e.field + 1)] = e.source, *e.flux
            self._known[equations] = self.of(tuple(rows))
        return self._known[equations]

    def face(self, free: tuple[int, ...], conditions: tuple[int, ...]) -> Kernel:
        """Its rows are the fluxes of these fields along the normal, and then these natural conditions."""
        if (free, conditions) not in self._known:
            normals = [normal(c.symbol) for c in self.form.problem.space]
            fluxes = {e.field: sp.Add(*(f * n for f, n in zip(e.flux, normals))) for e in self.form.equations}
            lines = [
                self.form.natural[c].residual.xreplace({n: orientation(c) * n for n in normals}) for c in conditions
            ]
            self._known[free, conditions] = self.of((*(fluxes[f] for f in free), *lines))
        return self._known[free, conditions]

    @cached_property
    def is_linear(self) -> bool:
        """In the fields, whatever the unknowns do."""
        kernels = [
            self.volume(tuple(range(len(self.form.equations)))),
            self.face((), tuple(range(len(self.form.natural)))),
        ]
        if len({e.field for e in self.form.equations}) < len(self.form.equations):
            kernels += [self.volume((number,)) for number in range(len(self.form.equations))]
        return all(
            kernel.is_linear_in(kernel.variables[: len(kernel.variables) - len(kernel.unknowns)]) for kernel in kernels
        )
