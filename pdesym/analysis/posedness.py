"""What kind of problem a spec states, and whether it is certainly ill-posed."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

from pdesym.analysis import conflicts, neumann
from pdesym.analysis.kinds import UNCLASSIFIED, backward_diffusion, kind
from pdesym.analysis.missing import missing
from pdesym.analysis.sampling import columns
from pdesym.analysis.sides import Coverage, Support, coverage, within
from pdesym.analysis.structure import LINEARITIES, Equations, JetEquation
from pdesym.errors import Diagnostic, SpecError
from pdesym.problem.record import Problem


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
            "sides": [asdict(side) | {"lines": list(side.lines)} for side in self.sides],
            "notes": [{"line": n.position.line, "severity": n.severity, "message": n.message} for n in self.notes],
        }

    def __str__(self) -> str:
        """The kind of problem and its sides, without the notes."""
        method = [f"method {self.method or 'none'}: {self.method_reason}"] * bool(self.method_reason)
        method += self.weak_form
        return "\n".join([f"order {self.order}, {self.linearity}, {self.type}", *map(str, self.sides), *method])


def check(problem: Problem) -> Analysis:
    """Classify a problem. Raises a `SpecError` only if it certainly has no solution, or more than one."""
    eqs = [JetEquation(equation) for equation in dict.fromkeys(problem.equations)]
    pdes = [eq for eq in eqs if _is_pde(problem, eq)]
    conditions = [eq for eq in eqs if eq not in pdes]
    supports = cache(partial(Support, problem))
    found = [error for eq in eqs for error in conflicts.undefined(problem, eq)]
    found += conflicts.contradictions(problem, eqs)
    _raise_errors(found)
    found += missing(problem, pdes, conditions, supports)
    _raise_errors(found)
    for field in problem.fields:
        for pde in pdes:
            found += neumann.imbalance(supports(field.region), field, pde, conditions)
    found += [*neumann.free_constants(problem, pdes, conditions), *_undetermined(problem, eqs)]
    _raise_errors(found)

    equations = []
    for pde in pdes:
        points = supports(pde.place.inside).interior[:16]
        values = columns(problem, points[within(problem, pde.place, points)])
        equations.append(Classification(pde.position.line, pde.order, pde.linearity, kind(problem, pde, values)))
        found += backward_diffusion(problem, pde, conditions, values) if equations[-1].type == "parabolic" else []
    sides = [side for field in problem.fields for side in coverage(supports(field.region), field, conditions)]
    notes = sorted(dict.fromkeys((*problem.notes, *found)), key=lambda note: note.position.line)
    return Analysis(tuple(dict.fromkeys(equations)), tuple(dict.fromkeys(sides)), tuple(notes))


def _is_pde(problem: Problem, eq: JetEquation) -> bool:
    """Whether an equation holds point by point in the domain, unlike `integral(u) = 0`."""
    if not eq.place.is_interior:
        return False
    held = eq.equation.residual.free_symbols if not eq.jets else set()
    return bool(eq.jets) or all(c.symbol in held for c in problem.spacetime)


def _undetermined(problem: Problem, eqs: Equations) -> Iterator[Diagnostic]:
    for unknown in problem.unknowns:
        if not any(eq.equation.residual.has(unknown.symbol) for eq in eqs):
            message = f"no equation holds {unknown.symbol}, so nothing determines it"
            yield Diagnostic(unknown.position, message, "use it in an equation, or remove it")


def _raise_errors(found: Sequence[Diagnostic]) -> None:
    if errors := [diagnostic for diagnostic in dict.fromkeys(found) if diagnostic.severity == "error"]:
        raise SpecError(*errors)
