"""From the syntax tree of an expression to SymPy."""

import re
from collections.abc import Sequence

import sympy as sp

from pdesym.language import calculus, domain, exact, limits, tensors
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.juxtaposition import Juxtaposition
from pdesym.language.scope import COORDINATES, Declaration, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.problem.record import Field
from pdesym.symbolic.units import unit

RELATIONS = {"=": sp.Eq, "==": sp.Eq, "!=": sp.Ne, "<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge}


class Interpreter(Scope):
    _calling: tuple[str, ...] = ()

    def value(self, node: Node) -> Value:
        with located(node.position):
            if node.kind == "sum":
                result = self._sum(node)
            elif node.kind in ("product", "signed", "juxtaposition"):
                result = tensors.product(self._factors(node))
            elif node.kind == "conditional":
                result = self._conditional(node)
            elif node.kind == "qualified":
                raise Mistake("`on` and `in` end an equation, or the argument of integral(...)")
            else:
                raise Mistake("expected a value, but this is a condition", "write (if x < 1 then a else b)")
            return tensors.each(limits.bounded, result)

    def _sum(self, node: Node) -> Value:
        terms = [self.value(node.children[0])]
        for sign, term in zip(node.children[1::2], node.children[2::2]):
            if sign.text == "&":
                raise sign.error("& joins shapes", "join conditions with `and`")
            with located(term.position):
                factors = [self.value(term)] if term.kind == "sum" else self._factors(term)
                terms.append(tensors.product([sp.S.NegativeOne, *factors] if sign.text == "-" else factors))
        terms = tensors.aligned(terms, *self.frame.sizes)
        self.alike(list(zip(node.children[::2], terms)))
        return tensors.combine(sp.Add, terms)

    def _factors(self, node: Node) -> list[Value]:
        """All the factors at once, since SymPy would multiply a number into the first sum that it met."""
        if node.kind == "juxtaposition":
            for part in (child for child in node.children if child.kind == "part"):
                raise part.error(f"expected a value, but {part.text} is a shape", f"write: on {part.text}")
            return [value for _, value in Juxtaposition(self, node).factors()]
        if node.kind == "signed":
            signs = sum(sign.text == "-" for sign in node.children[:-1])
            first, *others = self._factors(node.children[-1])
            # The sign belongs to the number: -5[degC] is not the negative of 5[degC].
            if signs % 2 and (number := node.children[-1].children[0]).kind == "NUMBER" and self.is_unit(number):
                zero = self.quantity(sp.S.Zero, unit(number.text.partition("[")[2][:-1]))
                if zero != 0 and not node.children[-1].children[1:]:
                    return [2 * zero - first]
            return [sp.S.NegativeOne**signs, first, *others]
        factors = self._factors(node.children[0])
        for index in range(2, len(node.children), 2):
            operator, operand = node.children[index - 1 : index + 1]
            if operator.text == "/":
                factors += self._divisor(node.children[0].through(node.children[index - 2]), operand)
                continue
            more = self._factors(operand)
            if operator.text != "*" and all(any(map(tensors.shape, side)) for side in (factors, more)):
                left, right = tensors.product(factors), tensors.product(more)
                if len(tensors.shape(right)) > 1:
                    raise operator.error("this product with a matrix can be read two ways", "write dot(a, b)")
                factors, more = [(self.frame.dot if operator.text == "·" else self.frame.cross)(left, right)], []
            factors += more
        if sum(limits.digits(factor) for factor in factors if isinstance(factor, sp.Rational)) > 10 * limits.DIGITS:
            raise limits.too_large()
        return factors

    def _divisor(self, numerator: Node, node: Node) -> list[Value]:
        *signs, product = node.children if node.kind == "signed" else (node,)
        (span, value), *others = Juxtaposition(self, product).factors()
        if others:
            top, first = numerator.text, node.through(span).text
            rest = "*".join(other.text for other, _ in others)
            fix = f"write {top}/({first}*{rest}) or ({top}/{first})*{rest}"
            raise numerator.through(node).error("this division can be read two ways", fix)
        if re.fullmatch(r"[\d.]+/[\d.]+\s*\[.*", written := numerator.through(node).text.replace(" ", "")):
            fix = f"write ({written.replace('[', ')[', 1)}, or {written.replace('/', '/(', 1)})"
            raise numerator.through(node).error("this unit may belong to the fraction, or to its divisor", fix)
        with located(span.position):
            if tensors.scalar(value) == 0:
                raise Mistake("division by zero")
            return [sp.S.NegativeOne ** sum(sign.text == "-" for sign in signs), 1 / value]

    def _conditional(self, node: Node) -> Value:
        *pairs, otherwise = node.children
        tests = [*map(self.condition, pairs[::2]), sp.true]
        values = tensors.aligned([self.value(branch) for branch in (*pairs[1::2], otherwise)], *self.frame.sizes)
        return tensors.combine(lambda *entries: sp.Piecewise(*zip(entries, tests)), values)

    def condition(self, node: Node) -> sp.Basic:
        node = node.unbracketed
        with located(node.position):
            if node.kind in ("disjunction", "conjunction"):
                return (sp.Or if node.kind == "disjunction" else sp.And)(*map(self.condition, node.children))
            if node.kind == "opposite":
                return sp.Not(self.condition(node.children[0])).to_nnf(False)
            if node.kind != "comparison":
                fix = "write an equation for each region, ending in `in core`" if domain.is_shape(self, node) else ""
                raise Mistake("expected a condition, such as x < 1/2", fix)
            sides = [limits.comparable(self.scalar(side)) for side in node.children[::2]]
            self.alike(list(zip(node.children[::2], sides)))
            if any(side.has(sp.I) for side in sides):
                raise Mistake("complex values cannot be compared", "take re(...) or abs(...) first")
            return sp.And(*(RELATIONS[r.text](a, b) for r, a, b in zip(node.children[1::2], sides, sides[1:])))

    def meaning(self, declaration: Declaration) -> Value:
        kind, name, body = declaration.kind, declaration.name, declaration.body
        if kind == "eigenvalue" and self.named("imaginary"):
            return symbol(name) + sp.I * symbol(f"{name}_im")
        if kind in (*COORDINATES, "unknown", "eigenvalue", "imaginary"):
            return symbol(name)
        if kind in ("field", "part"):
            return Field(name, domain.arguments(self, declaration)).function
        if kind in ("complex", "complex_unknown"):
            return self.meaning(self.declared[f"{name}_re"]) + sp.I * self.meaning(self.declared[f"{name}_im"])
        if kind == "shape":
            raise Mistake(f"expected a value, but {name} is a shape")
        if body is None:
            return self.sources.get(name, exact.placeholder(self, name))
        return self.once(("let", name), name, declaration.node, lambda: self.value(body))

    def call(self, declaration: Declaration, arguments: Sequence[Value]) -> Value:
        name, body = declaration.name, declaration.body or declaration.node
        if name in self._calling:
            raise Mistake(f"{name} is defined through itself, which is circular")

        def evaluate() -> Value:
            self.repeat()
            outer, self._calling = self._calling, (*self._calling, name)
            try:
                with self.binding(dict(zip(declaration.parameters or (), arguments)), declaration):
                    return self.value(body)
            finally:
                self._calling = outer

        key = tuple((tensors.shape(argument), *tensors.entries(argument)) for argument in arguments)
        return self.once(("call", name, key), name, declaration.node, evaluate)


def components(scope: Scope, name: str, value: Value, index: str) -> dict[str, sp.Expr]:
    """The real scalar components of a value by name. `index` is the format of one index.

    What is complex only through the eigenvalue is named as that is: its real part has the bare name.
    """
    if tensors.shape(value):
        rows = (components(scope, name + index.format(i), row, index) for i, row in enumerate(value))
        return {key: part for row in rows for key, part in row.items()}
    real, imaginary = calculus.parts(value)
    if imaginary == 0:
        return {name: real}
    is_bare = not value.xreplace({symbol(d.name): sp.S.Zero for d in scope.named("imaginary")}).has(sp.I)
    return {name if is_bare else f"{name}_re": real, f"{name}_im": imaginary}
