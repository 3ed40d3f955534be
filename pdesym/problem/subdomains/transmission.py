"""What is continuous where two subdomains meet, derived from the equations.

A field of order m across the interface has m - 2 continuous derivatives, provided that the equations can be solved for
the highest derivatives along the normal. What remains of a delta in each must then vanish: that is its normal flux.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Position
from pdesym.geometry.level_sets import Partition
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.fluxes import flux_term
from pdesym.problem.places import Points
from pdesym.problem.record import Equation, Problem
from pdesym.problem.subdomains.finding import decided, fills_space, interior_equations, require
from pdesym.symbolic.nodes import STEPS, Floor, NonlocalTerm, expand_derivatives, normal, pointwise, replaced
from pdesym.symbolic.numeric import evaluate

SMOOTH = -1000


@dataclass(frozen=True)
class Transmission:
    problem: Problem
    partition: Partition

    @cached_property
    def _pdes(self) -> list[Equation]:
        return interior_equations(self.problem)

    @cached_property
    def _across(self) -> set[sp.Symbol]:
        return {x for level in self.partition.levels for x in level.expression.free_symbols}

    @cached_property
    def _expanded(self) -> list[list[sp.Expr]]:
        """[subdomain][equation]"""
        formulas = zip(*(self._by_subdomain(pde.residual) for pde in self._pdes))
        return [[pointwise(expand_derivatives(pde)) for pde in pdes] for pdes in formulas]

    @cached_property
    def _orders(self) -> dict[sp.Expr, int]:
        found = {node for pdes in self._expanded for pde in pdes for node in pde.atoms(sp.Derivative)}
        fields = [f.function for f in self.problem.fields if fills_space(self.problem, f)]
        return {f: max((len(self._crossing(node)) for node in found if node.expr == f), default=0) for f in fields}

    @cached_property
    def differentiates_a_jump(self) -> bool:
        nodes = (node for pde in self._pdes for node in pde.residual.atoms(sp.Derivative))
        return any(self._crossing(node) and self._is_discontinuous(node.expr) for node in nodes)

    def continuous(self) -> Iterator[tuple[sp.Expr, Position]]:
        """The quantities that are the same on both sides, in the problem's own fields and the normal."""
        deltas = (node for pde in self._pdes for node in pde.residual.atoms(sp.DiracDelta))
        require(not any(map(self._is_discontinuous, deltas)))
        # A field of first order may jump, as a pressure does, or the tangential part of a flux.
        by_flux = self.differentiates_a_jump or 1 in self._orders.values()
        for field, order in self._orders.items():
            quantity = field
            for _ in range(order - by_flux):
                yield quantity, next(pde.position for pde in self._pdes if pde.residual.has(field))
                quantity = sp.Add(*(normal(x) * quantity.diff(x) for x in self._across))
        if by_flux:
            yield from ((self._flux(pde.residual), pde.position) for pde in self._pdes)

    def require_noncharacteristic(self, subdomain: int, points: Points) -> None:
        """The test fails for curl(curl(E)), whose normal component may jump, and where a subdomain has no diffusion."""
        fields = [f for f, order in self._orders.items() if order > 1]
        if not fields:
            return
        assert points.normal is not None
        pdes, rng = sp.Tuple(*self._expanded[subdomain]), np.random.default_rng(0)
        names = {node: sp.Dummy(real=True) for node in sp.ordered(pdes.atoms(sp.Derivative, AppliedUndef))}
        pdes = pdes.xreplace(names)
        values = {symbol: rng.uniform(0.1, 0.9, len(points.x)) for symbol in sp.ordered(pdes.free_symbols)}
        values |= dict(zip(self.problem.symbols, points.x.T))
        matrix = np.zeros((len(points.x), len(pdes), len(fields)))
        for node in (node for node in names if isinstance(node, sp.Derivative) and node.expr in fields):
            axes = [self.problem.symbols.index(x) for x in self._crossing(node)]
            for row, pde in enumerate(pdes if len(axes) == self._orders[node.expr] else ()):
                slope = np.nan_to_num(evaluate(pde.diff(names[node]), values), posinf=0, neginf=0)
                matrix[:, row, fields.index(node.expr)] += slope * points.normal[:, axes].prod(axis=1)
        for axis in (2, 1):
            matrix /= np.abs(matrix).max(axis=axis, keepdims=True).clip(1e-300)
        require(np.median(np.linalg.matrix_rank(matrix, tol=1e-10)) == len(fields))

    def _by_subdomain(self, expression: sp.Expr) -> list[sp.Expr]:
        return [decided(expression, self.partition.levels, group[0]) for group in self.partition.groups]

    def _crossing(self, node: sp.Derivative) -> Sequence[sp.Symbol]:
        return [x for x in node.variables if x in self._across]

    def _is_discontinuous(self, node: sp.Basic) -> bool:
        return any({s.expression, -s.expression} & discontinuities(node) for s in self.partition.levels)

    def _roughness(self, node: sp.Basic) -> int:
        """Below 0 for what is continuous across an interface, 0 for what may jump, and 1 for a delta."""
        if node in self._orders:
            return 1 - max(self._orders[node], 1)
        if isinstance(node, sp.Derivative):
            return self._roughness(node.expr) + len(self._crossing(node))
        if isinstance(node, NonlocalTerm) and self._across.isdisjoint(node.free_symbols):
            return SMOOTH
        is_step = isinstance(node, (sp.Rel, Floor, *STEPS)) and self._is_discontinuous(node)
        return max([0 if is_step else SMOOTH, *map(self._roughness, node.args)])

    def _flux(self, residual: sp.Expr) -> sp.Expr:
        """The strength of the delta in a sum of terms c * G_x, whose factors c may share one that jumps."""
        deltas: dict[sp.Derivative, sp.Dummy] = {}

        def named(node: sp.Basic) -> sp.Basic | None:
            if isinstance(node, sp.Derivative | NonlocalTerm) and self._roughness(node) > 0:
                require(isinstance(node, sp.Derivative) and self._crossing(node) and self._roughness(node) == 1)
                return deltas.setdefault(node, sp.Dummy(real=True))
            return node if isinstance(node, sp.Derivative | NonlocalTerm) else None

        linear = replaced(residual, named)
        factors = {node: linear.diff(name) for node, name in deltas.items()}
        require(not any(node.has(*deltas.values()) for node in (*factors.values(), *discontinuities(linear))))
        lead = next((c for c in factors.values() if self._roughness(c) == 0), sp.S.One)
        require(0 not in (leads := self._by_subdomain(lead)))
        flux, jumping = sp.S.Zero, [f for f, order in self._orders.items() if order == 1]
        for node, factor in factors.items():
            term = flux_term(factor, node, self._crossing(node)[0])
            assert term
            share, *rivals = {a / b for a, b in zip(self._by_subdomain(factor), leads)}
            require(not rivals and self._roughness(share) < 0)
            # A flux that is not linear in a field that may jump would let a shock stand on the interface.
            require(not any(term.flux.diff(f).has(*jumping) for f in jumping))
            flux += share * normal(term.x) * term.flux
        return flux
