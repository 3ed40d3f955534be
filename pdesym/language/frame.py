"""grad, div, curl and lap in an orthogonal coordinate system, on physical components."""

from collections.abc import Sequence

import sympy as sp

from pdesym.geometry.coordinates import CoordinateSystem
from pdesym.language import tensors
from pdesym.language.calculus import derivative
from pdesym.language.diagnostics import Mistake
from pdesym.language.tensors import Value, build, describe, shape


class Frame(CoordinateSystem):
    @property
    def sizes(self) -> tuple[int, int]:
        """A vector has a component for each declared direction, or for all."""
        return len(self.symbols), len(self.scales)

    @property
    def is_flat(self) -> bool:
        return all(scale == 1 for scale in self.scales)

    def padded(self, value: Value, size: int | None = None) -> Value:
        """A vector with zeros along the left-out directions."""
        return tensors.resized(value, size or len(self.scales)) if shape(value) == (len(self.symbols),) else value

    def trimmed(self, value: Value, sizes: Sequence[int] = ()) -> Value:
        """A vector without the left-out directions, if it is zero along them."""
        count = len(self.symbols)
        if shape(value) in [(size,) for size in (len(self.scales), *sizes)] and all(v == 0 for v in value[count:]):
            return value[:count]
        return value

    def dot(self, left: Value, right: Value) -> Value:
        if shape(left)[-1:] == shape(right)[:1]:
            return tensors.dot(left, right)
        return self.trimmed(tensors.dot(self.padded(left), self.padded(right)))

    def outer(self, left: Value, right: Value) -> Value:
        return tensors.outer(self.padded(left), self.padded(right))

    def cross(self, left: Value, right: Value) -> Value:
        if not {shape(left), shape(right)} <= {(2,), (3,)}:
            raise Mistake(f"cross takes two vectors of 2 or 3, not {describe(left)} and {describe(right)}")
        result = self._axial(tensors.outer(tensors.resized(right, 3), tensors.resized(left, 3)))
        return result[2] if len(left) == len(right) == 2 else self.trimmed(result, [3])

    def grad(self, value: Value) -> Value:
        if not shape(value):
            return build((len(self.symbols),), lambda j: self._along(value, j))
        if self.is_flat:
            return build((*shape(value), len(self.symbols)), lambda *i: self._along(value[i[:-1]], i[-1]))
        return self._gradient(self._full(value, 1, "grad"))

    def div(self, value: Value) -> Value:
        if not shape(value) or (self.is_flat and shape(value)[-1] not in self.sizes):
            raise Mistake(f"div takes a vector of {len(self.symbols)} or a matrix, not {describe(value)}")
        if self.is_flat:
            return build(shape(value)[:-1], lambda *i: self._divergence(value[i]))
        value = self._full(value, 2, "div")
        if len(shape(value)) == 1:
            return self._divergence(value)
        every = range(len(value))

        def row(k: int) -> sp.Expr:
            turning = (value[i, j] * self._turn(i, j, k) for i in every for j in every)
            return sp.Add(self._divergence(value[k]), *turning)

        return self.trimmed(build((len(value),), row))

    def lap(self, value: Value) -> Value:
        return self.div(self.grad(value))

    def curl(self, value: Value) -> Value:
        """In two dimensions, a scalar stands for a vector across the plane, both as argument and as result."""
        count = len(self.symbols)
        if count > 3 or shape(value) not in ([(3,), (2,), ()] if count == 2 else [(3,)]):
            raise Mistake(f"curl takes a vector of 3, or of 2 in two dimensions, not {describe(value)} in {count}")
        vector = tensors.resized(value, 3) if shape(value) else tensors.stack([sp.S.Zero, sp.S.Zero, value])
        result = self._axial(self._gradient(vector))
        return result[2] if shape(value) == (2,) else result if shape(value) else result[:2]

    def _axial(self, matrix: Value) -> Value:
        return build((3,), lambda i: self.handedness * (matrix[i - 1, i - 2] - matrix[i - 2, i - 1]))

    def _full(self, value: Value, rank: int, operator: str) -> Value:
        value, size = self.padded(value), len(self.scales)
        if len(shape(value)) > rank or set(shape(value)) != {size}:
            fix = f"a matrix is {size} by {size} here, with its hoop components: use eye({size})"
            raise Mistake(f"{operator} cannot take {describe(value)} in curvilinear coordinates", fix)
        return value

    def _along(self, value: sp.Expr, j: int) -> sp.Expr:
        return derivative(value, self.symbols[j]) / self.scales[j] if j < len(self.symbols) else sp.S.Zero

    def _turn(self, i: int, j: int, k: int) -> sp.Expr:
        """Component k of the change in unit vector i over a unit of length along direction j."""
        if max(i, j, k) >= len(self.scales) or (i == j) == (k == j):
            return sp.S.Zero
        stretch = self._along(self.scales[j], k if i == j else i) / self.scales[j]
        return -stretch if i == j else stretch

    def _gradient(self, vector: Value) -> Value:
        def entry(k: int, j: int) -> sp.Expr:
            return sp.Add(self._along(vector[k], j), *(vector[i] * self._turn(i, j, k) for i in range(len(vector))))

        return build((len(vector), len(vector)), entry)

    def _divergence(self, vector: Value) -> sp.Expr:
        terms = []
        for j, symbol in enumerate(self.symbols):
            area = (sp.Mul(*self.scales) / self.scales[j]).as_independent(symbol, as_Add=False)[1]
            terms.append(derivative(area * vector[j], symbol) / (area * self.scales[j]))
        return sp.Add(*terms)
