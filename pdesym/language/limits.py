"""The stated limits on a spec, and the checks that refuse a runaway expression before SymPy builds it."""

from functools import lru_cache

import sympy as sp

from pdesym.language.diagnostics import Mistake
from pdesym.symbolic.nodes import LineIntegral

CHARACTERS = 200_000
STATEMENTS = 2_000
STATEMENT_CHARACTERS = 30_000
NAME_CHARACTERS = 200
NAMES_A_LINE = 200
FILE_BYTES = 200_000_000
BRACKETS = 40
COORDINATES = 100
DERIVATIVE_ORDER = 16
DIGITS = 1000
EXPONENT = 1000
MAGNITUDE = sp.Float("1e308")
NODES = 50_000
NODES_TO_DIFFERENTIATE = 4_000
DEPTH = 80
CONSTANT_DEPTH = 22
COMPARISON_DEPTH = 3
CLAUSES = 200
PLACES = 500
COMPONENTS = 1_000
REPEATS = 2_000


@lru_cache(maxsize=1 << 14)
def extent(expression: sp.Basic) -> tuple[int, int]:
    """The number of nodes and the depth of an expression when it is written out in full."""
    if isinstance(expression, sp.Rational) and digits(expression) > DIGITS:
        raise Mistake(f"a number here is too large to hold exactly: the limit is {DIGITS} digits")
    parts = [extent(argument) for argument in expression.args]
    return 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)


def digits(number: sp.Rational) -> float:
    return float(max(abs(number.p), number.q).bit_length() - 1) * 0.30103


def bounded(expression: sp.Expr) -> sp.Expr:
    """The expression itself, if it is finite and within the limits."""
    size, depth = extent(expression)
    if size > NODES:
        raise Mistake(f"this expression is too large when written out: the limit is {NODES:,} terms and factors")
    if depth > DEPTH:
        raise Mistake(f"this expression is nested too deeply: the limit is {DEPTH} levels")
    parts = expression.args[:1] if isinstance(expression, LineIntegral) else expression.args
    if any(part in (sp.zoo, sp.nan, sp.oo, -sp.oo) for part in (expression, *parts)):
        raise Mistake("this has no finite value", "look for a division by zero or the logarithm of zero")
    coefficient = expression.as_coeff_Mul()[0]
    if coefficient.is_Rational and abs(coefficient.p) > coefficient.q << 1023:
        raise too_large()
    return expression


def bounded_constant(expression: sp.Expr) -> sp.Expr:
    """Also refuse a constant such as exp(exp(9)), whose size does not show until it is evaluated."""
    bounded(expression)
    if expression.is_number and not expression.is_Rational:
        if extent(expression)[1] > CONSTANT_DEPTH:
            raise Mistake(f"this constant is nested too deeply: the limit is {CONSTANT_DEPTH} levels")
        size = abs(expression.evalf(5))
        if size.is_Float and size > MAGNITUDE:
            raise too_large()
    return expression


def comparable(expression: sp.Expr) -> sp.Expr:
    """An operand of `min`, `max` or an inequality. SymPy's work on one grows exponentially with the cases within it."""
    if _cases(expression) > COMPARISON_DEPTH:
        limit = f"the limit is {COMPARISON_DEPTH} levels"
        raise Mistake(f"min, max and if are nested too deeply in this comparison: {limit}")
    return expression


@lru_cache(maxsize=1 << 14)
def _cases(expression: sp.Basic) -> int:
    return isinstance(expression, sp.Piecewise | sp.Min | sp.Max) + max(map(_cases, expression.args), default=0)


def too_large() -> Mistake:
    return Mistake("this number is too large: the limit is about 1e308")
