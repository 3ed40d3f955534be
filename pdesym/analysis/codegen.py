"""Named expressions as a Python, C or Fortran source file, with their common parts computed once."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import sympy as sp

from pdesym.analysis.printers import CPrinter, FortranPrinter, Names, PythonPrinter
from pdesym.analysis.special_code import SUMMANDS, TERMS, is_summed, without_airy
from pdesym.symbolic.numeric import REWRITES

HEADING = "A manufactured solution, written by pdesym."


@dataclass(frozen=True)
class Output:
    name: str
    meaning: str
    expression: sp.Expr


@dataclass(frozen=True)
class Routine:
    name: str
    about: str
    inputs: tuple[sp.Symbol, ...]
    outputs: tuple[Output, ...]


@dataclass(frozen=True)
class _Code:
    """A routine in the names of one language."""

    name: str
    comments: list[str]
    inputs: list[str]
    steps: list[tuple[str, sp.Expr]]
    results: list[tuple[str, sp.Expr]]

    @property
    def outputs(self) -> list[str]:
        return [name for name, _ in self.results]


def program(routines: Sequence[Routine], language: str) -> str:
    names = Names(language, set())
    titles = [names.fresh(routine.name) for routine in routines]
    codes = [_code(routine, title, Names(language, names.taken)) for routine, title in zip(routines, titles)]
    return "\n".join(LANGUAGES[language](codes)) + "\n"


def _code(routine: Routine, title: str, names: Names) -> _Code:
    inputs = {x: sp.Symbol(names.fresh(x.name), real=True) for x in routine.inputs}
    outputs = [names.fresh(output.name) for output in routine.outputs]
    expressions = [_elementary(output.expression, names.language).xreplace(inputs) for output in routine.outputs]
    shared, results = sp.cse(expressions, (sp.Symbol(names.fresh(f"w{n}"), real=True) for n in count(1)))
    # Every step is a real variable, so a shared condition goes back to where it is used.
    steps: list[tuple[str, sp.Expr]] = []
    conditions: dict[sp.Basic, sp.Basic] = {}
    for symbol, value in shared:
        if isinstance(value, sp.Expr):
            steps.append((symbol.name, value.xreplace(conditions)))
        else:
            conditions[symbol] = value.xreplace(conditions)
    meanings = [(x.name, symbol.name) for symbol, x in inputs.items() if not symbol.name.startswith("normal[")]
    meanings += [(name, output.meaning) for name, output in zip(outputs, routine.outputs)]
    comments = [routine.about, *(f"{name} stands for {meaning}" for name, meaning in meanings if name != meaning)]
    named = [(name, result.xreplace(conditions)) for name, result in zip(outputs, results)]
    return _Code(title, comments, [x.name for x in inputs.values()], steps, named)


def _elementary(expression: sp.Expr, language: str) -> sp.Expr:
    """Without the functions that some of the languages lack, such as `sech`."""
    expression = expression.replace(lambda n: n.is_number and n.func is sp.zeta, lambda node: node.evalf(20))
    expression = expression if language == "python" else without_airy(expression)
    return expression.replace(lambda node: type(node) in REWRITES, lambda node: REWRITES[type(node)](*node.args))


def _special(codes: Sequence[_Code]) -> tuple[dict[str, sp.Expr], list[str]]:
    """The summand of each function that needs a routine; and of J and Y, those that are called with a whole order."""
    nodes = sp.Tuple(*(value for code in codes for _, value in (*code.steps, *code.results))).atoms(*SUMMANDS)
    summed = {node.func.__name__: SUMMANDS[node.func] for node in sp.ordered(nodes) if is_summed(node)}
    return summed, sorted({node.func.__name__[-1] for node in nodes if not is_summed(node)})


def _comment(mark: str, texts: Sequence[str]) -> list[str]:
    """Line comments, with no character that could end or continue one: C joins lines at a backslash or at `??/`."""
    safe = ("".join(c if c.isprintable() and c not in "\\?" else "_" for c in text) for text in texts)
    return [f"{mark} {line}" for text in safe for line in textwrap.wrap(text, 100)]


def _python(codes: Sequence[_Code]) -> Iterator[str]:
    printer, lines = PythonPrinter(), []
    for code in codes:
        inputs = ", ".join(code.inputs)
        body = [f"[{inputs}] = numpy.array(numpy.broadcast_arrays({inputs}), dtype=float)"]
        body += [f"{name} = {printer.doprint(value)}" for name, value in code.steps]
        for name, value in code.results:
            zeros = f"numpy.zeros_like({code.inputs[0]}) + " if value.is_number else ""
            body.append(f"{name} = {zeros}{printer.doprint(value)}")
        body.append(f"return {', '.join(code.outputs)}")
        # NumPy works out every branch, also where it is not taken.
        has_branches = any(value.has(sp.Piecewise) for _, value in (*code.steps, *code.results))
        quiet = ['@numpy.errstate(invalid="ignore", divide="ignore")'] * has_branches
        lines += ["", "", *_comment("#", code.comments), *quiet, f"def {code.name}({inputs}):"]
        lines += [f"    {statement}" for statement in body]
    yield from (f"# {HEADING}", "")
    yield from (f"import {module}" for module in sorted({"numpy", *printer.module_imports}))
    yield from lines


def _c(codes: Sequence[_Code]) -> Iterator[str]:
    def text(value: sp.Expr) -> str:
        return re.sub(r"\s*\n\s*", " ", CPrinter().doprint(value))

    yield from (f"// {HEADING}", "", "#include <math.h>")
    summed, whole = _special(codes)
    yield from (f"double {letter}n(int, double);  // POSIX" for letter in whole)
    for name, summand in summed.items():
        yield from ("", f"static double {name}(double nu, double x)", "{", "    double sum = 0.0;")
        yield from (f"    for (double k = 0.0; k < {TERMS}; k++)", f"        sum += {text(summand)};")
        yield from ("    return sum;", "}")
    for code in codes:
        parameters = [*(f"double {x}" for x in code.inputs), *(f"double *{name}" for name in code.outputs)]
        used = {x.name for _, value in (*code.steps, *code.results) for x in value.free_symbols}
        yield from ("", *_comment("//", code.comments), f"void {code.name}({', '.join(parameters)})", "{")
        yield from (f"    (void){x};" for x in code.inputs if x not in used)
        yield from (f"    const double {name} = {text(value)};" for name, value in code.steps)
        yield from (f"    *{name} = {text(value)};" for name, value in code.results)
        yield "}"


def _fortran(codes: Sequence[_Code]) -> Iterator[str]:
    def statement(text: str, indent: int = 4) -> str:
        """Continued at any character, with an ampersand at both ends, within the 132 columns of free form."""
        pieces = textwrap.wrap(text, 110, drop_whitespace=False, break_on_hyphens=False)
        return " " * indent + f"&\n{' ' * indent}  &".join(pieces)

    printer = FortranPrinter()
    yield from (f"! {HEADING}", "", "module manufactured", "  implicit none", "contains")
    for name, summand in _special(codes)[0].items():
        yield from ("", f"  elemental double precision function {name}(nu, x)")
        head = "double precision, intent(in) :: nu, x", "double precision :: k", "integer :: i", f"{name} = 0d0"
        loop = f"do i = 0, {TERMS - 1}", "  k = i", f"  {name} = {name} + ({printer.doprint(summand)})", "end do"
        yield from map(statement, (*head, *loop))
        yield f"  end function {name}"
    for code in codes:
        yield from ("", *_comment("  !", code.comments))
        yield statement(f"elemental subroutine {code.name}({', '.join(code.inputs + code.outputs)})", 2)
        yield statement(f"double precision, intent(in) :: {', '.join(code.inputs)}")
        yield statement(f"double precision, intent(out) :: {', '.join(code.outputs)}")
        for start in range(0, len(code.steps), 12):
            yield statement(f"double precision :: {', '.join(name for name, _ in code.steps[start : start + 12])}")
        for name, value in (*code.steps, *code.results):
            yield statement(f"{name} = {printer.doprint(value)}")
        yield f"  end subroutine {code.name}"
    yield from ("", "end module manufactured")


LANGUAGES: dict[str, Callable[[Sequence[_Code]], Iterator[str]]] = {"python": _python, "c": _c, "fortran": _fortran}
