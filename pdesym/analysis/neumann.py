"""Problems with flux conditions only: the constant that they leave free, and the balance that their data must keep."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis.branches import SWITCHES
from pdesym.analysis.probes import at_state, columns, nodes, scattered, unseen
from pdesym.analysis.sides import Outline, holds
from pdesym.analysis.structure import Form, Jet, partial
from pdesym.arrays import Array
from pdesym.errors import Diagnostic
from pdesym.language import expression_text
from pdesym.problem.record import Field, Place, Problem
from pdesym.symbolic.nodes import At, normal


def free_constants(problem: Problem, laws: Sequence[Form], conditions: Sequence[Form]) -> Iterator[Diagnostic]:
    """Fields to which a constant can be added, alone or all together, with no line noticing."""
    observed = {name for data in problem.data for name in data.columns}
    hidden = [field for field in problem.fields if field.name not in observed]
    forms = (*laws, *conditions)
    free = [[field] for field in hidden if all(_is_blind(form, {field.name}) for form in forms)]
    if not free and len(hidden) > 1 and all(_is_blind(form, {field.name for field in hidden}) for form in forms):
        free = [hidden]
    for fields in free if not problem.is_eigenproblem else ():
        field = fields[0]
        law = next((form for form in forms if field.name in form.fields), None)
        names = " and ".join(f.name for f in fields)
        message = f"any constant can be added to {names}, so the solution is not unique"
        corner = ", ".join(expression_text(c.low) for x in field.arguments for c in problem.space if c.symbol == x)
        is_simple = problem.shape is None and field.region is None and len(field.arguments) == len(problem.space)
        fix = "fix it with a line such as " + (f"`{field.name}({corner}) = 0` or " if is_simple else "")
        fix += f"`integral({field.name}) = 0`"
        # People leave a pressure's level open, and still want the flow.
        is_multiplier = len(problem.fields) > 1 and not any(field.name in form.fields for form in conditions)
        severity = "warning" if is_multiplier or problem.data else "error"
        yield Diagnostic(law.equation.position if law else field.position, message, fix, severity)


def _is_blind(form: Form, names: set[str]) -> bool:
    levels = [jet.symbol for jet in form.jets if jet.field in names and not jet.order]
    for symbol, node in form.remote.items():
        if isinstance(node, At) and isinstance(node.body, AppliedUndef):
            levels += [symbol] * (node.body.name in names)
        else:
            slopes = {d: sp.Dummy() for d in node.atoms(sp.Derivative) if isinstance(d.expr, AppliedUndef)}
            if any(field.name in names for field in node.body.xreplace(slopes).atoms(AppliedUndef)):
                return False
    # A switch on the field has a derivative of zero, and notices the constant all the same.
    is_switched = any(node.has(*levels) for node in form.operator.atoms(*SWITCHES)) if levels else False
    return not is_switched and sp.Add(*map(form.coefficient, levels)) == 0


def imbalance(outline: Outline, field: Field, law: Form, conditions: Sequence[Form]) -> Iterator[Diagnostic]:
    """For `div(A grad u) = f` with a flux given on all of the boundary, the fluxes must add up to the source."""
    problem = outline.problem
    is_scalar = law.order == 2 and law.fields == {field.name} and not law.remote and law.place == outline.place
    if (
        problem.time
        or len(problem.space) > 4
        or not is_scalar
        or any(not jet.order for jet in law.jets)
        or not law.is_known(problem)
    ):
        return
    sides = outline.boundary(field)
    fluxes = [
        form
        for form in conditions
        if {(jet.field, jet.order) for jet in form.jets} == {(field.name, 1)}
        if any(holds(problem, form.place, side).any() for side in sides)
    ]
    if not all(np.all(sum(holds(problem, form.place, side) for form in fluxes) == 1) for side in sides):
        return
    if any(form.remote or not form.is_known(problem) for form in fluxes) or law.equation.residual.has(sp.DiracDelta):
        return
    matrix = _conductivity(outline, field, law)
    if matrix is None:
        return
    densities = [(law.place, problem.measure * law.constant)]
    for form in fluxes:
        if (density := _flux(outline, field, form, matrix)) is None:
            return
        densities.append((form.place, density))
    sums = [_totals(outline, densities, 0.15)]
    if abs(sums[0][0].sum()) <= 1e-10 * sums[0][1]:
        return
    sums += [_totals(outline, densities, fineness) for fineness in (0.6, 1)]
    nets, (totals, size) = [parts.sum() for parts, _ in sums], sums[-1]
    is_rough = any(density.has(*SWITCHES) for _, density in densities)
    if abs(nets[-1]) > 10 * abs(nets[-1] - nets[-2]) + (1e-2 if is_rough else 1e-6) * size:
        source, flux = (0 if abs(total) < 1e-9 * size else abs(total) for total in (totals[0], totals[1:].sum()))
        message = (
            f"there is no solution: the flux conditions are not compatible with the source, which totals {source:.4g} "
            f"against a net flux of {flux:.4g}" + (" in the same sense" if totals[0] * totals[1:].sum() > 0 else "")
        )
        is_seen = abs(nets[-1]) > sum(_unseen(outline, place, density) for place, density in densities)
        fix = "make the two balance, or give the value on some of the boundary"
        yield Diagnostic(law.equation.position, message, fix, "error" if is_seen else "warning")


def _conductivity(outline: Outline, field: Field, law: Form) -> sp.Matrix | None:
    """The matrix A for which the operator, times the volume element, is the flat divergence of A grad u."""
    problem = outline.problem
    space = [c.symbol for c in problem.space]

    def entry(i: int, j: int) -> sp.Expr:
        jet = Jet(field.name).by(space[i]).by(space[j])
        return problem.measure * law.coefficient(jet.symbol) / (1 if i == j else 2)

    matrix = sp.Matrix(len(space), len(space), entry)
    # Across a jump or a periodic seam, a coefficient that varies may not pass the flux on.
    if matrix.has(*SWITCHES, *field.periodic) or any(x not in space for jet in law.jets for x in jet.variables):
        return None
    values = columns(problem, outline.interior)
    for i, x in enumerate(space):
        first = at_state(problem.measure * law.coefficient(Jet(field.name, (x,)).symbol), values)
        expected = at_state(sp.Add(*(partial(matrix[j, i], y) for j, y in enumerate(space))), values)
        if not np.allclose(first, expected, rtol=1e-10, atol=0):
            return None
    return matrix


def _flux(outline: Outline, field: Field, form: Form, matrix: sp.Matrix) -> sp.Expr | None:
    """The outward flux that a condition gives, if the derivative that it sets is the one along A n."""
    problem, place = outline.problem, form.place
    fixed_coordinates = dict(place.fixed_coordinates)
    if place.surface is not None:
        outward = [normal(c.symbol) if i < place.surface.dimension else 0 for i, c in enumerate(problem.space)]
    else:
        box = outline.shape.bounds if outline.shape else ()
        highs = [box[i][1] if i < len(box) else c.high for i, c in enumerate(problem.space)]
        outward = [
            (1 if fixed_coordinates[c.symbol] == high else -1) if c.symbol in fixed_coordinates else 0
            for c, high in zip(problem.space, highs)
        ]
    conormal = matrix * sp.Matrix(outward)
    given = sp.Matrix([form.coefficient(Jet(field.name, (c.symbol,)).symbol) for c in problem.space])
    ratio = conormal.dot(given) / given.dot(given)
    values = columns(problem, scattered(problem, place, 16), place)
    wanted, found = (np.array([at_state(part, values) for part in vector]) for vector in (conormal, ratio * given))
    return -ratio * form.constant if np.abs(wanted - found).max() <= 1e-10 * np.abs(wanted).max() else None


def _totals(outline: Outline, densities: Sequence[tuple[Place, sp.Expr]], fineness: float) -> tuple[Array, float]:
    """The integral of each density, and the size of all that was summed. Params take one generic value."""
    problem, totals, size = outline.problem, [], 0.0
    for place, density in densities:
        rule = nodes(problem, place, fineness, outline.interior[0, len(problem.space) :])
        terms = rule.weight * at_state(density, columns(problem, rule.x, place))
        totals.append(terms.sum())
        size += np.abs(terms).sum()
    return np.array(totals), size


def _unseen(outline: Outline, place: Place, density: sp.Expr) -> float:
    problem = outline.problem
    rule = nodes(problem, place, 1, outline.interior[0, len(problem.space) :])
    return unseen(problem, place, density, columns(problem, rule.x, place), rule.weight)
