"""The nodes that pdesym adds to SymPy's expression tree."""

from collections.abc import Callable
from functools import cache
from typing import Any

import sympy as sp

Change = Callable[[sp.Basic], sp.Basic]
STEPS = (sp.Abs, sp.sign, sp.Heaviside, sp.Min, sp.Max)
"""The functions, besides an `if`, that change their formula."""


def normal(coordinate: sp.Symbol) -> sp.Symbol:
    """The outward unit normal's component along a coordinate, on a place with a `surface`."""
    return sp.Symbol(f"normal[{coordinate.name}]", real=True)


class Opaque(sp.AtomicExpr):
    """Carries a hashable record (a Place, a table) as a leaf of an expression."""

    is_commutative = True
    is_number = False
    value: Any

    def __new__(cls, value: Any) -> "Opaque":
        leaf: Opaque = super().__new__(cls)
        leaf.value = value
        return leaf

    def __getnewargs__(self) -> tuple[Any]:
        return (self.value,)

    def _hashable_content(self) -> tuple[str]:
        return (repr(self.value),)

    def _sympystr(self, printer: Any) -> str:
        return repr(self.value)


class NonlocalTerm(sp.Expr):
    """A real value in whose `body` some symbols are bound. Substitute into one with `xreplace` on fields only."""

    is_commutative = True
    is_real = True
    is_number = False

    @property
    def body(self) -> sp.Expr:
        return self.args[0]

    @property
    def bound(self) -> tuple[sp.Symbol, ...]:
        return tuple(self.args[1])

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        outer = {symbol for argument in self.args[2:] for symbol in argument.free_symbols}
        return outer | (set(self.body.free_symbols) - set(self.bound))

    def with_body(self, body: sp.Expr) -> sp.Expr:
        return sp.S.Zero if body == 0 else self.func(body, *self.args[1:])

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero if symbol in self.bound else self.with_body(self.body.diff(symbol))


class At(NonlocalTerm):
    """`At(body, Tuple(x), Tuple(1))`: the body where x is 1. In an integral, a value may be an expression."""

    @property
    def values(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[2])

    @property
    def point(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(self.bound, self.values))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        moved = (self.with_body(self.body.diff(x)) * value.diff(symbol) for x, value in self.point.items())
        return super()._eval_derivative(symbol) + sp.Add(*moved)


class LineIntegral(NonlocalTerm):
    """`LineIntegral(body, Tuple(s), a, b)`: the integral over s from a to b. s may be a coordinate."""

    @property
    def limits(self) -> tuple[sp.Expr, sp.Expr]:
        return self.args[2], self.args[3]

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        low, high = (At(self.body, self.args[1], sp.Tuple(end)) * end.diff(symbol) for end in self.limits)
        return super()._eval_derivative(symbol) + high - low


class SpaceIntegral(NonlocalTerm):
    """`SpaceIntegral(body, Tuple(*space), Opaque(place))`: the integral over a place, in the flat measure.

    The body already holds the coordinate system's volume element. A fixed coordinate is not integrated over.
    """

    @property
    def place(self) -> Any:
        return self.args[2].value

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return super().free_symbols - set(map(normal, self.bound))


class Extremum(NonlocalTerm):
    """`Extremum(body, Tuple(*bound), Opaque(place), criterion, Tuple(*where))`: the body where the criterion peaks.

    `where` gives the bound coordinates, as the spec has them. By the envelope theorem, only the body is differentiated.
    """

    @property
    def place(self) -> Any:
        return self.args[2].value

    @property
    def criterion(self) -> sp.Expr:
        return self.args[3]

    @property
    def where(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[4])

    @property
    def word(self) -> str:
        return "max" if self.criterion == self.body else "min"

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return super().free_symbols - {*self.bound, *map(normal, self.bound)}


class Tabulated(sp.Function):
    """`Tabulated(Opaque(table), argument, order)`: a derivative of a measured function.

    The table is called as `table(values, order)` on a NumPy array.
    """

    nargs = 3
    is_real = True

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        return Tabulated(self.args[0], self.args[1], self.args[2] + 1)


class Floor(sp.Function):
    """SymPy's own has no derivative. This one's is a delta at each whole number."""

    nargs = 1
    is_real = True

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return sp.floor(argument) if argument.is_number else None

    @property
    def level(self) -> sp.Expr:
        """It changes sign at each step."""
        return sp.sin(sp.pi * self.args[0])

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.pi * sp.DiracDelta(self.level)


def expand_derivatives(expression: sp.Expr) -> sp.Expr:
    """Carry out every derivative, innermost first, so that those left apply to bare fields."""
    return expression.replace(lambda n: isinstance(n, sp.Derivative), lambda n: n.expr.diff(*n.variable_count))


def rebuilt(node: sp.Basic, change: Change) -> sp.Basic:
    """The node with each of its arguments changed. SymPy evaluates it again only if one of them differs."""
    arguments = tuple(map(change, node.args))
    return node if arguments == node.args else node.func(*arguments)


def replaced(expression: sp.Basic, rule: Change, build: Callable[[sp.Basic, Change], sp.Basic] = rebuilt) -> sp.Basic:
    """With the outermost nodes replaced for which `rule` does not give None. `build` makes the others again."""

    @cache
    def visit(node: sp.Basic) -> sp.Basic:
        return build(node, visit) if (new := rule(node)) is None else new

    return visit(expression)


def pointwise(expression: sp.Expr) -> sp.Expr:
    """With a symbol in place of each integral, and of each value that is taken elsewhere."""
    return expression.xreplace({node: sp.Dummy(real=True) for node in expression.atoms(NonlocalTerm)})


def outside_nonlocal_terms(expression: sp.Basic, kind: type) -> list[sp.Basic]:
    """The nodes of a kind that no integral or restriction encloses, each once."""
    found = []
    walk = sp.preorder_traversal(expression)
    for node in walk:
        if isinstance(node, kind):
            found.append(node)
        if isinstance(node, NonlocalTerm):
            walk.skip()
    return list(dict.fromkeys(found))
