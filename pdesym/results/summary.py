"""The figures of a solve, as plain JSON values."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Summary:
    """An error is relative L2 over the domain, for the worst field. None stands for a figure that is not known."""

    status: Literal["converged", "not_converged"]
    estimated_error: float | None
    seconds: float
    network: str
    method: str = "collocation"
    unknowns: dict[str, float | None] = field(default_factory=dict)
    standard_errors: dict[str, float | None] = field(default_factory=dict)
    """For unknowns fitted to data. None marks one that the data do not determine."""
    eigenvalues: list[float] = field(default_factory=list)
    eigenvalues_im: list[float] = field(default_factory=list)
    """Their imaginary parts, if the fields are complex."""
    outputs: dict[str, float | None] = field(default_factory=dict)
    locations: dict[str, dict[str, float]] = field(default_factory=dict)
    """For an output that is a max or a min: where it occurs."""
    curves: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)
    """For an output that varies: the values of its coordinate, and then its own, each under its name."""
    units: dict[str, str] = field(default_factory=dict)
    events: list[dict[str, float]] = field(default_factory=list)
    """The `line` and the `time` of each firing."""
    regularisation: dict[str, float] = field(default_factory=dict)
    """The `weight` that the data chose, and the `noise`, `degrees_of_freedom` and `uncertainty` that it implies."""
    exact_error: float | None = None
    """Against the spec's exact solution, unless that is refuted."""
    exact_refuted: bool = False
    stability: Literal["stable", "unstable"] | None = None
    """Of a nonlinear steady solution, under the problem's natural relaxation."""
    reach: dict[str, list[float]] = field(default_factory=dict)
    """If the solve did not get to the end: a coordinate, and the ends of the range that is solved, if any is."""
    horizon: float | None = None
    """If a solve that was stepped in time misses its tolerance: the time up to which it meets it."""
    limit: Literal["time", "stop", "memory"] | None = None
    """What cut short a solve that has not converged."""
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each stage reports."""
    notes: list[str] = field(default_factory=list)
    """Located messages: where the error sits, and what to try."""

    @property
    def extent(self) -> str:
        """How far the run reaches, in words. Empty if it is whole."""
        for name, ends in self.reach.items():
            return f"only {name} from {ends[0]:.6g} to {ends[1]:.6g} is solved" if ends else "nothing is solved"
        return ""

    def to_json(self) -> dict[str, Any]:
        """Figures that do not apply to the problem are left out."""
        always = ("estimated_error", "unknowns")
        empty: tuple[Any, ...] = (None, [], {})
        return {k: v for k, v in asdict(self).items() if k in always or (v not in empty and v is not False)}
