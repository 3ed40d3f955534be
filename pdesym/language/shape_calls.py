"""The calls that make a shape, and the groups of a part."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import sympy as sp

from pdesym.geometry import sweeps
from pdesym.geometry.parts import Part, from_file
from pdesym.geometry.shapes import MAX_PRIMITIVES, Ball, Box, Polygon, Shape, Union, joined
from pdesym.language import tensors
from pdesym.language.diagnostics import Mistake, suggestion
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node

BASIC = {
    "box": "box(x = [0, 1], y = [0, 2])",
    "disk": "disk([0, 0], 1)",
    "ball": "ball([0, 0, 0], 1)",
    "polygon": "polygon([0, 0], [1, 0], [0, 1])",
    "mesh": 'mesh("part.stl")',
}
EXAMPLES = BASIC | {
    "ellipse": "ellipse([0, 0], [2, 1])",
    "cylinder": "cylinder([0, 0, 0], [0, 0, 2], 0.5)",
    "extrude": "extrude(profile, [0, 2])",
    "revolve": "revolve(profile)",
    "move": "move(hole, [1, 0])",
    "turn": "turn(hole, pi/6), or: turn(hole, pi/6, about = [1, 0])",
    "repeat": "repeat(hole, 5, [1, 0]), or round the origin: repeat(hole, 6, pi/3)",
}
"""A spec that takes a name beyond `BASIC` for a function of its own keeps it."""


def items(node: Node) -> tuple[Node, ...]:
    return node.only.children if node.only.kind in ("list", "group") else ()


def called(scope: Scope, name: str, arguments: Sequence[Node], shape: Callable[[Node, bool], Shape]) -> Shape | None:
    """None if the arguments do not fit. `shape` reads an argument, as a plane profile or not."""

    def point(node: Node) -> tuple[sp.Expr, ...]:
        if len(items(node)) > 1:
            return tuple(map(scope.constant, items(node)))
        return tuple(map(scope.plain, tensors.entries(scope.value(node))))

    def profile(node: Node) -> Shape:
        if (found := shape(node, True)).dimension != 2:
            raise node.error(f"{name} takes a plane shape, and this has {found.dimension} dimensions")
        return found

    def radians(node: Node) -> sp.Expr:
        if abs(float(angle := scope.constant(node))) > float(2 * sp.pi):
            raise node.error("this is more than a full turn", f"angles are in radians: ({node.text})*pi/180")
        return angle

    def turned(original: Shape, angle: sp.Expr, axis: list[Node], pairs: list[tuple[Node, Node]]) -> Shape:
        centre = point(pairs[0][1]) if pairs else (sp.S.Zero,) * original.dimension
        centred = sweeps.moved(original, tuple(-part for part in centre))
        return sweeps.moved(sweeps.turned(centred, angle, *map(point, axis)), centre)

    keys = [node.assignment[0].word for node in arguments if node.assignment]
    match name, [node for node in arguments if not node.assignment], [n.assignment for n in arguments if n.assignment]:
        case "disk" | "ball", [centre, radius], [] if name == "ball" or len(point(centre)) == 2:
            return Ball(point(centre), scope.constant(radius))
        case "polygon", [first, *others], []:
            return Polygon(tuple(map(point, arguments if others else items(first))))
        case "mesh", [file], pairs if keys in ([], ["scale"]):
            path, content = scope.read(file)
            return from_file(content, path, scope.constant(pairs[0][1]) if pairs else sp.S.One, scope.legacy_files)
        case "ellipse", [centre, radii], []:
            return sweeps.Ellipse(point(centre), point(radii))
        case "cylinder", [start, end, radius], []:
            return sweeps.cylinder(point(start), point(end), scope.constant(radius))
        case "extrude", [outline, span], [] if len(ends := point(span)) == 2:
            return sweeps.extruded(profile(outline), Box(((ends[0], ends[1]),)).ranges[0])
        case "revolve", [outline, *angle], [] if len(angle) < 2:
            return sweeps.revolved(profile(outline), *map(radians, angle))
        case "move", [original, step], []:
            return sweeps.moved(shape(original, len(point(step)) == 2), point(step))
        case "turn", [original, by, *axis], pairs if len(axis) < 2 and keys in ([], ["about"]):
            return turned(shape(original, False), radians(by), axis, pairs)
        case "repeat", [original, times, by, *axis], pairs if len(axis) < 2 and keys in ([], ["about"]):
            shift = point(by)
            copy, count = shape(original, len(shift) == 2), scope.constant(times)
            if not (count.is_Integer and count >= 1):
                raise times.error("the number of copies is a whole number, 1 or more")
            if count * len(copy.leaves) > MAX_PRIMITIVES:
                raise times.error(f"these are too many copies: a shape has at most {MAX_PRIMITIVES:,} parts")
            if len(shift) == 1 < copy.dimension:
                return joined(Union, [turned(copy, i * radians(by), axis, pairs) for i in range(count)])
            if not axis and not pairs:
                return joined(Union, [sweeps.moved(copy, tuple(i * part for part in shift)) for i in range(count)])
    return None


def group(whole: Shape, node: Node) -> Shape:
    """`part.hot`, where `whole` is the shape before the dot. A moved or turned part takes its groups along."""
    owner, name = node.children[0].text, node.children[1].text[1:].strip('"')
    if isinstance(whole, sweeps.Placed):
        return replace(whole, original=group(whole.original, node))  # type: ignore[arg-type]
    if not isinstance(whole, Part) or whole.group:
        raise Mistake(f"{owner} has no groups", 'only a part from a Gmsh or STEP file has: shape part = mesh("a.msh")')
    if name not in whole.groups:
        listed = f"its groups are: {', '.join(whole.groups[:40]) or 'none'}" + ", ..." * (len(whole.groups) > 40)
        raise Mistake(f"{whole.name} has no group named {name}", f"{suggestion(name, whole.groups)} {listed}".strip())
    return replace(whole, group=name)
