"""The calls that make a shape, and the groups of a part."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import sympy as sp

from pdesym.geometry import sweeps
from pdesym.geometry.parts import Part, from_file
from pdesym.geometry.shapes import MAX_PRIMITIVES, Ball, Box, Polygon, Shape, Union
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
    "turn": "turn(hole, pi/6)",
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
        return tuple(tensors.entries(scope.value(node)))

    def profile(node: Node) -> Shape:
        if (found := shape(node, True)).dimension != 2:
            raise node.error(f"{name} takes a plane shape, and this has {found.dimension} dimensions")
        return found

    match name, [node for node in arguments if not node.assignment], [n.assignment for n in arguments if n.assignment]:
        case "disk" | "ball", [centre, radius], [] if name == "ball" or len(point(centre)) == 2:
            return Ball(point(centre), scope.constant(radius))
        case "polygon", [first, *others], []:
            return Polygon(tuple(map(point, arguments if others else items(first))))
        case "mesh", [file], pairs if [key.word for key, _ in pairs] in ([], ["scale"]):
            path, content = scope.read(file)
            return from_file(content, path, scope.constant(pairs[0][1]) if pairs else sp.S.One, scope.legacy_files)
        case "ellipse", [centre, radii], []:
            return sweeps.Ellipse(point(centre), point(radii))
        case "cylinder", [start, end, radius], []:
            return sweeps.cylinder(point(start), point(end), scope.constant(radius))
        case "extrude", [outline, span], [] if len(ends := point(span)) == 2:
            return sweeps.extruded(profile(outline), Box(((ends[0], ends[1]),)).ranges[0])
        case "revolve", [outline], []:
            return sweeps.revolved(profile(outline))
        case "move", [original, step], []:
            return sweeps.moved(shape(original, len(point(step)) == 2), point(step))
        case "turn", [original, angle, *axis], [] if len(axis) < 2:
            return sweeps.turned(shape(original, False), scope.constant(angle), *map(point, axis))
        case "repeat", [original, times, by, *axis], [] if len(axis) <= (len(shift := point(by)) == 1):
            copy, count = shape(original, len(shift) == 2), scope.constant(times)
            if not (count.is_Integer and 1 <= count <= MAX_PRIMITIVES):
                raise times.error(f"the number of copies is a whole number from 1 to {MAX_PRIMITIVES}")
            if len(shift) == 1 < copy.dimension:
                return reduce(Union, (sweeps.turned(copy, i * shift[0], *map(point, axis)) for i in range(count)))
            return reduce(Union, (sweeps.moved(copy, tuple(i * part for part in shift)) for i in range(count)))
    return None


def group(whole: Shape, node: Node) -> Shape:
    """`part.hot`, where `whole` is the shape before the dot. A moved or turned part takes its groups along."""
    owner, name = node.children[0].text, node.children[1].text[1:].strip('"')
    if isinstance(whole, sweeps.Placed):
        return replace(whole, original=group(whole.original, node))  # type: ignore[arg-type]
    if not isinstance(whole, Part) or whole.group:
        raise Mistake(f"{owner} has no groups", 'only a part from a Gmsh or STEP file has: shape part = mesh("a.msh")')
    if name not in whole.groups:
        fix = suggestion(name, whole.groups) or f"its groups are: {', '.join(whole.groups[:20]) or 'none'}"
        raise Mistake(f"{whole.name} has no group named {name}", fix)
    return replace(whole, group=name)
