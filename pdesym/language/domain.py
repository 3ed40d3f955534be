"""Shapes, the ranges of the coordinates, and the fields that live on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import sympy as sp

from pdesym.geometry.shapes import Box, Difference, Intersection, Shape, Union, joined
from pdesym.geometry.solid import Primitive
from pdesym.language import ranges
from pdesym.language.diagnostics import Mistake, located, suggestion
from pdesym.language.ranges import Range
from pdesym.language.scope import COORDINATES, KINDS, Declaration, Scope, symbol
from pdesym.language.shape_calls import BASIC, EXAMPLES, called, group
from pdesym.language.syntax import Node
from pdesym.problem.places import is_empty
from pdesym.problem.record import Coordinate, Field, Place, Problem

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
        given[symbol(key.word)] = ranges.constant(scope, value)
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
    _require_constant([coordinate])
    return coordinate.low, coordinate.high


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
            ends = list(outline.bounds)
        else:
            ends = ranges.each(scope, node, len(members))
        for member, (low, high) in zip(members, ends):
            coordinates.append(Coordinate(symbol(member.name), member.kind, low, high, member.node.position))  # type: ignore[arg-type]
    outline = None if isinstance(outline, Box) else outline
    problem = Problem(ranges.windowed(scope, coordinates), (), (), outline, scope.system, scope.frame.measure)
    if place and outline and is_empty(problem, Place()):
        raise place.error("this shape is empty")
    _check_curvilinear(scope, problem)
    return problem


def _check_curvilinear(scope: Scope, problem: Problem) -> None:
    if problem.system == "cartesian":
        return
    radius, *others = problem.space
    if problem.bounds[0, 0] < 0:
        raise Mistake(f"the radius {radius.name} cannot be negative").at(radius.position)
    polar = others[0] if problem.system == "spherical" and others else None
    if polar and not 0 <= problem.bounds[0, 1] < problem.bounds[1, 1] <= float(sp.pi):
        fix = "declare the radius, then the angle from the pole, then the angle round the axis"
        raise Mistake(f"the polar angle {polar.name} must lie within [0, pi]", fix).at(polar.position)
    if problem.shape and set(scope.frame.scales[: problem.shape.dimension]) != {1}:
        message = "a shape cannot span an angle: use cartesian coordinates, or ranges"
        raise Mistake(message, unsupported=True).at(radius.position)


def region(scope: Scope, node: Node) -> Shape | None:
    """A part of the domain, or None for all of it."""
    if scope.is_word(node.unbracketed, "domain"):
        return None
    result = shape(scope, node)
    _require_constant(geometry(scope).coordinates[: result.dimension])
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


def _require_constant(coordinates: Sequence[Coordinate]) -> None:
    for c in (c for c in coordinates if c.window):
        fix = "use inequalities, as in (if x < 1 then a else b), or give each part a coordinate of its own"
        raise Mistake(f"a shape cannot span {c.name}, whose range is infinite or moves", fix, unsupported=True)


def bounding_box(scope: Scope) -> Box:
    _require_constant(geometry(scope).space)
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
    return ranges.within(coordinate, scope.plain(value, x))


def is_fixed(scope: Scope, x: sp.Symbol, value: sp.Expr) -> bool:
    """Whether a value of a coordinate names a place: a constant, or an end of its range."""
    ends = [(c.low, c.high) for c in geometry(scope).coordinates if c.symbol == x]
    return bool(value.is_number) or any(scope.plain(value) in pair for pair in ends)


def ordered(scope: Scope, fixed: Mapping[sp.Symbol, sp.Expr]) -> tuple[tuple[sp.Symbol, sp.Expr], ...]:
    return tuple((x, fixed[x]) for x in scope.symbols if x in fixed)
