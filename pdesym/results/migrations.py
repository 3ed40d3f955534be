"""Runs of earlier formats, as the present format would record them."""

from typing import Any

from torch.nn.functional import pad

from pdesym.models.base import StateDict
from pdesym.problem.record import Problem


def migrated_index(index: dict[str, Any]) -> dict[str, Any]:
    return index | {"legacy_files": True} if index["format"] < 2 else index


def migrated_model(state: StateDict, version: int, problem: Problem, summary: dict[str, Any]) -> StateDict:
    """Format 1 filled whatever range was not solved with one constant. The summary is told what is left."""
    if version > 1:
        return state
    if problem.is_eigenproblem and len(state["unknown"]) < len(problem.unknowns):
        # The eigenvalue of complex fields had no imaginary part.
        state = state | {name: pad(state[name], (0, 1), value=last) for name, last in (("theta", 0), ("unknown", 1))}
    if inner := {"phased": "copies", "corrected": "predictor"}.get(state["kind"]):
        return state | {inner: migrated_model(state[inner], version, problem, summary)}
    parts, axis = state.get("parts", [state]), state.get("axis", 0)
    solved = [part for part in parts if part["kind"] != "chebyshev" or len(part["units"]) > 1]
    if len(solved) == len(parts):
        return state
    reach = [float(solved[0]["boxes"][..., axis].min()), float(solved[-1]["boxes"][..., axis].max())] if solved else []
    summary["reach"] = {problem.coordinates[axis].name: reach}
    return {"kind": "partial", "solved": state | {"parts": solved} if solved else state, "axis": axis, "reach": reach}
