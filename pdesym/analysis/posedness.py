"""What kind of problem a spec states, and whether it is certainly ill-posed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from typing import Any

from pdesym.analysis import conflicts, convexity, neumann
from pdesym.analysis.kinds import UNCLASSIFIED, backward_diffusion, kind
from pdesym.analysis.missing import missing
from pdesym.analysis.sampling import columns
from pdesym.analysis.sides import Coverage, Support, coverage, within
from pdesym.analysis.structure import LINEARITIES, Equations, JetEquation
from pdesym.errors import Diagnostic, SpecError
from pdesym.problem.events import unheld_targets
from pdesym.problem.interfaces import carried_order, order
from pdesym.problem.record import Problem
from pdesym.rewriting import standard_form
from pdesym.rewriting.optimality import controls, design_variables, solved_problem


@dataclass(frozen=True)
class Classification:
    """What one line that holds in the domain is."""

    line: int
    order: int
    linearity: str
    type: str


@dataclass(frozen=True)
class Analysis:
    equations: tuple[Classification, ...]
    sides: tuple[Coverage, ...]
    notes: tuple[Diagnostic, ...]
    """Warnings and remarks, with those from parsing."""
    method: str | None = None
    """That a solve would take, if any can."""
    method_reason: str = ""
    weak_form: tuple[str, ...] = ()
    """Its lines, if that method has one."""
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def order(self) -> int:
        return max((equation.order for equation in self.equations), default=0)

    @property
    def linearity(self) -> str:
        return max((equation.linearity for equation in self.equations), key=LINEARITIES.index, default="linear")

    @property
    def type(self) -> str:
        """That of the equations of the highest order; "parabolic-elliptic" and the like if they differ."""
        types = dict.fromkeys(equation.type for equation in self.equations if equation.order == self.order)
        return UNCLASSIFIED if UNCLASSIFIED in types or not types else "-".join(types)

    def to_json(self) -> dict[str, Any]:
        return {
            "order": self.order,
            "linearity": self.linearity,
            "type": self.type,
            "equations": [asdict(equation) for equation in self.equations],
            "method": self.method,
            "method_reason": self.method_reason,
            "weak_form": list(self.weak_form),
            "units": dict(self.units),
            "sides": [asdict(side) | {"lines": list(side.lines)} for side in self.sides],
            "notes": [{"line": n.position.line, "severity": n.severity, "message": n.message} for n in self.notes],
        }

    def __str__(self) -> str:
        """The kind of problem and its sides, without the notes."""
        method = [f"method {self.method or 'none'}: {self.method_reason}"] * bool(self.method_reason)
        method += self.weak_form
        method += [f"units: {', '.join(f'{name} [{unit}]' for name, unit in self.units.items())}"] * bool(self.units)
        return "\n".join([f"order {self.order}, {self.linearity}, {self.type}", *map(str, self.sides), *method])


def check(problem: Problem) -> Analysis:
    """Classify a problem. Raises a `SpecError` only if it certainly has no solution, or more than one."""
    problem = standard_form(problem).problem
    eqs = [JetEquation(equation) for equation in dict.fromkeys(problem.equations)]
    pdes = [eq for eq in eqs if _is_pde(problem, eq)]
    conditions = [eq for eq in eqs if eq not in pdes]
    supports = cache(partial(Support, problem))
    found = [error for eq in eqs for error in conflicts.undefined(problem, eq)]
    found += conflicts.contradictions(problem, eqs)
    _raise_errors(found)
    found += [*unheld_targets(problem), *_unstarted(problem)]
    found += _optimisation(problem) if problem.optimisation else ()
    found += missing(problem, pdes, conditions, supports) if not controls(problem) else ()
    _raise_errors(found)
    for f in problem.fields:
        for pde in pdes:
            found += neumann.imbalance(supports(f.region), f, pde, conditions)
    found += [*neumann.free_constants(problem, pdes, conditions), *_undetermined(problem, eqs)]
    _raise_errors(found)
    if controls(problem):
        solved_problem(problem, {})

    equations = []
    for pde in pdes:
        points = supports(pde.place.inside).interior[:16]
        values = columns(problem, points[within(problem, pde.place, points)])
        equations.append(Classification(pde.position.line, pde.order, pde.linearity, kind(problem, pde, values)))
        found += backward_diffusion(problem, pde, conditions, values) if equations[-1].type == "parabolic" else []
    sides = [side for f in problem.fields for side in coverage(supports(f.region), f, conditions)]
    notes = sorted(dict.fromkeys((*problem.notes, *found)), key=lambda note: note.position.line)
    return Analysis(tuple(dict.fromkeys(equations)), tuple(dict.fromkeys(sides)), tuple(notes), units=problem.units)


def _is_pde(problem: Problem, eq: JetEquation) -> bool:
    """Whether an equation holds point by point in the domain, unlike `integral(u) = 0`."""
    if not eq.place.is_interior:
        return False
    held = eq.equation.residual.free_symbols if not eq.jets else set()
    return bool(eq.jets) or all(c.symbol in held for c in problem.spacetime)


def _optimisation(problem: Problem) -> Iterator[Diagnostic]:
    assert problem.optimisation
    if problem.data:
        message = "readings are fitted already, so there cannot be an objective too"
        yield Diagnostic(problem.optimisation.position, message, "to keep a fitted field smooth, write `regularise`")
    elif not controls(problem) and not design_variables(problem):
        fix = "declare an `unknown`, or a field that has no equation; to report this value, make it an `output`"
        yield Diagnostic(problem.optimisation.position, "the equations leave nothing to choose", fix)
    yield from convexity.unbounded(problem)


def _unstarted(problem: Problem) -> Iterator[Diagnostic]:
    """A fractional derivative takes as many initial values as the next whole one."""
    if not problem.time or problem.data or problem.optimisation:
        return
    t = problem.time.symbol
    for f in problem.fields:
        given = sum(e.residual.has(f.function) for e in problem.equations if t in e.place.fixed)
        for e in problem.equations:
            if (needed := carried_order(e.residual, t, f.function)) > max(given, order(e.residual, t, f.function)):
                message = f"{f.name} takes {needed} initial value{'s' * (needed > 1)} and has {given}"
                name = f.name + f"_{t.name * given}" * bool(given)
                fix = f"add a line such as: {name} = 0 on {t} = {problem.time.low}"
                yield Diagnostic(e.position, f"{message}, so the solution is not unique", fix)


def _undetermined(problem: Problem, eqs: Equations) -> Iterator[Diagnostic]:
    lines = [*(eq.equation.residual for eq in eqs), *(goal.expression for goal in [problem.optimisation] if goal)]
    for unknown in problem.unknowns:
        if not any(line.has(unknown.symbol) for line in lines):
            message = f"no equation holds {unknown.symbol}, so nothing determines it"
            yield Diagnostic(unknown.position, message, "use it in an equation, or remove it")


def _raise_errors(found: Sequence[Diagnostic]) -> None:
    if errors := [diagnostic for diagnostic in dict.fromkeys(found) if diagnostic.severity == "error"]:
        raise SpecError(*errors)
