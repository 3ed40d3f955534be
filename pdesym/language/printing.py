"""A Problem as .pde text, which parses back to an equal Problem."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.precedence import PRECEDENCE, precedence
from sympy.printing.str import StrPrinter

from pdesym.geometry.parts import Part
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Polyhedron, Shape, Union
from pdesym.geometry.sweeps import Ellipse, Extruded, Placed, Revolved
from pdesym.problem.latex import decimal, integrand
from pdesym.problem.record import Equation, Place, Problem, Value
from pdesym.symbolic.nodes import At, Extremum, LineIntegral, SpaceIntegral, Tabulated, normal, outside_nonlocal_terms

OPERATORS = {Union: "+", Difference: "-", Intersection: "&"}


class Printer(StrPrinter):  # type: ignore[misc]
    """Prints expressions, places and shapes. With a problem, it names each shape and table for a line of its own."""

    def __init__(self, problem: Problem | None = None) -> None:
        super().__init__()
        self.problem = problem
        self.space = tuple(c.symbol for c in problem.space) if problem else ()
        self.taken: set[str] = set()
        if problem:
            self.taken |= {c.name for c in problem.coordinates} | {f.name for f in problem.fields}
            self.taken |= {d.name for d in (*problem.sources, *problem.outputs)}
            self.taken |= {u.symbol.name for u in problem.unknowns} | {f.part_of for f in problem.fields if f.part_of}
        self.shapes: dict[Shape, str] = {}
        self.tables: dict[Any, str] = {}

    def word(self, name: str) -> str:
        """A built-in name, in a letter case that the spec has not taken for itself."""
        return next((word for word in (name, name.title(), name.upper()) if word not in self.taken), name)

    def fresh(self, stem: str) -> str:
        name = next(name for n in count(1) if (name := f"{stem}{n if n > 1 else ''}") not in self.taken)
        self.taken.add(name)
        return name

    def call(self, name: str, *arguments: Any) -> str:
        return f"{self.word(name)}({', '.join(map(self._print, arguments))})"

    def vector(self, items: Sequence[sp.Expr]) -> str:
        return f"[{', '.join(map(self._print, items))}]"

    def shape(self, shape: Shape) -> str:
        if self.problem is None:
            return self._operand(shape)
        if shape not in self.shapes:
            self.shapes[shape] = self.fresh("body" if shape == self.problem.shape else "region")
        return self.shapes[shape]

    def _operand(self, shape: Shape) -> str:
        return f"({self.outline(shape)})" if type(shape) in OPERATORS else self.outline(shape)

    def outline(self, shape: Shape) -> str:
        if isinstance(shape, Box):
            return f"box({', '.join(f'{x} = {self.vector(ends)}' for x, ends in zip(self.space, shape.ranges))})"
        if isinstance(shape, Ball):
            word = "disk" if shape.dimension == 2 else "ball"
            return f"{word}({self.vector(shape.centre)}, {self._print(shape.radius)})"
        if isinstance(shape, Polygon):
            return f"polygon({', '.join(map(self.vector, shape.vertices))})"
        if isinstance(shape, Placed | Part) and (name := _group(shape)):
            return f"{self.shape(shape.whole)}." + (name if name.isascii() and name.isidentifier() else f'"{name}"')
        if isinstance(shape, Polyhedron | Part):
            scale = "" if shape.scale == 1 else f", scale = {self._print(shape.scale)}"
            return f'mesh("{shape.name}"{scale})'
        if isinstance(shape, Ellipse):
            return self.call("ellipse", self.vector(shape.centre), self.vector(shape.radii))
        if isinstance(shape, Extruded):
            return self.call("extrude", self.outline(shape.profile), self.vector(shape.ends))
        if isinstance(shape, Revolved):
            return self.call("revolve", self.outline(shape.profile))
        if isinstance(shape, Placed):
            text, axis = self.outline(shape.original), [self.vector(shape.axis)] * (shape.dimension == 3)
            text = self.call("turn", text, shape.angle, *axis) if shape.angle else text
            return self.call("move", text, self.vector(shape.offset)) if any(shape.offset) else text
        assert isinstance(shape, Union | Difference | Intersection)
        left = self.outline(shape.left) if type(shape.left) is type(shape) else self._operand(shape.left)
        return f"{left} {OPERATORS[type(shape)]} {self._operand(shape.right)}"

    def place(self, place: Place) -> str:
        """The qualifiers that select a place, after a space; nothing for the whole domain."""
        on = f" on {' and '.join(terms)}" if (terms := self._terms(place)) else ""
        inside = f" in {self.shape(place.inside)}" if place.inside else ""
        return on + inside

    def _terms(self, place: Place) -> list[str]:
        terms = [" & ".join(map(self.shape, (place.surface, *(place.on or (place.surface,)))))] if place.surface else []
        if place.surface and self._is_whole_boundary(place):
            terms = [self.shape(place.on[0]) if place.on else self.word("boundary")]
        terms += [f"{x} = {self._print(value)}" for x, value in place.fixed_coordinates]
        terms += [self._condition(term) for term in sp.And.make_args(place.predicate) if term != sp.true]
        return terms + [f"not ({self.place(other).removeprefix(' on ')})" for other in place.without]

    def _is_whole_boundary(self, place: Place) -> bool:
        """Whether `on boundary` and `on hole` mean this surface, with nothing added or left out."""
        problem = self.problem
        if not problem or not problem.shape or place.surface != problem.shape or len(place.on) > 1:
            return False
        is_plain = not any(f.region or f.periodic or f.arguments != problem.symbols for f in problem.fields)
        return is_plain and problem.shape.dimension == len(self.space) and problem.system == "cartesian"

    def equation(self, equation: Equation) -> str:
        is_nonlocal = outside_nonlocal_terms(sp.Tuple(equation.lhs, equation.rhs), At)
        place = self.place(equation.place) + (f" in {self.word('domain')}" if is_nonlocal else "")
        return f"{self._print(equation.lhs)} = {self._print(equation.rhs)}{place}"

    def _condition(self, condition: sp.Basic) -> str:
        text: str = self._print(condition)
        return f"({text})" if isinstance(condition, sp.And | sp.Or | sp.ITE) else text

    def _bracketed(self, item: sp.Expr, level: int) -> str:
        text: str = self._print(item)
        return f"({text})" if precedence(item) <= level or text.startswith("-") else text

    def _print_And(self, node: sp.And) -> str:
        return " and ".join(map(self._condition, node.args))

    def _print_Or(self, node: sp.Or) -> str:
        return " or ".join(map(self._condition, node.args))

    def _print_Not(self, node: sp.Not) -> str:
        return f"not ({self._print(node.args[0])})"

    def _print_ITE(self, node: sp.ITE) -> Any:
        return self._print(node.to_nnf(False))

    def _print_Relational(self, node: sp.Rel) -> str:
        return f"{self._print(node.lhs)} {node.rel_op.replace('==', '=')} {self._print(node.rhs)}"

    def _decimal(self, number: sp.Rational) -> str:
        text = decimal(number)
        return "" if "e-" in text and "e" in self.taken else text

    def _print_Rational(self, node: sp.Rational) -> str:
        return self._decimal(node) or str(node)

    _print_Integer = _print_Rational

    def _print_Pi(self, _: sp.Expr) -> str:
        return self.word("pi")

    def _print_Exp1(self, _: sp.Expr) -> str:
        return self.call("exp", 1)

    def _print_Symbol(self, node: sp.Symbol) -> str:
        normals = [normal(x) for x in self.space]
        return f"{self.word('normal')}[{normals.index(node)}]" if node in normals else str(node.name)

    def _print_Mul(self, node: sp.Expr) -> str:
        scale, rest = node.as_coeff_Mul(rational=True)
        factors = [factor for factor in rest.as_ordered_factors() if factor != 1]
        below = [1 / f for f in factors if f.is_Pow and f.exp.is_Rational and f.exp < 0]
        above = [f for f in factors if not (f.is_Pow and f.exp.is_Rational and f.exp < 0)]
        numbers = (short, "1") if (short := self._decimal(abs(scale))) else (str(abs(scale.p)), str(scale.q))
        top, bottom = (
            [number] * (number != "1") + [self._bracketed(f, PRECEDENCE["Add"]) for f in side]
            for number, side in zip(numbers, (above, below))
        )
        if len(bottom) > 1 and not (len(below) == 1 and below[0].is_Add):  # 2*(a + b) would be multiplied out
            bottom = [f"({'*'.join(bottom)})"]
        return ("-" if scale.p < 0 else "") + "/".join(["*".join(top) or "1", *bottom])

    def _print_Pow(self, node: sp.Pow) -> str:
        if node.exp.is_Rational and node.exp < 0:
            return self._print_Mul(node)
        if node.exp == sp.S.Half:
            return self.call("sqrt", node.base)
        return "^".join(self._bracketed(part, PRECEDENCE["Pow"]) for part in node.args)

    def _print_Function(self, node: sp.Function) -> str:
        if isinstance(node, AppliedUndef):
            return str(node.name)
        if isinstance(node, Tabulated):
            return self._measured(*node.args)
        if isinstance(node, sp.airyaiprime | sp.airybiprime):
            return f"{self.word(node.func.__name__.removesuffix('prime'))}'({self._print(node.args[0])})"
        return self.call(node.func.__name__.lower(), *node.args)

    _print_LatticeOp = _print_Function

    def _print_EulerGamma(self, _: sp.Expr) -> str:
        return f"(-{self.call('polygamma', 0, 1)})"

    def _print_Heaviside(self, node: sp.Heaviside) -> str:
        return self.call("heaviside", node.args[0])

    def _print_DiracDelta(self, node: sp.DiracDelta) -> str:
        return self.word("delta") + "'" * int(sum(node.args[1:])) + f"({self._print(node.args[0])})"

    def _measured(self, payload: Any, argument: sp.Expr, order: sp.Integer) -> str:
        table = payload.value
        if table not in self.tables:
            self.tables[table] = self.fresh("measured") if self.problem else str(table.output)
        return self.tables[table] + "'" * int(order) + f"({self._print(argument)})"

    def _print_Piecewise(self, node: sp.Piecewise) -> str:
        *branches, (otherwise, _) = node.args
        text = "".join(f"if {self._print(test)} then {self._print(value)} else " for value, test in branches)
        return f"({text}{self._print(otherwise)})"

    def _print_Derivative(self, node: sp.Derivative) -> str:
        names = [x.name for x in (self.problem.symbols if self.problem else node.variables)]
        subscript = "".join(x.name for x in node.variables)
        is_ambiguous = any(a != b and b.startswith(a) for a in names for b in names)
        if is_ambiguous or not set(map(str, node.variables)) <= set(names):
            return self.call("diff", node.expr, *node.variables)
        inner = self._print(node.expr)
        return f"{inner}_{subscript}" if isinstance(node.expr, AppliedUndef) else f"({inner})_{subscript}"

    def _print_At(self, node: At) -> str:
        body, fixed = self._print(node.body), node.point
        field = node.body.expr if isinstance(node.body, sp.Derivative) else node.body
        if isinstance(field, AppliedUndef) and "(" not in body and all(value.is_number for value in node.values):
            return f"{body}({', '.join(self._print(fixed.get(x, x)) for x in field.args)})"
        arguments = ", ".join(f"{x} = {self._print(value)}" for x, value in fixed.items())
        return f"{body}({arguments})" if isinstance(field, AppliedUndef) else f"({body})({arguments})"

    def _print_LineIntegral(self, node: LineIntegral) -> str:
        return self.call("integral", node.body, *node.bound, *node.limits)

    def _print_SpaceIntegral(self, node: SpaceIntegral) -> str:
        self.space = node.bound
        body = integrand(node, self.problem.system if self.problem else "cartesian")
        return f"{self.word('integral')}({self._print(body)}{self.place(node.place)})"

    def _print_Extremum(self, node: Extremum) -> str:
        time = self.problem and self.problem.time
        is_curve = time and time.symbol in node.free_symbols
        return f"{self.word(node.word)}({self._print(node.body)}{self.place(node.place)}{' in space' * bool(is_curve)})"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return next(word for word in ("inf", "infinity", "∞") if word not in self.taken)

    def _print_NegativeInfinity(self, node: sp.Expr) -> str:
        return f"-{self._print(-node)}"


def _group(shape: Shape) -> str:
    return _group(shape.original) if isinstance(shape, Placed) else shape.group if isinstance(shape, Part) else ""


def expression_text(expression: sp.Basic) -> str:
    """An expression in the syntax of a spec."""
    return str(Printer().doprint(expression))


def to_spec(problem: Problem) -> str:
    """The problem as it was understood: real scalar equations, each with its place, and no `let`."""
    printer = Printer(problem)
    text = printer.doprint
    head = [*_coordinates(problem, printer), *_fields(problem, printer)]
    head += _unknowns(problem, printer)
    head += [f'data "{observations.path}"' for observations in problem.data]
    body = [*_periodic(problem, printer), *map(printer.equation, problem.equations)]
    if time := problem.time:
        body += [f"{d.name} = {text(d.expression)} in {time.name} < {text(time.low)}" for d in problem.histories]
    for event in problem.events:
        changes = ", ".join(f"{text(a)} = {text(b)}" for a, b in zip(event.targets, event.values))
        body.append(f"when {text(event.condition)}: {changes}")
    body += [f"{o.keyword} {text(o.expression)}" for o in [problem.optimisation] if o]
    body += [f"regularise {text(d.expression)}" for d in problem.penalties]
    words = "guess", "exact", "manufacture", "output"
    listed = zip(words, (problem.guesses, problem.exact, problem.sources, problem.outputs))
    tail = [f"{word} {d.name} = {text(d.expression)}" for word, definitions in listed for d in definitions]
    tail += [f"option {option.name} = {_setting(option.value)}" for option in problem.options]
    for stage in problem.stages:
        arguments = ", ".join(f"{name} = {_setting(value)}" for name, value in stage.arguments)
        tail.append(f"stage {stage.name}" + (f"({arguments})" if arguments else ""))
    shapes: list[str] = []
    while len(shapes) < len(printer.shapes):  # A group names its part.
        shape, name = list(printer.shapes.items())[len(shapes)]
        shapes.append(f"shape {name} = {printer.outline(shape)}")
    head += [f'let {name}(s) = table("{t.name}", "{t.input}", "{t.output}")' for t, name in printer.tables.items()]
    return "\n\n".join("\n".join(lines) for lines in ([*shapes, *head], body, tail) if lines) + "\n"


def _coordinates(problem: Problem, printer: Printer) -> Iterator[str]:
    if problem.is_in_si:
        yield "units SI"
    if problem.system != "cartesian":
        yield f"coordinates {problem.system}"
    shaped = problem.shape.dimension if problem.shape else 0
    if problem.shape:
        yield f"space {', '.join(c.name for c in problem.coordinates[:shaped])} in {printer.shape(problem.shape)}"
    for role, members in groupby(problem.coordinates[shaped:], key=lambda c: c.role):
        yield f"{role} " + ", ".join(f"{c.name} in {printer.vector((c.low, c.high))}" for c in members)


def _fields(problem: Problem, printer: Printer) -> Iterator[str]:
    for field in {field.part_of or field.name: field for field in problem.fields}.values():
        name = f"complex field {field.part_of}" if field.part_of else f"field {field.name}"
        region = f" in {printer.shape(field.region)}" if field.region else ""
        yield f"{name}({', '.join(map(str, field.arguments))}){region}"


def _unknowns(problem: Problem, printer: Printer) -> Iterator[str]:
    real, guesses = (
        next((u for u in problem.unknowns if u.eigenvalue), None),
        {u.symbol.name: u.guess for u in problem.unknowns},
    )
    for u in problem.unknowns:
        if u is real:
            yield f"eigenvalue {u.symbol}"
        elif u.part_of and u.symbol.name == f"{u.part_of}_re":
            yield f"complex unknown {u.part_of} = {printer.doprint(u.guess + sp.I * guesses[f'{u.part_of}_im'])}"
        elif not (u.part_of or u.eigenvalue):
            bounds = f" in {printer.vector((u.low, u.high))}" * u.is_bounded
            yield f"unknown {u.symbol} = {printer.doprint(u.guess)}{bounds}"


def _periodic(problem: Problem, printer: Printer) -> Iterator[str]:
    for c in problem.coordinates:
        periodic = [field for field in problem.fields if c.symbol in field.periodic]
        if periodic and periodic == [field for field in problem.fields if c.symbol in field.arguments]:
            yield f"periodic {c.name}"
        else:
            for f in periodic:
                yield " = ".join(f"{f.name}({c.name} = {printer.doprint(end)})" for end in (c.low, c.high))


def _setting(value: Value) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_setting, value))}]"
    return f'"{value}"' if isinstance(value, str) else str(value).lower()
