"""Symbolic proofs that an expression is zero, by rewrites that keep its value, under a time bound."""

import inspect
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TypeVar

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction
from sympy.polys.polyerrors import BasePolynomialError as PolynomialError

from pdesym.symbolic.numeric import REWRITES
from pdesym.symbolic.special import BESSEL, SPECIAL

Result = TypeVar("Result")

# What SymPy raises when one of its algorithms meets an expression that it does not handle.
_GAVE_UP = NotImplementedError, RecursionError, ArithmeticError, TypeError, ValueError, PolynomialError, sp.PoleError
_QUOTIENTS: dict[type, Callable[..., sp.Basic]] = {
    **{function: REWRITES[function] for function in (sp.cot, sp.sec, sp.csc, sp.coth, sp.sech, sp.csch)},
    sp.tan: lambda x: sp.sin(x) / sp.cos(x),
    sp.tanh: lambda x: sp.sinh(x) / sp.cosh(x),
    sp.erfc: lambda x: 1 - sp.erf(x),
}


class _OutOfTime(BaseException):
    """Not an Exception, so that no handler inside SymPy swallows it."""


def within(seconds: float, work: Callable[[], Result]) -> Result | None:
    """The result of some SymPy work, or None if it gives up or runs out of time.

    A trace function watches the clock. It belongs to the calling thread and needs no signal, timer or process. It
    interrupts only plain SymPy calls: an exception in a closing generator is dropped, and one in clean-up code or in
    mpmath could leave global settings changed.
    """
    deadline = time.monotonic() + seconds

    def watch(frame: FrameType, event: str, argument: object) -> None:
        if time.monotonic() > deadline:
            code = frame.f_code
            fragile = code.co_flags & inspect.CO_GENERATOR or code.co_name in ("__exit__", "__setattr__", "__del__")
            if not fragile and frame.f_globals.get("__name__", "").startswith("sympy."):
                raise _OutOfTime

    previous = sys.gettrace()
    try:
        sys.settrace(watch)
        return work()
    except (_OutOfTime, *_GAVE_UP):
        return None
    finally:
        sys.settrace(previous)


class Budget:
    """Time that many attempts share. Each may take a part of what is left, so that none starves the rest."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    def attempt(self, work: Callable[[], Result], share: float = 0.3) -> Result | None:
        if self.left <= 0:
            return None
        start = time.monotonic()
        result = within(max(share * self.left, 0.02), work)
        self.left -= time.monotonic() - start
        return result


def _numerator(expression: sp.Expr) -> sp.Expr:
    """Zero only if the expression is: the expanded numerator over a common denominator."""
    numerator = sp.expand(sp.together(expression).as_numer_denom()[0])
    # Expanding can bring new denominators, from powers of roots.
    return sp.expand(sp.together(numerator).as_numer_denom()[0])


def _in_exponentials(expression: sp.Expr) -> sp.Expr:
    """Settles identities between waves whose angles are not whole multiples of one another."""
    kinds = [wave.func for wave in expression.atoms(TrigonometricFunction, HyperbolicFunction)]
    return _numerator(expression.rewrite(kinds, sp.exp)) if kinds else expression


def _by_recurrences(expression: sp.Expr) -> sp.Expr:
    """Bessel functions of one kind and argument whose orders differ by whole numbers, in terms of the lowest two."""
    while expression.has(*BESSEL):
        highest = list(sp.ordered(expression.atoms(*BESSEL), lambda node: -node.order))
        for node in highest:
            kin = (other for other in highest if (other.func, other.argument) == (node.func, node.argument))
            if any((gap := node.order - other.order).is_Integer and gap > 1 for other in kin):
                last, before = (node.func(node.order - k, node.argument) for k in (1, 2))
                a, b = {sp.besseli: (-1, 1), sp.besselk: (1, 1)}.get(node.func, (1, -1))
                expression = expression.xreplace({node: a * 2 * (node.order - 1) / node.argument * last + b * before})
                break
        else:
            break
    return _numerator(sp.expand_func(expression)) if expression.has(*SPECIAL) else expression


def _by_squares(expression: sp.Expr) -> sp.Expr:
    """Write every wave in sines and cosines of single angles; reduce by sin^2 + cos^2 = 1 and its hyperbolic twin."""
    for function, rule in _QUOTIENTS.items():
        expression = expression.replace(function, rule)
    expression = _numerator(sp.expand_trig(expression))

    def reduced(power: sp.Pow) -> sp.Expr:
        square = 1 - sp.sin(*power.base.args) ** 2 if power.base.func is sp.cos else 1 + sp.sinh(*power.base.args) ** 2
        return square ** (power.exp // 2) * power.base ** (power.exp % 2)

    powers = (p for p in expression.atoms(sp.Pow) if p.base.func in (sp.cos, sp.cosh) and p.exp.is_Integer)
    return sp.expand(expression.xreplace({power: reduced(power) for power in powers}))


def rewrites(expression: sp.Expr, budget: Budget) -> Iterator[sp.Expr]:
    """Ever more costly rewrites, each of which is zero only where the expression is."""
    for rewrite in (sp.expand, _by_recurrences, _by_squares, _in_exponentials, sp.simplify):
        result = budget.attempt(lambda: rewrite(expression))  # noqa: B023
        if result is not None:
            yield result


def is_zero(expression: sp.Expr, budget: Budget) -> bool:
    return bool(expression == 0) or any(result == 0 for result in rewrites(expression, budget))


def tidy(expression: sp.Expr, budget: Budget) -> sp.Expr:
    """The shortest form found, for showing."""
    found = [expression]
    for rewrite in (sp.expand, sp.factor_terms, sp.simplify):
        result = budget.attempt(lambda: rewrite(found[-1]), 0.15)  # noqa: B023
        found += [] if result is None else [result]
    return min(found, key=sp.count_ops)
