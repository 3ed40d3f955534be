"""A field taken at a place, and a `let` function applied to its arguments."""

from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.language import calculus, functions, names, tensors
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.scope import COORDINATES, Declaration, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.symbolic.nodes import outside_nonlocal_terms


def field(scope: Scope, written: str, value: Value, inputs: Sequence[sp.Symbol], group: Node) -> Value:
    """`u(0, t)`, or `expr(x = 0)`. The params may be left out together."""
    pairs = [pair for argument in group.children if (pair := argument.assignment)]
    signature = f"{written}({', '.join(map(str, inputs))})"
    product = f"write {written}*{group.text} for a product" if len(group.children) == 1 and not pairs else ""
    if len(pairs) == len(group.children) > 0:
        for key, _ in pairs:
            kind = scope.declared[key.word].kind if key.word in scope.declared else ""
            if kind not in COORDINATES or (inputs and symbol(key.word) not in inputs):
                raise key.error(f"{key.word} is not a coordinate that {written} depends on")
        given = {symbol(key.word): node for key, node in pairs}
        if len(given) < len(pairs):
            raise Mistake("a coordinate is given twice in these arguments")
    elif pairs:
        raise Mistake("name all of the arguments or none", f"as in {written}({pairs[0][0].text} = {pairs[0][1].text})")
    elif len(group.children) == len(plain := [x for x in inputs if scope.declared[x.name].kind != "param"]):
        given = dict(zip(plain, group.children))
    elif len(group.children) != len(inputs):
        named = f"name the coordinate, as in {written}({inputs[0]} = 0)"
        fix = f"{product}, or {named}" if product else f"give them all, or {named}"
        raise Mistake(f"the arguments are {signature}, but {len(group.children)} are given here", fix)
    else:
        given = dict(zip(inputs, group.children))
    fixed = {x: scope.extended(node) for x, node in given.items()}
    for x, at in fixed.items():
        if at != x and at in scope.symbols and not pairs and given[x].word not in scope.local:
            raise given[x].error(f"the arguments are in the order {signature}, so {at} stands where {x} belongs")
    return _taken(scope, value, fixed, product)


def shared_arguments(value: Value) -> tuple[sp.Symbol, ...] | None:
    """The arguments of an expression such as `-k*u_x` or `[u, v]`: those of its fields, if all have the same."""
    found = {f.args for entry in tensors.entries(value) for f in outside_nonlocal_terms(entry, AppliedUndef)}
    return found.pop() if len(found) == 1 else None


def _taken(scope: Scope, value: Value, fixed: dict[sp.Symbol, sp.Expr], fix: str = "") -> Value:
    fixed = {x: at for x, at in fixed.items() if at != x}
    if not fixed or not any(entry.has(AppliedUndef) for entry in tensors.entries(value)):
        return tensors.each(lambda entry: calculus.at(entry, fixed), value)
    for x, at in fixed.items():
        sought = outside_nonlocal_terms(at, AppliedUndef)
        if any(x in f.args or not {*f.args}.isdisjoint(scope.space) for f in sought):
            raise Mistake(f"the argument for {x} cannot hold a field that varies along {x}, or in space", fix)
        if at.has(sp.I):
            raise Mistake(f"the argument for {x} must be real", fix)
        if not (at.free_symbols.isdisjoint(scope.space) or scope.integrating & at.free_symbols):
            message = f"the argument for {x} varies in space, so it must be {x} itself or the variable of an integral"
            raise Mistake(message, fix, unsupported=True)
    return functions.restricted(scope, value, fixed)


def function(
    scope: Scope, declaration: Declaration, subscript: tuple[sp.Symbol, ...], primes: int, group: Node | None
) -> Value:
    """`g(a)`, `g'(a)` or `f_x(0, t)`. A parameter named after a coordinate is that coordinate within the body."""
    name, parameters = declaration.name, declaration.parameters or ()
    own = {p: symbol(p) for p in parameters if p in scope.declared and scope.declared[p].kind in COORDINATES}
    signature = f"{name}({', '.join(parameters)})"
    if group is None and len(own) < len(parameters):
        raise Mistake(f"{name} is a function, and needs its arguments", f"write {signature}")
    if group and len(group.children) != len(parameters):
        raise Mistake(f"the arguments are {signature}, but {len(group.children)} are given here")
    if primes and len(parameters) > 1:
        raise Mistake("a prime needs a function of one argument", "write diff(expr, x)")
    arguments = dict(zip(parameters, map(scope.value, group.children))) if group else dict(own)
    with located((group or declaration.node).position):
        fixed = {own[p]: tensors.scalar(arguments[p]) for p in own if tensors.scalar(arguments[p]) != own[p]}
    is_staged = bool(fixed or subscript or primes)
    scalars = [p for p in parameters if is_staged and p not in own and not tensors.shape(arguments[p])]
    placeholders = {p: sp.Dummy(real=True) for p in scalars}
    inputs = list((arguments | own | placeholders).values())
    value = scope.call(declaration, inputs)
    if subscript:
        value = names.subscripted(scope, value, subscript)
    if primes:
        value = functions.differentiate(value, [tensors.scalar(inputs[0])] * primes)
    value = _taken(scope, value, fixed)
    actual = {placeholder: arguments[p] for p, placeholder in placeholders.items()}
    return tensors.each(lambda entry: _put(entry, actual), value) if actual else value


def _put(expression: sp.Expr, actual: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Replace placeholders. A derivative by one must be carried out first."""

    def is_by_placeholder(node: sp.Basic) -> bool:
        return isinstance(node, sp.Derivative) and not actual.keys().isdisjoint(node.variables)

    return calculus.replaced(expression.replace(is_by_placeholder, lambda node: node.doit()), actual.get)
