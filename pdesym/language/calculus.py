"""The one way to build each kind of scalar node, so that equal meanings give equal expressions.

Every derivative, restriction and integral has a real body: a complex one is split first.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import lru_cache, reduce

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import limits
from pdesym.language.diagnostics import Mistake
from pdesym.symbolic import nodes
from pdesym.symbolic.nodes import At, Change, LineIntegral, NonlocalTerm, SpaceIntegral, normal

JUMPS = (sp.Piecewise, nodes.Floor, *nodes.STEPS)
KEEPS_OPERANDS = ContextVar("KEEPS_OPERANDS", default=False)
"""While this is set, the argument of a function that is not real everywhere is read as an `Operand`."""


class Operand(sp.Function):  # type: ignore[misc]
    """`Operand(a, f(z))` is a, as the argument of f. It is left where SymPy cancels f, as in sqrt(a)^2."""

    nargs = 2
    is_real = True
    VARIABLE = sp.Dummy("z", real=True)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self.args[0].free_symbols)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.args[0].diff(symbol) * UnitFactor(self)


class UnitFactor(sp.Function):  # type: ignore[misc]
    """One, as a factor that keeps an `Operand` in its derivative."""

    is_real = True

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero


def operand(value: sp.Expr, function: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    if not KEEPS_OPERANDS.get() or value.is_number or value.has(sp.I) or isinstance(value, Operand):
        return value
    return Operand(value, function(Operand.VARIABLE))


@lru_cache(maxsize=1 << 12)
def parts(expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The real and imaginary parts. Whatever does not hold `I` is real."""
    if not expression.has(sp.I):
        return expression, sp.S.Zero
    if expression == sp.I:
        return sp.S.Zero, sp.S.One
    if expression.is_Add:
        real, imaginary = zip(*map(parts, expression.args))
        return sp.Add(*real), sp.Add(*imaginary)
    if expression.is_Mul:
        scale, rest = expression.as_independent(sp.I, as_Add=False)
        a, b = _multiplied([parts(factor) for factor in sp.Mul.make_args(rest)])
        return scale * a, scale * b
    if isinstance(expression, sp.Piecewise):
        branches = [(parts(value), condition) for value, condition in expression.args]
        a, b = (sp.Piecewise(*((pair[i], condition) for pair, condition in branches)) for i in (0, 1))
        return a, b
    if expression.is_Pow:
        return _power_parts(*expression.args)
    a, b = parts(expression.args[0])
    if isinstance(expression, sp.log):
        return sp.log(a**2 + b**2) / 2, sp.atan2(b, a)
    p, q = sp.Dummy(real=True), sp.Dummy(real=True)
    real, imaginary = expression.func(p + sp.I * q).as_real_imag() if len(expression.args) == 1 else (sp.I, sp.I)
    if sp.Tuple(real, imaginary).has(sp.I, sp.re, sp.im):
        raise Mistake(f"{expression.func.__name__.lower()} of a complex value is not supported", unsupported=True)
    return limits.bounded(real.xreplace({p: a, q: b})), imaginary.xreplace({p: a, q: b})


def _multiplied(factors: list[tuple[sp.Expr, sp.Expr]]) -> tuple[sp.Expr, sp.Expr]:
    a, b = sp.S.One, sp.S.Zero
    for c, d in factors:
        a, b = limits.bounded(a * c - b * d), a * d + b * c
    return a, b


def _power_parts(base: sp.Expr, exponent: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    a, b = parts(base)
    if exponent.is_Integer:
        pair = (a, b) if exponent > 0 else (a / (a**2 + b**2), -b / (a**2 + b**2))
        return _multiplied([pair] * abs(int(exponent)))
    size, angle = _multiplied([parts(exponent), (sp.log(a**2 + b**2) / 2, sp.atan2(b, a))])
    return sp.exp(size) * sp.cos(angle), sp.exp(size) * sp.sin(angle)


def by_parts(linear: Callable[[sp.Expr], sp.Expr], expression: sp.Expr) -> sp.Expr:
    """Apply a real linear operation to a value that may be complex."""
    real, imaginary = parts(expression)
    return linear(real) if imaginary == 0 else linear(real) + sp.I * linear(imaginary)


def _may_move_a_pole(expression: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether an integrand may be singular at a place that depends on the symbol, so that Leibniz's rule may fail."""
    for node in expression.atoms(LineIntegral):
        powers = (power.base for power in node.body.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0))
        parts = (*powers, *node.body.atoms(sp.log, sp.atan2, sp.acot, sp.tan, sp.cot, sp.sec, sp.csc, sp.coth, sp.csch))
        if any(part.has(symbol) and part.has(*node.bound) for part in parts):
            return True
    return False


def derivative(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """One derivative. It stays unevaluated where that keeps a flux, or the delta of a jump."""
    if expression.has(sp.I):
        return by_parts(lambda part: derivative(part, symbol), expression)
    if isinstance(expression, At) and not any(value.free_symbols for value in expression.values):
        return at(derivative(expression.body, symbol), expression.point)
    free = expression.free_symbols
    if normal(symbol) in free:
        fix = "differentiate first, as in dot(normal, grad(u_x))"
        raise Mistake("the normal exists only on the boundary, so it has no derivative in space", fix)
    if symbol not in free:
        return sp.S.Zero
    if not (expression.has(AppliedUndef, *JUMPS) or _may_move_a_pole(expression, symbol)):
        if limits.extent(expression)[0] > limits.NODES_TO_DIFFERENTIATE:
            limit = f"{limits.NODES_TO_DIFFERENTIATE:,}"
            raise Mistake(f"this expression grows too large to differentiate: the limit is {limit} terms and factors")
        return replaced(expression.diff(symbol)) if expression.has(NonlocalTerm) else expression.diff(symbol)
    scale, rest = expression.as_independent(AppliedUndef, symbol, *JUMPS, as_Add=False)
    if not scale.is_number:
        scale, rest = expression.as_coeff_Mul()
    if scale != 1:
        return scale * derivative(rest, symbol)
    result = sp.Derivative(expression, symbol).canonical
    if result.derivative_count > limits.DERIVATIVE_ORDER:
        raise Mistake(f"this derivative's order is past the limit of {limits.DERIVATIVE_ORDER}")
    return result


def at(expression: sp.Expr, fixed: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The expression where some symbols take other values: put in at once if that is safe, else an `At`."""
    fixed = {symbol: value for symbol, value in fixed.items() if symbol in expression.free_symbols and value != symbol}
    if not fixed:
        return expression
    if not expression.has(AppliedUndef, NonlocalTerm, sp.Derivative):
        return replaced(expression, fixed.get)
    if expression.has(sp.I):
        return by_parts(lambda part: at(part, fixed), expression)
    if isinstance(expression, At):
        inner = {symbol: at(value, fixed) for symbol, value in expression.point.items()}
        return at(expression.body, fixed | inner)
    bound = sorted(fixed, key=str)
    return At(expression, sp.Tuple(*bound), sp.Tuple(*(fixed[symbol] for symbol in bound)))


def line_integral(body: sp.Expr, symbol: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if (closed := _beta_integral(body, symbol, low, high)) is not None:
        return closed
    return by_parts(lambda part: part if part == 0 else LineIntegral(part, sp.Tuple(symbol), low, high), body)


def _beta_integral(body: sp.Expr, s: sp.Symbol, low: sp.Expr, t: sp.Expr) -> sp.Expr | None:
    """Of powers of s against a weakly singular (t - s)^q from zero, as in the fractional derivative of a polynomial."""
    kernels = [f for f in sp.Mul.make_args(body) if f.is_Pow and f.base == t - s and f.exp.is_number and -1 < f.exp < 0]
    if low != 0 or len(kernels) != 1 or t.has(s) or body.has(AppliedUndef, NonlocalTerm):
        return None
    terms = [term.as_coeff_exponent(s) for term in sp.Add.make_args(sp.expand_mul(body / kernels[0]))]
    if any(factor.has(s) or not (p.is_number and -1 < p < 100) for factor, p in terms):
        return None
    q = kernels[0].exp
    return sp.Add(*(c * t ** (p + q + 1) * sp.gamma(p + 1) * sp.gamma(q + 1) / sp.gamma(p + q + 2) for c, p in terms))


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """A power, refused before SymPy would work out a number past the limits."""
    if base == sp.E:
        return exponential(exponent)
    factors = (factor.as_base_exp() for factor in sp.Mul.make_args(base))
    numbers = [(limits.digits(number), inner * exponent) for number, inner in factors if number.is_Rational]
    digits = sum(count * abs(total.as_coeff_Add()[0]) for count, total in numbers)
    if digits > limits.DIGITS or (exponent.is_Rational and abs(exponent) > limits.EXPONENT):
        raise Mistake(f"this power is too large: the limit is {limits.DIGITS} digits, and as much for an exponent")
    if exponent.is_Rational:
        if exponent.q > 2 and base.is_number and base.is_negative:
            raise Mistake("a fractional power of a negative number is not real", "for a real root write -(8^(1/3))")
        if exponent.q > 1000 and digits:
            # SymPy would raise the base's prime factors to the exponent's numerator.
            scale, rest = base.as_independent(*base.free_symbols, as_Add=False)
            rounded = sp.Rational(str(abs(scale).evalf(50) ** exponent.evalf(50)))
            return rounded * (sp.sign(scale) * rest) ** exponent
    if exponent.is_number and not exponent.is_integer and not exponent.has(sp.I) and not base.is_nonnegative:
        base = operand(base, sp.sqrt)
    return limits.bounded_constant(base**exponent)


def exponential(argument: sp.Expr) -> sp.Expr:
    terms = [term for term in sp.Add.make_args(argument) if term.is_Mul and term.has(sp.log)]
    for scale, rest in (term.as_coeff_Mul() for term in terms):
        if isinstance(rest, sp.log):  # SymPy turns exp(c*log(b)) into b^c.
            return power(rest.args[0], scale) * exponential(argument - scale * rest)
    return limits.bounded_constant(sp.exp(argument))


def replaced(expression: sp.Basic, rule: Change = lambda _: None) -> sp.Basic:
    """Replace nodes from the top down, and build what holds them again through this module."""
    return nodes.replaced(expression, rule, _built)


def _built(node: sp.Basic, change: Change) -> sp.Basic:
    if isinstance(node, At):
        return at(change(node.body), {symbol: change(value) for symbol, value in node.point.items()})
    if isinstance(node, LineIntegral):
        return line_integral(change(node.body), node.bound[0], *map(change, node.limits))
    if isinstance(node, SpaceIntegral):
        return by_parts(node.with_body, change(node.body))
    if isinstance(node, sp.Derivative) and (inner := change(node.expr)) != node.expr:
        return reduce(derivative, node.variables, inner)
    if node.is_Pow and (arguments := tuple(map(change, node.args))) != node.args:
        return power(*arguments)
    return nodes.rebuilt(node, change)


def field_names(expression: sp.Basic) -> set[str]:
    return {field.name for field in expression.atoms(AppliedUndef)}
