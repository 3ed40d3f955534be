"""The curves, surfaces and points that a mesh of a problem must follow."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Diagnostic, Position, UnsupportedError
from pdesym.geometry.cad import MOST_FACES, Cut, Drawing, is_convertible
from pdesym.geometry.level_sets import LevelSet
from pdesym.geometry.own_mesh import own_mesh
from pdesym.geometry.parts import CadPart
from pdesym.geometry.quadrics import quadric
from pdesym.geometry.shapes import Ball, Box, Intersection, Shape, Union
from pdesym.geometry.solid import exact
from pdesym.problem.discontinuities import discontinuities, roots
from pdesym.problem.membership import TYPED, covers
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.intervals import enclose
from pdesym.symbolic.nodes import STEPS, At, Extremum, Floor, NonlocalTerm, SpaceIntegral, outside_nonlocal_terms

MOST_CUTS = 200
"""Each is a Boolean operation on the whole domain."""


@lru_cache(maxsize=16)
def drawing_of(problem: Problem) -> Drawing:
    """Raises `UnsupportedError` for what no mesh can follow."""
    reader = _Reader(problem, problem.coordinates[0].position)
    if len(problem.space) not in (1, 2, 3):
        raise reader.refusal("a mesh needs one, two or three space coordinates")
    for unknown in problem.fields:
        reader.position = unknown.position
        reader.place(Place(inside=unknown.region))
    for equation in problem.equations:
        reader.position = equation.position
        reader.place(equation.place)
        reader.expression(sp.Tuple(equation.lhs, equation.rhs), equation.place)
    for output in problem.outputs:
        reader.position = output.position
        reader.expression(output.expression, Place())
    cuts = [cut for cut in dict.fromkeys(reader.cuts) if not (cut.is_imprint and Cut(cut.shape) in reader.cuts)]
    if len(cuts) > MOST_CUTS:
        raise reader.refusal(f"a mesh follows at most {MOST_CUTS} jumps and regions")
    periodic = [axis for axis, x in enumerate(reader.space) if any(x in f.periodic for f in problem.fields)]
    drawing = Drawing(reader.box, problem.shape, tuple(cuts), tuple(dict.fromkeys(reader.points)), tuple(periodic))
    shapes = [problem.shape or reader.box, *(cut.shape for cut in cuts)]
    if not own_mesh(drawing) and not all(map(is_convertible, shapes)):
        reader.position = problem.space[0].position
        part = f"a part with curved cells, or with more than {MOST_FACES:,} flat faces,"
        fix = "give a STEP file, or a Gmsh file with a group for each region; or use: option method = collocation"
        raise UnsupportedError(Diagnostic(reader.position, f"{part} cannot be meshed anew", fix))
    return drawing


def _groups(shape: Shape | None) -> list[Shape]:
    return [replace(shape, group=name) for name in shape.groups] if isinstance(shape, CadPart) else []


@dataclass
class _Reader:
    problem: Problem
    position: Position
    cuts: list[Cut] = field(default_factory=list)
    points: list[tuple[float, ...]] = field(default_factory=list)

    @property
    def space(self) -> tuple[sp.Symbol, ...]:
        return tuple(c.symbol for c in self.problem.space)

    @property
    def box(self) -> Box:
        return Box(tuple((c.low, c.high) for c in self.problem.space))

    def refusal(self, message: str) -> UnsupportedError:
        return UnsupportedError(Diagnostic(self.position, message, "use: option method = collocation"))

    def flat(self, place: Place) -> dict[sp.Symbol, sp.Expr]:
        """The space coordinates that are constant on the place."""
        equalities = [term.args for term in sp.And.make_args(place.predicate) if isinstance(term, sp.Eq)]
        return {x: at for x, at in [*place.fixed_coordinates, *equalities] if x in self.space and at.is_number}

    def cut(self, shape: Shape, place: Place) -> None:
        ends = {(c.symbol, end) for c in self.problem.space for end in (c.low, c.high)}
        flat, is_outer = self.flat(place).items(), place.surface in (self.problem.shape, self.box)
        planes = [(self.space.index(x), float(at)) for x, at in flat if (x, at) in ends or (place.surface and is_outer)]
        # A STEP part has its groups' faces already.
        if shape not in (self.problem.shape, self.box, *_groups(self.problem.shape)):
            self.cuts.append(Cut(shape, bool(planes or (place.surface and is_outer)), next(iter(planes), None)))

    def place(self, place: Place) -> None:
        fixed = {x: at for x, at in place.fixed_coordinates if x in self.space}
        if len(fixed) == len(self.space):
            self.point(fixed)
            return
        ends = {(c.symbol, end) for c in self.problem.space for end in (c.low, c.high)}
        inner: list[Shape] = [self.below(x - at) for x, at in fixed.items() if (x, at) not in ends]
        if inner:
            self.cut(reduce(Intersection, inner), Place(tuple(face for face in fixed.items() if face in ends)))
        if place.surface:
            self.cut(place.surface, Place())
        own = {leaf for leaf, _ in self.problem.shape.leaves} if self.problem.shape else set()
        # A round side of the domain is a face of its own already. Flat ones may have merged.
        others = [s for s in place.on if not all(isinstance(leaf, Ball) and leaf in own for leaf, _ in s.leaves)]
        for shape in (*others, *filter(None, [place.inside])):
            self.cut(shape, place)
        if not place.predicate.free_symbols <= set(self.space):
            raise self.refusal("a mesh cannot follow a place that changes with time or a param")
        self.condition(place.predicate, place)
        for other in place.without:
            self.place(other)

    def point(self, at: dict[sp.Symbol, sp.Expr]) -> None:
        x = self.problem.bounds.mean(0)
        x[: len(at)] = [float(at[symbol]) for symbol in self.space]
        if not covers(self.problem, Place(), x[None])[0]:
            return
        depth = min(-shape.level(x[None, : shape.dimension])[0] for shape in (self.box, self.problem.shape or self.box))
        if len(at) == 3 and depth > self.box.slack(TYPED):
            self.cuts.append(Cut(Box(tuple((at[s], at[s] + exact(depth / 2)) for s in self.space)), is_marker=True))
        self.points.append(tuple(x[: len(at)].tolist()))

    def expression(self, whole: sp.Basic, place: Place) -> None:
        terms = outside_nonlocal_terms(whole, NonlocalTerm)
        for term in terms:
            if isinstance(term, SpaceIntegral | Extremum):
                self.place(term.place)
                self.expression(term.body, term.place)
            elif not (isinstance(term, At) and set(self.space) <= set(term.bound)):
                self.expression(term.body, Place())
        whole = whole.xreplace({term: sp.Function("nonlocal")(*self.space) for term in terms})
        for product in sp.ordered(whole.atoms(sp.Mul) if whole.has(sp.DiracDelta) else ()):
            deltas = [factor for factor in product.args if isinstance(factor, sp.DiracDelta)]
            at = self.flat(place) | dict(pair for delta in deltas for pair in self.zero_of(delta.args[0]))
            if deltas and len(at) == len(self.space):
                self.point(at)
                whole = whole.xreplace({product: product.xreplace(dict.fromkeys(deltas, sp.S.One))})
        for node in sp.ordered(whole.atoms(sp.Piecewise)):
            for branch in node.args:
                self.condition(branch.cond, place)
        for node in sp.ordered(whole.atoms(*STEPS, sp.DiracDelta, Floor)):
            if isinstance(node, Floor):
                self.level(sp.sin(sp.pi * node.args[0]), place)
            for level in sp.ordered(discontinuities(node) - discontinuities(sp.Tuple(*node.args))):
                self.level(level, place)

    def zero_of(self, level: sp.Expr) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
        for x in self.space:
            if level.free_symbols == {x} and level.is_polynomial(x) and level.diff(x).is_number:
                yield x, -level.subs(x, 0) / level.diff(x)

    def below(self, level: sp.Expr) -> LevelSet:
        return LevelSet(level, self.space, self.box.ranges)

    def condition(self, condition: sp.Basic, place: Place) -> None:
        """Only the outline of the set where it holds, if that is made of quadrics. Otherwise all of each side."""
        terms = [term for term in sp.And.make_args(condition) if not isinstance(term, sp.Eq | sp.Ne)]
        condition = sp.And(*terms)
        if region := self.region(sp.to_nnf(condition, simplify=False)):
            self.cut(region, place)
            return
        for relation in sp.ordered(condition.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge)):
            self.level(relation.lhs - relation.rhs, place)

    def region(self, condition: sp.Basic) -> Shape | None:
        if isinstance(condition, sp.And | sp.Or):
            parts = [part for term in condition.args if (part := self.region(term))]
            join = Intersection if isinstance(condition, sp.And) else Union
            return reduce(join, parts) if len(parts) == len(condition.args) else None
        if not isinstance(condition, sp.Lt | sp.Le | sp.Gt | sp.Ge) or not condition.free_symbols <= set(self.space):
            return None
        side = self.below(condition.lts - condition.gts)
        return side if not condition.has(AppliedUndef) and quadric(side) else None

    def level(self, level: sp.Expr, place: Place) -> None:
        """A jump that depends on the solution has no place that is known beforehand."""
        level = level.xreplace(self.flat(place))
        if level.has(AppliedUndef) or not level.free_symbols & set(self.space):
            return
        if any(symbol.name.startswith("normal[") for symbol in level.free_symbols):
            raise self.refusal("a mesh cannot follow a jump that depends on the normal")
        if not level.free_symbols <= set(self.space):
            raise self.refusal(f"a mesh cannot follow the jump at {level} = 0, which moves")
        if quadric(self.below(level)):
            self.cut(self.below(level), place)
            return
        least, greatest = enclose(level, dict(zip(self.space, map(tuple, self.box.extent.T[..., None]))))
        if np.all(least >= 0) or np.all(greatest <= 0):
            return
        if len(level.free_symbols) == 1:
            (along,) = (c for c in self.problem.space if c.symbol in level.free_symbols)
            for root in roots(level, along)[: MOST_CUTS + 1]:
                self.cut(self.below(along.symbol - sp.Rational(root)), place)
            return
        for simpler in self.cases(level):
            self.level(simpler, place)

    def cases(self, level: sp.Expr) -> list[sp.Expr]:
        """Functions whose zeros include this one's: its branches, or its factors."""
        for node in sp.ordered(level.atoms(sp.Abs, sp.Min, sp.Max, sp.Piecewise)):
            values = [node.args[0], -node.args[0]] if isinstance(node, sp.Abs) else node.args
            return [level.xreplace({node: v.expr if isinstance(node, sp.Piecewise) else v}) for v in values]
        factors = [f.as_base_exp()[0] for f in sp.Mul.make_args(sp.factor(level)) if f.free_symbols]
        if len(factors) < 2:
            raise self.refusal(f"a mesh cannot follow the jump at {level} = 0, which is not a plane or an ellipsoid")
        return factors
