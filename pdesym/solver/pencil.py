"""What a problem must be like to be the linear pencil (A - lambda B) u = 0."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from pdesym.compiler.kernels import Kernel
from pdesym.errors import Diagnostic, Position, UnsupportedError
from pdesym.problem.record import Problem
from pdesym.solver.context import Context


def refusal(position: Position, message: str, fix: str) -> UnsupportedError:
    return UnsupportedError(Diagnostic(position, message, fix))


def require_pencil(context: Context) -> None:
    problem = context.problem
    eigenvalue = next(u for u in problem.unknowns if u.eigenvalue)
    name = eigenvalue.symbol.name
    for position in [u.position for u in problem.unknowns if not u.eigenvalue] + [d.position for d in problem.data]:
        fix = "give each constant its value with `let`, and leave out the data"
        raise refusal(position, "nothing can be inferred in an eigenvalue problem", fix)
    for c in (c for c in problem.coordinates if c.role == "param"):
        fix = f"make {c.name} a `let`, and vary it with `pdesym sweep`"
        raise refusal(c.position, f"an eigenvalue is one number, so it cannot depend on the param {c.name}", fix)
    if context.plan.direction:
        message = f"all the conditions along {problem.symbols[context.plan.direction.axis]} sit at one place"
        raise refusal(eigenvalue.position, message + ", so there are no eigenvalues", "give a condition at each end")
    for compiled in (t for t in context.terms if not t.term.interface):
        for row, position in enumerate(compiled.term.positions):
            for message, fix in _faults(problem, compiled.kernel, row):
                raise refusal(position, message, fix)
    if not any(e.residual.has(eigenvalue.symbol) for e in problem.equations):
        raise refusal(eigenvalue.position, "the eigenvalue multiplies no field", f"write it as in -lap(u) = {name}*u")


def _faults(problem: Problem, kernel: Kernel, row: int) -> Iterator[tuple[str, str]]:
    values = tuple(u.symbol for u in problem.unknowns)
    fields, name = [v for v in kernel.variables if v not in values], values[0].name
    partials = [s for (r, column), s in kernel.partials.items() if r == row and kernel.variables[column] in fields]
    nonlinear = f"the eigenvalue must enter linearly, and in this line {name} does not"
    otherwise = f"leave out sources and norms, as modes come normalised; or write `unknown {name} = ...` with a guess"
    steps = kernel.expressions[row].atoms(sp.Heaviside, sp.sign, sp.Rel)
    if any(part.has(*fields) for part in (*partials, *steps)):
        yield "an eigenvalue problem must be linear in its fields, and this line is not", otherwise
    if not all(_is_affine(slope, values) for slope in partials):
        fix = f"if only {name}^2 occurs, declare that: `eigenvalue {name}2` and `output {name} = sqrt({name}2)`; "
        yield nonlinear, fix + f"otherwise add a field v = {name}*u, and write {name}*v for {name}^2*u"
    if kernel.expressions[row].xreplace(dict.fromkeys(fields, sp.S.Zero)).is_zero is not True:
        yield "an eigenvalue problem must be homogeneous, and this line has a term without a field", otherwise
    for column, integral in enumerate(kernel.integrals, sum(len(at.derivatives) for at in kernel.locations)):
        if slope := kernel.partials.get((row, column)):
            yield from _faults(problem, integral.body, 0)
            if slope.has(*values) and integral.node.has(*values):
                yield nonlinear, "add a field for one factor"


@lru_cache(maxsize=1024)
def _is_affine(expression: sp.Expr, values: tuple[sp.Symbol, ...]) -> bool:
    if any(step.has(*values) for step in expression.atoms(sp.Heaviside, sp.sign, sp.Rel)):
        return False
    partials = [expression.diff(value) for value in values]
    return not any(slope.has(*values) and sp.expand(slope).has(*values) for slope in partials)
