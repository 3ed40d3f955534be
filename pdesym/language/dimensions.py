"""Dimensional analysis of a spec that uses units.

The spec is read once more, with a mark on each quantity. A dimension is a vector of exponents, held as a sum of
symbols. Those of the fields start unknown, and each sum, equation and function call is a linear equation for them.
"""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import domain, tensors
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.expressions import Interpreter
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, SpaceIntegral, Tabulated
from pdesym.symbolic.units import BASES, Dimension, Unit, name_of

BASIS = [sp.Symbol(f"[{base}]") for base in BASES]
LENGTH, TEMPERATURE = BASIS[1], BASIS[3]


class Mark(sp.Function):  # type: ignore[misc]
    """The number one, in the base unit that its argument counts to. `OFFSET` marks the zero of a temperature scale."""

    is_positive = True

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return sp.Float(1, precision=prec)


OFFSET = Mark(len(BASES))


def _sum_of(dimension: Dimension) -> sp.Expr:
    return sp.Add(*(power * base for power, base in zip(dimension, BASIS)))


class Checker(Interpreter):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope.statements, scope.folder, scope.files)
        self.take_domain_of(scope)
        self.variables: dict[Any, sp.Expr] = {}
        """The dimension of each field, symbol and table."""
        self.solved: dict[sp.Expr, sp.Expr] = {}
        self.bare: set[sp.Symbol] = set()
        """Coordinates whose ranges have no unit. Their dimensions are inferred, and a bare number may stand for one."""
        self._dimensions: dict[sp.Basic, sp.Expr] = {}

    def quantity(self, value: sp.Expr, unit: Unit) -> sp.Expr:
        return (unit.factor * value + unit.offset * OFFSET) * sp.Mul(
            *(Mark(n) ** p for n, p in enumerate(unit.dimension))
        )

    def plain(self, value: sp.Expr, coordinate: sp.Symbol | None = None) -> sp.Expr:
        if coordinate is not None and (value.has(Mark) or coordinate not in self.bare):
            self.alike([(coordinate.name, coordinate), ("the value given for it", value)])
        return value.replace(Mark, lambda _: sp.S.One)

    def value(self, node: Node) -> Value:
        result = super().value(node)
        with located(node.position):
            for entry in tensors.entries(result):
                self.dimension(entry)
        return result

    def alike(self, terms: Sequence[tuple[Node | str, Value]]) -> None:
        for entries in zip(*(tensors.entries(v) for _, v in terms if tensors.shape(v) == tensors.shape(terms[0][1]))):
            self._equate([(label, self.dimension(entry)) for (label, _), entry in zip(terms, entries)])

    def compared(self, sides: Sequence[Node]) -> None:
        """In a place, a bare number may stand beside a coordinate whose range has no unit."""
        terms = [(side, self.extended(side)) for side in sides if not (side.word and not self.kind(side.word))]
        is_bare = any(value in self.bare for _, value in terms)
        self.alike(
            [(side, value) for side, value in terms if not (is_bare and value.is_number and not value.has(Mark))]
        )

    def _equate(self, terms: Sequence[tuple[Node | str, sp.Expr]]) -> sp.Expr:
        (first, expected), *others = terms
        for label, found in others:
            if unknown := sorted(
                (gap := self.known(found - expected)).free_symbols - {*BASIS}, key=lambda s: s.dummy_index
            ):
                rule = {unknown[-1]: sp.expand(unknown[-1] - gap / gap.coeff(unknown[-1]))}
                self.solved = {symbol: sp.expand(sum_.xreplace(rule)) for symbol, sum_ in self.solved.items()} | rule
            elif gap != 0:
                raise self._clash((first, self.known(expected)), (label, self.known(found)))
        return expected

    def _clash(self, *both: tuple[Node | str, sp.Expr]) -> Exception:
        shared = both[0][1].xreplace(dict.fromkeys(BASIS, sp.S.Zero))
        rest = "".join(f"[{key}]*" for key, variable in self.variables.items() if shared.has(variable))
        names = [rest + (self.name(sum_ - shared) or "1") for _, sum_ in both]
        one, other = (
            f"{(label if isinstance(label, str) else label.text)[:60]} "
            + ("has no unit" if name == "1" else f"is in {name.removesuffix('*1')}")
            for (label, _), name in zip(both, names)
        )
        fix = (
            "give each number its unit, as in 20[degC]"
            if "1" in names
            else "look for a missing factor, or a wrong unit"
        )
        mistake = Mistake(f"the units do not fit: {one}, but {other}", fix)
        return mistake.at(both[1][0].position) if isinstance(both[1][0], Node) else mistake

    def known(self, dimension: sp.Expr) -> sp.Expr:
        return sp.expand(dimension.xreplace(self.solved))

    def name(self, dimension: sp.Expr) -> str | None:
        """None if it is not determined."""
        dimension = self.known(dimension)
        if dimension.free_symbols <= {*BASIS}:
            return name_of(tuple(sp.nsimplify(dimension.coeff(base), rational=True) for base in BASIS))
        return None

    def variable(self, key: Any) -> sp.Expr:
        return self.variables.setdefault(key, sp.Dummy())

    def dimension(self, node: sp.Basic) -> sp.Expr:
        if node == 0 or node in (sp.oo, -sp.oo):
            return sp.Dummy()
        if node not in self._dimensions:
            self._dimensions[node] = self._dimension(node)
        return self._dimensions[node]

    def _dimension(self, node: sp.Basic) -> sp.Expr:
        of = self.dimension
        if isinstance(node, Mark):
            return (*BASIS, sp.S.Zero)[node.args[0]]
        if isinstance(node, AppliedUndef | sp.Symbol):
            return sp.S.Zero if node.name.startswith("normal[") else self.variable(node if node.is_Dummy else node.name)
        if node.is_Mul:
            return sp.Add(*map(of, node.args))
        if node.is_Pow and not node.exp.has(Mark) and node.exp.is_number:
            return of(node.base) * node.exp
        if isinstance(node, sp.Derivative):
            return of(node.expr) - sp.Add(*map(of, node.variables))
        if isinstance(node, Tabulated):
            table = node.args[0].value
            at, values = (_sum_of(d) if d else self.variable((table, n)) for n, d in enumerate(table.dimensions))
            self._equate([(f"the column {table.input} of {table.name}", at), ("its argument", of(node.args[1]))])
            return values - node.args[2] * at
        if isinstance(node, LineIntegral):
            self._same("the variable of this integral", [*node.bound, *node.limits], "a limit")
            return of(node.body) + of(node.bound[0])
        if isinstance(node, SpaceIntegral):
            across = [x for x in node.bound if x not in node.place.fixed][bool(node.place.surface) :]
            return of(node.body) + sp.Add(*map(of, across))
        if isinstance(node, At):
            for x, value in (pair for pair in node.point.items() if not domain.is_fixed(self, *pair)):
                self._same(x.name, [x, value], "the value given for it")
        if isinstance(node, At | Extremum):
            return of(node.body)
        if isinstance(node, sp.Piecewise):
            return self._same("one branch", [value for value, _ in node.args], "another")
        if node.is_Add or isinstance(node, sp.Min | sp.Max | sp.Abs):
            return self._same("one term", node.args, "another")
        if isinstance(node, sp.DiracDelta):
            return -(1 + sum(node.args[1:])) * of(node.args[0])
        if isinstance(node, sp.sign | sp.Heaviside | sp.atan2):
            self._same("one argument", node.args[: 1 + isinstance(node, sp.atan2)], "the other")
            return sp.S.Zero
        for argument in node.args:
            what = "a power with a varying exponent" if node.is_Pow else node.func.__name__.lower()
            self._equate([(f"what {what} takes", sp.S.Zero), ("its argument here", of(argument))])
        return sp.S.Zero

    def _same(self, first: str, parts: Sequence[sp.Expr], other: str) -> sp.Expr:
        return self._equate([(other if n else first, self.dimension(part)) for n, part in enumerate(parts)])

    def require_one_zero(self, node: Node, side: Value) -> None:
        """A temperature counts the zero of its scale once. In 20[degC] + 5[degC]*sin(t), 5 is meant as a difference."""
        for entry in tensors.entries(side):
            if entry.has(OFFSET) and not entry.has(AppliedUndef) and self.known(self.dimension(entry)) == TEMPERATURE:
                zero = sp.Dummy(real=True)
                count = self.plain(entry.xreplace({OFFSET: zero})).diff(zero).rewrite(sp.Piecewise)
                branches = [value for value, _ in count.args] if isinstance(count, sp.Piecewise) else [count]
                if not all(
                    (c := sp.expand(branch)).is_number and (c == 0 or 255 < abs(c) < 274) for branch in branches
                ):
                    fix = "write a difference of temperature in K or delta_degF, as in 20[degC] + 5[K]*sin(t)"
                    raise node.error("this adds or scales temperatures whose zero is not absolute", fix)
