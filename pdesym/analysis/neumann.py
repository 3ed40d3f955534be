"""Problems with flux conditions only: the constant that they leave free, and the balance that their data must keep."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis.branches import PIECEWISE
from pdesym.analysis.sampling import columns, generic_value, nodes, unresolved
from pdesym.analysis.sides import Support, holds
from pdesym.analysis.structure import Equations, Jet, JetEquation, partial
from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.language import expression_text
from pdesym.problem.places import scattered
from pdesym.problem.record import Field, Place, Problem
from pdesym.symbolic.nodes import At, normal


def free_constants(problem: Problem, pdes: Equations, conditions: Equations) -> Iterator[Diagnostic]:
    """Fields to which a constant can be added, alone or all together, with no line noticing."""
    observed = {name for data in problem.data for name in data.columns}
    hidden = [field for field in problem.fields if field.name not in observed]
    eqs = (*pdes, *conditions)
    free = [[field] for field in hidden if all(_is_shift_invariant(eq, {field.name}) for eq in eqs)]
    if not free and len(hidden) > 1 and all(_is_shift_invariant(eq, {field.name for field in hidden}) for eq in eqs):
        free = [hidden]
    for fields in free if not problem.is_eigenproblem else ():
        field = fields[0]
        pde = next((eq for eq in eqs if field.name in eq.fields), None)
        names = " and ".join(f.name for f in fields)
        message = f"any constant can be added to {names}, so the solution is not unique"
        corner = ", ".join(expression_text(c.low) for x in field.arguments for c in problem.space if c.symbol == x)
        is_simple = problem.shape is None and field.region is None and len(field.arguments) == len(problem.space)
        fix = "fix it with a line such as " + (f"`{field.name}({corner}) = 0` or " if is_simple else "")
        fix += f"`integral({field.name}) = 0`"
        # People leave a pressure's level open, and still want the flow.
        is_multiplier = len(problem.fields) > 1 and not any(field.name in eq.fields for eq in conditions)
        severity = "warning" if is_multiplier or problem.data else "error"
        yield Diagnostic(pde.position if pde else field.position, message, fix, severity)


def _is_shift_invariant(eq: JetEquation, names: set[str]) -> bool:
    levels = [jet.symbol for jet in eq.jets if jet.field in names and not jet.order]
    for symbol, node in eq.nonlocal_terms.items():
        if isinstance(node, At) and isinstance(node.body, AppliedUndef):
            levels += [symbol] * (node.body.name in names)
        else:
            derivatives = {d: sp.Dummy() for d in node.atoms(sp.Derivative) if isinstance(d.expr, AppliedUndef)}
            if any(field.name in names for field in node.body.xreplace(derivatives).atoms(AppliedUndef)):
                return False
    # A step function of the field has a derivative of zero, and notices the constant all the same.
    is_piecewise = any(node.has(*levels) for node in eq.operator.atoms(*PIECEWISE)) if levels else False
    return not is_piecewise and sp.Add(*map(eq.coefficient, levels)) == 0


def imbalance(support: Support, field: Field, pde: JetEquation, conditions: Equations) -> Iterator[Diagnostic]:
    """For `div(A grad u) = f` with a flux given on all of the boundary, the fluxes must add up to the source."""
    problem = support.problem
    is_scalar = pde.order == 2 and pde.fields == {field.name} and not pde.nonlocal_terms and pde.place == support.place
    is_steady = not problem.time and len(problem.space) <= 4
    if not (is_steady and is_scalar and all(jet.order for jet in pde.jets) and pde.is_known(problem)):
        return
    sides = support.sides(field)
    fluxes = [eq for eq in conditions if {(jet.field, jet.order) for jet in eq.jets} == {(field.name, 1)}]
    fluxes = [eq for eq in fluxes if any(holds(problem, eq.place, side).any() for side in sides)]
    if not all(np.all(sum(holds(problem, eq.place, side) for eq in fluxes) == 1) for side in sides):
        return
    if any(eq.nonlocal_terms or not eq.is_known(problem) for eq in fluxes) or pde.equation.residual.has(sp.DiracDelta):
        return
    matrix = _conductivity(support, field, pde)
    if matrix is None:
        return
    densities = [(pde.place, problem.measure * pde.constant)]
    for eq in fluxes:
        if (density := _given_flux(support, field, eq, matrix)) is None:
            return
        densities.append((eq.place, density))
    sums = [_totals(support, densities, 0.15)]
    if abs(sums[0][0].sum()) <= 1e-10 * sums[0][1]:
        return
    sums += [_totals(support, densities, fineness) for fineness in (0.6, 1)]
    nets, (totals, size) = [parts.sum() for parts, _ in sums], sums[-1]
    is_rough = any(density.has(*PIECEWISE) for _, density in densities)
    if abs(nets[-1]) > 10 * abs(nets[-1] - nets[-2]) + (1e-2 if is_rough else 1e-6) * size:
        source, flux = (0 if abs(total) < 1e-9 * size else abs(total) for total in (totals[0], totals[1:].sum()))
        message = "there is no solution: the flux conditions are not compatible with the source, which totals "
        message += f"{source:.4g} against a net flux of {flux:.4g}"
        message += " in the same sense" if totals[0] * totals[1:].sum() > 0 else ""
        is_seen = abs(nets[-1]) > sum(_unresolved(support, place, density) for place, density in densities)
        fix = "make the two balance, or give the value on some of the boundary"
        yield Diagnostic(pde.position, message, fix, "error" if is_seen else "warning")


def _conductivity(support: Support, field: Field, pde: JetEquation) -> sp.Matrix | None:
    """The matrix A for which the operator, times the volume element, is the flat divergence of A grad u."""
    problem = support.problem
    space = [c.symbol for c in problem.space]

    def entry(i: int, j: int) -> sp.Expr:
        jet = Jet(field.name).by(space[i]).by(space[j])
        return problem.measure * pde.coefficient(jet.symbol) / (1 if i == j else 2)

    matrix = sp.Matrix(len(space), len(space), entry)
    # Across a jump or a periodic end, a coefficient that varies may not pass the flux on.
    if matrix.has(*PIECEWISE, *field.periodic) or any(x not in space for jet in pde.jets for x in jet.variables):
        return None
    values = columns(problem, support.interior)
    for i, x in enumerate(space):
        first = generic_value(problem.measure * pde.coefficient(Jet(field.name, (x,)).symbol), values)
        expected = generic_value(sp.Add(*(partial(matrix[j, i], y) for j, y in enumerate(space))), values)
        if not np.allclose(first, expected, rtol=1e-10, atol=0):
            return None
    return matrix


def _given_flux(support: Support, field: Field, eq: JetEquation, matrix: sp.Matrix) -> sp.Expr | None:
    """The outward flux that a condition gives, if the derivative that it sets is the one along A n."""
    problem, place = support.problem, eq.place
    fixed = place.fixed
    if place.surface is not None:
        outward = [normal(c.symbol) if i < place.surface.dimension else 0 for i, c in enumerate(problem.space)]
    else:
        box = support.shape.bounds if support.shape else ()
        highs = [box[i][1] if i < len(box) else c.high for i, c in enumerate(problem.space)]
        signs = {c.symbol: 1 if fixed.get(c.symbol) == high else -1 for c, high in zip(problem.space, highs)}
        outward = [sign if x in fixed else 0 for x, sign in signs.items()]
    conormal = matrix * sp.Matrix(outward)
    given = sp.Matrix([eq.coefficient(Jet(field.name, (c.symbol,)).symbol) for c in problem.space])
    ratio = conormal.dot(given) / given.dot(given)
    values = columns(problem, scattered(problem, place, 16), place)
    wanted, found = (np.array([generic_value(part, values) for part in vector]) for vector in (conormal, ratio * given))
    return -ratio * eq.constant if np.abs(wanted - found).max() <= 1e-10 * np.abs(wanted).max() else None


def _totals(support: Support, densities: Sequence[tuple[Place, sp.Expr]], fineness: float) -> tuple[Array, float]:
    """The integral of each density, and the size of all that was summed. Params take one generic value."""
    problem, totals, size = support.problem, [], 0.0
    for place, density in densities:
        rule = nodes(problem, place, fineness, support.interior[0, len(problem.space) :])
        terms = rule.weight * generic_value(density, columns(problem, rule.x, place))
        totals.append(terms.sum())
        size += np.abs(terms).sum()
    return np.array(totals), size


def _unresolved(support: Support, place: Place, density: sp.Expr) -> float:
    problem = support.problem
    rule = nodes(problem, place, 1, support.interior[0, len(problem.space) :])
    return unresolved(problem, place, density, columns(problem, rule.x, place), rule.weight)
