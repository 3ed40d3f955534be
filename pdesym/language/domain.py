"""Shapes, the ranges of the coordinates, and the fields that live on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce

import sympy as sp

from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Polyhedron, Shape, Union
from pdesym.language import tensors
from pdesym.language.diagnostics import Mistake, located, suggestion
from pdesym.language.scope import COORDINATES, KINDS, Declaration, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.problem.places import is_empty
from pdesym.problem.record import Coordinate, Field, Place, Problem

Range = tuple[sp.Expr, sp.Expr]
COMBINATIONS: dict[str, Callable[[Shape, Shape], Shape]] = {"+": Union, "-": Difference, "&": Intersection}
PRIMITIVES = {
    "box": "box(x = [0, 1], y = [0, 2])",
    "disk": "disk([0, 0], 1)",
    "ball": "ball([0, 0, 0], 1)",
    "polygon": "polygon([0, 0], [1, 0], [0, 1])",
    "mesh": 'mesh("part.stl")',
}


def is_shape(scope: Scope, node: Node) -> bool:
    node = node.unbracketed
    if node.kind == "sum":
        return is_shape(scope, node.children[0])
    if node.kind != "juxtaposition" or node.children[0].kind != "NAME":
        return False
    name = node.children[0].text
    is_primitive = len(node.children) == 2 and name.lower() in PRIMITIVES
    return scope.kind(name) == "shape" or is_primitive or scope.is_word(node, "domain")


def shape(scope: Scope, node: Node) -> Shape:
    node = node.unbracketed
    with located(node.position):
        if node.kind == "sum":
            operators = [operator.text for operator in node.children[1::2]]
            if "&" in operators and set(operators) != {"&"}:
                raise Mistake("& beside + or - can be read two ways", "add brackets: (a - b) & c, or a - (b & c)")
            pairs = zip(operators, node.children[2::2])
            first = shape(scope, node.children[0])
            return reduce(lambda left, pair: COMBINATIONS[pair[0]](left, shape(scope, pair[1])), pairs, first)
        if scope.kind(node.word) == "shape":
            scope.used.add(node.word)
            return named_shape(scope, scope.declared[node.word])
        if scope.is_word(node, "domain"):
            return geometry(scope).shape or bounding_box(scope)
        if node.word in scope.declared:
            raise Mistake(f"expected a shape, but {node.word} is {KINDS[scope.declared[node.word].kind]}")
        if node.word:
            known = [*(other.name for other in scope.named("shape")), "boundary", "rest", "domain"]
            raise Mistake(f"undeclared shape {node.word}", suggestion(node.word, set(known) - {node.word}))
        if [child.kind for child in node.children] != ["NAME", "group"] or not is_shape(scope, node):
            raise Mistake("expected a shape", "such as " + ", ".join(PRIMITIVES.values()))
        result = _primitive(scope, node.children[0].text.lower(), node.children[1].children)
        if result.dimension > len(scope.space):
            raise Mistake(f"this shape has {result.dimension} dimensions, but the space has {len(scope.space)}")
        return result


def named_shape(scope: Scope, declaration: Declaration) -> Shape:
    body = declaration.body or declaration.node
    return scope.once(f"shape {declaration.name}", declaration.name, declaration.node, lambda: shape(scope, body))


def _primitive(scope: Scope, name: str, arguments: tuple[Node, ...]) -> Shape:
    def point(node: Node) -> tuple[sp.Expr, ...]:
        if len(items := _items(node)) > 1:
            return tuple(map(scope.constant, items))
        return tuple(tensors.entries(scope.value(node)))

    pairs = [pair for argument in arguments if (pair := argument.assignment)]
    if name in ("disk", "ball") and len(arguments) == 2 and not pairs:
        centre = point(arguments[0])
        if name == "ball" or len(centre) == 2:
            return Ball(centre, scope.constant(arguments[1]))
    if name == "polygon" and arguments and not pairs:
        return Polygon(tuple(map(point, arguments if len(arguments) > 1 else _items(arguments[0]))))
    if name == "mesh" and len(arguments) == 1:
        path, content = scope.read(arguments[0])
        return Polyhedron(content, path, scope.legacy_files)
    if name == "box" and arguments and len(pairs) == len(arguments):
        given: dict[sp.Symbol, Range] = {}
        for key, value in pairs:
            if scope.kind(key.word) != "space" or symbol(key.word) in given:
                raise key.error(f"a box names each of its space coordinates once, and {key.word} does not fit")
            given[symbol(key.word)] = _interval(scope, value)
        return Box(tuple(given.get(x) or _plain_range(scope, x) for x in _spanned(scope, given)))
    raise Mistake(f"these are not the arguments of {name}", f"for example: {PRIMITIVES.get(name, PRIMITIVES['box'])}")


def _spanned(scope: Scope, given: Mapping[sp.Symbol, Range]) -> tuple[sp.Symbol, ...]:
    """A box runs the whole way along the coordinates that it does not name."""
    shaped = [d for d in scope.named("space") if d.body and is_shape(scope, d.body)]
    return scope.space[: max(len(shaped) or len(scope.space), *(scope.space.index(x) + 1 for x in given))]


def _plain_range(scope: Scope, x: sp.Symbol) -> Range:
    if scope.is_pending("geometry") and is_shape(scope, scope.declared[x.name].body or scope.declared[x.name].node):
        raise Mistake(f"this box needs a range for {x}")
    coordinate = geometry(scope).coordinates[scope.symbols.index(x)]
    return coordinate.low, coordinate.high


def _items(node: Node) -> tuple[Node, ...]:
    return node.only.children if node.only.kind in ("list", "group") else ()


def _interval(scope: Scope, node: Node) -> Range:
    if len(_items(node)) == 2:
        low, high = map(scope.constant, _items(node))
    else:
        ends = scope.value(node) if scope.kind(node.word) == "let" else None
        if tensors.shape(ends) != (2,) or not all(end.is_number and end.is_real for end in tensors.entries(ends)):
            fix = suggestion(node.word, (other.name for other in scope.named("shape")))
            raise node.error("expected a range such as [0, 1], or a shape", fix)
        low, high = tensors.entries(ends)
    if not float(low) < float(high):
        raise node.error(f"the range {node.text} is empty", "write the lower end first")
    return low, high


def _ranges(scope: Scope, node: Node, count: int) -> list[Range]:
    """One range for all the names before `in`, or one each, as in [0, 1] × [0, 2]."""
    if node.kind == "product" and len(node.children) == 2 * count - 1 and "/" not in node.children[1].text:
        return [_interval(scope, factor) for factor in node.children[::2]]
    powers = (f"^{count}", str(count).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")))
    if node.kind == "juxtaposition" and "".join(item.text for item in node.children[1:]) in powers:
        node = node.children[0]
    return [_interval(scope, node)] * count


def geometry(scope: Scope) -> Problem:
    """The problem so far as its domain goes."""
    return scope.once("geometry", "the domain", scope.named(*COORDINATES)[0].node, lambda: _geometry(scope))


def _geometry(scope: Scope) -> Problem:
    groups: dict[Node, list[Declaration]] = {}
    for declaration in (scope.declared[x.name] for x in scope.symbols):
        groups.setdefault(declaration.body or declaration.node, []).append(declaration)
    coordinates: list[Coordinate] = []
    outline, place = None, None
    for node, members in groups.items():
        if members[0].kind == "space" and is_shape(scope, node):
            outline, place = shape(scope, node), node
            if coordinates:
                raise node.error("only the first space coordinates can lie on a shape", "declare these first")
            if outline.dimension != len(members):
                raise node.error(f"this shape has {outline.dimension} dimensions, for {len(members)} coordinates")
            ranges = list(outline.bounds)
        else:
            ranges = _ranges(scope, node, len(members))
        for member, (low, high) in zip(members, ranges):
            coordinates.append(Coordinate(symbol(member.name), member.kind, low, high, member.node.position))  # type: ignore[arg-type]
    outline = None if isinstance(outline, Box) else outline
    problem = Problem(tuple(coordinates), (), (), outline, scope.system, scope.frame.measure)
    if place and outline and is_empty(problem, Place()):
        raise place.error("this shape is empty")
    _check_curvilinear(scope, problem)
    return problem


def _check_curvilinear(scope: Scope, problem: Problem) -> None:
    if problem.system == "cartesian":
        return
    radius, *others = problem.space
    if radius.low < 0:
        raise Mistake(f"the radius {radius.name} cannot be negative").at(radius.position)
    polar = others[0] if problem.system == "spherical" and others else None
    if polar and not 0 <= float(polar.low) < float(polar.high) <= float(sp.pi):
        fix = "declare the radius, then the angle from the pole, then the angle round the axis"
        raise Mistake(f"the polar angle {polar.name} must lie within [0, pi]", fix).at(polar.position)
    if problem.shape and set(scope.frame.scales[: problem.shape.dimension]) != {1}:
        message = "a shape cannot span an angle: use cartesian coordinates, or ranges"
        raise Mistake(message, unsupported=True).at(radius.position)


def region(scope: Scope, node: Node) -> Shape | None:
    """A part of the domain, or None for all of it."""
    result = shape(scope, node)
    if result == (geometry(scope).shape or bounding_box(scope)):
        return None
    if is_empty(geometry(scope), Place(inside=result)):
        raise node.error(f"{node.text} is empty, or lies outside the domain")
    return result


def _clipped(scope: Scope, part: Shape) -> Shape:
    """A region without what sticks out of the domain, so that its boundary includes the domain's."""
    problem = geometry(scope)
    whole = problem.shape or Box(bounding_box(scope).ranges[: part.dimension])
    if whole.dimension != part.dimension:
        return part
    if isinstance(part, Box) and isinstance(whole, Box):
        return Box(Intersection(part, whole).bounds)
    coordinates = (replace(c, low=low, high=high) for c, (low, high) in zip(problem.coordinates, part.bounds))
    beyond = Problem(tuple(coordinates), (), (), Difference(part, whole))
    return part if is_empty(beyond, Place()) else Intersection(part, whole)


def bounding_box(scope: Scope) -> Box:
    return Box(tuple((c.low, c.high) for c in geometry(scope).space))


def arguments(scope: Scope, declaration: Declaration) -> tuple[sp.Symbol, ...]:
    for name in declaration.parameters or ():
        if name not in scope.declared or scope.declared[name].kind not in COORDINATES:
            fix = suggestion(name, map(str, scope.symbols))
            raise declaration.node.error(f"the arguments of a field are coordinates, and {name} is not one", fix)
    return tuple(map(symbol, declaration.parameters)) if declaration.parameters else scope.symbols


def fields(scope: Scope) -> dict[str, Field]:
    """The real fields by name, as yet with nothing periodic."""

    def record(declaration: Declaration) -> Field:
        name, inputs = declaration.name, arguments(scope, declaration)
        part = region(scope, declaration.body) if declaration.body else None
        part = part and _clipped(scope, part)
        whole = name[:-3] if declaration.kind == "part" else None
        return Field(name, inputs, part, (), whole, declaration.node.position)

    real = scope.named("field", "part")
    return scope.once("fields", "the fields", real[0].node, lambda: {d.name: record(d) for d in real})


def in_range(scope: Scope, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """A value of a coordinate, checked against its range. Another spelling of an end becomes that end."""
    coordinate = geometry(scope).coordinates[scope.symbols.index(x)]
    low, high = coordinate.low, coordinate.high
    share = ((value - low) / (high - low)).evalf(40)
    if not share.is_Number:
        raise Mistake(f"{x} cannot take the value {value}, which is not real")
    if abs(share) < 1e-30 or abs(share - 1) < 1e-30:
        return low if share < 0.5 else high
    if not 0 < share < 1:
        shown = [f"{float(number):.12g}" for number in (value, low, high)]
        raise Mistake(f"{x} = {shown[0]} is outside the domain, where {x} is in [{shown[1]}, {shown[2]}]")
    return value


def ordered(scope: Scope, fixed: Mapping[sp.Symbol, sp.Expr]) -> tuple[tuple[sp.Symbol, sp.Expr], ...]:
    return tuple((x, fixed[x]) for x in scope.symbols if x in fixed)
