"""The built-in functions and operators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import sympy as sp

from pdesym.language import calculus, domain, exact, extrema, files, limits, special, tensors, where
from pdesym.language.diagnostics import Mistake
from pdesym.language.field_usage import fields_in, require_defined
from pdesym.language.normals import with_normal
from pdesym.language.scope import COORDINATES, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.problem.record import Place
from pdesym.symbolic.nodes import Opaque, SpaceIntegral

CIRCULAR = [stem + end for stem in ("sin", "cos", "tan", "cot", "sec", "csc") for end in ("", "h")]
PARTIAL = (sp.log, sp.asin, sp.acos, sp.acosh, sp.atanh, sp.asec, sp.acsc, sp.asech, sp.acoth)
"""The functions that, like roots, are not real everywhere."""


def _real(function: Callable[..., sp.Expr]) -> Callable[..., sp.Expr]:
    def checked(*arguments: sp.Expr) -> sp.Expr:
        if any(argument.has(sp.I) for argument in arguments):
            raise Mistake("this function takes real values only", "take re(...) or abs(...) first")
        return function(*arguments)

    return checked


def _modulus(value: sp.Expr) -> sp.Expr:
    real, imaginary = calculus.parts(value)
    return sp.Abs(real) if imaginary == 0 else sp.sqrt(real**2 + imaginary**2)


def _conjugate(value: sp.Expr) -> sp.Expr:
    real, imaginary = calculus.parts(value)
    return real - sp.I * imaginary


SCALAR: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    **{name: getattr(sp, name) for name in (*CIRCULAR, "log", "erf", "erfc")},
    **{prefix + name: getattr(sp, "a" + name) for name in CIRCULAR for prefix in ("a", "arc")},
    **{"ar" + name: getattr(sp, "a" + name) for name in CIRCULAR if name.endswith("h")},
    "ln": sp.log,
    "log10": lambda value: sp.log(value, 10),
    "exp": calculus.exponential,
    "sqrt": lambda value: calculus.power(value, sp.S.Half),
    "abs": _modulus,
    "sign": _real(sp.sign),
    "heaviside": _real(sp.Heaviside),
    "delta": _real(sp.DiracDelta),
    **special.PLAIN,
}
BY_COMPONENT: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "re": lambda value: calculus.parts(value)[0],
    "im": lambda value: calculus.parts(value)[1],
    "conj": _conjugate,
}
SEVERAL = {"min": _real(sp.Min), "max": _real(sp.Max), "atan2": _real(sp.atan2)}
ALGEBRA = {
    f.__name__: f for f in (tensors.transpose, tensors.trace, tensors.det, tensors.inv, tensors.eye, tensors.mises)
}
OPERATORS = ("grad", "div", "curl", "lap")
PRODUCTS = ("dot", "outer", "cross")
NAMES = (*SCALAR, *BY_COMPONENT, *SEVERAL, *ALGEBRA, *OPERATORS, *PRODUCTS, "diff", "integral", "sum", "exact", "table")
NAMES += tuple(special.SEVERAL)


def builtin(name: str) -> str:
    """The built-in function that a name spells, or nothing."""
    lower = name.lower()
    return lower if lower in NAMES and (lower == name or lower not in ("re", "im")) else ""


def apply(scope: Scope, name: str, nodes: Sequence[Node]) -> Value:
    if own := {"diff": _diff, "integral": _integral, "sum": _series, "table": files.tabulated}.get(name):
        return own(scope, nodes)
    if name in special.SEVERAL:
        return special.apply(name, [scope.scalar(node) for node in nodes])
    if name in ("min", "max"):
        if len(nodes) == 1:
            return extrema.extremum(scope, name, nodes[0])
        if not 2 <= len(nodes) <= 20:
            raise Mistake(f"{name} takes from 1 to 20 arguments")
    elif len(nodes) != (wanted := 2 if name in (*PRODUCTS, "atan2") else 1):
        fix = {"delta": "in two dimensions write delta(x - a)*delta(y - b)", "log": "write log(x)/log(2)"}.get(name, "")
        raise Mistake(f"{name} takes {wanted} argument{'s' * (wanted - 1)}, not {len(nodes)}", fix)
    if name in SEVERAL:
        return SEVERAL[name](*(limits.comparable(scope.scalar(node)) for node in nodes))
    values = [scope.value(node) for node in nodes]
    if name in PRODUCTS:
        return getattr(scope.frame, name)(*values)
    (value,) = values
    if name in OPERATORS:
        return operator(scope, name, value)
    if name in ALGEBRA:
        return ALGEBRA[name](value)
    if name == "exact":
        return tensors.each(lambda entry: exact.substituted(scope, entry), value)
    if name in BY_COMPONENT:
        return tensors.each(BY_COMPONENT[name], value)
    if name == "abs" and len(tensors.shape(value)) == 1:
        return sp.sqrt(sp.Add(*(part**2 for entry in value for part in calculus.parts(entry))))
    function, argument = SCALAR[name], tensors.scalar(value)
    return limits.bounded_constant(function(calculus.operand(argument, function) if function in PARTIAL else argument))


def operator(scope: Scope, name: str, value: Value) -> Value:
    if not scope.space:
        raise Mistake(f"{name} acts on the space coordinates, and there are none")
    if name != "grad" and symbol("r") in scope.space and not scope.lines("coordinates"):
        fix = "add the line `coordinates cylindrical`, or polar, spherical or cartesian"
        raise Mistake(f"{name} depends on the coordinate system, and r looks like a radius", fix)
    return getattr(scope.frame, name)(value)


def differentiate(value: Value, symbols: Sequence[sp.Symbol]) -> Value:
    if len(symbols) > limits.DERIVATIVE_ORDER:
        raise Mistake(f"this derivative's order is past the limit of {limits.DERIVATIVE_ORDER}")
    for x in symbols:
        value = tensors.each(lambda entry, x=x: limits.bounded(calculus.derivative(entry, x)), value)  # type: ignore[misc]
    return value


def _diff(scope: Scope, nodes: Sequence[Node]) -> Value:
    if len(nodes) < 2:
        raise Mistake("diff takes an expression and a coordinate", "as in diff(u, x) or diff(u, x, 2)")
    if len(nodes) == 3 and (order := scope.scalar(nodes[2])).is_number and not order.is_integer:
        return _caputo(scope, scope.value(nodes[0]), nodes[1], scope.constant(nodes[2]))
    symbols: list[sp.Symbol] = []
    may_count = False
    for node in nodes[1:]:
        item = scope.scalar(node)
        if item.is_Symbol and scope.kind(node.word) in (*COORDINATES, "local"):
            symbols.append(item)
        elif may_count and item.is_Integer and item >= 0:
            symbols[-1:] = symbols[-1:] * min(int(item), limits.DERIVATIVE_ORDER + 1)
        else:
            raise node.error("expected a coordinate, or after one a constant order", "as in diff(u, x, 2)")
        may_count = bool(item.is_Symbol)
    return differentiate(scope.value(nodes[0]), symbols)


def _caputo(scope: Scope, value: Value, node: Node, order: sp.Expr) -> Value:
    """As the integral that defines it, from the start of time."""
    time = domain.geometry(scope).time
    if not time or scope.scalar(node) != time.symbol:
        raise node.error("only time takes a fractional derivative", "write one in space as its integral")
    if order <= 0 or not time.low.is_finite:
        raise Mistake("a fractional derivative needs a positive order and a finite start", "as in diff(u, t, 1/2)")
    t, s, whole = time.symbol, _fresh(scope, "s", set()), int(sp.ceiling(order))
    kernel = (t - s) ** (whole - order - 1) / sp.gamma(whole - order)

    def integrated(entry: sp.Expr) -> sp.Expr:
        return calculus.line_integral(calculus.at(entry, {t: s}) * kernel, s, time.low, t)

    return tensors.each(integrated, differentiate(value, [t] * whole))


def _fresh(scope: Scope, name: str, hidden: set[str]) -> sp.Symbol:
    """A variable to integrate over, that no name in use stands for. The `hidden` local names are out of use."""
    values = [entry for key, value in scope.local.items() if key not in hidden for entry in tensors.entries(value)]
    taken = {str(x) for entry in values for x in entry.free_symbols} | set(scope.declared)
    return symbol(next(fresh for n in count() if (fresh := f"{name}{n or ''}") not in taken))


def _series(scope: Scope, nodes: Sequence[Node]) -> Value:
    if len(nodes) != 4 or not nodes[1].word:
        raise Mistake("these are not the arguments of sum", "for example: sum(sin(k*x)/k, k, 1, 5)")
    first, last = map(scope.constant, nodes[2:])
    if not (first.is_Integer and last.is_Integer and first <= last):
        raise nodes[2].through(nodes[3]).error("the limits of a sum are whole numbers, the lower one first")
    scope.repeat(int(last - first) + 1)
    terms = []
    for index in range(first, last + 1):
        with scope.binding({**scope.local, nodes[1].word: sp.Integer(index)}, scope.function):
            terms.append(scope.value(nodes[0]))
    return tensors.combine(sp.Add, tensors.aligned(terms))


def _integral(scope: Scope, nodes: Sequence[Node]) -> Value:
    if len(nodes) == 1:
        body, *qualifiers = nodes[0].children if nodes[0].kind == "qualified" else nodes
        return tensors.each(lambda entry: _over_space(scope, entry, qualifiers), scope.value(body))
    if len(nodes) != 4 or not nodes[1].word:
        raise Mistake("these are not the arguments of integral", "write integral(expr), or integral(expr, s, a, b)")
    name, (low, high) = nodes[1].word, map(scope.extended, nodes[2:])
    if low.has(sp.I) or high.has(sp.I):
        raise Mistake("the limits of an integral are real")
    variable = symbol(name) if scope.kind(name) in COORDINATES else _fresh(scope, name, {name})
    outer, scope.integrating = scope.integrating, scope.integrating | {variable}
    try:
        with scope.binding({**scope.local, name: variable}, scope.function):
            value = scope.value(nodes[0])
    finally:
        scope.integrating = outer
    return tensors.each(lambda entry: calculus.line_integral(entry, variable, low, high), value)


def _over_space(scope: Scope, body: sp.Expr, qualifiers: Sequence[Node]) -> sp.Expr:
    if not scope.space:
        raise Mistake("integral(expr) is over space, and there is none", "give limits: integral(expr, t, a, b)")
    selection = where.Selection(scope, fields_in(scope, body))
    places = list(dict.fromkeys(filter(None, map(selection.resolved, selection.qualified(qualifiers)))))
    if not places:
        raise Mistake("this integral selects no point of the domain")
    terms = []
    for place in places:
        if not place.predicate.free_symbols <= set(scope.space):
            raise Mistake("an integral's place is narrowed by space coordinates only", "use integral(expr, t, a, b)")
        require_defined(scope, body, place)
        within = replace(place, fixed_coordinates=tuple((x, at) for x, at in place.fixed.items() if x in scope.space))
        weighted = with_normal(scope, body, place) * scope.frame.element(within.fixed)
        node = SpaceIntegral(sp.S.One, sp.Tuple(*scope.space), Opaque(within))
        elsewhere = {x: value for x, value in place.fixed_coordinates if x not in scope.space}
        terms.append(calculus.at(calculus.by_parts(node.with_body, weighted), elsewhere))
    return sp.Add(*terms)


def restricted(scope: Scope, value: Value, fixed: dict[sp.Symbol, sp.Expr]) -> Value:
    """A value where some coordinates are given. A field is only taken at points that it is defined on."""
    constant = {x: domain.in_range(scope, x, at) for x, at in fixed.items() if domain.is_fixed(scope, x, at)}

    def restrict(entry: sp.Expr) -> sp.Expr:
        fields = fields_in(scope, entry)
        selection = where.Selection(scope, fields)
        place = Place(domain.ordered(scope, constant))
        if constant and fields and not selection.resolved(place):
            point = ", ".join(f"{x} = {at}" for x, at in place.fixed_coordinates)
            raise Mistake(f"{point} is outside the domain" + f" of {fields[0].name}" * bool(selection.regions))
        return calculus.at(entry, fixed | constant)

    return tensors.each(restrict, value)
