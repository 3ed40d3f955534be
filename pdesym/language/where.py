"""From `on` and `in` to places: which points a line selects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.geometry.shapes import Box, Intersection, Shape
from pdesym.language import domain, limits
from pdesym.language.diagnostics import Mistake, located
from pdesym.language.domain import geometry
from pdesym.language.field_usage import fields_in, regions_of
from pdesym.language.scope import COORDINATES, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.problem.places import is_empty
from pdesym.problem.record import Equation, Field, Place
from pdesym.symbolic.nodes import At, outside_nonlocal_terms


def constant_coordinates(place: Place) -> dict[sp.Symbol, sp.Expr]:
    """The coordinates that a place holds constant, directly or as a flat piece of a surface."""
    flat = [term for term in sp.And.make_args(place.predicate) if isinstance(term, sp.Eq)]
    return place.fixed | {term.lhs: term.rhs for term in flat if term.lhs.is_Symbol and term.rhs.is_number}


class Selection:
    """Reads the qualifiers of an equation, or of an integral, that holds these fields."""

    def __init__(self, scope: Scope, fields: Sequence[Field], companions: Sequence[Field] = ()) -> None:
        """`companions` are the fields of the line's other components."""
        self.companions = companions
        self.scope, self.fields, self.problem = scope, fields, geometry(scope)
        self.regions = regions_of(fields)

    def qualified(self, qualifiers: Sequence[Node]) -> list[Place]:
        return self._meet([(self._select if q.kind == "on" else self._within)(q.children[0]) for q in qualifiers])

    def _within(self, node: Node) -> list[Place]:
        """After `in`, a shape stands for its inside."""
        node = node.unbracketed
        if node.kind == "conjunction":
            return self._meet([self._within(child) for child in node.children])
        if node.kind in ("comparison", "disjunction", "opposite"):
            if any(domain.is_shape(self.scope, part) for part in node.walk()):
                raise node.error("shapes are combined by +, - and &", "as in: in a + b, or: in domain - hole")
            return self._select(node)
        if node.only.kind == "list":
            raise node.error("expected a shape after `in`", "write a range as inequalities: on 0 < x < 1/2")
        if self.scope.is_word(node, "boundary"):
            raise node.error("expected a shape after `in`", "write `on boundary`")
        return [Place(inside=domain.region(self.scope, node))]

    def _select(self, node: Node) -> list[Place]:
        node = node.unbracketed
        with located(node.position):
            if len(node.children) > limits.CLAUSES:
                raise Mistake(f"this place has too many clauses: the limit is {limits.CLAUSES}")
            if node.kind == "disjunction":
                places = [place for child in node.children for place in self._select(child)]
                predicates = [place.predicate for place in places if place == Place(predicate=place.predicate)]
                return [Place(predicate=sp.Or(*predicates))] if len(predicates) == len(places) else places
            if node.kind == "conjunction":
                return self._meet([self._select(child) for child in node.children])
            if node.kind == "qualified":
                return self._meet([self._select(node.children[0]), self.qualified(node.children[1:])])
            if node.kind == "opposite":
                return [Place(without=tuple(self._select(node.children[0])))]
            if node.kind == "comparison":
                return [self._compare(node)]
            if self.scope.is_word(node, "boundary"):
                return self._boundary()
            if self.scope.is_word(node, "rest"):
                return self._rest()
            if self.scope.is_word(node, "domain"):
                raise Mistake("`on` selects a boundary", "write `in domain`, or `on boundary`")
            if node.kind == "sum" and {operator.text for operator in node.children[1::2]} == {"&"}:
                return self._between(*(domain.side_or_shape(self.scope, child) for child in node.children[::2]))
            if not domain.is_shape(self.scope, node) and not node.word:
                raise Mistake("expected a place", "such as: on boundary, on x = 0 or x = 1, on hole")
            return self._on_shape(node)

    def _compare(self, node: Node) -> Place:
        scope, operators = self.scope, [operator.text for operator in node.children[1::2]]
        if not {"=", "=="}.isdisjoint(operators):
            *sides, last = sorted(node.children[::2], key=lambda side: scope.kind(side.word) not in COORDINATES)
            if set(operators) <= {"=", "=="} and all(scope.kind(side.word) in COORDINATES for side in sides):
                value = scope.extended(last)
                if all(domain.is_fixed(scope, symbol(side.word), value) for side in sides):
                    fixed = {symbol(side.word): domain.in_range(scope, symbol(side.word), value) for side in sides}
                    return Place(domain.ordered(scope, fixed))
        predicate = scope.plain(scope.condition(node))
        if predicate.has(AppliedUndef) or not predicate.free_symbols <= set(scope.symbols):
            raise Mistake("a place is given by coordinates and constants only")
        if not predicate.has(sp.Eq):
            return Place(predicate=predicate)
        if isinstance(predicate, sp.Eq) and len(predicate.free_symbols) == 1:
            (x,), gap = predicate.free_symbols, predicate.lhs - predicate.rhs
            if (slope := gap.diff(x)).is_number and slope != 0 and gap.is_polynomial(x):
                return Place(((x, domain.in_range(scope, x, -gap.subs(x, 0) / slope)),))
        surface = self.regions[0] if self.regions else self.problem.shape
        if surface is None:
            fix = "write a coordinate alone, as in x = 1/2; or make the line the edge of a shape"
            raise Mistake("this equality is not a coordinate set to a constant", fix, unsupported=True)
        return Place(surface=surface, predicate=predicate)

    def _meet(self, factors: Sequence[list[Place]]) -> list[Place]:
        places = [Place()]
        for others in factors:
            if len(places) * len(others) > limits.PLACES:
                raise Mistake(f"this selects too many places: the limit is {limits.PLACES}")
            places = [both for one in places for other in others if (both := self.both(one, other))]
        return [p for p in dict.fromkeys(places) if not any(_is_edge_of(p, other) for other in places)]

    def both(self, one: Place, other: Place) -> Place | None:
        fixed = one.fixed
        if any(fixed.setdefault(x, value) != value for x, value in other.fixed_coordinates):
            return None
        surfaces = list(dict.fromkeys(s for p in (one, other) if p.surface for s in (p.surface, *p.on)))
        insides = list(dict.fromkeys(p.inside for p in (one, other) if p.inside))
        if not _overlap(insides):
            return None
        inside, surface = reduce(Intersection, insides) if insides else None, surfaces[0] if surfaces else None
        predicate, without = sp.And(one.predicate, other.predicate), one.without + other.without
        return Place(domain.ordered(self.scope, fixed), inside, surface, tuple(surfaces[1:]), predicate, without)

    def _is_boundary(self, x: sp.Symbol, end: sp.Expr) -> bool:
        """False for the axis, a periodic end, and the ends of a coordinate that none of the fields depends on."""
        fields = self.fields or domain.fields(self.scope).values()
        is_open = any(x in f.arguments and (f.name, x) not in self.scope.joined for f in fields)
        return is_open and self.problem.measure.subs(x, end) != 0

    def _sides(self, owner: Shape | None) -> list[Place]:
        """The boundary of the domain or of a region, less the parts of the bounding box that are not boundary."""
        space, outline = self.problem.space, self.problem.shape
        ends = [(c.symbol, end) for c in space for end in (c.low, c.high)]
        closed = [face for face in ends if not self._is_boundary(*face)]
        shape = owner or outline
        faces = [Place((face,)) for face in ends[2 * shape.dimension if shape else 0 :] if face not in closed]
        if isinstance(shape, Box) and not outline:
            own = [(c.symbol, end) for c, span in zip(space, shape.ranges) for end in span]
            return [Place((face,), inside=shape) for face in own if face not in closed] + faces
        own = ends[: 2 * shape.dimension] if shape else []
        flat = [Place(surface=shape, predicate=sp.Eq(*face)) for face in closed if face in own]
        return [Place(surface=shape, without=tuple(flat)), *faces] if shape else faces

    def _boundary(self) -> list[Place]:
        if not self.scope.space:
            raise Mistake("there is no boundary, as there is no space coordinate", "give a time: on t = 0")
        sides = self._sides(None)
        if self.regions and self.regions[0] != self.problem.shape:
            return [replace(p, surface=self.regions[0], on=(p.surface,)) if p.surface else p for p in sides]
        return sides

    def _rest(self) -> list[Place]:
        names = {field.name for field in (*self.fields, *self.companions)}
        held = {e: fields_in(self.scope, sp.Tuple(e.lhs, e.rhs), True) for e in self.scope.equations}
        own = [e for e in self.scope.equations if names & {f.name for f in held[e]}]
        taken = [place for equation in own for place in self._constrained_sides(equation)]
        sides = self._sides(self.regions[0]) if self.regions else self._boundary()
        return [replace(side, without=(*side.without, *taken)) for side in sides]

    def _constrained_sides(self, equation: Equation) -> list[Place]:
        """The side that an equation holds on, and the opposite one if it ties the two."""
        place, fixed = equation.place, constant_coordinates(equation.place)
        if len(place.fixed_coordinates) + bool(place.surface) != 1 or not set(fixed) <= set(self.scope.space):
            return []
        tied = outside_nonlocal_terms(equation.residual, At)
        return [place, *(Place(((v.bound[0], v.values[0]),)) for v in tied if v.bound == tuple(fixed))]

    def _on_shape(self, node: Node) -> list[Place]:
        other = domain.side_or_shape(self.scope, node)
        own = other if other in self.regions else self.regions[0] if self.regions else None
        owner = own or self.problem.shape or domain.bounding_box(self.scope)
        places = self._sides(own) if other == owner else self._between(owner, other)
        if other == owner and other.dimension < len(self.scope.space):
            places = [place for place in places if place.surface or place.inside]
        places = [place if own else replace(place, inside=None) for place in places]
        if not any(self.resolved(place) for place in places):
            fix = "for a boundary between two regions, write: on a & b"
            raise Mistake(f"this selects nothing: no boundary of the domain lies on that of {node.text}", fix)
        return places

    def _between(self, first: Shape, *others: Shape) -> list[Place]:
        """Where the boundaries of shapes coincide: faces, if they are all boxes in a box."""
        others = tuple(dict.fromkeys(other for other in others if other != first))
        boxes = [shape for shape in (first, *others) if isinstance(shape, Box)]
        if self.problem.shape or len(boxes) <= len(others):
            return [Place(surface=first, on=others)]
        places = []
        for axis, x in enumerate(self.scope.space[: min(box.dimension for box in boxes)]):
            for end in boxes[0].ranges[axis]:
                if all(end in box.ranges[axis] for box in boxes) and not self._is_closed_end(x, end):
                    predicate = sp.And(*(self._overhang(boxes[0], box, axis) for box in boxes[1:]))
                    places.append(Place(((x, end),), inside=first, predicate=predicate))
        return places

    def _is_closed_end(self, x: sp.Symbol, end: sp.Expr) -> bool:
        coordinate = self.problem.space[self.scope.space.index(x)]
        return end in (coordinate.low, coordinate.high) and not self._is_boundary(x, end)

    def _overhang(self, first: Box, second: Box, axis: int) -> sp.Basic:
        """The condition that keeps a face of the first box within the second."""
        terms = []
        for index, (x, (a, b), (low, high)) in enumerate(zip(self.scope.space, first.ranges, second.ranges)):
            if index != axis:
                terms += [x > low if low > a else True, x < high if high < b else True, low < b, a < high]
        return sp.And(*terms)

    def resolved(self, place: Place, fields: Sequence[Field] | None = None) -> Place | None:
        """A place in its final form, within the regions of these fields; None if it holds no point."""
        regions = self.regions if fields is None else regions_of(fields)
        place = self._flattened(replace(place, predicate=place.predicate.subs(place.fixed)), regions)
        others, place = place.without, replace(place, without=())
        if regions and not place.inside and not place.surface:
            across = any(x in self.scope.space for x, _ in place.fixed_coordinates)
            if not across and not _overlap(regions):
                return None
            place = replace(place, inside=regions[0] if across else reduce(Intersection, regions))
        for other in others:
            place = self._less(place, self._flattened(other, regions), regions)
        has_points = place.is_plain and (self.problem.shape is None or not place.fixed)
        return place if has_points or not self._is_empty(place) else None

    def _is_empty(self, place: Place) -> bool:
        """As far as the coordinates with constant ranges tell."""
        open_ended = {c.symbol for c in self.problem.coordinates if c.window}
        fixed = tuple((x, at) for x, at in place.fixed_coordinates if x not in open_ended)
        predicate = sp.true if place.predicate.has(*open_ended) else place.predicate
        return is_empty(self.problem, replace(place, fixed_coordinates=fixed, predicate=predicate))

    def _flattened(self, place: Place, regions: Sequence[Shape]) -> Place:
        """A fixed coordinate that picks out a flat piece of a shape's boundary, as that piece."""
        shape = place.surface or (regions[0] if len(regions) == 1 else self.problem.shape)
        fixed = [face for face in place.fixed_coordinates if shape and face[0] in self.scope.space[: shape.dimension]]
        if len(fixed) != 1 or (isinstance(shape, Box) and not self.problem.shape and not place.surface):
            return place
        rest = tuple(face for face in place.fixed_coordinates if face != fixed[0])
        flat = replace(place, fixed_coordinates=rest, surface=shape, predicate=place.predicate & sp.Eq(*fixed[0]))
        return place if self._is_empty(replace(flat, without=())) else flat

    def _less(self, place: Place, other: Place, regions: Sequence[Shape]) -> Place:
        if not set(other.fixed_coordinates) <= set(place.fixed_coordinates) or (other.surface and place.is_interior):
            return place
        if other.surface or other.without or other.inside not in (None, place.inside, *regions):
            shared = self.both(replace(place, inside=None, without=()), other)
            if other in place.without or shared is None or (place.surface and self._is_empty(shared)):
                return place
            return replace(place, without=(*place.without, other))
        return replace(place, predicate=place.predicate & sp.Not(other.predicate.subs(place.fixed)).to_nnf(False))


def _overlap(shapes: Sequence[Shape]) -> bool:
    """Whether the shapes' bounding boxes share some volume."""
    axes = zip(*(shape.extent.T for shape in shapes))
    return all(max(low for low, _ in ends) < min(high for _, high in ends) for ends in axes)


def _is_edge_of(place: Place, other: Place) -> bool:
    is_narrower = bool(other.fixed) and other.fixed.items() < place.fixed.items()
    return is_narrower and replace(place, fixed_coordinates=other.fixed_coordinates) == other
