"""Vectors and matrices. A value is a SymPy expression, or a NumPy object array of them."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import Any

import numpy as np
import sympy as sp

from pdesym.language import limits
from pdesym.language.diagnostics import Mistake

Value = Any


def shape(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else ()


def entries(value: Value) -> list[sp.Expr]:
    return list(value.flat) if isinstance(value, np.ndarray) else [value]


def build(sizes: Sequence[int], entry: Callable[..., sp.Expr]) -> Value:
    """The value whose entry at each index is `entry(*index)`."""
    if not sizes:
        return entry()
    if len(sizes) > 4 or np.prod(sizes, dtype=float) > limits.COMPONENTS:
        raise Mistake(f"this is too large: the limit is 4 indices and {limits.COMPONENTS:,} components")
    array = np.empty(sizes, dtype=object)
    for index in np.ndindex(*sizes):
        array[index] = entry(*index)
    return array


def each(function: Callable[[sp.Expr], sp.Expr], value: Value) -> Value:
    return build(value.shape, lambda *index: function(value[index])) if shape(value) else function(value)


def describe(value: Value) -> str:
    sizes = shape(value)
    if len(sizes) < 2:
        return f"a vector of {sizes[0]}" if sizes else "a scalar"
    return f"a {' by '.join(map(str, sizes))} matrix"


def scalar(value: Value) -> sp.Expr:
    if shape(value):
        raise Mistake(f"expected a scalar, but this is {describe(value)}", "take a component, as in vel[0]")
    return value


def stack(items: Sequence[Value]) -> Value:
    if not items:
        raise Mistake("a vector needs at least one component")
    if len({shape(item) for item in items}) > 1:
        raise Mistake("the rows of a matrix must have the same length")
    return build((len(items), *shape(items[0])), lambda i, *rest: items[i][rest] if rest else items[i])


def resized(vector: Value, size: int) -> Value:
    return build((size,), lambda i: vector[i] if i < len(vector) else sp.S.Zero)


def aligned(values: Sequence[Value], short: int = 0, full: int = 0) -> list[Value]:
    """Values brought to one shape. Zero fits any, and a vector of `short` components is one of `full` with zeros."""
    if {(short,), (full,)} <= {shape(value) for value in values} and short != full:
        values = [resized(value, full) if shape(value) == (short,) else value for value in values]
    model = max(values, key=lambda value: len(shape(value)))
    for value in values:
        if shape(value) != shape(model) and (shape(value) or value != 0):
            fix = "square brackets make a vector; group terms with round ones" if shape(model) == (1,) else ""
            raise Mistake(f"{describe(value)} does not match {describe(model)}", fix)
    return [value if shape(value) else each(lambda _, zero=value: zero, model) for value in values]  # type: ignore[misc]


def combine(function: Callable[..., sp.Expr], values: Sequence[Value]) -> Value:
    """Apply a function to matching entries of values of one shape."""
    if not shape(values[0]):
        return function(*values)
    return build(shape(values[0]), lambda *index: function(*(value[index] for value in values)))


def product(factors: Sequence[Value]) -> Value:
    arrays = [factor for factor in factors if shape(factor)]
    scalars = [factor for factor in factors if not shape(factor)]
    if len(arrays) > 1:
        message = f"the product of {describe(arrays[0])} and {describe(arrays[1])} is ambiguous"
        raise Mistake(message, "write dot(a, b) or outer(a, b)")
    return each(lambda entry: sp.Mul(*scalars, entry), arrays[0]) if arrays else sp.Mul(*scalars)


def dot(left: Value, right: Value) -> Value:
    a, b = shape(left), shape(right)
    if not a or not b or a[-1] != b[0]:
        raise Mistake(f"dot cannot contract {describe(left)} with {describe(right)}")
    split = len(a) - 1
    return build(a[:-1] + b[1:], lambda *i: sp.Add(*map(mul, left[i[:split]], right[:, *i[split:]])))


def outer(left: Value, right: Value) -> Value:
    if len(shape(left)) != 1 or len(shape(right)) != 1:
        raise Mistake(f"outer takes two vectors, not {describe(left)} and {describe(right)}")
    return build((len(left), len(right)), lambda i, j: left[i] * right[j])


def transpose(matrix: Value) -> Value:
    if len(shape(matrix)) != 2:
        raise Mistake(f"transpose takes a matrix, not {describe(matrix)}")
    return matrix.T


def trace(matrix: Value) -> sp.Expr:
    if len(shape(matrix)) != 2 or len(set(shape(matrix))) != 1:
        raise Mistake(f"trace takes a square matrix, not {describe(matrix)}")
    return sp.Add(*matrix.diagonal())


def det(matrix: Value) -> sp.Expr:
    if shape(matrix) not in [(n, n) for n in (1, 2, 3)]:
        raise Mistake(f"det takes a square matrix of up to 3 rows, not {describe(matrix)}")
    minors = [det(np.delete(matrix[1:], j, axis=1)) if len(matrix) > 1 else sp.S.One for j in range(len(matrix))]
    return sp.Add(*((-1) ** j * matrix[0, j] * minor for j, minor in enumerate(minors)))


def inv(matrix: Value) -> Value:
    """By cofactors."""
    if shape(matrix) not in [(2, 2), (3, 3)]:
        raise Mistake(f"inv takes a square matrix of 2 or 3 rows, not {describe(matrix)}")
    return build(
        shape(matrix), lambda i, j: (-1) ** (i + j) * det(np.delete(np.delete(matrix, j, 0), i, 1)) / det(matrix)
    )


def mises(stress: Value) -> sp.Expr:
    """Von Mises' equivalent stress. Entries that a matrix of size two lacks are zero, as in plane stress."""
    if shape(stress) not in ((2, 2), (3, 3)):
        raise Mistake(f"mises takes a stress matrix of size two or three, not {describe(stress)}")
    size = range(len(stress))
    normal = [*(stress[i][i] for i in size), 0][:3]
    shear = sum((stress[i][j] + stress[j][i]) ** 2 for i in size for j in size if i < j) * sp.Rational(3, 4)
    return sp.sqrt(sum((normal[i] - normal[i - 1]) ** 2 for i in range(3)) / 2 + shear)


def eye(size: Value) -> Value:
    if not scalar(size).is_Integer or size < 1:
        raise Mistake("eye takes a whole number of rows, as in eye(2)")
    return build((int(size), int(size)), lambda i, j: sp.Integer(i == j))


def component(value: Value, index: Value) -> Value:
    if not shape(value):
        raise Mistake("a scalar has no components", "for a product write * and round brackets")
    if not scalar(index).is_Integer or not 0 <= index < len(value):
        raise Mistake(f"an index of {describe(value)} is a whole number from 0 to {len(value) - 1}")
    return value[int(index)]
