"""A Problem as LaTeX, within what matplotlib's mathtext can draw."""

import re
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, greek_letters_set, tex_greek_dictionary

from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Shape, Union
from pdesym.language.printing import decimal, integrand
from pdesym.problem.record import Place, Problem
from pdesym.symbolic.nodes import At, LineIntegral, SpaceIntegral, Tabulated

SETS = {Union: r"\cup", Difference: r"\setminus", Intersection: r"\cap"}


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
    def __init__(self, problem: Problem | None = None) -> None:
        super().__init__({"inv_trig_style": "full"})
        self.problem = problem
        self.shapes: dict[Shape, str] = {problem.shape: r"\Omega"} if problem and problem.shape else {}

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
            return r"\mathrm{polygon}" + _round(
                ", ".join([*map(point, shape.vertices[:6]), *[r"\ldots"][: len(shape.vertices[6:])]])
            )
        if not isinstance(shape, Union | Difference | Intersection):
            return r"\mathrm{mesh}"
        left, right = (
            _round(self.outline(part))
            if type(part) in SETS and (part is shape.right or type(part) is not type(shape))
            else self.outline(part)
            for part in (shape.left, shape.right)
        )
        return f"{left} {SETS[type(shape)]} {right}"

    def place(self, place: Place) -> str:
        terms = (
            [r" \cap ".join(rf"\partial {self.shape(s)}" for s in (place.surface, *place.on))] if place.surface else []
        )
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
        if (
            isinstance(node.base, LineIntegral | SpaceIntegral | At | sp.Derivative)
            and node.exp.is_Integer
            and node.exp > 0
        ):
            return f"{_round(self._print(node.base))}^{{{node.exp}}}"
        return super()._print_Pow(node)

    def _print_Piecewise(self, node: sp.Piecewise) -> str:
        *branches, (otherwise, _) = node.args
        text = "".join(rf"{self._print(value)}\ \mathrm{{if}}\ {self._print(test)};\ " for value, test in branches)
        return rf"\left\{{{text}{self._print(otherwise)}\ \mathrm{{otherwise}}\right\}}"

    def _print_Heaviside(self, node: sp.Heaviside, exp: str | None = None) -> str:
        return _raised("H" + _round(self._print(node.args[0])), exp)

    def _print_At(self, node: At) -> str:
        fixed_coordinates = ", ".join(
            f"{self._print(x)} = {self._print(value)}" for x, value in zip(node.bound, node.values)
        )
        body = self._print(node.body)
        return rf"{{{_round(body) if node.body.is_Add or node.body.is_Mul else body}}}|_{{{fixed_coordinates}}}"

    def _print_LineIntegral(self, node: LineIntegral) -> str:
        low, high, variable = map(self._print, (*node.limits, *node.bound))
        return rf"\int_{{{low}}}^{{{high}}} {self._factor(node.body)}\,d{variable}"

    def _print_SpaceIntegral(self, node: SpaceIntegral) -> str:
        over, element = self.place(node.place) or r"\Omega", "V" if node.place.is_interior else "S"
        return rf"\int_{{{over}}} {self._factor(integrand(node, self.problem))}\,d{element}"

    def _factor(self, body: sp.Expr) -> str:
        return _round(self._print(body)) if body.is_Add else str(self._print(body))


def expression_latex(expression: sp.Basic) -> str:
    return str(Printer().doprint(expression))


def to_latex(problem: Problem) -> list[str]:
    """The domain, the placed equations, the guesses, the exact solution and the outputs: a line each, with no `$`."""
    printer = Printer(problem)
    latex = printer.doprint
    shaped = problem.shape.dimension if problem.shape else 0
    ranges = [_round(", ".join(map(latex, problem.symbols[:shaped]))) + r" \in \Omega"] if shaped else []
    ranges += [rf"{latex(c.symbol)} \in {printer.interval(c.low, c.high)}" for c in problem.coordinates[shaped:]]
    lines = []
    for equation in problem.equations:
        place = printer.place(equation.place)
        word = "in" if equation.place.is_interior else "on"
        lines.append(
            f"{latex(equation.lhs)} = {latex(equation.rhs)}" + (rf" \quad \mathrm{{{word}}}\ {place}" if place else "")
        )
    for field in problem.fields:
        lines += [rf"{_name(field.name)}\ \mathrm{{periodic\ in}}\ {latex(x)}" for x in field.periodic]
    for word, definitions in (("guess", problem.guesses), ("exact", problem.exact)):
        lines += [rf"\mathrm{{{word}:}}\ {_name(d.name)} = {latex(d.expression)}" for d in definitions]
    lines += [f"{_name(d.name)} = {latex(d.expression)}" for d in problem.outputs]
    shapes = [f"{name} = {printer.outline(shape)}" for shape, name in printer.shapes.items()]
    return [r",\quad ".join(ranges), *shapes, *lines]
