"""Whether a problem can be solved time slab after time slab, and from where."""

from dataclasses import dataclass

from pdesym.problem.interfaces import carried_order
from pdesym.problem.memory import is_causal
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import NonlocalTerm


@dataclass(frozen=True)
class Direction:
    axis: int
    start: float


def find_direction(problem: Problem) -> Direction | None:
    """Time, or a lone space coordinate, if all conditions along it sit at one value and nothing looks ahead."""
    coordinate = problem.time or (problem.space[0] if len(problem.space) == 1 else None)
    if coordinate is None or problem.unknowns or problem.data or problem.starts_as_a_point:
        return None
    x = coordinate.symbol
    if any(x in f.periodic or x not in f.arguments for f in problem.fields):
        return None
    is_nonlocal = any(x in node.bound for e in problem.equations for node in e.residual.atoms(NonlocalTerm))
    if is_nonlocal and not (coordinate.role == "time" and is_causal(problem)):
        return None
    if coordinate.role == "space" and any(e.place.surface or e.place.inside for e in problem.equations):
        return None
    starts = {float(value) for e in problem.equations for symbol, value in e.place.fixed_coordinates if symbol == x}
    needed = sum(max(0, *(carried_order(e.residual, x, f.function) for e in problem.equations)) for f in problem.fields)
    given = sum(x in e.place.fixed for e in problem.equations)
    # With too few conditions along space, the rest is a demand for regularity somewhere, which is global.
    if len(starts) != 1 or not needed or (coordinate.role == "space" and given < needed):
        return None
    if (is_nonlocal or problem.events) and starts != {float(coordinate.low)}:
        return None
    return Direction(problem.symbols.index(x), starts.pop())
