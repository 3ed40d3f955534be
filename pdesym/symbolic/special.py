"""Special functions of one real argument, which is the last. Bessel functions and polygamma have a constant order."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

BESSEL = sp.besselj, sp.bessely, sp.besseli, sp.besselk
AIRY = sp.airyai, sp.airyaiprime, sp.airybi, sp.airybiprime
SPECIAL = (*BESSEL, *AIRY, sp.gamma, sp.polygamma)
_SCIPY = dict(zip((*BESSEL, sp.gamma), ("jv", "yv", "iv", "kv", "gamma")))


def by_scipy(node: sp.Function) -> Callable[[Any], Any]:
    """The node as a function of its argument's values."""
    from scipy import special

    if node.func in AIRY:
        return lambda x: special.airy(x)[AIRY.index(node.func)]
    orders = [float(order) for order in node.args[:-1]]
    if node.func is sp.polygamma:
        return lambda x: np.asarray(special.polygamma(int(orders[0]), x))
    return lambda x: getattr(special, _SCIPY[node.func])(*orders, x)


def equation_of(node: sp.Function, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """p and q in f'' = p f' + q f, for a Bessel function, or for Ai or Bi."""
    if node.func in AIRY:
        return sp.S.Zero, x
    return -1 / x, (node.args[0] / x) ** 2 + (1 if node.func in (sp.besseli, sp.besselk) else -1)
