"""Field-free SymPy expressions as NumPy values, and the tables of functions that the torch compiler shares."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

from pdesym.errors import PdesymError
from pdesym.symbolic.nodes import Floor, Tabulated
from pdesym.symbolic.special import SPECIAL, by_scipy

FUNCTIONS: dict[type, str] = {
    **{getattr(sp, name): name for f in ("sin", "cos", "tan") for name in (f, f"{f}h", f"a{f}", f"a{f}h")},
    **{getattr(sp, name): name for name in ("exp", "log", "erf", "erfc", "sign", "atan2")},
    **{node: f"logical_{node.__name__.lower()}" for node in (sp.And, sp.Or, sp.Xor, sp.Not)},
    sp.Abs: "abs",
    Floor: "floor",
    sp.Min: "minimum",
    sp.Max: "maximum",
    sp.Lt: "less",
    sp.Le: "less_equal",
    sp.Gt: "greater",
    sp.Ge: "greater_equal",
    sp.Ne: "not_equal",
}
"""Each node's name in both NumPy and torch (NumPy's `erf` and `erfc` are in SciPy). Fold over more than two arguments.

`Add`, `Mul`, `Pow` and `Eq` are Python's operators in both.
"""

REWRITES: dict[type, Callable[..., sp.Basic]] = {
    sp.sec: lambda a: 1 / sp.cos(a),
    sp.csc: lambda a: 1 / sp.sin(a),
    sp.cot: lambda a: sp.cos(a) / sp.sin(a),
    sp.sech: lambda a: 1 / sp.cosh(a),
    sp.csch: lambda a: 1 / sp.sinh(a),
    sp.coth: lambda a: 1 / sp.tanh(a),
    sp.asec: lambda a: sp.acos(1 / a),
    sp.acsc: lambda a: sp.asin(1 / a),
    sp.acot: lambda a: sp.atan(1 / a),
    sp.asech: lambda a: sp.acosh(1 / a),
    sp.acsch: lambda a: sp.asinh(1 / a),
    sp.acoth: lambda a: sp.atanh(1 / a),
    sp.Heaviside: lambda a, middle=sp.S.Half: middle * (1 - sp.sign(a) ** 2) + (sp.sign(a) ** 2 + sp.sign(a)) / 2,
    sp.re: lambda a: a,
    sp.conjugate: lambda a: a,
    sp.im: lambda a: sp.Mul(0, a, evaluate=False),
    sp.arg: lambda a: sp.pi * (1 - sp.sign(a)) / 2,
    sp.ITE: lambda test, yes, no: (test & yes) | (~test & no),
}
"""Other nodes of real arguments, in terms of those above. Call an entry with the node's `args`."""

MONOTONE: dict[type, tuple[float, float]] = {
    **dict.fromkeys((sp.exp, sp.sinh, sp.tanh, sp.atan, sp.asinh, sp.erf, sp.erfc), (-math.inf, math.inf)),
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh), (-1, 1)),
    sp.log: (0, math.inf),
    sp.acosh: (1, math.inf),
}
"""The continuous monotone functions, each with its domain."""

_OTHERS: dict[type, Callable[..., Any]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.Eq: operator.eq,
    sp.DiracDelta: lambda a, *order: np.where(np.abs(a) > 0, 0.0, np.nan),
    sp.Piecewise: lambda *flat: np.select(flat[1::2], flat[::2], np.nan),
}

_Step = tuple[Callable[..., Any] | None, Any]
"""A function with the earlier steps that it takes, or None with a symbol."""


def evaluate(expression: sp.Basic, values: Mapping[sp.Symbol, ArrayLike]) -> NDArray[Any]:
    """The expression in float64, or the condition as Booleans, broadcast over `values`. NaN where it is not real."""
    results: list[Any] = []
    with np.errstate(all="ignore"):
        for function, operands in _program(expression):
            if function is not None:
                results.append(function(*[results[i] for i in operands]))
            elif operands in values:
                results.append(np.asarray(values[operands], dtype=float))
            else:
                raise PdesymError(f"`{operands}` has no value in `{expression}`")
    return np.array(np.broadcast_to(results[-1], np.broadcast_shapes(*map(np.shape, values.values()))))


@lru_cache(maxsize=2048, typed=True)
def _program(expression: sp.Basic) -> list[_Step]:
    """The expression as a list of steps, with each distinct subexpression once."""
    steps: list[_Step] = []
    seen: dict[sp.Basic, int] = {}

    def visit(node: sp.Basic) -> int:
        if node not in seen:
            if node.is_Symbol:
                steps.append((None, node))
            elif type(node) in REWRITES and not node.is_number:
                return visit(REWRITES[type(node)](*node.args))
            else:
                function, operands = _operation(node)
                steps.append((function, [visit(operand) for operand in operands]))
            seen[node] = len(steps) - 1
        return seen[node]

    visit(sp.sympify(expression, strict=True))
    return steps


def _operation(node: sp.Basic) -> tuple[Callable[..., Any], tuple[sp.Basic, ...]]:
    if node is sp.true or node is sp.false:
        return lambda: np.bool_(bool(node)), ()
    if node.is_number:
        real, imaginary = node.evalf(20).as_real_imag()
        constant = np.float64(float(real) if real.is_Number and imaginary.is_zero else math.nan)
        return lambda: constant, ()
    if isinstance(node, Tabulated):
        return lambda a: node.args[0].value(np.asarray(a), int(node.args[2])), node.args[1:2]
    if isinstance(node, SPECIAL):
        return by_scipy(node), node.args[-1:]
    if isinstance(node, sp.Piecewise):
        return _OTHERS[sp.Piecewise], tuple(part for branch in node.args for part in branch)
    if type(node) in _OTHERS:
        return _OTHERS[type(node)], node.args
    if type(node) not in FUNCTIONS:
        raise PdesymError(f"`{node}` cannot be evaluated as a number")
    name = FUNCTIONS[type(node)]
    if name in ("erf", "erfc"):
        from scipy import special

        return getattr(special, name), node.args
    function = getattr(np, name)
    return (function if len(node.args) <= 2 else lambda *operands: reduce(function, operands)), node.args
