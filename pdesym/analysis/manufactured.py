"""An exact solution with its sources and its boundary and initial data, as text for another solver."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import translate

from pdesym.analysis.claims import branch_claims, widened
from pdesym.analysis.closed_forms import Sample, integrated, limit
from pdesym.analysis.codegen import LANGUAGES, Output, Routine, program
from pdesym.analysis.floors import as_steps
from pdesym.analysis.intervals import CannotTellError, NotRealError, middle
from pdesym.analysis.printers import spelled_out
from pdesym.analysis.proof import Budget
from pdesym.analysis.splitting import split
from pdesym.analysis.structure import JetEquation
from pdesym.analysis.substitution import GAP, NO_VALUE, from_inside, localised, put, put_ends
from pdesym.analysis.verification import refute
from pdesym.errors import Diagnostic, PdesymError, Position, SpecError, UnsupportedError
from pdesym.language import expression_text, to_spec
from pdesym.language.printing import Printer
from pdesym.problem.latex import Printer as LatexPrinter
from pdesym.problem.record import Equation, Place, Problem
from pdesym.symbolic.nodes import NonlocalTerm, Tabulated, expand_derivatives, normal, outside_nonlocal_terms

FORMATS = ("pde", "latex", *LANGUAGES)
SECONDS = 15.0
"""For the closed forms in one source or condition."""


def manufacture(problem: Problem, to: str = "pde") -> str:
    """The text of a spec, a LaTeX display or a source file. Raises a `SpecError` if the exact solution is refuted."""
    if to not in FORMATS:
        raise PdesymError(f"there is no format {to!r}; choose one of {', '.join(FORMATS)}")
    verification = refute(problem, literally=True)
    fix = "correct it; or use `manufacture f` for a source and `exact(...)` for data. `pdesym verify` says more"
    if broken := [check.position for check in verification.checks if check.verdict == "refuted"]:
        raise SpecError(*(Diagnostic(at, "the exact solution fails at this line", fix) for at in broken))
    if to == "pde":
        return to_spec(problem)
    unknowns = {u.symbol: verification.unknowns.get(u.symbol.name, u.symbol) for u in problem.unknowns}
    try:
        conditions = _conditions(problem, unknowns)
        return _latex(problem, conditions) if to == "latex" else program(list(_routines(problem, conditions)), to)
    except CannotTellError as error:
        raise UnsupportedError(Diagnostic(problem.exact[0].position, str(error), "`pde` can show it")) from None


def _conditions(problem: Problem, unknowns: Mapping[sp.Symbol, sp.Expr]) -> list[Equation]:
    """Each condition with its fields on the left and its data on the right."""
    found = []
    for equation in (equation for equation in problem.equations if not equation.place.is_interior):
        terms = [*sp.Add.make_args(equation.lhs), *(-term for term in sp.Add.make_args(equation.rhs))]
        lhs = sp.Add(*(term for term in terms if term.has(AppliedUndef)))
        rhs = -sp.Add(*(term for term in terms if not term.has(AppliedUndef)))
        sign = 1 if equation.lhs.has(AppliedUndef) else -1
        rhs = _on_place(problem, put(sign * rhs, unknowns), equation.place)
        found.append(replace(equation, lhs=sign * lhs, rhs=rhs))
    return found


def _on_place(problem: Problem, data: sp.Expr, place: Place) -> sp.Expr:
    """A derivative is taken from inside the domain, and so is a value that is only approached."""
    data = split(data, problem)
    if not place.fixed_coordinates:
        return data
    derivatives = outside_nonlocal_terms(data, sp.Derivative)
    data = data.xreplace({node: from_inside(node, place.fixed, problem) for node in derivatives})
    loads = {delta: sp.Dummy(real=True) for delta in outside_nonlocal_terms(data, sp.DiracDelta)}
    data = _pointwise(data.xreplace(loads), problem).xreplace({mark: delta for delta, mark in loads.items()})
    value = put_ends(data, place.fixed, problem)
    if value.has(GAP) and (samples := _samples(problem, value, place)):
        closed = integrated(value, problem, samples, Budget(SECONDS))
        found = limit(closed, problem, samples[:3], Budget(SECONDS))
        return value if found is None else found
    return value


def _samples(problem: Problem, expression: sp.Expr, place: Place) -> list[Sample]:
    """Points on every branch, at which a closed form must agree with the expression. None if they cannot be found."""
    found: list[Sample] = []
    normals = [normal(c.symbol) for c in problem.space if expression.has(normal(c.symbol))]
    try:
        for claim in branch_claims(expression, problem, place, 6):
            for at in map(claim.chart.at, widened(claim).points):
                found.append({x: middle(at(claim.chart.restrict(x))) for x in (*problem.symbols, *normals)})
    except (CannotTellError, NotRealError):
        return []
    return found


def _pointwise(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """The value between the jumps. A delta in an integrand counts, and stays."""
    value = localised(expand_derivatives(expression), problem)
    kept = {node: node for node in value.atoms(NonlocalTerm)}
    return value.xreplace(dict.fromkeys(value.atoms(sp.DiracDelta), 0) | kept)


def _latex(problem: Problem, conditions: list[Equation]) -> str:
    printer = LatexPrinter(problem.system, problem.shape)
    latex = printer.doprint
    rows = [f"{latex(sp.Symbol(d.name))} &= {latex(d.expression)}" for d in (*problem.exact, *problem.sources)]
    rows += [rf"{latex(e.lhs)} &= {latex(e.rhs)} && \text{{on }} {printer.place(e.place)}" for e in conditions]
    body = re.sub("[Α-ω]", lambda letter: f"{{{translate(spelled_out(letter[0]))}}}", " \\\\\n".join(rows))
    return f"\\begin{{align*}}\n{body}\n\\end{{align*}}\n"


def _routines(problem: Problem, conditions: list[Equation]) -> Iterator[Routine]:
    for name, about, definitions in (
        ("exact_solution", "The exact solution.", problem.exact),
        ("source_terms", "The sources with which it solves the equations.", problem.sources),
    ):
        outputs = [Output(d.name, d.name, _computable(problem, d.expression, Place(), d.position)) for d in definitions]
        if outputs:
            yield Routine(name, about, problem.symbols, tuple(outputs))
    by_place: dict[Place, list[Equation]] = defaultdict(list)
    for equation in conditions:
        by_place[equation.place].append(equation)
    printer = Printer()
    printer.space = tuple(c.symbol for c in problem.space)
    for place, equations in by_place.items():
        values = [_computable(problem, e.rhs, place, e.position) for e in equations]
        outputs = [Output(_label(e), printer.doprint(e.lhs), value) for e, value in zip(equations, values)]
        normals = tuple(map(normal, problem.symbols[: place.surface.dimension])) if place.surface else ()
        where = " on the boundary" if place == Place(surface=problem.shape) else printer.place(place)
        about = f"The data{where}." + (" The last inputs are the outward unit normal." if normals else "")
        yield Routine(_name(problem, place), about, problem.symbols + normals, tuple(outputs))


def _label(equation: Equation) -> str:
    eq = JetEquation(equation)
    is_bare = len(eq.jets) == 1 and not eq.nonlocal_terms and eq.operator == eq.jets[0].symbol
    return expression_text(equation.lhs) if is_bare else "g"


def _name(problem: Problem, place: Place) -> str:
    if place.surface is not None:
        return "boundary_data"
    for c in problem.coordinates:
        for end, in_time, in_space in ((c.low, "initial", "low"), (c.high, "final", "high")):
            if place.fixed_coordinates == ((c.symbol, end),):
                return f"{in_time}_data" if c.role == "time" else f"boundary_{c.name}_{in_space}"
    return "condition_data"


def _computable(problem: Problem, expression: sp.Expr, place: Place, position: Position) -> sp.Expr:
    """The expression in elementary functions, or an error that says what code cannot hold."""

    def refuse(what: str) -> UnsupportedError:
        return UnsupportedError(Diagnostic(position, f"code cannot hold {what}", "`pde` and `latex` can show it"))

    value = split(as_steps(expression, problem) if expression.has(sp.Derivative) else expression, problem)
    if value.has(sp.Derivative, sp.DiracDelta):
        is_load = value.has(sp.DiracDelta)
        value = _pointwise(value, problem)
        unchanged = replace(problem, equations=(Equation(expression, value, place),), unknowns=())
        if is_load or refute(unchanged).verdict == "refuted":
            raise refuse("the delta that a point load, a jump or a kink leaves in this source")
    if value.has(NonlocalTerm):
        value = integrated(value, problem, _samples(problem, value, place), Budget(SECONDS), rounds=True)
        if value.has(NonlocalTerm):
            raise refuse("an integral with no closed form that quadrature confirms")
    if value.has(Tabulated):
        raise refuse("a table")
    if value.has(*NO_VALUE, GAP, *(unknown.symbol for unknown in problem.unknowns)):
        raise refuse("data that have no finite, known value")
    return value
