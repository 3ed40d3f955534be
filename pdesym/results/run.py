"""A solve's result, and its values at any points."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.language import to_latex
from pdesym.language.vocabulary import Vocabulary
from pdesym.models.base import Model
from pdesym.models.corrected import Corrected
from pdesym.models.modules import ModuleNetwork
from pdesym.models.restated import Restated
from pdesym.models.subdomains import Subdomains
from pdesym.problem.record import Problem, StageCall
from pdesym.results.evaluation import Evaluator
from pdesym.results.overview import overview, overview_text
from pdesym.results.summary import Summary
from pdesym.solver.settings import Settings
from pdesym.training.monitor import Record

if TYPE_CHECKING:
    import pandas as pd

Numbers = ArrayLike | Tensor
Outside = Literal["refuse", "nan"]


@dataclass(frozen=True, eq=False)
class Run:
    problem: Problem = field(repr=False)
    settings: Settings = field(repr=False)
    stages: tuple[StageCall, ...] = field(repr=False)
    summary: Summary
    models: tuple[Model, ...] = field(repr=False)
    """The solution; for an eigenvalue problem, one for each mode."""
    references: tuple[Model, ...] = field(repr=False)
    """For each model, the finer one that its error was estimated against. Empty if there is none."""
    history: list[Record] = field(repr=False)

    def __call__(
        self,
        points: Mapping[str, Numbers] | None = None,
        /,
        *,
        mode: int = 0,
        outside: Outside = "refuse",
        **at: Numbers,
    ) -> dict[str, Any]:
        """Each field by name, at coordinates that are given by keyword or in `points` and broadcast together.

        Arrays give arrays. If a coordinate is a tensor, the results are tensors, differentiable to any order. A field
        is NaN outside its own region. A complex field `psi` comes as `psi`, `psi_re` and `psi_im`.
        """
        values = self._values(self.evaluator(), {**(points or {}), **at}, mode, outside)
        wholes = dict.fromkeys(f.part_of for f in self.problem.fields if f.part_of)
        return values | {name: values[f"{name}_re"] + 1j * values[f"{name}_im"] for name in wholes}

    def evaluate(
        self,
        expression: str,
        points: Mapping[str, Numbers] | None = None,
        /,
        *,
        mode: int = 0,
        outside: Outside = "refuse",
        **at: Numbers,
    ) -> Any:
        """An expression in the spec's names, such as `k*u_x`. The components of a vector or matrix form a last axis."""
        parts: list[Any] = []
        last = ""
        for name, values in self._values(self.evaluator(expression), {**(points or {}), **at}, mode, outside).items():
            is_imaginary = last.endswith("_re") and name == f"{last[:-3]}_im"
            parts.append(parts.pop() + 1j * values if is_imaginary else values)
            last = name
        if len(parts) == 1:
            return parts[0]
        return torch.stack(parts, -1) if isinstance(parts[0], Tensor) else np.stack(parts, -1)

    def evaluator(self, expression: str | None = None) -> Evaluator:
        """The real components of an expression, or else the fields."""
        if expression not in self._evaluators:
            fields = {f.name: f.function for f in self.problem.fields}
            parts = fields if expression is None else self.vocabulary.components(expression)
            self._evaluators[expression] = Evaluator(self.problem, parts)
        return self._evaluators[expression]

    def model(self, mode: int = 0) -> Model:
        if mode not in range(len(self.models)):
            held = f"modes 0 to {len(self.models) - 1}" if len(self.models) > 1 else "only mode 0"
            raise PdesymError(f"there is no mode {mode}; this run has {held}")
        return self.models[mode]

    def modules(self) -> list[torch.nn.Module]:
        """For each cell, a copy of the user's module with the trained weights, in float64 on the CPU."""
        model = self.model()
        model = model.inner if isinstance(model, Restated) else model
        while isinstance(model, Corrected | Subdomains):
            model = model.predictor if isinstance(model, Corrected) else model.copies
        if not isinstance(model, ModuleNetwork) or model.named:
            raise PdesymError("this solution holds no module of your own: pass one to `solve` as `network`")
        return model.trained()

    def history_frame(self) -> "pd.DataFrame":
        """A row for each record of the losses, with a column for each line of the spec and each role's weight."""
        import pandas as pd

        rows = [
            {name: record[name] for name in ("step", "seconds", "activity", "loss", "error") if name in record}
            | record.get("lines", {})
            | {f"{role} weight": weight for role, weight in record.get("weights", {}).items()}
            for record in self.history
            if "loss" in record
        ]
        return pd.DataFrame(rows)

    def require_same(self, problem: Problem) -> None:
        """Refuse to stand for another problem. Only options and stages may differ."""
        mine, other = (replace(p, options=(), stages=()) for p in (self.problem, problem))
        if mine != other or self.problem.source.files != problem.source.files:
            raise PdesymError("the earlier run is of another problem or other data, so this one cannot resume it")

    def __str__(self) -> str:
        return overview_text(self.summary, self.settings.tol)

    def _repr_html_(self) -> str:
        formulas = "".join(f"<div>$${html.escape(line)}$$</div>" for line in to_latex(self.problem))
        rows = overview(self.summary, self.settings.tol)
        table = "".join(f"<tr><th>{html.escape(name)}</th><td>{html.escape(text)}</td></tr>" for name, text in rows)
        notes = "".join(f"<pre>{html.escape(note)}</pre>" for note in self.summary.notes)
        return f"{formulas}<table>{table}</table>{notes}"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.problem)

    @cached_property
    def _evaluators(self) -> dict[str | None, Evaluator]:
        return {}

    def _values(self, evaluator: Evaluator, given: Mapping[str, Numbers], mode: int, outside: str) -> dict[str, Any]:
        names = [c.name for c in self.problem.coordinates]
        if set(given) != set(names):
            raise PdesymError(f"give the coordinates {', '.join(names)} by name, not {', '.join(given) or 'none'}")
        if outside not in ("refuse", "nan"):
            raise PdesymError(f'outside is "refuse" or "nan", not {outside!r}')
        model, refuses = self.model(mode), outside == "refuse"
        columns: list[Any] = [given[name] for name in names]
        try:
            shape = np.broadcast_shapes(*map(np.shape, columns))
        except ValueError:
            shapes = ", ".join(f"{name} {tuple(np.shape(given[name]))}" for name in names)
            raise PdesymError(f"these shapes do not broadcast: {shapes}; for a grid, write x[:, None]") from None
        if not (tensors := [column for column in columns if isinstance(column, Tensor)]):
            points = np.stack([np.broadcast_to(np.asarray(column, float), shape).ravel() for column in columns], 1)
            arrays = evaluator.arrays(model, points, refuses)
            return dict(zip(evaluator.expressions, arrays.reshape(len(arrays), *shape)))
        columns = [c if isinstance(c, Tensor) else torch.tensor(np.array(c, float)) for c in columns]
        x = torch.stack([c.to(tensors[0].device, torch.float64).expand(shape).flatten() for c in columns], 1)
        dtype = reduce(torch.promote_types, [t.dtype for t in tensors if t.is_floating_point()] or [torch.float64])
        values = evaluator.tensors(model, x, refuses).to(dtype)
        return dict(zip(evaluator.expressions, values.reshape(len(values), *shape)))
