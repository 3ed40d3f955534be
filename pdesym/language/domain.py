"""Shapes, the ranges of the coordinates, and the fields that live on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby

import sympy as sp

from pdesym.geometry.shapes import Box, Difference, Intersection, Shape, Union, joined
from pdesym.geometry.solid import Primitive
from pdesym.language import tensors
from pdesym.language.diagnostics import Mistake, located, suggestion
from pdesym.language.scope import COORDINATES, KINDS, Declaration, Scope, symbol
from pdesym.language.shape_calls import BASIC, EXAMPLES, called, group, items
from pdesym.language.syntax import Node
from pdesym.problem.places import is_empty
from pdesym.problem.record import Coordinate, Field, Place, Problem

Range = tuple[sp.Expr, sp.Expr]
COMBINATIONS: dict[str, Callable[[Shape, Shape], Shape]] = {"+": Union, "-": Difference, "&": Intersection}
LONG_RUN = 16
"""So many operands of one operator are joined first. Fewer stay as written, and are printed so."""


def is_shape(scope: Scope, node: Node) -> bool:
    node = node.unbracketed
    if node.kind == "sum":
        return is_shape(scope, node.children[0])
    if node.kind != "juxtaposition" or node.children[0].kind != "NAME":
        return node.only.kind == "part"
    name = node.children[0].text
    is_call = len(node.children) == 2 and name.lower() in (BASIC if scope.kind(name) else EXAMPLES)
    return scope.kind(name) == "shape" or is_call or scope.is_word(node, "domain")


def shape(scope: Scope, node: Node, is_plane: bool = False) -> Shape:
    """A shape with an inside. In one that `is_plane`, a box spans no more than two coordinates unless it names more."""
    result = side_or_shape(scope, node, is_plane)
    if isinstance(result, Primitive) and result.is_side:
        raise node.error(f"{node.text} is a piece of boundary, and has no inside", f"write: on {node.text}")
    return result


def side_or_shape(scope: Scope, node: Node, is_plane: bool = False) -> Shape:
    node = node.unbracketed
    with located(node.position):
        if node.kind == "sum":
            return _combination(scope, node, is_plane)
        if node.only.kind == "part":
            scope.used.add(owner := node.only.children[0].text)
            if scope.kind(owner) != "shape":
                raise Mistake(f"{owner} is not a shape")
            return group(named_shape(scope, scope.declared[owner]), node.only)
        if scope.kind(node.word) == "shape":
            scope.used.add(node.word)
            return named_shape(scope, scope.declared[node.word], is_plane)
        if scope.is_word(node, "domain"):
            return geometry(scope).shape or bounding_box(scope)
        if node.word in scope.declared:
            raise Mistake(f"expected a shape, but {node.word} is {KINDS[scope.declared[node.word].kind]}")
        if node.word:
            known = [*(other.name for other in scope.named("shape")), "boundary", "rest", "domain"]
            raise Mistake(f"undeclared shape {node.word}", suggestion(node.word, set(known) - {node.word}))
        if [child.kind for child in node.children] != ["NAME", "group"] or not is_shape(scope, node):
            raise Mistake("expected a shape", "such as " + ", ".join(BASIC.values()))
        name, arguments = node.children[0].text.lower(), node.children[1].children
        if name == "box":
            result = _box(scope, arguments, is_plane)
        else:
            keeps = is_plane and name not in ("extrude", "revolve")
            result = called(scope, name, arguments, lambda part, is_profile: shape(scope, part, is_profile or keeps))
        if result is None:
            raise Mistake(f"these are not the arguments of {name}", f"for example: {EXAMPLES.get(name, BASIC['box'])}")
        if result.dimension > len(scope.space):
            raise Mistake(f"this shape has {result.dimension} dimensions, but the space has {len(scope.space)}")
        return result


def _combination(scope: Scope, node: Node, is_plane: bool) -> Shape:
    operators = [operator.text for operator in node.children[1::2]]
    if "&" in operators and set(operators) != {"&"}:
        raise Mistake("& beside + or - can be read two ways", "add brackets: (a - b) & c, or a - (b & c)")
    parts = [shape(scope, child, is_plane) for child in node.children[::2]]
    if not is_plane and {part.dimension for part in parts} == {2, 3}:
        return _combination(scope, node, True)
    result = parts[0]
    for operator, pairs in groupby(zip(operators, parts[1:]), key=lambda pair: pair[0]):
        run = [part for _, part in pairs]
        for part in run if len(run) < LONG_RUN else [joined(Intersection if operator == "&" else Union, run)]:
            result = COMBINATIONS[operator](result, part)
    return result


def named_shape(scope: Scope, declaration: Declaration, is_plane: bool = False) -> Shape:
    body, key = declaration.body or declaration.node, f"{'plane' if is_plane else 'shape'} {declaration.name}"
    return scope.once(key, declaration.name, declaration.node, lambda: side_or_shape(scope, body, is_plane))


def _box(scope: Scope, arguments: tuple[Node, ...], is_plane: bool) -> Shape | None:
    pairs = [pair for argument in arguments if (pair := argument.assignment)]
    if not arguments or len(pairs) != len(arguments):
        return None
    given: dict[sp.Symbol, Range] = {}
    for key, value in pairs:
        if scope.kind(key.word) != "space" or symbol(key.word) in given:
            raise key.error(f"a box names each of its space coordinates once, and {key.word} does not fit")
        given[symbol(key.word)] = _interval(scope, value)
    spanned = scope.space[:2] if is_plane and set(given) <= set(scope.space[:2]) else _spanned(scope, given)
    return Box(tuple(given.get(x) or _plain_range(scope, x) for x in spanned))


def _spanned(scope: Scope, given: Mapping[sp.Symbol, Range]) -> tuple[sp.Symbol, ...]:
    """A box runs the whole way along the coordinates that it does not name."""
    shaped = [d for d in scope.named("space") if d.body and is_shape(scope, d.body)]
    return scope.space[: max(len(shaped) or len(scope.space), *(scope.space.index(x) + 1 for x in given))]


def _plain_range(scope: Scope, x: sp.Symbol) -> Range:
    if scope.is_pending("geometry") and is_shape(scope, scope.declared[x.name].body or scope.declared[x.name].node):
        raise Mistake(f"this box needs a range for {x}")
    coordinate = geometry(scope).coordinates[scope.symbols.index(x)]
    return coordinate.low, coordinate.high


def _interval(scope: Scope, node: Node) -> Range:
    if len(items(node)) == 2:
        low, high = map(scope.constant, items(node))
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
