"""The solver's settings: what `option` lines, `--option` and keywords of `solve` can set."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.problem.record import Option, Value

Rule = tuple[str, Callable[[Any], Any]]
"""What a value must be, in words, and a function that gives the accepted value or None."""


def number(low: float, high: float) -> Rule:
    return f"a number from {low:g} to {high:g}", lambda v: float(v) if _is_number(v) and low <= v <= high else None


def whole(low: int, high: int) -> Rule:
    def accept(value: Any) -> int | None:
        return int(value) if _is_number(value) and low <= value <= high and value == int(value) else None

    return f"a whole number from {low} to {high:,}", accept


def one_of(*words: str) -> Rule:
    return "one of " + ", ".join(words), lambda v: v.lower() if isinstance(v, str) and v.lower() in words else None


def list_of(rule: Rule, longest: int) -> Rule:
    def accept(value: Any) -> tuple[Any, ...] | None:
        items = tuple(map(rule[1], value if isinstance(value, tuple | list) else [value]))
        return items if len(items) <= longest and None not in items else None

    return f"a list of up to {longest} items, each {rule[0]}", accept


SWITCH: Rule = "true or false", lambda v: v if isinstance(v, bool) else None
WIDTHS = list_of(whole(1, 4096), 32)
_DEVICE: Rule = "auto, cpu, cuda or cuda:N", lambda v: v if re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", str(v)) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _setting(default: Any, rule: Rule) -> Any:
    return field(default=default, metadata={"rule": rule})


@dataclass(frozen=True)
class Settings:
    """A count of 0 and an empty list leave the choice to the solver."""

    tol: float = _setting(1e-4, number(1e-15, 1))
    max_time: float = _setting(300.0, number(1e-3, 1e8))
    seed: int = _setting(0, whole(0, 2**32 - 1))
    device: str = _setting("auto", _DEVICE)
    modes: int = _setting(1, whole(1, 100))
    memory: float = _setting(0.0, number(0, 1e4))
    checkpoint_every: float = _setting(10.0, number(0, 1e8))
    method: str = _setting("auto", one_of("auto", "collocation"))
    network: str = _setting("auto", one_of("auto", "chebyshev", "mlp", "sine", "tanh"))
    hidden: tuple[int, ...] = _setting((), WIDTHS)
    optimiser: str = _setting("lm", one_of("lm", "adam", "lbfgs"))
    weighting: str = _setting("fixed", one_of("fixed", "apinn"))
    steps: int = _setting(0, whole(0, 10**9))
    rate: float = _setting(1e-3, number(1e-12, 10))
    halve_every: int = _setting(0, whole(0, 10**9))
    points: int = _setting(0, whole(0, 10**9))
    boundary_points: int = _setting(0, whole(0, 10**9))
    initial_points: int = _setting(0, whole(0, 10**9))
    interface_points: int = _setting(0, whole(0, 10**9))
    protocol: bool = _setting(False, SWITCH)


RULES: dict[str, Rule] = {setting.name: setting.metadata["rule"] for setting in fields(Settings)}


def resolve(options: Iterable[Option]) -> Settings:
    """Later options override earlier ones."""
    values = {}
    for option in options:
        name = known("option", option.name.replace("optimizer", "optimiser"), RULES, option.position)
        values[name] = accepted(name, option.value, RULES[name], option.position)
    return Settings(**values)


def known(kind: str, name: str, names: Collection[str], position: Position) -> str:
    if name in names or name.lower() in names:
        return name if name in names else name.lower()
    close = difflib.get_close_matches(name, names, 1)
    fix = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}" if names else "leave it out"
    raise SpecError(Diagnostic(position, f"there is no {kind} named {name}", fix))


def accepted(name: str, value: Value, rule: Rule, position: Position) -> Any:
    result = rule[1](value)
    if result is None:
        raise SpecError(Diagnostic(position, f"{name} cannot be {value!r}", f"it must be {rule[0]}"))
    return result
