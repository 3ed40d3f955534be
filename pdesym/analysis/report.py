"""What `verify` finds, and how it is shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import sympy as sp

from pdesym.errors import Position
from pdesym.language import expression_text

Verdict = Literal["proved", "numerical", "undecided", "refuted"]
_BEST_TO_WORST: tuple[Verdict, ...] = ("proved", "numerical", "undecided", "refuted")


@dataclass(frozen=True)
class Finding:
    """The verdict on one part of a line: a component, a piece of boundary, a branch or an interface."""

    verdict: Verdict
    residual: sp.Expr = sp.S.Zero
    witness: Mapping[str, float] | None = None
    value: float | None = None
    reason: str = ""
    culprit: sp.Expr | None = None
    """The part of the residual that `{}` stands for in the reason."""

    @staticmethod
    def worst(findings: Iterable["Finding"]) -> "Finding":
        return max(findings, key=lambda finding: _BEST_TO_WORST.index(finding.verdict), default=Finding("proved"))


@dataclass(frozen=True)
class Check:
    """The verdict on one line of the spec."""

    position: Position
    verdict: Verdict
    residual: str
    """The left side minus the right side, with the exact solution put in."""
    witness: Mapping[str, float] | None = None
    """A point at which the line fails."""
    value: float | None = None
    """The residual there."""
    reason: str = ""

    @staticmethod
    def of(position: Position, finding: Finding) -> "Check":
        reason = finding.reason if finding.culprit is None else finding.reason.format(expression_text(finding.culprit))
        value = finding.value if finding.value and np.isfinite(finding.value) else None
        return Check(position, finding.verdict, expression_text(finding.residual), finding.witness, value, reason)

    @property
    def line(self) -> int:
        return self.position.line

    def to_json(self) -> dict[str, Any]:
        extras = {"witness": self.witness and dict(self.witness), "value": self.value, "reason": self.reason}
        always = {"line": self.line, "verdict": self.verdict, "residual": self.residual}
        return always | {key: value for key, value in extras.items() if value}

    def __str__(self) -> str:
        lines = [f"{self.position}: {self.verdict}: {self.position.text.strip()}"]
        if self.reason:
            lines.append(self.reason)
        if self.residual != "0":
            lines.append(f"residual: {self.residual if len(self.residual) < 400 else self.residual[:400] + ' ...'}")
        if self.witness:
            point = ", ".join(f"{name} = {value:.9g}" for name, value in self.witness.items())
            lines.append(f"at {point}" + ("" if self.value is None else f" it is {self.value:.6g}"))
        return "\n    ".join(lines)


@dataclass(frozen=True)
class Verification:
    checks: tuple[Check, ...]
    unknowns: Mapping[str, sp.Expr] = field(default_factory=dict)
    """The values of the unknowns and eigenvalues with which the lines were checked."""
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """The worst of the checks."""
        return max((check.verdict for check in self.checks), key=_BEST_TO_WORST.index)

    def to_json(self) -> dict[str, Any]:
        extras = {"unknowns": {name: float(value) for name, value in self.unknowns.items()}, "notes": list(self.notes)}
        always = {"verdict": self.verdict, "checks": [check.to_json() for check in self.checks]}
        return always | {key: value for key, value in extras.items() if value}

    def __str__(self) -> str:
        shown = ((name, value if sp.count_ops(value) < 12 else value.n(15)) for name, value in self.unknowns.items())
        values = [f"with {name} = {expression_text(value)}" for name, value in shown]
        notes = [f"note: {note}" for note in self.notes]
        return "\n".join([*map(str, self.checks), *values, *notes, f"verdict: {self.verdict}"])
