"""What kind of problem a spec states, and whether it is certainly ill-posed."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

from pdesym.analysis import conflicts, neumann
from pdesym.analysis.kinds import UNCLASSIFIED, backward_diffusion, kind
from pdesym.analysis.missing import Outlines, missing
from pdesym.analysis.probes import columns
from pdesym.analysis.sides import Coverage, Outline, coverage, within
from pdesym.analysis.structure import LINEARITIES, Form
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
            "sides": [asdict(side) | {"lines": list(side.lines)} for side in self.sides],
            "notes": [{"line": n.position.line, "severity": n.severity, "message": n.message} for n in self.notes],
        }

    def __str__(self) -> str:
        """The kind of problem and its sides, without the notes."""
        method = [f"method {self.method or 'none'}: {self.method_reason}"] * bool(self.method_reason)
        return "\n".join([f"order {self.order}, {self.linearity}, {self.type}", *map(str, self.sides), *method])


def check(problem: Problem) -> Analysis:
    """Classify a problem. Raises a `SpecError` only if it certainly has no solution, or more than one."""
    forms = [Form(equation) for equation in dict.fromkeys(problem.equations)]
    laws = [form for form in forms if _is_law(problem, form)]
    conditions = [form for form in forms if form not in laws]
    outlines = cache(partial(Outline, problem))
    found = [error for form in forms for error in conflicts.undefined(problem, form)]
    found += conflicts.contradictions(problem, forms)
    _raise_errors(found)
    found += missing(problem, laws, conditions, outlines)
    _raise_errors(found)
    for field in problem.fields:
        for law in laws:
            found += neumann.imbalance(outlines(field.region), field, law, conditions)
    found += [*neumann.free_constants(problem, laws, conditions), *_undetermined(problem, forms)]
    _raise_errors(found)

    equations = []
    for law in laws:
        points = outlines(law.place.inside).interior[:16]
        values = columns(problem, points[within(problem, law.place, points)])
        equations.append(
            Classification(law.equation.position.line, law.order, law.linearity, kind(problem, law, values))
        )
        found += backward_diffusion(problem, law, conditions, values) if equations[-1].type == "parabolic" else []
    sides = _sides(problem, conditions, outlines)
    notes = sorted(dict.fromkeys((*problem.notes, *found)), key=lambda note: note.position.line)
    return Analysis(tuple(dict.fromkeys(equations)), tuple(dict.fromkeys(sides)), tuple(notes))


def _is_law(problem: Problem, form: Form) -> bool:
    """Whether an equation holds point by point in the domain, unlike `integral(u) = 0`."""
    if not form.place.is_interior:
        return False
    held = form.equation.residual.free_symbols if not form.jets else set()
    return bool(form.jets) or all(c.symbol in held for c in problem.coordinates if c.role != "param")


def _sides(problem: Problem, conditions: Sequence[Form], outlines: Outlines) -> list[Coverage]:
    return [side for field in problem.fields for side in coverage(outlines(field.region), field, conditions)]


def _undetermined(problem: Problem, forms: Sequence[Form]) -> Iterator[Diagnostic]:
    for unknown in problem.unknowns:
        if not any(form.equation.residual.has(unknown.symbol) for form in forms):
            message = f"no equation holds {unknown.symbol}, so nothing determines it"
            yield Diagnostic(unknown.position, message, "use it in an equation, or remove it")


def _raise_errors(found: Sequence[Diagnostic]) -> None:
    if errors := [diagnostic for diagnostic in dict.fromkeys(found) if diagnostic.severity == "error"]:
        raise SpecError(*errors)
