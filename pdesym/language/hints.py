"""What to say about a name that means nothing."""

import re

from pdesym.language import functions, names
from pdesym.language.diagnostics import Mistake, suggestion
from pdesym.language.scope import FIELDS, Scope
from pdesym.language.shape_calls import EXAMPLES
from pdesym.language.syntax import KEYWORDS, Node

HABITS = {
    **dict.fromkeys(("inf", "infinity", "oo", "∞"), "inf stands alone, as an end of a range or as a place: u(inf) = 0"),
    **dict.fromkeys(("at", "for", "where", "when", "along"), "a place follows `on`, as in: u = 0 on x = 1"),
}
OTHER_SPELLINGS = {
    **dict.fromkeys(("laplacian", "laplace"), "lap(u)"),
    **dict.fromkeys(("int", "integrate"), "integral(expr), or integral(expr, s, a, b)"),
    **dict.fromkeys(("step", "h", "theta"), "heaviside(x), or define the function by `let`"),
    **dict.fromkeys(("dirac", "diracdelta", "δ"), "delta(x)"),
    **dict.fromkeys(("piecewise", "where"), "(if x < 0 then a else b)"),
    "pow": "x^2",
    "norm": "abs(vel)",
    "tr": "trace(A)",
    "sgn": "sign(x)",
    "inner": "dot(a, b)",
    "rot": "curl(vel)",
    "gradient": "grad(u)",
    "divergence": "div(vel)",
    "real": "re(psi)",
    "imag": "im(psi)",
    "derivative": "diff(u, x)",
}


def undeclared(scope: Scope, atom: Node) -> Mistake:
    name, after = atom.text, atom.statement.text[atom.end :]
    known = [*scope.local, *scope.declared]
    fix = _misread(scope, name, after, known)
    if name.lower() in EXAMPLES or name.lower() == "domain":
        fix = fix or f"a shape is named by `shape`, as in: {KEYWORDS['shape']}"
    if after.startswith("("):
        fix = fix or (f"write {OTHER_SPELLINGS[name.lower()]}" if name.lower() in OTHER_SPELLINGS else "")
        fix = fix or suggestion(name, [*known, *functions.NAMES]) or f"define it, as in: let {name}(s) = s^2"
    fix = fix or HABITS.get(name.lower()) or suggestion(name, known)
    if atom.start == 0 and re.match(r"\s+[^\W\d]\w*\s*=", after):
        fix = fix or suggestion(name, KEYWORDS) or f"a constant is declared by `let`, as in: {KEYWORDS['let']}"
    fix = fix or suggestion(name, [*functions.NAMES, "normal"] if len(name) > 2 else ["pi", "I"])
    return Mistake(f"undeclared name {name}", fix or f"declare it, as in: let {name} = 1")


def _misread(scope: Scope, name: str, after: str, known: list[str]) -> str:
    """The fix for a product or a derivative that is written as one name."""
    stem, _, subscript = name.partition("_")
    atoms = [*known, *names.CONSTANTS]
    splits = [f"{name[:i]}*{name[i:]}" for i in range(1, min(len(name), 40)) if name[:i] in atoms and name[i:] in atoms]
    if name in ("i", "j") and scope.named("complex"):
        return "the imaginary unit is I"
    if (top := re.fullmatch(r"d\d?(\w+)", name)) and scope.kind(top[1]) in FIELDS:
        by = re.match(r"\s*/\s*d([^\W\d²³]+)", after)
        return f"a derivative is written {top[1]}_{by[1] if by else scope.symbols[0]}"
    if splits:
        return f"names are never split: did you mean {splits[0]}?"
    if subscript == "nn" and scope.kind(stem) in FIELDS:
        return f"write dot(normal, dot(grad(grad({stem})), normal))"
    if subscript and scope.kind(stem) and names.spelled(scope, subscript):
        return f"{stem} does not vary, so {name} is no derivative"
    if subscript and scope.kind(stem) in FIELDS:
        return f"a derivative's subscript is made of the coordinates: {', '.join(map(str, scope.symbols))}"
    if subscript and names.spelled(scope, subscript) and (near := suggestion(stem, known)):
        return f"{near[:-1]}_{subscript}?"
    return ""
