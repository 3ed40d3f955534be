"""What must be continuous across a cut, derived from the equations.

Where the equation is smooth, order m across the cut matches a field's first m derivatives. Where a coefficient
jumps or a point load sits, the equation is integrated across the cut, again and again: `(k*u_x)_x = delta(x - a)`
makes `k*u_x` jump by 1, and then `u` by 0.
"""

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import Diagnostic, UnsupportedError
from pdesym.problem.discontinuities import discontinuities, is_along, roots
from pdesym.problem.fluxes import divergence_form, products
from pdesym.problem.record import Coordinate, Equation, Place, Problem
from pdesym.problem.terms import ACROSS, Interface, Term
from pdesym.symbolic.nodes import At, LineIntegral, NonlocalTerm, expand_derivatives


def jump(quantity: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """On an interface along x: the quantity on this side, less that on the other."""
    return quantity - At(quantity, sp.Tuple(x), sp.Tuple(ACROSS))


def order(expression: sp.Expr, x: sp.Symbol, field: sp.Expr | None = None) -> int:
    """The highest derivative along x of one field, or of any; -1 if the field is absent."""
    if isinstance(expression, AppliedUndef):
        return 0 if field in (None, expression) else -1
    if isinstance(expression, sp.Derivative):
        inner = order(expression.expr, x, field)
        return inner + sum(int(n) for v, n in expression.variable_count if v == x) if inner >= 0 else -1
    if isinstance(expression, NonlocalTerm) and x in expression.bound:
        return -1
    return max((order(argument, x, field) for argument in expression.args), default=-1)


def carried_order(expression: sp.Expr, x: sp.Symbol, field: sp.Expr) -> int:
    """The same, counting a derivative that is integrated along x against a kernel, as in Caputo's."""
    bodies = (
        at.body
        for node in expression.atoms(LineIntegral)
        if x in node.limits
        for at in node.body.atoms(At)
        if x in at.bound
    )
    return max(order(expression, x, field), *(order(body, x, field) for body in bodies), -1)


def interface_terms(problem: Problem) -> list[Term]:
    """The terms for the faces between cells, and for the periodic ends, along every axis."""
    for equation in problem.equations:
        _refuse_unresolvable(problem, equation)
    terms = []
    for axis, coordinate in enumerate(problem.coordinates):
        periodic = {f.function for f in problem.fields if coordinate.symbol in f.periodic}
        for place, matched in _matches(problem, coordinate).items():
            wrapped = {r: e for r, e in matched.items() if r.atoms(AppliedUndef) & periodic}
            for group, interface in ((matched, Interface(axis)), (wrapped, Interface(axis, periodic=True))):
                if group:
                    positions = tuple(e.position for e in group.values())
                    terms.append(Term(tuple(group), positions, "interface", place, interface))
    return terms


def initial_state(term: Term) -> Term:
    """The same conditions, between a time slab and the finished one before it."""
    return replace(term, role="initial_state")


def _matches(problem: Problem, coordinate: Coordinate) -> dict[Place, dict[sp.Expr, Equation]]:
    x = coordinate.symbol
    # An equation on a wall, such as a dynamic boundary condition, is continued by the fields that it holds.
    equations = [e for e in problem.equations if e.place.is_interior]
    rough = any(is_rough(e.residual, x) for e in equations)
    regions = {f.function: f.region for f in problem.fields}
    only_on_walls = [f for f in regions if all(order(e.residual, x, f) <= 0 for e in equations)]
    found: dict[Place, dict[sp.Expr, Equation]] = {}
    for equation in [e for e in problem.equations if x not in e.place.fixed]:
        residual = equation.residual
        if equation.place.is_interior and rough:
            matched = list(_integrated(residual, coordinate, equation))
        else:
            local = regions if equation.place.is_interior else only_on_walls
            matched = [r for f in local for r in _smoothness(residual, x, f)]
        for condition in matched:
            homes = {regions[f] for f in condition.atoms(AppliedUndef)} - {None}
            found.setdefault(Place(inside=next(iter(homes), None)), {}).setdefault(condition, equation)
    return found


def _smoothness(residual: sp.Expr, x: sp.Symbol, field: sp.Expr) -> list[sp.Expr]:
    count = carried_order(residual, x, field) if x in field.args else 0
    return [jump(field.diff(x, k), x) for k in range(count)]


def _is_discontinuous_along(expression: sp.Expr, x: sp.Symbol) -> bool:
    return any(is_along(level, x) for level in discontinuities(expression))


def is_rough(residual: sp.Expr, x: sp.Symbol) -> bool:
    if not discontinuities(residual):
        return False
    derivatives = [node for node in residual.atoms(sp.Derivative) if x in node.variables]
    return any(_is_discontinuous_along(node, x) for node in (*residual.atoms(sp.DiracDelta), *derivatives))


def _integrated(residual: sp.Expr, coordinate: Coordinate, equation: Equation) -> Iterator[sp.Expr]:
    x = coordinate.symbol
    top = order(residual, x)
    derived = [(term.factor, term.flux) for term in divergence_form(residual, [x])[0]]
    loads = [(c, node) for c, node in products(residual) if _is_load(node, x)]
    leading = [c for c, inner in derived if order(inner, x) == top - 1 >= 0]

    def is_smooth(factor: sp.Expr) -> bool:
        return not factor.has(AppliedUndef) and not _is_discontinuous_along(factor, x)

    lead = next((c for c in leading if not is_smooth(c)), sp.S.One)
    if not leading or not all(is_smooth(c / lead) and order(c, x) < top for c in leading):
        if loads or (top > 0 and is_rough(residual, x)):
            message = f"cannot tell what is continuous across the jump along {x}"
            fix = "write the highest derivative as that of a flux, such as (k*u_x)_x"
            raise UnsupportedError(Diagnostic(equation.position, message, fix))
        for field in sorted(residual.atoms(AppliedUndef), key=str):
            yield from _smoothness(residual, x, field)
        return
    derived = [(c / lead, inner) for c, inner in derived if is_smooth(c / lead) or inner.has(sp.DiracDelta)]
    flux = sp.Add(*(c * inner for c, inner in derived))
    # c*G_x = (c*G)_x - c_x*G, and the last part is a load if G is one.
    loads = [(c / lead, node) for c, node in loads] + [(-c.diff(x), G) for c, G in derived if _is_load(G, x)]
    near = 1e-11 * float(coordinate.high - coordinate.low)
    strength = sum(
        sp.Piecewise((c / abs(node.args[0].diff(x)), abs(x - root) < near), (0, True))
        for c, node in loads
        for root in roots(node.args[0], coordinate)
    )
    yield jump(flux, x) + sp.sign(x - ACROSS) * strength
    yield from _integrated(flux, coordinate, equation)


def _is_load(node: sp.Expr, x: sp.Symbol) -> bool:
    return isinstance(node, sp.DiracDelta) and is_along(node.args[0], x) and node.args[1:] in ((), (0,))


def _refuse_unresolvable(problem: Problem, equation: Equation) -> None:
    """A load or a differentiated jump that no flat cut can carry would be dropped in silence, so it is refused."""

    def refuse(message: str, fix: str) -> None:
        raise UnsupportedError(Diagnostic(equation.position, message, fix))

    def owner(level: sp.Expr) -> Coordinate | None:
        return next((c for c in problem.coordinates if is_along(level, c.symbol)), None)

    residual = equation.residual
    loads = residual.atoms(sp.DiracDelta)
    parts = [(c, node) for c, node in products(residual) if node != 1]
    carried = {node for c, node in parts if not c.has(sp.DiracDelta)}
    crossed = any(c.has(sp.DiracDelta) for c, _ in parts)
    for load in loads:
        along = owner(load.args[0])
        inside_flux = any(isinstance(node, sp.Derivative) and node.has(load) for node in carried)
        if not along or crossed or not equation.place.is_interior or not (load in carried or inside_flux):
            message = "the solver takes a delta only as a load on one coordinate, in an equation for the interior"
            refuse(message, "write this one as a narrow Gaussian")
        elif any(load.args[0].subs(along.symbol, end) == 0 for end in (along.low, along.high)):
            refuse(f"this delta sits at an end of the range of {along.name}", "state it in the condition at that end")
    for node in residual.atoms(sp.Derivative) if equation.place.is_interior else ():
        moving = {s for s in discontinuities(node.expr) if not owner(s) and s.free_symbols & set(node.variables)}
        if moving and _differentiates_a_jump(residual, node, moving):
            fix = "write a flux, as in div(k*grad(u)), that jumps on a fixed, smooth curve; or smooth the jump with "
            fix += "tanh; or give each region its own field and state the conditions where they meet"
            refuse("cannot tell what is continuous across the jump that this differentiates", fix)


def _differentiates_a_jump(residual: sp.Expr, node: sp.Derivative, moving: set[sp.Expr]) -> bool:
    if any(discontinuities(branch) & moving for branch in node.expr.atoms(sp.Piecewise)):
        return True
    loads = expand_derivatives(residual).atoms(sp.DiracDelta)
    return any(d.args[0] in moving or d.args[0].has(AppliedUndef) or len(d.free_symbols) > 1 for d in loads)
