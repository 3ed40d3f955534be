"""The special functions that C and Fortran lack, each as a sum that a generated routine takes.

The Bessel functions are Schläfli's integrals (DLMF 10.9.6, 10.9.7, 10.32.4 and 10.32.9) under the double exponential
rule. They have an absolute error near 1e-14 of the function's usual size, for arguments up to 200.
"""

import sympy as sp

from pdesym.symbolic.special import AIRY

ORDER, X, COUNTER = sp.symbols("nu x k", real=True)
TERMS = 4001
_STEP = sp.Rational(8, TERMS - 1)
_V = sp.pi / 2 * sp.sinh(_STEP * COUNTER - 4)
_DV = _STEP * sp.pi / 2 * sp.cosh(_STEP * COUNTER - 4)
_ANGLE, _D_ANGLE = sp.pi / 2 * (1 + sp.tanh(_V)), sp.pi / 2 * _DV / sp.cosh(_V) ** 2
_T, _DT = sp.Min(sp.exp(_V), 700), sp.exp(_V) * _DV * (1 + sp.sign(700 - sp.exp(_V))) / 2


def _decay(function: type, rate: sp.Expr) -> sp.Expr:
    return sp.exp(rate * _T - X * function(_T)) * _DT


def _polygamma() -> sp.Expr:
    """Its series, and in the last term the Euler-Maclaurin sum of the rest."""
    z, sign = X + COUNTER, -sp.cos(sp.pi * ORDER)
    term = sp.gamma(ORDER + 1) * sp.sign(z) ** 2 * sp.Abs(z) ** (-ORDER - 1)
    term *= sp.Piecewise((sign, z < 0), (1, True))
    rest = sp.Piecewise((-sp.log(z), ORDER < 1), (sp.gamma(sp.Max(ORDER, 1)) * z**-ORDER, True))
    rest += term / 2 + sp.gamma(ORDER + 2) * z ** (-ORDER - 2) / 12
    return sign * sp.Piecewise((term, COUNTER < TERMS - 1), (rest, True))


_PHASE = X * sp.sin(_ANGLE) - ORDER * _ANGLE
SUMMANDS: dict[type, sp.Expr] = {
    sp.besselj: (sp.cos(_PHASE) * _D_ANGLE - sp.sin(sp.pi * ORDER) * _decay(sp.sinh, -ORDER)) / sp.pi,
    sp.bessely: (sp.sin(_PHASE) * _D_ANGLE - _decay(sp.sinh, ORDER) - sp.cos(sp.pi * ORDER) * _decay(sp.sinh, -ORDER))
    / sp.pi,
    sp.besseli: (
        sp.exp(X * sp.cos(_ANGLE)) * sp.cos(ORDER * _ANGLE) * _D_ANGLE
        - sp.Piecewise((sp.sin(sp.pi * ORDER) * _decay(sp.cosh, -ORDER), X >= 0), (0, True))
    )
    / sp.pi,
    sp.besselk: (_decay(sp.cosh, ORDER) + _decay(sp.cosh, -ORDER)) / 2,
    sp.polygamma: _polygamma(),
}
"""Summed over COUNTER from 0 to TERMS - 1."""


def is_summed(node: sp.Basic) -> bool:
    """J and Y of whole order are in both languages."""
    return node.func in SUMMANDS and not (node.func in (sp.besselj, sp.bessely) and node.args[0].is_integer)


def without_airy(expression: sp.Expr) -> sp.Expr:
    """By Bessel functions (DLMF 9.6), and near zero by the first terms of the series."""

    def by_bessel(node: sp.Expr) -> sp.Expr:
        x, is_slope, is_bi = node.args[0], AIRY.index(node.func) % 2, AIRY.index(node.func) // 2
        nu, size = sp.Rational(1 + is_slope, 3), sp.Abs(x) ** sp.Rational(1 + is_slope, 2)
        z, s = 2 * sp.Abs(x) ** sp.Rational(3, 2) / 3, (-1) ** is_slope
        j, i = ([function(sign * nu, z, evaluate=False) for sign in (1, -1)] for function in (sp.besselj, sp.besseli))
        right = i[0] + i[1] if is_bi else s * sp.besselk(nu, z, evaluate=False) / sp.pi
        left = j[1] - s * j[0] if is_bi else (j[0] + s * j[1]) / sp.sqrt(3)
        series = sum(node.func(X).diff(X, k).subs(X, 0).evalf(20) * x**k / sp.factorial(k) for k in range(8))
        near = sp.Rational(1, 30)
        return sp.Piecewise(
            (size * right / sp.sqrt(3), x > near), (size * left / sp.sqrt(3), x < -near), (series, True)
        )

    return expression.replace(lambda node: node.func in AIRY, by_bessel)
