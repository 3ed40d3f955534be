"""SymPy's code printers, with floating-point literals, and names that are safe in each language."""

import keyword
import math
import re
import unicodedata
from itertools import count
from typing import Any

import sympy as sp
from sympy.printing.c import C99CodePrinter, reserved_words, reserved_words_c99
from sympy.printing.fortran import FCodePrinter
from sympy.printing.numpy import SciPyPrinter
from sympy.printing.precedence import PRECEDENCE

from pdesym.analysis.special_code import SUMMANDS, is_summed
from pdesym.errors import PdesymError
from pdesym.symbolic.numeric import FUNCTIONS

_CALLED = {*FUNCTIONS.values(), "sqrt", "pow", "fabs", "fmin", "fmax", "min", "max", "merge", "modulo", "anint"}
_CALLED |= {"gamma", "tgamma", "jn", "yn", "bessel_jn", "bessel_yn", *(function.__name__ for function in SUMMANDS)}
_C_WORDS = {*reserved_words, *reserved_words_c99, "asm", "typeof", "bool", "true", "false", "constexpr", "nullptr"}
_C_MACROS = {"I", "NAN", "INFINITY", "NULL", "EOF", "errno", "linux", "unix", "complex", "math_errhandling"}
RESERVED = {
    "python": {*keyword.kwlist, "numpy", "scipy", "functools", "abs", "float"},
    "c": _CALLED | _C_WORDS | _C_MACROS,
    "fortran": _CALLED | {"manufactured"},
}
_C_FAMILIES = r"(M|FP|MATH)_|HUGE_VAL|SNAN"


class Names:
    """Gives out ASCII identifiers that differ from one another and from the language's own words."""

    def __init__(self, language: str, taken: set[str]) -> None:
        self.language = language
        self.taken = RESERVED[language] | taken

    def fresh(self, name: str) -> str:
        spelled = "".join(map(spelled_out, re.sub(r"^normal\[(.*)\]$", r"n_\1", name)))[:40].lstrip("_")
        if not spelled[:1].isalpha() or (self.language == "c" and re.match(_C_FAMILIES, spelled)):
            spelled = f"v_{spelled}"
        fold = str.lower if self.language == "fortran" else str
        candidates = (spelled if number == 1 else f"{spelled}_{number}" for number in count(1))
        chosen = next(candidate for candidate in candidates if fold(candidate) not in self.taken)
        self.taken.add(fold(chosen))
        return chosen


def spelled_out(letter: str) -> str:
    """A Greek letter by its name, an accented one without its accent, and anything else as an underscore."""
    words = unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split()
    if words[:1] == ["GREEK"] and "LETTER" in words:
        return words[-1].title() if letter.isupper() else words[-1].lower()
    return re.sub(r"[^A-Za-z0-9]", "_", unicodedata.normalize("NFKD", letter)[0])


class _Floating:
    """No integer arithmetic, which truncates and overflows, except in the exponent of a whole power."""

    _print: Any
    parenthesize: Any
    root = "sqrt"

    def literal(self, value: float) -> str:
        return repr(value)

    def power(self, base: sp.Expr, exponent: str) -> str:
        return f"{self.parenthesize(base, PRECEDENCE['Pow'])}**{exponent if exponent.isdigit() else f'({exponent})'}"

    def _print_Rational(self, number: sp.Expr) -> str:
        if not math.isfinite(value := float(number)):
            raise PdesymError(f"the number {number.n(3)} is too large for double precision; choose other units")
        return self.literal(value)

    _print_Integer = _print_Half = _print_Zero = _print_Float = _print_Pi = _print_Exp1 = _print_Rational
    _print_EulerGamma = _print_Rational

    def _print_Pow(self, node: sp.Pow, rational: bool = False) -> str:
        if node.exp == sp.S.Half:
            return f"{self.root}({self._print(node.base)})"
        if node.exp in (-1, -sp.S.Half):
            return f"({self.literal(1.0)}/{self.parenthesize(node.base**-node.exp, PRECEDENCE['Mul'])})"
        return self.power(node.base, str(node.exp) if node.exp.is_Integer else self._print(node.exp))


class PythonPrinter(_Floating, SciPyPrinter):  # type: ignore[misc]
    root = "numpy.sqrt"

    def _print_Floor(self, node: sp.Expr) -> str:
        return f"numpy.floor({self._print(node.args[0])})"

    def _print_polygamma(self, node: sp.Expr) -> str:
        return f"{self._module_format('scipy.special.polygamma')}({node.args[0]}, {self._print(node.args[1])})"


class _Compiled(_Floating):
    """A Bessel function calls the language's own, or a routine of the generated file."""

    whole_orders: str

    def _print_besselj(self, node: sp.Expr) -> str:
        order, x = node.args
        if is_summed(node):
            return f"{node.func.__name__}({self._print(order)}, {self._print(x)})"
        return f"{self.whole_orders.format(node.func.__name__[-1])}({order}, {self._print(x)})"

    _print_bessely = _print_besseli = _print_besselk = _print_polygamma = _print_besselj


class CPrinter(_Compiled, C99CodePrinter):  # type: ignore[misc]
    whole_orders = "{}n"

    def __init__(self) -> None:
        super().__init__({"math_macros": {}})

    def power(self, base: sp.Expr, exponent: str) -> str:
        return f"pow({self._print(base)}, {exponent})"

    def _print_Floor(self, node: sp.Expr) -> str:
        return f"floor({self._print(node.args[0])})"

    def _print_sign(self, node: sp.sign) -> str:
        return f"(double){super()._print_sign(node)}"


class FortranPrinter(_Compiled, FCodePrinter):  # type: ignore[misc]
    whole_orders = "bessel_{}n"

    def __init__(self) -> None:
        intrinsics = {name: name for name in ("asinh", "acosh", "atanh", "erfc", "gamma")}
        settings = {"standard": 2008, "source_format": "free", "name_mangling": False, "user_functions": intrinsics}
        super().__init__(settings)

    def literal(self, value: float) -> str:
        return repr(value).replace("e", "d") if "e" in repr(value) else f"{value!r}d0"

    def _print_sign(self, node: sp.sign) -> str:
        """SymPy takes the complex sign of anything that it cannot show to be real."""
        inner = self._print(node.args[0])
        return f"(merge(1d0, 0d0, {inner} > 0) - merge(1d0, 0d0, {inner} < 0))"

    def _print_Floor(self, node: sp.Expr) -> str:
        """The intrinsic gives an integer, which may overflow."""
        inner = self._print(node.args[0])
        return f"anint({inner} - modulo({inner}, 1d0))"

    def _print_Add(self, node: sp.Add) -> Any:
        """Everything is real, so skip the search for imaginary terms."""
        return super(FCodePrinter, self)._print_Add(node)

    def _print_Function(self, node: sp.Function) -> Any:
        """SymPy would round the arguments, and with them whole exponents."""
        return super(FCodePrinter, self)._print_Function(node)

    def _format_code(self, lines: list[str]) -> list[str]:
        """The caller breaks the lines, as it knows what stands before the expression."""
        return lines
