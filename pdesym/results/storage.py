"""A Run as the files of a run: text, JSON and safetensors. Nothing in a run is pickled or executed."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson
import safetensors.torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.language import parse_source
from pdesym.models.base import Model
from pdesym.models.modules import Design
from pdesym.models.restated import Restated
from pdesym.problem.record import Source, StageCall
from pdesym.resources import VERSION
from pdesym.results import folder
from pdesym.results.migrations import migrated_index, migrated_model
from pdesym.results.run import Run
from pdesym.results.summary import Summary
from pdesym.solver.settings import Settings

_TENSOR, _DESIGN = "$tensor", "$design"


def write(solution: Run, path: Path) -> None:
    """Replace the run in a folder that `folder.claim` holds."""
    source = solution.problem.source
    tensors: dict[str, Tensor] = {}

    def set_aside(leaf: object) -> Any:
        if isinstance(leaf, Design):
            return {_DESIGN: None}
        if not isinstance(leaf, Tensor):
            raise TypeError(f"a model's state cannot hold {type(leaf)}")
        key = str(len(tensors))
        tensors[key] = leaf.detach().cpu().contiguous().clone()
        return {_TENSOR: key}

    states = {role: [model.state() for model in getattr(solution, role)] for role in ("models", "references")}
    models = orjson.dumps(states, set_aside, orjson.OPT_SERIALIZE_NUMPY)
    files = {name: f"data{number}.{_suffix(name)}" for number, name in enumerate(source.files, 1)}
    parts = {
        "spec.pde": source.text.encode(),
        "models.json": models,
        "weights.safetensors": safetensors.torch.save(tensors),
        "history.json": orjson.dumps(solution.history, option=orjson.OPT_SERIALIZE_NUMPY),
        **{files[name]: content for name, content in source.files.items()},
    }
    entries = {
        "version": VERSION,
        "spec": {"name": source.name.encode(errors="replace").decode(), "set": dict(source.constants), "files": files},
        "legacy_files": source.legacy_files,
        "summary": asdict(solution.summary),
        "settings": asdict(solution.settings),
        "stages": [{"name": call.name, "arguments": dict(call.arguments)} for call in solution.stages],
    }
    folder.commit(path, entries, parts)


def _suffix(name: str) -> str:
    return match[1] if (match := re.search(r"\.([A-Za-z0-9]{1,8})$", name)) else "bin"


def write_pictures(solution: Run, path: Path) -> list[str]:
    """Add the figure and the report to a stored run. Whatever goes wrong comes back as a warning."""
    try:
        from pdesym.results.page import write_page

        with folder.replacing(path / folder.FIGURE) as figure, folder.replacing(path / folder.REPORT) as report:
            write_page(solution, report, figure)
    except Exception as error:
        return [f"the run is stored, but its figure and report could not be made: {error}"]
    return []


def read(path: Path, network: object = None) -> Run:
    index, parts = folder.read(path)
    try:
        return _decoded(path, migrated_index(index), parts, network)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise folder.damaged(path, f"{folder.INDEX} has a missing or wrong entry ({error})") from error


def _decoded(path: Path, index: dict[str, Any], parts: dict[str, bytes], network: object) -> Run:
    spec, tensors = index["spec"], safetensors.torch.load(parts["weights.safetensors"])
    files = {name: parts[part] for name, part in spec["files"].items()}
    constants = {name: str(value) for name, value in spec["set"].items()}
    problem = parse_source(Source(parts["spec.pde"].decode(), spec["name"], constants, files, index["legacy_files"]))

    def restored(node: Any) -> Any:
        if isinstance(node, list):
            return [restored(item) for item in node]
        if not isinstance(node, dict):
            return node
        if _DESIGN in node:
            return Design(network)
        return tensors[node[_TENSOR]] if _TENSOR in node else {key: restored(item) for key, item in node.items()}

    def model(state: dict[str, Any]) -> Model:
        if state["kind"] not in Model.kinds:
            raise PdesymError(f"the run in {path} holds a model of kind {state['kind']}; import its plug-in first")
        return Model.restore(migrated_model(restored(state), index["format"], problem, index["summary"]), problem)

    states = orjson.loads(parts["models.json"])
    calls = [(call["name"], call["arguments"].items()) for call in index["stages"]]
    models = tuple(map(model, states["models"]))
    return Run(
        problem=models[0].windowed(problem) if isinstance(models[0], Restated) else problem,
        settings=Settings(**{name: _tuples(value) for name, value in index["settings"].items()}),
        stages=tuple(StageCall(name, tuple((key, _tuples(value)) for key, value in given)) for name, given in calls),
        models=models,
        references=tuple(map(model, states["references"])),
        summary=Summary(**index["summary"]),
        history=orjson.loads(parts["history.json"]),
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
