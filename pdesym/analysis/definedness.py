"""What must hold for a line to have a real value, even where SymPy has cancelled the part that asks for it."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import SpecError
from pdesym.language import parse
from pdesym.language.calculus import KEEPS_OPERANDS, Operand, UnitFactor
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm, SpaceIntegral

_EXCESS = {
    **dict.fromkeys((sp.Pow, sp.log), lambda a: -a),
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh), lambda a: abs(a) - 1),
    **dict.fromkeys((sp.asec, sp.acsc, sp.acoth), lambda a: 1 - abs(a)),
    sp.acosh: lambda a: 1 - a,
    sp.asech: lambda a: a * (a - 1),
}
"""For each function, what is positive where its argument is out of range."""


def unsimplified(problem: Problem) -> Problem:
    """The problem read again with its `Operand`s kept. Only its equations and its exact solution are of use."""
    source, token = problem.source, KEEPS_OPERANDS.set(True)
    try:
        return parse(source.text, name=source.name, constants=source.constants, files=source.files)
    except SpecError:  # It has no text, or is past the limits on size when nothing cancels.
        return problem
    finally:
        KEEPS_OPERANDS.reset(token)


@lru_cache(maxsize=4096)
def conditions(expression: sp.Basic) -> list[tuple[sp.Expr, sp.Expr]]:
    """Each root and the like with what must vanish for it to be real; each integral with itself, to converge."""
    return list(dict.fromkeys(_own_and_inner(expression)))


def _own_and_inner(node: sp.Basic) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    if isinstance(node, sp.Piecewise):
        earlier: list[tuple[int, sp.Basic]] = []
        for value, test in node.args:
            for part, excess in conditions(value):
                yield part, sp.Piecewise(*earlier, (excess, _plain(test)), (0, True))
            earlier.append((0, _plain(test)))
    elif isinstance(node, NonlocalTerm):
        # What is never negative vanishes if its integral does.
        for part, excess in conditions(node.body):
            if isinstance(node, At) or not isinstance(part, NonlocalTerm):
                yield part, _plain(node.with_body(excess))
        if isinstance(node, LineIntegral | SpaceIntegral) and node.has(AppliedUndef):
            yield node, _plain(node)
    else:
        for argument in node.args[: 1 if isinstance(node, Operand) else None]:
            yield from conditions(argument)
        if isinstance(node, Operand):
            inner, function = _plain(node.args[0]), node.args[1]
            part = function.func(inner, *function.args[1:], evaluate=False)
            excess = _EXCESS[function.func](inner)
            yield part, sp.Piecewise((excess, excess > 0), (0, True))


def _plain(expression: sp.Basic) -> sp.Basic:
    return expression.replace(UnitFactor, lambda _: sp.S.One).replace(Operand, lambda value, _: value)
