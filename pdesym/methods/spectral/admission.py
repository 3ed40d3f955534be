"""Which problems the spectral method takes. This does not import torch."""

from pdesym.methods.stepping import require_steps
from pdesym.problem.lifting import decline
from pdesym.problem.semilinear import Semilinear, semilinear
from pdesym.solver.plan import Plan


def require(plan: Plan) -> None:
    require_steps(plan)
    form, position = semilinear(plan.problem), plan.problem.equations[0].position
    dense_axes(form)
    for components, terms in form.groups:
        for axis in (n for n, c in enumerate(plan.problem.space) if c.symbol not in plan.problem.fields[0].periodic):
            orders = {c: max([0, *(e.axes.count(axis) for e in terms if e.row == c)]) for c in components}
            given = [len(form.walls.conditions[c][axis]) for c in components]
            is_uneven = len({*given}) > 1 and not {*components} & form.multipliers
            has_axis = plan.problem.measure.has(plan.problem.symbols[axis])
            if is_uneven or (max(given) + has_axis < max(orders.values())):
                decline(position, "coupled fields with different numbers of conditions, or too few")
    for c in form.algebraic | form.multipliers:
        is_floating = not any(e.column == c and not e.axes for _, terms in form.groups for e in terms)
        is_floating &= not any(condition.factors[0] for own in form.walls.conditions[c] for condition in own)
        if is_floating != (c in form.walls.gauges):
            decline(position, "a field that only its constraint determines, unless one line fixes its free constant")


def suits(plan: Plan) -> str:
    return "it evolves on a box, with smooth data"


def dense_axes(form: Semilinear) -> list[int | None]:
    """For each group: the bounded axis, if any, that the eigenfunctions of the second derivative do not separate."""
    problem, found = form.problem, list[int | None]()
    for components, terms in form.groups:
        dense = []
        for axis, c in enumerate(problem.space):
            conditions = {form.walls.conditions[n][axis] for n in components}
            own = next(iter(conditions))
            is_regular = len({at for at, _ in own}) == len(own) == 2 and all(len(factors) < 3 for _, factors in own)
            is_even = all(e.axes.count(axis) in (0, 2) and not e.factor.has(c.symbol) for e in terms)
            is_separable = len(conditions) == 1 and is_regular and is_even and not problem.measure.has(c.symbol)
            is_idle = not any(axis in e.axes or e.factor.has(c.symbol) for e in terms) and not any(conditions)
            is_separable |= is_idle and not problem.measure.has(c.symbol)
            dense += [axis] * (not is_separable and c.symbol not in problem.fields[0].periodic)
        if len(dense) > 1:
            decline(
                problem.equations[0].position, "more than one bounded axis along which the equations do not separate"
            )
        found.append(dense[0] if dense else None)
    return found
