"""The interface of a stage."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.problem.record import Problem, StageCall
from pdesym.solver.plan import Plan
from pdesym.solver.settings import Rule

if TYPE_CHECKING:
    from pdesym.solver.context import Context
    from pdesym.solver.outcome import Outcome


class Stage:
    """A plug-in that edits the plan before training, the outcome after it, or both.

    A subclass that sets `name` can be called by that name in a `stage` line.
    """

    named: ClassVar[dict[str, type["Stage"]]] = {}
    name: ClassVar[str]
    rank: ClassVar[int] = 50
    """Stages run in ascending rank, whatever the order of their lines."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Stage.named[cls.name] = cls

    def __init__(self, /, **arguments: Any) -> None:
        self.arguments = arguments
        self.position = Position(f"stage {self.name}")

    def rules(self, problem: Problem) -> Mapping[str, Rule]:
        """The arguments that the stage takes."""
        return {}

    def require(self, problem: Problem) -> None:
        """Call `refuse` if the stage cannot apply. This runs before any training, and in `pdesym check`."""

    def configure(self, plan: Plan) -> None:
        """Add terms or cuts, or set the weighting."""

    def finish(self, outcome: "Outcome", context: "Context") -> "Outcome":
        return outcome

    def refuse(self, message: str, fix: str) -> NoReturn:
        raise SpecError(Diagnostic(self.position, message, fix))

    @property
    def call(self) -> StageCall:
        return StageCall(self.name, tuple(self.arguments.items()), self.position)
