"""Pluggable stages. Naming and checking them does not import torch."""

from collections.abc import Iterable
from copy import copy
from importlib.metadata import entry_points

from pdesym.language import parse_stage
from pdesym.problem.record import Problem, StageCall
from pdesym.solver.settings import accepted, known
from pdesym.stages.base import Stage
from pdesym.stages.corrector import Corrector
from pdesym.stages.ddr import Ddr
from pdesym.stages.decompose import Decompose

__all__ = ["Corrector", "Ddr", "Decompose", "Stage", "resolve"]


def resolve(problem: Problem, calls: Iterable[StageCall | Stage | str]) -> list[Stage]:
    """The stages in running order, checked against the problem. A later one replaces an earlier one of its name."""
    stages = {stage.name: stage for stage in map(_stage, calls)}
    for stage in stages.values():
        rules = stage.rules(problem)
        given = {
            known(f"argument of {stage.name}", key, rules, stage.position): v for key, v in stage.arguments.items()
        }
        stage.arguments = {key: accepted(key, value, rules[key], stage.position) for key, value in given.items()}
        stage.require(problem)
    return sorted(stages.values(), key=lambda stage: stage.rank)


def _stage(call: StageCall | Stage | str) -> Stage:
    if isinstance(call, Stage):
        return copy(call)
    call = parse_stage(call) if isinstance(call, str) else call
    if call.name not in Stage.named:
        for entry in entry_points(group="pdesym.stages", name=call.name):
            entry.load()
    stage = Stage.named[known("stage", call.name, Stage.named, call.position)](**dict(call.arguments))
    stage.position = call.position
    return stage
