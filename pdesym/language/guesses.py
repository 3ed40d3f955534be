"""The `guess` lines: which of several solutions is wanted, or where a fit starts."""

import re

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Diagnostic
from pdesym.language import assignments
from pdesym.language.diagnostics import Errors
from pdesym.language.scope import Scope, symbol
from pdesym.language.syntax import KEYWORDS, Node
from pdesym.problem.record import Definition


def lower(scope: Scope, errors: Errors) -> list[Definition]:
    if scope.named("eigenvalue"):
        raise scope.lines("guess")[0].error("an eigenproblem takes no guess", "delete this line")
    found: list[Definition] = []
    for node in dict.fromkeys(assignments.by_target(scope, "guess", "a guess").values()):
        with errors.caught(node.position):
            found += [Definition(name, value, node.position) for name, value in _values(scope, node).items()]
    return found


def _values(scope: Scope, definition: Node) -> dict[str, sp.Expr]:
    head, _, body = definition.children
    unknowns = [symbol(declaration.name) for declaration in scope.named("unknown")]

    def known(value: sp.Expr) -> sp.Expr:
        if held := sorted(sought.name for sought in value.atoms(AppliedUndef) | (value.free_symbols & {*unknowns})):
            fix = f"write it in the coordinates alone, as in: {KEYWORDS['guess']}"
            raise body.error(f"a guess cannot hold {held[0]}, which is yet to be solved for", fix)
        return value

    values = assignments.values(scope, definition, known)
    for name in (name for name in values if scope.kind(name) == "unknown"):
        fix = f"give it where {name} is declared: unknown {name} = {values[name]}"
        raise head.error(f"the guess of an unknown belongs on its `unknown` line, and {name} is one", fix)
    return values


def lookalikes(scope: Scope) -> list[Diagnostic]:
    """A warning for each equation that reads as a guess, in a spec that has taken the word for a name."""
    message = "guess is a name in this spec, so this line is an equation that multiplies by it"
    return [
        Diagnostic(line.position, message, "to give a guess, rename it; to multiply, write guess*...", "warning")
        for line in scope.lines("equation")
        if re.match(r"guess\s+\w+\s*=", line.text, re.IGNORECASE)
    ]
