"""An equation as a function of its fields' derivatives, from which its order and coefficients can be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.problem.record import Equation, Problem
from pdesym.symbolic.nodes import NonlocalTerm, rebuilt

LINEARITIES = ("linear", "semilinear", "quasilinear", "fully nonlinear")


@dataclass(frozen=True)
class Jet:
    """A field, or one derivative of it."""

    field: str
    variables: tuple[sp.Symbol, ...] = ()

    @property
    def order(self) -> int:
        return len(self.variables)

    @cached_property
    def symbol(self) -> sp.Symbol:
        return sp.Symbol(f"[{' '.join([self.field, *(x.name for x in self.variables)])}]", real=True)

    def by(self, x: sp.Symbol) -> "Jet":
        return Jet(self.field, tuple(sorted((*self.variables, x), key=lambda y: y.name)))


class JetEquation:
    """An equation's residual as `operator + source`, with a symbol for each jet and each value from elsewhere."""

    def __init__(self, equation: Equation) -> None:
        self.equation, self.place, self.position = equation, equation.place, equation.position
        self.nonlocal_terms: dict[sp.Symbol, NonlocalTerm] = {}
        """The integrals, and the values taken at other places."""
        self._met: dict[sp.Symbol, Jet] = {}
        self._arguments: dict[str, tuple[sp.Symbol, ...]] = {}
        self._coefficients: dict[sp.Symbol, sp.Expr] = {}
        self._lowered = cache(self._lower)
        terms = [(sign, t) for sign, side in ((1, equation.lhs), (-1, equation.rhs)) for t in sp.Add.make_args(side)]
        parts = [(sign, self._lowered(term), term.has(AppliedUndef, NonlocalTerm)) for sign, term in terms]
        self.operator = sp.Add(*(part if sign > 0 else -part for sign, part, is_active in parts if is_active))
        self._sources = [(sign, part) for sign, part, is_active in parts if not is_active]
        present = self.operator.free_symbols
        self.jets = sorted((jet for symbol, jet in self._met.items() if symbol in present), key=lambda j: j.symbol.name)
        self.variables = [*(jet.symbol for jet in self.jets), *(x for x in self.nonlocal_terms if x in present)]
        self.local = {jet.field for jet in self.jets}
        self.fields = self.local | {f.name for node in self.nonlocal_terms.values() for f in node.atoms(AppliedUndef)}
        self.order = max((jet.order for jet in self.jets), default=0)

    def _lower(self, node: sp.Basic) -> sp.Expr:
        if isinstance(node, AppliedUndef):
            self._arguments[node.name] = node.args
            return self._symbol(Jet(node.name))
        if isinstance(node, NonlocalTerm):
            return self._elsewhere(node)
        if isinstance(node, sp.Derivative):
            result = self._lowered(node.expr)
            for x in node.variables:
                result = self._total(result, x)
            return result
        return rebuilt(node, self._lowered)

    def _symbol(self, jet: Jet) -> sp.Symbol:
        self._met[jet.symbol] = jet
        return jet.symbol

    def _elsewhere(self, node: NonlocalTerm) -> sp.Symbol:
        symbol = sp.Symbol(f"[elsewhere {hash(node)}]", real=True)
        self.nonlocal_terms[symbol] = node
        return symbol

    def _total(self, expression: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """The total derivative, by the chain rule through each jet."""
        terms = []
        for symbol in expression.free_symbols:
            if symbol in self._met and x in self._arguments[self._met[symbol].field]:
                terms.append(partial(expression, symbol) * self._symbol(self._met[symbol].by(x)))
            elif symbol in self.nonlocal_terms and x in (node := self.nonlocal_terms[symbol]).free_symbols:
                terms.append(partial(expression, symbol) * self._elsewhere(node.with_body(sp.Derivative(node.body, x))))
            elif symbol == x:
                terms.append(partial(expression, x))
        return sp.Add(*terms)

    def coefficient(self, variable: sp.Symbol) -> sp.Expr:
        if variable not in self._coefficients:
            self._coefficients[variable] = partial(self.operator, variable)
        return self._coefficients[variable]

    @cached_property
    def source(self) -> sp.Expr:
        return sp.Add(*(sign * part for sign, part in self._sources))

    @cached_property
    def constant(self) -> sp.Expr:
        """What is left of a linear equation where its fields vanish."""
        return self.operator.xreplace(dict.fromkeys(self.variables, sp.S.Zero)) + self.source

    @cached_property
    def linearity(self) -> str:
        variables = set(self.variables)
        top = {jet.symbol for jet in self.jets if jet.order == self.order}
        held = {v: self.coefficient(v).free_symbols & variables for v in self.variables}
        if not any(held.values()):
            return "linear"
        leading = set().union(*(held[v] for v in top))
        return LINEARITIES[3 if leading & top and self.order else 2 if leading and self.order else 1]

    def is_known(self, problem: Problem) -> bool:
        """Whether the equation is linear, with coefficients and data that hold no unknown."""
        return self.linearity == "linear" and not self.equation.residual.has(*(u.symbol for u in problem.unknowns))


Equations = Sequence[JetEquation]


def partial(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """`diff`, much faster on the sums of products that equations mostly are."""
    if expression == symbol:
        return sp.S.One
    if expression.is_Add:
        return sp.Add(*(partial(term, symbol) for term in expression.args if symbol in term.free_symbols))
    if expression.is_Mul:
        factors = expression.args
        moving = (i for i, factor in enumerate(factors) if symbol in factor.free_symbols)
        return sp.Add(*(sp.Mul(*factors[:i], partial(factors[i], symbol), *factors[i + 1 :]) for i in moving))
    if expression.is_Pow and expression.exp.is_Number:
        return expression.exp * expression.base ** (expression.exp - 1) * partial(expression.base, symbol)
    return expression.diff(symbol)


def order_along(eqs: Equations, field: str, x: sp.Symbol) -> int:
    return max((jet.variables.count(x) for eq in eqs for jet in eq.jets if jet.field == field), default=0)
