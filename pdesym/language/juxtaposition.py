"""Atoms that stand side by side: calls, indices, subscripts, powers and products, told apart by the declarations."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, calls, domain, functions, hints, limits, names, special, tensors
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.scope import FIELDS, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.symbolic.units import unit

ATOMS = ("NUMBER", "NAME", "STRING", "NABLA", "group", "list")


class Juxtaposition:
    def __init__(self, scope: Scope, node: Node) -> None:
        self.scope, self.items, self.index = scope, node.children, 0

    def factors(self) -> list[tuple[Node, Value]]:
        """Each factor of the product, with its span."""
        found: list[tuple[Node, Value]] = []
        while self.index < len(self.items):
            first = self.items[self.index]
            if found and first.kind == "NUMBER" and (self._touches() or self._last.kind == "NUMBER"):
                span = self._last.through(first)
                raise span.error("expected an operator before this number", "write * for a product")
            if first.kind not in ATOMS:
                raise first.error(f"unexpected {first.text} after a power", "put brackets round what it applies to")
            value = self._factor()
            found.append((first.through(self._last), value))
        return found

    @property
    def _last(self) -> Node:
        return self.items[self.index - 1]

    def _next_is(self, *kinds: str) -> bool:
        return self.index < len(self.items) and self.items[self.index].kind in kinds

    def _take(self, *kinds: str) -> Node | None:
        if not self._next_is(*kinds):
            return None
        self.index += 1
        return self._last

    def _touches(self) -> bool:
        return self._next_is(*ATOMS) and self.items[self.index].start == self._last.end

    def _factor(self) -> Value:
        first = self.items[self.index]
        base = self._operand()
        written = first.through(self._last).text
        if mark := self._take("SUPERSCRIPT"):
            exponent = _superscript(mark)
            if self._next_is("SUPERSCRIPT", "POWER"):
                raise mark.error("a power of a power needs brackets here")
        elif self._take("POWER"):
            if len(tensors.shape(base)) == 2:
                fix = f"write transpose({written}), or dot({written}, {written})"
                raise self._last.error("a matrix takes no power", fix)
            last = self.items[self.index + self._next_is("SIGN") :][:1]
            if last and last[0].kind == "NUMBER" and self.scope.is_unit(last[0]) and first.kind == "NUMBER":
                sign = -1 if (mark := self._take("SIGN")) and mark.text == "-" else 1
                self.index += 1
                power = calculus.power(base, sign * _number(self.scope, last[0]))
                return self._in_unit(power, last[0])
            exponent = self._exponent(first, written)
        else:
            return base
        with located(first.through(self._last).position):
            if len(tensors.shape(base)) == 1:
                raise Mistake("a vector takes no power", f"for its length write abs({written})")
            return calculus.power(tensors.scalar(base), exponent)

    def _exponent(self, first: Node, base: str) -> sp.Expr:
        start, sign = self.items[self.index], 1
        while mark := self._take("SIGN"):
            sign *= -1 if mark.text == "-" else 1
        with located(start.position):
            exponent = sign * tensors.scalar(self._factor())
        if self._touches() and self._last.kind not in ("group", "list"):
            power, after = start.through(self._last).text, self.items[self.index]
            fix = f"write {base}^({power}*{after.text}) or {base}^{power}*{after.text}"
            raise first.through(after).error("this power can be read two ways", fix)
        return exponent

    def _operand(self) -> Value:
        """An atom with whatever binds to it more tightly than a power."""
        atom = self.items[self.index]
        self.index += 1
        with located(atom.position):
            if atom.kind == "NUMBER":
                number = _number(self.scope, atom)
                return self._postfix(atom, self._in_unit(number, atom) if self.scope.is_unit(atom) else number)
            if atom.kind == "NAME":
                return self._named(atom, atom.text)
            if atom.kind == "NABLA":
                return self._prefixed(atom, {"∇": "grad", "·": "div", "×": "curl"}[atom.text[-1]])
            if atom.kind == "list":
                return self._postfix(atom, tensors.stack([self.scope.value(item) for item in atom.children]))
            if atom.kind == "group" and (velocity := _advecting(atom)):
                along = self.scope.value(velocity)
                return self.scope.frame.dot(self._prefixed(atom, "grad"), along)
            if atom.kind == "group" and len(atom.children) == 1:
                return self._postfix(atom, self.scope.value(atom.children[0]))
            if atom.kind == "group":
                raise Mistake("expected one expression in these brackets", "a vector is [a, b], and a decimal is 0.5")
            fix = 'a file is read by `data "f.csv"` or `let g(t) = table("f.csv")`'
            raise Mistake("unexpected text in quotes", fix)

    def _named(self, atom: Node, name: str) -> Value:
        scope = self.scope
        if scope.kind(name):
            return self._declared(atom, name, ())
        if found := names.as_derivative(scope, name):
            return self._declared(atom, *found)
        if function := functions.builtin(name):
            return self._builtin(atom, function)
        if name in names.CONSTANTS or name.lower() == "pi":
            return self._postfix(atom, names.CONSTANTS.get(name, sp.pi))
        if name.lower() == "normal":
            return self._postfix(atom, names.normal_vector(scope))
        if name == "Δ":
            return self._prefixed(atom, "lap")
        if name[0] == "Δ" and (scope.kind(name[1:]) or names.as_derivative(scope, name[1:])):
            return self._operated(atom, ["lap"], self._named(atom, name[1:]))
        raise hints.undeclared(scope, atom)

    def _declared(self, atom: Node, name: str, symbols: tuple[sp.Symbol, ...]) -> Value:
        scope = self.scope
        if name in scope.local:
            value, inputs = scope.local[name], None
        else:
            declaration = scope.declared[name]
            scope.used.add(declaration.node.text)
            if declaration.kind == "let" and declaration.parameters:
                primes = len(mark.text) if (mark := self._take("PRIMES")) else 0
                return self._postfix(atom, calls.function(scope, declaration, symbols, primes, self._take("group")))
            value = scope.meaning(declaration)
            inputs = domain.arguments(scope, declaration) if declaration.kind in (*FIELDS, "part") else None
        if inputs and symbols != names.NORMAL and (absent := [x for x in symbols if x not in inputs]):
            raise Mistake(f"{name} does not depend on {absent[0]}")
        if symbols:
            value = names.subscripted(scope, value, symbols)
        return self._postfix(atom, value, inputs)

    def _postfix(self, atom: Node, value: Value, inputs: Sequence[sp.Symbol] | None = None) -> Value:
        """Subscripts, primes, indices and arguments. `inputs` are those of a field that is not yet called."""
        scope = self.scope
        while self._next_is("SUBSCRIPT", "PRIMES", "list", "group"):
            written, item = atom.through(self._last), self.items[self.index]
            with located(atom.through(item).position):
                if item.kind == "group":
                    inputs = inputs or (calls.shared_arguments(value) if len(item.children) > 1 else None)
                    if not inputs and not any(argument.assignment for argument in item.children):
                        self._refuse_call(written, value, item)
                        break
                    value, inputs = calls.field(scope, written.text, value, inputs or (), item), None
                elif item.kind == "list":
                    if not tensors.shape(value) and len(item.children) > 1:
                        break
                    if scope.is_unit(item) or (not tensors.shape(value) and not item.text[1:-1].strip().isdigit()):
                        value = self._in_unit(value, item)
                    else:
                        value = reduce(tensors.component, map(scope.value, item.children), value)
                elif atom.kind == "NUMBER":
                    raise Mistake(f"unexpected {item.text} after a number")
                elif item.kind == "PRIMES":
                    value = functions.differentiate(value, [_only_coordinate(scope, value)] * len(item.text))
                elif symbols := names.spelled(scope, item.text[1:]):
                    is_rate = self._last.kind == "group" and set(symbols) <= set(scope.symbols) - set(scope.space)
                    differentiate = functions.differentiate if is_rate else partial(names.subscripted, scope)
                    value = differentiate(value, symbols)
                else:
                    raise Mistake(f"the subscript {item.text} does not spell coordinates")
            self.index += 1
        return value

    def _in_unit(self, value: Value, node: Node) -> Value:
        with located(node.position):
            found = unit(node.text[node.text.index("[") + 1 : -1])
            return tensors.each(lambda entry: self.scope.quantity(entry, found), value)

    def _refuse_call(self, before: Node, value: Value, group: Node) -> None:
        """Refuse a bracket that would multiply, where it reads as well as a call."""
        scope, name, kind = self.scope, before.text, self.scope.kind(before.text)
        if self._last.kind == "NUMBER":
            return
        inner = group.children[0].only if len(group.children) == 1 else group
        is_number = inner.kind == "NUMBER" or (inner.kind == "signed" and inner.children[-1].only.kind == "NUMBER")
        is_name = self._last.kind in ("NAME", "PRIMES")
        varying = is_name and (names.varies(scope, name) if kind else name not in names.CONSTANTS) and kind != "local"
        is_argument = inner is group or is_number or (inner.kind == "NAME" and is_name)
        if kind and functions.builtin(name) and name.lower() not in special.NAMES:
            fix = f"write {name}*{group.text} for a product, or rename {name} to use the function"
            raise Mistake(f"{name} is declared here, so this can be read as a product or as the built-in function", fix)
        if varying or is_argument:
            fixes = [f"{name}*{group.text} for a product"] if len(group.children) == 1 else []
            if any(entry.free_symbols for entry in tensors.entries(value)) and kind in ("let", ""):
                fixes += [f"{name} alone for its value", f"{name}({scope.symbols[0]} = ...) for its value at a place"]
            elif kind == "let":
                fixes.append(f"let {name}(s) = ... to define a function")
            fix = "write " + ", or ".join(fixes or [f"{name} alone"])
            raise Mistake(f"{name} is not a function, but {name}{group.text} reads as a call", fix)

    def _repeat(self) -> int:
        """The whole number in `sin^2(x)` or `∇²u`, or 1."""
        if mark := self._take("SUPERSCRIPT"):
            count = _superscript(mark)
        elif self._take("POWER"):
            count = _number(self.scope, number) if (number := self._take("NUMBER")) else sp.S.Zero
        else:
            return 1
        if not count.is_Integer or not 0 < count <= limits.DERIVATIVE_ORDER:
            raise Mistake("a power on a function's name is a small whole number", "write asin(x), or sin(x)^p")
        return int(count)

    def _builtin(self, atom: Node, name: str) -> Value:
        is_scalar = name in functions.SCALAR or name in special.SEVERAL
        primes, repeat = (self._take("PRIMES"), self._repeat()) if is_scalar else (None, 1)
        if not (group := self._take("group")):
            raise Mistake(f"{atom.text} is a function, and needs brackets", f"write {name}(...), or declare the name")
        with located(atom.through(group).position):
            if primes and group.children and (name in special.SEVERAL or len(group.children) == 1):
                variable, (*orders, argument) = sp.Dummy(real=True), map(self.scope.scalar, group.children)
                general = functions.SCALAR.get(name, lambda z: special.apply(name, [*orders, z]))(variable)
                general = functions.differentiate(general, [variable] * len(primes.text))
                value = calculus.at(general.doit(), {variable: argument})
            else:
                value = functions.apply(self.scope, name, group.children)
            return self._postfix(atom, value if repeat == 1 else value**repeat)

    def _prefixed(self, atom: Node, name: str) -> Value:
        repeat = self._repeat()
        if name == "grad" and repeat % 2 == 0:
            name, repeat = "lap", repeat // 2
        if (repeat > 1 and name != "lap") or not self._next_is("NAME", "NABLA", "group", "list"):
            raise Mistake(f"expected a field or brackets after {atom.text}", "write grad(u), div(vel) or lap(u)")
        return self._operated(atom, [name] * repeat, self._operand())

    def _operated(self, atom: Node, operators: list[str], value: Value) -> Value:
        if self._next_is("POWER", "SUPERSCRIPT", *ATOMS):
            fix = f"write {operators[0]}(...) to show how far it reaches"
            raise atom.through(self.items[self.index]).error("the reach of this operator can be read two ways", fix)
        for name in operators:
            value = functions.operator(self.scope, name, value)
        return value


def _number(scope: Scope, node: Node) -> sp.Rational:
    text = node.text.partition("[")[0].rstrip()
    mantissa, letter, exponent = re.split("([eE]|$)", text, maxsplit=1)
    if exponent[:1] in ("+", "-") and scope.kind(letter):
        fix = f"write {mantissa}*10^({exponent}) or {mantissa}*{letter} {exponent[0]} {exponent[1:]}"
        raise Mistake(f"{node.text} can be read two ways, as {letter} is declared", fix)
    if len(text) > limits.DIGITS or abs(int(exponent or 0)) > limits.DIGITS:
        raise Mistake(f"this number is too large to hold exactly: the limit is {limits.DIGITS} digits")
    return sp.Rational(text)


def _advecting(group: Node) -> Node | None:
    """The velocity in `(vel·∇)`."""
    inner = group.children[0] if len(group.children) == 1 else group
    if inner.kind != "product" or [child.text for child in inner.children[-2:]] not in (["·", "∇"], ["*", "∇"]):
        return None
    return replace(inner, children=inner.children[:-2], end=inner.children[-3].end)


def _superscript(node: Node) -> sp.Integer:
    return sp.Integer(int(unicodedata.normalize("NFKC", node.text).replace("−", "-")))


def _only_coordinate(scope: Scope, value: Value) -> sp.Symbol:
    """The coordinate that a prime differentiates by."""
    candidates = [symbol(declaration.name) for declaration in scope.named("space", "time")]
    entries = sp.Tuple(*tensors.entries(value))
    if len(candidates) > 1:
        held = entries.free_symbols.union(*(field.args for field in entries.atoms(AppliedUndef)))
        candidates = [x for x in candidates if x in held]
    if len(candidates) != 1:
        raise Mistake("a prime needs a function of one coordinate", f"write a subscript, as in u_{scope.symbols[0]}")
    return candidates[0]
