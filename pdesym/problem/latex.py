"""Expressions, shapes and places as LaTeX, within what matplotlib's mathtext can draw."""

import re
from decimal import Context, Inexact
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, greek_letters_set, tex_greek_dictionary

from pdesym.geometry.coordinates import CoordinateSystem
from pdesym.geometry.parts import Part
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Shape, Union
from pdesym.geometry.sweeps import Ellipse, Extruded, Placed, Revolved
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, SpaceIntegral, Tabulated

SETS = {Union: r"\cup", Difference: r"\setminus", Intersection: r"\cap"}


def decimal(number: sp.Rational) -> str:
    """`1.17e-7` for a number that is much shorter so than as a fraction; otherwise nothing."""
    context = Context(prec=(length := len(str(number))))
    text = f"{context.divide(number.p, number.q).normalize(context):g}".replace("e+", "e")
    return text if length > max(len(text) + 1, 6) and not context.flags[Inexact] else ""


def integrand(node: SpaceIntegral, system: str) -> sp.Expr:
    """The body of an integral without the coordinate system's element of volume."""
    return node.body / CoordinateSystem.of(system, node.bound).element(node.place.fixed)


def _name(name: str) -> str:
    """A declared name. Only letters, digits and underscores can be in one, so nothing needs escaping."""
    if found := re.fullmatch(r"normal\[(.*)\]", name):
        return f"n_{{{_name(found[1])}}}"
    stem, *subscripts = [part for part in re.split(r"_+|(?<=[^\W\d_])(?=\d+$)", name) if part]
    if stem in tex_greek_dictionary or stem in greek_letters_set:
        stem = tex_greek_dictionary.get(stem, "\\" + stem)
    elif len(stem) > 1:
        stem = rf"\mathrm{{{stem}}}"
    return stem + (f"_{{{','.join(map(_name, subscripts))}}}" if subscripts else "")


def _round(text: str) -> str:
    return rf"\left({text}\right)"


def _raised(text: str, exp: str | None) -> str:
    return text if exp is None else f"{{{text}}}^{{{exp}}}"


class Printer(LatexPrinter):  # type: ignore[misc]
    def __init__(self, system: str = "cartesian", domain: Shape | None = None) -> None:
        super().__init__({"inv_trig_style": "full"})
        self.system = system
        self.shapes: dict[Shape, str] = {domain: r"\Omega"} if domain else {}

    def shape(self, shape: Shape) -> str:
        return self.shapes.setdefault(shape, rf"\Omega_{{{sum('_' in name for name in self.shapes.values()) + 1}}}")

    def interval(self, low: sp.Expr, high: sp.Expr) -> str:
        return rf"\left[{self._print(low)}, {self._print(high)}\right]"

    def outline(self, shape: Shape) -> str:
        def point(items: tuple[sp.Expr, ...]) -> str:
            return _round(", ".join(map(self._print, items)))

        if isinstance(shape, Box):
            return r" \times ".join(self.interval(*ends) for ends in shape.ranges)
        if isinstance(shape, Ball):
            return f"B_{{{self._print(shape.radius)}}}{point(shape.centre)}"
        if isinstance(shape, Polygon):
            more = r", \ldots" if len(shape.vertices) > 6 else ""
            return r"\mathrm{polygon}" + _round(", ".join(map(point, shape.vertices[:6])) + more)
        if isinstance(shape, Ellipse):
            return r"\mathrm{ellipse}" + _round(f"{point(shape.centre)}, {point(shape.radii)}")
        if isinstance(shape, Extruded):
            return rf"{_round(self.outline(shape.profile))} \times {self.interval(*shape.ends)}"
        if isinstance(shape, Revolved):
            return r"\mathrm{revolve}" + _round(self.outline(shape.profile))
        if isinstance(shape, Placed):
            text = self.outline(shape.original)
            text = f"R_{{{self._print(shape.angle)}}}{_round(text)}" if shape.angle else text
            return _round(f"{text} + {point(shape.offset)}") if any(shape.offset) else text
        if isinstance(shape, Part) and shape.group:
            return rf"\mathrm{{mesh.{re.sub('[^A-Za-z0-9]', '', shape.group)}}}"
        if not isinstance(shape, Union | Difference | Intersection):
            return r"\mathrm{mesh}"
        left, right = self.outline(shape.left), self.outline(shape.right)
        left = _round(left) if type(shape.left) in SETS.keys() - {type(shape)} else left
        right = _round(right) if type(shape.right) in SETS else right
        return f"{left} {SETS[type(shape)]} {right}"

    def place(self, place: Any) -> str:
        """A `record.Place`. The record typesets itself, so it is not imported here."""
        boundaries = r" \cap ".join(rf"\partial {self.shape(s)}" for s in (place.surface, *place.on) if s)
        terms = [boundaries] if place.surface else []
        terms += [self.shape(place.inside)] if place.inside else []
        terms += [f"{self._print(x)} = {self._print(value)}" for x, value in place.fixed_coordinates]
        terms += [self._print(place.predicate)] if place.predicate != sp.true else []
        return r",\ ".join(terms + [r"\mathrm{not}\ " + _round(self.place(other)) for other in place.without])

    def _print_Symbol(self, node: sp.Symbol, style: str = "plain") -> str:
        return _name(node.name)

    def _print_Rational(self, node: sp.Rational) -> Any:
        digits, _, exponent = decimal(node).partition("e")
        return rf"{digits} \cdot 10^{{{exponent}}}" if exponent else digits or super()._print_Rational(node)

    def _print_Mul(self, node: sp.Expr) -> Any:
        scale, rest = node.as_coeff_Mul(rational=True)
        if not decimal(scale):
            return super()._print_Mul(node)
        return rf"{self._print(scale)}\, {self._factor(rest)}"

    def _print_Function(self, node: sp.Function, exp: str | None = None) -> Any:
        if isinstance(node, AppliedUndef):
            return _raised(_name(node.name), exp)
        if isinstance(node, Tabulated):
            name = re.sub(r"\W|^_", "", str(node.args[0].value.output)) or "table"
            return _raised(f"{{{_name(name)}}}" + "'" * int(node.args[2]) + _round(self._print(node.args[1])), exp)
        return super()._print_Function(node, exp)

    def _print_Derivative(self, node: sp.Derivative) -> str:
        subscript = " ".join(map(self._print, node.variables))
        inner = self._print(node.expr)
        if isinstance(node.expr, AppliedUndef) and "_" not in inner:
            return f"{inner}_{{{subscript}}}"
        return rf"\partial_{{{subscript}}} " + (inner if isinstance(node.expr, AppliedUndef) else _round(inner))

    def _needs_mul_brackets(self, node: sp.Expr, first: bool = False, last: bool = False) -> Any:
        if isinstance(node, LineIntegral | SpaceIntegral):
            return not last
        return not isinstance(node, sp.Piecewise) and super()._needs_mul_brackets(node, first, last)

    def _print_Pow(self, node: sp.Pow) -> Any:
        is_operator = isinstance(node.base, LineIntegral | SpaceIntegral | At | sp.Derivative)
        if is_operator and node.exp.is_Integer and node.exp > 0:
            return f"{_round(self._print(node.base))}^{{{node.exp}}}"
        return super()._print_Pow(node)

    def _print_Piecewise(self, node: sp.Piecewise) -> str:
        *branches, (otherwise, _) = node.args
        text = "".join(rf"{self._print(value)}\ \mathrm{{if}}\ {self._print(test)};\ " for value, test in branches)
        return rf"\left\{{{text}{self._print(otherwise)}\ \mathrm{{otherwise}}\right\}}"

    def _print_Floor(self, node: sp.Expr, exp: str | None = None) -> str:
        return _raised(rf"\left\lfloor {self._print(node.args[0])}\right\rfloor", exp)

    def _print_Heaviside(self, node: sp.Heaviside, exp: str | None = None) -> str:
        return _raised("H" + _round(self._print(node.args[0])), exp)

    def _print_At(self, node: At) -> str:
        fixed = ", ".join(f"{self._print(x)} = {self._print(value)}" for x, value in node.point.items())
        body = self._print(node.body)
        return rf"{{{_round(body) if node.body.is_Add or node.body.is_Mul else body}}}|_{{{fixed}}}"

    def _print_LineIntegral(self, node: LineIntegral) -> str:
        low, high, variable = map(self._print, (*node.limits, *node.bound))
        return rf"\int_{{{low}}}^{{{high}}} {self._factor(node.body)}\,d{variable}"

    def _print_SpaceIntegral(self, node: SpaceIntegral) -> str:
        over, element = self.place(node.place) or r"\Omega", "V" if node.place.is_interior else "S"
        return rf"\int_{{{over}}} {self._factor(integrand(node, self.system))}\,d{element}"

    def _print_Extremum(self, node: Extremum) -> str:
        over = r",\ ".join(filter(None, [", ".join(map(self._print, node.bound)), self.place(node.place)]))
        return rf"\{node.word}_{{{over}}} {_round(self._print(node.body))}"

    def _factor(self, body: sp.Expr) -> str:
        return _round(self._print(body)) if body.is_Add else str(self._print(body))


def expression_latex(expression: sp.Basic) -> str:
    return str(Printer().doprint(expression))
