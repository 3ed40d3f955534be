"""The special functions: Bessel, Airy, gamma, Legendre, `floor` and `mod`."""

from collections.abc import Callable, Sequence

import sympy as sp

from pdesym.language import limits
from pdesym.language.diagnostics import Mistake
from pdesym.symbolic.nodes import Floor
from pdesym.symbolic.special import BESSEL

HIGHEST_ORDER = 100


def _real(value: sp.Expr) -> sp.Expr:
    if value.has(sp.I):
        raise Mistake("this function takes real values only", "take re(...) or abs(...) first")
    return value


def _gamma(value: sp.Expr) -> sp.Expr:
    if value.is_number and abs(value) > 170:
        raise limits.too_large()
    return sp.gamma(value)


def _whole(*orders: sp.Expr) -> None:
    if not all(order.is_Integer and order >= 0 for order in orders):
        raise Mistake("the order of this function is a whole number, from 0 up")


def _legendre(*arguments: sp.Expr) -> sp.Expr:
    """With Condon and Shortley's phase."""
    _whole(*arguments[:-1])
    z = sp.Dummy(real=True)
    return (sp.legendre if len(arguments) == 2 else sp.assoc_legendre)(*arguments[:-1], z).subs(z, arguments[-1])


def _polygamma(order: sp.Expr, value: sp.Expr) -> sp.Expr:
    _whole(order)
    is_exact = not value.is_number or (order, value) == (0, 1)
    return sp.polygamma(order, value, evaluate=is_exact)


def _mod(value: sp.Expr, period: sp.Expr) -> sp.Expr:
    if period == 0:
        raise Mistake("division by zero")
    return value - period * Floor(value / period)


PLAIN: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "airyai": lambda value: sp.airyai(_real(value)),
    "airybi": lambda value: sp.airybi(_real(value)),
    "gamma": lambda value: _gamma(_real(value)),
    "floor": lambda value: Floor(_real(value)),
    "ceil": lambda value: -Floor(-_real(value)),
}
SEVERAL: dict[str, tuple[Callable[..., sp.Expr], str]] = {
    **{function.__name__: (function, f"{function.__name__}(0, x)") for function in BESSEL},
    "legendre": (_legendre, "legendre(2, x), or legendre(2, 1, x) for the associated function"),
    "polygamma": (_polygamma, "polygamma(0, x)"),
    "mod": (_mod, "mod(t, 24)"),
}
"""Each with an example."""
NAMES = (*PLAIN, *SEVERAL)
"""A spec that declares one of these names multiplies by it, as in gamma(p + 1)."""


def apply(name: str, arguments: Sequence[sp.Expr]) -> sp.Expr:
    function, example = SEVERAL[name]
    if len(arguments) != 2 and (name, len(arguments)) != ("legendre", 3):
        raise Mistake(f"these are not the arguments of {name}", f"for example: {example}")
    if name != "mod" and not all(n.is_number and abs(n) <= HIGHEST_ORDER for n in map(_real, arguments[:-1])):
        raise Mistake(f"the order comes first, and is a constant up to {HIGHEST_ORDER}", f"for example: {example}")
    return limits.bounded_constant(_real(function(*map(_real, arguments))))
