"""Functions whose zeros mark where an expression is singular, steep or peaked."""

from collections.abc import Iterator

import sympy as sp
from sympy.functions.elementary.hyperbolic import InverseHyperbolicFunction
from sympy.functions.elementary.trigonometric import InverseTrigonometricFunction

from pdesym.symbolic.numeric import REWRITES
from pdesym.symbolic.special import BESSEL


def factors(function: sp.Expr) -> set[sp.Expr]:
    """Simpler functions, one of which vanishes wherever this one does."""
    if function.is_Mul:
        return set().union(*map(factors, function.args))
    if function.is_Pow:
        return set() if function.exp.is_negative else factors(function.base)
    return set() if isinstance(function, sp.exp | sp.cosh | sp.sech) or not function.free_symbols else {function}


def peaks_and_fronts(expression: sp.Expr) -> list[sp.Expr]:
    """Functions whose zeros are where the expression may have a narrow bump or a steep front."""
    inner = [node.args[0] for node in expression.atoms(sp.exp, sp.tanh, sp.cosh, sp.sech, sp.erf, sp.erfc, sp.atan)]
    inner += [power.base for power in expression.atoms(sp.Pow) if power.exp.is_even and power.base.is_Add]
    # The centre of a Gaussian that is written out term by term.
    inner += [part.diff(x) for part in inner if part.is_Add for x in part.free_symbols if len(part.free_symbols) < 3]
    found = set().union(*map(factors, inner))
    return sorted(found, key=sp.default_sort_key)


def singularities(expression: sp.Expr) -> Iterator[sp.Expr]:
    """Functions away from whose zeros the expression is smooth."""
    for node in sorted(expression.atoms(sp.Pow, sp.Function), key=sp.count_ops):
        inner = node.args[0]
        if node.func in REWRITES and not isinstance(node, sp.sech | sp.Heaviside):
            yield from singularities(REWRITES[node.func](*node.args))
        elif (node.is_Pow and not (node.exp.is_Integer and node.exp >= 0)) or isinstance(node, sp.log | sp.atan2):
            yield from factors(inner)
        elif isinstance(node, BESSEL) and not (isinstance(node, sp.besselj | sp.besseli) and inner.is_integer):
            yield from factors(node.argument)
        elif isinstance(node, sp.gamma | sp.polygamma):
            yield sp.sin(sp.pi * sp.Min(node.args[-1], sp.S.Half))
        elif isinstance(node, sp.tan):
            yield sp.cos(inner)
        elif isinstance(node, sp.asin | sp.acos | sp.atanh | sp.acosh):
            yield from factors(1 - inner) | factors(1 + inner)


def is_many_valued(expression: sp.Expr) -> bool:
    """Whether it holds a root, a logarithm or an inverse function of a variable."""
    roots = (power.base for power in expression.atoms(sp.Pow) if not power.exp.is_Integer)
    inverses = expression.atoms(sp.log, InverseTrigonometricFunction, InverseHyperbolicFunction)
    return any(node.free_symbols for node in (*roots, *inverses))
